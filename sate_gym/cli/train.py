"""`sate-gym train`."""

from train_grpo.command import train

__all__ = ["train"]
