"""Rows of figures that someone else measured: the published ones, and those in a user's CSV file."""

import difflib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from sate_gym.core.errors import DataError, quoted
from sate_gym.core.tables import read_table, unguarded

PUBLISHED = Path(__file__).with_name("published.csv")
MAX_ROWS = 1000

_COLUMNS = ("model", "source", "active", "passive", "steps", "active_rate", "reward")
_SPELLINGS = {"accuracy": "active", "avg_steps": "steps", "avg_reward": "reward", "name": "model"}
_NUMBER = re.compile(r"[0-9]{1,4}([.,][0-9]{1,20})?([eE][-+]?[0-9]{1,2})?")
_CURE = "It needs the columns model and source, with any of active, passive, steps, active_rate and reward."


class Reported(NamedTuple):
    """One row. Its figures are in the units of `metrics.json`, by the name of their column."""

    model: str
    source: str
    figures: dict[str, float]


def read_reported(path: Path) -> list[Reported]:
    """Read a CSV file whose accuracies and active rates are in percent, reporting all its problems at once."""
    header, numbered = read_table(path, _COLUMNS, _heading, _CURE)
    faulty = [f"lacks the column {name}" for name in _COLUMNS[:2] if name not in header]
    faulty += [f"has the column {name} twice" for name in _COLUMNS if header.count(name) > 1]
    near = {
        name: difflib.get_close_matches(name, set(_COLUMNS) - set(header), 1, 0.75)
        for name in set(header) - {*_COLUMNS}
    }
    faulty += [f"has the column {quoted(name)}, which may mean {meant[0]}" for name, meant in near.items() if meant]
    if faulty:
        raise DataError(f"{path}: {'; '.join(faulty)}. {_CURE}")
    rows, problems = list[Reported](), []
    for count, (line, cells) in enumerate(numbered):
        if count == MAX_ROWS:
            raise DataError(f"{path}: has more than {MAX_ROWS:,} rows. Keep those that the table should show.")
        try:
            rows.append(row := _row(header, [unguarded(cell).strip() for cell in cells]))
            if any(other[:2] == row[:2] for other in rows[:-1]):
                raise ValueError(f"{quoted(row.model)} is given twice with this source; keep one")
        except ValueError as error:
            problems.append(f"line {line}: {error}")
    if problems or not rows:
        raise DataError(f"{path}: {'has rows that cannot be used' if problems else 'has no rows'}. {_CURE}", problems)
    return rows


def _heading(cell: str) -> str:
    """`Active Acc (%)` is `active`, and `Avg. Steps` is `steps`."""
    name = "_".join(re.findall(r"[^\W_]+", cell.lower()))
    return _SPELLINGS.get(name, re.sub(r"_acc(uracy)?$", "", name))


def _row(header: list[str], cells: list[str]) -> Reported:
    if any(cells[len(header) :]) or any(cell for name, cell in zip(header, cells, strict=False) if not name):
        raise ValueError("has more cells than the header names; put quotes round text or numbers that hold a comma")
    given = {name: cell for name, cell in zip(header, cells, strict=False) if cell.lower() not in ("", *"-–—", "n/a")}
    for name in _COLUMNS[:2]:
        if not 0 < len(given.get(name, "")) <= 300:
            raise ValueError(f"`{name}` must be given, in at most 300 characters")
    figures = {name: read(name, given[name]) for name, read in _READERS.items() if name in given}
    if not figures.keys() & {"active", "passive"}:
        raise ValueError("has neither an `active` nor a `passive` accuracy")
    return Reported(given["model"], given["source"], figures)


def _number(name: str, cell: str, low: float, high: float) -> float:
    if not _NUMBER.fullmatch(cell) or not low <= float(cell.replace(",", ".")) <= high:
        raise ValueError(f"`{name}` must be a number from {low:g} to {high:g}, not {quoted(cell)}")
    return float(cell.replace(",", "."))


def _percent(name: str, cell: str) -> float:
    value = _number(name, cell.removesuffix("%").strip(), 0, 100)
    if name != "active_rate" and 0 < value <= 1 and not cell.endswith("%"):
        raise ValueError(f"`{name}` is {cell}, which looks like a fraction; give it in percent, as in 56.8 or 0.5%")
    return round(value / 100, 12)


_READERS: dict[str, Callable[[Any, str], float]] = {
    **dict.fromkeys(("active", "passive", "active_rate"), _percent),
    "steps": lambda name, cell: _number(name, cell, 1, 1000),
    "reward": lambda name, cell: _number(name, cell, 0, 1),
}
