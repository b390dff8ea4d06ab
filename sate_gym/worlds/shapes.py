"""Meshes of flat four-cornered faces, and the solids that everything is modelled from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Point = tuple[float, float, float]


@dataclass(frozen=True, slots=True, eq=False)
class Mesh:
    """Convex faces, wound anticlockwise as seen from outside. A triangle repeats a corner."""

    corners: Floats
    """Axis × corner × face, so that arithmetic runs along the long dimension."""
    paint: Ints
    part: Ints

    def __len__(self) -> int:
        return len(self.paint)

    def at(self, x: float = 0, y: float = 0, z: float = 0) -> "Mesh":
        return Mesh(self.corners + np.array([x, y, z])[:, None, None], self.paint, self.part)

    def scaled(self, x: float, y: float, z: float) -> "Mesh":
        return Mesh(self.corners * np.array([x, y, z])[:, None, None], self.paint, self.part)

    def turned(self, matrix: Floats) -> "Mesh":
        return Mesh((matrix @ self.corners.reshape(3, -1)).reshape(self.corners.shape), self.paint, self.part)

    def named(self, part: int) -> "Mesh":
        return replace(self, part=np.full(len(self), part))


def rotation(x: float = 0, y: float = 0, z: float = 0) -> Floats:
    """Turn about y, then about x, then about z, each by the right-hand rule."""
    x, y, z = math.radians(x), math.radians(y), math.radians(z)
    sx, cx, sy, cy, sz, cz = math.sin(x), math.cos(x), math.sin(y), math.cos(y), math.sin(z), math.cos(z)
    return np.array(
        [
            [cz * cy - sz * sx * sy, -sz * cx, cz * sy + sz * sx * cy],
            [sz * cy + cz * sx * sy, cz * cx, sz * sy - cz * sx * cy],
            [-cx * sy, sx, cx * cy],
        ]
    )


def join(*meshes: Mesh) -> Mesh:
    return Mesh(
        np.concatenate([mesh.corners for mesh in meshes], axis=2),
        np.concatenate([mesh.paint for mesh in meshes]),
        np.concatenate([mesh.part for mesh in meshes]),
    )


def faces(corners: Sequence[Sequence[Point]] | Floats, paint: int) -> Mesh:
    """A mesh from a list of faces, each with four corners."""
    array = np.ascontiguousarray(np.asarray(corners, dtype=float).T)
    return Mesh(array, np.full(array.shape[2], paint), np.zeros(array.shape[2], dtype=int))


_CUBE = np.array(
    [
        [[1, -1, 0], [1, 1, 0], [1, 1, 2], [1, -1, 2]],
        [[1, 1, 0], [-1, 1, 0], [-1, 1, 2], [1, 1, 2]],
        [[-1, 1, 0], [-1, -1, 0], [-1, -1, 2], [-1, 1, 2]],
        [[-1, -1, 0], [1, -1, 0], [1, -1, 2], [-1, -1, 2]],
        [[-1, -1, 2], [1, -1, 2], [1, 1, 2], [-1, 1, 2]],
        [[-1, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]],
    ]
)


def box(size: Point, base: Point, paint: int) -> Mesh:
    """A box, with the middle of its underside at `base`."""
    return faces(_CUBE * np.array(size) / 2 + base, paint)


def panel(width: float, height: float, base: Point, paint: int) -> Mesh:
    """An upright rectangle that faces +x, with the middle of its lower edge at `base`."""
    return faces(_CUBE[:1] * np.array([0, width, height]) / 2 + base, paint)


def lathe(
    profile: Sequence[tuple[float, float]], paint: int, sides: int = 8, arc: tuple[float, float] = (0, 360)
) -> Mesh:
    """The surface swept by (radius, height) points, listed from the bottom up, turning about z."""
    angles = np.radians(np.linspace(*arc, sides + 1))
    radius, height = np.array(profile, dtype=float).T[:, :, None]
    grid = np.stack(np.broadcast_arrays(radius * np.cos(angles), radius * np.sin(angles), height), axis=-1)
    quads = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=2)
    return faces(quads.reshape(-1, 4, 3), paint)


def rod(radius: float, bottom: float, top: float, paint: int, sides: int = 6) -> Mesh:
    """An upright cylinder with a lid."""
    return lathe([(radius, bottom), (radius, top), (0, top)], paint, sides)


def ball(
    radius: float,
    paint: int,
    sides: int = 10,
    bands: int = 6,
    latitudes: tuple[float, float] = (-90, 90),
    arc: tuple[float, float] = (0, 360),
) -> Mesh:
    """A sphere about the origin, or the patch of one between two latitudes and within an arc."""
    angles = np.radians(np.linspace(*latitudes, bands + 1))
    return lathe([(radius * math.cos(angle), radius * math.sin(angle)) for angle in angles], paint, sides, arc)


def hoop(radius: float, thickness: float, paint: int, sides: int = 10) -> Mesh:
    """A ring that stands upright and faces +x."""
    inner, outer = radius - thickness, radius + thickness
    profile = [(radius, -thickness), (outer, 0), (radius, thickness), (inner, 0), (radius, -thickness)]
    return lathe(profile, paint, sides).turned(rotation(y=90))
