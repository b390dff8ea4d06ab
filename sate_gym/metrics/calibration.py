"""How well confidence agrees with accuracy."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from sate_gym.metrics.intervals import FRACTION, ResampledMeans, codes
from sate_gym.metrics.sate import Walk

BINS = 10


def calibration_figures(walks: Sequence[Walk]) -> dict[str, Any]:
    """The bins that hold answers, and the expected calibration error: their gaps, each weighed by its answers.

    Every walk must have a confidence. The bins are a tenth wide, and each holds its upper end.

    >>> figures = calibration_figures([Walk("a", [1], [], True, 0.9), Walk("b", [1], [], False, 0.9)])
    >>> [(one["confidence"], one["accuracy"]) for one in figures["bins"]], round(figures["ece"], 3)
    ([(0.9, 0.5)], 0.4)
    """
    stated = [walk.confidence or 0.0 for walk in walks]
    places = [max(1, math.ceil(round(BINS * share, 9))) for share in stated]
    groups = codes(places)
    draws = ResampledMeans([w.correct for w in walks], codes(w.scene for w in walks), groups, [FRACTION])
    bins: list[dict[str, Any]] = []
    for place, group in sorted(set(zip(places, map(int, groups), strict=True))):
        own = [at for at, other in enumerate(places) if other == place]
        bins.append(
            {
                "answers": len(own),
                "confidence": fmean(stated[at] for at in own),
                "accuracy": fmean(walks[at].correct for at in own),
                "interval": draws.in_group(group, 0),
            }
        )
    gaps = (one["answers"] * abs(one["confidence"] - one["accuracy"]) for one in bins)
    return {"bins": bins, "ece": math.fsum(gaps) / len(walks)}
