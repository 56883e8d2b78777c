"""How often float32 rounding moves FL's stopping step: `python -m benchmarks.rounding --model M --data D`.

It probes the same questions in one pool, then a document at a time, as a resumed or sharded run might, and the first
few with the plain loop.
"""

import argparse
import json

from benchmarks.plain import Outcome, plain_probe
from benchmarks.probe import PAPER_TAU, fast_probe
from lit_mia.data.sources import open_data
from lit_mia.models.opening import open_local
from lit_mia.sample import Query
from lit_mia.signals.probe.signal import Probe


def differences(first: dict[Query, Outcome], second: dict[Query, Outcome]) -> dict[str, float]:
    pairs = [(first[query], outcome) for query, outcome in second.items()]
    return {
        "questions": len(pairs),
        "moved": sum(one.steps != other.steps for one, other in pairs),
        "most_steps": max(abs(one.steps - other.steps) for one, other in pairs),
        "most_distance": max(abs(one.distance - other.distance) / (other.distance or 1) for one, other in pairs),
        "most_utility": max(abs(one.utility - other.utility) for one, other in pairs),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", required=True)
    parser.add_argument("--documents", type=int, default=32)
    parser.add_argument("--plain", type=int, default=8, help="how many questions also take the plain loop")
    options = parser.parse_args()
    model, probe = open_local(options.model), Probe(tau=PAPER_TAU)
    samples = open_data(options.data).split.audited[: options.documents]
    pooled = fast_probe(model, samples, probe, "cpu")
    apart = {q: outcome for sample in samples for q, outcome in fast_probe(model, [sample], probe, "cpu").items()}
    plain = {query: plain_probe(model, query, probe) for query in list(pooled)[: options.plain]}
    print(json.dumps({"regrouped": differences(pooled, apart), "plain": differences(pooled, plain)}))


if __name__ == "__main__":
    main()
