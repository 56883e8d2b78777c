"""A run that is told to stop says so, and never exits 0."""

import os
import signal

import pytest

import lit_mia
from lit_mia.cli import main
from lit_mia.experiment import run
from lit_mia.signals import basic
from lit_mia.training.finetune import FineTune
from tests.codes import records
from tests.layouts import write_jsonl

STAGES = {
    "training": (FineTune, "document_losses"),
    "saving": (FineTune, "write_records"),
    "measuring": (basic, "token_statistics"),
    "evaluating": (run, "evaluate"),
}


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def send_in(stage, number, monkeypatch):
    work = getattr(*STAGES[stage])
    monkeypatch.setattr(*STAGES[stage], lambda *given: os.kill(os.getpid(), number) or work(*given))


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_the_command_fails_with_a_message(llama, tmp_path, monkeypatch, capsys, stage, number, code):
    data = write_jsonl(tmp_path / "data.jsonl", records(3))
    send_in(stage, number, monkeypatch)
    assert (
        main(
            [
                "audit",
                f"--model={llama}",
                f"--base={llama}",
                f"--data={data}",
                f"--out={tmp_path}",
                "--attacks=calibrated",
            ]
        )
        == code
    )
    assert "Run the command again to resume" in capsys.readouterr().err
    assert not (tmp_path / "results.json").exists()


def test_a_program_does_not_exit_0_either(llama, tmp_path, monkeypatch):
    send_in("training", signal.SIGTERM, monkeypatch)
    with pytest.raises(SystemExit) as stopped:
        lit_mia.audit(
            llama, write_jsonl(tmp_path / "data.jsonl", records(3)), base=llama, attacks=["calibrated"], out=tmp_path
        )
    assert stopped.value.code == 143
