import json
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from lightning.fabric import Fabric

from lit_mia.errors import InputError
from lit_mia.measure import measure
from lit_mia.models.chat import Chat
from lit_mia.sample import Query, Question, Sample
from lit_mia.signals.base import Cache
from lit_mia.signals.neighbours.embeddings import MediaEmbedding, NeighbourEmbeddings
from lit_mia.signals.neighbours.losses import NeighbourLosses
from lit_mia.signals.neighbours.mask_filler import MaskFiller
from lit_mia.signals.neighbours.texts import Neighbours
from lit_mia.store import Store
from tests import tiny_chat, tiny_helpers
from tests.chat_media import write_media

CPU = torch.device("cpu")
ENGLISH = "Look at<image> and say how many red cubes stand\nleft of that small sphere <audio>."
RUSSIAN = "Сколько красных кубов стоит слева от маленького шара на этой картинке? <image>"


@pytest.fixture(scope="module", params=["t5_filler", "masked_filler"])
def filler(request, tmp_path_factory):
    return MaskFiller(str(getattr(tiny_helpers, f"write_{request.param}")(tmp_path_factory.mktemp("filler"))), CPU)


@pytest.fixture(scope="module")
def neighbours(tmp_path_factory):
    return Neighbours(str(tiny_helpers.write_masked_filler(tmp_path_factory.mktemp("filler"))), per_method=2)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Chat(str(tiny_chat.write_smolvlm(tmp_path_factory.mktemp("model"))))


def measured(model, signal, sample, folder):
    store = Store(folder / "store")
    measure(model, [(signal, [sample])], store, Fabric(accelerator="cpu"), "")
    return Cache(store, model, signal).read(sample.queries[0])


def words(text):
    return text.replace("<image>", " ").replace("<audio>", " ").split()


@pytest.mark.parametrize("prompt", [ENGLISH, RUSSIAN])
def test_each_method_edits_five_words_and_leaves_the_tags(filler, prompt):
    (texts,) = Neighbours().texts([Query("a", prompt, ("4",))], filler)
    own = words(prompt)
    assert len(texts) == 24
    assert len(set(texts)) >= 22
    assert all(text.count(tag) == prompt.count(tag) for text in texts for tag in ("<image>", "<audio>", "\n"))
    for text in texts[:6]:
        assert (Counter(own) - Counter(words(text))).total() == 5
        assert len(words(text)) >= len(own)
    for text in texts[6:12]:
        assert len(words(text)) == len(own) - 5
        assert [word for word in own if word in words(text)] == words(text)
    for text in texts[12:18]:
        assert len(words(text)) == len(own) + 5
        assert list(dict.fromkeys(words(text))) == own
    for text in texts[18:]:
        assert sorted(words(text)) == sorted(own)
        assert sum(new != old for new, old in zip(words(text), own, strict=True)) == 5


@pytest.mark.parametrize(("length", "left"), [(0, 0), (1, 1), (3, 1), (20, 15), (200, 180), (2000, 1960)])
def test_the_number_of_edits_follows_the_length(filler, length, left):
    (texts,) = Neighbours(per_method=1).texts([Query("a", "", ("word " * length,))], filler)
    assert len(texts[1].split()) == left


def test_neighbours_depend_on_the_seed_and_not_on_the_batch(filler):
    queries = [
        Query("a", ENGLISH, ("4",)),
        Query("b", RUSSIAN * 9, ("4",)),
        Query("c", "a <mask> <extra_id_1> b", ("4",)),
    ]
    signal = Neighbours(per_method=2)
    together = signal.texts(queries, filler)
    assert together == [signal.texts([query], filler)[0] for query in queries]
    assert together != replace(signal, seed=1).texts(queries, filler)


@pytest.mark.parametrize(
    ("prompt", "part", "expected"),
    [("Why?", "prompt", ("x", "b")), ("Why?", "answer", ("Why?", "x")), ("<image>", "prompt", ("<image>", "x"))],
)
def test_the_answer_is_edited_on_request_or_where_the_prompt_has_no_words(prompt, part, expected):
    (near,) = Neighbours(part=part).of(Query("a", prompt, ("b",)), {"texts": '["x"]'})
    assert (near.prompt, near.answer) == expected


@pytest.mark.parametrize("media", [False, True])
def test_stored_losses_are_those_of_separate_passes(model, neighbours, tmp_path, media, monkeypatch):
    neighbours = replace(neighbours, media=media)
    sample = Sample("a", (Question(RUSSIAN, ("четыре",)),), (write_media(tmp_path, "image", 0),))
    model.verify(sample.queries)
    seen, encode = [], model.encode_media
    monkeypatch.setattr(model, "encode_media", lambda query: seen.append(query) or encode(query))
    measurement = measured(model, NeighbourLosses(neighbours), sample, tmp_path)
    assert len(seen) == (9 if media else 1)
    queries = [*sample.queries, *neighbours.of(sample.queries[0], measured(model, neighbours, sample, tmp_path))]
    expected = [model.losses([query]).item() for query in queries]
    np.testing.assert_allclose([measurement["loss"], *measurement["neighbours"]], expected, atol=1e-5)


def test_embedding_differences_are_those_of_sentence_transformers(model, neighbours, tmp_path):
    from sentence_transformers import SentenceTransformer

    encoder = str(tiny_helpers.write_text_encoder(tmp_path / "encoder"))
    sample = Sample("a", (Question("How many red cubes stand left of the sphere?", ("4",)),))
    measurement = measured(model, NeighbourEmbeddings(neighbours, encoder), sample, tmp_path)
    texts = [sample.questions[0].text, *json.loads(measured(model, neighbours, sample, tmp_path)["texts"])]
    own, *near = SentenceTransformer(encoder, device="cpu").encode(texts, normalize_embeddings=True)
    np.testing.assert_allclose(measurement["differences"], own - near, atol=1e-6)
    assert NeighbourEmbeddings(neighbours, encoder).cache_name(model) == NeighbourEmbeddings(
        neighbours, encoder
    ).cache_name(None)


@pytest.mark.parametrize(("kind", "encoder"), [("image", "image"), ("video", "image"), ("audio", "audio")])
def test_media_embeddings_tell_media_apart(model, tmp_path, kind, encoder):
    signal = MediaEmbedding(str(getattr(tiny_helpers, f"write_{encoder}_encoder")(tmp_path / "encoder")))
    samples = [Sample("a", (Question("?", ("4",)),), (write_media(tmp_path, kind, seed),)) for seed in (0, 1)]
    first, second = (measured(model, signal, sample, tmp_path)["embedding"] for sample in samples)
    assert np.linalg.norm(first) == pytest.approx(1)
    assert not np.allclose(first, second)
    with pytest.raises(InputError, match="no media that"):
        measured(model, signal, replace(samples[0], media=()), tmp_path)


def test_a_helper_folder_counts_by_its_content(neighbours, tmp_path):
    moved = replace(neighbours, filler=str(shutil.copytree(neighbours.filler, tmp_path / "moved")))
    assert moved.key == neighbours.key
    tiny_helpers.write_t5_filler(moved.filler)
    assert moved.key != neighbours.key


def test_bad_settings_are_listed_together():
    with pytest.raises(InputError, match="2 problems"):
        Neighbours(per_method=0, most_words=100)


@pytest.mark.hub
def test_t5_small_fills_gaps_with_words_that_fit():
    fills = MaskFiller("google-t5/t5-small", CPU).fill([(["I would like", " thank you for", " help."], ["to", "your"])])
    assert fills == [["to", "your"]]


def test_a_t5_filler_whose_tokenizer_names_another_end_token_is_given_its_own(tmp_path):
    folder = tiny_helpers.write_t5_filler(tmp_path)
    settings = folder / "tokenizer_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"eos_token": "<s>"}))
    assert MaskFiller(str(folder), torch.device("cpu")).tokenizer.eos_token == "</s>"
