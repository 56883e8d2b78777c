"""Training a proxy on a black box's answers."""

from collections.abc import Sequence
from pathlib import Path

from lit_mia.models.local import LocalModel
from lit_mia.training.finetune import FineTune
from lit_mia.training.recipe import Recipe


def distillation_recipe() -> Recipe:
    """Until the training loss is near zero."""
    return Recipe(epochs=20, stop_loss=0.01, decay="none", warmup=0.01)


def snapshot_folder(out: Path, epoch: int) -> Path:
    return out.with_name(f"{out.name}.epoch-{epoch}")


class Distil(FineTune):
    """Fits a proxy to a `QuerySet`. The proxy must never be trained on the true answers."""

    def __init__(
        self, base: str | LocalModel, out: str, recipe: Recipe | None = None, snapshots: Sequence[int] = ()
    ) -> None:
        """
        Args:
            base: A public, pre-trained model.
            out: The folder to write. It must not exist yet.
            recipe: How to train; by default until the loss is under 0.01.
            snapshots: Epochs after which the proxy is also written, beside `out`.
        """
        super().__init__(base, out, recipe or distillation_recipe())
        self.snapshots = self.hparams["snapshots"] = list(snapshots)

    def on_train_epoch_end(self) -> None:
        folder = snapshot_folder(self.out, self.current_epoch + 1)
        if self.current_epoch + 1 in self.snapshots and not self.trainer.strategy.broadcast(folder.exists()):
            self.export(folder)
