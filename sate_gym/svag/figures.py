"""Gather the scores of queries into the figures of datasets, groups and the whole, and lay them out as text."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sate_gym.core.tables import aligned, one_line
from sate_gym.metrics import official, strict
from sate_gym.metrics.intervals import ResampledMeans, codes
from sate_gym.metrics.official import OfficialQuery
from sate_gym.metrics.strict import STRICT_FIGURES
from sate_gym.metrics.temporal import TEMPORAL_FIGURES
from sate_gym.svag.records import Query, Track
from sate_gym.svag.statistics import MOST_GROUPS, Groupings, grouped, more_groups

PROTOCOLS = ("official", "strict")
BOX_FREE = "box-free"
HEADLINE = ("HOTA", "m-HIoU", "mIoU")
BOX_FREE_HEADLINE = ("mIoU", "R1@0.5", "mAP")
Figures = dict[str, float]

_TITLES = {
    "official": "official: what the leaderboard would show",
    "strict": "strict: every query counts",
    BOX_FREE: "box-free: windows alone, as in the paper's temporal tables. These are not the leaderboard's figures",
}
_LEFT_OUT = {
    "official": "from the temporal figures, since no predicted track was chosen for them",
    "strict": "since they have no true box",
    BOX_FREE: "since they have no true window",
}


@dataclass(frozen=True)
class QueryScore:
    """How one query was answered, from 0 to 1. A protocol that was not asked for, or cannot score it, has None."""

    dataset: str
    query_id: int
    video_name: str
    text: str
    official: OfficialQuery | None = None
    strict: Figures | None = None
    box_free: Figures | None = None
    referents: int | None = None

    @classmethod
    def of(cls, query: Query, answer: Sequence[Track], protocols: Iterable[str] = PROTOCOLS) -> Self:
        figures = strict.score_query(query.tracks, answer) if "strict" in protocols else None
        has_windows = bool(figures) or (BOX_FREE in protocols and query.has_windows)
        return cls(
            query.dataset,
            query.query_id,
            query.video_name,
            query.text,
            official.score_query(query.tracks, answer) if "official" in protocols else None,
            figures,
            strict.score_without_boxes(query.tracks, answer) if has_windows else None,
            query.referents,
        )


def official_report(scores: Sequence[QueryScore], per_query: bool = False, by: Groupings = None) -> dict[str, Any]:
    """The leaderboard's figures. `left_out` counts the queries that its temporal means pass over."""
    groups = _by_dataset(scores)
    datasets = {name: _pooled(rows) for name, rows in groups.items()}
    kept = {name: sum(bool(row.official and row.official.temporal) for row in rows) for name, rows in groups.items()}
    report = {
        "overall": official.overall_figures(datasets),
        "datasets": datasets,
        "protocol": "official",
        **_counts(scores, kept),
        **_breakdown(scores, by, _pooled_with_headline),
    }
    if per_query:
        report["per_query"] = [_row(score, _official_figures(score)) for score in scores]
    return report


def strict_report(scores: Sequence[QueryScore], per_query: bool = False, by: Groupings = None) -> dict[str, Any]:
    """Unrounded means, with 95% intervals over videos. `left_out` counts the queries without a true box."""
    groups = _by_dataset(score for score in scores if score.strict)
    return {
        **_mean_report("strict", scores, lambda score: score.strict or {}, HEADLINE, per_query, by),
        "box_free": _means({name: [row.box_free or {} for row in rows] for name, rows in groups.items()}),
    }


def box_free_report(scores: Sequence[QueryScore], per_query: bool = False, by: Groupings = None) -> dict[str, Any]:
    """The same for the windows alone. `left_out` counts the queries without a true window."""
    return _mean_report(BOX_FREE, scores, lambda score: score.box_free or {}, BOX_FREE_HEADLINE, per_query, by)


REPORTS = {"official": official_report, "strict": strict_report, BOX_FREE: box_free_report}


def _mean_report(
    protocol: str,
    scores: Sequence[QueryScore],
    figures: Callable[[QueryScore], Figures],
    headline: Sequence[str],
    per_query: bool,
    by: Groupings,
) -> dict[str, Any]:
    scored = [score for score in scores if figures(score)]
    groups = _by_dataset(scored)
    report = {
        **_means({name: list(map(figures, rows)) for name, rows in groups.items()}),
        "protocol": protocol,
        **_counts(scores, {name: len(rows) for name, rows in groups.items()}),
        "intervals": _intervals(scored, figures, headline),
        **_breakdown(scored, by, lambda rows: _mean(list(map(figures, rows)), scale=100)),
    }
    if per_query:
        report["per_query"] = [_row(score, figures(score)) for score in scores]
    return report


def _breakdown(
    scores: Sequence[QueryScore], by: Groupings, figures: Callable[[list[QueryScore]], Figures]
) -> dict[str, Any]:
    """A group's own figures take its queries as one dataset, since few groups are found in all of them."""

    def summary(rows: list[QueryScore]) -> dict[str, Any]:
        return {"queries": len(rows), **figures(rows)}

    tables = {
        name: {
            key: {**summary(rows), "datasets": {dataset: summary(own) for dataset, own in _by_dataset(rows).items()}}
            for key, rows in grouped(scores, grouping).items()
        }
        for name, grouping in (by or {}).items()
    }
    return {"by": tables} if tables else {}


def _pooled(scores: Iterable[QueryScore]) -> Figures:
    return official.dataset_figures([score.official for score in scores if score.official])


def _pooled_with_headline(scores: Iterable[QueryScore]) -> Figures:
    figures = _pooled(scores)
    return {"m-HIoU": round((figures["HOTA"] + figures["mIoU"]) / 2, 3), **figures}


def _by_dataset(scores: Iterable[QueryScore]) -> dict[str, list[QueryScore]]:
    groups = defaultdict(list)
    for score in scores:
        groups[score.dataset].append(score)
    return groups


def _counts(scores: Sequence[QueryScore], kept: dict[str, int]) -> dict[str, Any]:
    counts = {
        name: {"queries": len(rows), "left_out": len(rows) - kept.get(name, 0)}
        for name, rows in _by_dataset(scores).items()
    }
    return {"queries": len(scores), "left_out": len(scores) - sum(kept.values()), "counts": counts}


def _means(groups: dict[str, list[Figures]]) -> dict[str, Any]:
    datasets = {name: _mean(rows, scale=100) for name, rows in groups.items()}
    return {"overall": _mean(list(datasets.values()), scale=1), "datasets": datasets}


def _mean(rows: list[Figures], scale: int) -> Figures:
    return {name: scale * math.fsum(row[name] for row in rows) / len(rows) for name in rows[0]}


def _intervals(
    scored: Sequence[QueryScore], figures: Callable[[QueryScore], Figures], names: Sequence[str]
) -> dict[str, Any]:
    values = 100 * np.array([[figures(score)[name] for name in names] for score in scored])
    groups = codes(score.dataset for score in scored)
    videos = codes((score.dataset, score.video_name) for score in scored)
    means = ResampledMeans(values, videos, groups, [(0.0, 100.0)] * len(names))
    return {
        "overall": {name: means.over_groups(figure) for figure, name in enumerate(names)},
        "datasets": {
            dataset: {name: means.in_group(group, figure) for figure, name in enumerate(names)}
            for dataset, group in dict(zip((score.dataset for score in scored), groups.tolist(), strict=True)).items()
        },
    }


def _official_figures(score: QueryScore) -> Figures:
    if not score.official:
        return {}
    return {
        **score.official.counts.figures(),
        **dict(zip(TEMPORAL_FIGURES, score.official.temporal or (), strict=False)),
    }


def _row(score: QueryScore, figures: Figures) -> dict[str, Any]:
    names = {"dataset": score.dataset, "query_id": score.query_id, "video_name": score.video_name, "query": score.text}
    return {**names, "left_out": "mIoU" not in figures, **{name: 100 * value for name, value in figures.items()}}


def reports_text(figures: dict[str, Any], box_free: bool = False) -> str:
    """The top-level report, if it has figures, and those under it. `box_free` adds such rows to the strict one."""
    reports = [figures, figures.get("strict"), figures.get("without_boxes")]
    return "\n\n".join(_report_text(report, box_free) for report in reports if report and report["overall"])


def _report_text(report: dict[str, Any], box_free: bool = False) -> str:
    """One protocol's report: a row per figure, a column per dataset, and any rows per query before them."""
    protocol = report["protocol"]
    headline = BOX_FREE_HEADLINE if protocol == BOX_FREE else HEADLINE
    names = TEMPORAL_FIGURES if protocol == BOX_FREE else dict.fromkeys([*HEADLINE, *STRICT_FIGURES])
    columns = [report["overall"], *report["datasets"].values()]
    # The leaderboard's figures are already rounded, and are shown digit for digit.
    form = "{}" if protocol == "official" else "{:.3f}"
    rows = [["", "overall", *report["datasets"]]]
    rows += [[name, *(form.format(column[name]) if name in column else "–" for column in columns)] for name in names]
    free = report.get("box_free")
    if free and (box_free or (free["overall"]["mIoU"] and not report["overall"]["HOTA"])):  # windows without boxes
        columns = [free["overall"], *free["datasets"].values()]
        rows += [[f"box-free {name}", *(form.format(column[name]) for column in columns)] for name in columns[0]]
    lines = [_TITLES[protocol], *_per_query(report.get("per_query", ()), headline), *aligned(rows, left=1)]
    for name in headline[: 1 if protocol == BOX_FREE else 2]:
        if interval := report.get("intervals", {}).get("overall", {}).get(name):
            lines.append(f"{name}, 95% interval over videos: {interval[0]:.2f} to {interval[1]:.2f}")
    reason = f" {_LEFT_OUT[protocol]}" if report["left_out"] else ""
    lines.append(f"{protocol} left out {report['left_out']:,} of {report['queries']:,} queries{reason}.")
    for name, groups in report.get("by", {}).items():
        rows = [[f"by {name}", "queries", *headline]]
        for key, group in list(groups.items())[:MOST_GROUPS]:
            rows.append([key, f"{group['queries']:,}", *(f"{group[figure]:.2f}" for figure in headline)])
        lines += ["", *aligned(rows, left=1), *more_groups(groups)]
    return "\n".join(lines)


def _per_query(queries: Sequence[dict[str, Any]], headline: Sequence[str]) -> list[str]:
    if not queries:
        return []
    names = [name for name in headline if name != "m-HIoU" or any(name in query for query in queries)]
    rows = [["dataset", "video", "id", *names]]
    for query in queries:
        figures = (f"{query[name]:.2f}" if name in query else "left out" for name in names)
        rows.append([query["dataset"], query["video_name"], str(query["query_id"]), *figures])
    texts = ["query", *(query["query"] for query in queries)]
    return [*(f"{line}  {one_line(text)}" for line, text in zip(aligned(rows, left=2), texts, strict=True)), ""]
