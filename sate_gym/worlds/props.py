"""Things that stand on the floor, stand on the table or are held, and plain furniture. No kind is in two groups."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from sate_gym.worlds.paints import CREAM, DARK, DARK_WOOD, HELD, LEAF, MAIN, METAL, WOOD
from sate_gym.worlds.shapes import Mesh, ball, box, faces, hoop, join, lathe, panel, rod, rotation

COLOURED = 1
"""The part of a prop that has the colour it is named by."""
TABLE_HEIGHT = 0.72
TABLE_SPOTS = tuple((0.2 * (-1) ** n, 0.27 * (n - 2.5)) for n in range(6))
SOFA_SEATS = ((0.02, -0.66), (0.02, 0.0), (0.02, 0.66))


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


def _bucket() -> Mesh:
    outside = lathe([(0.17, 0), (0.24, 0.42), (0.255, 0.44), (0.22, 0.44), (0.16, 0.05), (0, 0.05)], MAIN, 12)
    handle = lathe([(0.245, -0.012), (0.262, 0), (0.245, 0.012), (0.23, 0), (0.245, -0.012)], METAL, 8, (90, 270))
    return join(outside, handle.turned(rotation(y=90)).at(z=0.42))


def _stepladder() -> Mesh:
    rails = [box((0.05, 0.05, 1.1), (0, y, -1.1), MAIN) for y in (-0.2, 0.2)]
    rungs = [box((0.1, 0.4, 0.04), (0, 0, -0.27 * step), MAIN) for step in (1, 2, 3)]
    halves = [join(*rails, *rungs).turned(rotation(y=-13, z=turn)).at(z=1.07) for turn in (0, 180)]
    return join(*halves, box((0.2, 0.47, 0.05), (0, 0, 1.05), MAIN))


def _teddy() -> Mesh:
    pieces = [ball(0.19, MAIN, 8, 5).scaled(0.9, 1, 1.15).at(z=0.22), ball(0.15, MAIN, 8, 5).at(z=0.55)]
    pieces += [ball(0.065, CREAM, 6, 3).at(0.125, 0, 0.52), ball(0.022, DARK, 4, 2).at(0.185, 0, 0.54)]
    for side in (1, -1):
        pieces += [
            ball(0.06, MAIN, 6, 3).at(0, side * 0.12, 0.68),
            ball(0.02, DARK, 4, 2).at(0.13, side * 0.06, 0.6),
            ball(0.065, MAIN, 6, 3).scaled(1, 1.7, 1).at(0.04, side * 0.23, 0.33),
            ball(0.08, MAIN, 6, 3).scaled(1.8, 1, 1).at(0.17, side * 0.14, 0.08),
        ]
    return join(*pieces)


def _watering_can() -> Mesh:
    spout = lathe([(0.035, 0), (0.02, 0.33), (0.06, 0.39), (0, 0.4)], MAIN, 6).turned(rotation(x=-42)).at(0, 0.12, 0.1)
    return join(rod(0.15, 0, 0.38, MAIN, 10), spout, hoop(0.14, 0.02, MAIN).at(0, -0.14, 0.27)).at(y=-0.06)


def _fan() -> Mesh:
    blade = ball(0.1, MAIN, 6, 3).scaled(0.2, 0.8, 1.15).at(z=0.12)
    head = join(hoop(0.26, 0.018, MAIN, 14), *(blade.turned(rotation(x=120 * n)) for n in range(3)))
    motor = ball(0.07, DARK, 6, 3).scaled(1.6, 1, 1).at(-0.05)
    return join(rod(0.2, 0, 0.05, MAIN, 10), rod(0.025, 0.05, 0.85, METAL).at(-0.07), join(head, motor).at(z=0.88))


def _drum() -> Mesh:
    rims = [lathe([(0.27, z), (0.27, z + 0.04), (0.25, z + 0.04)], METAL, 12) for z in (0.38, 0.64)]
    legs = [rod(0.015, -0.45, 0, METAL).turned(rotation(y=30, z=120 * n)).at(z=0.39) for n in range(3)]
    sticks = [box((0.4, 0.02, 0.02), (0, 0, 0.68), DARK_WOOD).turned(rotation(z=turn)) for turn in (20, 65)]
    skin = lathe([(0.255, 0.67), (0, 0.67)], CREAM, 12)
    return join(lathe([(0.255, 0.38), (0.255, 0.67)], MAIN, 12), skin, *rims, *legs, *sticks)


def _dumbbell() -> Mesh:
    weights = [lathe([(0, z), (0.17, z), (0.17, z + 0.16), (0, z + 0.16)], MAIN, 6) for z in (-0.32, 0.16)]
    return join(*weights, rod(0.035, -0.2, 0.2, METAL)).turned(rotation(x=90)).at(z=0.15)


def _wheelie_bin() -> Mesh:
    body = lathe([(0.24, 0.03), (0.31, 0.8), (0.335, 0.8), (0.335, 0.85), (0, 0.89)], MAIN, 4, (45, 405))
    wheel = lathe([(0, -0.03), (0.11, -0.03), (0.11, 0.03), (0, 0.03)], DARK, 10).turned(rotation(x=90))
    return join(
        body, *(wheel.at(-0.16, y, 0.11) for y in (-0.22, 0.22)), box((0.04, 0.36, 0.04), (-0.27, 0, 0.8), DARK)
    )


def _teapot() -> Mesh:
    spout = lathe([(0.035, 0), (0.016, 0.17)], MAIN, 6).turned(rotation(x=-45)).at(0, 0.08, 0.08)
    lid = join(ball(0.055, CREAM, 8, 2, (0, 90)).at(z=0.19), ball(0.02, CREAM, 6, 3).at(z=0.255))
    return join(ball(0.115, MAIN).at(z=0.11), spout, hoop(0.06, 0.014, MAIN, 8).at(0, -0.12, 0.13), lid)


def _laptop() -> Mesh:
    lid = join(box((0.015, 0.33, 0.23), (0, 0, 0), MAIN), box((0.006, 0.27, 0.17), (0.008, 0, 0.03), 0x1D2733))
    keys = box((0.11, 0.27, 0.004), (-0.02, 0, 0.02), DARK)
    return join(box((0.22, 0.33, 0.02), (0, 0, 0), MAIN), keys, lid.turned(rotation(y=-12)).at(-0.1, 0, 0.02))


def _vase() -> Mesh:
    body = lathe([(0.05, 0), (0.105, 0.1), (0.09, 0.18), (0.04, 0.25), (0.06, 0.3)], MAIN, 10)
    flower = join(rod(0.007, 0, 0.17, LEAF, 4), ball(0.035, CREAM, 6, 3).at(z=0.18))
    return join(body, *(flower.turned(rotation(y=22, z=120 * n)).at(z=0.26) for n in range(3)))


def _trophy() -> Mesh:
    cup = lathe([(0.06, 0.05), (0.015, 0.08), (0.015, 0.16), (0.08, 0.22), (0.095, 0.35), (0, 0.3)], MAIN, 10)
    handles = [hoop(0.045, 0.011, MAIN, 8).at(0, y, 0.28) for y in (-0.115, 0.115)]
    return join(box((0.14, 0.14, 0.05), (0, 0, 0), DARK), cup, *handles)


def _bat() -> Mesh:
    return lathe(
        [(0, -0.12), (0.035, -0.11), (0.02, -0.08), (0.022, 0.18), (0.05, 0.45), (0.052, 0.7), (0, 0.73)], HELD
    )


def _pan() -> Mesh:
    outside = lathe([(0, -0.03), (0.16, -0.03), (0.2, 0.04), (0.18, 0.04)], HELD, 12)
    dish = join(outside, lathe([(0.18, 0.04), (0.15, -0.01), (0, -0.01)], 0x4A4D55, 12))
    return join(rod(0.022, -0.08, 0.26, DARK), dish.turned(rotation(y=90)).at(z=0.44))


def _shovel() -> Mesh:
    blade = lathe([(0, -0.9), (0.14, -0.78), (0.15, -0.52), (0, -0.5)], METAL, 4).scaled(0.15, 1, 1)
    return join(rod(0.022, -0.52, 0.25, HELD), hoop(0.07, 0.018, HELD, 8).at(z=0.31), blade).turned(rotation(x=24))


def _guitar() -> Mesh:
    bout = lathe([(0, -0.05), (1, -0.05), (1, 0.05), (0, 0.05)], HELD, 12).turned(rotation(y=90))
    hole = lathe([(0.05, 0.056), (0, 0.056)], DARK, 8).turned(rotation(y=90)).at(z=-0.27)
    body = join(bout.scaled(1, 0.19, 0.18).at(z=-0.46), bout.scaled(1.04, 0.145, 0.14).at(z=-0.25), hole)
    neck = join(box((0.04, 0.055, 0.46), (0.03, 0, -0.15), DARK_WOOD), box((0.035, 0.09, 0.13), (0.03, 0, 0.3), WOOD))
    return join(body, neck).turned(rotation(x=30))


def _briefcase() -> Mesh:
    clasps = [box((0.11, 0.04, 0.05), (0, y, -0.14), METAL) for y in (-0.12, 0.12)]
    case = join(box((0.1, 0.44, 0.32), (0, 0, -0.4), HELD), hoop(0.06, 0.014, DARK, 8).at(z=-0.06), *clasps)
    return case.turned(rotation(x=16))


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

# The level `lifelike` has these as well. Kinds are drawn by their place in a table, so no table's order may change.
ALL_FLOOR_KINDS: dict[str, Modeller] = FLOOR_KINDS | {
    "bucket": _bucket,
    "stepladder": _stepladder,
    "teddy bear": _teddy,
    "watering can": _watering_can,
    "electric fan": _fan,
    "drum": _drum,
    "dumbbell": _dumbbell,
    "wheelie bin": _wheelie_bin,
}
ALL_TABLE_KINDS: dict[str, Modeller] = TABLE_KINDS | {
    "teapot": _teapot,
    "laptop": _laptop,
    "vase": _vase,
    "trophy": _trophy,
}
ALL_HELD_KINDS: dict[str, Modeller] = HELD_KINDS | {
    "baseball bat": _bat,
    "frying pan": _pan,
    "shovel": _shovel,
    "guitar": _guitar,
    "briefcase": _briefcase,
}


_MODELLERS: dict[str, Modeller] = {
    **ALL_FLOOR_KINDS,
    **ALL_TABLE_KINDS,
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
