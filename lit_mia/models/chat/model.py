"""Chat and plain causal models, for images, audio, video and text."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
lazy from transformers import DynamicCache

from lit_mia.errors import InputError
from lit_mia.hashing import digest
from lit_mia.models.base import Model, ScoredRecord
from lit_mia.models.chat import decoder as decoding
from lit_mia.models.chat import media as processing
from lit_mia.models.chat.architectures import LANGUAGE_MODELS, MULTIMODAL, Blocks, Multimodal
from lit_mia.models.feature_cache import MediaFeatures, weights_digest
from lit_mia.models.generic import Transformers, transcripts
from lit_mia.models.generic.transcripts import Tokenised
from lit_mia.models.hardware import unrounded
from lit_mia.models.split import Context, SplitForward
from lit_mia.models.tensors import Tokens
from lit_mia.sample import Media, MediaKind, Query

OUTLINES_KEPT = 256
_VERIFIED: dict[str, bool] = {}
"""By architecture and kinds of media, whether the stages agreed with `forward`. Media are too slow to check twice."""


@dataclass(eq=False)
class Chat(Transformers, SplitForward):
    """A causal model, with or without images, audio and video.

    Those in `architectures` run in stages, once the stages have given the logits of the model's own `forward`.
    Fine-tuning trains the language model; media towers and projectors stay frozen.
    """

    family = "chat"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._outlines: dict[tuple[Media, ...], list[processing.Prepared]] = {}
        self._verified: dict[frozenset[str], bool] = {}

    @classmethod
    def recognises(cls, config: dict[str, Any]) -> bool:
        return config.get("model_type") in {*MULTIMODAL, *LANGUAGE_MODELS}

    # Which path

    @cached_property
    def _is_known(self) -> bool:
        is_listed = self.config.get_text_config().model_type in LANGUAGE_MODELS
        return is_listed and self.recognises({"model_type": self.config.model_type}) and not self.device_map

    @property
    def _is_staged(self) -> bool:
        return self._is_known and all(self._verified.values())

    def offers(self, capability: type[Model]) -> bool:
        return self._is_staged if capability is SplitForward else super().offers(capability)

    def verify(self, queries: Sequence[Query]) -> None:
        for query in queries:
            kinds = frozenset(media.kind for media in query.media)
            if self._is_staged and kinds not in self._verified:
                config = {name: value for name, value in self.config.to_dict().items() if name != "_name_or_path"}
                key = digest(config, self.dtype, self.tiling, sorted(kinds))
                if not kinds or key not in _VERIFIED:
                    _VERIFIED[key] = self._stages_agree(query if kinds else Query("check", "Is it so?", ("It is.",)))
                self._verified[kinds] = _VERIFIED[key]

    def _stages_agree(self, query: Query) -> bool:
        with torch.no_grad(), unrounded(self.device), self.evaluating():
            own, staged = (next(path.logits(self, [query])) for path in (Transformers, SplitForward))
        tolerance = 0.05 if self.is_half_precision or self.is_quantized else 1e-4
        return torch.allclose(
            own, staged, atol=tolerance * max(own.nan_to_num(0, 0, 0).abs().max().item(), 1), equal_nan=True
        )

    def _path(self, queries: Sequence[Query]) -> Any:
        self.verify(queries)
        return SplitForward if self._is_staged else Transformers

    def logits(self, queries: Sequence[Query]) -> Iterator[Tensor]:
        return self._path(queries).logits(self, queries)

    def losses(self, queries: Sequence[Query]) -> Tensor:
        return self._path(queries).losses(self, queries)

    def answer_each(self, queries: Sequence[Query]) -> Iterator[tuple[Query, str]]:
        return self._path(queries).answer_each(self, queries)

    # The checkpoint

    @cached_property
    def _media(self) -> Multimodal:
        return MULTIMODAL.get(self.config.model_type) or Multimodal(kinds=(), root=self._blocks.root)

    @cached_property
    def _blocks(self) -> Blocks:
        return LANGUAGE_MODELS[self.config.get_text_config().model_type]

    @property
    def media_kinds(self) -> tuple[MediaKind, ...]:
        return self._media.kinds if self._is_known else super().media_kinds  # type: ignore[return-value]

    @property
    def frozen_media_encoder(self) -> bool:
        """An adapter that is being trained may reach into the towers."""
        return self._is_staged and not any(
            w.requires_grad for tower in self.towers(self.network) for w in tower.parameters()
        )

    def _is_language(self, name: str) -> bool:
        return name.startswith((f"{self._media.root}.", "lm_head."))

    @cached_property
    def layers(self) -> dict[str, str]:  # type: ignore[override]
        if not self._is_known:
            return super().layers
        blocks, depth = self._blocks, self.config.get_text_config().num_hidden_layers
        last, middle = (f"{self._media.root}.{blocks.layers}.{index}" for index in (depth - 1, (depth - 1) // 2))
        return {
            "last_fc1": f"{last}.{blocks.fc1}",
            "last_fc2": f"{last}.{blocks.fc2}",
            "last_norm": f"{last}.{blocks.norm}",
            "middle_fc1": f"{middle}.{blocks.fc1}",
            "middle_fc2": f"{middle}.{blocks.fc2}",
            "final_norm": f"{self._media.root}.{blocks.final_norm}",
            "head": "lm_head",
            **({"last_post_norm": f"{last}.{blocks.post_norm}"} if blocks.post_norm else {}),
        }

    @property
    def lora_targets(self) -> str:
        if not self._is_known:
            return super().lora_targets
        return rf"{re.escape(self._media.root)}\..*\.({self._blocks.query_and_value})"

    # Media

    def media_encoder_fingerprint(self) -> str:
        towers = nn.ParameterList(w for name, w in self.network.named_parameters() if not self._is_language(name))
        settings = self.dialogue.processor.to_dict()
        # How features are picked and pooled is in the config's own plain fields.
        fields = {name: value for name, value in self.config.to_dict().items() if name.startswith(("vision_f", "spat"))}
        return digest(self.config.model_type, weights_digest(towers), settings, fields, self.frames)

    def media_key(self, query: Query) -> Hashable:
        return query.media

    def preprocess(self, query: Query) -> list[processing.Prepared]:
        return [processing.prepare(self.dialogue.processor, media, self.frames) for media in query.media]

    def _outline(self, query: Query) -> list[processing.Prepared]:
        """All but the values, which IG brings anew at every step."""
        if query.media not in self._outlines:
            if len(self._outlines) == OUTLINES_KEPT:
                del self._outlines[next(iter(self._outlines))]
            self._outlines[query.media] = [
                replace(part, values=part.values.to("meta")) for part in self.preprocess(query)
            ]
        return self._outlines[query.media]

    def pixels(self, query: Query) -> Tensor | None:
        """The processed values of all its media, flattened and joined."""
        if not self._is_staged:
            return super().pixels(query)
        return (
            self.placed(torch.cat([part.values.flatten() for part in self.preprocessed(query)]))
            if query.media
            else None
        )

    def encode_media(self, query: Query, pixels: Tensor | None = None) -> MediaFeatures:
        if not query.media:
            return {}
        parts = self.preprocessed(query) if pixels is None else self._outline(query)
        if pixels is None:
            values = [self.placed(part.values) for part in parts]
        else:
            pieces = pixels.split([part.values.numel() for part in parts])
            values = [piece.view(part.values.shape) for piece, part in zip(pieces, parts, strict=True)]
        model = self.network.get_submodule("model")
        for name, tower in model.named_children():
            if not self._is_language(f"model.{name}."):
                tower.eval()  # kept features must hold no dropout
        encoded = {}
        for index, (part, value) in enumerate(zip(parts, values, strict=True)):
            encoded[f"{index}.features"] = processing.features(model, part, value)
            encoded[f"{index}.expansion"] = torch.tensor(list(part.expansion.encode()), dtype=torch.uint8)
            encoded |= {f"{index}.{name}": part.others[name] for name in processing.GRIDS if name in part.others}
        return encoded

    # Prompts

    def encode(self, queries: Sequence[Query], features: Sequence[MediaFeatures]) -> list[Context]:
        prompts = []
        for query, expansion in zip(queries, _expansions(queries, features), strict=True):
            if query.transcript:
                record = self._expanded_record(query, expansion)
                prompts.append(self.fitting(record.ids[: record.answer], query))
            else:
                prompts += self.dialogue.prompt_tokens([query], [expansion])
        return self._contexts(queries, features, prompts)

    def _expanded_record(self, query: Query, expansion: Sequence[str]) -> Tokenised:
        if not query.media:
            return self.record(query)
        text = self.dialogue.expanded(transcripts.written(self.dialogue, query), query, expansion)
        return self.record(query).expanded(self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids)

    def _contexts(
        self, queries: Sequence[Query], features: Sequence[MediaFeatures], prompts: Sequence[list[int]]
    ) -> list[Context]:
        marks, counts = {id(own): object() for own in features}, Counter(query.id for query in queries)

        def prefix_group(query: Query, own: MediaFeatures) -> object:
            """Texts share their system prompt with each other, but one sample's questions have more in common."""
            is_with_all = not query.media and (query.transcript or counts[query.id] == 1)
            return None if is_with_all else (query.id, marks[id(own)])

        embedded = self._embed([[0 if token in self._slots else token for token in ids] for ids in prompts])
        return [
            self._context(query, own, ids, vectors, prefix_group(query, own))
            for query, own, ids, vectors in zip(queries, features, prompts, embedded, strict=True)
        ]

    def records(self, queries: Sequence[Query]) -> Iterator[ScoredRecord]:
        if self._path(queries) is Transformers:
            yield from super().records(queries)
            return
        features = self.media_features(queries)
        records = list(map(self._expanded_record, queries, _expansions(queries, features), strict=True))
        kept = [self.trained_part(record.ids, query) for record, query in zip(records, queries, strict=True)]
        contexts = self._contexts(queries, features, [ids[:-1] for ids in kept])
        states = self._last_states(contexts, [[]] * len(kept), [len(ids) - 1 for ids in kept])
        yield from map(self.scored, records, kept, self.logits_of(states), strict=True)

    @cached_property
    def _slots(self) -> dict[int, str]:
        """The kind of media whose vectors take the place of each token."""
        return {getattr(self.config, f"{kind}_token_id"): kind for kind in self._media.kinds}

    def _embed(self, rows: Sequence[Tokens]) -> Sequence[Tensor]:
        ids = torch.tensor([*row for row in rows], dtype=torch.long, device=self.device)
        return self.network.get_input_embeddings()(ids).split([len(row) for row in rows])  # type: ignore[operator]

    def _context(
        self, query: Query, encoded: MediaFeatures, ids: list[int], vectors: Tensor, prefix_group: object
    ) -> Context:
        extras = {
            "ids": ids,
            "positions": torch.arange(len(ids)),
            "images": None,
            "prefix_group": prefix_group,
            "sample": query.id,
        }
        tokens = torch.tensor(ids)
        kinds = torch.zeros_like(tokens)
        for number, (slot, kind) in enumerate(self._slots.items(), 1):
            if seen := [encoded[f"{at}.features"] for at, media in enumerate(query.media) if media.kind == kind]:
                places = (tokens == slot).nonzero()[:, 0]
                vectors = vectors.index_copy(0, places.to(self.device), torch.cat(seen).to(vectors))
                kinds[places] = number
        if self._media.grid_positions:
            grids = {
                name: torch.cat(found).cpu()
                for name in processing.GRIDS
                if (found := [encoded[key] for at in range(len(query.media)) if (key := f"{at}.{name}") in encoded])
            }
            extras["positions"] = self.network.model.get_rope_index(tokens[None], kinds[None], **grids)[0][:, 0].T  # type: ignore[operator, union-attr]
        if self._media.two_way_images and query.media:
            extras["images"] = (kinds.diff(prepend=kinds.new_zeros(1)) == 1).cumsum(0) * kinds
        return Context(vectors, extras=extras)

    # The language model

    def _rows(self, contexts: Sequence[Context], tokens: Sequence[Tokens]) -> list[decoding.Row]:
        rows = []
        for context, more, vectors in zip(contexts, tokens, self._embed(tokens), strict=True):
            ids, positions, images = (context.extras[name] for name in ("ids", "positions", "images"))
            if problem := self.too_long(context.extras["sample"], len(ids) + len(more)):
                raise InputError(problem)
            later = positions.max() + 1 + torch.arange(len(more))
            rows.append(
                decoding.Row(
                    [*ids, *more],
                    torch.cat([context.prompt, vectors]),
                    torch.cat([positions, later if positions.ndim == 1 else later[:, None].expand(-1, 3)]),
                    None if images is None else torch.cat([images, images.new_zeros(len(more))]),
                    context.extras["prefix_group"],
                )
            )
        return rows

    def run_decoder(self, contexts: Sequence[Context], tokens: Sequence[Tokens], cache: Any = None) -> Tensor:
        done = 0 if cache is None else cache.get_seq_length()
        return decoding.run(self.layer(self._media.root), self._rows(contexts, tokens), [done] * len(tokens), cache)

    def answer_states(self, contexts: Sequence[Context], answers: Sequence[Tokens]) -> list[Tensor]:
        return self._last_states(contexts, [answer[:-1] for answer in answers], [len(answer) for answer in answers])

    def _last_states(
        self, contexts: Sequence[Context], tokens: Sequence[Tokens], counts: Sequence[int]
    ) -> list[Tensor]:
        run = decoding.states_with_gradients if torch.is_grad_enabled() else decoding.last_states
        return run(self.layer(self._media.root), self._rows(contexts, tokens), counts)

    def new_cache(self) -> Any:
        return DynamicCache()  # with no config, sliding layers keep all their keys, and can be cropped

    def tail(self, residual: Tensor, output: Tensor) -> Tensor:
        return super().tail(residual, self.layer("last_post_norm")(output) if self._blocks.post_norm else output)

    def head(self, states: Tensor) -> Tensor:
        cap = getattr(self.config, "final_logit_softcapping", None)
        return cap * torch.tanh(super().head(states) / cap) if cap else super().head(states)


def _expansions(queries: Sequence[Query], features: Sequence[MediaFeatures]) -> list[list[str]]:
    """For each query's media, the texts that the processor puts in place of their placeholders."""
    return [
        [own[f"{index}.expansion"].cpu().numpy().tobytes().decode() for index in range(len(query.media))]
        for query, own in zip(queries, features, strict=True)
    ]
