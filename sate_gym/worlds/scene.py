"""A room at one instant: what stands where, the cameras that see it, and the words that name each thing."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import ClassVar, NamedTuple

import numpy as np
from PIL import Image

from sate_gym.core.images import Size
from sate_gym.worlds.paints import NAMED
from sate_gym.worlds.people import Part, Pose, figure
from sate_gym.worlds.props import ALL_FLOOR_KINDS, model
from sate_gym.worlds.raster import Camera
from sate_gym.worlds.shapes import Floats, Ints, Mesh

PAINTS = 8


@dataclass(frozen=True, kw_only=True, eq=False)
class Thing:
    """Furniture or a prop. Things are equal only to themselves.

    Attributes:
        kind: What it is, such as `barrel`.
        x: Its place on the floor, in metres from the middle of the room.
        y: The same, along the other axis.
        z: The height of what it stands on.
        heading: The way it faces, in degrees anticlockwise from +x as seen from above.
        colour: The colour by which it is named; for a person, the shirt's. Empty for furniture.
        shade: Its paint, as 0xRRGGBB, where that is not exactly `colour`. No question names it.
        shape: Its own mesh, in place of the usual one of its kind.
    """

    kind: str
    x: float
    y: float
    z: float = 0
    heading: float = 0
    colour: str = ""
    shade: int = 0
    shape: Mesh | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """Ways to describe it, each of which fits nothing else in its scene."""
        return (f"the {self.colour} {noun(self.kind)}" if self.colour else f"the {self.kind}",)

    def mesh(self) -> Mesh:
        return self.shape or model(self.kind)

    def paints(self) -> tuple[int, ...]:
        return (self.shade or NAMED.get(self.colour, 0),) * PAINTS

    def spot(self, ahead: float, left: float) -> tuple[float, float]:
        """The place on the floor at an offset in this thing's own frame."""
        cos, sin = math.cos(math.radians(self.heading)), math.sin(math.radians(self.heading))
        return self.x + ahead * cos - left * sin, self.y + ahead * sin + left * cos

    def distance(self, other: "Thing") -> float:
        """In metres, along the floor."""
        return math.hypot(other.x - self.x, other.y - self.y)

    def bearing(self, x: float, y: float) -> float:
        """Where a place lies as this thing faces: 0 ahead, 90 to its left, −90 to its right."""
        return (math.degrees(math.atan2(y - self.y, x - self.x)) - self.heading + 180) % 360 - 180


@dataclass(frozen=True, kw_only=True, eq=False)
class Person(Thing):
    """A `Thing` with clothes and a pose. Its `colour` is the shirt's.

    Attributes:
        hat: The colour of their hat, or empty.
        held: The kind of thing that they hold, or empty. `held_colour` and `hand` say more.
        posture: Such as `standing`, `sitting`, `crouching` or `bending`.
        stance: Of someone who stands: `together`, `apart`, `left lifted` or `right lifted`.
        raised: The arms above their head: `left`, `right`, `both` or `neither`.
        place: Empty on the open floor; otherwise `sofa`, `booth` or `tent`.
        mark: The parts other than the shirt that their description mentions.
    """

    kind: str = "person"
    pose: Pose
    trousers: int
    skin: int
    hair: int
    long_hair: bool = False
    hat: str = ""
    held: str = ""
    held_colour: str = ""
    hand: str = ""
    posture: str = "standing"
    stance: str = ""
    raised: str = "neither"
    place: str = ""
    mark: tuple[Part, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"the person {word} the {self.colour} shirt" for word in ("in", "wearing", "with"))

    def mesh(self) -> Mesh:
        return figure(self.pose, self.long_hair, bool(self.hat), self.held, self.hand)

    def paints(self) -> tuple[int, ...]:
        hat, held = NAMED.get(self.hat, 0), NAMED.get(self.held_colour, 0)
        return NAMED[self.colour], self.trousers, self.skin, self.hair, hat, held, 0, 0


class Room(NamedTuple):
    """The paints of the hall round the furnished carpet."""

    radius: float
    """Of the carpet. Nothing stands outside it."""
    wall: int
    floor: int
    carpet: int
    plain: bool = False
    """Bare grey surroundings, which leave all the colour to the evidence."""


@dataclass(frozen=True, eq=False)
class Scene:
    """A room at one instant.

    Attributes:
        things: Every person, prop and piece of furniture.
        cameras: In clockwise order as seen from above. View n is taken by `cameras[n - 1]`.
        spots_for_people: Axis × spot: everywhere on the floor that one more person could have been put.
        spots_for_props: The same, for one more prop.
    """

    room: Room
    things: tuple[Thing, ...]
    cameras: tuple[Camera, ...]
    spots_for_people: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    spots_for_props: Floats = field(default_factory=lambda: np.zeros((2, 0)))

    legible_pixels: ClassVar[int] = 5
    """How many pixels of a survey's small picture something must cover to count as shown."""

    def photograph(self, camera: Camera, size: Size) -> Image.Image | None:
        """A 16:9 picture, if the scene has its own way to be drawn."""
        return None

    @cached_property
    def people(self) -> list[Person]:
        """Everyone in the room."""
        return [thing for thing in self.things if isinstance(thing, Person)]

    @property
    def floor_props(self) -> list[Thing]:
        """The coloured things that stand on the floor."""
        return [thing for thing in self.of_kind(*ALL_FLOOR_KINDS, "big ball") if not thing.z]

    def of_kind(self, *kinds: str) -> list[Thing]:
        """The things of any of these kinds."""
        return [thing for thing in self.things if thing.kind in kinds]

    @cached_property
    def geometry(self) -> tuple[Mesh, Ints]:
        """Every thing's faces in their place and colour, and the position in `things` of each face's owner."""
        meshes = [thing.mesh() for thing in self.things]
        counts = [len(mesh) for mesh in meshes]
        owner = np.repeat(np.arange(len(meshes)), counts)
        turns = [math.radians(thing.heading) for thing in self.things]
        places = [(t.x, t.y, t.z, math.cos(turn), math.sin(turn)) for t, turn in zip(self.things, turns, strict=True)]
        at_x, at_y, at_z, cos, sin = np.repeat(np.array(places, dtype=np.float32).T, counts, axis=1)
        # Snapped to a fine grid, so that the last bits of a processor's sines and matrix products cannot matter.
        x, y, z = np.rint(np.concatenate([mesh.corners for mesh in meshes], axis=2) * 2**16).astype(np.float32) / 2**16
        corners = np.array([x * cos - y * sin + at_x, x * sin + y * cos + at_y, z + at_z])
        paint = np.concatenate([mesh.paint for mesh in meshes])
        own = np.array([thing.paints() for thing in self.things])[owner, np.maximum(-1 - paint, 0)]
        return Mesh(corners, np.where(paint < 0, own, paint), np.concatenate([mesh.part for mesh in meshes])), owner


def describe(thing: Thing, rng: Random | None = None) -> str:
    """Words for a person or prop that fit nothing else in its scene.

    Args:
        thing: Whom or what to describe.
        rng: With it, the wording varies. Options go without, so that they read alike.

    Returns:
        A phrase in lower case, such as `the person in the red shirt`.

    >>> describe(Thing(kind="barrel", x=0, y=0, colour="red"))
    'the red barrel'
    """
    names = thing.names
    return rng.choice(names) if rng and len(names) > 1 else names[0]


def noun(kind: str) -> str:
    return "ball" if kind == "big ball" else kind


def plural(kind: str) -> str:
    if kind.endswith("phy"):
        return kind[:-1] + "ies"
    return noun(kind) + ("es" if kind.endswith("x") else "s")


def one(phrase: str) -> str:
    return f"{'an' if phrase[0] in 'aeiou' else 'a'} {phrase}"


def capital(phrase: str) -> str:
    return phrase[0].upper() + phrase[1:]
