"""Where candidate tracks come from: a detector and a tracker, the user's files, or the labels."""

import hashlib
import threading
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from sate_agents.config import Config
from sate_agents.policy import Episode
from sate_agents.svag.settings import CandidateSettings, TrackerSettings
from sate_agents.svag.tracking.cache import TableStore, as_table, as_tracks, cache_folder, video_digest
from sate_agents.svag.tracking.track_files import TrackFiles
from sate_gym.core.cache import Cache
from sate_gym.core.errors import DataError, SettingError, require
from sate_gym.core.video import Video
from sate_gym.runs.records import Access
from sate_gym.svag.records import Track

if TYPE_CHECKING:
    from sate_agents.svag.tracking.tracker import VideoTracker

HELD_BYTES = 256 * 2**20
KEPT = "candidates"


class Candidates:
    """The tracker's tracks, or without one those that the `tracks` setting names. Threads may share one."""

    def __init__(self, settings: CandidateSettings, tracker: "VideoTracker | None" = None) -> None:
        self.access: Access = "whole-video"
        self.settings: dict[str, Any] = {"tracks": "labels"}
        self.store = TableStore(cache_folder(settings.track_cache))
        self._tracker, self._files = tracker, None
        self._held: Cache[tuple[Track, ...]] = Cache(HELD_BYTES, _size)
        self._kept: Cache[tuple[Sequence[Track], str]] = Cache(HELD_BYTES, lambda kept: _size(kept[0]))
        self._digests: Cache[str] = Cache(2**20, len)
        if tracker is not None:
            self.settings = {"tracks": "detected", **tracker.settings}
        elif settings.tracks is None or settings.tracks.lower() == "labels":
            self.access = "labels"
        else:
            self._files = TrackFiles(settings.tracks)
            self.access = "labels" if self._files.are_labels else "whole-video"
            self.settings = {"tracks": "files", "tracks_fingerprint": self._files.fingerprint}

    def of(self, episode: Episode) -> tuple[Track, ...]:
        """The tracks in an episode's video, each with at least one box. Their windows say only when they are seen."""
        length, name = int(episode.observation["video_length"]), episode.info["video_name"]
        if (files := self._files) is not None:
            size = tuple(episode.observation["video_size"].tolist())
            return self._held.get((name, length), partial(files.read, name, length, size))
        if self._tracker is not None:
            tracker = self._tracker.suited_to(episode.observation["query"])
            with closing(open_video(episode)) as video:
                track = partial(tracker.tracks, video, length, self.video_digest(episode), self.store, episode.stop)
                return self._held.get((video.key, id(tracker)), track)
        return tuple(Track.from_frames(t.track_id, t.frames, t.boxes) for t in episode.labels.tracks if len(t.frames))

    def known(self, episode: Episode) -> tuple[Track, ...] | None:
        """The same, or None if the tracker has yet to run."""
        if self._tracker is not None:
            tracker, length = self._tracker.suited_to(episode.observation["query"]), episode.observation["video_length"]
            with closing(open_video(episode)) as video:
                store = self.store
                if not (
                    store.holds("tracks") and tracker.has_run(video, int(length), self.video_digest(episode), store)
                ):
                    return None
        return self.of(episode)

    def video_digest(self, episode: Episode) -> str:
        """What the cache knows an episode's video by. It takes a pass over the video, once in a run."""
        with closing(open_video(episode)) as video:
            length = int(episode.observation["video_length"])
            return self._digests.get(video.key, partial(video_digest, video, length, episode.stop))

    def keep(self, tracks: Sequence[Track], stop: threading.Event) -> str:
        """Put candidates in the cache under their name, for a log to refer to them by."""

        def stored() -> tuple[Sequence[Track], str]:  # while they are held, no other object can have their id
            name = name_of(tracks)
            self.store.get(KEPT, {"name": name}, partial(as_table, tracks), stop)
            return tracks, name

        return self._kept.get(id(tracks), stored)[1]


def name_of(tracks: Sequence[Track]) -> str:
    """A name that the candidates' content decides."""
    return hashlib.sha256(as_table(tracks).tobytes()).hexdigest()[:32]


def candidates_for(config: Config) -> Candidates:
    """The source that a policy's settings name. The detector's are taken only if it is to run."""
    settings = config.group(CandidateSettings)
    if settings.tracks is not None:
        return Candidates(settings)
    for module in ("torch", "transformers", "trackers"):
        require(module, "track")
    from sate_agents.svag.tracking.tracker import VideoTracker

    return Candidates(settings, VideoTracker(config.group(TrackerSettings)))


def kept_candidates(track_cache: str | None, name: str) -> tuple[Track, ...]:
    """What `Candidates.keep` was given."""
    folder = cache_folder(track_cache)

    def missing() -> NoReturn:
        raise DataError(
            f"{folder.parent}: lacks the candidate tracks that this run judged. Give the cache that it used, with "
            "--track-cache, or run track:all with the same data and tracker settings to compute them again."
        )

    return as_tracks(TableStore(folder).get(KEPT, {"name": name}, missing, threading.Event()))


def open_video(episode: Episode) -> Video:
    if episode.open_video is None:
        raise SettingError("This policy reads the whole video. Run it with evaluate(), or give the episode open_video.")
    return episode.open_video()


def _size(tracks: Sequence[Track]) -> int:
    return 1024 + sum(track.frames.nbytes + track.boxes.nbytes for track in tracks)
