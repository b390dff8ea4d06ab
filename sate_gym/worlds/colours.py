"""The colours that questions name, far enough apart to be told under any shading, and those they never name."""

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
BRIGHT = ("red", "orange", "yellow", "green", "blue", "purple", "pink")
"""For hats and props, which must stand out from hair, wood and metal."""

SKINS = (0xF6D3B5, 0xE8B994, 0xCF9A70, 0xB07D58)
HAIRS = (0x241A14, 0x3F2A1A, 0x5A3A22, 0x17171C)
TROUSER_CLOTHS = (0x3A4660, 0x4B4F57, 0x545E70, 0x5F5B4E)
WOOD, DARK_WOOD, METAL, DARK, CREAM, LEAF = 0xC19A6B, 0x7A5A3C, 0xB4BAC2, 0x2B2D33, 0xF4F0E4, 0x3C8A46
