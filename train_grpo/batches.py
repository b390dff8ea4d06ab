"""How a step's episodes are shared among processes and passes. The step itself depends on neither."""

import math
from typing import Any

from sate_gym.core.errors import SettingError
from train_grpo.config import Recipe

_TIED_IN_TRL = ("top_entropy_quantile", "use_adaptive_entropy")


def step_episodes(recipe: Recipe) -> int:
    """In all processes together."""
    return int(recipe.batch_size * recipe.accumulation)


def round_episodes(recipe: Recipe) -> int:
    """Those that are sampled together. They are a step's, unless TRL is told to sample more or fewer."""
    passes, episodes = (recipe.trl.get(name) for name in ("steps_per_generation", "generation_batch_size"))
    for name, value in ("steps_per_generation", passes), ("generation_batch_size", episodes):
        if value is not None and not (isinstance(value, int) and value > 0):
            raise SettingError(f"trl.{name} must be a whole number above 0.")
    if passes and episodes:
        raise SettingError("trl.steps_per_generation and trl.generation_batch_size say the same. Leave one out.")
    return int(episodes or recipe.batch_size * (passes or recipe.accumulation))


def warm_examples(recipe: Recipe) -> int:
    """In a step of the supervised warm start. 0 if there is none."""
    taught = bool(recipe.demonstrations or recipe.warm_start)
    return int(taught * (recipe.warm_batch_size or recipe.batch_size) * recipe.accumulation)


def tied_to_passes(recipe: Recipe) -> str | None:
    """A setting under which TRL averages over each pass, so that passes of another size give another gradient."""
    tied = {"loss=bnpo": recipe.loss == "bnpo", "entropy_bonus": recipe.entropy_bonus}
    tied |= {f"trl.{name}": name in recipe.trl for name in _TIED_IN_TRL}
    return next((name for name, given in tied.items() if given), None)


def check_batches(recipe: Recipe, processes: int) -> None:
    """A step must hold whole groups, and give every process as many episodes."""
    episodes, sampled = step_episodes(recipe), round_episodes(recipe)
    step = f"A step has {episodes} episodes (batch_size {recipe.batch_size} × accumulation {recipe.accumulation})"
    if sampled != episodes:
        step += f", which are sampled {sampled} at a time"
    if sampled % recipe.group_size:
        raise SettingError(f"{step}, and they do not make whole groups of {recipe.group_size}. Change one of these.")
    if recipe.steps and (both := math.gcd(episodes, sampled)) % processes:
        near = math.lcm(recipe.batch_size, recipe.group_size, processes)
        larger = math.ceil(episodes / near) * near // recipe.batch_size
        raise SettingError(
            f"{step}, and {processes} processes cannot share them evenly. Use {pass_size(both, 1, processes)} "
            f"processes, or take a larger step with accumulation={larger}."
        )
    if warm_examples(recipe) % processes:
        size = math.ceil((recipe.warm_batch_size or recipe.batch_size) / processes) * processes
        raise SettingError(
            f"A step of the warm start has {warm_examples(recipe)} episodes, and {processes} processes cannot share "
            f"them evenly. Set warm_batch_size={size}."
        )


def pass_size(episodes: int, processes: int, most: int) -> int:
    """The largest pass of at most `most` episodes that goes evenly into a process's share of them."""
    return next(size for size in range(most, 0, -1) if episodes // processes % size == 0)


def in_passes(recipe: Recipe, processes: int, most: int | None = None) -> Recipe:
    """The same training, with a `batch_size` that these processes can all take, and that is at most `most`."""
    episodes, sampled = step_episodes(recipe), round_episodes(recipe)
    size = pass_size(math.gcd(episodes, sampled), processes, min(recipe.batch_size, most or recipe.batch_size))
    changes: dict[str, Any] = {"batch_size": size, "accumulation": episodes // size}
    if recipe.trl.get("steps_per_generation"):
        changes["trl"] = recipe.trl | {"steps_per_generation": None, "generation_batch_size": sampled}
    return recipe.updated(changes, quiet=True)
