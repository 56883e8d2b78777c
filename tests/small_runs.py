"""Tiny models and small files that stand in for those that the shipped configs name."""

import re
from functools import cache, partial
from pathlib import Path

import yaml

from lit_mia.experiment import loading
from tests import layouts, tiny_chat, tiny_documents, tiny_helpers, tiny_vt5

STAND_INS = {
    r"vt5": tiny_vt5.write_vt5,
    r"/t5-": lambda folder: tiny_vt5.write_parts(folder)[0],
    r"dinov2|/dit-": lambda folder: tiny_vt5.write_parts(folder)[1],
    r"donut-base$": partial(tiny_documents.write_donut, task_tokens=()),
    r"donut": tiny_documents.write_donut,
    r"pix2struct": tiny_documents.write_pix2struct,
    r"SmolVLM": tiny_chat.write_smolvlm,
    r"Qwen2(\.5)?-VL": tiny_chat.write_qwen2_5_vl,
    r"Qwen2-Audio": tiny_chat.write_qwen2_audio,
    r"LLaVA-NeXT-Video": partial(tiny_chat.write_llava_next, video=True),
    r"llava-next": tiny_chat.write_llava_next,
    r"gemma-3": tiny_chat.write_gemma3,
    r"FRED-T5": tiny_helpers.write_t5_filler,
    r"roberta": tiny_helpers.write_masked_filler,
    r"e5-|MiniLM": tiny_helpers.write_text_encoder,
    r"Mistral|SmolLM": tiny_chat.write_causal,
}
"""For each model's name, the first pattern that is found in it gives the writer of a tiny one."""


def write_own_file(folder, count):
    rows = [{"id": f"item-{index}", "text": f"Event number {index}.", "member": False} for index in range(count)]
    return layouts.write_jsonl(folder / "items.jsonl", rows)


LAYOUTS = {
    r"sroie": layouts.write_sroie,
    r"docvqa": layouts.write_docvqa,
    r"pfl": layouts.write_pfl,
    r"ruCommonVQA": partial(layouts.write_mera, kind="image"),
    r"ruEnvAQA": partial(layouts.write_mera, kind="audio"),
    r"VideoQA": partial(layouts.write_mera, kind="video"),
    r"ScienceQA": partial(layouts.write_table, like="scienceqa"),
    r"MMStar": partial(layouts.write_table, like="mmstar", split="val"),
    r"COCO": partial(layouts.write_table, like="coco", split="val"),
    r"\.jsonl$": write_own_file,
}
SMALL_COUNTS = {"members": 4, "non_members": 4, "validation": 2, "spare": 20, "unaudited_members": 2, "count": 16}


def finder(tmp_path_factory):
    """A function that gives the path of a small stand-in for a named model or dataset."""

    @cache
    def written(write, *arguments):
        return Path(write(tmp_path_factory.mktemp("small"), *arguments))

    def find(name, writers, *arguments):
        matching = [write for pattern, write in writers.items() if re.search(pattern, name)]
        assert matching, f"{name} has no stand-in here"
        return written(matching[0], *arguments)

    return find


def shrunk(settings, small):
    """What a config must change to read small files: paths, counts, and a private batch that they can fill."""
    changes = {}
    if "data" in settings:
        given = settings["data"]["init_args"]
        own = {name: min(count, given[name]) for name, count in SMALL_COUNTS.items() if given.get(name)}
        if "path" in given:
            own["path"] = str(small(given["path"], LAYOUTS, 32))
        changes["data"] = {"init_args": own | ({"config": None} if "config" in given else {})}
    if "data" in (settings.get("detector") or {}):
        changes["detector"] = shrunk(settings["detector"], small)
    if (settings.get("train") or {}).get("privacy"):
        changes["train"] = {"batch_size": 2}
    return changes


def use_stand_ins(small, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("lit_mia.models.checkpoints.folders._from_hub", lambda name: small(name, STAND_INS))


def write_shrunk(config, small, folder):
    """Write a config that extends a shipped one to run from `folder`. Returns its name and its variants."""
    settings = loading._read(config)
    variants = {name: loading._merged(settings, own) for name, own in settings.pop("variants", {}).items()}
    changes = (
        {"variants": {n: shrunk(own, small) for n, own in variants.items()}} if variants else shrunk(settings, small)
    )
    (folder / "small.yaml").write_text(yaml.safe_dump({"extends": str(config), **changes}))
    trained = folder / ("runs/sroie/target" if config.stem == "sroie-black-box" else "checkpoints/pfl-vt5")
    if not trained.exists():
        trained.parent.mkdir(parents=True, exist_ok=True)
        trained.symlink_to(small("vt5", STAND_INS))
    return "small.yaml", variants
