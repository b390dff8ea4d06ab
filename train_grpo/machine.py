"""Whether this machine can run a recipe, and what to say when it runs out of memory or disk. Needs no extra."""

import importlib.util
import os
import re
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from sate_agents.ranks import local_rank
from sate_gym.core.errors import SateGymError, SateGymWarning, SettingError, require
from train_grpo.config import Recipe
from train_grpo.sampling.vllm_client import VllmClient
from train_grpo.settings import TINY, VllmServer

_WITHOUT_GPU = "Add --dry-run to plan it here, try --recipe cpu-search, or name a small model and add --set device=cpu."
_FULL_DISK = re.compile(
    r"No space left|quota exceeded|not enough space|failed writing file|unexpected pos \d+ vs", re.I
)
CHECKPOINT_BYTES_PER_WEIGHT = 12
"""The weight itself and the optimiser's two moments, in 32 bits each."""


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
    for lack in missing_packages(recipe):
        raise SettingError(lack)
    if recipe.vllm_url:
        VllmClient(recipe.group(VllmServer)).check(recipe.temperature)
    from train_grpo.sampling import sharding

    if sharding.wanted():
        check_shardable(recipe)


def missing_packages(recipe: Recipe) -> Iterator[str]:
    """A sentence for each that only this recipe needs. One that every training needs is an error at once."""
    for module in ("torch", "transformers", "accelerate", "peft", "trl", "matplotlib", "greenlet"):
        require(module, "train")
    if recipe.report_to == "tensorboard":
        require("tensorboard", "train")
    for wanted, module, package in (
        (recipe.report_to == "wandb", "wandb", "wandb"),
        (recipe.vllm, "vllm", "'sate-gym[vllm]'"),
        (recipe.quantization, "bitsandbytes", "'sate-gym[quantize]'"),
    ):
        if wanted and importlib.util.find_spec(module) is None:
            yield f"This recipe asks for {module}, which is not installed. Run: pip install {package}"


def check_versions() -> None:
    """Hold the installed libraries to what sate-gym declares. pip lets a later install break that."""
    from packaging.requirements import Requirement

    try:
        declared = [Requirement(line) for line in metadata.requires("sate-gym") or ()]
    except metadata.PackageNotFoundError:  # run from a copy of the source
        return
    for wanted in declared:
        if wanted.marker and any(wanted.marker.evaluate({"extra": extra}) for extra in ("hf", "train", "vllm")):
            with suppress(metadata.PackageNotFoundError):
                if not wanted.specifier.contains(found := metadata.version(wanted.name), prereleases=True):
                    needed = f"{wanted.name}{wanted.specifier}"
                    raise SettingError(
                        f"Training needs {needed}, and {found} is installed. Run: pip install '{needed}'"
                    )


def check_shardable(recipe: Recipe) -> None:
    if recipe.demonstrations or recipe.warm_start or recipe.model == TINY:
        raise SettingError(
            "A warm start cannot run under FSDP. Train without FSDP and with --set steps=0 first, and then give "
            "OUT/warm_start as --model, with no warm start."
        )


def check_room(model: Any, folder: Path) -> None:
    """Say before the first step if not even one checkpoint would fit."""
    needed = CHECKPOINT_BYTES_PER_WEIGHT * sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    if folder.is_dir() and (free := shutil.disk_usage(folder).free) < needed:
        raise SateGymError(
            f"{folder}: the disk is too full. A checkpoint takes at least {needed / 2**20:,.1f} MiB, and "
            f"{free / 2**20:,.1f} MiB are free. Free some space, or give another --out."
        )


@contextmanager
def out_of_memory_explained() -> Iterator[None]:
    try:
        yield
    except require("torch", "train").OutOfMemoryError as error:
        raise SateGymError(
            "Out of memory. Lower rollout_batch, or halve batch_size and any warm_batch_size and double accumulation, "
            "and run the command again to resume. A lower image_size, max_tokens or max_turns needs a new --out."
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


@contextmanager
def cudnn_attention(enabled: bool) -> Iterator[None]:
    """PyTorch's switch holds for the whole process, so it is put back afterwards."""
    cuda = require("torch", "train").backends.cuda
    before = cuda.cudnn_sdp_enabled()
    cuda.enable_cudnn_sdp(enabled)
    try:
        yield
    finally:
        cuda.enable_cudnn_sdp(before)
