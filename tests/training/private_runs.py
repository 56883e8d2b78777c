"""Small private training runs, a record of their steps, and DP-SGD's gradient worked out by hand."""

from pathlib import Path

import torch
from lightning import Callback, Trainer

from lit_mia.data.batches import SampleLists
from lit_mia.sample import Question, Sample

QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False, "enable_model_summary": False}


def notes(count, providers=1):
    """Documents of text alone, with one to three questions."""
    return [
        Sample(
            f"note-{number:02}",
            tuple(Question(f"{number}?" * size, (f"{number * 7}" * size,)) for size in range(1, 2 + number % 3)),
            group=f"provider-{number % providers}",
        )
        for number in range(count)
    ]


def trained_weights(module):
    return [weight for weight in module.parameters() if weight.requires_grad]


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


def by_hand(module, units):
    """A row for each unit, from a backward pass for each question."""
    module.eval()
    rows = []
    for unit in units:
        module.zero_grad()
        for sample in unit:
            for query in sample.queries:
                (module.model.losses([query])[0] / len(sample.queries) / len(unit)).backward()
        rows.append(flat(torch.zeros_like(w) if w.grad is None else w.grad for w in trained_weights(module)))
    module.zero_grad()
    return torch.stack(rows)


def clipped(rows, clip_norm):
    return rows * (clip_norm / rows.norm(dim=1, keepdim=True)).clamp(max=1)


class Steps(Callback):
    """Each step's ids and the gradient that the optimiser was given. With a `folder`, each process saves its own."""

    def __init__(self, folder: str | None = None):
        self.folder, self.ids, self.gradients = folder, [], []

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.ids.append([sample.id for unit in batch for sample in unit])
        self.gradients.append(flat(weight.grad for weight in trained_weights(module)))

    def on_train_end(self, trainer, module):
        if self.folder:
            kept = {"ids": self.ids, "gradients": self.gradients, "weights": flat(trained_weights(module))}
            torch.save(kept, Path(self.folder, f"steps-{trainer.global_rank}.pt"))


def train(module, samples, *callbacks, resume=None, **options):
    """Fit as `lit-mia fit` does: from a DataModule with a batch size and a seed of its own."""
    steps = Steps()
    settings = QUIET | {"max_epochs": module.recipe.epochs, "limit_val_batches": 0} | options
    trainer = Trainer(callbacks=[steps, *callbacks], enable_checkpointing=False, **settings)
    trainer.fit(module, SampleLists(samples, batch_size=1), ckpt_path=resume, weights_only=True)
    return steps
