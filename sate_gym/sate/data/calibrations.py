"""Read where a rig's cameras stand, from a calibration or from a plain list of positions."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sate_gym.core.errors import DataError, quoted
from sate_gym.core.files import read_json, read_text
from sate_gym.sate.data import calibration_formats as formats
from sate_gym.sate.data.calibration_formats import Cameras, Pose
from sate_gym.sate.pictures import PictureFolder

MAX_POSITIONS_BYTES = 4 * 2**20
MAX_JSON_BYTES = 32 * 2**20
MAX_MODEL_BYTES = 256 * 2**20
"""For COLMAP's `images.txt`, which also lists every keypoint."""
MAX_POSES = 20_000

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
    except (ValueError, csv.Error, ElementTree.ParseError, RecursionError) as error:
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


def _cameras(path: Path) -> Cameras:
    text = read_text(path, MAX_MODEL_BYTES).replace("\r\n", "\n").replace("\r", "\n").strip()
    start = text[:65536]
    if _TOML.search(start):
        return formats.from_toml(_small(text))
    if text.startswith(("{", "[")):
        return _from_json(read_json(path, MAX_JSON_BYTES))
    if text.startswith("<"):
        return _positions(_from_qualisys(_small(text)))
    if _OPENCV_YAML.search(start):
        return formats.from_opencv_yaml(_small(text))
    if _COLMAP_POSE.search(start):
        return formats.from_colmap(text)
    return _positions(_from_csv(_small(text)))


def _small(text: str) -> str:
    if len(text) > MAX_POSITIONS_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_POSITIONS_BYTES // 2**20} MiB")
    return text


def _positions(rows: Iterable[tuple[Any, Any]]) -> Cameras:
    return ((name, partial(_position, values)) for name, values in rows)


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


def _from_qualisys(text: str) -> Iterator[tuple[Any, Any]]:
    if "<!DOCTYPE" in text:
        raise ValueError("it declares XML entities, which a calibration has no use for")
    for camera in ElementTree.fromstring(text).iter("camera"):
        if (transform := camera.find("transform")) is not None:
            yield camera.get("serial"), [transform.get(axis) for axis in "xyz"]


def _from_json(content: Any) -> Cameras:
    lists = (
        {key.lower(): value for key, value in content.items()} if isinstance(content, dict) else {"cameras": content}
    )
    if _lists_objects(lists.get("frames"), "transform_matrix"):
        return formats.from_nerfstudio(lists["frames"])
    if _lists_objects(lists.get("cameras"), "r"):
        return formats.from_panoptic(lists["cameras"])
    return _positions(_json_positions(lists["cameras"] if isinstance(lists.get("cameras"), list) else content))


def _lists_objects(value: Any, key: str) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) and key in map(str.lower, item) for item in value)


def _json_positions(content: Any) -> Iterator[tuple[Any, Any]]:
    for name, value in content.items() if isinstance(content, dict) else enumerate(content, 1):
        if isinstance(value, dict):
            named = {key.lower(): item for key, item in value.items()}
            yield named.get("name", name), named.get("position") or [named.get(axis) for axis in "xyz"]
        else:
            yield name, value if isinstance(value, list) else [value]


def _from_csv(text: str) -> Iterator[tuple[Any, Any]]:
    """The rows below a header that has x, y and z. The name is in the first other column."""
    for separator in ",;\t":
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        for cells in rows:
            header = [cell.strip().lower() for cell in cells]
            spare = set(header) - {"", "x", "y", "z"}
            others = [name for name in ("name", "camera", *header) if name in spare]
            if others and {"x", "y", "z"} <= set(header):
                for row in rows:
                    if any(cell.strip() for cell in row):
                        named = dict(zip(header, row, strict=False))
                        fits = not any(cell.strip() for cell in row[len(header) :])
                        yield named.get(others[0]), [named.get(axis) for axis in "xyz"] if fits else row
