"""Where the SVAG environment gets its queries and frames, and the check of a file with its videos."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from sate_gym.core.errors import DataError, SettingError, quoted
from sate_gym.core.sources import ESTIMATING, DataSummary, open_named
from sate_gym.core.spaces import MAX_TEXT_LENGTH
from sate_gym.core.video import Video
from sate_gym.svag.data.annotations import Annotations, converting_command, read_annotations, select_queries
from sate_gym.svag.data.published import file_kind
from sate_gym.svag.data.rows import read_lengths
from sate_gym.svag.data.videos import locate_videos, video_key, videos_or_blanks
from sate_gym.svag.records import Query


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


Data = str | os.PathLike[str] | QuerySource


def open_source(
    data: Data,
    videos: str | os.PathLike[str] | None = None,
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
        wanted = select_queries(file.queries, datasets, video_names, path)
        self._path, self._folder = path, videos
        root, blanks = videos.resolve(), ESTIMATING.get() and not skip_missing
        self._videos = videos_or_blanks(wanted, root) if blanks else locate_videos(wanted, root, skip_missing)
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


def check_svag(path: Path, videos: Path | None, decode: bool) -> str:
    """Describe a sound file, or raise `DataError`. With `videos` and `decode`, every frame is decoded too."""
    if (kind := file_kind(path)) == "video info":
        return f"{path}: the lengths of {len(read_lengths([path])):,} videos, for `sate-gym data svag --video-info`"
    source = None if videos is None else FileSource(path, videos)
    queries = read_annotations(path) if source is None else source.listed
    one_each = list({(query.dataset, query.video_name): query for query in queries}.values())
    if source is not None and decode:
        pool = ThreadPoolExecutor(4)
        try:
            if faults := [fault for fault in pool.map(partial(_fault, source), one_each) if fault]:
                raise DataError(f"{videos}: holds damaged videos.", faults)
        finally:
            pool.shutdown(cancel_futures=True)
    labelled = sum(query.has_boxes for query in queries)
    text = f"{path}: {len(queries):,} queries, {labelled:,} of them with boxes, about {len(one_each):,} videos"
    if source is None:
        text += " (not looked for: give --videos)"
    if kind in ("rows", "lines"):
        text += ".\n`eval`, `score` and `submit` take this file as it is. To train or to score boxes, convert it:\n  "
        text += converting_command(path, videos)
    return text


def _fault(source: FileSource, query: Query) -> str:
    try:
        with closing(source.open_video(query)) as video:
            for number in range(1, query.video_length + 1):
                video.frame(number, (16, 16))
    except DataError as error:
        return str(error)
    return ""
