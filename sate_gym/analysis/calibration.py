"""How often a model is right when it says that it is so sure."""

import os
from pathlib import Path
from statistics import fmean
from typing import Any

from sate_gym.analysis.episodes import Results
from sate_gym.analysis.figures import drawing
from sate_gym.core.errors import DataError, SettingError
from sate_gym.metrics.calibration import calibration_figures
from sate_gym.runs.leaderboard.scoreboard import named_paths
from sate_gym.runs.redaction import redacted
from sate_gym.runs.run import Run
from sate_gym.sate.records import ENV_IDS
from sate_gym.sate.results.benchmark import ring_paths

FEWEST = 5
"""A bin with fewer answers than this is drawn hollow, and not joined to the others."""


def has_confidence(folder: Path) -> bool:
    """Whether any answer of a SATE run has a confidence."""
    return any(walk.confidence is not None for _, walk in ring_paths(Run(folder)))


def plot_calibration(results: Results, out: str | os.PathLike[str] | None = None) -> Any:
    """Draw the accuracy of SATE runs' answers against their confidence, in ten bins with 95% intervals.

    Args:
        results: Runs with `state_confidence=true`, or with the letters' probabilities. `NAME=` names a series.
        out: A PDF, SVG or PNG file to write.

    Returns:
        The matplotlib figure.
    """
    if not (named := named_paths(results)):
        raise SettingError("There is no run to draw. Give the --out of `sate-gym eval`.")
    with drawing(out) as sheet:
        sheet.axes.plot([0, 100], [0, 100], color="#999999", linestyle=":", linewidth=0.8)
        for name, path in named:
            run = Run(path)
            walks = [walk for _, walk in ring_paths(run)] if run.manifest.env in ENV_IDS.values() else []
            if not (sure := [walk for walk in walks if walk.confidence is not None]):
                raise DataError(
                    f"{path}: has no SATE answer with a confidence. Run it with --set state_confidence=true."
                )
            figures, style = calibration_figures(sure), sheet.style()
            for one in figures["bins"]:
                low, high = one["interval"] or (one["accuracy"],) * 2
                across = 100 * one["confidence"]
                sheet.axes.vlines(across, 100 * low, 100 * high, color=style["color"], linewidth=0.7, alpha=0.5)
            for few, look in ((True, {"linestyle": "", "markerfacecolor": "white"}), (False, {})):
                bins = [one for one in figures["bins"] if (one["answers"] < FEWEST) == few]
                points = ([100 * one[key] for one in bins] for key in ("confidence", "accuracy"))
                (drawn,) = sheet.axes.plot(*points, **style, **look)
                sheet.notes += [f"Hollow: under {FEWEST} answers."] * bool(few and bins)
            means = (100 * fmean(values) for values in ([w.confidence or 0 for w in sure], [w.correct for w in sure]))
            said = "{:.1f}% sure, {:.1f}% right, ECE {:.1f}".format(*means, 100 * figures["ece"])
            sheet.name(drawn, f"{(shown := name or redacted(run.manifest.policy))}: {said}")
            if len(sure) < len(walks):
                sheet.notes.append(
                    f"{shown}: {len(sure):,} of {len(walks):,} episodes end in an answer with a confidence."
                )
            sheet.notes += ["Generated scenes."] * run.manifest.data.generated
            sheet.notes += ["Partial runs."] * run.standing()["partial"]
        sheet.notes.append("Whiskers: 95% intervals over scenes. ECE: expected calibration error, in points.")
        sheet.axes.set(xlabel="Confidence in the answer (%)", ylabel="Accuracy (%)", xlim=(-2, 102), ylim=(-3, 103))
    return sheet.figure
