"""Frame-exact access to videos: folders of pictures, and files, which PyAV decodes.

Containers seek by time, and only roughly. So a file's packets are listed once, without decoding them, which gives each
frame's timestamp and the keyframes. A frame is then decoded forward from the keyframe before it, and recognised by its
timestamp. Where timestamps cannot be trusted, frames are counted from the start.
"""

import hashlib
import itertools
import math
import os
import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from sate_gym.core.errors import DataError, require
from sate_gym.core.files import read_bytes, read_text
from sate_gym.core.images import LANCZOS, Pixels, Size, fit, fitted_box, load_rgb, open_image

SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".ogv", ".h264")
_PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".ppm")
# FFmpeg goes by content, not by name, and its playlist formats would open further files or addresses.
_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpeg,mpegvideo,mpegts,ogg,h264,hevc,flv,asf"}
_CAN_SKIP = ("h264", "hevc", "mpeg2video")
_JITTER = 0.5  # of a frame. Containers round their timestamps, and cameras waver


class Video(Protocol):
    """One video, for one caller at a time. Opening it is cheap: nothing is decoded or rendered until asked for."""

    @property
    def key(self) -> Hashable:
        """Equal for equal videos, so that queries about one video share decoded frames."""

    @property
    def size(self) -> Size:
        """The original width and height, which boxes are measured in."""

    @property
    def fps(self) -> float:
        """Frames a second, or 0 where that is not known. Where the rate varies, the mean; see `frame_times`."""

    def frame(self, number: int, size: Size) -> Pixels:
        """Decode or render a 1-based frame, letterboxed to `size` as `images.fit` does. Rising order is fastest."""

    def close(self) -> None:
        """Let go of any decoder."""


def frame_times(video: Video) -> tuple[float, ...] | None:
    """The time of every frame in seconds from the first, for a video whose rate varies and that has such `times`.

    None means that frame n is shown at `(n − 1) / fps`. It is a tuple, since vector environments stack the arrays in
    their `info`, which fails for videos of different lengths.
    """
    return getattr(video, "times", None)


class FrameFolder:
    """A video as pictures, in the MOTChallenge or OVIS layout. Threads may share one.

    Frame n is the nth picture by name, whatever the numbers in the names.
    """

    def __init__(self, folder: Path) -> None:
        try:
            entries = {entry.name.lower(): entry for entry in folder.iterdir()}
            info = _sequence_info(entries["seqinfo.ini"]) if "seqinfo.ini" in entries else {}
            self.path = entries.get(info.get("imdir", "").lower()) or entries.get("img1") or folder
            with os.scandir(self.path) as listing:
                sizes = {entry.name: entry.stat().st_size for entry in listing if is_picture(entry.name)}
        except OSError as error:
            raise DataError(f"{error.filename}: cannot be read ({error.strerror}). Check the path.") from error
        self._names = sorted(sizes, key=natural_order)
        self.length = len(self._names)
        rate = info.get("framerate", "").replace(",", ".")
        self.fps = float(rate) if re.fullmatch(r"\d+\.?\d*", rate) else 0.0
        # Reading every picture of a benchmark would take minutes. A changed one all but always changes its size.
        digest = hashlib.sha256(repr([sizes[name] for name in self._names]).encode())
        for name in self._names[:1] + self._names[-1:]:
            digest.update(read_bytes(self.path / name))
        self.fingerprint = digest.hexdigest()

    def open(self) -> Self:
        return self

    @property
    def key(self) -> Hashable:
        return str(self.path), self.fingerprint

    @cached_property
    def size(self) -> Size:
        return load_rgb(self.path / self._names[0]).size

    def frame(self, number: int, size: Size) -> Pixels:
        if not 1 <= number <= self.length:
            raise IndexError(f"{self.path} has the frames 1 to {self.length}, not {number}.")
        path = self.path / self._names[number - 1]
        if (reduced := self._reduced_jpeg(path, fitted_box(self.size, size)[2:])) is not None:
            return fit(reduced, size)
        picture = load_rgb(path)
        if picture.size != self.size:
            raise DataError(
                f"{path}: is {picture.width}×{picture.height}, but the first frame is {self.size[0]}×{self.size[1]}. "
                "Extract all the frames at the video's own size."
            )
        return fit(picture, size)

    def close(self) -> None:
        """Nothing is held open."""

    def _reduced_jpeg(self, path: Path, size: Size) -> Image.Image | None:
        """A plain JPEG can be decoded at a half, quarter or eighth of its size, in a fraction of the time."""
        with open_image(path) as image:
            upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
            if image.size == self.size and upright and (draft := image.draft("RGB", size)):
                return image.convert("RGB").resize(size, LANCZOS, draft[1])
        return None


def is_picture(name: str) -> bool:
    return name.lower().endswith(_PICTURE_SUFFIXES) and not name.startswith(".")


def natural_order(name: str) -> tuple[list[int | str], str]:
    """`9.jpg` comes before `10.jpg`."""
    parts = re.split(r"([0-9]+)", name.lower())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def _sequence_info(path: Path) -> dict[str, str]:
    pairs = (line.partition("=") for line in read_text(path, 2**20).splitlines())
    return {key.strip().lower(): value.strip(' \t"/\\') for key, _, value in pairs}


class VideoFile:
    """What is known about a file without keeping it open. Threads may share one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        digest, packets = hashlib.sha256(), []
        with _explained(path), _open(path) as container:
            stream = container.streams.video[0]
            self.fps = float(stream.average_rate or stream.guessed_rate or 0)
            tick = float(stream.time_base or 0)
            reordered, is_avi = stream.codec_context.has_b_frames, container.format.name == "avi"
            for packet in container.demux(stream):
                if packet.size:
                    digest.update(packet)
                    packets.append((packet.pts, packet.is_keyframe, packet.is_discard))
        self.fingerprint = digest.hexdigest()
        stamps = [stamp for stamp, _, _ in packets]
        keyframes = [stamp for stamp, is_keyframe, _ in packets if is_keyframe]
        # Formats without display times, such as AVI, get made-up ones in the order of decoding.
        trusted = None not in stamps and len(set(stamps)) == len(stamps) and bool(keyframes)
        self.seekable = trusted and not (reordered and stamps == sorted(stamps)) and not is_avi
        self.keyframes = np.sort(keyframes if self.seekable else [])
        shown = [stamp for stamp, _, hidden in packets if self.seekable and not hidden and stamp >= keyframes[0]]
        self.stamps = np.sort(shown)
        with _explained(path), _open(path) as container:
            frames = container.decode(video=0)
            if (first := next(frames, None)) is None:
                raise DataError(f"{path}: holds no frame that can be decoded. Download it again.")
            self.mirrored, self.quarter_turns = _orientation(first)
            self.size = (first.height, first.width) if self.quarter_turns % 2 else (first.width, first.height)
            self.seekable = self.seekable and first.pts == self.stamps[0]
            decoded = self.stamps.tolist() if self.seekable else [first.pts, *(frame.pts for frame in frames)]
        self.length = len(decoded)
        self.times: NDArray[np.float64] | None = None
        """When each frame is shown, in seconds from the first. None if the file does not say."""
        self.uneven_times: tuple[float, ...] | None = None
        """The same, but None too if the frames follow one another at `fps`."""
        if tick and None not in decoded and len(set(decoded)) == len(decoded):
            self.times = times = (np.sort(decoded) - min(decoded)) * tick
            if not self.fps or np.abs(times - np.arange(self.length) / self.fps).max() > _JITTER / self.fps:
                self.uneven_times = tuple(times.tolist())

    def open(self) -> "VideoReader":
        return VideoReader(self)


class VideoReader:
    """One decoder on a file. It opens at the first frame asked for, and goes on from where it is whenever it can."""

    def __init__(self, file: VideoFile) -> None:
        shown = (file.mirrored, file.quarter_turns)  # two files may hold the same packets, and show them differently
        self.key: Hashable = (file.fingerprint, *shown) if any(shown) else file.fingerprint
        self.size, self.fps, self.times = file.size, file.fps, file.uneven_times
        self._file = file
        self._container: Any = None
        self._scaler: Any = None
        self._frames: Iterator[Any] = iter(())
        self._number, self._frame, self._wanted = 0, None, 0

    def frame(self, number: int, size: Size) -> Pixels:
        file = self._file
        if not 1 <= number <= file.length:
            raise IndexError(f"{file.path} has the frames 1 to {file.length}, not {number}.")
        with _explained(file.path):
            if number != self._number:
                self._frame = self._find(number) if file.seekable else self._count_to(number)
                self._number = number
            if self._frame is None:
                self.close()
                raise DataError(f"{file.path}: frame {number} cannot be decoded. Download or encode the video again.")
            width, height = fitted_box(self.size, size)[2:][:: -1 if file.quarter_turns % 2 else 1]
            # The frame's own methods share a scaler whose threads outlive the call, and hang a forked process.
            self._scaler = self._scaler or require("av.video.reformatter", "video").VideoReformatter()
            pixels = self._scaler.reformat(self._frame, width, height, "rgb24", interpolation="LANCZOS").to_ndarray()
        return fit(Image.fromarray(np.rot90(pixels[:, ::-1] if file.mirrored else pixels, file.quarter_turns)), size)

    def close(self) -> None:
        if self._container is not None:
            self._container.close()
        self._container = self._scaler = self._frame = None
        self._frames, self._number = iter(()), 0

    def _rewind(self) -> None:
        self.close()
        self._container = _open(self._file.path)

    def _count_to(self, number: int) -> Any:
        if not 0 < self._number < number:
            self._rewind()
            self._frames = self._container.decode(video=0)
        return next(itertools.islice(self._frames, number - self._number - 1, None), None)

    def _find(self, number: int) -> Any:
        stamps, keyframes = self._file.stamps, self._file.keyframes
        self._wanted = int(stamps[number - 1])
        nearest = int(keyframes.searchsorted(self._wanted, side="right")) - 1
        ahead = 0 < self._number < number and keyframes[nearest] <= stamps[self._number]
        if ahead and (frame := self._decode_forward()) is not None:
            return frame
        # A seek may land late, so try earlier keyframes, and in the end the start of the file.
        for keyframe in (place for place in (nearest, nearest - 1, nearest - 4) if place > 0):
            if self._container is None:
                self._rewind()
            self._container.seek(int(keyframes[keyframe]), stream=self._container.streams.video[0])
            self._frames = self._decode_from_keyframe()
            if (frame := self._decode_forward()) is not None:
                return frame
        self._rewind()
        self._frames = self._decode_from_keyframe()
        return self._decode_forward()

    def _decode_forward(self) -> Any:
        frame = next((frame for frame in self._frames if frame.pts is None or frame.pts >= self._wanted), None)
        return frame if frame is not None and frame.pts == self._wanted else None

    def _decode_from_keyframe(self) -> Iterator[Any]:
        stream = self._container.streams.video[0]
        codec, started = stream.codec_context, False
        for packet in self._container.demux(stream):
            if not started and packet.is_keyframe and (packet.pts is None or packet.pts > self._wanted):
                return
            if started := started or packet.is_keyframe:
                if codec.name in _CAN_SKIP:  # an earlier frame matters only if others are predicted from it
                    codec.skip_frame = "NONREF" if packet.pts is not None and packet.pts < self._wanted else "DEFAULT"
                yield from packet.decode()


def _orientation(frame: Any) -> tuple[bool, int]:
    """Whether a player first mirrors a frame left to right, and by how many quarters it then turns it anticlockwise."""
    # The frame's own `rotation` reads a mirror image as half a turn, or as none.
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False, 0
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    sign = -1 if a * d < b * c else 1
    return sign < 0, round(-math.atan2(sign * b, sign * a) / (math.pi / 2)) % 4


def _open(path: Path) -> Any:
    container = require("av", "video").open(str(path.absolute()), container_options=_OPTIONS, metadata_errors="replace")
    if not container.streams.video:
        container.close()
        raise DataError(f"{path}: has no video stream. Check that it is the right file.")
    if (codec := container.streams.video[0].codec_context) is None:
        container.close()
        raise DataError(f"{path}: has a codec that PyAV cannot decode. Encode it as H.264, or extract its frames.")
    codec.thread_count = 1  # environments run side by side, often in forked processes
    return container


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    av = require("av", "video")
    try:
        yield
    except av.FFmpegError as error:
        raise DataError(f"{path}: cannot be decoded as video ({error.strerror}). Download it again.") from error
