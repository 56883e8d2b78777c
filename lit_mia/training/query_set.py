"""The data that a proxy is trained on: the audited questions, with a black box's answers in place of the true ones."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from lightning import LightningDataModule
from torch.utils.data import DataLoader

from lit_mia.data.base import SampleDataModule
from lit_mia.data.batches import loader_for, sample_loader
from lit_mia.errors import refuse
from lit_mia.models.recorded import Recorded
from lit_mia.sample import Query, Sample


def answered_by(samples: Sequence[Sample], answer: Callable[[Query], str]) -> list[Sample]:
    """The samples with no trace of their true answers."""
    return [
        replace(
            sample,
            questions=tuple(
                replace(question, answers=(answer(query),))
                for question, query in zip(sample.questions, sample.queries, strict=True)
            ),
        )
        for sample in samples
    ]


class QuerySet(LightningDataModule):
    """For `lit-mia fit` with `Distil`. `lit-mia run` asks the target itself."""

    def __init__(self, source: SampleDataModule, answers: str) -> None:
        """
        Args:
            source: The audited data. Its labels are not used.
            answers: A .jsonl of the target's recorded answers.
        """
        super().__init__()
        self.source = source
        self.answers = Recorded(answers)

    def train_dataloader(self) -> DataLoader:
        split = self.source.split
        queries = [*sample.queries for sample in split.audited]
        refuse([split.untrainable] if split.untrainable else self.answers.problems(queries))
        samples = answered_by(split.audited, dict(self.answers.answer_each(queries)).__getitem__)
        return loader_for(self, samples, self.source.batch_size, self.source.seed, self.source.num_workers)

    def val_dataloader(self) -> DataLoader:
        return sample_loader([], 1)
