"""Put a rig's cameras in clockwise order, from their positions."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath

import numpy as np

from sate_gym.core.errors import SettingError, quoted
from sate_gym.sate.data.calibrations import Pose, Vector

_UPRIGHT = 0.45
"""How well the tops of the pictures must agree, as the length of their mean, to show which way is up."""
_TILT = math.sin(math.radians(5))
_CURE = "Name the vertical axis with --up, or give --order."
_WORDS = re.compile(r"[0-9]+|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_0-9a-zA-Z]+")


def clockwise_poses(poses: Mapping[str, Pose], up: str | None = None) -> list[str]:
    """The cameras clockwise seen from above, starting with the first given. Coordinates must be right-handed.

    Without `up`, it is worked out from how the cameras are turned, or else taken to be z.
    """
    names, points = list(poses), np.array([pose.position for pose in poses.values()])
    points -= points.mean(axis=0)
    turned = up is None and all(pose.top is not None for pose in poses.values())
    vertical = _vertical(points, list(poses.values())) if turned else _axis(up or "z")
    if not _stand_round(points, vertical):
        opening = "By this calibration" if turned else f"With {up or 'z'} as the vertical axis"
        raise SettingError(
            f"{opening}, the cameras do not stand round the scene: they differ more in height than across the floor, "
            f"or lie on a line. {_CURE}"
        )
    east = np.cross(np.eye(3)[np.abs(vertical).argmin()], vertical)
    angles = np.arctan2(points @ np.cross(vertical, east), points @ east)
    return [names[number] for number in np.argsort((angles[0] - angles) % math.tau, kind="stable")]


def clockwise_pictures(poses: Mapping[str, Pose], orientations: Mapping[str, int], up: str | None = None) -> list[str]:
    """The same, for cameras whose pictures have these EXIF orientations. Some tools heed those, and others do not."""
    shown = {name: pose.as_shown(orientations[name]) for name, pose in poses.items()}
    orders, refusals = [], []
    for reading in (shown,) if all(pose.of_stored_pixels for pose in poses.values()) else (shown, poses):
        try:
            orders.append(clockwise_poses(reading, up))
        except SettingError as refusal:
            refusals.append(refusal)
    if not orders:
        raise refusals[0]
    if orders[0] != orders[-1]:
        raise SettingError(f"EXIF tags turn the pictures, and the calibration may or may not allow for that. {_CURE}")
    return orders[0]


def _axis(up: str) -> Vector:
    if not re.fullmatch(r"[+-]?[xyz]", up.lower()):
        raise SettingError(f"--up must be x, y or z, with a minus sign if that axis points down, not {quoted(up)}.")
    return np.asarray(np.eye(3)["xyz".index(up.lower()[-1])] * (-1 if up.startswith("-") else 1))


def _stand_round(points: Vector, vertical: Vector) -> bool:
    heights = points @ vertical
    floor = points - np.outer(heights, vertical)
    least = 0.5 * np.linalg.norm(heights) + 1e-6 * np.linalg.norm(points)
    return len(points) >= 3 and bool(np.linalg.svd(floor, compute_uv=False)[1] > least)


def _vertical(points: Vector, poses: Sequence[Pose]) -> Vector:
    """Up is where the tops of the pictures point, on the whole. The wrong sign would reverse the ring."""
    top = np.mean(np.array([pose.top for pose in poses]), axis=0)
    forward = np.mean(np.array([pose.forward for pose in poses]), axis=0)
    normal: Vector = np.linalg.svd(points.T @ points)[0][:, -1]
    if abs(top @ normal) >= _UPRIGHT:
        vertical: Vector = normal * np.sign(top @ normal)
    elif np.linalg.norm(top) >= _UPRIGHT and _stand_round(points, top / np.linalg.norm(top)):
        vertical = top / np.linalg.norm(top)
    elif not _stand_round(points, normal):
        return normal
    else:
        raise SettingError(f"The calibration does not show which way is up, as the cameras are not upright. {_CURE}")
    if forward @ vertical > 2 * _TILT:
        raise SettingError(f"The cameras either look upwards or are mounted upside down. {_CURE}")
    return vertical


def match_names(recordings: Sequence[str], poses: Mapping[str, Pose]) -> dict[str, list[str]]:
    """For each recording, the names under which a calibration lists its camera: several if it lists each picture.

    Tools decorate names, so `00_03` is `hd_00_03`, and `images/cam1/0001.jpg` is `cam1`. The strictest rule wins that
    finds every recording and confuses none. If there is no such rule, only equal names are matched.
    """
    paths = {name: PurePosixPath(name.replace("\\", "/")) for name in poses}
    words = {name: _words(path.stem if path.suffix[1:].isalpha() else path.name) for name, path in paths.items()}
    equal = {name: (path.name.casefold(), path.stem.casefold()) for name, path in paths.items()}
    folders = {name: path.parent.name.casefold() for name, path in paths.items()}
    own = {recording: _words(recording) for recording in recordings}
    rules: list[Callable[[str, str], bool]] = [
        lambda recording, name: recording.casefold() in equal[name],
        lambda recording, name: recording.casefold() == folders[name],
        lambda recording, name: own[recording] == words[name],
        lambda recording, name: own[recording].endswith(words[name]),
        lambda recording, name: own[recording] in words[name] or words[name] in own[recording],
    ]
    spread = float(np.ptp([pose.position for pose in poses.values()], axis=0).max())
    for rule in rules:
        found = {recording: [name for name in poses if rule(recording, name)] for recording in recordings}
        listed = [name for names in found.values() for name in names]
        if all(found.values()) and len(set(listed)) == len(listed):
            moved = (np.ptp([poses[name].position for name in names], axis=0).max() for names in found.values())
            if max(moved) <= 0.05 * spread:
                return found
    exact = {recording: [name for name in poses if rules[0](recording, name)] for recording in recordings}
    return {recording: names for recording, names in exact.items() if len(names) == 1}


def _words(name: str) -> str:
    """`Cam_01` and `cam1` are both ` cam 1 `."""
    return f" {' '.join(word.lstrip('0').casefold() or '0' for word in _WORDS.findall(name)) or name} "
