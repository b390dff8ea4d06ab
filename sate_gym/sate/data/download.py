"""Fetch SATE-Bench from the Hugging Face Hub, and rebuild the Ego-Exo4D frames that may not be redistributed there."""

import re
import shlex
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import huggingface_hub
import numpy as np
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, RepositoryNotFoundError
from numpy.typing import NDArray
from PIL import Image
from scipy import sparse

from sate_gym.core.arguments import image_size
from sate_gym.core.errors import DataError, SateGymError, SettingError, quoted
from sate_gym.core.files import read_json, replacing
from sate_gym.core.images import Pixels, Size
from sate_gym.core.video import VideoFile
from sate_gym.sate.data import fields
from sate_gym.sate.data.fields import Fields, relative_path
from sate_gym.sate.data.pictures import PictureFolder

REPOSITORY = "gtc-hf/SATE-Bench"
PARTS = {"benchmark": ["benchmark/*"], "train": ["train/*"], "all": ["benchmark/*", "train/*"]}
TERMS = (
    f"SATE-Bench ({REPOSITORY}, 1.58 GB in all) is under CC BY-NC 4.0. It is for non-commercial research only, and not "
    "for re-identification or surveillance. The terms of its source datasets also apply, and the benchmark's "
    "questions are not for training."
)
_ACCESS = (
    f"{REPOSITORY} is gated, and this account has no access yet. Accept its terms at "
    f"https://huggingface.co/datasets/{REPOSITORY}, wait for approval, and log in with `hf auth login` or set "
    "HF_TOKEN. A fine-grained token needs permission to read gated repositories. Generated scenes need no access."
)
_ONE = 2048  # OpenCV blends 8-bit pictures in fixed point


def download(out: Path, part: str = "all", revision: str | None = None, endpoint: str | None = None) -> str:
    """Download into `out`, keeping what is already there. Returns the commit that was fetched."""
    if part not in PARTS:
        raise SettingError(f"--part must be one of {', '.join(PARTS)}, not {quoted(part)}.")
    hub = huggingface_hub.HfApi(endpoint=endpoint)
    try:
        # Ask first: when the Hub cannot be reached, snapshot_download passes a half-filled folder off as done.
        hub.auth_check(REPOSITORY, repo_type="dataset")
        commit = hub.dataset_info(REPOSITORY, revision=revision).sha
        patterns = [*PARTS[part], "README*", "LICENSE*"]
        hub.snapshot_download(REPOSITORY, repo_type="dataset", revision=commit, local_dir=out, allow_patterns=patterns)
    except Exception as error:  # the Hub's HTTP client raises its own kinds, and has been replaced more than once
        refused = isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403)
        if refused or isinstance(error, GatedRepoError | RepositoryNotFoundError):
            raise SateGymError(_ACCESS) from error
        reason = " ".join(str(error).split())[:300]
        raise SateGymError(
            f"The download into {out} did not finish ({reason}). Check the connection and the free space, then run "
            "the command again: it keeps what has arrived."
        ) from error
    return str(commit)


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


def resize_by_area(pixels: Pixels, size: Size) -> Pixels:
    """OpenCV's INTER_AREA, with which the benchmark's frames were made: equal when enlarging, else within one level.

    Pillow has no filter like it, and OpenCV would bring a second FFmpeg and, on servers, a need for graphics libraries.
    """
    height, width = pixels.shape[:2]
    if size[0] <= width and size[1] <= height:
        rows = _averaging(height, size[1]) @ pixels.reshape(height, -1).astype(np.float64)
        columns = _averaging(width, size[0]) @ rows.reshape(size[1], width, 3).swapaxes(0, 1).reshape(width, -1)
        return np.asarray(columns.reshape(size[0], size[1], 3).swapaxes(0, 1).round(), np.uint8)
    left, right, share = _neighbours(width, size[0])
    wide = (pixels[:, left] * (_ONE - share)[:, None] + pixels[:, right] * share[:, None]) >> 4
    upper, lower, share = _neighbours(height, size[1])
    blend = (wide[upper] * (_ONE - share)[:, None, None] >> 16) + (wide[lower] * share[:, None, None] >> 16)
    return np.asarray((blend + 2) >> 2, np.uint8)


def _neighbours(old: int, new: int) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.int32]]:
    """For each new pixel, the two old ones that it blends, and the second's share."""
    growth, places = new / old, np.arange(new)
    first = np.floor(places * (1 / growth)).astype(np.intp)
    overhang = (places + 1 - (first + 1) * growth).astype(np.float32)
    share = np.where(overhang <= 0, 0, overhang - np.floor(overhang))
    return first, np.minimum(first + 1, old - 1), np.round(share * _ONE).astype(np.int32)


def _averaging(old: int, new: int) -> sparse.csr_array:
    """How much of each old pixel lies under each new one."""
    edges = np.linspace(0, old, new + 1)[:, None]
    covered = np.minimum(edges[1:], np.arange(1, old + 1)) - np.maximum(edges[:-1], np.arange(old))
    return sparse.csr_array(covered.clip(0) * new / old)
