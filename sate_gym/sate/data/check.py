"""Say what is missing or damaged in SATE or SVAG data."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sate_gym.core.errors import DataError
from sate_gym.core.images import load_rgb
from sate_gym.sate.locating import find_files
from sate_gym.sate.question_files import DataFile, FramesWithheld, read_any
from sate_gym.sate.records import Question
from sate_gym.svag.data.published import is_svag_file
from sate_gym.svag.data.source import check_svag

T = TypeVar("T")

_WITHHELD = (
    "{count:,} more need Ego-Exo4D frames, which no download holds. Rebuild them with `sate-gym data egoexo`, or give "
    "`eval` and `train` --skip-missing"
)


class Finding(NamedTuple):
    sound: bool
    text: str


def check(path: Path, videos: Path | None = None, decode: bool = True) -> Iterator[Finding]:
    """One finding for each file of questions or queries. With `decode`, every picture and frame is decoded too."""
    if videos is not None or is_svag_file(path):
        yield _finding(lambda: check_svag(path, videos, decode))
        return
    decoded: dict[Path, str] = {}
    for file in find_files(path):
        yield _finding(lambda: _check_sate(file, decoded if decode else None))  # noqa: B023


def _finding(describe: Callable[[], str]) -> Finding:
    try:
        return Finding(True, describe())
    except DataError as error:
        return Finding(False, str(error))


def _check_sate(path: Path, decoded: dict[Path, str] | None) -> str:
    """`decoded` remembers each picture's fault or its absence, since the two settings share their pictures."""
    try:
        file: DataFile[Any] = read_any(path, skip_missing=True)
    except FramesWithheld as error:
        return f"{path}: no record can be used yet; {_WITHHELD.format(count=error.count)}"
    pictures = sorted(file.folder / name for name in file.digests)
    if decoded is not None:
        fresh = [picture for picture in pictures if picture not in decoded]
        decoded.update(zip(fresh, _faults(load_rgb, fresh), strict=True))
        if faults := [decoded[picture] for picture in pictures if decoded[picture]]:
            raise DataError(f"{path}: names damaged pictures.", faults)
    kind = "questions" if isinstance(file.records[0], Question) else "training rows"
    generated = " about generated scenes" if file.summary.generated else ""
    notes = [f"{path}: {len(file.records):,} {kind}{generated}, {len(pictures):,} pictures"]
    if file.splits:
        notes.append(f"split {' and '.join(sorted(file.splits))}")
    if file.summary.skipped:
        notes.append(_WITHHELD.format(count=file.summary.skipped))
    return "; ".join(notes)


def _faults(decode: Callable[[T], object], items: Iterable[T]) -> list[str]:
    """What went wrong with each item; empty where nothing did."""

    def attempt(item: T) -> str:
        try:
            decode(item)
        except DataError as error:
            return str(error)
        return ""

    pool = ThreadPoolExecutor(4)
    try:
        return list(pool.map(attempt, items))
    finally:
        pool.shutdown(cancel_futures=True)
