"""What a benchmark contributes to a report."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sate_gym.metrics.intervals import Interval
from sate_gym.runs.tables import figure, span


class Measure(NamedTuple):
    """A figure, drawn on an axis from 0 to `top`."""

    label: str
    value: float
    interval: Interval | None
    spec: str
    top: float = 1.0
    unit: str = ""

    @property
    def text(self) -> str:
        return figure(self.value, self.spec)

    @property
    def spread(self) -> str:
        return span(self.interval, self.spec) if self.interval else ""

    def along(self, value: float) -> str:
        return f"{100 * min(1.0, max(0.0, value / self.top)):.2f}%"


class Bars(NamedTuple):
    """One task's or dataset's row of the chart."""

    group: str
    episodes: int
    measures: list[Measure]


@dataclass
class Content:
    kind: str
    """`active`, `passive` or `svag`."""
    group_name: str
    resampled: str
    outcomes: dict[str, tuple[str, str]]
    """Each outcome's label and tone."""
    headline: list[Measure] = field(default_factory=list)
    further: list[Measure] = field(default_factory=list)
    chart: list[Bars] = field(default_factory=list)
    episodes: list[dict[str, Any]] = field(default_factory=list)
    """For the page's script. Each has `index`, `group`, `title`, `outcome`, `mark` and `turns`."""
