"""Policies without a model, which show what a score is worth."""

from sate_agents.policy import Episode, Policy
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


class SweepPolicy(Policy):
    """Goes left until it has seen the evidence, then answers rightly. If the turns run out first, it guesses.

    With `views`, it sees just that many, whatever they show. It guesses among the factual options.
    """

    access = "labels"

    def __init__(self, views: int | None = None) -> None:
        self.views = views

    def act(self, episode: Episode) -> Action:
        question: Question = episode.labels
        evidence = _evidence(question)
        seen = episode.info.get("views") or [info["view"] for info in episode.infos]
        found = suffices(seen, evidence.sufficient)
        goes_on = not found if self.views is None else episode.turn < self.views
        if goes_on and episode.turn < episode.max_turns:
            return Action.LEFT
        if found:
            return Action.from_letter(question.answer)
        options = zip(OPTION_LETTERS, question.options, strict=True)
        factual = [letter for letter, text in options if text and letter != evidence.abstention]
        return Action.from_letter(factual[episode.rng.integers(len(factual))])


def _evidence(question: Question) -> Evidence:
    if question.evidence is None:
        raise SettingError(
            f"sweep, never-move and fixed:K must know which views hold the evidence, and the question with index "
            f"{question.index} does not say. Give its record `evidence`, or use the random or oracle policy."
        )
    return question.evidence
