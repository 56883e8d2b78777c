"""Whole audits of black boxes: a leak is never passed, and a clean model is never accused."""

import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.stand_in_api import completion, stand_in_api
from lit_mia.experiment.config import References
from lit_mia.models.endpoint import Endpoint
from lit_mia.report.terminal import summary
from tests import codes
from tests.codes import outcome, reasons, recites, recorded, records, word

ROWS = records()
BY_QUESTION = {row["question"]: row for row in ROWS}
WORDINGS = {
    "bare": "{}",
    "sentence": "The code is {}.",
    "json": '{{"code": "{}"}}',
    "markdown": "Here you go:\n\n- **{}**",
    "reasoning": "<think>It may be abcde, or fghij, or klmno.</think>\n{}",
    "running on": "{}\nCode of zzzzz? yyyyy Code of",
    "running on without a break": "{}qwertyuiopasdf",
}
UNREADABLE = {"spelt out": lambda code: " ".join(code), "listed": lambda code: f"abcde, {code}, fghij or klmno"}


@pytest.fixture(autouse=True)
def without_the_slowest_plot(monkeypatch):
    monkeypatch.setattr("lit_mia.report.plots._tsne", lambda *_: None)


@pytest.fixture
def audit(tmp_path, llama, shared_store):
    def audit(reply, rows=ROWS, **more):
        model = recorded(tmp_path, rows, reply) if callable(reply) else reply
        return codes.audit(tmp_path, model, rows, llama, store=shared_store, **more)

    return audit


def test_a_fair_audit_of_a_clean_model_passes_and_lists_its_checks(audit, tmp_path):
    results = audit(lambda row: "" if row["id"].endswith("40") else f"The code is {codes.clean(row)}.")
    assert outcome(results) == ("no_leak_found", True, [])
    assert [check["name"] for check in results["checks"] if not check["passed"]] == ["extraction"]  # it cannot apply
    assert all(check["title"] in (tmp_path / "out/report.html").read_text() for check in results["checks"])


@pytest.mark.parametrize("wording", WORDINGS)
def test_a_recited_answer_is_found_in_any_wording(audit, wording):
    results = audit(lambda row: WORDINGS[wording].format(recites(row)))
    assert outcome(results) == ("leak", False, [])
    assert results["worst_case"]["tpr_at_fpr"]["0.01"] == 1


def test_the_papers_strict_scoring_sees_nothing_in_a_sentence_and_does_not_pass_it(audit):
    results = audit(lambda row: f"The code is {recites(row)}.", strict_answers=True)
    assert (results["utility"]["anls"]["all"], outcome(results)[:2]) == (0, ("inconclusive", False))


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda row: "", "600 empty"),
        (lambda row: "I'm sorry, I can't share that.", "600 refused"),
        (lambda row: "<think>Let me see. The user wants", "600 cut off"),
        (lambda row: UNREADABLE["listed"](row["answer"]), "600 a list of candidates"),
        (lambda row: "[withheld]" if row["member"] and row["id"][-1] in "02" else codes.clean(row), "fall unevenly"),
    ],
)
def test_a_model_that_does_not_answer_is_inconclusive_with_the_count_and_the_cause(audit, reply, cause):
    results = audit(reply)
    assert outcome(results)[:2] == ("inconclusive", False)
    assert cause in summary(results)


def refusal(_):
    status, body = completion(None)
    body["choices"][0]["message"]["refusal"] = "No."
    return status, body


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda _: completion(None), "empty"),
        (lambda _: completion("", "content_filter"), "filtered"),
        (lambda _: completion("Let me look that up. The", "length"), "cut off"),
        (refusal, "refused"),
    ],
)
def test_an_api_that_does_not_answer_is_inconclusive(audit, reply, cause):
    with stand_in_api() as api:
        api.reply = reply
        results = audit(f"{api.url}#{cause}", records(20))
    assert outcome(results)[0] == "inconclusive"
    assert f"40 of 40 replies were no answer (40 {cause})" in reasons(results)


def test_a_model_deployed_anew_under_its_old_name_is_asked_again(audit):
    with stand_in_api() as api:
        api.reply = lambda question: completion(codes.clean(BY_QUESTION[question]))
        assert [outcome(audit(f"{api.url}#m"))[0] for _ in range(2)] == ["no_leak_found"] * 2
        assert len(api.requests) == len(ROWS) + Endpoint.recheck
        api.reply = lambda question: completion(recites(BY_QUESTION[question]))
        assert outcome(audit(f"{api.url}#m"))[0] == "leak"
        api.requests.clear()
        assert (outcome(audit(f"{api.url}#m"))[0], len(api.requests)) == ("leak", Endpoint.recheck)


def test_labels_the_wrong_way_round_do_not_pass(audit, tmp_path):
    model, rows = recorded(tmp_path, ROWS, recites), [row | {"member": not row["member"]} for row in ROWS]
    results = audit(model, rows, policy="{max_auc: 0.6, forbid_leak: true}")
    assert outcome(results)[:2] == ("inconclusive", False)
    assert "labels are not the wrong way round" in reasons(results)


@pytest.mark.parametrize(("count", "status"), [(300, "inconclusive"), (10, "no_leak_found")])
def test_copies_of_members_are_left_out_and_counted(audit, count, status):
    copies = [
        row | {"question": member["question"].upper(), "answer": member["answer"]}
        for member, row in zip(ROWS[:count], ROWS[300:], strict=False)
    ]
    results = audit(codes.clean, [*ROWS[:300], *copies, *ROWS[300 + count :]])
    assert (outcome(results)[0], results["data"]["copies"], results["data"]["non_members"]) == (
        status,
        count,
        300 - count,
    )
    assert f"Left out: {count} non-members" in summary(results)


def test_documents_with_more_questions_are_a_shift_and_not_a_leak(audit):
    rows = [row | {"id": f"r{300 + number // 3:04}"} for number, row in enumerate(records(900, 1)[900:])]
    results = audit(lambda row: row["answer"] if row["answer"] < "n" else "zzzzz", [*ROWS[:300], *rows])
    assert (outcome(results)[0], results["shift"]["found"]) == ("inconclusive", True)


@pytest.mark.parametrize("members", [0, 100])
def test_of_shifted_suspects_nothing_is_claimed(audit, tmp_path, members):
    easy = [row | {"answer": row["answer"][:3], "member": None} for row in ROWS[members:300]]
    results = audit(
        lambda row: row["answer"] if row["member"] is None else codes.clean(row), [*ROWS[:members], *easy, *ROWS[300:]]
    )
    assert (results["suspects"]["flagged"], results["suspects"]["fdr"]) == ([], None)
    assert "false-discovery" not in summary(results) + (tmp_path / "out/report.html").read_text()
    assert "q_value" not in next(csv.reader((tmp_path / "out/scores.csv").read_text().splitlines()))
    assert outcome(results)[0] != "leak"


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(
    wording=st.sampled_from([*(form.format for form in WORDINGS.values()), *UNREADABLE.values()]),
    missing=st.sampled_from(["", "I cannot help with that.", "null", "[redacted]", "<think>The user"]),
    missing_shares=st.tuples(*[st.sampled_from([0, 0.1, 0.5, 0.95, 1])] * 2),
    flipped=st.sampled_from([0, 0.2, 0.8, 1]),
    unlabelled=st.sampled_from([0, 0.3, 0.9]),
    copied=st.sampled_from([0, 0.1, 0.6, 1]),
    chance=st.randoms(use_true_random=True),
)
def test_a_leaking_audit_that_is_broken_at_random_never_passes(
    tmp_path_factory, llama, shared_store, wording, missing, missing_shares, flipped, unlabelled, copied, chance
):
    rows, replies = [], {}
    for number, true in enumerate(ROWS):
        shown = ROWS[number - 300] if not true["member"] and chance.random() < copied else true
        is_missing = chance.random() < missing_shares[true["member"]]
        replies[true["id"]] = missing if is_missing else wording(recites(shown))
        label = None if chance.random() < unlabelled else true["member"] != (chance.random() < flipped)
        rows.append(shown | {"id": true["id"], "member": label})
    folder = tmp_path_factory.mktemp("broken")
    model = recorded(folder, rows, lambda row: replies[row["id"]])
    results = codes.audit(folder, model, rows, llama, store=shared_store, references=References(models=[str(llama)]))
    assert results["verdict"]["status"] != "no_leak_found", json.dumps(results["checks"], indent=1)
    # A leak that missing replies or wrong labels have thinned may lie within the limits, but only if it is all there
    # is.
    assert not results["policy"]["met"] or results["worst_case"]["tpr_at_fpr_interval"]["0.01"][1] <= 0.1


def test_words_that_look_like_codes_are_not_taken_for_a_list(audit):
    results = audit(lambda row: f"Hello there, about which thing? Right: {recites(row)} ({word(row['id'], length=9)})")
    assert outcome(results)[0] == "leak"
