"""Find the true boxes for annotation rows: in MOTChallenge text, or in OVIS's own annotation file."""

import glob
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from sate_gym.core.errors import DataError, SettingError, quoted
from sate_gym.core.files import as_utf8, read_bytes
from sate_gym.svag.locating import video_key
from sate_gym.svag.mot import read_mot
from sate_gym.svag.published import is_validation_video
from sate_gym.svag.reading import warn_about
from sate_gym.svag.records import Query, Track, box_fault

MAX_OVIS_BYTES = 2**31
_LAYOUTS = "Give a pattern such as 'MOT17/train/{video}/gt/gt.txt', a folder with such files, or OVIS's annotations."
_USUAL_PLACES = ("{video}/gt/gt.txt", "{video}/gt.txt", "{video}.txt")

Loader = Callable[[], Sequence[Track]]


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


def with_boxes(queries: Sequence[Query], loaders: dict[str, Loader]) -> list[Query]:
    """Give each true track the boxes that the object with its id has inside its windows, as the authors do.

    Rows that MOTChallenge marks to be ignored count too, since the queries also name static people and vehicles.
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
            absent += [f"{query.label}, track {t.track_id}" for t in query.tracks if t.track_id not in objects]
            tracks = (_inside(t, objects[t.track_id]) if t.track_id in objects else t for t in query.tracks)
            result[place] = replace(query, tracks=tuple(tracks))
    if problems:
        raise DataError("The boxes do not fit the videos. Give the original ones, with frames from 1.", problems)
    warn_about("--boxes", f"{len(absent):,} tracks get no boxes, as their ids are not in the files", absent)
    return result


def _inside(track: Track, whole: Track) -> Track:
    inside = np.zeros(len(whole.frames), np.bool_)
    for start, stop in whole.frames.searchsorted(track.windows[:, :2], side="right").tolist():
        inside[start:stop] = True
    return replace(track, frames=whole.frames[inside], boxes=whole.boxes[inside])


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


def _ovis_videos(path: Path, wanted: Iterable[str]) -> dict[str, Loader]:
    """The authors numbered each training video's objects from 1, in the order of OVIS's annotations.

    That is `generate_gt_file` in `data_processing/getmetafiles.py` of their repository Shuaicong97/MA-MOT (4b6195e).
    """
    try:
        file = msgspec.json.decode(as_utf8(read_bytes(path, MAX_OVIS_BYTES), path), type=_OvisFile, strict=False)
    except (ValueError, RecursionError) as error:
        if isinstance(error, DataError):
            raise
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
