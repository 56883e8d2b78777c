"""Finding media that are missing, broken or too large, before any model runs."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from tqdm import tqdm

from lit_mia.data.limits import MAX_FILE_BYTES
from lit_mia.data.media.clips import clip_problem
from lit_mia.data.media.images import image_problem
from lit_mia.extras import missing_extra
from lit_mia.sample import MediaKind, Sample


def media_problems(samples: Iterable[Sample]) -> list[str]:
    """One sentence for each file that is missing, broken, cut short or over a limit."""
    frames: dict[tuple[Path, MediaKind], set[int]] = defaultdict(set)
    owners: dict[Path, str] = {}
    for sample in samples:
        for media in sample.media:
            frames[media.path, media.kind].add(media.frame)
            owners.setdefault(media.path, sample.id)
    clips = sorted({kind for _, kind in frames} - {"image"})
    if lacking := [*missing_extra("av", kind, f"reading {kind}") for kind in clips]:
        return lacking
    return [
        f"{path}, the {kind} of sample {owners[path]!r}, {problem}"
        for (path, kind), used in tqdm(frames.items(), "Checking media", delay=2, leave=False, disable=None)
        if (problem := _problem(path, kind, used))
    ]


def _problem(path: Path, kind: MediaKind, frames: set[int]) -> str | None:
    try:
        if not path.is_file():
            return "is missing; correct its path"
    except OSError as error:
        return f"cannot be opened ({error.strerror}); correct its path"
    if path.stat().st_size > MAX_FILE_BYTES:
        return f"is over the limit of {MAX_FILE_BYTES >> 30} GiB; make it smaller"
    return image_problem(path, frames) if kind == "image" else clip_problem(path, kind)
