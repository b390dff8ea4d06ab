"""Read what a reply claims about a video: which objects, where and when, or which span to look at next.

Models keep to a requested layout only loosely, so values are recognised by the names and shapes that they usually have.
Nothing is judged or converted to pixels here.
"""

import re
import unicodedata
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from scipy.spatial.distance import cdist

from sate_agents.svag.salvage import number_in, values_in
from sate_agents.svag.times import Timeline
from sate_gym.metrics.matching import best_assignment
from sate_gym.sate.replies import without_reasoning

MAX_REPLY_CHARACTERS = 2_000_000

_ID = re.compile(r"(?:(?:track|object|obj|instance|candidate|person|box)_?)?(?:id|number)|object|candidate|instance")
_LABEL = re.compile(r"label|name|description")
_SCORE = re.compile(r"(?:\w+_)?(?:score|confidence|conf|probability|prob|likelihood)")
_VERDICT = re.compile(r"acts|match(?:es)?|answer|(?:does|performs|is_doing)\w*")
_MOMENT = re.compile(r"frame(?:_?(?:id|idx|index|number|num|no))?|f|t|time(?:_?stamp)?(?:_\w+)?|seconds?|sec")
_START = re.compile(r"(?:(?:frame|time)_?)?(?:start|begin|first|from)(?:_?(?:frame|time|s|sec|seconds))?")
_END = re.compile(r"(?:(?:frame|time)_?)?(?:end|stop|last|to)(?:_?(?:frame|time|s|sec|seconds))?")
_BOXES = re.compile(r"(?:b|bounding_?)?box(?:es)?(?:_?2d)?|keyframes|spatial|trajectory|coordinates|positions?")
_WINDOWS = re.compile(
    r"(?:\w+_)?(?:window|span|interval|range|moment|period)s?(?:_\w+)?|temporal|segments?|when|frames|seconds"
    r"|times?(?:_?stamps?)?"
)
_OBJECTS = re.compile(r"tracks|objects|instances|candidates|results|detections|predictions")
_LOOK = re.compile(r"look(?:_?(?:at|closer))?|zoom(?:_?in)?|inspect")
_NAMED_OBJECT = re.compile(r"(?:track|object|obj|instance|candidate|person|id)[\s_#:]*(\d{1,6})", re.I)
_NAMED_BOXES = (
    ("xyxy", ("x1", "y1", "x2", "y2")),
    ("xyxy", ("xmin", "ymin", "xmax", "ymax")),
    ("xyxy", ("x_min", "y_min", "x_max", "y_max")),
    ("xyxy", ("left", "top", "right", "bottom")),
    *(("xywh", (*corner, *size)) for corner in ("xy", ("left", "top")) for size in ("wh", ("width", "height"))),
)
_TIME = r"(?<![\d.:])(?:frames?[\s_#]{0,3})?\d{1,8}(?::\d\d){0,2}(?:\.\d{1,9})?(?:\s?(?:seconds?|secs?|s)\b)?"
_PROSE_MOMENT = re.compile(rf"(?=frame|[\d.]{{1,12}}\s?s|\d{{1,3}}:\d\d)({_TIME})", re.I)
_PROSE_SPAN = re.compile(
    rf"between\s({_TIME})\sand\s({_TIME})|({_TIME})\s?(?:-|–|—|to|through|until|and\sends\s(?:at|in))\s?({_TIME})", re.I
)
_PROSE_LOOK = re.compile(r"(?:^\W*|\b(?:I|me|let's)\b[^.\n]{0,40}\b)(?:look|zoom|inspect)\b", re.I | re.M)
_PROSE_SCORE = re.compile(r"(?:^\W*?|\b(?:score|confidence|probability)\b\D{1,9})([01](?:\.\d{1,9})?)[\s.*]*$", re.I)
_PROSE_NOBODY = re.compile(r"\W*(?:no|none|nobody|nothing|there\s(?:is|are)\sno)\b(?!(?:\sone)?\s(?:else|other))", re.I)
_PROSE_ASIDE = re.compile(  # a span that describes the video, or in which the action is denied
    r"^\W*(?:the|this)\s(?:video|clip)\s(?:has|spans|lasts|runs|covers|consists|is\s\d)"
    r"|^(?:(?!\bbut\b)[^\d,])*(?:\b(?:not|never)|n't)\b(?!.{0,200}\bbut\b)",
    re.I,
)
_PROSE_YES = re.compile(r"\W*(?:answer\W*)?yes\b", re.I)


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
class Claim:
    """What a reply says about one object."""

    number: int | None = None
    score: float | None = None
    keyframes: list[Keyframe] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)


@dataclass(frozen=True)
class Reading:
    """A span to look at, or claims. No claims means that nothing does the action."""

    claims: tuple[Claim, ...] = ()
    look: Window | None = None


def read_grounding(reply: str, timeline: Timeline) -> Reading | None:
    """What a reply comes to, or None if it cannot be read. Of several whole answers, the last counts.

    >>> read_grounding("It jumps from 0.4 s to 1.2 s.", Timeline(50, fps=25)).claims[0].windows
    [Window(first=11, last=31, score=None)]
    """
    text = unicodedata.normalize("NFKC", without_reasoning(reply)[:MAX_REPLY_CHARACTERS]).strip()
    text = re.sub(r"\((\d+),\s?(\d+)\),\s?\((\d+),\s?(\d+)\)", r"[\1,\2,\3,\4]", text)  # Qwen2-VL's two corners
    whole, pieces, asides = None, _Gatherer(timeline), _Gatherer(timeline)
    place = _Place()
    for prose, value in values_in(text):
        place = _after_prose(prose, place, timeline)
        if _is_whole_answer(value) and place.frame is None:
            gatherer = _Gatherer(timeline)
            gatherer.walk(value, _Place())
            whole = gatherer.reading() or (Reading() if _says_nobody(value) else whole)
        elif isinstance(value, list) and _PROSE_LOOK.search(prose[-80:]):
            asides.walk(value, _Place(role="look"))
        else:
            loose = isinstance(value, list) and len(value) < 4 and not any(isinstance(v, list | dict) for v in value)
            (asides if loose else pieces).walk(value, place, listed=True)
    return whole or pieces.reading() or asides.reading() or _read_prose(text, timeline)


@dataclass(frozen=True)
class _Place:
    """What the surroundings of a value say about it."""

    owner: Hashable = None
    frame: int | None = None
    role: str = ""
    hint: str = ""


class _Gatherer:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._claims: dict[Hashable, Claim] = {}
        self._boxes_in: dict[tuple[Hashable, int], list[tuple[float, ...]]] = {}
        self._look: Window | None = None

    def reading(self) -> Reading | None:
        for owner in dict.fromkeys(owner for (owner, _), boxes in self._boxes_in.items() if len(boxes) > 1):
            others = takewhile(self._claims.__contains__, ((owner, place) for place in count(1)))
            _untangle([self._claims[key] for key in (owner, *others)])
        claims = [claim for claim in self._claims.values() if claim != Claim(claim.number)]
        common = self._claims.get(None)
        if common and common.windows and not common.keyframes and any(claim.keyframes for claim in claims):
            claims = [replace(c, windows=c.windows or common.windows) for c in claims if c is not common]
        if self._look and not any(claim.keyframes for claim in claims):
            return Reading(look=self._look)
        return Reading(tuple(claims)) if claims else None

    def walk(self, value: Any, place: _Place, listed: bool = False) -> None:
        if isinstance(value, dict):
            self._mapping({re.sub(r"[\s-]+", "_", key.strip().lower()): v for key, v in value.items()}, place, listed)
        elif isinstance(value, list):
            self._sequence(value, place)
        elif isinstance(value, str) and place.role == "box":
            self._row(re.findall(r"-?[\d.]+", value), place)
        elif isinstance(value, str) and place.role in ("window", "look"):
            for span in _spans_in(value):
                self._row(span, place)

    def _mapping(self, fields: dict[str, Any], place: _Place, listed: bool) -> None:
        plain = {key: value for key, value in fields.items() if not isinstance(value, list | dict | None)}
        moment, start, end, score = (_key(pattern, plain) for pattern in (_MOMENT, _START, _END, _SCORE))
        place = replace(place, hint=str(plain.get("unit") or plain.get("units") or place.hint).lower())
        if _LOOK.fullmatch(str(plain.get("action", "")).lower()):
            place = replace(place, role="look")
        if moment and (frames := self._timeline.frames([plain[moment]], place.hint + moment)):
            place = replace(place, frame=frames[0])
        place = replace(place, owner=self._owner(fields, plain, place, listed))
        if start and end:
            role = "look" if place.role == "look" else "window"
            self._row([plain[start], plain[end], plain.get(score)], replace(place, role=role, hint=place.hint + start))
        if place.role != "window":
            verdict = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}.get(
                str(plain.get(_key(_VERDICT, plain))).lower()
            )
            given = _share(plain.get(score))
            if (own := verdict if given is None or verdict == 0 else given) is not None:
                self._claim(place.owner).score = own
        for order, names in _NAMED_BOXES:
            if all(name in plain for name in names):
                self._box([plain[name] for name in names], place, order)
        frames, boxes = fields.get("frames"), fields.get(_key(_BOXES, fields))
        if _is_flat(frames) and isinstance(boxes, list) and len(frames) == len(boxes):  # two lists side by side
            fields = {**fields, "frames": None, _key(_BOXES, fields): list(map(list, zip(frames, boxes, strict=True)))}
        for key, value in fields.items():
            self._field(key, value, place)

    def _owner(self, fields: dict[str, Any], plain: dict[str, Any], place: _Place, listed: bool) -> Hashable:
        if place.role in ("box", "window") and place.owner is not None:
            return place.owner
        if name := _key(_ID, plain):
            digits = re.fullmatch(r"\D*(\d{1,6})(?:\.0)?\D*", str(plain[name]))
            return int(digits[1]) if digits else str(plain[name])
        if place.owner is not None:
            return place.owner
        if place.frame is not None:
            return str(plain[name]) if (name := _key(_LABEL, plain)) else None
        return object() if listed and (_key(_BOXES, fields) or _key(_WINDOWS, fields)) else None

    def _field(self, key: str, value: Any, place: _Place) -> None:
        if _LOOK.fullmatch(key):
            self.walk(value, replace(place, role="look"))
        elif _BOXES.fullmatch(key):
            self.walk(value, replace(place, role="box"))
        elif _WINDOWS.fullmatch(key):
            if key != "frames" or not _is_flat(value) or len(value) == 2:
                role = "look" if place.role == "look" else "frames" if key == "frames" else "window"
                # "time window" is said of frames too, whereas "time" and "timestamps" are not
                hint = key.replace("time_", "") if re.search("window|span|interval|range", key) else key
                self.walk(value, replace(place, role=role, hint=place.hint + hint))
        elif _OBJECTS.fullmatch(key):
            self.walk(value, replace(place, role="objects"))
        elif named := _NAMED_OBJECT.fullmatch(f"id{key}" if place.role == "objects" and key.isdigit() else key):
            if _share(value) is not None:
                self._claim(int(named[1])).score = _share(value)
            self.walk(value, replace(place, owner=int(named[1]), role=""))
        elif frames := self._timeline.frames([key]):
            if key.isdigit() and place.frame is None and place.role != "box" and _holds_times(value):
                self.walk(value, replace(place, owner=int(key), role=""))
            else:
                self.walk(value, replace(place, frame=frames[0], role=""))
        elif isinstance(value, dict) or (isinstance(value, list) and not _is_flat(value)):
            self.walk(value, replace(place, role=""))

    def _sequence(self, items: list[Any], place: _Place) -> None:
        if _is_flat(items):
            if not self._row(items, place):
                for item in items:
                    self.walk(item, place)
        elif len(items) == 2 and _is_flat(items[1]) and (frames := self._timeline.frames(items[:1])):
            self._box(items[1], replace(place, frame=frames[0]))
        elif place.frame is not None and len(items) == 2 and all(_is_flat(item) and len(item) == 2 for item in items):
            self._box([*items[0], *items[1]], place)
        else:
            for item in items:
                self.walk(item, place, listed=True)

    def _row(self, items: list[Any], place: _Place) -> bool:
        """Take a plain list as a box, a frame and its box, or a window. False if it is none of them."""
        if len(items) in (2, 3) and place.role != "box" and (ends := self._timeline.frames(items[:2], place.hint)):
            window = Window(min(ends), max(ends), _share(items[2]) if items[2:] else None)
            if place.role == "look":
                self._look = window
            else:
                self._claim(place.owner).windows.append(window)
            return True
        if len(items) in (5, 6) and place.frame is None and (frames := self._timeline.frames(items[:1])):
            return self._box(items[1:5], replace(place, frame=frames[0]))
        return len(items) in (4, 5) and self._box(items[:4], place)

    def _box(self, items: list[Any], place: _Place, order: str | None = None) -> bool:
        box = tuple(number for item in items if (number := number_in(item)) is not None)
        if place.frame is None or not len(box) == len(items) == 4:
            return False
        others = self._boxes_in.setdefault((place.owner, place.frame), [])
        if any(box) and box not in others[:100]:  # models write zeros for "not in this frame"
            owner = (place.owner, len(others)) if others else place.owner  # a second box is a second object
            self._claim(owner).keyframes.append(Keyframe(place.frame, box, order))
            others.append(box)
        return True

    def _claim(self, owner: Hashable) -> Claim:
        return self._claims.setdefault(owner, Claim(owner if isinstance(owner, int) else None))


def _untangle(claims: list[Claim]) -> None:
    """Objects that the reply does not tell apart come in any order, so each takes the box nearest to its last one."""
    by_frame: dict[int, list[Keyframe]] = {}
    for claim in claims:
        for keyframe in claim.keyframes:
            by_frame.setdefault(keyframe.frame, []).append(keyframe)
        claim.keyframes = []
    for _, keyframes in sorted(by_frame.items()):
        begun = [claim for claim in claims if claim.keyframes]
        last, new = (
            np.reshape([k.box for k in some], (-1, 4)) for some in ([c.keyframes[-1] for c in begun], keyframes)
        )
        rows, columns = best_assignment(-cdist(last.clip(-1e9, 1e9), new.clip(-1e9, 1e9)))
        taken = dict(zip(columns.tolist(), (begun[row] for row in rows), strict=True))
        spare = iter(claims[len(begun) :])
        for place, keyframe in enumerate(keyframes):
            (taken.get(place) or next(spare)).keyframes.append(keyframe)


def _key(pattern: re.Pattern[str], fields: dict[str, Any]) -> str:
    return next((key for key in fields if pattern.fullmatch(key)), "")


def _is_flat(value: Any) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and not any(isinstance(item, list | dict) for item in value)


def _holds_times(value: Any) -> bool:
    """Whether a value under a bare number describes an object with that id, rather than a frame with that number."""
    if isinstance(value, dict):
        return any(_key(pattern, value) for pattern in (_WINDOWS, _START, _SCORE)) and not _key(_BOXES, value)
    rows = [value] if _is_flat(value) else value
    return isinstance(rows, list) and all(_is_flat(row) and len(row) in (2, 3) for row in rows)


def _share(value: Any) -> float | None:
    """A score from 0 to 1. One above 1 is a percentage."""
    percent = isinstance(value, str) and value.strip().endswith("%")
    number = number_in(value.strip()[:-1] if percent else value)
    return None if number is None else min(1.0, max(0.0, number / 100 if percent or number > 1 else number))


def _is_whole_answer(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(item, dict) for item in value)
    keys = [key.strip().lower() for key in value] if isinstance(value, dict) else []
    whole = any(pattern.fullmatch(key) for key in keys for pattern in (_OBJECTS, _LOOK, _WINDOWS))
    return whole and not any(pattern.fullmatch(key) for key in keys for pattern in (_ID, _MOMENT, _BOXES))


def _says_nobody(value: Any) -> bool:
    """Whether the list that would hold the objects or the windows is there, and empty."""
    if isinstance(value, list):
        return all(map(_says_nobody, value))
    lists = [v for key, v in value.items() if _OBJECTS.fullmatch(key.lower()) or _WINDOWS.fullmatch(key.lower())]
    return bool(lists) and all(
        not v or (isinstance(v, list) and all(isinstance(item, dict) and _says_nobody(item) for item in v))
        for v in lists
    )


def _after_prose(prose: str, place: _Place, timeline: Timeline) -> _Place:
    """Headings such as "Object 2" and "Frame 14:" hold for the values after them. A moment in a sentence does not."""
    if objects := _NAMED_OBJECT.findall(prose[-400:]):
        place = replace(place, owner=int(objects[-1]))
    last_line = re.sub(r"```\w*|<[^<>]{1,20}>", "", prose[-400:]).rstrip().rpartition("\n")[2]
    moments = _PROSE_MOMENT.findall(last_line)
    if len(moments) == 1 and not _PROSE_SPAN.search(last_line):
        return replace(place, frame=next(iter(timeline.frames(moments) or ()), None))
    return replace(place, frame=None) if re.search(r"\w{4}", _NAMED_OBJECT.sub("", last_line)) else place


def _spans_in(text: str) -> list[list[str]]:
    return [[end for end in match if end] for match in _PROSE_SPAN.findall(text)]


def _read_prose(text: str, timeline: Timeline) -> Reading | None:
    gatherer, owner = _Gatherer(timeline), None
    for sentence in re.split(r"\n|(?<=[.;!])\s", text.partition("{")[0]):
        owner = int(named[1]) if (named := _NAMED_OBJECT.search(sentence)) else owner
        if _PROSE_NOBODY.match(sentence) or _PROSE_ASIDE.search(sentence):
            continue
        role = "look" if _PROSE_LOOK.search(sentence) else "window"
        if score := _PROSE_SCORE.search(sentence):
            gatherer.walk({"score": score[1]}, _Place(owner))
        gatherer.walk(_NAMED_OBJECT.sub("", sentence), _Place(owner, role=role))
    reading = gatherer.reading()
    if _PROSE_NOBODY.match(text) and not (reading and (reading.look or any(c.windows for c in reading.claims))):
        return Reading()
    return reading or (Reading((Claim(score=1.0),)) if _PROSE_YES.match(text) else None)
