"""`warm_start=answering`: random walks round the ring that teach what to answer, and nothing about when to move.

On every turn the model is taught the same chance of moving, whatever it has seen: either way alike at first, and after
that the way it has been going. The rest of the probability goes to the right answer once the evidence has been seen,
and evenly to the factual options before that.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from sate_agents.chat import Request
from sate_agents.policy import Episode
from sate_agents.sate.prompts import prompt_for
from sate_gym.core.errors import SettingError
from sate_gym.metrics.sate import suffices
from sate_gym.runs.records import Decision
from sate_gym.sate.records import ACTION_LETTERS, OPTION_LETTERS, Action, Question
from train_grpo.config import Recipe
from train_grpo.forward.log_probs import Scorer
from train_grpo.sate.demonstrations import known_evidence
from train_grpo.training_sets import TrainingSet
from train_grpo.warm_start.supervised import STREAM, FromEvidence

_GOING_ON = 0.4
"""The chance of one more view after the evidence, so that the model learns to remember what it has seen."""
_SPARE_VIEWS = ((0.25, 0), (0.45, 1), (0.78, 2))
"""Up to each share of the warm start, how many views a walk may have besides those it needs. Short walks are cheap, and
a model must learn to read one view before it can learn which of several matters."""


class Target(NamedTuple):
    """A turn, and the probabilities to teach on it."""

    request: Request
    actions: list[float]
    """Of moving left, of moving right and of answering."""
    answers: list[float]
    """Of each of `OPTION_LETTERS`, if it answers."""


class Answering(FromEvidence):
    """Its examples are numbered walks through the training questions. Each depends on its number and the seed alone."""

    def __init__(self, recipe: Recipe, training: TrainingSet) -> None:
        if recipe.decoding != "choose":
            raise SettingError("warm_start=answering teaches each letter's probability. Set decoding=choose.")
        super().__init__(recipe, training)
        self._prompt = prompt_for(recipe.config)

    def loss(self, model: Any, scorer: Scorer, numbers: Sequence[int], progress: float) -> torch.Tensor:
        """The divergence from the targets, in which the answer counts fully however seldom it is to be given."""
        walks = [list(self.targets(number, progress)) for number in numbers]
        traces = [[scorer.choice(turn.request) for turn in walk] for walk in walks]
        log_probs = scorer.choices(model, traces, 1.0)
        moves, answers = log_probs[:, :2], log_probs[:, 2:]
        answering = answers.logsumexp(1, keepdim=True)
        wanted = log_probs.new_tensor([[*turn.actions, *turn.answers] for walk in walks for turn in walk])
        return torch.nn.functional.kl_div(
            torch.cat([moves, answering, answers - answering], 1), wanted, reduction="batchmean"
        )

    def targets(self, number: int, progress: float) -> Iterator[Target]:
        """A walk's turns, with its options in a new order. `progress` is the share of the warm start that is done."""
        rng = np.random.default_rng([self.recipe.seed, STREAM, number])
        spare = next((spare for until, spare in _SPARE_VIEWS if progress < until), math.inf)
        move = Action(int(rng.integers(2)))
        walked, question, views = self._walk(number, move, spare, rng)
        present = [place for place, text in enumerate(question.options) if text]
        order = [*rng.permutation(present).tolist(), *sorted(set(range(len(OPTION_LETTERS))) - set(present))]
        shown = Episode([], [], walked.max_turns)
        for turn, (observation, info) in enumerate(zip(walked.observations, walked.infos, strict=True), 1):
            shown.observations.append(observation | {"options": tuple(observation["options"][old] for old in order)})
            shown.infos.append(info)
            can_move = turn < shown.max_turns
            rate = self.recipe.warm_move_rate * can_move
            ways = [0.5, 0.5] if turn == 1 else [way == move for way in (Action.LEFT, Action.RIGHT)]
            answers = _answers(question, _settled(question, views[:turn]))
            letters = ACTION_LETTERS[: 2 * can_move] + OPTION_LETTERS[: len(present)]
            yield Target(
                self._prompt.request(shown, letters),
                [rate * ways[0], rate * ways[1], 1 - rate],
                [answers[old] for old in order],
            )
            shown.decisions.append(Decision(move, move.letter))

    def _walk(
        self, number: int, move: Action, spare: float, rng: np.random.Generator
    ) -> tuple[Episode, Question, list[int]]:
        """Go one way until the evidence has been seen, and sometimes on. Keep at most `spare` needless views."""
        with self.rollout(number) as rollout:
            episode, question = rollout.episode, rollout.episode.labels
            views = [episode.info["view"]]
            while episode.turn < episode.max_turns:
                if _settled(question, views):
                    if not spare or rng.random() >= _GOING_ON:
                        break
                    spare -= 1
                rollout.advance(move)
                views.append(episode.info["view"])
        needed = max((at for at in range(len(views)) if _settled(question, views[at:])), default=0)
        first = int(max(0, needed - spare))
        return Episode(episode.observations[first:], episode.infos[first:], episode.max_turns), question, views[first:]


def _settled(question: Question, views: Sequence[int]) -> bool:
    return suffices(views, known_evidence(question).sufficient)


def _answers(question: Question, seen: bool) -> list[float]:
    """Each option's share. Before the evidence has been seen, a guess earns more than declining to answer does."""
    declining = known_evidence(question).abstention
    options = zip(OPTION_LETTERS, question.options, strict=True)
    fitting = [letter == question.answer if seen else bool(text) and letter != declining for letter, text in options]
    return [fits / sum(fitting) for fits in fitting]
