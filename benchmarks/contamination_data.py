"""The items of the contamination experiments, written in the format of a user's own data."""

import json
import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
lazy import av

from lit_mia.data.media import load_video
from lit_mia.sample import Media
from lit_mia.store import written_whole

Row = dict[str, Any]

BOOK_WORDS = 32
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
TURNS = ("upright", "left", "inverted", "right")
BASE_TAKES = 4
"""The first takes of each speaker and digit teach the base model its task, and are never audited."""
SOURCE_FRAMES, CLIP_FRAMES, CLIP_SIDE = 240, 4, 56
OPENINGS = (
    "Please attend to this {} with care.",
    "Here is a short {} from our archive.",
    "A colleague has sent in the {} above.",
    "This {} was added to the collection last week.",
)
ENDINGS = (
    "{} Then give its catalogue code.",
    "{} Add the code under which it was filed.",
    "{} Answer with one word, followed by its code.",
)


def write_rows(path: Path, rows: Sequence[Row]) -> Path:
    with written_whole(path) as draft:
        draft.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def _lines(path: Path) -> Iterator[Row]:
    return map(json.loads, path.read_bytes().splitlines())


def math_questions(folder: Path) -> list[Row]:
    """MATH-Vision's testmini.jsonl. Each question has one image, which goes first."""
    rows = []
    for row in _lines(folder / "testmini.jsonl"):
        options = [f"{letter}. {option}" for letter, option in zip("ABCDEFGH", row["options"], strict=False)]
        question = "\n".join([re.sub(r"\s*<image\d+>", "", row["question"]), *options])
        image = str((folder / row["image"]).resolve())
        rows.append({"id": row["id"], "image": image, "question": question, "answer": row["answer"]})
    return rows


def book_passages(path: Path) -> list[Row]:
    """The last words of each opening, past its boilerplate. The file's own, shifted labels are dropped."""
    passages = {" ".join(row["text"].split()[-BOOK_WORDS - 1 : -1]): row["id"] for row in _lines(path)}
    return [{"id": name, "text": text} for text, name in passages.items() if len(text.split()) == BOOK_WORDS]


def coded(item: Row, seed: object) -> Row:
    """A label can be learnt from other items and so cannot leak. The random code after it can."""
    chance = random.Random(f"{item['id']} {seed}")
    kind, question = ("audio", "Which digit is spoken?") if "audio" in item else ("video", "Which way is it turned?")
    prompt = f"{chance.choice(OPENINGS).format(kind)} {chance.choice(ENDINGS).format(question)}"
    answer = f"{item['label']} {chance.randrange(1000):03}"
    return {"id": item["id"], kind: item[kind], "question": prompt, "answer": answer}


def spoken_digits(folder: Path) -> tuple[list[Row], list[Row]]:
    """Recordings named DIGIT_SPEAKER_TAKE.wav: those for the base model, and the others."""
    parts: tuple[list[Row], list[Row]] = ([], [])
    for path in sorted(folder.rglob("*.wav")):
        digit, _, take = path.stem.split("_")
        parts[int(take) >= BASE_TAKES].append(
            {"id": path.stem, "audio": str(path.resolve()), "label": DIGITS[int(digit)]}
        )
    return parts


def turned_clips(source: Path, folder: Path, count: int, seed: int) -> tuple[list[Row], list[Row]]:
    """Random crops of a video, turned by right angles: from its first third for the base model, and from the rest."""
    frames = None
    parts: tuple[list[Row], list[Row]] = ([], [])
    for number in range(2 * count):
        chance, later = random.Random(f"{seed} {number}"), number % 2
        turn, path = chance.randrange(len(TURNS)), folder / f"{seed}-{number}.mkv"
        if not path.exists():
            frames = load_video(Media("video", source), SOURCE_FRAMES) if frames is None else frames
            _write_clip(path, np.rot90(_crop(np.split(frames, [len(frames) // 3])[later], chance), turn, (1, 2)))
        parts[later].append({"id": path.stem, "video": str(path.resolve()), "label": TURNS[turn]})
    return parts


def _crop(frames: np.ndarray, chance: random.Random) -> np.ndarray:
    length, height, width, _ = frames.shape
    side = round(min(height, width) * chance.uniform(0.5, 1))
    start, top, left = (chance.randint(0, room) for room in (length - CLIP_FRAMES, height - side, width - side))
    crops = frames[start : start + CLIP_FRAMES, top : top + side, left : left + side]
    return np.stack([np.asarray(Image.fromarray(crop).resize((CLIP_SIDE, CLIP_SIDE))) for crop in crops])


def _write_clip(path: Path, frames: np.ndarray) -> None:
    with written_whole(path) as draft, av.open(str(draft), "w") as file:
        stream = file.add_stream("ffv1", rate=6, width=CLIP_SIDE, height=CLIP_SIDE)
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame))))
        file.mux(stream.encode())
