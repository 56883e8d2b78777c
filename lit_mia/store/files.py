"""Files and folders that appear whole or not at all."""

import glob
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def clear_drafts(folder: Path) -> None:
    """Remove what killed runs left of a folder. The caller must be the only one to write it."""
    for draft in folder.parent.glob(f".{glob.escape(folder.name)}.draft-*"):
        shutil.rmtree(draft)


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a draft path, for a file or a new folder, that becomes `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft-{uuid.uuid4().hex}")
    try:
        yield draft
        os.replace(draft, path)  # noqa: PTH105
    except BaseException:
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)
        raise
