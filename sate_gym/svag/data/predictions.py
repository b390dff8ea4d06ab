"""Read a referring tracker's boxes and a moment retriever's windows, and join them as SVAGFormer does.

The windows are JSON Lines: one line for each query, or with a `track_id`, for each object.
"""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from sate_gym.core.errors import DataError, SettingError
from sate_gym.metrics.temporal import temporal_nms
from sate_gym.svag.data.annotations import require_lengths
from sate_gym.svag.data.faults import Faults, RecordFault, warn_about, window_rows
from sate_gym.svag.data.mot import read_mot
from sate_gym.svag.data.rows import as_line, json_records, video_in
from sate_gym.svag.data.videos import video_key
from sate_gym.svag.records import Query, boxless_track, slug

Windows = dict[int | None, NDArray[np.float64]]
"""One query's rows of start, end and score: by track id, or under None for the query as a whole."""

TRACK_FILE = "predict.txt"
_MOST_SAMPLED = 256
_LEAST_EVIDENCE = 20


def join_outputs(
    queries: Sequence[Query],
    track_folders: Sequence[Path],
    window_files: Sequence[Path],
    nms: float | None = None,
    sampled_frames: int | None = None,
) -> list[Query]:
    """Each query with the tracks of its `<video_name>/<query>/predict.txt`, and their windows.

    A track gets the windows that have its id, or else those of the whole query. Windows whose id no track has, or that
    are the query's where there are no folders at all, go on tracks without boxes.
    """
    if sampled_frames is not None and sampled_frames < 0:
        raise SettingError(f"--sampled-frames takes the number of frames that the model saw, not {sampled_frames}.")
    files, windows = _track_files(queries, track_folders), read_windows(queries, window_files, sampled_frames)
    answers, unmatched = [], []
    for place, query in enumerate(queries):
        own = {key: rows if nms is None else temporal_nms(rows, nms) for key, rows in windows.get(place, {}).items()}
        shared = own.pop(None, np.empty((0, 3)))
        found = read_mot(files[place]) if place in files else ()
        tracks = [replace(track, windows=own.pop(track.track_id, shared)) for track in found]
        unmatched += [f"{query.label}, track {track_id}" for track_id in own if found]
        if not track_folders and len(shared):
            own[1 + max((key or 0 for key in own), default=0)] = shared
        tracks += [boxless_track(key, rows) for key, rows in own.items() if key is not None]
        answers.append(replace(query, tracks=tuple(tracks)))
    if track_folders:
        lacking = [query.label for place, query in enumerate(queries) if place not in files]
        warn_about(track_folders[0], f"queries without a {TRACK_FILE} are left unanswered", lacking)
        warn_about(track_folders[0], f"windows whose track_id is not in {TRACK_FILE} get no boxes", unmatched)
    else:
        lacking = [query.label for place, query in enumerate(queries) if place not in windows]
        warn_about(", ".join(map(str, window_files)), "queries without a line are left unanswered", lacking)
    return answers


def _track_files(queries: Sequence[Query], folders: Sequence[Path]) -> dict[int, Path]:
    by_words = defaultdict(list)
    for place, query in enumerate(queries):
        by_words[video_key(query.video_name), _bare_words(query.text)].append(place)
    files: dict[int, Path] = {}
    problems, passed_over = [], []
    for folder in folders:
        paths = sorted(
            Path(parent, name).absolute()
            for parent, _, names in os.walk(folder, followlinks=True)
            for name in names
            if name.lower() == TRACK_FILE
        )
        strays = []
        for path in paths:
            # A slash in a query's text makes its folder deeper.
            parts = path.parent.parts
            splits = [(video_key(parts[i]), "/".join(parts[i + 1 :])) for i in range(len(parts) - 1)]
            fits = [(place, text) for video, text in splits for place in by_words[video, _bare_words(text)]]
            places = [place for place, text in fits if slug(queries[place].text) == slug(text)]
            places = _in_named_dataset(places or [place for place, _ in fits], queries, path)
            if not places:
                strays.append(str(path))
            for place in places:
                if not files.setdefault(place, path).samefile(path):
                    problems.append(f"{queries[place].label}: has both {files[place]} and {path}")
        if len(strays) == len(paths):
            raise DataError(f"{folder}: has no <video_name>/<query>/{TRACK_FILE} for these queries. Check the path.")
        passed_over += strays
    if problems:
        raise DataError("Some queries have two track files. Give folders that hold one tracker run each.", problems)
    if folders:
        lacking = [query.label for place, query in enumerate(queries) if place not in files]
        _pass_over(folders[0], f"{TRACK_FILE} files", passed_over, lacking)
    return files


def _pass_over(origin: object, kind: str, strays: list[str], lacking: list[str]) -> None:
    """Answers that fit no query are harmless only if every query has its own."""
    if strays and lacking:
        raise DataError(
            f"{origin}: these {kind} fit no query, while queries such as {lacking[0]} have none, so they may be "
            "misnamed. Correct them, or remove them if they are for other queries.",
            strays,
        )
    warn_about(origin, f"{kind} that fit no query are passed over", strays)


class _Line(msgspec.Struct):
    qid: int
    pred_relevant_windows: Any
    query: str | None = None
    vid: str | int | None = None
    track_id: int | None = None

    def fits(self, query: Query) -> bool:
        """A `vid` may be the video's id or its name, with or without a time span after it."""
        video = None if self.vid is None else video_key(video_in(self.vid))
        same_video = video in (None, str(query.video_id)) or str(video).startswith(video_key(query.video_name))
        return same_video and (self.query is None or _bare_words(self.query) == _bare_words(query.text))


def read_windows(
    queries: Sequence[Query], paths: Sequence[Path], sampled_frames: int | None = None
) -> dict[int, Windows]:
    """The windows of each query that has a line, by its place in `queries`. An object may have several lines.

    They are taken as written, unless `sampled_frames` says that they count that many evenly spaced frames. 0
    vouches that they count the video's own.
    """
    by_id = defaultdict(list)
    for place, query in enumerate(queries):
        by_id[query.query_id].append(place)
    windows: dict[int, Windows] = {}
    strays: list[str] = []
    for path in paths:
        found = _read_file(path, queries, by_id, strays)
        if sampled_frames is None:
            _refuse_if_sampled(path, found, queries)
        elif sampled_frames:
            cure = "Windows in sampled frames need that, so add --video-info."
            require_lengths((queries[place] for place in found), "The annotations", cure)
            for place, own in found.items():
                own.update({key: _restored(own[key], sampled_frames, queries[place].video_length) for key in own})
        clashes = [queries[i].label for i, own in found.items() if _listed(windows.setdefault(i, own)) != _listed(own)]
        if clashes:
            raise DataError(f"{path}: has other windows than an earlier file does. Give each query once.", clashes)
    lacking = [query.label for place, query in enumerate(queries) if place not in windows]
    _pass_over(", ".join(map(str, paths)), "lines", strays, lacking)
    return windows


def _read_file(
    path: Path, queries: Sequence[Query], by_id: dict[int, list[int]], strays: list[str]
) -> dict[int, Windows]:
    found: defaultdict[int, dict[int | None, list[list[float]]]] = defaultdict(dict)
    faults = Faults(path)
    for name, record in json_records(path):
        with faults.at(name):
            line = as_line(record, _Line, '"qid" and "pred_relevant_windows"')
            places = _in_named_dataset([i for i in by_id.get(line.qid, ()) if line.fits(queries[i])], queries, path)
            if len(places) > 1:
                raise RecordFault(
                    f'qid {line.qid} is in several datasets. Add "query" or "vid" to the line, or the dataset\'s name '
                    "to the file's."
                )
            rows = [[*row, 1 / rank][:3] for rank, row in enumerate(window_rows(line.pred_relevant_windows), 1)]
            if not places:
                strays.append(f"{path.name}, {name}")
            elif line.track_id is not None:
                found[places[0]].setdefault(line.track_id, []).extend(rows)
            elif found[places[0]].setdefault(None, rows) != rows:
                raise RecordFault(
                    f'{queries[places[0]].label} already has other windows. Give each query once, or a "track_id".'
                )
    faults.report()
    if not found:
        raise DataError(f"{path}: has no windows for these queries. Check that it is of the same split.")
    return {
        place: {key: np.array(rows, np.float64).reshape(-1, 3) for key, rows in own.items()}
        for place, own in found.items()
    }


def _listed(windows: Windows) -> dict[int | None, list[list[float]]]:
    return {key: rows.tolist() for key, rows in windows.items()}


def _restored(windows: NDArray[np.float64], sampled_frames: int, video_length: int) -> NDArray[np.float64]:
    """Windows whose ends count the sampled frames from 0, in frames of the video, by the authors' own rule.

    Each end becomes the position, from 0, of that sampled frame. One past the last of them becomes the video's length.

    >>> _restored(np.array([[1.0, 2.0, 0.9], [2.0, 7.0, 0.5]]), 4, 100).tolist()
    [[33.0, 66.0, 0.9], [66.0, 100.0, 0.5]]
    """
    shown = np.append(np.linspace(0, video_length - 1, min(sampled_frames, video_length), dtype=int), video_length)
    return np.column_stack([shown[windows[:, :2].clip(0, len(shown) - 1).astype(int)], windows[:, 2]])


def _refuse_if_sampled(path: Path, found: dict[int, Windows], queries: Sequence[Query]) -> None:
    """A model that saw 32 frames answers with numbers up to 32, however long the video is."""
    ends = {i: max(rows[:, 1].max(initial=0) for rows in own.values()) for i, own in found.items()}
    latest = max(ends.values())
    spans = [queries[i].video_length or _last_true_frame(queries[i]) for i, end in ends.items() if end]
    if latest <= _MOST_SAMPLED and sum(span > 2 * latest for span in spans) >= _LEAST_EVIDENCE:
        raise DataError(
            f"{path}: no window ends after {latest:g}, though many videos are over twice as long. If the numbers count "
            "sampled frames, add --sampled-frames with how many the model saw, and if not, add --sampled-frames 0."
        )


def _last_true_frame(query: Query) -> float:
    return max((float(track.windows[:, 1].max(initial=0)) for track in query.tracks), default=0)


def _in_named_dataset(places: list[int], queries: Sequence[Query], path: Path) -> list[int]:
    """Of queries that all fit, those whose dataset is named nearest the end of the path."""
    for part in reversed(path.absolute().parts) if len(places) > 1 else ():
        if named := [place for place in places if queries[place].dataset.casefold() in part.casefold()]:
            return named
    return places


def _bare_words(text: str) -> str:
    """Text without the case and punctuation that file systems and scripts change."""
    return re.sub(r"[\W_]+", "", text.casefold())
