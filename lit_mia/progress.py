"""Progress and time left, on standard error."""

import sys

from tqdm import tqdm

LOG_FILE_INTERVAL = 30


def progress(title: str, total: int, unit: str, *, done: int = 0, shown: bool = True) -> tqdm:
    interval = 0.2 if sys.stderr.isatty() else LOG_FILE_INTERVAL
    return tqdm(desc=title, total=total, initial=done, unit=unit, disable=not shown, mininterval=interval, smoothing=0)
