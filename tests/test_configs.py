"""Every shipped config passes a dry run through the real command, on small files and tiny models, offline."""

import csv
import re
from functools import cache, partial
from pathlib import Path

import pytest
import yaml

from lit_mia.attacks.docmia import IG, ProbeAttack
from lit_mia.cli import main
from lit_mia.experiment import loading, series
from tests import layouts, tiny_chat, tiny_documents, tiny_helpers, tiny_vt5

ROOT = Path(__file__).parents[1]
FILES = sorted(path.relative_to(ROOT) for path in ROOT.glob("configs/**/*.yaml"))
CONFIGS = [path for path in FILES if "parts" not in path.parts]
"""Files under parts/ hold what several configs share, and do not run alone."""

STAND_INS = {
    r"vt5": tiny_vt5.write_vt5,
    r"/t5-": lambda folder: tiny_vt5.write_parts(folder)[0],
    r"dinov2|/dit-": lambda folder: tiny_vt5.write_parts(folder)[1],
    r"donut-base$": partial(tiny_documents.write_donut, task_tokens=()),
    r"donut": tiny_documents.write_donut,
    r"pix2struct": tiny_documents.write_pix2struct,
    r"SmolVLM": tiny_chat.write_smolvlm,
    r"Qwen2(\.5)?-VL": tiny_chat.write_qwen2_5_vl,
    r"Qwen2-Audio": tiny_chat.write_qwen2_audio,
    r"LLaVA-NeXT-Video": partial(tiny_chat.write_llava_next, video=True),
    r"llava-next": tiny_chat.write_llava_next,
    r"gemma-3": tiny_chat.write_gemma3,
    r"FRED-T5": tiny_helpers.write_t5_filler,
    r"roberta": tiny_helpers.write_masked_filler,
    r"e5-|MiniLM": tiny_helpers.write_text_encoder,
    r"Mistral|SmolLM": tiny_chat.write_causal,
}
"""For each model's name, the first pattern that is found in it gives the writer of a tiny one."""


def write_own_file(folder, count):
    rows = [{"id": f"item-{index}", "text": f"Event number {index}.", "member": False} for index in range(count)]
    return layouts.write_jsonl(folder / "items.jsonl", rows)


LAYOUTS = {
    r"sroie": layouts.write_sroie,
    r"docvqa": layouts.write_docvqa,
    r"pfl": layouts.write_pfl,
    r"ruCommonVQA": partial(layouts.write_mera, kind="image"),
    r"ruEnvAQA": partial(layouts.write_mera, kind="audio"),
    r"VideoQA": partial(layouts.write_mera, kind="video"),
    r"ScienceQA": partial(layouts.write_table, like="scienceqa"),
    r"MMStar": partial(layouts.write_table, like="mmstar", split="val"),
    r"COCO": partial(layouts.write_table, like="coco", split="val"),
    r"\.jsonl$": write_own_file,
}
SMALL_COUNTS = {"members": 4, "non_members": 4, "validation": 2, "spare": 20, "unaudited_members": 2, "count": 16}
PAPER_PROBES = {"vt5": (1e-6, 1e-5, 1.0), "donut": (1.0, 0.01, 1e-3), "pix2struct": (1e-4, 1e-3, 1e-3)}
"""DocMIA's Table 7: τ for FL, τ for IG, and IG's rate. Donut's τ for IG is that of the authors' PFL script."""


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """The path of a small stand-in for a named model or dataset."""

    @cache
    def written(write, *arguments):
        return Path(write(tmp_path_factory.mktemp("small"), *arguments))

    def find(name, writers, *arguments):
        matching = [write for pattern, write in writers.items() if re.search(pattern, name)]
        assert matching, f"{name} has no stand-in here"
        return written(matching[0], *arguments)

    return find


def shrunk(settings, small):
    """What a config must change to read small files: paths, counts, and a private batch that they can fill."""
    changes = {}
    if "data" in settings:
        given = settings["data"]["init_args"]
        own = {name: min(count, given[name]) for name, count in SMALL_COUNTS.items() if given.get(name)}
        if "path" in given:
            own["path"] = str(small(given["path"], LAYOUTS, 32))
        changes["data"] = {"init_args": own | ({"config": None} if "config" in given else {})}
    if "data" in (settings.get("detector") or {}):
        changes["detector"] = shrunk(settings["detector"], small)
    if (settings.get("train") or {}).get("privacy"):
        changes["train"] = {"batch_size": 2}
    return changes


@pytest.mark.parametrize("config", CONFIGS, ids=str)
def test_it_passes_a_dry_run(config, small, tmp_path, monkeypatch, capsys):
    settings = loading._read(ROOT / config)
    variants = {name: loading._merged(settings, own) for name, own in settings.pop("variants", {}).items()}
    changes = (
        {"variants": {n: shrunk(own, small) for n, own in variants.items()}} if variants else shrunk(settings, small)
    )
    (tmp_path / "small.yaml").write_text(yaml.safe_dump({"extends": str(ROOT / config), **changes}))
    trained = tmp_path / ("runs/sroie/target" if config.stem == "sroie-black-box" else "checkpoints/pfl-vt5")
    trained.parent.mkdir(parents=True)
    trained.symlink_to(small("vt5", STAND_INS))
    plans = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("lit_mia.models.checkpoints.folders._from_hub", lambda name: small(name, STAND_INS))
    monkeypatch.setattr(series, "carry_out", lambda plan, run=series.carry_out: plans.append(plan) or run(plan))

    assert main(["run", "small.yaml", "--dry_run"]) == 0, capsys.readouterr().err
    assert capsys.readouterr().out.count("Write to ") == len(plans) == max(1, len(variants))
    with (ROOT / "lit_mia/report/published.csv").open() as file:
        assert {plan.experiment.paper for plan in plans} <= {None, *(row["setting"] for row in csv.DictReader(file))}
    assert all(plan.experiment.strict_answers for plan in plans if plan.experiment.paper)
    for plan in plans if "docmia" in config.parts else ():
        assert_the_papers_probes(plan)


def assert_the_papers_probes(plan):
    """Only the attacks that are named for sweeping a setting may depart from the paper in it."""
    model = plan.training("proxy").base if plan.training("proxy") else plan.audit.target
    layer_tau, pixel_tau, pixel_rate = PAPER_PROBES[model.family]
    probes = [attack for attack in plan.selection.attacks if isinstance(attack, ProbeAttack)]
    assert probes
    assert not (plan.experiment.train and plan.experiment.train.weight_decay)
    for attack in probes:
        probe = attack.needs()[0].signal.for_model(model)
        assert "_tau_" in attack.name or probe.tau == (pixel_tau if isinstance(attack, IG) else layer_tau)
        assert "_rate_" in attack.name or probe.rate == (pixel_rate if isinstance(attack, IG) else 1e-3)


@pytest.mark.parametrize("part", [path for path in FILES if path not in CONFIGS], ids=str)
def test_each_part_is_used(part):
    others = [path for path in FILES if path != part and path.parts[:2] == part.parts[:2]]
    assert any(re.search(rf"(?<![\w.-]){re.escape(part.name)}", (ROOT / path).read_text()) for path in others)
