"""SVAG figures as plain text, which a terminal of any width and a pipe both show whole."""

from collections.abc import Sequence
from typing import Any

from sate_gym.core.tables import aligned, one_line
from sate_gym.metrics.strict import STRICT_FIGURES
from sate_gym.metrics.temporal import TEMPORAL_FIGURES
from sate_gym.svag.reports import BOX_FREE, BOX_FREE_HEADLINE, HEADLINE

MOST_GROUPS = 25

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


def reports_text(figures: dict[str, Any], box_free: bool = False) -> str:
    """The top-level report, if it has figures, and those under it. `box_free` adds such rows to the strict one."""
    reports = [figures, figures.get("strict"), figures.get("without_boxes")]
    return "\n\n".join(report_text(report, box_free) for report in reports if report and report["overall"])


def report_text(report: dict[str, Any], box_free: bool = False) -> str:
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
    if interval := report.get("intervals", {}).get("overall", {}).get(headline[0]):
        lines.append(f"{headline[0]}, 95% interval over videos: {interval[0]:.2f} to {interval[1]:.2f}")
    reason = f" {_LEFT_OUT[protocol]}" if report["left_out"] else ""
    lines.append(f"{protocol} left out {report['left_out']:,} of {report['queries']:,} queries{reason}.")
    for name, groups in report.get("by", {}).items():
        rows = [[f"by {name}", "queries", *headline]]
        for key, group in list(groups.items())[:MOST_GROUPS]:
            rows.append([key, f"{group['queries']:,}", *(f"{group[figure]:.2f}" for figure in headline)])
        lines += ["", *aligned(rows, left=1), *_more(groups)]
    return "\n".join(lines)


def statistics_text(statistics: dict[str, Any]) -> str:
    """What `query_statistics` gives, with a column per dataset."""
    columns = [statistics["overall"], *statistics["datasets"].values()]
    names = ["overall", *statistics["datasets"]]
    rows, tables = [["", *names]], []
    for name, value in columns[0].items():
        label = name.replace("_", " ")
        if not isinstance(value, dict):
            rows.append([label, *(_count(column[name]) for column in columns)])
            continue
        groups = [[key, *(_count(column[name].get(key, 0)) for column in columns)] for key in value]
        tables += ["", *aligned([[label, *names], *groups[:MOST_GROUPS]], left=1), *_more(value)]
    return "\n".join([*aligned(rows, left=1), *tables])


def _count(value: float | None) -> str:
    return "–" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"


def _more(groups: dict[str, Any]) -> list[str]:
    return [f"… and {len(groups) - MOST_GROUPS:,} smaller groups, which --json lists."] * (len(groups) > MOST_GROUPS)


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
