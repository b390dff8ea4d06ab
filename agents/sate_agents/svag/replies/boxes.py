"""Turn a reply's entries into tracks in the original video's pixels, however its model's family writes a box.

The three failures that the SVAG paper describes are noted and mended on the way.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sate_agents.chat import ChatModel, Picture
from sate_agents.svag.replies.layouts import Entry, Keyframe, Window
from sate_gym.core.images import Size
from sate_gym.metrics.temporal import merged

Rows = NDArray[np.float64]

QWEN_PATCH = 28
"""Qwen2.5-VL's processor rounds each side of a picture to a multiple of this."""
_FAMILIES = (
    (re.compile(r"qwen[-_ ]?2[._-]?5[-_ ]?(?:vl|omni)", re.I), "xyxy-resized"),
    (re.compile(r"gemini|gemma", re.I), "yxyx-1000"),
)
_SLACK = 1e-9


def format_for(model: ChatModel, name: str) -> str:
    """The `box_format` that a model was trained on, by a local model's processor or else by its name."""
    processor = getattr(getattr(model, "formatter", None), "processor", None)
    family = name if processor is None else type(processor).__name__
    return next((box_format for pattern, box_format in _FAMILIES if pattern.search(family)), "xyxy-1000")


@dataclass(frozen=True)
class Canvas:
    """How one episode's frames are shown, and the coordinates that its boxes are written in."""

    order: str
    shown: Size
    """The size of the pictures that are sent, which have no letterbox bars."""
    extent: Size
    """The coordinates of their bottom right corner."""
    in_pixels: bool

    @classmethod
    def of(cls, box_format: str, content: Size, model: ChatModel) -> "Canvas":
        order, _, scale = box_format.partition("-")
        if scale != "resized":
            return cls(order, content, (1000, 1000) if scale == "1000" else content, scale != "1000")
        # A server's processor is out of sight, so it is sent pictures that it has no need to resize.
        width, height = (max(2, round(side / QWEN_PATCH)) * QWEN_PATCH for side in content)
        return cls(order, (width, height), _processed_size(model, (width, height)), True)

    def corners(self, keyframes: Sequence[Keyframe]) -> NDArray[np.float64]:
        """Rows of left, top, right and bottom, as shares of the picture's width and height."""
        boxes = np.array([keyframe.box for keyframe in keyframes], np.float64).reshape(-1, 4)
        fractions = np.abs(boxes).max(initial=0) <= 1  # no model means a box of one pixel in the corner
        orders = np.array([keyframe.order or self.order for keyframe in keyframes], str)
        boxes[orders == "yxyx"] = boxes[orders == "yxyx"][:, [1, 0, 3, 2]]
        boxes[orders == "xywh", 2:] += boxes[orders == "xywh", :2]
        boxes = np.sort(boxes.reshape(-1, 2, 2), axis=1)
        return (boxes if fractions else boxes / self.extent).reshape(-1, 4)

    def written(self, boxes: NDArray[np.float64], video_size: Size) -> list[list[int]]:
        """The way there: rows of x, y, width and height in the video, as the model should write them."""
        corners = np.column_stack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) / np.tile(video_size, 2)
        rows = (corners.clip(0, 1) * np.tile(self.extent, 2)).round().astype(np.int64)
        rows[:, 2:] -= rows[:, :2] * (self.order == "xywh")
        return list(rows[:, [1, 0, 3, 2] if self.order == "yxyx" else slice(None)].tolist())


def _processed_size(model: ChatModel, size: Size) -> Size:
    """Ask a local model's own processor, whose limits on pixels may shrink a picture further."""
    formatter: Any = getattr(model, "formatter", None)
    if formatter is None:
        return size
    blank = Picture(np.zeros((size[1], size[0], 3), np.uint8))
    inputs = formatter.inputs([formatter.processor.image_token], [[blank]], whole=False)
    if "image_grid_thw" not in inputs:
        return inputs["pixel_values"].shape[-1], inputs["pixel_values"].shape[-2]
    _, rows, columns = inputs["image_grid_thw"][0].tolist()
    patch = formatter.processor.image_processor.patch_size
    return columns * patch, rows * patch


def failures_of(entries: Sequence[Entry], length: int, canvas: Canvas | None = None) -> dict[str, bool]:
    """Which failures an answer shows. Without a canvas no boxes were asked for, and none are checked."""
    keyframes = [keyframe for entry in entries for keyframe in entry.keyframes] if canvas else []
    frames = [keyframe.frame for keyframe in keyframes]
    frames += [end for entry in entries for window in entry.windows for end in window[:2]]
    failures = {"frames_beyond_video": any(not 1 <= frame <= length for frame in frames)}
    if canvas is not None:
        corners = np.concatenate([np.empty((0, 4)), *(canvas.corners(entry.keyframes) for entry in entries)])
        failures["boxes_beyond_picture"] = bool((np.abs(corners - 0.5) > 0.5 + _SLACK).any())
        failures["box_never_moves"] = any(
            len(entry.keyframes) > 1 and len({keyframe.box for keyframe in entry.keyframes}) == 1 for entry in entries
        )
    return failures


def windows_of(entry: Entry, first: int, last: int) -> Rows:
    """Rows of first, last and score, cut to a span. Without scores, the order given ranks them."""
    inside = [window for window in entry.windows if window.last >= first and window.first <= last]
    overall = 1.0 if entry.score is None else entry.score
    rows = [
        (max(first, start), min(last, end), overall - rank * _SLACK if score is None else score)
        for rank, (start, end, score) in enumerate(inside)
    ]
    return np.array(rows, np.float64).reshape(-1, 3).clip(min=0)


def widened(first: float, last: float, shown: NDArray[np.int64]) -> tuple[int, int]:
    """Move ends that are shown frames halfway to the next frame shown: the change came somewhere between the two."""
    before, after = shown[shown < first], shown[shown > last]
    if first in shown and len(before):
        first -= (first - before.max() - 1) // 2
    if last in shown and len(after):
        last += (after.min() - last - 1) // 2
    return int(first), int(last)


def tracks_of(
    entries: Iterable[Entry], canvas: Canvas, video_size: Size, length: int, shown: NDArray[np.int64]
) -> list[dict[str, Any]]:
    """Tracks for `answer`. What lies beyond the video or the picture is cut off; a box that never moves is kept."""
    tracks = []
    for entry in entries:
        keyframes = _keyframes(entry, canvas, video_size, length)
        if not entry.windows:
            runs = [Window(*widened(run[0], run[-1], shown)) for run in _runs(keyframes[:, 0], shown)]
            entry = Entry(score=entry.score, windows=sorted(runs, key=lambda run: run.first - run.last))
        windows = windows_of(entry, 1, length)
        if len(windows):
            stretches = merged(windows) if len(keyframes) else ()  # windows that overlap have the same boxes
            segments = [_segment(keyframes, first, last) for first, last, _ in stretches]
            tracks.append({"segments": segments, "windows": windows})
    return tracks


def _keyframes(entry: Entry, canvas: Canvas, video_size: Size, length: int) -> Rows:
    """Rows of frame, x, y, width and height in the original video, by frame."""
    frames = np.array([keyframe.frame for keyframe in entry.keyframes], np.float64)
    corners = canvas.corners(entry.keyframes).clip(0, 1) * np.tile(video_size, 2)
    rows = np.column_stack([frames, corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(2)
    rows = rows[(frames >= 1) & (frames <= length) & (rows[:, 3:] > 0).all(axis=1)]
    return rows[np.argsort(rows[:, 0], kind="stable")]


def _runs(frames: Rows, shown: NDArray[np.int64]) -> list[Rows]:
    """Part boxes where shown frames went without one, unless the model skips that many all along."""
    if len(frames) < 2:
        return [frames] if len(frames) else []
    steps = np.diff(np.searchsorted(shown, frames))
    return np.split(frames, np.flatnonzero(steps > 1.5 * max(1, np.quantile(steps, 0.5, method="lower"))) + 1)


def _segment(keyframes: Rows, first: float, last: float) -> Rows:
    """A window's boxes from end to end, held still beyond the outermost keyframes."""
    start, stop = keyframes[:, 0].searchsorted([first, last + 1])
    frames, keyframes = np.unique([first, *keyframes[start:stop, 0], last]), keyframes[max(0, start - 1) : stop + 1]
    return np.column_stack([frames, *(np.interp(frames, keyframes[:, 0], c).round(2) for c in keyframes[:, 1:].T)])
