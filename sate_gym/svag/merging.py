"""Gather the answers of several SVAG runs for a submission, and the queries that none of them answered."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from sate_gym.core.errors import DataError, SateGymWarning
from sate_gym.runs.benchmark import benchmark_type
from sate_gym.runs.run import Run
from sate_gym.svag.benchmark import QUERIES, SvagBenchmark
from sate_gym.svag.data.annotations import read_annotation_files, same_query
from sate_gym.svag.data.faults import warn_about
from sate_gym.svag.records import Query
from sate_gym.svag.results import answers

Key = tuple[str, int]


def merge_runs(
    folders: Sequence[Path],
    query_files: Sequence[Path] = (),
    video_info: Sequence[Path] = (),
    videos: Path | None = None,
) -> list[Query]:
    """Every query that the runs or `query_files` list, each with its answer if a run has one.

    `video_info` and `videos` give the lengths of videos that no run opened, where the annotations lack them.
    """
    runs = [_open(folder) for folder in {folder.resolve(): folder for folder in folders}.values()]
    stored = [run.folder / QUERIES for run in runs if (run.folder / QUERIES).exists()]
    queries = {_key(query): query for query in list_queries([*stored, *query_files], video_info, videos)}
    answered: dict[Key, Path] = {}
    problems = []
    for run in runs:
        for answer in answers(run):
            key = _key(answer)
            if not same_query(queries.get(key, answer), answer):
                problems.append(f"{answer.label}: has another text or video in {run.folder}")
            elif answered.setdefault(key, run.folder) != run.folder and queries[key].tracks != answer.tracks:
                problems.append(f"{answer.label}: is answered differently in {answered[key]} and {run.folder}")
            queries[key] = answer
    if problems:
        raise DataError("These runs cannot be merged. Give runs of one split that answer different queries.", problems)
    unanswered = [query.label for key, query in queries.items() if key not in answered]
    what = f"{len(unanswered):,} of {len(queries):,} queries were not played, and get no tracks"
    warn_about(", ".join(str(run.folder) for run in runs), what, unanswered)
    return list(queries.values())


def list_queries(paths: Iterable[Path], video_info: Sequence[Path] = (), videos: Path | None = None) -> list[Query]:
    """The distinct queries of some annotation files. True tracks are dropped, so they cannot end up submitted."""
    return [replace(query, tracks=()) for query in read_annotation_files(paths, video_info, videos)]


def _open(folder: Path) -> Run:
    run = Run(folder)
    if benchmark_type(run.manifest.env) is not SvagBenchmark:
        raise DataError(
            f"{folder}: is a run of {run.manifest.env}. A submission is made from runs of SVAG-Grounding-v0."
        )
    if run.manifest.env_settings.get("shuffle_queries"):
        raise DataError(
            f"{folder}: is a blind control, which answered other sentences. Give a run without shuffle_queries."
        )
    remarks = {
        "its clips are generated, and are no part of the benchmark": run.manifest.data.generated,
        "its policy read the labels, so its answers are no fair entry": run.manifest.access == "labels",
        f"its {QUERIES} is gone, so give --queries to list the queries that it did not play": not (
            run.manifest.data.generated or (folder / QUERIES).exists()
        ),
    }
    for remark in (remark for remark, applies in remarks.items() if applies):
        warnings.warn(f"{folder}: {remark}.", SateGymWarning, stacklevel=2)
    return run


def _key(query: Query) -> Key:
    return query.dataset, query.query_id
