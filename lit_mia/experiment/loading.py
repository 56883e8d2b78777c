"""From YAML files and command-line options to experiments."""

import json
import pkgutil
import re
from argparse import ArgumentError
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentParser

import lit_mia.attacks
import lit_mia.data
import lit_mia.training
from lit_mia.errors import InputError, refuse
from lit_mia.experiment.config import Experiment
from lit_mia.training.trainer import plain_copy

Settings = dict[str, Any]


def load(config: str | Path | None, options: Sequence[str] = (), only: Sequence[str] = ()) -> dict[str, Experiment]:
    """The experiments of a file by the names of their variants; a file with no variants gives one, named "".

    Variants write to folders of their own within `out`, and share one store.
    """
    path = _located(Path(config)) if config else None
    settings = _read(path) if path else {}
    variants = settings.pop("variants", None)
    names = [str(name) for name in variants or ()]
    refuse(
        f"{path}: has no variant `{name}`. It has: {', '.join(names) or 'none'}." for name in only if name not in names
    )
    if not variants:
        return {"": _parsed(settings, options, str(path or "options"))}
    if not isinstance(variants, dict) or any(Path(str(name)).name != str(name) for name in variants):
        raise InputError(f"{path}: `variants` maps plain names, which become folders, to the settings that differ.")
    experiments = {}
    for name, changes in variants.items():
        if only and str(name) not in only:
            continue
        experiment = _parsed(_merged(settings, changes or {}), options, f"{path}, variant {name}")
        experiment.store = experiment.store or str(Path(experiment.out, "store"))
        experiment.out = str(Path(experiment.out, str(name)))
        experiments[str(name)] = experiment
    return experiments


def shipped_configs() -> Path:
    package = Path(lit_mia.__file__).parent
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def import_own_classes() -> None:
    """jsonargparse finds a class by its bare name, such as SROIE, only once it is imported."""
    for package in (lit_mia.attacks, lit_mia.data, lit_mia.training):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            import_module(module.name)


def parser() -> ArgumentParser:
    import_own_classes()
    parser = ArgumentParser(prog="lit-mia run CONFIG.yaml", exit_on_error=False)
    parser.add_argument("--config", action="config", help="Settings in a file or as JSON, over those given before.")
    parser.add_class_arguments(Experiment)
    return parser


def _parsed(settings: Settings, options: Sequence[str], source: str) -> Experiment:
    reader = parser()
    try:
        parsed = reader.parse_args([f"--config={json.dumps(settings, default=str)}", *options])
        trainer, parsed.trainer = plain_copy(parsed.trainer), {}  # each model gets new loggers and callbacks from it
        made = vars(reader.instantiate(parsed)) | {"trainer": trainer}
        return Experiment(**{key: value for key, value in made.items() if key != "config"})
    except InputError as error:
        raise InputError(*(f"{source}: {problem}" for problem in error.problems)) from error
    except (ArgumentError, TypeError, ValueError) as error:
        if failure := re.search(r"class_path '(.+)':\s+(No module named .+|module .+ has no attribute .+)", str(error)):
            remedy = "Check its spelling, and that its module is installed or its folder is on PYTHONPATH."
            raise InputError(f"{source}: cannot import {failure[1]} ({failure[2]}). {remedy}") from error
        raise InputError(f"{source}: {error}\n`lit-mia run --settings` lists the keys.") from error


def _located(path: Path) -> Path:
    """An installed copy finds `configs/...` among the files that ship with it."""
    shipped = shipped_configs().parent / path
    return shipped if not path.exists() and path.parts[:1] == ("configs",) and shipped.exists() else path


def _read(path: Path, ancestors: tuple[Path, ...] = ()) -> Settings:
    if path.resolve() in ancestors:
        raise InputError(f"{path}: it extends itself. Remove one `extends`.")
    try:
        settings = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path}: cannot be read ({error}). Correct the path or the YAML.") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path}: a config holds `key: value` lines. See docs/configs.md.")

    def extended(own: Settings) -> Settings:
        parents, inherited = own.pop("extends", []), {}  # type: ignore[var-annotated]
        for parent in [parents] if isinstance(parents, str) else parents:
            inherited = _merged(inherited, _read(_beside(path, parent), (*ancestors, path.resolve())))
        return _merged(inherited, own)

    if isinstance(variants := settings.get("variants"), dict):
        if not all(isinstance(changes, dict | None) for changes in variants.values()):
            raise InputError(f"{path}: each variant holds the `key: value` settings that differ.")
        settings["variants"] = {name: extended(changes or {}) for name, changes in variants.items()}
    return extended(settings)


def _beside(path: Path, name: str) -> Path:
    return path.parent / name if (path.parent / name).exists() else _located(Path(name))


def _merged(old: Any, new: Any) -> Any:
    """Mappings merge key by key, unless the class changes. All else is replaced."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    if "class_path" in old and new.get("class_path", old["class_path"]) != old["class_path"]:
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}
