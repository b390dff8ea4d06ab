"""Read text and JSON as people really save them, and write files whole or not at all."""

import errno
import json
import os
import platform
import re
import secrets
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from sate_gym.core.errors import DataError, SateGymError, SettingError, quoted

MAX_TEXT_BYTES = 512 * 2**20
MAX_JSON_DEPTH = 64
MARK_BYTES = 64 * 1024
ABANDONED_SECONDS = 6 * 3600
"""How long a scratch file must have lain untouched, where its writer cannot be looked for."""

_HOST = f"{zlib.crc32(platform.node().encode(errors='replace')):08x}"
_SCRATCH_NAME = re.compile(r"\..+\.(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9})-[0-9a-f]{8}\.tmp")
_JSON_LINES = re.compile(r"\s*+[{\[][^\r\n]*[}\]][ \t]*+[\r\n][\s\ufeff]*+[{\[]")
"""A first line that closes its brackets, and a second that opens others."""
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)


class LockHeld(SateGymError):
    """Another process or thread has the lock that was asked for."""


def read_bytes(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    """The content of a file. One past the size limit is refused before it is read."""
    try:
        if (size := path.stat().st_size) <= max_bytes:
            with path.open("rb") as file:
                content = file.read(size + 1)
                if len(content) > size:  # a pipe, whose size is not known beforehand
                    content += file.read(max_bytes - size)
            if len(content) <= max_bytes:
                return content
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    raise DataError(f"{path}: is larger than the limit of {max_bytes / 2**20:,.0f} MiB. Split it, or check the path.")


def as_text(content: bytes, origin: object) -> str:
    """Unicode text in any of its encodings, with or without a byte-order mark. Line ends are left as they are."""
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DataError(f"{origin}, line {line}: is not UTF-8 text. Save the file as UTF-8.") from error


def as_utf8(content: bytes, origin: object) -> bytes:
    """The same text in UTF-8, for a parser of bytes. A large file that is plain UTF-8 already is not copied."""
    return content if json.detect_encoding(content) == "utf-8" else as_text(content, origin).encode()


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """The content of a text file."""
    return as_text(read_bytes(path, max_bytes), path)


def read_json_values(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> list[Any]:
    """The top-level values of a file: one for JSON, one a line for JSON Lines. Every broken line is reported."""
    text = read_text(path, max_bytes)
    pieces = re.split(r"\r\n?|\n", text) if _JSON_LINES.match(text) else [text]
    values, problems = [], []
    for line, piece in enumerate(pieces, 1):
        try:
            if piece := piece.lstrip("\ufeff").rstrip():  # files that were joined end to end each bring their mark
                values.append(_checked_depth(json.loads(piece, object_pairs_hook=_without_conflicts)))
        except json.JSONDecodeError as error:
            problems.append(f"line {line + error.lineno - 1}, column {error.colno}: {error.msg}")
        except RecursionError:
            problems.append(f"from line {line}: nested more than {MAX_JSON_DEPTH} levels deep")
        except ValueError as error:
            problems.append(f"from line {line}: {error}")
        if len(problems) > DataError.SHOWN:
            break
    if problems:
        raise DataError(f"{path}: is not valid JSON or JSON Lines. Correct it, or download it again.", problems)
    return values


def read_json(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> Any:
    """The one value that a JSON file holds."""
    values = read_json_values(path, max_bytes)
    if len(values) != 1:
        raise DataError(
            f"{path}: should hold one JSON value, but holds {len(values)}. Check that it is the right file."
        )
    return values[0]


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        for key, value in pairs:
            if record[key] != value:
                raise ValueError(f"the key {quoted(key)} is given twice, as {quoted(value)} and {quoted(record[key])}")
    return record


def _checked_depth(value: Any) -> Any:
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        level = [item for item in level if isinstance(item, dict | list)]
        if not level:
            return value
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    raise RecursionError


def scratch_path(path: Path) -> Path:
    """A hidden name beside `path`, which says what process on what machine is writing it."""
    return path.with_name(f".{path.name[:50]}.{_HOST}-{os.getpid()}-{secrets.token_hex(4)}.tmp")


def remove_leftovers(folder: Path) -> None:
    """Delete the scratch files in a folder that nothing is writing any more."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if (name := _SCRATCH_NAME.fullmatch(entry.name)) and _abandoned(name, entry):
                    Path(entry).unlink()


def _abandoned(name: re.Match[str], entry: os.DirEntry[str]) -> bool:
    if time.time() - entry.stat().st_mtime > ABANDONED_SECONDS:
        return True
    if name["host"] == _HOST and os.name == "posix":
        try:
            os.kill(int(name["process"]), 0)  # signal 0 only asks whether the process exists
        except ProcessLookupError:
            return True
    return False


_tidy_once = lru_cache(maxsize=4096)(remove_leftovers)  # a folder may get thousands of files, one after another


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has ended well."""
    scratch = scratch_path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _tidy_once(path.parent.absolute())
        try:
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise SateGymError(
            f"{path}: cannot be written ({error.strerror}). Free some space or choose another place, then try again."
        ) from error


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file so that a crash leaves either the old content or the new."""
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_together(contents: Mapping[Path, Iterable[bytes]]) -> None:
    """Write files that belong together, each given in pieces. A crash never leaves an old one beside a new one."""
    with ExitStack() as held:
        for path, pieces in contents.items():
            with held.enter_context(replacing(path)).open("wb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
        for path in list(contents)[:-1]:  # the last is the first to be replaced
            path.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    """Write indented JSON, whole or not at all."""
    text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    write_bytes(path, text.encode(errors="backslashreplace"))


def check_replaceable(path: Path, kind: str, is_ours: Callable[[Path], bool]) -> None:
    """Refuse to write at a place that the user named, unless it is free or holds our own earlier output of this kind.

    Call it before the work starts, so that a refusal costs nothing. An empty file counts as a free place.

    Args:
        path: Where the command is about to write.
        kind: What it writes, with its article, such as "an SVAG submission".
        is_ours: Tells from an existing file's content whether we wrote it as this kind of output. `has_mark` and
            `is_zip_of` make such functions. One that fails on a file has not recognised it.

    Raises:
        SettingError: If something else is there, or nothing can be written there.
    """
    _check_writable(path)
    if not os.path.exists(path):  # noqa: PTH110 (pathlib raises on a name that is too long)
        return
    if not path.is_file():
        raise SettingError(f"{path}: is {'a folder' if path.is_dir() else 'not an ordinary file'}. Give a file's name.")
    with suppress(OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile):
        if path.stat().st_size == 0 or is_ours(path):
            return
    raise SettingError(
        f"{path}: exists, and is not {kind} that sate-gym wrote, so it was left as it is. "
        "Choose another name, or delete the file first."
    )


def _check_writable(path: Path) -> None:
    """By trying, in the nearest folder that exists. Permissions alone miss a read-only or full disk."""
    try:
        with suppress(FileNotFoundError):
            path.lstat()  # a name that is too long
        probe = scratch_path(next(filter(Path.exists, path.absolute().parents), path) / (path.name or "_"))
        try:
            probe.write_bytes(b"\0")
        finally:
            probe.unlink(missing_ok=True)
    except OSError as error:
        raise SettingError(
            f"{path}: cannot be written ({error.strerror}). Free some space or choose another place."
        ) from error


def has_mark(*marks: bytes) -> Callable[[Path], bool]:
    """Recognises a file that has one of `marks` within `MARK_BYTES` of its start or its end."""

    def recognise(path: Path) -> bool:
        with path.open("rb") as file:
            start = file.read(MARK_BYTES)
            file.seek(max(0, path.stat().st_size - MARK_BYTES))
            end = file.read(MARK_BYTES)
        return any(mark in start or mark in end for mark in marks)

    return recognise


def is_zip_of(member: str, comment: bytes | None = None) -> Callable[[Path], bool]:
    """Recognises a zip archive that holds `member`, and carries `comment` if one is given."""

    def recognise(path: Path) -> bool:
        with zipfile.ZipFile(path) as archive:
            return member in archive.namelist() and comment in (None, archive.comment)

    return recognise


@contextmanager
def locked(
    path: Path,
    *,
    busy: str | None = None,
    while_waiting: Callable[[], None] = lambda: None,
    elsewhere: str = "Choose another place with --out.",
) -> Iterator[None]:
    """Hold a lock against other processes and threads. The system frees it however the process ends.

    Args:
        path: The lock's own file. It and its folder are made if need be.
        busy: The message of the `LockHeld` to raise at once if the lock is taken. Without one, the lock is waited for.
        while_waiting: Called five times a second during the wait, which it may end by raising.
        elsewhere: The sentence that tells the user how to choose another place.

    Raises:
        SateGymError: If the folder cannot be written, or its file system has no locks.
    """
    import filelock

    lock = filelock.FileLock(path, thread_local=False)
    while not lock.is_locked:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0.2 if busy is None else 0)
        except filelock.Timeout:
            if busy is not None:
                raise LockHeld(busy) from None
            while_waiting()
        except (OSError, NotImplementedError) as error:
            if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
                raise SateGymError(
                    f"{path.parent}: cannot be written ({error.strerror}). Free some space or check its permissions. "
                    f"{elsewhere}"
                ) from error
            raise SateGymError(
                f"{path.parent}: is on a file system without file locks, as some network mounts are. Locks keep two "
                f"processes from spoiling each other's work, so use a local disk or have them turned on. {elsewhere}"
            ) from error
    try:
        yield
    finally:
        lock.release()
