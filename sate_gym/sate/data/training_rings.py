"""Put the frames of SATE-Bench's training set back into the rings that they were taken from.

A frame is named `<sequence>_view<camera>_<instant>.jpg`, whether it lies in `explore/` or in `answer/`.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sate_gym.core.errors import DataError
from sate_gym.core.images import load_rgb, open_image
from sate_gym.sate.data.darkness import black_among
from sate_gym.sate.pictures import PictureFolder

_NAME = re.compile(r"(.+)_view_?([0-9]{1,9})_([0-9]{1,18})\.(?:jpe?g|png|webp|bmp|tiff?)", re.IGNORECASE)
_FOLDERS = ("answer", "explore")


class Scene(NamedTuple):
    """One instant of one recording."""

    folder: str
    """The dataset's folder of pictures."""
    sequence: str
    instant: int


def place_of(path: str) -> tuple[Scene, int] | None:
    """The scene and the camera that a frame's path names.

    >>> place_of("images/Gym/explore/class_2_view7_4.jpg")
    (Scene(folder='images/Gym', sequence='class_2', instant=4), 7)
    """
    folder, name = posixpath.split(path)
    if posixpath.basename(folder).lower() in _FOLDERS:
        folder = posixpath.dirname(folder)
    found = _NAME.fullmatch(name)
    if found is None or not found[1].strip(". "):
        return None
    return Scene(folder, found[1], int(found[3])), int(found[2])


def find_rings(root: Path, named: Iterable[str]) -> dict[Scene, dict[int, str]]:
    """The frames of every scene that `named` has one of, by camera. Frames that lie beside them count, named or not."""
    named = sorted(set(named))
    scenes = {place[0] for path in named if (place := place_of(path))}
    beside = [
        path.relative_to(root).as_posix()
        for top in sorted({root / scene.folder for scene in scenes})
        for folder in (top, *sorted(entry for entry in top.glob("*") if entry.name.lower() in _FOLDERS))
        for path in sorted(folder.glob("[!.]*"))
    ]
    rings: dict[Scene, dict[int, str]] = defaultdict(dict)
    for path in (*named, *beside):
        if (place := place_of(path)) and place[0] in scenes:
            rings[place[0]].setdefault(place[1], path)
    pictures = PictureFolder(root)
    if faults := [fault for ring in rings.values() for path in ring.values() if (fault := pictures.check(path).fault)]:
        raise DataError(f"{root}: holds damaged frames. Fetch them again, or delete them to go on without.", faults)
    return {scene: _without_black_frames(root, dict(sorted(ring.items()))) for scene, ring in rings.items()}


def _without_black_frames(root: Path, ring: dict[int, str]) -> dict[int, str]:
    """Some recordings have a camera that gave only black. What its rows call true is true of no other view."""
    black = black_among({camera: _brightest(root / path) for camera, path in ring.items()})
    return {camera: path for camera, path in ring.items() if camera not in black}


def _brightest(path: Path) -> int:
    with open_image(path) as image:
        image.draft("RGB", (64, 36))
        if image.mode == "RGB":
            return int(np.asarray(image).max())
    return int(np.asarray(load_rgb(path)).max())
