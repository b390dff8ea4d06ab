"""The immutable records that SVAG data is read into.

Frames count from 1. Windows are held as stretches of time, on an axis where frame f lasts from f − 1 to f: frames 14
to 23 are the window (13, 23). Temporal IoU is measured on that axis, and a submitted window is kept as written.
"""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_VIDEO_LENGTH = 1_000_000
MAX_COORDINATE = 1e9
TRACK_IDS = "track_ids"
"""A key of a turn's `details`: what the policy called each track of its answer, which reports then call it too."""
ALL_OBJECTS = -1
"""The id of a true track without boxes that holds the windows of all of a query's objects, however many they are."""


class Track(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    """One object, true or predicted. Only the frames that have a box are held. `from_frames` makes one most easily.

    Args:
        track_id: Tells the tracks of one query apart.
        frames: Shape (n,). The frames that have a box, counted from 1 and strictly increasing.
        boxes: Shape (n, 4). Left, top, width and height, in pixels of the original video. They may cross its edge.
        windows: Shape (m, 3). The start, end and score of each stretch of time in which the object acts. Frames 14
            to 23 start at 13 and end at 23, as in a submission. True windows have the score 1.
    """

    track_id: int
    frames: NDArray[np.int64]
    boxes: NDArray[np.float64]
    windows: NDArray[np.float64]

    @classmethod
    def from_frames(
        cls, track_id: int, frames: ArrayLike, boxes: ArrayLike, windows: Iterable[ArrayLike] | None = None
    ) -> "Track":
        """Make a track from frame numbers alone.

        Args:
            track_id: Tells the tracks of one query apart.
            frames: The frames that have a box, counted from 1 and increasing.
            boxes: Left, top, width and height in each of them.
            windows: `(first, last)` or `(first, last, score)`, with both frames included. Without them, each unbroken
                run of frames is a window.

        Returns:
            The track, whose `windows` start one earlier, as a submission's do.

        >>> Track.from_frames(1, [14, 15, 20], [[0, 0, 8, 8]] * 3).windows.tolist()
        [[13.0, 15.0, 1.0], [19.0, 20.0, 1.0]]
        """
        numbers = np.asarray(frames, dtype=np.int64).reshape(-1)
        if windows is None:
            windows = [(numbers[run][0], numbers[run][-1]) for run in unbroken_runs(numbers)]
        rows = np.array([np.append(window, 1.0)[:3] for window in windows], dtype=np.float64).reshape(-1, 3)
        rows[:, 0] -= 1
        return cls(
            track_id=int(track_id), frames=numbers, boxes=np.asarray(boxes, np.float64).reshape(-1, 4), windows=rows
        )

    @property
    def frame_windows(self) -> NDArray[np.float64]:
        """The windows as first frame, last frame and score: 1-based and inclusive, as the environment speaks."""
        return np.add(self.windows, [1.0, 0.0, 0.0], dtype=np.float64)

    @property
    def reversed_windows(self) -> NDArray[np.float64]:
        """The windows that hold no frame. A few of the benchmark's true ones end before they start."""
        return self.windows[self.windows[:, 1] <= self.windows[:, 0]]

    def box_at(self, frame: int) -> NDArray[np.float64] | None:
        """The box in a 1-based frame, if there is one."""
        row = int(np.searchsorted(self.frames, frame))
        return self.boxes[row] if row < len(self.frames) and self.frames[row] == frame else None

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Track) and all(
            np.array_equal(getattr(self, field), getattr(other, field)) for field in self.__struct_fields__
        )


class Query(msgspec.Struct, frozen=True, kw_only=True):
    """A sentence about a video, with the tracks that answer it: true ones, or those of a submission.

    Args:
        index: Its place in its source, from 0. Unlike `query_id`, this is unique across datasets.
        dataset: Such as `OVIS`, `MOT17` or `MOT20`.
        query_id: Its number within its dataset.
        text: The sentence. The leaderboard finds a query by it, so leave it unchanged.
        video_id: The video's number within its dataset.
        video_name: The name of the video's file or folder of frames.
        video_length: How many frames the video has, or 0 where the file does not say.
        tracks: One for each object that does the action. Empty in a query-only file.
    """

    index: int
    dataset: str
    query_id: int
    text: str
    video_id: int
    video_name: str
    video_length: int
    tracks: tuple[Track, ...] = ()

    @property
    def has_boxes(self) -> bool:
        """Whether any track has a box. A true query without one cannot be scored."""
        return any(len(track.frames) for track in self.tracks)

    @property
    def has_windows(self) -> bool:
        """Whether any track has a window that holds a frame. That is enough for the box-free figures."""
        return any(len(track.windows) > len(track.reversed_windows) for track in self.tracks)

    @property
    def referents(self) -> int | None:
        """How many objects the tracks stand for, with or without boxes. None where the file does not say."""
        unknown = not self.tracks or any(t.track_id == ALL_OBJECTS and not len(t.frames) for t in self.tracks)
        return None if unknown else len(self.tracks)

    @property
    def label(self) -> str:
        """How messages name it."""
        return f"{self.dataset} query {self.query_id}".lstrip()


def boxless_track(track_id: int, windows: ArrayLike) -> Track:
    """A track that has only windows, which are rows of start, end and score."""
    rows = np.array(windows, np.float64).reshape(-1, 3)
    return Track(track_id=track_id, frames=np.empty(0, np.int64), boxes=np.empty((0, 4)), windows=rows)


def unbroken_runs(frames: NDArray[np.int64]) -> list[slice]:
    """The slices of increasing frame numbers within which no frame is skipped."""
    if not len(frames):
        return []
    starts = [0, *(np.flatnonzero(np.diff(frames) != 1) + 1).tolist()]
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(frames)], strict=True)]


def slug(text: str) -> str:
    """A query's text as the leaderboard compares it, and as referring trackers name their folders."""
    return text.lower().replace(" ", "-")
