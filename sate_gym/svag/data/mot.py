"""Read and write MOTChallenge text: rows of `frame, id, x, y, width, height, …`, with frames counted from 1."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sate_gym.core.errors import DataError, quoted
from sate_gym.core.files import read_text
from sate_gym.svag.data.faults import Faults, RecordFault, box_fault, warn_about
from sate_gym.svag.records import MAX_VIDEO_LENGTH, Track

DISTRACTORS = (2, 7, 8, 12)
"""MOTChallenge's classes for a person on a vehicle, a static person, a distractor and a reflection."""
_DISTRACTOR_NAMES = ("persononvehicle", "staticperson", "distractor", "reflection")
_LAST_CLASS = 13
_LABELS, _MAX_LABEL_BYTES = "labels.txt", 2**20

_HEADER = re.compile(
    r"frame\w*( \w+)?\W+\w* ?id\W+(?>\w*(x|left)\w*)\W+(?>\w*(y|top)\w*)\W+(?>\w*w\w*)\W+\w*h", re.IGNORECASE
)
_ERROR_CELL = re.compile(r"#(?:#*|[^\s\d,;#][^\s,;]*)(?:[\s,;]+[-\d.]+){5}")
_COMMA_CURE = "If its numbers have decimal commas, save it with points, or with semicolons between the cells."


def read_mot(path: Path | str, *, truth: bool = False) -> tuple[Track, ...]:
    """Read a tracker's output or ground truth as MOTChallenge text.

    Args:
        path: A file whose rows start with frame, id, x, y, width and height. Commas, semicolons, tabs or spaces may
            stand between them.
        truth: Leave out the rows that MOTChallenge does not score: those whose seventh column is 0, and those whose
            eighth is one of its distractor classes (2, 7, 8 and 12). Classes are your own if a `labels.txt` beside
            the file gives them other names, one on a line, or if any is not among MOTChallenge's 1 to 13.

    Returns:
        The tracks by rising id. Each unbroken run of a track's frames becomes a window.

    Raises:
        DataError: Naming each faulty line or track.

    >>> _ = Path("gt.txt").write_text("1,7,10,20,30,40,1,1,1\\n2,7,12,20,30,40,1,1,1\\n2,8,90,20,30,40,0,8,1")
    >>> [(track.track_id, track.frames.tolist()) for track in read_mot("gt.txt", truth=True)]
    [(7, [1, 2])]
    """
    path = Path(path)
    table = _table(path)
    if truth:
        distractors = _distractors(path, table[:, 7])
        table = table[table[:, 6] != 0]
        distracting = np.isin(table[:, 7], distractors)
        what = f"rows of MOTChallenge's distractor classes are left out (list classes of your own in {_LABELS})"
        warn_about(path, what, [f"track {number:.0f}" for number in np.unique(table[distracting, 1])])
        table = table[~distracting]
    table = table[np.lexsort((table[:, 0], table[:, 1]))]
    tracks, faults = [], Faults(path)
    for rows in np.split(table, np.flatnonzero(np.diff(table[:, 1])) + 1) if len(table) else ():
        track = Track.from_frames(int(rows[0, 1]), rows[:, 0], rows[:, 2:6].copy())
        with faults.at(f"track {track.track_id}"):
            if len(repeated := track.frames[1:][np.diff(track.frames) == 0]):
                raise RecordFault(f"is repeated in frame {repeated[0]}. Give each object its own id.")
            if fault := box_fault(track.frames, track.boxes):
                raise RecordFault(fault)
        tracks.append(track)
    faults.report()
    return tuple(tracks)


def mot_lines(tracks: Iterable[Track]) -> Iterator[str]:
    """The tracks as text: by frame, with the score of the best window that holds the box."""
    rows = []
    for track in tracks:
        scores = np.zeros(len(track.frames))
        for start, end, score in track.windows[np.argsort(track.windows[:, 2])].tolist():
            scores[slice(*track.frames.searchsorted([start, end], side="right"))] = score
        rows.append(np.column_stack([track.frames, np.full(len(scores), track.track_id), track.boxes, scores]))
    table = np.concatenate([np.empty((0, 7)), *rows])
    for row in table[np.argsort(table[:, 0], kind="stable")]:
        yield "{:.0f},{:.0f},{:.2f},{:.2f},{:.2f},{:.2f},{:.4f},-1,-1,-1\n".format(*row)


def _distractors(path: Path, classes: NDArray[np.float64]) -> Sequence[int]:
    """Annotation tools such as CVAT number a project's own classes from 1, and name them in a file."""
    for labels in (one for one in path.parent.glob("*") if one.name.lower() == _LABELS and one != path):
        lines = (re.sub(r"[\W_]+", "", line.lower()) for line in read_text(labels, _MAX_LABEL_BYTES).splitlines())
        if names := list(filter(None, lines)):
            return [number for number, name in enumerate(names, 1) if name in _DISTRACTOR_NAMES]
    return DISTRACTORS if ((classes >= 1) & (classes <= _LAST_CLASS)).all() else ()


def _table(path: Path) -> NDArray[np.float64]:
    """Every row's frame, id, box, flag or confidence, and class. Where they are not given, the last two are 1."""
    text = read_text(path)
    has_points = "." in text
    rows, problems = [], []
    widths: defaultdict[str, list[tuple[int, int, int]]] = defaultdict(list)
    for number, line in _data_lines(text):
        try:
            delimiter, cells = _cells(line)
            if not cells[0].strip():
                raise RecordFault("starts with an empty cell. Fill in its frame, or delete the empty column.")
            filled = len(cells) - next(place for place, cell in enumerate(reversed(cells)) if cell.strip())
            rows.append(_row(cells[:filled], suspect_commas=delimiter == "," and not has_points))
            widths[delimiter].append((number, len(cells), filled))
        except RecordFault as fault:
            problems.append(f"line {number}: {fault}")
        except (ValueError, csv.Error):
            problems.append(f"line {number}: {quoted(line)} should be the numbers frame, id, x, y, width, height.")
        if len(problems) > DataError.SHOWN:
            break
    problems += [problem for lines in widths.values() for problem in _ragged(lines)]
    if problems:
        raise DataError(f"{path}: is not MOTChallenge text. Correct these lines:", problems)
    return np.array(rows, dtype=np.float64).reshape(-1, 8)


def _data_lines(text: str) -> Iterator[tuple[int, str]]:
    """A spreadsheet's errors, such as #REF!, start as comments do, but are followed by the rest of a row."""
    for number, line in enumerate(text.splitlines(), 1):
        line = line.strip(" \ufeff\x1a")
        if not (content := line.lstrip(' \t,;"')):
            continue
        is_comment = content.startswith("#") and not _ERROR_CELL.match(content[:200].replace('"', ""))
        if not (is_comment or content.startswith("sep=") or _HEADER.match(content[:120])):
            yield number, line


def _cells(line: str) -> tuple[str, list[str]]:
    """Split at commas, unless semicolons, tabs or spaces do that job; a comma is then a decimal mark."""
    if ";" in line.rstrip(";"):
        return ";", line.replace('"', "").replace(",", ".").split(";")
    line = line.rstrip(";")
    if "," in line.split(maxsplit=1)[0] or " ," in line:
        return ",", next(csv.reader([line], skipinitialspace=True)) if '"' in line else line.split(",")
    cells = line.replace('"', "").replace(",", ".")
    return ("\t", cells.split("\t")) if "\t" in line.rstrip() else (" ", cells.split())


def _row(cells: list[str], suspect_commas: bool) -> tuple[float, ...]:
    frame, track_id, x, y, width, height = map(float, cells[:6])
    if not (frame.is_integer() and 1 <= frame <= MAX_VIDEO_LENGTH):
        raise RecordFault(f"the frame is {frame:g}. Count from 1, up to {MAX_VIDEO_LENGTH:,}.")
    if not (track_id.is_integer() and abs(track_id) < 2**53):
        raise RecordFault(f"the id is {track_id:g}. Give a whole number.")
    flag = float(cells[6]) if len(cells) > 6 else 1.0
    if suspect_commas and len(cells) >= 10 and abs(flag) > 1 and (len(cells) > 10 or cells[8].strip() != "-1"):
        raise RecordFault(f"has {len(cells)} whole numbers, which are not MOTChallenge's columns. {_COMMA_CURE}")
    # Files of ten columns have a position in the world where later ones have the class, unless they end with -1.
    has_class = len(cells) in (8, 9) or (len(cells) == 10 and cells[9].strip() in ("-1", "-1.0"))
    kind = cells[7].strip().removesuffix(".0") if has_class else ""
    return frame, track_id, x, y, width, height, flag, float(kind) if kind.isdecimal() else 1.0


def _ragged(lines: list[tuple[int, int, int]]) -> Iterator[str]:
    """A row with more or fewer cells than the rest has had a number split, a cell deleted or its end cut off."""
    usual, usual_filled = (Counter(line[place] for line in lines).most_common(1)[0][0] for place in (1, 2))
    for number, cells, filled in lines:
        if cells != usual and filled != usual_filled:
            cure = _COMMA_CURE if filled > usual_filled else "Restore the cells that it lacks."
            yield f"line {number}: has {filled} cells, where other lines have {usual_filled}. {cure}"
