"""Score results that are on disk: a run folder, or a `predictions.csv` in SATE-Bench's layout of one row a turn."""

import math
import os
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sate_gym.core.errors import DataError, SateGymWarning, SettingError, quoted
from sate_gym.core.files import read_json
from sate_gym.core.tables import flag
from sate_gym.metrics.reward import STEP_PENALTY
from sate_gym.metrics.sate import Outcome, active_figures, passive_figures
from sate_gym.runs.benchmark import benchmark_type
from sate_gym.runs.records import FORMAT
from sate_gym.runs.run import EPISODES, METRICS, Run, log_files
from sate_gym.runs.stored import MANIFEST
from sate_gym.sate.data import fields
from sate_gym.sate.data.fields import Fields, check_columns, read_sheet
from sate_gym.sate.data.question_files import read_questions
from sate_gym.sate.records import BY_LETTER, ENV_IDS, Action, AnyAction, Setting
from sate_gym.sate.results import benchmark as sate
from sate_gym.sate.results.benchmark import ACTIVE_COLUMNS, PREDICTIONS

_NEEDED = ("index", "question_name", "pred_answer", "gt_answer", "correct")


class Predictions(NamedTuple):
    """What a `predictions.csv` holds."""

    setting: Setting
    outcomes: dict[int, Outcome]
    """By index. The file names no scenes, so without the data each question stands as its own."""
    unfinished: int
    note: str
    answers: dict[int, str]
    """The right letter of each finished episode, by index."""
    in_data: int | None = None
    """How many questions the data has, if it was given."""


class _Turn(NamedTuple):
    line: int
    turn: int
    task: str
    moved: bool
    answer: str
    correct: bool | None
    failed: bool


def score(path: str | os.PathLike[str], data: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """The figures of results that are on disk. Nothing is written.

    Args:
        path: A run folder, finished or not; a `predictions.csv`, ours or from the benchmark's own code; or a folder
            that holds one.
        data: The questions' file or folder. A `predictions.csv` names no scenes, so without this its intervals
            resample questions, and only a `metrics.json` beside it can show that some are missing.

    Returns:
        What `metrics.json` would hold. `partial` and `partial_reasons` say whether it covers all the questions.

    Raises:
        DataError: If the results cannot be read. Every faulty row is listed.
    """
    path = Path(path).expanduser()
    if path.name in (MANIFEST, EPISODES):
        path = path.parent
    if path.is_dir() and ((path / MANIFEST).exists() or not (path / PREDICTIONS).exists()):
        run = Run(path)
        if not log_files(path, EPISODES):
            raise DataError(
                f"{path / EPISODES}: is missing. Restore it, or score the folder's {PREDICTIONS} elsewhere."
            )
        return benchmark_type(run.manifest.env).score(run)
    path = path / PREDICTIONS if path.is_dir() else path
    return score_predictions(path, read_predictions(path), data)


def score_by_dataset(path: Path, data: Path | None = None) -> dict[str, Any]:
    """What `score` gives, with each source dataset's own figures under `per_dataset`."""
    metrics, folder = score(path, data), path if path.is_dir() else path.parent
    if (folder / MANIFEST).exists() and (path.is_dir() or path.name in (MANIFEST, EPISODES, PREDICTIONS)):
        run = Run(folder)
        outcomes, penalty = sate.outcomes(run), run.manifest.env_settings["step_penalty"]
    elif data is None:
        raise SettingError(f"{path}: does not say which dataset a question is from. Give the questions as --data.")
    else:
        file = path / PREDICTIONS if path.is_dir() else path
        outcomes, penalty = with_scenes(file, read_predictions(file), data).outcomes, STEP_PENALTY
    groups: dict[str, list[Outcome]] = {}
    for index in sorted(outcomes):
        scene: Any = outcomes[index].scene
        groups.setdefault(scene[0], []).append(outcomes[index])
    figures = partial(active_figures, step_penalty=penalty) if metrics["setting"] == "active" else passive_figures
    return metrics | {"per_dataset": {name: figures(groups[name]) for name in sorted(groups, key=str.casefold)}}


def score_predictions(path: Path, predictions: Predictions, data: str | os.PathLike[str] | None) -> dict[str, Any]:
    """The figures of the file that `predictions` were read from."""
    return _as_exported(path, predictions) or _standing_alone(path, with_scenes(path, predictions, data))


def _as_exported(path: Path, predictions: Predictions) -> dict[str, Any] | None:
    """The run's own figures, if this file is the unchanged export of the run beside it."""
    if not (path.parent / MANIFEST).exists():
        return None
    run = Run(path.parent)
    if benchmark_type(run.manifest.env) is not sate.SateBenchmark or sate.setting_of(run) != predictions.setting:
        return None
    logged = {index: outcome._replace(scene=index, search=None) for index, outcome in sate.outcomes(run).items()}
    return sate.SateBenchmark.score(run) if logged == predictions.outcomes else None


def with_scenes(path: Path, predictions: Predictions, data: str | os.PathLike[str] | None) -> Predictions:
    """The predictions with what only the data can tell, if it is given: each scene, and the number of questions."""
    if data is None:
        return predictions
    file = read_questions(data, predictions.setting, check_pictures=False)
    questions, outcomes = {question.index: question for question in file.records}, {}
    for index, outcome in predictions.outcomes.items():
        if index not in questions or questions[index].task != outcome.task:
            raise DataError(f"{path}: index {index} is not that question in {file.summary.name}. Check --data.")
        outcomes[index] = outcome._replace(scene=(questions[index].dataset, questions[index].scene))
    return predictions._replace(outcomes=outcomes, in_data=len(questions))


def _standing_alone(path: Path, predictions: Predictions) -> dict[str, Any]:
    """The figures of a file that has no run."""
    setting, outcomes, in_data = predictions.setting, predictions.outcomes, predictions.in_data
    reasons = ["marked partial in the file"] * ("partial" in predictions.note)
    if predictions.unfinished:
        reasons.append(f"incomplete: {predictions.unfinished:,} unfinished episodes left out")
    beside = _written_beside(path)
    lost = beside.get("setting", setting) == setting and beside.get("total_samples", 0) > len(outcomes)
    if lost:
        reasons.append(
            f"incomplete: {len(outcomes):,} of the {beside['total_samples']:,.0f} episodes that {METRICS} counts"
        )
    if in_data is not None and len(outcomes) < in_data:
        reasons.append(f"{len(outcomes):,} of {in_data:,} questions")
    scored = [outcomes[index] for index in sorted(outcomes)]
    figures = active_figures(scored) if setting == "active" else passive_figures(scored)
    intervals = figures.pop("intervals")
    return {
        "setting": setting,
        "model": beside.get("model", path.absolute().parent.name),
        **figures,
        "inference_time_hours": beside.get("inference_time_hours"),
        "intervals": {"resampled": "questions" if in_data is None else "scenes", **intervals},
        "format": FORMAT,
        "env": ENV_IDS[setting],
        "data": str(path),
        "generated": "generated" in predictions.note,
        "parser": "as recorded in the file",
        "complete": not (predictions.unfinished or lost),
        "partial": bool(reasons),
        "partial_reasons": reasons,
    }


def _written_beside(path: Path) -> dict[str, Any]:
    """The model's name, the time taken and the number of episodes, from the `metrics.json` beside the file."""
    try:
        content = read_json(path.with_name(METRICS), 2**20)
    except DataError:
        return {}
    found = content if isinstance(content, dict) else {}
    known: dict[str, Any] = {key: found[key] for key in ("model", "setting") if isinstance(found.get(key), str)}
    for key in ("inference_time_hours", "total_samples"):
        with suppress(TypeError, ValueError, OverflowError):
            if math.isfinite(number := float(found.get(key))):  # type: ignore[arg-type]
                known[key] = number
    return known


def read_predictions(path: Path) -> Predictions:
    """Read a file written by us or by the benchmark's own code, reporting all its problems at once."""
    header, rows = read_sheet(path, _NEEDED, f"Give a run folder or a {PREDICTIONS}.")
    setting: Setting = "active" if any(name in header for name in ACTIVE_COLUMNS) else "passive"
    if setting == "active":
        check_columns(path, header, ("turn", "action"))
    episodes: dict[int, list[_Turn]] = {}
    problems: list[str] = []
    notes: set[str] = set()
    for line, record in rows:
        if not record.faults:
            index, turn = record.read("index", fields.whole), _turn(record, line, setting)
            episodes.setdefault(index or 0, []).append(turn)
            notes.add(record.read("note", str, required=False) or "")
        problems += [f"line {line}: {fault}" for fault in record.faults]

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


def _turn(record: Fields, line: int, setting: Setting) -> _Turn:
    turn = record.read("turn", fields.whole) if setting == "active" else 1
    if setting == "passive" and record.read("question_type", str.lower, required=False) == "active":
        record.faults.append("is an Active row, but the columns `turn` and `action` are missing; restore them")
    task = record.read("question_name", fields.task)
    action = record.read("action", _action, required=False)
    predicted = (record.read("pred_answer", str, required=False) or "").upper()
    answer = record.read("gt_answer", fields.letter)
    correct = record.read("correct", flag, required=False)
    if answer and correct is not None and correct != (predicted == answer):
        record.faults.append(
            f"`correct` is {correct:d}, but `pred_answer` is {quoted(predicted)} and `gt_answer` is {answer}; "
            "correct whichever was edited"
        )
    moved = action is not None and action.is_move
    return _Turn(line, turn or 0, task or "", moved, answer or "", correct, predicted == "ERROR")


def _action(value: str) -> AnyAction:
    action = BY_LETTER.get(word := value.upper(), Action.FORFEIT)
    if action is Action.FORFEIT and word not in ("NONE", "NAN", "NULL", "ERROR"):
        raise ValueError(f"must be X, Y, a letter from A to E or empty, not {quoted(value)}")
    return action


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
