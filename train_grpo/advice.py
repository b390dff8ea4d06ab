"""What the user is told before a training and after it."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from sate_agents.chat import ChatModel, Request
from sate_agents.config import Config
from sate_agents.models import settings as model_settings
from sate_agents.models.settings import Loading
from sate_agents.settings import PromptChoice, Wrapping
from sate_agents.specs import make_policy
from sate_gym.core.setting_fields import STORED
from sate_gym.core.sources import scheme_of
from train_grpo import history
from train_grpo.data import Data
from train_grpo.progress import say, warn
from train_grpo.recipe import Recipe, as_json, given_by_user, idle_settings
from train_grpo.rules import training_rules
from train_grpo.training_sets import Episodes


class _Unasked(ChatModel):
    def reply(self, request: Request) -> str:
        return ""


def unused_settings(recipe: Recipe) -> Iterator[str]:
    """A sentence for each setting that was given to no effect. A faulty prompt shows here, before any download."""
    yield from idle_settings(recipe)
    config = recipe.config
    config.env_options()
    groups: list[Any] = [Wrapping, *model_settings.GROUPS, *([PromptChoice] if recipe.prompt_file is None else [])]
    for group in groups:
        config.group(group)
    if training_rules(recipe.env).playing(recipe) != [""]:  # no policy can be made to ask, without its tracker
        return
    make_policy(_Unasked(), recipe.env, config)
    for name in set(config.unused()) & set(given_by_user(recipe)):
        yield f"Nothing in a training on {recipe.env} uses {name}. Leave it out."


def announce_best(recipe: Recipe, data: Data, log: history.Log, folder: Path) -> None:
    best = max(history.validations(log), key=history.score)
    score, start = history.score(best), history.at_start(log)
    against = "" if start is None else f", against {start:.3f} before the first step"
    say(f"The best checkpoint is step {best['step']}'s, with a validation reward of {score:.3f}{against}.")
    if start is not None and score <= start:
        warn(
            f"The best checkpoint is {'worse' if score < start else 'no better'} on validation than the model at "
            f"step 0 ({score:.3f} against {start:.3f}). This training has not been shown to help."
        )
    say(f"Run it with: {eval_command(recipe, data, folder)}")


def eval_command(recipe: Recipe, data: Data, folder: Path) -> str:
    """Evaluates a checkpoint on the test split that belongs to the validation data, or else on that data itself."""
    prefix, *flags = training_rules(recipe.env).playing(recipe)
    words = ["sate-gym", "eval", "--policy", f"{prefix}hf:{folder}", *flags]
    if recipe.env != Recipe().env:
        words += ["--env", recipe.env]
    part, name = data.validation.parts[0], None
    if isinstance(part, Episodes):
        test = part.benchmark.other_split("test")
        name = part.given if test is None else test
        if isinstance(name, str | os.PathLike):
            words += ["--data", os.fspath(name)]
        if test is None and part.indices is None:
            words += ["--limit", str(recipe.val_questions)]
    rules, options = training_rules(recipe.env), recipe.config.env_options()
    for option, value in options.items():
        if option not in Config.marked(STORED) and not (scheme_of(name) and rules.about_files(option)):
            words += ["--set", f"{'' if option in Config.declared else 'env.'}{option}={_written(value)}"]
    for option in Loading.__struct_fields__:
        if value := getattr(recipe, option):
            words += ["--set", f"{option}={_written(value)}"]
    return shlex.join(words)


def _written(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(as_json(value)).decode()
