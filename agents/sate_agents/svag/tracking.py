"""Candidate tracks from a detector and a tracker, computed once for each video."""

import threading
from collections.abc import Sequence
from functools import partial
from importlib import metadata

import numpy as np

from sate_agents.config import Config
from sate_agents.policy import check_not_stopped
from sate_agents.svag.detector import Detector
from sate_agents.svag.linking import link
from sate_agents.svag.store import Table, TableStore, as_tracks, cache_folder, video_digest
from sate_gym.svag.records import Track
from sate_gym.svag.source import Video

FRAMES_PER_ENTRY = 32
"""Detections are saved in pieces, so that an interrupted pass over a long video goes on where it stopped."""


class VideoTracker:
    """Detections and tracks are cached apart, so other tracker settings or classes need no new detector pass."""

    def __init__(self, config: Config) -> None:
        self._config, self._detector = config, Detector(config)
        self._store = TableStore(cache_folder(config.track_cache))
        self.settings = {
            "detector": config.detector,
            **{f"detector_{name}": value for name, value in self._detector.identity.items()},
            "detector_classes": sorted((self._detector.classes or {}).values()) or "all",
            "detector_threshold": self._detector.threshold,
            "detect_every": config.detect_every,
            "tracker": config.tracker,
        }

    def tracks(self, video: Video, length: int, stop: threading.Event) -> tuple[Track, ...]:
        content = video_digest(video, length, stop)
        key = {**self.settings, "video": content, "library": metadata.version("trackers")}
        return as_tracks(self._store.get("tracks", key, partial(self._track, video, length, content, stop), stop))

    def _track(self, video: Video, length: int, content: str, stop: threading.Event) -> Table:
        frames = sorted({*range(1, length + 1, self._config.detect_every), length})
        pieces = []
        for start in range(0, len(frames), FRAMES_PER_ENTRY):
            some = frames[start : start + FRAMES_PER_ENTRY]
            key = {**self._detector.identity, "detector": self._config.detector, "video": content, "frames": some}
            pieces.append(self._store.get("detections", key, partial(self._detect, video, some, stop), stop))
        found = np.concatenate(pieces)
        if self._detector.classes is not None:
            found = found[np.isin(found[:, 6], list(self._detector.classes))]
        return link(found[:, :6], frames, video.fps, self._config.tracker, self._detector.threshold)

    def _detect(self, video: Video, frames: Sequence[int], stop: threading.Event) -> Table:
        pieces = []
        for number in frames:
            check_not_stopped(stop)
            found = self._detector.detect(video.frame(number, video.size))
            pieces.append(np.column_stack([np.full(len(found), number), found]))
        return np.concatenate(pieces)
