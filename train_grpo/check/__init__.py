"""`python -m train_grpo.check`: prove on this GPU that evaluation and training work, with nothing to download."""

from train_grpo.check.command import check
from train_grpo.check.wandering import Wandering

__all__ = ["Wandering", "check"]
