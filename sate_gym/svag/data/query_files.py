"""Read and write the leaderboard's format, which ground truth, lists of queries and submissions share."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from sate_gym.core.errors import DataError, quoted
from sate_gym.metrics.official import DATASETS
from sate_gym.svag.data.decoding import MEMBER, Spatial, decode_file
from sate_gym.svag.data.faults import OUTSIDE, REVERSED, Faults, RecordFault, box_fault, window_rows
from sate_gym.svag.data.published import LEADERBOARD_SHIFTS, file_kind, frame_of, guess_dataset, picture_number
from sate_gym.svag.records import MAX_VIDEO_LENGTH, Query, Track

SPLITS = ("train", "val", "test")
_NO_BOXES = Spatial(0, np.empty(0, np.int64), np.empty((0, 4)))


def read_queries(path: Path | str) -> list[Query]:
    """Read ground truth, or a list of queries without it, in the leaderboard's format.

    `read_annotations` also takes the rows and lines that the benchmark's authors publish.

    Args:
        path: A JSON file, or a zip that holds one.

    Returns:
        The queries in the file's order, with their true tracks if it has them.

    Raises:
        DataError: With every fault in the file, by query and track.
    """
    return _Reader(Path(path), predicted=False, needs_lengths=True).read()


def read_submission(path: Path | str) -> list[Query]:
    """Read a submission. Whatever would crash the leaderboard but can be scored here draws a warning.

    Args:
        path: A JSON file, or a zip that holds one.

    Returns:
        The queries in the file's order, with their predicted tracks. A dataset without a name gets "".

    Raises:
        DataError: With every fault in the file, by query and track.
    """
    return _Reader(Path(path), predicted=True).read()


def read_with_split(path: Path) -> tuple[list[Query], str | None]:
    """What `read_queries` gives, and the split that the file declares. A query without boxes needs no length."""
    reader = _Reader(path, predicted=False)
    return reader.read(), reader.split


class _Reader:
    """Turns a file into `Query` records, and names every fault."""

    def __init__(self, path: Path, predicted: bool, needs_lengths: bool = False) -> None:
        self.path, self.predicted, self.needs_lengths = path, predicted, needs_lengths
        self.split: str | None = None
        self.faults = Faults(path)

    def read(self) -> list[Query]:
        queries: dict[tuple[str, int], Query] = {}
        for dataset, records in self._datasets():
            for number, record in enumerate(records, 1):
                with self.faults.at(f"{dataset} query number {number} in the list".lstrip()):
                    query_id = _own_id(record, "query_id")
                    with self.faults.at(place := f"{dataset} query {query_id}".lstrip()):
                        query = self._query(record, dataset, query_id, len(queries), place)
                        if queries.setdefault((query.dataset, query_id), query) is not query:
                            raise RecordFault("the query_id is repeated. Give each query once.")
        self.faults.report()
        if not queries and not self.predicted:
            raise DataError(f"{self.path}: holds no queries. Check that it is the right file.")
        return list(queries.values())

    def _datasets(self) -> Iterator[tuple[str, list[Any]]]:
        """Each dataset's name and records."""
        if file_kind(self.path) in ("rows", "lines"):
            raise DataError(
                f"{self.path}: holds annotations as the benchmark's authors publish them, and is not in the "
                "leaderboard's format. `sate-gym data svag` converts it, and `read_annotations` reads it."
            )
        document, members = decode_file(self.path)
        if self.predicted and members not in ([], [MEMBER]):
            self.faults.flaws[f"the leaderboard wants only {MEMBER} in the zip, at its root, and this holds"] = members
        groups = document.get("datasets", [document]) if isinstance(document, dict) else None
        if not isinstance(groups, list) or not all(
            isinstance(group, dict) and isinstance(group.get("queries"), list) for group in groups
        ):
            raise DataError(
                f'{self.path}: is not an SVAG file. It should be {{"datasets": [{{"name": …, "queries": […]}}]}}, '
                'or {"queries": […]} for one dataset.'
            )
        if (split := str(document.get("split")).strip().lower()) in SPLITS:
            self.split = split
        for group in groups:
            name = str(group.get("name") or "").strip()
            yield name.upper() if name.upper() in DATASETS else name, group["queries"]

    def _query(self, record: dict[str, Any], dataset: str, query_id: int, index: int, place: str) -> Query:
        # A submission needs no more than its ids and tracks: the ground truth knows the rest.
        text, video_name = (_text(record, key, needed=not self.predicted) for key in ("query", "video_name"))
        length = 0
        if self.needs_lengths or record.get("video_length") is not None:
            length = _whole(record, "video_length")
            if not 1 <= length <= MAX_VIDEO_LENGTH:
                raise RecordFault(f'"video_length" is {length}. Give the number of frames, up to {MAX_VIDEO_LENGTH:,}.')
        video_id = 0 if record.get("video_id") is None else _whole(record, "video_id")
        entries = record.get("tracks")
        if not isinstance(entries, list | None):
            raise RecordFault(f'"tracks" is {quoted(entries)}. Give a list.')
        if entries is None and self.predicted:
            self._flaw('queries without "tracks" count as unanswered; the leaderboard would crash', place)
        tracks: dict[int, Track] = {}
        for number, entry in enumerate(entries or [], 1):
            with self.faults.at(f"{place}, track number {number} in the list"):
                track_id = _own_id(entry, "track_id")
                with self.faults.at(track_place := f"{place}, track {track_id}"):
                    if track_id in tracks:
                        raise RecordFault("the track_id is repeated in this query. Give each track its own.")
                    tracks[track_id] = self._track(entry, track_id, track_place, video_name, length)
        return Query(
            index=index,
            dataset=dataset or ("" if self.predicted else guess_dataset(video_name, self.path)),
            query_id=query_id,
            text=text,
            video_id=video_id,
            video_name=video_name,
            video_length=length,
            tracks=tuple(tracks.values()),
        )

    def _track(self, record: dict[str, Any], track_id: int, place: str, video_name: str, length: int) -> Track:
        if "spatial" not in record:
            self._flaw('tracks without "spatial" have no boxes', place)
        spatial = record.get("spatial", _NO_BOXES)
        if len(spatial.frames) and not (length or self.predicted):
            raise RecordFault('has boxes, but its query has no "video_length". Give the number of frames.')
        _check_boxes(spatial, length)
        if self.predicted:
            windows = self._predicted_windows(record.get("temporal"), place)
        else:
            windows = self._true_windows(record.get("temporal"), place, spatial, video_name, length)
        return Track(track_id=track_id, frames=spatial.frames, boxes=spatial.boxes, windows=windows)

    def _predicted_windows(self, entries: Any, place: str) -> NDArray[np.float64]:
        rows = window_rows(entries)
        if not rows or len(rows) < len(entries):
            self._flaw("null or missing windows are passed over; the leaderboard may crash on them", place)
        if any(len(row) == 2 for row in rows):
            flaw = "windows without scores are ranked in file order and taken as written (frames 14 to 23 are [13, 23])"
            self._flaw(flaw, place)
            rows = [[*row[:2], 1 / rank] for rank, row in enumerate(rows, 1)]
        return np.array(rows, dtype=np.float64).reshape(-1, 3)

    def _true_windows(
        self, entries: Any, place: str, spatial: Spatial, video_name: str, length: int
    ) -> NDArray[np.float64]:
        rows = window_rows(entries, allow_reversed=True)
        if any(row[1] < row[0] for row in rows):
            self._flaw(REVERSED, place)
        if any(len(row) == 3 for row in rows):
            if not self.needs_lengths:  # they are about to be scored against, played or trained on
                raise RecordFault("its windows have scores, as a submission's do. Give the ground truth instead.")
            self._flaw("true windows have scores, as a submission's do. Check that the files are not swapped", place)
        if not rows and len(spatial.frames):
            self._flaw("true tracks without windows get the frames of their boxes", place)
            return Track.from_frames(0, spatial.frames, spatial.boxes).windows
        shifts = LEADERBOARD_SHIFTS.get(video_name, ())
        windows = [(frame_of(row[0], shifts) - 1, frame_of(row[1], shifts), 1.0) for row in rows]
        if any(start < 0 or end > length > 0 for start, end, _ in windows):
            self._flaw(OUTSIDE, place)
        return np.array(windows, dtype=np.float64).reshape(-1, 3)

    def _flaw(self, what: str, place: str) -> None:
        self.faults.flaws[what].append(place)


def _check_boxes(spatial: Spatial, length: int) -> None:
    if spatial.problem:
        raise RecordFault(spatial.problem)
    if length and spatial.length not in (0, length):
        raise RecordFault(
            f'"spatial" has the wrong length: {spatial.length:,} entries for a video_length of {length:,}. '
            "Give one per frame, with null where there is no box."
        )
    if fault := box_fault(spatial.frames, spatial.boxes):
        raise RecordFault(fault)


def _own_id(record: Any, key: str) -> int:
    if not isinstance(record, dict):
        raise RecordFault(f"is {quoted(record)}. Give an object with a {key}.")
    return _whole(record, key)


def _whole(record: dict[str, Any], key: str) -> int:
    value = record.get(key)
    try:
        return msgspec.convert(value.strip() if isinstance(value, str) else value, int, strict=False)
    except msgspec.ValidationError:
        raise RecordFault(f'"{key}" is {quoted(value) if key in record else "missing"}. Give a whole number.') from None


def _text(record: dict[str, Any], key: str, needed: bool) -> str:
    value = record.get(key)
    if type(value) in (str, int) and (value != "" or not needed):  # some OVIS names are all digits
        return str(value)
    if value is None and not needed:
        return ""
    raise RecordFault(f'"{key}" is {quoted(value) if key in record else "missing"}. Give it as text.')


def json_chunks(queries: Iterable[Query], about: Mapping[str, Any] = {}, truth: bool = False) -> Iterator[bytes]:
    """A file's JSON a track at a time, since the whole is mostly nulls and can be huge.

    The keys of `about` come first. With `truth`, windows are written as true ones are.
    """
    datasets = defaultdict(list)
    for query in queries:
        datasets[query.dataset].append(query)
    yield _json_start(about) + b'"datasets":['
    for place, name in enumerate(name for name in dict.fromkeys([*DATASETS, *datasets]) if name in datasets):
        yield b"," * bool(place) + _json_start({"name": name}) + b'"queries":['
        for number, query in enumerate(datasets[name]):
            record = {
                "query_id": query.query_id,
                "query": query.text,
                "video_id": query.video_id,
                "video_name": query.video_name,
                "video_length": query.video_length or None,
            }
            yield b"," * bool(number) + _json_start(record) + b'"tracks":['
            for rank, track in enumerate(query.tracks):
                yield b"," * bool(rank) + msgspec.json.encode(_dense(track, query, truth))
            yield b"]}"
        yield b"]}"
    yield b"]}"


def starts_with(path: Path, about: Mapping[str, Any]) -> bool:
    """Whether `json_chunks` wrote this file with these keys first."""
    with path.open("rb") as file:
        return file.read(len(start := _json_start(about))) == start


def _json_start(fields: Mapping[str, Any]) -> bytes:
    """An object that is still open for more keys. It is ASCII, which reads the same in whatever encoding."""
    return json.dumps(dict(fields), separators=(",", ":")).encode()[:-1] + b"," * bool(fields)


def _dense(track: Track, query: Query, truth: bool) -> dict[str, Any]:
    spatial: list[Any] = [None] * (0 if truth and not len(track.frames) else query.video_length)
    for frame, box in zip(track.frames.tolist(), track.boxes.tolist(), strict=True):
        spatial[frame - 1] = box
    windows = track.windows.tolist()
    if truth:
        shifts = LEADERBOARD_SHIFTS.get(query.video_name, ())
        windows = [[picture_number(end, shifts) for end in ends] for ends in track.frame_windows[:, :2].tolist()]
        windows = [[int(end) if end.is_integer() else end for end in ends] for ends in windows]
    return {"track_id": track.track_id, "spatial": spatial, "temporal": windows}
