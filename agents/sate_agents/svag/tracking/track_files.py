"""Candidate tracks that the user brings: MOTChallenge text, or folders of segmentation masks."""

import hashlib
import os
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sate_gym.core.errors import DataError
from sate_gym.core.files import read_bytes
from sate_gym.core.images import Size, open_image
from sate_gym.core.video import natural_order
from sate_gym.svag.data.mot import read_mot
from sate_gym.svag.data.videos import MAX_FOLDERS, video_key
from sate_gym.svag.records import Track

MAX_OBJECTS = 10_000
VOID = 255
"""In a palette picture, what DAVIS and VOC give to pixels that belong to no object."""

_GREYS = [level for level in range(256) for _ in range(3)]
_TEXT = (".txt", ".csv")
_LAYOUTS = (
    "Give a folder that holds <video_name>.txt or a folder of masks <video_name>/ for each video, "
    "or a pattern such as tracks/{video}/result.txt."
)


class TrackFiles:
    """A folder with an entry named after each video, a path with `{video}` in it, or one video's text file."""

    def __init__(self, location: str) -> None:
        self._location = location
        before, marker, after = location.replace("\\", "/").partition("{video}")
        path = Path(before).expanduser()
        if not marker and path.is_file():
            found = [(path.stem, path)]
        elif not marker:
            entries = _entries(path)
            found = [(e.stem, e) for e in entries if e.suffix.lower() in _TEXT and e.is_file()]
            found += [(e.name, e) for e in entries if e.is_dir()]
        else:
            folder, prefix = (path, "") if before.endswith("/") or not before else (path.parent, path.name)
            suffix, _, rest = after.partition("/")
            fitting = [e for e in _entries(folder) if e.name.startswith(prefix) and e.name.endswith(suffix)]
            found = [(e.name.removeprefix(prefix).removesuffix(suffix), e / rest) for e in fitting]
        self._paths: defaultdict[str, list[Path]] = defaultdict(list)
        digest = hashlib.sha256()
        for name, entry in found:
            if content := _content_digest(entry):
                self._paths[video_key(name)].append(entry)
                digest.update(ascii(video_key(name)).encode() + content)
        if not self._paths:
            raise DataError(f"{location}: has no tracks. {_LAYOUTS}")
        self.fingerprint = digest.hexdigest()[:32]
        self.are_labels = any(_is_truth(path) for paths in self._paths.values() for path in paths)

    def read(self, video_name: str, length: int, size: Size) -> tuple[Track, ...]:
        paths = self._paths.get(video_key(video_name), [])
        paths = [path for path in paths if video_name in (path.stem, *path.parts)] or paths
        if not paths:
            raise DataError(f"{self._location}: has no tracks for {video_name}. {_LAYOUTS} An empty file means none.")
        if len({_content_digest(path) for path in paths} if paths[1:] else paths) > 1:
            raise DataError(
                f"{self._location}: has several sets of tracks for {video_name}. Keep one.", map(str, paths)
            )
        path = paths[0]
        tracks = _read_masks(path, length, size) if path.is_dir() else read_mot(path, truth=_is_truth(path))
        if late := [f"track {t.track_id}: frame {t.frames[-1]:,}" for t in tracks if t.frames[-1] > length]:
            raise DataError(f"{path}: goes beyond the {length:,} frames of {video_name}. Is it of this video?", late)
        return tracks


def _is_truth(path: Path) -> bool:
    """MOTChallenge's name for its ground truth."""
    return path.name.lower() == "gt.txt"


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))
    except OSError as error:
        raise DataError(f"{folder}: cannot be read ({error.strerror}). {_LAYOUTS}") from error


def _content_digest(path: Path) -> bytes:
    """Empty where there are no tracks."""
    if not path.is_dir():
        return hashlib.sha256(read_bytes(path)).digest() if path.is_file() else b""
    digest, masks = hashlib.sha256(), 0
    for count, (parent, folders, names) in enumerate(os.walk(path)):
        if count > MAX_FOLDERS:
            raise DataError(f"{path}: has over {MAX_FOLDERS:,} folders. {_LAYOUTS}")
        folders.sort()
        for file in (Path(parent, name) for name in sorted(names) if _is_mask(name)):
            digest.update(ascii(file.relative_to(path).parts).encode() + read_bytes(file))
            masks += 1
    return digest.digest() if masks else b""


def _is_mask(name: str) -> bool:
    return name.lower().endswith(".png") and not name.startswith(".")


def _read_masks(folder: Path, length: int, size: Size) -> tuple[Track, ...]:
    """The tracks of a folder with one PNG for each frame, in order of name.

    Each value or colour but 0 is an object. Or the folder holds such a folder for each object, whose pictures are
    black where it is not. Masks of another size than the video are scaled to it.
    """
    entries = sorted(folder.iterdir(), key=lambda entry: natural_order(entry.name))
    apart = not any(_is_mask(entry.name) for entry in entries)
    folders = [entry for entry in entries if entry.is_dir() and not entry.name.startswith(".")] if apart else [folder]
    rows: defaultdict[int, list[list[float]]] = defaultdict(list)
    for number, own in enumerate(folders, 1):
        names = sorted((entry.name for entry in own.iterdir() if _is_mask(entry.name)), key=natural_order)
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
