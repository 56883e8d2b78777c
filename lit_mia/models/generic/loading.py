"""Reading any transformers checkpoint that generates."""

from typing import Any

import torch
from torch import nn
lazy import transformers
lazy from transformers import BitsAndBytesConfig

from lit_mia.errors import InputError
from lit_mia.models.checkpoints import folders
from lit_mia.sample import MediaKind

AUTO_CLASSES = ("MultimodalLM", "ImageTextToText", "SpeechSeq2Seq", "Seq2SeqLM", "CausalLM")
OPACUS_PREFIX = "_module."


def read_part(auto_class: Any, source: str, trust_remote_code: bool) -> Any:
    """A config, a tokenizer or a processor."""
    try:
        return auto_class.from_pretrained(folders.local_folder(source), trust_remote_code=trust_remote_code)
    except (OSError, ValueError, TypeError, KeyError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{source}: {auto_class.__name__} cannot read it ({reason}). Save the model with its tokenizer or "
            "processor. If it brings code of its own that you trust, set `trust_remote_code`."
        ) from error


def model_class(config: Any, source: str) -> Any:
    """The class that it was saved from, if that generates; or else the first kind of model that takes its config."""
    for name in config.architectures or ():
        if (saved := getattr(transformers, name, None)) and saved.can_generate():
            return saved
    for kind in AUTO_CLASSES:
        auto_class = getattr(transformers, f"AutoModelFor{kind}")
        if (
            auto_class.__name__ in (getattr(config, "auto_map", None) or {})
            or type(config) in auto_class._model_mapping
        ):
            return auto_class
    raise InputError(f"{source}: a `{config.model_type}` model does not generate text. Name one that does.")


def media_kinds(processor: Any) -> tuple[MediaKind, ...]:
    parts: dict[MediaKind, str] = {"image": "image_processor", "video": "video_processor", "audio": "feature_extractor"}
    return tuple(kind for kind, part in parts.items() if getattr(processor, part, None) is not None)


def load_network(source: str, config: Any, *, quantization: str | None, **options: Any) -> Any:
    if quantization:
        four_bits = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": options["dtype"]}
        options["quantization_config"] = BitsAndBytesConfig(
            **four_bits if quantization == "4bit" else {"load_in_8bit": True}
        )
    if any(name.startswith(OPACUS_PREFIX) for name in folders.weight_shapes(source)):
        options["key_mapping"] = {r"^_module\.": ""}
    return folders.load_strictly(model_class(config, source), source, **options)


def fit_vocabulary(network: Any, size: int | None) -> None:
    """Make room for tokens that were added in fine-tuning. The new rows are the same at each load."""
    if size and size != len(network.get_input_embeddings().weight):
        layers = [own for own in (network.get_input_embeddings(), network.get_output_embeddings()) if own is not None]
        devices = [layer.weight.device for layer in layers]
        for layer in layers:
            layer.cpu()  # each kind of device draws other numbers
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            network.resize_token_embeddings(size, mean_resizing=False)
        for layer, device in zip((network.get_input_embeddings(), network.get_output_embeddings()), devices):  # noqa: B905
            layer.to(device)


def media_towers(network: nn.Module) -> list[nn.Module]:
    """In a decoder-only model, all that is not the language model."""
    decoder, head = network.get_decoder(), network.get_output_embeddings()  # type: ignore[operator]

    def apart(module: nn.Module) -> list[nn.Module]:
        if module is decoder or module is head or module is network.get_input_embeddings():  # type: ignore[operator]
            return []
        return [*apart(child) for child in module.children()] if {decoder, head} & {*module.modules()} else [module]

    return apart(network)
