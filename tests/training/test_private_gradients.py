from dataclasses import replace

import pytest
import torch

from lit_mia.models.opening import open_local
from lit_mia.sample import Question, Sample
from lit_mia.training.private import PrivateFineTune
from lit_mia.training.private import optimizer as private_optimizer
from lit_mia.training.private.gradients import UnitGradients
from lit_mia.training.private.optimizer import PIECE, UnitOptimizer
from lit_mia.training.recipe import Lora, Privacy, Recipe
from tests import tiny_chat
from tests.chat_media import write_media
from tests.tiny_documents import write_donut, write_pix2struct
from tests.tiny_vt5 import write_vt5
from tests.training.private_runs import by_hand, clipped, flat, train, trained_weights

DOCUMENT_MODELS = {"vt5": write_vt5, "donut": write_donut, "pix2struct": write_pix2struct}
CHAT_MODELS = {name: tiny_chat.BUILDERS[name] for name in ("smolvlm", "qwen2_audio", "gpt2")}
LONGEST = Question("Sum?", ("12.50",))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, invoices):
    """A model by name, and three documents that it can read."""
    made = {}

    def make(name):
        if name not in made:
            folder, documents = tmp_path_factory.mktemp(name), invoices[:3]
            base = open_local(str((DOCUMENT_MODELS | CHAT_MODELS)[name](folder)))
            if name in CHAT_MODELS:
                kinds, folder = tiny_chat.MEDIA_KINDS[name], tmp_path_factory.mktemp("media")
                documents = [Sample(str(n), (), tuple(write_media(folder, k, n) for k in kinds)) for n in range(3)]
            made[name] = base, documents
        return made[name]

    return make


@pytest.fixture
def no_noise(monkeypatch):
    monkeypatch.setattr(private_optimizer, "_secret_noise", torch.zeros_like)


def asked(document, count):
    """With the longest question first, and answers of unequal lengths."""
    others = [Question(f"{number}?", ("789"[: 1 + number % 3],)) for number in range(count - 1)]
    return replace(document, questions=(LONGEST, *others))


def new_module(base, out, lora, **privacy):
    recipe = Recipe(epochs=1, batch_size=3, rate=1e-2, warmup=0, lora=lora, privacy=Privacy(8, **privacy))
    module = PrivateFineTune(base, str(out), recipe)
    if lora:  # half of a new adapter is zero, which would hide the other half's gradient
        for weight in trained_weights(module):
            torch.nn.init.normal_(weight, std=0.1)
    return module


@pytest.mark.parametrize("lora", [None, Lora(rank=2)], ids=["full", "lora"])
@pytest.mark.parametrize("name", DOCUMENT_MODELS | CHAT_MODELS)
def test_an_update_equals_clipping_by_hand(tiny, name, lora, tmp_path, no_noise):
    base, documents = tiny(name)
    context = base.contexts(asked(documents[0], 1).queries)[0]
    length = len(context.prompt) + len(base.answer_tokens(LONGEST.answers[0])) - 1
    # The first document's pass has as many rows as positions, and so has the pass that the others may share.
    counts = [length, 2, length - 2 if name in DOCUMENT_MODELS else 1]
    samples = [asked(document, count) for document, count in zip(documents, counts, strict=True)]
    module = new_module(base, tmp_path / "out", lora, pass_size=length)
    rows = by_hand(module, [[sample] for sample in samples])
    module.privacy.clip_norm = rows.norm(dim=1).sort().values[:2].mean().item()  # two are clipped, and one is not
    expected = clipped(rows, module.privacy.clip_norm).mean(0)
    weights = torch.nn.Parameter(flat(trained_weights(module)))
    weights.grad = expected
    torch.optim.Adam([weights], 1e-2).step()

    (gradient,) = train(module, samples).gradients

    assert (gradient - expected).norm() < 1e-4 * expected.norm()
    clear = expected.abs() > 1e-4 * expected.abs().max()  # Adam makes a full step of a rounding error
    torch.testing.assert_close(flat(trained_weights(module))[clear], weights.detach()[clear], atol=1e-4, rtol=0)


@pytest.mark.parametrize("pass_size", [1, 100])
@pytest.mark.parametrize("name", DOCUMENT_MODELS)
def test_a_provider_has_the_mean_gradient_of_its_documents(tiny, name, pass_size, tmp_path):
    base, documents = tiny(name)
    first, second, third = map(asked, documents, (3, 1, 2), strict=True)
    module, units = new_module(base, tmp_path / "out", Lora(rank=2)), [[first, third], [second]]
    gradients = UnitGradients(module.model, trained_weights(module), pass_size)
    blocks = [block.clone() for block in gradients.of(units)]
    assert [len(block) for block in blocks] == ([1, 1] if pass_size == 1 else [2])
    expected = by_hand(module, units)
    assert (torch.cat(blocks) - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.parametrize(
    ("name", "targets"), [("donut", r"encoder\..*\.(query|q_proj)"), ("pix2struct", "decoder.lm_head")]
)
def test_layers_whose_rows_are_not_queries_share_no_pass(tiny, name, targets, tmp_path):
    module = new_module(tiny(name)[0], tmp_path / "out", Lora(targets=targets))
    assert not UnitGradients(module.model, trained_weights(module)).can_share_passes


def summed(module, units, clip_norm, pass_size=None):
    weights = trained_weights(module)
    optimizer = UnitOptimizer(torch.optim.SGD(weights, 0), noise_multiplier=0, clip_norm=clip_norm, batch_size=1)
    for block in UnitGradients(module.model, weights, pass_size).of(units):
        optimizer.add(block)
    optimizer.step()
    return flat(weight.grad for weight in weights)


@pytest.mark.parametrize("lora", [None, Lora(rank=2)], ids=["full", "lora"])
def test_a_document_with_many_questions_and_pages_moves_the_sum_by_the_clip_norm(tiny, lora, tmp_path):
    base, (first, second, third) = tiny("vt5")
    questions = tuple(replace(q, page=number % 2) for number, q in enumerate(asked(third, 20).questions))
    long = Sample("long", questions, third.media + first.media, third.ocr + first.ocr)
    module = new_module(base, tmp_path / "out", lora)
    without, within = (summed(module, units, 0.01, 100) for units in ([[first], [second]], [[first], [long], [second]]))
    assert (within - without).norm().item() == pytest.approx(0.01, rel=1e-4)


@pytest.mark.parametrize("pass_size", [1, 100])
def test_a_document_that_is_not_finite_counts_as_absent(tiny, pass_size, tmp_path, monkeypatch):
    base, (first, faulty, third) = tiny("donut")
    module = new_module(base, tmp_path / "out", Lora(rank=2))
    pixels = module.model.pixels
    monkeypatch.setattr(module.model, "pixels", lambda q: pixels(q) * (torch.nan if q.id == faulty.id else 1))
    assert by_hand(module, [[faulty]]).isnan().any()
    with_it, without = (summed(module, u, 1, pass_size) for u in ([[first], [faulty], [third]], [[first], [third]]))
    torch.testing.assert_close(with_it, without)


@pytest.mark.parametrize("value", [0.3, 1e30])
def test_a_long_gradient_is_clipped_in_full_precision(value):
    weight = torch.nn.Parameter(torch.zeros(12 * PIECE + 1))
    optimizer = UnitOptimizer(torch.optim.SGD([weight], 0), noise_multiplier=0, clip_norm=2, batch_size=1)
    with torch.autocast("cpu"):
        optimizer.add(value * torch.randn(1, len(weight), generator=torch.Generator().manual_seed(0)))
    optimizer.step()
    assert weight.grad.double().norm().item() == pytest.approx(2 if value < 1 else 0, rel=1e-4)
