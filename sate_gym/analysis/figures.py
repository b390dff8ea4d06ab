"""A leaderboard's table as a figure."""

import os
from collections.abc import Sequence
from typing import Any

from sate_gym.analysis.sheets import Sheet, drawing
from sate_gym.analysis.tidy import Results
from sate_gym.core.errors import SettingError, quoted
from sate_gym.core.tables import one_line
from sate_gym.runs.leaderboard import Column, Row, Table, build_tables, read_entries
from sate_gym.runs.leaderboard.naming import NOT_SET

_AXES = {"accuracy": "Accuracy", "avg_steps": "Steps", "avg_reward": "Reward", "active_rate": "Active rate"}
_APART = 2.5


def plot_steps(
    results: Results, out: str | os.PathLike[str] | None = None, *, by: str | None = None, metric: str | None = None
) -> Any:
    """Draw each result's accuracy against its mean number of steps, with 95% intervals.

    Args:
        results: What `sate-gym leaderboard` takes. They must make one table.
        out: A PDF, SVG or PNG file to write.
        by: A setting, such as `fixed_views`. A policy's runs along it are joined by a line.
        metric: Another figure than the table's first, by its heading in the leaderboard's CSV, such as `avg_reward`.

    Returns:
        The matplotlib figure.
    """
    table = _table(results, by)
    steps, column = _column(table, "avg_steps"), _column(table, metric)
    with drawing(out) as sheet:
        for rows in _series(table, column):
            along, free = ([row for row in rows if (row.along == NOT_SET) == lacks] for lacks in (False, True))
            for own, remark in ((along, ""), (free, f", without {table.by}" * bool(along))):
                if own:
                    across = [row.figures[steps.key].value for row in own]
                    _draw(sheet, own, across, column, remark)
                    _mark_values(sheet, own if by and own is along else [], across, column)
        sheet.notes += [f"Labels: {one_line(table.by)}."] if by else []
        _label(sheet, table, column, "Steps (views observed)")
    return sheet.figure


def plot_setting(
    results: Results, by: str, out: str | os.PathLike[str] | None = None, *, metric: str | None = None
) -> Any:
    """Draw each policy's accuracy along a setting, with 95% intervals.

    Args:
        results: What `sate-gym leaderboard` takes. With `by`, they must make one table.
        by: The setting, such as `max_turns`. Runs that lack it are level lines if the others' values are numbers.
        out: A PDF, SVG or PNG file to write.
        metric: Another figure than the table's first, by its heading in the leaderboard's CSV, such as `avg_reward`.

    Returns:
        The matplotlib figure.
    """
    table = _table(results, by)
    column, values = _column(table, metric), list(dict.fromkeys(row.along for row in table.rows))
    numbers = {value: number for value in values if (number := _number(value)) is not None}
    on_a_scale = bool(numbers) and set(values) - set(numbers) <= {NOT_SET}
    places = numbers if on_a_scale else {value: float(place) for place, value in enumerate(values)}
    with drawing(out) as sheet:
        series = _series(table, column)
        for number, rows in enumerate(series):
            if placed := [row for row in rows if row.along in places]:
                aside = _APART * (number - (len(series) - 1) / 2)
                _draw(sheet, placed, [places[row.along] for row in placed], column, aside=aside)
            for row in (row for row in rows if row.along not in places):
                style = sheet.style(row.reference) | {"marker": "", "linestyle": ":"}
                level = sheet.axes.axhline(_scale(column) * row.figures[column.key].value, **style)
                sheet.name(level, f"{_name([row])}, without {table.by}" if placed else _name([row]))
        sheet.axes.set_xticks(list(places.values()), [one_line(value)[:24] for value in places])
        _label(sheet, table, column, one_line(table.by))
    return sheet.figure


def _table(results: Results, by: str | None) -> Table:
    tables = build_tables(read_entries(results), by=by)  # type: ignore[arg-type]
    if len({(table.facts, table.title.partition(",")[0], *table.partial) for table in tables}) > 1:
        raise SettingError(
            "These results were not obtained alike, so one figure would mislead. `sate-gym leaderboard` shows how they "
            "differ. Leave some out, or name the setting that they differ in with --by."
        )
    return max(tables, key=lambda table: bool(table.resampled))  # of SVAG's two, the strict one


def _column(table: Table, key: str | None) -> Column:
    columns = {column.key: column for column in table.columns if column.part != "difference"}
    if key is not None and key not in columns:
        raise SettingError(f"{table.title} has no figure {quoted(key)}. It has: {', '.join(columns)}.")
    column = columns[key] if key else table.columns[0]
    if not any(column.key in row.figures for row in table.rows):
        raise SettingError("No episode of these runs has finished, so there is nothing to draw.")
    return column


def _series(table: Table, column: Column) -> list[list[Row]]:
    series: dict[str, list[Row]] = {}
    for row in sorted(table.rows, key=lambda row: row.reference):
        if column.key in row.figures:
            series.setdefault(row.name, []).append(row)
    return list(series.values())


def _draw(
    sheet: Sheet, rows: Sequence[Row], across: Sequence[float], column: Column, remark: str = "", aside: float = 0
) -> None:
    """`aside` shifts the series by so many points, to keep its whiskers apart from those of the others."""
    from matplotlib.transforms import offset_copy

    scale, figures = _scale(column), [row.figures[column.key] for row in rows]
    ends = [figure.interval or (figure.value, figure.value) for figure in figures]
    style = sheet.style(rows[0].reference) | ({"linestyle": ""} if len(rows) == 1 else {})
    lows, highs = ([scale * end for end in side] for side in zip(*ends, strict=True))
    whiskers = sheet.axes.vlines(across, lows, highs, color=style["color"], linewidth=0.7, alpha=0.7)
    (drawn,) = sheet.axes.plot(across, [scale * figure.value for figure in figures], **style)
    for artist in (whiskers, drawn):
        artist.set_transform(offset_copy(sheet.axes.transData, sheet.figure, aside, units="points"))
    sheet.name(drawn, _name(rows) + remark)


def _mark_values(sheet: Sheet, rows: Sequence[Row], across: Sequence[float], column: Column) -> None:
    """Write each row's value of the setting beside its point. Rows that coincide share a label."""
    labels: dict[tuple[float, float], list[str]] = {}
    for row, place in zip(rows, across, strict=False):
        labels.setdefault((place, _scale(column) * row.figures[column.key].value), []).append(one_line(row.along)[:24])
    for point, values in labels.items():
        sheet.axes.annotate(", ".join(values), point, (4, -7), textcoords="offset points", size=6, parse_math=False)


def _name(rows: Sequence[Row]) -> str:
    counts = "–".join(map(str, sorted({pick(row.runs for row in rows) for pick in (min, max)})))
    remarks = {
        "reads the labels": rows[0].access == "labels",
        "see its warnings": any(row.alarm for row in rows),
        f"{counts} runs": counts != "1",
    }
    said = ", ".join(remark for remark, holds in remarks.items() if holds)
    return f"{rows[0].name} ({said})" if said else rows[0].name


def _label(sheet: Sheet, table: Table, column: Column, across: str) -> None:
    heading = _AXES.get(column.key, column.meaning or column.heading.removesuffix(" %"))
    sheet.axes.set(xlabel=across, ylabel=one_line(heading) + " (%)" * (column.spec == "%"))
    sheet.axes.margins(x=0.08)
    sheet.notes += ["Generated scenes."] * table.generated + ["Partial runs."] * bool(table.partial)
    sheet.notes += [f"Protocol: {variant}." for variant in table.title.split(", ")[1:]] + table.warnings
    if any(row.figures[column.key].interval for row in table.rows if column.key in row.figures):
        sheet.notes.append(f"Whiskers: 95% intervals over {table.resampled}.")


def _scale(column: Column) -> float:
    return 100.0 if column.spec == "%" else 1.0


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
