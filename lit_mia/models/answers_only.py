"""A local model that is audited as if only its answers could be had."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from lit_mia.models.base import Generation, Model
from lit_mia.sample import Query


@dataclass(eq=False)
class AnswersOnly(Generation):
    """Holds a model to black-box access. It shares the answers that a white-box audit of the model has stored."""

    model: Model
    """The model that answers."""

    @property
    def name(self) -> str:
        return f"{self.model.name} (answers only)"

    @property
    def fingerprint(self) -> str:
        return self.model.fingerprint

    @property
    def takes_new_questions(self) -> bool:
        return self.model.takes_new_questions

    @property
    def batch_size(self) -> int:
        return self.model.batch_size

    def answer_each(self, queries: Sequence[Query]) -> Iterator[tuple[Query, str]]:
        return self.model.using(Generation).answer_each(queries)

    def problems(self, queries: Sequence[Query]) -> list[str]:
        return self.model.problems(queries)

    def to(self, device: torch.device) -> None:
        self.model.to(device)

    def release(self) -> None:
        self.model.release()
