"""Detect objects all through a video, and link the detections into tracks with the `trackers` library."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from importlib import metadata
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import supervision
import trackers
from msgspec.structs import replace
from numpy.typing import NDArray
from PIL import Image

from sate_agents.policy import check_not_stopped
from sate_agents.svag.settings import USUAL_FPS, TrackerSettings
from sate_agents.svag.tracking.cache import Table, TableStore, as_tracks
from sate_agents.svag.tracking.detector import Detector, detect_in_tiles
from sate_agents.svag.tracking.mending import colours, mended
from sate_gym.core.cache import Cache
from sate_gym.core.video import Video
from sate_gym.svag.records import Track

FRAMES_PER_ENTRY = 32
"""Detections are saved in pieces, so that an interrupted pass over a long video goes on where it stopped."""
DUPLICATE_IOU = 0.7
LEAST_DETECTIONS = 3
DETECTIONS_A_SECOND = 8
CROWD_TILES, CROWD_SIDE, CROWD_GAIN = 3, 1000, 10
"""So many tiles are tried on frames whose longer side is over this, and kept if they add so many objects to a frame."""


class VideoTracker:
    """Detections and tracks are cached apart, so other tracker settings or classes need no new detector pass.

    `content` is a video's digest, which the cache knows it by.
    """

    def __init__(self, settings: TrackerSettings) -> None:
        self._detector, self._tracking = Detector(settings), settings
        self._identity = {**self._detector.identity, "detector": settings.detector}
        self._fixed = {
            "detector": settings.detector,
            **{f"detector_{name}": value for name, value in self._detector.identity.items()},
            "detector_classes": sorted((self._detector.classes or {}).values()) or "all",
            "detector_threshold": self._detector.threshold,
            "tracker": settings.tracker,
        }
        chosen = {name: getattr(settings, name) or "auto" for name in ("detect_every", "detector_tiles")}
        self.settings = {**self._fixed, **chosen, "open_detector": settings.open_detector}
        self._others: Cache[VideoTracker] = Cache(1, lambda _: 0)

    def suited_to(self, sentence: str) -> "VideoTracker":
        """This tracker, or one with the open-vocabulary detector if the sentence is about what this one cannot find."""
        if not (name := self._tracking.open_detector) or not self._detector.lacks_what_is_in(sentence):
            return self
        settings = replace(self._tracking, detector=name, detector_size=None, detector_threshold=None)
        return self._others.get(name, partial(VideoTracker, settings))

    def has_run(self, video: Video, length: int, content: str, store: TableStore) -> bool:
        if self._needs_trial(video) and not store.holds("trials", self._trial_key(content)):
            return False
        tiles = self._tiles(video, length, content, store, threading.Event())
        return store.holds("tracks", self._key(video, content, tiles))

    def tracks(
        self, video: Video, length: int, content: str, store: TableStore, stop: threading.Event
    ) -> tuple[Track, ...]:
        def track() -> Table:
            linked, looks = self.unmended(video, length, content, store, stop)
            least = min(LEAST_DETECTIONS, len(self._frames(video, length)))
            return filled(mended(linked, looks, video.fps or USUAL_FPS), least)

        key = self._key(video, content, self._tiles(video, length, content, store, stop))
        return as_tracks(store.get("tracks", key, track, stop))

    def unmended(
        self, video: Video, length: int, content: str, store: TableStore, stop: threading.Event
    ) -> tuple[list[Table], list[NDArray[np.float32]]]:
        """Each track's sightings as the tracker linked them, and their colours."""
        tiles, frames, pieces = self._tiles(video, length, content, store, stop), self._frames(video, length), []
        for start in range(0, len(frames), FRAMES_PER_ENTRY):
            some = frames[start : start + FRAMES_PER_ENTRY]
            key = {**self._identity, "video": content, "frames": some} | ({"tiles": tiles} if tiles > 1 else {})
            pieces.append(store.get("detections", key, partial(self._detect, video, some, tiles, stop), stop))
        found = self._wanted(np.concatenate(pieces))
        linked = link(found[:, :6], frames, video.fps or USUAL_FPS, self._tracking.tracker, self._detector.threshold)
        return linked, _looks(video, linked, stop)

    def _frames(self, video: Video, length: int) -> list[int]:
        return sorted({*range(1, length + 1, self._every(video)), length})

    def _every(self, video: Video) -> int:
        return self._tracking.detect_every or max(1, round(video.fps / DETECTIONS_A_SECOND))

    def _needs_trial(self, video: Video) -> bool:
        return self._tracking.detector_tiles is None and max(video.size) > CROWD_SIDE

    def _tiles(self, video: Video, length: int, content: str, store: TableStore, stop: threading.Event) -> int:
        """Tiles take seven times as long, so by default they are tried on two frames first."""
        if not self._needs_trial(video):
            return self._tracking.detector_tiles or 1

        def counts() -> Table:
            frames = [1 + length // 3, 1 + 2 * length // 3]
            passes = (self._wanted(self._detect(video, frames, tiles, stop)) for tiles in (1, CROWD_TILES))
            return np.array([[(found[:, 5] >= self._detector.threshold).sum() / len(frames) for found in passes]])

        whole, tiled = store.get("trials", self._trial_key(content), counts, stop)[0]
        return CROWD_TILES if tiled - whole >= CROWD_GAIN else 1

    def _trial_key(self, content: str) -> dict[str, Any]:
        return {**self._fixed, "video": content, "tracker": None}

    def _key(self, video: Video, content: str, tiles: int) -> dict[str, Any]:
        key = {**self._fixed, "detect_every": self._every(video), "video": content, "mended": True}
        return key | {"library": metadata.version("trackers")} | ({"detector_tiles": tiles} if tiles > 1 else {})

    def _wanted(self, found: Table) -> Table:
        return found if self._detector.classes is None else found[np.isin(found[:, 6], list(self._detector.classes))]

    def _detect(self, video: Video, frames: Sequence[int], tiles: int, stop: threading.Event) -> Table:
        pieces = []
        for number in frames:
            check_not_stopped(stop)
            found = detect_in_tiles(self._detector.detect, video.frame(number, video.size), tiles)
            pieces.append(np.column_stack([np.full(len(found), number), found]))
        return np.concatenate(pieces)


def link(detections: Table, frames: Sequence[int], fps: float, tracker_name: str, threshold: float) -> list[Table]:
    """Each track's sightings as rows of frame, left, top, right and bottom, from such rows with a score.

    `frames` are those that the detector saw, in order.
    Classes play no part, since a detector changes its mind about animals that it was not trained on.
    """
    rate = fps * len(frames) / frames[-1]
    tracker = _tracker(tracker_name, rate, threshold)
    rows: defaultdict[int, list[list[float]]] = defaultdict(list)
    spare: list[tuple[int, Table]] = []
    for frame in frames:
        own = detections[detections[:, 0] == frame]
        own = own[(own[:, 3:5] > own[:, 1:3]).all(axis=1)]
        found = supervision.Detections(xyxy=own[:, 1:5], confidence=own[:, 5])
        found = tracker.update(found.with_nms(DUPLICATE_IOU, class_agnostic=True))
        ids = np.asarray(found.tracker_id if len(found) else [], np.int64)
        for track_id, box in zip(ids[ids >= 0].tolist(), found.xyxy[ids >= 0], strict=True):
            if track_id not in rows:
                rows[track_id] = _beginning(box, spare)
            rows[track_id].append([frame, *box])
        spare = [*spare[-1:], (frame, found.xyxy[ids < 0])]
    return [np.array(track) for track in rows.values()]


def _looks(video: Video, tracks: Sequence[Table], stop: threading.Event) -> list[NDArray[np.float32]]:
    """The colours of every sighting, in one pass over the video."""
    looks: list[list[NDArray[np.float32]]] = [[] for _ in tracks]
    sightings = sorted((row[0], place, row[1:]) for place, rows in enumerate(tracks) for row in rows.tolist())
    for frame, own in groupby(sightings, itemgetter(0)):
        check_not_stopped(stop)
        image = Image.fromarray(video.frame(int(frame), video.size))
        for _, place, box in own:
            looks[place].append(colours(image, box))
    return [np.array(own) for own in looks]


def _tracker(name: str, rate: float, threshold: float) -> Any:
    shared: dict[str, Any] = {"frame_rate": rate, "minimum_consecutive_frames": 2}
    if name == "sort":
        return trackers.SORTTracker(track_activation_threshold=threshold, **shared)
    if name == "ocsort":
        return trackers.OCSORTTracker(high_conf_det_threshold=threshold, **shared)
    return trackers.ByteTrackTracker(track_activation_threshold=threshold, high_conf_det_threshold=threshold, **shared)


def _beginning(box: Table, spare: Sequence[tuple[int, Table]]) -> list[list[float]]:
    """An online tracker names a track only once it is sure of it. Offline, the first sightings can be given back."""
    rows: list[list[float]] = []
    for frame, boxes in reversed(spare):
        overlaps = trackers.IoU().compute(box[None], boxes)[0]
        if overlaps.max(initial=0) < 0.3:
            break
        box = boxes[overlaps.argmax()]
        rows.insert(0, [frame, *box])
    return rows


def filled(tracks: Sequence[Table], least: int = LEAST_DETECTIONS) -> Table:
    """Rows of id, frame, x, y, width and height, for every frame of each track that has `least` sightings."""
    kept = (rows for rows in tracks if len(rows) >= least)
    return np.concatenate([np.empty((0, 6)), *(_filled(number, rows) for number, rows in enumerate(kept, 1))])


def _filled(track_id: int, rows: Table) -> Table:
    frames = np.arange(rows[0, 0], rows[-1, 0] + 1)
    left, top, right, bottom = (np.interp(frames, rows[:, 0], column) for column in rows[:, 1:].T)
    return np.column_stack([np.full(len(frames), track_id), frames, left, top, right - left, bottom - top]).round(2)
