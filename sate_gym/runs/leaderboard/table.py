"""A leaderboard table: as numbers, and as grids of text that every format then only has to escape."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from sate_gym.metrics.intervals import Interval
from sate_gym.runs.figures import figure
from sate_gym.runs.results import GENERATED, NO_RULE, incomparable_text

Part = Literal["headline", "detail", "difference"]
DIFFERENCE = "difference:"
ALARM_SIGN = "(!)"

NAME = 1
"""The place of the column that names the rows."""


class Figure(NamedTuple):
    """One number in a table.

    Args:
        value: The number, unrounded and in the units of `metrics.json`.
        interval: Its 95% interval, if it has one.
    """

    value: float
    interval: Interval | None = None


class Column(NamedTuple):
    """One figure of every row.

    Args:
        key: Its key in `Row.figures`, and its heading in CSV.
        heading: Its heading for people.
        spec: A format such as `.2f`, or `%` for a fraction that is shown as a percentage.
        part: `headline` columns stand first, `detail` ones after them, and `difference` ones in a grid of their own.
        with_interval: Whether its interval is shown.
        best: Whether the highest figure is the best one, and is marked.
        meaning: What a shortened heading stands for.
        by_group: Whether it weighs tasks or datasets equally, rather than episodes.
        signed: Whether a positive figure gets a plus sign.
    """

    key: str
    heading: str
    spec: str
    part: Part = "headline"
    with_interval: bool = False
    best: bool = True
    meaning: str = ""
    by_group: bool = False
    signed: bool = False


def difference_columns(columns: Sequence[Column]) -> list[Column]:
    """The columns of paired differences in these figures."""
    changes: dict[str, Any] = {"part": "difference", "with_interval": True, "best": False, "signed": True}
    return [column._replace(key=DIFFERENCE + column.key, **changes) for column in columns]


@dataclass
class Row:
    """One result in a table, or the mean of several seeds.

    Attributes:
        name: The policy or the name that was given, with the settings that tell it from the other rows.
        rank: Its rank, from 1. None for a reference, an unfinished run, and in a table along a setting.
        rule: Its reply rule, or None if it had no replies to read.
        episodes: How many episodes each of its runs has. None for a reported row.
        figures: Its figures, by the keys of the table's columns.
        access: What its policy could see.
        reference: Whether it is there only for comparison, as a policy that reads the labels is.
        runs: How many runs it is the mean of.
        spreads: Each figure's standard deviation over those runs, if there are several.
        settings: Its policy's and environment's settings, and its seed or seeds.
        along: Its value of the setting that the table compares along.
        baseline: The row that its differences are taken against.
        flags: What a reader must know of it, in a few words each.
        alarm: Why its score may mean little, if many of its replies could not be used.
        comparable: Whether it compares with the benchmark's published figures. None if that is not recorded.
        incomparable_reasons: Why it does not.
        source: Where its figures were reported, if they were not measured here.
    """

    name: str
    rank: int | None
    rule: str | None
    episodes: int | None
    figures: dict[str, Figure]
    access: str = ""
    reference: bool = False
    runs: int = 1
    spreads: dict[str, float] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    along: str = ""
    baseline: str = ""
    flags: list[str] = field(default_factory=list)
    alarm: str = ""
    comparable: bool | None = None
    incomparable_reasons: list[str] = field(default_factory=list)
    source: str = ""


@dataclass
class Table:
    """Results that were obtained alike, as `build_tables` gives them.

    Attributes:
        title: The environment's id, and which of its tables this is.
        data: The data's name and fingerprint.
        generated: Whether the scenes are generated.
        access: What the ranked policies could see.
        rule: The reply rule, or None if no policy had replies to read.
        settings: The environment's settings that all rows share.
        partial: Why these results do not cover all the data. Empty if they do.
        resampled: What the intervals treat as independent. Empty if there are none.
        columns: The figures.
        rows: The results, in order.
        baseline: The row that differences are taken against, if it is the same for all.
        notes: Further footnotes.
        by: The setting that the table compares along, if any.
        warnings: Further cautions.
        caveats: Footnotes on rows that were obtained in a way of their own. Figures repeat them.
    """

    title: str
    data: str
    generated: bool
    access: str
    rule: str | None
    settings: str
    partial: list[str]
    resampled: str
    columns: list[Column]
    rows: list[Row]
    baseline: str = ""
    notes: list[str] = field(default_factory=list)
    by: str = ""
    warnings: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)

    @property
    def facts(self) -> str:
        """How the results were obtained, in a line."""
        rule = self.rule or NO_RULE
        return f"Data: {self.data}. Settings: {self.settings}. Access: {self.access}. Reply rule: {rule}."

    @property
    def cautions(self) -> list[str]:
        """What must stand above the figures."""
        partial = f"PARTIAL results, comparable only with each other: {'; '.join(self.partial)}."
        return [GENERATED] * self.generated + [partial] * bool(self.partial) + self.warnings + self.alarms

    @property
    def alarms(self) -> list[str]:
        """The cautions about rows whose replies could often not be used."""
        places = ((f"{row.name} at {row.along}" if self.by else row.name, row.alarm) for row in self.rows)
        return [f"{ALARM_SIGN} {place}: {alarm}" for place, alarm in places if alarm]

    @property
    def footnotes(self) -> list[str]:
        """What stands under the figures."""
        legend = _legend([column for column in self.columns if column.part != "detail" or not self.sources])
        notes = [f"{legend}."] * bool(legend)
        if any(row.access == "labels" for row in self.rows):
            notes.append("ref: a reference that reads the labels, and is not ranked.")
        if self.resampled:
            notes.append(f"Brackets hold 95% intervals over {self.resampled}.")
        if any(row.runs > 1 for row in self.rows):
            left_out = ", which the intervals leave out" * bool(self.resampled)
            notes.append(f"A row of several runs gives their mean, and ± their standard deviation{left_out}.")
        return notes + self.caveats + self.notes + self._standing()

    @property
    def sources(self) -> dict[str, str]:
        """The mark of the reported rows of each source."""
        sources = list(dict.fromkeys(row.source for row in self.rows if row.source))
        return {source: "reported" + f" {n}" * (len(sources) > 1) for n, source in enumerate(sources, 1)}

    def _standing(self) -> list[str]:
        """How each run stands to the published figures, and where reported rows come from."""
        runs, names = [row for row in self.rows if not row.source], dict[str, dict[str, None]]()
        for row in [] if self.generated else runs:
            if row.comparable is not None or self.sources:
                why = row.incomparable_reasons or ["it does not record how it differs from them"]
                said = "Comparable with the published figures." if row.comparable else incomparable_text(why)
                names.setdefault(said, {})[f"{row.name} at {row.along}" if self.by else row.name] = None
        everyone = len(names) == 1 and not self.sources and all(row.comparable is not None for row in runs)
        notes = [said if everyone else f"{', '.join(own)}: {said}" for said, own in names.items()]
        return notes + [f"[{mark}]: not run here, but taken from {source}." for source, mark in self.sources.items()]


class Cell(NamedTuple):
    """A label or a figure as text. The best figure of a column is `strong`."""

    text: str
    interval: str = ""
    strong: bool = False


class Grid(NamedTuple):
    """Each row starts with `labels` cells that name it; the rest are figures."""

    caption: str
    headings: list[str]
    rows: list[list[Cell]]
    labels: int


def figures_grid(table: Table, parts: Sequence[Part] = ("headline", "detail")) -> Grid | None:
    """The overall figure stands first, and the counts close the headline."""
    columns: list[tuple[str, list[Cell]]] = []
    rows = [row for row in table.rows if "headline" in parts or not row.source]
    for part in parts:
        columns += [_column(table, rows, column) for column in table.columns if column.part == part]
        if part == "headline":
            columns.append(("n", [Cell("–" if row.source else f"{row.episodes:,}") for row in rows]))
            if any(row.runs > 1 for row in rows):
                columns.append(("Runs", [Cell("–" if row.source else str(row.runs)) for row in rows]))
    legend = _legend([column for column in table.columns if column.part == "detail"])
    apart = "headline" not in parts and bool(table.sources)
    return _grid(("The runs in detail" + f" ({legend})" * bool(legend)) * apart, table, rows, columns)


def _legend(columns: Sequence[Column]) -> str:
    return "; ".join(f"{column.heading}: {column.meaning}" for column in columns if column.meaning)


def differences_grid(table: Table) -> Grid | None:
    """The rows that have a baseline, with their differences from it."""
    differences = [column for column in table.columns if column.part == "difference"]
    rows = [row for row in table.rows if any(column.key in row.figures for column in differences)]
    columns = [_column(table, rows, column) for column in differences]
    if not table.baseline:
        columns.append(("Against", [Cell(row.baseline.removeprefix(f"{row.name} at ")) for row in rows]))
    source = f" from {table.baseline}" * bool(table.baseline)
    return _grid(f"Paired differences{source} (* where the interval leaves out 0)", table, rows, columns)


def grids(table: Table) -> list[Grid]:
    """All of a table, for formats whose pages are wide enough. Reported rows have no details, so those stand apart."""
    parts: list[Sequence[Part]] = [["headline"], ["detail"]] if table.sources else [["headline", "detail"]]
    return [grid for grid in (*(figures_grid(table, own) for own in parts), differences_grid(table)) if grid]


def _grid(caption: str, table: Table, rows: Sequence[Row], columns: list[tuple[str, list[Cell]]]) -> Grid | None:
    if not rows or not columns:
        return None
    flags = [[*row.flags, table.sources[row.source]] if row.source else row.flags for row in rows]
    labels = [
        ("#", [Cell("ref" if row.reference else str(row.rank or "–")) for row in rows]),
        ("Model", [Cell(row.name + f" [{'; '.join(own)}]" * bool(own)) for row, own in zip(rows, flags, strict=True)]),
        *[(table.by, [Cell(row.along) for row in rows])] * bool(table.by),
    ]
    headings, cells = zip(*labels, *columns, strict=True)
    return Grid(caption, list(headings), [list(row) for row in zip(*cells, strict=True)], len(labels))


def _column(table: Table, rows: Sequence[Row], column: Column) -> tuple[str, list[Cell]]:
    values = [row.figures[column.key].value for row in rows if row.rank and column.key in row.figures]
    best = max(values) if column.best and len(set(values)) > 1 else None
    return column.heading, [_cell(row, column, best, column is table.columns[0]) for row in rows]


def _cell(row: Row, column: Column, best: float | None, first: bool) -> Cell:
    if (found := row.figures.get(column.key)) is None:
        return Cell("–")

    def number(value: float) -> str:
        text = repr(value) if row.source and column.spec != "%" else figure(value, column.spec)  # adds no digit
        if not float(text):
            return text.lstrip("-")
        return f"+{text}" if column.signed and value > 0 else text

    text, interval = number(found.value), ""
    if column.part == "headline" and column.key in row.spreads:
        text += f" ± {figure(row.spreads[column.key], column.spec)}"
    if column.with_interval and found.interval:
        low, high = found.interval
        interval = f"[{number(low)}, {number(high)}]" + "*" * (column.part == "difference" and (low > 0 or high < 0))
    alarm = f"{ALARM_SIGN} " * bool(first and row.alarm)
    return Cell(alarm + text, interval, bool(row.rank) and found.value == best)
