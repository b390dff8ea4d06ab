"""Candidate tracks that the user brings: MOTChallenge text, or folders of masks."""

import hashlib
import os
from collections import defaultdict
from pathlib import Path

from sate_agents.svag.masks import is_mask, read_masks
from sate_gym.core.errors import DataError
from sate_gym.core.files import read_bytes
from sate_gym.core.images import Size
from sate_gym.svag.data.mot import read_mot
from sate_gym.svag.data.videos import MAX_FOLDERS, video_key
from sate_gym.svag.records import Track

_TEXT = (".txt", ".csv")
_LAYOUTS = (
    "Give a folder that holds <video_name>.txt or a folder of masks <video_name>/ for each video, "
    "or a pattern such as tracks/{video}/result.txt."
)


class TrackFiles:
    """A folder with an entry named after each video, a path with `{video}` in it, or one video's text file."""

    def __init__(self, location: str) -> None:
        self._location = location
        before, marker, after = location.replace("\\", "/").partition("{video}")
        path = Path(before).expanduser()
        if not marker and path.is_file():
            found = [(path.stem, path)]
        elif not marker:
            entries = _entries(path)
            found = [(e.stem, e) for e in entries if e.suffix.lower() in _TEXT and e.is_file()]
            found += [(e.name, e) for e in entries if e.is_dir()]
        else:
            folder, prefix = (path, "") if before.endswith("/") or not before else (path.parent, path.name)
            suffix, _, rest = after.partition("/")
            fitting = [e for e in _entries(folder) if e.name.startswith(prefix) and e.name.endswith(suffix)]
            found = [(e.name.removeprefix(prefix).removesuffix(suffix), e / rest) for e in fitting]
        self._paths: defaultdict[str, list[Path]] = defaultdict(list)
        digest = hashlib.sha256()
        for name, entry in found:
            if content := _content_digest(entry):
                self._paths[video_key(name)].append(entry)
                digest.update(ascii(video_key(name)).encode() + content)
        if not self._paths:
            raise DataError(f"{location}: has no tracks. {_LAYOUTS}")
        self.fingerprint = digest.hexdigest()[:32]
        self.are_labels = any(_is_truth(path) for paths in self._paths.values() for path in paths)

    def read(self, video_name: str, length: int, size: Size) -> tuple[Track, ...]:
        paths = self._paths.get(video_key(video_name), [])
        paths = [path for path in paths if video_name in (path.stem, *path.parts)] or paths
        if not paths:
            raise DataError(f"{self._location}: has no tracks for {video_name}. {_LAYOUTS} An empty file means none.")
        if len({_content_digest(path) for path in paths} if paths[1:] else paths) > 1:
            raise DataError(
                f"{self._location}: has several sets of tracks for {video_name}. Keep one.", map(str, paths)
            )
        path = paths[0]
        tracks = read_masks(path, length, size) if path.is_dir() else read_mot(path, truth=_is_truth(path))
        if late := [f"track {t.track_id}: frame {t.frames[-1]:,}" for t in tracks if t.frames[-1] > length]:
            raise DataError(f"{path}: goes beyond the {length:,} frames of {video_name}. Is it of this video?", late)
        return tracks


def _is_truth(path: Path) -> bool:
    """MOTChallenge's name for its ground truth."""
    return path.name.lower() == "gt.txt"


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))
    except OSError as error:
        raise DataError(f"{folder}: cannot be read ({error.strerror}). {_LAYOUTS}") from error


def _content_digest(path: Path) -> bytes:
    """Empty where there are no tracks."""
    if not path.is_dir():
        return hashlib.sha256(read_bytes(path)).digest() if path.is_file() else b""
    digest, masks = hashlib.sha256(), 0
    for count, (parent, folders, names) in enumerate(os.walk(path)):
        if count > MAX_FOLDERS:
            raise DataError(f"{path}: has over {MAX_FOLDERS:,} folders. {_LAYOUTS}")
        folders.sort()
        for file in (Path(parent, name) for name in sorted(names) if is_mask(name)):
            digest.update(ascii(file.relative_to(path).parts).encode() + read_bytes(file))
            masks += 1
    return digest.digest() if masks else b""
