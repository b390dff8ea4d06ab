"""SVAG in a leaderboard: a table for each protocol, led by HOTA, with each method's gain over its controls."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sate_gym.metrics.intervals import Bounds
from sate_gym.metrics.strict import STRICT_FIGURES
from sate_gym.runs.leaderboard import Column, Figure, Item, Layout, Row, Scoreboard, Table
from sate_gym.runs.leaderboard.entries import Entry
from sate_gym.runs.leaderboard.scoreboard import STEPS, Metrics
from sate_gym.runs.leaderboard.table import difference_columns
from sate_gym.runs.results import settings_text
from sate_gym.runs.run import Run
from sate_gym.svag.controls import gain, official_hota, strict_hota
from sate_gym.svag.figures import HEADLINE
from sate_gym.svag.results import EARLIER_RULE, STRICT_RULE, finished_episodes, run_figures

_STRICT, _OFFICIAL = "strict protocol", "official protocol"
_DETAILS = ("DetA", "AssA", "R1@0.3", "R1@0.5", "R5@0.5")
_BY_DATASET = ("HOTA", "mIoU")
_SHUFFLED, _ALL = "shuffle_queries", "track:all"
_OVER_ALL, _OVER_SHUFFLED = (
    Column(f"HOTA over {name}", f"Over {name}", ".2f", with_interval=True, best=False, meaning=meaning, signed=True)
    for name, meaning in (("all", "HOTA less that of track:all"), ("shuffled", "HOTA less its own when shuffled"))
)
_ADVICE = {
    _OVER_ALL: "To see what choosing is worth, list one run of track:all with the same tracks.",
    _OVER_SHUFFLED: "To see what reading is worth, list each method's run with --set shuffle_queries=true.",
}
_GAINS = "Gains have 95% intervals over videos or, in a dataset of one video, over sets of paraphrases."


class SvagScoreboard(Scoreboard):
    """The official protocol pools queries, so only the strict one has paired differences between any two rows."""

    named_settings = (*Scoreboard.named_settings, _SHUFFLED)

    def score(self, run: Run) -> Metrics:
        return run_figures(run)

    def entry(self, run: Run, path: Path) -> Entry:
        entry = super().entry(run, path)
        entry.metrics["total_samples"] = len(entry.items) or len(run)  # a row's n is what its figures are over
        if entry.env_settings.get(_SHUFFLED):  # a control belongs in its method's table
            entry.env_settings = {name: value for name, value in entry.env_settings.items() if name != _SHUFFLED}
            entry.conditions = entry.conditions._replace(settings=settings_text(entry.env_settings))
            entry.method[_SHUFFLED] = True
        return entry

    def join(self, table: Table, rows: Mapping[Entry, Row], others: Sequence[Entry], chosen: Sequence[str]) -> None:
        """Give each method its gain over each control, if just one of the results is that."""
        strict = table.title.endswith(_STRICT)
        if not all(map(_by_current_rule, rows)):
            table.warnings += [EARLIER_RULE] * strict
            return
        methods = (entry for entry in rows if entry.items and entry.policy not in (_ALL, "oracle", "random"))
        for entry in (entry for entry in methods if _SHUFFLED not in entry.method):
            for column, controls in _controls(entry, others).items():
                if len(controls) == 1:
                    own, other = ([Run(run.path) for run in side.runs] for side in (entry, *controls))
                    rows[entry].figures[column.key] = gain(own, other, strict_hota if strict else official_hota)
                table.notes += {_GAINS if len(controls) == 1 else _ADVICE[column]} - set(table.notes)
        table.columns[1:1] = [column for column in _ADVICE if any(column.key in row.figures for row in rows.values())]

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
            details += [Column(f"{name}:{dataset}", f"{dataset} {name}", ".2f", "detail") for name in _BY_DATASET]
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
                figures |= {f"{name}:{dataset}": Figure(row[name]) for name in _BY_DATASET}
        return figures


def _by_current_rule(entry: Entry) -> bool:
    return STRICT_RULE.items() <= entry.env_settings.items()


def _controls(entry: Entry, others: Sequence[Entry]) -> dict[Column, list[Entry]]:
    """Of the results on the same queries: `track:all`, on the same tracks if it has any, and itself when shuffled."""
    alike = [one for one in others if one.conditions.questions == entry.conditions.questions and _by_current_rule(one)]

    def settings(one: Entry) -> dict[str, Any]:
        return {name: value for name, value in one.method.items() if name != "seed"}

    floors = [other for other in alike if other.policy == _ALL and _SHUFFLED not in other.method]
    if "tracks" in entry.method:
        floors = [other for other in floors if settings(other).items() <= entry.method.items()]
    wanted = entry.policy, entry.env_settings, settings(entry) | {_SHUFFLED: True}
    twins = [other for other in alike if (other.policy, other.env_settings, settings(other)) == wanted]
    return {_OVER_ALL: floors, _OVER_SHUFFLED: twins}
