"""Tables: as CSV files that have been through a spreadsheet in any country, and as plain text for a terminal."""

import csv
import io
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from sate_gym.core.errors import DataError, printable, quoted
from sate_gym.core.files import MAX_TEXT_BYTES, read_bytes

NumberedRows = Iterator[tuple[int, list[str]]]

MAX_TITLE_LINES = 50
FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")
"""How text starts that a spreadsheet would run, or that `as_text_cell` has kept it from running."""

_GAP = 2
"""The spaces that tabulate puts between columns."""
_ENCODINGS = ["utf-8", "windows-1252", "iso-8859-1"]
"""Tried in order, after any byte-order mark. Libraries that guess by statistics misread short files, even in UTF-8."""
_OTHER_SCRIPT = re.compile(r"[^\x00-\x7f]{4}")
"""Words in a script other than Latin, which Excel's plain CSV holds in a code page that the file does not name."""
_TRUE = "1 true wahr vrai verdadero verdadeiro vero waar sant sann sand tosi prawda pravda igaz doğru истина"
_FALSE = "0 false falsch faux falso onwaar falskt usann falsk epätosi fałsz nepravda hamis yanliş ложь"
_FLAGS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)


def read_table(
    path: Path, needed: Sequence[str], heading: Callable[[str], str], cure: str
) -> tuple[list[str], NumberedRows]:
    """A CSV file's header and rows, whatever its separator and encoding, and under any titles.

    Args:
        path: The file.
        needed: Names of columns. The header is the first line that has two of them.
        heading: Turns a header's cell into a column's name.
        cure: The sentence that ends the error for a file without such a header.

    Returns:
        The columns' names, and each row's line number and cells. Blank rows and repeats of the header are left out.
    """
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(read_bytes(path) or b"\n", user_encodings=_ENCODINGS)
    text = decoded.unicode_markup or ""
    if decoded.original_encoding in _ENCODINGS[1:] and _OTHER_SCRIPT.search(text):
        raise DataError(f"{path}: is neither Unicode nor Western European text. Save the file as CSV in UTF-8.")

    def names(cells: list[str]) -> list[str]:
        return [heading(cell[:200].lstrip("\ufeff")) for cell in cells]

    lines = io.StringIO(text.rstrip("\x1a"), newline="")  # old Windows programs end a file with Ctrl-Z
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_BYTES))
    for number, line in zip(range(1, MAX_TITLE_LINES + 1), lines, strict=False):
        for separator in ",;\t|":
            header = names(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
            if sum(name in header for name in needed) >= min(2, len(needed)):
                return header, (row for row in _rows(path, lines, separator, number) if names(row[1]) != header)
    raise DataError(f"{path}: has no header row with {', '.join(needed)}. {cure}")


def _rows(path: Path, lines: Iterable[str], separator: str, above: int) -> NumberedRows:
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    line = above + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path}, line {line}: is not valid CSV ({error}). Correct or delete that row.") from error


def flag(cell: str) -> bool:
    """1 or 0, or a spreadsheet's word for true or false. Raises `ValueError` with the end of a sentence.

    >>> flag("WAHR"), flag("0,00")
    (True, False)
    """
    word = re.sub(r"[.,]0*$", "", cell.strip().lower()[:40])
    if word not in _FLAGS:
        raise ValueError(f"must be 0, 1 or empty, not {quoted(cell)}")
    return _FLAGS[word]


def plain_numbers(cells: Iterable[str]) -> Callable[[str], str]:
    """A function that takes the formatting off a column of whole numbers.

    `1,000` and `1.000` are a thousand if the column also has numbers without such a mark, and otherwise 1.

    >>> plain_numbers(["7", "1.000"])("1.000"), plain_numbers(["7,000", "1,000"])("1,000")
    ('1000', '1')
    """
    three_decimals = all(re.search(r"[.,]000$", cell.strip()) for cell in cells if cell.strip())

    def plain(cell: str) -> str:
        decimals = r"[.,]000$" if three_decimals else r"[.,](?:0{1,2}|0{4,19})$"
        number = re.sub(decimals, "", cell.strip())
        grouped = re.fullmatch(r"[0-9]{1,3}(?:[.,'’ \u00a0\u202f][0-9]{3}){1,6}", number)
        return re.sub(r"\D", "", number) if grouped else number

    return plain


def as_text_cell(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def unguarded(cell: str) -> str:
    """A cell without the apostrophe that `as_text_cell` gave it.

    >>> unguarded(as_text_cell("=1+1")), unguarded("'tis")
    ('=1+1', "'tis")
    """
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def csv_text(rows: Iterable[Iterable[Any]], line_end: str = "\r\n") -> str:
    """Rows as CSV, in which no cell can be run as a formula. Excel knows UTF-8 only if it is saved as `utf-8-sig`."""
    text = io.StringIO(newline="")
    csv.writer(text, lineterminator=line_end).writerows(map(as_text_cell, row) for row in rows)
    return text.getvalue()


def one_line(text: str) -> str:
    """Text from a user or a model, on one line and without control characters."""
    return printable(" ".join(text.split()))


def aligned(rows: Sequence[Sequence[str]], left: int | Container[int] = 1) -> list[str]:
    """A line for each row. The first `left` columns, or those whose places it holds, stand left; the others right.

    >>> aligned([["name", "n"], ["a", "100"]])
    ['name    n', 'a     100']
    """
    from tabulate import tabulate  # slow to import, and JSON output has no need of it

    on_left = range(left) if isinstance(left, int) else left
    cells = [list(map(_cell, row)) for row in rows]
    sides = ["left" if place in on_left else "right" for place in range(max(map(len, rows), default=0))]
    table = tabulate(cells, tablefmt="plain", colalign=sides, disable_numparse=True, preserve_whitespace=True)
    return table.split("\n") if rows else []


def ruled(rows: Sequence[Sequence[str]], left: int | Container[int], labels: int, width: int) -> list[str]:
    """A table with a rule under its first row. Columns past `width` go on below, after the first `labels` again."""
    on_left = range(left) if isinstance(left, int) else left

    def part(first: int, end: int) -> list[str]:
        places = [*range(labels), *range(first, end)]
        own_left = [own for own, place in enumerate(places) if place in on_left]
        heading, *body = aligned([[row[place] for place in places] for row in rows], own_left)
        return [heading, "-" * max(map(cell_len, [heading, *body])), *body]

    widths = [max(cell_len(_cell(cell)) for cell in column) + _GAP for column in zip(*rows, strict=True)]
    lines: list[str] = []
    first = labels
    for end in range(labels + 1, len(widths)):
        if sum(widths[:labels] + widths[first : end + 1]) - _GAP > width:
            lines += [*part(first, end), ""]
            first = end
    return lines + part(first, len(widths))


def _cell(text: str) -> str:
    return printable(re.sub(r"[^\S ]+", " ", text))
