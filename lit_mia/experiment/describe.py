"""An experiment written back as the YAML that runs it again."""

import sys
from dataclasses import fields, is_dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import yaml
from lightning import LightningDataModule
lazy from jsonargparse import ArgumentParser

from lit_mia.attacks.base import Attack
from lit_mia.experiment.config import Experiment
from lit_mia.models.base import Model
from lit_mia.store import written_whole
from lit_mia.studies.base import Study


def write_config(path: Path, experiment: Experiment, *, briefly: bool = False) -> None:
    """`briefly` leaves out the keys that have their defaults."""
    usual = _described(Experiment(data="")) if briefly else {}
    own = {
        key: value for key, value in _described(experiment).items() if not briefly or value not in (usual[key], None)
    }
    with written_whole(path) as draft:
        draft.write_text(yaml.safe_dump(own, sort_keys=False, allow_unicode=True), encoding="utf-8")


def _described(value: Any) -> Any:
    if isinstance(value, Attack | Model | LightningDataModule | Study):
        return {"class_path": _class_path(type(value)), "init_args": _settings(value)}
    if is_dataclass(value):
        return _settings(value)
    if isinstance(value, list | tuple):
        return [_described(item) for item in value]
    if isinstance(value, dict):
        return {key: _described(item) for key, item in value.items()}
    if isinstance(value, str | int | float | None | PathLike):
        return value if not isinstance(value, PathLike) else str(value)
    return f"<{type(value).__name__}>"


def _class_path(kind: type) -> str:
    """Under its package's name, where that exports it."""
    package = kind.__module__.rpartition(".")[0]
    is_exported = getattr(sys.modules.get(package), kind.__name__, None) is kind
    return f"{package if is_exported else kind.__module__}.{kind.__qualname__}"


def _settings(value: Any) -> dict[str, Any]:
    """The constructor's arguments, which these classes keep under the same names."""
    if is_dataclass(value):
        names = [setting.name for setting in fields(value) if setting.init]
    else:
        names = ArgumentParser().add_class_arguments(type(value))
    return {name: _setting(name, getattr(value, name)) for name in names if hasattr(value, name)}


def _setting(name: str, value: Any) -> Any:
    """Records in memory are document text."""
    is_table = name in ("data", "members", "non_members", "path", "train", "eval") and isinstance(value, list | tuple)
    return "<records in memory>" if is_table else _described(value)
