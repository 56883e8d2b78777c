import json
from dataclasses import replace

import pytest

from benchmarks import power
from tests.codes import word
from tests.layouts import write_jsonl


@pytest.mark.parametrize(("name", "is_found"), [("gentle", True), ("null", False)])
def test_only_a_model_that_saw_its_members_gives_them_away(name, is_found, llama, tmp_path, monkeypatch):
    books = write_jsonl(tmp_path / "books.jsonl", [{"text": " ".join(word(n) for n in range(400))}])
    monkeypatch.setattr(power, "SMOLLM", str(llama))
    monkeypatch.setattr(power, "PASSAGE_WORDS", 3)
    power.prepare(replace(power.CASES[name], trained=40, audited=40, rate=3e-3), books, 1, tmp_path)
    found = power.summary([tmp_path], [power.audit(tmp_path)])
    low, _ = found["lead"]["auc"]["first_interval"]
    assert (low > 0.5, found["verdicts"] == ["leak"]) == (is_found, is_found), json.dumps(found)
    assert list(found["seconds"][0]) == list(power.STAGES)
