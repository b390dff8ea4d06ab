"""Turn the environment's `data` argument into a source of queries."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from sate_gym.core.errors import DataError, SettingError, quoted
from sate_gym.core.sources import DataSummary, open_named
from sate_gym.core.spaces import MAX_TEXT_LENGTH
from sate_gym.svag.annotations import Annotations, converting_command, selected
from sate_gym.svag.locating import locate_videos, video_key
from sate_gym.svag.records import Query
from sate_gym.svag.source import QuerySource, Video

Location = str | os.PathLike[str]
Data = Location | QuerySource


def open_source(
    data: Data,
    videos: Location | None = None,
    skip_missing: bool = False,
    datasets: Sequence[str] | None = None,
    video_names: Sequence[str] | None = None,
) -> QuerySource:
    """Open generated clips, or an annotation file with its videos. A source that is already open is passed through."""
    data = open_named(data, "SVAG-Grounding-v0")
    if not isinstance(data, str | os.PathLike | QuerySource):
        raise SettingError(f"data must be a path or a name such as 'generated:normal/test', not {quoted(data)}.")
    if not isinstance(videos, str | os.PathLike | None):
        raise SettingError(f"videos must be the path of a folder, not {quoted(videos)}.")
    if isinstance(data, QuerySource):
        for name, value in {"videos": videos, "datasets": datasets, "video_names": video_names}.items():
            if value is not None:
                raise SettingError(
                    f"{name} goes with an annotation file. Give that file as data (--data), or leave {name} out."
                )
        return data
    path = Path(data).expanduser()
    if path.is_dir():
        raise DataError(f"{path}: is a folder. Give the annotation file as data (--data), and the folder as videos.")
    folder = path.parent if videos is None else Path(videos).expanduser()
    return FileSource(path, folder, skip_missing, datasets, video_names)


def filter_names(setting: str, names: str | Iterable[str] | None) -> list[str] | None:
    """A filter's names in the one form that is recorded, so that their order and case cannot make another run."""
    if names is None:
        return None
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not listed or not all(isinstance(name, str) for name in listed):
        raise SettingError(f"{setting} must be a name or a list of names, not {quoted(names)}.")
    return sorted({video_key(part) for name in listed for part in name.split(",")})


class FileSource:
    """Queries from an annotation file. Every video is found and its frames counted before any episode starts.

    The videos of the queries that `datasets` and `video_names` leave out need not be there.
    """

    def __init__(
        self,
        path: Path,
        videos: Path,
        skip_missing: bool = False,
        datasets: Sequence[str] | None = None,
        video_names: Sequence[str] | None = None,
    ) -> None:
        file = Annotations.read(path)
        if wordy := [query.label for query in file.queries if len(query.text) > MAX_TEXT_LENGTH]:
            raise DataError(f"{path}: has queries of over {MAX_TEXT_LENGTH:,} characters. Shorten them.", wordy)
        wanted = selected(file.queries, datasets, video_names, path)
        self._path, self._folder = path, videos
        self._videos = locate_videos(wanted, videos.resolve(), skip_missing)
        if not all(query.video_length for query in wanted):
            file = file.with_lengths({video_key(name): video.length for (_, name), video in self._videos.items()})
        self.listed = file.queries
        """Every query of the file, even those that are left out. Their `video_length` may then be 0."""
        self._queries = {q.index: q for q in self.listed if (q.dataset, q.video_name) in self._videos}
        self._to_draw = [query for query in self._queries.values() if query.has_boxes] or list(self._queries.values())
        self.indices: Sequence[int] | None = tuple(self._queries)
        self.splits = file.splits(self._queries.values())
        self.summary = DataSummary(
            name=str(path),
            fingerprint=self._fingerprint(),
            total=len(self.listed),
            skipped=len(wanted) - len(self._queries),
        )

    @property
    def training_fault(self) -> str:
        """Why nothing could be learned from these queries, with the cure. Empty if something could."""
        if self._to_draw[0].has_boxes:
            return ""
        if not any(query.has_windows for query in self._to_draw):
            return f"{self._path}: has no ground truth, so every reward would be 0. Train on queries with tracks."
        return (
            f"{self._path}: has windows but no boxes, so every reward would be 0. "
            f"Add the boxes, and train on the result:\n  {converting_command(self._path, self._folder)}"
        )

    def other_split(self, split: str) -> str | None:
        """The other file of a pair that `sate-gym data svag --hold-out` wrote."""
        stem, _, own = self._path.stem.rpartition(".")
        other = self._path.with_name(f"{stem}.{split}{self._path.suffix}")
        return str(other) if {own} == self.splits and other.is_file() else None

    def query(self, index: int) -> Query:
        if index not in self._queries:
            raise SettingError(
                f"{self.summary.name} has no query with index {index}, or it was left out. An index is a "
                f"position in the file, from 0 to {len(self.listed) - 1:,}, and not a query_id."
            )
        return self._queries[index]

    def sample(self, rng: np.random.Generator) -> Query:
        """Where the file has ground truth, only queries that can be scored are drawn."""
        return self._to_draw[rng.integers(len(self._to_draw))]

    def open_video(self, query: Query) -> Video:
        return self._videos[query.dataset, query.video_name].open()

    def _fingerprint(self) -> str:
        digest = hashlib.sha256(repr([video.fingerprint for video in self._videos.values()]).encode())
        for query in self.listed:
            digest.update(ascii((query.dataset, query.query_id, query.text, query.video_name)).encode())
            for track in query.tracks:
                digest.update(repr((len(track.frames), len(track.windows))).encode())
                for array in (track.frames, track.boxes, track.windows):
                    digest.update(array.tobytes())
        return digest.hexdigest()
