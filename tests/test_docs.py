"""The commands and examples in the docs run, with tiny models and small files in place of those that they name.

A shipped experiment that the docs start with `lit-mia run` gets a dry run, as it trains for minutes or hours.
"""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from benchmarks.stand_in_api import stand_in_api
from lit_mia.cli import main
from tests import layouts, tiny_chat
from tests.runs import read_results, small_model, write_config
from tests.small_runs import STAND_INS, use_stand_ins, write_shrunk

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
ANSWERS = {f"Code of shop {number * 7919 % 1000}?": f"c{number * 104729 % 997:03}" for number in range(1, 37)}
TRAINED = dict(list(ANSWERS.items())[:12])


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


COMMANDS = sorted(
    {
        shlex.join(shlex.split(line, comments=True))
        for block in blocks("bash")
        for line in block.replace("\\\n", "").splitlines()
        if line.strip().startswith("lit-mia ")
    },
    key=lambda command: ("--detector.folder" not in command, command),  # that one makes the detector for another
)
FILES = {
    named[1]: block for block in blocks("python") + blocks("yaml") if (named := re.match(r"# (\w+\.\w+)\n", block))
}
"""The examples that begin with the name of their file."""


def write_trained_elsewhere(folder):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    turns = [
        {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}
        for question, answer in ANSWERS.items()
    ]
    layouts.write_jsonl(folder / "train.jsonl", turns[:12])
    layouts.write_jsonl(folder / "eval.jsonl", turns[12:24])
    items = [{"question": q, "answer": a, "member": None if q in TRAINED else False} for q, a in ANSWERS.items()]
    layouts.write_jsonl(folder / "items.jsonl", items)
    base = tiny_chat.write_causal(folder / "base")
    for kind in (AutoModelForCausalLM, AutoTokenizer):
        kind.from_pretrained(base).save_pretrained(folder / "sft")


@pytest.fixture(scope="module")
def folder(tmp_path_factory, vt5_folder):
    """The real demo command on a tiny model, and the other files that the docs speak of."""
    folder = tmp_path_factory.mktemp("docs")
    demo = folder / "runs/demo"
    tiny = write_config(folder / "tiny.yaml", base=small_model(vt5_folder), train={"epochs": 1})
    assert main(["demo", "--out", str(demo), "--config", tiny, "--data.count=8"]) == 0
    shutil.copytree(demo / "pages", folder / "pages")
    shutil.copy(demo / "documents.jsonl", folder)
    for name in ("one", "other"):
        (folder / "runs" / name).mkdir()
        shutil.copy(demo / "results.json", folder / "runs" / name)
    (folder / "policy.yaml").write_text("max_auc: 0.6")
    write_trained_elsewhere(folder)
    for name, text in FILES.items():
        (folder / name).write_text(text)
    return folder


def quick_detector(small):
    encoder, filler = small("MiniLM", STAND_INS), small("roberta", STAND_INS)
    settings = [f"encoder={encoder}", f"neighbours.filler={filler}", "leaked.epochs=1", "training.epochs=1"]
    return [f"--detector.{setting}" for setting in settings]


@pytest.mark.filterwarnings("ignore:LightningCLI's args")
@pytest.mark.parametrize("command", COMMANDS)
def test_command(command, folder, small, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    use_stand_ins(small, monkeypatch)
    model = "sft" if "items.jsonl" in command else "runs/demo/target"
    with stand_in_api() as server:
        command = re.sub(r"\b(MODEL|OTHER|BASE)\b", model, command).replace("http://localhost:8000/v1", server.url)
        words = shlex.split(command.replace("--data.path PATH/TO/SROIE", ""))[1:]
        if words[0] == "run":
            words[1], _ = write_shrunk(ROOT / words[1], small, folder)
            words += quick_detector(small) if "--detector.folder" in words else ["--dry_run"]
        shared = ["--store=runs/demo/store"] if words[0] == "audit" else []
        assert main([*words, *shared]) == (3 if "--policy" in words else 0), capsys.readouterr().err
        assert bool(server.requests) == (server.url in command)


@pytest.mark.parametrize("code", [code for code in blocks("python") if code not in FILES.values()])
def test_python_example(code, folder, monkeypatch):
    monkeypatch.chdir(folder)
    exec(code, {"__name__": __name__})


@pytest.fixture
def extended(folder, monkeypatch):
    """Runs the config of an example in docs/architecture.md, and gives its results."""
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)

    def run(name):
        assert main(["run", f"{name}.yaml", "--out", f"runs/{name}"]) == 0
        return read_results(folder / "runs" / name)

    return run


def test_an_attack_with_a_new_signal_in_one_file(extended, folder):
    results = extended("margin")
    assert (results["attacks"]["margin"]["scored"], "margin" in results["verdict"]["p_values"]) == (24, True)
    assert len(list(folder.glob("runs/margin/store/v2/margins-*/*"))) == 1


def test_a_back_end_in_one_file(extended, folder):
    (folder / "answer").write_text(f"#!{sys.executable} -S\nprint({json.dumps(TRAINED)}.get(input(), 'z1'))")
    (folder / "answer").chmod(0o700)
    results = extended("program")
    assert (results["verdict"]["status"], results["attacks"]["score_ta"]["auc"]) == ("leak", 1)


def test_a_study_in_one_file(extended, folder):
    assert extended("solved")["studies"]["solved"] == {"records": 0}
    assert "Records answered without a fault" in (folder / "runs/solved/report.html").read_text()


def test_a_class_that_cannot_be_imported_is_named_with_the_remedy(folder, capsys):
    config = write_config(folder / "lost.yaml", data="d.jsonl", attacks=[{"class_path": "nowhere.Margin"}])
    assert main(["run", config]) == 2
    error = capsys.readouterr().err
    assert "cannot import nowhere.Margin (No module named 'nowhere')" in error
    assert ("PYTHONPATH" in error, error.count("\n")) == (True, 1)


def anchors(page):
    titles = re.findall(r"^#+ (.+)", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL), re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    targets = [(page.parent / (path or page.name), anchor) for path, anchor in links]
    assert [(to, anchor) for to, anchor in targets if not to.exists() or (anchor and anchor not in anchors(to))] == []
