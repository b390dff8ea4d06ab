"""Where the SVAG environment gets its queries and frames."""

from collections.abc import Hashable, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from sate_gym.core.images import Pixels, Size
from sate_gym.core.sources import DataSummary
from sate_gym.svag.records import Query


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


@runtime_checkable
class QuerySource(Protocol):
    """Queries, with their true tracks where those are known. A source pickles, and threads may share it."""

    summary: DataSummary
    indices: Sequence[int] | None
    """The `index` of every query, in order. None for an endless source."""

    def query(self, index: int) -> Query:
        """The query with this `index`. Raises `SettingError` if there is none."""

    def sample(self, rng: np.random.Generator) -> Query:
        """A query drawn with `rng` alone."""

    def open_video(self, query: Query) -> Video:
        """The query's video, of `query.video_length` frames. The caller closes it, and caches frames if it wants to."""
