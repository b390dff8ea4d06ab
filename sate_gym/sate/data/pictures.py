"""Find and check the pictures that a question file names, without decoding the sound ones."""

import hashlib
import os
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

from PIL import ExifTags, Image

from sate_gym.core.errors import DataError
from sate_gym.core.images import Size, load_rgb, open_image

Camera = TypeVar("Camera")

_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}
_SAMPLE_BYTES = 32 * 1024
_BLACK, _LIT = 17, 96


class PictureFile(NamedTuple):
    path: str
    """As it is spelled on disk."""
    digest: bytes = b""
    missing: bool = False
    fault: str = ""


class PictureFolder:
    """The pictures under one folder. Each is checked once, however many questions name it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._checked: dict[str, PictureFile] = {}
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def check(self, path: str) -> PictureFile:
        if path not in self._checked:
            self._checked[path] = self._inspect(path)
        return self._checked[path]

    def find(self, path: str) -> str | None:
        """The file's spelling on disk, which may differ in letter case if the data came from Windows or macOS."""
        if os.path.isfile(self.root / path):  # noqa: PTH113 (pathlib raises on a name that is too long)
            return path
        found: list[str] = []
        for part in path.split("/"):
            names = self._listing(self.root.joinpath(*found)).get(_folded(part), [])
            if part not in names and len(names) != 1:
                return None
            found.append(part if part in names else names[0])
        return "/".join(found) if self.root.joinpath(*found).is_file() else None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = {}
            for entry in folder.glob("*"):
                self._listings[folder].setdefault(_folded(entry.name), []).append(entry.name)
        return self._listings[folder]

    def _inspect(self, path: str) -> PictureFile:
        if (found := self.find(path)) is None:
            return PictureFile(
                path, missing=True, fault=f"{self.root / path} is missing; download it, or correct the path"
            )
        try:
            return PictureFile(found, _digest(self.root / found))
        except DataError as error:
            return PictureFile(found, fault=str(error))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _digest(path: Path) -> bytes:
    """Hash a picture. For JPEG and PNG that end as they should, the length and both ends stand for the whole."""
    with open_image(path) as image, path.open("rb") as file:
        size = path.stat().st_size
        content = file.read(_SAMPLE_BYTES)
        file.seek(max(0, size - _SAMPLE_BYTES))
        content += file.read()
        if image.format not in _ENDINGS or not content.endswith(_ENDINGS[image.format]):
            image.load()  # perhaps cut short; only decoding can tell
            content = path.read_bytes()
    return hashlib.sha256(b"%d:%b" % (size, content)).digest()


def load_reduced(path: Path, size: Size) -> Image.Image:
    """A picture of at least `size`, if it has that. An ordinary JPEG is decoded straight to a fraction, much faster."""
    with open_image(path) as image:
        if (image.format, image.mode, image.getexif().get(ExifTags.Base.Orientation, 1)) == ("JPEG", "RGB", 1):
            image.draft("RGB", size)
            return image.copy()
    return load_rgb(path)


def black_among(brightest: Mapping[Camera, int]) -> list[Camera]:
    """The cameras whose picture of an instant is black although another's is lit, given each one's brightest value.

    >>> black_among({"north": 250, "south": 3})
    ['south']
    """
    lit = max(brightest.values()) >= _LIT
    return [camera for camera, value in brightest.items() if lit and value < _BLACK]
