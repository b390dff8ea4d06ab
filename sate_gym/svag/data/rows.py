"""Read the files that SVAG-Bench's authors publish. They give windows, but neither boxes nor the videos' lengths.

Annotation rows, as JSON or CSV, have one row for each query, object and window. QVHighlights-style lines, which are
made for moment retrievers, have one for each query or object. The lengths are listed in files of their own.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from sate_gym.core.errors import DataError, quoted
from sate_gym.core.files import MAX_TEXT_BYTES, read_bytes, read_json_values
from sate_gym.core.tables import read_table
from sate_gym.svag.data.faults import REVERSED, Faults, RecordFault, warn_about, window_rows
from sate_gym.svag.data.published import FIRST_VALIDATION_ID, ROW_SHIFTS, frame_of, guess_dataset, is_validation_video
from sate_gym.svag.data.videos import video_key
from sate_gym.svag.records import ALL_OBJECTS, MAX_VIDEO_LENGTH, Query, boxless_track

T = TypeVar("T")
Cells = Iterable[tuple[str, Any]]
"""A row's values, each with the name of its column."""

MAX_BYTES = 128 * 2**20
_COLUMNS = {
    "video": "Video",
    "qid": "QID",
    "queryid": "QID",
    "languagequery": "Language Query",
    "ids": "IDs",
    "id": "IDs",
    "trackid": "IDs",
    "start": "Start",
    "startframe": "Start",
    "end": "End",
    "endframe": "End",
}
_WHOLE = re.compile(r"\+?([0-9]{1,15})(?:\.0{1,2})?")
_SPAN = re.compile(r"_([0-9]{1,9}(?:\.[0-9]{1,9})?)_[0-9]{1,9}(?:\.[0-9]{1,9})?$")


class _Line(msgspec.Struct):
    qid: int
    query: str
    vid: str | int
    duration: float | None = None
    track_id: int | None = None
    relevant_windows: Any = None


class _VideoInfo(msgspec.Struct):
    file_name: str | int
    length: int


@dataclass
class _Draft:
    """A query whose records are still being read."""

    dataset: str
    video: str
    text: str
    query_id: int | None
    place: str
    windows: defaultdict[int, list[list[float]]] = field(default_factory=lambda: defaultdict(list))
    """By track id: rows of start, end and score."""


class _Drafts:
    """Gathers the rows or lines of a file into queries, in order of first appearance."""

    def __init__(self, path: Path) -> None:
        self.path, self.faults = path, Faults(path)
        self._by_id: dict[tuple[str, Any], _Draft] = {}
        self._by_text: dict[tuple[str, str], _Draft] = {}

    def find(self, query_id: int | None, video: str, text: str, place: str) -> _Draft:
        """The query that a record belongs to: that of its id, or without one, that of its video and text.

        An id that an earlier query has counts as none. Some of the authors' files give one to several videos or texts.
        """
        dataset, alike = guess_dataset(video, self.path), self._by_text.get((video, text))
        if query_id is None and alike:
            return alike
        key = (dataset, (video, text) if query_id is None else query_id)
        if key not in self._by_id and alike and alike.query_id is None:
            alike.query_id, self._by_id[key] = query_id, self._by_id.pop((dataset, (video, text)))
        draft = self._by_id.setdefault(key, _Draft(dataset, video, text, query_id, place))
        if (draft.video, draft.text) != (video, text):
            return self.find(None, video, text, place)
        self._by_text.setdefault((video, text), draft)
        return draft

    def queries(self) -> list[Query]:
        """The queries, with a `video_length` of 0. Videos are numbered as the authors do it."""
        self.faults.report()
        if not self._by_id:
            raise DataError(f"{self.path}: holds no queries. Check that it is the right file.")
        self._number()
        videos: defaultdict[str, dict[str, int]] = defaultdict(dict)
        queries = [
            Query(
                index=index,
                dataset=draft.dataset,
                query_id=draft.query_id or 0,
                text=draft.text,
                video_id=videos[draft.dataset].setdefault(draft.video, len(videos[draft.dataset]) + 1),
                video_name=draft.video,
                video_length=0,
                tracks=tuple(boxless_track(number, windows) for number, windows in draft.windows.items()),
            )
            for index, draft in enumerate(self._by_id.values())
        ]
        places = [f"{q.label}, track {t.track_id}" for q in queries for t in q.tracks if len(t.reversed_windows)]
        warn_about(self.path, REVERSED, places)
        return queries

    def _number(self) -> None:
        """Give ids to the queries that lack them, in the way that the authors later did."""
        last: Counter[str] = Counter()
        for draft in self._by_id.values():
            last[draft.dataset] = max(last[draft.dataset], draft.query_id or 0)
        unnumbered = [draft for draft in self._by_id.values() if draft.query_id is None]
        for draft in unnumbered:
            if not last[draft.dataset] and is_validation_video(draft.video):
                last[draft.dataset] = FIRST_VALIDATION_ID.get(draft.dataset, 1) - 1
            draft.query_id = last[draft.dataset] = last[draft.dataset] + 1
        what = "queries without a QID of their own were numbered in order of appearance, perhaps unlike in other files"
        warn_about(self.path, what, [draft.place for draft in unnumbered])


def read_rows(path: Path) -> list[Query]:
    """As in the authors' ground truth, tracks keep the order of their first rows, and a repeated row counts twice."""
    drafts = _Drafts(path)
    for place, cells in _rows(path, drafts.faults):
        with drafts.faults.at(place):
            if not any((row := _named(cells)).values()):
                continue
            for name in ("Video", "Language Query"):
                if not row.get(name):
                    raise RecordFault(f'"{name}" is empty. Fill it in on every row.')
            query_id = _whole(row["QID"], "QID") if row.get("QID") else None
            _add_windows(drafts.find(query_id, row["Video"], row["Language Query"], place), row)
    return drafts.queries()


def read_lines(path: Path) -> tuple[list[Query], dict[str, float]]:
    """The queries, and each video's duration. That is rounded up to even, so it can check a length but not give one.

    A line without a `track_id` holds the windows of all its objects, which become one track.
    """
    drafts, durations = _Drafts(path), {}
    for place, record in json_records(path, MAX_BYTES):
        with drafts.faults.at(place):
            line = as_line(record, _Line, '"qid", "query" and "vid"')
            video, text = video_in(line.vid), line.query.strip()
            if not (video and text):
                raise RecordFault('"vid" or "query" is empty. Fill it in.')
            if (span := _SPAN.search(str(line.vid).strip())) and float(span[1]) > 1:
                cure = "Give windows in frames of the whole one."
                raise RecordFault(f"the vid {quoted(line.vid)} is a part of a video. {cure}")
            draft = drafts.find(line.qid, video, text, place)
            for start, end, *_ in window_rows(line.relevant_windows, allow_reversed=True):
                draft.windows[ALL_OBJECTS if line.track_id is None else line.track_id].append([start, end, 1.0])
            if line.duration is not None:
                durations[video] = line.duration
    return drafts.queries(), durations


def read_lengths(paths: Iterable[Path]) -> dict[str, int]:
    """The lengths in the authors' video-info files, by `video_key`."""
    lengths: dict[str, int] = {}
    for path in paths:
        faults = Faults(path)
        for place, record in json_records(path, MAX_BYTES):
            with faults.at(place):
                video = as_line(record, _VideoInfo, '"file_name" and "length"')
                if not 1 <= video.length <= MAX_VIDEO_LENGTH:
                    raise RecordFault(f"the length is {video.length}. Give frames, up to {MAX_VIDEO_LENGTH:,}.")
                if (first := lengths.setdefault(video_key(str(video.file_name)), video.length)) != video.length:
                    raise RecordFault(f"{video.file_name} already has the length {first:,}. Give it one.")
        faults.report("is not a list of videos with their lengths:")
    return lengths


def json_records(path: Path, max_bytes: int = MAX_TEXT_BYTES, noun: str = "record") -> list[tuple[str, Any]]:
    """The records of a JSON list or of JSON Lines, each after the words by which messages name it."""
    values = read_json_values(path, max_bytes)
    records = (record for value in values for record in (value if isinstance(value, list) else [value]))
    return [(f"{noun} {number}", record) for number, record in enumerate(records, 1)]


def as_line(record: Any, kind: type[T], needs: str) -> T:
    """A record as a line of this kind, whatever the case of its keys and with numbers as text or not."""
    try:
        fields = {key.strip().lower(): value for key, value in record.items()} if isinstance(record, dict) else record
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise RecordFault(f"{quoted(record)} needs {needs} ({error}).") from None


def video_in(vid: str | int) -> str:
    """A `vid` without the span of time after it.

    >>> video_in("MOT17-07_0.0_500.0")
    'MOT17-07'
    """
    return _SPAN.sub("", str(vid).strip())


def _rows(path: Path, faults: Faults) -> Iterator[tuple[str, Cells]]:
    """The place and the cells of each row, from JSON or CSV."""
    content = read_bytes(path, MAX_BYTES)
    if re.match(r"\s*(\{|\[\s*[{\]])", content.decode(json.detect_encoding(content), "replace")):
        for place, record in json_records(path, MAX_BYTES, "row"):
            if isinstance(record, dict):
                yield place, [(_column(key), value) for key, value in record.items()]
            else:
                faults.problems.append(
                    f'{place}: is {quoted(record)}. Give an object with "Video" and "Language Query".'
                )
        return
    header, lines = read_table(path, ["Video", "Language Query"], _column, "Add one, or check the path.")
    for number, cells in lines:
        if any(cell.strip() for cell in cells[len(header) :]):
            faults.problems.append(
                f"line {number}: has more cells than the header. Quote text that holds the separator."
            )
        else:
            yield f"line {number}", zip(header, (re.sub(r"\r\n?", "\n", cell) for cell in cells), strict=False)


def _column(name: str) -> str:
    """The published name of a column, or nothing for one that is not read."""
    return _COLUMNS.get(re.sub(r"[\W_]+", "", name.lower()), "")


def _named(cells: Cells) -> dict[str, str]:
    """A row's values as text, by column."""
    row: dict[str, str] = {}
    for name, value in cells:
        if not name or value is None or value != value:  # pandas writes NaN for an empty cell
            continue
        if name == "IDs" and isinstance(value, list):
            value = ",".join(map(str, value))
        if type(value) not in (str, int, float):
            raise RecordFault(f'"{name}" is {quoted(value)}. Give text or a number.')
        if row.setdefault(name, text := str(value).strip()) != text:
            raise RecordFault(f'"{name}" is given twice, as {quoted(row[name])} and {quoted(text)}. Keep one column.')
    return row


def _add_windows(draft: _Draft, row: dict[str, str]) -> None:
    ids, start, end = (row.get(name, "") for name in ("IDs", "Start", "End"))
    if not (ids or start or end):
        return
    first, last = _whole(start, "Start"), _whole(end, "End")
    if max(first, last) > MAX_VIDEO_LENGTH:
        raise RecordFault(f"the window ends at frame {max(first, last):,}. A video may have {MAX_VIDEO_LENGTH:,}.")
    shifts = ROW_SHIFTS.get(draft.video, ())
    for number in dict.fromkeys(_whole(part, "IDs") for part in re.split(r"[,;]", ids.rstrip(",; "))):
        draft.windows[number].append([frame_of(first, shifts) - 1, frame_of(last, shifts), 1.0])


def _whole(text: str, name: str) -> int:
    if not (match := _WHOLE.fullmatch(text.strip())):
        raise RecordFault(f'"{name}" is {quoted(text) if text else "empty"}. Give a whole number, in digits only.')
    return int(match[1])
