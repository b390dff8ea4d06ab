"""A model with random weights never asks to move, so its actions are scripted."""

from collections.abc import Sequence
from typing import Any

import msgspec

from sate_agents.policy import Episode, EpisodeFailure, Policy
from sate_gym.sate.records import Action


class Wandering(Policy):
    """Asks the model on every turn, but then moves three times in four, and otherwise guesses."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.batched, self.concurrency, self.settings = policy.batched, policy.concurrency, policy.settings

    def act(self, episode: Episode) -> Any:
        return _scripted(self._policy.act(episode), episode)

    def act_many(self, episodes: Sequence[Episode]) -> list[Any]:
        asked = zip(self._policy.act_many(episodes), episodes, strict=True)
        return [one if isinstance(one, EpisodeFailure) else _scripted(one, episode) for one, episode in asked]


def _scripted(decision: Any, episode: Episode) -> Any:
    moving = episode.turn < episode.max_turns and episode.rng.random() < 0.75
    legal = [action for action in Action if episode.info["action_mask"][action] and action.is_move == moving]
    return msgspec.structs.replace(decision, action=legal[episode.rng.integers(len(legal))])
