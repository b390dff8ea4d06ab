"""Gather the answers of several SVAG runs for a submission, and the queries that none of them answered."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from sate_gym.core.errors import DataError
from sate_gym.runs.benchmark import benchmark_type
from sate_gym.runs.run import Run
from sate_gym.svag.benchmark import QUERIES, SvagBenchmark
from sate_gym.svag.data.annotations import read_annotation_files, same_query
from sate_gym.svag.records import Query
from sate_gym.svag.results import answers
from sate_gym.svag.submission import LOCAL_CURE

Key = tuple[str, int]
_NOT_LISTED = "The runs have queries that --queries does not list. Give the runs and all the queries of one split."


def merge_runs(
    folders: Sequence[Path],
    query_files: Sequence[Path] = (),
    video_info: Sequence[Path] = (),
    videos: Path | None = None,
    *,
    local: bool = False,
    allow_unplayed: bool = False,
) -> tuple[list[Query], list[str]]:
    """Every query that the runs or `query_files` list, each with its answer if a run has one; and what was allowed.

    `video_info` and `videos` give the lengths of videos that no run opened, where the annotations lack them.
    `local` allows runs that are no fair entry, and `allow_unplayed` queries that no run played.
    """
    runs = [_open(folder) for folder in {folder.resolve(): folder for folder in folders}.values()]
    remarks = [f"{run.folder.name}: {remark}" for run in runs for remark in _unfair(run)]
    if remarks and not local:
        raise DataError(f"These runs are no entry for the leaderboard. {LOCAL_CURE}", remarks)
    listless = [run for run in runs if not (run.manifest.data.generated or (run.folder / QUERIES).exists())]
    if listless and not query_files:
        raise DataError(f"{listless[0].folder}: its {QUERIES} is gone, so give --queries to list all the queries.")
    stored = [run.folder / QUERIES for run in runs if (run.folder / QUERIES).exists()]
    queries = {_key(query): query for query in list_queries([*stored, *query_files], video_info, videos)}
    listed = {_key(query) for query in list_queries(query_files)}
    if strays := [query.label for key, query in queries.items() if listed and key not in listed]:
        raise DataError(_NOT_LISTED, strays)
    answered: dict[Key, Path] = {}
    problems = []
    for run in runs:
        for answer in answers(run):
            key = _key(answer)
            if listed and key not in listed:
                raise DataError(_NOT_LISTED, [answer.label])
            if not same_query(queries.get(key, answer), answer):
                problems.append(f"{answer.label}: has another text or video in {run.folder}")
            elif answered.setdefault(key, run.folder) != run.folder and queries[key].tracks != answer.tracks:
                problems.append(f"{answer.label}: is answered differently in {answered[key]} and {run.folder}")
            queries[key] = answer
    if problems:
        raise DataError("These runs cannot be merged. Give runs of one split that answer different queries.", problems)
    if unplayed := [query.label for key, query in queries.items() if key not in answered]:
        remarks.append(f"{len(unplayed):,} of {len(queries):,} queries were not played, and get no tracks")
        if not allow_unplayed:
            raise DataError(f"{remarks[-1]}. Finish the runs, or add --allow-unplayed.", unplayed)
    return list(queries.values()), remarks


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
    return run


def _unfair(run: Run) -> list[str]:
    remarks = {
        "its clips are generated, and are no part of the benchmark": run.manifest.data.generated,
        "its policy read the labels, so its answers are no fair entry": run.manifest.access == "labels",
    }
    return [remark for remark, applies in remarks.items() if applies]


def _key(query: Query) -> Key:
    return query.dataset, query.query_id
