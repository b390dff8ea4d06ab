"""OpenCV's INTER_AREA resize, with which SATE-Bench's Ego-Exo4D frames were made. Pillow has no filter like it.

OpenCV itself would bring a second copy of FFmpeg and, on servers, a need for graphics libraries.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sate_gym.core.images import Pixels, Size

_ONE = 2048  # OpenCV blends 8-bit pictures in fixed point


def resize_by_area(pixels: Pixels, size: Size) -> Pixels:
    """Equal to OpenCV's result when enlarging, as the manifests do, and within one level of it when shrinking."""
    height, width = pixels.shape[:2]
    if size[0] <= width and size[1] <= height:
        rows = _averaging(height, size[1]) @ pixels.reshape(height, -1).astype(np.float64)
        columns = _averaging(width, size[0]) @ rows.reshape(size[1], width, 3).swapaxes(0, 1).reshape(width, -1)
        return np.asarray(columns.reshape(size[0], size[1], 3).swapaxes(0, 1).round(), np.uint8)
    left, right, share = _neighbours(width, size[0])
    wide = (pixels[:, left] * (_ONE - share)[:, None] + pixels[:, right] * share[:, None]) >> 4
    upper, lower, share = _neighbours(height, size[1])
    blend = (wide[upper] * (_ONE - share)[:, None, None] >> 16) + (wide[lower] * share[:, None, None] >> 16)
    return np.asarray((blend + 2) >> 2, np.uint8)


def _neighbours(old: int, new: int) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.int32]]:
    """For each new pixel, the two old ones that it blends, and the second's share."""
    growth, places = new / old, np.arange(new)
    first = np.floor(places * (1 / growth)).astype(np.intp)
    overhang = (places + 1 - (first + 1) * growth).astype(np.float32)
    share = np.where(overhang <= 0, 0, overhang - np.floor(overhang))
    return first, np.minimum(first + 1, old - 1), np.round(share * _ONE).astype(np.int32)


def _averaging(old: int, new: int) -> sparse.csr_array:
    """How much of each old pixel lies under each new one."""
    edges = np.linspace(0, old, new + 1)[:, None]
    covered = np.minimum(edges[1:], np.arange(1, old + 1)) - np.maximum(edges[:-1], np.arange(old))
    return sparse.csr_array(covered.clip(0) * new / old)
