"""Embeddings from fixed encoders, for FiMMIA's detector. They are stored once for all audited models."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
lazy from sentence_transformers import SentenceTransformer
lazy from transformers import AutoFeatureExtractor, AutoImageProcessor, AutoModel

from lit_mia.data.media import load_audio, load_image, load_video
from lit_mia.errors import InputError
from lit_mia.extras import missing_extra
from lit_mia.hashing import digest
from lit_mia.models.base import Model
from lit_mia.models.checkpoints.folders import local_folder
from lit_mia.sample import MEDIA_TAG, Media, Query
from lit_mia.signals.base import Signal
from lit_mia.signals.neighbours import helpers
from lit_mia.signals.neighbours.texts import Neighbours
from lit_mia.signals.shared_pass import SharedPass
from lit_mia.store import Measurement

DEFAULT_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
VIDEO_FRAMES = 8


@dataclass(frozen=True)
class NeighbourEmbeddings(Signal):
    """`differences` [neighbours, width]: the text's embedding less each neighbour's."""

    neighbours: Neighbours = Neighbours()  # noqa: RUF009
    encoder: str = DEFAULT_ENCODER

    @property
    def key(self) -> str:
        return digest(self.neighbours.key, helpers.identity(self.encoder))

    @property
    def inputs(self) -> tuple[Signal, ...]:
        return (self.neighbours,)

    def problems(self, model: Model, queries: Sequence[Query]) -> list[str]:
        return missing_extra("sentence_transformers", "fimmia", "FiMMIA's text encoder")

    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Measurement]]:
        encoder = helpers.loaded(_text_encoder, self.encoder, batch.fabric.device)
        texts = [
            MEDIA_TAG.sub(" ", text)
            for query in queries
            for text in (self.neighbours.original(query), *json.loads(self.neighbours.stored(batch, query)["texts"]))
        ]
        vectors = encoder.encode(texts, normalize_embeddings=True, show_progress_bar=False).astype(np.float32)
        for query, rows in zip(queries, np.split(vectors, len(queries)), strict=True):
            yield query, {"differences": rows[0] - rows[1:]}


def _text_encoder(name: str, device: torch.device) -> Any:
    return SentenceTransformer(name, device=str(device), model_kwargs={"use_kernels": False})


@dataclass(frozen=True)
class MediaEmbedding(Signal):
    """`embedding`: the mean final state of an image or audio encoder over the query's media, at unit length."""

    encoder: str

    @property
    def key(self) -> str:
        return digest(helpers.identity(self.encoder))

    def measure(self, batch: SharedPass, queries: Sequence[Query]) -> Iterator[tuple[Query, Measurement]]:
        encoder = helpers.loaded(_MediaEncoder, self.encoder, batch.fabric.device)
        for query in queries:
            if not query.media or any((media.kind == "audio") != encoder.hears for media in query.media):
                raise InputError(f"sample {query.id}: it has no media that {self.encoder} reads. Name another encoder.")
            mean = torch.stack([encoder.embed(media) for media in query.media]).mean(0)
            yield query, {"embedding": torch.nn.functional.normalize(mean, dim=0).cpu().numpy()}


class _MediaEncoder:
    def __init__(self, name: str, device: torch.device) -> None:
        folder = local_folder(name)
        network = AutoModel.from_pretrained(folder, dtype=torch.float32, use_kernels=False)
        self.hears = network.main_input_name in ("input_features", "input_values")
        self.processor = (AutoFeatureExtractor if self.hears else AutoImageProcessor).from_pretrained(folder)
        tower = (
            network.get_encoder() if network.config.is_encoder_decoder else getattr(network, "vision_model", network)
        )
        self.tower, self.device = tower.to(device).eval(), device

    @torch.no_grad()
    def embed(self, media: Media) -> torch.Tensor:
        if self.hears:
            rate = self.processor.sampling_rate
            inputs = self.processor(load_audio(media, rate), sampling_rate=rate, return_tensors="pt")
        else:
            pictures = [load_image(media)] if media.kind == "image" else list(load_video(media, VIDEO_FRAMES))
            inputs = self.processor(pictures, return_tensors="pt")
        return self.tower(**inputs.to(self.device)).last_hidden_state.mean((0, 1))
