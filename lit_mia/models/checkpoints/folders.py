"""Checkpoint folders: finding them, telling when they change, and reading them strictly."""

import json
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
lazy from huggingface_hub import snapshot_download, try_to_load_from_cache

from lit_mia.data.formats.hub import is_hub_id
from lit_mia.errors import InputError
from lit_mia.hashing import digest, file_digest

_SMALL_FILES = ["*.json", "*.model", "*.txt", "*.jinja", "*.py"]
_PROCESSOR_FILES = ["*token*", "*processor*", "chat_template*", "vocab*", "merges*", "*.model"]
_WEIGHTS = ["*.safetensors", "*.bin"]
# By default transformers may fetch compute kernels from the hub, and run them.
LOADING = {"output_loading_info": True, "use_kernels": False}


def local_folder(source: str) -> Path:
    """The folder of a checkpoint, downloaded if `source` is a hub id that is not in the cache."""
    if (folder := Path(source).expanduser()).is_dir():
        return folder
    if folder.exists() or not is_hub_id(source if "/" in source else f"_/{source}"):
        raise InputError(f"{source}: no such folder. Name a checkpoint's folder, or a hub id such as owner/name.")
    return _from_hub(source)


@cache
def _from_hub(hub_id: str) -> Path:
    # The cache comes first: an audit must not need the network, nor change models between two runs.
    for name in ("config.json", "adapter_config.json"):
        try:
            cached = try_to_load_from_cache(hub_id, name)
            if isinstance(cached, str) and _has_all_weights(Path(cached).parent):
                return Path(cached).parent
        except ValueError:
            break
    try:
        for weights in _WEIGHTS:
            folder = Path(snapshot_download(hub_id, allow_patterns=[*_SMALL_FILES, weights], ignore_patterns="*/*"))
            if _has_all_weights(folder):
                break
    except Exception as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(
            f"{hub_id}: no such folder, and the hub does not give it ({reason}). Check the name."
        ) from error
    return folder


def _has_all_weights(folder: Path) -> bool:
    for index in folder.glob("*.index.json"):
        if all((folder / shard).exists() for shard in set(read_json(index)["weight_map"].values())):
            return True
    return any("-of-" not in file.name for pattern in _WEIGHTS for file in folder.glob(pattern) if "model" in file.name)


def content_digest(source: str) -> str:
    folder = local_folder(source)
    files = sorted(*folder.glob(pattern) for pattern in _SMALL_FILES + _WEIGHTS)
    return digest([(file.name, file_digest(file)) for file in files])


def has_tokenizer(source: str) -> bool:
    return (local_folder(source) / "tokenizer_config.json").exists()


def has_processor(source: str) -> bool:
    return any(local_folder(source).glob("*processor_config.json"))


def processor_digest(source: str) -> str:
    """Of the tokenizer, the chat template and the processor."""
    files = {*local_folder(source).glob(pattern) for pattern in _PROCESSOR_FILES}
    return digest([(file.name, file_digest(file)) for file in sorted(files)])


def weight_shapes(source: str) -> dict[str, list[int]]:
    """Read from the headers of its safetensors files. A damaged one is reported when it is loaded."""
    shapes: dict[str, list[int]] = {}
    for path in local_folder(source).glob("*.safetensors"):
        with suppress(SafetensorError), safe_open(path, "pt") as file:
            shapes |= {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    return shapes


def checkpoints_in(folder: Path) -> list[Path]:
    """Those that transformers' Trainer has written into it, in order of step."""
    found = (own for own in folder.glob("checkpoint-*") if own.name.rpartition("-")[2].isdecimal() and own.is_dir())
    return sorted(found, key=step_of)


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.rpartition("-")[2])


def vocabulary_size(source: str) -> int | None:
    config = read_json(local_folder(source) / "config.json")
    return (config.get("text_config") or config.get("decoder") or config).get("vocab_size")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read ({error}). Restore the checkpoint, or name another.") from error


def load_strictly(model_class: Any, source: str, *, unused: str | None = None, **options: Any) -> Any:
    """`from_pretrained`, with any missing or unexpected weight an error unless the pattern `unused` is in its name."""
    try:
        network, info = model_class.from_pretrained(local_folder(source), **LOADING, **options)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{source}: cannot be loaded ({error}). Restore the checkpoint, or name another.") from error
    missing, unexpected = (
        [key for key in info[fault] if not (unused and re.search(unused, key))]
        for fault in ("missing_keys", "unexpected_keys")
    )
    refuse_wrong_weights(source, missing, unexpected)
    return network


def refuse_wrong_weights(source: str, missing: list[str], unexpected: list[str]) -> None:
    faults = [
        f"{source}: {len(keys)} weights are {fault}, such as {min(keys)}. Name a whole checkpoint of this family."
        for fault, keys in (("missing", missing), ("unexpected", unexpected))
        if keys
    ]
    if faults:
        raise InputError(*faults)
