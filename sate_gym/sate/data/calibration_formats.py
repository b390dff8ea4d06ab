"""The files in which calibration tools give each camera's pose.

All but nerfstudio's follow OpenCV: `x_camera = R x_world + t`, with x to the right, y down and z forward. The camera
then stands at `-Rᵀt`. Each reader yields a camera's name, and a function that makes its pose or raises `ValueError`.
"""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from sate_gym.core.errors import quoted

Vector = NDArray[np.float64]
_MAX_TOML_NESTING = 32
_OPENCV_KEY = re.compile(r"""^["']?([^\s#%:"'-][^\n:"']{0,200})["']?:""", re.MULTILINE)


class Pose(NamedTuple):
    """Where a camera stands and, if the file says, how it is turned. All are in the room's coordinates."""

    position: Vector
    top: Vector | None = None
    """The direction that is up in its pictures."""
    forward: Vector | None = None


Cameras = Iterator[tuple[Any, Callable[[], Pose]]]


def from_toml(text: str) -> Cameras:
    """Anipose and Pose2Sim: a table for each camera, with `name`, a Rodrigues `rotation` and `translation`."""
    if any(line.partition("=")[0].count(".") > _MAX_TOML_NESTING for line in text.splitlines() if _names_key(line)):
        raise ValueError(f"its keys are nested more than {_MAX_TOML_NESTING} deep")  # tomllib's time is quadratic
    tables = _lowered(tomllib.loads(text))
    for key, table in (_lowered(tables["cameras"]) if isinstance(tables.get("cameras"), dict) else tables).items():
        if (camera := _lowered(table)).keys() & {"rotation", "translation", "matrix"}:
            yield camera.get("name", key), partial(_opencv_pose, camera.get("rotation"), camera.get("translation"))


def from_opencv_yaml(text: str) -> Cameras:
    """EasyMocap's `extri.yml`: `R_NAME` (Rodrigues) or `Rot_NAME`, and `T_NAME`. OpenCV's YAML is not valid YAML."""
    _, *parts = _OPENCV_KEY.split(text)
    blocks: dict[str, str] = {}
    for key, block in zip(parts[::2], parts[1::2], strict=True):
        if blocks.setdefault(key.strip(), block).split() != block.split():
            raise ValueError(f"{quoted(key)} is given twice")

    def data(key: str) -> list[str] | None:
        _, bracket, rest = blocks.get(key, "").partition("[")
        return rest.partition("]")[0].replace(",", " ").split() if bracket and "]" in rest else None

    for name in dict.fromkeys(key.partition("_")[2] for key in blocks if key.startswith(("R_", "Rot_", "T_"))):
        yield name, partial(_opencv_pose, data(f"R_{name}") or data(f"Rot_{name}"), data(f"T_{name}"))


def from_panoptic(cameras: list[Any]) -> Cameras:
    """CMU Panoptic: `name`, a matrix `R` and `t` for each of `cameras`."""
    for number, camera in enumerate(map(_lowered, cameras), 1):
        yield camera.get("name", number), partial(_opencv_pose, camera.get("r"), camera.get("t"))


def from_nerfstudio(frames: list[Any]) -> Cameras:
    """`transforms.json`: each of `frames` has a `file_path`, and a matrix from the camera to the world."""
    for number, frame in enumerate(map(_lowered, frames), 1):
        yield frame.get("file_path", number), partial(_opengl_pose, frame.get("transform_matrix"))


def from_colmap(text: str) -> Cameras:
    """COLMAP's `images.txt`: `ID QW QX QY QZ TX TY TZ CAMERA NAME`, each followed by a line of points."""
    points_are_due = False
    for number, line in enumerate(text.splitlines(), 1):
        words = line.split(None, 9)
        if line.lstrip().startswith("#") or not words:
            continue
        # Lines of points may be empty, or have been deleted. They hold only numbers, and in threes.
        if points_are_due and _are_points(line):
            points_are_due = False
        elif len(words) < 10:
            raise ValueError(f"line {number} should be IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME")
        else:
            points_are_due = True
            yield words[9].strip(), partial(_colmap_pose, words[1:5], words[5:8])


def _are_points(line: str) -> bool:
    return not line.strip("0123456789.+-eE \t") and len(line.split()) % 3 == 0


def _names_key(line: str) -> bool:
    return "=" in line or (line.lstrip().startswith("[") and "," not in line)


def _lowered(value: Any) -> Mapping[str, Any]:
    return {key.strip().lower(): item for key, item in value.items()} if isinstance(value, dict) else {}


def _numbers(value: Any, name: str, *counts: int) -> Vector:
    try:
        numbers = np.array(value, dtype=np.float64).ravel()
    except (TypeError, ValueError, OverflowError):
        numbers = np.empty(0)
    if numbers.size not in counts or not (np.abs(numbers) < 1e15).all():
        raise ValueError(f"its {name} must be {' or '.join(map(str, counts))} numbers, not {quoted(value)}")
    return numbers


def _proper(matrix: Vector) -> Vector:
    if not np.allclose(matrix @ matrix.T, np.eye(3), atol=0.05) or np.linalg.det(matrix) < 0:
        raise ValueError("its matrix is no rotation, or is mirrored")
    return matrix


def _opencv_pose(rotation: Any, translation: Any) -> Pose:
    numbers = _numbers(rotation, "rotation", 3, 9)
    matrix = Rotation.from_rotvec(numbers).as_matrix() if numbers.size == 3 else _proper(numbers.reshape(3, 3))
    return Pose(-matrix.T @ _numbers(translation, "translation", 3), -matrix[1], matrix[2])


def _colmap_pose(quaternion: list[str], translation: list[str]) -> Pose:
    numbers = _numbers(quaternion, "quaternion", 4)
    if not 0.9 < np.linalg.norm(numbers) < 1.1:
        raise ValueError(f"its quaternion must have length 1, unlike {quoted(quaternion)}")
    return _opencv_pose(Rotation.from_quat(np.roll(numbers, -1)).as_matrix(), translation)  # SciPy has w last


def _opengl_pose(transform: Any) -> Pose:
    """The columns are the camera's right, up and back, and then its position."""
    matrix = _numbers(transform, "transform_matrix", 12, 16).reshape(-1, 4)
    if matrix[3:, :3].any():
        raise ValueError("its transform_matrix must have the position in its last column, not its last row")
    axes = _proper(matrix[:3, :3] / np.linalg.norm(matrix[:3, :3], axis=0).clip(1e-12))
    return Pose(matrix[:3, 3], axes[:, 1], -axes[:, 2])
