"""Moments in a video, as models are told them and as they write them: frame numbers, seconds or clock times."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from sate_agents.svag.salvage import number_in

Unit = Literal["frames", "seconds"]

_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,3}):(\d\d(?:\.\d+)?)")
_WITH_UNIT = re.compile(r"(frames?[\s_#]*|f|t\s?=\s?)?(-?\d{1,8}(?:\.\d+)?)\s*(s|secs?|seconds?)?")


@dataclass(frozen=True)
class Timeline:
    """Frame n is shown at (n − 1) / fps seconds. Without a frame rate there are only frames."""

    length: int
    fps: float = 0.0
    wanted: Unit = "frames"

    @property
    def unit(self) -> Unit:
        """What the model is told, and what its bare numbers mean."""
        return self.wanted if self.fps else "frames"

    def written(self, frame: int) -> str:
        """A frame in the prompt's unit, with enough decimals to be read back as the same frame."""
        return str(frame) if self.unit == "frames" else f"{(frame - 1) / self.fps:.{2 if self.fps < 90 else 4}f}"

    def caption(self, frame: int) -> str:
        return f"Frame {frame}" if self.unit == "frames" else f"At {self.written(frame)} s"

    def frames(self, values: list[Any], hint: str = "") -> list[int] | None:
        """The frames that some values name together, which may lie beyond the video. None if one names no moment.

        A unit written on any value holds for all. Otherwise `hint`, the words that they came under, gives it.
        """
        parsed = [_parsed(value) for value in values]
        numbers = [number for number, _ in parsed if number is not None]
        if not numbers or len(numbers) < len(values):
            return None
        unit = next((unit for _, unit in parsed if unit), None) or self._implied(numbers, hint)
        if unit == "frames":
            return [round(number) or 1 for number in numbers]  # a model that counts from 0 means the first frame
        if not self.fps:
            return None
        frames = [round(number * self.fps) + 1 for number in numbers]
        return [self.length if frame == self.length + 1 else frame for frame in frames]  # the last frame's end

    def _implied(self, numbers: list[float], hint: str) -> Unit:
        if "frame" in hint:
            return "frames"
        if "sec" in hint or hint.endswith("_s"):
            return "seconds"
        timelike = "time" in hint or not all(number.is_integer() for number in numbers)
        return "seconds" if timelike and self.fps and max(numbers) <= self.length / self.fps + 0.5 else self.unit


def _parsed(value: Any) -> tuple[float | None, Unit | None]:
    text = value.strip().lower() if isinstance(value, str) else ""
    if clock := _CLOCK.fullmatch(text):
        return float(clock[1] or 0) * 3600 + float(clock[2]) * 60 + float(clock[3]), "seconds"
    if match := _WITH_UNIT.fullmatch(text):
        return float(match[2]), "seconds" if match[3] else "frames" if (match[1] or "").startswith("f") else None
    return number_in(value), None
