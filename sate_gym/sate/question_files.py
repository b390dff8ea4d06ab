"""Read SATE-Bench's benchmark and training files. Everything is checked first, and all problems reported at once."""

import os
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from sate_gym.core.errors import DataError, quoted
from sate_gym.core.sources import DataSummary
from sate_gym.sate import fields
from sate_gym.sate.actions import OPTION_LETTERS
from sate_gym.sate.declarations import GENERATED_FORMAT as GENERATED_FORMAT
from sate_gym.sate.declarations import MAX_VIEWS as MAX_VIEWS
from sate_gym.sate.declarations import evidence_of, generation, split_of
from sate_gym.sate.fields import Fields
from sate_gym.sate.ledger import file_fingerprint
from sate_gym.sate.locating import find_files as find_files
from sate_gym.sate.locating import locate, raw_records
from sate_gym.sate.pictures import PictureFolder, relative_path
from sate_gym.sate.records import Question, Setting, TrainingRow

Record = TypeVar("Record", Question, TrainingRow)

_EGO_EXO_HELP = (
    "{count:,} of its {total:,} records need Ego-Exo4D frames, which may not be redistributed and so are not in a "
    "fresh download. To get them, sign the licence at ego-exo4d-data.org, and run `sate-gym data egoexo` on the "
    "manifests in data_preparation/egoexo4d of github.com/gtc-gh/SATE-Bench. To go on without those records, pass "
    "--skip-missing (skip_missing=True in Python); every result is then marked partial."
)


@dataclass(frozen=True)
class DataFile(Generic[Record]):
    """The checked content of one file. PictureFile paths are relative to `folder`."""

    folder: Path
    records: tuple[Record, ...]
    summary: DataSummary
    splits: frozenset[str] = frozenset()
    """The splits that the records belong to. Empty unless every one of them declares its own."""
    digests: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """Of each picture, by its path."""


class FramesWithheld(DataError):
    """A sound file, all of whose records need Ego-Exo4D frames that have not been rebuilt."""

    count = 0


def read_questions(
    data: str | os.PathLike[str], setting: Setting, *, skip_missing: bool = False, check_pictures: bool = True
) -> DataFile[Question]:
    """Read the questions of one setting. `data` is the dataset's root, its `benchmark` folder or one file."""
    path = locate(data, "benchmark", f"spatial_{setting}")
    return check_questions(path, raw_records(path), setting, skip_missing=skip_missing, check_pictures=check_pictures)


def check_questions(
    path: Path, records: list[Any], setting: Setting, *, skip_missing: bool = False, check_pictures: bool = True
) -> DataFile[Question]:
    """Check and convert the records of the file at `path`."""
    kind = _kind(records)
    if kind == "training":
        raise DataError(f"{path}: holds single-view training rows, which have no ring to play. Give a benchmark file.")
    if kind not in (None, setting):
        raise DataError(
            f"{path}: holds {kind.title()} questions. Use SATE-{kind.title()}-v0, or give spatial_{setting}.json."
        )
    return _read(
        path, records, lambda record, find: _question(record, find if check_pictures else str, setting), skip_missing
    )


def read_training_rows(
    data: str | os.PathLike[str], split: str = "train", *, skip_missing: bool = False
) -> DataFile[TrainingRow]:
    """Read single-view rows. `data` is the dataset's root, its `train` folder or one file; `split` is train or val."""
    path = locate(data, "train", split)
    return _read(path, raw_records(path), _training_row, skip_missing)


def read_any(path: Path, *, skip_missing: bool = False) -> DataFile[Question] | DataFile[TrainingRow]:
    """Read one file of whichever kind it is."""
    kind = _kind(raw_records(path)) or ("passive" if "passive" in path.name.lower() else "active")
    if kind == "training":
        return read_training_rows(path, skip_missing=skip_missing)
    return read_questions(path, cast(Setting, kind), skip_missing=skip_missing)


def declared_splits(path: Path) -> frozenset[str]:
    """The splits that a file's records belong to, without checking the rest. Empty unless each declares its own."""
    splits = {split_of(Fields(raw)) or "" for raw in raw_records(path) if isinstance(raw, dict)}
    return frozenset(() if "" in splits else splits)


FindPicture = Callable[[str], str]


def _read(
    path: Path, records: list[Any], build: Callable[[Fields, FindPicture], Record | None], skip_missing: bool
) -> DataFile[Record]:
    folder = PictureFolder(path.absolute().parent)
    kept: list[Record] = []
    digests: dict[str, bytes] = {}
    problems: list[str] = []
    position_of: dict[int, int] = {}
    reported: set[str] = set()
    named: list[str] = []
    splits: set[str] = set()
    skipped, generated = 0, False

    def find(picture: str) -> str:
        named.append(picture)
        return folder.check(picture).path

    for position, raw in enumerate(records, 1):
        if not isinstance(raw, dict):
            problems.append(f"record {position}: must be an object with named fields, not {quoted(raw)}")
            continue
        record = Fields(raw)
        named.clear()
        built = build(record, find)
        generated |= generation(record) is not None
        splits.add(split_of(record) or "")
        index = record.read("index", fields.whole)
        if index is not None and position_of.setdefault(index, position) != position:
            record.faults.append(f"`index` is also that of record {position_of[index]}; give each its own")
        pictures = [folder.check(name) for name in named]
        dataset = record.read("dataset", str, required=False) or ""
        withheld = [p for p in pictures if p.missing and _is_ego_exo(f"{dataset}/{p.path}")]
        for picture in pictures:
            if picture.fault and picture not in withheld and picture.path not in reported:
                reported.add(picture.path)
                record.faults.append(picture.fault)
        where = f"record {position}" + ("" if index is None else f" (index {index})")
        problems += [f"{where}: {fault}" for fault in dict.fromkeys(record.faults)]
        if withheld:
            skipped += 1
        elif built is not None:
            kept.append(built)
            digests |= {picture.path: picture.digest for picture in pictures}

    advice = _EGO_EXO_HELP.format(count=skipped, total=len(records))
    if problems:
        also = [advice] if skipped and not skip_missing else []
        count = len(also + problems)
        raise DataError(
            f"{path}: {count:,} problem{'s' * (count > 1)} to correct before it can be used.", also + problems
        )
    if skipped and not skip_missing:
        raise DataError(f"{path}: {advice}")
    if not kept:
        error = FramesWithheld(
            f"{path}: every record needs Ego-Exo4D frames, so skipping them leaves none. Rebuild the frames."
        )
        error.count = skipped
        raise error
    fingerprint = file_fingerprint(kept, digests)
    summary = DataSummary(
        name=str(path), fingerprint=fingerprint, total=len(records), generated=generated, skipped=skipped
    )
    return DataFile(folder.root, tuple(kept), summary, frozenset(() if "" in splits else splits), digests)


def _is_ego_exo(name: str) -> bool:
    return "egoexo" in "".join(filter(str.isalpha, name.lower()))


def _kind(records: list[Any]) -> str | None:
    """`training`, `active` or `passive`, if all the records agree."""

    def kind_of(record: Fields) -> str | None:
        if "image_path" in record and "image_paths" not in record:
            return "training"
        if "type" in record:
            return record.read("type", fields.setting)
        return "active" if "active_init_view" in record else "passive" if "passive_views" in record else None

    kinds = {kind_of(Fields(record)) for record in records if isinstance(record, dict)}
    return kinds.pop() if len(kinds) == 1 else None


def _common(record: Fields) -> dict[str, Any]:
    """The fields that questions and training rows share."""
    options, answer = record.read("options", fields.options), record.read("answer", fields.letter)
    if options and answer and not options[OPTION_LETTERS.index(answer)]:
        record.faults.append(f"`answer` is {answer}, which is not among its options; correct one or the other")
    return {
        "index": record.read("index", fields.whole),
        "dataset": record.read("dataset", fields.label, required=False) or "",
        "task": record.read("question_name", fields.task),
        "text": record.read("question", fields.text),
        "options": options,
        "answer": answer,
    }


def _question(record: Fields, find: FindPicture, setting: Setting) -> Question | None:
    common = _common(record)
    if record.read("type", fields.setting, required=False) not in (None, setting):
        record.faults.append(f"`type` is not '{setting}' like the rest; move the record to the other setting's file")
    paths = tuple(map(find, record.read("image_paths", fields.list_of(relative_path, MAX_VIEWS)) or ()))
    declared = record.read("num_views", fields.whole, required=False)
    if paths and declared not in (None, len(paths)):
        record.faults.append(f"`num_views` is {declared}, but `image_paths` lists {len(paths)}; make them agree")

    def view(value: Any) -> int:
        number = fields.whole(value)
        if paths and not 1 <= number <= len(paths):
            raise ValueError(f"has view {number}, but views count from 1 to {len(paths)}")
        return number

    if setting == "active":
        shown = record.read("active_init_view", fields.list_of(view, 1))
    else:
        shown = record.read("passive_views", fields.list_of(view, MAX_VIEWS))
    scene = record.read("scene", fields.label, required=False)
    evidence = evidence_of(record, view, common["options"] or ())
    if record.faults or shown is None:
        return None
    scene = scene.replace("\\", "/") if scene else posixpath.dirname(paths[0])
    return Question(
        **common, scene=scene, num_views=len(paths), shown_views=shown, image_paths=paths, evidence=evidence
    )


def _training_row(record: Fields, find: FindPicture) -> TrainingRow | None:
    common = _common(record)
    setting = record.read("type", fields.setting)
    path = record.read("image_path", lambda value: find(relative_path(value)))
    if record.faults or path is None:
        return None
    return TrainingRow(**common, setting=cast(Setting, setting), image_path=path)
