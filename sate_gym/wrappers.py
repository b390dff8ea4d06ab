"""Wrappers that fit the SATE environments to language models, memoryless policies and numeric RL libraries."""

import re
import zlib
from itertools import pairwise
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import NDArray

from sate_gym.core import arguments
from sate_gym.core.errors import SettingError, quoted
from sate_gym.core.spaces import UnicodeText, image_space
from sate_gym.sate.env import Observation, SateEnv
from sate_gym.sate.records import OPTION_LETTERS, Action
from sate_gym.sate.replies import Rule, read_reply

__all__ = ["NumericObservations", "TextActions", "ViewHistory"]

Step = tuple[Observation, Any, bool, bool, dict[str, Any]]


def _sate(env: gym.Env[Any, Any], wrapper: object) -> SateEnv:
    if not isinstance(env.unwrapped, SateEnv):
        raise SettingError(f"{type(wrapper).__name__} wraps the SATE environments, not {env.unwrapped}.")
    return env.unwrapped


class TextActions(gym.Wrapper[Observation, Any, Observation, Any], RecordConstructorArgs):
    """Take a model's reply as the action. An unreadable one is `FORFEIT`; `info["action"]` says how it was read.

    Args:
        env: A SATE environment.
        parser: The rule by which replies are read.

    >>> import sate_gym
    >>> env = TextActions(gym.make("SATE-Active-v0", image_size=(64, 36)))
    >>> observation, info = env.reset(seed=0)
    >>> Action(env.step("I need a better view, so X.")[4]["action"]).name
    'LEFT'
    """

    def __init__(self, env: gym.Env[Any, Any], parser: Rule = "careful") -> None:
        RecordConstructorArgs.__init__(self, parser=parser)
        gym.Wrapper.__init__(self, env)
        self._inner, self.parser = _sate(env, self), parser
        read_reply("", {}, parser)  # an unknown rule is refused now rather than at the first step
        self.action_space = UnicodeText()

    def step(self, action: str) -> Step:
        if not isinstance(action, str):
            raise SettingError(f"With TextActions, an action is a model's reply, not {quoted(action)}.")
        read = Action.from_letter(
            read_reply(action, self._inner.options, self.parser, moves=self._inner.setting == "active")
        )
        observation, reward, terminated, truncated, info = self.env.step(read)
        return observation, reward, terminated, truncated, info | {"action": int(read)}


class ViewHistory(gym.Wrapper[Observation, Any, Observation, Any], RecordConstructorArgs):
    """Add `history`: the Active episode's last `length` views, newest first, and black where there is none yet.

    Args:
        env: `SATE-Active-v0`, or a wrapper of it.
        length: How many views to hold. By default, as many as there are turns.
    """

    def __init__(self, env: gym.Env[Any, Any], length: int | None = None) -> None:
        RecordConstructorArgs.__init__(self, length=length)
        gym.Wrapper.__init__(self, env)
        inner = _sate(env, self)
        if inner.setting != "active" or not isinstance(env.observation_space, spaces.Dict):
            raise SettingError("ViewHistory is for SATE-Active-v0. A Passive observation already holds all its views.")
        length = inner.max_turns if length is None else arguments.whole_number("length", length, 1, 1000)
        history = image_space(inner.image_size, length)
        self.observation_space = spaces.Dict({**env.observation_space.spaces, "history": history})
        self._history = np.zeros(history.shape, np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._history[:] = 0
        self._history[0] = observation["image"]
        return observation | {"history": self._history.copy()}, info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if not terminated:  # the last step shows no new view
            self._history = np.concatenate([observation["image"][None], self._history[:-1]])
        return observation | {"history": self._history.copy()}, reward, terminated, truncated, info


class NumericObservations(gym.ObservationWrapper[Observation, Any, Observation], RecordConstructorArgs):
    """A flat `Dict` of numbers, as Stable-Baselines3 needs.

    Text becomes `text_size` hashed counts of its words and word pairs: `question`, and `options` for the five in a
    row. Several views (`history`, or Passive's `images`) become one `image` with three channels for each.
    `action_mask` is added.

    Args:
        env: A SATE environment.
        text_size: How many numbers stand for each piece of text.
    """

    def __init__(self, env: gym.Env[Any, Any], text_size: int = 128) -> None:
        RecordConstructorArgs.__init__(self, text_size=text_size)
        gym.ObservationWrapper.__init__(self, env)
        self._inner = _sate(env, self)
        self.text_size = arguments.whole_number("text_size", text_size, 1, 2**20)
        given: Any = env.observation_space
        self._views = given["history"].shape[0] if "history" in given.spaces else self._inner.source.max_shown
        width, height = self._inner.image_size
        self.observation_space = spaces.Dict(
            {
                "image": spaces.Box(0, 255, (height, width, 3 * self._views), np.uint8),
                "question": spaces.Box(0, 1, (self.text_size,), np.float32),
                "options": spaces.Box(0, 1, (len(OPTION_LETTERS) * self.text_size,), np.float32),
                "action_mask": spaces.MultiBinary(len(self._inner.action_masks())),
                **{name: given[name] for name in ("num_views", "turn") if name in given.spaces},
            }
        )

    def observation(self, observation: Observation) -> Observation:
        key = next((key for key in ("history", "images") if key in observation), None)
        views = [observation["image"]] if key is None else list(observation[key])
        views += [np.zeros_like(views[0])] * (self._views - len(views))
        return {
            "image": np.concatenate(views, axis=-1),
            "question": self._hashed(observation["question"]),
            "options": np.concatenate([self._hashed(option) for option in observation["options"]]),
            "action_mask": self._inner.action_masks(),
            **{name: observation[name] for name in ("num_views", "turn") if name in observation},
        }

    def _hashed(self, text: str) -> NDArray[np.float32]:
        """Unit-length counts. CRC-32 is the same in every process, which Python's own hash is not."""
        words = re.findall(r"\w+", text.casefold())
        terms = [*words, *(f"{first} {second}" for first, second in pairwise(words))]
        counts = np.bincount([zlib.crc32(term.encode()) % self.text_size for term in terms], minlength=self.text_size)
        return np.asarray(counts / (np.linalg.norm(counts) or 1), np.float32)
