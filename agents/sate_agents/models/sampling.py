"""Ask any chat model with the run's sampling settings."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from sate_agents.chat import ChatModel, Reply, Request
from sate_agents.config import Config
from sate_agents.models.settings import Sampling
from sate_agents.policy import EpisodeFailure, only_result
from sate_agents.settings import Rules
from sate_gym.core.errors import SateGymWarning

LONG_REPLY_TOKENS = 8192
"""Room for a model that thinks. It is also what SATE-Bench's own code allows open models."""


def warn_ignored(config: Config, names: Iterable[str], reason: str) -> None:
    """Tell the user which of these settings they gave in vain. A preset's or a checkpoint's pass without a word."""
    if ignored := [name for name in config.replace().unused() if name in set(names)]:  # a copy has nothing taken yet
        warnings.warn(f"{reason}, so {' and '.join(ignored)} will be ignored.", SateGymWarning, stacklevel=3)


class WarnOnce:
    """Call it with a warning. Each is given once, however many turns and threads have cause for it."""

    def __init__(self) -> None:
        self._first: dict[str, object] = {}

    def __call__(self, message: str) -> None:
        call = object()
        if self._first.setdefault(message, call) is call:  # one step, so no lock is needed
            warnings.warn(message, SateGymWarning, stacklevel=1)


class Sampled:
    """What a policy asks its model through. Each request gets the sampling values, and each reply is a `Reply`."""

    def __init__(self, model: ChatModel, config: Config) -> None:
        self._model = model
        self._values = {} if model.configured else msgspec.structs.asdict(config.group(Sampling))
        recorded = config.group(Rules).rules_version > 1
        given = {name: value for name, value in self._values.items() if recorded and name in config.given}
        self.settings: dict[str, Any] = {**given, **model.settings}
        """The model's own, with the sampling values that it is handed."""

    def reply(self, request: Request) -> Reply:
        return only_result(self.reply_many([request]))

    def reply_many(self, requests: Sequence[Request]) -> list[Reply | EpisodeFailure]:
        replies = self._model.reply_many([replace(request, **self._values) for request in requests])
        return [Reply(reply) if isinstance(reply, str) else reply for reply in replies]
