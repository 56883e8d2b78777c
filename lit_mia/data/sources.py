"""What `--data` accepts. Nothing heavy is imported until a source is opened."""

from importlib import import_module
from typing import Any

lazy from lit_mia.data.base import SampleDataModule
lazy from lit_mia.data.files import Files

PREFIXES = {"docvqa": "DocVQA", "pfl": "PFLDocVQA", "sroie": "SROIE", "mera": "MERA"}
"""Each prefix is also the name of the module that holds its class."""


def open_data(text: str, **settings: Any) -> SampleDataModule:
    """A file of the user's own, or a prefix such as `sroie:` followed by a path or hub id."""
    prefix, colon, path = text.partition(":")
    if colon and (module := prefix.lower()) in PREFIXES:
        return getattr(import_module(f"lit_mia.data.{module}"), PREFIXES[module])(path, **settings)
    return Files(text, **settings)
