"""Settings that torch and OpenMP read once, when they are first used. The user's own environment comes first."""

import os

SETTINGS = {
    # Large tensors on huge pages. Otherwise a fifth of the time goes on page faults for logits.
    "THP_MEM_ALLOC_ENABLE": "1",
    # Threads that spin for long take the core from the one that they wait for, when the machine is busy.
    "GOMP_SPINCOUNT": "3000",
}


def tune_process() -> None:
    for name, value in SETTINGS.items():
        os.environ.setdefault(name, value)
