"""Content digests for cache keys, and seeds that depend on nothing but what they are for."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path

import xxhash


def digest(*parts: object) -> str:
    """A digest of JSON-like values; anything else counts by its repr."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True, default=repr).encode())


def settings_digest(*parts: object) -> str:
    """A digest in which 16 and 16.0 are the same, as they are in a setting."""

    def plain_number(text: str) -> float:
        return int(number) if (number := float(text)).is_integer() else number

    return digest(*json.loads(json.dumps(parts, default=repr), parse_float=plain_number))


def seed_for(*parts: object) -> int:
    """A 63-bit seed, the same in every process and in any order of work."""
    return int(digest(*parts)[:16], 16) >> 1


def file_digest(path: Path) -> str:
    status = path.stat()
    return _content_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=1 << 17)
def _content_digest(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]
