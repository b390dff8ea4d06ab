"""Start Active questions from other views than their own."""

from collections.abc import Hashable
from typing import Any

import msgspec
import numpy as np

from sate_gym.core.arguments import whole_number
from sate_gym.core.errors import SettingError
from sate_gym.core.images import Pixels, Size
from sate_gym.sate.records import Question, Setting
from sate_gym.sate.source import QuestionSource


class StartingElsewhere:
    """A `QuestionSource` with another's questions.

    `start_view` is a view's number, which wraps round a smaller ring, or `random` for a view that depends on the
    question's index alone, so that every policy gets the same one.
    """

    def __init__(self, source: QuestionSource, start_view: int | str) -> None:
        if source.setting != "active":
            raise SettingError("start_view is for SATE-Active-v0. A Passive question shows all its views at once.")
        self._source = source
        self._view = None if start_view == "random" else whole_number("start_view, unless random,", start_view, 1, 1000)
        self.setting: Setting = source.setting
        self.summary = source.summary
        self.indices, self.max_shown = source.indices, source.max_shown
        self.splits: frozenset[str] = getattr(source, "splits", frozenset())

    def other_split(self, split: str) -> Any:
        return self._source.other_split(split) if hasattr(self._source, "other_split") else None

    def question(self, index: int) -> Question:
        return self._moved(self._source.question(index))

    def sample(self, rng: np.random.Generator) -> Question:
        return self._moved(self._source.sample(rng))

    def view_key(self, question: Question, view: int) -> Hashable:
        return self._source.view_key(question, view)

    def load_view(self, question: Question, view: int, size: Size) -> Pixels:
        return self._source.load_view(question, view, size)

    def _moved(self, question: Question) -> Question:
        place = (
            int(np.random.SeedSequence(question.index).generate_state(1)[0]) if self._view is None else self._view - 1
        )
        return msgspec.structs.replace(question, shown_views=(place % question.num_views + 1,))
