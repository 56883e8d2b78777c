"""Libraries that a plain install leaves out."""

from importlib.util import find_spec


def missing_extra(library: str, extra: str, purpose: str) -> list[str]:
    """The problem to report if `library` is not installed."""
    if find_spec(library):
        return []
    return [
        f'{purpose} needs {library}, from the `{extra}` extra. In a clone of lit_mia, run: pip install ".[{extra}]"'
    ]
