"""Every shipped config passes a dry run through the real command, on small files and tiny models, offline."""

import csv
import re
from pathlib import Path

import pytest

from lit_mia.attacks.docmia import IG, ProbeAttack
from lit_mia.cli import main
from lit_mia.experiment import estimate, series
from tests.small_runs import use_stand_ins, write_shrunk

ROOT = Path(__file__).parents[1]
FILES = sorted(path.relative_to(ROOT) for path in ROOT.glob("configs/**/*.yaml"))
CONFIGS = [path for path in FILES if "parts" not in path.parts]
"""Files under parts/ hold what several configs share, and do not run alone."""

PAPER_PROBES = {"vt5": (1e-6, 1e-5, 1.0), "donut": (1.0, 0.01, 1e-3), "pix2struct": (1e-4, 1e-3, 1e-3)}
"""DocMIA's Table 7: τ for FL, τ for IG, and IG's rate. Donut's τ for IG is that of the authors' PFL script."""


@pytest.mark.parametrize("config", CONFIGS, ids=str)
def test_it_passes_a_dry_run(config, small, tmp_path, monkeypatch, capsys):
    name, variants = write_shrunk(ROOT / config, small, tmp_path)
    plans = []
    monkeypatch.chdir(tmp_path)
    use_stand_ins(small, monkeypatch)
    monkeypatch.setattr(estimate, "_trial", lambda *_: estimate.Trial(1, 0, 0, 0, 0))  # seconds for each variant
    monkeypatch.setattr(series, "carry_out", lambda plan, run=series.carry_out: plans.append(plan) or run(plan))

    assert main(["run", name, "--dry_run"]) == 0, capsys.readouterr().err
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
