"""Candidate tracks from a detector and a tracker, computed once for each video."""

import threading
from collections.abc import Sequence
from functools import partial
from importlib import metadata
from typing import Any

import numpy as np

from sate_agents.policy import check_not_stopped
from sate_agents.svag.detector import Detector
from sate_agents.svag.linking import link
from sate_agents.svag.settings import DetectorSettings, Tiling, TrackerSettings
from sate_agents.svag.store import Table, TableStore, as_tracks
from sate_agents.svag.tiles import detect_in_tiles
from sate_gym.core.video import Video
from sate_gym.svag.records import Track

FRAMES_PER_ENTRY = 32
"""Detections are saved in pieces, so that an interrupted pass over a long video goes on where it stopped."""


class VideoTracker:
    """Detections and tracks are cached apart, so other tracker settings or classes need no new detector pass.

    `content` is a video's digest, which the cache knows it by.
    """

    def __init__(self, detecting: DetectorSettings, tiling: Tiling, tracking: TrackerSettings) -> None:
        self._detector, self._tiles, self._tracking = Detector(detecting), tiling.detector_tiles, tracking
        identity = self._detector.identity | ({"tiles": self._tiles} if self._tiles > 1 else {})
        self._identity = {**identity, "detector": detecting.detector}
        self.settings = {
            "detector": detecting.detector,
            **{f"detector_{name}": value for name, value in identity.items()},
            "detector_classes": sorted((self._detector.classes or {}).values()) or "all",
            "detector_threshold": self._detector.threshold,
            "detect_every": tracking.detect_every,
            "tracker": tracking.tracker,
        }

    def has_run(self, content: str, store: TableStore) -> bool:
        return store.holds("tracks", self._key(content))

    def tracks(
        self, video: Video, length: int, content: str, store: TableStore, stop: threading.Event
    ) -> tuple[Track, ...]:
        def track() -> Table:
            frames = sorted({*range(1, length + 1, self._tracking.detect_every), length})
            pieces = []
            for start in range(0, len(frames), FRAMES_PER_ENTRY):
                some = frames[start : start + FRAMES_PER_ENTRY]
                key = {**self._identity, "video": content, "frames": some}
                pieces.append(store.get("detections", key, partial(self._detect, video, some, stop), stop))
            found = np.concatenate(pieces)
            if self._detector.classes is not None:
                found = found[np.isin(found[:, 6], list(self._detector.classes))]
            return link(found[:, :6], frames, video.fps, self._tracking.tracker, self._detector.threshold)

        return as_tracks(store.get("tracks", self._key(content), track, stop))

    def _key(self, content: str) -> dict[str, Any]:
        return {**self.settings, "video": content, "library": metadata.version("trackers")}

    def _detect(self, video: Video, frames: Sequence[int], stop: threading.Event) -> Table:
        pieces = []
        for number in frames:
            check_not_stopped(stop)
            found = detect_in_tiles(self._detector.detect, video.frame(number, video.size), self._tiles)
            pieces.append(np.column_stack([np.full(len(found), number), found]))
        return np.concatenate(pieces)
