"""The commands and examples in the docs run, with tiny models in place of those that they name."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from lit_mia.cli import main
from lit_mia.experiment import series
from tests.runs import small_model, write_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


COMMANDS = sorted(
    {
        shlex.join(shlex.split(line, comments=True))
        for block in blocks("bash")
        for line in block.replace("\\\n", "").splitlines()
        if line.strip().startswith("lit-mia ")
    }
)


@pytest.fixture(scope="module")
def after_demo(tmp_path_factory, vt5_folder):
    """The real demo command on a tiny model, and the other files that the docs speak of."""
    folder = tmp_path_factory.mktemp("docs")
    demo = folder / "runs/demo"
    tiny = write_config(folder / "tiny.yaml", base=small_model(vt5_folder), train={"epochs": 1})
    assert main(["demo", "--out", str(demo), "--config", tiny, "--data.count=8"]) == 0
    shutil.copytree(demo / "pages", folder / "pages")
    for name in ("items.jsonl", "documents.jsonl"):
        shutil.copy(demo / "documents.jsonl", folder / name)
    for name in ("one", "other"):
        (folder / "runs" / name).mkdir()
        shutil.copy(demo / "results.json", folder / "runs" / name)
    (folder / "policy.yaml").write_text("max_auc: 0.6")
    return folder


@pytest.mark.filterwarnings("ignore:LightningCLI's args")
@pytest.mark.parametrize("command", COMMANDS)
def test_command(command, after_demo, monkeypatch):
    monkeypatch.chdir(after_demo)
    words = [re.sub("^(MODEL|OTHER|BASE)$", "runs/demo/target", word) for word in shlex.split(command)[1:]]
    if words[0] in ("run", "demo") or "--detector" in words or "://" in command:
        # These need downloads or a server. Their options are read here, and their work is tested elsewhere.
        read = []
        monkeypatch.setattr(series, "run_series", lambda experiments: read.append(experiments) or ({}, None))
        assert (main(words), len(read)) == (0, 1)
    else:
        shared = ["--store=runs/demo/store"] if words[0] == "audit" else []
        assert main([*words, *shared]) == (3 if "--policy" in words else 0)


@pytest.mark.parametrize("code", blocks("python"))
def test_python_example(code, after_demo, monkeypatch):
    monkeypatch.chdir(after_demo)
    exec(code, {"__name__": __name__})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
