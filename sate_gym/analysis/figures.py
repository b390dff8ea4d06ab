"""Figures for a paper: a leaderboard's table, and the validation curves of trainings."""

import io
import math
import os
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from sate_gym.analysis.episodes import Results
from sate_gym.core.errors import DataError, SettingError, quoted, require
from sate_gym.core.files import check_replaceable, has_mark, read_json, write_bytes
from sate_gym.core.keys import without_keys
from sate_gym.core.tables import one_line
from sate_gym.runs.leaderboard.entries import NOT_SET, Entry, along_text
from sate_gym.runs.leaderboard.ranking import build_tables
from sate_gym.runs.leaderboard.scoreboard import named_paths, read_entries
from sate_gym.runs.leaderboard.table import DIFFERENCE, Column, Row, Table
from sate_gym.runs.redaction import redacted
from sate_gym.runs.results import settings_text, value_text

_MARK = "sate-gym figure"
_METADATA = {
    "pdf": {"Creator": _MARK, "CreationDate": None},
    "svg": {"Creator": _MARK, "Date": None},
    "png": {"Software": _MARK},
}
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's, which colour-blind readers can tell apart."""
_MARKERS = "osD^vP<>X"
_STYLE = {
    "font.size": 8,
    "legend.fontsize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "lines.markersize": 4,
    "lines.linewidth": 1.2,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.hashsalt": _MARK,
    "text.parse_math": False,  # names are text, whatever signs they hold
    "text.usetex": False,
}
_INCHES = 3.4, 2.4
"""One column of a two-column paper, without the legend and the notes."""
_LINE_INCHES = 0.14

_AXES = {"accuracy": "Accuracy", "avg_steps": "Steps", "avg_reward": "Reward", "active_rate": "Active rate"}
_APART = 2.5

_TRAINING_FORMAT = 1
_SHARES = ("accuracy", "active_rate")
_NO_RESULT = ("seed", "report_to", "log_every", "keep_checkpoints", "rollout_batch", "compare_questions")
Curve = dict[int, float]


class Sheet:
    """One pair of axes, with a legend and notes under it."""

    def __init__(self) -> None:
        self.figure = require("matplotlib.figure", "analysis").Figure(figsize=_INCHES, layout="constrained")
        self.axes = self.figure.subplots()
        self.notes: list[str] = []
        self._legend: list[tuple[Any, str]] = []

    def style(self, reference: bool = False) -> dict[str, Any]:
        """For the next series. A reference is grey, hollow and dashed."""
        place = len(self._legend)
        own = {"color": _COLOURS[place % len(_COLOURS)], "marker": _MARKERS[place % len(_MARKERS)]}
        return own | ({"color": "#666666", "markerfacecolor": "white", "linestyle": "--"} if reference else {})

    def name(self, drawn: Any, label: str) -> None:
        """Put a series into the legend."""
        self._legend.append((drawn, "\n".join(textwrap.wrap(one_line(label), 58)) or " "))

    def finish(self) -> None:
        """Draw the legend and the notes, and make room for them."""
        drawn, labels = zip(*self._legend, strict=True)
        columns = 2 if max(map(len, labels)) <= 24 else 1
        note = textwrap.fill(one_line(" ".join(dict.fromkeys(self.notes))), 72)
        legend = self.figure.legend(
            drawn, [""] * len(labels), loc="outside lower center", ncols=columns, frameon=False, title=note or None
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):  # one that starts with _ would be dropped
            text.set_text(label)
        legend.get_title().set(fontsize=6, color="#555555")
        lines = -(-sum(label.count("\n") + 1 for label in labels) // columns) + len(note.splitlines())
        self.figure.set_figheight(_INCHES[1] + _LINE_INCHES * lines)


@contextmanager
def drawing(out: str | os.PathLike[str] | None) -> Iterator[Sheet]:
    """A sheet to draw on, which is saved as `out` at the end. That may replace only an earlier figure."""
    path = None if out is None else Path(out).expanduser()
    if path is not None:
        if (kind := path.suffix[1:].lower()) not in _METADATA:
            raise SettingError(f"{path}: does not say what to write. End the name in .pdf, .svg or .png.")
        check_replaceable(path, "a figure", has_mark(_MARK.encode()))
    with require("matplotlib", "analysis").rc_context(_STYLE):
        yield (sheet := Sheet())
        sheet.finish()
        if path is not None:
            content = io.BytesIO()  # on a full disk, the PDF writer fails in ways of its own
            sheet.figure.savefig(content, format=kind, dpi=200, metadata=_METADATA[kind])
            write_bytes(path, content.getvalue())


def plot_steps(
    results: Results,
    out: str | os.PathLike[str] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    metric: str | None = None,
) -> Any:
    """Draw each result's accuracy against its mean number of steps, with 95% intervals.

    Args:
        results: What `sate-gym leaderboard` takes. They must make one table.
        out: A PDF, SVG or PNG file to write.
        by: A setting, such as `fixed_views`, or several. A policy's runs along each are joined by a line.
        metric: Another figure than the table's first, by its heading in the leaderboard's CSV, such as `avg_reward`.

    Returns:
        The matplotlib figure.
    """
    entries = read_entries(results)  # type: ignore[arg-type]
    settings = list(dict.fromkeys([by] if isinstance(by, str) else by or ()))
    if len(settings) > 1:
        settings = [build_tables(entries, by=name)[0].by for name in settings]  # as the runs spell them
        whole, lines = _table([_apart_from(entry, settings) for entry in entries], None), _lines(entries, settings)
    else:
        whole = _table(entries, next(iter(settings), None))
        settings, lines = [whole.by] * len(settings), iter([(whole, "")])
    steps, column = _column(whole, "avg_steps"), _column(whole, metric)
    with drawing(out) as sheet:
        for table, said in lines:
            for rows in _series(table, column):
                along, free = ([row for row in rows if (row.along == NOT_SET) == lacks] for lacks in (False, True))
                for own, remark in ((along, said), (free, f", without {table.by}" if along else said)):
                    if own:
                        across = [row.figures[steps.key].value for row in own]
                        _draw(sheet, own, across, column, remark)
                        _mark_values(sheet, own if table.by and own is along else [], across, column)
        sheet.notes += [f"Labels: {one_line(', '.join(settings))}."] if settings else []
        _label(sheet, whole, column, "Steps (views observed)")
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
    table = _table(read_entries(results), by)  # type: ignore[arg-type]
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


def _lines(entries: Sequence[Entry], settings: Sequence[str]) -> Iterator[tuple[Table, str]]:
    """A table, with words for the legend, for each policy along each setting while the others stay as they are."""
    alone = dict.fromkeys(entries)
    for by in settings:
        lines: dict[tuple[str, str], list[Entry]] = {}
        for entry in entries:
            held = [f"{name}={along_text(entry, name)}" for name in settings if name != by and entry.setting_name(name)]
            lines.setdefault((entry.model, ", ".join(["", f"along {by}", *held])), []).append(entry)
        for (_, remark), line in lines.items():
            if len({along_text(entry, by) for entry in line}) > 1:
                alone = {entry: None for entry in alone if entry not in line}
                yield _table(line, by), remark
    points: dict[str, list[Entry]] = {}
    for entry in alone:
        held = [f"{name}={along_text(entry, name)}" for name in settings if entry.setting_name(name)]
        points.setdefault(", ".join(["", *held]), []).append(entry)
    yield from ((_table(alike, None), remark) for remark, alike in points.items())


def _apart_from(entry: Entry, settings: Sequence[str]) -> Entry:
    others = {name: value for name, value in entry.env_settings.items() if name not in settings}
    return replace(entry, env_settings=others, conditions=entry.conditions._replace(settings=settings_text(others)))


def _table(entries: Sequence[Entry], by: str | None) -> Table:
    tables = build_tables(entries, by=by)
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
    sheet.notes += [f"Protocol: {variant}." for variant in table.title.split(", ")[1:]] + table.warnings + table.caveats
    for row in table.rows if table.caveats and not table.by else ():  # whiskers alone say little of a paired difference
        if (change := row.figures.get(DIFFERENCE + column.key)) and change.interval:
            numbers = (
                f"{_scale(column) * one:+{column.spec.replace('%', '.1f')}}" for one in (change.value, *change.interval)
            )
            sheet.notes.append("{} minus {}, paired: {} [{}, {}].".format(row.name, row.baseline, *numbers))
    if not table.generated and (apart := dict.fromkeys(row.name for row in table.rows if row.comparable is False)):
        which = "" if all(row.comparable is False for row in table.rows) else f": {', '.join(apart)}"
        sheet.notes.append(f"Not comparable with the published figures{which}.")
    if any(row.figures[column.key].interval for row in table.rows if column.key in row.figures):
        sheet.notes.append(f"Whiskers: 95% intervals over {table.resampled}.")


def _scale(column: Column) -> float:
    return 100.0 if column.spec == "%" else 1.0


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def plot_training(trainings: Results, out: str | os.PathLike[str] | None = None, *, metric: str = "reward") -> Any:
    """Draw a validation figure against the GRPO step: the mean over seeds, in a band from the lowest to the highest.

    Args:
        trainings: The `--out` folders of `sate-gym train`. Those under one `NAME=`, or else with the same settings but
            for the seed, make one curve. Its mean ends where the shortest of them does.
        out: A PDF, SVG or PNG file to write.
        metric: `reward`, `accuracy`, `steps`, `active_rate`, or another that validation logged.

    Returns:
        The matplotlib figure.
    """
    groups = _grouped({path: name for name, path in named_paths(trainings)})
    scale = 100 if metric in _SHARES else 1
    with drawing(out) as sheet:
        for name, folders in groups.items():
            curves, style = [_curve(folder, metric) for folder in folders], sheet.style()
            steps = sorted(set(curves[0]).intersection(*curves))
            if not steps:
                raise DataError(
                    f"The trainings under {quoted(name)} were validated at different steps. Name them apart."
                )
            values = [[scale * curve[step] for curve in curves] for step in steps]
            (line,) = sheet.axes.plot(steps, [fmean(own) for own in values], **style)
            ends = ([pick(own) for own in values] for pick in (min, max))
            sheet.axes.fill_between(steps, *ends, color=style["color"], alpha=0.15, linewidth=0)
            sheet.name(line, name + f" ({len(curves)} runs)" * (len(curves) > 1))
            sheet.notes += ["Bands: from the lowest run to the highest."] * (len(curves) > 1)
        heading = one_line(metric).replace("_", " ") + " (%)" * (metric in _SHARES)
        sheet.axes.set(xlabel="GRPO step", ylabel=f"Validation {heading}")
        sheet.axes.xaxis.get_major_locator().set_params(integer=True)
    return sheet.figure


def _grouped(names: dict[Path, str]) -> dict[str, list[Path]]:
    """A group without a name is called by the settings that tell it from the others."""
    if not names:
        raise DataError("There is no training to draw. Give the --out of `sate-gym train`.")
    recipes = {path: _recipe(path) for path, name in names.items() if not name}
    keys = dict.fromkeys(key for recipe in recipes.values() for key in recipe)
    differing = [key for key in keys if len({recipe.get(key) for recipe in recipes.values()}) > 1]
    groups: dict[str, list[Path]] = {}
    for path, name in names.items():
        if not name:
            name = ", ".join(f"{key}={recipes[path].get(key, 'null')}" for key in differing)
            name = name or redacted(recipes[path].get("model", path.name))
        groups.setdefault(name, []).append(path)
    return groups


def _recipe(folder: Path) -> dict[str, str]:
    recipe = without_keys(_stored(folder, "training.json", "recipe", dict))
    return {key: value_text(key, value) for key, value in recipe.items() if key not in _NO_RESULT}


def _curve(folder: Path, metric: str) -> Curve:
    entries, key = _stored(folder, "curves.json", "validation", list), f"eval_{metric}"
    try:
        curve = {int(entry["step"]): float(entry[key]) for entry in entries if key in entry}
    except (TypeError, ValueError, KeyError, OverflowError) as error:
        raise DataError(f"{folder / 'curves.json'}: is damaged ({error}). Restore it, or leave it out.") from error
    if not curve or not all(map(math.isfinite, curve.values())):
        logged = dict.fromkeys(name[5:] for entry in entries for name in entry if name.startswith("eval_"))
        raise DataError(f"{folder}: has no curve of {quoted(metric)}. It has: {', '.join(logged) or 'none'}.")
    return curve


def _stored(folder: Path, name: str, part: str, kind: type) -> Any:
    if not (folder / name).is_file():
        raise DataError(f"{folder}: has no {name}. Give the --out of a `sate-gym train` that has begun to validate.")
    content = read_json(folder / name)
    if not isinstance(content, dict) or str(content.get("format")) != str(_TRAINING_FORMAT):
        raise DataError(f"{folder / name}: is not in format {_TRAINING_FORMAT}. Upgrade sate-gym, or leave it out.")
    if not isinstance(content.get(part), kind):
        raise DataError(f"{folder / name}: has no `{part}`. Restore it, or leave it out.")
    return content[part]
