"""Read the fields of one record or CSV row, however they were spelled, noting every fault instead of stopping."""

import math
import posixpath
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any, TypeVar

from sate_gym.core.errors import DataError, quoted
from sate_gym.core.spaces import MAX_TEXT_LENGTH
from sate_gym.core.tables import plain_numbers, read_table, unguarded
from sate_gym.sate.records import OPTION_LETTERS, SPLITS, TASKS

T = TypeVar("T")

_NUMBER = re.compile(r"\+?[0-9]{1,19}(?:\.[0-9]{0,19})?(?:[eE]\+?[01]?[0-9])?")
_SURROGATE = re.compile("[\ud800-\udfff]")
_TASKS = {task.casefold(): task for task in TASKS}
_SPLIT_NAMES = {"training": "train", "valid": "val", "validation": "val", "dev": "val", "testing": "test"}


class Fields:
    """One record. A faulty field reads as None, and leaves its fault in `faults`."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.faults: list[str] = []
        self._values: dict[str, Any] = {}
        self._conflicts: set[str] = set()
        for key, value in record.items():
            absent = value is None or (isinstance(value, float) and math.isnan(value))  # as tables export a gap
            if not absent and self._values.setdefault(field_name(key), value) != value:
                self._conflicts.add(field_name(key))

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def read(self, name: str, convert: Callable[[Any], T], *, required: bool = True) -> T | None:
        """Convert a field. `convert` raises `ValueError` with the end of the sentence "`name` …"."""
        if name in self._conflicts:
            self.faults.append(f"`{name}` is given twice, in different spellings; keep one")
        elif name in self._values:
            try:
                return convert(self._values[name])
            except ValueError as error:
                self.faults.append(f"`{name}` {error}")
        elif required:
            self.faults.append(f"`{name}` is missing; add it")
        return None


@lru_cache(1024)
def field_name(key: str) -> str:
    """`Question Name`, `questionName` and `QUESTION_NAME` are all `question_name`."""
    return re.sub(r"[\s-]+|(?<=[a-z])(?=[A-Z])", "_", key.strip()).lower()


def read_sheet(path: Path, needed: Sequence[str], cure: str) -> tuple[list[str], list[tuple[int, Fields]]]:
    """A CSV file's columns, and each row with its line. Blank cells are absent. `cure` is for a file with no header."""
    header, numbered = read_table(path, [field_name(name) for name in needed], field_name, cure)
    check_columns(path, header, needed)
    rows = list(numbered)
    for column in (header.index(name) for name in ("index", "turn") if name in header):
        filled = [cells for _, cells in rows if column < len(cells)]
        plain = plain_numbers(cells[column] for cells in filled)
        for cells in filled:
            cells[column] = plain(cells[column])
    records = []
    for line, cells in rows:
        named = zip(header, cells, strict=False)
        record = Fields({name: unguarded(cell).strip() for name, cell in named if cell.strip()})
        if any(cell.strip() for cell in cells[len(header) :]):
            record.faults.append(f"has {len(cells)} cells, but the header has {len(header)}; check its quotes")
        records.append((line, record))
    return header, records


def check_columns(path: Path, header: Sequence[str], needed: Sequence[str]) -> None:
    if faulty := [name for name in needed if header.count(field_name(name)) != 1]:
        raise DataError(f"{path}: needs exactly one column for each of: {', '.join(faulty)}. Restore the header row.")


def whole(value: Any) -> int:
    """A whole number from 0 up, written as 3, 3.0 or "3"."""
    match = _NUMBER.fullmatch(str(value).strip()) if isinstance(value, int | float | str) else None
    if match is None or (number := Decimal(match[0])) >= 2**63 or number % 1:
        raise ValueError(f"must be a whole number from 0 up, not {quoted(value)}")
    return int(number)


def view_among(num_views: int) -> Callable[[Any], int]:
    """A reader for the number of a view. With 0 views, as when the ring itself is faulty, any number passes."""

    def read(value: Any) -> int:
        number = whole(value)
        if num_views and not 1 <= number <= num_views:
            raise ValueError(f"has view {number}, but views count from 1 to {num_views}")
        return number

    return read


def text(value: Any) -> str:
    """Text that is not blank. A number counts as its digits."""
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e18:
        value = str(int(value) if value == int(value) else value)
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"must be text, not {quoted(value)}")
    if len(value) > MAX_TEXT_LENGTH:
        raise ValueError(f"has {len(value):,} characters; shorten it to {MAX_TEXT_LENGTH:,}")
    if _SURROGATE.search(value):
        raise ValueError(f"holds half of a Unicode character; retype it: {quoted(value)}")
    return value


def label(value: Any) -> str:
    """A name, without the space around it."""
    return " ".join(text(value).split())


def task(value: Any) -> str:
    """A task name. The benchmark's ten get their usual spelling; any other is kept."""
    name = label(value)
    return _TASKS.get(name.casefold(), name)


def setting(value: Any) -> str:
    name = label(value).lower()
    if name not in ("active", "passive"):
        raise ValueError(f"must be 'active' or 'passive', not {quoted(value)}")
    return name


def split_name(value: Any) -> str:
    """`train`, `val` or `test`, in any of their usual spellings. Blank stays blank."""
    name = value.strip().lower() if isinstance(value, str) else None
    if name is None or (name := _SPLIT_NAMES.get(name, name)) not in ("", *SPLITS):
        raise ValueError(f"must be 'train', 'val' or 'test', not {quoted(value)}")
    return name


def relative_path(value: Any) -> str:
    """A path inside the data folder, with forward slashes.

    The check is on the text, not on where links lead: every file of a Hugging Face cache is a link out of its folder.
    """
    written = text(value).strip()
    path = posixpath.normpath(written.replace("\\", "/"))
    if path.startswith("/") or PureWindowsPath(path).drive or path.split("/")[0] == ".." or "\0" in path:
        raise ValueError(
            f"has {quoted(written)}, which leads out of the data folder; give a path inside the question file's folder"
        )
    return path


def letter(value: Any) -> str:
    """An option's letter, as a capital."""
    name = value.strip().upper() if isinstance(value, str) else ""
    if len(name) != 1 or name not in OPTION_LETTERS:
        raise ValueError(f"must be a letter from A to E, not {quoted(value)}")
    return name


def options(value: Any) -> tuple[str, ...]:
    """Five strings, from a mapping of letters to text or a list in letter order."""
    if isinstance(value, list) and len(value) <= len(OPTION_LETTERS):
        value = dict(zip(OPTION_LETTERS, value, strict=False))
    if not isinstance(value, dict):
        raise ValueError(f"must map the letters A to E to text, not {quoted(value)}")
    found: dict[str, str] = {}
    for key, option in value.items():
        if option is None or option == "":  # exports from tables fill absent options in
            continue
        try:
            if letter(key) in found:
                raise ValueError("is given twice; keep one")
            found[letter(key)] = text(option)
        except ValueError as error:
            raise ValueError(f"entry {quoted(key)} {error}") from None
    if len(found) < 2:
        raise ValueError(f"must hold at least two options, not {quoted(value)}")
    return tuple(found.get(name, "") for name in OPTION_LETTERS)


def list_of(convert: Callable[[Any], T], most: int) -> Callable[[Any], tuple[T, ...]]:
    """A reader for a list of one to `most` items. A lone item counts as a list of one."""

    def read(value: Any) -> tuple[T, ...]:
        items = value if isinstance(value, list) else [value]
        if not 1 <= len(items) <= most:
            raise ValueError(f"must list 1 to {most} items, not {len(items):,}")
        return tuple(convert(item) for item in items)

    return read
