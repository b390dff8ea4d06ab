"""`sate-gym train` as one Python call. Importing it is cheap, and needs no extra."""

import importlib.util
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sate_agents.ranks import local_rank
from sate_gym.core.errors import SateGymError, SateGymWarning, SettingError, require
from sate_gym.core.fingerprints import in_use
from sate_gym.core.references import resolve, weighted
from train_grpo.recipe import Recipe, load_recipe
from train_grpo.sampling.vllm_client import VllmClient
from train_grpo.settings import TINY, VllmServer

_WITHOUT_GPU = "Try --recipe cpu-demo, or name a small model and add --set device=cpu."
_FULL_DISK = re.compile(
    r"No space left|quota exceeded|not enough space|failed writing file|unexpected pos \d+ vs", re.I
)


def train(recipe: Recipe | str | os.PathLike[str], out: str | os.PathLike[str], /, **overrides: Any) -> Path:
    """Train a model with GRPO. Calling it again with the same arguments resumes.

    Args:
        recipe: A built-in recipe such as `multi-turn`, a recipe file, or a `Recipe`.
        out: The folder for checkpoints, logs and curves.
        **overrides: Settings that take the place of the recipe's. Among them:

            - `wrappers`: each is called with the environment, the first innermost.
            - `rewards`: each is called with the finished `Episode`, and its result is added to the recipe's reward.
            - `data`: a path, a name or a source, or a list of these to mix.

            A reward or a source may be paired with a weight, as in `rewards=[(my_reward, 0.5)]`.

    Returns:
        The folder of the best checkpoint, or with `steps=0` of the warm start, which `hf:FOLDER` plays.

    Raises:
        SateGymError: For unusable settings or data, a reward or gradient that is not finite, or a full disk.
    """
    recipe = load_recipe(recipe, **overrides)
    check_machine(recipe)
    from train_grpo.run import run

    folder = Path(out).expanduser().absolute()
    with out_of_memory_explained(), full_disk_explained(folder), in_use(_users_objects(recipe)):
        return run(recipe, folder)


def _users_objects(recipe: Recipe) -> list[Any]:
    given = (recipe.wrappers, recipe.rewards, recipe.data, recipe.extra_data, recipe.val_data)
    parts = [part for some in given if some is not None for part, _ in weighted(some, "the recipe")]
    return [resolve(part) for part in parts]


@contextmanager
def out_of_memory_explained() -> Iterator[None]:
    try:
        yield
    except require("torch", "train").OutOfMemoryError as error:
        raise SateGymError(
            "Out of memory. Lower rollout_batch, or halve batch_size and double accumulation; "
            "or lower image_size, max_tokens or max_turns."
        ) from error


@contextmanager
def full_disk_explained(folder: Path) -> Iterator[None]:
    """PyTorch, safetensors and TensorBoard each report a full disk in their own way, and few name it."""
    try:
        yield
    except SateGymError:
        raise
    except Exception as error:
        if not _FULL_DISK.search(str(error)):
            raise
        raise SateGymError(
            f"{folder}: the disk is full, or your quota is used up. The checkpoints that were complete are safe. "
            "Free some space, or move the folder, and run the same command again to resume."
        ) from error


def check_machine(recipe: Recipe, without_gpu: str = _WITHOUT_GPU) -> None:
    """Say now, before anything is read or downloaded, if this machine cannot run the recipe."""
    cuda = require("torch", "train").cuda
    if recipe.device == "gpu" and local_rank() is None and cuda.device_count() > 1:
        # TRL refuses several GPUs in one process. They can be hidden only until CUDA has started.
        if cuda.is_initialized():
            raise SettingError("One process trains on one GPU. Set CUDA_VISIBLE_DEVICES=0, or use accelerate launch.")
        os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        warnings.warn("Using only the first GPU. For all, use accelerate launch.", SateGymWarning, stacklevel=2)
    if recipe.device == "gpu" and not cuda.is_available():
        raise SettingError(f"This needs a GPU, and PyTorch finds none. Nothing was downloaded. {without_gpu}")
    if recipe.device == "gpu" and recipe.in_bf16 and not cuda.is_bf16_supported(including_emulation=False):
        raise SettingError(f"The {cuda.get_device_name()} lacks bfloat16. Add --set bf16=false, or use a newer GPU.")
    for module in ("transformers", "accelerate", "peft", "trl", "matplotlib"):
        require(module, "train")
    if recipe.report_to == "tensorboard":
        require("tensorboard", "train")
    for wanted, module, package in (
        (recipe.report_to == "wandb", "wandb", "wandb"),
        (recipe.vllm, "vllm", "'sate-gym[vllm]'"),
    ):
        if wanted and importlib.util.find_spec(module) is None:
            raise SettingError(f"This recipe asks for {module}, which is not installed. Run: pip install {package}")
    if recipe.vllm_url:
        VllmClient(recipe.group(VllmServer)).check(recipe.temperature)
    from train_grpo.sampling import sharding

    if sharding.wanted() and (recipe.demonstrations or recipe.warm_start or recipe.model == TINY):
        raise SettingError(
            "A warm start cannot run under FSDP. Train without FSDP and with --set steps=0 first, and then give "
            "OUT/warm_start as --model, with no warm start."
        )
