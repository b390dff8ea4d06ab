"""Read SATE-Bench's benchmark and training files. Everything is checked first, and all problems reported at once."""

import hashlib
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import msgspec

from sate_gym.core.errors import DataError, quoted
from sate_gym.core.files import read_json_values
from sate_gym.core.sources import DataSummary
from sate_gym.sate.data import fields
from sate_gym.sate.data.fields import Fields
from sate_gym.sate.data.pictures import PictureFile, PictureFolder
from sate_gym.sate.records import (
    GENERATED_FORMAT,
    MAX_VIEWS,
    OPTION_LETTERS,
    Evidence,
    Question,
    Setting,
    TrainingRow,
    abstention_among,
    minimal_sets,
)

Record = TypeVar("Record", Question, TrainingRow)

MAX_EVIDENCE_SETS = 4096
_SOURCE_SPLIT = re.compile(r"[^/]*/(train|val|test)\b")
_EGO_EXO_HELP = (
    "{count:,} of its {total:,} records need Ego-Exo4D frames, which may not be redistributed and so are not in a "
    "fresh download. To get them, sign the licence at ego-exo4d-data.org, and run `sate-gym data egoexo` on the "
    "manifests in data_preparation/egoexo4d of github.com/gtc-gh/SATE-Bench. To go on without those records, pass "
    "--skip-missing (skip_missing=True in Python); every result is then marked partial."
)


@dataclass(frozen=True)
class DataFile(Generic[Record]):
    """The checked content of one file. Pictures' paths are relative to `folder`."""

    folder: Path
    records: tuple[Record, ...]
    summary: DataSummary
    splits: frozenset[str] = frozenset()
    """The splits that the records belong to. Empty unless every one of them declares its own."""
    digests: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """Of each picture, by its path."""


def read_questions(
    data: str | os.PathLike[str], setting: Setting, *, skip_missing: bool = False, check_pictures: bool = True
) -> DataFile[Question]:
    """Read the questions of one setting. `data` is the dataset's root, its `benchmark` folder or one file."""
    path = locate(data, "benchmark", f"spatial_{setting}")
    return check_records(path, raw_records(path), setting, skip_missing=skip_missing, check_pictures=check_pictures)


def read_training_rows(
    data: str | os.PathLike[str], split: str = "train", *, skip_missing: bool = False
) -> DataFile[TrainingRow]:
    """Read single-view rows. `data` is the dataset's root, its `train` folder or one file; `split` is train or val."""
    path = locate(data, "train", split)
    return check_records(path, raw_records(path), "training", skip_missing=skip_missing)


def read_usable(path: Path, kind: str | None = None) -> DataFile[Any]:
    """Read the records that need no missing Ego-Exo4D frames, even if there are none. By default they tell the kind."""
    records = raw_records(path)
    kind = kind or _kind(records) or ("passive" if "passive" in path.name.lower() else "active")
    return check_records(path, records, kind, skip_missing=True, allow_none=True)


def declared_splits(path: Path) -> frozenset[str]:
    """The splits that a file's records belong to, without checking the rest. Empty unless each declares its own."""
    splits = {split_of(Fields(raw)) or "" for raw in raw_records(path) if isinstance(raw, dict)}
    return frozenset(() if "" in splits else splits)


# Finding a file, and the records in it.


def locate(data: str | os.PathLike[str], folder: str, stem: str) -> Path:
    """The file that `data` means: itself, or `stem`.json in it or in its `folder`."""
    given = Path(data).expanduser()
    if not os.path.exists(given):  # noqa: PTH110 (pathlib raises on a name that is too long)
        given = Path(str(given).replace("\\", "/"))
    found = _find(given, folder, stem) if os.path.isdir(given) else given  # noqa: PTH112
    if found is None:
        raise DataError(
            f"{given}: has neither {stem}.json nor {folder}/{stem}.json. "
            f"Give the dataset's root, its {folder} folder or the file itself."
            + " Annotated photos need an instances.json."
            * (stem == "spatial_active")
        )
    return found


def find_files(data: Path) -> list[Path]:
    """The benchmark and training files that a folder holds; or, given a file, that file."""
    if not data.is_dir():
        return [data]
    places = [("benchmark", "spatial_active"), ("benchmark", "spatial_passive"), ("train", "train"), ("train", "val")]
    found = [path for folder, stem in places if (path := _find(data, folder, stem))]
    return found or [locate(data, *places[0])]


def training_files(data: str | os.PathLike[str]) -> list[Path]:
    """`train.json`, and `val.json` if it lies beside it."""
    train = locate(data, "train", "train")
    val = _find(train.parent, "train", "val")
    return [train, val] if val and val.parent == train.parent and val != train else [train]


def _find(root: Path, folder: str, stem: str) -> Path | None:
    contents = PictureFolder(root)
    names = (f"{where}{stem}{suffix}" for where in ("", f"{folder}/") for suffix in (".json", ".jsonl"))
    return next((root / found for name in names if (found := contents.find(name))), None)


def raw_records(path: Path) -> list[Any]:
    """A file's records as they are written, unchecked."""
    values = read_json_values(path)
    if len(values) == 1 and isinstance(values[0], dict) and "question" not in Fields(values[0]):
        if values[0].keys() >= {"images", "annotations", "categories"}:
            raise DataError(f"{path}: holds annotated photos. To make rings of them, name it instances.json.")
        lists = [value for value in values[0].values() if isinstance(value, list)]
        values = lists if len(lists) == 1 else values  # a wrapper such as {"data": [...]}
    records = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    if any(
        isinstance(record, dict) and record.keys() & {"queries", "video_name"} and "question" not in Fields(record)
        for record in records[:1]
    ):
        raise DataError(f"{path}: holds SVAG queries. Play them with --env SVAG-Grounding-v0.")
    if not records:
        raise DataError(f"{path}: holds no records. It should be a JSON list of them, or JSON Lines.")
    return records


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


# Checking a file.


def check_records(
    path: Path,
    records: list[Any],
    kind: str,
    *,
    skip_missing: bool,
    check_pictures: bool = True,
    allow_none: bool = False,
) -> DataFile[Any]:
    """Check and convert the records of the file at `path`. `kind` is `active`, `passive` or `training`."""
    if kind != "training" and (found := _kind(records)) not in (None, kind):
        if found == "training":
            raise DataError(
                f"{path}: holds single-view training rows, which have no ring to play. Give a benchmark file."
            )
        other = str(found).title()
        raise DataError(f"{path}: holds {other} questions. Use SATE-{other}-v0, or give spatial_{kind}.json.")
    folder = PictureFolder(path.absolute().parent)
    check = folder.check if check_pictures else PictureFile
    kept: list[Any] = []
    digests: dict[str, bytes] = {}
    problems: list[str] = []
    position_of: dict[int, int] = {}
    reported: set[str] = set()
    splits: set[str] = set()
    skipped, generated = 0, False
    for position, raw in enumerate(records, 1):
        if not isinstance(raw, dict):
            problems.append(f"record {position}: must be an object with named fields, not {quoted(raw)}")
            continue
        record = Fields(raw)
        built, pictures = _training_row(record, check) if kind == "training" else _question(record, check, kind)
        generated |= generation(record) is not None
        splits.add(split_of(record) or "")
        index = record.read("index", fields.whole)
        if index is not None and position_of.setdefault(index, position) != position:
            record.faults.append(f"`index` is also that of record {position_of[index]}; give each its own")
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

    how_to_rebuild = _EGO_EXO_HELP.format(count=skipped, total=len(records))
    if problems:
        also = [how_to_rebuild] if skipped and not skip_missing else []
        count = len(also + problems)
        raise DataError(
            f"{path}: {count:,} problem{'s' * (count > 1)} to correct before it can be used.", also + problems
        )
    if skipped and not skip_missing:
        raise DataError(f"{path}: {how_to_rebuild}")
    if not kept and not allow_none:
        raise DataError(
            f"{path}: every record needs Ego-Exo4D frames, so skipping them leaves none. Rebuild the frames."
        )
    fingerprint = file_fingerprint(kept, digests)
    summary = DataSummary(
        name=str(path), fingerprint=fingerprint, total=len(records), generated=generated, skipped=skipped
    )
    return DataFile(folder.root, tuple(kept), summary, frozenset(() if "" in splits else splits), digests)


def _is_ego_exo(name: str) -> bool:
    return "egoexo" in "".join(filter(str.isalpha, name.lower()))


def file_fingerprint(records: Iterable[Question | TrainingRow], digests: Mapping[str, bytes]) -> str:
    """Hash what the records say and show, but not how the file spells or orders them."""
    digest = hashlib.sha256()
    for record in sorted(records, key=lambda record: record.index):
        content = [record.index, record.task, record.text, record.options, record.answer]
        if isinstance(record, Question):
            content += [record.dataset, record.scene, record.shown_views, record.evidence]
        pictures = record.image_paths if isinstance(record, Question) else (record.image_path,)
        digest.update(msgspec.json.encode(content) + b"".join(digests[path] for path in pictures))
    return digest.hexdigest()[:32]


# Reading one record. Each reader returns it, or None if it is faulty, and the pictures that it names.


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


def _training_row(record: Fields, check: Callable[[str], PictureFile]) -> tuple[TrainingRow | None, list[PictureFile]]:
    common = _common(record)
    setting = cast(Setting, record.read("type", fields.setting))
    if (path := record.read("image_path", fields.relative_path)) is None:
        return None, []
    picture = check(path)
    return None if record.faults else TrainingRow(**common, setting=setting, image_path=picture.path), [picture]


def _question(
    record: Fields, check: Callable[[str], PictureFile], setting: str
) -> tuple[Question | None, list[PictureFile]]:
    common = _common(record)
    if record.read("type", fields.setting, required=False) not in (None, setting):
        record.faults.append(f"`type` is not '{setting}' like the rest; move the record to the other setting's file")
    named = record.read("image_paths", fields.list_of(fields.relative_path, MAX_VIEWS)) or ()
    pictures = [check(name) for name in named]
    paths, view = tuple(picture.path for picture in pictures), fields.view_among(len(pictures))
    declared = record.read("num_views", fields.whole, required=False)
    if paths and declared not in (None, len(paths)):
        record.faults.append(f"`num_views` is {declared}, but `image_paths` lists {len(paths)}; make them agree")

    if setting == "active":
        shown = record.read("active_init_view", fields.list_of(view, 1))
    else:
        shown = record.read("passive_views", fields.list_of(view, MAX_VIEWS))
    scene = record.read("scene", fields.label, required=False)
    evidence = _evidence(record, view, common["options"] or ())
    if record.faults or shown is None:
        return None, pictures
    scene = scene.replace("\\", "/") if scene else posixpath.dirname(paths[0])
    question = Question(
        **common, scene=scene, num_views=len(paths), shown_views=shown, image_paths=paths, evidence=evidence
    )
    return question, pictures


# What a record may declare beyond SATE-Bench's own fields.


def generation(record: Fields) -> Fields | None:
    """What `sate-gym data generate` adds to a record. Someone else's field of that name is ignored like any other."""
    extra = record.read("generated", lambda value: Fields(value) if isinstance(value, dict) else None, required=False)
    if extra is None or "format" not in extra or "source" not in extra:
        return None
    if extra.read("format", fields.whole) != GENERATED_FORMAT:
        record.faults.append("`generated` was written by a later sate-gym; upgrade to read it")
    return extra


def split_of(record: Fields) -> str | None:
    """The record's `split`, or else the split that it was generated from."""
    if declared := record.read("split", fields.split_name, required=False):
        return declared
    extra = generation(record)
    found = _SOURCE_SPLIT.match(extra.read("source", str) or "") if extra else None
    return found[1] if found else None


def _evidence(record: Fields, view: Callable[[Any], int], options: Sequence[str]) -> Evidence | None:
    """The record's `evidence`, or else what its generator knew. `view` reads and checks one view's number."""
    view_sets = fields.list_of(fields.list_of(view, MAX_VIEWS), MAX_EVIDENCE_SETS)

    def unambiguous(value: Any) -> tuple[tuple[int, ...], ...]:
        if isinstance(value, list) and len(value) > 1 and not all(isinstance(item, list) for item in value):
            raise ValueError(
                f"is {quoted(value)}, which may mean any of these views or all of them; write [[2], [3]] if either "
                "view is enough, and [[2, 3]] if both are needed"
            )
        return () if value in ([], "") else minimal_sets(view_sets(value))

    declared = record.read("evidence", unambiguous, required=False)
    if (extra := generation(record)) is not None and "sufficient" in extra:
        known, letter = extra.read("sufficient", view_sets) or (), _declared_abstention(extra)
        record.faults += extra.faults
        return Evidence(
            sufficient=declared if declared and declared != minimal_sets(known) else known, abstention=letter
        )
    if not declared:
        return None
    letter = _declared_abstention(record) if "abstention" in record else abstention_among(options)
    if letter and options and not options[OPTION_LETTERS.index(letter)]:
        record.faults.append(f"`abstention` is {letter}, which is not among its options; correct one or the other")
    return Evidence(sufficient=declared, abstention=letter)


def _declared_abstention(record: Fields) -> str:
    return record.read("abstention", lambda value: value and fields.letter(value), required=False) or ""
