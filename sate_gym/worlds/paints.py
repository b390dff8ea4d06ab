"""The colours and textures that faces are painted in."""

from enum import IntEnum

MAIN, TROUSERS, SKIN, HAIR, HAT, HELD, BAG, STRIPE = range(-1, -9, -1)
"""Paints that each thing fills in for itself, so that one mesh serves every colour. Other paints are 0xRRGGBB."""

NAMED = {
    "red": 0xE31B1B,
    "orange": 0xFF8A00,
    "yellow": 0xFFE81A,
    "green": 0x1FAF38,
    "blue": 0x1C5FF0,
    "purple": 0x8A26D4,
    "pink": 0xFF8FCB,
    "white": 0xFAFAFA,
    "black": 0x202024,
    "brown": 0x744420,
}
"""The colours that questions name, far enough apart to be told under any shading."""
BRIGHT = ("red", "orange", "yellow", "green", "blue", "purple", "pink")
"""For hats and props, which must stand out from hair, wood and metal."""

SKINS = (0xF6D3B5, 0xE8B994, 0xCF9A70, 0xB07D58)
HAIRS = (0x241A14, 0x3F2A1A, 0x5A3A22, 0x17171C)
TROUSER_CLOTHS = (0x3A4660, 0x4B4F57, 0x545E70, 0x5F5B4E)
WOOD, DARK_WOOD, METAL, DARK, CREAM, LEAF = 0xC19A6B, 0x7A5A3C, 0xB4BAC2, 0x2B2D33, 0xF4F0E4, 0x3C8A46


class Material(IntEnum):
    """A texture of the level `lifelike`. A paint names it in the byte above its colour."""

    PLAIN = 0
    PLASTER = 1
    BOARDS = 2
    TILES = 3
    CHECKS = 4
    BRICK = 5
    CARPET = 6
    CONCRETE = 7
    CLOTH = 8
    GRAIN = 9
    WALLPAPER = 10
    PANELS = 11
    MOTTLE = 12
    RIBS = 13
    GLOW = 14
    """This and the next give their own light."""
    TREES = 15

    def paint(self, colour: int) -> int:
        return colour | self << 24


def mixed(colour: int, other: int, share: float) -> int:
    """A colour moved by `share` of the way towards another.

    >>> hex(mixed(0xFF0000, 0x0000FF, 0.2))
    '0xcc0033'
    """
    return sum(round((colour >> at & 255) * (1 - share) + (other >> at & 255) * share) << at for at in (0, 8, 16))
