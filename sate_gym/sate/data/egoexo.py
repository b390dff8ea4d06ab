"""Rebuild SATE-Bench's Ego-Exo4D frames, which may not be redistributed, from the benchmark's manifests."""

import re
import shlex
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from PIL import Image

from sate_gym.core.arguments import image_size
from sate_gym.core.errors import DataError, quoted
from sate_gym.core.files import read_json, replacing
from sate_gym.core.images import Size
from sate_gym.core.video import VideoFile
from sate_gym.sate import fields
from sate_gym.sate.data.area_resize import resize_by_area
from sate_gym.sate.fields import Fields
from sate_gym.sate.pictures import PictureFolder, relative_path


class Frame(NamedTuple):
    """One picture to make."""

    output: Path
    take: str
    video: str
    """Relative to the folder of takes."""
    position: int
    """Counted from 0, as in the manifest."""
    size: Size
    quality: int


def read_manifest(path: Path, data: Path) -> list[Frame]:
    """The frames that a manifest lists. `data` is SATE-Bench's root, or the folder that the manifest is about."""
    content = read_json(path, 64 * 2**20)
    head = Fields(content if isinstance(content, dict) else {})
    subfolder = head.read("video_subdir", relative_path)
    size = head.read("output_size", lambda value: image_size(fields.list_of(fields.whole, 2)(value)))
    quality = head.read("jpeg_quality", _quality, required=False) or 100
    part = head.read("data_root", lambda value: PurePosixPath(relative_path(value)).name)
    entries = head.read("frames", fields.list_of(lambda entry: entry, 10**6)) or ()
    folder = data if not part or (data.resolve().name == part and not (data / part).is_dir()) else data / part
    frames, problems = [], list(head.faults)
    for number, entry in enumerate(entries, 1):
        record = Fields(entry if isinstance(entry, dict) else {})
        output, take, camera = (record.read(name, relative_path) for name in ("output", "take_name", "camera"))
        position = record.read("frame_index", fields.whole)
        problems += [f"frame {number}: {fault}" for fault in record.faults]
        if output and take and size and position is not None:
            frames.append(Frame(folder / output, take, f"{take}/{subfolder}/{camera}", position, size, quality))
    if problems:
        raise DataError(f"{path}: is not a sound Ego-Exo4D manifest. Download it again, or correct it.", problems)
    return frames


def still_needed(frames: Sequence[Frame]) -> list[Frame]:
    """The frames whose pictures are missing or damaged."""
    return [frame for frame in frames if PictureFolder(frame.output.parent).check(frame.output.name).fault]


def find_video(root: Path, frame: Frame) -> Path | None:
    contents = PictureFolder(root)
    found = contents.find(f"takes/{frame.video}") or contents.find(frame.video)
    return root / found if found else None


def download_command(takes: Sequence[str], takes_file: Path, root: Path) -> str:
    """The `egoexo` command that fetches just these takes."""
    content = read_json(takes_file)
    records = [Fields(entry) for entry in (content if isinstance(content, list) else ()) if isinstance(entry, dict)]
    uids = {record.read("take_name", fields.label): record.read("take_uid", _uid) for record in records}
    if unknown := [f"{quoted(take)} has no take_uid there" for take in takes if not uids.get(take)]:
        raise DataError(f"{takes_file}: lacks takes that the manifest needs. Fetch the current metadata.", unknown)
    words = ["egoexo", "-o", str(root), "--parts", "downscaled_takes/448", "--uids"]
    return shlex.join([*words, *(str(uids[take]) for take in takes)])


def rebuild(video: Path, frames: Sequence[Frame]) -> None:
    """Write the frames that come from one video."""
    file = VideoFile(video)
    if late := [frame for frame in frames if frame.position >= file.length]:
        raise DataError(
            f"{video}: has {file.length:,} frames, but {late[0].output.name} needs frame_index {late[0].position:,}. "
            "Download the take again."
        )
    with closing(file.open()) as reader:
        for frame in sorted(frames, key=lambda frame: frame.position):
            picture = Image.fromarray(resize_by_area(reader.frame(frame.position + 1, file.size), frame.size))
            with replacing(frame.output) as scratch:
                picture.save(scratch, "JPEG", quality=frame.quality)


def _quality(value: Any) -> int:
    if not 1 <= (quality := fields.whole(value)) <= 100:
        raise ValueError(f"must be from 1 to 100, not {quality}")
    return quality


def _uid(value: Any) -> str:
    if not re.fullmatch(r"\w[\w-]*", uid := fields.label(value)):
        raise ValueError("is not an id")
    return uid
