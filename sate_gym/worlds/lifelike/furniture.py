"""What stands among the people and hides them, and what lines the walls.

Each piece of furniture faces +x, and is wider than it is deep.
"""

from collections.abc import Callable
from functools import cache
from random import Random

from sate_gym.worlds.paints import CREAM, DARK, DARK_WOOD, MAIN, METAL, WOOD, Material
from sate_gym.worlds.props import TABLE_HEIGHT, Modeller, model
from sate_gym.worlds.render import clock, door
from sate_gym.worlds.shapes import Mesh, box, faces, join, lathe, panel, rod, rotation

SHELVES = (0.55, 1.15)
SHELF_SPOTS = ((0.04, -0.42), (0.04, 0.0), (0.04, 0.42))
TENT_SPOTS = ((0.08, -0.68), (0.08, 0.0), (0.08, 0.68))
CARDBOARD = Material.PLASTER.paint(0xB8935E)
_STEEL, _LINING = 0x59606A, Material.CLOTH.paint(0xB8B2A4)


def _whiteboard() -> Mesh:
    posts = [box((0.05, 0.05, 2.0), (0, y, 0.05), METAL) for y in (-0.92, 0.92)]
    feet = [box((0.44, 0.06, 0.05), (0, y, 0), DARK) for y in (-0.92, 0.92)]
    lines = [box((0.046, 0.5 + 0.2 * (n * 5 % 4), 0.015), (0, -0.1, 1.8 - 0.13 * n), 0x56627A) for n in range(5)]
    return join(box((0.04, 1.8, 1.45), (0, 0, 0.55), 0xEFF1F2), *posts, *feet, *lines)


def _partition() -> Mesh:
    posts = [box((0.08, 0.05, 1.92), (0, y, 0), METAL) for y in (-1, 0, 1)]
    return join(box((0.06, 2, 1.85), (0, 0, 0.05), MAIN), *posts)


def _curtain() -> Mesh:
    folds = [rod(0.085, 0.08, 2.12, MAIN, 5).at(0.025 * (-1) ** n, 0.13 * (n - 7)) for n in range(15)]
    posts = [join(rod(0.02, 0, 2.2, DARK), rod(0.15, 0, 0.03, DARK)).at(y=y) for y in (-1.02, 1.02)]
    return join(*folds, *posts, box((0.03, 2.06, 0.03), (0, 0, 2.16), DARK))


def _cartons() -> Mesh:
    places = [(y, level) for level, row in enumerate(((-0.56, 0, 0.56),) * 2 + ((-0.5, 0.06), (-0.3,))) for y in row]
    pieces = []
    for y, level in places:
        base = (0.02 * (-1) ** level, y, 0.49 * level)
        pieces += [box((0.54, 0.53, 0.48), base, CARDBOARD), box((0.55, 0.06, 0.485), base, 0xD8C49A)]
    return join(*pieces)


def _rack() -> Mesh:
    pieces = [box((0.04, 0.04, 2.1), (x, y, 0), _STEEL) for x in (-0.24, 0.24) for y in (-0.9, 0.9)]
    for shelf in range(4):
        pieces.append(box((0.5, 1.8, 0.04), (0, 0, 0.08 + 0.52 * shelf), _STEEL))
        for n in range(4):
            paint = (CARDBOARD, 0x8B9096, CARDBOARD)[(n + shelf) % 3]
            pieces.append(
                box((0.42, 0.4, 0.44 - 0.07 * (n * shelf % 3)), (0, 0.44 * n - 0.66, 0.12 + 0.52 * shelf), paint)
            )
    return join(*pieces)


def _lockers() -> Mesh:
    pieces = [box((0.42, 1.6, 1.9), (0, 0, 0), _STEEL)]
    for y in (-0.6, -0.2, 0.2, 0.6):
        pieces += [panel(0.37, 1.76, (0.22, y, 0.1), 0x8F99A3), panel(0.03, 0.12, (0.23, y + 0.12, 1), DARK)]
        pieces += [panel(0.22, 0.02, (0.23, y, z), DARK) for z in (1.62, 1.68, 1.74)]
    return join(*pieces)


def _fridge() -> Mesh:
    doors = [box((0.04, 0.88, height), (0.32, 0, z), 0xCDD1D4) for z, height in ((0.05, 0.7), (0.78, 1.1))]
    handles = [box((0.04, 0.03, 0.35), (0.36, 0.36, z), DARK) for z in (0.35, 0.9)]
    return join(box((0.6, 0.9, 1.9), (0, 0, 0), 0xB3B8BC), *doors, *handles)


def _mats() -> Mesh:
    return join(*(box((0.16, 1.7, 2 - 0.15 * n), (0.17 * n - 0.17, 0.05 * n - 0.05, 0), MAIN) for n in range(3)))


def _pillar() -> Mesh:
    """It reaches through any ceiling."""
    return join(
        box((0.7, 0.72, 4.6), (0, 0, 0), Material.CONCRETE.paint(0xB5B3AC)), box((0.72, 0.74, 0.12), (0, 0, 0), _STEEL)
    )


def _bench() -> Mesh:
    seat = [box((0.14, 2.1, 0.04), (x, 0, 0.35), WOOD) for x in (-0.1, 0.06, 0.22)]
    back = [box((0.04, 2.1, 0.12), (-0.22, 0, z), WOOD) for z in (0.5, 0.68)]
    legs = [box((0.05, 0.05, height), (x, y, 0), DARK) for x, height in ((-0.26, 0.8), (0.24, 0.35)) for y in (-1, 1)]
    return join(*seat, *back, *legs)


def _desk() -> Mesh:
    ends = [box((0.8, 0.04, TABLE_HEIGHT - 0.04), (0, y, 0), _STEEL) for y in (-0.85, 0.85)]
    return join(box((0.88, 1.8, 0.04), (0, 0, TABLE_HEIGHT - 0.04), Material.GRAIN.paint(0xD8CDB8)), *ends)


def _workbench() -> Mesh:
    legs = [box((0.1, 0.1, 0.62), (x, y, 0), WOOD) for x in (-0.35, 0.35) for y in (-0.78, 0.78)]
    return join(
        box((0.88, 1.8, 0.1), (0, 0, TABLE_HEIGHT - 0.1), DARK_WOOD), box((0.7, 1.6, 0.04), (0, 0, 0.16), WOOD), *legs
    )


def _cabinet(closed: bool) -> Mesh:
    """Two shelves. Its doors, if it has them, are part 1."""
    pieces = [box((0.03, 1.4, 1.8), (-0.21, 0, 0), MAIN), panel(1.36, 1.2, (-0.185, 0, 0.55), 0xE9E5DA)]
    pieces += [box((0.44, 0.04, 1.8), (0, y, 0), MAIN) for y in (-0.7, 0.7)]
    pieces += [box((0.43, 1.4, 0.04), (0, 0, z), MAIN) for z in (SHELVES[1] - 0.04, 1.77)]
    pieces.append(box((0.43, 1.4, SHELVES[0]), (0, 0, 0), MAIN))
    if closed:
        doors = [box((0.03, 0.69, 1.76), (0.235, y, 0.04), MAIN) for y in (-0.36, 0.36)]
        handles = [box((0.04, 0.03, 0.26), (0.26, y, 0.9), CREAM) for y in (-0.08, 0.08)]
        pieces.append(join(*doors, *handles, panel(0.04, 1.76, (0.23, 0, 0.04), DARK)).named(1))
    return join(*pieces)


def _tent(closed: bool) -> Mesh:
    """Each side is a part, numbered anticlockwise from the front, so that it is known which were seen."""
    half_depth, half_width, height = 0.55, 1.12, 2.15
    sides = []
    for side in range(0 if closed else 1, 4):
        out, across = (half_depth, half_width) if side % 2 == 0 else (half_width, half_depth)
        cloth = [box((0.02, 2 * across, height), (out, 0, 0), MAIN)]
        cloth += [panel(0.03, height, (out + 0.02, 0, 0), DARK)] if side == 0 else []
        cloth.append(panel(2 * across, height, (0.02 - out, 0, 0), _LINING).turned(rotation(z=180)))
        sides.append(join(*cloth).turned(rotation(z=90 * side)).named(side))
    ridge = [(0, -0.6, 2.65), (0, 0.6, 2.65)]
    eaves = [(x * 0.62, y * 1.19, height) for x, y in ((1, -1), (1, 1), (-1, 1), (-1, -1))]
    tops = ((1, 0), (1, 1), (0, 1), (0, 0))
    slopes = [[eaves[n], eaves[(n + 1) % 4], ridge[one], ridge[other]] for n, (one, other) in enumerate(tops)]
    poles = [rod(0.03, 0, height, METAL).at(x * half_depth, y * half_width) for x in (1, -1) for y in (1, -1)]
    roof = join(faces(slopes, Material.CLOTH.paint(CREAM)), box((1.24, 2.38, 0.1), (0, 0, height - 0.1), CREAM), *poles)
    return join(*sides, join(roof, box((1.08, 2.22, 0.025), (0, 0, 0), _STEEL)).named(4))


def _tripod() -> Mesh:
    """One metre high."""
    leg = lathe([(0.012, -0.8), (0.016, 0)], DARK, 4)
    return join(*(leg.turned(rotation(y=20, z=120 * n)).at(z=0.75) for n in range(3)), rod(0.014, 0.7, 1, DARK, 4))


_MODELLERS: dict[str, Modeller] = {
    "whiteboard": _whiteboard,
    "partition": _partition,
    "curtain": _curtain,
    "cartons": _cartons,
    "rack": _rack,
    "lockers": _lockers,
    "fridge": _fridge,
    "mats": _mats,
    "pillar": _pillar,
    "bench": _bench,
    "desk": _desk,
    "workbench": _workbench,
    "open cabinet": lambda: _cabinet(False),
    "closed cabinet": lambda: _cabinet(True),
    "open tent": lambda: _tent(False),
    "closed tent": lambda: _tent(True),
    "tripod": _tripod,
}


@cache
def piece(kind: str) -> Mesh:
    """Any of these, or of the other levels' furniture."""
    return _MODELLERS[kind]() if kind in _MODELLERS else model(kind)


# What lines the walls. Each fitting faces +x from a wall at x = 0, and none is of a kind that a question names.

VARIANTS = 6
PANES = [(y, z) for y in (-0.62, 0, 0.62) for z in (0.85, 1.67)]
PANE_SIZE = (0.55, 0.75)
_INKS = (0x9C5B4B, 0x4C6B8A, 0xC2A45C, 0x5C7D63, 0x7B6488, 0x39424D, 0xD5CBB8)


@cache
def window(night: bool, variant: int) -> Mesh:
    below = Material.TREES.paint(0xC4E0AE) if variant % 2 else Material.GLOW.paint(0xE6F0FA)
    glass = (0x1A2233, 0x1A2233) if night else (below, Material.GLOW.paint(0xF2F8FF))
    panes = [panel(*PANE_SIZE, (0.05, y, z), glass[z > 1]) for y, z in PANES]
    frame = panel(1.95, 1.75, (0.03, 0, 0.76), (CREAM, _INKS[5], CREAM)[variant % 3])
    drapes = [box((0.1, 0.26, 2.3), (0.1, y, 0.3), Material.RIBS.paint(_INKS[variant])) for y in (-0.98, 0.98)]
    return join(frame, *panes, box((0.16, 2, 0.04), (0.08, 0, 0.73), CREAM), *drapes[: 2 * (variant > 2)])


def _picture(rng: Random) -> Mesh:
    pieces = []
    layouts: list[list[tuple[float, float]]] = [[(0, 1.4)], [(-0.45, 0.65), (0.45, 0.65)]]
    for y, width in rng.choice(layouts):
        pieces.append(box((0.04, width, 0.95), (0.02, y, 1.3), rng.choice((DARK, DARK_WOOD, CREAM))))
        pieces.append(panel(width - 0.1, 0.85, (0.05, y, 1.35), Material.MOTTLE.paint(rng.choice(_INKS))))
        pieces.append(
            panel(width / 3, 0.3, (0.06, y + rng.uniform(-0.1, 0.1), rng.uniform(1.4, 1.8)), rng.choice(_INKS))
        )
    return join(*pieces)


def _notices(rng: Random) -> Mesh:
    sheets = [
        panel(
            0.2, 0.28, (0.05, y + rng.uniform(-0.05, 0.05), z + rng.uniform(-0.05, 0.05)), rng.choice((CREAM, *_INKS))
        )
        for y in (-0.6, -0.2, 0.2, 0.6)
        for z in (1.2, 1.65)
    ]
    return join(panel(1.7, 1, (0.03, 0, 1.08), Material.CARPET.paint(0xB08D60)), *rng.sample(sheets, 6))


def _blackboard(rng: Random) -> Mesh:
    lines = [panel(rng.uniform(0.4, 1.5), 0.015, (0.06, 0, 1.3 + 0.15 * n), 0xC5CDC8) for n in range(5)]
    return join(
        panel(2, 1.2, (0.02, 0, 1), WOOD), panel(1.9, 1.1, (0.04, 0, 1.05), Material.CONCRETE.paint(0x35473F)), *lines
    )


def _television(rng: Random) -> Mesh:
    screen = rng.choice((0x14161B, Material.TREES.paint(0x6C8CA8)))
    return join(box((0.06, 1.4, 0.82), (0.05, 0, 1.15), DARK), panel(1.32, 0.74, (0.09, 0, 1.19), screen))


def _fireplace(rng: Random) -> Mesh:
    breast = box((0.35, 1.5, 1.2), (0.18, 0, 0), Material.BRICK.paint(rng.choice((0x9B6650, 0xB9B4AA))))
    return join(breast, panel(0.8, 0.7, (0.37, 0, 0.08), 0x17151A), box((0.45, 1.7, 0.07), (0.23, 0, 1.2), DARK_WOOD))


def _units(rng: Random) -> Mesh:
    front = rng.choice((CREAM, WOOD, 0xB9BFC2))
    pieces = [box((0.5, 2.05, 0.86), (0.25, 0, 0), DARK), box((0.55, 2.08, 0.05), (0.27, 0, 0.86), 0x55565A)]
    pieces += [
        box((0.3, 2.05, 0.7), (0.15, 0, 1.5), DARK_WOOD),
        panel(2.05, 0.6, (0.02, 0, 0.9), Material.TILES.paint(CREAM)),
    ]
    for y in (-0.77, -0.26, 0.26, 0.77):
        pieces += [panel(0.49, 0.74, (0.51, y, 0.1), front), panel(0.49, 0.68, (0.31, y, 1.51), front)]
        pieces.append(panel(0.2, 0.025, (0.52, y, 0.74), DARK))
    return join(*pieces)


def _bars(rng: Random) -> Mesh:
    posts = [box((0.12, 0.05, 2.5), (0.08, y, 0), WOOD) for y in (-0.85, 0, 0.85)]
    return join(*posts, *(box((0.035, 1.7, 0.035), (0.12, 0, 0.2 * n), WOOD) for n in range(1, 13)))


def _pipes(rng: Random) -> Mesh:
    pipes = [
        rod(rng.uniform(0.03, 0.07), 0, 4.6, rng.choice((METAL, *_INKS[:2]))).at(0.1, y) for y in (-0.6, -0.4, 0.5)
    ]
    return join(*pipes, box((0.15, 0.4, 0.55), (0.08, 0.05, 1.2), 0x8B9096))


_FITTINGS: dict[str, Callable[[Random], Mesh]] = {
    "picture": _picture,
    "notices": _notices,
    "blackboard": _blackboard,
    "television": _television,
    "fireplace": _fireplace,
    "units": _units,
    "bars": _bars,
    "pipes": _pipes,
    "door": lambda rng: door(),
    "clock": lambda rng: clock().scaled(1, 0.6, 0.6).at(z=1.1),
    "radiator": lambda rng: box((0.1, 1.4, 0.6), (0.09, 0, 0.15), Material.RIBS.paint(CREAM)),
    "shutter": lambda rng: box((0.08, 2, 2.6), (0.04, 0, 0), Material.RIBS.paint(rng.choice(_INKS))),
    "drape": lambda rng: box((0.12, 2.05, 2.7), (0.08, 0, 0), Material.RIBS.paint(rng.choice(_INKS))),
}


@cache
def fitting(kind: str, variant: int) -> Mesh:
    if kind in _FITTINGS:
        return _FITTINGS[kind](Random(f"{kind} {variant}"))
    return piece(kind).at(0.02 - float(piece(kind).corners[0].min()))
