"""A video's candidates, cut into spans, with close crops of each."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from sate_agents.policy import Episode
from sate_agents.svag.candidates import Candidates, open_video
from sate_agents.svag.pictures import COLOURS
from sate_agents.svag.ranking.crops import SCENE, CropFile, crop_region
from sate_agents.svag.settings import CropSettings
from sate_agents.svag.store import digest_of
from sate_gym.core.cache import Cache
from sate_gym.core.images import fitted_box
from sate_gym.svag.records import Track

T = TypeVar("T")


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
        self.spans = [
            span
            for number, track in enumerate(tracks)
            for span in _spans(number, track, self.frames[number], settings.span_crops)
        ]
        self.starts = np.searchsorted([span.candidate for span in self.spans], np.arange(len(tracks) + 1))
        """Where each candidate's spans begin in `spans`, and last of all their number."""
        self.name = name_of(episode, candidates, tracks, settings)
        self._crops = CropFile(self.store.folder / "crops" / f"{self.name}.sqlite", tracks, self.frames, self.side)
        self._open_video = partial(open_video, Episode([], [], 1, open_video=episode.open_video))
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
        self._crops.make(self._open_video, self.stop)
        track, pictures = self.tracks[candidate], []
        boxes = track.boxes[track.frames.searchsorted(frames)]
        for image, box in zip(self._crops.read(candidate, frames), boxes, strict=True):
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
        self._crops.make(self._open_video, self.stop)
        track, middle = self.tracks[candidate], frames[len(frames) // 2]
        (image,) = self._crops.read(SCENE, [middle])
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


def name_of(episode: Episode, candidates: Candidates, tracks: Sequence[Track], settings: CropSettings) -> str:
    content = {"video": candidates.video_digest(episode), "candidates": candidates.name_of(tracks)}
    return digest_of(content | msgspec.structs.asdict(settings))


def _cropped_frames(track: Track, every: int) -> NDArray[np.int64]:
    """All candidates are cropped in the same frames, so that few are decoded. One that misses them gets its own."""
    frames = track.frames[(track.frames - 1) % every == 0]
    return frames if len(frames) else track.frames[[len(track.frames) // 2]]


def _spans(number: int, track: Track, frames: NDArray[np.int64], crops: int) -> list[Span]:
    pieces = np.array_split(frames, math.ceil(len(frames) / crops))
    ends = [track.frames[0] - 1, *((a[-1] + b[0]) // 2 for a, b in pairwise(pieces)), track.frames[-1]]
    return [Span(number, int(a) + 1, int(b), piece) for (a, b), piece in zip(pairwise(ends), pieces, strict=True)]
