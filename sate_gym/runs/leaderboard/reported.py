"""Set figures that others have reported beside the runs that compare with them."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sate_gym.core.errors import SettingError
from sate_gym.runs.leaderboard.scoreboard import scoreboard_of
from sate_gym.runs.leaderboard.table import Row, Table
from sate_gym.runs.registration import BENCHMARKS


def add_reported(
    tables: Sequence[Table], files: Sequence[str | os.PathLike[str]] = (), *, published: bool = True
) -> list[Table]:
    """Add reported rows to each table that has a run which compares with them. Only such runs are ranked among them.

    Args:
        tables: What `build_tables` gives. If none of them has such a run, the rows get a table of their own.
        files: CSV files of further rows, with the columns that docs/paper.md describes.
        published: Whether to add the benchmark's published rows.

    Returns:
        The tables.

    Raises:
        DataError: If a file cannot be read. Every faulty row is listed.

    >>> (table,) = add_reported([])
    >>> table.rows[0].name, table.rows[0].figures["accuracy"].value
    ('Human', 0.827)
    """
    if any(table.by for table in tables):
        raise SettingError("Reported rows have no settings to compare along. Leave out --by, or the reported rows.")
    result = list(tables)
    paths = list(dict.fromkeys(Path(file).expanduser() for file in files))
    for board in dict.fromkeys(type(scoreboard_of(env_id)) for env_id in BENCHMARKS.names()):
        offered = board().reported(paths, published)
        homes = {
            place: theirs
            for place, table in enumerate(tables)
            for theirs in offered
            if theirs.title == table.title and any(row.comparable for row in table.rows)
        }
        for place, theirs in homes.items():
            result[place] = _together(tables[place], theirs)
        if offered and not any(theirs is offered[0] for theirs in homes.values()):
            result.append(_together(replace(offered[0], rows=[]), offered[0]))
    return result


def _together(ours: Table, theirs: Table) -> Table:
    key, known = ours.columns[0].key, {column.key for column in ours.columns}

    def value(row: Row) -> float:
        return round(row.figures[key].value, 10) if key in row.figures else -math.inf

    alike = [*(row for row in ours.rows if row.comparable), *theirs.rows]
    rivals = [row for row in alike if not row.reference and key in row.figures]
    rows = [
        replace(row, rank=1 + sum(value(other) > value(row) for other in rivals) if row in rivals else None)
        for row in sorted(alike, key=value, reverse=True)
    ]
    rows += [replace(row, rank=None, flags=[*row.flags, "not comparable"]) for row in ours.rows if not row.comparable]
    columns = [*ours.columns, *(column for column in theirs.columns if column.key not in known)]
    return replace(ours, rows=rows, columns=columns)
