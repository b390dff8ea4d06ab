"""Plan a training: on any machine for `--dry-run`, and on its own GPUs before the weights are loaded."""

from pathlib import Path
from typing import Any

import torch
import transformers
from accelerate.utils import gather_object

from sate_agents.models.local.formatting import Formatter
from sate_agents.models.local.model import formatter_for
from sate_gym.core.errors import SettingError
from train_grpo import models
from train_grpo.batches import in_passes
from train_grpo.config import Recipe
from train_grpo.data import Data, open_data
from train_grpo.logs import say, warn
from train_grpo.machine import check_shardable
from train_grpo.plan import shapes
from train_grpo.plan.estimate import Lengths, ModelSize, NoEstimate, estimate
from train_grpo.plan.fit import Fit, fit
from train_grpo.plan.gpus import GIB, Gpus, Kind, named_gpus, own_gpus
from train_grpo.plan.lengths import Script
from train_grpo.plan.report import report
from train_grpo.sampling import sharding
from train_grpo.settings import TINY
from train_grpo.warm_start import plan_warm_start, tiny_model

_USUAL_GPU = "H100"


def fit_to_own_gpus(recipe: Recipe, data: Data, processes: int) -> Recipe:
    """The same training, in passes that fit. `data` is told how many episodes fit in flight.

    Every process calls this together, and all get the same.
    """
    gpus = min(gather_object([own_gpus(processes, sharding.wanted())]), key=lambda one: one.kind.gib)
    checkpoint = models.open_checkpoint(recipe.model, recipe)
    try:
        size = ModelSize(recipe, checkpoint.config)
    except NoEstimate as error:
        warn(f"The training goes on with no plan of its memory. {error}")
        return recipe
    # On data of its own and without the user's rewards, since those and the wrappers may remember what they have seen.
    trial = open_data(unrewarded := recipe.replace(rewards=[]))
    script = Script(unrewarded, formatter_for(checkpoint, recipe.config, on_cpu=False))
    fitted = fit(recipe, size, script.longest(trial, plan_warm_start(unrewarded, trial)), gpus)
    say(f"At the episodes' full length, this needs {fitted.estimate.peak / GIB:.1f} GiB on each GPU of {gpus}.")
    for change in fitted.changes:
        say(f"To fit: {change}. A step holds the same episodes.")
    for questions in data.sets:
        questions.in_flight = fitted.recipe.rollout_batch if questions is data.training else fitted.validating
    return fitted.recipe


def chosen_gpus(recipe: Recipe, named: str | None, sharded: bool) -> Gpus:
    """Those that a dry run plans for: the named ones, or else one of this machine's, or else a usual one."""
    if recipe.device == "cpu":
        if named or sharded:
            raise SettingError("This recipe trains on the CPU. Add --set device=gpu, or leave --gpus and --fsdp out.")
        return Gpus("CPU", Kind(0))
    own = named is None and torch.cuda.is_available()
    gpus = own_gpus(1, sharded) if own else named_gpus(_USUAL_GPU if named is None else named, sharded)
    if recipe.in_bf16 and not gpus.kind.bfloat16:
        raise SettingError(f"The {gpus.name} lacks bfloat16. Add --set bf16=false, or use a newer GPU.")
    if sharded:
        if gpus.processes == 1:
            raise SettingError("FSDP shares a model among several GPUs. Name them, as in --gpus 4xH100.")
        check_shardable(recipe)
    return gpus


def describe(recipe: Recipe, data: Data, warm_start: Any, gpus: Gpus) -> str:
    """Play the scripted episodes, and say what the training would take. Raises if it would not start."""
    config, formatter = _without_weights(recipe)
    size, script = ModelSize(recipe, config), Script(recipe, formatter)
    shortest = script.shortest(data) if recipe.steps else None
    lengths = script.longest(data, warm_start)
    _check_context(recipe, config, lengths)
    if recipe.device == "gpu":
        fitted = fit(recipe, size, lengths, gpus)
    else:
        fitted = Fit(in_passes(recipe, 1), recipe.rollout_batch, estimate(recipe, size, lengths), [])
    return report(recipe, data, size, lengths, shortest, fitted, gpus)


def _without_weights(recipe: Recipe) -> tuple[Any, Formatter]:
    """The model's configuration and formatter. Where its own files cannot be had, a known shape stands in."""
    name, folder = recipe.model, Path(recipe.model).expanduser()
    if name == TINY:
        model, formatter = tiny_model.build([])
        return model.config, formatter
    if folder.is_file():
        raise SettingError(f"{name}: is a file. Give --model the folder that holds config.json.")
    if (folder / "config.json").is_file() and not any(folder.glob("*processor_config.json")):
        checkpoint = models.open_checkpoint(name, recipe, shapes.nearest_processor)
        warn(f"{name} has no processor, so tokens are counted roughly as Qwen's. Add its other files but the weights.")
        return checkpoint.config, formatter_for(checkpoint, recipe.config, recipe.device == "cpu")
    if name in shapes.SHAPES and not _can_be_had(name):
        warn(f"{name} cannot be fetched here. Its known shape stands in, and text is counted by the word.")
        config = shapes.shape_config(name)
        return config, Formatter(shapes.nearest_processor(config), config, None, recipe.config.model_image_size)
    checkpoint = models.open_checkpoint(name, recipe)
    return checkpoint.config, formatter_for(checkpoint, recipe.config, recipe.device == "cpu")


def _can_be_had(name: str) -> bool:
    try:
        transformers.AutoConfig.from_pretrained(name)
    except Exception:  # the Hub and its HTTP client each raise their own kinds
        return False
    return True


def _check_context(recipe: Recipe, config: Any, lengths: Lengths) -> None:
    limits = {"the model's context": getattr(config.get_text_config(), "max_position_embeddings", None)}
    limits["vllm_context"] = recipe.vllm and recipe.vllm_context
    sizes, cure = [size for size in lengths if size], "Lower image_size, model_image_size, max_tokens or max_turns."
    for name, limit in limits.items():
        if limit and sizes and (opening := max(size.opening for size in sizes)) > limit:
            raise SettingError(f"An episode's first prompt has {opening:,} tokens, and {name} is {limit:,}. {cure}")
        if limit and sizes and (tokens := max(size.tokens for size in sizes)) > limit:
            warn(f"An episode may reach {tokens:,} tokens, and {name} is {limit:,}, which would stop training. {cure}")
