"""Attacks that compare a model with its base, on small models that are really tuned."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from lit_mia import InputError
from lit_mia.attacks.against_base import BaseRatio, EZMIABase, WeightChange, Windows
from lit_mia.attacks.combined import calibrated_gap, learnt_weights
from lit_mia.data.files import Files
from lit_mia.experiment.config import References
from lit_mia.models.chat import Chat
from lit_mia.models.opening import open_local
from lit_mia.runner import AuditModels, Runner
from lit_mia.signals.weight_change import gradients as per_query
from lit_mia.signals.weight_change import signal
from lit_mia.signals.weight_change.midway import _chosen, midway
from lit_mia.signals.weight_change.shares import own_shares, similarities
from lit_mia.signals.weight_change.whitening import Whitening
from lit_mia.store import Store
from lit_mia.training.recipe import Lora, Recipe
from tests import codes, tiny_chat
from tests.codes import outcome, records, word
from tests.layouts import write_jsonl
from tests.runs import read_scores
from tests.tiny_documents import write_donut
from tests.tiny_vt5 import write_vt5

ROWS = records(40)
RECIPES = {
    "full": Recipe(epochs=1, rate=1e-3, batch_size=4),
    "lora": Recipe(epochs=1, rate=3e-3, batch_size=4, lora=Lora(rank=8, dropout=0.0, targets="all-linear")),
}


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    return Files(write_jsonl(tmp_path_factory.mktemp("data") / "codes.jsonl", ROWS)).split


@pytest.fixture(scope="module", params=RECIPES)
def tuned(request, tmp_path_factory, llama, split):
    runner = Runner(Store(tmp_path_factory.mktemp("store")))
    return runner.helper_model(Chat(str(llama), max_answer_tokens=6), split.training, RECIPES[request.param])


def scores(attack, target, base, samples, folder):
    runner, models = Runner(Store(folder)), AuditModels({"target": [target], "base": [base]})
    runner.measure_for([attack], models, samples)
    return runner.scores(attack, models, samples).values


def test_gains_have_their_known_values():
    gains, is_top = np.array([1.0, -2, 3, 1]), np.array([False, False, False, True])
    found = [attack.of_document(gains, is_top) for attack in (BaseRatio(), Windows(widths=(2, 3)), EZMIABase())]
    assert found == pytest.approx([0.75, 5 / 6, 4 / 6])
    assert Windows().of_document(np.array([0.1]), is_top[:1]) == 1


def test_one_epoch_is_read_from_the_weights_where_the_loss_shows_little(tuned, llama, tmp_path):
    results = codes.audit(tmp_path, tuned, ROWS, llama, attacks=["loss_ta", "base_ratio", "weight_change"])
    aucs = {name: found["auc"] for name, found in results["attacks"].items()}
    assert aucs["weight_change"] > 0.15 + max(aucs["loss_ta"], aucs["base_ratio"]), aucs
    assert outcome(results)[0] == "leak"


def test_records_that_it_never_saw_score_alike(tuned, llama, tmp_path):
    results = codes.audit(tmp_path, tuned, records(100, seed=1), llama, attacks=["weight_change"])
    assert results["attacks"]["weight_change"]["auc"] == pytest.approx(0.5, abs=0.1)
    assert outcome(results)[0] != "leak"


def test_its_control_is_the_loss_of_the_base(tuned, llama, tmp_path):
    alone = codes.audit(tmp_path, tuned, ROWS, llama, attacks=["weight_change", "base_ratio", "loss_ta"])["control"]
    assert alone["auc"]["weight_change"] == alone["auc"]["base_ratio"] == alone["auc"]["loss_ta"] != 0.5


def test_a_model_that_is_its_own_base_scores_nothing(llama, split, tmp_path):
    copy = Chat(str(shutil.copytree(llama, tmp_path / "copy")))
    assert not scores(WeightChange(), copy, Chat(str(llama)), split.audited[:4], tmp_path).any()


def test_without_a_base_it_says_so(llama, tmp_path):
    with pytest.raises(InputError, match=r"weight_change cannot run: .*base"):
        codes.audit(tmp_path, Chat(str(llama)), ROWS, None, attacks=["weight_change"])


def test_scores_depend_on_neither_order_nor_passes_and_the_target_is_untouched(
    tuned, llama, split, tmp_path, monkeypatch
):
    monkeypatch.setattr(per_query, "has_fast_bfloat16", lambda _: False)
    before = next(tuned.logits(split.audited[0].queries))
    first = scores(WeightChange(), tuned, Chat(str(llama)), split.audited, tmp_path / "first")
    monkeypatch.setattr(per_query, "MOST_A_PASS", {"cpu": 1})
    monkeypatch.setattr(signal, "KEPT_BYTES", 1 << 40)
    second = scores(WeightChange(), tuned, Chat(str(llama)), split.audited[::-1], tmp_path / "second")
    np.testing.assert_allclose(first, second[::-1], atol=0.01 * first.std())
    assert torch.equal(before, next(tuned.logits(split.audited[0].queries)))


def test_mixed_precision_and_little_room_keep_the_ranking(tuned, llama, split, tmp_path, monkeypatch):
    found = []
    for is_mixed, room in ((False, 1 << 30), (True, 1 << 30), (False, 0)):
        monkeypatch.setattr(per_query, "has_fast_bfloat16", lambda _, is_mixed=is_mixed: is_mixed)
        monkeypatch.setattr(signal, "KEPT_BYTES", room)
        found.append(scores(WeightChange(), tuned, Chat(str(llama)), split.audited, tmp_path / str(len(found))))
    _, mixed, cramped = np.corrcoef(found)[0]
    assert (0.99 < mixed < 1, 0.9 < cramped < 1) == (True, True), (mixed, cramped)


def test_blocks_keep_the_ranking_and_other_data_is_measured_anew(tuned, llama, split, tmp_path, monkeypatch):
    whole = scores(WeightChange(), tuned, Chat(str(llama)), split.audited, tmp_path)
    monkeypatch.setattr(signal, "BLOCK", 30)
    parts = scores(WeightChange(), tuned, Chat(str(llama)), split.audited[1:], tmp_path)
    assert 0.8 < np.corrcoef(whole[1:], parts)[0, 1] < 0.9999


@pytest.mark.parametrize("family", ["llama", "gpt2"])
@pytest.mark.parametrize("overhead", [0, 80], ids=["in parts", "in one"])
def test_gradients_are_those_of_autograd(family, overhead, split, tmp_path, monkeypatch):
    monkeypatch.setattr("lit_mia.models.chat.decoder.PASS_OVERHEAD", {"cpu": overhead})
    monkeypatch.setattr(per_query, "has_fast_bfloat16", lambda _: False)
    base = open_local(str(tiny_chat.write_causal(tmp_path / "base", family)))
    target = Runner(Store(tmp_path)).helper_model(base, split.training[:8], RECIPES["full"])
    model, changes = midway(target, base, 0.5)
    for name, weight in model.network.named_parameters():
        ends = (own.network.get_parameter(name) for own in (base, target))
        torch.testing.assert_close(weight, sum(ends) / 2)
    queries = [replace(split.audited[n].queries[0], answers=(word(n, length=n + 2),)) for n in range(3)]
    [(group, factors)] = per_query.gradients(model, changes, queries, "assistant")
    for row, query in enumerate(group):
        plain = torch.autograd.grad(-model.losses([query]), [layer.weight for layer in changes])
        plain = torch.cat([(own.T if family == "gpt2" else own).flatten() for own in plain])
        fast = torch.cat(
            [
                (back[at].T @ given[at]).flatten()
                for _, given, back, rows in factors
                for at, own in enumerate(rows)
                if own == row
            ]
        )
        torch.testing.assert_close(fast / fast.norm(), plain / plain.norm(), atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(
    ("write", "shares"), [(write_vt5, True), (tiny_chat.write_smolvlm, True), (write_donut, False)]
)
def test_pages_share_a_pass_where_their_encoder_is_frozen(write, shares, invoices, tmp_path, monkeypatch):
    monkeypatch.setattr(per_query, "has_fast_bfloat16", lambda _: False)
    base = open_local(str(write(tmp_path / "base")))
    target = Runner(Store(tmp_path)).helper_model(base, invoices[:2], Recipe(epochs=1, rate=1e-2))
    model, changes = midway(target, base, 0.5)
    queries = [sample.queries[number] for number, sample in enumerate(invoices[:2])]

    def by_query(passes):
        return {
            (group[row], layer): back[at].T @ given[at]
            for group, factors in passes
            for layer, given, back, rows in factors
            for at, row in enumerate(rows)
        }

    together = list(per_query.gradients(model, changes, queries, "assistant"))
    alone = by_query(own for query in queries for own in per_query.gradients(model, changes, [query], "assistant"))
    assert len(together) == (1 if shares else 2)
    torch.testing.assert_close(by_query(together), alone, atol=1e-4, rtol=1e-3)


def test_a_pass_that_does_not_fit_is_split_and_then_explained(tuned, llama, split, monkeypatch):
    model, changes = midway(tuned, Chat(str(llama)), 0.5)
    queries, logits, room = [sample.queries[0] for sample in split.audited[:3]], model.logits, 1

    def within_room(asked):
        if len(asked) > room:
            raise torch.OutOfMemoryError
        return logits(asked)

    monkeypatch.setattr(model, "logits", within_room)
    assert [len(group) for group, _ in per_query.gradients(model, changes, queries, "all")] == [1, 1, 1]
    room = 0
    with pytest.raises(InputError, match="does not fit in the device's memory"):
        list(per_query.gradients(model, changes, queries, "all"))


def test_a_memorised_answer_keeps_the_direction_of_its_gradient():
    logits = torch.tensor([[200.0, 1, 0], [0, 0, 300]], requires_grad=True)
    per_query._objective(torch.tensor([0, 2]), logits).backward()
    torch.testing.assert_close(logits.grad, torch.tensor([[1, -0.7311, -0.2689], [0, 0, 0]]), atol=1e-4, rtol=0)


def test_of_many_layers_the_wider_are_taken_evenly():
    layers = {f"{depth}.{width}": torch.nn.Linear(2, width) for depth in range(100) for width in (2, 8, 9)}
    depths, widths = np.array([name.split(".") for name in _chosen(layers)], int).T
    assert (len(depths), set(widths), depths[0], depths[-1], np.diff(depths).max()) == (40, {8, 9}, 0, 99, 3)


def test_whitening_evens_out_the_variances_and_counts_in_units_of_chance():
    random = torch.Generator().manual_seed(0)
    given, back = (
        torch.randn(20_000, 1, size, generator=random)
        @ (torch.randn(size, size, generator=random) + 2 * torch.eye(size))
        for size in (3, 5)
    )
    whitening = Whitening(torch.randn(5, 3, generator=random))
    whitening.add(given, back)
    whitening.finish(1e-9, entries=100)
    products, entries = whitening.compare(given, back)
    covariance = entries.T.cov()
    torch.testing.assert_close(covariance / covariance.diagonal().mean(), torch.eye(15), atol=0.08, rtol=0)
    assert (products / entries.norm(dim=1)).std() == pytest.approx(1, abs=0.03)


def test_whitening_survives_units_that_seldom_or_never_fire():
    random = torch.Generator().manual_seed(0)
    given, back = torch.randn(2, 2, 3, 200, generator=random) * (torch.rand(200, generator=random) < 0.1)
    whitening = Whitening(torch.ones(200, 200))
    whitening.add(given, back)
    whitening.finish(0.03, entries=400)
    assert all(part.isfinite().all() for part in whitening.compare(given, back))


def test_a_record_is_not_credited_with_the_share_of_one_like_it():
    directions = torch.randn(40, 2000, generator=torch.Generator().manual_seed(0))
    directions[39] = 0.8 * directions[0] + 0.6 * directions[39]
    similar = similarities(directions)
    alignments = similar[:, :10].sum(1)
    shares = own_shares(alignments + 3, similar, ridge=1e-6)
    assert alignments[39] > 0.7
    np.testing.assert_allclose(shares[10:], 0, atol=0.01)
    assert 0.3 < shares[0] < shares[1:10].min(), "a record with a close neighbour is less certain"


def test_combined_learns_which_attack_to_trust_and_sees_no_label(tuned, llama, tmp_path):
    settings = {"attacks": ["combined", "weight_change", "loss_sum", "score_ta"], "references": References()}
    results = codes.audit(tmp_path, tuned, ROWS, llama, **settings)
    aucs, first = {name: own["auc"] for name, own in results["attacks"].items()}, read_scores(tmp_path / "out")
    assert aucs["combined"] > aucs["weight_change"] - 0.05 > aucs["loss_sum"], aucs
    by_access = {level: worst["attack"] for level, worst in results["by_access"].items()}
    assert (by_access["text"], by_access["weights"] in ("combined", "weight_change")) == ("score_ta", True)
    assert results["by_access"]["logits"]["auc"] == max(aucs["score_ta"], aucs["loss_sum"])
    codes.audit(tmp_path, tuned, [row | {"member": not row["member"]} for row in ROWS], llama, **settings)
    np.testing.assert_array_equal(first["combined"], read_scores(tmp_path / "out")["combined"])


@pytest.mark.parametrize("references", [2, 4])
def test_the_gap_expected_of_calibrated_is_that_on_the_target(references):
    draw = np.random.default_rng(0)
    halves = draw.random((references // 2 + 1, 400_000)) < 0.5
    members, saw = halves[-1], np.array([side for half in halves[:-1] for side in (half, ~half)])
    odds = saw + draw.normal(size=saw.shape)
    target = members + 2 * draw.normal(size=len(members)) - odds.mean(0)
    true = (target[members].mean() - target[~members].mean()) / target.std()
    assert calibrated_gap(odds[0] - odds[1:].mean(0), target, saw[0], references) == pytest.approx(true, abs=0.03)


def test_weights_go_to_what_tells_and_never_against_it_or_to_a_noisier_copy():
    table = np.random.default_rng(0).normal(size=(20_000, 5))
    table[:, 3] = 0.8 * table[:, 0] + 0.6 * table[:, 3]
    assert learnt_weights(np.array([1, 0, -1, 0.7, 0.5]), table) == pytest.approx([2 / 3, 0, 0, 0, 1 / 3], abs=0.02)


def test_with_the_weights_at_hand_an_audit_that_ignores_them_vouches_for_nothing(tuned, llama, tmp_path):
    results = codes.audit(tmp_path, tuned, ROWS, llama, attacks=["calibrated"])
    assert results["verdict"]["strongest_missing"].startswith("weight_change")
    assert "strongest" in outcome(results)[2]
