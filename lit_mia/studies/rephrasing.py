"""Questions in other words, for an auditor who does not know the ones that the target was trained on."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
lazy from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from lit_mia.data.formats.rows import faults_at, read_rows
from lit_mia.data.formats.tables import column_name
from lit_mia.errors import InputError, refuse
from lit_mia.hashing import digest
from lit_mia.models.checkpoints import folders
from lit_mia.progress import progress
from lit_mia.runner import Runner
from lit_mia.sample import Question, Sample
from lit_mia.store import Store
from lit_mia.studies.base import Audit, Study

log = logging.getLogger(__name__)
INSTRUCTION = """Rewrite the last question in other words. Keep its meaning, and do not answer it.

Question: What is the name of the company?
Rewritten: What is the company called?

Question: {question}
Rewritten:"""
_LABEL = re.compile(r"^(Question|Rewritten):", re.MULTILINE)
Wordings = dict[tuple[str | None, str], str]
"""By sample id, or None for all samples, and by the original question."""


@dataclass
class Rephrasing(Study):
    """Ask each audited question in other words. Answers, and the questions that are trained on, stay as they are."""

    model: str | None = None
    """An instruction-tuned model, causal or sequence-to-sequence, by hub id or folder."""
    file: str | None = None
    """In place of a model: JSON Lines or a table with `question`, `rephrased` and, if it matters, `id`."""
    instruction: str = INSTRUCTION
    """What the model is asked; {question} stands for the original."""
    max_new_tokens: int = 64
    batch_size: int = 16

    name = "rephrasing"

    def __post_init__(self) -> None:
        faults = {
            "give either `model` or `file`": (self.model is None) == (self.file is None),
            "`instruction` must hold {question}": "{question}" not in self.instruction,
            "`batch_size` and `max_new_tokens` must be at least 1": min(self.batch_size, self.max_new_tokens) < 1,
        }
        refuse(f"rephrase: {fault}." for fault, found in faults.items() if found)

    def plan(self, audit: Audit) -> Audit:
        return audit if self.model else replace(audit, samples=rephrased(audit.samples, self, audit.store))

    def prepare(self, audit: Audit, runner: Runner) -> Audit:
        if not self.model:
            return audit
        with runner.fabric.rank_zero_first():
            return replace(audit, samples=rephrased(audit.samples, self, audit.store, runner.fabric.device))


def rephrased(
    samples: Sequence[Sample], settings: Rephrasing, store: Store, device: torch.device | str = "cpu"
) -> list[Sample]:
    """The samples with their questions reworded. Plain text has no question, and is left alone."""
    originals = [(sample.id, question.text) for sample in samples for question in sample.questions if question.text]
    if settings.model is None:
        wordings = _from_file(Path(str(settings.file)), originals)
    else:
        wordings = _from_model(settings.model, {text for _, text in originals}, settings, store, device)

    def wording(sample_id: str, text: str) -> str:
        return wordings.get((sample_id, text.strip())) or wordings.get((None, text.strip())) or text

    def reworded(sample: Sample, question: Question) -> Question:
        text = wording(sample.id, question.text)
        return replace(question, text=text, options=question.options if text == question.text else ())

    if unchanged := sum(wording(sample_id, text) == text for sample_id, text in originals):
        log.warning("%d of %d questions were not changed by rephrasing.", unchanged, len(originals))
    return [replace(sample, questions=tuple(reworded(sample, q) for q in sample.questions)) for sample in samples]


def _from_file(path: Path, originals: Sequence[tuple[str, str]]) -> Wordings:
    wordings: Wordings = {}
    problems: list[str] = []
    for place, cells in read_rows(path, ["question", "rephrased"], problems):
        with faults_at(place, problems):
            row = {column_name(name): value for name, value in cells.items()}
            sample_id = None if row.get("id") in (None, "") else str(row["id"]).strip()
            if not (wording := row["rephrased"].strip()):
                raise ValueError("`rephrased` is empty; fill it in")
            if wordings.setdefault((sample_id, row["question"].strip()), wording) != wording:
                raise ValueError("an earlier row rephrases this question differently; keep one")
    problems += [
        f"{path}: a question of sample {sample_id!r} is not rephrased. Add a row for each of its questions."
        for sample_id, text in originals
        if (sample_id, text.strip()) not in wordings and (None, text.strip()) not in wordings
    ]
    refuse(problems)
    return wordings


def _from_model(
    source: str, questions: set[str], settings: Rephrasing, store: Store, device: torch.device | str
) -> Wordings:
    cache = "rephrased-" + digest(folders.content_digest(source), settings.instruction, settings.max_new_tokens)
    measurements = {question: store.read(cache, digest(question)) for question in questions}
    wordings = {
        question: measurement["text"] for question, measurement in measurements.items() if measurement is not None
    }
    if missing := sorted(questions - set(wordings), key=lambda question: (len(question), question)):
        with progress("Rephrasing", len(missing), "question") as bar:
            for question, reply in _replies(source, missing, settings, device):
                wordings[question] = question_in(reply, question)
                store.write(cache, digest(question), {"text": wordings[question]})
                bar.update()
    return {(None, question.strip()): wording for question, wording in wordings.items()}


def question_in(reply: str, original: str) -> str:
    """The first line that asks something, without preamble or quotes. Empty if the model answered the question instead.

    >>> question_in('Here it is:\\n\\n"How much is due?"\\nI hope this helps.', 'Total?')
    'How much is due?'
    """
    lines = [re.sub(r'^["“]([^"“”]*)["”]$', r"\1", line.strip()) for line in _LABEL.sub("", reply).strip().splitlines()]
    asking = [line for line in lines if line.endswith("?")]
    return next(iter(asking if original.strip().endswith("?") else asking + lines), "")


def _replies(
    source: str, questions: Sequence[str], settings: Rephrasing, device: torch.device | str
) -> Iterator[tuple[str, str]]:
    network, tokenizer = _load(source)
    network.to(device)
    for start in range(0, len(questions), settings.batch_size):
        batch = questions[start : start + settings.batch_size]
        prompts = [settings.instruction.replace("{question}", question) for question in batch]
        if tokenizer.chat_template:
            chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
            prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
        inputs = tokenizer(prompts, add_special_tokens=not tokenizer.chat_template, padding=True, return_tensors="pt")
        tokens = network.generate(
            input_ids=inputs.input_ids.to(device),
            attention_mask=inputs.attention_mask.to(device),
            max_new_tokens=settings.max_new_tokens,
            do_sample=False,
            pad_token_id=tokenizer.pad_token_id,
        )
        replies = tokens if network.config.is_encoder_decoder else tokens[:, inputs.input_ids.shape[1] :]
        yield from zip(batch, tokenizer.batch_decode(replies, skip_special_tokens=True), strict=True)


def _load(source: str) -> tuple[Any, Any]:
    folder = folders.local_folder(source)
    try:
        has_encoder = AutoConfig.from_pretrained(folder, trust_remote_code=False).is_encoder_decoder
        side = "right" if has_encoder else "left"
        tokenizer = AutoTokenizer.from_pretrained(folder, padding_side=side, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{source}: is not a text model with a tokenizer ({error}). Name another.") from error
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model_class = AutoModelForSeq2SeqLM if has_encoder else AutoModelForCausalLM
    return folders.load_strictly(model_class, source, trust_remote_code=False), tokenizer
