"""The SVAG protocol for rewards and honest comparisons: every query counts, and only the content of an answer does."""

from collections.abc import Sequence
from functools import cmp_to_key

import numpy as np

from sate_gym.metrics.hota import HOTA_FIGURES, HotaCounts
from sate_gym.metrics.matching import Floats, Matching, TrackLike, best_assignment, match
from sate_gym.metrics.temporal import TEMPORAL_FIGURES, merged, retrieval

STRICT_FIGURES = ("m-HIoU", *HOTA_FIGURES, *TEMPORAL_FIGURES)
_MOST_COPIED = 1 << 20  # boxes. With more, tracks are compared two at a time


def score_query(truth: Sequence[TrackLike], prediction: Sequence[TrackLike]) -> dict[str, float] | None:
    """`STRICT_FIGURES` from 0 to 1, or None for a query without a true box, which cannot be scored.

    The temporal figures are means over the pairs of tracks and all unpaired ones, true or predicted, which score 0.
    """
    truth, prediction = _by_content(truth), _by_content(prediction)
    if not truth:
        return None
    matching = match(truth, prediction, flat_boxes=True)  # OVIS has some, and the truth must score 1
    counts = HotaCounts.of(matching)
    spatial = counts.figures()
    if not counts.sums[0].any():
        spatial["LocA"] = 0.0  # TrackEval's 1 would reward saying nothing
    totals, pairs = np.zeros(len(TEMPORAL_FIGURES)), _pair_tracks(matching)
    for true, predicted in pairs:
        totals += retrieval(prediction[predicted].windows, true_windows(truth[true]))
    count = len(truth) + len(prediction) - len(pairs)
    temporal = dict(zip(TEMPORAL_FIGURES, (totals / count).tolist(), strict=True))
    return {"m-HIoU": (spatial["HOTA"] + temporal["mIoU"]) / 2, **spatial, **temporal}


def score_without_boxes(truth: Sequence[TrackLike], prediction: Sequence[TrackLike]) -> dict[str, float]:
    """Plain moment retrieval, from 0 to 1: all predicted windows against the true ones, merged across tracks.

    A window that several tracks give counts once, with its best score. True windows are also joined across a gap of
    one frame, as they are in the files behind the paper's temporal tables.
    """
    best = {(start, end): score for start, end, score in sorted(_all_windows(prediction).tolist())}
    distinct = np.array([(*window, score) for window, score in best.items()]).reshape(-1, 3)
    true = merged(np.concatenate([np.empty((0, 3)), *map(true_windows, truth)]), gap=1)
    return dict(zip(TEMPORAL_FIGURES, retrieval(distinct, true), strict=True))


def true_windows(track: TrackLike) -> Floats:
    """A true track's windows, less any that end before they start. If that is all of them, the frames of its boxes."""
    if (holds_frames := track.windows[:, 1] > track.windows[:, 0]).all():
        return track.windows
    if holds_frames.any():
        return track.windows[holds_frames]
    return merged(np.column_stack([track.frames - 1.0, track.frames]))


def _all_windows(tracks: Sequence[TrackLike]) -> Floats:
    return np.concatenate([np.empty((0, 3)), *(track.windows for track in tracks)])


def _by_content(tracks: Sequence[TrackLike]) -> list[TrackLike]:
    """The tracks that have a box, in an order that their content decides. Every later tie then falls the same way."""
    tracks = [track for track in tracks if len(track.frames)]
    if sum(len(track.frames) for track in tracks) <= _MOST_COPIED:
        return sorted(tracks, key=_content)
    return sorted(tracks, key=cmp_to_key(_compared))


def _compared(one: TrackLike, other: TrackLike) -> int:
    return -1 if _content(one) < _content(other) else 1


def _content(track: TrackLike) -> tuple[bytes, bytes, list[list[float]]]:
    return track.frames.tobytes(), track.boxes.tobytes(), sorted(track.windows.tolist())


def _pair_tracks(matching: Matching) -> list[tuple[int, int]]:
    """Pair true and predicted tracks one to one, for the most frames matched at α = 0.5. A pair needs at least one."""
    partners = matching.partners(0.5)
    matched = partners >= 0
    true_tracks, rows = np.unique(matching.true.tracks[matched], return_inverse=True)
    predicted_tracks, columns = np.unique(partners[matched], return_inverse=True)
    frames = np.zeros((len(true_tracks), len(predicted_tracks)))
    np.add.at(frames, (rows, columns), 1.0)
    rows, columns = np.nonzero(frames)
    if len(rows) > min(frames.shape):  # some track has a choice
        rows, columns = best_assignment(frames)
    return [(true_tracks[i], predicted_tracks[j]) for i, j in zip(rows, columns, strict=True) if frames[i, j]]
