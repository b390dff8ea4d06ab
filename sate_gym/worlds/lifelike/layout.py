"""Furnish a room, fill it with people and ring it with cameras. Each thing claims all the floor that it covers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import count
from random import Random
from typing import ClassVar, NamedTuple

import numpy as np
from PIL import Image

from sate_gym.core.images import Size
from sate_gym.worlds.layout import Floor, NoRoomError
from sate_gym.worlds.levels import World, keeps_census
from sate_gym.worlds.lifelike.characters import Character, cast, faded, in_pose
from sate_gym.worlds.lifelike.furniture import SHELF_SPOTS, SHELVES, TENT_SPOTS, piece
from sate_gym.worlds.lifelike.photo import Stage, photograph
from sate_gym.worlds.lifelike.rooms import ROOM_KINDS, RoomKind, Shell
from sate_gym.worlds.paints import BRIGHT, Material
from sate_gym.worlds.people import GESTURES, SIDES, STANCES
from sate_gym.worlds.props import (
    ALL_FLOOR_KINDS,
    ALL_HELD_KINDS,
    ALL_TABLE_KINDS,
    SOFA_SEATS,
    TABLE_HEIGHT,
    TABLE_SPOTS,
    model,
)
from sate_gym.worlds.raster import Camera
from sate_gym.worlds.scene import Room, Scene, Thing
from sate_gym.worlds.shapes import Floats

_CLOTHS = (0x7E8C99, 0x8A9388, 0x968C86, 0x5B6470, 0xC9BBA0, 0x85655C, 0xB9BDB4)
_POSTURES = {"standing": 62, "crouching": 8, "bending": 8, "kneeling": 8, "on the floor": 8, "sitting": 6}
_ARMS = {"neither": 38, "left": 14, "right": 14, "both": 10} | dict.fromkeys(GESTURES, 8)
_NEAREST, _FARTHEST = 1.3, 2.1
"""How far the cameras stand from the furnished part of the floor."""


class Count(NamedTuple):
    """A number of things, and the four numbers that a question offers. Each of those is as likely as another."""

    number: int
    options: range
    kind: str = ""

    @classmethod
    def drawn(cls, least: tuple[int, ...], rng: Random, kind: str = "") -> "Count":
        first = rng.choice(least)
        return cls(first + rng.randrange(4), range(first, first + 4), kind)


class Counts(NamedTuple):
    """Everything that a question may count. It is drawn apart from the layout, so no count is favoured."""

    people: Count
    """Not counting those in a tent."""
    headwear: Count
    seated: Count
    in_tent: Count
    on_floor: Count
    on_table: Count
    in_cabinet: Count

    @classmethod
    def drawn(cls, rng: Random) -> "Counts":
        people = [Count.drawn(least, rng) for least in ((3, 3, 4), (0,), (0,), (0,))]
        groups = ((ALL_FLOOR_KINDS, (0, 1, 1, 2)), (ALL_TABLE_KINDS, (0, 1, 1)), (ALL_TABLE_KINDS, (0, 1, 1)))
        return cls(*people, *(Count.drawn(least, rng, rng.choice(list(kinds))) for kinds, least in groups))


@dataclass(frozen=True, eq=False, kw_only=True)
class Interior(Scene):
    shell: Shell
    counts: Counts
    furniture: dict[str, Thing]
    """The `seat` and the `table`, and the `cabinet` and the `tent` if there are any."""
    contents: dict[str, list[Thing]]
    """What is on or in each of those. Something closed has no entry."""
    legible_pixels: ClassVar[int] = 16

    @property
    def characters(self) -> list[Character]:
        return [person for person in self.things if isinstance(person, Character)]

    @cached_property
    def stage(self) -> Stage:
        return Stage(self.shell, self.geometry[0], self.cameras)

    def photograph(self, camera: Camera, size: Size) -> Image.Image:
        return photograph(self.stage, camera, size)


def lay_out_interior(world: World, round_: int, attempt: int) -> Interior:
    """All of a round's scenes have the same kind of room and number of views, so the search for one favours none."""
    rng = world.rng("room", round_)
    kind, views = rng.choice(ROOM_KINDS), rng.choice(world.level.views)
    counts = Counts.drawn(world.rng("census", round_, 0 if keeps_census(attempt) else attempt))
    rng = world.rng("layout", round_, attempt)
    # An open room, with cameras high up, is what lets one view settle a question about all of it.
    is_open = rng.random() < 0.25
    tall = [] if is_open else rng.choices(kind.occluders, k=rng.randint(1, 3))
    for name, share in (("tent", 0.25), ("cabinet", 0.4)):
        if not is_open and rng.random() < share:
            tall = [f"{'closed' if rng.random() < 0.3 else 'open'} {name}", *tall[: len(tall) - (name == "tent")]]
    booth = not is_open and rng.random() < 0.25
    load = counts.people.number - counts.seated.number + counts.on_floor.number / 2 + 2 * len(tall) + booth
    for failures in count():
        radius = round(0.2 * round((2.8 + 0.065 * load) / 0.2 + failures / 2), 1)
        try:
            things, furniture, contents, spots = _furnish(kind, counts, tall, booth, Floor(radius, rng), rng)
            break
        except NoRoomError:
            continue
    shell = Shell.drawn(kind, radius + _FARTHEST + 0.3, is_open, rng)
    overhead = 0.55 if is_open else 0 if booth else rng.choice((0, 0.3, 0.5, 0.9))  # no camera looks down into a booth
    ring = _ring(views, radius, shell.height, overhead, is_open, rng)
    room = Room(radius, 0, 0, 0)
    return Interior(
        room, things, ring, spots, spots, shell=shell, counts=counts, furniture=furniture, contents=contents
    )


def _furnish(
    kind: RoomKind, counts: Counts, tall: list[str], booth: bool, floor: Floor, rng: Random
) -> tuple[tuple[Thing, ...], dict[str, Thing], dict[str, list[Thing]], Floats]:
    things: list[Thing] = []
    furniture: dict[str, Thing] = {}
    for name in sorted([*tall, kind.seat, kind.table], key=lambda name: -_extent(name)[0] * _extent(name)[1]):
        half_depth, half_width = _extent(name)
        x, y, heading = floor.claim(half_depth + 0.08, half_width, floor.radius - 0.9 if name in tall else math.inf)
        noun = name.rpartition(" ")[2]
        colour = rng.choice(BRIGHT) if noun in ("tent", "cabinet") else ""
        shade = (Material.GRAIN if noun == "cabinet" else Material.CLOTH).paint(
            faded(colour, 0.3) if colour else rng.choice(_CLOTHS)
        )
        things.append(Thing(kind=noun, x=x, y=y, heading=heading, colour=colour, shade=shade, shape=piece(name)))
        if role := {kind.seat: "seat", kind.table: "table"}.get(name, noun if colour else ""):
            furniture[role] = things[-1]

    in_tent = counts.in_tent.number if "open tent" in tall else 0
    people = cast(counts.people.number + in_tent, counts.headwear.number, rng.randrange(4), rng)
    contents = {"seat": _line_up(people, counts.seated.number, furniture["seat"], SOFA_SEATS, rng)}
    if "open tent" in tall:
        contents["tent"] = _line_up(people, in_tent, furniture["tent"], TENT_SPOTS, rng)
    things += _on_the_floor(people, booth, counts.on_floor.kind != "chair", floor, rng)
    for name, colour in _assortment(list(ALL_FLOOR_KINDS), counts.on_floor, rng.randint(4, 6), rng):
        things.append(_prop(name, colour, *floor.claim(_reach(name) + 0.06), 0, rng))

    places = {"table": (counts.on_table, [(spot, TABLE_HEIGHT) for spot in TABLE_SPOTS])}
    if "open cabinet" in tall:
        places["cabinet"] = counts.in_cabinet, [(spot, height) for spot in SHELF_SPOTS for height in SHELVES]
    for role, (counted, spots) in places.items():
        wares = _assortment(list(ALL_TABLE_KINDS), counted, rng.randint(1, 2), rng)
        contents[role] = [
            _prop(*ware, *furniture[role].spot(*spot), furniture[role].heading + rng.uniform(-35, 35), height, rng)
            for ware, (spot, height) in zip(wares, rng.sample(spots, len(wares)), strict=True)
        ]
    everything = (*things, *(thing for group in contents.values() for thing in group))
    return everything, furniture, contents, floor.free_spots(0.15)


def _line_up(
    people: list[Character], number: int, place: Thing, spots: Sequence[tuple[float, float]], rng: Random
) -> list[Thing]:
    """Take so many from `people`, and put them side by side on a seat or in a tent."""
    posture, where = ("standing", "tent") if place.kind == "tent" else ("sitting", "sofa")
    lined: list[Thing] = []
    for ahead, left in rng.sample(spots, number):
        person = in_pose(people.pop(), posture, "", "neither", "", "", rng)
        x, y = place.spot(ahead + 0.15 * bool(person.backpack), left)
        lined.append(replace(person, x=x, y=y, heading=place.heading, place=where))
    return lined


def _on_the_floor(people: list[Character], booth: bool, stools: bool, floor: Floor, rng: Random) -> list[Thing]:
    """People, with their stools and booth. Half stand close to the one before, and so hide each other."""
    things: list[Thing] = []
    holdable, last = rng.sample(list(ALL_HELD_KINDS), len(ALL_HELD_KINDS)), None
    for number, person in enumerate(people):
        if booth and number == 0:
            x, y, heading = floor.claim(0.72, within=floor.radius - 1.2)
            person = replace(in_pose(person, "standing", "", "neither", "", "", rng), stature=1)
            shade = Material.CLOTH.paint(rng.choice(_CLOTHS))
            things.append(Thing(kind="booth", x=x, y=y, heading=heading, shade=shade))
            things.append(replace(person, x=x, y=y, heading=heading, place="booth"))
            continue
        posture = rng.choices(list(_POSTURES), list(_POSTURES.values()))[0]
        posture = "standing" if posture == "sitting" and not stools else posture  # a stool might count as a chair
        stance = rng.choices(list(STANCES), (36, 24, 20, 20))[0] if posture == "standing" else ""
        arms = rng.choices(list(_ARMS), list(_ARMS.values()))[0] if posture in ("standing", "kneeling") else "neither"
        free = [side for side in SIDES if arms in ("neither", *SIDES) and arms != side]
        held, hand = (holdable.pop(), rng.choice(free)) if stance and free and rng.random() < 0.7 else ("", "")
        person = in_pose(person, posture, stance, arms, held, hand, rng)
        ahead, left, radius = person.footprint
        x, y, heading = floor.claim(radius, near=last if rng.random() < 0.5 else None)
        last = x, y
        x, y = Thing(kind="", x=x, y=y, heading=heading).spot(-ahead, -left)
        things += [Thing(kind="stool", x=x, y=y)] if posture == "sitting" else []
        things.append(replace(person, x=x, y=y, heading=heading))
    return things


def _assortment(kinds: list[str], counted: Count, others: int, rng: Random) -> list[tuple[str, str]]:
    """Kinds and colours, no two alike, so that a colour and a kind always name one thing."""
    rest = rng.sample([kind for kind in kinds if kind != counted.kind], others)
    wares = [(counted.kind, colour) for colour in rng.sample(BRIGHT, counted.number)]
    return rng.sample(wares + [(kind, rng.choice(BRIGHT)) for kind in rest], counted.number + others)


def _prop(kind: str, colour: str, x: float, y: float, heading: float, z: float, rng: Random) -> Thing:
    shade = Material.PLASTER.paint(faded(colour, rng.uniform(0, 0.18)))
    return Thing(kind=kind, x=x, y=y, z=z, heading=heading, colour=colour, shade=shade)


@cache
def _extent(name: str) -> tuple[float, float]:
    """Half the depth and half the width of a piece of furniture, with room for the knees of those who sit on it."""
    half_depth, half_width = np.abs(piece(name).corners[:2]).max(axis=(1, 2)).round(2).tolist()
    return (0.7 if name in ("sofa", "bench") else half_depth), half_width


@cache
def _reach(kind: str) -> float:
    return round(float(np.hypot(*model(kind).corners[:2]).max()), 2)


def _ring(views: int, radius: float, ceiling: float, overhead: float, is_open: bool, rng: Random) -> tuple[Camera, ...]:
    """A share hang `overhead`, and the rest are on tripods. Lenses run from wide to long, and few are quite level."""
    start = rng.uniform(0, 360)
    cameras = []
    for view in range(views):
        angle = math.radians(start - (view + rng.uniform(-0.22, 0.22)) * 360 / views)
        high = rng.random() < overhead
        height = ceiling - rng.uniform(0.2, 0.5) if high else rng.triangular(0.7, 2.05, 1.6)
        distance, focal, stray = radius + rng.uniform(_NEAREST, _FARTHEST), rng.uniform(0.52, 1.05), 0.3 * radius
        aim = rng.uniform(0.6, 1.15)
        if high and is_open:
            distance, focal, stray, aim = radius + _FARTHEST, rng.uniform(0.54, 0.62), 0.1, 0.2
        position = (distance * math.cos(angle), distance * math.sin(angle), height)
        camera = Camera.aimed(position, (rng.uniform(-stray, stray), rng.uniform(-stray, stray), aim), 1)
        roll = rng.uniform(-1, 1) * (9 if rng.random() < 0.15 else 2)
        cameras.append(camera._replace(focal=focal, roll=roll, barrel=0.18 if focal < 0.65 else 0.08 * (focal < 0.8)))
    return tuple(cameras)
