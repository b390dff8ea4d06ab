"""Find each camera's recording in a folder, and the frames that show one instant."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sate_gym.core.errors import DataError, SateGymWarning, SettingError, quoted
from sate_gym.core.images import load_rgb
from sate_gym.core.video import SUFFIXES, VideoFile, is_picture, natural_order
from sate_gym.sate.declarations import MAX_VIEWS

_OTHER_PICTURES = {".heic", ".heif", ".hif", ".avif", ".jxl", ".jp2", ".jfif", ".gif", ".exr", ".pgm", ".tga"}
_OTHER_PICTURES |= {".dng", ".raw", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".gpr"}
_OTHER_VIDEOS = {".wmv", ".flv", ".mxf", ".3gp", ".m2ts", ".insv", ".360", ".braw", ".r3d", ".h265", ".hevc", ".mjpeg"}


def find_recordings(rig: Path, wanted: Collection[str] | None = None) -> dict[str, Path]:
    """A folder's videos; failing those, its folders of pictures; failing those, its pictures.

    A recording in a format that cannot be read is an error, unless `wanted` lists the cameras and it is not among them.
    """
    entries = sorted(rig.glob("[!.]*"), key=lambda path: natural_order(path.name))
    videos = [path for path in entries if path.suffix.lower() in SUFFIXES]
    folders = [] if videos else [path for path in entries if path.is_dir() and _holds_pictures(path)]
    found = videos or folders or _pictures_in(rig)
    cameras = {path.name if path.is_dir() else path.stem: path for path in found}
    others = _OTHER_VIDEOS if videos or folders else _OTHER_VIDEOS | _OTHER_PICTURES
    named = None if wanted is None else {Path(name.strip()).stem.casefold() for name in wanted}
    _refuse_unreadable([path for path in entries if named is None or path.stem.casefold() in named], found, others)
    if not 2 <= len(found) <= MAX_VIEWS or len({name.casefold() for name in cameras}) < len(found):
        raise DataError(
            f"{rig}: should hold one video, picture or folder of pictures for each of 2 to {MAX_VIEWS} cameras, each "
            f"with its own name, but holds {quoted([path.name for path in found], 200)}. Check the path."
        )
    return cameras


def _holds_pictures(folder: Path) -> bool:
    return any(is_picture(path.name) or path.suffix.lower() in _OTHER_PICTURES for path in folder.glob("[!.]*"))


def _pictures_in(folder: Path) -> list[Path]:
    return sorted((path for path in folder.glob("*") if is_picture(path.name)), key=lambda p: natural_order(p.name))


def _refuse_unreadable(entries: Sequence[Path], readable: Sequence[Path], suffixes: Collection[str]) -> None:
    """Passing over such a file would lose a camera, or shift its frames. One that has been converted does no harm."""
    converted = {path.stem.casefold() for path in readable}
    for path in entries:
        if path.suffix.lower() in suffixes and path.stem.casefold() not in converted:
            target = "H.264 MP4" if path.suffix.lower() in _OTHER_VIDEOS else "JPEG or PNG"
            raise DataError(
                f"{path}: is in the {path.suffix[1:].upper()} format, which cannot be read. Convert it to {target} "
                "under the same name, or move it away if it is no part of the recording."
            )


class Footage:
    """One camera's frames. `fps` takes the place of a video's own rate, and gives a folder of pictures one."""

    def __init__(self, path: Path, fps: float | None = None) -> None:
        self.path = path
        self._video = video = VideoFile(path) if path.is_file() and path.suffix.lower() in SUFFIXES else None
        self._files = _pictures_in(path) if path.is_dir() else [path]
        if path.is_dir():
            _refuse_unreadable(sorted(path.glob("[!.]*")), self._files, _OTHER_PICTURES)
        self.length = video.length if video else len(self._files)
        self.fps = fps or (video.fps if video else 0.0)
        self.times: NDArray[np.float64] | None = None if fps or not video else video.times
        """The seconds from the first frame to each, if known."""
        if self.times is None and self.fps:
            self.times = np.arange(self.length) / self.fps

    def pictures(self, frames: Sequence[int]) -> Iterator[Image.Image]:
        if self._video is None:
            yield from (load_rgb(self._files[frame]) for frame in frames)
            return
        with closing(self._video.open()) as reader:
            yield from (Image.fromarray(reader.frame(frame + 1, reader.size)) for frame in frames)


def same_instants(footage: Sequence[Footage], frames: Sequence[int]) -> list[list[int]]:
    """Each camera's frames nearest in time to these of the slowest camera. The recordings must start together."""
    timed = [one for one in footage if one.times is not None]
    if timed and len(timed) < len(footage):
        lacking = ", ".join(one.path.name for one in footage if one.times is None)
        raise SettingError(f"The frame rate of {lacking} is not known, as the others' are. Give it with --fps.")
    slowest = min(footage, key=lambda one: round(one.fps, 2))
    chosen = [_nearest(one, slowest, frames) for one in footage]
    if short := [one for one, own in zip(footage, chosen, strict=True) if own[-1] >= one.length]:
        raise DataError(
            f"Frame {frames[-1]:,} is past the end, as frames count from 0. Choose an earlier one.",
            [f"{one.path} has {one.length:,}" for one in short],
        )
    if any(own != list(frames) for own in chosen):
        rates = ", ".join(f"{one.path.name} {one.fps:.5g}" for one in footage)
        _warn(f"The frames are matched by time, and numbered as in {slowest.path.name}. Frames a second: {rates}.")
    elif not timed and frames[-1] and len({one.length for one in footage}) > 1:
        lengths = ", ".join(f"{one.path.name} {one.length:,}" for one in footage)
        _warn(
            f"The cameras have different numbers of pictures ({lengths}). If their rates differ, give them with --fps."
        )
    return chosen


def _nearest(one: Footage, reference: Footage, frames: Sequence[int]) -> list[int]:
    """A frame that would come after the last is given as the length."""
    if one.times is None or reference.times is None or one is reference:
        return list(frames)
    if frames[-1] >= reference.length:
        return [0] * len(frames)
    step = 1 / one.fps if one.fps else float(np.diff(one.times).mean())
    times = np.append(one.times, one.times[-1] + step)
    return [int(np.abs(times - reference.times[frame]).argmin()) for frame in frames]


def _warn(message: str) -> None:
    warnings.warn(message, SateGymWarning, stacklevel=4)
