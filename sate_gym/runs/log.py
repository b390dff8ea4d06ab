"""Append-only JSON Lines files that survive a crash at any byte."""

import codecs
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from sate_gym.core.errors import DataError

T = TypeVar("T")

MAX_LINE_BYTES = 256 * 2**20


def read_log(path: Path, record_type: type[T]) -> Iterator[tuple[int, T]]:
    """Each record with its offset. A half-written last line is passed over; damage anywhere else is an error."""
    decoder = msgspec.json.Decoder(record_type)
    for number, offset, line in _lines(path):
        try:
            yield offset, decoder.decode(line)
        except (ValueError, RecursionError) as error:
            if line.endswith(b"\n") or len(line) >= MAX_LINE_BYTES:
                raise DataError(
                    f"{path}, line {number}: is damaged ({error}). Restore the file, or delete that line and run "
                    "`sate-gym eval` again to replay its episode."
                ) from error


def read_at(path: Path, offset: int, record_type: type[T]) -> T:
    """The record that `read_log` found at `offset`."""
    with path.open("rb") as file:
        file.seek(offset)
        return msgspec.json.decode(file.readline(), type=record_type)


def _lines(path: Path) -> Iterator[tuple[int, int, bytes]]:
    try:
        with path.open("rb") as file:
            offset = file.seek(3 if file.read(3) == codecs.BOM_UTF8 else 0)
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
                if not line.isspace():
                    yield number, offset, line
                offset += len(line)
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror}). Check its permissions.") from error


def encode_line(record: Any) -> bytes:
    """A record as one line. NumPy values become plain ones, and half characters in a reply become U+FFFD."""
    try:
        return msgspec.json.encode(record, enc_hook=_plain) + b"\n"
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(record, enc_hook=_plain), ensure_ascii=False)
        whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return msgspec.json.encode(json.loads(whole)) + b"\n"


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)


class LogWriter:
    """Appends whole lines, each on disk before `append` returns. Only one writer may have a file open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("ab", buffering=0)
        self._end = self._mend()

    def _mend(self) -> int:
        """Finish or drop a last line that a crash left without its line end."""
        offset, last = 0, b"\n"
        for _, offset, last in _lines(self.path):  # noqa: B007
            pass
        if not last.endswith(b"\n"):
            try:
                msgspec.json.decode(last)
                self._file.write(b"\n")
            except (ValueError, RecursionError):
                self._file.truncate(offset)
        return os.fstat(self._file.fileno()).st_size

    def append(self, *lines: bytes) -> None:
        """Raises `OSError` with the file as it was, if the lines cannot be written."""
        content = memoryview(b"".join(lines))
        try:
            if os.fstat(self._file.fileno()).st_size != self._end:  # an interrupted append left part of a line
                self._file.truncate(self._end)
            written = 0
            while written < len(content):
                written += self._file.write(content[written:])
            os.fsync(self._file.fileno())
        except OSError:
            with suppress(OSError):
                self._file.truncate(self._end)
            raise
        self._end += len(content)

    def close(self) -> None:
        self._file.close()
