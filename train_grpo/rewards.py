"""The user's own rewards, which are added to the benchmark's. The paper's reward is in `sate/single_turn.py`."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from sate_agents.policy import Episode
from sate_gym.core.errors import SateGymError, SettingError, quoted
from sate_gym.core.fingerprints import described
from sate_gym.core.references import name_of, resolve, weighted

ENVIRONMENT = "environment"
_OWN_TERMS = (ENVIRONMENT, "accuracy", "format", "action")
_LARGEST = 1e15
"""Advantages are worked out in 32 bits, in which the square of a larger reward may overflow."""


class UserRewards:
    """The user's reward functions, by the names that they are logged under."""

    def __init__(self, given: Sequence[Any]) -> None:
        self.functions: dict[str, Callable[[Episode], Any]] = {}
        self.weights: dict[str, float] = {}
        for part, weight in weighted(given, "rewards"):
            function = resolve(part)
            if isinstance(function, type) or not callable(function):
                raise SettingError(
                    f"A reward is called with the finished episode and returns a number, which {quoted(part)} does "
                    "not. Give a function, a callable object, or py:file.py:name."
                )
            name = stem = re.split(r"[:.]", name_of(function))[-1].strip("<>")
            number = 1
            while name in self.functions or name in _OWN_TERMS:
                name = f"{stem}_{(number := number + 1)}"
            self.functions[name], self.weights[name] = function, 1.0 if weight is None else weight

    def described(self) -> list[str]:
        """Each function with its fingerprint and weight, as a folder records them."""
        return [f"{described(function)} @{self.weights[name]:g}" for name, function in self.functions.items()]

    def terms(self, episode: Episode) -> dict[str, float]:
        """What each function gives a finished episode, before its weight."""
        terms = {}
        for name, function in self.functions.items():
            try:
                value = function(episode)
            except Exception as error:
                error.add_note(f"Training has stopped: the reward {name} raised this on episode {episode.index}.")
                raise
            terms[name] = checked_reward(name, value, episode)
        return terms


def checked_reward(name: str, value: Any, episode: Episode) -> float:
    """TRL would count None or NaN as 0, and train on."""
    try:
        if not isinstance(value, str | bytes) and abs(number := float(value)) < _LARGEST:
            return number
    except (TypeError, ValueError, OverflowError, RuntimeError):
        pass
    raise SateGymError(
        f"Training has stopped: the reward {name} is {quoted(value)} on episode {episode.index}. "
        f"It must always be a finite number, smaller than {_LARGEST:g}."
    )
