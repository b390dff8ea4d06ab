"""Things that stand on the floor, stand on the table or are held. No kind is in two groups."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from sate_gym.worlds.colours import CREAM, DARK, DARK_WOOD, LEAF, METAL, WOOD
from sate_gym.worlds.shapes import HELD, MAIN, Mesh, ball, box, faces, hoop, join, lathe, panel, rod, rotation

COLOURED = 1
"""The part of a prop that has the colour it is named by."""


def _ball() -> Mesh:
    halves = ball(0.27, MAIN, 12, 4, (-90, -7)), ball(0.27, MAIN, 12, 4, (7, 90))
    return join(*halves, ball(0.27, CREAM, 12, 1, (-7, 7))).turned(rotation(x=35)).at(z=0.27)


def _cone() -> Mesh:
    return join(
        box((0.46, 0.46, 0.05), (0, 0, 0), MAIN),
        lathe([(0.18, 0.05), (0.122, 0.32)], MAIN, 10),
        lathe([(0.122, 0.32), (0.094, 0.45)], CREAM, 10),
        lathe([(0.094, 0.45), (0.03, 0.75), (0, 0.75)], MAIN, 10),
    )


def _suitcase() -> Mesh:
    wheels = [box((0.24, 0.06, 0.07), (0, y, 0), DARK) for y in (-0.17, 0.17)]
    bars = [box((0.025, 0.025, 0.28), (0, y, 0.7), METAL) for y in (-0.1, 0.1)]
    ribs = [box((0.3, 0.025, 0.5), (0, y, 0.13), MAIN) for y in (-0.13, 0, 0.13)]
    body, zip_ = box((0.26, 0.48, 0.64), (0, 0, 0.06), MAIN), box((0.025, 0.495, 0.655), (0, 0, 0.055), DARK)
    return join(body, zip_, box((0.045, 0.26, 0.045), (0, 0, 0.96), DARK), *wheels, *bars, *ribs)


def _chair() -> Mesh:
    legs = [box((0.05, 0.05, 0.43), (x, y, 0), MAIN) for x in (-0.19, 0.19) for y in (-0.19, 0.19)]
    posts = [box((0.05, 0.05, 0.45), (-0.19, y, 0.48), MAIN) for y in (-0.19, 0.19)]
    return join(
        box((0.46, 0.46, 0.06), (0, 0, 0.43), MAIN), box((0.04, 0.44, 0.26), (-0.19, 0, 0.69), MAIN), *legs, *posts
    )


def _lamp() -> Mesh:
    shade = lathe([(0.27, 1.0), (0.14, 1.34)], MAIN, 10), lathe([(0.14, 1.34), (0, 1.31)], 0xFFF6C8, 10)
    return join(rod(0.19, 0, 0.05, MAIN, 10), rod(0.025, 0.05, 1.05, DARK), *shade)


def _plant() -> Mesh:
    leaf = lathe([(0, 0), (0.075, 0.33), (0, 0.62)], LEAF, 4).scaled(0.3, 1, 1)
    leaves = [leaf.turned(rotation(y=14 + 20 * (n % 2), z=45 * n)).at(z=0.36) for n in range(8)]
    pot = lathe([(0.15, 0), (0.22, 0.34), (0.245, 0.34), (0.245, 0.42), (0.2, 0.42)], MAIN, 10)
    return join(pot, lathe([(0.2, 0.42), (0, 0.4)], 0x3A2A1C, 10), *leaves)


def _barrel() -> Mesh:
    body = lathe([(0.21, 0), (0.265, 0.22), (0.275, 0.37), (0.265, 0.52), (0.21, 0.74), (0, 0.73)], MAIN, 10)
    return join(body, lathe([(0.258, 0.16), (0.272, 0.21)], DARK, 10), lathe([(0.272, 0.53), (0.258, 0.58)], DARK, 10))


def _gift() -> Mesh:
    ribbons = box((0.48, 0.07, 0.455), (0, 0, 0), CREAM), box((0.07, 0.48, 0.456), (0, 0, 0), CREAM)
    bow = [hoop(0.06, 0.022, CREAM, 6).at(0, y, 0.52).turned(rotation(z=45)) for y in (-0.075, 0.075)]
    return join(
        box((0.44, 0.44, 0.36), (0, 0, 0), MAIN), box((0.465, 0.465, 0.09), (0, 0, 0.355), MAIN), *ribbons, *bow
    )


def _bottle() -> Mesh:
    body = lathe([(0.07, 0), (0.07, 0.23), (0.027, 0.31), (0.027, 0.39)], MAIN)
    return join(body, lathe([(0.073, 0.09), (0.073, 0.15)], CREAM), rod(0.032, 0.39, 0.42, METAL))


def _mug() -> Mesh:
    body = lathe([(0.09, 0), (0.1, 0.21), (0.082, 0.21)], MAIN, 10)
    return join(body, lathe([(0.082, 0.21), (0, 0.2)], 0x3A2414, 10), hoop(0.06, 0.018, MAIN, 8).at(0, 0.115, 0.11))


def _bowl() -> Mesh:
    outside = lathe([(0.07, 0), (0.14, 0.05), (0.18, 0.15), (0.165, 0.15)], MAIN, 10)
    return join(outside, lathe([(0.165, 0.15), (0.12, 0.06), (0, 0.03)], CREAM, 10))


def _candle() -> Mesh:
    flame = lathe([(0, 0.29), (0.028, 0.33), (0, 0.41)], 0xFFC93C, 6)
    return join(rod(0.1, 0, 0.02, METAL, 8), rod(0.055, 0.02, 0.28, MAIN, 8), flame)


def _racket() -> Mesh:
    strings = [box((0.008, 0.008, 0.29), (0, y, -0.145), CREAM) for y in (-0.07, 0, 0.07)]
    strings += [box((0.008, 0.29, 0.008), (0, 0, z), CREAM) for z in (-0.07, 0, 0.07)]
    head = join(hoop(0.16, 0.022, HELD, 12), *strings).scaled(1, 1, 1.28).at(z=0.5)
    return join(rod(0.024, -0.09, 0.3, DARK), head)


def _flag() -> Mesh:
    cloth = faces([[(0, 0, 0.42), (0.05, 0.42, 0.4), (0.05, 0.42, 0.7), (0, 0, 0.72)]], HELD)
    back = Mesh(cloth.corners[:, ::-1], cloth.paint, cloth.part)
    return join(rod(0.016, -0.12, 0.76, CREAM), cloth, back)


def _umbrella() -> Mesh:
    canopy = lathe([(0, 0.62), (0.33, 0.56), (0.25, 0.7), (0.12, 0.77), (0, 0.79)], HELD)
    return join(rod(0.014, -0.12, 0.87, DARK), canopy, box((0.03, 0.11, 0.03), (0, 0.04, -0.14), DARK))


def _hammer() -> Mesh:
    claw = lathe([(0.06, 0), (0, 0.17)], 0x6A717C, 4).turned(rotation(x=105)).at(0, -0.04, 0.47)
    return join(rod(0.027, -0.1, 0.44, HELD), box((0.11, 0.2, 0.12), (0, 0.05, 0.41), 0x6A717C), claw)


def _balloon() -> Mesh:
    profile = [(0.025, 0.38), (0.01, 0.41), (0.12, 0.5), (0.18, 0.63), (0.16, 0.74), (0.09, 0.81), (0, 0.83)]
    return join(rod(0.007, -0.03, 0.4, CREAM, 4), lathe(profile, HELD, 10))


def _broom() -> Mesh:
    bristles = lathe([(0, -0.85), (0.2, -0.85), (0.12, -0.62), (0.04, -0.52)], 0xD9B45A).scaled(0.5, 1, 1)
    return join(rod(0.02, -0.55, 0.5, HELD), bristles, rod(0.055, -0.56, -0.5, DARK_WOOD)).turned(rotation(x=24))


Modeller = Callable[[], Mesh]
FLOOR_KINDS: dict[str, Modeller] = {
    "ball": _ball,
    "traffic cone": _cone,
    "suitcase": _suitcase,
    "chair": _chair,
    "floor lamp": _lamp,
    "plant pot": _plant,
    "barrel": _barrel,
    "gift box": _gift,
}
TABLE_KINDS: dict[str, Modeller] = {"bottle": _bottle, "mug": _mug, "bowl": _bowl, "candle": _candle}
HELD_KINDS: dict[str, Modeller] = {
    "tennis racket": _racket,
    "flag": _flag,
    "umbrella": _umbrella,
    "hammer": _hammer,
    "balloon": _balloon,
    "broom": _broom,
}

TABLE_HEIGHT = 0.72
TABLE_SPOTS = tuple((0.2 * (-1) ** n, 0.27 * (n - 2.5)) for n in range(6))
SOFA_SEATS = ((0.02, -0.66), (0.02, 0.0), (0.02, 0.66))


def _table() -> Mesh:
    legs = [box((0.07, 0.07, 0.66), (x, y, 0), DARK_WOOD) for x in (-0.36, 0.36) for y in (-0.8, 0.8)]
    return join(box((0.88, 1.8, 0.06), (0, 0, TABLE_HEIGHT - 0.06), WOOD), *legs)


def _sofa() -> Mesh:
    pieces = [box((0.7, 2.05, 0.2), (0, 0, 0.06), MAIN), box((0.14, 2.05, 0.7), (-0.35, 0, 0.06), MAIN)]
    for _, y in SOFA_SEATS:
        pieces += [box((0.56, 0.63, 0.13), (0.08, y, 0.26), MAIN), box((0.14, 0.62, 0.44), (-0.22, y, 0.39), MAIN)]
    pieces += [box((0.78, 0.16, 0.52), (-0.03, y, 0.06), MAIN) for y in (-1.08, 1.08)]
    return join(*pieces, *(box((0.07, 0.07, 0.06), (x, y, 0), DARK) for x in (-0.33, 0.3) for y in (-1.06, 1.06)))


def _screen() -> Mesh:
    posts = [box((0.09, 0.06, 2.16), (0, y, 0), DARK_WOOD) for y in (-0.96, -0.32, 0.32, 0.96)]
    rails = [box((0.07, 1.92, 0.07), (0, 0, z), DARK_WOOD) for z in (0, 2.05)]
    return join(box((0.04, 1.92, 2.1), (0, 0, 0), MAIN), *posts, *rails)


def _bookcase() -> Mesh:
    pieces = [box((0.06, 1.5, 2.1), (-0.15, 0, 0), WOOD)]
    pieces += [box((0.37, 0.05, 2.12), (0, y, 0), WOOD) for y in (-0.75, 0.75)]
    pieces += [box((0.35, 1.5, 0.05), (0, 0, 0.515 * shelf), WOOD) for shelf in range(5)]
    covers = (0x7C5A55, 0x566A7C, 0xB5AA8C, 0x5E7462, 0x8C8C94)
    for shelf in range(4):
        for book in range(6 + shelf % 3):
            base = (0.02, (book * 0.14 - 0.62) * (-1) ** shelf, 0.05 + 0.515 * shelf)
            pieces.append(
                box((0.24, 0.12, 0.28 + 0.04 * ((book * 2 + shelf) % 3)), base, covers[(book + 2 * shelf) % 5])
            )
    return join(*pieces)


def _booth() -> Mesh:
    """Four chest-high walls round one person. Each wall is a part, so that it is known which were seen."""
    wall = join(
        box((0.05, 0.92, 1.2), (0.44, 0, 0), MAIN),
        box((0.12, 1.0, 0.04), (0.44, 0, 1.2), DARK_WOOD),
        panel(0.06, 1.2, (0.47, 0.43, 0), DARK_WOOD),
        panel(0.06, 1.2, (0.47, -0.43, 0), DARK_WOOD),
    )
    return join(*(wall.turned(rotation(z=90 * side)).named(side) for side in range(4)))


_MODELLERS: dict[str, Modeller] = {
    **FLOOR_KINDS,
    **TABLE_KINDS,
    "table": _table,
    "sofa": _sofa,
    "screen": _screen,
    "bookcase": _bookcase,
    "booth": _booth,
    "stool": lambda: join(rod(0.19, 0.33, 0.39, WOOD, 10), rod(0.04, 0, 0.33, DARK), rod(0.17, 0, 0.03, DARK, 10)),
    "wall": lambda: box((0.12, 3.0, 2.3), (0, 0, 0), MAIN),
    "big ball": lambda: ball(0.36, MAIN).at(z=0.36),
}


@cache
def model(kind: str) -> Mesh:
    """The mesh of anything but a person. It stands on the origin and faces +x."""
    mesh = _MODELLERS[kind]()
    return mesh if kind == "booth" else replace(mesh, part=(mesh.paint == MAIN) * COLOURED)
