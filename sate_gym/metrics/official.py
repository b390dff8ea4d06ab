"""The SVAG leaderboard's protocol, digit for digit. All of its oddities live here: predict with it, never train on it.

It pools HOTA over a dataset, picks one predicted track per query by a count that mostly ignores which true track is
meant, leaves out the queries where that fails, and takes windows in file order.
"""

import functools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sate_gym.metrics.hota import HotaCounts
from sate_gym.metrics.matching import Floats, Matching, TrackLike, match
from sate_gym.metrics.temporal import MAX_RANK, RANKS, TEMPORAL_FIGURES, average_precision, recalls, temporal_iou

DATASETS = ("OVIS", "MOT17", "MOT20")


@dataclass(frozen=True)
class OfficialQuery:
    """One query's part in its dataset's figures."""

    counts: HotaCounts
    temporal: list[float] | None
    """`TEMPORAL_FIGURES` from 0 to 1, or None if the query is left out of their means."""


def score_query(truth: Sequence[TrackLike], prediction: Sequence[TrackLike]) -> OfficialQuery:
    """Score one query. The order of the tracks and of their windows matters."""
    matching = match(truth, prediction)
    chosen = _choose_tracks(matching)
    if not chosen:
        return OfficialQuery(HotaCounts.of(matching), None)
    best = _best_ious(prediction[chosen[-1]].windows[:MAX_RANK], truth[-1].windows)
    pool = np.concatenate([prediction[track].windows[:MAX_RANK] for track in chosen])
    pool = pool[np.argsort(-pool[:, 2], kind="stable")]
    true = np.concatenate([track.windows for track in truth])
    precision = average_precision(np.where(_undefined(pool, true), np.inf, temporal_iou(pool, true)))
    return OfficialQuery(HotaCounts.of(matching), [best[0], *recalls(best), precision])


def dataset_figures(queries: Sequence[OfficialQuery]) -> dict[str, float]:
    """A dataset's percentages, rounded as the leaderboard rounds them. With no query kept, temporal ones are 0."""
    spatial = HotaCounts.pooled(query.counts for query in queries).figures()
    kept = np.array([query.temporal for query in queries if query.temporal] or [[0.0] * len(TEMPORAL_FIGURES)])
    return {
        **{name: float(f"{100 * value:.5g}") for name, value in spatial.items()},
        **{name: float(f"{100 * column.mean():.2f}") for name, column in zip(TEMPORAL_FIGURES, kept.T, strict=True)},
    }


def overall_figures(datasets: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    """Means of the datasets' rounded figures, rounded again. There is no overall mAP."""
    # A last bit can decide the rounding, so add in the leaderboard's order, and without the compensation of `sum`.
    rows = [datasets[name] for name in dict.fromkeys([*DATASETS, *datasets]) if name in datasets]
    means = {
        name: round(functools.reduce(operator.add, (row[name] for row in rows)) / len(rows), 3)
        for name in rows[0]
        if name != "mAP"
    }
    return {"m-HIoU": round((means["HOTA"] + means["mIoU"]) / 2, 3), **means}


def _choose_tracks(matching: Matching) -> tuple[int, ...]:
    """For each true track that gets one, the predicted track most often matched, to anything, in some of its frames."""
    true, partners = matching.true, matching.partners(0.5)
    if partners.max(initial=-1) < 0:
        return ()
    chosen = []
    for own in np.split(np.argsort(true.tracks, kind="stable"), true.lengths.cumsum()[:-1]):
        own = own[matching.predicted.occupied[true.frames[own]]]
        if not len(own):
            continue
        frames = true.frames[own]
        # The first item of a Python set that is filled in frame order: from 8 up, not always the smallest.
        key = next(iter(set((own - true.frame_starts[frames]).tolist())))
        frames = frames[true.per_frame[frames] > key]
        met = partners[true.in_frames(frames[partners[true.frame_starts[frames] + key] >= 0])]
        if len(met := met[met >= 0]):
            chosen.append(int(met[np.bincount(met)[met].argmax()]))
    return tuple(chosen)


def _best_ious(predicted: Floats, true: Floats) -> list[float]:
    """The best IoU within each rank. It is worked out again over the pair's hull, which can differ in the last bit."""
    iou, best = temporal_iou(predicted, true), []
    if not iou.any():
        return [0.0] * len(RANKS)
    for rank in RANKS:
        row, column = divmod(int(iou[:rank].argmax()), len(true))
        (start, end), (true_start, true_end) = predicted[row, :2].tolist(), true[column, :2].tolist()
        shared = min(end, true_end) - max(start, true_start)
        best.append(shared / (max(end, true_end) - min(start, true_start)) if shared > 0 else 0.0)
    return [0.0, *best[1:]] if _undefined(predicted[:1], true).any() else best


def _undefined(predicted: Floats, true: Floats) -> NDArray[np.bool_]:
    """The pairs whose lengths add up to nothing, which takes a true window that ends before it starts.

    The leaderboard's IoU is then 0 / 0, and outranks every number. At rank 1 that picks a true window which nothing
    overlaps, and in mAP it passes every threshold.
    """
    undefined: NDArray[np.bool_] = (predicted[:, 1:2] - predicted[:, :1]) + (true[:, 1] - true[:, 0]) == 0
    return undefined
