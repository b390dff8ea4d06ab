"""Turn an environment's `data` argument into a source of questions."""

import os
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from sate_gym.errors import SettingError, quoted
from sate_gym.images import Pixels, Size, fit, load_rgb
from sate_gym.sate import fields
from sate_gym.sate.reader import DataFile, read_questions
from sate_gym.sate.records import Question, Setting
from sate_gym.sate.source import QuestionSource

Data = str | os.PathLike[str] | QuestionSource


def open_source(
    data: Data, setting: Setting, tasks: str | Iterable[str] | None = None, skip_missing: bool = False
) -> QuestionSource:
    """Open generated scenes or SATE-Bench files. A source that is already open is passed through."""
    if isinstance(data, QuestionSource):
        if data.setting != setting or tasks is not None:
            raise SettingError(f"An open source must hold {setting} questions, and takes no further `tasks` filter.")
        return data
    if not isinstance(data, str | os.PathLike):
        raise SettingError(f"data must be a path or a name such as 'generated:normal/test', not {quoted(data)}.")
    names = None if tasks is None else task_names(tasks)
    if isinstance(data, str) and data.lower().startswith("generated:"):
        from sate_gym.worlds.source import open_generated

        return open_generated(data, setting, names)
    return FileSource(read_questions(data, setting, skip_missing=skip_missing), setting, names)


def task_names(tasks: str | Iterable[str]) -> list[str]:
    """The `tasks` argument as a list, with the benchmark's ten in their usual spelling."""
    try:
        names = [fields.task(name) for name in ([tasks] if isinstance(tasks, str) else tasks)]
    except (TypeError, ValueError):
        names = []
    if not names:
        raise SettingError(f"tasks must list task names, such as ['Human Counting'], not {quoted(tasks)}.")
    return names


class FileSource:
    """Questions from a file, with their views on disk."""

    def __init__(self, file: DataFile[Question], setting: Setting, tasks: Sequence[str] | None = None) -> None:
        present = {question.task.casefold(): question.task for question in file.records}
        for name in tasks or ():
            if name.casefold() not in present:
                known = ", ".join(sorted(present.values()))
                raise SettingError(f"{file.summary.name} has no task {quoted(name)}. Choose from: {known}.")
        wanted = {name.casefold() for name in tasks or present}
        self._folder = file.folder
        self._questions = {question.index: question for question in file.records if question.task.casefold() in wanted}
        self.setting = setting
        self.summary = file.summary
        self.indices: Sequence[int] | None = tuple(self._questions)
        self._ordered = tuple(self._questions.values())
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

    def view_key(self, question: Question, view: int) -> Hashable:
        return self.summary.fingerprint, question.image_paths[view - 1]

    def load_view(self, question: Question, view: int, size: Size) -> Pixels:
        return fit(load_rgb(self._folder / question.image_paths[view - 1]), size)
