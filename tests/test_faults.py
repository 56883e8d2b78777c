"""After any fault, a rerun gives the results of a clean run or a clear error."""

import errno
import multiprocessing
import os
import random
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

from lit_mia.cli import main
from tests.runs import COMMAND, PROBE, assert_same_scores, small_model, write_config


@pytest.fixture(scope="module")
def config(tmp_path_factory, vt5_folder, invoices_file):
    """A run with every stage: a target, references, a proxy, measuring and the report."""
    model, recipe = small_model(vt5_folder), {"epochs": 2, "batch_size": 6}
    data = {"class_path": "Files", "init_args": {"path": invoices_file, "members": 3, "non_members": 3}}
    settings = {"data": data, "base": model, "train": recipe, "proxy": {"base": model, "recipe": recipe}}
    return write_config(tmp_path_factory.mktemp("faults") / "run.yaml", attacks=["calibrated", PROBE], **settings)


@pytest.fixture(scope="module")
def clean(config):
    out = Path(config).with_name("clean")
    assert main(["run", config, "--out", str(out)]) == 0
    return out


def run_until_killed(config, out, renames):
    """Die without warning just before a file would be put in place, or halfway through a row of the store."""
    from lit_mia.store import logs
    from lit_mia.training import fit

    fit.SECONDS_BETWEEN_CHECKPOINTS = 0
    left, replace, write = iter(range(renames, -1, -1)), os.replace, logs.Logs.write

    def fatal_replace(*paths, **options):
        if not next(left):
            os.kill(os.getpid(), signal.SIGKILL)
        replace(*paths, **options)

    def fatal_write(own, key, value):
        write(own, key, value)
        if not next(left):
            newest = max(own.folder.glob("*.arrows"), key=lambda file: file.stat().st_mtime_ns)
            os.truncate(newest, newest.stat().st_size - 9)
            os.kill(os.getpid(), signal.SIGKILL)

    os.replace, logs.Logs.write = fatal_replace, fatal_write
    os._exit(main(["run", config, "--out", str(out)]))


def test_a_run_that_is_killed_again_and_again_loses_nothing(config, clean, tmp_path):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["lit_mia.experiment.series", "transformers.models.t5.modeling_t5"])
    draw, finished, kills = random.Random(0), {}, 0
    while True:
        process = processes.Process(target=run_until_killed, args=(config, tmp_path, draw.randint(5, 22)))
        process.start()
        process.join()
        assert {file: file.stat().st_mtime_ns for file in finished} == finished
        finished = {file: file.stat().st_mtime_ns for file in tmp_path.glob("store/v2/*/[!.]*")}
        if process.exitcode != -signal.SIGKILL:
            break
        kills += 1
    assert (process.exitcode, kills >= 5) == (0, True)
    assert_same_scores(clean, tmp_path)
    assert not list(tmp_path.glob(".*/*")), "half-written models are cleared away"


@pytest.mark.parametrize("writes", [3, 45])
def test_a_full_disk_gives_a_clear_error_and_then_resumes(config, clean, tmp_path, monkeypatch, capsys, writes):
    left, open_path = iter(range(writes, -1, -1)), Path.open

    def until_full(path, mode="r", *arguments, **options):
        file = open_path(path, mode, *arguments, **options)
        if mode == "ab" and not next(left, 0):
            with file:
                file.write(b"\xff" * 9)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        return file

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", until_full)
        assert main(["run", config, "--out", str(tmp_path)]) == 1
    assert "No space left" in capsys.readouterr().err
    assert main(["run", config, "--out", str(tmp_path)]) == 0
    assert_same_scores(clean, tmp_path)


def test_a_disk_that_fills_while_a_model_is_saved_gives_a_clear_error(config, tmp_path):
    done = subprocess.run(
        [*COMMAND, "run", config, "--out", str(tmp_path)],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},  # the limit would cut those files too
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert (done.returncode, "Traceback" in done.stderr, "cannot be written" in done.stderr) == (1, False, True), done
    assert not (tmp_path / "target").exists()


def test_truncated_files_are_measured_again_or_named(config, clean, tmp_path, capsys):
    assert main(["run", config, "--out", str(tmp_path)]) == 0
    for file in [*sorted(tmp_path.glob("store/v2/*/*"))[::3], tmp_path / "results.json"]:
        os.truncate(file, file.stat().st_size // 2)
    assert main(["run", config, "--out", str(tmp_path)]) == 0
    assert_same_scores(clean, tmp_path)
    os.truncate(tmp_path / "target" / "model.safetensors", 999)
    assert main(["run", config, "--out", str(tmp_path)]) == 2
    assert "target: its weights cannot be read" in capsys.readouterr().err


def test_a_second_run_on_one_folder_is_refused(config, tmp_path, capsys):
    with FileLock(tmp_path / ".lock"):
        assert main(["run", config, "--out", str(tmp_path)]) == 2
    assert "another run is writing here" in capsys.readouterr().err
    assert not (tmp_path / "target").exists()


@pytest.mark.hub
def test_a_cached_hub_model_opens_with_no_network(monkeypatch):
    import socket

    from lit_mia.models.checkpoints import folders

    online = folders.local_folder("facebook/dinov2-small")
    folders._from_hub.cache_clear()
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the network was used"))
    assert folders.local_folder("facebook/dinov2-small") == online
