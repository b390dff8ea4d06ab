"""Turn a rig's synchronized videos or pictures into rings in SATE-Bench's layout."""

import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sate_gym.core.errors import DataError, SateGymWarning, SettingError, quoted
from sate_gym.core.files import replacing, write_json
from sate_gym.core.video import SUFFIXES, is_picture, natural_order
from sate_gym.sate.data.calibrations import find_calibrations, read_poses
from sate_gym.sate.data.camera_order import clockwise_pictures, match_names
from sate_gym.sate.data.footage import (
    OTHER_PICTURES,
    OTHER_VIDEOS,
    Footage,
    orientation_of,
    pictures_in,
    refuse_unreadable,
    same_instants,
)
from sate_gym.sate.data.pictures import black_among
from sate_gym.sate.records import MAX_VIEWS, OPTION_LETTERS, TASKS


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
    names = _ordered(rig, cameras, order, positions, up)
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
        raise DataError(
            f"{rig}: {', '.join(black)} gave a black picture where other cameras did not, so no questions were made. "
            "Choose other --frames, or leave the camera out of --order. Convert 10-bit or 12-bit pictures to 8 bits."
        )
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
    found = videos or folders or pictures_in(rig)
    cameras = {path.name if path.is_dir() else path.stem: path for path in found}
    others = OTHER_VIDEOS if videos or folders else OTHER_VIDEOS | OTHER_PICTURES
    named = None if wanted is None else {Path(name.strip()).stem.casefold() for name in wanted}
    refuse_unreadable([path for path in entries if named is None or path.stem.casefold() in named], found, others)
    if not 2 <= len(found) <= MAX_VIEWS or len({name.casefold() for name in cameras}) < len(found):
        raise DataError(
            f"{rig}: should hold one video, picture or folder of pictures for each of 2 to {MAX_VIEWS} cameras, each "
            f"with its own name, but holds {quoted([path.name for path in found], 200)}. Check the path."
        )
    return cameras


def _holds_pictures(folder: Path) -> bool:
    return any(is_picture(path.name) or path.suffix.lower() in OTHER_PICTURES for path in folder.glob("[!.]*"))


def _ordered(
    rig: Path, recordings: Mapping[str, Path], order: Sequence[str] | None, positions: Path | None, up: str | None
) -> list[str]:
    cameras = list(recordings)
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
        message = f"{rig}: has no recording for {quoted(unused, 100)} of {calibrations[0].name}, so the ring lacks it."
        warnings.warn(message, SateGymWarning, stacklevel=3)
    turns = {name: orientation_of(path) for name, path in recordings.items()}
    return clockwise_pictures({name: poses[listed[name][0]] for name in cameras}, turns, up)


def _match(name: str, cameras: Sequence[str]) -> str | None:
    """The camera that a name means, in any letter case and with or without a file's ending."""
    spellings = (name.strip().casefold(), Path(name.strip()).stem.casefold())
    return next((camera for spelling in spellings for camera in cameras if camera.casefold() == spelling), None)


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
