"""Read where a rig's cameras stand, from a calibration tool's file or from a plain list of positions.

All tools but nerfstudio follow OpenCV: `x_camera = R x_world + t`, with x to the right, y down and z forward. The
camera then stands at `-Rᵀt`.
"""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from sate_gym.core.errors import DataError, quoted
from sate_gym.core.files import read_json, read_text
from sate_gym.core.tables import read_table
from sate_gym.sate.data.pictures import PictureFolder

MAX_POSITIONS_BYTES = 4 * 2**20
MAX_JSON_BYTES = 32 * 2**20
MAX_MODEL_BYTES = 256 * 2**20
"""For COLMAP's `images.txt`, which also lists every keypoint."""
MAX_POSES = 20_000

MAX_TOML_NESTING = 32
_HELP = (
    "Give a Qualisys .qca.txt, an Anipose or Pose2Sim .toml, EasyMocap's extri.yml, CMU Panoptic's calibration .json, "
    "nerfstudio's transforms.json or COLMAP's images.txt; or a JSON object of name: [x, y, z], or a CSV with the "
    "columns name, x, y, z."
)
_IN_A_FOLDER = re.compile(r".*\.qca\.txt|calib.*\.(?:toml|json)|extri\.ya?ml|transforms\.json|images\.txt")
_COLMAP_MODELS = ("sparse/images.txt", "sparse/0/images.txt")
_BESIDE = {"cameras.txt": "images.txt", "points3d.txt": "images.txt", "intri.yml": "extri.yml"}
_COLMAP_POSE = re.compile(r"^[ \t]*\d+(?:[ \t]+[-+.\deE]+){8}[ \t]+\S", re.MULTILINE)
_TOML = re.compile(r"^[ \t]*(?:rotation|translation|matrix)[ \t]*=", re.MULTILINE | re.IGNORECASE)
_OPENCV_YAML = re.compile(r"""^(?:%YAML|["']?T_[^\n:]{1,200}:)""", re.MULTILINE)
_OPENCV_KEY = re.compile(r"""^["']?([^\s#%:"'-][^\n:"']{0,200})["']?:""", re.MULTILINE)

Vector = NDArray[np.float64]


class Pose(NamedTuple):
    """Where a camera stands and, if the file says, how it is turned. All are in the room's coordinates."""

    position: Vector
    top: Vector | None = None
    """The direction that is up in its pictures."""
    forward: Vector | None = None
    of_stored_pixels: bool = False
    """Whether its tool is known to take pictures as they are stored, whatever their EXIF tags say."""

    def as_shown(self, orientation: int) -> "Pose":
        """For a picture that a viewer turns by this EXIF orientation."""
        if self.top is None or self.forward is None:
            return self
        right = np.cross(self.forward, self.top)
        tops = {3: -self.top, 4: -self.top, 5: -right, 6: -right, 7: right, 8: right}
        return self._replace(top=tops.get(orientation, self.top))


Cameras = Iterator[tuple[Any, Callable[[], Pose]]]
"""What each format's reader yields: a camera's name, and a function that makes its pose or raises `ValueError`."""


def find_calibrations(folder: Path) -> list[Path]:
    """The files in a folder that are named as calibration tools name theirs. A `.qca.txt` hides the others."""
    found = sorted(path for path in folder.glob("[!.]*") if _IN_A_FOLDER.fullmatch(path.name.lower()))
    found += [folder / name for model in _COLMAP_MODELS if (name := PictureFolder(folder).find(model))]
    return [path for path in found if path.name.lower().endswith(".qca.txt")] or found


def read_poses(path: Path) -> dict[str, Pose]:
    """Each camera's pose, by its name in the file. The format is told from the content.

    `path` may also be a folder that holds one calibration, such as a COLMAP model.
    """
    path = _the_file(path)
    poses: dict[str, Pose] = {}
    problems: list[str] = []
    try:
        for count, (name, read) in enumerate(_cameras(path), 1):
            if count > MAX_POSES:
                raise ValueError(f"it lists more than {MAX_POSES:,} cameras or pictures")
            try:
                pose = read()
                if not np.array_equal(poses.setdefault(str(name).strip(), pose).position, pose.position):
                    raise ValueError("is given twice; keep one position")
            except ValueError as error:
                problems.append(f"camera {quoted(name)}: {error}")
    except DataError:
        raise
    except (ValueError, ElementTree.ParseError, RecursionError) as error:
        raise DataError(
            f"{path}: cannot be read as a calibration ({error}). Correct it, or export it again."
        ) from error
    if problems or not poses:
        raise DataError(f"{path}: does not give the cameras' positions. {_HELP}", problems)
    return poses


def _the_file(path: Path) -> Path:
    if path.is_dir():
        if len(found := find_calibrations(path)) == 1:
            return found[0]
        if not found and any(path.rglob("images.bin")):
            return _the_file(next(path.rglob("images.bin")))
        raise DataError(f"{path}: should hold one calibration, but holds {quoted([f.name for f in found])}. {_HELP}")
    if path.suffix.lower() == ".bin":
        raise DataError(
            f"{path}: is a binary COLMAP model. Write it as text with `colmap model_converter --input_path "
            f"{path.parent} --output_path {path.parent} --output_type TXT`, and give images.txt."
        )
    beside = PictureFolder(path.parent).find(_BESIDE.get(path.name.lower(), ""))
    return path.parent / beside if beside else path


# The formats.


def _cameras(path: Path) -> Cameras:
    text = read_text(path, MAX_MODEL_BYTES).replace("\r\n", "\n").replace("\r", "\n").strip()
    start = text[:65536]
    if _TOML.search(start):
        reader = _from_toml
    elif text.startswith(("{", "[")):
        return _from_json(read_json(path, MAX_JSON_BYTES))
    elif text.startswith("<"):
        reader = _from_qualisys
    elif _OPENCV_YAML.search(start):
        reader = _from_opencv_yaml
    elif _COLMAP_POSE.search(start):
        return _from_colmap(text)
    else:
        reader = None
    if len(text) > MAX_POSITIONS_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_POSITIONS_BYTES // 2**20} MiB")
    return reader(text) if reader else _from_csv(path)


def _from_toml(text: str) -> Cameras:
    """Anipose and Pose2Sim: a table for each camera, with `name`, a Rodrigues `rotation` and `translation`."""
    if any(line.partition("=")[0].count(".") > MAX_TOML_NESTING for line in text.splitlines() if _names_key(line)):
        raise ValueError(f"its keys are nested more than {MAX_TOML_NESTING} deep")  # tomllib's time is quadratic
    tables = _lowered(tomllib.loads(text))
    for key, table in (_lowered(tables["cameras"]) if isinstance(tables.get("cameras"), dict) else tables).items():
        if (camera := _lowered(table)).keys() & {"rotation", "translation", "matrix"}:
            yield camera.get("name", key), partial(_opencv_pose, camera.get("rotation"), camera.get("translation"))


def _names_key(line: str) -> bool:
    return "=" in line or (line.lstrip().startswith("[") and "," not in line)


def _from_opencv_yaml(text: str) -> Cameras:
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


def _from_colmap(text: str) -> Cameras:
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


def _from_qualisys(text: str) -> Cameras:
    """Qualisys's `.qca.txt`: XML with a `transform` for each `camera`."""
    if "<!DOCTYPE" in text:
        raise ValueError("it declares XML entities, which a calibration has no use for")
    for camera in ElementTree.fromstring(text).iter("camera"):
        if (transform := camera.find("transform")) is not None:
            yield camera.get("serial"), partial(_position, [transform.get(axis) for axis in "xyz"])


def _from_json(content: Any) -> Cameras:
    """nerfstudio's `frames`, CMU Panoptic's `cameras` with `R` and `t`, or positions in a list or by name."""
    parts = _lowered(content)
    listed = parts["cameras"] if isinstance(parts.get("cameras"), list) else content
    if _lists_objects(parts.get("frames"), "transform_matrix"):
        for number, frame in enumerate(map(_lowered, parts["frames"]), 1):
            yield frame.get("file_path", number), partial(_opengl_pose, frame.get("transform_matrix"))
    elif _lists_objects(listed, "r"):
        for number, camera in enumerate(map(_lowered, listed), 1):
            yield camera.get("name", number), partial(_opencv_pose, camera.get("r"), camera.get("t"))
    else:
        for name, value in listed.items() if isinstance(listed, dict) else enumerate(listed, 1):
            if isinstance(value, dict):
                camera = _lowered(value)
                place = camera.get("position") or [camera.get(axis) for axis in "xyz"]
                yield camera.get("name", name), partial(_position, place)
            else:
                yield name, partial(_position, value if isinstance(value, list) else [value])


def _lists_objects(value: Any, key: str) -> bool:
    return isinstance(value, list) and any(key in _lowered(item) for item in value)


def _lowered(value: Any) -> Mapping[str, Any]:
    return {key.strip().lower(): item for key, item in value.items()} if isinstance(value, dict) else {}


def _from_csv(path: Path) -> Cameras:
    """The rows below a header that has x, y and z. The name is in the first other column."""
    header, rows = read_table(path, ("x", "y", "z"), lambda cell: cell.strip().lower(), _HELP)
    others = [name for name in ("name", "camera", *header) if name in header and name not in ("", "x", "y", "z")]
    for _, row in rows if others else ():
        named = dict(zip(header, row, strict=False))
        fits = not any(cell.strip() for cell in row[len(header) :])
        yield named.get(others[0]), partial(_position, [named.get(axis) for axis in "xyz"] if fits else row)


# From a format's numbers to a pose.


def _position(values: Any) -> Pose:
    try:
        x, y, z = map(_number, values)
        if all(abs(value) < 1e15 for value in (x, y, z)):
            return Pose(np.array([x, y, z]))
    except (TypeError, ValueError):
        pass
    raise ValueError(f"needs x, y and z, written like -1460.5, not {quoted(values)}")


def _number(value: Any) -> float:
    """A comma is a decimal mark, except in the likes of 1,460, which may as well be in thousands."""
    text = str(value).strip().replace("−", "-")
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
        raise ValueError
    return float(text.replace(",", "."))


def _opencv_pose(rotation: Any, translation: Any) -> Pose:
    numbers = _numbers(rotation, "rotation", 3, 9)
    matrix = Rotation.from_rotvec(numbers).as_matrix() if numbers.size == 3 else _proper(numbers.reshape(3, 3))
    return Pose(-matrix.T @ _numbers(translation, "translation", 3), -matrix[1], matrix[2])


def _colmap_pose(quaternion: list[str], translation: list[str]) -> Pose:
    numbers = _numbers(quaternion, "quaternion", 4)
    if not 0.9 < np.linalg.norm(numbers) < 1.1:
        raise ValueError(f"its quaternion must have length 1, unlike {quoted(quaternion)}")
    rotation = Rotation.from_quat(np.roll(numbers, -1)).as_matrix()  # SciPy has w last
    return _opencv_pose(rotation, translation)._replace(of_stored_pixels=True)


def _opengl_pose(transform: Any) -> Pose:
    """The columns are the camera's right, up and back, and then its position."""
    matrix = _numbers(transform, "transform_matrix", 12, 16).reshape(-1, 4)
    if matrix[3:, :3].any():
        raise ValueError("its transform_matrix must have the position in its last column, not its last row")
    axes = _proper(matrix[:3, :3] / np.linalg.norm(matrix[:3, :3], axis=0).clip(1e-12))
    return Pose(matrix[:3, 3], axes[:, 1], -axes[:, 2], of_stored_pixels=True)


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
