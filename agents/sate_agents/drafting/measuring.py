"""Find out which views answer a question, by putting it to a model with some views at a time."""

import zlib
from collections.abc import Sequence
from itertools import combinations
from random import Random
from typing import NamedTuple

from sate_agents.chat import ChatModel
from sate_agents.config import Config
from sate_agents.policy import Episode, EpisodeFailure
from sate_agents.sate.chat_policy import ChatPolicy
from sate_gym.core.images import Pixels
from sate_gym.metrics.sate import suffices
from sate_gym.sate.records import ABSTENTION, OPTION_LETTERS, Action, Question, abstention_of, minimal_sets

Views = tuple[int, ...]


class Measured(NamedTuple):
    """The sets of views that suffice, and a first view that does not; or else why the question is of no use."""

    sufficient: tuple[Views, ...] = ()
    first_view: int = 1
    fault: str = ""


class _Unusable(Exception):
    """A reply that may have been the right answer. To count it as wrong would give wrong evidence."""


class Measurer:
    """Asks with the Passive prompt and the reply rule of `config`.

    Args:
        model: The model that answers.
        config: Its prompt, reply rule and sampling values.
        repeats: In how many orders of the options an answer must be right to count, so that luck seldom does.
        every_set: Every set of up to this many views is tried, even when a smaller one suffices.
        seed: Decides the first views.
    """

    def __init__(self, model: ChatModel, config: Config, repeats: int, every_set: int, seed: int) -> None:
        self._seeing, self._blind = ChatPolicy(model, config), ChatPolicy(model, config.replace(blind=True))
        self._repeats, self._every_set, self._seed = repeats, every_set, seed
        self.settings = self._seeing.settings

    def measure(self, question: Question, views: Sequence[Pixels]) -> Measured:
        """`question.shown_views` stays the first view if it hides the answer."""
        try:
            return self._measure(question, views)
        except _Unusable as unusable:
            return Measured(fault=f"a reply to it was {unusable}")

    def _measure(self, question: Question, views: Sequence[Pixels]) -> Measured:
        ring = tuple(range(1, len(views) + 1))
        if question.answer == abstention_of(question):
            return Measured(fault="its answer is the abstention, which no view can show")
        if self._answered(question, views, [ring], blind=True):
            return Measured(fault="it can be answered blind")
        if not self._answered(question, views, [ring]):
            return Measured(fault="it is not answered even with all views")
        found: list[Views] = []
        for size in ring[:-1]:
            if size > self._every_set and (found or size > 2):
                break
            found += self._answered(
                question, views, [one for one in combinations(ring, size) if not suffices(one, found)]
            )
        sufficient = minimal_sets(found or [self._pared_down(question, views, ring)])
        hiding = [view for view in ring if not suffices([view], sufficient)]
        if not hiding:
            return Measured(sufficient, fault="every view shows the answer")
        if question.shown_views[:1] and question.shown_views[0] in hiding:
            return Measured(sufficient, question.shown_views[0])
        useless = [view for view in hiding if not any(view in needed for needed in sufficient)]
        return Measured(sufficient, Random(f"{self._seed} {question.scene} {question.text}").choice(useless or hiding))

    def _pared_down(self, question: Question, views: Sequence[Pixels], kept: Views) -> Views:
        """One set that suffices, found by leaving out each view in turn."""
        for view in tuple(kept):
            fewer = tuple(other for other in kept if other != view)
            if len(fewer) > max(2, self._every_set) and self._answered(question, views, [fewer]):
                kept = fewer
        return kept

    def _answered(
        self, question: Question, views: Sequence[Pixels], sets: list[Views], blind: bool = False
    ) -> list[Views]:
        """Those of the sets with which the model is right in every order of the options."""
        for turn in range(self._repeats):
            options, answer = _offered(question, turn, blind)
            asked = {"question": question.text, "options": options}
            index, mask = zlib.crc32(ascii((question.text, turn)).encode()), [False, False, *map(bool, options), False]
            episodes = [
                Episode(
                    [{"images": tuple(views[view - 1] for view in shown), **asked}],
                    [{"index": index, "action_mask": mask}],
                    max_turns=1,
                    seed=self._seed,
                )
                for shown in sets
            ]
            right = []
            for shown, decision in zip(sets, (self._blind if blind else self._seeing).act_many(episodes), strict=True):
                if isinstance(decision, EpisodeFailure):
                    raise decision
                if decision.status == "cut_off":
                    raise _Unusable("cut off (raise max_tokens)")
                if decision.status != "ok" and not blind:  # without pictures, declining is no slip
                    raise _Unusable(decision.status)
                right += [shown] * (Action(decision.action).letter == answer)
            sets = right
        return sets


def _offered(question: Question, turn: int, blind: bool) -> tuple[tuple[str, ...], str]:
    """The factual options moved on by `turn` places, and the right letter.

    With pictures, the model may always abstain, so that it need not guess. Blind, it must guess, unless there are only
    two options: a mere leaning to "No" would then throw out every question with that answer.
    """
    lettered = {letter: text for letter, text in zip(OPTION_LETTERS, question.options, strict=False) if text}
    abstention = lettered.pop(abstention_of(question), ABSTENTION)
    order = list(lettered)[turn % len(lettered) :] + list(lettered)[: turn % len(lettered)]
    options = [lettered[letter] for letter in order] + [abstention] * (not blind or len(order) <= 2)
    return (*options, "", "", "", "")[: len(OPTION_LETTERS)], OPTION_LETTERS[order.index(question.answer)]
