"""Distillation and measuring on two real processes, started in each of the ways that users start them."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from lit_mia.cli import main
from tests.runs import COMMAND, PROBE, assert_same_scores, small_model, write_config

BIN = Path(sys.executable).parent


@pytest.fixture(scope="module")
def config(tmp_path_factory, vt5_folder, invoices_file):
    """Five samples, so that the two processes get unequal shares."""
    data = {"class_path": "Files", "init_args": {"path": invoices_file, "members": 3, "non_members": 2}}
    path = tmp_path_factory.mktemp("devices") / "run.yaml"
    return write_config(path, data=data, model=small_model(vt5_folder), attacks=["gradient_ua", "min_k", PROBE])


@pytest.fixture(scope="module")
def alone(config):
    out = Path(config).with_name("alone")
    assert main(["run", config, "--out", str(out)]) == 0
    return out


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


def finish(*commands):
    processes = [
        subprocess.Popen(list(map(str, command)), env=os.environ | variables, stderr=subprocess.PIPE, text=True)
        for command, variables in commands
    ]
    try:
        logs = [process.communicate(timeout=400)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes), logs
    return "".join(logs)


@pytest.mark.parametrize("launcher", ["torchrun", "fabric run", "slurm"])
def test_two_processes_score_as_one_does(config, alone, tmp_path, launcher):
    run, port = [BIN / "lit-mia", "run", config, "--out", tmp_path, "--hardware.devices=2"], free_port()
    slurm = {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "2", "SLURM_NODEID": "0", "SLURM_JOB_NAME": "audit"}
    slurm |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    commands = {
        "torchrun": [
            ([BIN / "torchrun", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", *run], {})
        ],
        "fabric run": [([BIN / "fabric", "run", "--accelerator=cpu", "--devices=2", f"--main-port={port}", *run], {})],
        "slurm": [(run, slurm | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank}) for rank in "01"],
    }
    log = finish(*commands[launcher])
    assert "40/40" in log, "four signals on the two questions of five samples"
    assert_same_scores(alone, tmp_path)


def test_a_proxy_is_distilled_and_probed_on_two_processes(config, vt5_folder, tmp_path):
    proxy = {"base": small_model(vt5_folder), "recipe": {"epochs": 3, "rate": 0.01, "batch_size": 1}, "curve": [1]}
    black_box = write_config(tmp_path / "run.yaml", extends=config, answers_only=True, proxy=proxy, attacks=[PROBE])
    log = finish(([*COMMAND, "run", black_box, "--out", tmp_path / "two", "--hardware.devices=2"], {}))
    assert "9/9" in log, "each process takes three of the five samples in an epoch"
    for cache in tmp_path.glob("two/store/v2/probe-*"):
        cache.rename(cache.with_name(f"old-{cache.name}"))
    assert main(["run", black_box, "--out", str(tmp_path / "one"), "--store", str(tmp_path / "two" / "store")]) == 0
    assert_same_scores(tmp_path / "one", tmp_path / "two")
