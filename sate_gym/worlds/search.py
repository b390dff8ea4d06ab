"""The level `search`: a round of bays, each open to one camera, with subjects large enough for a small model.

Three bays hold a subject each: a person, a table with one thing on it, and a large prop.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from random import Random
from typing import Any

from sate_gym.worlds.layout import FLOOR_PAINTS, WALL_PAINTS, looks
from sate_gym.worlds.levels import World
from sate_gym.worlds.paints import BRIGHT, CREAM, DARK, DARK_WOOD, MAIN, WOOD
from sate_gym.worlds.people import still_pose
from sate_gym.worlds.props import model
from sate_gym.worlds.question_types import Asker, Brief, Draft
from sate_gym.worlds.raster import Camera
from sate_gym.worlds.scene import Person, Room, Scene, Thing, capital
from sate_gym.worlds.shapes import Mesh, box, faces, join, panel
from sate_gym.worlds.survey import Sight, Survey

SUBJECTS = ("prop", "person", "exhibit")
PROPS = {"ball": 2.4, "traffic cone": 1.85, "suitcase": 1.7, "chair": 1.6, "barrel": 1.8}
EXHIBITS = {"bottle": 2.7, "mug": 3.9, "bowl": 3.4, "candle": 2.7, "plant pot": 1.25, "gift box": 1.7}
"""What stands on the floor, and what on the table, with the factor by which each is enlarged."""
SIGNPOSTED = 0.5
"""The share of scenes with an arrow, of those in which one way round is the shorter."""
_WIDTH, _DEPTH, _HEIGHT, _TABLE_HEIGHT = 2.9, 2.2, 2.6, 0.5
_SHORT_NAMES = {"plant pot": "plant", "gift box": "gift"}


@dataclass(frozen=True, eq=False, kw_only=True)
class Bays(Scene):
    subjects: dict[str, tuple[int, Thing]]
    """For each of `SUBJECTS`, its bay and the thing itself. Bay n is the one that camera n faces, from 0."""
    sought: str
    """The subject that the scene was built to ask about. The other two distract."""
    entrance: int
    """Where a search begins. An arrow there, if there is one, points the shorter way to what is sought."""

    @property
    def signposted(self) -> bool:
        return any(isinstance(thing, Thing) and thing.kind.endswith("arrow") for thing in self.things)


def lay_out_bays(world: World, round_: int, attempt: int) -> Bays:
    """A round's three questions share their bays, and differ in what is sought and in the arrow.

    Every colour is drawn by itself, so a distractor says nothing about the answer, not even by elimination.
    """
    rng, sought = world.rng("layout", round_, attempt // len(SUBJECTS)), SUBJECTS[attempt % len(SUBJECTS)]
    count, turn = rng.choice(world.level.views), rng.uniform(0, 360)
    core = _WIDTH / 2 / math.tan(math.pi / count)
    walls = []
    for bay in range(count):
        heading = turn - bay * 360 / count
        x, y = core * math.cos(math.radians(heading)), core * math.sin(math.radians(heading))
        walls.append(Thing(kind="bay", x=x, y=y, heading=heading, shade=rng.choice(WALL_PAINTS), shape=_bay(count)))

    things: list[Thing] = list(walls)
    subjects = {}
    order = rng.sample(range(count), count)
    for subject, bay in zip(SUBJECTS, order, strict=False):
        things += _subject(subject, walls[bay], rng)
        subjects[subject] = bay, things[-1]
    for bay in order[len(SUBJECTS) :]:
        if kind := rng.choice(("", "bookcase", "door")):
            x, y = walls[bay].spot(0.22 if kind == "bookcase" else 0.02, rng.uniform(-0.15, 0.15))
            things.append(Thing(kind=kind, x=x, y=y, heading=walls[bay].heading, shape=_filler(kind)))
    room = Room(core + _DEPTH, WALL_PAINTS[0], rng.choice(FLOOR_PAINTS), 0, plain=True)
    cameras = tuple(_camera(wall, rng) for wall in walls)

    rng = world.rng("entrance", round_, attempt)
    moves_left = rng.randrange(1, count)
    entrance = (subjects[sought][0] - moves_left) % count
    if rng.random() < SIGNPOSTED and 2 * moves_left != count:
        side = -1 if 2 * moves_left < count else 1  # a bay faces its camera, so the picture's left is the bay's right
        x, y = walls[entrance].spot(1.1, side * 1.14)
        kind = "left arrow" if side < 0 else "right arrow"
        things.append(Thing(kind=kind, x=x, y=y, heading=walls[entrance].heading, shape=_arrow(side)))

    return Bays(room, tuple(things), cameras, subjects=subjects, sought=sought, entrance=entrance)


def _subject(subject: str, wall: Thing, rng: Random) -> list[Thing]:
    """What stands in a bay, with the thing that may be asked about last."""
    x, y = wall.spot(rng.uniform(0.8, 0.95), rng.uniform(-0.15, 0.15))
    place: dict[str, Any] = {"x": x, "y": y, "heading": wall.heading + rng.uniform(-30, 30)}
    colour = rng.choice(BRIGHT)
    if subject == "person":
        raised, stance = rng.choice(("neither", "neither", "left", "right")), rng.choice(("together", "apart"))
        pose = still_pose("standing", stance, raised)
        return [Person(**place, colour=colour, pose=pose, stance=stance, raised=raised, **looks(rng))]
    kind = rng.choice(list(PROPS if subject == "prop" else EXHIBITS))
    if subject == "prop":
        return [Thing(kind=kind, **place, colour=colour, shape=_enlarged(kind))]
    table = Thing(kind="table", x=x, y=y, heading=wall.heading, shape=_table())
    return [table, Thing(kind=kind, **place, z=_TABLE_HEIGHT, colour=colour, shape=_enlarged(kind))]


def _camera(wall: Thing, rng: Random) -> Camera:
    position = (*wall.spot(rng.uniform(4.6, 5.0), rng.uniform(-0.25, 0.25)), rng.uniform(1.5, 1.9))
    return Camera.aimed(position, (*wall.spot(1.0, rng.uniform(-0.05, 0.05)), 0.86), rng.uniform(3.55, 3.75))


@cache
def _enlarged(kind: str) -> Mesh:
    return model(kind).scaled(*[(PROPS | EXHIBITS)[kind]] * 3)


@cache
def _bay(count: int) -> Mesh:
    """A back wall, and two sides that run straight out from the core's corners."""
    ahead, aside = _DEPTH * math.cos(math.pi / count), _WIDTH / 2 + _DEPTH * math.sin(math.pi / count)
    plan = [(ahead, -aside), (0, -_WIDTH / 2), (0, _WIDTH / 2), (ahead, aside)]
    bands = [
        faces([[(*plan[n], low), (*plan[n + 1], low), (*plan[n + 1], high), (*plan[n], high)] for n in range(3)], paint)
        for low, high, paint in ((0, 0.12, CREAM), (0.12, _HEIGHT, MAIN))
    ]
    return join(*bands)


@cache
def _table() -> Mesh:
    legs = [box((0.1, 0.1, _TABLE_HEIGHT - 0.1), (x, y, 0), DARK_WOOD) for x in (-0.4, 0.4) for y in (-0.62, 0.62)]
    return join(box((1.0, 1.5, 0.1), (0, 0, _TABLE_HEIGHT - 0.1), DARK_WOOD), *legs)


@cache
def _filler(kind: str) -> Mesh:
    if kind == "bookcase":
        return model(kind)
    return join(
        panel(1.15, 2.1, (0, 0, 0), CREAM), panel(1, 2.02, (0.01, 0, 0), WOOD), panel(0.16, 0.05, (0.02, 0.36, 1), DARK)
    )


@cache
def _arrow(side: int) -> Mesh:
    """It points along its own y, times `side`. The two are more than mirror images, which few tokens tell badly."""
    ink, ground = (0xFFFFFF, DARK) if side < 0 else (DARK, 0xFFFFFF)
    tip, neck = side * 0.36, side * -0.02
    head = [(0.04, neck, 0.98), (0.04, tip, 1.3), (0.04, neck, 1.62), (0.04, neck, 1.62)][::side]
    shaft = panel(0.36, 0.22, (0.04, side * -0.18, 1.19), ink)
    board = box((0.04, 0.84, 0.8), (0, 0, 0.9), ground)
    return join(
        board,
        box((0.02, 0.92, 0.88), (0, 0, 0.86), DARK),
        box((0.04, 0.06, 0.9), (0, 0, 0), DARK),
        faces([head], ink),
        shaft,
    )


def _ask(
    subject: str, text: str, feature: str, values: Sequence[str], survey: Survey, brief: Brief, rng: Random
) -> Iterator[Draft]:
    """A short question about the subject that is sought. Its own bay's camera shows it, and no other does."""
    scene = survey.scene
    if isinstance(scene, Bays) and scene.sought == subject:
        bay, thing = scene.subjects[subject]
        answer = getattr(thing, feature)
        chosen = [answer, *rng.sample([value for value in values if value != answer], 3)]
        options = [capital(_SHORT_NAMES.get(value, value)) for value in chosen]
        yield Draft(text.format(thing.kind), options, options[0], [Sight(1 << bay, 1 << scene.entrance)])


SEARCH_ASKERS: dict[str, Asker] = {
    "Object Colour": partial(_ask, "prop", "What colour is the {}?", "colour", BRIGHT),
    "Shirt Colour": partial(_ask, "person", "What colour is the person's shirt?", "colour", BRIGHT),
    "Object Recognition": partial(_ask, "exhibit", "What is on the table?", "kind", tuple(EXHIBITS)),
}
