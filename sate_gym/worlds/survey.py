"""What each view of a scene shows, measured by rendering them all at a small size, and which views are enough."""

from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from sate_gym.core.images import Size
from sate_gym.worlds.people import Part
from sate_gym.worlds.raster import FACE_MASK, Raster, as_key, frames, project
from sate_gym.worlds.scene import Scene, Thing
from sate_gym.worlds.shapes import Flags, Floats, Ints

_SIZE, _PLAIN_SIZE = (224, 126), (64, 36)
WHOLE = tuple(part for part in Part if part != Part.HELD)


class Sight(NamedTuple):
    """Where one fact can be seen, as sets of views with a bit each, view 1 being the lowest.

    Attributes:
        shown: The views that show it well enough.
        hidden: The views that show nothing of it. Those in neither set show a part, and are never first views.

    >>> Sight(0b011, 0b100).along_with(Sight(0b110, 0b001))
    Sight(shown=2, hidden=5)
    """

    shown: int
    hidden: int

    def along_with(self, *others: "Sight") -> "Sight":
        """The sight of all these facts in one and the same view."""
        shown, hidden = self
        for other in others:
            shown, hidden = shown & other.shown, hidden | other.hidden
        return Sight(shown, hidden)

    def only_in(self, views: int) -> "Sight":
        """The same sight, counted as shown only in these views."""
        return Sight(self.shown & views, self.hidden)


class _Measures(NamedTuple):
    depth: Ints
    table: Floats
    """Measure × view × thing × part: pixels shown, fragments drawn, fragments that no other thing hides,
    projected area, and the part of that area inside the frame."""


class Survey:
    """A scene, and what each of its views shows.

    Nothing is rendered until a visibility is asked for, so a scene that lacks a question's subject costs little.

    Args:
        scene: Kept as the attribute `scene`.
        size: Of the pictures in which pixels are counted.
    """

    def __init__(self, scene: Scene, size: Size | None = None) -> None:
        self.scene = scene
        self.size = size or (_PLAIN_SIZE if scene.room.plain else _SIZE)
        self._numbers = {thing: number for number, thing in enumerate(scene.things)}
        self._sights: dict[tuple[tuple[int, ...], float], list[Sight]] = {}

    def sight(self, thing: Thing, parts: tuple[int, ...] = WHOLE, share: float = 0.65) -> Sight:
        """Where a thing, or some parts of a person, can be seen.

        Args:
            thing: One of the scene's.
            parts: Members of `Part`. By default all of a thing, and all of a person but what they hold.
            share: How much of them must be in the frame and behind no other thing.

        Returns:
            As shown, the views with that share and a legible number of pixels; as hidden, those without one pixel.
        """
        parts = tuple(parts)
        if (parts, share) not in self._sights:
            pixels, drawn, unhidden, area, framed = self._measures.table[..., list(parts)].sum(axis=-1)
            shown = (unhidden * framed >= share * drawn * area) & (pixels >= self.scene.legible_pixels)
            self._sights[parts, share] = list(map(Sight, _view_sets(shown), _view_sets(pixels == 0)))
        return self._sights[parts, share][self._numbers[thing]]

    def views_from(self, thing: Thing, bearings: Iterable[float], within: float) -> int:
        """The views whose camera lies `within` so many degrees of one of a thing's own `bearings`."""
        cameras = [thing.bearing(*camera.position[:2]) for camera in self.scene.cameras]
        near = {
            view for way in bearings for view, at in enumerate(cameras) if abs((at - way + 180) % 360 - 180) <= within
        }
        return sum(1 << view for view in near)

    def hiding_places(self, spots: Floats, base: float, height: float, width: float) -> set[Sight]:
        """Where something of this size would be noticed at each empty spot. Spots that are alike count once."""
        return set(self.spot_sights(spots, base, height, width))

    def spot_sights(self, spots: Floats, base: float, height: float, width: float) -> list[Sight]:
        """For each of axis × spot, where something of this size would be noticed, by four points of its outline."""
        levels, sideways = np.array([[0.9, 0.55, 0.55, 0.3], [0, -0.4, 0.4, 0]], dtype=np.float32)[:, :, None]
        x, y = spots.astype(np.float32)
        points = np.array(np.broadcast_arrays(x, y, base + levels * height))
        column, row, nearness = project(self.scene.cameras, points, self.size)
        focal = np.array([[camera.focal * self.size[0]] for camera in self.scene.cameras], dtype=np.float32)
        column += sideways[:, None] * width * focal * nearness
        left, top, right, bottom = frames(self.scene.cameras, self.size)
        framed = (column >= left) & (column < right) & (row >= top) & (row < bottom)
        views = np.arange(len(focal))[:, None]
        in_front = self._measures.depth[views, (row * framed).astype(int), (column * framed).astype(int)]
        open_points = (framed & (in_front < as_key(nearness))).sum(axis=0)
        return list(map(Sight, _view_sets(open_points >= 2), _view_sets(open_points == 0)))

    @cached_property
    def _measures(self) -> _Measures:
        mesh, owner = self.scene.geometry
        raster = Raster(mesh.corners, self.scene.cameras, self.size)
        depth = np.zeros(raster.shape, dtype=np.int64)
        flat, batches = depth.reshape(-1), list(raster.fragments())
        for pixels, keys in batches:
            np.maximum.at(flat, pixels, keys)

        shape = (len(self.scene.cameras), len(self.scene.things), len(Part))
        per_view, cells = shape[1] * shape[2], shape[0] * shape[1] * shape[2]
        owner_of, cell_of = np.append(0, owner), np.append(0, owner * len(Part) + mesh.part)
        outcomes = np.zeros(3 * cells, dtype=int)  # behind another thing, behind itself, or on top
        for pixels, keys in batches:
            winners, faces = flat[pixels], keys & FACE_MASK
            outcome = (owner_of[winners & FACE_MASK] == owner_of[faces]).astype(int) + (winners == keys)
            cell = pixels // depth[0].size * per_view + cell_of[faces]
            outcomes += np.bincount(outcome * cells + cell, minlength=3 * cells)
        covered, behind_itself, on_top = outcomes.reshape(3, -1)
        cell = (np.arange(shape[0])[:, None] * per_view + cell_of[1:]).ravel()
        areas = [np.bincount(cell, area.ravel(), cells) for area in (raster.area, raster.area * raster.framed)]
        table = np.array([on_top, covered + behind_itself + on_top, behind_itself + on_top, *areas])
        return _Measures(depth, table.reshape(-1, *shape))


def _view_sets(flags: Flags) -> list[int]:
    """View × n flags, as n sets of views."""
    sets: list[int] = np.packbits(flags, axis=0, bitorder="little")[0].tolist()
    return sets


def first_views(needs: Collection[Sight], at_once: bool) -> int:
    """The views that show everything needed, or else those that wholly hide something. There is no middle case."""
    if not all(sight.shown for sight in needs):
        return 0
    together = Sight(0xFF, 0).along_with(*needs)
    return together.shown if at_once else together.hidden


def views_in(view_set: int) -> tuple[int, ...]:
    """The 1-based views of a set of bits."""
    return tuple(view + 1 for view in range(view_set.bit_length()) if view_set >> view & 1)


@lru_cache(maxsize=1024)
def sufficient_sets(shown: frozenset[int], num_views: int) -> tuple[tuple[int, ...], ...]:
    """The minimal sets of views that have a view in common with each of `shown`, smallest first.

    >>> sufficient_sets(frozenset({0b011, 0b110}), 3)
    ((2,), (1, 3))
    """
    subsets = np.arange(1 << num_views)
    enough = (subsets & np.array(list(shown))[:, None]).all(axis=0)
    smaller = subsets & ~(1 << np.arange(num_views))[:, None]
    minimal = enough & ~(enough[smaller] & (smaller != subsets)).any(axis=0)
    return tuple(sorted(map(views_in, np.flatnonzero(minimal).tolist()), key=lambda views: (len(views), views)))
