"""A training from start to end: the checks, the warm start, GRPO, and the comparison."""

import os
import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec

from sate_agents.config import Config
from sate_agents.models.settings import Loading
from sate_gym.core.errors import SateGymError, SettingError
from sate_gym.core.fingerprints import in_use
from sate_gym.core.references import resolve, weighted
from sate_gym.core.settings import STORED
from train_grpo import logs
from train_grpo.config import Recipe, as_json, load_recipe, unused_settings
from train_grpo.data import Data, open_data
from train_grpo.folder import Folder
from train_grpo.logs import say, warn
from train_grpo.machine import (
    check_machine,
    check_versions,
    cudnn_attention,
    full_disk_explained,
    missing_packages,
    out_of_memory_explained,
)
from train_grpo.rules import training_rules
from train_grpo.settings import TINY
from train_grpo.training_sets import Episodes, env_options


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
    folder = Path(out).expanduser().absolute()
    with out_of_memory_explained(), full_disk_explained(folder), in_use(_users_objects(recipe)):
        return _run(recipe, Folder(folder))


def dry_run(
    recipe: Recipe | str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    /,
    *,
    gpus: str | None = None,
    fsdp: bool = False,
    **overrides: Any,
) -> str:
    """Check a training and say what it needs, with no weights and no GPU. Nothing is written.

    A few episodes are played with scripted replies, through the recipe's data, wrappers, prompt and rewards.

    Args:
        recipe: As for `train`. Its `model` may be a folder that holds only a configuration.
        out: If it is given, it must be a folder in which this training can begin or resume.
        gpus: Those to plan for, as in `4xH100` or `2x48GB`. By default one of this machine's, or else an H100.
        fsdp: Whether the weights are to be sharded over them.
        **overrides: As for `train`.

    Returns:
        The plan, as text: the questions, the longest episode, the peak memory on each GPU and the arithmetic.

    Raises:
        SateGymError: For whatever would stop the training from starting, or if it will not fit.
    """
    recipe = load_recipe(recipe, **overrides)
    for lack in missing_packages(recipe):
        warn(f"The dry run goes on, but a training would stop. {lack}")
    check_versions()

    from train_grpo.arguments import check_arguments, check_with_trl
    from train_grpo.plan.planning import chosen_gpus, describe

    chosen = chosen_gpus(recipe, gpus, fsdp)
    check_arguments(recipe, chosen.processes)
    check_with_trl(recipe)
    with in_use(_users_objects(recipe)):
        data, warm_start, *_ = _opened(recipe)
        facts = _facts(data, warm_start, chosen.processes, fsdp)
        resuming = out is not None and Folder(Path(out).expanduser().absolute()).resumes(recipe, facts)
        plan = describe(recipe, data, warm_start, chosen)
    return f"{plan}\nEverything that can be checked here is in order.{f' It will resume in {out}.' * resuming}"


def _opened(recipe: Recipe) -> tuple[Data, Any, list[str], Any]:
    """The data, any warm start, what is to be said of their data, and any comparison."""
    from train_grpo.comparison import Comparison
    from train_grpo.warm_start import plan_warm_start

    if unused := list(unused_settings(recipe)):
        raise SettingError(" ".join(unused))
    data = open_data(recipe)
    for part in (part for questions in data.sets[1:] for part in questions.parts if part.is_split):
        say(f"{part.summary.name} has no val split, so {len(part.indices or ()):,} of its questions are held out.")
    warm_start = plan_warm_start(recipe, data)
    cautions = [*data.cautions, *(warm_start.cautions if warm_start else ())]
    for message in cautions:
        warn(message)
    return data, warm_start, cautions, Comparison(recipe, data) if recipe.compare_questions and recipe.steps else None


def _facts(data: Data, warm_start: Any, processes: int, sharded: bool) -> dict[str, Any]:
    taught = warm_start.fingerprint if warm_start else None
    return data.fingerprints() | {"demonstration_data": taught, "processes": processes, "fsdp": sharded}


def _run(recipe: Recipe, folder: Folder) -> Path:
    # These need the `train` extra, which `check_machine` has found.
    from accelerate import PartialState

    from sate_agents.models.local.checkpoint import without_progress_bars
    from sate_agents.models.local.prefix_cache import one_encoder
    from train_grpo.arguments import check_arguments, join_processes, warm_start_arguments
    from train_grpo.callbacks import agreed
    from train_grpo.plan.planning import fit_to_own_gpus
    from train_grpo.sampling import sharding
    from train_grpo.trainer import run_grpo

    # Everything is read and checked before a model is loaded.
    check_arguments(recipe, processes := join_processes(recipe, folder.path))
    data, warm_start, cautions, comparison = _opened(recipe)
    state = PartialState(cpu=recipe.device == "cpu")
    fitted = fit_to_own_gpus(recipe, data, processes) if recipe.device == "gpu" and recipe.model != TINY else recipe
    facts = _facts(data, warm_start, processes, sharding.wanted())
    with ExitStack() as held, without_progress_bars(), cudnn_attention(recipe.cudnn_attention):
        refusal = None
        if state.is_main_process:
            try:
                held.enter_context(folder.held(recipe, facts, cautions))
            except SateGymError as error:
                refusal = error
        if refusal := agreed(refusal):  # so that all processes stop together
            raise refusal

        with one_encoder():
            if warm_start and not agreed(folder.warm_start.exists()):
                warm_start.teach(warm_start_arguments(recipe, folder.warm_checkpoints, fitted.warm_batch_size), folder)
                state.wait_for_everyone()
            if not recipe.steps:
                say(f"The warm start is done. Run it with: {_eval_command(recipe, data, folder.warm_start)}")
                return folder.warm_start
            start = str(folder.warm_start) if warm_start else recipe.model
            log = run_grpo(fitted, start, data, folder)
        logs.announce_best(log)
        say(f"Run it with: {_eval_command(recipe, data, folder.best)}")
        if comparison:
            comparison.run(start, folder, state)
    return folder.best


def _users_objects(recipe: Recipe) -> list[Any]:
    given = (recipe.wrappers, recipe.rewards, recipe.data, recipe.extra_data, recipe.val_data)
    parts = [part for some in given if some is not None for part, _ in weighted(some, "the recipe")]
    return [resolve(part) for part in parts]


def _eval_command(recipe: Recipe, data: Data, checkpoint: Path) -> str:
    """Evaluates a checkpoint on the test split that belongs to the validation data, or else on that data itself."""
    prefix, *flags = training_rules(recipe.env).playing(recipe)
    words = ["sate-gym", "eval", "--policy", f"{prefix}hf:{checkpoint}", *flags]
    if recipe.env != Recipe().env:
        words += ["--env", recipe.env]
    part, name = data.validation.parts[0], None
    if isinstance(part, Episodes):
        test = part.benchmark.other_split("test")
        name = ("TEST_DATA" if part.is_split else part.given) if test is None else test
        if isinstance(name, str | os.PathLike):
            words += ["--data", os.fspath(name)]
        if test is None and part.indices is None:
            words += ["--limit", str(recipe.val_questions)]
    for option, value in env_options(recipe, name).items():
        if option not in Config.marked(STORED):
            words += ["--set", f"{'' if option in Config.declared else 'env.'}{option}={_written(value)}"]
    for option in Loading.__struct_fields__:
        if value := getattr(recipe, option):
            words += ["--set", f"{option}={_written(value)}"]
    return shlex.join(words)


def _written(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(as_json(value)).decode()
