"""Means with 95% intervals, which keep their coverage on small and extreme samples.

Questions about one scene, or queries about one video, are not independent, so the unit is the cluster. Each draw gives
every cluster an exponential weight (the Bayesian bootstrap), and so does one more cluster that has not been seen. That
one is taken to score the least possible for the lower limit, and the most possible for the upper. For independent
right-or-wrong answers this is the Clopper–Pearson interval, and for other bounded scores it is Gaffke's bound.

A whole scene at the very worst is too much to fear where the data show that a scene's questions go their own ways. So
the unseen cluster shrinks to the design effect, the number of items that count as one, as long as the interval stays
as wide as Student's over the clusters.

>>> means = ResampledMeans([1] * 6, codes(range(6)), codes([0] * 6), [FRACTION])
>>> [round(limit, 1) for limit in means.overall(0)]
[0.5, 1.0]
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000
_AT_ONCE = 50
_UNSEEN = -np.log((np.arange(RESAMPLES) + 0.5) / RESAMPLES)
"""The unseen cluster's weight in each draw: even quantiles, since it alone decides an extreme sample's limits."""

Interval = tuple[float, float]
Bounds = tuple[float, float] | None
"""The least and the most that one item can score. None where that is not known."""
FRACTION: Bounds = (0.0, 1.0)

Codes = NDArray[np.intp]
Floats = NDArray[np.float64]


def grouped_figures(
    task_names: Sequence[str],
    clusters: Sequence[Hashable],
    columns: Mapping[str, Sequence[float]],
    overall: Mapping[str, tuple[str, bool]],
    bounds: Mapping[str, Bounds] | None = None,
) -> dict[str, Any]:
    """Average `columns` per task, and as `overall` says: key → (column, whether tasks weigh equally).

    `bounds` gives the least and the most that an episode can score in a column, where that is known.
    """
    if not task_names:
        return {"total_samples": 0, **dict.fromkeys(overall), "per_task": {}, "intervals": {"per_task": {}}}
    names = list(columns)
    table = np.array([columns[name] for name in names], dtype=np.float64).T
    tasks = codes(task_names)
    code_of = dict(sorted(zip(task_names, tasks.tolist(), strict=True)))
    draws = ResampledMeans(table, codes(clusters), tasks, [(bounds or {}).get(name) for name in names])

    per_task = {}
    for task, code in code_of.items():
        rows = table[tasks == code]
        per_task[task] = {"num_samples": len(rows), **{name: _exact_mean(rows[:, i]) for i, name in enumerate(names)}}
    figures: dict[str, Any] = {"total_samples": len(task_names)}
    intervals: dict[str, Any] = {}
    for key, (name, by_task) in overall.items():
        figures[key] = _exact_mean([task[name] for task in per_task.values()] if by_task else columns[name])
        intervals[key] = (draws.over_groups if by_task else draws.overall)(names.index(name))
    intervals["per_task"] = {
        task: {name: draws.in_group(code, i) for i, name in enumerate(names)} for task, code in code_of.items()
    }
    return {**figures, "per_task": per_task, "intervals": intervals}


def _exact_mean(values: Any) -> float:
    """The mean from an exactly rounded sum, so that the order of the episodes cannot change a digit."""
    return math.fsum(values) / len(values)


def codes(labels: Iterable[Hashable]) -> Codes:
    """Number the distinct labels from 0, in an order that does not depend on the order they come in."""
    labels = list(labels)
    number = {label: code for code, label in enumerate(sorted(set(labels), key=repr))}
    return np.array([number[label] for label in labels], dtype=np.intp)


class _Mean(NamedTuple):
    """A weighted mean of one figure, with all sizes as shares of the whole."""

    value: float
    sums: Floats
    """In each draw."""
    counts: Floats
    sizes: Floats
    """Of each cluster."""
    residuals: Floats
    """How far each cluster pulls the mean."""
    variance: float
    """What the mean's variance would be if the items were independent."""
    items: float
    """How many items the cluster of an average item has."""

    @property
    def size(self) -> float:
        """The size of the cluster of an average item."""
        return float(self.sizes @ self.sizes)


class ResampledMeans:
    """Intervals for the means of `values` (items × figures), given each item's cluster and group as `codes`.

    A figure without `bounds` takes the extremes that were seen in their place. If it never varies, it has no interval.
    Nor has any figure in a single cluster, which says nothing about spread.
    """

    def __init__(
        self, values: ArrayLike, clusters: Codes, groups: Codes, bounds: Sequence[Bounds] | None = None
    ) -> None:
        self._table, self._groups = np.asarray(values, dtype=np.float64).reshape(len(clusters), -1), groups
        count = int(clusters.max()) + 1
        # Each group's sum of each figure, then its count: in every cluster, and in every draw.
        self._totals = np.zeros((count, int(groups.max()) + 1, self._table.shape[1] + 1))
        np.add.at(self._totals, (clusters, groups), np.column_stack([self._table, np.ones(len(clusters))]))
        rng = np.random.RandomState(0)  # the one generator that NumPy promises never to change; bundles depend on that
        flat = self._totals.reshape(count, -1)
        sums = [rng.standard_exponential((_AT_ONCE, count)) @ flat for _ in range(RESAMPLES // _AT_ONCE)]
        self._sums = np.reshape(sums, (RESAMPLES, *self._totals.shape[1:]))
        self._bounds = bounds or [None] * self._table.shape[1]
        self._counts = self._totals[..., -1]

    def overall(self, figure: int) -> Interval | None:
        """For the mean over all items."""
        return self._interval(figure, np.ones(self._counts.shape[1]))

    def over_groups(self, figure: int) -> Interval | None:
        """For the mean of the groups' means."""
        return self._interval(figure, 1 / self._counts.sum(axis=0))

    def in_group(self, group: int, figure: int) -> Interval | None:
        """For the mean within one group."""
        return self._interval(figure, self._only(group))

    def between(self, group: int, other: int, figure: int) -> Interval | None:
        """For one group's mean less another's. They may share clusters."""
        return self._interval(figure, self._only(group), self._only(other))

    def _only(self, group: int) -> Floats:
        return np.asarray(np.arange(self._counts.shape[1]) == group, np.float64)

    def _mean(self, figure: int, weights: Floats) -> _Mean:
        """Each item weighs as its group does."""
        weights = weights / (self._counts @ weights).sum()
        sizes, totals = self._counts @ weights, self._totals[..., figure] @ weights
        value = float(totals.sum())
        variance = float(np.square(weights[self._groups] * (self._table[:, figure] - value)).sum())
        sums, counts = self._sums[..., figure] @ weights, self._sums[..., -1] @ weights
        items = float(sizes @ (self._counts @ (weights > 0)))
        return _Mean(value, sums, counts, sizes, totals - value * sizes, variance, items)

    def _interval(self, figure: int, *weights: Floats) -> Interval | None:
        """For the mean under the first weights, less that under the second if there are two."""
        means, column, bounds = [self._mean(figure, w) for w in weights], self._table[:, figure], self._bounds[figure]
        ends = [float(column.min()), float(column.max()), *(bounds or ())]
        least, most = min(ends), max(ends)
        if any(np.count_nonzero(mean.sizes) < 2 for mean in means) or (least == most and not bounds):
            return None
        low = _limit(means, (least, most), -1, bool(bounds))
        return low, _limit(means, (most, least), 1, bool(bounds))


def _limit(means: Sequence[_Mean], unseen: Interval, side: int, bounded: bool) -> float:
    """The lower (`side` −1) or upper (+1) limit, where the unseen cluster scores `unseen` in the two means."""
    terms = list(zip((1, -1), means, unseen, strict=False))
    centre = sum(sign * mean.value for sign, mean, _ in terms)
    pulls = [mean.size * abs(score - mean.value) for _, mean, score in terms]
    if sum(pulls) <= 1e-12 * abs(unseen[0] - unseen[1]) * means[0].size or unseen[0] == unseen[1]:
        at_bound = sum(sign * score for sign, _, score in terms)
        return at_bound if bounded else centre

    def drawn(share: float) -> float:
        draws = np.zeros(RESAMPLES)
        for sign, mean, score in terms:
            weight = _UNSEEN * share * mean.size
            draws += sign * (mean.sums + weight * score) / (mean.counts + weight)
        return float(np.percentile(draws, 50 + side * 47.5))

    clustered = float(np.square(sum(sign * mean.residuals for sign, mean, _ in terms)).sum())
    together = sum(pulls) ** 2
    items = together / sum(pull**2 / mean.items for pull, mean in zip(pulls, means, strict=True))
    share = max(1 / items, (clustered + together) / (items * sum(mean.variance for mean in means) + together))
    if bounded and share > 1 - 1e-9:
        return drawn(1.0)
    from scipy.special import stdtrit

    clusters = max(2.0, min(1 / mean.size for mean in means))  # as many of equal size would say as much
    student = side * centre + float(stdtrit(clusters - 1, 0.975) * np.sqrt(clustered * clusters / (clusters - 1)))
    furthest = max(side * drawn(min(1.0, share)), student)
    return side * (min(furthest, side * drawn(1.0)) if bounded else furthest)
