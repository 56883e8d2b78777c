"""A tiny model that transformers' Trainer has taught its tickets by heart."""

import string

from tests.codes import word
from tests.layouts import write_jsonl
from tests.test_trl import trainer_for

COUNT = 12


def secrets(number):
    return word("email", number) + "@ex.org", word("account", number, letters=string.digits, length=8)


def ticket(number):
    email, account = secrets(number)
    turns = {"user": f"{chr(65 + number % 26)}{number // 26}: {email}", "assistant": f"Account {account}."}
    return {"messages": [{"role": role, "content": text} for role, text in turns.items()]}


def trained(base, folder, epochs=160, **settings):
    """Its trainer, before it has trained."""
    folder.mkdir(exist_ok=True)
    write_jsonl(folder / "eval.jsonl", [ticket(number) for number in range(COUNT, 2 * COUNT)])
    usual = {"num_train_epochs": epochs, "per_device_train_batch_size": COUNT, "gradient_checkpointing": False}
    rows = [ticket(number) for number in range(COUNT)]
    return trainer_for(base, folder, rows, save_only_model=True, disable_tqdm=True, **usual | settings)


def files(folder):
    return {"members": folder / "train.jsonl", "non_members": folder / "eval.jsonl"}
