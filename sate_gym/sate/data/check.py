"""Say what is missing or damaged in SATE data."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from sate_gym.core.errors import DataError
from sate_gym.core.images import load_rgb
from sate_gym.sate.data.photos.coco import Photo
from sate_gym.sate.data.photos.source import open_photos, split_of
from sate_gym.sate.data.question_files import find_files, read_usable
from sate_gym.sate.records import SPLITS, Question

_WITHHELD = (
    "{count:,} more need Ego-Exo4D frames, which no download holds. Rebuild them with `sate-gym data egoexo`, or give "
    "`eval` and `train` --skip-missing"
)


def sate_checks(path: Path, decode: bool = True) -> list[Callable[[], str]]:
    """A check for each file of questions or rows in `path`. It describes a sound file, or raises `DataError`.

    With `decode`, every picture is decoded too, and only once, although the two settings share their pictures.
    """
    fault_of = cache(_decoding_fault) if decode else None
    if source := open_photos(path, "active"):
        return [partial(_check_photos, path, source.photos, fault_of)]
    return [partial(_check_file, file, fault_of) for file in find_files(path)]


def _check_photos(path: Path, photos: list[Photo], fault_of: Callable[[Path], str] | None) -> str:
    _decode_all(path, [photo.path for photo in photos], fault_of)
    counts = Counter(map(split_of, photos))
    return f"{path}: {len(photos):,} annotated photos; " + ", ".join(f"{counts[one]:,} {one}" for one in SPLITS)


def _check_file(path: Path, fault_of: Callable[[Path], str] | None) -> str:
    file = read_usable(path)
    if not file.records:
        return f"{path}: no record can be used yet; {_WITHHELD.format(count=file.summary.skipped)}"
    pictures = sorted(file.folder / name for name in file.digests)
    _decode_all(path, pictures, fault_of)
    kind = "questions" if isinstance(file.records[0], Question) else "training rows"
    generated = " about generated scenes" if file.summary.generated else ""
    notes = [f"{path}: {len(file.records):,} {kind}{generated}, {len(pictures):,} pictures"]
    if file.splits:
        notes.append(f"split {' and '.join(sorted(file.splits))}")
    if file.summary.skipped:
        notes.append(_WITHHELD.format(count=file.summary.skipped))
    return "; ".join(notes)


def _decode_all(path: Path, pictures: list[Path], fault_of: Callable[[Path], str] | None) -> None:
    if fault_of is not None:
        pool = ThreadPoolExecutor(4)
        try:
            if faults := [fault for fault in pool.map(fault_of, pictures) if fault]:
                raise DataError(f"{path}: names damaged pictures.", faults)
        finally:
            pool.shutdown(cancel_futures=True)


def _decoding_fault(picture: Path) -> str:
    try:
        load_rgb(picture)
    except DataError as error:
        return str(error)
    return ""
