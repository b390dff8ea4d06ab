"""Where the SATE environments get their questions and views, and how their `data` argument is opened."""

import hashlib
import os
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import msgspec
import numpy as np
from PIL import Image

from sate_gym.core.arguments import whole_number
from sate_gym.core.errors import DataError, SettingError, quoted
from sate_gym.core.fingerprints import fingerprint
from sate_gym.core.images import LANCZOS, Pixels, Size, fit, fitted_box, load_rgb, open_image
from sate_gym.core.sources import DataSummary, open_named
from sate_gym.sate.data import fields
from sate_gym.sate.data.photos.source import open_photos
from sate_gym.sate.data.question_files import DataFile, declared_splits, file_fingerprint, read_questions
from sate_gym.sate.records import BY_NAME, ENV_IDS, OPTION_LETTERS, SPLITS, Question, Setting, view_after

_SPLIT_IN_NAME = re.compile(r"(?<![a-z])(?:train(?:ing)?|val(?:id(?:ation)?)?|test)(?![a-z])", re.IGNORECASE)


@runtime_checkable
class QuestionSource(Protocol):
    """Questions of one setting, already filtered by task. A source pickles, and threads may share it.

    `QuestionList` makes one from a list and a function. A source may also have these:

    - `splits`, the set of `train`, `val` and `test` that its questions belong to.
    - `other_split(split)`, which returns what to give as `data` for another split.
    - `picture_digests`, as a file's source has, so that runs resume after a picture that they never saw is replaced.
    - `only_tasks(names)`, which returns a narrower source. Only an endless source needs it.
    - `sightings(question, view)`, which lists other questions' texts, each with whether that view shows what it asks
      about. `warm_start=judging` teaches those too.
    - `signposted(question)`, which says whether a sign in the first view points the shorter way to the evidence.
      `warm_start=judging` teaches a model to follow it.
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


Data = str | os.PathLike[str] | QuestionSource


def open_source(
    data: Data,
    setting: Setting,
    tasks: str | Iterable[str] | None = None,
    skip_missing: bool = False,
    start_view: int | str | None = None,
    stretch: bool = False,
) -> QuestionSource:
    """Open question files, annotated photos, a name such as `generated:normal/test` or a `py:` reference."""
    source, names = open_named(data, ENV_IDS[setting]), None if tasks is None else task_names(tasks)
    if isinstance(source, str | os.PathLike):
        source = open_photos(source, setting) or source
    if isinstance(source, str | os.PathLike):
        source = FileSource(read_questions(source, setting, skip_missing=skip_missing), setting, stretch)
    elif stretch:
        raise SettingError("stretch applies to the pictures of a question file. Leave it out.")
    if not isinstance(source, QuestionSource):
        raise SettingError(
            f"data must be a path, a name such as 'generated:normal/test' or a QuestionSource, not {quoted(source)}."
        )
    if source.setting != setting:
        raise SettingError(f"{source.summary.name} holds {source.setting} questions, not {setting} ones. Change --env.")
    if names is not None:
        source = source.only_tasks(names) if hasattr(source, "only_tasks") else _SomeTasks(source, names)
    return source if start_view is None else _StartingElsewhere(source, start_view)


def task_names(tasks: str | Iterable[str]) -> list[str]:
    """The `tasks` argument as a list, with the benchmark's ten in their usual spelling."""
    try:
        names = [fields.task(name) for name in ([tasks] if isinstance(tasks, str) else tasks)]
    except (TypeError, ValueError):
        names = []
    if not names:
        raise SettingError(f"tasks must list task names, such as ['Human Counting'], not {quoted(tasks)}.")
    return names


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
        if split not in (None, *SPLITS):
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


class FileSource(ListedQuestions):
    """Questions from a file, with their views on disk."""

    def __init__(self, file: DataFile[Question], setting: Setting, stretch: bool = False) -> None:
        super().__init__(file.records, setting, file.summary)
        self._folder, self.splits, self._stretch = file.folder, file.splits, stretch
        self.picture_digests = _ViewDigests(self._questions, file.digests)

    def other_split(self, split: str) -> str | None:
        """The file beside this one that declares `split`: `DIR/val` for `DIR/train`, or `val.json` for `train.json`."""
        own = Path(self.summary.name).absolute()
        for place in range(len(own.parts) - 1, max(0, len(own.parts) - 4), -1):
            name = _SPLIT_IN_NAME.sub(split, own.parts[place])
            other = Path(*own.parts[:place], name, *own.parts[place + 1 :])
            if other != own and other.is_file() and declared_splits(other) == {split}:
                return str(other)
        return None

    def view_key(self, question: Question, view: int) -> Hashable:
        return self.summary.fingerprint, question.image_paths[view - 1], self._stretch

    def load_view(self, question: Question, view: int, size: Size) -> Pixels:
        picture = load_rgb(self.picture_path(question, view))
        return fit(picture.resize(size, LANCZOS) if self._stretch else picture, size)

    def picture_path(self, question: Question, view: int) -> Path:
        """The file that holds a view."""
        return self._folder / question.image_paths[view - 1]


def gets_bars(source: QuestionSource, size: Size) -> bool:
    """Whether a source's questions come from a file, and some of their pictures have another shape than `size`."""
    file = Path(source.summary.name)
    if source.indices is None or not isinstance(getattr(source, "origin", source), FileSource):
        return False
    for name in {name for index in source.indices for name in source.question(index).image_paths}:
        with open_image(file.parent / name) as picture:
            if fitted_box(picture.size, size)[2:] != size:
                return True
    return False


class _ViewDigests:
    """Each view's digest, and the views that an episode has seen. Runs use it to resume after a picture is replaced."""

    def __init__(self, questions: Mapping[int, Question], digests: Mapping[str, bytes]) -> None:
        self._questions, self._digests = questions, digests
        self.fingerprint = file_fingerprint(self._questions.values(), dict.fromkeys(digests, b"."))

    def digests(self, index: int) -> list[tuple[str, str]]:
        return [(path, self._digests[path][:8].hex()) for path in self._questions[index].image_paths]

    def seen(self, index: int, actions: Sequence[Any], outcome: Mapping[str, Any] | None) -> list[int]:
        question = self._questions[index]
        views = list(outcome["views"] if outcome else question.shown_views)
        if outcome is None:
            for move in actions[:-1]:  # what the last action leads to has decided nothing yet
                views.append(view_after(views[-1], BY_NAME[move], question.num_views))
        return [view - 1 for view in views]


class _Derived:
    """The part of a `QuestionSource` that takes its views and splits from another."""

    def __init__(self, source: QuestionSource) -> None:
        self._source = source
        self.origin: QuestionSource = getattr(source, "origin", source)
        self.splits: frozenset[str] = getattr(source, "splits", frozenset())

    def other_split(self, split: str) -> Any:
        return self._source.other_split(split) if hasattr(self._source, "other_split") else None

    def view_key(self, question: Question, view: int) -> Hashable:
        return self._source.view_key(question, view)

    def load_view(self, question: Question, view: int, size: Size) -> Pixels:
        return self._source.load_view(question, view, size)


class _SomeTasks(ListedQuestions, _Derived):
    """Another source's questions of these tasks."""

    def __init__(self, source: QuestionSource, tasks: Sequence[str]) -> None:
        if source.indices is None:
            raise SettingError(f"{source.summary.name} is endless, and has no `only_tasks` method. Leave tasks out.")
        questions = [source.question(index) for index in source.indices]
        present = {question.task.casefold(): question.task for question in questions}
        for name in tasks:
            if name.casefold() not in present:
                known = ", ".join(sorted(present.values()))
                raise SettingError(f"{source.summary.name} has no task {quoted(name)}. Choose from: {known}.")
        wanted = {name.casefold() for name in tasks}
        kept = [question for question in questions if question.task.casefold() in wanted]
        ListedQuestions.__init__(self, kept, source.setting, source.summary)
        _Derived.__init__(self, source)
        self.picture_digests = getattr(source, "picture_digests", None)


class _StartingElsewhere(_Derived):
    """Another source's Active questions, with other first views.

    `start_view` is a view's number, which wraps round a smaller ring, or `random` for a view that depends on the
    question's index alone, so that every policy gets the same one.
    """

    def __init__(self, source: QuestionSource, start_view: int | str) -> None:
        if source.setting != "active":
            raise SettingError("start_view is for SATE-Active-v0. A Passive question shows all its views at once.")
        super().__init__(source)
        self._view = None if start_view == "random" else whole_number("start_view, unless random,", start_view, 1, 1000)
        self.setting: Setting = source.setting
        self.summary = source.summary
        self.indices, self.max_shown = source.indices, source.max_shown

    def question(self, index: int) -> Question:
        return self._moved(self._source.question(index))

    def sample(self, rng: np.random.Generator) -> Question:
        return self._moved(self._source.sample(rng))

    def _moved(self, question: Question) -> Question:
        view = self._view or int(np.random.SeedSequence(question.index).generate_state(1)[0]) + 1
        return msgspec.structs.replace(question, shown_views=((view - 1) % question.num_views + 1,))
