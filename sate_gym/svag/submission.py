"""Write the leaderboard's zip, and check for whatever crashes its scorer and can be seen without ground truth."""

import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from sate_gym.core.errors import DataError
from sate_gym.core.files import replacing
from sate_gym.metrics.official import DATASETS
from sate_gym.svag.data.decoding import MAX_FILE_BYTES, MEMBER
from sate_gym.svag.data.faults import RecordFault, box_fault, warn_about, window_rows
from sate_gym.svag.data.query_files import json_chunks, starts_with
from sate_gym.svag.records import Query, Track, slug

MAX_TRACK_ID = 99_999
"""The leaderboard's scorer allocates an array as long as the largest id."""
LOCAL_CURE = "To score it on this machine only, add --local (in Python, local=True)."
_MARK: dict[str, object] = {"written_by": "sate-gym submit"}
_PERMISSIONS = 0o644 << 16


def write_submission(
    path: Path | str, answers: Iterable[Query], *, local: bool = False, remarks: Sequence[str] = ()
) -> None:
    """Write predictions as the leaderboard takes them, whole or not at all.

    Args:
        path: The zip to write, or plain JSON if it ends in `.json`. A file that is there is replaced.
        answers: Every query of the split, answered or not, with its predicted `tracks`.
        local: Write a zip even if the leaderboard would not take its set of queries, to score it here. JSON is always
            for that.
        remarks: What its readers should know. A zip has them as its comment, with any reasons that it is only local.

    Raises:
        DataError: With every fault that would crash the leaderboard's scorer. Nothing is written.
    """
    path, answers = Path(path), list(answers)
    if problems := list(_problems(answers)):
        raise DataError(f"{path}: was not written, as the leaderboard's scorer would crash on these:", problems)
    as_json = path.suffix.lower() == ".json"
    unfit = [] if as_json else list(_unfit(answers))
    if unfit and not local:
        raise DataError(f"{path}: was not written, as the leaderboard would not score it. {LOCAL_CURE}", unfit)
    remarks = [*remarks, *unfit]
    bare = [
        f"{query.label}, track {track.track_id}"
        for query in answers
        for track in query.tracks
        if len(track.frames) and not len(track.windows)
    ]
    warn_about(path, "tracks without windows were given the frames of their boxes, as the leaderboard needs some", bare)
    formed = (replace(query, tracks=leaderboard_form(query.tracks)) for query in answers)
    with replacing(path) as scratch:
        if as_json:
            with scratch.open("wb") as file:
                size = sum(map(file.write, json_chunks(formed, _MARK | ({"remarks": remarks} if remarks else {}))))
        else:
            member = zipfile.ZipInfo(MEMBER)  # its fixed date makes the same answers give the same bytes
            member.compress_type, member.external_attr = zipfile.ZIP_DEFLATED, _PERMISSIONS
            with zipfile.ZipFile(scratch, "w") as archive, archive.open(member, "w", force_zip64=True) as stream:
                size = sum(map(stream.write, json_chunks(formed)))
                archive.comment = "\n".join(remarks).encode(errors="replace")[: 2**16 - 1]
    if size > MAX_FILE_BYTES:
        warn_about(path, "was written, but is more than `sate-gym score` reads", [f"{size / 2**30:.1f} GiB of JSON"])


def leaderboard_form(tracks: Sequence[Track]) -> tuple[Track, ...]:
    """Tracks as they are submitted: with small ids, and at least one window each, best first."""
    tracks = [track for track in tracks if len(track.frames) or len(track.windows)]
    keep_ids = all(0 <= track.track_id <= MAX_TRACK_ID for track in tracks)
    formed = []
    for number, track in enumerate(tracks, 1):
        windows = track.windows
        if not len(windows):
            windows = Track.from_frames(0, track.frames, track.boxes).windows
            windows[:, 2] = (windows[:, 1] - windows[:, 0]) / len(track.frames)
        windows = windows[np.argsort(-windows[:, 2], kind="stable")]
        formed.append(replace(track, track_id=track.track_id if keep_ids else number, windows=windows))
    return tuple(formed)


def is_our_submission(path: Path) -> bool:
    """Whether `write_submission` wrote this file. Ground truth has the same shape, so that proves nothing."""
    if starts_with(path, _MARK):
        return True
    with zipfile.ZipFile(path) as archive:
        members = [(member.filename, member.date_time, member.external_attr) for member in archive.infolist()]
    return members == [(MEMBER, zipfile.ZipInfo().date_time, _PERMISSIONS)]


def _problems(answers: Sequence[Query]) -> Iterator[str]:
    if not answers:
        yield "there are no queries. Give every query of the split, answered or not."
    for label, count in Counter(query.label for query in answers).items():
        if count > 1:
            yield f"{label}: is given {count} times. Give each query once."
    for query in answers:
        if not (query.dataset and query.text and query.video_name and query.video_length):
            yield f"{query.label}: lacks its dataset, text, video_name or video_length. Take them from the query list."
            continue
        ids = Counter(track.track_id for track in query.tracks)
        for track in query.tracks:
            if fault := _track_fault(track, query.video_length, ids[track.track_id]):
                yield f"{query.label}, track {track.track_id}: {fault}"


def _track_fault(track: Track, video_length: int, uses_of_id: int) -> str:
    if uses_of_id > 1:
        return "the track_id is repeated in this query. Give each track its own."
    if len(track.frames) != len(track.boxes) or (np.diff(track.frames) <= 0).any():
        return "needs one box for each of its frames, and the frames in rising order."
    if len(outside := track.frames[(track.frames < 1) | (track.frames > video_length)]):
        return f"has a box in frame {outside[0]:,}, but the video has the frames 1 to {video_length:,}. Remove it."
    try:
        window_rows(track.windows.tolist())
    except RecordFault as fault:
        return str(fault)
    return box_fault(track.frames, track.boxes)


def _unfit(answers: Sequence[Query]) -> Iterator[str]:
    names = list(dict.fromkeys(query.dataset for query in answers))
    if set(names) != set(DATASETS):
        yield f"the leaderboard takes exactly OVIS, MOT17 and MOT20, and this holds {', '.join(names)}."
    if empty := [name for name in names if not any(query.has_boxes for query in answers if query.dataset == name)]:
        yield (
            f"the leaderboard's scorer will crash on it: there is no box in {', '.join(empty)}, and it needs a match "
            "in every dataset. Answer queries there before you upload it."
        )
    texts = Counter((query.dataset, query.video_name, slug(query.text)) for query in answers)
    if alike := [query.label for query in answers if texts[query.dataset, query.video_name, slug(query.text)] > 1]:
        yield f"the leaderboard cannot tell apart queries with one video and text, such as {alike[0]}."
