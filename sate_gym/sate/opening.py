"""Turn an environment's `data` argument into a source of questions."""

import os
import re
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

from sate_gym.core.errors import SettingError, quoted
from sate_gym.core.images import Pixels, Size, fit, load_rgb
from sate_gym.core.sources import open_named
from sate_gym.sate import fields
from sate_gym.sate.ledger import ViewLedger
from sate_gym.sate.question_files import DataFile, declared_splits, read_questions
from sate_gym.sate.records import ENV_IDS, Question, Setting
from sate_gym.sate.source import ListedQuestions, QuestionSource

_SPLIT_IN_NAME = re.compile(r"(?<![a-z])(?:train(?:ing)?|val(?:id(?:ation)?)?|test)(?![a-z])", re.IGNORECASE)

Data = str | os.PathLike[str] | QuestionSource


def open_source(
    data: Data, setting: Setting, tasks: str | Iterable[str] | None = None, skip_missing: bool = False
) -> QuestionSource:
    """Open SATE-Bench files, a name such as `generated:normal/test`, or a `py:` reference, or pass a source on."""
    data, names = open_named(data, ENV_IDS[setting]), None if tasks is None else task_names(tasks)
    if isinstance(data, str | os.PathLike):
        data = FileSource(read_questions(data, setting, skip_missing=skip_missing), setting)
    if not isinstance(data, QuestionSource):
        raise SettingError(
            f"data must be a path, a name such as 'generated:normal/test' or a QuestionSource, not {quoted(data)}."
        )
    if data.setting != setting:
        raise SettingError(f"{data.summary.name} holds {data.setting} questions, not {setting} ones. Change --env.")
    if names is None:
        return data
    narrowed: QuestionSource = data.only_tasks(names) if hasattr(data, "only_tasks") else _only_tasks(data, names)
    return narrowed


def _only_tasks(source: QuestionSource, tasks: Sequence[str]) -> QuestionSource:
    if source.indices is None:
        raise SettingError(f"{source.summary.name} is endless, and has no `only_tasks` method. Leave tasks out.")
    questions = [source.question(index) for index in source.indices]
    present = {question.task.casefold(): question.task for question in questions}
    for name in tasks:
        if name.casefold() not in present:
            known = ", ".join(sorted(present.values()))
            raise SettingError(f"{source.summary.name} has no task {quoted(name)}. Choose from: {known}.")
    wanted = {name.casefold() for name in tasks}
    return _Selection(source, [question for question in questions if question.task.casefold() in wanted])


def task_names(tasks: str | Iterable[str]) -> list[str]:
    """The `tasks` argument as a list, with the benchmark's ten in their usual spelling."""
    try:
        names = [fields.task(name) for name in ([tasks] if isinstance(tasks, str) else tasks)]
    except (TypeError, ValueError):
        names = []
    if not names:
        raise SettingError(f"tasks must list task names, such as ['Human Counting'], not {quoted(tasks)}.")
    return names


class FileSource(ListedQuestions):
    """Questions from a file, with their views on disk."""

    def __init__(self, file: DataFile[Question], setting: Setting) -> None:
        super().__init__(file.records, setting, file.summary)
        self._folder, self.splits = file.folder, file.splits
        self.picture_ledger = ViewLedger(file.records, file.digests) if file.digests else None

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
        return self.summary.fingerprint, question.image_paths[view - 1]

    def load_view(self, question: Question, view: int, size: Size) -> Pixels:
        return fit(load_rgb(self.picture_path(question, view)), size)

    def picture_path(self, question: Question, view: int) -> Path:
        """The file that holds a view."""
        return self._folder / question.image_paths[view - 1]


class _Selection(ListedQuestions):
    """Some of another source's questions."""

    def __init__(self, source: QuestionSource, questions: Sequence[Question]) -> None:
        super().__init__(questions, source.setting, source.summary)
        self._source = source
        self.splits: frozenset[str] = getattr(source, "splits", frozenset())
        self.picture_ledger = getattr(source, "picture_ledger", None)

    def other_split(self, split: str) -> Any:
        return self._source.other_split(split) if hasattr(self._source, "other_split") else None

    def view_key(self, question: Question, view: int) -> Hashable:
        return self._source.view_key(question, view)

    def load_view(self, question: Question, view: int, size: Size) -> Pixels:
        return self._source.load_view(question, view, size)
