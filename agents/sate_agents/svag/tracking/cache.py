"""The cache on disk for detections, tracks and vectors, which hundreds of queries share."""

import hashlib
import os
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from sate_agents.policy import check_not_stopped
from sate_gym.core.files import locked, replacing
from sate_gym.core.video import Video
from sate_gym.svag.records import Track

FORMAT = 1
"""It goes up whenever the layout of an entry changes, or the way in which one is computed."""

Table = NDArray[np.float64]
_THUMBNAIL = (160, 120)


def cache_folder(setting: str | None) -> Path:
    """The `track_cache` setting, or else sate-gym's folder in the user's cache."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "sate-gym", "tracks")
    return Path(setting or default).expanduser() / f"v{FORMAT}"


def digest_of(key: Mapping[str, Any]) -> str:
    return hashlib.sha256(msgspec.json.encode(key, order="sorted")).hexdigest()[:40]


def video_digest(video: Video, length: int, stop: threading.Event) -> str:
    """Of what every frame shows, so that a moved video keeps its tracks and a changed one loses them."""
    digest = hashlib.sha256(repr((tuple(map(int, video.size)), length, float(video.fps))).encode())
    for number in range(1, length + 1):
        check_not_stopped(stop)
        digest.update(video.frame(number, _THUMBNAIL).tobytes())
    return digest.hexdigest()


def as_table(tracks: Iterable[Track]) -> Table:
    """Rows of id, frame, x, y, width and height."""
    rows = (np.column_stack([np.full(len(t.frames), t.track_id), t.frames, t.boxes]) for t in tracks)
    return np.concatenate([np.empty((0, 6)), *rows])


def as_tracks(table: Table) -> tuple[Track, ...]:
    pieces = np.split(table, np.flatnonzero(np.diff(table[:, 0])) + 1) if len(table) else []
    return tuple(Track.from_frames(rows[0, 0], rows[:, 1], rows[:, 2:]) for rows in pieces)


class TableStore:
    """Tables of numbers by key. Threads and processes that want the same one wait for whichever computes it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def holds(self, kind: str, key: Mapping[str, Any] | None = None) -> bool:
        """Whether there is an entry for `key`, or without a key any of this kind."""
        return any((self.folder / kind).glob("*.npz" if key is None else f"{digest_of(key)}.npz"))

    def get(self, kind: str, key: Mapping[str, Any], compute: Callable[[], Table], stop: threading.Event) -> Table:
        """The table for `key`. An entry that is missing or damaged is computed, and written whole or not at all."""
        path = self.folder / kind / f"{digest_of(key)}.npz"
        if (table := _load(path)) is not None:
            return table
        with entry_lock(path, stop):
            if (table := _load(path)) is None:
                table = compute()
                with replacing(path) as scratch, scratch.open("wb") as file:
                    np.savez_compressed(file, format=FORMAT, table=table)
        return table


def _load(path: Path) -> Table | None:
    """The archive's checksum finds damage."""
    with (
        suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error),
        path.open("rb") as file,
        np.load(file) as entry,
    ):
        if entry["format"] == FORMAT:
            return np.asarray(entry["table"], np.float64)
    return None


def entry_lock(path: Path, stop: threading.Event, busy: str | None = None) -> AbstractContextManager[None]:
    """The lock of an entry in the cache, which is waited for until the run stops. With `busy`, it is not waited for."""
    elsewhere = "Choose another place with --set track_cache=DIR."
    return locked(
        path.with_suffix(".lock"), busy=busy, while_waiting=lambda: check_not_stopped(stop), elsewhere=elsewhere
    )
