"""Pix2Struct (Lee et al. 2023): the question is drawn above the page, and both are read as patches."""

import shutil
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import ImageFont
from torch import Tensor, nn
lazy from huggingface_hub import hf_hub_download, try_to_load_from_cache
lazy from transformers import Pix2StructConfig, Pix2StructForConditionalGeneration, Pix2StructImageProcessorPil

from lit_mia.data.media import joined_page
from lit_mia.errors import InputError
from lit_mia.hashing import digest, file_digest
from lit_mia.models.checkpoints import folders
from lit_mia.models.feature_cache import MediaFeatures
from lit_mia.models.local import ProbeDefaults
from lit_mia.models.page_reader import PageReader
from lit_mia.models.split import Context
from lit_mia.models.tensors import at_least_single
from lit_mia.sample import Query

FONT_FILE = "font.ttf"
ARIAL = ("ybelkada/fonts", "Arial.TTF")
"""Where transformers gets the font that the released checkpoints were trained with."""


@dataclass(eq=False)
class Pix2Struct(PageReader):
    """A Pix2Struct checkpoint, base or large."""

    _: KW_ONLY
    max_patches: int | None = None
    """The most patches that a page is scaled to fill; by default the checkpoint's own."""
    font: str | None = None
    """A TrueType file to draw questions with; by default the checkpoint's font.ttf, or else Arial from the hub."""

    family = "pix2struct"
    probe_defaults = ProbeDefaults(layer_tau=1e-4, pixel_tau=1e-3, paper_taus=(1e-4, 1e-3))

    def load(self) -> nn.Module:
        # Some checkpoints say `is_decoder: false`, which would let each position see the rest of the answer.
        config = Pix2StructConfig(**self.config | {"text_config": self.config["text_config"] | {"is_decoder": True}})
        return folders.load_strictly(Pix2StructForConditionalGeneration, self.path, config=config)

    def save(self, folder: Path) -> None:
        super().save(folder)
        shutil.copyfile(self.font_file, folder / FONT_FILE)

    @cached_property
    def image_processor(self) -> Any:  # type: ignore[override]
        patches = {} if self.max_patches is None else {"max_patches": self.max_patches}
        return self.read_part(Pix2StructImageProcessorPil, is_vqa=True, **patches)

    @cached_property
    def font_file(self) -> Path:
        own = folders.local_folder(self.path) / FONT_FILE
        file = Path(self.font) if self.font else own if own.exists() else self._arial()
        try:
            with file.open("rb") as stream:
                ImageFont.truetype(stream)
        except OSError as error:
            raise InputError(f"{file}: is not a readable font ({error}). Set `font` to a TrueType file.") from error
        return file

    def _arial(self) -> Path:
        try:
            cached = try_to_load_from_cache(*ARIAL)
            return Path(cached if isinstance(cached, str) else hf_hub_download(*ARIAL))
        except Exception as error:
            raise InputError(
                f"{self.path}: has no {FONT_FILE}, and the hub does not give Arial. Copy the font that it was trained "
                f"with into its folder as {FONT_FILE}, or set `font` to that file."
            ) from error

    @cached_property
    def fingerprint(self) -> str:
        return digest(super().fingerprint, file_digest(self.font_file))

    def answer_tokens(self, answer: str) -> list[int]:
        return [*self.tokenizer(answer, add_special_tokens=False).input_ids, self.tokenizer.eos_token_id]

    def media_key(self, query: Query) -> Hashable:
        return query.media, query.prompt

    def pixels(self, query: Query) -> Tensor:
        return self.placed(self.preprocessed(query))

    def preprocess(self, query: Query) -> Tensor:
        """Patches as a grid [rows, columns, values]. The shape tells their ids, so IG has no ids or padding to move."""
        page = np.asarray(joined_page(query)).transpose(2, 0, 1)
        # The processor would draw the question itself, but it drops the font that it is given.
        headed = self.image_processor.render_header(page, query.prompt, font_path=str(self.font_file))
        options = {"is_vqa": False, "input_data_format": "channels_first", "return_tensors": "pt"}
        patches = self.image_processor(headed, **options).flattened_patches[0]
        rows, columns = patches[:, :2].amax(0).long().tolist()
        return patches[: rows * columns, 2:].reshape(rows, columns, -1)

    def encode_media(self, query: Query, pixels: Tensor | None = None) -> MediaFeatures:
        grid = self.pixels(query) if pixels is None else self.placed(pixels)
        ids = torch.cartesian_prod(*(torch.arange(1, count + 1) for count in grid.shape[:2]))
        # Half precision would round row numbers over 256, so only the projection's input is cast.
        values = at_least_single(grid.flatten(0, 1))
        patches = torch.cat([ids.to(values), values], dim=1)[None]
        projection = self.layer("encoder.embeddings.patch_projection")
        with projection.register_forward_pre_hook(lambda _, inputs: inputs[0].to(grid.dtype)):
            encoded = self.layer("encoder")(flattened_patches=patches, attention_mask=grid.new_ones(patches.shape[:2]))
        return {"memory": encoded.last_hidden_state[0]}

    def encode(self, queries: Sequence[Query], features: Sequence[MediaFeatures]) -> list[Context]:
        start = torch.tensor([self.config["text_config"].get("decoder_start_token_id", 0)])
        return [Context(start, encoded["memory"]) for encoded in features]

    @property
    def decoder(self) -> nn.Module:
        return self.layer("decoder")

    def decoder_states(self, **inputs: Any) -> Tensor:
        # This decoder always ends in its output layer, which costs more than all the rest of a step.
        decoder = self.decoder
        head, decoder.lm_head = decoder.lm_head, nn.Identity()
        try:
            return decoder(**inputs).logits
        finally:
            decoder.lm_head = head

    @cached_property
    def layers(self) -> dict[str, str]:
        depth = self.config["text_config"]["num_layers"]
        last, middle = f"decoder.layer.{depth - 1}.mlp", f"decoder.layer.{(depth - 1) // 2}.mlp"
        return {
            "last_fc1": f"{last}.DenseReluDense.wi_0",
            "last_fc2": f"{last}.DenseReluDense.wo",
            "last_norm": f"{last}.layer_norm",
            "middle_fc1": f"{middle}.DenseReluDense.wi_0",
            "middle_fc2": f"{middle}.DenseReluDense.wo",
            "final_norm": "decoder.final_layer_norm",
            "head": "decoder.lm_head",
        }

    @property
    def lora_targets(self) -> str:
        return r"decoder\..*\.attention\.(query|value)"

    def problems(self, queries: Sequence[Query]) -> list[str]:
        problems = super().problems(queries)
        _ = self.font_file
        if self.image_processor.max_patches < 1:
            problems.append(f"{self.path}: `max_patches` must be at least 1.")
        return problems
