"""Turn segmentation masks into tracks of boxes."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sate_gym.core.errors import DataError
from sate_gym.core.images import Size, open_image
from sate_gym.core.video import natural_order
from sate_gym.svag.records import Track

MAX_OBJECTS = 10_000
VOID = 255
"""In a palette picture, what DAVIS and VOC give to pixels that belong to no object."""


def is_mask(name: str) -> bool:
    return name.lower().endswith(".png") and not name.startswith(".")


def read_masks(folder: Path, length: int, size: Size) -> tuple[Track, ...]:
    """The tracks of a folder with one PNG for each frame, in order of name.

    Each value or colour but 0 is an object. Or the folder holds such a folder for each object, whose pictures are
    black where it is not. Masks of another size than the video are scaled to it.
    """
    entries = sorted(folder.iterdir(), key=lambda entry: natural_order(entry.name))
    apart = not any(is_mask(entry.name) for entry in entries)
    folders = [entry for entry in entries if entry.is_dir() and not entry.name.startswith(".")] if apart else [folder]
    rows: defaultdict[int, list[list[float]]] = defaultdict(list)
    for number, own in enumerate(folders, 1):
        names = sorted((entry.name for entry in own.iterdir() if is_mask(entry.name)), key=natural_order)
        if len(names) != length:
            raise DataError(
                f"{own}: has {len(names):,} PNG masks, but the video has {length:,} frames. "
                "Give one for every frame, all black where there is nothing."
            )
        for frame, name in enumerate(names, 1):
            for value, box in _boxes(own / name, size, apart).items():
                rows[number if apart else value].append([frame, *box])
    tables = {track_id: np.array(rows[track_id]) for track_id in sorted(rows)}
    return tuple(Track.from_frames(track_id, table[:, 0], table[:, 1:]) for track_id, table in tables.items())


def _boxes(path: Path, size: Size, one_object: bool) -> dict[int, list[float]]:
    mask = _values(path)
    if one_object:
        mask = (mask > mask.max() / 2).astype(np.int64)  # soft edges are cut at half their height
    values = np.union1d(mask, [0])
    if len(values) > MAX_OBJECTS:
        raise DataError(f"{path}: has {len(values):,} colours, so it is no mask. Give each object one flat value.")
    scale = np.tile(np.divide(size, mask.shape[::-1]), 2)
    return {
        int(value): (scale * [across.start, down.start, across.stop - across.start, down.stop - down.start]).tolist()
        for value, (down, across) in zip(values[1:], ndimage.find_objects(values.searchsorted(mask)), strict=True)
    }


def _values(path: Path) -> NDArray[np.int64]:
    with open_image(path) as image:
        if image.mode in ("RGB", "RGBA", "LA"):
            colours = np.asarray(image.convert("RGBA"), np.int64)
            return np.where(colours[..., 3] > 0, colours[..., :3] @ [65536, 256, 1], 0)
        values = np.asarray(image).astype(np.int64)
        only_void = not ((values > 0) & (values != VOID)).any() and image.getpalette() == _GREYS
        return np.where(values == VOID, 0, values) if image.mode == "P" and not only_void else values


_GREYS = [level for level in range(256) for _ in range(3)]
