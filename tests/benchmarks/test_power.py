import json
from dataclasses import replace

import pytest

from benchmarks import power, power_cases
from tests.codes import word
from tests.layouts import write_jsonl


@pytest.mark.parametrize(("name", "is_found"), [("gentle", True), ("null", False)])
def test_only_a_model_that_saw_its_members_gives_them_away(name, is_found, llama, tmp_path, monkeypatch):
    (tmp_path / "gutenberg").mkdir()
    write_jsonl(tmp_path / "gutenberg/openings.jsonl", [{"text": " ".join(word(n) for n in range(400))}])
    monkeypatch.setattr(power_cases, "SMOLLM", str(llama))
    monkeypatch.setattr(power_cases, "PASSAGE_WORDS", 3)
    settings = replace(power.CASES[name], trained=40, audited=40, rate=3e-3)(tmp_path, 1, tmp_path)
    found = power.summary([tmp_path], [power.audit(settings, tmp_path)])
    low, _ = found["lead"]["combined"]["auc"]["first_interval"]
    assert (low > 0.5, found["verdicts"] == ["leak"]) == (is_found, is_found), json.dumps(found)
    assert list(found["seconds"][0]) == list(power.STAGES)
