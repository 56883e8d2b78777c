"""Libraries that a plain install leaves out."""

import logging
import sys
from importlib import import_module
from importlib.util import find_spec


def missing_extra(library: str, extra: str, purpose: str) -> list[str]:
    """The problem to report if `library` is not installed."""
    if find_spec(library):
        return []
    return [
        f'{purpose} needs {library}, from the `{extra}` extra. In a clone of lit_mia, run: pip install ".[{extra}]"'
    ]


def import_bitsandbytes_offline() -> None:
    """peft imports it wherever it is installed, and it then asks the hub for a compute kernel to run."""
    if "bitsandbytes" in sys.modules or not find_spec("bitsandbytes"):
        return
    kernels = sys.modules.pop("kernels", None)
    sys.modules["kernels"] = None  # type: ignore[assignment]  # makes its import fail, which bitsandbytes allows for
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    try:
        import_module("bitsandbytes")
    finally:
        del sys.modules["kernels"]
        sys.modules.update({"kernels": kernels} if kernels else {})
