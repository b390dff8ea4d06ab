"""Kinds of room, how each may be finished, furnished and lit, and the mesh of its walls."""

import math
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from sate_gym.worlds.lifelike.furniture import PANE_SIZE, PANES, VARIANTS, fitting, piece, window
from sate_gym.worlds.paints import CREAM, DARK, DARK_WOOD, Material, mixed
from sate_gym.worlds.raster import Camera
from sate_gym.worlds.shapes import Mesh, box, faces, join, panel, rotation

_WOODS = tuple(map(Material.BOARDS.paint, (0xB58E5F, 0x8A6240, 0xD0B488, 0x6B4A35)))
_CARPETS = tuple(map(Material.CARPET.paint, (0xA59A8B, 0x6C7480, 0x7F8B7C, 0x8A5F57, 0x55585E)))
_TILES = (*map(Material.TILES.paint, (0xCFCBC0, 0xA9806A, 0x8F9598)), Material.CHECKS.paint(0xB4B4AE))
_CONCRETES = tuple(map(Material.CONCRETE.paint, (0x9A9A96, 0x7E817F, 0xB0AA9E)))
_RUBBERS = tuple(map(Material.PANELS.paint, (0x4D5258, 0x55697D, 0x66776A)))
_PLASTERS = tuple(map(Material.PLASTER.paint, (0xEDE9E0, 0xE0D3BC, 0xC5D0D3, 0xC9D1BD, 0xD9C3B8, 0x8E9AA3)))
_PAPERS = (*map(Material.WALLPAPER.paint, (0xDDD2BA, 0xB7C4BC, 0xC9B9BD)), Material.MOTTLE.paint(0x6A6763))
_BRICKS = tuple(map(Material.BRICK.paint, (0x9B6650, 0xC9C4BA, 0xB39A76, 0x77716D)))
_SHEETS = tuple(map(Material.RIBS.paint, (0xA9B0B5, 0x8A9A94)))
_SLOT = 2.15
_RUGS = (0x8C5048, 0x55677F, 0xB5A88E, 0x5F7263)


class RoomKind(NamedTuple):
    name: str
    floors: tuple[int, ...]
    walls: tuple[int, ...]
    occluders: tuple[str, ...]
    fittings: tuple[str, ...]
    """What lines the walls."""
    seat: str
    table: str


_HOME = ("picture", "picture", "television", "fireplace", "bookcase", "radiator", "clock")
_SCHOOL = ("blackboard", "notices", "notices", "bookcase", "lockers", "clock", "radiator")
_WORKS = ("rack", "rack", "cartons", "shutter", "pipes", "lockers")
ROOM_KINDS = (
    RoomKind(
        "living room", _WOODS + _CARPETS, _PLASTERS + _PAPERS, ("screen", "bookcase", "curtain"), _HOME, "sofa", "table"
    ),
    RoomKind(
        "kitchen",
        _TILES + _WOODS[:2],
        _PLASTERS + _TILES[:1],
        ("fridge", "rack", "screen"),
        ("units", "units", "units", "fridge", "picture", "clock"),
        "bench",
        "table",
    ),
    RoomKind(
        "office",
        _CARPETS,
        _PLASTERS + _BRICKS[:2],
        ("partition", "whiteboard", "pillar", "bookcase"),
        ("notices", "bookcase", "television", "picture", "clock", "lockers"),
        "sofa",
        "desk",
    ),
    RoomKind(
        "classroom",
        _TILES + _WOODS[:3],
        _PLASTERS + _BRICKS[1:3],
        ("whiteboard", "bookcase", "lockers"),
        _SCHOOL,
        "bench",
        "desk",
    ),
    RoomKind(
        "gym",
        _RUBBERS + _WOODS[2:3],
        _BRICKS + _PLASTERS[:3],
        ("mats", "lockers", "pillar", "curtain"),
        ("bars", "bars", "lockers", "clock", "notices"),
        "bench",
        "table",
    ),
    RoomKind(
        "workshop",
        _CONCRETES + _WOODS[3:],
        _BRICKS + _CONCRETES,
        ("rack", "cartons", "pillar", "partition"),
        (*_WORKS, "notices"),
        "bench",
        "workbench",
    ),
    RoomKind(
        "warehouse", _CONCRETES, _SHEETS + _BRICKS[:1], ("cartons", "rack", "pillar"), _WORKS, "bench", "workbench"
    ),
    RoomKind(
        "studio",
        _WOODS + _CONCRETES[:1],
        _BRICKS + _PAPERS[3:] + _PLASTERS[:1],
        ("curtain", "screen", "whiteboard"),
        ("picture", "picture", "drape", "pipes", "radiator"),
        "sofa",
        "table",
    ),
)


class Shell(NamedTuple):
    """A room's walls and its light. Wall n lies in the direction 180 + 90 n from the middle."""

    kind: RoomKind
    half_x: float
    half_y: float
    height: float
    window_wall: int
    daylight: float
    """From 0, at night, to 1, when the windows outshine the room."""
    exposure: float
    warmth: float
    """Of the light's colour, from −1 to 1."""
    seed: int
    """For the details, which are drawn only if the room is ever shown."""

    @classmethod
    def drawn(cls, kind: RoomKind, reach: float, lofty: bool, rng: Random) -> "Shell":
        """A room whose walls are at least `reach` from its middle."""
        half_x, half_y = rng.sample([reach + rng.uniform(0, 0.3), reach + rng.uniform(0, 1.6)], 2)
        height = rng.uniform(3.7, 4.5) if lofty else rng.uniform(2.8, 3.8)
        daylight = 0 if rng.random() < 0.25 else rng.uniform(0.25, 1)
        warmth = rng.uniform(-0.8, 0.5) if daylight else rng.uniform(-0.2, 1)
        exposure = rng.uniform(0.85, 1.08) if daylight else rng.uniform(0.68, 1.05)
        return cls(kind, half_x, half_y, height, rng.randrange(4), daylight, exposure, warmth, rng.getrandbits(48))

    @property
    def towards_windows(self) -> tuple[float, float]:
        angle = math.radians(180 + 90 * self.window_wall)
        return round(math.cos(angle)), round(math.sin(angle))

    def wall(self, number: int) -> tuple[float, float]:
        """A wall's distance from the middle, and half its length."""
        return (self.half_x, self.half_y) if number % 2 == 0 else (self.half_y, self.half_x)


def surroundings(shell: Shell, cameras: Sequence[Camera]) -> Mesh:
    """Floor, walls, ceiling, fittings and tripods. All lie behind the cameras' ring, so they hide nothing."""
    rng = Random(shell.seed)
    floor, walls = rng.choice(shell.kind.floors), [rng.choice(shell.kind.walls)] * 4
    if rng.random() < 0.4:
        walls[rng.randrange(4)] = rng.choice(shell.kind.walls)
    ceiling = rng.choice((Material.PANELS, Material.PLASTER, Material.RIBS)).paint(rng.choice((0xE8E6E0, 0xC4C4C0)))
    across = 2 * shell.half_x + 0.2, 2 * shell.half_y + 0.2
    pieces = [_level(*across, 0, floor), _level(*across, shell.height, ceiling, down=True)]
    if rng.random() < 0.3:
        rug = _level(rng.uniform(2.5, 4.5), rng.uniform(2, 3.5), 0.012, Material.CARPET.paint(rng.choice(_RUGS)))
        pieces.append(rug.at(rng.uniform(-0.7, 0.7), rng.uniform(-0.7, 0.7)))
    lamp = _level(*rng.choice([(1.2, 0.25), (0.6, 0.6)]), shell.height - 0.03, Material.GLOW.paint(0xFFFBEE), down=True)
    pieces += [lamp.at(x, y) for x, y in lamps(shell)]
    for number, paint in enumerate(walls):
        wall = join(*_wall(shell, number, paint, floor, cameras, rng))
        pieces.append(wall.at(-shell.wall(number)[0]).turned(rotation(z=90 * number)))
    for camera in cameras:
        x, y, z = camera.position
        body = box((0.14, 0.1, 0.09), (-0.08, 0, -0.045), DARK).turned(rotation(z=camera.heading)).at(x, y, z)
        mount = piece("tripod").scaled(1, 1, z - 0.04) if z < 2.1 else box((0.03, 0.03, 3), (0, 0, z + 0.04), DARK)
        pieces += [body, mount.at(x, y)]
    return join(*pieces)


def lamps(shell: Shell) -> list[tuple[float, float]]:
    """Where the ceiling's lights hang."""
    rng = Random(shell.seed + 1)
    grid = [(x * shell.half_x, y * shell.half_y) for x in (-0.55, 0, 0.55) for y in (-0.4, 0.4)]
    return rng.sample(grid, rng.randint(2, len(grid)))


def _wall(shell: Shell, number: int, paint: int, floor: int, cameras: Sequence[Camera], rng: Random) -> Iterator[Mesh]:
    distance, half = shell.wall(number)
    yield panel(2 * half + 0.2, shell.height + 0.2, (0, 0, -0.1), paint)
    yield panel(2 * half, 0.11, (0.015, 0, 0), (CREAM, DARK_WOOD, 0x6D7075)[shell.seed % 3])
    cos, sin = math.cos(math.radians(90 * number)), math.sin(math.radians(90 * number))
    near = [
        y * cos - x * sin for x, y, _ in (camera.position for camera in cameras) if x * cos + y * sin < 0.9 - distance
    ]
    slots = int((2 * half - 1) / _SLOT)
    door = rng.randrange(slots) if number == (shell.window_wall + 2) % 4 or rng.random() < 0.25 else None
    for slot in range(slots):
        y = (slot + 0.5 - slots / 2) * _SLOT
        if number == shell.window_wall and (slot == slots // 2 or rng.random() < 0.65):
            yield window(not shell.daylight, shell.seed % VARIANTS).at(y=y)
            if shell.daylight > 0.6:
                yield _sunlight(shell, floor).at(y=y)
        elif slot == door:
            yield fitting("door", 0).at(y=y)
        elif rng.random() < 0.85:
            found = fitting(rng.choice(shell.kind.fittings), rng.randrange(VARIANTS))
            if found.corners[0].max() < 0.2 or all(abs(y - camera) > 1.9 for camera in near):
                yield found.at(y=y)


def _sunlight(shell: Shell, floor: int) -> Mesh:
    """The panes of one window, as the sun throws them on the floor."""
    rng = Random(shell.seed + 2)
    ahead, aside = rng.uniform(0.9, 1.9), rng.uniform(-0.5, 0.5)
    half, height = PANE_SIZE[0] / 2, PANE_SIZE[1]
    outline = ((-half, 0), (-half, height), (half, height), (half, 0))
    patches = [[((z + up) * ahead, y + side + (z + up) * aside, 0.006) for side, up in outline] for y, z in PANES]
    return faces(patches, Material(floor >> 24).paint(mixed(floor & 0xFFFFFF, 0xFFF6E0, 0.72)))


def _level(length: float, width: float, height: float, paint: int, down: bool = False) -> Mesh:
    corners = [(x * length / 2, y * width / 2, height) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    return faces([corners[::-1] if down else corners], paint)
