"""Higher Order Tracking Accuracy (Luiten et al. 2021) on box IoU, as TrackEval computes it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from sate_gym.metrics.matching import EPSILON, Floats, Matching, TrackLike, match, track_pairs

ALPHAS = np.arange(0.05, 0.99, 0.05)
HOTA_FIGURES = ("HOTA", "DetA", "AssA", "DetRe", "DetPr", "AssRe", "AssPr", "LocA")


@dataclass(frozen=True)
class HotaCounts:
    """What HOTA is made of. The counts of several sequences add up to those of the pool."""

    true_boxes: int
    predicted_boxes: int
    sums: Floats
    """Shape (5, thresholds). Sums over the true positives of 1, IoU, and the AssA, AssRe and AssPr scores."""

    @classmethod
    def of(cls, matching: Matching) -> "HotaCounts":
        true, predicted = matching.true, matching.predicted
        true_tracks, predicted_tracks, pair = track_pairs(true, predicted, matching.rows, matching.columns)
        levels = len(ALPHAS) + 1
        passed = (ALPHAS - EPSILON).searchsorted(matching.iou, side="right")
        hits = _from_level_up(np.bincount(pair * levels + passed, minlength=len(true_tracks) * levels))
        overlap = _from_level_up(np.bincount(passed, matching.iou, minlength=levels))
        true_length, predicted_length = true.lengths[true_tracks, None], predicted.lengths[predicted_tracks, None]
        shares = [
            hits * (hits / boxes) for boxes in (true_length + predicted_length - hits, true_length, predicted_length)
        ]
        sums = np.array([part.sum(axis=0) for part in (hits, overlap, *shares)], dtype=np.float64)
        return cls(len(true.frames), int(predicted.lengths.sum()), sums)

    @classmethod
    def pooled(cls, parts: Iterable["HotaCounts"]) -> "HotaCounts":
        parts = list(parts)
        sums = sum((part.sums for part in parts), np.zeros((5, len(ALPHAS))))
        return cls(sum(part.true_boxes for part in parts), sum(part.predicted_boxes for part in parts), sums)

    def figures(self) -> dict[str, float]:
        """`HOTA_FIGURES` from 0 to 1, each a mean over the thresholds. Where nothing matches, LocA is 1 by custom."""
        hits = self.sums[0]
        accuracy, recall, precision = self.sums[2:] / np.maximum(1, hits)
        detection = hits / np.maximum(1, self.true_boxes + self.predicted_boxes - hits)
        curves = [
            np.sqrt(detection * accuracy),
            detection,
            accuracy,
            hits / max(1, self.true_boxes),
            hits / max(1, self.predicted_boxes),
            recall,
            precision,
            np.where(hits > 0, self.sums[1] / np.maximum(1, hits), 1.0),
        ]
        return dict(zip(HOTA_FIGURES, np.mean(curves, axis=1).tolist(), strict=True))


def hota(truth: Sequence[TrackLike], prediction: Sequence[TrackLike]) -> dict[str, float]:
    """HOTA and its parts for one sequence, from 0 to 1."""
    return HotaCounts.of(match(truth, prediction)).figures()


def _from_level_up(histogram: np.ndarray) -> np.ndarray:
    """Turn sums by the number of thresholds passed into sums over all that pass each threshold."""
    return histogram.reshape(-1, len(ALPHAS) + 1)[:, :0:-1].cumsum(axis=1)[:, ::-1]
