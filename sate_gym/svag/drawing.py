"""Draw a turn or an answer for people: frames with their boxes, and a timeline. Pictures keep one size, for video."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import cycle
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from sate_gym.core.errors import SateGymError, SettingError, require
from sate_gym.core.files import check_replaceable, has_mark, read_bytes, replacing, write_bytes
from sate_gym.core.images import Pixels, Size, fitted_box, font
from sate_gym.core.video import Video, frame_times
from sate_gym.metrics.temporal import ranked
from sate_gym.svag.actions import evenly_spaced
from sate_gym.svag.data.mot import mot_lines
from sate_gym.svag.data.query_files import json_chunks, starts_with
from sate_gym.svag.records import Query, Track

WIDTH, HEIGHT = 1280, 896
TRUE, ANSWERED = "#5fd68b", "#ff6ad5"
_HEADER, _SHEET_HEIGHT, _MARGIN, _MAX_TILES = 72, 720, 20, 16
_PAPER, _INK, _FAINT, _LINE, _SEEN = "#151a22", "#f0f3f7", "#9aa6b6", "#2a3340", "#6aa9ff"
_TITLE, _LANE, _MAX_LANES = 42, 18, 12
_OBJECTS = (ANSWERED, TRUE, _SEEN, "#ffd84d", "#ff8a4d", "#4de3e3", "#c29bff", "#ff6b6b")

UNKNOWN_FPS = 10
"""For a folder of frames that does not give its rate."""
_MARK = {"written_by": "sate-gym ground"}
_VIDEO_MARK = "Written by sate-gym ground. Tracks: "
_TICKS = 90_000


@dataclass(frozen=True)
class Turn:
    """Where a Grounding episode stands. The environment keeps it, and `draw_turn` shows it."""

    query: Query
    number: int
    span: tuple[int, int]
    frame_numbers: NDArray[np.int64]
    frames: Pixels
    video_size: Size
    fps: float
    frame_times: tuple[float, ...] | None = None
    """In seconds from the first frame, where the rate varies."""
    answer: tuple[Track, ...] | None = None
    """None until the episode is over."""
    scores: dict[str, float] | None = None


def draw_turn(turn: Turn, *, max_turns: int, generated: bool) -> Pixels:
    """One picture. The truth is drawn only once the episode is over."""
    picture = Image.new("RGB", (WIDTH, HEIGHT), _PAPER)
    draw, query = ImageDraw.Draw(picture), turn.query
    status = [query.video_name[:60], f"turn {turn.number} of {max_turns}", "frames {} to {}".format(*turn.span)]
    if generated:
        status.append("generated clip")
    if turn.scores:
        status += [f"{name} {100 * turn.scores[name]:.1f}" for name in ("m-HIoU", "HOTA", "mIoU")]
    elif turn.answer is not None:
        status.append("unscored")
    draw.text((_MARGIN, 10), _shortened(query.text, 22), _INK, font(22))
    draw.text((_MARGIN, 44), _shortened("  |  ".join(status), 15), _FAINT, font(15))
    truth = () if turn.answer is None else query.tracks
    _draw_sheet(picture, turn, truth)
    _draw_timeline(draw, turn, truth)
    return np.array(picture)


def _draw_sheet(picture: Image.Image, turn: Turn, truth: Sequence[Track]) -> None:
    places = np.unique(turn.frame_numbers, return_index=True)[1]
    places = places[evenly_spaced(0, len(places) - 1, min(len(places), _MAX_TILES))]
    left, top, width, height = fitted_box(turn.video_size, (turn.frames.shape[2], turn.frames.shape[1]))

    def cell(columns: int) -> Size:
        room = WIDTH // columns, _SHEET_HEIGHT // math.ceil(len(places) / columns)
        return fitted_box(turn.video_size, room)[2:]

    columns = max(range(1, len(places) + 1), key=cell)
    size, rows = cell(columns), math.ceil(len(places) / columns)
    corner = (WIDTH - columns * size[0]) // 2, _HEADER + (_SHEET_HEIGHT - rows * size[1]) // 2
    for order, place in enumerate(places):
        frame = int(turn.frame_numbers[place])
        tile = Image.fromarray(turn.frames[place, top : top + height, left : left + width]).resize(size)
        _draw_boxes(tile, turn.video_size, frame, truth, TRUE, 4)
        _draw_boxes(tile, turn.video_size, frame, turn.answer or (), ANSWERED, 2)
        draw = ImageDraw.Draw(tile)
        draw.rectangle((0, 0, size[0] - 1, size[1] - 1), outline=_PAPER)
        draw.rectangle((0, 0, font(14).getlength(str(frame)) + 10, 20), _PAPER)
        draw.text((5, 2), str(frame), _INK, font(14))
        picture.paste(tile, (corner[0] + order % columns * size[0], corner[1] + order // columns * size[1]))


def _draw_timeline(draw: ImageDraw.ImageDraw, turn: Turn, truth: Sequence[Track]) -> None:
    """Three lanes: the frames on show, the true windows, and each answered track's best window."""
    left, right, length = 96, WIDTH - _MARGIN, turn.query.video_length
    shown = np.column_stack([turn.frame_numbers - 1, turn.frame_numbers])
    lanes = (
        ("shown", _SEEN, [shown]),
        ("true", TRUE, [track.windows for track in truth]),
        ("answered", ANSWERED, [ranked(track.windows)[:1] for track in turn.answer or ()]),
    )
    for lane, (name, colour, rows) in enumerate(lanes):
        top, pitch = _HEADER + _SHEET_HEIGHT + 8 + 26 * lane, 22 / max(1, len(rows))
        draw.text((_MARGIN, top + 3), name, colour, font(14))
        draw.rectangle((left, top, right, top + 21), _LINE)
        for row, windows in enumerate(rows):
            for start, end in (left + (right - left) * (windows[:, :2] / length).clip(0, 1)).tolist():
                draw.rectangle((start, top + row * pitch, end, top + row * pitch + max(0.0, pitch - 2)), colour)
    draw.text((left, HEIGHT - 19), "1", _FAINT, font(13))
    draw.text((right, HEIGHT - 19), f"{length:,}", _FAINT, font(13), anchor="ra")


def check_places(video: Path, tracks: Path, source: Path) -> None:
    """Refuse, before any work is done, to write what cannot be written or to replace what is not our earlier output.

    MOTChallenge text has no room for a mark, so the video that was written with it holds its digest. Until that video
    is whole, a hidden file does.
    """
    if video.suffix.lower() != ".mp4":
        raise SettingError(f"{video}: the video is written as MP4. Give --out a name that ends in .mp4.")
    if tracks.suffix.lower() not in (".json", ".txt"):
        raise SettingError(f"{tracks}: give --tracks a name that ends in .json, or in .txt for MOTChallenge text.")
    require("av", "video")

    def ours(path: Path) -> bool:
        has_digest = has_mark(_comment(read_bytes(path)).encode())
        return starts_with(path, _MARK) or any(map(has_digest, filter(Path.exists, (video, _pending(path)))))

    check_replaceable(video, "a video of an answer", has_mark(_VIDEO_MARK.encode()))
    check_replaceable(tracks, "a file of an answer's tracks", ours)
    if video.exists() and source.exists() and video.samefile(source):
        raise SettingError(f"{video}: is the video to be searched. Give --out another name.")


def write_answer(answer: Query, footage: Video, video: Path, tracks: Path) -> None:
    """Write an answer as a video, and its tracks as a file. They come first, as they may have been paid for."""
    text = tracks.suffix.lower() == ".txt"
    content = "".join(mot_lines(answer.tracks)).encode() if text else b"".join(json_chunks([answer], _MARK))
    if text:
        earlier = read_bytes(tracks) if tracks.exists() else b""
        write_bytes(_pending(tracks), (_comment(earlier) + _comment(content)).encode())
    write_bytes(tracks, content)
    av, pictures = require("av", "video"), _AnswerPictures(answer, footage.size)
    rate = footage.fps or UNKNOWN_FPS
    times = frame_times(footage) or np.arange(answer.video_length) / rate
    try:
        with replacing(video) as scratch, av.open(str(scratch), "w", "mp4", options={"movflags": "faststart"}) as file:
            file.metadata["comment"] = _comment(content)
            codec, options = ("libx264", {"preset": "veryfast"}) if "libx264" in av.codecs_available else ("mpeg4", {})
            stream = file.add_stream(codec, Fraction(rate).limit_denominator(1001), options)
            (stream.width, stream.height), stream.pix_fmt = pictures.size, "yuv420p"
            stream.codec_context.time_base = Fraction(1, _TICKS if codec == "libx264" else 60_000)
            for number, seconds in enumerate(times, 1):
                picture = pictures.draw(number, footage.frame(number, pictures.frame_size))
                frame = av.VideoFrame.from_ndarray(picture, "rgb24")
                frame.time_base = stream.codec_context.time_base
                frame.pts = round(seconds / frame.time_base)
                file.mux(stream.encode(frame))
            file.mux(stream.encode())
    except av.FFmpegError as error:
        raise SateGymError(f"{video}: cannot be encoded ({error.strerror}). The tracks are in {tracks}.") from error
    _pending(tracks).unlink(missing_ok=True)


def _pending(tracks: Path) -> Path:
    return tracks.with_name(f".{tracks.name}.pending")


def _comment(tracks: bytes) -> str:
    return _VIDEO_MARK + hashlib.sha256(tracks).hexdigest()


class _AnswerPictures:
    """The frames of a video with an answer's boxes on them, under its sentence and over a timeline."""

    def __init__(self, answer: Query, video_size: Size) -> None:
        self._answer, self._video_size = answer, video_size
        side = min(max(*video_size, 640), WIDTH)
        width, height = (max(2, length - length % 2) for length in fitted_box(video_size, (side, side))[2:])
        self.frame_size: Size = width, height
        lanes = max(1, len(answer.tracks))
        self._pitch = min(_LANE, _LANE * _MAX_LANES / lanes)
        self._top = _TITLE + height + 10
        self._bottom = self._top + 2 * math.ceil(lanes * self._pitch / 2)
        self.size: Size = max(width, 480), self._bottom + 26
        self._left, self._right = _MARGIN + 40, self.size[0] - _MARGIN
        self._background = Image.new("RGB", self.size, _PAPER)
        draw = ImageDraw.Draw(self._background)
        draw.text((_MARGIN, 9), _shortened(answer.text, 20, self.size[0]), _INK, font(20))
        draw.rectangle((self._left, self._top, self._right, self._bottom), _LINE)
        draw.text((self._left, self._bottom + 6), "1", _FAINT, font(13))
        draw.text((self._right, self._bottom + 6), f"{answer.video_length:,}", _FAINT, font(13), anchor="ra")
        if not answer.tracks:
            draw.text((self._left + 6, self._top + 1), "nothing found", _FAINT, font(13))
        for lane, (track, colour) in enumerate(zip(answer.tracks, cycle(_OBJECTS))):
            top = self._top + lane * self._pitch
            if self._pitch == _LANE:
                draw.text((self._left - 8, top + 1), str(track.track_id), colour, font(14), anchor="ra")
            for start, end in self._across(track.windows[:, :2]).tolist():
                draw.rectangle((start, top + 1, end, top + max(1.0, self._pitch - 2)), colour)

    def draw(self, number: int, frame: Pixels) -> Pixels:
        """The picture for a 1-based frame, which is given at `frame_size`."""
        image, scale = Image.fromarray(frame), np.divide(self.frame_size, self._video_size)
        draw = ImageDraw.Draw(image)
        for track, colour in zip(self._answer.tracks, cycle(_OBJECTS)):
            if (box := track.box_at(number)) is not None:
                _draw_boxes(image, self._video_size, number, [track], colour, 3)
                room = np.array([font(14).getlength(str(track.track_id)) + 8, 18])
                left, top = (box[:2] * scale - [0, 18]).clip(0, np.maximum(0, self.frame_size - room)).tolist()
                draw.rectangle((left, top, left + room[0], top + room[1]), colour)
                draw.text((left + 4, top + 1), str(track.track_id), _PAPER, font(14))
        picture = self._background.copy()
        picture.paste(image, ((self.size[0] - image.width) // 2, _TITLE))
        draw, now = ImageDraw.Draw(picture), float(self._across(np.array(number - 0.5)))
        draw.line((now, self._top - 5, now, self._bottom + 3), _INK, 2)
        draw.text((self.size[0] / 2, self._bottom + 6), f"frame {number:,}", _INK, font(13), anchor="ma")
        return np.asarray(picture)

    def _across(self, moments: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(self._left + (self._right - self._left) * (moments / self._answer.video_length).clip(0, 1))


def _draw_boxes(
    image: Image.Image, video_size: Size, frame: int, tracks: Sequence[Track], colour: str, line: int
) -> None:
    """Outline the tracks' boxes on a frame that is letterboxed as `images.fit` does it."""
    left, top, width, height = fitted_box(video_size, image.size)
    scale, origin = np.array([width, height]) / video_size, np.array([left, top])
    draw = ImageDraw.Draw(image)
    for track in tracks:
        if (box := track.box_at(frame)) is not None:
            corners = (np.array([box[:2], box[:2] + box[2:]]) * scale + origin).clip(-9, max(image.size) + 9)
            draw.rectangle(corners.round().ravel().tolist(), outline=colour, width=line)


def _shortened(text: str, size: int, width: int = WIDTH) -> str:
    text = " ".join(text[:300].encode(errors="replace").decode().split())
    while font(size).getlength(text) > width - 2 * _MARGIN:
        text = text[:-4] + "..."
    return text
