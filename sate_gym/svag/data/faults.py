"""What can be wrong with the records of a file, gathered so that one error or warning names them all."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from sate_gym.core.errors import DataError, SateGymWarning, quoted
from sate_gym.svag.records import MAX_COORDINATE

REVERSED = "true windows that end before they start hold no frame, so no answer can overlap them"
OUTSIDE = "true windows reach outside the video, whose frames count from 1"


class RecordFault(Exception):
    """Something wrong with one record. `Faults.at` adds the file and the place."""


class Faults:
    """The faults of one file: `problems`, which make it unusable, and the places of each of its lesser `flaws`."""

    def __init__(self, origin: object) -> None:
        self.origin = origin
        self.problems: list[str] = []
        self.flaws: defaultdict[str, list[str]] = defaultdict(list)

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        """Read one record. A `RecordFault` is noted, and reading goes on after the block."""
        try:
            yield
        except RecordFault as fault:
            self.problems.append(f"{place}: {fault}")

    def report(self, verdict: str = "cannot be used until these are corrected:") -> None:
        """Raise `DataError` if there are problems, and otherwise warn of each flaw."""
        if self.problems:
            raise DataError(f"{self.origin}: {verdict}", self.problems)
        for what, places in self.flaws.items():
            warn_about(self.origin, what, places)


def warn_about(origin: object, what: str, places: list[str]) -> None:
    """One warning for every place with the same flaw, naming the first few."""
    if places:
        more = f" and {len(places) - 3:,} more" if len(places) > 3 else ""
        warnings.warn(f"{origin}: {what}: {'; '.join(places[:3])}{more}.", SateGymWarning, stacklevel=2)


def window_rows(entries: Any, allow_reversed: bool = False) -> list[list[float]]:
    """A JSON list of windows as rows of two or three numbers, without its nulls."""
    try:
        rows = [row for row in msgspec.convert(entries, list[list[float] | None] | None, strict=False) or () if row]
    except msgspec.ValidationError:
        raise RecordFault(f"its windows are {quoted(entries)}. Give a list of lists of numbers.") from None
    for row in rows:
        if len(row) not in (2, 3):
            raise RecordFault(f"the window {quoted(row)} has the wrong length. Give [start, end] and any score.")
        if not (abs(row[0]) <= MAX_COORDINATE >= abs(row[1]) and abs(row[-1]) < np.inf):
            raise RecordFault(
                f"the window {quoted(row)} holds NaN or a number out of range. Correct it or leave it out."
            )
        if row[1] < row[0] and not allow_reversed:
            raise RecordFault(f"the window {quoted(row)} ends before it starts. Give [start, end], not a duration.")
    return rows


def box_fault(frames: NDArray[np.int64], boxes: NDArray[np.float64]) -> str:
    """What is wrong with the first box that cannot be scored, and the cure. Empty if all is well."""
    if not len(boxes) or (np.abs(boxes).max() <= MAX_COORDINATE and min(boxes[:, 2].min(), boxes[:, 3].min()) >= 0):
        return ""
    row = int(np.argmin((np.abs(boxes) <= MAX_COORDINATE).all(axis=1) & (boxes[:, 2:] >= 0).all(axis=1)))
    fault = (
        "has a negative size" if np.all(np.abs(boxes[row]) <= MAX_COORDINATE) else "holds NaN or a number out of range"
    )
    return f"the box {boxes[row].tolist()} in frame {frames[row]} {fault}. Give x, y, width and height, or no box."
