"""Any table or `datasets` source, read by naming its columns."""

from collections import Counter
from functools import cached_property
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from lit_mia.data.base import SampleDataModule
from lit_mia.data.formats.cells import KINDS, answers_of, label_of, listed, media_of, text_of
from lit_mia.data.formats.gathering import Gathering
from lit_mia.data.formats.hub import chosen, hub_splits
from lit_mia.data.formats.rows import SUFFIXES, Row, Rows, faults_at, named, read_rows
from lit_mia.data.formats.tables import column_name
from lit_mia.data.prompts import SLOT, filled, tagged
from lit_mia.data.splits import Source
from lit_mia.errors import InputError, refuse
from lit_mia.hashing import digest
from lit_mia.sample import Media, MediaKind, Question


class Columns(SampleDataModule):
    """A dataset such as ScienceQA, MMStar, COCO captions or WikiMIA, with its columns named."""

    def __init__(
        self,
        path: str | Path,
        config: str | None = None,
        split_name: str | None = None,
        id: str | None = None,
        question: str | None = None,
        prompt: str | None = None,
        answer: str | None = None,
        text: str | None = None,
        options: str | None = None,
        answer_is_index: bool = False,
        image: str | list[str] | None = None,
        audio: str | list[str] | None = None,
        video: str | list[str] | None = None,
        require_media: bool = False,
        member: str | None = None,
        group: str | None = None,
        **kwargs: Any,
    ) -> None:
        """Name `text` for plain text, or else `answer` with `question` or `prompt`. A nested column is `outer.inner`.

        Args:
            path: A hub id, a folder that `datasets` can load, or a JSON Lines, CSV or parquet file.
            config: The dataset's config, if it has several.
            split_name: The dataset's split, if it has several.
            id: The column of ids; rows that share one are one sample. By default an id is made from the content.
            question: The column of questions.
            prompt: A template with {column} slots, or a fixed instruction, in place of `question`.
            answer: The column of answers, or of lists of accepted answers.
            text: The column of plain text.
            options: The column of lists of options, which are added to the prompt as A, B and so on.
            answer_is_index: Whether the answer is an option's place, from 0, to be turned into its letter.
            image: The column or columns of images, as paths or embedded.
            audio: The same for recordings.
            video: The same for clips.
            require_media: Whether to leave out the rows that have no media.
            member: The column of labels.
            group: The column of groups.
        """
        super().__init__(**kwargs)
        self.path, self.config, self.split_name = str(path), config, split_name
        self.id, self.member, self.group = id, member, group
        self.question, self.prompt, self.answer, self.text = question, prompt, answer, text
        self.options, self.answer_is_index = options, answer_is_index
        self.image, self.audio, self.video, self.require_media = image, audio, video, require_media
        if (bool(text), bool(answer), bool(question) + bool(prompt)) not in ((True, False, 0), (False, True, 1)):
            raise InputError(f"{path}: name the column of `text`, or else `answer` with `question` or `prompt`")

    @property
    def title(self) -> str:
        return " ".join(filter(None, [Path(self.path).name, self.config, self.split_name]))

    def read(self) -> Source:
        source, gathering = Source(), Gathering()
        counts: Counter[str] = Counter()
        present: set[str] = set()
        for place, cells in self._rows(source.problems):
            with faults_at(place, source.problems):
                row = _flat(cells)
                present.update(row)
                counts[self._add(row, gathering)] += 1
        refuse(
            f"{self.path}: there is no column {name!r}; choose from {', '.join(sorted(present))}"
            for name in self._columns()
            if present and column_name(name) not in present
        )
        source.notes = [f"Rows {fate}: {count}." for fate, count in sorted(counts.items()) if fate]
        return gathering.fill(source)

    def _columns(self) -> list[str]:
        single = [self.id, self.question, self.answer, self.text, self.options, self.member, self.group]
        media = [*listed(getattr(self, kind)) for kind in KINDS]
        return [*filter(None, single), *SLOT.findall(self.prompt or ""), *media]

    def _rows(self, problems: list[str]) -> Rows:
        if Path(self.path).suffix.lower() in SUFFIXES:
            return read_rows(Path(self.path).expanduser(), [str(self.answer or self.text)], problems)
        splits = hub_splits(self.path, self.config)
        return chosen(splits, self.split_name or (next(iter(splits)) if len(splits) == 1 else ""), self.path)

    def _add(self, row: Row, gathering: Gathering) -> str:
        """Add one row. Returns what became of it, if that is worth a note."""

        def cell(name: str | None) -> Any:
            return row.get(column_name(name)) if name else None

        answers = answers_of(cell(self.answer or self.text))
        if not answers:
            return "left out for having no answer or text"
        values = {name: text_of(cell(name)) for name in SLOT.findall(self.prompt or "")}
        prompt = filled(self.prompt, values) if self.prompt else text_of(cell(self.question))
        options = _options(cell(self.options))
        prompt += "".join(f"\n{letter}. {option}" for letter, option in zip(ascii_uppercase, options, strict=False))
        if self.answer_is_index:
            answers = (_letter(answers[0], options),)
        offered = {kind: self._offered(kind, list(map(cell, listed(getattr(self, kind))))) for kind in KINDS}
        with_tags, media = tagged(prompt, offered)
        if not with_tags and not self.text:
            return "left out for having no question"
        if self.require_media and not media:
            return "left out for having no media"
        question = Question("" if self.text else with_tags, answers, options=options)
        sample_id = text_of(cell(self.id)) if self.id else digest(prompt, answers, [m.path.name for m in media])[:12]
        if not sample_id:
            raise ValueError(f"the column {self.id!r} is empty; give each row an id")
        repeated = sample_id in gathering.shared
        member, group = label_of(cell(self.member)), text_of(cell(self.group))
        gathering.add(sample_id, [question], media=media, member=member, group=group)
        return "joined to an earlier row of the same sample" if repeated else ""

    def _offered(self, kind: MediaKind, cells: list[Any]) -> list[tuple[Media, ...]]:
        return [media_of(kind, item, self._folder) for cell in cells for item in listed(cell) or [None]]

    @cached_property
    def _folder(self) -> Path:
        """Where the paths of media start from."""
        path = Path(self.path).expanduser().absolute()
        return path.parent if path.suffix.lower() in SUFFIXES else path


def _flat(cells: Row) -> Row:
    row = named(cells)
    nested = ((outer, _flat(cell)) for outer, cell in row.items() if isinstance(cell, dict) and "bytes" not in cell)
    return row | {f"{outer}.{inner}": value for outer, cell in nested for inner, value in cell.items()}


def _options(cell: Any) -> tuple[str, ...]:
    if cell and not (isinstance(cell, list) and len(cell) <= len(ascii_uppercase)):
        raise ValueError("options must be a list of at most 26; if they are one text, put the column in `prompt`")
    return tuple(map(text_of, cell or ()))


def _letter(answer: str, options: tuple[str, ...]) -> str:
    if not answer.isdecimal() or int(answer) >= len(options):
        raise ValueError(f"the answer is not the place of one of {len(options)} options; unset `answer_is_index`")
    return ascii_uppercase[int(answer)]
