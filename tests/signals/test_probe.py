from dataclasses import replace

import numpy as np
import pytest
import torch
from lightning.fabric import Fabric

from benchmarks.plain import plain_probe
from benchmarks.probe import fast_probe
from lit_mia.measure import measure, missing
from lit_mia.models.opening import open_local
from lit_mia.signals.base import Cache
from lit_mia.signals.probe import fast
from lit_mia.signals.probe.signal import Probe
from lit_mia.store import Store
from tests.tiny_documents import write_donut, write_pix2struct
from tests.tiny_vt5 import write_vt5

BUILDERS = {"vt5": write_vt5, "donut": write_donut, "pix2struct": write_pix2struct}
FABRIC = Fabric(accelerator="cpu")


@pytest.fixture(scope="module", params=BUILDERS)
def model(request, tmp_path_factory):
    folder = BUILDERS[request.param](tmp_path_factory.mktemp(request.param))
    return replace(open_local(str(folder)), dtype="float64", max_answer_tokens=12)


@pytest.fixture
def vt5(vt5_folder):
    return replace(open_local(str(vt5_folder)), max_answer_tokens=8)


def assert_matches_plain(model, samples, probe, device="cpu"):
    outcomes = fast_probe(model, samples, probe, device)
    for query, outcome in outcomes.items():
        plain = plain_probe(model, query, probe)
        assert outcome.steps == plain.steps
        assert outcome.distance == pytest.approx(plain.distance, rel=1e-4)
        assert outcome.utility == pytest.approx(plain.utility)
    return list(outcomes.values())


@pytest.mark.parametrize("moves", ["layer", "lora"])
def test_the_fast_path_matches_the_plain_loop(model, invoices, moves):
    probe = Probe(moves, rate=0.05, tau=0.01, max_steps=25)
    assert fast.is_last_layer(model, probe)
    # Accepting the first greedy text too makes the utility follow every change of the text.
    pairs = zip(invoices[0].questions, model.answer(invoices[0].queries), strict=True)
    questions = tuple(replace(question, answers=(*question.answers, first)) for question, first in pairs)
    outcomes = assert_matches_plain(model, [replace(invoices[0], questions=questions)], probe)
    assert any(0 < outcome.utility < 1 for outcome in outcomes), "the greedy text must change on the way"


@pytest.mark.parametrize(
    "probe", [Probe(layer="middle_fc1"), Probe(layer="head"), Probe("lora", "last_fc1"), Probe("pixels")]
)
def test_the_general_path_matches_the_plain_loop(model, invoices, probe):
    sample = replace(invoices[1], questions=invoices[1].questions[:1])
    (outcome,) = assert_matches_plain(model, [sample], replace(probe, rate=0.05, tau=1e-9, max_steps=6))
    assert outcome.distance > 0


@pytest.mark.parametrize(
    "layer",
    [
        "language_backbone.encoder.block.0.layer.0.SelfAttention.q",
        "visual_embedding.image_model.layernorm",
        "final_norm",
    ],
)
def test_any_layer_can_be_probed(vt5, invoices, layer):
    assert_matches_plain(replace(vt5, dtype="float64"), invoices[:1], Probe(layer=layer, rate=0.05, max_steps=3))


@pytest.mark.gpu
@pytest.mark.parametrize("moves", ["layer", "lora", "pixels"])
def test_it_matches_the_plain_loop_on_a_gpu(model, invoices, moves):
    assert_matches_plain(replace(model), invoices[:1], Probe(moves, rate=0.05, tau=0.01, max_steps=8), "cuda")


def test_the_pool_is_refilled_without_changing_results(vt5, invoices, monkeypatch):
    model, probe = replace(vt5, dtype="float64"), Probe(rate=0.05, tau=0.02, max_steps=30)
    together = fast_probe(model, invoices[:4], probe, "cpu")
    monkeypatch.setitem(fast.POOL_TOKENS, "cpu", 10)
    refilled = fast_probe(model, invoices[:4], probe, "cpu")
    assert len({outcome.steps for outcome in together.values()}) > 1
    np.testing.assert_allclose([refilled[query] for query in together], list(together.values()), rtol=1e-5)


def test_a_looser_stop_rule_is_read_from_the_store(vt5, invoices, tmp_path):
    store, strict = Store(tmp_path), Probe(rate=0.05, tau=1e-3, max_steps=30)
    loose = replace(strict, tau=0.1, max_steps=12)
    measure(vt5, [(strict, invoices[:2])], store, FABRIC, "")
    assert not missing(vt5, [(loose, invoices[:2])], store)
    assert missing(vt5, [(replace(strict, tau=1e-9, max_steps=99), invoices[:2])], store)
    for query, outcome in fast_probe(vt5, invoices[:2], loose, "cpu").items():
        distances = Cache(store, vt5, loose).required(query)["distance"]
        assert (len(distances) - 1, distances[-1]) == (outcome.steps, pytest.approx(outcome.distance, rel=1e-3))


@pytest.mark.parametrize("probe", [Probe(), Probe(layer="head"), Probe("lora", "middle_fc1"), Probe(dropout=True)])
def test_the_model_is_untouched_even_after_an_error(vt5, invoices, probe, monkeypatch):
    def state():
        weights = {
            name: (w.detach().numpy().tobytes(), w.requires_grad, w.grad) for name, w in vt5.network.named_parameters()
        }
        return weights, [(part.training, len(part._forward_hooks)) for part in vt5.network.modules()]

    vt5.answer(invoices[0].queries)
    before, calls, head = state(), iter(range(99)), vt5.head

    def failing_head(states):
        if next(calls) == 12:
            raise KeyboardInterrupt
        return head(states)

    monkeypatch.setattr(vt5, "head", failing_head)
    with pytest.raises(KeyboardInterrupt):
        fast_probe(vt5, invoices[:1], probe, "cpu")
    assert state() == before


def test_dropout_changes_the_result_but_repeats(vt5, invoices):
    probe = Probe(max_steps=3, dropout=True)
    first, again = (fast_probe(vt5, invoices[:1], probe, "cpu") for _ in range(2))
    assert first == again != fast_probe(vt5, invoices[:1], replace(probe, dropout=False), "cpu")


def test_a_loss_that_is_not_finite_stops_the_probe(vt5, invoices):
    with torch.no_grad():
        vt5.layer("final_norm").weight.fill_(torch.nan)
    assert {outcome.steps for outcome in fast_probe(vt5, invoices[:1], Probe(), "cpu").values()} == {0}
