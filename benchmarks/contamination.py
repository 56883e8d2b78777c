"""FiMMIA from end to end on real items, with a leak made on purpose. Running it again resumes.

python -m benchmarks.contamination image --data mathvision --out runs/image
python -m benchmarks.contamination text --data gutenberg/openings.jsonl --out runs/text
python -m benchmarks.contamination audio --data fsdd --out runs/audio
python -m benchmarks.contamination video --data bottle-detection.mp4 --out runs/video
python -m benchmarks.contamination transfer --data fsdd --out runs/audio
"""

import argparse
import json
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmarks import contamination_data as data
from benchmarks import contamination_models as small
from lit_mia.data.files import Files
from lit_mia.experiment.config import Experiment
from lit_mia.experiment.run import run
from lit_mia.models.chat import Chat
from lit_mia.models.chat.architectures import MULTIMODAL
from lit_mia.models.local import LocalModel
from lit_mia.runner import Runner
from lit_mia.signals.neighbours.texts import Neighbours
from lit_mia.store import Store
from lit_mia.studies.fimmia import Detection
from lit_mia.training.recipe import Lora, Recipe

SMOLVLM, DISTILGPT2 = "HuggingFaceTB/SmolVLM-256M-Instruct", "distilbert/distilgpt2"
LEAKS = {
    "paper": Recipe(epochs=5, rate=2e-4, batch_size=4, lora=Lora()),
    "strong": Recipe(epochs=10, rate=1e-3, batch_size=4, lora=Lora()),
    "full": Recipe(epochs=20, rate=1e-3, batch_size=16),
}
"""How the target, the leaked models and the control are tuned."""
CODE_DRAWS, CLIPS = 24, 360


@dataclass
class Case:
    members: int
    """As many again are held out."""
    spare: int
    leak: str
    tower: str = ""
    shapes: list[data.Row] = field(default_factory=list)
    """The language models that are built on the tower, unless models are named."""


CASES = {
    "image": Case(60, 100, "strong"),
    "text": Case(40, 60, "strong"),
    "audio": Case(110, 140, "full", "openai/whisper-tiny", [small.SMALL]),
    "video": Case(110, 140, "full", "facebook/dinov2-small", [small.SMALL]),
    "transfer": Case(110, 140, "full", "openai/whisper-tiny", [small.SMALL, small.OTHER]),
}


def prepare(options: argparse.Namespace, runner: Runner) -> tuple[list[data.Row], list[LocalModel]]:
    """The items, and the clean models: the detector's first, the target's last."""
    case = CASES[options.case]
    named: list[LocalModel] = [_untiled(Chat(name, frames=data.CLIP_FRAMES)) for name in options.model]
    if not case.tower:
        rows = (data.math_questions if options.case == "image" else data.book_passages)(options.data)
        return rows, named or [_untiled(Chat(SMOLVLM if options.case == "image" else DISTILGPT2))]
    if options.case == "video":
        early, later = data.turned_clips(
            options.data, options.out / "clips", 24 if options.smoke else CLIPS, options.seed
        )
    else:
        early, later = data.spoken_digits(options.data)
    early, draws, tower = (early[::10], 2, options.tower) if options.smoke else (early, CODE_DRAWS, options.tower)
    models = named or [
        small.trained_base(early, tower or case.tower, shape, draws, options.out / shape["model_type"], runner)
        for shape in case.shapes
    ]
    return [data.coded(item, f"audit {options.seed}") for item in later], models


def _untiled(model: Chat) -> Chat:
    kind = MULTIMODAL.get(model.config.model_type)
    return replace(model, tiling=False) if kind and kind.tiling else model


def measure(options: argparse.Namespace) -> dict[str, Any]:
    case, leak = CASES[options.case], options.leak or CASES[options.case].leak
    recipe = replace(LEAKS[leak], epochs=1) if options.smoke else LEAKS[leak]
    members, spare = (4, 6) if options.smoke else (case.members, case.spare)
    runner = Runner(Store(options.out / "store"))
    rows, models = prepare(options, runner)
    items = Files(data.write_rows(options.out / "items.jsonl", rows), members=members, spare=spare, seed=options.seed)
    detection = Detection(Neighbours(options.filler), options.encoder, leaked=recipe, base=models[0])
    experiment = Experiment(
        data=items,
        base=models[-1],
        model=str(options.out / f"{options.case}-{leak}-target"),
        train=recipe,
        attacks=["loss_ta", "min_k_pp", "neighbourhood", "fimmia", *(["calibrated"] if options.calibrated else [])],
        detector=detection,
        out=str(options.out / f"{options.case}-{leak}"),
        store=str(runner.store.folder),
    )
    found = {"case": options.case, "members": members, "held_out": members, "spare": spare, "leak": asdict(recipe)}
    found |= _summary(run(experiment))
    if options.paper_detector:
        training = replace(detection.training, rate=5e-5)
        papers = replace(detection, controls=False, own_loss=False, training=training)
        found["paper_detector"] = _summary(run(replace(experiment, detector=papers, out=f"{experiment.out}-paper")))
    if case.tower:
        found["clean_label_accuracy"] = small.label_accuracy(models[-1], items.split.audited, runner)
    return found


def _summary(results: Any) -> dict[str, Any]:
    attacks = results["attacks"]
    return {
        **results["studies"]["fimmia"],
        "auc": {name: attack["auc"] for name, attack in attacks.items()},
        "auc_interval": {name: attack["auc_interval"] for name, attack in attacks.items()},
        "verdict": results["verdict"]["status"],
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", nargs="+", default=[], help="the clean model; for transfer, the detector's first")
    parser.add_argument("--tower", help="the audio or image encoder that a small model is built on")
    parser.add_argument("--filler", default="google-t5/t5-small")
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--leak", choices=LEAKS)
    parser.add_argument("--paper-detector", action="store_true", help="also train the detector as the paper does")
    parser.add_argument("--calibrated", action="store_true", help="also run that attack, which trains two references")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--smoke", action="store_true", help="a few items and one epoch, to show that it runs")
    start = time.perf_counter()
    found = measure(parser.parse_args(arguments))
    print(json.dumps(found | {"seconds": round(time.perf_counter() - start)}))


if __name__ == "__main__":
    main()
