"""How much HOTA a method gains over a control on the same queries, with a jackknife interval.

The official HOTA is pooled, and no mean of queries, so the intervals of `metrics.intervals` do not apply to it.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from statistics import fmean

import numpy as np
from scipy.special import stdtrit

from sate_gym.metrics.hota import HotaCounts
from sate_gym.runs.leaderboard import Figure
from sate_gym.runs.run import Run
from sate_gym.svag.figures import QueryScore
from sate_gym.svag.results import finished_episodes

Hota = Callable[[Sequence[QueryScore]], float]
Clusters = dict[Hashable, list[QueryScore]]


def official_hota(scores: Sequence[QueryScore]) -> float:
    return 100 * HotaCounts.pooled(score.official.counts for score in scores if score.official).figures()["HOTA"]


def strict_hota(scores: Sequence[QueryScore]) -> float:
    return 100 * fmean([score.strict["HOTA"] for score in scores if score.strict] or [0.0])


def gain(method: Sequence[Run], control: Sequence[Run], hota: Hota) -> Figure:
    """The mean HOTA of some runs less that of others, as a mean over datasets, with its 95% interval.

    A dataset's videos are left out in turn. Where it has only one, each set of queries with the same true tracks and
    windows is, so that paraphrases stay together. The interval then speaks of that video alone.
    """
    sides = [list(map(_clusters, runs)) for runs in (method, control)]

    def difference(dataset: str, without: Hashable = None) -> float:
        own, other = (
            fmean(hota([s for key, some in run[dataset].items() if key != without for s in some]) for run in side)
            for side in sides
        )
        return own - other

    datasets = sides[0][0]
    value = fmean(map(difference, datasets))
    counts = np.array([len(clusters) for clusters in datasets.values()])
    if counts.min() < 2:
        return Figure(value)
    spreads = [np.var([difference(name, key) for key in clusters]) for name, clusters in datasets.items()]
    if not (variances := (counts - 1) * spreads / len(counts) ** 2).any():
        return Figure(value)
    freedom = variances.sum() ** 2 / (variances**2 / (counts - 1)).sum()  # Satterthwaite's
    reach = float(stdtrit(freedom, 0.975) * np.sqrt(variances.sum()))
    return Figure(value, (max(-100.0, value - reach), min(100.0, value + reach)))


def _clusters(run: Run) -> dict[str, Clusters]:
    rows = defaultdict(list)
    for _, facts, score in finished_episodes(run):
        if score.official:
            rows[score.dataset].append((facts.truth, score))
    datasets: dict[str, Clusters] = {}
    for dataset, own in rows.items():
        labelled = {score.video_name for _, score in own if score.strict}
        one_video = len(labelled) == 1
        for truth, score in (pair for pair in own if pair[1].video_name in labelled):
            datasets.setdefault(dataset, {}).setdefault(truth if one_video else score.video_name, []).append(score)
    return datasets
