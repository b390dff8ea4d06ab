"""Score results that are already on disk."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from sate_gym.core.errors import DataError
from sate_gym.core.files import read_json
from sate_gym.metrics.sate import active_figures, passive_figures
from sate_gym.runs.benchmark import benchmark_type
from sate_gym.runs.records import FORMAT
from sate_gym.runs.run import EPISODES, METRICS, Run, log_files
from sate_gym.runs.stored import MANIFEST
from sate_gym.sate import benchmark as sate
from sate_gym.sate.predictions import PREDICTIONS, Predictions, read_predictions
from sate_gym.sate.question_files import read_questions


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
    predictions = read_predictions(path)
    return _as_exported(path, predictions) or _standing_alone(path, predictions, data)


def _as_exported(path: Path, predictions: Predictions) -> dict[str, Any] | None:
    """The run's own figures, if this file is the unchanged export of the run beside it."""
    if not (path.parent / MANIFEST).exists():
        return None
    run = Run(path.parent)
    if benchmark_type(run.manifest.env) is not sate.SateBenchmark or sate.setting_of(run) != predictions.setting:
        return None
    logged = sate.outcomes(run)
    plain = {index: outcome._replace(scene=index, search=None) for index, outcome in logged.items()}
    return sate.run_metrics(run, list(logged.values())) if plain == predictions.outcomes else None


def _standing_alone(path: Path, predictions: Predictions, data: str | os.PathLike[str] | None) -> dict[str, Any]:
    setting, outcomes = predictions.setting, predictions.outcomes
    reasons = ["marked partial in the file"] * ("partial" in predictions.note)
    if predictions.unfinished:
        reasons.append(f"incomplete: {predictions.unfinished:,} unfinished episodes left out")
    beside = _written_beside(path)
    lost = beside.get("setting", setting) == setting and beside.get("total_samples", 0) > len(outcomes)
    if lost:
        reasons.append(
            f"incomplete: {len(outcomes):,} of the {beside['total_samples']:,.0f} episodes that {METRICS} counts"
        )
    if data is not None:
        file = read_questions(data, setting, check_pictures=False)
        questions = {question.index: question for question in file.records}
        for index, outcome in outcomes.items():
            if index not in questions or questions[index].task != outcome.task:
                raise DataError(f"{path}: index {index} is not that question in {file.summary.name}. Check --data.")
        outcomes = {i: o._replace(scene=(questions[i].dataset, questions[i].scene)) for i, o in outcomes.items()}
        if len(outcomes) < len(questions):
            reasons.append(f"{len(outcomes):,} of {len(questions):,} questions")
    scored = [outcomes[index] for index in sorted(outcomes)]
    figures = active_figures(scored) if setting == "active" else passive_figures(scored)
    intervals = figures.pop("intervals")
    return {
        "setting": setting,
        "model": beside.get("model", path.absolute().parent.name),
        **figures,
        "inference_time_hours": beside.get("inference_time_hours"),
        "intervals": {"resampled": "questions" if data is None else "scenes", **intervals},
        "format": FORMAT,
        "env": f"SATE-{setting.title()}-v0",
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
