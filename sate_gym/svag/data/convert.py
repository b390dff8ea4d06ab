"""Turn the files that SVAG-Bench's authors publish into ground truth in the leaderboard's format.

Their rows name objects and windows. The boxes come from MOTChallenge text, or from OVIS's own annotation file.
"""

import glob
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from sate_gym.core.errors import DataError, SettingError, quoted
from sate_gym.core.files import as_utf8, check_replaceable, read_bytes, write_together
from sate_gym.svag.data.annotations import Annotations, add_lengths, distinct_queries, require_lengths, select_queries
from sate_gym.svag.data.faults import box_fault, warn_about
from sate_gym.svag.data.mot import read_mot
from sate_gym.svag.data.published import is_validation_video
from sate_gym.svag.data.query_files import json_chunks, starts_with
from sate_gym.svag.data.videos import video_key
from sate_gym.svag.records import Query, Track

FORMAT = 1
MAX_OVIS_BYTES = 2**31
_MARK = {"written_by": "sate-gym data svag"}
_NO_BOXES = "get no boxes, so training and the figures that need boxes leave them out"
_LAYOUTS = "Give a pattern such as 'MOT17/train/{video}/gt/gt.txt', a folder with such files, or OVIS's annotations."
_USUAL_PLACES = ("{video}/gt/gt.txt", "{video}/gt.txt", "{video}.txt")

Loader = Callable[[], Sequence[Track]]
"""Reads the true tracks of one video."""


def convert(
    annotations: Sequence[Path],
    out: Path,
    *,
    videos: Path | None = None,
    video_info: Sequence[Path] = (),
    boxes: Sequence[str] = (),
    datasets: Sequence[str] | None = None,
    video_names: Sequence[str] | None = None,
    skip_missing: bool = False,
    hold_out: float | None = None,
    seed: int = 0,
) -> dict[Path, list[Query]]:
    """Write the files that `sate-gym data svag` does, whose flags these arguments are. Returns what each holds."""
    if out.suffix.lower() != ".json":
        raise SettingError(f"--out must end in .json, unlike {out}.")
    if hold_out is not None and not 0 < hold_out < 1:
        raise SettingError(f"--hold-out takes a share of the videos between 0 and 1, such as 0.1, not {hold_out}.")
    paths = [out] if hold_out is None else [out.with_suffix(f".{split}{out.suffix}") for split in ("train", "val")]
    for path in paths:
        if path.resolve() in {given.resolve() for given in annotations}:
            raise SettingError(f"{path} is one of the inputs. Choose another --out.")
        check_replaceable(path, "a file of converted annotations", is_converted)
    files, origin = [Annotations.read(path) for path in annotations], ", ".join(map(str, annotations))
    wanted = select_queries(distinct_queries(files), datasets, video_names, origin)
    files = add_lengths(files, video_info, videos, wanted)
    queries = select_queries(distinct_queries(files), datasets, video_names, origin)
    queries = _with_known_lengths(queries, origin, skip_missing)
    if boxes:
        queries = _with_boxes(queries, boxes, skip_missing)
    if hold_out is None:
        declared = {file.split for file in files}
        parts = {declared.pop() if len(declared) == 1 else None: queries}
    else:
        parts = dict(zip(("train", "val"), split_by_video(queries, hold_out, seed), strict=True))
    contents = (
        json_chunks(part, {**_MARK, "format": FORMAT, **({"split": split} if split else {})}, truth=True)
        for split, part in parts.items()
    )
    write_together(dict(zip(paths, contents, strict=True)))
    return dict(zip(paths, parts.values(), strict=True))


def is_converted(path: Path) -> bool:
    """Whether `convert` wrote this file. A query without boxes is then one whose boxes are not known."""
    return starts_with(path, _MARK)


def split_by_video(queries: Sequence[Query], share: float, seed: int = 0) -> tuple[list[Query], list[Query]]:
    """Hold out a share of each dataset's videos, with all their queries. Returns the rest, then those.

    Most queries have a paraphrase about the same video, so a split by query would validate on what was trained on.
    A dataset with several videos gives at least one to each side. The order of the queries does not matter.
    """
    videos = defaultdict(set)
    for query in queries:
        videos[query.dataset].add(query.video_name)
    if validation := sorted(name for names in videos.values() for name in names if is_validation_video(name)):
        raise SettingError(
            f"--hold-out splits training data, but {validation[0]} is one of the benchmark's validation videos. "
            "Give only the training annotations."
        )
    held = set()
    for dataset, names in videos.items():
        order = sorted(names, key=lambda name: hashlib.sha256(ascii((seed, name)).encode()).digest())
        held |= {(dataset, name) for name in order[: min(max(1, round(share * len(names))), len(names) - 1)]}
    if not held:
        raise SettingError("--hold-out needs a dataset with at least two videos. Give more, or leave it out.")
    rest = [query for query in queries if (query.dataset, query.video_name) not in held]
    return rest, [query for query in queries if (query.dataset, query.video_name) in held]


def _with_known_lengths(queries: list[Query], origin: str, skip_missing: bool) -> list[Query]:
    if skip_missing and any(query.video_length for query in queries):
        return _without(queries, {q.video_name for q in queries if not q.video_length}, "whose lengths are not known")
    cure = "Give --videos with a folder that has them, or --video-info. --skip-missing leaves their queries out."
    require_lengths(queries, origin, cure)
    return queries


def _with_boxes(queries: list[Query], locations: Sequence[str], skip_missing: bool) -> list[Query]:
    loaders = find_boxes(locations, queries)
    if nameless := [q.label for q in queries if q.video_name in loaders and q.tracks and q.referents is None]:
        raise DataError(
            f"--boxes needs to know which objects a query is about, and the line for {nameless[0]} does not say. "
            "Convert the annotation rows, which have IDs."
        )
    queries = _cut_to_windows(queries, loaders)
    lacking = {query.video_name for query in queries} - loaders.keys() - {q.video_name for q in queries if q.has_boxes}
    if skip_missing:
        return _without(queries, lacking, "that have no file of boxes")
    what = f"the queries about {len(lacking):,} videos {_NO_BOXES}"
    warn_about("--boxes", what, sorted(lacking))
    return queries


def _without(queries: list[Query], videos: set[str], reason: str) -> list[Query]:
    warn_about("--skip-missing", f"left out the queries about {len(videos):,} videos {reason}", sorted(videos))
    return [query for query in queries if query.video_name not in videos]


def _cut_to_windows(queries: Sequence[Query], loaders: dict[str, Loader]) -> list[Query]:
    """Give each true track the boxes that the object with its id has inside its windows, as the authors do.

    Rows that MOTChallenge marks to be ignored count too, since the queries also name static people and vehicles. A
    query that names an unknown object gets no boxes at all, or a right answer would count as partly wrong.
    """
    by_video = defaultdict(list)
    for place, query in enumerate(queries):
        by_video[query.video_name].append(place)
    result, absent, problems = list(queries), [], []
    for name in (name for name in by_video if name in loaders):
        objects = {track.track_id: track for track in loaders[name]()}
        length = queries[by_video[name][0]].video_length
        if (last := max((int(t.frames[-1]) for t in objects.values() if len(t.frames)), default=0)) > length:
            problems.append(f"{name}: has {length:,} frames, but a box in frame {last:,}")
            continue
        for place in by_video[name]:
            query = queries[place]
            if unknown := [track.track_id for track in query.tracks if track.track_id not in objects]:
                absent.append(f"{query.label}, track {unknown[0]}")
            else:
                result[place] = replace(query, tracks=tuple(_inside(t, objects[t.track_id]) for t in query.tracks))
    if problems:
        raise DataError("The boxes do not fit the videos. Give the original ones, with frames from 1.", problems)
    warn_about("--boxes", f"{len(absent):,} queries name objects that are not in the files, and {_NO_BOXES}", absent)
    return result


def _inside(track: Track, whole: Track) -> Track:
    inside = np.zeros(len(whole.frames), np.bool_)
    for start, stop in whole.frames.searchsorted(track.windows[:, :2], side="right").tolist():
        inside[start:stop] = True
    return replace(track, frames=whole.frames[inside], boxes=whole.boxes[inside])


def find_boxes(locations: Iterable[str], queries: Sequence[Query]) -> dict[str, Loader]:
    """For each of the queries' videos that has them, what reads its true tracks. The first location to have it wins."""
    names = {video_key(query.video_name): query.video_name for query in queries}
    loaders: dict[str, Loader] = {}
    for location in locations:
        path = Path(location.replace("\\", "/")).expanduser()
        if "{video}" in str(path):
            found = _text_files([str(path)])
        elif path.is_dir():
            found = _text_files(str(path / place) for place in _USUAL_PLACES)
        elif path.suffix.lower() == ".json":
            found = _ovis_videos(path, names.keys())
        else:
            own = [key for key in map(video_key, reversed(path.absolute().with_suffix("").parts)) if key in names]
            if not own and len(names) > 1:
                raise SettingError(f"--boxes {location} does not say which video it is for. {_LAYOUTS}")
            found = dict.fromkeys(own[:1] or names, partial(read_mot, path))
        if not found.keys() & names.keys():
            raise DataError(
                f"{location}: has boxes for none of the videos, such as {queries[0].video_name}. {_LAYOUTS}"
            )
        loaders = {names[key]: loader for key, loader in found.items() if key in names} | loaders
    return loaders


def _text_files(patterns: Iterable[str]) -> dict[str, Loader]:
    """MOT17 has each video three times, once for each detector, and always with the same ground truth."""
    found: dict[str, Loader] = {}
    for pattern in patterns:
        parts = Path(pattern).parts
        place = next(place for place, part in enumerate(parts) if "{video}" in part)
        before, _, after = parts[place].partition("{video}")
        for match in sorted(glob.glob(glob.escape(pattern).replace("{video}", "*"))):  # noqa: PTH207 (may be absolute)
            name = Path(match).parts[place].removeprefix(before).removesuffix(after)
            found.setdefault(video_key(name), partial(read_mot, match))
    return found


class _OvisVideo(msgspec.Struct):
    id: int
    file_names: list[str]


class _OvisObject(msgspec.Struct):
    video_id: int
    bboxes: list[tuple[float, float, float, float] | None]


class _OvisFile(msgspec.Struct):
    """Masks make up nearly all of the file, and are skipped unread."""

    videos: list[_OvisVideo]
    annotations: list[_OvisObject] | None = None


def _ovis_videos(path: Path, wanted: Iterable[str]) -> dict[str, Loader]:
    """The authors numbered each training video's objects from 1, in the order of OVIS's annotations.

    That is `generate_gt_file` in `data_processing/getmetafiles.py` of their repository Shuaicong97/MA-MOT (4b6195e).
    """
    content = as_utf8(read_bytes(path, MAX_OVIS_BYTES), path)
    try:
        file = msgspec.json.decode(content, type=_OvisFile, strict=False)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path}: is not an OVIS annotation file ({error}). Give annotations_train.json.") from error
    if not file.annotations:
        raise DataError(f"{path}: has no annotations. OVIS publishes boxes only in annotations_train.json.")
    objects = defaultdict(list)
    for annotation in file.annotations:
        objects[annotation.video_id].append(annotation)
    folders = {
        video.id: video.file_names[0].replace("\\", "/").rpartition("/")[0] for video in file.videos if video.file_names
    }
    names = {video_key(folder): number for number, folder in folders.items()}
    if unmapped := [name for name in wanted if name in names and is_validation_video(name)]:
        raise DataError(
            f"{path}: cannot give boxes for validation videos such as {unmapped[0]}, since the authors matched their "
            "ids by a table that we do not have. Give MOTChallenge text that uses the rows' IDs."
        )
    return {name: partial(_ovis_tracks, path, name, objects[number]) for name, number in names.items()}


def _ovis_tracks(path: Path, name: str, objects: Sequence[_OvisObject]) -> list[Track]:
    tracks = []
    for number, annotation in enumerate(objects, 1):
        boxes = {frame: box for frame, box in enumerate(annotation.bboxes, 1) if box}
        tracks.append(track := Track.from_frames(number, list(boxes), list(boxes.values()), ()))
        if fault := box_fault(track.frames, track.boxes):
            raise DataError(f"{path}: video {quoted(name)}, object number {number}: {fault}")
    return tracks
