"""SVAG in a leaderboard: a table for each protocol."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sate_gym.metrics.intervals import Bounds
from sate_gym.metrics.strict import STRICT_FIGURES
from sate_gym.runs.leaderboard import Column, Figure, Item, Layout, Scoreboard
from sate_gym.runs.leaderboard.entries import Entry
from sate_gym.runs.leaderboard.scoreboard import STEPS, Metrics
from sate_gym.runs.leaderboard.table import difference_columns
from sate_gym.runs.run import Run
from sate_gym.svag.figures import HEADLINE
from sate_gym.svag.results import finished_episodes, run_figures

_STRICT, _OFFICIAL = "strict protocol", "official protocol"
_DETAILS = ("DetA", "AssA", "R1@0.3", "R1@0.5", "R5@0.5")


class SvagScoreboard(Scoreboard):
    """The official protocol pools queries, so only the strict one has intervals and paired differences."""

    def score(self, run: Run) -> Metrics:
        return run_figures(run)

    def entry(self, run: Run, path: Path) -> Entry:
        entry = super().entry(run, path)
        entry.metrics["total_samples"] = len(entry.items) or len(run)  # a row's n is what its figures are over
        return entry

    def items(self, run: Run) -> dict[int, Item]:
        return {
            episode.index: Item(
                (score.dataset, score.video_name), score.dataset, {name: 100 * score.strict[name] for name in HEADLINE}
            )
            for episode, _, score in finished_episodes(run)
            if score.strict
        }

    def bounds(self, settings: Mapping[str, Any]) -> dict[str, Bounds]:
        return dict.fromkeys(HEADLINE, (0.0, 100.0))

    def flags(self, run: Run) -> list[str]:
        return ["no episode has ground truth"] * (len(run) > 0 and not self.items(run))

    def layouts(self, results: Sequence[Metrics]) -> list[Layout]:
        datasets = list(dict.fromkeys(name for metrics in results for name in metrics["datasets"]))
        details = [Column(name, name, ".2f", "detail") for name in _DETAILS]
        for dataset in datasets if len(datasets) > 1 else ():
            details += [Column(f"{name}:{dataset}", f"{dataset} {name}", ".2f", "detail") for name in HEADLINE[1:]]
        strict = [Column(name, name, ".2f", with_interval=name == HEADLINE[0], by_group=True) for name in HEADLINE]
        official = [Column(name, name, ".3f") for name in HEADLINE]
        return [
            Layout([*strict, STEPS, *details, *difference_columns(strict)], "videos", _STRICT),
            Layout([*official, STEPS, *details], "", _OFFICIAL),
        ]

    def figures(self, metrics: Metrics, layout: Layout) -> dict[str, Figure]:
        report = metrics["strict"] if layout.variant == _STRICT else metrics
        figures = {} if metrics["avg_steps"] is None else {"avg_steps": Figure(metrics["avg_steps"])}
        if report and (overall := report["overall"]):
            intervals = report.get("intervals", {}).get("overall", {})
            figures |= {name: Figure(overall[name], intervals.get(name)) for name in STRICT_FIGURES if name in overall}
            for dataset, row in report["datasets"].items():
                figures |= {f"{name}:{dataset}": Figure(row[name]) for name in HEADLINE[1:]}
        return figures
