"""What can be asked about a photo, with an answer that its annotations settle."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from random import Random
from typing import NamedTuple

import numpy as np

from sate_gym.sate.data.photos.coco import Album, Box, Photo, Thing

_SMALLEST = 0.04
"""The root of a subject's area, as a share of its photo's longer side."""
_FAMILIES = {
    "accessory": "accessory",
    "animal": "animal",
    "appliance": "appliance",
    "electronic": "electronic device",
    "food": "food",
    "furniture": "furniture",
    "kitchen": "tableware",
    "sports": "sports gear",
    "vehicle": "vehicle",
}
"""Those of COCO's supercategories that can be asked about, as people call them."""
_HUES = {"red": 12, "orange": 40, "yellow": 68, "green": 170, "blue": 255, "purple": 300, "pink": 342}
"""The degree at which each ends."""
_ALIKE = (
    *({"white", "grey"}, {"grey", "black"}, {"black", "brown"}, {"brown", "orange"}, {"brown", "red"}),
    *({"red", "orange"}, {"red", "pink"}, {"orange", "yellow"}, {"blue", "purple"}, {"purple", "pink"}),
)
_COLOURS = (*_HUES, "brown", "white", "grey", "black")


class Fact(NamedTuple):
    """An answer in one photo."""

    photo: Photo
    answer: str
    also_true: frozenset[str]
    """What must not be offered as a wrong answer."""
    subject: Thing
    landmark: Thing | None
    """What the subject lies by, which a view must show too."""
    telling: list[Thing]
    """A view that shows any part of these may give the answer away."""


class Topic(NamedTuple):
    """One question, and the photos of which it may be asked."""

    task: str
    wordings: tuple[str, ...]
    photos: list[Photo]
    facts: Callable[[Photo], Iterator[Fact]]

    def text(self, rivals: Sequence[Fact], rng: Random) -> str:
        """A colour's question names a landmark only if all its facts have that one, or it would tell which is true."""
        landmark, *others = {fact.landmark and fact.landmark.name for fact in rivals}
        near = f" near the {landmark}" if landmark and not others and self.task == "Colour" else ""
        return f"{rng.choice(self.wordings)}{near}?"


def topics(album: Album, photos: list[Photo]) -> list[Topic]:
    """Each category's colour and neighbours, and each supercategory's kinds."""
    holding: dict[str, list[Photo]] = {}
    for photo in photos:
        for name in dict.fromkeys(thing.name for thing in photo.things):
            holding.setdefault(name, []).append(photo)
    found = []
    for name, own in sorted(holding.items()):
        if name != "person":
            colour = f"What colour is the {name}", f"What is the colour of the {name}"
            found.append(Topic("Colour", colour, own, partial(_colours, name=name)))
        beside = f"What is next to the {name}", f"What is there by the {name}", f"What is close to the {name}"
        found.append(Topic("Neighbour", beside, own, partial(_neighbours, name=name)))
    for family, called in _FAMILIES.items():
        names = {name for name in holding if album.families[name] == family}
        if own := [photo for photo in photos if any(thing.name in names for thing in photo.things)]:
            kind = f"What kind of {called} is there", f"Which {called} is in this place"
            found.append(Topic("Kind", kind, own, partial(_kinds, names=names)))
    return found


def _colours(photo: Photo, name: str) -> Iterator[Fact]:
    """Of a thing that is alone of its kind, and mostly of one colour. A grey or tinted photo would tell it anywhere."""
    from scipy import ndimage  # here, since every environment imports this module

    subject, *others = (thing for thing in photo.things if thing.name == name)
    if others or not (subject.outlined and is_plain(photo, subject)):
        return
    left, top, right, bottom = subject.box
    inside = ndimage.binary_erosion(photo.mask(subject)[top:bottom, left:right], iterations=2)
    pixels = np.asarray(photo.picture().convert("HSV"))
    shares, everywhere = colour_shares(pixels[top:bottom, left:right][inside]), pixels[::8, ::8].reshape(-1, 3)
    answer = max(shares, key=shares.__getitem__)
    if shares[answer] >= 0.45 and colour_shares(everywhere)[answer] < 0.3 and everywhere[:, 1].mean() > 20:
        alike = {other for pair in _ALIKE if answer in pair for other in pair}
        doubtful = frozenset(alike | {other for other, share in shares.items() if share > 0.12})
        for landmark in (None, *_beside(photo, subject)):
            yield Fact(photo, answer, doubtful, subject, landmark, [subject])


def _neighbours(photo: Photo, name: str) -> Iterator[Fact]:
    """A view of the landmark alone would rule some options out, so it is hidden too."""
    for landmark in (thing for thing in photo.things if thing.name == name and is_plain(photo, thing)):
        for subject in _beside(photo, landmark):
            telling = [thing for thing in photo.things if thing.name in (name, subject.name)]
            yield Fact(photo, subject.name, _present(photo), subject, landmark, telling)


def _kinds(photo: Photo, names: set[str]) -> Iterator[Fact]:
    telling = [thing for thing in photo.things if thing.name in names]
    for subject in (thing for thing in telling if is_plain(photo, thing)):
        yield Fact(photo, subject.name, _present(photo), subject, None, telling)


def colour_shares(pixels: np.ndarray) -> dict[str, float]:
    """Of rows of 8-bit HSV. Pixels between two names, such as dim or pale ones, count for none.

    >>> colour_shares(np.array([[0, 255, 200], [160, 255, 200]]))["red"]
    0.5
    """
    hue, saturation, value = (pixels * (360 / 255, 1 / 255, 1 / 255)).T
    by_hue = np.searchsorted([*_HUES.values()], hue) % len(_HUES)
    rules = {
        "black": (value < 0.14) | ((value < 0.24) & (saturation < 0.4)),
        "white": (saturation < 0.14) & (value > 0.72),
        "grey": (saturation < 0.12) & (value > 0.34) & (value < 0.62),
        "brown": (hue > 10) & (hue < 45) & (saturation > 0.3) & (value < 0.66),
        "pink": ((hue > 310) | (hue < 5)) & (saturation > 0.2) & (saturation < 0.5) & (value > 0.65),
    }
    vivid = (saturation > np.where(hue < 68, 0.55, 0.3)) & (value > 0.28)
    named = np.select([*rules.values(), vivid], [*map(_COLOURS.index, rules), by_hue], -1)
    return {name: float((named == place).sum() / max(1, len(named))) for place, name in enumerate(_COLOURS)}


def area(box: Box) -> int:
    return max(0, box[2] - box[0]) * max(0, box[3] - box[1])


def overlap(one: Box, other: Box) -> int:
    """The area that two boxes share."""
    return area((max(one[0], other[0]), max(one[1], other[1]), min(one[2], other[2]), min(one[3], other[3])))


def grown(box: Box, by: int) -> Box:
    return box[0] - by, box[1] - by, box[2] + by, box[3] + by


@lru_cache(4096)
def is_plain(photo: Photo, thing: Thing) -> bool:
    """Whether it is one thing, and large enough to make out."""
    least = max(16, _SMALLEST * max(photo.size)) ** 2
    return not thing.crowd and area(thing.box) >= least and int(photo.mask(thing).sum()) >= least


def _beside(photo: Photo, thing: Thing) -> list[Thing]:
    reach = grown(thing.box, max(photo.size) // 40)
    return [one for one in photo.things if one.name != thing.name and is_plain(photo, one) and overlap(one.box, reach)]


def _present(photo: Photo) -> frozenset[str]:
    return frozenset(thing.name for thing in photo.things)
