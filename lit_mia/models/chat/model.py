"""Chat and plain causal models, for images, audio, video and text."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lit_mia.errors import InputError
from lit_mia.hashing import digest
from lit_mia.models.chat import decoder as decoding
from lit_mia.models.chat import media as processing
from lit_mia.models.chat.architectures import LANGUAGE_MODELS, MULTIMODAL, Blocks, Multimodal
from lit_mia.models.chat.dialogue import Dialogue, tag_problem
from lit_mia.models.checkpoints import folders
from lit_mia.models.feature_cache import MediaFeatures, weights_digest
from lit_mia.models.split import Context, SplitForward
from lit_mia.models.tensors import Tokens
from lit_mia.sample import Media, Query

OUTLINES_KEPT = 256


@dataclass(eq=False)
class Chat(SplitForward):
    """Qwen2-VL and 2.5-VL, LLaVA-NeXT and its video form, Gemma 3, Qwen2-Audio, SmolVLM, or a text model.

    Fine-tuning trains the language model; media towers and projectors stay frozen.
    """

    _: KW_ONLY
    tiling: bool | None = None
    """Whether SmolVLM cuts an image into tiles, at up to 17 times the cost; by default as the checkpoint says."""
    frames: int = 8
    """How many frames of a video the model is shown."""

    family = "chat"
    frozen_media_encoder = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._outlines: dict[tuple[Media, ...], list[processing.Prepared]] = {}

    @classmethod
    def recognises(cls, config: dict[str, Any]) -> bool:
        return config.get("model_type") in {*MULTIMODAL, *LANGUAGE_MODELS}

    # The checkpoint

    @cached_property
    def config(self) -> Any:
        from transformers import AutoConfig

        config = self._read(AutoConfig)
        if config.get_text_config().model_type not in LANGUAGE_MODELS or not self.recognises(config.to_dict()):
            known = ", ".join([*MULTIMODAL, *LANGUAGE_MODELS])
            raise InputError(f"{self.path}: {config.model_type} is not a known chat model. Name one of {known}.")
        return config

    @cached_property
    def dialogue(self) -> Dialogue:
        from transformers import AutoProcessor, AutoTokenizer

        processor = self._read(AutoProcessor if self._media.kinds else AutoTokenizer)
        if self.tiling is not None and self._media.tiling:
            setattr(processor.image_processor, self._media.tiling, self.tiling)
        return Dialogue(processor)

    def _read(self, auto_class: Any) -> Any:
        folder = folders.local_folder(self.path)
        try:
            return auto_class.from_pretrained(folder, trust_remote_code=self.trust_remote_code)
        except (OSError, ValueError) as error:
            raise InputError(f"{self.path}: cannot be read ({error}). Restore the checkpoint.") from error

    @cached_property
    def _media(self) -> Multimodal:
        return MULTIMODAL.get(self.config.model_type) or Multimodal(kinds=(), root=self._blocks.root)

    @cached_property
    def _blocks(self) -> Blocks:
        return LANGUAGE_MODELS[self.config.get_text_config().model_type]

    def load(self) -> nn.Module:
        import transformers

        auto_class = transformers.AutoModelForMultimodalLM if self._media.kinds else transformers.AutoModelForCausalLM
        network = folders.load_strictly(
            auto_class, self.path, dtype=self.dtype, trust_remote_code=self.trust_remote_code
        )
        for name, weight in network.named_parameters():
            weight.requires_grad_(self._is_language(name))
        return network

    def _is_language(self, name: str) -> bool:
        return name.startswith((f"{self._media.root}.", "lm_head."))

    def save(self, folder: Path) -> None:
        self.network.save_pretrained(folder)  # type: ignore[operator]
        self.dialogue.processor.save_pretrained(folder)

    @cached_property
    def layers(self) -> dict[str, str]:  # type: ignore[override]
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
        return rf"{re.escape(self._media.root)}\..*\.({self._blocks.query_and_value})"

    def problems(self, queries: Sequence[Query]) -> list[str]:
        found = []
        if self.tiling is not None and not self._media.tiling:
            found.append(f"{self.path}: this model has no `tiling`. Remove the setting.")
        for query in queries:
            if foreign := sorted({media.kind for media in query.media} - set(self._media.kinds)):
                found.append(f"sample {query.id}: {self.name} takes no {' or '.join(foreign)}. Name a model that does.")
            elif problem := tag_problem(query):
                found.append(problem)
            else:
                (prompt,) = self.dialogue.prompt_tokens([replace(query, media=())], [[]])
                if problem := self._too_long(query.id, len(prompt) + len(self.answer_tokens(query.answer))):
                    found.append(problem)
        return found

    def _too_long(self, sample_id: str, length: int) -> str | None:
        limit = self.config.get_text_config().max_position_embeddings
        problem = f"sample {sample_id}: it takes {length} tokens, and {self.name} reads {limit}. Shorten it."
        return problem if length > limit else None

    # Text

    @property
    def tokenizer(self) -> Any:
        return self.dialogue.tokenizer

    @cached_property
    def stop_tokens(self) -> set[int]:  # type: ignore[override]
        return {self.dialogue.closing_token, self.tokenizer.eos_token_id}

    def answer_tokens(self, answer: str) -> list[int]:
        return self.dialogue.answer_tokens(answer)

    def scored_tokens(self, query: Query) -> list[int]:
        # A passage that was cut from a longer text was never followed by an end token.
        tokens = self.answer_tokens(query.answer)
        return tokens[:-1] if query.is_plain_text else tokens

    # Media

    def media_encoder_fingerprint(self) -> str:
        towers = nn.ParameterList(w for name, w in self.network.named_parameters() if not self._is_language(name))
        settings = self.dialogue.processor.to_dict()
        # How features are picked and pooled is in the config's own plain fields.
        fields = {name: value for name, value in self.config.to_dict().items() if name.startswith(("vision_f", "spat"))}
        return digest(self.config.model_type, weights_digest(towers), settings, fields, self.frames)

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
        distinct = {id(encoded): (len(query.media), encoded) for query, encoded in zip(queries, features, strict=True)}
        expansions = {
            key: [encoded[f"{index}.expansion"].cpu().numpy().tobytes().decode() for index in range(count)]
            for key, (count, encoded) in distinct.items()
        }
        prompts = self.dialogue.prompt_tokens(queries, [expansions[id(encoded)] for encoded in features])
        marks = {key: object() for key in distinct}
        embedded = self._embed([[0 if token in self._slots else token for token in ids] for ids in prompts])
        return [
            self._context(query, encoded, ids, vectors, prefix_group=(query.id, marks[id(encoded)]))
            for query, encoded, ids, vectors in zip(queries, features, prompts, embedded, strict=True)
        ]

    @cached_property
    def _slots(self) -> dict[int, str]:
        """The kind of media whose vectors take the place of each token."""
        return {getattr(self.config, f"{kind}_token_id"): kind for kind in self._media.kinds}

    def _embed(self, rows: Sequence[Tokens]) -> Sequence[Tensor]:
        ids = torch.tensor([token for row in rows for token in row], dtype=torch.long, device=self.device)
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
            if problem := self._too_long(context.extras["sample"], len(ids) + len(more)):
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
        if torch.is_grad_enabled():
            return super().answer_states(contexts, answers)
        rows = self._rows(contexts, [answer[:-1] for answer in answers])
        return decoding.last_states(self.layer(self._media.root), rows, [len(answer) for answer in answers])

    def new_cache(self) -> Any:
        from transformers import DynamicCache

        return DynamicCache()  # with no config, sliding layers keep all their keys, and can be cropped

    def tail(self, residual: Tensor, output: Tensor) -> Tensor:
        return super().tail(residual, self.layer("last_post_norm")(output) if self._blocks.post_norm else output)

    def head(self, states: Tensor) -> Tensor:
        cap = getattr(self.config, "final_logit_softcapping", None)
        return cap * torch.tanh(super().head(states) / cap) if cap else super().head(states)
