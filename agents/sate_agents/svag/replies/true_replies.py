"""The replies that true tracks call for, in the layouts that our prompts ask for. A warm start teaches these."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sate_agents.svag.replies.boxes import Canvas
from sate_agents.svag.replies.times import Timeline
from sate_gym.core.images import Size
from sate_gym.svag.records import Query, Track, unbroken_runs

SAME_OBJECT_IOU = 0.5
FOLLOWS_IOU = 0.8
"""Keyframes are added until straight lines between them overlap the true boxes by this much in every frame shown."""


def grounding_reply(
    query: Query, mode: str, timeline: Timeline, canvas: Canvas, video_size: Size, given: Mapping[int, Track]
) -> str:
    """A direct answer in one of the modes, given on the first turn. `given` are the outlined tracks, by number."""
    referents = sorted((t for t in query.tracks if len(t.frames)), key=lambda t: (t.frames[0], t.boxes[0, 0]))
    if mode == "window":
        windows = np.concatenate([track.frame_windows for track in referents])
        return json.dumps({"window": timeline.moments(windows[np.diff(windows[:, :2]).argmax(), :2])})
    if mode == "given":
        runs = {number: _runs(t.frames, acts(t, t.frames, query)) for number, t in given.items()}
        objects = [{"id": number, "windows": _scored(own, timeline)} for number, own in runs.items() if own]
        return json.dumps({"objects": objects})
    when = "frame" if timeline.unit == "frames" else "seconds"
    where = "box_2d" if canvas.order == "yxyx" else "bbox_2d"
    objects = []
    for track in referents:
        entry: dict[str, Any] = {"id": len(objects) + 1}
        frames = np.intersect1d(track.frames, timeline.shown)
        if mode != "boxes":
            entry["windows"] = _scored(track.frame_windows[:, :2].tolist(), timeline)
        if mode == "active":
            frames = _keyframes(track, frames if len(frames) else track.frames[[len(track.frames) // 2]])
        if mode != "instances":
            boxes = canvas.written(track.boxes[track.frames.searchsorted(frames)], video_size)
            entry["boxes"] = [{when: at, where: box} for at, box in zip(timeline.moments(frames), boxes, strict=True)]
        if mode != "boxes" or len(frames):
            objects.append(entry)
    return json.dumps({"objects": objects})


def verdict(track: Track, frames: NDArray[np.int64], query: Query, timeline: Timeline) -> dict[str, Any]:
    """What a judge should say of a candidate, having seen it in these frames."""
    frames = np.intersect1d(frames, track.frames)
    windows = [timeline.moments(run) for run in _runs(frames, acts(track, frames, query))]
    return {"score": int(bool(windows)), "windows": windows}


def acts(candidate: Track, frames: NDArray[np.int64], query: Query) -> NDArray[np.bool_]:
    """In which of some of its frames a candidate is one of the query's referents, in the act."""
    boxes, acting = candidate.boxes[candidate.frames.searchsorted(frames)], np.zeros(len(frames), bool)
    for referent in query.tracks:
        _, own, true = np.intersect1d(frames, referent.frames, return_indices=True)
        acting[own] |= _iou(boxes[own], referent.boxes[true]) >= SAME_OBJECT_IOU
    return acting


def _keyframes(track: Track, frames: NDArray[np.int64]) -> NDArray[np.int64]:
    boxes, kept = track.boxes[track.frames.searchsorted(frames)], sorted({0, len(frames) - 1})
    while True:
        lines = np.column_stack([np.interp(frames, frames[kept], column) for column in boxes[kept].T])
        overlaps = _iou(lines, boxes)
        overlaps[kept] = 1
        if overlaps.min() >= FOLLOWS_IOU:
            return frames[kept]
        kept = sorted([*kept, int(overlaps.argmin())])


def _iou(first: NDArray[np.float64], second: NDArray[np.float64]) -> NDArray[np.float64]:
    """Row by row."""
    ends = np.minimum(first[:, :2] + first[:, 2:], second[:, :2] + second[:, 2:])
    shared = (ends - np.maximum(first[:, :2], second[:, :2])).clip(min=0).prod(axis=1)
    return np.asarray(shared / (first[:, 2:].prod(axis=1) + second[:, 2:].prod(axis=1) - shared).clip(min=1e-9))


def _runs(frames: NDArray[np.int64], acting: NDArray[np.bool_]) -> list[list[int]]:
    places = np.flatnonzero(acting)
    return [frames[places[run][[0, -1]]].tolist() for run in unbroken_runs(places)]


def _scored(windows: Sequence[Sequence[float]], timeline: Timeline) -> list[list[float]]:
    """The longest first, since windows of one score are ranked in the order given."""
    return [[*timeline.moments(window), 1] for window in sorted(windows, key=lambda ends: ends[0] - ends[1])]
