"""Differences between two results, with 95% intervals from the bootstrap that every other figure uses."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from sate_gym.metrics.intervals import codes, resampled_means
from sate_gym.runs.leaderboard.entries import Item
from sate_gym.runs.leaderboard.table import Figure

_BY_GROUP = ("avg_reward", "m-HIoU", "HOTA", "mIoU")
"""The figures that weigh tasks or datasets equally, rather than episodes."""


def paired(items: Mapping[int, Item], baseline: Mapping[int, Item], names: Sequence[str]) -> dict[str, Figure]:
    """One result minus another on the same episodes. Scenes or videos are resampled with both results' episodes."""
    indices = sorted(items)
    table = np.array([[items[i].scores[name] - baseline[i].scores[name] for name in names] for i in indices], float)
    groups = codes(items[i].group for i in indices)
    draws = resampled_means(table, codes(items[i].cluster for i in indices), groups)
    figures = {}
    for column, name in enumerate(names):
        if name in _BY_GROUP:
            mean = fmean(fmean(table[groups == group, column]) for group in np.unique(groups))
            figures[name] = Figure(mean, draws.over_groups(column))
        else:
            figures[name] = Figure(fmean(table[:, column]), draws.overall(column))
    return figures


def gap(passive: Mapping[int, Item], active: Mapping[int, Item], scenes_known: bool) -> Figure:
    """Passive accuracy minus Active accuracy. The questions differ, so what is resampled together is their scenes."""
    sides = [list(passive.values()), list(active.values())]
    value = fmean(item.scores["accuracy"] for item in sides[0]) - fmean(item.scores["accuracy"] for item in sides[1])
    clusters = [[item.cluster if scenes_known else (n, item.cluster) for item in side] for n, side in enumerate(sides)]
    # A draw must hold both settings. It does if they share all their scenes, and all but surely with ten each.
    if set(clusters[0]) != set(clusters[1]) and min(len(set(side)) for side in clusters) < 10:
        return Figure(value)
    # The mean of the two settings' means is their difference, once they are weighed by 2 and −2.
    values = [weight * item.scores["accuracy"] for weight, side in zip((2, -2), sides, strict=True) for item in side]
    settings = np.repeat([0, 1], [len(side) for side in sides])
    return Figure(value, resampled_means(values, codes(clusters[0] + clusters[1]), settings).over_groups(0))
