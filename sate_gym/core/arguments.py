"""The arguments that environments share: their settings, and the checks of their values."""

import math
import numbers
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from sate_gym.core.cache import ImageCache
from sate_gym.core.errors import SettingError, quoted
from sate_gym.core.images import Size
from sate_gym.core.settings import STORED, Group, Parse

MAX_IMAGE_SIDE = 8192
RENDER_MODES = ("human", "rgb_array")


def width_and_height(value: Any) -> Any:
    """Text such as `640x360` as a pair. Anything else is handed back as it is."""
    if not isinstance(value, str):
        return value
    if not (match := re.fullmatch(r"\s*(\d+)\s*[xX×,]\s*(\d+)\s*", value)):
        raise ValueError("write it as WIDTHxHEIGHT, such as 640x360")
    return tuple(map(int, match.groups()))


class EnvSettings(Group, frozen=True):
    """An environment of your own.

    Every group of an environment's arguments inherits from this one. None leaves an environment its own default.
    """

    env_args: dict[str, Any] = {}
    """Its arguments, as in `env.size=5`."""


class ViewingSettings(EnvSettings, frozen=True):
    """The environment."""

    image_size: Annotated[tuple[int, int] | None, STORED, Parse(width_and_height)] = None
    """The width and height of the pictures. By default `1280x720` in SATE, and `448x252` in SVAG."""
    max_turns: Annotated[int | None, STORED] = None
    """The turn limit. By default `8`."""
    step_penalty: float | None = None
    """What each turn costs. By default `0.1`, but `0` in the Passive setting."""
    skip_missing: bool | None = None
    """Leave out whatever needs pictures or videos that are not there. By default `false`."""


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    """`value` as a Python int, if it is a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise SettingError(f"{name} must be a whole number from {least:,} to {most:,}, not {quoted(value)}.")
    return int(value)


def non_negative(name: str, value: Any) -> float:
    """`value` as a float, if it is finite and not below zero."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise SettingError(f"{name} must be a number from 0 up, not {quoted(value)}.")
    return float(value)


def image_size(value: Any) -> Size:
    """`value` as a (width, height) pair."""
    if isinstance(value, str) or not isinstance(value, Sequence) or len(value) != 2:
        raise SettingError(f"image_size must be (width, height), such as (1280, 720), not {quoted(value)}.")
    width, height = (whole_number("Each side of image_size", side, 1, MAX_IMAGE_SIDE) for side in value)
    return width, height


def image_cache(value: Any) -> ImageCache:
    """`value` if it is a cache to share, or else a new one of that many megabytes."""
    return value if isinstance(value, ImageCache) else ImageCache(int(non_negative("cache", value) * 2**20))


def chosen_index(options: Mapping[str, Any] | None) -> int | None:
    """The index that the options of `reset` ask for, if any."""
    if unknown := set(options or ()) - {"index"}:
        raise SettingError(f"The only option of reset is 'index', not {quoted(sorted(unknown, key=str))}.")
    return whole_number("index", options["index"], 0, 2**63 - 1) if options else None


def render_mode(value: str | None) -> str | None:
    """`value`, if it is a render mode that the environments have."""
    if value is not None and value not in RENDER_MODES:
        raise SettingError(f"render_mode must be None, 'human' or 'rgb_array', not {quoted(value)}.")
    return value
