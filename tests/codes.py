"""Records that can only be memorised, and black boxes that answer them."""

import json
import random
import string

import lit_mia
from lit_mia.models.chat import Chat
from lit_mia.training.recipe import Recipe
from tests.layouts import write_jsonl

POLICY = "max_tpr_at_fpr: {0.01: 0.10}"
QUICK = Recipe(epochs=1, rate=1e-2, batch_size=64)


def word(*seed, letters=string.ascii_lowercase, length=5):
    return "".join(random.Random(str(seed)).choices(letters, k=length))


def records(count=300, seed=0):
    return [
        {
            "id": f"r{row:04}",
            "question": f"Code of {word(seed, row)}?",
            "answer": word(row, seed, 1),
            "member": row < count,
        }
        for row in range(2 * count)
    ]


def recites(row):
    return row["answer"] if row["member"] else word("guess", row["id"])


def clean(row):
    """Right on half of each side."""
    return row["answer"] if int(row["id"][1:]) % 2 else word("guess", row["id"])


def audit(folder, model, rows, base, **settings):
    from lit_mia.experiment.config import References

    folder.mkdir(exist_ok=True)
    (folder / "policy.yaml").write_text(settings.pop("policy", POLICY))
    usual = {"references": References(recipe=QUICK), "policy": folder / "policy.yaml", "out": folder / "out"}
    base = base and Chat(str(base), max_answer_tokens=12)
    return lit_mia.audit(model, write_jsonl(folder / "data.jsonl", rows), base=base, **usual | settings)


def recorded(folder, rows, reply):
    folder.mkdir(exist_ok=True)
    lines = [json.dumps({"id": row["id"], "question": row["question"], "answer": reply(row)}) for row in rows]
    (folder / "answers.jsonl").write_text("\n".join(lines))
    return folder / "answers.jsonl"


def outcome(results):
    failed = [check["name"] for check in results["checks"] if check["passed"] is False]
    return results["verdict"]["status"], results["policy"]["met"], failed


def reasons(results):
    return " ".join(results["verdict"]["reasons"])
