"""List what there is to draft: rings that need questions, and questions that need their evidence measured."""

import os
import re
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sate_gym.core.errors import DataError, SettingError
from sate_gym.core.sources import open_named
from sate_gym.sate.data.fields import Fields, field_name, whole
from sate_gym.sate.data.question_files import check_records, find_files, generation, raw_records, split_of
from sate_gym.sate.data.sources import Data, FileSource, QuestionSource, open_source
from sate_gym.sate.records import ENV_IDS, GENERATED_FORMAT, Question

_STAND_IN = {"question_name": "-", "question": "-", "options": ["-", "--"], "answer": "A"}
_ASKING = {*_STAND_IN, "evidence", "abstention"}


class Subject(NamedTuple):
    """A question to measure or, if it is `blank`, a stand-in for its ring."""

    question: Question
    blank: bool
    folder: str
    """Where the ring's pictures go, relative to the output."""
    carried: dict[str, Any]
    """The fields that its records keep, such as the split."""


def find_subjects(
    data: Data, *, rewrite: bool, limit: int | None, tasks: Sequence[str] | None, skip_missing: bool
) -> tuple[QuestionSource, list[Subject]]:
    """Each question, and each ring that has none. With `rewrite`, every ring counts as having none."""
    opened = open_named(data, ENV_IDS["active"])
    if isinstance(opened, str | os.PathLike):
        source, blank, carried = _from_file(Path(opened).expanduser(), skip_missing)
    else:
        source, blank, carried = open_source(opened, "active"), set(), {}
    if source.indices is None and limit is None:
        raise SettingError(f"{source.summary.name} is endless. Give --limit, or use a split that has an end.")
    shared = _of_source(source)
    listed = source.indices if source.indices is not None else range(limit or 0)
    asked = {_ring(source, source.question(index)) for index in listed if index not in blank} if blank else set()
    subjects: list[Subject] = []
    folders: dict[Hashable, str] = {}
    for question in map(source.question, listed):
        ring, needs_questions = _ring(source, question), rewrite or question.index in blank
        if needs_questions and (ring in folders or (ring in asked and not rewrite)):
            continue
        if needs_questions or not tasks or question.task.casefold() in map(str.casefold, tasks):
            name = re.sub(r"[^A-Za-z0-9]+", "-", question.scene)[-60:].strip("-")
            folder = folders.setdefault(ring, f"images/{len(folders):05d}-{name}")
            subjects.append(Subject(question, needs_questions, folder, shared | carried.get(question.index, {})))
        if len(subjects) == limit:
            break
    if not subjects:
        raise SettingError(f"{source.summary.name} has no question of the tasks {', '.join(tasks or ())}.")
    return source, subjects


def _ring(source: QuestionSource, question: Question) -> Hashable:
    return tuple(source.view_key(question, view) for view in range(1, question.num_views + 1))


def _of_source(source: QuestionSource) -> dict[str, Any]:
    splits = getattr(source, "splits", ())
    shared: dict[str, Any] = {"split": min(splits)} if len(splits) == 1 else {}
    if source.summary.generated and not isinstance(source, FileSource):
        shared["generated"] = {"format": GENERATED_FORMAT, "source": source.summary.name}
    return shared


def _from_file(data: Path, skip_missing: bool) -> tuple[QuestionSource, set[int], dict[int, dict[str, Any]]]:
    """Blank records, as `from-rig` writes them, are given a stand-in question, so that their rings get checked."""
    try:
        path = find_files(data)[0]
    except DataError as error:
        raise DataError(f"{error} Recordings must first be made into rings with `sate-gym data from-rig`.") from error
    records, blank, carried = [], set(), {}
    for position, raw in enumerate(raw_records(path)):
        if isinstance(raw, dict):
            is_blank = not str(Fields(raw).read("question", str, required=False) or "").strip()
            dropped = {"type", *(_ASKING if is_blank else ())}
            raw = {key: value for key, value in raw.items() if field_name(key) not in dropped}
            given = Fields(raw)
            raw |= {name: value for name, value in (("index", position), ("active_init_view", 1)) if name not in given}
            raw |= _STAND_IN if is_blank else {}
            index = Fields(raw).read("index", whole) or 0
            blank |= {index} if is_blank else set()
            carried[index] = _carried(given)
        records.append(raw)
    return FileSource(check_records(path, records, "active", skip_missing=skip_missing), "active"), blank, carried


def _carried(record: Fields) -> dict[str, Any]:
    kept = {name: record.read(name, lambda value: value, required=False) for name in ("cameras", "labelled")}
    if (extra := generation(record)) is not None:
        kept["generated"] = {"format": GENERATED_FORMAT, "source": extra.read("source", str)}
    return {name: value for name, value in (kept | {"split": split_of(record)}).items() if value}
