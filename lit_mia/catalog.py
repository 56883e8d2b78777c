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
    "score_ta": Entry("baselines.ScoreTA", "text", "mean NLS against a threshold"),
    "score_ua": Entry("baselines.ScoreUA", "text", "k-means on mean NLS"),
    "score_ua_all": Entry("baselines.ScoreUAAll", "text", "k-means on NLS, pooled four ways"),
    "loss_ta": Entry("baselines.LossTA", "logits", "mean loss against a threshold"),
    "loss_sum": Entry("tokens.LossSum", "logits", "summed loss"),
    "score_loss_ua_all": Entry("baselines.ScoreLossUAAll", "logits", "k-means on NLS and loss"),
    "gradient_ua": Entry("baselines.GradientUA", "weights", "k-means on NLS and the gradient's norm", slow=True),
    "min_k": Entry("tokens.MinK", "logits", "the least likely tokens"),
    "min_k_pp": Entry("tokens.MinKPlusPlus", "logits", "the least likely tokens, standardised"),
    "max_renyi": Entry("tokens.MaxRenyi", "logits", "the largest entropies"),
    "zlib": Entry("tokens.Zlib", "logits", "log-probability over compressed size"),
    "fl": Entry("docmia.FL", "weights", "DocMIA: fit one layer (or a proxy's, with text access)", slow=True),
    "fl_lora": Entry("docmia.FLLoRA", "weights", "DocMIA: fit a low-rank adapter", slow=True),
    "ig": Entry("docmia.IG", "weights", "DocMIA: fit the pixels", default=False),
    "neighbourhood": Entry("neighbourhood.Neighbourhood", "logits", "loss against perturbed texts", default=False),
    "fimmia": Entry("fimmia.Fimmia", "logits", "FiMMIA: a detector on perturbed texts", default=False),
    "option_order": Entry("option_order.OptionOrder", "text", "MM-Detect: shuffle the options"),
    "calibrated": Entry("calibrated.Calibrated", "logits", "log-odds against cross-fitted references"),
    "calibrated_answers": Entry("calibrated.CalibratedAnswers", "text", "right answers against the references"),
    "ez_mia": Entry("calibrated.EZMIA", "logits", "gain over the references on wrong tokens"),
    "base_ratio": Entry("against_base.BaseRatio", "logits", "mean gain in log-probability over the base"),
    "windows": Entry("against_base.Windows", "logits", "WBC: windows of tokens that gain over the base"),
    "ez_mia_base": Entry("against_base.EZMIABase", "logits", "gain over the base on wrong tokens"),
    "weight_change": Entry("against_base.WeightChange", "weights", "whitened gradient along the change in the weights"),
    "combined": Entry("combined.Combined", "weights", "the others, weighted as they do on a reference"),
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
