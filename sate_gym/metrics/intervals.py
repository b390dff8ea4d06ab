"""Percentile bootstrap over clusters. Questions about one scene, or queries about one video, are not independent."""

from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000
_AT_ONCE = 50
Interval = tuple[float, float]


def codes(labels: Iterable[Hashable]) -> NDArray[np.intp]:
    """Number the distinct labels from 0, in an order that does not depend on the order they come in."""
    labels = list(labels)
    number = {label: code for code, label in enumerate(sorted(set(labels), key=repr))}
    return np.array([number[label] for label in labels], dtype=np.intp)


def resampled_means(values: ArrayLike, clusters: NDArray[np.intp], groups: NDArray[np.intp]) -> "ResampledMeans":
    """Draw clusters with replacement, and sum `values` (items × figures) per group in each draw."""
    table = np.asarray(values, dtype=np.float64).reshape(len(clusters), -1)
    count = int(clusters.max()) + 1
    totals = np.zeros((count, int(groups.max()) + 1, table.shape[1] + 1))
    np.add.at(totals, (clusters, groups), np.column_stack([table, np.ones(len(table))]))
    rng = np.random.RandomState(0)  # the one generator that NumPy promises never to change; bundles depend on that
    flat = totals.reshape(count, -1)
    chances = np.full(count, 1 / count)
    sums = np.array([rng.multinomial(count, chances, _AT_ONCE) @ flat for _ in range(RESAMPLES // _AT_ONCE)])
    return ResampledMeans(sums.reshape(RESAMPLES, *totals.shape[1:]), (totals[..., -1] > 0).sum(axis=0), count)


class ResampledMeans:
    """95% intervals for the means of each figure. One cluster says nothing about spread, and gives None."""

    def __init__(self, sums: NDArray[np.float64], clusters_per_group: NDArray[np.intp], clusters: int) -> None:
        self._sums, self._clusters_per_group, self._clusters = sums, clusters_per_group, clusters
        with np.errstate(invalid="ignore"):
            self._group_means = sums[..., :-1] / sums[..., -1:]

    def overall(self, figure: int) -> Interval | None:
        """For the mean over all items."""
        return _interval(self._sums[..., figure].sum(axis=1) / self._sums[..., -1].sum(axis=1), self._clusters)

    def over_groups(self, figure: int) -> Interval | None:
        """For the mean of the groups' means, taken over the groups that a draw holds."""
        return _interval(np.nanmean(self._group_means[..., figure], axis=1), self._clusters)

    def in_group(self, group: int, figure: int) -> Interval | None:
        """For the mean within one group."""
        return _interval(self._group_means[:, group, figure], self._clusters_per_group[group])


def _interval(draws: NDArray[np.float64], clusters: int) -> Interval | None:
    if clusters < 2:
        return None
    low, high = np.nanpercentile(draws, [2.5, 97.5])
    return float(low), float(high)
