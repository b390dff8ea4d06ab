"""Turn a rig's synchronized videos or pictures into rings in SATE-Bench's layout."""

import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sate_gym.core.errors import DataError, SateGymWarning, SettingError, quoted
from sate_gym.core.files import replacing, write_json
from sate_gym.core.images import load_rgb
from sate_gym.core.video import SUFFIXES, VideoFile, is_picture, natural_order
from sate_gym.sate.data.calibrations import find_calibrations, read_poses
from sate_gym.sate.data.camera_order import clockwise_poses, match_names
from sate_gym.sate.data.pictures import black_among
from sate_gym.sate.records import MAX_VIEWS, OPTION_LETTERS, TASKS

_OTHER_PICTURES = {".heic", ".heif", ".hif", ".avif", ".jxl", ".jp2", ".jfif", ".gif", ".exr", ".pgm", ".tga"}
_OTHER_PICTURES |= {".dng", ".raw", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".gpr"}
_OTHER_VIDEOS = {".wmv", ".flv", ".mxf", ".3gp", ".m2ts", ".insv", ".360", ".braw", ".r3d", ".h265", ".hevc", ".mjpeg"}


class Rings(NamedTuple):
    """What `from_rig` wrote: the cameras in clockwise order, the rings' names, and the two files to fill in."""

    order: list[str]
    scenes: list[str]
    question_files: list[Path]


def from_rig(
    rig: Path,
    out: Path,
    frames: Sequence[int] = (0,),
    *,
    order: Sequence[str] | None = None,
    positions: Path | None = None,
    up: str | None = None,
    fps: Mapping[str, float] | None = None,
) -> Rings:
    """Write one ring for each of `frames`, and question files with blanks to fill in.

    Args:
        rig: Holds one video, picture or folder of pictures for each camera. The recordings start at the same instant.
        out: Gets SATE-Bench's layout. Pictures are saved as PNG, so they are the decoded frames.
        frames: Counted from 0. Where frame rates differ, they are the slowest camera's, and the others' are matched
            to them by time.
        order: The cameras, clockwise seen from above.
        positions: A calibration or a list of positions, from which the order follows. By default, the one in `rig`.
        up: Its vertical axis, such as `z` or `-y`. By default it is worked out from how the cameras are turned, or
            is `z` if the file does not say how they are.
        fps: Frame rates by camera, for folders of pictures and for videos whose own is wrong.

    Returns:
        The cameras' order, the rings' names and the question files.
    """
    cameras = find_recordings(rig, order or None)
    names = _ordered(rig, list(cameras), order, positions, up)
    files = [out / "benchmark" / f"spatial_{setting}.json" for setting in ("active", "passive")]
    if taken := [file for file in files if file.exists()]:
        raise SettingError(f"{taken[0]} exists, and may hold your questions. Choose another --out.")
    rates = {_match(name, list(cameras)): rate for name, rate in (fps or {}).items()}
    if None in rates or not all(0 < rate < 1e6 for rate in rates.values()):
        raise SettingError(f"--fps must give rates above 0 for some of {', '.join(cameras)}, not {quoted(fps)}.")
    footage = [Footage(cameras[name], rates.get(name)) for name in names]
    frames = sorted(set(frames))
    if not frames or frames[0] < 0:
        raise SettingError("--frames must list frame numbers, counted from 0.")
    instants = same_instants(footage, frames)

    sequence = re.sub(r"[^\w-]+", "_", rig.resolve().name) or "rig"
    scenes = [f"{sequence}/{frame:06d}" for frame in frames]
    paths = [[f"images/Rig/{scene}/view_{view}.png" for view in range(1, len(names) + 1)] for scene in scenes]
    brightest: list[dict[str, int]] = [{} for _ in scenes]
    for view, (name, one, own) in enumerate(zip(names, footage, instants, strict=True)):
        for ring, levels, picture in zip(paths, brightest, one.pictures(own), strict=True):
            levels[name] = int(np.asarray(picture).max())
            with replacing(out / "benchmark" / ring[view]) as scratch:
                picture.save(scratch, "PNG", compress_level=3)
    if black := sorted({name for levels in brightest for name in black_among(levels)}):
        _warn(f"{', '.join(black)} gave a black picture where other cameras did not. Look at the rings before use.")
    shown: dict[str, dict[str, Any]] = {
        "active": {"active_init_view": 1},
        "passive": {"passive_views": list(range(1, len(names) + 1))},
    }
    for file, (setting, views) in zip(files, shown.items(), strict=True):
        blanks = [_blank(index, setting, scenes[index], ring) | views for index, ring in enumerate(paths)]
        write_json(file, [blank | {"cameras": names} for blank in blanks])
    return Rings(names, scenes, files)


def find_recordings(rig: Path, wanted: Collection[str] | None = None) -> dict[str, Path]:
    """A folder's videos; failing those, its folders of pictures; failing those, its pictures.

    A recording in a format that cannot be read is an error, unless `wanted` lists the cameras and it is not among them.
    """
    entries = sorted(rig.glob("[!.]*"), key=lambda path: natural_order(path.name))
    videos = [path for path in entries if path.suffix.lower() in SUFFIXES]
    folders = [] if videos else [path for path in entries if path.is_dir() and _holds_pictures(path)]
    found = videos or folders or _pictures_in(rig)
    cameras = {path.name if path.is_dir() else path.stem: path for path in found}
    others = _OTHER_VIDEOS if videos or folders else _OTHER_VIDEOS | _OTHER_PICTURES
    named = None if wanted is None else {Path(name.strip()).stem.casefold() for name in wanted}
    _refuse_unreadable([path for path in entries if named is None or path.stem.casefold() in named], found, others)
    if not 2 <= len(found) <= MAX_VIEWS or len({name.casefold() for name in cameras}) < len(found):
        raise DataError(
            f"{rig}: should hold one video, picture or folder of pictures for each of 2 to {MAX_VIEWS} cameras, each "
            f"with its own name, but holds {quoted([path.name for path in found], 200)}. Check the path."
        )
    return cameras


def _holds_pictures(folder: Path) -> bool:
    return any(is_picture(path.name) or path.suffix.lower() in _OTHER_PICTURES for path in folder.glob("[!.]*"))


def _pictures_in(folder: Path) -> list[Path]:
    return sorted((path for path in folder.glob("*") if is_picture(path.name)), key=lambda p: natural_order(p.name))


def _refuse_unreadable(entries: Sequence[Path], readable: Sequence[Path], suffixes: Collection[str]) -> None:
    """Passing over such a file would lose a camera, or shift its frames. One that has been converted does no harm."""
    converted = {path.stem.casefold() for path in readable}
    for path in entries:
        if path.suffix.lower() in suffixes and path.stem.casefold() not in converted:
            target = "H.264 MP4" if path.suffix.lower() in _OTHER_VIDEOS else "JPEG or PNG"
            raise DataError(
                f"{path}: is in the {path.suffix[1:].upper()} format, which cannot be read. Convert it to {target} "
                "under the same name, or move it away if it is no part of the recording."
            )


def _ordered(
    rig: Path, cameras: list[str], order: Sequence[str] | None, positions: Path | None, up: str | None
) -> list[str]:
    if order and positions:
        raise SettingError("Give --order or --positions, not both.")
    if order:
        names = [_match(name, cameras) for name in order]
        if None in names or len(set(names)) < max(2, len(names)):
            raise SettingError(f"--order must name two or more of {', '.join(cameras)} once each, not {quoted(order)}.")
        return [name for name in names if name]
    calibrations = [positions] if positions else find_calibrations(rig)
    if len(calibrations) != 1:
        raise SettingError(
            f"The cameras' order cannot be guessed from their names. Give --order {','.join(cameras)} rearranged "
            "clockwise seen from above, or the one calibration that holds their --positions."
        )
    poses = read_poses(calibrations[0])
    listed = match_names(cameras, poses)
    if lacking := [name for name in cameras if name not in listed]:
        raise DataError(
            f"{calibrations[0]}: has no one position for {', '.join(lacking)}; its cameras are "
            f"{quoted(list(poses), 200)}. Name the recordings after the cameras, or give --order."
        )
    matched = {name for names in listed.values() for name in names}
    if unused := [name for name in poses if name not in matched]:
        _warn(f"{rig}: has no recording for {quoted(unused, 100)} of {calibrations[0].name}, so the ring lacks them.")
    return clockwise_poses({name: poses[listed[name][0]] for name in cameras}, up)


def _match(name: str, cameras: Sequence[str]) -> str | None:
    """The camera that a name means, in any letter case and with or without a file's ending."""
    spellings = (name.strip().casefold(), Path(name.strip()).stem.casefold())
    return next((camera for spelling in spellings for camera in cameras if camera.casefold() == spelling), None)


class Footage:
    """One camera's frames. `fps` takes the place of a video's own rate, and gives a folder of pictures one."""

    def __init__(self, path: Path, fps: float | None = None) -> None:
        self.path = path
        self._video = video = VideoFile(path) if path.is_file() and path.suffix.lower() in SUFFIXES else None
        self._files = _pictures_in(path) if path.is_dir() else [path]
        if path.is_dir():
            _refuse_unreadable(sorted(path.glob("[!.]*")), self._files, _OTHER_PICTURES)
        self.length = video.length if video else len(self._files)
        self.fps = fps or (video.fps if video else 0.0)
        self.times: NDArray[np.float64] | None = None if fps or not video else video.times
        """The seconds from the first frame to each, if known."""
        if self.times is None and self.fps:
            self.times = np.arange(self.length) / self.fps

    def pictures(self, frames: Sequence[int]) -> Iterator[Image.Image]:
        if self._video is None:
            yield from (load_rgb(self._files[frame]) for frame in frames)
            return
        with closing(self._video.open()) as reader:
            yield from (Image.fromarray(reader.frame(frame + 1, reader.size)) for frame in frames)


def same_instants(footage: Sequence[Footage], frames: Sequence[int]) -> list[list[int]]:
    """Each camera's frames nearest in time to these of the slowest camera. The recordings must start together."""
    timed = [one for one in footage if one.times is not None]
    if timed and len(timed) < len(footage):
        lacking = ", ".join(one.path.name for one in footage if one.times is None)
        raise SettingError(f"The frame rate of {lacking} is not known, as the others' are. Give it with --fps.")
    slowest = min(footage, key=lambda one: round(one.fps, 2))
    chosen = [_nearest(one, slowest, frames) for one in footage]
    if short := [one for one, own in zip(footage, chosen, strict=True) if own[-1] >= one.length]:
        raise DataError(
            f"Frame {frames[-1]:,} is past the end, as frames count from 0. Choose an earlier one.",
            [f"{one.path} has {one.length:,}" for one in short],
        )
    if any(own != list(frames) for own in chosen):
        rates = ", ".join(f"{one.path.name} {one.fps:.5g}" for one in footage)
        _warn(f"The frames are matched by time, and numbered as in {slowest.path.name}. Frames a second: {rates}.")
    elif not timed and frames[-1] and len({one.length for one in footage}) > 1:
        lengths = ", ".join(f"{one.path.name} {one.length:,}" for one in footage)
        _warn(
            f"The cameras have different numbers of pictures ({lengths}). If their rates differ, give them with --fps."
        )
    return chosen


def _nearest(one: Footage, reference: Footage, frames: Sequence[int]) -> list[int]:
    """A frame that would come after the last is given as the length."""
    if one.times is None or reference.times is None or one is reference:
        return list(frames)
    if frames[-1] >= reference.length:
        return [0] * len(frames)
    step = 1 / one.fps if one.fps else float(np.diff(one.times).mean())
    times = np.append(one.times, one.times[-1] + step)
    return [int(np.abs(times - reference.times[frame]).argmin()) for frame in frames]


def _blank(index: int, setting: str, scene: str, ring: list[str]) -> dict[str, Any]:
    """A record that the reader refuses until its question, options and answer are filled in."""
    return {
        "index": index,
        "dataset": "Rig",
        "scene": scene,
        "type": setting,
        "question_name": TASKS[0],
        "question": "",
        "options": dict.fromkeys(OPTION_LETTERS, "") | {"E": "It cannot be told from the views."},
        "answer": "",
        "num_views": len(ring),
        "image_paths": ring,
    }


def _warn(message: str) -> None:
    warnings.warn(message, SateGymWarning, stacklevel=3)
