"""Read SVAG annotations in any of their formats, and complete them with the lengths of their videos."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from sate_gym.core.errors import DataError, SettingError, quoted
from sate_gym.svag.data.faults import OUTSIDE, warn_about
from sate_gym.svag.data.published import file_kind, is_validation_video
from sate_gym.svag.data.query_files import read_with_split
from sate_gym.svag.data.rows import read_lengths, read_lines, read_rows
from sate_gym.svag.data.videos import locate_videos, video_key
from sate_gym.svag.records import Query


@dataclass(frozen=True)
class Annotations:
    """The queries of one file. Where it does not give a video's length, their `video_length` is 0."""

    path: Path
    queries: list[Query]
    split: str | None = None
    """What the file declares itself to be."""
    durations: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        kind = file_kind(path)
        if kind == "video info":
            raise DataError(f"{path}: lists the lengths of videos, and no queries. Give it as --video-info.")
        if kind == "predicted lines":
            raise DataError(f"{path}: holds predicted windows. Give it to `score` as --submission, or as --windows.")
        if kind == "rows":
            return cls(path, read_rows(path))
        if kind == "lines":
            queries, durations = read_lines(path)
            return cls(path, queries, durations=durations)
        return cls(path, *read_with_split(path))

    def with_lengths(self, lengths: Mapping[str, int]) -> Self:
        """The same queries, with these lengths (by `video_key`) where they had none."""
        if not lengths:
            return self
        queries, problems, outside = [], {}, []
        for query in self.queries:
            name = query.video_name
            if length := lengths.get(video_key(name), 0):
                if query.video_length not in (0, length):
                    problems[name] = f"{name}: has {length:,} frames, but a video_length of {query.video_length:,}"
                if not 0 <= self.durations.get(name, length) - length <= 1:
                    problems[name] = f"{name}: has {length:,} frames, but a duration of {self.durations[name]:g}"
                if not query.video_length:
                    query = replace(query, video_length=length)
                    ends = [(track, track.frame_windows[:, :2]) for track in query.tracks]
                    outside += [f"{query.label}, track {t.track_id}" for t, e in ends if ((e < 1) | (e > length)).any()]
            queries.append(query)
        if problems:
            cure = "Use the original videos, with windows and durations in frames."
            raise DataError(f"{self.path}: does not fit the videos' lengths. {cure}", problems.values())
        warn_about(self.path, OUTSIDE, outside)
        return type(self)(self.path, queries, self.split, self.durations)

    def splits(self, queries: Iterable[Query]) -> frozenset[str]:
        """The splits of some of its queries. The benchmark's validation videos are known whatever the file says."""
        known = {is_validation_video(name) for name in {query.video_name for query in queries}}
        if True not in known:
            return frozenset([self.split] if self.split else [])
        return frozenset(["val", *([self.split or "train"] if False in known else [])])


def read_annotations(path: Path | str, video_info: Sequence[Path | str] = ()) -> list[Query]:
    """Read queries in the leaderboard's format, or from the rows or lines that the benchmark's authors publish.

    Args:
        path: An SVAG file, annotation rows as JSON or CSV, or QVHighlights-style JSON Lines.
        video_info: The authors' lists of videos, which give the lengths that rows and lines lack.

    Returns:
        The queries in the file's order. Those from rows and lines have tracks with windows but no boxes, and a
        `video_length` of 0 where it is not known.

    Raises:
        DataError: With every fault in the file.

    >>> _ = Path("rows.csv").write_text("Video,QID,Language Query,IDs,Start,End\\nMOT17-02,1,A man waves,7,14,23")
    >>> read_annotations("rows.csv")[0].tracks[0].frame_windows.tolist()
    [[14.0, 23.0, 1.0]]
    """
    return read_annotation_files([Path(path)], map(Path, video_info))


def read_annotation_files(paths: Iterable[Path], video_info: Iterable[Path], videos: Path | None = None) -> list[Query]:
    """The distinct queries of several files, with the lengths that video-info files and a folder of videos give."""
    return distinct_queries(add_lengths([Annotations.read(path) for path in paths], video_info, videos))


def add_lengths(
    files: Sequence[Annotations],
    video_info: Iterable[Path],
    videos: Path | None = None,
    wanted: Sequence[Query] | None = None,
) -> list[Annotations]:
    """The files with the lengths that video-info files give, and those of the `wanted` videos that are in a folder."""
    lengths = read_lengths(video_info)
    if videos is not None:
        queries = distinct_queries(files) if wanted is None else wanted
        queries = [replace(q, video_length=q.video_length or lengths.get(video_key(q.video_name), 0)) for q in queries]
        found = locate_videos(queries, videos.expanduser().resolve(), skip_missing=True)
        lengths |= {video_key(name): video.length for (_, name), video in found.items()}
    return [file.with_lengths(lengths) for file in files]


def distinct_queries(files: Iterable[Annotations]) -> list[Query]:
    """The distinct queries of several files. Of two copies, the one that says more is kept."""
    queries: dict[tuple[str, int], Query] = {}
    for file in files:
        clashes = []
        for query in file.queries:
            first = queries.setdefault(key := (query.dataset, query.query_id), query)
            if not same_query(first, query):
                clashes.append(query.label)
            fuller = max(first, query, key=lambda one: (one.has_boxes, one.referents or 0, len(one.tracks)))
            queries[key] = replace(fuller, video_length=first.video_length or query.video_length)
        if clashes:
            raise DataError(
                f"{file.path}: has other queries under ids that are already listed. Use one split only.", clashes
            )
    return [replace(query, index=index) for index, query in enumerate(queries.values())]


def same_query(one: Query, other: Query) -> bool:
    """Whether two records with one id have the same text and video, as far as they say."""
    lengths = {one.video_length, other.video_length} - {0}
    return (one.text, one.video_name) == (other.text, other.video_name) and len(lengths) < 2


def select_queries(
    queries: Sequence[Query], datasets: Sequence[str] | None, video_names: Sequence[str] | None, origin: object
) -> list[Query]:
    """The queries of these datasets and videos, in any letter case. None stands for all."""
    for what, names, field_name in (("dataset", datasets, "dataset"), ("video", video_names, "video_name")):
        if names is None:
            continue
        present = {video_key(name): name for name in dict.fromkeys(getattr(query, field_name) for query in queries)}
        if absent := [name for name in names if video_key(name) not in present]:
            choices = ", ".join(list(present.values())[:12]) + ", …" * (len(present) > 12)
            raise SettingError(f"{origin} has no {what} {quoted(absent[0])} to keep. Choose from: {choices}.")
        wanted = set(map(video_key, names))
        queries = [query for query in queries if video_key(getattr(query, field_name)) in wanted]
    return list(queries)


def filter_names(setting: str, names: str | Iterable[str] | None) -> list[str] | None:
    """A filter's names in the one form that is recorded, so that their order and case cannot make another run."""
    if names is None:
        return None
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not listed or not all(isinstance(name, str) for name in listed):
        raise SettingError(f"{setting} must be a name or a list of names, not {quoted(names)}.")
    return sorted({video_key(part) for name in listed for part in name.split(",")})


def require_lengths(queries: Iterable[Query], origin: object, cure: str) -> None:
    """Refuse queries whose videos' lengths are not known."""
    if unknown := list(dict.fromkeys(query.video_name for query in queries if not query.video_length)):
        more = f" and {len(unknown) - 3:,} more" if len(unknown) > 3 else ""
        raise DataError(f"{origin}: does not say how many frames there are in {', '.join(unknown[:3])}{more}. {cure}")


def converting_command(path: Path, videos: Path | None = None) -> str:
    """The command that adds lengths and boxes to one of the authors' files."""
    given = shlex.join(["sate-gym", "data", "svag", str(path), "--videos", str(videos or "VIDEOS")])
    return f"{given} --boxes 'BOXES/{{video}}/gt.txt' --out {shlex.quote(f'{path.stem}.converted.json')}"
