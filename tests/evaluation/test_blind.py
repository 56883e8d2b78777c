import wave
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image

from lit_mia.data.copies import copy_groups
from lit_mia.evaluation import blind
from lit_mia.evaluation.blind import blind_scores
from lit_mia.evaluation.findings import Findings
from lit_mia.evaluation.results import evaluate
from lit_mia.sample import Media, Question, Sample
from lit_mia.store import Store

COUNT = 40
MEMBERSHIP = {f"{row:02}": row % 2 == 0 for row in range(COUNT)}


def words(seed):
    return " ".join(np.random.default_rng(seed).integers(300, size=15).astype(str))


def texts(text_of):
    return [Sample(name, (Question("", (text_of(int(name)),)),)) for name in MEMBERSHIP]


def scored(samples, folder, membership=MEMBERSHIP, by_group=False):
    findings = Findings(samples, membership, {}, by_group=by_group, copy_groups=copy_groups(samples))
    return blind_scores(samples, findings.tested, Store(folder))


def shift(samples, scores, membership=MEMBERSHIP):
    return evaluate(Findings(samples, membership, {"blind": scores}))["shift"]


def picture(random, member):
    return random.integers(0, 160 if member else 255, (32, 48, 3), np.uint8)


def write_image(path, random, member):
    Image.fromarray(picture(random, member)).save(path, "png")


def write_audio(path, random, member):
    tone = np.sin(np.arange(random.integers(100, 3000)) * random.uniform(*((0.1, 0.2) if member else (0.6, 0.9))))
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes((9000 * tone).astype("<i2").tobytes())


def write_video(path, random, member):
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", rate=5, width=48, height=32)
        frames = [av.VideoFrame.from_ndarray(picture(random, member)) for _ in range(2)]
        for frame in [*frames, None]:
            container.mux(stream.encode(frame))


def with_media(folder, kind, write, suffix):
    samples = []
    for row, sample in enumerate(texts(words)):
        path = folder / f"{sample.id}.{suffix}"
        write(path, np.random.default_rng(row), MEMBERSHIP[sample.id])
        samples.append(replace(sample, media=(Media(kind, path),)))
    return samples


SHIFTED = texts(lambda row: f"{words(row)} {'in 2024' if row % 2 else 'of 1895'}")


def test_a_shift_in_the_text_is_found_in_any_order_of_rows(tmp_path):
    scores = scored(SHIFTED, tmp_path / "a")
    assert shift(SHIFTED, scores)["found"]
    assert scored(SHIFTED[::-1], tmp_path / "b").values[::-1].tolist() == scores.values.tolist()


@pytest.mark.parametrize(
    ("kind", "write", "suffix"),
    [("image", write_image, "png"), ("audio", write_audio, "wav"), ("video", write_video, "mkv")],
)
def test_a_shift_in_media_is_found_beside_text_that_has_none(tmp_path, kind, write, suffix):
    samples = with_media(tmp_path, kind, write, suffix)
    samples[0] = replace(samples[0], media=())
    scores = scored(samples, tmp_path / "store")
    assert shift(samples, scores)["auc"] > 0.9
    assert scores.details["modalities"][kind] > 0.9 > 0.75 > scores.details["modalities"]["text"]


def test_features_are_kept_for_other_labels_and_scores_for_the_same(tmp_path, monkeypatch):
    samples = with_media(tmp_path, "image", write_image, "png")
    first = scored(samples, tmp_path / "store")
    monkeypatch.delattr("lit_mia.signals.blind.load_image")
    flipped = scored(samples, tmp_path / "store", {name: not member for name, member in MEMBERSHIP.items()})
    assert np.corrcoef(first.values, flipped.values)[0, 1] < -0.99
    monkeypatch.delattr(blind, "featurisers")
    assert scored(samples, tmp_path / "store").values.tolist() == first.values.tolist()


def test_copies_do_not_give_each_other_away(tmp_path):
    samples = texts(lambda row: words(row % 20))
    assert not shift(samples, scored(samples, tmp_path))["found"]


def test_groups_are_held_out_whole_only_where_membership_goes_by_them(tmp_path):
    samples = texts(lambda row: f"{words(row % 10)} {row}")
    samples = [replace(sample, group=str(int(sample.id) % 10)) for sample in samples]
    assert shift(samples, scored(samples, tmp_path))["found"]
    assert not shift(samples, scored(samples, tmp_path, by_group=True))["found"]


def test_without_known_members_the_suspects_are_compared(tmp_path):
    known = {name: False for name, member in MEMBERSHIP.items() if not member}
    assert shift(SHIFTED, scored(SHIFTED, tmp_path, known), known)["found"]


def test_unlabelled_samples_and_those_past_the_cap_get_no_score(tmp_path, monkeypatch):
    assert (
        np.isnan(scored(SHIFTED, tmp_path, dict(list(MEMBERSHIP.items())[:30])).values).tolist() == [0] * 30 + [1] * 10
    )
    monkeypatch.setattr(blind, "MOST_PER_CLASS", 8)
    assert np.isfinite(scored(SHIFTED, tmp_path).values).sum() == 16


@pytest.mark.parametrize("labelled", [0, 1, 9])
def test_too_few_labels_give_nothing(tmp_path, labelled):
    assert scored(SHIFTED, tmp_path, dict(list(MEMBERSHIP.items())[:labelled])) is None


def test_data_with_no_word_in_common_is_at_chance(tmp_path):
    samples = texts(lambda row: f"{row:06b}".replace("0", "?").replace("1", "!"))
    assert shift(samples, scored(samples, tmp_path))["auc"] == 0.5


@pytest.mark.parametrize("lengths", [([6], [8]), ([7], [4, 10])], ids=["in size", "in spread"])
def test_a_shift_in_the_answers_lengths_is_found(tmp_path, lengths):
    samples = texts(lambda row: f"{row:02}".ljust(lengths[row % 2][row // 2 % len(lengths[row % 2])], "x"))
    assert shift(samples, scored(samples, tmp_path))["found"]
