"""`sate-gym grid --recipe`: a training for every combination of settings and seeds, each evaluated when it ends."""

import gc
import math
import os
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from sate_agents.config import Configs, load_config
from sate_agents.evaluation import Result, run_job
from sate_agents.grid import MAX_RUNS, cell_name, check_grid_folder
from sate_agents.job import Job
from sate_agents.models.settings import Loading
from sate_agents.ranks import launched_rank
from sate_agents.registration import config_for
from sate_gym.core.errors import SettingError
from sate_gym.core.settings import flat_name, one_or_more
from sate_gym.core.sources import scheme_of
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.leaderboard.entries import RECIPE
from train_grpo.config import Recipe, as_json, load_recipe
from train_grpo.rules import training_rules
from train_grpo.training import train

TRAININGS = "trainings"


class Training(NamedTuple):
    """One training of a grid, with the values that tell it from the others."""

    chosen: dict[str, Any]
    recipe: Recipe


def train_grid(
    recipe: str | os.PathLike[str],
    data: Any,
    *,
    out: str | os.PathLike[str],
    vary: Mapping[str, Iterable[Any]] | None = None,
    seeds: Iterable[int] = (0,),
    envs: Iterable[str] = (),
    overrides: Mapping[str, Any] | None = None,
    limit: int | None = None,
    config: Configs = None,
    progress: bool = True,
) -> list[Result]:
    """Train under every combination of some settings and seeds, and evaluate each best checkpoint. It resumes.

    The runs record the values as `train.NAME`, so that `sate-gym leaderboard OUT --by NAME` compares along them.

    Args:
        recipe: A built-in recipe or a recipe file.
        data: What the checkpoints are evaluated on. It also stands in for a built-in recipe's own folder of data.
        out: Gets a run folder for each evaluation, and the trainings' folders under `trainings`.
        vary: The values to try of each setting of the recipe. None stands for the recipe's own.
        seeds: The trainings' seeds.
        envs: The environments to evaluate in. By default the recipe's.
        overrides: Settings of all the trainings.
        limit: Play only the first so many questions in each evaluation.
        config: Settings of the evaluations: a `Config`, presets or files.
        progress: Whether to show each evaluation's progress and table.

    Returns:
        A result for each evaluation. If one stops early, nothing further is begun.
    """
    folder, whole, envs = Path(out).expanduser(), load_config(config), list(envs)
    check_grid_folder(folder)
    if launched_rank().count > 1:
        raise SettingError("A grid trains in one process. For several GPUs, launch `sate-gym train` for each value.")
    shared = {name: whole.given[name] for name in ("skip_missing", "videos") if name in whole.given}
    trainings = _plan(recipe, data, vary or {}, list(seeds), shared | dict(overrides or {}))
    for env in envs or {one.recipe.env for one in trainings}:  # before hours of training, and not after
        EpisodeSet(env, data, whole.env_options(), whole.wrappers).first(limit)
    name, results = Path(recipe).stem, []
    for chosen, own in trainings:
        best = train(own, folder / TRAININGS / cell_name(name, chosen, own.seed))
        prefix = training_rules(own.env).playing(own)[0]
        loading = {option: value for option in Loading.__struct_fields__ if (value := getattr(own, option))}
        for env in envs or [own.env]:
            gc.collect()  # the last model's weights, before the next are loaded
            spec, place = f"{prefix}hf:{best}", folder / cell_name(name, {"env": env, **chosen}, own.seed)
            job = Job(spec, env, data, limit, own.seed, config_for(spec, whole, loading), place, f"trained:{name}")
            values = {f"train.{setting}": as_json(getattr(own, setting)) for setting in chosen}
            job.narrow(job.plan, **{RECIPE: name}, **values)
            results.append(run_job(job, progress))
            del job
            if results[-1].remaining:
                return results
    return results


def _plan(
    source: str | os.PathLike[str],
    data: Any,
    vary: Mapping[str, Iterable[Any]],
    seeds: list[int],
    given: dict[str, Any],
) -> list[Training]:
    """Every training, with its settings checked. All those of one seed come before those of the next."""
    axes = {flat_name(name): one_or_more(vary[name]) for name in sorted(vary, key=flat_name)}
    if "seed" in axes or "seed" in given:
        raise SettingError("Give the trainings' seeds as --seeds.")
    if not 0 < (count := len(seeds) * math.prod(map(len, axes.values()))) <= MAX_RUNS:
        raise SettingError(f"This grid has {count:,} trainings. Give from 1 to {MAX_RUNS:,}.")
    base = load_recipe(source, **given)
    if "data" not in base.replace().unused() and isinstance(base.data, str) and not scheme_of(base.data):
        given = {"data": data[0] if isinstance(data, list) and len(data) == 1 else data} | given
    trainings = []
    for seed, *values in product(seeds, *axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        own = {name: value for name, value in chosen.items() if value is not None}
        trainings.append(Training(chosen, load_recipe(source, **given | own, seed=seed)))
    return trainings
