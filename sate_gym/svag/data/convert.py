"""Turn the files that SVAG-Bench's authors publish into ground truth in the leaderboard's format."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from sate_gym.core.errors import DataError, SettingError
from sate_gym.core.files import check_replaceable, replacing
from sate_gym.svag.annotations import Annotations, gathered, measured, require_lengths, selected
from sate_gym.svag.data.boxes import find_boxes, with_boxes
from sate_gym.svag.published import is_validation_video
from sate_gym.svag.reading import warn_about
from sate_gym.svag.records import Query
from sate_gym.svag.writing import json_chunks, json_start

_MARK = {"written_by": "sate-gym data svag"}
FORMAT = 1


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
        check_replaceable(path, "a file of converted annotations", _is_converted)
    files = [Annotations.read(path) for path in annotations]
    queries = selected(gathered(files), datasets, video_names, ", ".join(map(str, annotations)))
    queries = _measured(files, queries, videos, video_info, skip_missing)
    if boxes:
        queries = _boxed(queries, boxes, skip_missing)
    if hold_out is None:
        declared = {file.split for file in files}
        parts = {declared.pop() if len(declared) == 1 else None: queries}
    else:
        parts = dict(zip(("train", "val"), split_by_video(queries, hold_out, seed), strict=True))
    for path, (split, part) in zip(paths, parts.items(), strict=True):
        about = {**_MARK, "format": FORMAT, **({"split": split} if split else {})}
        with replacing(path) as scratch, scratch.open("wb") as file:
            file.writelines(json_chunks(part, about, truth=True))
    return dict(zip(paths, parts.values(), strict=True))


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


def _measured(
    files: Sequence[Annotations], wanted: list[Query], videos: Path | None, video_info: Sequence[Path], skip: bool
) -> list[Query]:
    keys = {(query.dataset, query.query_id) for query in wanted}
    queries = [q for q in gathered(measured(files, video_info, videos, wanted)) if (q.dataset, q.query_id) in keys]
    if skip and any(query.video_length for query in queries):
        return _without(queries, {q.video_name for q in queries if not q.video_length}, "whose lengths are not known")
    cure = "Give --videos with a folder that has them, or --video-info. --skip-missing leaves their queries out."
    require_lengths(queries, ", ".join(str(file.path) for file in files), cure)
    return queries


def _boxed(queries: list[Query], locations: Sequence[str], skip_missing: bool) -> list[Query]:
    loaders = find_boxes(locations, queries)
    if nameless := [q.label for q in queries if q.video_name in loaders and q.tracks and q.referents is None]:
        raise DataError(
            f"--boxes needs to know which objects a query is about, and the line for {nameless[0]} does not say. "
            "Convert the annotation rows, which have IDs."
        )
    queries = with_boxes(queries, loaders)
    lacking = {query.video_name for query in queries} - loaders.keys() - {q.video_name for q in queries if q.has_boxes}
    if skip_missing:
        return _without(queries, lacking, "that have no file of boxes")
    what = (
        f"the queries about {len(lacking):,} videos get no boxes, so training passes over them and `official` counts "
        "every answer to them as wrong (--skip-missing leaves them out)"
    )
    warn_about("--boxes", what, sorted(lacking))
    return queries


def _without(queries: list[Query], videos: set[str], reason: str) -> list[Query]:
    warn_about("--skip-missing", f"left out the queries about {len(videos):,} videos {reason}", sorted(videos))
    return [query for query in queries if query.video_name not in videos]


def _is_converted(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(start := json_start(_MARK))) == start
