"""Videos that are folders of pictures, in the MOTChallenge or OVIS layout."""

import hashlib
import os
import re
from collections.abc import Hashable
from functools import cached_property
from pathlib import Path
from typing import Self

from PIL import ExifTags, Image

from sate_gym.core.errors import DataError
from sate_gym.core.files import read_bytes, read_text
from sate_gym.core.images import LANCZOS, Pixels, Size, fit, fitted_box, load_rgb, open_image

_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".ppm")


class FrameFolder:
    """Frame n is the nth picture by name, whatever the numbers in the names. Threads may share one."""

    def __init__(self, folder: Path) -> None:
        try:
            entries = {entry.name.lower(): entry for entry in folder.iterdir()}
            info = _sequence_info(entries["seqinfo.ini"]) if "seqinfo.ini" in entries else {}
            self.path = entries.get(info.get("imdir", "").lower()) or entries.get("img1") or folder
            with os.scandir(self.path) as listing:
                sizes = {entry.name: entry.stat().st_size for entry in listing if is_picture(entry.name)}
        except OSError as error:
            raise DataError(f"{error.filename}: cannot be read ({error.strerror}). Check the path.") from error
        self._names = sorted(sizes, key=natural_order)
        self.length = len(self._names)
        rate = info.get("framerate", "").replace(",", ".")
        self.fps = float(rate) if re.fullmatch(r"\d+\.?\d*", rate) else 0.0
        # Reading every picture of a benchmark would take minutes. A changed one all but always changes its size.
        digest = hashlib.sha256(repr([sizes[name] for name in self._names]).encode())
        for name in self._names[:1] + self._names[-1:]:
            digest.update(read_bytes(self.path / name))
        self.fingerprint = digest.hexdigest()

    def open(self) -> Self:
        return self

    @property
    def key(self) -> Hashable:
        return str(self.path), self.fingerprint

    @cached_property
    def size(self) -> Size:
        return load_rgb(self.path / self._names[0]).size

    def frame(self, number: int, size: Size) -> Pixels:
        if not 1 <= number <= self.length:
            raise IndexError(f"{self.path} has the frames 1 to {self.length}, not {number}.")
        path = self.path / self._names[number - 1]
        if (reduced := self._reduced_jpeg(path, fitted_box(self.size, size)[2:])) is not None:
            return fit(reduced, size)
        picture = load_rgb(path)
        if picture.size != self.size:
            raise DataError(
                f"{path}: is {picture.width}×{picture.height}, but the first frame is {self.size[0]}×{self.size[1]}. "
                "Extract all the frames at the video's own size."
            )
        return fit(picture, size)

    def close(self) -> None:
        """Nothing is held open."""

    def _reduced_jpeg(self, path: Path, size: Size) -> Image.Image | None:
        """A plain JPEG can be decoded at a half, quarter or eighth of its size, in a fraction of the time."""
        with open_image(path) as image:
            upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
            if image.size == self.size and upright and (draft := image.draft("RGB", size)):
                return image.convert("RGB").resize(size, LANCZOS, draft[1])
        return None


def is_picture(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and not name.startswith(".")


def natural_order(name: str) -> tuple[list[int | str], str]:
    """`9.jpg` comes before `10.jpg`."""
    parts = re.split(r"([0-9]+)", name.lower())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def _sequence_info(path: Path) -> dict[str, str]:
    pairs = (line.partition("=") for line in read_text(path, 2**20).splitlines())
    return {key.strip().lower(): value.strip(' \t"/\\') for key, _, value in pairs}
