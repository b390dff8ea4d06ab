"""Find each object's boxes, windows and score in lists and mappings, by the names and shapes that they usually have."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from scipy.spatial.distance import cdist

from sate_agents.svag.replies.loose_json import number_in
from sate_agents.svag.replies.times import Timeline, spans_in
from sate_gym.metrics.matching import best_assignment

MAX_UNNAMED_OBJECTS = 1000
"""The most boxes in one frame that are taken for separate objects when no id tells them apart."""
MAX_SHARED_WINDOWS = 20
"""The most windows that stand beside the objects and are given to each of them."""
MAX_NAME = 64
"""Anything longer is no name, and is not worth a pattern's time."""

# The names that models give to the parts of an answer, as `plain_name` writes them.
ID = re.compile(r"(?:(?:track|object|obj|instance|candidate|person|box)_?)?(?:id|number)|object|candidate|instance")
LABEL = re.compile(r"label|name|description")
SCORE = re.compile(r"(?:\w+_)?(?:score|confidence|conf|probability|prob|likelihood)")
VERDICT = re.compile(r"acts|match(?:es)?|answer|(?:does|performs|is_doing)\w*")
MOMENT = re.compile(r"frame(?:_?(?:id|idx|index|number|num|no))?|f|t|time(?:_?stamp)?(?:_\w+)?|seconds?|sec")
START = re.compile(r"(?:(?:frame|time)_?)?(?:start|begin|first|from)(?:_?(?:frame|time|s|sec|seconds))?")
END = re.compile(r"(?:(?:frame|time)_?)?(?:end|stop|last|to)(?:_?(?:frame|time|s|sec|seconds))?")
BOXES = re.compile(r"(?:b|bounding_?)?box(?:es)?(?:_?2d)?|keyframes|spatial|trajectory|coordinates|positions?")
WINDOWS = re.compile(
    r"(?:\w+_)?(?:window|span|interval|range|moment|period)s?(?:_\w+)?|temporal|segments?|when|frames|seconds"
    r"|times?(?:_?stamps?)?"
)
OBJECTS = re.compile(r"tracks|objects|instances|candidates|results|detections|predictions")
LOOK = re.compile(r"look(?:_?(?:at|closer))?|zoom(?:_?in)?|inspect")
NAMED_OBJECT = re.compile(r"(?:track|object|obj|instance|candidate|person|id)[\s_#:]*(\d{1,6})", re.I)
NAMED_BOXES = (
    ("xyxy", ("x1", "y1", "x2", "y2")),
    ("xyxy", ("xmin", "ymin", "xmax", "ymax")),
    ("xyxy", ("x_min", "y_min", "x_max", "y_max")),
    ("xyxy", ("left", "top", "right", "bottom")),
    *(("xywh", (*corner, *size)) for corner in ("xy", ("left", "top")) for size in ("wh", ("width", "height"))),
)
_SIDES = re.compile("|".join(side for _, sides in NAMED_BOXES for side in sides))
_VERDICTS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


class Keyframe(NamedTuple):
    frame: int
    box: tuple[float, ...]
    order: str | None = None
    """`xyxy` or `xywh`, if the reply named the coordinates."""


class Window(NamedTuple):
    first: int
    last: int
    score: float | None = None


@dataclass
class Entry:
    """What a reply says about one object."""

    number: int | None = None
    score: float | None = None
    keyframes: list[Keyframe] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)


@dataclass(frozen=True)
class Reading:
    """A span to look at, or an entry for each object. No entries means that nothing does the action."""

    entries: tuple[Entry, ...] = ()
    look: Window | None = None
    extent: tuple[int, int] | None = None
    """The width and height of the picture that the boxes are in pixels of, if the reply states them."""


@dataclass(frozen=True)
class Place:
    """What the surroundings of a value say about it."""

    owner: Hashable = None
    frame: int | None = None
    role: str = ""
    """What the name above it calls it: `objects`, `frames`, `box`, `window` or `look`."""
    hint: str = ""
    """The words above it, which may give the unit of its times."""
    span: Window | None = None
    """The frames that a heading names, over which the box under it holds."""


class Collector:
    """Walks through values, and collects an entry for each object. A box without a frame lasts for its span."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._frameless: dict[Hashable, Keyframe] = {}
        self._extent: tuple[int, int] | None = None
        self._entries: dict[Hashable, Entry] = {}
        self._boxes_in: dict[tuple[Hashable, int], list[tuple[float, ...]]] = {}
        self._look: Window | None = None

    def reading(self) -> Reading | None:
        """What the values so far come to, or None if they said nothing."""
        for owner in dict.fromkeys(owner for (owner, _), boxes in self._boxes_in.items() if len(boxes) > 1):
            others = takewhile(self._entries.__contains__, ((owner, place) for place in count(1)))
            _untangle([self._entries[key] for key in (owner, *others)])
        for owner, keyframe in self._frameless.items():
            if (entry := self._entry(owner)).windows and not entry.keyframes:
                entry.keyframes.append(keyframe._replace(frame=entry.windows[0].first))
        entries = [entry for entry in self._entries.values() if entry != Entry(entry.number)]
        common = self._entries.get(None)
        if common and common.windows and not common.keyframes and any(entry.keyframes for entry in entries):
            shared = common.windows[:MAX_SHARED_WINDOWS]
            entries = [replace(c, windows=c.windows or shared) for c in entries if c is not common]
        if self._look and not any(entry.keyframes for entry in entries):
            return Reading(look=self._look)
        return Reading(tuple(entries), extent=self._extent) if entries else None

    def walk(self, value: Any, place: Place, listed: bool = False) -> None:
        if isinstance(value, dict):
            self._mapping({plain_name(key): v for key, v in value.items()}, place, listed)
        elif isinstance(value, list):
            self._sequence(value, place)
        elif isinstance(value, str) and place.role == "box":
            self._row(re.findall(r"-?[\d.]+", value), place)
        elif isinstance(value, str) and place.role in ("window", "look"):
            for span in spans_in(value):
                self._row(span, place)

    def _mapping(self, fields: dict[str, Any], place: Place, listed: bool) -> None:
        plain = {key: value for key, value in fields.items() if not isinstance(value, list | dict | None)}
        moment, start, end, score = (_first_named(pattern, plain) for pattern in (MOMENT, START, END, SCORE))
        place = replace(place, hint=str(plain.get("unit") or plain.get("units") or place.hint)[-MAX_NAME:].lower())
        if LOOK.fullmatch(str(plain.get("action", "")).lower()):
            place = replace(place, role="look")
        if moment and (frames := self._timeline.frames([plain[moment]], place.hint + moment)):
            place = replace(place, frame=frames[0])
        place = replace(place, owner=self._owner(fields, plain, place, listed))
        if start and end:
            role = "look" if place.role == "look" else "window"
            self._row([plain[start], plain[end], plain.get(score)], replace(place, role=role, hint=place.hint + start))
        if place.role != "window":
            verdict = _VERDICTS.get(str(plain.get(_first_named(VERDICT, plain))).lower())
            given = _share(plain.get(score))
            if (own := verdict if given is None or verdict == 0 else given) is not None:
                self._entry(place.owner).score = own
        for order, sides in NAMED_BOXES:
            if all(side in plain for side in sides):
                self._box([plain[side] for side in sides], place, order)
        boxes_name = _first_named(BOXES, fields)
        frames, boxes = fields.get("frames"), fields.get(boxes_name)
        if is_flat(frames) and isinstance(boxes, list) and len(frames) == len(boxes):  # two lists side by side
            fields = {**fields, "frames": None, boxes_name: list(map(list, zip(frames, boxes, strict=True)))}
        for key, value in fields.items():
            self._field(key, value, place)

    def _owner(self, fields: dict[str, Any], plain: dict[str, Any], place: Place, listed: bool) -> Hashable:
        """Which object a mapping is about: by its id, its surroundings, its label, or its place in a list."""
        if place.role in ("box", "window") and place.owner is not None:
            return place.owner
        if name := _first_named(ID, plain):
            digits = re.fullmatch(r"\D*(\d{1,6})(?:\.0)?\D*", str(plain[name]))
            return int(digits[1]) if digits else str(plain[name])
        if place.owner is not None:
            return place.owner
        if place.frame is not None:
            return str(plain[name]) if (name := _first_named(LABEL, plain)) else None
        return object() if listed and (_first_named(BOXES, fields) or _first_named(WINDOWS, fields)) else None

    def _field(self, key: str, value: Any, place: Place) -> None:
        if key == "scaled_size" and is_flat(value) and len(value) == 2:
            width, height = (round(number_in(side) or 0) for side in value)
            self._extent = (width, height) if min(width, height) > 0 else None
        elif LOOK.fullmatch(key):
            self.walk(value, replace(place, role="look"))
        elif BOXES.fullmatch(key):
            self.walk(value, replace(place, role="box"))
        elif WINDOWS.fullmatch(key):
            if key != "frames" or not is_flat(value) or len(value) == 2:
                role = "look" if place.role == "look" else "frames" if key == "frames" else "window"
                # "time window" is said of frames too, whereas "time" and "timestamps" are not
                hint = key.replace("time_", "") if re.search("window|span|interval|range", key) else key
                self.walk(value, replace(place, role=role, hint=place.hint + hint))
        elif OBJECTS.fullmatch(key):
            self.walk(value, replace(place, role="objects"))
        elif named := NAMED_OBJECT.fullmatch(f"id{key}" if place.role == "objects" and key.isdigit() else key):
            if _share(value) is not None:
                self._entry(int(named[1])).score = _share(value)
            self.walk(value, replace(place, owner=int(named[1]), role=""))
        elif frames := self._timeline.frames([key]):
            if key.isdigit() and place.frame is None and place.role != "box" and _holds_times(value):
                self.walk(value, replace(place, owner=int(key), role=""))
            else:
                self.walk(value, replace(place, frame=frames[0], role=""))
        elif isinstance(value, dict) or (isinstance(value, list) and not is_flat(value)):
            self.walk(value, replace(place, role=""))

    def _sequence(self, items: list[Any], place: Place) -> None:
        if is_flat(items):
            if not self._row(items, place):
                for item in items:
                    self.walk(item, place)
        elif len(items) == 2 and is_flat(items[1]) and (frames := self._timeline.frames(items[:1])):
            self._box(items[1], replace(place, frame=frames[0]))
        elif place.frame is not None and len(items) == 2 and all(is_flat(item) and len(item) == 2 for item in items):
            self._box([*items[0], *items[1]], place)
        else:
            for item in items:
                self.walk(item, place, listed=True)

    def _row(self, items: list[Any], place: Place) -> bool:
        """Take a plain list as a box, a frame and its box, or a window. False if it is none of them."""
        if len(items) in (2, 3) and place.role != "box" and (ends := self._timeline.frames(items[:2], place.hint)):
            window = Window(min(ends), max(ends), _share(items[2]) if items[2:] else None)
            if place.role == "look":
                self._look = window
            else:
                self._entry(place.owner).windows.append(window)
            return True
        if len(items) in (5, 6) and place.frame is None and (frames := self._timeline.frames(items[:1])):
            return self._box(items[1:5], replace(place, frame=frames[0]))
        return len(items) in (4, 5) and self._box(items[:4], place)

    def _box(self, items: list[Any], place: Place, order: str | None = None) -> bool:
        box = tuple(number for item in items if (number := number_in(item)) is not None)
        if not len(box) == len(items) == 4:
            return False
        if place.frame is None:
            if not any(box):
                return False
            if place.span is not None:
                self._entry(place.owner).windows.append(place.span)
                return self._box(items, replace(place, frame=place.span.first), order)
            if place.role == "box" or order:
                self._frameless.setdefault(place.owner, Keyframe(0, box, order))
            return False
        others = self._boxes_in.setdefault((place.owner, place.frame), [])
        # Models write zeros for "not in this frame".
        if any(box) and box not in others[:100] and len(others) < MAX_UNNAMED_OBJECTS:
            owner = (place.owner, len(others)) if others else place.owner  # a second box is a second object
            self._entry(owner).keyframes.append(Keyframe(place.frame, box, order))
            others.append(box)
        return True

    def _entry(self, owner: Hashable) -> Entry:
        return self._entries.setdefault(owner, Entry(owner if isinstance(owner, int) else None))


def _untangle(entries: list[Entry]) -> None:
    """Objects that the reply does not tell apart come in any order, so each takes the box nearest to its last one."""
    by_frame: dict[int, list[Keyframe]] = {}
    for entry in entries:
        for keyframe in entry.keyframes:
            by_frame.setdefault(keyframe.frame, []).append(keyframe)
        entry.keyframes = []
    last = np.empty((0, 4))
    for _, keyframes in sorted(by_frame.items()):
        new = np.clip([keyframe.box for keyframe in keyframes], -1e9, 1e9)
        rows, columns = best_assignment(-cdist(last, new))
        taken, spare = dict(zip(columns.tolist(), rows.tolist(), strict=True)), count(len(last))
        last = np.concatenate([last, np.empty((len(new) - len(taken), 4))])
        for place, keyframe in enumerate(keyframes):
            row = taken[place] if place in taken else next(spare)
            entries[row].keyframes.append(keyframe)
            last[row] = new[place]


def is_flat(value: Any) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and not any(isinstance(item, list | dict) for item in value)


def _holds_times(value: Any) -> bool:
    """Whether a value under a bare number describes an object with that id, rather than a frame with that number."""
    if isinstance(value, dict):
        return any(_is_named(key[:MAX_NAME], WINDOWS, START, SCORE) for key in value) and not _first_named(BOXES, value)
    rows = [value] if is_flat(value) else value
    return isinstance(rows, list) and all(is_flat(row) and len(row) in (2, 3) for row in rows)


def _share(value: Any) -> float | None:
    """A score from 0 to 1. One above 1 is a percentage."""
    percent = isinstance(value, str) and value.strip().endswith("%")
    number = number_in(value.strip()[:-1] if percent else value)
    return None if number is None else min(1.0, max(0.0, number / 100 if percent or number > 1 else number))


def is_whole_answer(value: Any) -> bool:
    """Whether a value is an answer by itself, rather than a piece of one."""
    if isinstance(value, list):
        return all(isinstance(item, dict) for item in value)
    keys = [key.strip()[:MAX_NAME].lower() for key in value] if isinstance(value, dict) else []
    whole = any(_is_named(key, OBJECTS, LOOK, WINDOWS) for key in keys)
    return whole and not any(_is_named(key, ID, MOMENT, BOXES) for key in keys)


def says_nobody(value: Any) -> bool:
    """Whether the list that would hold the objects or the windows is there, and empty."""
    if isinstance(value, list):
        return all(map(says_nobody, value))
    lists = [v for key, v in value.items() if _is_named(key[:MAX_NAME].lower(), OBJECTS, WINDOWS)]
    return bool(lists) and all(
        not v or (isinstance(v, list) and all(isinstance(item, dict) and says_nobody(item) for item in v))
        for v in lists
    )


def plain_name(name: str) -> str:
    """A name as the patterns expect it.

    >>> plain_name(" Start Frame")
    'start_frame'
    """
    return re.sub(r"[\s-]+", "_", name.strip()[:MAX_NAME].lower())


def is_field(name: str) -> bool:
    """Whether a plain name is that of a part of an object's entry."""
    return _is_named(name, ID, SCORE, MOMENT, START, END, BOXES, WINDOWS, _SIDES)


def _is_named(name: str, *patterns: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(name) for pattern in patterns)


def _first_named(pattern: re.Pattern[str], names: Iterable[str]) -> str:
    """The first of the names that fits, or an empty one."""
    return next((name for name in names if pattern.fullmatch(name[:MAX_NAME])), "")
