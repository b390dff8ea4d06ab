"""What training must know of a benchmark beyond what evaluation does."""

import inspect
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from sate_agents.config import Config
from sate_agents.policy import Episode
from sate_gym.core.arguments import EnvSettings
from sate_gym.core.errors import SettingError
from sate_gym.core.registry import Registry
from sate_gym.runs.benchmark import Benchmark
from sate_gym.runs.episode_set import benchmark_id
from sate_gym.runs.registration import canonical_id


class TrainingRules:
    """How a benchmark is trained on. As it stands it suits any `Benchmark`, so most need no subclass.

    Its methods are handed the `Recipe`.

    Args:
        env_id: The benchmark's id.

    Attributes:
        undeclared_data: Why data that declares no split must be taken for evaluation data, if it must.
        training_data: What to train on where a recipe names nothing, if not the train split of the default data.
        takes_recipes_data: Whether the data that the built-in recipes name can be played.
    """

    undeclared_data = training_data = ""
    takes_recipes_data = False

    def __init__(self, env_id: str) -> None:
        self.env_id = env_id

    def conflicts(self, recipe: Any) -> Iterator[str]:
        """A message for each setting that this benchmark cannot be trained with."""
        if recipe.method == "single-turn":
            yield f"{self.env_id} has no single-turn reward. Set method=multi-turn."

    def completed(self, recipe: Any) -> Any:
        """The recipe with whatever follows from its data filled in."""
        return recipe

    def foreign_settings(self) -> list[str]:
        """The settings that a built-in recipe may hold, and that mean nothing to this benchmark."""
        maker: Any = gym.spec(self.env_id).entry_point
        taken = inspect.signature(load_env_creator(maker) if isinstance(maker, str) else maker).parameters
        names = [name for name, field in Config.declared.items() if issubclass(field.group, EnvSettings)]
        return [name for name in names if name not in taken] + ([] if self.takes_recipes_data else ["data"])

    def about_files(self, setting: str) -> bool:
        """Whether an argument of the environment concerns files alone, and so is kept from data that a scheme names."""
        return False

    def asks_for_reasoning(self, recipe: Any) -> bool:
        """Whether the recipe's prompt asks the model to reason before it acts."""
        return bool(recipe.prompt.lower() != "letter")

    def rewardable(self, benchmark: Benchmark) -> Sequence[int] | None:
        """The indices of the episodes that can earn a reward. None if there is no end to them."""
        return benchmark.indices

    def scene(self, benchmark: Benchmark, index: int) -> Hashable | None:
        """Equal for episodes that show the same scene. None if that is not known."""
        return None

    def going_on(self, recipe: Any, episode: Episode) -> Any:
        """An action that keeps an episode going, from which its greatest length is planned. None if none is known."""
        return None

    def text_length(self, benchmark: Benchmark, index: int) -> int:
        """How many characters of its own an episode's prompt has, if that is known without playing it."""
        return 0

    def demonstrations(self, recipe: Any) -> Any:
        """What `recipe.demonstrations` names, if the benchmark reads that in a way of its own.

        The result has a `fingerprint`, a sized `episodes`, and `turns(number)`, which yields each `Request` of an
        episode with the reply to teach. Any `cautions` that it has are shown, and recorded with the checkpoint.
        With a `scene(number)` as `scene` here gives it, episodes in the validation's scenes are left out.
        """
        return None

    def playing(self, recipe: Any) -> list[str]:
        """What stands before `hf:` in the policy that plays the trained model, and then any options that it needs."""
        return [""]

    def single_turn(self, recipe: Any, data: Any) -> Any:
        """The `TrainingSet` that `method=single-turn` plays of one source, if `conflicts` allows that method."""
        raise SettingError(f"{self.env_id} has no single-turn reward. Set method=multi-turn.")


TRAINING_RULES: Registry[type[TrainingRules]] = Registry("benchmark with training rules", "sate_gym.training_rules")


def register_training_rules(env_id: str, rules: type[TrainingRules] | str, *, replace: bool = False) -> None:
    """Give a benchmark rules of its own for training, such as which of its data is meant for evaluation.

    An installed package can do the same with an entry point in the group `sate_gym.training_rules`.

    Args:
        env_id: The benchmark's id.
        rules: A subclass of `TrainingRules`, which may be given as `module:name`.
        replace: Whether it may take the place of those that the benchmark has.
    """
    TRAINING_RULES.register(env_id, rules, replace)


def training_rules(env: str) -> TrainingRules:
    """The rules of the benchmark that an id names or wraps."""
    env_id = _benchmark_id(canonical_id(env))
    return (TRAINING_RULES[env_id] if TRAINING_RULES.find(env_id) else TrainingRules)(env_id)


_benchmark_id = cache(benchmark_id)  # a wrapping id has to be made to be looked into

register_training_rules("SATE-Active-v0", "train_grpo.sate.rules:ActiveRules")
register_training_rules("SATE-Passive-v0", "train_grpo.sate.rules:PassiveRules")
register_training_rules("SVAG-Grounding-v0", "train_grpo.svag.rules:GroundingRules")
