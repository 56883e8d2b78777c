"""The MERA benchmarks, multimodal and text, from the hub or from local files."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from lit_mia.data.base import SampleDataModule
from lit_mia.data.formats.cells import KINDS, answers_of, media_of, text_of
from lit_mia.data.formats.hub import hub_splits, is_hub_id
from lit_mia.data.formats.rows import Row, Rows, faults_at, read_json, read_rows
from lit_mia.data.prompts import SLOT, filled, tagged
from lit_mia.data.splits import Source
from lit_mia.errors import InputError
from lit_mia.hashing import digest
from lit_mia.sample import Question, Sample

PRIVATE = (
    *("LabTabVQA", "RealVQA", "ruHHH-Image", "ruMathVQA", "ruTiE-Image", "SchoolScienceVQA", "UniScienceVQA"),
    *("AQUARIA", "ruTiE-Audio", "RealVideoQA", "ruHHH-Video"),
)
SCIENCES = ("biology", "chemistry", "earth_science", "physics")
CONFIGS = {
    "runaturalsciencevqa": SCIENCES,
    "schoolsciencevqa": (*SCIENCES, "economics", "history_all", "history_ru"),
    "unisciencevqa": (
        *("Applied_Sciences", "Business", "Cultural_Studies"),
        *("Fundamental_Sciences", "Health_and_Medicine", "Social_Sciences"),
    ),
}
"""Listed here because `datasets` needs the network to list them."""
OPTION = re.compile(r"option_[a-z]|choice\d|reply_\d")
RECORD_FILES = ("*.jsonl", "*.parquet", "shots.json", "test.json", "example.json")

Part = tuple[str, str, Path, Rows]
"""A config, a split, the folder that media paths start from, and the rows."""


class MERA(SampleDataModule):
    """One MERA task. It has no labels, so set `members` to split it at random."""

    def __init__(
        self, path: str | Path, config: str | None = None, split_name: str | None = None, **kwargs: Any
    ) -> None:
        """Read a task's rows that have an answer.

        Args:
            path: A hub id such as MERA-evaluation/WEIRD or MERA-evaluation/MERA/rummlu, a task's folder, or one file.
            config: A text task, or one subject of a science task; by default all subjects.
            split_name: Such as test, shots or train; by default all.
        """
        super().__init__(**kwargs)
        self.path, self.config, self.split_name = str(path), config, split_name

    @property
    def title(self) -> str:
        return " ".join(filter(None, ["MERA", Path(self.path).name, self.config, self.split_name]))

    def read(self) -> Source:
        source = Source()
        location = self.path if is_hub_id(self.path) else str(Path(self.path).expanduser().resolve())
        if private := [task for task in PRIVATE if _bare(task) in _bare(f"{location}/{self.config}")]:
            source.untrainable = _licence(private[0])
        parts = list(self._hub_parts() if is_hub_id(self.path) else self._local_parts(source))
        if self.split_name and self.split_name not in (splits := sorted({split for _, split, _, _ in parts})):
            raise InputError(f"{self.path}: set `split_name` to one of {', '.join(splits)}")
        unanswered: Counter[str] = Counter()
        dialogue = False
        for config, split, folder, rows in parts:
            for place, row in rows if self.split_name in (None, split) else ():
                with faults_at(place, source.problems):
                    if answers := _answers(row):
                        source.samples.append(_sample(row, answers, "/".join(filter(None, [config, split])), folder))
                        dialogue = dialogue or "dialog_id" in (row.get("meta") or {})
                    else:
                        unanswered[split] += 1
        source.notes += [f"Rows of {split} left out for having no answer: {n}." for split, n in unanswered.items()]
        if dialogue:
            source.notes.append("Each turn of a dialogue is asked alone, without the turns before it.")
        source.samples = _told_apart(source.samples)
        return source

    def _hub_parts(self) -> Iterator[Part]:
        owner, name, *config = self.path.split("/")
        configs = [self.config] if self.config else config or CONFIGS.get(name.lower(), [""])
        for each in configs:
            for split, rows in hub_splits(f"{owner}/{name}", each or None).items():
                yield each, split, Path(), rows

    def _local_parts(self, source: Source) -> Iterator[Part]:
        path = Path(self.path).expanduser().absolute()
        root = path.parent if path.is_file() else path / "data" if (path / "data").is_dir() else path
        files = [path] if path.is_file() else sorted(*root.rglob(name) for name in RECORD_FILES)
        if self.config:
            files = [file for file in files if self.config in (file.stem, file.parent.name)]
        if not files:
            raise InputError(f"{path}: found no {', '.join(RECORD_FILES)} for {self.config or 'MERA'}; check the path")
        for file in files:
            rows = _json_rows(file, source) if file.suffix == ".json" else read_rows(file, [], source.problems)
            yield "/".join(file.parent.relative_to(root).parts), file.stem.partition("-")[0], file.parent, rows


def _json_rows(file: Path, source: Source) -> Rows:
    content = read_json(file)
    if isinstance(content, dict):
        if content.get("access") == "private":
            source.untrainable = source.untrainable or _licence(file.parent.name)
        content = content.get("data", [content])
    if not isinstance(content, list):
        raise InputError(f'{file}: expected {{"data": [records]}}; give a file in MERA\'s format')
    return ((f"{file}, record {number}", row) for number, row in enumerate(content, 1))


def _answers(row: Row) -> tuple[str, ...]:
    if solution := (row.get("meta") or {}).get("canonical_solution"):  # a code task's outputs are its tests' results
        return (solution,)
    outputs = row["outputs"]
    if not isinstance(outputs, dict):
        return answers_of(outputs)
    if "virtue" in outputs:  # ruEthics has a label for each of five norms
        return answers_of([label for label, _ in Counter(outputs.values()).most_common()])
    return (json.dumps(outputs, ensure_ascii=False),) if any(outputs.values()) else ()


def _sample(row: Row, answers: tuple[str, ...], prefix: str, folder: Path) -> Sample:
    inputs, meta, template = row["inputs"], row.get("meta") or {}, row["instruction"]
    if not isinstance(inputs, dict):
        inputs = {"inputs": inputs, "toxic_comment": inputs}
    if "dialog_id" in meta:
        inputs = {"context": "", **inputs}
    offered = {
        kind: [media_of(kind, inputs[key], folder) for key in sorted(inputs) if re.fullmatch(rf"{kind}(_\d)?", key)]
        for kind in KINDS
    }
    prompt, media = tagged(filled(template, inputs), offered)
    options = (text_of(inputs.get(slot)) for slot in dict.fromkeys(SLOT.findall(template)) if OPTION.fullmatch(slot))
    question = Question(prompt, answers, options=tuple(filter(None, options)))
    own_id = "-".join(filter(None, (text_of(meta.get(key)) for key in ("id", "dialog_id", "question_id"))))
    group = text_of(meta.get("pair_id")) or text_of(meta.get("group_id"))
    return Sample(f"{prefix}/{own_id}", (question,), media, group=group or None)


def _told_apart(samples: list[Sample]) -> list[Sample]:
    """Some tasks give one id to several rows."""
    uses = Counter(sample.id for sample in samples)

    def extended(sample: Sample) -> Sample:
        content = digest(sample.questions, [media.path.name for media in sample.media])
        return replace(sample, id=f"{sample.id}-{content[:8]}")

    return [extended(sample) if uses[sample.id] > 1 else sample for sample in samples]


def _licence(task: str) -> str:
    return f"{task} is a private MERA task, whose licence allows inference only; train on a public task instead"


def _bare(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())
