"""`sate-gym train` as one Python call. Importing it is cheap, and needs no extra."""

import importlib.util
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sate_gym.errors import SateGymError, SettingError, require
from train_grpo.recipe import Recipe, load_recipe


def train(recipe: Recipe | str | os.PathLike[str], out: str | os.PathLike[str], /, **overrides: Any) -> Path:
    """Train, and return the folder of the best checkpoint. Calling it again resumes.

    Args:
        recipe: `paper`, `multi-turn`, `svag`, `cpu-demo`, a recipe file, or a `Recipe`.
        out: The folder for checkpoints, logs and curves.
        **overrides: Settings that take the place of a named recipe's.
    """
    if not isinstance(recipe, Recipe):
        recipe = load_recipe(recipe, **overrides)
    elif overrides:
        raise SettingError("A Recipe takes no overrides. Pass them to load_recipe.")
    check_machine(recipe)
    from train_grpo.run import run

    with out_of_memory_explained():
        return run(recipe, Path(out).expanduser().absolute())


@contextmanager
def out_of_memory_explained() -> Iterator[None]:
    try:
        yield
    except require("torch", "train").OutOfMemoryError as error:
        raise SateGymError(
            "Out of memory. Lower rollout_batch, or halve batch_size and double accumulation; "
            "or lower image_size, max_tokens or max_turns."
        ) from error


def check_machine(recipe: Recipe) -> None:
    """Say now, before anything is read or downloaded, if this machine cannot run the recipe."""
    cuda = require("torch", "train").cuda
    if recipe.device == "gpu" and not cuda.is_available():
        raise SettingError(
            "This recipe needs a GPU, and PyTorch finds none on this machine. Nothing was downloaded. Try "
            "--recipe cpu-demo, or name a small model and add --set device=cpu."
        )
    if recipe.device == "gpu" and not cuda.is_bf16_supported(including_emulation=False):
        raise SettingError(f"Training uses bfloat16, which the {cuda.get_device_name()} lacks. Use a newer GPU.")
    os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")  # the version is pinned, and tests cover what we use
    for module in ("transformers", "accelerate", "peft", "trl", "matplotlib"):
        require(module, "train")
    if recipe.report_to == "tensorboard":
        require("tensorboard", "train")
    for wanted, module, package in (
        (recipe.report_to == "wandb", "wandb", "wandb"),
        (recipe.vllm, "vllm", "'trl[vllm]'"),
    ):
        if wanted and importlib.util.find_spec(module) is None:
            raise SettingError(f"This recipe asks for {module}, which is not installed. Run: pip install {package}")
