"""GRPO training for view-seeking, on TRL. See docs/train.md."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from train_grpo.config import Recipe, load_recipe
    from train_grpo.rules import TrainingRules, register_training_rules
    from train_grpo.training import dry_run, train

__all__ = ["Recipe", "TrainingRules", "dry_run", "load_recipe", "register_training_rules", "train"]
_HOMES = {"train": "training", "dry_run": "training", "Recipe": "config", "load_recipe": "config"}


def __getattr__(name: str) -> Any:
    """Import on first use, since every `sate-gym` command passes through this package for its options."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"train_grpo.{_HOMES.get(name, 'rules')}"), name)
