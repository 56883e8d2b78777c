"""FL against the plain loop at the sizes of donut-base and pix2struct-base, with random weights.

A random model never settles and never stops, so each probe takes 20 steps and each answer is cut to 8 tokens. One token
is one character here, so questions and answers are short: in tokens they are about as long as DocVQA's.
"""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.probe import against_plain_loop
from benchmarks.random_checkpoints import character_tokenizer, random_donut, random_pix2struct
from benchmarks.timing import Options
from lit_mia.data.invoices import Invoices
from lit_mia.data.sources import open_data
from lit_mia.models.donut import TASK_TOKENS, Donut
from lit_mia.models.local import LocalModel
from lit_mia.models.pix2struct import Pix2Struct
from lit_mia.sample import Question, Sample
from lit_mia.signals.probe.signal import Probe

STEPS = 20
ANSWER_TOKENS = 8
QUESTIONS = ("the total?", "order no.?", "supplier?", "the date?")


def write_full_donut(folder: Path) -> Path:
    encoder = {"embed_dim": 128, "depths": [2, 2, 14, 2], "num_heads": [4, 8, 16, 32], "window_size": 10}
    decoder = {"d_model": 1024, "decoder_layers": 4, "decoder_attention_heads": 16, "decoder_ffn_dim": 4096}
    tokenizer = character_tokenizer(57_532, TASK_TOKENS)
    return random_donut(folder, tokenizer, (1280, 960), encoder, decoder | {"max_position_embeddings": 1536})


def write_full_pix2struct(folder: Path) -> Path:
    # transformers' defaults are the base model's sizes.
    return random_pix2struct(folder, character_tokenizer(50_244), 2048, {}, {})


def short_documents(folder: Path, count: int) -> list[Sample]:
    """Generated invoices with four short questions each, and answers of five tokens."""

    def shortened(sample: Sample) -> Sample:
        pairs = zip(QUESTIONS, sample.questions, strict=True)
        return replace(sample, questions=tuple(Question(text, (asked.answers[0][:5],)) for text, asked in pairs))

    return [shortened(sample) for sample in Invoices(folder, count, len(QUESTIONS)).split.audited]


def probe_donut(options: Options) -> dict[str, Any]:
    return _case(options, Donut, write_full_donut)


def probe_pix2struct(options: Options) -> dict[str, Any]:
    return _case(options, Pix2Struct, write_full_pix2struct)


def _case(options: Options, family: type[LocalModel], write: Callable[[Path], Path]) -> dict[str, Any]:
    # A step of the plain loop takes many seconds on a CPU, so a few are timed and scaled.
    pages, plain_steps = (8, STEPS) if options.device == "cuda" else (1, 1) if options.quick else (2, 3)
    with tempfile.TemporaryDirectory() as folder:
        model = family(options.model or str(write(Path(folder, "model"))), max_answer_tokens=ANSWER_TOKENS)
        samples = open_data(options.data).split.audited if options.data else short_documents(Path(folder), pages)
        probe = Probe("layer", tau=0.0, max_steps=STEPS)
        return against_plain_loop(model, samples[:pages], probe, options.device, 1, plain_steps)
