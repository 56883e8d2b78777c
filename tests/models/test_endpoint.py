import base64
import io
import os
import socket
import subprocess
import sys
import threading
import time
import traceback
import wave
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

import lit_mia
from benchmarks.stand_in_api import completion, stand_in_api
from lit_mia.errors import InputError
from lit_mia.models.checkpoints.folders import local_folder
from lit_mia.models.endpoint import Endpoint
from lit_mia.sample import Media, Query
from tests.layouts import write_jsonl


@pytest.fixture
def api(monkeypatch):
    monkeypatch.delenv("LIT_MIA_API_KEY", raising=False)
    with stand_in_api() as server:
        yield server


def asking(*questions):
    return [Query(f"doc-{index}", question, ("the true answer",)) for index, question in enumerate(questions)]


def asked(api):
    return [request["question"] for request in api.requests]


def test_each_distinct_question_is_asked_once_and_never_with_its_answer(api):
    assert Endpoint(api.url, "m").answer(asking("a", "b", "a")) == ["A", "B", "A"]
    assert sorted(asked(api)) == ["a", "b"]
    assert api.requests[0]["body"]["temperature"] == 0
    assert "true answer" not in str([request["body"] for request in api.requests])


def test_media_are_sent_inline_where_their_tags_stand(api, tmp_path):
    Image.new("RGB", (8, 6), "red").save(tmp_path / "page.tif")
    with wave.open(str(tmp_path / "word.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(b"\0\x10" * 4000)
    media = (Media("image", tmp_path / "page.tif"), Media("audio", tmp_path / "word.wav"))
    endpoint = Endpoint(api.url, "m", instruction="Be brief.", concurrency=1)
    endpoint.answer([Query("a", "See <image> hear <audio>", ("x",), media), Query("a", "What?", ("x",), media)])
    tagged, untagged = (request["body"]["messages"][0]["content"] for request in api.requests)
    assert [part.get("text", part["type"]) for part in tagged] == [
        *("See ", "image_url", " hear ", "input_audio", "\nBe brief.")
    ]
    assert [part.get("text", part["type"]) for part in untagged] == ["image_url", "input_audio", "What?\nBe brief."]
    page = Image.open(io.BytesIO(base64.b64decode(tagged[1]["image_url"]["url"].split(",")[1])))
    assert (page.size, page.getpixel((0, 0))) == ((8, 6), (255, 0, 0))
    with wave.open(io.BytesIO(base64.b64decode(tagged[3]["input_audio"]["data"]))) as file:
        assert file.getnframes() / file.getframerate() == pytest.approx(0.5, abs=0.01)


def test_rate_limits_are_retried_up_to_the_limit(api):
    api.reply = lambda _: (429, {}) if len(api.requests) % 3 else completion("yes")
    assert Endpoint(api.url, "m", retries=2).answer(asking("a")) == ["yes"]
    with pytest.raises(InputError, match=r"status 429.*`concurrency`"):
        Endpoint(api.url, "m", retries=1).answer(asking("a"))
    assert len(api.requests) == 5


def test_a_time_out_is_named(api):
    over = threading.Event()
    api.reply = lambda _: over.wait(30) and completion("late")
    with pytest.raises(InputError, match=r"no reply within 0\.2 s"):
        Endpoint(api.url, "m", timeout=0.2, retries=0).answer(asking("a"))
    over.set()


@pytest.mark.parametrize("reply", [completion(""), completion(None), completion(None, "content_filter")])
def test_an_empty_or_refused_answer_is_an_answer(api, reply):
    api.reply = lambda _: reply
    assert Endpoint(api.url, "m").answer(asking("a")) == [""]
    assert len(api.requests) == 1


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((200, {"choices": []}), "no message"),
        ((200, {}), "no message"),
        ((200, None), "no message"),
    ],
)
def test_a_reply_without_an_answer_does_not_pass_for_a_wrong_answer(api, reply, message):
    api.reply = lambda _: reply
    with pytest.raises(InputError, match=message):
        Endpoint(api.url, "m").answer(asking("a"))


def test_replies_in_flight_are_handed_over_before_a_failure_is_raised(api):
    endpoint, failed = Endpoint(api.url, "m", concurrency=3), threading.Event()

    def reply(question):
        if question != "bad":
            return failed.wait(30) and completion(question)
        threading.Timer(0.2, failed.set).start()
        return 403, {}

    api.reply = reply
    answers = []
    with pytest.raises(InputError, match="status 403 for sample doc-1"):
        for _, answer in endpoint.answer_each(asking("a", "bad", "c", "d", "e")):
            answers.append(answer)
    assert {"a", "c"} <= set(answers)
    assert sorted(asked(api)) == sorted([*answers, "bad"])


def test_an_answer_is_handed_over_before_the_next_is_asked_for(api):
    replies = Endpoint(api.url, "m", concurrency=1).answer_each(asking("a", "b"))
    assert next(replies)[1] == "A"
    replies.close()
    assert asked(api) == ["a"]


def test_an_audit_that_fails_half_way_pays_for_no_answer_twice(api, tmp_path, monkeypatch):
    monkeypatch.setenv("LIT_MIA_API_KEY", "made-up-key")
    questions = [f"Question {index}?" for index in range(10)]
    rows = [{"id": text, "questions": [{"question": text, "answers": ["yes"]}]} for text in questions]
    data, out = write_jsonl(tmp_path / "data.jsonl", rows), tmp_path / "out"
    api.reply = lambda question: (403, {}) if question == questions[5] else completion("yes")
    with pytest.raises(InputError, match="status 403"):
        lit_mia.audit(f"{api.url}#m", data, out=out)
    api.reply = lambda _: completion("yes")
    assert "score_ta" in lit_mia.audit(Endpoint(api.url, "m", budget=5, recheck=0), data, out=out)["attacks"]
    assert sorted(asked(api)) == sorted([*questions, questions[5]])
    assert not any(b"made-up-key" in file.read_bytes() for file in out.rglob("*") if file.is_file())


def test_the_budget_is_checked_beforehand_and_held_while_asking(api):
    endpoint, queries = Endpoint(api.url, "m", budget=2), asking("a", "b", "c")
    assert endpoint.problems(queries[:2]) == []
    assert "3 questions are still to ask, and the budget allows 2" in endpoint.problems(queries)[0]
    answers = {}
    with pytest.raises(InputError, match="budget of 2 questions is spent"):
        answers.update(endpoint.answer_each(queries))
    assert sorted(answers.values()) == ["A", "B"]
    assert len(api.requests) == 2


def test_only_the_named_key_is_sent_and_it_is_never_shown(api, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "made-up-for-openai")
    Endpoint(api.url, "m").answer(asking("a"))
    assert "made-up" not in str(api.requests[0]["headers"])

    endpoint, key = Endpoint(api.url, "m", key_variable="TEST_KEY"), "made-up-key"
    assert "is not set" in endpoint.problems([])[0]
    monkeypatch.setenv("TEST_KEY", key)
    api.reply = lambda _: (401, {"error": {"message": f"{key} is wrong"}})
    with pytest.raises(InputError, match="status 401") as raised:
        endpoint.answer(asking("a"))
    assert api.requests[1]["headers"]["Authorization"] == f"Bearer {key}"
    assert key not in repr(endpoint) + "".join(traceback.format_exception(raised.value))


def test_bad_settings_and_video_are_refused(api):
    with pytest.raises(InputError, match=r"(?s)no password.*`concurrency`") as raised:
        Endpoint(api.url.replace("//", "//user:made-up@"), "m", concurrency=0)
    assert "made-up" not in str(raised.value)
    clip = Query("a", "What?", ("x",), (Media("video", Path("a.mp4")),))
    assert "no video" in Endpoint(api.url, "m").problems([clip])[0]


def test_the_model_may_be_named_in_the_url(api):
    assert Endpoint(f"{api.url}#org/name").answer(asking("a")) == ["A"]
    assert api.requests[0]["body"]["model"] == "org/name"
    with pytest.raises(InputError, match="URL#NAME"):
        Endpoint(api.url)


def test_only_what_changes_an_answer_changes_the_fingerprint(api):
    endpoint = Endpoint(api.url, "m")
    assert replace(endpoint, url=api.url + "/", budget=1, retries=0, concurrency=9).fingerprint == endpoint.fingerprint
    changes = [{}, {"model": "n"}, {"instruction": "Be brief."}, {"max_answer_tokens": 8}]
    assert len({replace(endpoint, **change).fingerprint for change in changes}) == 4


@pytest.fixture
def served(tmp_path):
    """SmolVLM under `transformers serve`, told not to cut pages into tiles, which would take 15 times as long."""
    from transformers import AutoProcessor

    source, folder = local_folder("HuggingFaceTB/SmolVLM-256M-Instruct"), tmp_path / "model"
    AutoProcessor.from_pretrained(source, do_image_splitting=False).save_pretrained(folder)
    for name in ("config.json", "generation_config.json", "model.safetensors"):
        (folder / name).symlink_to((source / name).resolve())
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", folder, "--device", "cpu", "--dtype", "float32"]
    log = tmp_path / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)],
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
        )
    try:
        deadline = time.monotonic() + 300
        while "Uvicorn running" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield Endpoint(f"http://127.0.0.1:{port}/v1", str(folder), max_answer_tokens=8, concurrency=1, retries=0)
    finally:
        server.kill()
        server.wait()


@pytest.mark.hub
def test_a_real_server_sees_each_image(served, tmp_path):
    queries = []
    for colour in ("red", "blue"):
        Image.new("RGB", (64, 64), colour).save(tmp_path / f"{colour}.png")
        page = (Media("image", tmp_path / f"{colour}.png"),)
        queries.append(Query(colour, "What color is this image? Answer in one word.", (colour,), page))
    red, blue = served.answer(queries)
    assert "red" in red.lower()
    assert "blue" in blue.lower()
