"""How a model was trained elsewhere, from the files that trainers leave. No pickled code is run."""

import io
import pickle
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lit_mia.models.checkpoints import adapters, folders

ARGUMENTS, STATE = "training_args.bin", "trainer_state.json"
MOST_BYTES = 1 << 20


@dataclass(frozen=True)
class TrainingRecord:
    trainer: str = ""
    """The module and name of the class that held the trainer's arguments."""
    arguments: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)
    adapter: dict[str, Any] = field(default_factory=dict)

    @property
    def is_trl(self) -> bool:
        """Unsloth's trainer is TRL's under another name."""
        return "SFTConfig" in self.trainer

    @property
    def max_length(self) -> int | None:
        """Packing joins records and does not always cut them."""
        length = self.arguments.get("max_length") or self.arguments.get("max_seq_length")
        return length if self.is_trl and isinstance(length, int) and not self.arguments.get("packing") else None


def read_training_record(source: str) -> TrainingRecord:
    folder = folders.local_folder(source)
    trainer, arguments = _arguments(folder / ARGUMENTS)
    # A trainer's output folder keeps its state in the checkpoints only.
    states = [own / STATE for own in (folder, *folders.checkpoints_in(folder)[-1:]) if (own / STATE).exists()]
    adapter = folders.read_json(folder / adapters.CONFIG) if (folder / adapters.CONFIG).exists() else {}
    return TrainingRecord(trainer, arguments, folders.read_json(states[0]) if states else {}, adapter)


class _Inert:
    """Stands for every class and function that a pickle names, and only keeps what it is given."""

    def __init__(self, *given: Any, **_: Any) -> None:
        self.given = given

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        pass


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return type("Inert", (_Inert,), {"origin": f"{module}.{name}"})

    def persistent_load(self, _: Any) -> None:
        return None


def _arguments(path: Path) -> tuple[str, dict[str, Any]]:
    """Nothing, if the file is missing or of another kind: the recipe is then reported as guessed."""
    try:
        with zipfile.ZipFile(path) as archive:
            name = next(name for name in archive.namelist() if name.endswith("data.pkl"))
            with archive.open(name) as file:
                held = _InertUnpickler(io.BytesIO(file.read(MOST_BYTES))).load()
        # An enum is pickled as a call with its value.
        values = {key: own.given[0] if getattr(own, "given", None) else own for key, own in held.state.items()}
        return held.origin, {key: own for key, own in values.items() if isinstance(own, str | int | float | None)}
    except Exception:  # a damaged pickle can raise any error
        return "", {}
