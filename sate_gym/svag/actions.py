"""The two actions of the Grounding environment: look at a span of frames, or answer with tracks.

Here frames are 1-based, and spans and windows include both ends.
"""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from sate_gym.core.errors import SettingError, quoted
from sate_gym.svag.records import MAX_COORDINATE, MAX_VIDEO_LENGTH, Track, unbroken_runs

LOOK = 0
"""The first item of an action that asks to see a span of frames."""
ANSWER = 1
"""The first item of an action that ends the episode with tracks."""
MAX_TRACKS = 10_000
MAX_BOXES = 10_000_000

GroundingAction = tuple[int, Any]
"""`(LOOK, [first, last])`, or `(ANSWER, tracks)` with each track a dict of `segments` and `windows`."""


def action_space() -> "spaces.OneOf[Any]":
    """The space that `look` and `answer` build members of. It is the same for every video."""
    far = MAX_COORDINATE
    keyframe = spaces.Box(np.array([-far, -far, -far, 0, 0]), far, dtype=np.float64)
    window = spaces.Box(-far, far, (3,), np.float64)
    track = spaces.Dict(
        segments=spaces.Sequence(spaces.Sequence(keyframe, stack=True)), windows=spaces.Sequence(window, stack=True)
    )
    return spaces.OneOf([spaces.Box(1, MAX_VIDEO_LENGTH, (2,), np.int64), spaces.Sequence(track)])


def look(first: float, last: float) -> GroundingAction:
    """Make the action that asks for evenly spaced frames of a span. The environment keeps it inside the video.

    Args:
        first: The span's first frame, counted from 1.
        last: Its last frame, which is included.

    Returns:
        A member of the environment's action space.

    Raises:
        SettingError: If either is not a number.

    >>> look(10, 40)
    (0, array([10, 40]))
    """
    span = _table([[first, last]], 2, "A span must be two frame numbers")[0]
    return LOOK, np.sort(span.round().clip(1, MAX_VIDEO_LENGTH)).astype(np.int64)


def answer(tracks: Iterable[Track | Mapping[str, Any]] = ()) -> GroundingAction:
    """Make the action that ends the episode with these tracks. With none, it gives up.

    Args:
        tracks: Each is a `Track`, or a dict. A dict's `segments` are lists of keyframes `[frame, x, y, width, height]`
            in pixels of the original video, between which boxes are interpolated. Its `windows` are
            `[first, last, score]`, with frames counted from 1 and both ends included.

    Returns:
        A member of the environment's action space.

    Raises:
        SettingError: For a wrong shape, NaN, a negative size, or more than 10,000 tracks.

    >>> action = answer([{"segments": [[[1, 0, 0, 8, 8], [3, 4, 0, 8, 8]]], "windows": [[1, 3, 0.9]]}])
    >>> answered_tracks(action, video_length=10)[0].boxes[:, 0].tolist()
    [0.0, 2.0, 4.0]
    """
    if not isinstance(tracks, Iterable) or isinstance(tracks, str | Mapping):
        raise SettingError(f"An answer must be a list of tracks, not {quoted(tracks)}.")
    checked = tuple(_track(track, number) for number, track in enumerate(tracks, 1))
    if len(checked) > MAX_TRACKS:
        raise SettingError(f"An answer may have {MAX_TRACKS:,} tracks, not {len(checked):,}. Keep the best ones.")
    return ANSWER, checked


def as_action(value: Any) -> GroundingAction:
    """A member of the action space, from anything of its shape. Lists will do for arrays and tuples."""
    if isinstance(value, tuple | list) and len(value) == 2 and isinstance(value[0], numbers.Integral):
        kind, content = value
        if kind == ANSWER:
            return answer(content)
        if kind == LOOK:
            return look(*_table([content], 2, "A span must be two frame numbers")[0])
    raise SettingError(
        f"An action must come from sate_gym.svag.look(first, last) or answer(tracks), not be {quoted(value)}."
    )


def to_json(action: Any) -> dict[str, Any]:
    """An action as a run's log keeps it."""
    kind, content = as_action(action)
    if kind == LOOK:
        return {"look": content.tolist()}
    return {
        "answer": [
            {"segments": [segment.tolist() for segment in track["segments"]], "windows": track["windows"].tolist()}
            for track in content
        ]
    }


def from_json(stored: Any) -> GroundingAction:
    """The reverse of `to_json`."""
    return look(*stored["look"]) if "look" in stored else answer(stored["answer"])


def answered_tracks(action: GroundingAction, video_length: int) -> tuple[Track, ...]:
    """The tracks that a checked action gives, with ids from 1 and a box in each frame of their segments."""
    tracks, room = [], MAX_BOXES
    for track_id, track in enumerate(action[1] if action[0] == ANSWER else (), 1):
        frames, boxes = _interpolate(track["segments"], video_length)
        if (room := room - len(frames)) < 0:
            raise SettingError(f"An answer may cover {MAX_BOXES:,} boxes in all. Keep fewer or shorter tracks.")
        windows = np.column_stack([np.sort(track["windows"][:, :2]), track["windows"][:, 2]])
        tracks.append(Track.from_frames(track_id, frames, boxes, windows))
    return tuple(tracks)


def evenly_spaced(first: int, last: int, count: int) -> NDArray[np.int64]:
    """`count` frame numbers with both ends among them, or the middle one if `count` is 1. A short span repeats some."""
    return np.floor(np.linspace(first, last, count) + 0.5 if count > 1 else [(first + last) / 2]).astype(np.int64)


def _track(track: Any, number: int) -> dict[str, Any]:
    if isinstance(track, Track):
        keyframes = np.column_stack([track.frames, track.boxes])
        track = {"segments": [keyframes[run] for run in unbroken_runs(track.frames)], "windows": track.frame_windows}
    if (
        not isinstance(track, Mapping)
        or track.keys() - {"segments", "windows"}
        or not isinstance(track.get("segments", ()), Iterable)
    ):
        raise SettingError(
            f"Track {number} must be a dict with the lists 'segments' and 'windows', not {quoted(track)}."
        )
    rule = f"Each segment of track {number} must be a list of keyframes [frame, x, y, width, height]"
    segments = tuple(_table(segment, 5, rule) for segment in track.get("segments", ()))
    for segment in segments:
        if len(negative := segment[(segment[:, 3:] < 0).any(axis=1)]):
            raise SettingError(f"{rule}, but {negative[0].tolist()} has a negative size.")
    rule = f"The windows of track {number} must be a list of [first, last, score]"
    return {"segments": segments, "windows": _table(track.get("windows", ()), 3, rule)}


def _table(rows: Any, width: int, rule: str) -> NDArray[np.float64]:
    try:
        table = np.array(rows, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        table = np.zeros(())
    if table.shape[1:] != (width,) and table.shape != (0,):
        raise SettingError(f"{rule}, not {quoted(rows)}.")
    if not (np.abs(table) <= MAX_COORDINATE).all():
        raise SettingError(f"{rule}, without NaN or numbers beyond {MAX_COORDINATE:g}, not {quoted(rows)}.")
    return table.reshape(-1, width)


def _interpolate(segments: Sequence[NDArray[np.float64]], video_length: int) -> tuple[Any, NDArray[np.float64]]:
    """The frames that the segments cover within the video, and the boxes there. A later segment hides an earlier."""
    covered = np.zeros(video_length + 1, np.bool_)
    parts = [np.empty((0, 5))]
    for keyframes in reversed(segments):
        if not len(keyframes):
            continue
        keys = _last_for_each_frame(np.column_stack([keyframes[:, 0].round(), keyframes[:, 1:]]))
        first, last = int(max(1, keys[0, 0])), int(max(0, keys[-1, 0]))
        if len(frames := np.flatnonzero(~covered[first : last + 1]) + first):
            covered[frames] = True
            parts.append(np.column_stack([frames, *(np.interp(frames, keys[:, 0], side) for side in keys[:, 1:].T)]))
    rows = _last_for_each_frame(np.concatenate(parts))
    rows[:, 3:] = rows[:, 3:].clip(min=0)
    return rows[:, 0], rows[:, 1:].copy()


def _last_for_each_frame(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    backwards = rows[::-1]
    return backwards[np.unique(backwards[:, 0], return_index=True)[1]]
