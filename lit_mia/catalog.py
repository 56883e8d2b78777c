"""What is on offer. It imports nothing, so that `lit-mia list` answers at once; a test keeps it true."""

from typing import NamedTuple


class Entry(NamedTuple):
    class_path: str
    """Within `lit_mia.attacks`."""
    access: str
    summary: str
    default: bool = True
    slow: bool = False
    """Then it is a default only with a proxy."""


ATTACKS = {
    "score_ta": Entry("baselines.ScoreTA", "text", "how right its answers are"),
    "score_ua": Entry("baselines.ScoreUA", "text", "clusters by how right its answers are"),
    "score_ua_all": Entry("baselines.ScoreUAAll", "text", "clusters by its best, worst and usual answer"),
    "loss_ta": Entry("baselines.LossTA", "logits", "how likely it finds the text, for each token"),
    "loss_sum": Entry("tokens.LossSum", "logits", "how likely it finds the whole text"),
    "score_loss_ua_all": Entry("baselines.ScoreLossUAAll", "logits", "clusters by right answers and by loss"),
    "gradient_ua": Entry("baselines.GradientUA", "weights", "clusters by answers and the gradient", slow=True),
    "min_k": Entry("tokens.MinK", "logits", "how likely it finds the hardest tokens"),
    "min_k_pp": Entry("tokens.MinKPlusPlus", "logits", "the hardest tokens, against their alternatives"),
    "max_renyi": Entry("tokens.MaxRenyi", "logits", "how sure it is, where it is least sure"),
    "zlib": Entry("tokens.Zlib", "logits", "how likely it finds the text, for its compressed size"),
    "fl": Entry("docmia.FL", "weights", "DocMIA: how far a layer must move to fit the answer", slow=True),
    "fl_lora": Entry("docmia.FLLoRA", "weights", "DocMIA: how far an adapter must move to fit the answer", slow=True),
    "ig": Entry("docmia.IG", "weights", "DocMIA: how far the pixels must move", default=False),
    "neighbourhood": Entry("neighbourhood.Neighbourhood", "logits", "loss against perturbed texts", default=False),
    "fimmia": Entry("fimmia.Fimmia", "logits", "FiMMIA: a detector on perturbed texts", default=False),
    "option_order": Entry("option_order.OptionOrder", "text", "MM-Detect: whether shuffled options throw it"),
    "calibrated": Entry("calibrated.Calibrated", "logits", "likelihood, against models trained with and without it"),
    "calibrated_answers": Entry(
        "calibrated.CalibratedAnswers", "text", "right answers, against models trained with and without it"
    ),
    "ez_mia": Entry("calibrated.EZMIA", "logits", "gain on hard tokens over a model trained without it"),
    "base_ratio": Entry("against_base.BaseRatio", "logits", "how much likelier the text is than before tuning"),
    "windows": Entry("against_base.Windows", "logits", "WBC: how many stretches are likelier than before tuning"),
    "ez_mia_base": Entry("against_base.EZMIABase", "logits", "gain on hard tokens over the untuned model"),
    "weight_change": Entry(
        "against_base.WeightChange", "weights", "the record's trace in what tuning did to the weights"
    ),
    "combined": Entry("combined.Combined", "weights", "several attacks, weighted as they do on a practice model"),
    "continuation": Entry("continuation.Continuation", "text", "how much of a plain text it gives from its start"),
    "redaction": Entry("redaction.Redaction", "text", "answers recited when blanked on the page"),
}
BLIND = "blind"
STRONGEST = {
    "text": ("calibrated_answers", "continuation"),
    "logits": ("calibrated",),
    "weights": ("calibrated", "weight_change"),
}
"""By access, the attacks without which finding nothing means little, as far as they suit the data."""
STRONGEST_FIRST = (
    *("combined", "calibrated", "fimmia", "weight_change", "calibrated_answers"),
    *("min_k_pp", "loss_ta", "fl", "score_ta"),
)

MODELS = {
    "vt5": "VT5, or any T5 joined to a vision encoder; needs OCR",
    "donut": "Donut",
    "pix2struct": "Pix2Struct, base or large",
    "chat": "causal language models, with or without images, audio and video",
    "transformers": "any other model of transformers that generates: encoder-decoder, image-to-text, speech",
    "FOLDER": "a PEFT adapter of any of these, or a Trainer's folder of checkpoints",
    "FILE.jsonl": "recorded answers",
    "URL#MODEL": "an OpenAI-compatible API; vLLM's also gives log-probabilities",
}
DATA = {
    "FILE": "your own conversations, questions or texts, as JSON Lines, JSON, CSV, parquet or Excel",
    "docvqa:PATH": "DocVQA, as the challenge, the hub, imdb or DUE lay it out",
    "pfl:PATH": "PFL-DocVQA",
    "sroie:PATH": "SROIE receipts",
    "mera:PATH": "MERA, multimodal or text",
}


def listing() -> str:
    attacks = [
        f"  {name:<20}{entry.access:<9}{entry.summary}{'' if entry.default and not entry.slow else ' (on request)'}"
        for name, entry in ATTACKS.items()
    ]
    blind = f"  {BLIND:<20}{'none':<9}the data alone; runs in every labelled audit"
    models, data = ([f"  {name:<20}{text}" for name, text in table.items()] for table in (MODELS, DATA))
    return "\n".join(["Attacks and the access they need:", *attacks, blind, "", "Models:", *models, "", "Data:", *data])
