"""The scenes of `easy`, `normal` and `hard`: furnish a room, fill it with people and ring it with cameras."""

import math
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np

from sate_gym.worlds.levels import Census, Level, World, census_of
from sate_gym.worlds.paints import BRIGHT, HAIRS, NAMED, SKINS, TROUSER_CLOTHS
from sate_gym.worlds.people import SIDES, STANCES, Pose, still_pose
from sate_gym.worlds.props import FLOOR_KINDS, HELD_KINDS, SOFA_SEATS, TABLE_HEIGHT, TABLE_KINDS, TABLE_SPOTS
from sate_gym.worlds.raster import Camera
from sate_gym.worlds.scene import Person, Room, Scene, Thing
from sate_gym.worlds.shapes import Floats, Ints

PERSON_RADIUS, PROP_RADIUS = 0.48, 0.34
UPHOLSTERY = (0x7E8C99, 0x8A9388, 0x968C86)
SCREEN_CLOTHS = (0xE6D9B8, 0xE0C9AC, 0xD3D6B4)
WALL_PAINTS = (0xE9E2D3, 0xD9E2E4, 0xDFE4D5, 0xE8DAD2, 0xDEDCE6)
FLOOR_PAINTS = (0xB99B76, 0xA98B6B, 0xC4AD8A, 0x9D8672)
CARPET_PAINTS = (0xA9B0B4, 0xB7B2A6, 0xA3AFA8, 0xB0AAB0)
_STEP = 0.15
_LANES = (-2.1, -1.35, -0.6, 0.6, 1.35, 2.1)


class NoRoomError(Exception):
    """The floor is too full for one more thing, so the layout must start again."""


class Floor:
    """A grid of spots on a round carpet, each with its distance from the nearest thing or edge."""

    def __init__(self, radius: float, rng: Random) -> None:
        self.radius, self.rng = radius, rng
        self._cells, self._from_centre = _grid(radius)
        self._spots = self._cells * _STEP
        self._clearance = radius - self._from_centre
        self._lookup = np.zeros((2 * int(radius / _STEP) + 41,) * 2)

    def claim(
        self, radius: float, half_length: float = 0, within: float = math.inf, near: tuple[float, float] | None = None
    ) -> tuple[float, float, float]:
        """Take a free spot and heading for something `radius` thick that extends `half_length` to either side.

        It lies `within` so far of the middle, and about as `near` a place as the free floor allows.
        """
        fits = (self._clearance >= radius) & (self._from_centre <= within)
        if near and fits.any():
            apart = np.sqrt((self._spots[0] - near[0]) ** 2 + (self._spots[1] - near[1]) ** 2)
            fits &= apart <= apart[fits].min() + 0.2
        for _ in range(6):
            heading = self.rng.uniform(0, 360)
            left = np.array([[-math.sin(math.radians(heading))], [math.cos(math.radians(heading))]])
            free = np.flatnonzero(fits)
            if half_length:
                middle = len(self._lookup) // 2
                self._lookup[tuple(self._cells + middle)] = self._clearance
                for offset in (-1, -0.5, 0.5, 1):
                    shift = np.rint(left * offset * half_length / _STEP).astype(int) + middle
                    free = free[self._lookup[tuple(self._cells[:, free] + shift)] >= radius]
            if len(free):
                spot = self._spots[:, free[self.rng.randrange(len(free))], None]
                away = self._spots - spot
                if half_length:
                    away = away - left * (away * left).sum(axis=0).clip(-half_length, half_length)
                np.minimum(self._clearance, np.sqrt(away[0] ** 2 + away[1] ** 2) - radius, out=self._clearance)
                self._clearance = self._clearance.round(6)
                return float(spot[0, 0]), float(spot[1, 0]), heading
        raise NoRoomError

    def free_spots(self, radius: float) -> Floats:
        """Axis × spot: everywhere that `claim(radius)` could still put something."""
        spots: Floats = self._spots[:, self._clearance >= radius]
        return spots


@lru_cache(maxsize=8)
def _grid(radius: float) -> tuple[Ints, Floats]:
    reach = int(radius / _STEP)
    cells = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    from_centre = np.sqrt((cells**2).sum(axis=0)) * _STEP
    inside = from_centre < radius - 0.2
    return cells[:, inside], from_centre[inside]


def lay_out_room(world: World, round_: int, attempt: int) -> Scene:
    """A scene that has the round's census."""
    level, census, rng = world.level, census_of(world, round_, attempt), world.rng("layout", round_, attempt)
    if level.name == "easy":
        return _divided_room(level, census, rng)
    while True:
        try:
            return _furnished_room(level, census, rng)
        except NoRoomError:
            continue


def decorated_room(radius: float, rng: Random) -> Room:
    return Room(radius, rng.choice(WALL_PAINTS), rng.choice(FLOOR_PAINTS), rng.choice(CARPET_PAINTS))


def looks(rng: Random) -> dict[str, Any]:
    """The features of a person that no question asks about."""
    skin, hair, trousers = rng.choice(SKINS), rng.choice(HAIRS), rng.choice(TROUSER_CLOTHS)
    return {"skin": skin, "hair": hair, "trousers": trousers, "long_hair": rng.random() < 0.4}


def _divided_room(level: Level, census: Census, rng: Random) -> Scene:
    """One wall, with lanes on both sides. Two cameras look along it and see everything; two face it and see half."""
    wall = Thing(kind="wall", x=0, y=0, shade=0x4A4A4E)
    things = [wall]
    count = census.people + census.on_floor
    lanes = rng.sample(_LANES, len(_LANES))
    for number, (lane, colour) in enumerate(zip(lanes, rng.sample(BRIGHT, count), strict=False)):
        y = rng.uniform(-0.6, 0.6)
        if number < census.people:
            heading = rng.choice((90, 270)) + rng.uniform(-40, 40)
            things.append(Person(x=lane, y=y, heading=heading, colour=colour, pose=Pose(), **looks(rng)))
        else:
            things.append(Thing(kind=census.floor_kind, x=lane, y=y, colour=colour))
    start = 90 * rng.randrange(4)
    cameras = [_ring_camera(start - 90 * view + rng.uniform(-2, 2), 7.0, 2.1, (0, 0), 0.85, 5.7) for view in range(4)]
    room = Room(level.radius, 0xE4E4E4, 0xA8A8A8, 0, plain=True)
    spots = np.array([(lane, y) for lane in lanes[count:] for y in (-0.6, 0, 0.6)]).reshape(-1, 2).T
    return Scene(room, tuple(things), tuple(cameras), spots, spots)


def _furnished_room(level: Level, census: Census, rng: Random) -> Scene:
    floor = Floor(level.radius, rng)

    def put(kind: str, radius: float, half_length: float = 0, within: float = math.inf, **finish: Any) -> Thing:
        x, y, heading = floor.claim(radius, half_length, within)
        return Thing(kind=kind, x=x, y=y, heading=heading, **finish)

    kinds = rng.sample(["screen"] * level.occluders + ["bookcase"], level.occluders)
    things = [put(kind, 0.2, 0.85, level.radius * 0.62, shade=rng.choice(SCREEN_CLOTHS)) for kind in kinds]
    sofa, table = put("sofa", 0.58, 0.75, shade=rng.choice(UPHOLSTERY)), put("table", 0.52, 0.55)
    things += [sofa, table, *_people(census, sofa, floor, rng)]
    for kind, colour in _assortment(list(FLOOR_KINDS), census.floor_kind, census.on_floor, level.other_props, rng):
        things.append(put(kind, PROP_RADIUS, colour=colour))
    tableware = _assortment(list(TABLE_KINDS), census.table_kind, census.on_table, rng.randint(1, 2), rng)
    for (kind, colour), spot in zip(tableware, rng.sample(TABLE_SPOTS, len(tableware)), strict=True):
        x, y = table.spot(*spot)
        things.append(Thing(kind=kind, x=x, y=y, z=TABLE_HEIGHT, heading=rng.uniform(0, 360), colour=colour))
    spots = floor.free_spots(PERSON_RADIUS), floor.free_spots(PROP_RADIUS)
    return Scene(decorated_room(level.radius, rng), tuple(things), _ring(level, rng), *spots)


def _assortment(kinds: list[str], counted: str, count: int, others: int, rng: Random) -> list[tuple[str, str]]:
    """Kinds and colours, no two alike, so that a colour and a kind always name one thing."""
    kinds.remove(counted)
    props = [(counted, colour) for colour in rng.sample(BRIGHT, count)]
    props += [(kind, rng.choice(BRIGHT)) for kind in rng.sample(kinds, others)]
    rng.shuffle(props)
    return props


def _people(census: Census, sofa: Thing, floor: Floor, rng: Random) -> list[Thing]:
    """People and their stools and booths. No two share a shirt colour, a hat colour or a kind of held thing."""
    hats = rng.sample(BRIGHT, census.hats) + [""] * (census.people - census.hats)
    rng.shuffle(hats)
    seats, holdable = rng.sample(SOFA_SEATS, census.sitters), rng.sample(list(HELD_KINDS), len(HELD_KINDS))
    has_booth = rng.random() < 0.3
    stools = 0 if census.floor_kind == "chair" else 6  # where chairs are counted, a stool would be a close call
    things: list[Thing] = []
    for number, (shirt, hat) in enumerate(zip(rng.sample(list(NAMED), census.people), hats, strict=True)):
        place, stance, raised, held, hand = "", "", "neither", "", ""
        if number < census.sitters:
            (x, y), heading, place, posture = sofa.spot(*seats[number]), sofa.heading, "sofa", "sitting"
        elif number == census.sitters and has_booth:
            (x, y, heading), place, posture = floor.claim(0.68), "booth", "standing"
            things.append(Thing(kind="booth", x=x, y=y, heading=heading, shade=rng.choice(UPHOLSTERY)))
        else:
            x, y, heading = floor.claim(PERSON_RADIUS)
            posture = rng.choices(("standing", "crouching", "bending", "sitting"), (66, 15, 14, stools))[0]
            stance = rng.choices(list(STANCES), (36, 24, 20, 20))[0] if posture == "standing" else ""
            if posture == "sitting":
                things.append(Thing(kind="stool", x=x, y=y))
        if posture != "bending" and not place:
            raised = rng.choices(("neither", "left", "right", "both"), (43, 21, 21, 15))[0]
            free = [side for side in SIDES if raised not in (side, "both")]
            if posture == "standing" and free and holdable and rng.random() < 0.8:
                held, hand = holdable.pop(), rng.choice(free)
        doing: dict[str, Any] = {"posture": posture, "stance": stance, "raised": raised, "hand": hand}
        wearing: dict[str, Any] = {"colour": shirt, "hat": hat, "held": held, "held_colour": rng.choice(BRIGHT)}
        pose = still_pose(posture, stance, raised, hand)
        things.append(Person(x=x, y=y, heading=heading, place=place, pose=pose, **doing, **wearing, **looks(rng)))
    return things


def _ring(level: Level, rng: Random) -> tuple[Camera, ...]:
    """Some cameras take in the whole carpet. The others are closer and look a little to one side."""
    count, start, radius = rng.choice(level.views), rng.uniform(0, 360), level.radius
    cameras = []
    for view in range(count):
        angle = start - (view + rng.uniform(-0.15, 0.15)) * 360 / count
        span, aside = (2.4, 0.0) if rng.random() < 0.5 else (rng.uniform(1.95, 2.15), rng.uniform(-0.3, 0.3) * radius)
        target = (-aside * math.sin(math.radians(angle)), aside * math.cos(math.radians(angle)))
        distance, height = radius * rng.uniform(1.95, 2.1), radius * rng.uniform(0.88, 1.02)
        cameras.append(_ring_camera(angle, distance, height, target, 0.5, span * radius))
    return tuple(cameras)


def _ring_camera(
    angle: float, distance: float, height: float, target: tuple[float, float], aim_height: float, span: float
) -> Camera:
    position = (distance * math.cos(math.radians(angle)), distance * math.sin(math.radians(angle)), height)
    return Camera.aimed(position, (*target, aim_height), span)
