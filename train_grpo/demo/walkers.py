"""Random walks through generated rooms, as the tokens that the tiny model would read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sate_agents.models.local.formatting import Formatter
from sate_agents.policy import Episode
from sate_agents.sate.prompts import Prompt
from sate_gym.metrics.evidence import suffices
from sate_gym.runs.records import Decision
from sate_gym.sate.actions import OPTION_LETTERS, Action, view_after
from sate_gym.sate.envs import MAX_TURNS
from sate_gym.sate.records import Question
from train_grpo.demo.rooms import Room
from train_grpo.walks import known_evidence

Route = tuple[int, list[Action], list[tuple[float, float]]]
"""The first view, the moves, and `Walk.ways`."""


class Walk(NamedTuple):
    """Some turns of random moves through a room."""

    tokens: list[int]
    views: list[int]
    """Rows of the table of all views."""
    settled: list[bool]
    """For each turn, whether the evidence has been seen."""
    ways: list[tuple[float, float]]
    """For each turn, how the chance of moving is shared between left and right."""
    options: list[str]
    answer: str


class Walker:
    """Makes walks, in the words that the policy will be given. Options are shuffled anew each time."""

    lengths: Sequence[int] = (2, 2, 2, 2, 3, 4)

    def __init__(self, rooms: Sequence[Room], formatter: Formatter, prompt: Prompt, rng: np.random.Generator) -> None:
        starts = np.cumsum([0, *(len(room.views) for room in rooms)]).tolist()
        self._questions = [(start, room, q) for start, room in zip(starts, rooms, strict=False) for q in room.questions]
        self._formatter, self._prompt, self.rng = formatter, prompt, rng
        self._placeholder = formatter.tokenizer.convert_tokens_to_ids(formatter.processor.image_token)
        picture = formatter.inputs([formatter.processor.image_token], [rooms[0].views[:1]], whole=False)
        self._picture_tokens: list[int] = picture["input_ids"][0].tolist()

    def route(self, question: Question, turns: int) -> Route:
        moves = [Action(move) for move in self.rng.integers(2, size=turns - 1)]
        return int(self.rng.integers(question.num_views)) + 1, moves, [(0.5, 0.5)] * turns

    def walk(self, turns: int) -> Walk:
        start, room, question = self._questions[self.rng.integers(len(self._questions))]
        options = [str(text) for text in self.rng.permutation([text for text in question.options if text])]
        first, moves, ways = self.route(question, turns)
        views = [first]
        for move in moves:
            views.append(view_after(views[-1], move, question.num_views))
        asked = {"question": question.text, "options": [*options, "", "", ""][:5], "num_views": question.num_views}
        observations = [{"image": room.views[view - 1].pixels, **asked} for view in views]
        episode = Episode(observations, [], MAX_TURNS, [Decision(move, move.letter) for move in moves])
        tokens = self._formatter.tokens(self._formatter.text(self._prompt.conversation(episode)))
        return Walk(
            [own for token in tokens for own in (self._picture_tokens if token == self._placeholder else [token])],
            [start + view - 1 for view in views],
            [settles(question, views[: turn + 1]) for turn in range(turns)],
            ways,
            options,
            question.options[OPTION_LETTERS.index(question.answer)],
        )


class Searcher(Walker):
    """Makes longer walks, which keep to one direction and pass the evidence on any of their turns."""

    lengths = (1, 2, 2, 3, 3, 4, 6, 8)

    def route(self, question: Question, turns: int) -> Route:
        move, view = Action(int(self.rng.integers(2))), known_evidence(question).sufficient[0][0]
        for _ in range(self.rng.integers(turns)):
            view = view_after(view, Action(1 - move), question.num_views)
        return view, [move] * (turns - 1), [(0.5, 0.5), *[(1.0 - move, float(move))] * (turns - 1)]


def settles(question: Question, views: Sequence[int]) -> bool:
    return question.evidence is not None and suffices(views, question.evidence.sufficient)
