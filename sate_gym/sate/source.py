"""Where the SATE environments get their questions and views."""

from collections.abc import Hashable, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from sate_gym.images import Pixels, Size
from sate_gym.provenance import DataSummary
from sate_gym.sate.records import Question, Setting


@runtime_checkable
class QuestionSource(Protocol):
    """Questions of one setting, already filtered by task. A source pickles, and threads may share it."""

    setting: Setting
    summary: DataSummary
    indices: Sequence[int] | None
    """The `index` of every question, in order. None for an endless source."""
    max_shown: int
    """The most views that any question shows at once."""

    def question(self, index: int) -> Question:
        """The question with this `index`. Raises `SettingError` if there is none."""

    def sample(self, rng: np.random.Generator) -> Question:
        """A question drawn with `rng` alone."""

    def view_key(self, question: Question, view: int) -> Hashable:
        """Equal for equal pictures, so that questions about one scene share decoded views."""

    def load_view(self, question: Question, view: int, size: Size) -> Pixels:
        """Decode or render a 1-based view. The environment caches the result."""
