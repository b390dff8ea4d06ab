"""The figures that any environment's log gives, and how figures are laid out for a terminal."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from sate_gym.core.errors import printable
from sate_gym.metrics.intervals import FRACTION, grouped_figures
from sate_gym.runs.run import Run

ONE_TASK = "All"


class FigureColumn(NamedTuple):
    """A figure's label, its keys overall and per task in `metrics.json`, and its format."""

    label: str
    key: str
    task_key: str
    spec: str


COLUMNS = (
    FigureColumn("Accuracy", "accuracy", "accuracy", "%"),
    FigureColumn("Steps", "avg_steps", "avg_steps", ".2f"),
    FigureColumn("Reward", "avg_reward", "reward", ".3f"),
)


def episode_figures(run: Run) -> dict[str, Any]:
    """`metrics.json`, under the keys that SATE uses for the same figures. Every episode weighs the same."""
    tasks, indices = [], []
    columns: dict[str, list[float]] = {"accuracy": [], "avg_steps": [], "reward": []}
    for episode in run.episodes():
        tasks.append(str(episode.outcome.get("task", ONE_TASK)))
        indices.append(episode.index)
        columns["avg_steps"].append(len(episode.turns))
        columns["reward"].append(episode.reward)
        if "correct" in episode.outcome:
            columns["accuracy"].append(bool(episode.outcome["correct"]))
    if len(columns["accuracy"]) < len(indices):
        del columns["accuracy"]
    overall = {column.key: (column.task_key, False) for column in COLUMNS if column.task_key in columns}
    figures = grouped_figures(tasks, indices, columns, overall, {"accuracy": FRACTION})
    figures["intervals"]["resampled"] = "episodes"
    hours = run.manifest.seconds / 3600
    return {"model": run.manifest.policy, **figures, "inference_time_hours": hours, **run.standing()}


def task_table(metrics: dict[str, Any], figures: Sequence[FigureColumn], tasks: Iterable[str]) -> RenderableType:
    """Figures per task and overall, with 95% intervals."""
    if not metrics["total_samples"]:
        return Text("No episode has finished.")
    columns = [column for column in figures if column.key in metrics]
    intervals = metrics["intervals"]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    table.add_column("Task", overflow="fold")
    for heading in ("n", *(with_unit(name, spec) for name, _, _, spec in columns)):
        table.add_column(heading, justify="right", no_wrap=True)
    for task in tasks:
        row = metrics["per_task"][task]
        table.add_row(plain(task), f"{row['num_samples']:,}", *(figure(row[key], spec) for _, _, key, spec in columns))
    table.add_section()
    overall = (figure(metrics[key], spec) for _, key, _, spec in columns)
    table.add_row("Overall", f"{metrics['total_samples']:,}", *overall, style="bold")
    spans = (span(intervals[key], spec) for _, key, _, spec in columns)
    table.add_row(f"95% interval over {intervals['resampled']}", "", *spans, style="dim")
    return table


def plain(text: object, style: str = "") -> Text:
    """Text from data or a model, which a terminal must never take as markup."""
    return Text(printable(str(text)), style)


def figure(value: float | None, spec: str) -> str:
    """A number for a table. The format `%` gives a percentage with one decimal."""
    return "–" if value is None else f"{100 * value:.1f}" if spec == "%" else format(value, spec)


def span(interval: tuple[float, float] | None, spec: str) -> str:
    """An interval in the format of its figure."""
    return "–" if interval is None else f"{figure(interval[0], spec)}–{figure(interval[1], spec)}"


def with_unit(name: str, spec: str) -> str:
    """A figure's heading."""
    return f"{name} %" if spec == "%" else name
