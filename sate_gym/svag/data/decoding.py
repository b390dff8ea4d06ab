"""Turn a file in the leaderboard's format, plain or zipped, into plain records whose boxes are already arrays.

Most of such a file is `null`, and the rest is millions of numbers. A tidy file is split by msgspec without building
them, and each track is then decoded on its own. Any other goes through the standard library, which takes more and says
where it fails. Both ways give the same records.
"""

import io
import itertools
import json
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypedDict

import msgspec
import numpy as np
from numpy.typing import NDArray

from sate_gym.core.errors import DataError, quoted
from sate_gym.core.files import as_text, as_utf8, read_bytes

MAX_FILE_BYTES = 2**30
MAX_OBJECTS = 2_000_000
MAX_ZIP_RATIO = 800
"""Deflate packs a file of nothing but nulls about 690 to 1."""
MEMBER = "submission.json"

_Box = tuple[float, float, float, float]
_BOXES = msgspec.json.Decoder(list[_Box | None])


class Spatial(NamedTuple):
    """A track's `spatial` list, without its nulls. If it could not be read, `problem` says why."""

    length: int
    frames: NDArray[np.int64]
    boxes: NDArray[np.float64]
    problem: str = ""


class _Track(TypedDict, total=False):
    track_id: int
    spatial: msgspec.Raw
    temporal: list[list[float] | None] | None


class _Query(TypedDict, total=False):
    query_id: int
    query: str
    video_id: int
    video_name: str
    video_length: int | None
    tracks: list[_Track]


class _Group(TypedDict, total=False):
    name: str
    queries: list[_Query]


class _File(_Group, total=False):
    datasets: list[_Group]
    written_by: str
    format: int
    split: str


def decode_file(path: Path) -> tuple[Any, list[str]]:
    """A file's JSON value, with its keys in lower case and a `Spatial` for every `spatial`, and any zip's names."""
    content = read_bytes(path, MAX_FILE_BYTES)
    content, members = _unzip(content, path) if content.startswith(b"PK") else (content, [])
    content = as_utf8(content, path)
    if _count(content, "{") > MAX_OBJECTS:
        raise DataError(f"{path}: holds over {MAX_OBJECTS:,} tracks or other objects. Keep fewer, or check the path.")
    return _parse_tidy(content) or _parse_any(as_text(content, path), path), members


def _unzip(content: bytes, path: Path) -> tuple[bytes, list[str]]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            names = {member: PurePosixPath(member.filename.replace("\\", "/")).name for member in archive.infolist()}
            found = [member for member, name in names.items() if name.lower() == MEMBER] or [
                member for member, name in names.items() if name.lower().endswith(".json") and not name.startswith(".")
            ]
            if len(found) != 1:
                raise DataError(f"{path}: should hold one {MEMBER}, but holds {len(found)} such files. Zip just that.")
            (member,) = found
            if member.file_size > MAX_FILE_BYTES:
                raise DataError(
                    f"{path}: unpacks to {member.file_size / 2**20:,.0f} MiB, which is larger than the limit of "
                    f"{MAX_FILE_BYTES / 2**20:,.0f} MiB. Keep fewer tracks, or split it by dataset."
                )
            if member.file_size > max(2**24, MAX_ZIP_RATIO * member.compress_size):
                raise DataError(
                    f"{path}: unpacks to over {MAX_ZIP_RATIO} times its size, which is too large to be a real "
                    "submission. Check the path, or unzip it yourself."
                )
            # The other methods unpack without regard to the size asked for.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise DataError(f"{path}: is not compressed with Deflate. Zip it again with the usual settings.")
            with archive.open(member) as file:
                return file.read(member.file_size + 1), archive.namelist()
    except DataError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
        raise DataError(f"{path}: cannot be unzipped ({error}). Zip it again, without a password.") from error


def _parse_tidy(content: bytes) -> Any:
    """The fast way. It gives None unless every key is known, given once and of the right type."""
    try:
        document: Any = msgspec.json.decode(content, type=_File)
    except (ValueError, RecursionError):
        return None
    groups = [document, *document.get("datasets", ())]
    queries = [query for group in groups for query in group.get("queries", ())]
    tracks = [track for query in queries for track in query.get("tracks", ())]
    # msgspec passes over unknown and repeated keys in silence, but each leaves a colon that nothing accounts for.
    texts = [value for record in (*groups, *queries) for value in record.values() if isinstance(value, str)]
    if sum(map(len, (*groups, *queries, *tracks))) + "".join(texts).count(":") != _count(content, ":"):
        return None
    try:
        for track in tracks:
            if "spatial" in track:
                track["spatial"] = _decode_spatial(bytes(track["spatial"]))
    except (ValueError, RecursionError):
        return None
    return document


def _count(content: bytes, character: str) -> int:
    """`content.count`, with vector instructions."""
    text, step = np.frombuffer(content, np.uint8), 1 << 18
    return sum(
        int(np.count_nonzero(text[start : start + step] == ord(character))) for start in range(0, len(text), step)
    )


def _decode_spatial(text: bytes) -> Spatial:
    """Count the nulls before the first box and after the last, and decode only what lies between."""
    start, stop = text.find(b"[", 1), text.rfind(b"]", 0, -1) + 1
    for comma in (b",", b", ") if start > 0 else ():
        leading, trailing = ((size - 1) // (4 + len(comma)) for size in (start, len(text) - stop))
        if text[:start] == b"[" + (b"null" + comma) * leading and text[stop:] == (comma + b"null") * trailing + b"]":
            return _pack(_BOXES.decode(b"[" + text[start:stop] + b"]"), leading, trailing)
    return _pack(_BOXES.decode(text))


def _pack(entries: list[_Box | None], leading: int = 0, trailing: int = 0) -> Spatial:
    boxes = list(filter(None, entries))
    if len(boxes) == len(entries):
        frames = np.arange(leading + 1, leading + 1 + len(boxes), dtype=np.int64)
    else:
        frames = np.fromiter(itertools.compress(itertools.count(leading + 1), entries), np.int64, len(boxes))
    return Spatial(leading + len(entries) + trailing, frames, _as_array(boxes))


def _as_array(boxes: list[_Box]) -> NDArray[np.float64]:
    """`np.array(boxes)`, but much faster. MessagePack gives a box one tag byte, and each double one more."""
    if not boxes:
        return np.empty((0, 4))
    packed = msgspec.msgpack.encode(boxes)
    return np.ndarray((len(boxes), 4), ">f8", packed, len(packed) - 37 * len(boxes) + 2, (37, 9)).astype(np.float64)


def _parse_any(text: str, origin: object) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_record)
    except json.JSONDecodeError as error:
        raise DataError(
            f"{origin}, line {error.lineno}, column {error.colno}: is not valid JSON ({error.msg}). "
            "Correct it, or write the file again."
        ) from error
    except RecursionError as error:
        raise DataError(f"{origin}: is nested far too deeply for an SVAG file. Check the path.") from error
    except ValueError as error:
        raise DataError(f"{origin}: {error}. Correct it.") from error


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in pairs:
        if (first := record.setdefault(key.strip().lower(), value)) is not value and first != value:
            raise ValueError(f"the key {quoted(key)} is given twice, as {quoted(first)} and {quoted(value)}")
    if "spatial" in record:
        record["spatial"] = _convert_spatial(record["spatial"])
    return record


def _convert_spatial(entries: Any) -> Spatial:
    if not isinstance(entries, list | None):
        return _pack([])._replace(problem=f'"spatial" is {quoted(entries)}. Give a list with one entry per frame.')
    try:
        return _pack(msgspec.convert(entries or [], list[_Box | None], strict=False))
    except msgspec.ValidationError:
        pass
    boxes: list[_Box | None] = []
    for frame, entry in enumerate(entries or [], 1):
        try:
            boxes.append(msgspec.convert(None if entry in ([], [None] * 4) else entry, _Box | None, strict=False))
        except msgspec.ValidationError:
            return _pack([])._replace(problem=f"frame {frame} has {quoted(entry)}. Give [x, y, width, height] or null.")
    return _pack(boxes)
