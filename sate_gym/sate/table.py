"""SATE's figures for a terminal."""

from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from sate_gym.runs.figures import COLUMNS, FigureColumn, figure, span, task_table, with_unit
from sate_gym.sate.records import in_task_order

SATE_FIGURES = (*COLUMNS, FigureColumn("Active rate", "active_rate", "active_rate", "%"))
SEARCH_FIGURES = (
    ("Stopped too early", "early_stop_rate", "%"),
    ("Wasted views", "avg_wasted_views", ".2f"),
    ("Regret against the oracle", "avg_regret", ".3f"),
)


def sate_table(metrics: dict[str, Any]) -> RenderableType:
    """Figures per task and overall, with 95% intervals."""
    lines = [
        Text(f"{with_unit(name, spec)}: {figure(metrics[key], spec)} ({span(metrics['intervals'][key], spec)})")
        for name, key, spec in SEARCH_FIGURES
        if key in metrics
    ]
    return Group(task_table(metrics, SATE_FIGURES, in_task_order(metrics["per_task"])), *lines)
