"""What a dry run prints."""

import math
from collections import Counter
from collections.abc import Iterator
from importlib import metadata

from sate_gym.core.tables import aligned
from train_grpo.batches import round_episodes, step_episodes, warm_examples
from train_grpo.config import Recipe
from train_grpo.data import Data
from train_grpo.machine import CHECKPOINT_BYTES_PER_WEIGHT
from train_grpo.plan.estimate import EpisodeSize, Estimate, Lengths, ModelSize, estimate
from train_grpo.plan.fit import Fit, room
from train_grpo.plan.gpus import GIB, Gpus
from train_grpo.settings import TINY

_MATRIX_SHARE, _MEMORY_SHARE = 0.35, 0.4
"""Of the maker's rates, what training is taken to reach in its passes, and while it writes token by token."""
_LAUNCH_SECONDS = 0.0007
"""For each layer and token, where the host launches the kernels one by one and cannot replay them as a graph."""
_COUNTED_DRAWS = 5000


def report(
    recipe: Recipe, data: Data, size: ModelSize, lengths: Lengths, shortest: EpisodeSize | None, fit: Fit, gpus: Gpus
) -> str:
    sections = {
        "Model": _model(recipe, size),
        "Libraries": [
            ", ".join(f"{name} {metadata.version(name)}" for name in ("torch", "transformers", "trl", "peft"))
        ],
        "Questions": _questions(recipe, data),
        "Longest episode": _episodes(lengths),
        "Step": _step(recipe, fit, gpus),
        "Peak memory": _memory(recipe, fit.estimate, gpus),
        "Arithmetic": _arithmetic(size, lengths, shortest, fit, gpus),
    }
    rows = [[name * (not at), line] for name, lines in sections.items() for at, line in enumerate(lines)]
    return "\n".join(line.rstrip() for line in aligned(rows, 2))


def _model(recipe: Recipe, size: ModelSize) -> Iterator[str]:
    yield f"{recipe.model}: {size.weights:,} weights"
    checkpoint = CHECKPOINT_BYTES_PER_WEIGHT * size.learning
    where = " in an adapter" if recipe.lora_rank else ""
    yield f"{size.learning:,} learn{where}, and a checkpoint takes {size_text(checkpoint)}"


def _questions(recipe: Recipe, data: Data) -> Iterator[str]:
    if examples := warm_examples(recipe):
        yield f"the warm start sees {recipe.warm_steps * examples:,} episodes"
    if recipe.model == TINY:
        yield f"the tiny model first learns from {recipe.tiny_scenes:,} scenes, which the figures below leave out"
    if not recipe.steps:
        return
    sampled, parts = round_episodes(recipe), data.training.parts
    rounds = math.ceil(recipe.steps * step_episodes(recipe) / (sampled * recipe.trl.get("num_iterations", 1)))
    draws = rounds * sampled // recipe.group_size
    counted = min(draws, _COUNTED_DRAWS)
    shares = Counter(data.training.drawn(draw) % len(parts) for draw in range(counted)) if parts[1:] else {0: counted}
    for number, part in enumerate(parts):
        own, name = round(draws * shares[number] / counted), part.summary.name
        if part.indices is None:
            yield f"{own:,} drawn from {name}, which is endless"
        elif own <= len(part.indices):
            yield f"{own:,} of the {len(part.indices):,} in {name}"
        else:
            yield f"all {len(part.indices):,} in {name}, {own / len(part.indices):.1f} times over"
    for questions in data.sets[1:]:
        count = len(questions.for_validation(recipe.val_questions))
        role = (
            ", to choose the best checkpoint" if questions is data.val_rows else ", only to watch" * bool(data.val_rows)
        )
        yield f"{count:,} of {questions.summary.name} in each of {validation_count(recipe):,} validations{role}"


def _episodes(lengths: Lengths) -> Iterator[str]:
    for stage, size in zip(("", " in validation", " in the warm start"), lengths, strict=True):
        if size and not (stage and lengths.training and size.tokens < 1.1 * lengths.training.tokens):
            pictures, replies = _several(size.pictures, "picture"), _several(size.replies, "reply", "replies")
            yield f"{size.tokens:,} tokens{stage}: {size.picture_tokens:,} in {pictures}, {size.written:,} in {replies}"


def _step(recipe: Recipe, fit: Fit, gpus: Gpus) -> Iterator[str]:
    if recipe.steps:
        episodes, own = step_episodes(recipe), fit.recipe
        yield f"{episodes:,} episodes in groups of {recipe.group_size}, for {_several(recipe.steps, 'step')}"
        passes = _several(own.accumulation // gpus.processes, "pass", "passes")
        in_flight = min(own.rollout_batch, round_episodes(recipe) // gpus.processes)
        yield f"each process has {in_flight} in flight, and then takes {passes} of {own.batch_size}"
    yield from (f"to fit: {change}" for change in fit.changes)


def _memory(recipe: Recipe, needs: Estimate, gpus: Gpus) -> Iterator[str]:
    if not needs.phases:
        return
    where = f" on each GPU of {gpus}, which has room for {size_text(room(recipe, gpus))}"
    yield size_text(needs.peak) + where * (recipe.device == "gpu")
    for name, parts in {
        "always": needs.held,
        **{f"in {phase}": parts for phase, parts in needs.phases.items()},
    }.items():
        shown = sorted(((value, part) for part, value in parts.items() if value > needs.peak / 100), reverse=True)
        if shown:
            yield f"{name}: {', '.join(f'{part} {size_text(value)}' for value, part in shown)}"


def _arithmetic(size: ModelSize, lengths: Lengths, shortest: EpisodeSize | None, fit: Fit, gpus: Gpus) -> Iterator[str]:
    if not (lengths.training and lengths.validation and shortest):
        return
    recipe, cases = (
        fit.recipe,
        {"every episode is the longest": lengths[:2], "all answer at once, in the fewest words": (shortest, shortest)},
    )
    episodes, validations, kind = step_episodes(recipe), validation_count(recipe), gpus.kind
    for words, (trained, validated) in cases.items():
        assert trained and validated
        step = sum(estimate(recipe, size, trained, sharded=gpus.sharded).flops.values())
        sampled = estimate(recipe, size, validated, sharded=gpus.sharded).flops["sampling"] / episodes
        flops = recipe.steps * step + validations * recipe.val_questions * sampled
        line = f"if {words}: {step:.1e} FLOP a step, {flops:.1e} in all"
        if recipe.in_bf16 and kind.teraflops:
            seconds = flops / (gpus.processes * kind.teraflops * 1e12 * _MATRIX_SHARE)
            seconds += recipe.steps * _writing(recipe, size, trained, episodes, recipe.rollout_batch, gpus)
            seconds += validations * _writing(recipe, size, validated, recipe.val_questions, fit.validating, gpus)
            line += f", roughly {duration(seconds)}"
        yield line


def _writing(recipe: Recipe, size: ModelSize, episode: EpisodeSize, count: int, in_flight: int, gpus: Gpus) -> float:
    """The seconds that so many episodes' replies take. For each token, a GPU reads the weights and the KV cache."""
    tower, own = size.language, math.ceil(count / gpus.processes)
    cache = min(own, in_flight) * episode.tokens / 2 * tower.layers * 4 * tower.keys
    read = 2 * (tower.active + tower.width * size.vocabulary) + cache
    each = read / ((gpus.kind.terabytes or math.inf) * 1e12 * _MEMORY_SHARE)
    replayed = size.caches and not (gpus.sharded or recipe.quantization or size.stored_bits)
    if not (replayed or recipe.vllm or recipe.vllm_url):
        each = max(each, tower.layers * _LAUNCH_SECONDS)
    return float((episode.written - episode.replies) * math.ceil(own / in_flight) * each)


def validation_count(recipe: Recipe) -> int:
    return math.ceil(float(recipe.steps / recipe.val_every)) + 1


def duration(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} hours" if seconds >= 5400 else _several(math.ceil(seconds / 60), "minute")


def size_text(count: float) -> str:
    return f"{count / GIB:,.1f} GiB" if count >= GIB / 10 else f"{count / 2**20:,.1f} MiB"


def _several(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
