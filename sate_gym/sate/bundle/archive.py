"""Pack runs into a bundle, and unpack one. The zip holds `bundle.json`, and four files in a folder for each run."""

import hashlib
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import msgspec

from sate_gym.core.errors import DataError, SettingError, quoted
from sate_gym.core.files import check_replaceable, is_zip_of, replacing
from sate_gym.runs.benchmark import benchmark_type
from sate_gym.runs.records import Decision
from sate_gym.runs.redaction import redacted, shareable
from sate_gym.runs.results import write_run
from sate_gym.runs.run import EPISODES, METRICS, Run
from sate_gym.runs.stored import BUNDLE_FORMAT, MANIFEST, read_manifest
from sate_gym.sate.bundle.replay import replay_faults
from sate_gym.sate.results import benchmark as sate
from sate_gym.sate.results import human_runs
from sate_gym.sate.results.benchmark import PREDICTIONS

CONTENTS = "bundle.json"
FILES = (MANIFEST, EPISODES, METRICS, PREDICTIONS)
MAX_RUNS = 64
MAX_BYTES = 2**30
"""Packed or unpacked. The whole benchmark with 2,000 tokens of reasoning on every turn still fits."""
_MAX_CONTENTS_BYTES = 2**20
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError, OSError)

_KEPT_DETAILS = (
    *("probabilities", "confidence", "earlier_replies", "other_replies", "reader_reply", "other_rule"),
    *("forced", "before_wrappers", "overflow"),
)
"""A policy of the user's own may log anything else in `details`, pictures and paths included."""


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


def is_sate_run(folder: Path) -> bool:
    """Whether a run is of a SATE environment, and so can be bundled.

    Args:
        folder: The run folder.

    Raises:
        DataError: For what is no run folder.
    """
    return benchmark_type(read_manifest(folder.expanduser()).env) is sate.SateBenchmark


def write_bundle(folders: Sequence[str | os.PathLike[str]], out: str | os.PathLike[str]) -> str:
    """Pack SATE runs into a zip that `verify_bundle` can check. Figures and CSV are made anew from each run's log.

    The zip has no pictures, paths or keys. It does hold the questions, their answers and the replies.

    Args:
        folders: The run folders, finished or not.
        out: The zip to write. Only an earlier bundle is ever replaced.

    Returns:
        A line that says what was packed.

    Raises:
        DataError: If a run is not SATE's, is empty, or does not replay.
        SettingError: If `out` is not a zip's name, or another kind of file is there.
    """
    out = Path(out).expanduser()
    if out.suffix.lower() != ".zip":
        raise SettingError(f"A SATE bundle is a zip, so --out must end in .zip, unlike {out}.")
    check_replaceable(out, "a SATE bundle", is_zip_of(CONTENTS))
    paths = {path.resolve(): path for path in (Path(folder).expanduser() for folder in folders)}.values()
    if not 0 < len(paths) <= MAX_RUNS:
        raise SettingError(f"A bundle holds from 1 to {MAX_RUNS} runs, not {len(paths)}.")
    runs = [_checked(path) for path in paths]
    with tempfile.TemporaryDirectory() as scratch:
        copies = [Path(scratch, f"{number}-{sate.setting_of(run)}") for number, run in enumerate(runs, 1)]
        summaries = [_copy(run, copy) for run, copy in zip(runs, copies, strict=True)]
        _pack(copies, out)
    return f"Wrote {out}: {'; '.join(summaries)}. Verify it with: sate-gym score {out}"


def _checked(folder: Path) -> Run:
    if not is_sate_run(folder):
        raise DataError(f"{folder}: is not a SATE run. Submit SATE and SVAG runs separately.")
    run = Run(folder)
    if not len(run):
        raise DataError(f"{folder}: has no finished episode. Run `sate-gym eval` again to resume it.")
    if faults := replay_faults(run):
        raise DataError(f"{folder / EPISODES}: does not replay. Delete these episodes' lines, and resume.", faults)
    return run


def _copy(run: Run, folder: Path) -> str:
    """Write the run as others may see it. Returns a few words on it."""
    trim = partial(_trimmed, by_people=run.manifest.policy == human_runs.POLICY)
    episodes = (msgspec.structs.replace(one, turns=[*map(trim, one.turns)]) for one in run.episodes())
    metrics = write_run(folder, shareable(run.manifest), episodes)
    remarks = ", generated scenes" * metrics["generated"] + ", PARTIAL" * metrics["partial"]
    remarks += ", WRAPPED" * ("shaped" in metrics)
    return f"{metrics['model']} on {metrics['env']} ({len(run):,} episodes{remarks})"


def _trimmed(turn: Decision, by_people: bool) -> Decision:
    kept = {name: value for name, value in turn.details.items() if name in _KEPT_DETAILS}
    if by_people:
        kept |= redacted({name: value for name, value in turn.details.items() if name in human_runs.OWN_DETAILS})
    return msgspec.structs.replace(turn, details=kept)


def _pack(folders: Sequence[Path], out: Path) -> None:
    """Zip the folders. The same runs always give the same bytes."""
    if sum((folder / name).stat().st_size for folder in folders for name in FILES) > MAX_BYTES - _MAX_CONTENTS_BYTES:
        raise DataError(f"{out}: would unpack to more than {MAX_BYTES // 2**20:,} MiB. Bundle fewer runs together.")
    members = [_Member(folder.name, {name: _digest(folder / name) for name in FILES}) for folder in folders]
    contents = msgspec.json.encode(_Contents(BUNDLE_FORMAT, f"sate-gym {metadata.version('sate-gym')}", members))
    with replacing(out) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(_entry(CONTENTS), msgspec.json.format(contents) + b"\n")
        for path in (folder / name for folder in folders for name in FILES):
            with path.open("rb") as file, archive.open(_entry(f"{path.parent.name}/{path.name}"), "w") as packed:
                shutil.copyfileobj(file, packed)


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
    return entry


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
        if isinstance(raw, dict) and raw.get("format") not in range(1, BUNDLE_FORMAT + 1):
            raise DataError(
                f"{path}: has format {quoted(raw.get('format'))}, and this sate-gym reads 1 to {BUNDLE_FORMAT}. "
                "Upgrade it."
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
