"""`frozen_answerer`: `seek:` with decisions that a training can change, and answers that it cannot."""

import math
from collections.abc import Sequence

from sate_agents.policy import Episode, Policy
from sate_agents.sate.seek import Seek, Seeking, about, judging, log_odds, mean_score
from sate_agents.sate.side_questions import is_side_question
from sate_agents.wrapper import WRAPS
from sate_gym.core.images import Pixels
from sate_gym.runs.records import Decision
from sate_gym.sate.records import Action

_WHICH_WAY = "The answer is elsewhere. Does a sign point to the left or to the right? Answer left or right."
"""Asked only which way to turn, a small model says where it expects the subject, and is slow to learn signs."""


class LearnedSeek(Seek):
    """Each decision is a reply that the model chooses, so GRPO can make it likelier or less likely.

    The model stops when it says that the subject is visible. It leans towards that as far as it is sure of its answer,
    so that at temperature 0 it stops just where `seek:` would. It chooses its way once, and keeps to it.
    """

    def __init__(self, policy: Policy, seeking: Seeking, spec: str) -> None:
        super().__init__(policy, seeking.seek_threshold, seeking.seek_tasks)
        self._named = {WRAPS: spec}

    def decide(self, episode: Episode) -> Decision | Action:
        return self.ask(episode) if is_side_question(episode) else super().decide(episode)

    def _judge(self, episode: Episode, views: Sequence[Pixels], sure: float) -> tuple[float, bool]:
        leaning = sure - 2 * log_odds(self.threshold, 1e-6)
        said = self.ask(judging(episode, views, leaning))
        if not said.probabilities:
            return 0.0, False
        yes, no = (math.log(max(said.probabilities[letter], 1e-30)) for letter in "AB")
        return mean_score(yes - no - leaning, sure), said.action == Action.A and self.threshold < 1

    def _move(self, episode: Episode) -> Action:
        if episode.decisions:
            return Action(episode.decisions[-1].action)
        said = self.ask(turning(episode, [episode.observation["image"]]))
        return Action.RIGHT if said.action == Action.B else Action.LEFT


def turning(episode: Episode, views: Sequence[Pixels]) -> Episode:
    """The side question of which way to go round. Its first reply is Left."""
    return about(episode, views, _WHICH_WAY, ["Left", "Right"])
