"""Every attack runs on every family, trained and audited through the public API."""

import csv
import json
import math
from dataclasses import replace

import pytest

import lit_mia
from lit_mia.attacks.docmia import ProbeAttack
from lit_mia.attacks.neighbourhood import Neighbourhood
from lit_mia.catalog import ATTACKS, MODELS
from lit_mia.data.files import Files
from lit_mia.experiment.selection import by_name
from lit_mia.models.opening import FAMILIES, open_local
from lit_mia.signals.neighbours.texts import Neighbours
from lit_mia.studies.fimmia import Detection
from lit_mia.training.recipe import Hardware, Lora, Recipe
from tests.tiny_architectures import write_llava
from tests.tiny_chat import write_smolvlm
from tests.tiny_documents import write_donut, write_pix2struct
from tests.tiny_helpers import write_masked_filler, write_text_encoder
from tests.tiny_vt5 import write_vt5

BUILDERS = {
    "vt5": write_vt5,
    "donut": write_donut,
    "pix2struct": write_pix2struct,
    "chat": write_smolvlm,
    "transformers": write_llava,
}


@pytest.fixture(scope="module")
def multiple_choice(invoices_file):
    """Invoices with pages, OCR and options, so that no attack lacks anything."""
    rows = [json.loads(line) for line in invoices_file.read_text().splitlines()]
    for row in rows:
        del row["member"]
        total = row["questions"][0]["answers"][0]
        row["questions"] = [
            {"question": f"Total?\nA. {total}\nB. none", "answers": [total], "options": [total, "none"]}
        ]
    path = invoices_file.with_name("multiple-choice.jsonl")
    path.write_text("\n".join(map(json.dumps, rows)))
    return str(path)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("family", [family.family for family in FAMILIES])
def test_every_attack_runs(family, device, multiple_choice, tmp_path):
    base = replace(open_local(str(BUILDERS[family](tmp_path / "base"))), max_answer_tokens=4)
    neighbours = Neighbours(str(write_masked_filler(tmp_path / "filler")), per_method=1)
    attacks = [by_name(name) for name in ATTACKS if name not in ("fimmia", "neighbourhood", "continuation")]
    attacks = [replace(attack, max_steps=2) if isinstance(attack, ProbeAttack) else attack for attack in attacks]
    encoder = str(write_text_encoder(tmp_path / "encoder"))
    results = lit_mia.audit(
        None,
        Files(multiple_choice, members=3, non_members=3, spare=4),
        base=base,
        train=Recipe(epochs=1, rate=1e-2),
        attacks=[*attacks, Neighbourhood(neighbours=neighbours)],
        detector=Detection(neighbours, encoder, leaked=Recipe(epochs=1, lora=Lora()), training=Recipe(epochs=1)),
        hardware=Hardware(device),
        out=tmp_path / "out",
    )
    with (tmp_path / "out" / "scores.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert results["model"]["family"] == family
    assert all(math.isfinite(float(row[name])) for row in rows for name in set(ATTACKS) - {"continuation"})
    for name in ("loss_ta", "gradient_ua", "fl", "fl_lora", "ig", "calibrated", "neighbourhood", "weight_change"):
        assert len({row[name] for row in rows}) > 1, name


def test_the_catalog_is_true():
    for name, entry in ATTACKS.items():
        assert (by_name(name).name, by_name(name).access.name.lower()) == (name, entry.access)
    assert {family.family for family in FAMILIES} <= set(MODELS)
