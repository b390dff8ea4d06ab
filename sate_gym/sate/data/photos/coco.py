"""Find and read annotated photos in COCO's format."""

import codecs
import hashlib
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from sate_gym.core.errors import DataError, quoted
from sate_gym.core.files import as_utf8, read_bytes
from sate_gym.core.images import LANCZOS, MAX_PIXELS, Size, load_rgb, open_image
from sate_gym.sate.data.pictures import PictureFolder

MAX_BYTES = 2 * 2**30
"""Of the annotations. Those of COCO's whole training set take 450 MB."""
LONGEST_SIDE = 1280
"""Larger photos are scaled down to this."""
_NAME = re.compile(r"(instances.*|.*\.coco)\.json", re.IGNORECASE)

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels."""
Mask = NDArray[np.bool_]


class _Picture(msgspec.Struct):
    id: int | str
    file_name: str
    width: int
    height: int


class _Category(msgspec.Struct):
    id: int | str
    name: str
    supercategory: str | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    id: int | str | None = None
    iscrowd: bool = False
    segmentation: msgspec.Raw = msgspec.Raw(b"null")


class _File(msgspec.Struct):
    images: list[_Picture]
    annotations: list[_Annotation]
    categories: list[_Category]


class _Runs(msgspec.Struct):
    counts: list[int] | str
    size: tuple[int, int]


_OUTLINES = msgspec.json.Decoder(_Runs | list[list[float]], strict=False)


@dataclass(frozen=True, eq=False, slots=True)
class Thing:
    """One annotation. A `crowd` stands for many things, and the `outline` is left unread until it is needed."""

    name: str
    box: Box
    crowd: bool
    outline: msgspec.Raw

    @property
    def outlined(self) -> bool:
        return len(self.outline) > len("[[0,0]]")


@dataclass(frozen=True, eq=False)
class Photo:
    """Its boxes, masks and picture all have `size`, which is the annotated one unless that is very large."""

    name: str
    path: Path
    annotated: Size
    size: Size
    things: list[Thing]

    def picture(self) -> Image.Image:
        """Upright, unless the annotations have the shape of the picture as it is stored."""
        picture = load_rgb(self.path)
        if not _same_shape(picture.size, self.annotated):
            with open_image(self.path) as stored:
                picture = stored.convert("RGB")
        return picture.resize(self.size, LANCZOS)

    def mask(self, thing: Thing) -> Mask:
        """The thing's pixels, or its whole box if it has no outline."""
        mask = Image.new("1", self.size)
        if not thing.outlined:
            mask.paste(1, thing.box)
        elif isinstance(outline := _outline(thing.outline), _Runs):
            lengths = _run_lengths(outline)
            columns = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(outline.size[::-1])
            mask = Image.fromarray(columns.T).resize(self.size)
        else:
            for polygon in (polygon for polygon in outline if len(polygon) >= 6):
                points = np.reshape(polygon, (-1, 2)) * self.size / self.annotated
                ImageDraw.Draw(mask).polygon(points.clip(-1e5, 1e5).ravel().tolist(), 1)
        return np.array(mask)


class Album(NamedTuple):
    """A file's photos in the order of their names, and each category's supercategory."""

    photos: list[Photo]
    families: dict[str, str]
    digest: str


def find_annotations(path: Path) -> Path | None:
    """The file that a path means, if it is named as COCO's tools name theirs. Of several, it is the one to train on."""
    if not path.is_dir():
        return path if _NAME.fullmatch(path.name) else None
    inside = [path, *(one for one in path.iterdir() if one.name.lower() == "annotations" and one.is_dir())]
    found = sorted(one for folder in inside for one in folder.iterdir() if _NAME.fullmatch(one.name))
    found = [one for one in found if "train" in one.name.lower()] or found
    if found[1:]:
        raise DataError(f"{path}: has several files of annotations. Give the one that you mean.", map(str, found))
    return found[0] if found else None


def read_album(path: Path) -> Album:
    """Every record and every picture's size is checked."""
    content = as_utf8(read_bytes(path, MAX_BYTES), path).removeprefix(codecs.BOM_UTF8)
    try:
        file = msgspec.json.decode(content, type=_File, strict=False)
    except (msgspec.MsgspecError, RecursionError, UnicodeDecodeError) as error:
        raise DataError(f"{path}: is not in COCO's format ({error}). Correct it, or export it again.") from error
    names = {str(one.id): _plain(one.name) for one in file.categories}
    problems: list[str] = []
    photos = _photos(path, file.images, problems)
    if len(names) < len(file.categories) or not all(names.values()):
        problems.append("categories: each needs a name, and an id of its own")
    for place, one in enumerate(file.annotations):
        try:
            if (photo := photos[str(one.image_id)]) is not None:
                photo.things.append(_thing(one, names[str(one.category_id)], photo))
        except KeyError as error:
            problems.append(f"annotations[{place}]: no image or category has the id {quoted(error.args[0])}")
        except (ValueError, OverflowError, msgspec.MsgspecError) as error:
            problems.append(f"annotations[{place}]: {error}")
    if problems:
        raise DataError(f"{path}: cannot be used. Correct these records, or take them out.", problems)
    ordered = sorted(filter(None, photos.values()), key=lambda photo: photo.name)
    digest = hashlib.sha256(content)
    digest.update(ascii([photo.path.stat().st_size for photo in ordered]).encode())
    families = {_plain(one.name): _plain(one.supercategory or "") for one in file.categories}
    return Album(ordered, families, digest.hexdigest())


def _photos(path: Path, pictures: list[_Picture], problems: list[str]) -> dict[str, Photo | None]:
    """Pictures lie beside the file or in `images`, or as in COCO's download, where `train2017` is by `annotations`."""
    root = path.absolute().parent
    root = root.parent if root.name.lower() == "annotations" else root
    part = path.stem.partition("_")[2]
    places, folder = ["", "images/", *([f"{part}/", f"images/{part}/"] if part else ())], PictureFolder(root)
    photos: dict[str, Photo | None] = {}
    for place, one in enumerate(pictures):
        name, size, fault = one.file_name.replace("\\", "/"), (one.width, one.height), ""
        found = next(filter(None, (folder.find(where + name) for where in places)), None)
        if str(one.id) in photos:
            fault = f"the id {quoted(one.id)} is used twice"
        elif name.startswith("/") or ".." in name.split("/"):
            fault = f"{quoted(name)} must lie inside {root}, and be named from there"
        elif found is None:
            fault = f"{quoted(name)} is not in {root}, nor in its {' or '.join(places[1:])}"
        elif min(size) < 1 or math.prod(size) > MAX_PIXELS:
            fault = f"its width and height must make 1 to {MAX_PIXELS:,} pixels"
        else:
            with open_image(root / found) as stored:
                turned = stored.getexif().get(0x0112, 1) > 4
                if not (_same_shape(stored.size, size) or (turned and _same_shape(stored.size[::-1], size))):
                    fault = "{} is {}×{}, but was annotated as {}×{}".format(quoted(name), *stored.size, *size)
        photos[str(one.id)] = None
        if fault or found is None:
            problems.append(f"images[{place}]: {fault}")
        else:
            scale = min(1, LONGEST_SIDE / max(size))
            scaled = max(1, round(one.width * scale)), max(1, round(one.height * scale))
            photos[str(one.id)] = Photo(name.lower(), root / found, size, scaled, [])
    return photos


def _thing(annotation: _Annotation, name: str, photo: Photo) -> Thing:
    (x, y, width, height), scale = annotation.bbox, photo.size[0] / photo.annotated[0]
    if min(width, height) < 0 or x > photo.annotated[0] or y > photo.annotated[1]:
        raise ValueError("its bbox must be [x, y, width, height] in pixels, and lie in the picture")
    near = max(0, math.floor(x * scale)), max(0, math.floor(y * scale))
    far = min(photo.size[0], math.ceil((x + width) * scale)), min(photo.size[1], math.ceil((y + height) * scale))
    thing = Thing(name, (*near, *far), annotation.iscrowd, annotation.segmentation)
    if isinstance(outline := _outline(thing.outline) if thing.outlined else [], _Runs):
        lengths = _run_lengths(outline)
        if (
            outline.size[::-1] != photo.annotated
            or min(lengths, default=-1) < 0
            or sum(lengths) != math.prod(outline.size)
        ):
            raise ValueError("the run lengths of its segmentation do not fill its picture")
    elif any(len(polygon) % 2 for polygon in outline):
        raise ValueError("a polygon of its segmentation has an x without a y")
    return thing


def _outline(written: msgspec.Raw) -> _Runs | list[list[float]]:
    outline: _Runs | list[list[float]] = _OUTLINES.decode(written)
    return outline


def _run_lengths(runs: _Runs) -> list[int]:
    """As text, a length has five bits to a character, and from the fourth on is relative to the last but one."""
    if not isinstance(runs.counts, str):
        return runs.counts
    lengths: list[int] = []
    for word in re.findall(r"[P-o]{0,12}[0-O]", runs.counts):
        digits = [ord(character) - 48 for character in word]
        value = sum((digit & 31) << 5 * place for place, digit in enumerate(digits))
        value -= (digits[-1] >> 4) << 5 * len(digits)
        lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
    return lengths


def _same_shape(one: Size, other: Size) -> bool:
    return math.isclose(one[0] * other[1], one[1] * other[0], rel_tol=0.02)


def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").lower().split())
