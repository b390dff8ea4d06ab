"""What the adapters share: an environment named by plain values, which can cross to another process."""

import json
import math
import os
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from sate_agents.chat_env import ChatEnv, Messages
from sate_agents.config import load_config
from sate_agents.policy import EpisodeFailure
from sate_gym.core.errors import SettingError, quoted


def describe(env: str, data: Any, settings: Mapping[str, Any]) -> str:
    """The arguments of a `ChatEnv`, as JSON. Python of your own must be given as `py:` references."""
    return json.dumps({"env_id": env, "data": data, **settings}, sort_keys=True, default=_as_text)


def new_env(description: str) -> ChatEnv:
    """An environment for one episode. Its data is opened once in each process."""
    return _opened(description).fork()


def after_reply(before: Messages, now: Messages) -> Messages:
    """What a step added to the conversation, apart from the reply itself."""
    if now[: len(before)] != before:
        raise SettingError(
            "This library can only add to a conversation, and these settings rewrite its earlier messages. Leave out "
            "keep_views and the authors' grpo variant."
        )
    return now[len(before) + 1 :]


def episode_figures(env: ChatEnv) -> dict[str, float]:
    """The benchmark's own figures for the episode that has just ended. Without ground truth, its reward is NaN."""
    record = env.record
    if record is None:
        return {}
    accuracy = {"accuracy": float(record.outcome["correct"])} if "correct" in record.outcome else {}
    reward = record.reward if record.outcome.get("scored", True) else math.nan
    return {**accuracy, "reward": reward, "steps": float(len(record.turns))}


def known_figures(env: ChatEnv) -> dict[str, float]:
    """The same, for a library that cannot leave a reward out."""
    figures = episode_figures(env)
    if math.isnan(figures.get("reward", 0.0)):
        raise EpisodeFailure(
            f"A query of {env.episodes.summary.name} has no true boxes, so it has no reward. Keep only the datasets "
            "and videos that have them, with the settings datasets and video_names."
        )
    return figures


@lru_cache(maxsize=8)
def _opened(description: str) -> ChatEnv:
    arguments = json.loads(description)
    given = {name: value for name, value in arguments.items() if name == "keep_reasoning"}
    if not load_config(arguments.get("config"), **given).keep_reasoning:
        raise SettingError("This library keeps every reply as it was written. Leave keep_reasoning out.")
    return ChatEnv(**arguments)


def _as_text(value: object) -> str:
    if not isinstance(value, os.PathLike):
        raise SettingError(f"{quoted(value)} cannot be sent to another process. Name it as py:file.py:name.")
    return str(os.fspath(value))
