"""Notice a camera that recorded nothing."""

from collections.abc import Mapping
from typing import TypeVar

Camera = TypeVar("Camera")
_BLACK, _LIT = 17, 96


def black_among(brightest: Mapping[Camera, int]) -> list[Camera]:
    """The cameras whose picture of an instant is black although another's is lit, given each one's brightest value.

    >>> black_among({"north": 250, "south": 3})
    ['south']
    """
    lit = max(brightest.values()) >= _LIT
    return [camera for camera, value in brightest.items() if lit and value < _BLACK]
