"""Cameras, and a depth-buffer rasteriser in whole-array steps: faces become runs of pixels, and runs become fragments.

A fragment's key holds its nearness above the number of its face, so one `maximum.at` both tests depth and records
the winner. Several views are drawn in one pass, one below the other, since most of the cost is per call."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from PIL import Image

from sate_gym.core.images import Size
from sate_gym.worlds.shapes import Flags, Floats, Ints, Point

NEAR = 0.3
FACE_BITS = 16
FACE_MASK = 2**FACE_BITS - 1
_NEARNESS_UNIT = 2.0**36
_BATCH = 2**14
"""Fragments per step: few enough to stay in the processor's cache."""


class Camera(NamedTuple):
    """A pinhole with a 16:9 frame."""

    position: Point
    heading: float
    tilt: float
    """Downwards from the horizontal."""
    focal: float
    """The focal length, in frame widths."""
    roll: float = 0
    """The picture is turned anticlockwise by this much."""
    barrel: float = 0
    """How far the lens bends straight lines. The corners stay where a pinhole has them, and the middle is enlarged."""

    @property
    def turns(self) -> list[float]:
        """The cosine and the sine of the heading, of the tilt and of the roll."""
        angles = map(math.radians, (self.heading, self.tilt, self.roll))
        return [turn(angle) for angle in angles for turn in (math.cos, math.sin)]

    @property
    def margins(self) -> tuple[float, float]:
        """The most of a pinhole's picture that the lens loses at each edge, as shares of the width and the height."""
        lost = self.barrel / (1 + self.barrel) / 2
        return 0.24 * lost, 0.76 * lost

    @classmethod
    def aimed(cls, position: Point, target: Point, span: float) -> "Camera":
        """A camera whose frame is centred on `target`, and `span` metres wide there."""
        x, y, z = (to - at for to, at in zip(target, position, strict=True))
        heading, tilt = math.degrees(math.atan2(y, x)), math.degrees(math.atan2(-z, math.hypot(x, y)))
        return cls(position, heading, tilt, math.hypot(x, y, z) / span)


def project(cameras: Sequence[Camera], points: Floats, size: Size) -> tuple[Floats, Floats, Floats]:
    """Pixel column, pixel row and nearness (1 / depth; 0 behind the lens) of axis × … × n points, as … × view × n.

    Only elementwise arithmetic is used, which gives the same bits on every processor. A matrix product would not.
    """
    terms = [(*one.position, *one.turns, one.focal * size[0], one.focal * size[1] * 16 / 9) for one in cameras]
    table = np.array(terms, dtype=np.float32).T[:, :, None]
    at_x, at_y, at_z, cos, sin, level, dip, straight, lean, focal_x, focal_y = table
    x, y, z = points[0][..., None, :] - at_x, points[1][..., None, :] - at_y, points[2][..., None, :] - at_z
    ahead = x * cos + y * sin
    depth = ahead * level - z * dip
    nearness = (depth > NEAR) / np.maximum(depth, NEAR)
    right, up = x * sin - y * cos, ahead * dip + z * level
    if any(camera.roll for camera in cameras):
        right, up = right * straight - up * lean, right * lean + up * straight
    return right * nearness * focal_x + size[0] / 2, size[1] / 2 - up * nearness * focal_y, nearness


def frames(cameras: Sequence[Camera], size: Size) -> Floats:
    """The left, top, right and bottom of what each picture is sure to hold, as 4 × view × 1."""
    margins = np.array([camera.margins for camera in cameras]).T[:, :, None]
    edges: Floats = np.concatenate([margins, 1 - margins]) * np.array([*size, *size])[:, None, None]
    return edges


class Raster:
    """The runs of pixels that front faces cover. In keys, faces count from 1 and 0 is the background."""

    def __init__(self, corners: Floats, cameras: Sequence[Camera], size: Size) -> None:
        width, height = size
        self.shape = (len(cameras), height, width)
        x, y, nearness = (values.reshape(4, -1) for values in project(cameras, corners, size))
        area = (y[2] - y[0]) * (x[3] - x[1]) - (x[2] - x[0]) * (y[3] - y[1])
        front = (area > 1e-3) & (nearness.min(axis=0) > 0)
        left, right, top, bottom = x.min(axis=0), x.max(axis=0), y.min(axis=0), y.max(axis=0)
        self.area = (area * front / 2).reshape(len(cameras), -1)
        """View × face: how many pixels each would cover if nothing hid it and the frame had no edge."""
        self._bounds, self._cameras = (left, top, right, bottom), cameras

        first_row, end_row = _first_pixel(top, height), _first_pixel(bottom, height)
        kept = np.flatnonzero(front & (end_row > first_row) & (_first_pixel(right, width) > _first_pixel(left, width)))
        x, y, nearness = (values.take(kept, axis=1).astype(float) for values in (x, y, nearness))
        first_row = first_row[kept].astype(int)
        rows = end_row[kept].astype(int) - first_row
        origin = np.cumsum(rows) - rows - first_row
        start, end = _run_ends(x, y, origin, int(rows.sum()), size)

        filled = np.flatnonzero(end > start)
        owner = np.repeat(np.arange(len(kept)), rows)[filled]
        start, row = start[filled], filled - origin[owner]
        view, face = np.divmod(kept, corners.shape[2])
        corner, across, down = _nearness_plane(x, y, nearness, area[kept])
        self._length = end[filled] - start
        self._pixel = (view[owner] * height + row) * width + start
        self._step = across[owner]
        self._key = (corner + face + 1)[owner] + down[owner] * row + self._step * start

    @property
    def framed(self) -> Flags:
        """View × face: whether each lies wholly inside the picture."""
        left, top, right, bottom = (bound.reshape(self.area.shape) for bound in self._bounds)
        edges = frames(self._cameras, (self.shape[2], self.shape[1]))
        inside: Flags = (left >= edges[0]) & (top >= edges[1]) & (right <= edges[2]) & (bottom <= edges[3])
        return inside

    def fragments(self) -> Iterator[tuple[Ints, Ints]]:
        """Batches of pixel positions, in the flattened buffer, and the keys that compete for them."""
        if not len(self._length):
            return
        ends = np.cumsum(self._length)
        starts = ends - self._length
        shift, base = self._pixel - starts, self._key - self._step * self._pixel  # overflow here is undone below
        cuts = [0, *np.searchsorted(ends, np.arange(_BATCH, ends[-1], _BATCH)).tolist(), len(ends)]
        for first, last in pairwise(dict.fromkeys(cuts)):
            lengths = self._length[first:last]
            pixels = np.repeat(shift[first:last], lengths)
            pixels += np.arange(starts[first], ends[last - 1])
            keys = np.repeat(self._step[first:last], lengths)
            keys *= pixels
            keys += np.repeat(base[first:last], lengths)
            yield pixels, keys

    def depth_buffer(self) -> Ints:
        """View × row × column: the key of the nearest fragment."""
        buffer = np.zeros(self.shape, dtype=np.int64)
        flat = buffer.reshape(-1)
        for pixels, keys in self.fragments():
            np.maximum.at(flat, pixels, keys)
        return buffer

    def silhouette(self) -> Image.Image:
        """Of the one view: white wherever a face lies."""
        mask = np.zeros(self.shape[1:], dtype=np.uint8)
        flat = mask.reshape(-1)
        for pixels, _ in self.fragments():
            flat[pixels] = 255
        return Image.fromarray(mask)


def as_key(nearness: Floats) -> Ints:
    """Nearness in the units of a depth buffer."""
    return (nearness * _NEARNESS_UNIT).astype(np.int64) << FACE_BITS


def nearness_of(keys: Ints) -> Floats:
    """What `as_key` was given, to single precision."""
    return np.asarray(keys.astype(np.float32) * (1 / _NEARNESS_UNIT / 2**FACE_BITS))


def _first_pixel(edge: Floats, limit: int) -> Floats:
    """The first pixel whose centre lies past an edge."""
    first: Floats = np.minimum(np.maximum(np.ceil(edge - 0.5), 0), limit)
    return first


def _run_ends(x: Floats, y: Floats, origin: Ints, runs: int, size: Size) -> Ints:
    """Where each row of each face starts and ends. Edges that go down are on its left, and the others on its right."""
    following = [1, 2, 3, 0]
    row = _first_pixel(y, size[1]).astype(int)
    rise = row[following] - row
    slope = (x[following] - x) / np.where(rise == 0, 1, y[following] - y)
    intercept = x + (0.5 - y) * slope
    count, first = np.abs(rise).ravel(), np.minimum(row, row[following]).ravel()
    edge = np.repeat(np.arange(len(count)), count)
    rows = np.arange(len(edge)) + (first + count - np.cumsum(count))[edge]
    ends = np.zeros(2 * runs, dtype=int)
    slot = (origin + runs * (rise < 0)).ravel()[edge] + rows
    ends[slot] = _first_pixel(intercept.ravel()[edge] + slope.ravel()[edge] * rows, size[0])
    return ends.reshape(2, runs)


def _nearness_plane(x: Floats, y: Floats, nearness: Floats, area: Floats) -> Ints:
    """Each face's nearness at the first pixel of the frame, and its change per column and per row, as keys."""
    one, other = nearness[2] - nearness[0], nearness[3] - nearness[1]
    across = (other * (y[2] - y[0]) - one * (y[3] - y[1])) / area
    down = (one * (x[3] - x[1]) - other * (x[2] - x[0])) / area
    corner = nearness[0] + across * (0.5 - x[0]) + down * (0.5 - y[0])
    return as_key(np.array([corner, across, down]))
