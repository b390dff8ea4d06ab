"""Decode pictures to upright RGB arrays of one size."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFont, ImageOps, UnidentifiedImageError

from sate_gym.core.errors import DataError

Pixels = NDArray[np.uint8]
Size = tuple[int, int]
"""Width, then height."""

MAX_PIXELS = 80_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
_OTHER_FORMATS = {
    "AVIF": rb"....ftyp.*avi[fs]",
    "HEIC": rb"....ftyp(hei|hev|m[is]f1)",
    "JPEG XL": rb"\xff\x0a|....JXL ",
    "JPEG 2000": rb"....jP  ",
}
LANCZOS = Image.Resampling.LANCZOS


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open a picture without decoding it. Whatever goes wrong while it is open becomes a `DataError`."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise DataError(f"{path}: has more than {MAX_PIXELS:,} pixels. Scale it down.") from error
    except UnidentifiedImageError as error:
        raise DataError(f"{path}: {_what_it_is(path)}") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise DataError(f"{path}: cannot be decoded ({error}). Download it again.") from error


def _what_it_is(path: Path) -> str:
    """By its first bytes, since phones and browsers save other formats under a name such as `.jpg`."""
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"version https://git-lfs"):
        return "is not a picture, but a Git LFS pointer. Run `git lfs pull`, or download it again."
    for name, mark in _OTHER_FORMATS.items():
        if re.match(mark, start, re.DOTALL):
            return f"is in the {name} format, whatever its name says. Convert it to JPEG or PNG."
    return f"is not a picture{'' if start else ', but empty'}. Download it again."


def load_rgb(path: Path) -> Image.Image:
    """A picture as a viewer shows it: turned by its EXIF tag, in 8-bit RGB, with transparent parts on white."""
    with open_image(path) as image:
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip rather than scale
            return Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8)).convert("RGB")
        if image.has_transparency_data:
            return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
        return image.convert("RGB")


def fitted_box(original: Size, size: Size) -> tuple[int, int, int, int]:
    """Where `fit` puts a picture: left, top, width and height inside `size`."""
    scale = min(size[0] / original[0], size[1] / original[1])
    width, height = (max(1, round(side * scale)) for side in original)
    # 854×480 and 1366×768 are 16:9 to the nearest pixel, and get no hairline bars.
    if abs(original[1] * size[0] / size[1] - original[0]) < 1 and min(original) >= 100:
        width, height = size
    return (size[0] - width) // 2, (size[1] - height) // 2, width, height


def fit(image: Image.Image, size: Size, resample: Image.Resampling = LANCZOS) -> Pixels:
    """Resize to `size`. A picture of another shape keeps its proportions, between black bars."""
    left, top, width, height = fitted_box(image.size, size)
    resized = image.resize((width, height), resample)
    if resized.size == size:
        return np.asarray(resized)
    canvas = Image.new("RGB", size)
    canvas.paste(resized, (left, top))
    return np.asarray(canvas)


def trimmed(pixels: Pixels) -> Pixels:
    """Without the black bars that `fit` adds, for people to look at. Only pure black goes, and as much on both sides.

    >>> trimmed(fit(Image.new("RGB", (9, 18), "white"), (32, 18))).shape
    (18, 9, 3)
    """
    for axis in (0, 1):
        if pixels.take([0, -1], axis).any():
            continue
        lit = np.flatnonzero(pixels.any(axis=(1 - axis, 2)))
        if len(lit):
            before, after = lit[0], pixels.shape[axis] - 1 - lit[-1]
            bar = min(before, after)
            pixels = pixels.take(range(bar, pixels.shape[axis] - min(after, bar + 1)), axis)
    return pixels


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own typeface, so that drawing needs no system font."""
    return ImageFont.load_default(size)
