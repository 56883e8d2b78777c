import json
from argparse import Namespace

import pytest
import torch

from benchmarks import full_size, random_checkpoints
from tests.tiny_documents import write_donut, write_pix2struct


@pytest.mark.parametrize(
    ("write", "millions"), [(full_size.write_full_donut, 201), (full_size.write_full_pix2struct, 282)]
)
def test_the_models_have_the_sizes_that_the_paper_gives(write, millions, tmp_path, monkeypatch):
    counts = []

    def count_only(folder, network_class, config, *_):
        with torch.device("meta"):
            counts.append(network_class(config).num_parameters())
        return folder

    monkeypatch.setattr(random_checkpoints, "_write", count_only)
    write(tmp_path)
    assert counts[0] // 10**6 == millions


@pytest.mark.parametrize(
    ("case", "write"), [(full_size.probe_donut, write_donut), (full_size.probe_pix2struct, write_pix2struct)]
)
def test_each_case_takes_twenty_steps_on_four_questions(case, write, tmp_path):
    found = json.loads(json.dumps(case(Namespace(model=str(write(tmp_path)), data=None, quick=True, device="cpu"))))
    assert (found["questions"], found["mean_steps"]) == (4, 20)
