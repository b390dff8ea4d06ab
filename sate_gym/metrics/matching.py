"""HOTA's assignment of predicted boxes to true ones, frame by frame. Both SVAG protocols are built on it.

The result is that of solving every frame's full matrix. Here only the pairs that overlap are ever held, and a solver
sees only the few frames in which their overlaps really compete. An answer too large for that is gone through twice,
a few frames at a time, with the same result to the last bit.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

EPSILON = float(np.finfo(np.float64).eps)
_PAIRS_AT_ONCE = 1 << 17
_MOST_HELD = 1 << 20  # boxes, or overlapping pairs. Each takes about 200 bytes while it is worked on
_CLEAR_LEAD = 1e-12  # a smaller lead may be rounding, so the solver gets to decide
_ROUNDS = 6


class TrackLike(Protocol):
    """A track, as the metrics see it."""

    @property
    def frames(self) -> NDArray[np.int64]:
        """Shape (n,): increasing, and not negative."""

    @property
    def boxes(self) -> Floats:
        """Shape (n, 4): left, top, width and height."""

    @property
    def windows(self) -> Floats:
        """Shape (m, 3): start, end and score."""


class Part(NamedTuple):
    """Some of a track's boxes."""

    frames: NDArray[np.int64]
    boxes: Floats


class Detections:
    """The boxes of some tracks, ordered by frame and then by track.

    With `parts`, one for each track, only their boxes are held. `lengths` and `occupied` still tell of whole tracks.
    """

    def __init__(self, tracks: Sequence[TrackLike], last_frame: int, parts: Sequence[Part] | None = None) -> None:
        self._whole = None if parts is None else tracks
        self.lengths = np.array([len(track.frames) for track in tracks], dtype=np.intp)
        held: Sequence[TrackLike | Part] = tracks if parts is None else parts
        frames = np.concatenate([np.empty(0, np.intp), *(track.frames for track in held)])
        order = np.argsort(frames, kind="stable")
        self.frames: Indices = frames[order]
        sizes = np.array([len(track.frames) for track in held], np.intp)
        self.tracks: Indices = np.arange(len(tracks)).repeat(sizes)[order]
        self.per_frame: Indices = np.bincount(frames, minlength=last_frame + 1)
        self.frame_starts: Indices = self.per_frame.cumsum() - self.per_frame
        boxes = np.concatenate([np.empty((0, 4)), *(track.boxes for track in held)])
        self.left, self.top, width, height = boxes.take(order, axis=0).T.copy()
        self.right, self.bottom = self.left + width, self.top + height
        self.areas = (self.right - self.left) * (self.bottom - self.top)

    @cached_property
    def occupied(self) -> NDArray[np.bool_]:
        """For each frame, whether any track has a box in it."""
        return (self.per_frame if self._whole is None else _boxes_per_frame(self._whole, len(self.per_frame) - 1)) > 0

    def in_frames(self, frames: Indices) -> Indices:
        """The boxes of each of these frames, one frame after another."""
        counts = self.per_frame[frames]
        offsets: Indices = (self.frame_starts[frames] - counts.cumsum() + counts).repeat(counts)
        offsets += np.arange(len(offsets))
        return offsets


@dataclass(frozen=True)
class Matching:
    """True box `rows[i]` is assigned predicted box `columns[i]`, which it overlaps by `iou[i]`. Rows increase."""

    true: Detections
    predicted: Detections
    rows: Indices
    columns: Indices
    iou: Floats

    def partners(self, alpha: float) -> Indices:
        """For each true box, the predicted track that is matched to it at the threshold `alpha`, or −1."""
        counted = self.iou >= alpha - EPSILON
        partners = np.full(len(self.true.frames), -1)
        partners[self.rows[counted]] = self.predicted.tracks[self.columns[counted]]
        return partners


def match(truth: Sequence[TrackLike], prediction: Sequence[TrackLike], *, flat_boxes: bool = False) -> Matching:
    """Assign boxes one to one in each frame, to maximise the sum of their tracks' alignment × their IoU.

    A box without area overlaps nothing, not even itself. With `flat_boxes`, an exact copy of one has the IoU 1.
    """
    last_frame = max((int(track.frames[-1]) for track in (*truth, *prediction) if len(track.frames)), default=0)
    if sum(len(track.frames) for track in prediction) <= _MOST_HELD:
        true, predicted = Detections(truth, last_frame), Detections(prediction, last_frame)
        if pairs := _overlapping(true, predicted, flat_boxes, _MOST_HELD):
            return _assign(pairs, None)
    return _match_in_spans(truth, prediction, last_frame, flat_boxes)


def best_assignment(weights: Floats) -> tuple[Indices, Indices]:
    """The rows and columns of the one-to-one assignment with the greatest sum."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and often never needed

    rows, columns = linear_sum_assignment(-weights)
    return rows, columns


def track_pairs(
    true: Detections, predicted: Detections, rows: Indices, columns: Indices
) -> tuple[Indices, Indices, Indices]:
    """The distinct pairs of tracks behind pairs of boxes: their true and predicted tracks, and each box pair's pair."""
    width = max(1, len(predicted.lengths))
    codes = true.tracks[rows] * width + predicted.tracks[columns]
    if len(true.lengths) * width > 1 << 20:
        distinct, pair = np.unique(codes, return_inverse=True)
    else:  # the same, without sorting
        present = np.bincount(codes) > 0
        distinct, pair = np.flatnonzero(present), (present.cumsum() - 1)[codes]
    return distinct // width, distinct % width, pair


def _boxes_per_frame(tracks: Sequence[TrackLike], last_frame: int) -> Indices:
    counts = np.zeros(last_frame + 1, np.intp)
    for track in tracks:
        counts[track.frames] += 1
    return counts


def _overlapping(true: Detections, predicted: Detections, flat_boxes: bool, most: float = np.inf) -> Matching | None:
    """Every true and predicted box that share a frame and some area, not yet one to one. None if over `most` do."""
    rivals = predicted.per_frame[true.frames]
    total = rivals.cumsum()
    cuts = total.searchsorted(np.arange(_PAIRS_AT_ONCE, total[-1] if len(total) else 0, _PAIRS_AT_ONCE)).tolist()
    found, count = [], 0
    for start, stop in zip([0, *cuts], [*cuts, len(rivals)], strict=True):
        rows = np.arange(start, stop).repeat(rivals[start:stop])
        columns = predicted.in_frames(true.frames[start:stop])
        width = np.minimum(true.right[rows], predicted.right[columns])
        width -= np.maximum(true.left[rows], predicted.left[columns])
        near = np.flatnonzero(width > 0)
        rows, columns = rows[near], columns[near]
        height = np.minimum(true.bottom[rows], predicted.bottom[columns])
        height -= np.maximum(true.top[rows], predicted.top[columns])
        shared, true_area, predicted_area = width[near] * height, true.areas[rows], predicted.areas[columns]
        real = np.flatnonzero((shared > 0) & (np.minimum(true_area, predicted_area) > EPSILON))
        found.append((rows[real], columns[real], shared[real] / (true_area + predicted_area - shared)[real]))
        if (count := count + len(real)) > most:
            return None
    rows, columns, iou = found[0] if len(found) == 1 else map(np.concatenate, zip(*found, strict=True))
    if flat_boxes and (true.areas <= EPSILON).any():
        rows, columns, iou = _with_flat_copies(true, predicted, rows, columns, iou)
    return Matching(true, predicted, rows, columns, iou)


def _with_flat_copies(
    true: Detections, predicted: Detections, rows: Indices, columns: Indices, iou: Floats
) -> tuple[Indices, Indices, Floats]:
    flat = np.flatnonzero(true.areas <= EPSILON)
    flat, rivals = flat.repeat(predicted.per_frame[true.frames[flat]]), predicted.in_frames(true.frames[flat])
    sides = ("left", "top", "right", "bottom")
    same = np.all([getattr(true, side)[flat] == getattr(predicted, side)[rivals] for side in sides], axis=0)
    rows, columns, iou = np.r_[rows, flat[same]], np.r_[columns, rivals[same]], np.r_[iou, np.ones(same.sum())]
    order = np.argsort(rows, kind="stable")
    return rows[order], columns[order], iou[order]


class _Alignment:
    """How well pairs of tracks go together over the whole video, gathered from its spans in order."""

    def __init__(self) -> None:
        self._codes, self._together = np.empty(0, np.intp), np.empty(0)

    def add(self, pairs: Matching) -> Indices:
        """Count these overlaps. Returns what `weights` would otherwise have to find again."""
        rows, columns, iou = pairs.rows, pairs.columns, pairs.iou
        crowding = np.bincount(columns, iou)[columns] + np.bincount(rows, iou)[rows] - iou
        codes, pair = self._codes_of(pairs)
        known = np.union1d(self._codes, codes) if len(self._codes) else codes
        places: Indices = known.searchsorted(codes)[pair]
        together = np.zeros(len(known))
        together[known.searchsorted(self._codes)] = self._together
        np.add.at(together, places, np.where(crowding > EPSILON, iou / crowding, 0))  # in order, so sums round alike
        self._codes, self._together = known, together
        return places

    def weights(self, pairs: Matching, places: Indices | None = None) -> Floats:
        """For each pair of boxes, the alignment of their tracks × their IoU."""
        if places is None:
            codes, pair = self._codes_of(pairs)
            places = self._codes.searchsorted(codes)[pair]
        true_tracks, predicted_tracks = np.divmod(self._codes, len(pairs.predicted.lengths))
        boxes = pairs.true.lengths[true_tracks] + pairs.predicted.lengths[predicted_tracks]
        weights: Floats = (self._together / (boxes - self._together))[places] * pairs.iou
        return weights

    @staticmethod
    def _codes_of(pairs: Matching) -> tuple[Indices, Indices]:
        true_tracks, predicted_tracks, pair = track_pairs(pairs.true, pairs.predicted, pairs.rows, pairs.columns)
        return true_tracks * len(pairs.predicted.lengths) + predicted_tracks, pair


def _assign(pairs: Matching, alignment: _Alignment | None) -> Matching:
    """Keep the best of these overlapping pairs, one to one. Without `alignment`, they are all that the video has."""
    true, predicted, rows, columns = pairs.true, pairs.predicted, pairs.rows, pairs.columns
    contested = (np.bincount(rows)[rows] > 1) | (np.bincount(columns)[columns] > 1)
    if not contested.any():
        return pairs
    if alignment is None:
        alignment = _Alignment()
        weights = alignment.weights(pairs, alignment.add(pairs))
    else:
        weights = alignment.weights(pairs)
    chosen = ~contested
    undecided = _take_clear_winners(rows, columns, weights, np.flatnonzero(contested), chosen)
    if len(undecided):
        _solve_frames(np.unique(true.frames[rows[undecided]]), true, predicted, rows, columns, weights, chosen)
    return Matching(true, predicted, rows[chosen], columns[chosen], pairs.iou[chosen])


def _take_clear_winners(
    rows: Indices, columns: Indices, weights: Floats, undecided: Indices, chosen: NDArray[np.bool_]
) -> Indices:
    """Choose the pairs that every best assignment holds, and return those that remain undecided.

    A pair is in every best assignment if it outweighs the best rival for its row and the best for its column together,
    since it could take the place of both. Choosing it removes its rivals, which frees others in the next round.
    """
    row_free, column_free = np.ones(rows[-1] + 1, np.bool_), np.ones(columns.max() + 1, np.bool_)
    for _ in range(_ROUNDS):
        row, column, weight = rows[undecided], columns[undecided], weights[undecided]
        rivals = _best_rival(row, weight) + _best_rival(column, weight)
        winners = undecided[weight > rivals + _CLEAR_LEAD * (rivals > 0)]
        chosen[winners] = True
        row_free[rows[winners]] = column_free[columns[winners]] = False
        undecided = undecided[row_free[row] & column_free[column]]
        if not len(winners) or not len(undecided):
            break
    return undecided


def _best_rival(groups: Indices, weights: Floats) -> Floats:
    """For each item, the greatest weight among the others of its group, or 0."""
    best = np.zeros(groups.max() + 1)
    np.maximum.at(best, groups, weights)
    leads = weights == best[groups]
    second = np.where(np.bincount(groups, leads) > 1, best, 0.0)
    np.maximum.at(second, groups, np.where(leads, 0.0, weights))
    return np.where(leads, second[groups], best[groups])


def _solve_frames(
    frames: Indices,
    true: Detections,
    predicted: Detections,
    rows: Indices,
    columns: Indices,
    weights: Floats,
    chosen: NDArray[np.bool_],
) -> None:
    """Decide these frames afresh. The solver gets each one whole, so that it breaks ties as it does in TrackEval."""
    first_rows, heights = true.frame_starts[frames], true.per_frame[frames]
    starts, stops = rows.searchsorted(first_rows), rows.searchsorted(first_rows + heights)
    layout = np.column_stack([starts, stops, first_rows, predicted.frame_starts[frames], heights])
    for (start, stop, top, left, height), width in zip(layout.tolist(), predicted.per_frame[frames], strict=True):
        cells = rows[start:stop] - top, columns[start:stop] - left
        matrix, assigned = np.zeros((height, width)), np.zeros((height, width), np.bool_)
        matrix[cells] = weights[start:stop]
        assigned[best_assignment(matrix)] = True
        chosen[start:stop] = assigned[cells]


def _match_in_spans(
    truth: Sequence[TrackLike], prediction: Sequence[TrackLike], last_frame: int, flat_boxes: bool
) -> Matching:
    """Hold a few frames at a time, and of the predicted boxes keep only those that are matched."""
    true = Detections(truth, last_frame)
    load = ((true.per_frame + 1) * _boxes_per_frame(prediction, last_frame)).cumsum()
    cuts = np.unique(np.r_[0, load.searchsorted(np.arange(_MOST_HELD, load[-1], _MOST_HELD)), last_frame + 1])
    bounds = [track.frames.searchsorted(cuts) for track in prediction]

    def spans() -> Iterator[Matching]:
        for span in range(len(cuts) - 1):
            rows = [slice(own[span], own[span + 1]) for own in bounds]
            parts = [Part(track.frames[own], track.boxes[own]) for track, own in zip(prediction, rows, strict=True)]
            if pairs := _overlapping(true, Detections(prediction, last_frame, parts), flat_boxes):
                yield pairs

    alignment, found = _Alignment(), []
    for pairs in spans():
        alignment.add(pairs)
    for pairs in spans():
        best = _assign(pairs, alignment)
        found.append((best.rows, best.predicted.tracks[best.columns], best.iou))
    rows, tracks, iou = map(np.concatenate, zip(*found, strict=True))
    by_track, frames = np.argsort(tracks, kind="stable"), true.frames[rows]
    own_frames = np.split(frames[by_track], np.bincount(tracks, minlength=len(prediction)).cumsum()[:-1])
    parts = [Part(own, t.boxes[t.frames.searchsorted(own)]) for t, own in zip(prediction, own_frames, strict=True)]
    columns = np.argsort(np.lexsort((tracks, frames)))
    return Matching(true, Detections(prediction, last_frame, parts), rows, columns, iou)
