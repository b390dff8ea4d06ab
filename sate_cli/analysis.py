"""The commands that look into runs: `explore`, `diff` and `figure`."""

import json
import shutil
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from sate_cli.options import AsJson, Command, tell
from sate_gym.core.errors import printable

if TYPE_CHECKING:
    from sate_gym.runs.records import EpisodeRecord

figure = Typer(no_args_is_help=True, help="Draw figures for a paper, as PDF, SVG or PNG.")

Results = Annotated[list[str], Argument(metavar="[NAME=]RUN...", help="Run folders or grids. NAME= names a series.")]
Out = Annotated[Path, Option(metavar="FILE", help="The figure: .pdf, .svg or .png.")]
Metric = Annotated[
    str | None,
    Option(metavar="NAME", help="A column of the leaderboard's CSV, such as avg_reward. By default its first."),
]


def explore(results: Results, as_json: AsJson = False) -> None:
    """Show how policies explore a ring.

    It gives the steps, revisits, direction, accuracy by steps, and confidence at stopping.
    """
    from sate_gym.core.tables import one_line
    from sate_gym.runs.figures import figure, span, with_unit
    from sate_gym.runs.leaderboard.scoreboard import named_paths
    from sate_gym.runs.run import Run
    from sate_gym.sate.results.benchmark import BY_STEPS_NOTE, EXPLORATION_FIGURES, exploration

    found = []
    for name, path in named_paths(results):
        standing = (run := Run(path)).standing()
        known = {key: standing[key] for key in ("data", "generated", "partial_reasons")}
        found.append({"run": str(path), "name": name or run.manifest.policy, **known, **exploration(run)})
    if as_json:
        print(json.dumps(found, indent=2))
        return
    for one in found:
        remarks = ["generated scenes"] * one["generated"] + [f"PARTIAL: {why}" for why in one["partial_reasons"]]
        print(one_line(f"{one['name']} in {one['run']}, on {'; '.join([one['data'], *remarks])}"), end="\n\n")
        columns = [("Steps", "avg_steps", ".2f"), *EXPLORATION_FIGURES]
        rows = [[with_unit(label, spec), figure(one[key], spec)] for label, key, spec in columns]
        _print_table([["Episodes", f"{one['episodes']:,}"], *rows], [0])
        rows = [
            [
                *(f"{row[key]:,}" for key in ("steps", "episodes")),
                *(figure(row["accuracy"], "%"), span(row["interval"], "%"), figure(row["confidence"], "%")),
            ]
            for row in one["by_steps"]
        ]
        _print_table([["Steps", "Episodes", "Accuracy %", "95% interval", "Confidence %"], *rows], [])
    print(BY_STEPS_NOTE)


def diff(
    first: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    second: Annotated[Path, Argument(metavar="OTHER_RUN", help="Another run of the same questions.")],
    paths: Annotated[bool, Option("--paths", help="Also list episodes that ended alike, by other actions.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV, with whole questions.")] = False,
) -> None:
    """List the episodes on which two runs differ."""
    from sate_gym.analysis.episodes import differing_episodes
    from sate_gym.core.tables import csv_text, one_line
    from sate_gym.runs.run import Run

    one, other = Run(first.expanduser()), Run(second.expanduser())
    found = differing_episodes(one, other, paths=paths)
    rows: list[list[Any]] = [
        ["index", "result", "first", "first_reward", "second", "second_reward", "answer", "task", "question"]
    ]
    for kind, own, its in found:
        facts = [own.outcome.get("answer", ""), own.outcome.get("task", own.outcome.get("dataset", ""))]
        facts.append(own.outcome.get("question", own.outcome.get("query", "")))
        rows.append(
            [own.index, kind, _actions(own), own.reward, _actions(its), its.reward, *map(one_line, map(str, facts))]
        )
    if as_csv:
        print(csv_text(rows, "\n"), end="")
        return
    if found:
        shown = [[f"{c:.3f}" if isinstance(c, float) else _shortened(str(c)) for c in row] for row in rows[1:]]
        headings = ["Index", "Result", "First", "Reward", "Second", "Reward", "Answer", "Task", "Question"]
        _print_table([headings, *shown], [1, 2, 4, 6, 7, 8])
    shared, counts = sum(episode.index in other for episode in one.episodes()), Counter(kind for kind, *_ in found)
    detail = f": {', '.join(f'{count:,} {kind}' for kind, count in sorted(counts.items()))}" * bool(found)
    what, hint = ("They", "") if paths else ("Their results", " --paths also lists those that differ only in actions.")
    print(f"{what} differ on {len(found):,} of the {shared:,} episodes that both have finished{detail}.{hint}")


@figure.command(cls=Command)
def steps(
    results: Results,
    out: Out,
    by: Annotated[
        list[str] | None, Option(metavar="SETTING", help="Join a policy's runs along this setting. Repeatable.")
    ] = None,
    metric: Metric = None,
) -> None:
    """Accuracy against the number of steps."""
    from sate_gym.analysis.figures import plot_steps

    plot_steps(results, out, by=by, metric=metric)
    tell(f"Wrote {out}.")


@figure.command(cls=Command)
def setting(
    results: Results,
    by: Annotated[str, Option(metavar="SETTING", help="The setting, such as max_turns.")],
    out: Out,
    metric: Metric = None,
) -> None:
    """Accuracy along a setting."""
    from sate_gym.analysis.figures import plot_setting

    plot_setting(results, by, out, metric=metric)
    tell(f"Wrote {out}.")


@figure.command(cls=Command)
def calibration(results: Results, out: Out) -> None:
    """Accuracy against the confidence that a model stated, or its probability."""
    from sate_gym.analysis.calibration import plot_calibration

    plot_calibration(results, out)
    tell(f"Wrote {out}.")


@figure.command(cls=Command)
def training(
    trainings: Annotated[list[str], Argument(metavar="[NAME=]DIR...", help="The --out folders of `sate-gym train`.")],
    out: Out,
    metric: Annotated[str, Option(metavar="NAME", help="reward, accuracy, steps or active_rate.")] = "reward",
) -> None:
    """Validation curves, with trainings that differ only in their seed as one."""
    from sate_gym.analysis.figures import plot_training

    plot_training(trainings, out, metric=metric)
    tell(f"Wrote {out}.")


def _actions(episode: "EpisodeRecord") -> str:
    """Actions that are single words or numbers in full, and others by their count."""
    actions = [turn.action for turn in episode.turns]
    if all(isinstance(action, str | int) for action in actions):
        return printable(" ".join({"LEFT": "←", "RIGHT": "→"}.get(str(action), str(action)) for action in actions))
    return f"{len(actions)} turn{'s' * (len(actions) != 1)}"


def _shortened(text: str) -> str:
    return text if len(text) <= 44 else f"{text[:43]}…"


def _print_table(rows: list[list[str]], left: list[int]) -> None:
    from sate_gym.core.tables import ruled

    print(*ruled(rows, left, 1, max(60, shutil.get_terminal_size((160, 24)).columns)), sep="\n", end="\n\n")
