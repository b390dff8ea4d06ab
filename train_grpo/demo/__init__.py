"""The tiny model of `cpu-demo`, and the warm start that teaches it to see but not when to move."""

from train_grpo.demo.perception import teach_perception

__all__ = ["teach_perception"]
