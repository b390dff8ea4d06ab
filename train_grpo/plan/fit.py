"""Make a training fit its GPUs with smaller passes and fewer episodes in flight, or say what else has to change."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sate_gym.core.errors import SettingError
from train_grpo.batches import in_passes, pass_size, round_episodes, tied_to_passes, warm_examples
from train_grpo.config import Recipe
from train_grpo.plan.estimate import EpisodeSize, Estimate, Lengths, ModelSize, estimate
from train_grpo.plan.gpus import GIB, Gpus

_USABLE = 0.9
"""Of a GPU's free memory. The rest is for the gaps between tensors, and for the libraries' own workspaces."""


class Fit(NamedTuple):
    recipe: Recipe
    """The same training as was asked for. Its `warm_batch_size` says only how many fit in a pass."""
    validating: int
    """How many episodes a validation has in flight. They may be longer than those that are trained on."""
    estimate: Estimate
    changes: list[str]
    """A phrase for each thing that was changed for lack of memory."""


def room(recipe: Recipe, gpus: Gpus) -> float:
    """The bytes of each GPU that the training may fill."""
    return float(GIB * (recipe.gpu_memory or _USABLE * gpus.kind.gib))


def fit(recipe: Recipe, size: ModelSize, lengths: Lengths, gpus: Gpus) -> Fit:
    """The largest passes and the most episodes in flight, up to the recipe's, that fit at the episodes' full length."""
    asked, tied, merging = in_passes(recipe, gpus.processes), tied_to_passes(recipe), recipe.merge_adapter

    def largest(name: str, limit: int, phase: str, **other: bool) -> int:
        def fits(value: int) -> bool:
            needs = _needs(_with(recipe.replace(**other), name, value), size, lengths, gpus)
            return phase not in needs.phases or needs.during(phase) <= room(recipe, gpus)

        return _largest(fits, limit)

    if (least := _least(recipe, size, lengths, gpus)).peak > room(recipe, gpus):
        raise SettingError(_too_large(recipe, size, lengths, gpus, least))
    sampled = min(recipe.rollout_batch, round_episodes(recipe) // gpus.processes)
    merged, unmerged = (largest("rollout_batch", sampled, "sampling", merge_adapter=on) for on in (merging, False))
    if not recipe.vllm and (2 * merged < unmerged or not largest("rollout_batch", 1, "validation")):
        recipe = recipe.replace(merge_adapter=False)  # a token then takes about twice as long
    fitted = in_passes(recipe, gpus.processes, largest("batch_size", asked.batch_size, "learning"))
    if tied and fitted.batch_size < asked.batch_size:
        raise SettingError(
            f"A pass of {asked.batch_size} episodes may not fit on {gpus}, and under {tied} smaller ones give another "
            f"gradient. To take them, set batch_size={fitted.batch_size} and accumulation={fitted.accumulation}."
        )
    in_flight, validating = (largest("rollout_batch", recipe.rollout_batch, one) for one in ("sampling", "validation"))
    taught, wanted = warm_examples(recipe), recipe.warm_batch_size or recipe.batch_size
    warm = [
        pass_size(taught, gpus.processes, n) for n in (largest("warm_batch_size", wanted, "the warm start"), wanted)
    ]
    sizes = {
        "passes of {}": (fitted.batch_size, asked.batch_size),
        "{} in flight": (in_flight, recipe.rollout_batch),
        "validation with {} in flight": (validating, recipe.rollout_batch),
        "a warm start with passes of {}": warm,
    }
    fitted = fitted.replace(rollout_batch=in_flight, warm_batch_size=warm[0])
    changes = [f"{name.format(now)} instead of {before}" for name, (now, before) in sizes.items() if now < before]
    changes += ["the adapter is not merged for sampling"] * (merging and not recipe.merge_adapter)
    return Fit(fitted, validating, _needs(fitted, size, lengths, gpus, validating), changes)


def _with(recipe: Recipe, name: str, value: int) -> Recipe:
    """Another `batch_size` leaves as many episodes to be sampled together."""
    sampled = {"steps_per_generation": None, "generation_batch_size": round_episodes(recipe)}
    return recipe.replace(**{name: value, "trl": recipe.trl | sampled})


def _needs(recipe: Recipe, size: ModelSize, lengths: Lengths, gpus: Gpus, validating: int | None = None) -> Estimate:
    return estimate(recipe, size, lengths, gpus.processes, gpus.sharded, gpus.kind.gib * GIB, validating)


def _least(recipe: Recipe, size: ModelSize, lengths: Lengths, gpus: Gpus) -> Estimate:
    """With one episode at a time, and no merged copy of the adapter unless vLLM is to be handed one."""
    least = {"rollout_batch": 1, "warm_batch_size": 1, "merge_adapter": recipe.merge_adapter and recipe.vllm}
    return _needs(in_passes(recipe, 1, 1).replace(**least), size, lengths, gpus)


def _largest(fits: Callable[[int], bool], limit: int) -> int:
    """From 1 to `limit`, or 0 if none fits."""
    return bisect_left(range(1, limit + 1), True, key=lambda value: not fits(value))


def _too_large(recipe: Recipe, size: ModelSize, lengths: Lengths, gpus: Gpus, least: Estimate) -> str:
    parts = sorted((least.held | least.phases[least.peak_phase]).items(), key=lambda part: -part[1])
    largest = ", ".join(f"{name} {value / GIB:.1f}" for name, value in parts[:4])
    cures = list(_cures(recipe, size, lengths, gpus))
    advice = (
        f"Any one of these makes it fit: {'; '.join(cures)}."
        if cures
        else "No one setting makes it fit. Take a smaller model, or an adapter with quantization=4bit and a lower "
        "max_tokens, max_turns or image_size."
    )
    return (
        f"This training will not fit on {gpus}. Even one episode at a time, {least.peak_phase} needs "
        f"{least.peak / GIB:.1f} GiB at the episodes' full length ({largest}), and there is room for "
        f"{room(recipe, gpus) / GIB:.1f}. {advice} To try it as it is, set gpu_memory={least.peak // GIB + 1}."
    )


def _cures(recipe: Recipe, size: ModelSize, lengths: Lengths, gpus: Gpus) -> Iterator[str]:
    """The changes that are enough, each by itself."""

    def enough(own: Recipe = recipe, model: ModelSize = size, episodes: Lengths = lengths, on: Gpus = gpus) -> bool:
        return _least(own, model, episodes, on).peak <= room(recipe, gpus)

    settings = {"activation_checkpointing": True, "bf16": True, "vllm": False, "kl_beta": 0}
    for name, value in (settings | ({"quantization": "4bit"} if recipe.lora_rank else {"lora_rank": 16})).items():
        changed = recipe.replace(**{name: value})
        possible = name != "bf16" or gpus.kind.bfloat16
        if possible and enough(changed, ModelSize(changed, size.config) if name == "lora_rank" else size):
            yield f"--set {name}={str(value).lower()}"
    if lengths.training and recipe.decoding != "choose":
        limit = lengths.training.written // lengths.training.replies
        shorter = (limit >> halvings for halvings in range(1, limit.bit_length() - 5))
        if tokens := next((n for n in shorter if enough(episodes=_with_replies_of(n, lengths))), None):
            yield f"--set max_tokens={tokens}"
    if not (recipe.lora_rank or warm_examples(recipe)):
        counts = (count for count in (2, 4, 8, 16, 32) if count >= gpus.processes)
        if count := next((n for n in counts if enough(on=gpus._replace(processes=n, sharded=True))), None):
            yield f"{count} such GPUs under FSDP"


def _with_replies_of(tokens: int, lengths: Lengths) -> Lengths:
    def shortened(size: EpisodeSize | None) -> EpisodeSize | None:
        if size is None:
            return None
        left = 1 - (size.written - tokens * size.replies) / (size.tokens + size.reread)
        return size._replace(
            tokens=round(size.tokens * left), reread=round(size.reread * left), written=tokens * size.replies
        )

    return lengths._replace(training=shortened(lengths.training), validation=shortened(lengths.validation))
