"""Policies without a model, which show what a score is worth."""

from typing import Any

from sate_agents.policy import Episode, Policy
from sate_gym.core.arguments import whole_number
from sate_gym.core.errors import SettingError
from sate_gym.metrics.sate import shortest_route, suffices
from sate_gym.sate.records import OPTION_LETTERS, Action, Evidence, Question


class OraclePolicy(Policy):
    """Takes the shortest way to the evidence, and answers rightly. Where evidence is not known, it answers at once."""

    access = "labels"

    def act(self, episode: Episode) -> Action:
        question: Question = episode.labels
        if question.evidence and episode.turn < episode.max_turns:
            route = shortest_route(question.shown_views[0], question.num_views, question.evidence.sufficient)
            if episode.turn <= len(route):
                return Action.LEFT if route[episode.turn - 1] > 0 else Action.RIGHT
        return Action.from_letter(question.answer)


class NeverMovePolicy(Policy):
    """Right when the views seen hold the evidence; otherwise it guesses among the factual options."""

    access = "labels"

    def act(self, episode: Episode) -> Action:
        question: Question = episode.labels
        if _has_seen_evidence(episode):
            return Action.from_letter(question.answer)
        options = zip(OPTION_LETTERS, question.options, strict=True)
        factual = [letter for letter, text in options if text and letter != _evidence(question).abstention]
        return Action.from_letter(factual[episode.rng.integers(len(factual))])


class SweepPolicy(NeverMovePolicy):
    """Goes left until it has seen the evidence, then answers rightly. If the turns run out first, it guesses."""

    def act(self, episode: Episode) -> Action:
        if episode.turn < episode.max_turns and not _has_seen_evidence(episode):
            return Action.LEFT
        return super().act(episode)


class FixedPolicy(NeverMovePolicy):
    """Sees `views` views going left, whatever they show, and then answers as `never-move` does."""

    def __init__(self, views: Any) -> None:
        self.views = whole_number("The K of fixed:K", views, 1, 1000)

    def act(self, episode: Episode) -> Action:
        return Action.LEFT if episode.turn < min(self.views, episode.max_turns) else super().act(episode)


def _evidence(question: Question) -> Evidence:
    if question.evidence is None:
        raise SettingError(
            f"sweep, never-move and fixed:K must know which views hold the evidence, and the question with index "
            f"{question.index} does not say. Give its record `evidence`, or use the random or oracle policy."
        )
    return question.evidence


def _has_seen_evidence(episode: Episode) -> bool:
    seen = episode.info.get("views") or [info["view"] for info in episode.infos]
    return suffices(seen, _evidence(episode.labels).sufficient)
