"""`lit-mia fit` and `lit-mia validate`."""

from typing import Any

from lightning.pytorch.cli import LightningCLI


class Cli(LightningCLI):
    """The command line describes the model. LightningCLI would let a checkpoint's settings silently override it."""

    def parse_arguments(self, parser: Any, args: Any) -> None:
        super().parse_arguments(parser, args)
        self._key = f"{self.config.subcommand}.ckpt_path"
        self._checkpoint, self.config[self._key] = self.config.get(self._key), None

    def before_instantiate_classes(self) -> None:
        self.config[self._key] = self._checkpoint


def run_cli(arguments: list[str] | None) -> None:
    Cli(
        args=arguments,
        seed_everything_default=0,
        save_config_callback=None,
        auto_configure_optimizers=False,
        load_from_checkpoint_support=False,  # the modules save their own settings
        trainer_defaults={"logger": False, "default_root_dir": "checkpoints"},
    )
