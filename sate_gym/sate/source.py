"""Where the SATE environments get their questions and views."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Protocol, runtime_checkable

import msgspec
import numpy as np
from PIL import Image

from sate_gym.core.errors import DataError, SettingError, quoted
from sate_gym.core.fingerprints import fingerprint
from sate_gym.core.images import Pixels, Size, fit
from sate_gym.core.sources import DataSummary
from sate_gym.sate.actions import OPTION_LETTERS
from sate_gym.sate.records import Question, Setting


@runtime_checkable
class QuestionSource(Protocol):
    """Questions of one setting, already filtered by task. A source pickles, and threads may share it.

    `QuestionList` makes one from a list and a function. A source may also have these:

    - `splits`, the set of `train`, `val` and `test` that its questions belong to.
    - `other_split(split)`, which returns what to give as `data` for another split.
    - `picture_ledger`, a `PictureLedger`, so that runs resume after a picture that they never saw is replaced.
    - `only_tasks(names)`, which returns a narrower source. Only an endless source needs it.
    """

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


class ListedQuestions:
    """The part of a `QuestionSource` that holds a list of questions. A subclass adds the views."""

    def __init__(self, questions: Iterable[Question], setting: Setting, summary: DataSummary) -> None:
        self._ordered = tuple(questions)
        self._questions = {question.index: question for question in self._ordered}
        self.setting, self.summary = setting, summary
        self.indices: Sequence[int] | None = tuple(self._questions)
        self.max_shown = max(len(question.shown_views) for question in self._ordered)

    def question(self, index: int) -> Question:
        if index not in self._questions:
            raise SettingError(
                f"{self.summary.name} has no question with index {index}, or it is filtered out. An index is the "
                f"record's `index` field, not its position; the first are {list(self._questions)[:5]}."
            )
        return self._questions[index]

    def sample(self, rng: np.random.Generator) -> Question:
        return self._ordered[rng.integers(len(self._ordered))]


class QuestionList(ListedQuestions):
    """A `QuestionSource` made of your own questions, and a function that finds their views.

    Args:
        name: What runs and tables call the data.
        questions: Those with the same `dataset` and `scene` share their views. Fewer than five options will do.
        load_view: Called with a question and a view's number, from 1. It returns a PIL image or an RGB array of any
            size. Its code is part of the data's fingerprint, but the pictures are not: change `name` if they change.
        setting: `active` or `passive`.
        split: `train`, `val` or `test`, if the questions are meant for one. Training refuses `test`.

    Raises:
        DataError: If a question does not hold together. Every such question is listed.

    >>> question = Question(
    ...     index=0, dataset="Mine", scene="hall", task="Colour", text="Is the wall red?", options=("Yes", "No"),
    ...     answer="A", num_views=4, shown_views=(1,),
    ... )
    >>> source = QuestionList("halls", [question], lambda question, view: Image.new("RGB", (64, 36), "red"))
    >>> source.load_view(source.question(0), 1, (32, 18)).shape
    (18, 32, 3)
    """

    def __init__(
        self,
        name: str,
        questions: Iterable[Question],
        load_view: Callable[[Question, int], Image.Image | Pixels],
        *,
        setting: Setting = "active",
        split: str | None = None,
    ) -> None:
        blanks = ("",) * len(OPTION_LETTERS)
        listed = [msgspec.structs.replace(q, options=(*q.options, *blanks[len(q.options) :])) for q in questions]
        problems = [f"index {question.index}: {fault}" for question in listed for fault in _faults(question, setting)]
        if problems or not listed or len({question.index for question in listed}) < len(listed):
            raise DataError(f"{name}: needs at least one question, each sound and with its own index.", problems)
        if split not in (None, "train", "val", "test"):
            raise SettingError(f"{name}: split must be train, val or test, not {quoted(split)}.")
        digest = hashlib.sha256(ascii((name, listed, fingerprint(load_view))).encode()).hexdigest()
        super().__init__(listed, setting, DataSummary(name=name, fingerprint=digest, total=len(listed)))
        self.splits = frozenset([split] if split else [])
        self._load = load_view

    def view_key(self, question: Question, view: int) -> Hashable:
        """Equal for the same view of the same scene."""
        return self.summary.fingerprint, question.dataset, question.scene, view

    def load_view(self, question: Question, view: int, size: Size) -> Pixels:
        """The function's picture, fitted to `size`."""
        picture = self._load(question, view)
        return fit((picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).convert("RGB"), size)


def _faults(question: Question, setting: Setting) -> Iterable[str]:
    if len(question.options) > len(OPTION_LETTERS):
        yield f"has more than {len(OPTION_LETTERS)} options; remove some"
    if not dict(zip(OPTION_LETTERS, question.options, strict=False)).get(question.answer):
        yield f"its answer {quoted(question.answer)} is no option's letter; give one such as 'A'"
    if not question.shown_views or (setting == "active" and len(question.shown_views) > 1):
        yield "shown_views must hold the one first view, or for passive questions all the given views"
    evidence = [view for views in question.evidence.sufficient for view in views] if question.evidence else []
    if not all(1 <= view <= question.num_views for view in (*question.shown_views, *evidence)):
        yield f"names a view that it lacks; views count from 1 to {question.num_views}"
