"""A rig's recordings, and the frames of each that show one instant."""

import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from sate_gym.core.errors import DataError, SateGymWarning, SettingError
from sate_gym.core.images import load_rgb, open_image
from sate_gym.core.video import SUFFIXES, VideoFile, is_picture, natural_order

OTHER_PICTURES = {".heic", ".heif", ".hif", ".avif", ".jxl", ".jp2", ".jfif", ".gif", ".exr", ".pgm", ".tga"}
OTHER_PICTURES |= {".dng", ".raw", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".gpr"}
OTHER_VIDEOS = {".wmv", ".flv", ".mxf", ".3gp", ".m2ts", ".insv", ".360", ".braw", ".r3d", ".h265", ".hevc", ".mjpeg"}
_APART = 0.75
"""Frames that are further apart than this share of the time between two are not of one instant."""
_RENAME = "Restore what is missing, or rename the pictures so that those of one instant have one number."


def pictures_in(folder: Path) -> list[Path]:
    return sorted((path for path in folder.glob("*") if is_picture(path.name)), key=lambda p: natural_order(p.name))


def refuse_unreadable(entries: Sequence[Path], readable: Sequence[Path], suffixes: Collection[str]) -> None:
    """Passing over such a file would lose a camera, or shift its frames. One that has been converted does no harm."""
    converted = {path.stem.casefold() for path in readable}
    for path in entries:
        if path.suffix.lower() in suffixes and path.stem.casefold() not in converted:
            target = "H.264 MP4" if path.suffix.lower() in OTHER_VIDEOS else "JPEG or PNG"
            raise DataError(
                f"{path}: is in the {path.suffix[1:].upper()} format, which cannot be read. Convert it to {target} "
                "under the same name, or move it away if it is no part of the recording."
            )


def orientation_of(recording: Path) -> int:
    """The EXIF orientation of a camera's first picture. A video's frames count as upright."""
    for path in (pictures_in(recording) if recording.is_dir() else [recording])[:1]:
        if is_picture(path.name):
            with open_image(path) as image:
                return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


class Footage:
    """One camera's frames. `fps` takes the place of a video's own rate, and gives a folder of pictures one."""

    def __init__(self, path: Path, fps: float | None = None) -> None:
        self.path = path
        self._video = video = VideoFile(path) if path.is_file() and path.suffix.lower() in SUFFIXES else None
        self._files = pictures_in(path) if path.is_dir() else [path]
        if path.is_dir():
            refuse_unreadable(sorted(path.glob("[!.]*")), self._files, OTHER_PICTURES)
        self.length = video.length if video else len(self._files)
        self.numbers = _numbers_in(self._files)
        """Those that count up in the pictures' names, if any do."""
        steps = np.diff(self.numbers) if self.numbers is not None else np.ones(max(0, self.length - 1))
        self.step = float(np.sort(steps)[(len(steps) - 1) // 2]) if len(steps) else 1.0
        self.places = np.append(0, np.round(steps / self.step).clip(1).cumsum())
        """Where each frame would stand, from 0, if no picture were missing."""
        self.fps = fps or (video.fps if video else 0.0)
        self.times: NDArray[np.float64] | None = None if fps or not video else video.times
        """The seconds from the first frame to each, if known."""
        if self.times is None and self.fps:
            self.times = self.places / self.fps

    def name_of(self, frame: int) -> str:
        return f"{self.path.name}/{self._files[frame].name}"

    def pictures(self, frames: Sequence[int]) -> Iterator[Image.Image]:
        if self._video is None:
            yield from (load_rgb(self._files[frame]) for frame in frames)
            return
        with closing(self._video.open()) as reader:
            yield from (Image.fromarray(reader.frame(frame + 1, reader.size)) for frame in frames)


def _numbers_in(files: Sequence[Path]) -> NDArray[np.float64] | None:
    found = [[float(digits[-19:]) for digits in re.findall("[0-9]+", path.stem)] for path in files]
    if len(found) < 2 or len(set(map(len, found))) > 1:
        return None
    changing = [column for column in np.array(found).T if np.ptp(column)]
    return changing[0] if len(changing) == 1 and (np.diff(changing[0]) > 0).all() else None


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
    _check_names(footage, [0] if timed else frames)
    if not timed and frames[-1] and len({one.length for one in footage}) > 1:
        raise DataError(
            "The cameras have different numbers of pictures, so their frames may not be of one instant. Restore what "
            "is missing. If their rates differ, or one just stopped sooner, give every camera's rate with --fps.",
            [f"{one.path} has {one.length:,}" for one in footage],
        )
    if any(own != list(frames) for own in chosen):
        rates = ", ".join(f"{one.path.name} {one.fps:.5g}" for one in footage)
        message = f"The frames are matched by time, and numbered as in {slowest.path.name}. Frames a second: {rates}."
        warnings.warn(message, SateGymWarning, stacklevel=3)
    return chosen


def _check_names(footage: Sequence[Footage], frames: Sequence[int]) -> None:
    """Numbers that overlap are of one clock, and must agree. Others must have their gaps in the same places."""
    numbered = [(one, one.numbers) for one in footage if one.numbers is not None]
    for (one, own), (other, its) in combinations(numbered, 2):
        one_clock = max(own[0], its[0]) <= min(own[-1], its[-1])
        for frame in frames:
            gap = abs(own[frame] - its[frame]) / max(one.step, other.step) if one_clock else 0
            if gap >= 0.5 or (not one_clock and one.places[frame] != other.places[frame]):
                raise DataError(
                    f"Frame {frame:,} is {one.name_of(frame)} and {other.name_of(frame)}, which are not of one "
                    f"instant. {_RENAME}"
                )


def _nearest(one: Footage, reference: Footage, frames: Sequence[int]) -> list[int]:
    """A frame that would come after the last is given as the length."""
    if one.times is None or reference.times is None or one is reference:
        return list(frames)
    if frames[-1] >= reference.length:
        return [0] * len(frames)
    step = 1 / one.fps if one.fps else float(np.diff(one.times).mean())
    times = np.append(one.times, one.times[-1] + step)
    nearest = [int(np.abs(times - reference.times[frame]).argmin()) for frame in frames]
    for frame, own in zip(frames, nearest, strict=True):
        apart = abs(times[own] - reference.times[frame])
        if own < one.length and apart > _APART * max(step, 1 / (reference.fps or np.inf)):
            raise DataError(
                f"{one.path}: has a gap at frame {frame:,} of {reference.path.name}. Its nearest frame is {apart:.3f} "
                "seconds away. Choose another instant."
            )
    return nearest
