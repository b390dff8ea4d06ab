"""What a benchmark contributes to a report: figures, charts, episodes and their pictures."""

import base64
import io
import os
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from PIL import Image

from sate_gym.core.errors import SateGymError, SateGymWarning
from sate_gym.core.images import Pixels, Size
from sate_gym.metrics.intervals import Interval
from sate_gym.runs.figures import figure, span
from sate_gym.runs.records import Decision
from sate_gym.runs.redaction import redacted

_LONGEST_DETAILS = 4000
_OTHER_TEXTS = ("earlier_replies", "other_replies", "reader_reply")
"""The details that a model wrote, which are shown word for word."""

JPEG_QUALITY = 72
_WIDTHS = ((200, 1280), (400, 640), (1200, 480))
"""Up to so many pictures, so wide. Beyond that, `_NARROWEST`."""
_NARROWEST = 384
_MAX_THREADS = 8
BLIND = "The run was blind: no picture was sent."
Loader = Callable[[int], Pixels]
"""Makes a picture that is at most so many pixels wide."""


class Measure(NamedTuple):
    """A figure in a report.

    Args:
        label: Its name.
        value: The figure itself.
        interval: Its 95% interval, if it has one.
        spec: A format such as `.2f`, or `%` for a fraction that is shown as a percentage.
        top: Where its axis ends, if it is drawn as a bar.
        bottom: Where that axis starts.

    >>> accuracy = Measure("Accuracy", 0.5, (0.25, 0.75), "%")
    >>> accuracy.text, accuracy.unit, accuracy.spread
    ('50.0', '%', '25.0–75.0')
    """

    label: str
    value: float | None
    interval: Interval | None
    spec: str
    top: float = 1.0
    bottom: float = 0.0

    @property
    def text(self) -> str:
        """The figure in its format."""
        return figure(self.value, self.spec)

    @property
    def unit(self) -> str:
        """What stands after the figure."""
        return "%" * (self.spec == "%")

    @property
    def spread(self) -> str:
        """The interval in the same format, or nothing."""
        return span(self.interval, self.spec) if self.interval else ""

    def stretch(self, start: float, end: float) -> str:
        """The style that places a bar between two values on the axis."""
        length = (self.top - self.bottom) or 1.0
        left, right = sorted(100 * min(1.0, max(0.0, (value - self.bottom) / length)) for value in (start, end))
        return f"left: {left:.2f}%; width: {right - left:.2f}%"


class Bars(NamedTuple):
    """One row of a chart.

    Args:
        group: The row's name, such as a task.
        episodes: How many episodes it stands for.
        measures: A bar for each column.
    """

    group: str
    episodes: int
    measures: list[Measure]


class Chart(NamedTuple):
    """A section of a report, with figures of its own above a table of bars.

    Args:
        title: The section's heading.
        row_name: The heading of the first column.
        rows: The bars.
        facts: Figures that stand above them.
        note: A sentence on how to read it.
    """

    title: str
    row_name: str
    rows: list[Bars]
    facts: Sequence[Measure] = ()
    note: str = ""


class Ending(NamedTuple):
    """One way in which an episode can turn out.

    Args:
        label: Its name on the page.
        tone: `good`, `bad`, `warn`, or nothing.
        part_of: The key of a wider ending, whose count and filter take in this one.
    """

    label: str
    tone: str = ""
    part_of: str = ""


@dataclass
class Content:
    """Everything in a report that depends on the benchmark.

    Attributes:
        group_name: What episodes are grouped by, such as `Task`.
        resampled: What the intervals treat as independent, such as `scenes`.
        outcomes: The ways in which an episode can end, by key.
        headline: The figures that stand first, in large type.
        further: Figures that stand under them.
        chart: A row for each group. Choosing one filters the episodes.
        sections: Further charts.
        episodes: JSON values for the page's script. Each has `index` (as text), `group`, `title`, `outcome` (a key of
            `outcomes`) and `turns`, and may have `scene`, `pictures`, and a `sign` that stands for it in the list.
        one_turn: Whether every episode has one turn by design, so that steps are not worth showing.
        remark: What the report has had to do without.
        sent: What the policy was sent, where that is not simply each turn's observation.
        picture_size: The size at which the policy got its pictures. The page says if its own are smaller.
    """

    group_name: str
    resampled: str
    outcomes: dict[str, Ending]
    headline: list[Measure] = field(default_factory=list)
    further: list[Measure] = field(default_factory=list)
    chart: list[Bars] = field(default_factory=list)
    sections: list[Chart] = field(default_factory=list)
    episodes: list[dict[str, Any]] = field(default_factory=list)
    one_turn: bool = False
    remark: str = ""
    sent: str = ""
    picture_size: Size | None = None


def said(turn: Decision) -> dict[str, Any]:
    """The reply exactly as it came. Reasoning that is part of it is marked in place rather than stored twice."""
    shown: dict[str, Any] = {} if turn.status == "ok" else {"status": turn.status.replace("_", " ")}
    if turn.reasoning and turn.reasoning in (turn.reply or ""):
        shown["reply"] = (turn.reply or "").partition(turn.reasoning)
    else:
        shown |= {"reply": None if turn.reply is None else [turn.reply], "reasoning": turn.reasoning or None}
    details = dict(turn.details)
    if details.pop("forced", None):
        shown["forced"] = True
    details.pop("signature", None)  # a provider's opaque token
    chances = turn.probabilities
    if chances is not None and all(isinstance(chance, int | float) for chance in chances.values()):
        shown["probabilities"] = {letter: round(chance, 3) for letter, chance in details.pop("probabilities").items()}
    if details:
        spoken = {name: details.pop(name) for name in _OTHER_TEXTS if name in details}
        text = msgspec.json.encode(spoken | redacted(details)).decode()
        shown["details"] = text if len(text) <= _LONGEST_DETAILS else f"{text[:_LONGEST_DETAILS]}… (see episodes.jsonl)"
    return {name: value for name, value in shown.items() if value is not None}


class Album:
    """A page's pictures. Each is stored once, however many episodes show it, and made while the page is written."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._loaders: list[Loader] = []

    def __len__(self) -> int:
        return len(self._loaders)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._numbers

    def number(self, key: Hashable) -> int:
        """The number of a picture that has been added."""
        return self._numbers[key]

    def add(self, key: Hashable, load: Loader) -> int:
        """The picture's number in the page."""
        if key not in self._numbers:
            self._numbers[key] = len(self._loaders)
            self._loaders.append(load)
        return self._numbers[key]

    def _width(self, width: int | None) -> int:
        return width or next((side for most, side in _WIDTHS if len(self) <= most), _NARROWEST)

    def stored_text(self, sent: Size | None, width: int | None = None) -> str:
        """How the page's pictures compare with those that the policy got, which were of the size `sent`."""
        if not self:
            return ""
        if sent is None:
            return f"Pictures are stored here at most {self._width(width)} pixels wide."
        stored, size = scaled(sent, self._width(width)), "{}×{}".format
        if stored == sent:
            return f"Pictures were sent at {size(*sent)}, and are stored here at that size, as JPEG."
        cure = f"--picture-width {sent[0]} keeps their size"
        return f"Pictures were sent at {size(*sent)}, but are stored here at {size(*stored)}: {cure}."

    def pictures(self, width: int | None = None) -> Iterator[str]:
        """Each picture as a JPEG in base 64, in order of number. One that could not be made is empty."""
        side = self._width(width)
        failures: list[SateGymError] = []

        def encode(load: Loader) -> str:
            content = io.BytesIO()
            try:
                Image.fromarray(load(side)).save(content, "JPEG", quality=JPEG_QUALITY, optimize=True)
            except SateGymError as error:
                failures.append(error)
            return base64.b64encode(content.getvalue()).decode()

        # Decoding and resizing let go of the interpreter's lock, so threads make use of every core.
        pool = ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1))
        try:
            yield from pool.map(encode, self._loaders)
        finally:
            pool.shutdown(cancel_futures=True)
        if failures:
            message = (
                f"{len(failures):,} of {len(self):,} pictures are missing from the report. The first: {failures[0]}"
            )
            warnings.warn(message, SateGymWarning, stacklevel=2)


def scaled(size: tuple[int, int], width: int) -> tuple[int, int]:
    """A size of the same shape that is at most so wide. Nothing is enlarged."""
    return size if size[0] <= width else (width, max(1, round(size[1] * width / size[0])))
