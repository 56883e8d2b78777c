"""The optimiser and the rate schedule that a recipe names."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
lazy from transformers.optimization import Adafactor, get_scheduler

from lit_mia.training.recipe import Recipe


def optimizer(weights: Sequence[Tensor], recipe: Recipe) -> Optimizer:
    if recipe.optimizer == "adafactor":
        return Adafactor(
            weights, recipe.rate, weight_decay=recipe.weight_decay, scale_parameter=False, relative_step=False
        )
    adam = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
    return adam(weights, recipe.rate, weight_decay=recipe.weight_decay, fused=True)


def schedule(optimizer: Optimizer, recipe: Recipe, steps: int) -> LRScheduler:
    name = "constant_with_warmup" if recipe.decay == "none" else recipe.decay
    return get_scheduler(name, optimizer, num_warmup_steps=int(recipe.warmup * steps), num_training_steps=steps)
