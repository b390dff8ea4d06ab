"""Cut a ring of views out of one photo: crops that hold the subject, crops that miss it, and the subject covered.

A ring's crops have one size, and are placed alike round the subject and round other things. Either all its views have
a cover or none has, and those that hide nothing are as large as those that do.
"""

from collections.abc import Sequence
from itertools import takewhile
from random import Random
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from sate_gym.core.images import LANCZOS, Size
from sate_gym.sate.data.photos.coco import Box, Photo, Thing
from sate_gym.sate.data.photos.facts import Fact, area, grown, overlap

_SCALES = (0.72, 0.6, 0.5, 0.4)
"""A crop's width and height, as shares of the photo's."""
_GRID = 9
"""Crops lie at so many places across and down."""
_MARGIN = 4
"""Pixels round a box that count as its thing, since outlines are drawn by hand."""
_COVERED_RINGS, _TRIES = 0.7, 30
"""The share of the rings for which covers are tried. Large subjects get none."""

Boxes = NDArray[np.int64]


class Cover(NamedTuple):
    """A thing from another photo, and the box of this one that it is pasted into."""

    photo: Photo
    thing: Thing
    box: Box


class View(NamedTuple):
    crop: Box
    shows: bool
    cover: Cover | None = None


class Crops(NamedTuple):
    """Those of one size that show a fact, and those that give nothing of it away."""

    holding: Boxes
    missing: Boxes


def crops_of(fact: Fact) -> list[Crops]:
    """The two largest sizes that have both kinds. Without any, the fact cannot be asked about."""
    found = []
    for scale in _SCALES:
        crops = _grid(fact.photo.size, scale)
        holding = _holds(crops, fact.subject.box, 0.9)
        holding &= _holds(crops, fact.landmark.box, 0.4) if fact.landmark else True
        if holding.any():
            missing = ~np.any([_shared(crops, grown(one.box, _MARGIN)) for one in fact.telling], 0)
            found += [Crops(crops[holding], crops[missing])] if missing.sum() >= _GRID else []
    return found[:2]


def lay_out(fact: Fact, covers: Sequence[tuple[Photo, Thing]], rng: Random) -> list[View]:
    """Four to six views, of which one or two neighbours show the fact. `covers` has the things that may be pasted."""
    crops, count = rng.choice(crops_of(fact)), rng.randint(4, 6)
    showing = 1 + (rng.random() < 0.35)
    others = [thing for thing in fact.photo.things if thing not in fact.telling and not thing.crowd]
    furnished = np.any([np.zeros(len(crops.missing)), *(_holds(crops.missing, one.box, 0.9) for one in others)], 0)
    views = [View(crop, True) for crop in _spread(crops.holding, showing, 1, rng)]
    views += [View(crop, False) for crop in _spread(crops.missing, count - showing, 1 + furnished, rng)]
    if covers and rng.random() < _COVERED_RINGS:
        covered = list(takewhile(bool, (_with_cover(view, fact, crops, covers, rng) for view in views)))
        views = [view for view in covered if view] if len(covered) == count else views
    turn = rng.randrange(count)
    return views[turn:] + views[:turn]


def render(photo: Photo, view: View) -> Image.Image:
    picture = photo.picture()
    if cover := view.cover:
        outline = _outline(cover)
        pixels = cover.photo.picture().crop(cover.thing.box).resize(outline.size, LANCZOS)
        picture.paste(pixels, cover.box[:2], outline.filter(ImageFilter.GaussianBlur(0.7)))
    return picture.crop(view.crop)


def _spread(crops: Boxes, count: int, liking: Any, rng: Random) -> list[Box]:
    """Each crop is drawn far from those before it, and more readily the more it is liked."""
    chosen: list[Box] = []
    distances = np.full(len(crops), 1e4)
    for _ in range(count):
        chosen.append(_box(rng.choices(list(crops), ((distances * liking + 1) ** 4).tolist())[0]))
        distances = np.minimum(distances, np.abs(crops - chosen[-1]).max(1))
    return chosen


def _with_cover(
    view: View, fact: Fact, crops: Crops, covers: Sequence[tuple[Photo, Thing]], rng: Random
) -> View | None:
    """Half the views that do not show the fact become crops of the subject, under a cover. None if none will do."""
    hiding = not view.shows and rng.random() < 0.5
    boxes = [one.box for one in fact.telling if one in (fact.subject, fact.landmark)]
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    left, top, right, bottom = min(lefts), min(tops), max(rights), max(bottoms)
    for _ in range(_TRIES):
        crop = _box(rng.choice(list(crops.holding))) if hiding else view.crop
        photo, thing = rng.choice(covers)
        wide, high = thing.box[2] - thing.box[0], thing.box[3] - thing.box[1]
        scale = max((right - left) / wide, (bottom - top) / high) * rng.uniform(1.4, 2.2)
        wide, high = round(wide * scale), round(high * scale)
        x, y = (left + right) // 2, (top + bottom) // 2
        if not hiding:
            x, y = (round(crop[side] + (crop[side + 2] - crop[side]) * rng.uniform(0.1, 0.9)) for side in (0, 1))
        cover = Cover(photo, thing, (x - wide // 2, y - high // 2, x - wide // 2 + wide, y - high // 2 + high))
        if area(cover.box) > 0.7 * area(crop):
            continue
        if _hides(cover, crop, fact) if hiding else not view.shows or _spares(cover, fact):
            return View(crop, view.shows, cover)
    return None


def _spares(cover: Cover, fact: Fact) -> bool:
    """Whether it leaves all of the subject in sight, and most of the landmark."""
    landmark = fact.landmark.box if fact.landmark else fact.subject.box
    return not overlap(cover.box, fact.subject.box) and overlap(cover.box, landmark) < 0.25 * area(landmark)


def _hides(cover: Cover, crop: Box, fact: Fact) -> bool:
    """Whether no pixel of anything telling is left in the crop."""
    pasted = Image.new("L", fact.photo.size)
    pasted.paste(_outline(cover).filter(ImageFilter.BoxBlur(_MARGIN // 2)), cover.box[:2])
    bare, inside = np.asarray(pasted) < 255, np.s_[crop[1] : crop[3], crop[0] : crop[2]]
    near = [one for one in fact.telling if overlap(crop, grown(one.box, _MARGIN))]
    return not any((fact.photo.mask(one) & bare)[inside].any() for one in near)


def _outline(cover: Cover) -> Image.Image:
    left, top, right, bottom = cover.box
    own = Image.fromarray(cover.photo.mask(cover.thing)).crop(cover.thing.box)
    return own.resize((right - left, bottom - top)).convert("L")


def _grid(size: Size, scale: float) -> Boxes:
    side = (np.array(size) * scale).round().astype(int)
    corners = np.indices((_GRID, _GRID)).reshape(2, -1).T * (size - side) // (_GRID - 1)
    return np.hstack([corners, corners + side])


def _shared(crops: Boxes, box: Box) -> Any:
    """The area of the box that each crop holds."""
    return (np.minimum(crops[:, 2:], box[2:]) - np.maximum(crops[:, :2], box[:2])).clip(0).prod(1)


def _holds(crops: Boxes, box: Box, share: float) -> Any:
    return _shared(crops, box) >= share * max(1, area(box))


def _box(row: Boxes) -> Box:
    left, top, right, bottom = row.tolist()
    return left, top, right, bottom
