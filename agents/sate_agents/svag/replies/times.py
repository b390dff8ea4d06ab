"""Moments in a video, as models are told them and as they write them: frame numbers, seconds or clock times."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sate_agents.svag.replies.loose_json import number_in

Unit = Literal["frames", "seconds"]

FIRST_SAMPLED = {"sampled": 0, "sampled-from-1": 1}
"""For each `time_unit` in which numbers count the frames shown, the number of the first."""
TIME = r"(?<![\d.:])(?:frames?[\s_#]{0,3})?\d{1,8}(?::\d\d){0,2}(?:\.\d{1,9})?(?:\s?(?:seconds?|secs?|s)\b)?"
MOMENT_IN_PROSE = re.compile(rf"(?=frame|[\d.]{{1,12}}\s?s|\d{{1,3}}:\d\d)({TIME})", re.I)

_SPAN = re.compile(
    rf"between\s({TIME})\sand\s({TIME})|({TIME})\s?(?:-|–|—|to|through|until|and\sends\s(?:at|in))\s?({TIME})", re.I
)
_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,3}):(\d\d(?:\.\d+)?)")
_WITH_UNIT = re.compile(r"(frames?[\s_#]*|f|t\s?=\s?)?(-?\d{1,8}(?:\.\d+)?)\s*(s|secs?|seconds?)?")


@dataclass(frozen=True, eq=False)
class Timeline:
    """Frame n is shown at (n − 1) / fps seconds, unless `times` says otherwise. Without a rate there are only frames.

    >>> Timeline(90, 30, "sampled", shown=[1, 31, 61, 90]).frames(["frame 1", "frame 3"])
    [31, 90]
    """

    length: int
    fps: float = 0.0
    wanted: str = "frames"
    """The `time_unit` setting."""
    times: Sequence[float] | None = None
    """The second at which each frame is shown, for a video whose rate varies."""
    shown: Sequence[int] = ()
    """The frames in the prompt, which are what numbers count under `sampled`."""

    @property
    def unit(self) -> Unit:
        """What the model is told, and what its bare numbers mean."""
        return "seconds" if self.wanted == "seconds" and self.fps else "frames"

    @property
    def ends(self) -> tuple[str, str]:
        """The first and the last moment, as the model is told them."""
        if (first := FIRST_SAMPLED.get(self.wanted)) is not None:
            return str(first), str(first + len(self.shown) - 1)
        return self.written(1), self.written(self.length)

    def written(self, frame: int) -> str:
        """A frame in the prompt's unit, with enough decimals to be read back as the same frame."""
        if (first := FIRST_SAMPLED.get(self.wanted)) is not None:
            return str(first + int(np.abs(np.subtract(self.shown, frame)).argmin()))
        if self.unit == "frames":
            return str(frame)
        if self.times is None:
            return f"{(frame - 1) / self.fps:.{2 if self.fps < 90 else 4}f}"
        gaps = np.diff(self.times[max(0, frame - 2) : frame + 1])
        return f"{self.times[frame - 1]:.{2 if gaps.min(initial=1) > 1 / 90 else 4}f}"

    def moments(self, frames: Iterable[float]) -> list[float]:
        """Frames, kept inside the video, as the numbers that a reply should give for them."""
        return [json.loads(self.written(min(max(int(frame), 1), self.length))) for frame in frames]

    def caption(self, frame: int) -> str:
        """A frame's heading. Frames that are named by their place have none."""
        if self.wanted in FIRST_SAMPLED:
            return ""
        return f"Frame {frame}" if self.unit == "frames" else f"At {self.written(frame)} s"

    def frames(self, values: list[Any], hint: str = "") -> list[int] | None:
        """The frames that some values name together, which may lie beyond the video. None if one names no moment.

        A unit written on any value holds for all. Otherwise `hint`, the words that they came under, gives it.
        """
        parsed = [_parsed(value) for value in values]
        numbers = [number for number, _ in parsed if number is not None]
        if not numbers or len(numbers) < len(values):
            return None
        if (next((unit for _, unit in parsed if unit), None) or self._implied(numbers, hint)) == "frames":
            return [self._numbered(round(number)) for number in numbers]
        if not self.fps:
            return None
        frames = [self._at(number) for number in numbers]
        return [self.length if frame == self.length + 1 else frame for frame in frames]  # the last frame's end

    def _numbered(self, number: int) -> int:
        """A number that is one off at either end is of a model that counts from the other of 0 and 1."""
        if (first := FIRST_SAMPLED.get(self.wanted)) is None:
            return number or 1
        place, count = number - first, len(self.shown)
        if number < 0 or place > count:
            return number if number < 0 else self.length + place - count
        return int(self.shown[min(max(place, 0), count - 1)])

    def _at(self, seconds: float) -> int:
        if self.times is None or seconds < 0:
            return round(seconds * self.fps) + 1
        if seconds >= self.times[-1]:
            return self.length + round((seconds - float(self.times[-1])) * self.fps)
        after = bisect_right(self.times, seconds)
        return after + int(self.times[after] - seconds < seconds - self.times[after - 1])

    def _implied(self, numbers: list[float], hint: str) -> Unit:
        if "frame" in hint:
            return "frames"
        if "sec" in hint or hint.endswith("_s"):
            return "seconds"
        timelike = "time" in hint or not all(number.is_integer() for number in numbers)
        return "seconds" if timelike and self.fps and max(numbers) <= self.length / self.fps + 0.5 else self.unit


def spans_in(text: str) -> list[list[str]]:
    """The two ends of each span that prose names.

    >>> spans_in("From frame 3 to 9, and between 2 s and 4 s.")
    [['frame 3', '9'], ['2 s', '4 s']]
    """
    return [[end for end in match if end] for match in _SPAN.findall(text)]


def _parsed(value: Any) -> tuple[float | None, Unit | None]:
    text = value.strip().lower() if isinstance(value, str) else ""
    if clock := _CLOCK.fullmatch(text):
        return float(clock[1] or 0) * 3600 + float(clock[2]) * 60 + float(clock[3]), "seconds"
    if match := _WITH_UNIT.fullmatch(text):
        return float(match[2]), "seconds" if match[3] else "frames" if (match[1] or "").startswith("f") else None
    return number_in(value), None
