"""The zip itself: `bundle.json`, and four files in a folder for each run."""

import hashlib
import shutil
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

import sate_gym
from sate_gym.core.errors import DataError, quoted
from sate_gym.core.files import replacing
from sate_gym.runs.run import EPISODES, METRICS
from sate_gym.runs.stored import MANIFEST
from sate_gym.sate.predictions import PREDICTIONS

FORMAT = 2
"""Format 1 has the same files, with intervals from the percentile bootstrap."""
CONTENTS = "bundle.json"
FILES = (MANIFEST, EPISODES, METRICS, PREDICTIONS)
MAX_RUNS = 64
MAX_BYTES = 2**30
"""Packed or unpacked. The whole benchmark with 2,000 tokens of reasoning on every turn still fits."""
_MAX_CONTENTS_BYTES = 2**20
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError, OSError)


class _Member(msgspec.Struct, frozen=True):
    folder: Annotated[str, msgspec.Meta(pattern=r"\A[0-9]{1,3}-(active|passive)\Z")]
    sha256: dict[str, str]


class _Contents(msgspec.Struct, frozen=True):
    format: int
    written_by: str
    runs: Annotated[list[_Member], msgspec.Meta(min_length=1, max_length=MAX_RUNS)]


def is_bundle(path: Path) -> bool:
    """Whether a path is meant as a bundle. A damaged one counts, so that verifying it can say what is wrong.

    Args:
        path: Any path, which need not exist.

    >>> is_bundle(Path("results.zip")), is_bundle(Path("."))
    (True, False)
    """
    path = path.expanduser()
    return not path.is_dir() and (path.suffix.lower() == ".zip" or (path.is_file() and zipfile.is_zipfile(path)))


def pack(folders: Sequence[Path], out: Path) -> None:
    """Zip the folders. The same runs always give the same bytes."""
    if sum((folder / name).stat().st_size for folder in folders for name in FILES) > MAX_BYTES - _MAX_CONTENTS_BYTES:
        raise DataError(f"{out}: would unpack to more than {MAX_BYTES // 2**20:,} MiB. Bundle fewer runs together.")
    members = [_Member(folder.name, {name: _digest(folder / name) for name in FILES}) for folder in folders]
    contents = msgspec.json.encode(_Contents(FORMAT, f"sate-gym {sate_gym.__version__}", members))
    with replacing(out) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(_entry(CONTENTS), msgspec.json.format(contents) + b"\n")
        for path in (folder / name for folder in folders for name in FILES):
            with path.open("rb") as file, archive.open(_entry(f"{path.parent.name}/{path.name}"), "w") as packed:
                shutil.copyfileobj(file, packed)


def unpack(path: Path, into: Path) -> tuple[list[Path], list[str], int]:
    """The runs' folders, the files whose checksums are off, and the format. No name in it is trusted as a path."""
    try:
        _check_size(path, path.stat().st_size)
        with zipfile.ZipFile(path) as archive:
            contents = _read_contents(path, archive)
            problems = []
            for run in contents.runs:
                (into / run.folder).mkdir()
                for name in FILES:
                    target = into / run.folder / name
                    with archive.open(f"{run.folder}/{name}") as packed, target.open("wb") as file:
                        shutil.copyfileobj(packed, file)
                    if _digest(target) != run.sha256.get(name):
                        problems.append(f"{run.folder}/{name}: has changed since it was packed (its checksum differs)")
    except _ZIP_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"{path}: cannot be unpacked ({reason}). Check the path, or get the bundle again.") from error
    return [into / run.folder for run in contents.runs], problems, contents.format


def _read_contents(path: Path, archive: zipfile.ZipFile) -> _Contents:
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    names = sorted(entry.filename for entry in entries)
    if CONTENTS not in names:
        raise DataError(
            f"{path}: is not a SATE bundle, as it has no {CONTENTS} at its root. `sate-gym submit RUN_DIR` makes one. "
            "An SVAG submission is scored with --ground-truth and --submission."
        )
    _check_size(path, sum(entry.file_size for entry in entries))
    # zipfile stops at an entry's declared size only for these two methods.
    plain = all(entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries)
    if not plain or archive.getinfo(CONTENTS).file_size > _MAX_CONTENTS_BYTES:
        raise DataError(f"{path}: was not packed by `sate-gym submit`. Pack the runs again with it.")
    try:
        with archive.open(CONTENTS) as file:
            raw: Any = msgspec.json.decode(file.read(_MAX_CONTENTS_BYTES))
        if isinstance(raw, dict) and raw.get("format") not in range(1, FORMAT + 1):
            raise DataError(
                f"{path}: has format {quoted(raw.get('format'))}, and this sate-gym reads 1 to {FORMAT}. Upgrade it."
            )
        contents = msgspec.convert(raw, _Contents)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise DataError(f"{path}: its {CONTENTS} is damaged ({error}). Pack the runs again.") from error
    expected = sorted([CONTENTS, *(f"{run.folder}/{name}" for run in contents.runs for name in FILES)])
    if names != expected or len(set(names)) < len(names):
        problems = [f"{name} is missing" for name in sorted(set(expected) - set(names))]
        problems += [f"{quoted(name)} does not belong in it" for name in sorted(set(names) - set(expected))]
        raise DataError(f"{path}: does not hold exactly the files that it lists. Pack the runs again.", problems)
    return contents


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise DataError(f"{path}: holds more than the limit of {MAX_BYTES // 2**20:,} MiB. Bundle fewer runs together.")


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
    return entry


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
