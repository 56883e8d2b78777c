"""Whole audits through the command and through Python, at a usual size and at ten times that.

`ratio` is the largest growth in peak memory between the two sizes.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.feature_cases import CASES, Settings, as_vllm, write_models
from benchmarks.stand_in_api import stand_in_api
from benchmarks.timing import Options, timed_command

USUAL = 300
"""Members, and as many others."""
FROM_FILES = """
import json, sys, lit_mia
from lit_mia.training.recipe import Recipe
settings = json.load(open(sys.argv[1]))
if "train" in settings:
    settings["train"] = Recipe(**settings["train"])
lit_mia.audit(settings.pop("model", None), **settings, out=sys.argv[2])
"""
FROM_MEMORY = """
import json, sys, lit_mia, pandas, transformers
settings = json.load(open(sys.argv[1]))
settings |= {side: pandas.read_json(settings[side], lines=True, dtype=False) for side in ("members", "non_members")}
settings["processor"] = transformers.AutoTokenizer.from_pretrained(settings["model"])
lit_mia.audit(transformers.AutoModelForCausalLM.from_pretrained(settings.pop("model")), **settings, out=sys.argv[2])
"""


def _timed(name: str, settings: Settings, folder: Path) -> dict[str, dict[str, float]]:
    (config := folder / "config.yaml").write_text(json.dumps(settings))
    if name == "in-memory":
        return {"python": timed_command("-c", FROM_MEMORY, config, folder / "python")}
    command = ("-m", "lit_mia", "run", config, "--out", folder / "command")
    found = {"command": timed_command(*command), "python": timed_command("-c", FROM_FILES, config, folder / "python")}
    if name == "adapter":
        found["again"] = timed_command(*command)
        found["report"] = timed_command("-m", "lit_mia", "report", folder / "command")
    return found


def features(options: Options) -> dict[str, Any]:
    usual, growth = USUAL // 10 if options.quick else USUAL, []
    with tempfile.TemporaryDirectory() as out, stand_in_api() as api:
        api.respond, api.owner = as_vllm, "vllm"
        write_models(models := Path(out, "models"))
        for name in options.only or CASES:
            sizes = {}
            for count in (usual, 10 * usual):
                (folder := Path(out, f"{name}-{count}")).mkdir()
                served = {"model": f"{api.url}#m"} if name == "server" else {}
                sizes[count] = _timed(name, CASES[name](models, folder, count) | served, folder)
            small, large = sizes.values()
            growth += [large[way]["peak_memory_gb"] / small[way]["peak_memory_gb"] for way in small]
            print(json.dumps({"case": name, **sizes}), flush=True)
    return {"ratio": round(max(growth), 2), "help": timed_command("-m", "lit_mia", "--help")}
