"""CSV files that people open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from sate_gym.core.errors import DataError
from sate_gym.core.files import read_text
from sate_gym.core.tables import as_text_cell
from sate_gym.sate.fields import Fields, field_name


def sheet_bytes(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    """A table in UTF-8, with the byte-order mark by which Excel knows it. No cell can be run as a formula."""
    text = io.StringIO(newline="")
    csv.writer(text).writerows([header, *([as_text_cell(cell) for cell in row] for row in rows)])
    return text.getvalue().encode("utf-8-sig")


def read_sheet(path: Path, needed: Sequence[str]) -> Iterator[tuple[int, Fields]]:
    """The rows below the header, each with its line. Blank cells are left out, and `sheet_bytes`'s guards taken off."""
    header, rows = _table(path, [field_name(name) for name in needed])
    if faulty := [name for name in needed if header.count(field_name(name)) != 1]:
        raise DataError(f"{path}: needs exactly one column for each of: {', '.join(faulty)}. Restore the header row.")
    for line, cells in rows:
        row = Fields(
            {name: _unguarded(cell).strip() for name, cell in zip(header, cells, strict=False) if cell.strip()}
        )
        if any(cell.strip() for cell in cells[len(header) :]):
            row.faults.append(f"has {len(cells)} cells, but the header has {len(header)}; check its quotes")
        yield line, row


def _unguarded(cell: str) -> str:
    return cell[1:] if as_text_cell(cell[1:]) == cell else cell


def _table(path: Path, needed: Sequence[str]) -> tuple[list[str], list[tuple[int, list[str]]]]:
    text = read_text(path)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            for _, cells in zip(range(50), reader, strict=False):
                if len(set(header := [field_name(cell) for cell in cells]) & set(needed)) >= 2:
                    return header, [
                        (reader.line_num, row) for row in reader if any(map(str.strip, row)) and row != cells
                    ]
        except csv.Error as error:
            raise DataError(f"{path}, line {reader.line_num}: is not valid CSV ({error}). Correct that row.") from error
    raise DataError(f"{path}: has no header row with {', '.join(needed)}. Save the sheet as CSV.")
