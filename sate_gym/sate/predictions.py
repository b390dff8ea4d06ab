"""Write and read `predictions.csv` in SATE-Bench's layout: one row a turn."""

import csv
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sate_gym.core.errors import DataError, SateGymWarning, quoted
from sate_gym.core.files import replacing
from sate_gym.core.tables import FORMULA, as_text_cell, flag, plain_numbers, read_table
from sate_gym.metrics.sate import Outcome
from sate_gym.sate import fields
from sate_gym.sate.actions import Action
from sate_gym.sate.fields import Fields
from sate_gym.sate.records import Setting

PREDICTIONS = "predictions.csv"

_ACTIVE_ONLY = ("turn", "view", "action")
_NEEDED = ("index", "question_name", "pred_answer", "gt_answer", "correct")


class Row(NamedTuple):
    """The columns, in the benchmark's order."""

    index: int  # type: ignore[assignment]
    question_type: str
    question_name: str
    turn: int
    view: int
    raw_output: str
    thought_process: str
    action: str
    pred_answer: str
    gt_answer: str
    correct: int | None


class Predictions(NamedTuple):
    setting: Setting
    outcomes: dict[int, Outcome]
    """By index. The file names no scenes, so each question stands as its own."""
    unfinished: int
    note: str
    answers: dict[int, str]
    """The right letter of each finished episode, by index."""


def write_predictions(path: Path, setting: Setting, rows: Iterable[Row], note: str = "") -> None:
    """Write the rows. A `note`, for results that could be mistaken for the benchmark's, goes in a last column."""
    columns = [name for name in Row._fields if setting == "active" or name not in _ACTIVE_ONLY]
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns + ["note"] * bool(note))
        writer.writerows([as_text_cell(getattr(row, name)) for name in columns] + [note] * bool(note) for row in rows)


class _Turn(NamedTuple):
    line: int
    turn: int
    task: str
    moved: bool
    answer: str
    correct: bool | None
    failed: bool


def read_predictions(path: Path) -> Predictions:
    """Read a file written by us or by the benchmark's own code, reporting all its problems at once."""
    header, numbered = read_table(path, _NEEDED, fields.field_name, f"Give a run folder or a {PREDICTIONS}.")
    setting: Setting = "active" if any(name in header for name in _ACTIVE_ONLY) else "passive"
    needed = _NEEDED + ("turn", "action") * (setting == "active")
    if faulty := [name for name in needed if header.count(name) != 1]:
        raise DataError(f"{path}: needs exactly one column for each of: {', '.join(faulty)}. Restore the header row.")
    rows = list(numbered)
    for column in (header.index(name) for name in ("index", "turn") if name in needed):
        filled = [cells for _, cells in rows if column < len(cells)]
        plain = plain_numbers(cells[column] for cells in filled)
        for cells in filled:
            cells[column] = plain(cells[column])
    episodes: dict[int, list[_Turn]] = {}
    problems: list[str] = []
    notes: set[str] = set()
    for line, cells in rows:
        if any(cell.strip() for cell in cells[len(header) :]):
            problems.append(f"line {line}: has {len(cells)} cells, but the header has {len(header)}; check its quotes")
            continue
        record = Fields({name: cell for name, cell in zip(header, cells, strict=False) if cell.strip()})
        index, turn = record.read("index", fields.whole), _turn(record, line, setting)
        notes.add(record.read("note", str, required=False) or "")
        problems += [f"line {line}: {fault}" for fault in record.faults]
        if index is not None and not record.faults:
            episodes.setdefault(index, []).append(turn)

    outcomes = {}
    for index, turns in episodes.items() if not problems else ():
        turns.sort(key=lambda turn: turn.turn)
        last = turns[-1]
        if fault := _episode_fault(turns):
            problems.append(f"index {index} (from line {min(turn.line for turn in turns)}): {fault}")
        elif last.correct is not None:
            outcomes[index] = Outcome(last.task, index, last.correct, len(turns), any(turn.moved for turn in turns))
    if problems:
        raise DataError(f"{path}: cannot be scored until these rows are corrected.", problems)
    if not outcomes:
        raise DataError(f"{path}: holds no finished episode: `correct` is filled on no row. Finish the run first.")
    if failed := [index for index in outcomes if episodes[index][-1].failed]:
        warnings.warn(
            f"{path}: {len(failed):,} of the episodes ended in ERROR (the first has index {failed[0]}). They count as "
            "wrong, as in the benchmark's own figures.",
            SateGymWarning,
            stacklevel=2,
        )
    note, answers = "; ".join(sorted(notes - {""})), {index: episodes[index][-1].answer for index in outcomes}
    return Predictions(setting, outcomes, len(episodes) - len(outcomes), note, answers)


def _action(value: str) -> Action:
    word = value.strip().upper()
    if (action := Action.from_letter(word)) is Action.FORFEIT and word not in ("NONE", "NAN", "NULL", "ERROR"):
        raise ValueError(f"must be X, Y, a letter from A to E or empty, not {quoted(value)}")
    return action


def _turn(record: Fields, line: int, setting: Setting) -> _Turn:
    turn = record.read("turn", fields.whole) if setting == "active" else 1
    if setting == "passive" and record.read("question_type", str.lower, required=False) == "active":
        record.faults.append("is an Active row, but the columns `turn` and `action` are missing; restore them")
    task = record.read("question_name", lambda cell: fields.task(cell[1:] if _is_guarded(cell) else cell))
    action = record.read("action", _action, required=False)
    predicted = (record.read("pred_answer", str, required=False) or "").strip().upper()
    answer = record.read("gt_answer", fields.letter)
    correct = record.read("correct", flag, required=False)
    if answer and correct is not None and correct != (predicted == answer):
        record.faults.append(
            f"`correct` is {correct:d}, but `pred_answer` is {quoted(predicted)} and `gt_answer` is {answer}; "
            "correct whichever was edited"
        )
    moved = action is not None and action.is_move
    return _Turn(line, turn or 0, task or "", moved, answer or "", correct, predicted == "ERROR")


def _is_guarded(cell: str) -> bool:
    return cell.startswith("'") and FORMULA.match(cell) is not None


def _episode_fault(turns: list[_Turn]) -> str:
    numbers = [turn.turn for turn in turns]
    if len(set(numbers)) < len(numbers):
        return "appears more than once; keep one episode for each question"
    if numbers != list(range(1, len(turns) + 1)):
        return f"has turns {quoted(numbers)}, which should count up from 1; restore the missing rows"
    if any(turn.correct is not None for turn in turns[:-1]):
        return "has `correct` filled before its last turn; leave it empty there"
    if len({(turn.task, turn.answer) for turn in turns}) > 1:
        return "changes its task or `gt_answer` between turns; two runs may have been mixed"
    return ""
