"""What Donut and Pix2Struct share: each is one transformers checkpoint that reads a page without OCR."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

lazy from transformers import AutoTokenizer

from lit_mia.errors import InputError
from lit_mia.models.checkpoints import folders
from lit_mia.models.encoder_decoder import EncoderDecoder
from lit_mia.sample import Query


class PageReader(EncoderDecoder):
    image_processor: Any

    @cached_property
    def config(self) -> dict[str, Any]:
        """The checkpoint's config.json."""
        config = folders.read_json(folders.local_folder(self.path) / "config.json")
        if not self.recognises(config):
            raise InputError(f"{self.path}: is not a {self.family} checkpoint. Name one, or use its own family.")
        return config

    @classmethod
    def recognises(cls, config: dict[str, Any]) -> bool:
        return config.get("model_type") == cls.family

    @cached_property
    def tokenizer(self) -> Any:
        # Without this file transformers makes up an empty tokenizer, and says nothing.
        folders.read_json(folders.local_folder(self.path) / "tokenizer_config.json")
        return self.read_part(AutoTokenizer)

    def read_part(self, part_class: Any, **options: Any) -> Any:
        """The checkpoint's tokenizer or image processor."""
        folder = folders.local_folder(self.path)
        try:
            return part_class.from_pretrained(folder, trust_remote_code=self.trust_remote_code, **options)
        except Exception as error:
            raise InputError(
                f"{self.path}: {part_class.__name__} cannot read it ({error}). Save the processor beside the weights."
            ) from error

    def save(self, folder: Path) -> None:
        for part in (self.network, self.tokenizer, self.image_processor):
            part.save_pretrained(folder)  # type: ignore[operator]

    def problems(self, queries: Sequence[Query]) -> list[str]:
        _ = self.config, self.tokenizer, self.image_processor  # each refuses a faulty checkpoint as it is read
        return super().problems(queries)

    @property
    def batch_size(self) -> int:
        # Each query keeps keys and values for thousands of patches in every decoder layer.
        return 16
