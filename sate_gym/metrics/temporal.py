"""Moment retrieval: IoU, recall, average precision and suppression for windows of time.

A window is a row of start, end and, where one is needed, score. Frames `first` to `last` are `(first − 1, last)`.
"""

import numpy as np

from sate_gym.metrics.matching import Floats

RANKS = (1, 5, 10)
RECALL_THRESHOLDS = (0.1, 0.3, 0.5)
AP_THRESHOLDS = np.arange(10, 100, 5) / 100
MAX_RANK = RANKS[-1]
RECALLS = tuple(f"R{rank}@{threshold}" for rank in RANKS for threshold in RECALL_THRESHOLDS)
TEMPORAL_FIGURES = ("mIoU", *RECALLS, "mAP")


def temporal_iou(first: Floats, second: Floats) -> Floats:
    """The IoU of every window in `first` (rows) with every window in `second` (columns).

    >>> temporal_iou(np.array([[13.0, 23.0]]), np.array([[18.0, 23.0], [30.0, 40.0]])).tolist()
    [[0.5, 0.0]]
    """
    starts, ends = first[:, :1], first[:, 1:2]
    shared = np.maximum(np.minimum(ends, second[:, 1]) - np.maximum(starts, second[:, 0]), 0.0)
    union = (ends - starts) + (second[:, 1] - second[:, 0]) - shared
    iou: Floats = np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)
    return iou


def ranked(windows: Floats) -> Floats:
    """Best score first. Ties go to the earlier and then the shorter window, so the order given does not matter."""
    return windows[np.lexsort((windows[:, 1], windows[:, 0], -windows[:, 2]))]


def merged(windows: Floats, gap: float = 0) -> Floats:
    """The same stretches of time, with windows that overlap, touch or lie up to `gap` apart joined. Scores are 1."""
    joined: list[list[float]] = []
    for start, end in sorted(windows[:, :2].tolist()):
        if joined and start <= joined[-1][1] + gap:
            joined[-1][1] = max(joined[-1][1], end)
        else:
            joined.append([start, end, 1.0])
    return np.array(joined, dtype=np.float64).reshape(-1, 3)


def temporal_nms(windows: Floats, threshold: float) -> Floats:
    """Rank the windows, and drop each whose IoU with a better one that is kept is above `threshold`."""
    remaining, kept = ranked(windows), []
    while len(remaining):
        kept.append(remaining[0])
        remaining = remaining[1:][temporal_iou(remaining[:1], remaining[1:])[0] <= threshold]
    return np.array(kept, dtype=np.float64).reshape(-1, 3)


def recalls(best: list[float]) -> list[float]:
    """`RECALLS`, each 0 or 1, from the best IoU within each of `RANKS`."""
    return [float(iou >= threshold) for iou in best for threshold in RECALL_THRESHOLDS]


def average_precision(iou: Floats) -> float:
    """All-point interpolated AP, as a mean over `AP_THRESHOLDS`, from the IoU of ranked windows (rows) with true ones.

    Each window takes the best true window that is still free; of equals, the last.
    """
    if not iou.size:
        return 0.0
    # One bit per threshold, so that a single pass does the greedy matching for all of them.
    rows, columns = np.nonzero(iou >= AP_THRESHOLDS[0])
    overlap = iou[rows, columns]
    reached = (1 << AP_THRESHOLDS.searchsorted(overlap, side="right")) - 1
    matched, taken = [0] * iou.shape[0], [0] * iou.shape[1]
    for row, column, bits in np.array([rows, columns, reached]).T[np.lexsort((-columns, -overlap, rows))].tolist():
        if gained := bits & ~(matched[row] | taken[column]):
            matched[row] |= gained
            taken[column] |= gained
    hits = (np.array(matched)[:, None] >> np.arange(len(AP_THRESHOLDS))) & 1
    precision = hits.cumsum(axis=0) / np.arange(1, len(hits) + 1)[:, None]
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float((hits * envelope).sum() / (iou.shape[1] * len(AP_THRESHOLDS)))


def retrieval(predicted: Floats, true: Floats) -> list[float]:
    """`TEMPORAL_FIGURES`, from 0 to 1, for scored windows against true ones. The order of neither matters.

    AP takes the ten best windows, or as many as there are true ones, so that the truth always scores 1.
    """
    iou = temporal_iou(ranked(predicted)[: max(MAX_RANK, len(true))], ranked(true))
    best = [float(iou[:rank].max(initial=0.0)) for rank in RANKS]
    return [best[0], *recalls(best), average_precision(iou)]
