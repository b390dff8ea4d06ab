"""Mend tracks by their colours: cut one where it jumps to another object, and join the pieces of one object."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sate_agents.svag.tracking.cache import Table

BANDS, LEVELS = 4, 6
"""A box has a histogram for each of so many bands from top to bottom, with so many levels of each colour."""
CUT_BELOW, JOIN_ABOVE = 0.7, 0.8
"""Cosines between the colours before and after a place in a track, and between those of two pieces."""
NEAR = 3
"""How many sightings at each side of a place are compared."""
LONGEST_GAP = 3.0
"""In seconds."""
REACH, PACE = 0.3, 0.5
"""A piece may begin so many of its lengths from where another ends, and so many more for each second between them."""
_THUMBNAIL = (16, 32)
_MIDDLE = np.exp(-np.square(np.linspace(-2, 2, _THUMBNAIL[0])))  # the sides of a box are mostly background


def colours(image: Image.Image, box: Sequence[float]) -> NDArray[np.float32]:
    """A unit vector for what lies between a box's corners."""
    left, top, right, bottom = map(round, box)
    crop = image.crop((left, top, max(right, left + 1), max(bottom, top + 1))).resize(_THUMBNAIL, Image.Resampling.BOX)
    levels = (np.sqrt(np.asarray(crop) / 256) * LEVELS).astype(np.intp)  # finer among the dark colours
    bins = levels @ LEVELS ** np.arange(3) + (np.arange(_THUMBNAIL[1]) * BANDS // _THUMBNAIL[1] * LEVELS**3)[:, None]
    counts = np.bincount(bins.ravel(), np.tile(_MIDDLE, _THUMBNAIL[1]), BANDS * LEVELS**3)
    return np.asarray(np.sqrt(counts / counts.sum()), np.float32)


def mended(
    tracks: Sequence[Table],
    looks: Sequence[NDArray[np.float32]],
    fps: float,
    cut_below: float = CUT_BELOW,
    join_above: float = JOIN_ABOVE,
) -> list[Table]:
    """Tracks are rows of frame, left, top, right and bottom, and `looks` has the `colours` of each row."""
    cuts = [_cuts(own, cut_below) for own in looks]
    pieces = [piece for rows, at in zip(tracks, cuts, strict=True) for piece in np.split(rows, at)]
    if not pieces:
        return []
    seen = [piece for own, at in zip(looks, cuts, strict=True) for piece in np.split(own, at)]
    heads, tails = (np.array([_mean(own[end]) for own in seen]) for end in (slice(2 * NEAR), slice(-2 * NEAR, None)))
    starts = np.array([piece[0] for piece in pieces])
    pairs = [
        (-likeness, before, after)
        for before, piece in enumerate(pieces)
        for after in np.flatnonzero(_within_reach(piece[-1], starts, fps)).tolist()
        if (likeness := float(tails[before] @ heads[after])) > join_above
    ]
    following: dict[int, int] = {}
    joined = set()
    for _, before, after in sorted(pairs):
        if before not in following and after not in joined:
            following[before] = after
            joined.add(after)
    chains = [[first] for first in range(len(pieces)) if first not in joined]
    for chain in chains:
        while chain[-1] in following:
            chain.append(following[chain[-1]])
    return [np.concatenate([pieces[place] for place in chain]) for chain in chains]


def _cuts(looks: NDArray[np.float32], below: float) -> list[int]:
    """The places where the colours change most, if they change enough."""
    places = range(1, len(looks))
    likeness = np.array([_mean(looks[max(0, at - NEAR) : at]) @ _mean(looks[at : at + NEAR]) for at in places])
    lowest = (at for at in places if likeness[at - 1] == likeness[max(0, at - 1 - NEAR) : at + NEAR].min())
    return [at for at in lowest if likeness[at - 1] < below]


def _within_reach(end: Table, starts: Table, fps: float) -> NDArray[np.bool_]:
    seconds = (starts[:, 0] - end[0]) / fps
    lengths = np.maximum((starts[:, 3:] - starts[:, 1:3]).max(axis=1), (end[3:] - end[1:3]).max())
    distances = np.linalg.norm(starts[:, 1:3] + starts[:, 3:] - end[1:3] - end[3:], axis=1) / 2
    return np.asarray((seconds > 0) & (seconds <= LONGEST_GAP) & (distances <= lengths * (REACH + PACE * seconds)))


def _mean(looks: NDArray[np.float32]) -> NDArray[np.float32]:
    total = looks.sum(axis=0)
    return np.asarray(total / np.linalg.norm(total))
