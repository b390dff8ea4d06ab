"""A recipe in the terms of transformers and TRL."""

import dataclasses
import difflib
import re
from pathlib import Path
from typing import Any

from transformers import TrainingArguments
from trl.trainer.grpo_config import GRPOConfig

from sate_gym.core.errors import SettingError, quoted
from train_grpo.batches import check_batches, in_passes, pass_size, warm_examples
from train_grpo.config import Recipe


def _shared(recipe: Recipe, folder: Path) -> dict[str, Any]:
    return {
        "output_dir": str(folder),
        "run_name": folder.name,
        "seed": recipe.seed,
        "use_cpu": recipe.device == "cpu",
        "bf16": recipe.in_bf16,
        "activation_checkpointing": recipe.activation_checkpointing,
        "logging_steps": recipe.log_every,
        "logging_nan_inf_filter": False,
        "disable_tqdm": True,
        "remove_unused_columns": False,
        "dataloader_pin_memory": False,
        "ddp_find_unused_parameters": False,
        "ddp_timeout": 4 * 3600,  # processes wait for the one with the longest episodes
    }


_OURS = {
    "max_steps": "steps",
    "learning_rate": "learning_rate",
    "warmup_steps": "warmup_steps",
    "per_device_train_batch_size": "batch_size",
    "num_generations": "group_size",
    "temperature": "temperature",
    "beta": "kl_beta",
    "entropy_coef": "entropy_bonus",
    "scale_rewards": "scale_rewards",
    "loss_type": "loss",
    "use_vllm": "vllm",
    "vllm_gpu_memory_utilization": "vllm_memory",
    "vllm_max_model_length": "vllm_context",
    "trust_remote_code": "trust_remote_code",
    "eval_steps": "val_every",
    "save_steps": "val_every",
    "save_total_limit": "keep_checkpoints",
    "report_to": "report_to",
}
"""TRL's arguments that a setting of the recipe gives."""

_FIXED = {
    "vllm_mode": "colocate",
    "shuffle_dataset": False,  # draws are numbered, and the training set shuffles
    "pad_to_multiple_of": None,
    "router_aux_loss_coef": 0.0,
    "log_multimodal": False,
    "eval_strategy": "steps",
    "num_generations_eval": 1,
}
_IGNORED = re.compile(
    r"top_[pk]|min_p|repetition_penalty|(generation|chat_template|model_init)_kwargs|cache_implementation|reward_weights"
    r"|max_completion_length|log_completions.*|use_(liger|transformers).*|vllm_(server|struct|enable|tensor|group).*"
    r"|num_train_epochs|eval_.*|save_(strategy|only_model)|load_best.*|ignore_data_skip|fp16|deepspeed|fsdp.*"
    r"|include_num_input_tokens_seen"
)
"""TRL's arguments about what is not left to it here: sampling, validation, checkpoints and sharding."""

_SERVED_BY = {"gradient_accumulation_steps": "accumulation", "logging_steps": "log_every", "use_cpu": "device"}


def check_arguments(recipe: Recipe, processes: int) -> None:
    """Say now, before anything is read or loaded, if TRL would refuse or ignore something."""
    known = [field.name for field in dataclasses.fields(GRPOConfig)]
    check_batches(recipe, processes)
    for name in recipe.trl:
        if own := (_OURS | _SERVED_BY).get(name) or (name in ("seed", "bf16", "activation_checkpointing") and name):
            raise SettingError(f"trl.{name} is given by the recipe. Set {own} instead.")
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            cure = f"Did you mean trl.{close[0]}?" if close else "Remove it."
            raise SettingError(f"TRL's GRPOConfig has no argument {quoted(name)}. {cure}")
        cuts_letters = name == "mask_truncated_completions" and recipe.decoding == "choose"
        if name in (*_FIXED, "output_dir", "remove_unused_columns") or _IGNORED.fullmatch(name) or cuts_letters:
            raise SettingError(f"trl.{name} cannot be used, as sate-gym does that part itself. Leave it out.")


def check_with_trl(recipe: Recipe) -> None:
    """Let TRL itself look at the `trl` settings, on a machine that need have no GPU."""
    if own := {name: value for name, value in recipe.trl.items() if name != "tf32"}:  # it would look for the GPU
        on_cpu = recipe.replace(device="cpu", bf16=False, report_to="none", trl=own)
        grpo_arguments(on_cpu, Path("unused"), resuming=False)


def join_processes(recipe: Recipe, folder: Path) -> int:
    """Wait for the training's other processes, and return how many there are in all."""
    return int(TrainingArguments(**_shared(recipe, folder), report_to="none").world_size)


def grpo_arguments(recipe: Recipe, folder: Path, resuming: bool) -> GRPOConfig:
    check_batches(recipe, processes := join_processes(recipe, folder))
    recipe = in_passes(recipe, processes)
    ours = {theirs: getattr(recipe, name) for theirs, name in _OURS.items()} | _FIXED
    ours["gradient_accumulation_steps"] = recipe.accumulation // processes
    # TRL's default weighs an episode by the product of all its tokens' ratios, which rounding alone drives towards 0.
    usual = {"vllm_importance_sampling_mode": "token_truncate", "eval_on_start": not resuming}
    try:
        return GRPOConfig(**_shared(recipe, folder) | usual | recipe.trl | ours)
    except (ValueError, TypeError) as error:
        if not recipe.trl:
            raise
        raise SettingError(f"TRL refuses {', '.join(f'trl.{name}' for name in recipe.trl)}: {error}") from error


def warm_start_arguments(recipe: Recipe, folder: Path, most: int | None = None) -> TrainingArguments:
    """`most` is the most episodes that fit in a pass."""
    processes, wanted = join_processes(recipe, folder), recipe.warm_batch_size or recipe.batch_size
    size = pass_size(warm_examples(recipe), processes, min(wanted, most or wanted))
    return TrainingArguments(
        **_shared(recipe, folder),
        max_steps=recipe.warm_steps,
        learning_rate=recipe.warm_learning_rate,
        warmup_steps=recipe.warm_steps // 20,
        per_device_train_batch_size=size,
        gradient_accumulation_steps=warm_examples(recipe) // (size * processes) or 1,
        save_strategy="no",
        save_total_limit=2,  # the older checkpoint is deleted before the newer one is marked as complete
        report_to="none",
    )
