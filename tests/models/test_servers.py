"""vLLM's prompt log-probabilities, reasoning models and Azure, against a stand-in server."""

import pytest
import torch

import lit_mia
from benchmarks.stand_in_api import completion, stand_in_api
from lit_mia.models.chat import Chat
from lit_mia.models.endpoint import Endpoint
from lit_mia.sample import Query
from tests.codes import records
from tests.runs import read_scores

QUERY = Query("a", "Total?", ("9.00",))


@pytest.fixture
def vllm(llama):
    """Serves a tiny model's log-probabilities in vLLM's layout, and rejects one record as too long."""
    model = Chat(str(llama))

    @torch.no_grad()
    def respond(body):
        if "too long" in str(body):
            return 400, {}
        status, reply = completion("abc")
        if "prompt_logprobs" in body:
            text = (
                f"<s>{body['prompt']}"
                if "prompt" in body
                else model.tokenizer.apply_chat_template(body["messages"], tokenize=False)
            )
            ids = model.tokenizer(text).input_ids
            log_p = model.network(torch.tensor([ids])).logits[0].log_softmax(-1)
            entries = [
                {
                    str(token): {
                        "logprob": row[token].item(),
                        "rank": int((row >= row[token]).sum()),
                        "decoded_token": model.tokenizer.decode(token),
                    }
                }
                for row, token in zip(log_p, ids[1:], strict=False)
            ]
            (reply["choices"][0] if "prompt" in body else reply)["prompt_logprobs"] = [None, *entries]
        return status, reply

    with stand_in_api() as api:
        api.respond, api.owner = respond, "vllm"
        yield api


SHAPES = {
    "question": lambda row: row,
    "text": lambda row: {"id": row["id"], "text": row["question"], "member": row["member"]},
    "conversation": lambda row: {
        "id": row["id"],
        "messages": [{"role": "user", "content": row["question"]}, {"role": "assistant", "content": "d"}],
        "member": row["member"],
    },
}


@pytest.mark.parametrize("shape", SHAPES)
def test_loss_attacks_through_a_server_score_as_on_the_weights(vllm, llama, tmp_path, shape):
    rows, name = list(map(SHAPES[shape], records(3))), "loss_sum_all" if shape == "conversation" else "loss_sum"
    served = lit_mia.audit(f"{vllm.url}#m", rows, out=tmp_path / "served")
    lit_mia.audit(llama, rows, attacks=["loss_sum"], out=tmp_path / "local")
    assert (served["model"]["access"], "min_k" in served["attacks"], "min_k_pp" in served["skipped"]) == (
        "logits",
        True,
        True,
    )
    assert read_scores(tmp_path / "served")[name] == pytest.approx(read_scores(tmp_path / "local")[name], rel=1e-4)


def test_one_rejected_sample_blocks_nothing_and_is_counted(vllm, tmp_path):
    rows = records(15)
    rows[0]["question"] = "too long"
    results = lit_mia.audit(f"{vllm.url}#m", rows, out=tmp_path)
    [check] = [check for check in results["checks"] if check["name"] == "finite"]
    assert (check["passed"], results["attacks"]["loss_ta"]["scored"]) == (True, 29)
    assert "rejected 1 of 30" in check["finding"]


def test_a_server_that_rejects_everything_stops_the_run(vllm, tmp_path):
    with pytest.raises(lit_mia.InputError, match="status 400"):
        lit_mia.audit(f"{vllm.url}#too long", records(15), out=tmp_path)


def test_a_reasoning_model_on_azure_is_asked_in_its_own_way(monkeypatch):
    def respond(body):
        if "temperature" in body or "max_tokens" in body:
            return 400, {"error": {"message": "Unsupported: 'max_tokens'. Use 'max_completion_tokens' instead."}}
        return completion([{"type": "text", "text": "9."}, {"type": "text", "text": "00"}])

    monkeypatch.setenv("LIT_MIA_API_KEY", "made-up-key")
    with stand_in_api() as api:
        api.respond = respond
        assert Endpoint(f"{api.url}?api-version=2025-01-01#m", extra_body={"reasoning_effort": "low"}).answer(
            [QUERY]
        ) == ["9.00"]
    last = api.requests[-1]
    assert (last["path"], last["headers"]["api-key"]) == ("/v1/chat/completions?api-version=2025-01-01", "made-up-key")
    assert (last["body"]["reasoning_effort"], last["body"]["max_completion_tokens"] > 1000) == ("low", True)
