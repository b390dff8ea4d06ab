"""Look at a video's candidates once, rank them all for each query, and confirm only the best."""

import io
import math
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw

from sate_agents.policy import Episode, EpisodeFailure, check_not_stopped
from sate_agents.svag.prompts import COLOURS
from sate_agents.svag.settings import CropSettings
from sate_agents.svag.tracking.cache import digest_of, entry_lock
from sate_agents.svag.tracking.candidates import Candidates, name_of, open_video
from sate_gym.core.cache import Cache
from sate_gym.core.files import replacing
from sate_gym.core.images import Size, fitted_box
from sate_gym.core.video import Video
from sate_gym.svag.records import Track

__all__ = ["Gallery", "Ranker", "Span"]

T = TypeVar("T")

CONTEXT = (0.25, 0.125)
"""What a crop adds at each side and at each end of a box, as shares of the box's longer side."""
SCENE = -1
"""The number under which a small copy of the whole frame is kept. Candidates count from 0."""
SCENE_SIDE = 448
_QUALITY = 85


class Ranker(ABC):
    """Subclass this and write `scores`, then name it with `--set ranker=py:file.py:MyRanker`.

    >>> class Largest(Ranker):
    ...     def scores(self, query, gallery):
    ...         return [gallery.tracks[span.candidate].boxes[:, 3].mean() for span in gallery.spans]
    """

    settings: Mapping[str, Any] = MappingProxyType({})
    """Whatever changes its scores, as JSON values. A run records them."""

    @abstractmethod
    def scores(self, query: str, gallery: "Gallery") -> ArrayLike:
        """How well each span fits the query.

        Args:
            query: The sentence.
            gallery: The video's candidates. Keep what does not depend on the query with `Gallery.once`.

        Returns:
            A finite number for each of `gallery.spans`, on any scale. Higher is better.
        """


@dataclass(frozen=True, eq=False)
class Span:
    """A stretch of one candidate's life. A candidate's spans follow on from each other, and cover all of it.

    Attributes:
        candidate: Its place in `Gallery.tracks`.
        first: The first frame, counted from 1.
        last: The last frame.
        frames: The frames between them of which there are crops.
    """

    candidate: int
    first: int
    last: int
    frames: NDArray[np.int64]


class Gallery:
    """All that a `Ranker` may look at: one video's candidates, their spans and close crops of them.

    The same gallery serves all of a video's queries, from several threads.

    Attributes:
        tracks: The candidates.
        spans: Their spans, in order of candidate and then of time.
        frames: For each candidate, the frames of which there are crops.
        name: Tells this video, candidates and crop settings from all others, for use as a key in a cache.
        video_size: The width and height that boxes are measured in.
        fps: Frames a second, or 0 if that is not known.
    """

    def __init__(self, episode: Episode, candidates: Candidates, tracks: Sequence[Track], settings: CropSettings):
        self.tracks, self.store, self.side = tracks, candidates.store, settings.crop_size
        self.video_size: tuple[int, int] = tuple(episode.observation["video_size"].tolist())
        self.fps = float(episode.info["fps"])
        self.frames = [_cropped_frames(track, settings.crop_every) for track in tracks]
        self.present: dict[int, list[int]] = {}
        """The candidates of which there are crops, by frame."""
        for number, frames in enumerate(self.frames):
            for frame in frames.tolist():
                self.present.setdefault(frame, []).append(number)
        self.spans = [
            span
            for number, track in enumerate(tracks)
            for span in _spans(number, track, self.frames[number], settings.span_crops)
        ]
        self.starts = np.searchsorted([span.candidate for span in self.spans], np.arange(len(tracks) + 1))
        """Where each candidate's spans begin in `spans`, and last of all their number."""
        content = {"video": candidates.video_digest(episode), "candidates": name_of(tracks)}
        self.name = digest_of(content | msgspec.structs.asdict(settings))
        self._file = self.store.folder / "crops" / f"{self.name}.sqlite"
        self.open_video = partial(open_video, Episode([], [], 1, open_video=episode.open_video))
        self._kept: Cache[Any] = Cache(1, lambda _: 0)
        self.stop: threading.Event = episode.stop

    def once(self, key: str, compute: Callable[[], T]) -> T:
        """Compute something for this video the first time it is asked for, and remember it while the video is in use.

        Args:
            key: A name for it.
            compute: Makes it. Other threads that want it wait.
        """
        return self._kept.get(key, compute)  # type: ignore[no-any-return]

    def crops(self, candidate: int, frames: Sequence[int], outlined: bool = True) -> list[Image.Image]:
        """Close pictures of a candidate, with some of its surroundings.

        Args:
            candidate: Its place in `tracks`.
            frames: Some of its `frames`.
            outlined: Whether to outline it. Otherwise the surroundings are cut away, to show which object is meant.

        Returns:
            A picture for each frame, with a longer side of at most `crop_size`.
        """
        track, pictures = self.tracks[candidate], []
        boxes = track.boxes[track.frames.searchsorted(frames)]
        for image, box in zip(self._read(candidate, frames), boxes, strict=True):
            (left, top, right, bottom), corners = crop_region(box, self.video_size)
            if max(image.size) < self.side:
                image = image.resize(fitted_box(image.size, (self.side,) * 2)[2:], Image.Resampling.BILINEAR)
            scales = (image.width / (right - left), image.height / (bottom - top)) * 2
            inner = [corner * scale + pad for corner, scale, pad in zip(corners, scales, (-2, -2, 2, 2), strict=True)]
            if outlined:
                ImageDraw.Draw(image).rectangle(inner, outline=COLOURS[0], width=2)
            pictures.append(image if outlined else image.crop(tuple(map(round, inner))))  # type: ignore[arg-type]
        return pictures

    def scene(self, candidate: int, frames: Sequence[int]) -> Image.Image:
        """A small whole frame from the middle of `frames`, with the candidate outlined and its path over them drawn.

        Crops move with their object, so they show neither where it is nor where it goes.
        """
        track, middle = self.tracks[candidate], frames[len(frames) // 2]
        (image,) = self._read(SCENE, [middle])
        draw, scale = ImageDraw.Draw(image), np.tile(np.divide(image.size, self.video_size), 2)
        x, y, width, height = (track.boxes[track.frames.searchsorted([*frames, middle])] * scale).clip(-1e4, 1e4).T
        path = list(zip((x + width / 2)[:-1].tolist(), (y + height)[:-1].tolist(), strict=True))
        draw.line(path, COLOURS[3], 2)
        draw.circle(path[-1], 3, COLOURS[3])
        draw.rectangle((x[-1], y[-1], x[-1] + width[-1], y[-1] + height[-1]), outline=COLOURS[0], width=2)
        return image

    def position(self, candidate: int, frame: int) -> str:
        """Where a candidate's middle is in a frame, in words."""
        track = self.tracks[candidate]
        x, y, width, height = track.boxes[track.frames.searchsorted(frame)].tolist()
        return f"{(x + width / 2) / self.video_size[0]:.0%} across, {(y + height / 2) / self.video_size[1]:.0%} down"

    def _read(self, number: int, frames: Iterable[int]) -> list[Image.Image]:
        """Crops at no more than their own size in the video.

        All are cut in one pass at first use and kept as JPEG in SQLite, so that no query decodes the video again.
        """
        if not self._file.exists():
            with entry_lock(self._file, self.stop):
                if not self._file.exists():
                    with replacing(self._file) as scratch, closing(self.open_video()) as video:
                        _write_crops(scratch, self._cut(video))
        # As the file never changes it needs no locks, which some network file systems lack.
        address, query = f"{self._file.absolute().as_uri()}?immutable=1&mode=ro", "SELECT jpeg FROM crops WHERE id = ?"
        try:
            with closing(sqlite3.connect(address, uri=True)) as file:
                found = [file.execute(query, (_row(number, frame),)).fetchone()[0] for frame in frames]
            return [Image.open(io.BytesIO(jpeg), formats=["JPEG"]).convert("RGB") for jpeg in found]
        except (sqlite3.Error, OSError, TypeError) as error:
            with suppress(OSError):
                self._file.unlink()
            raise EpisodeFailure(f"{self._file}: was damaged or removed ({error}), and will be made again.") from error

    def _cut(self, video: Video) -> Iterator[tuple[int, bytes]]:
        for frame in sorted(self.present):
            check_not_stopped(self.stop)
            image = Image.fromarray(video.frame(frame, video.size))
            yield _row(SCENE, frame), _jpeg(image, SCENE_SIDE)
            for number in self.present[frame]:
                track = self.tracks[number]
                region, _ = crop_region(track.boxes[track.frames.searchsorted(frame)], video.size)
                yield _row(number, frame), _jpeg(image.crop(region), self.side)


def standardised(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """In standard deviations from their mean."""
    return np.asarray((values - values.mean()) / max(values.std(), 1e-9))


def _cropped_frames(track: Track, every: int) -> NDArray[np.int64]:
    """All candidates are cropped in the same frames, so that few are decoded. One that misses them gets its own."""
    frames = track.frames[(track.frames - 1) % every == 0]
    return frames if len(frames) else track.frames[[len(track.frames) // 2]]


def _spans(number: int, track: Track, frames: NDArray[np.int64], crops: int) -> list[Span]:
    pieces = np.array_split(frames, math.ceil(len(frames) / crops))
    ends = [track.frames[0] - 1, *((a[-1] + b[0]) // 2 for a, b in pairwise(pieces)), track.frames[-1]]
    return [Span(number, int(a) + 1, int(b), piece) for (a, b), piece in zip(pairwise(ends), pieces, strict=True)]


def crop_region(box: NDArray[np.float64], video_size: Size) -> tuple[tuple[int, int, int, int], tuple[float, ...]]:
    """The corners of a box's crop, and of the box within it. The object is in the middle, even at the frame's edge."""
    x, y, width, height = box.tolist()
    left, right = (min(max(side, 0.0), video_size[0]) for side in (x, x + width))
    top, bottom = (min(max(side, 0.0), video_size[1]) for side in (y, y + height))
    across, down = (max(4.0, share * max(right - left, bottom - top)) for share in CONTEXT)
    region = round(left - across), round(top - down), round(right + across), round(bottom + down)
    return region, (left - region[0], top - region[1], right - region[0], bottom - region[1])


def _write_crops(path: Path, rows: Iterable[tuple[int, bytes]]) -> None:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?nolock=1", uri=True)) as file:
            file.executescript("PRAGMA journal_mode = OFF; CREATE TABLE crops (id INTEGER PRIMARY KEY, jpeg BLOB)")
            file.executemany("INSERT INTO crops VALUES (?, ?)", rows)
            file.commit()
    except sqlite3.OperationalError as error:  # which is how it reports a full disk
        raise OSError(0, str(error)) from error


def _row(number: int, frame: int) -> int:
    """Rising in the order in which crops are cut, so that the file is written from start to end."""
    return (int(frame) << 32) + number - SCENE


def _jpeg(image: Image.Image, side: int) -> bytes:
    if max(image.size) > side:
        image = image.resize(fitted_box(image.size, (side, side))[2:], Image.Resampling.BICUBIC, reducing_gap=2)
    image.save(file := io.BytesIO(), "JPEG", quality=_QUALITY)
    return file.getvalue()
