"""Find each query's video under a folder, whatever the layout above it."""

import os
import re
import unicodedata
import warnings
from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from sate_gym.core.errors import DataError, SateGymWarning
from sate_gym.core.images import Pixels, Size
from sate_gym.core.video import SUFFIXES, FrameFolder, VideoFile, is_picture
from sate_gym.svag.records import Query

MAX_DEPTH = 6
MAX_FOLDERS = 100_000
USUAL_LENGTH = 1000
"""In an estimate, the frames of a missing video about which the annotations say nothing."""
_DETECTOR = re.compile(r"-(frcnn|dpm|sdp)$")


class BlankVideo:
    """Stands in for a video that is not there yet, in an estimate. Most of the benchmark's are of this size."""

    size, fps = (1920, 1080), 0.0

    def __init__(self, name: str, length: int) -> None:
        self.length = length
        self.key = self.fingerprint = f"blank {name}"

    def open(self) -> Self:
        return self

    def frame(self, number: int, size: Size) -> Pixels:
        return np.zeros((size[1], size[0], 3), np.uint8)

    def close(self) -> None:
        """Nothing is held open."""


Footage = FrameFolder | VideoFile


def videos_or_blanks(queries: Sequence[Query], root: Path) -> dict[tuple[str, str], Footage | BlankVideo]:
    """As `locate_videos`, with a blank for each that is missing. One of unknown length ends with its windows."""
    places = _search(root, {video_key(query.video_name) for query in queries})
    there = [query for query in queries if any(map(_has_frames, places[video_key(query.video_name)]))]
    found = locate_videos(there, root, skip_missing=False) if there else {}
    lengths: defaultdict[tuple[str, str], int] = defaultdict(int)
    for query in queries:
        if (key := (query.dataset, query.video_name)) not in found:
            ends = (int(end) for track in query.tracks for end in track.windows[:, 1])
            lengths[key] = max(lengths[key], query.video_length or max(ends, default=0))
    if lengths:
        message = f"{root}: lacks {len(lengths):,} of the videos, so the estimate takes them to be 1920×1080."
        warnings.warn(message, SateGymWarning, stacklevel=2)
    return {**found, **{key: BlankVideo(key[1], length or USUAL_LENGTH) for key, length in lengths.items()}}


def _has_frames(path: Path) -> bool:
    return path.is_file() or any(is_picture(file.name) for file in chain(path.glob("*"), path.glob("*/*")))


def locate_videos(queries: Sequence[Query], root: Path, skip_missing: bool) -> dict[tuple[str, str], Footage]:
    """The videos by dataset and name, each with as many frames as its queries say. Every fault is reported at once.

    A query whose `video_length` is 0 takes a video of any length.
    """
    if not root.is_dir():
        raise DataError(f"{root}: is not a folder. Give the folder that holds the videos, with --videos or videos=.")
    places = _search(root, {video_key(query.video_name) for query in queries})
    lengths: defaultdict[tuple[str, str], dict[int, Query]] = defaultdict(dict)
    for query in queries:
        lengths[query.dataset, query.video_name].setdefault(query.video_length, query)
    found, problems, missing = {}, [], []
    for (dataset, name), by_length in lengths.items():
        try:
            video = _choose(places[video_key(name)], root, dataset, next(iter(by_length)))
        except DataError as error:
            problems.append(str(error))
            continue
        if video is None:
            missing.append(
                f"{name}: has no folder of frames or video file (for {next(iter(by_length.values())).label})"
            )
            continue
        found[dataset, name] = video
        problems += [
            f"{video.path}: has {video.length:,} frames, but {query.label} gives {name} a video_length of {length:,}. "
            "Use the original video, with all its frames."
            for length, query in by_length.items()
            if length not in (0, video.length)
        ]
    if missing and not (skip_missing and found):
        raise DataError(
            f"{root}: lacks {len(missing):,} of the {len(lengths):,} videos. Give a folder that has them all somewhere "
            "under it (--videos), or leave their queries out (--skip-missing).",
            [*problems, *missing],
        )
    if problems:
        raise DataError(f"{root}: has videos that do not fit the annotations:", problems)
    return found


def video_key(name: str) -> str:
    """What a video's name and its place on disk have in common. MOT17's folders also name a detector."""
    name = unicodedata.normalize("NFC", name).strip().replace("\\", "/").rstrip("/").rpartition("/")[2].casefold()
    return _DETECTOR.sub("", name.rpartition(".")[0] if name.endswith(SUFFIXES) else name)


def _search(root: Path, names: set[str]) -> defaultdict[str, list[Path]]:
    """The folders and video files with these names, shallowest first. Links are followed, once each."""
    places, seen, waiting = defaultdict(list), set(), deque([(root, 0)])
    places[video_key(root.absolute().name)].append(root)
    while waiting:
        folder, depth = waiting.popleft()
        if (real := folder.resolve()) in seen:
            continue
        seen.add(real)
        if len(seen) > MAX_FOLDERS:
            raise DataError(f"{root}: has over {MAX_FOLDERS:,} folders. Give one nearer the videos, with --videos.")
        try:
            with os.scandir(folder) as listing:
                entries = [entry for entry in listing if entry.is_dir() or entry.name.lower().endswith(SUFFIXES)]
        except OSError:
            continue  # someone else's folder; if it held a video, that is reported as missing
        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.name.startswith(".") or entry.name == "__MACOSX":
                continue
            if (key := video_key(entry.name)) in names:
                places[key].append(Path(entry))
            if entry.is_dir() and depth < MAX_DEPTH:
                waiting.append((Path(entry), depth + 1))
    return places


def _choose(places: list[Path], root: Path, dataset: str, length: int) -> Footage | None:
    """The first that has the right length, or else any that has frames. One under the dataset's name comes first."""
    wrong = None
    for path in sorted(
        places, key=lambda path: dataset.casefold() not in str(path.parent.relative_to(root.parent)).casefold()
    ):
        video = FrameFolder(path) if path.is_dir() else VideoFile(path)
        if video.length and length in (0, video.length):
            return video
        wrong = wrong or (video if video.length else None)
    return wrong
