"""Validation curves of several trainings, with those that differ only in their seed as one."""

import math
import os
from pathlib import Path
from statistics import fmean
from typing import Any

from sate_gym.analysis.sheets import drawing
from sate_gym.analysis.tidy import Results
from sate_gym.core.errors import DataError, quoted
from sate_gym.core.files import read_json
from sate_gym.core.tables import one_line
from sate_gym.runs.conditions import value_text
from sate_gym.runs.leaderboard.reading import named_paths
from sate_gym.runs.redaction import redacted

_FORMAT = 1
_SHARES = ("accuracy", "active_rate")
_NO_RESULT = ("seed", "report_to", "log_every", "keep_checkpoints", "rollout_batch", "compare_questions")

Curve = dict[int, float]


def plot_training(trainings: Results, out: str | os.PathLike[str] | None = None, *, metric: str = "reward") -> Any:
    """Draw a validation figure against the GRPO step: the mean over seeds, in a band from the lowest to the highest.

    Args:
        trainings: The `--out` folders of `sate-gym train`. Those under one `NAME=`, or else with the same settings but
            for the seed, make one curve. Its mean ends where the shortest of them does.
        out: A PDF, SVG or PNG file to write.
        metric: `reward`, `accuracy`, `steps`, `active_rate`, or another that validation logged.

    Returns:
        The matplotlib figure.
    """
    groups = _grouped({path: name for name, path in named_paths(trainings)})
    scale = 100 if metric in _SHARES else 1
    with drawing(out) as sheet:
        for name, folders in groups.items():
            curves, style = [_curve(folder, metric) for folder in folders], sheet.style()
            steps = sorted(set(curves[0]).intersection(*curves))
            if not steps:
                raise DataError(
                    f"The trainings under {quoted(name)} were validated at different steps. Name them apart."
                )
            values = [[scale * curve[step] for curve in curves] for step in steps]
            (line,) = sheet.axes.plot(steps, [fmean(own) for own in values], **style)
            ends = ([pick(own) for own in values] for pick in (min, max))
            sheet.axes.fill_between(steps, *ends, color=style["color"], alpha=0.15, linewidth=0)
            sheet.name(line, name + f" ({len(curves)} runs)" * (len(curves) > 1))
            sheet.notes += ["Bands: from the lowest run to the highest."] * (len(curves) > 1)
        heading = one_line(metric).replace("_", " ") + " (%)" * (metric in _SHARES)
        sheet.axes.set(xlabel="GRPO step", ylabel=f"Validation {heading}")
        sheet.axes.xaxis.get_major_locator().set_params(integer=True)
    return sheet.figure


def _grouped(names: dict[Path, str]) -> dict[str, list[Path]]:
    """A group without a name is called by the settings that tell it from the others."""
    if not names:
        raise DataError("There is no training to draw. Give the --out of `sate-gym train`.")
    recipes = {path: _recipe(path) for path, name in names.items() if not name}
    keys = dict.fromkeys(key for recipe in recipes.values() for key in recipe)
    differing = [key for key in keys if len({recipe.get(key) for recipe in recipes.values()}) > 1]
    groups: dict[str, list[Path]] = {}
    for path, name in names.items():
        if not name:
            name = ", ".join(f"{key}={recipes[path].get(key, 'null')}" for key in differing)
            name = name or redacted(recipes[path].get("model", path.name))
        groups.setdefault(name, []).append(path)
    return groups


def _recipe(folder: Path) -> dict[str, str]:
    recipe = _stored(folder, "training.json", "recipe", dict)
    return {key: value_text(key, value) for key, value in recipe.items() if key not in _NO_RESULT}


def _curve(folder: Path, metric: str) -> Curve:
    entries, key = _stored(folder, "curves.json", "validation", list), f"eval_{metric}"
    try:
        curve = {int(entry["step"]): float(entry[key]) for entry in entries if key in entry}
    except (TypeError, ValueError, KeyError, OverflowError) as error:
        raise DataError(f"{folder / 'curves.json'}: is damaged ({error}). Restore it, or leave it out.") from error
    if not curve or not all(map(math.isfinite, curve.values())):
        logged = dict.fromkeys(name[5:] for entry in entries for name in entry if name.startswith("eval_"))
        raise DataError(f"{folder}: has no curve of {quoted(metric)}. It has: {', '.join(logged) or 'none'}.")
    return curve


def _stored(folder: Path, name: str, part: str, kind: type) -> Any:
    if not (folder / name).is_file():
        raise DataError(f"{folder}: has no {name}. Give the --out of a `sate-gym train` that has begun to validate.")
    content = read_json(folder / name)
    if not isinstance(content, dict) or str(content.get("format")) != str(_FORMAT):
        raise DataError(f"{folder / name}: is not in format {_FORMAT}. Upgrade sate-gym, or leave it out.")
    if not isinstance(content.get(part), kind):
        raise DataError(f"{folder / name}: has no `{part}`. Restore it, or leave it out.")
    return content[part]
