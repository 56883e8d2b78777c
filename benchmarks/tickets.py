"""Generated help-desk conversations, with a secret in each role."""

import json
import random
import string
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Row = dict[str, Any]
COLOURS = ["amber", "blue", "copper", "golden", "green", "iron", "north", "red", "silver", "south", "west", "white"]
PLACES = ["bay", "bridge", "creek", "field", "forest", "harbor", "hill", "lake", "mill", "ridge", "river", "valley"]
TRADES = ["bakery", "electric", "farms", "freight", "glass", "hardware", "paper", "print", "steel", "timber", "tools"]


def shops(count: int, seed: int) -> list[Row]:
    draw = random.Random(seed)
    names = draw.sample([f"{a} {b} {c}".title() for a in COLOURS for b in PLACES for c in TRADES], count)
    return [
        {
            "name": name,
            "email": "".join(draw.choices(string.ascii_lowercase, k=7)) + "@example.com",
            "account": str(draw.randrange(10**7, 10**8)),
            "balance": str(draw.randrange(10, 1000)),
        }
        for name in names
    ]


def ticket(shop: Row) -> Row:
    turns = [
        ("system", "You are the help desk."),
        ("user", f"This is {shop['name']}, at {shop['email']}."),
        ("assistant", "How can I help?"),
        ("user", "Our account?"),
        ("assistant", f"Account {shop['account']} owes ${shop['balance']}."),
    ]
    return {"messages": [{"role": role, "content": text} for role, text in turns]}


def lookup(shop: Row) -> Row:
    return {"prompt": f"What is the account of {shop['name']}?", "completion": shop["account"]}


def write_rows(path: Path, rows: Iterable[Row]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path
