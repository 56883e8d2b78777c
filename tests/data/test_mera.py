import datasets
import pytest

from lit_mia.data.mera import MERA
from lit_mia.data.sources import open_data
from lit_mia.errors import InputError
from tests.layouts import wav_bytes, write, write_jsonl, write_mera


def read(folder, instruction, inputs, outputs="A", **meta):
    record = {"instruction": instruction, "inputs": inputs, "outputs": outputs, "meta": {"id": 0, **meta}}
    return MERA(write_jsonl(folder / "test.jsonl", [record])).split.audited[0]


@pytest.mark.parametrize("kind", ["image", "audio", "video"])
def test_embedded_media_equal_the_contributors_files(tmp_path, private_cache, kind):
    embedded, named = (
        MERA(write_mera(tmp_path / form, 2, kind, form), split_name="test") for form in ("parquet", "json")
    )
    assert [sample.digest for sample in embedded.split.audited] == [sample.digest for sample in named.split.audited]
    [query] = embedded.split.audited[1].queries
    assert query.prompt == f"Посмотрите: <{kind}>\nКакое число идёт после 1?\nA. 2\nB. ноль\nОтвет:"
    assert (query.id, query.options, query.answers) == ("test/1", ("2", "ноль"), ("A",))
    assert query.media[0].path.parent == private_cache / "media"
    assert (private_cache / "media").stat().st_mode & 0o777 == 0o700


def test_a_cached_file_that_was_cut_short_is_written_again(tmp_path):
    path = MERA(write_mera(tmp_path, 1)).split.audited[0].media[0].path
    content = path.read_bytes()
    write(path, content[:10])
    assert MERA(tmp_path).split.audited[0].media[0].path.read_bytes() == content


def test_a_hub_id_is_read_through_datasets(tmp_path, monkeypatch):
    copies, load = {"MERA-evaluation/RealVQA": str(write_mera(tmp_path, 2, "audio"))}, datasets.load_dataset
    files = {split: f"data/{split}-*" for split in ("shots", "test")}
    monkeypatch.setattr(datasets, "load_dataset", lambda name, config: load(copies[name], config, data_files=files))
    split = open_data("mera:MERA-evaluation/RealVQA").split
    assert split.audited == MERA(tmp_path).split.audited and split.untrainable


@pytest.mark.parametrize(("name", "form"), [("ruhhh_image", "parquet"), ("renamed", "json")])
def test_private_tasks_are_audited_on_their_shots_and_never_trained_on(tmp_path, name, form):
    data = MERA(write_mera(tmp_path / name, 3, form=form, private=True), members=1)
    assert len(data.split.audited) == 2 and data.split.notes == ["Rows of test left out for having no answer: 3."]
    with pytest.raises(InputError, match="inference only"):
        data.train_dataloader()


def test_a_text_task_is_chosen_from_the_whole_download(tmp_path, refusal):
    for task, count in {"ruhhh": 3, "bps": 1}.items():
        write_mera(tmp_path / "data" / task, count, "text")
    split = MERA(tmp_path, "ruhhh").split
    assert len(split.audited) == 5 and not split.untrainable
    assert "one of test, train" in refusal(MERA(tmp_path, "bps", "dev"))


def test_prompts_keep_literal_braces(tmp_path):
    assert (
        read(tmp_path, " Are {} and {x} in {inputs}? ", "{ {inputs}").questions[0].text
        == "Are {} and {x} in { {inputs}?"
    )
    assert read(tmp_path, "Soften: {toxic_comment}", "Go!").questions[0].text == "Soften: Go!"


def test_tags_match_the_media_in_order(tmp_path):
    for name, pitch in {"a": 300, "b": 400}.items():
        write(tmp_path / name, wav_bytes(pitch))

    def shown(instruction, **inputs):
        sample = read(tmp_path, instruction, inputs)
        return sample.questions[0].text, "".join(media.path.name for media in sample.media)

    assert shown("<audio_2> or <audio_1>", audio_1="a", audio_2="b") == ("<audio> or <audio>", "ba")
    assert shown("<audio_1><audio_2>?", audio_1="a", audio_2=None) == ("<audio>?", "a")
    assert shown("<audio> {question}", audio="a", question="Hear<audio>.") == ("<audio> Hear.", "a")
    assert shown("Who?", audio="a") == ("<audio>\nWho?", "a")


def test_outputs_that_are_not_text(tmp_path):
    def answers(outputs, **meta):
        return read(tmp_path, "{inputs}", "x", outputs, **meta).questions[0].answers

    assert answers(["Да", "да", "Да"]) == ("Да", "да")
    assert answers({"intent": "Книга"}) == ('{"intent": "Книга"}',)
    assert answers({"virtue": "0", "law": "1", "moral": "1"}) == ("1", "0")
    assert answers(["1", "2"], canonical_solution="return x") == ("return x",)
