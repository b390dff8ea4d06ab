"""Find claims in lists and mappings, by the names and shapes that their parts usually have."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Any, TypeGuard

import numpy as np
from scipy.spatial.distance import cdist

from sate_agents.svag import field_names as names
from sate_agents.svag.claims import Claim, Keyframe, Reading, Window
from sate_agents.svag.field_names import MAX_NAME, first_named, plain_name
from sate_agents.svag.salvage import number_in
from sate_agents.svag.times import Timeline, spans_in
from sate_gym.metrics.matching import best_assignment

MAX_UNNAMED_OBJECTS = 1000
"""The most boxes in one frame that are taken for separate objects when no id tells them apart."""
MAX_SHARED_WINDOWS = 20
"""The most windows that stand beside the objects and are given to each of them."""


@dataclass(frozen=True)
class Place:
    """What the surroundings of a value say about it."""

    owner: Hashable = None
    frame: int | None = None
    role: str = ""
    hint: str = ""
    span: Window | None = None
    """The frames that a heading names, over which the box under it holds."""


class Gatherer:
    """Walks through values, and collects what they claim. A box without a frame lasts for its span."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._frameless: dict[Hashable, Keyframe] = {}
        self._extent: tuple[int, int] | None = None
        self._claims: dict[Hashable, Claim] = {}
        self._boxes_in: dict[tuple[Hashable, int], list[tuple[float, ...]]] = {}
        self._look: Window | None = None

    def reading(self) -> Reading | None:
        for owner in dict.fromkeys(owner for (owner, _), boxes in self._boxes_in.items() if len(boxes) > 1):
            others = takewhile(self._claims.__contains__, ((owner, place) for place in count(1)))
            _untangle([self._claims[key] for key in (owner, *others)])
        for owner, keyframe in self._frameless.items():
            if (claim := self._claim(owner)).windows and not claim.keyframes:
                claim.keyframes.append(keyframe._replace(frame=claim.windows[0].first))
        claims = [claim for claim in self._claims.values() if claim != Claim(claim.number)]
        common = self._claims.get(None)
        if common and common.windows and not common.keyframes and any(claim.keyframes for claim in claims):
            shared = common.windows[:MAX_SHARED_WINDOWS]
            claims = [replace(c, windows=c.windows or shared) for c in claims if c is not common]
        if self._look and not any(claim.keyframes for claim in claims):
            return Reading(look=self._look)
        return Reading(tuple(claims), extent=self._extent) if claims else None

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
        moment, start, end, score = (
            first_named(pattern, plain) for pattern in (names.MOMENT, names.START, names.END, names.SCORE)
        )
        place = replace(place, hint=str(plain.get("unit") or plain.get("units") or place.hint)[-MAX_NAME:].lower())
        if names.LOOK.fullmatch(str(plain.get("action", "")).lower()):
            place = replace(place, role="look")
        if moment and (frames := self._timeline.frames([plain[moment]], place.hint + moment)):
            place = replace(place, frame=frames[0])
        place = replace(place, owner=self._owner(fields, plain, place, listed))
        if start and end:
            role = "look" if place.role == "look" else "window"
            self._row([plain[start], plain[end], plain.get(score)], replace(place, role=role, hint=place.hint + start))
        if place.role != "window":
            verdict = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}.get(
                str(plain.get(first_named(names.VERDICT, plain))).lower()
            )
            given = _share(plain.get(score))
            if (own := verdict if given is None or verdict == 0 else given) is not None:
                self._claim(place.owner).score = own
        for order, sides in names.NAMED_BOXES:
            if all(side in plain for side in sides):
                self._box([plain[side] for side in sides], place, order)
        frames, boxes = fields.get("frames"), fields.get(first_named(names.BOXES, fields))
        if _is_flat(frames) and isinstance(boxes, list) and len(frames) == len(boxes):  # two lists side by side
            fields = {
                **fields,
                "frames": None,
                first_named(names.BOXES, fields): list(map(list, zip(frames, boxes, strict=True))),
            }
        for key, value in fields.items():
            self._field(key, value, place)

    def _owner(self, fields: dict[str, Any], plain: dict[str, Any], place: Place, listed: bool) -> Hashable:
        if place.role in ("box", "window") and place.owner is not None:
            return place.owner
        if name := first_named(names.ID, plain):
            digits = re.fullmatch(r"\D*(\d{1,6})(?:\.0)?\D*", str(plain[name]))
            return int(digits[1]) if digits else str(plain[name])
        if place.owner is not None:
            return place.owner
        if place.frame is not None:
            return str(plain[name]) if (name := first_named(names.LABEL, plain)) else None
        return object() if listed and (first_named(names.BOXES, fields) or first_named(names.WINDOWS, fields)) else None

    def _field(self, key: str, value: Any, place: Place) -> None:
        if key == "scaled_size" and _is_flat(value) and len(value) == 2:
            width, height = (round(number_in(side) or 0) for side in value)
            self._extent = (width, height) if min(width, height) > 0 else None
        elif names.LOOK.fullmatch(key):
            self.walk(value, replace(place, role="look"))
        elif names.BOXES.fullmatch(key):
            self.walk(value, replace(place, role="box"))
        elif names.WINDOWS.fullmatch(key):
            if key != "frames" or not _is_flat(value) or len(value) == 2:
                role = "look" if place.role == "look" else "frames" if key == "frames" else "window"
                # "time window" is said of frames too, whereas "time" and "timestamps" are not
                hint = key.replace("time_", "") if re.search("window|span|interval|range", key) else key
                self.walk(value, replace(place, role=role, hint=place.hint + hint))
        elif names.OBJECTS.fullmatch(key):
            self.walk(value, replace(place, role="objects"))
        elif named := names.NAMED_OBJECT.fullmatch(f"id{key}" if place.role == "objects" and key.isdigit() else key):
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

    def _sequence(self, items: list[Any], place: Place) -> None:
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

    def _row(self, items: list[Any], place: Place) -> bool:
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

    def _box(self, items: list[Any], place: Place, order: str | None = None) -> bool:
        box = tuple(number for item in items if (number := number_in(item)) is not None)
        if not len(box) == len(items) == 4:
            return False
        if place.frame is None:
            if not any(box):
                return False
            if place.span is not None:
                self._claim(place.owner).windows.append(place.span)
                return self._box(items, replace(place, frame=place.span.first), order)
            if place.role == "box" or order:
                self._frameless.setdefault(place.owner, Keyframe(0, box, order))
            return False
        others = self._boxes_in.setdefault((place.owner, place.frame), [])
        # Models write zeros for "not in this frame".
        if any(box) and box not in others[:100] and len(others) < MAX_UNNAMED_OBJECTS:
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
    last = np.empty((0, 4))
    for _, keyframes in sorted(by_frame.items()):
        new = np.clip([keyframe.box for keyframe in keyframes], -1e9, 1e9)
        rows, columns = best_assignment(-cdist(last, new))
        taken, spare = dict(zip(columns.tolist(), rows.tolist(), strict=True)), count(len(last))
        last = np.concatenate([last, np.empty((len(new) - len(taken), 4))])
        for place, keyframe in enumerate(keyframes):
            row = taken[place] if place in taken else next(spare)
            claims[row].keyframes.append(keyframe)
            last[row] = new[place]


def _is_flat(value: Any) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and not any(isinstance(item, list | dict) for item in value)


def _holds_times(value: Any) -> bool:
    """Whether a value under a bare number describes an object with that id, rather than a frame with that number."""
    if isinstance(value, dict):
        return any(
            first_named(pattern, value) for pattern in (names.WINDOWS, names.START, names.SCORE)
        ) and not first_named(names.BOXES, value)
    rows = [value] if _is_flat(value) else value
    return isinstance(rows, list) and all(_is_flat(row) and len(row) in (2, 3) for row in rows)


def _share(value: Any) -> float | None:
    """A score from 0 to 1. One above 1 is a percentage."""
    percent = isinstance(value, str) and value.strip().endswith("%")
    number = number_in(value.strip()[:-1] if percent else value)
    return None if number is None else min(1.0, max(0.0, number / 100 if percent or number > 1 else number))


def _holds_a_list(key: str) -> bool:
    return bool(names.OBJECTS.fullmatch(key) or names.WINDOWS.fullmatch(key))


def is_whole_answer(value: Any) -> bool:
    """Whether a value is an answer by itself, rather than a piece of one."""
    if isinstance(value, list):
        return all(isinstance(item, dict) for item in value)
    keys = [key.strip()[:MAX_NAME].lower() for key in value] if isinstance(value, dict) else []
    whole = any(pattern.fullmatch(key) for key in keys for pattern in (names.OBJECTS, names.LOOK, names.WINDOWS))
    return whole and not any(
        pattern.fullmatch(key) for key in keys for pattern in (names.ID, names.MOMENT, names.BOXES)
    )


def says_nobody(value: Any) -> bool:
    """Whether the list that would hold the objects or the windows is there, and empty."""
    if isinstance(value, list):
        return all(map(says_nobody, value))
    lists = [v for key, v in value.items() if _holds_a_list(key[:MAX_NAME].lower())]
    return bool(lists) and all(
        not v or (isinstance(v, list) and all(isinstance(item, dict) and says_nobody(item) for item in v))
        for v in lists
    )
