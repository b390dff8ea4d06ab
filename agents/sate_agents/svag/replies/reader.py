"""Read what a reply says about a video: which objects, where and when, or which span to look at next.

Models keep to a requested layout only loosely, so JSON, tags, tables, lines of named fields and prose are all read.
Nothing is judged or converted to pixels here. Keep patterns bounded or possessive, so that a model in a loop costs time
only in proportion to its reply.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sate_agents.svag.replies.layouts import (
    ID,
    MAX_NAME,
    NAMED_OBJECT,
    Collector,
    Entry,
    Place,
    Reading,
    Window,
    is_field,
    is_flat,
    is_whole_answer,
    plain_name,
    says_nobody,
)
from sate_agents.svag.replies.loose_json import values_in
from sate_agents.svag.replies.times import MOMENT_IN_PROSE, TIME, Timeline, spans_in
from sate_gym.core.reasoning import without_box_tokens, without_reasoning

MAX_REPLY_CHARACTERS = 2_000_000
MAX_SENTENCE = 2000
"""Longer prose without a full stop is read in pieces."""

# Prose.
_LOOK = re.compile(r"(?:^\W*|\b(?:I|me|let's)\b[^.\n]{0,40}\b)(?:look|zoom|inspect)\b", re.I | re.M)
_SCORE = re.compile(r"(?:^\W*?|\b(?:score|confidence|probability)\b\D{1,9})([01](?:\.\d{1,9})?)[\s.*]*$", re.I)
_NOBODY = re.compile(r"\W*(?:no|none|nobody|nothing|there\s(?:is|are)\sno)\b(?!(?:\sone)?\s(?:else|other))", re.I)
_ASIDE = re.compile(  # a span that describes the video, or in which the action is denied
    r"^\W*(?:the|this)\s(?:video|clip)\s(?:has|spans|lasts|runs|covers|consists|is\s\d)"
    r"|^(?:(?!\bbut\b)[^\d,])*(?:\b(?:not|never)|n't)\b(?!.{0,200}\bbut\b)",
    re.I,
)
_YES = re.compile(r"\W*(?:answer\W*)?yes\b", re.I)
_FOUR_NUMBERS = re.compile(r"(?<![\d.])(?:\d[\d.]{0,11}+[\s,;|<>()]{1,5}+){3}\d|<loc_?\d")

# Tags, tokens and rows, which become lists.
_N = r"-?\d{1,8}+(?:\.\d{1,17}+)?"
_FOUR = rf"({_N})[ ,;]{{1,3}}({_N})[ ,;]{{1,3}}({_N})[ ,;]{{1,3}}({_N})"
_BOX = rf"\[{{1,2}} ?{_N}(?:, ?{_N}){{3}} ?\]{{1,2}}"
_BOX_TAG = r"\|?/?(?:b?box(?:es)?(?:_2d)?|bounding_box|det|coords?|coordinates|loc|points?|rect|region)\|?"
_TAGGED = r"frame(?:_\w{1,9})?|(?:object_|track_)?id|(?:start|end)(?:_\w{1,9})?|score|confidence|[xy](?:[12]|_?m..)"
_REWRITES = [
    (re.compile(pattern, re.I | re.M), replacement)
    for pattern, replacement in (
        (r"<(?:t|time|timestamp)>\s?([\d.:]{1,12})\s?s?</\w{1,9}>(?: ?s\b)?", r" \1s "),
        (rf"<({_TAGGED})>\s?([\d.:]{{1,12}} ?s?)\s?</\1>", r" \1: \2 "),
        (r"<(?:object|track|instance) id=[\"']?(\d{1,6})[\"']?[^<>]{0,200}>", r"\nObject \1\n"),
        (r"<(?:b?box|frame|keyframe|window)((?: \w{1,12}=[\"'][^<>\"']{0,60}[\"']){1,12}) ?/?>", r" \1 "),
        (rf"<{_BOX_TAG}>\s?{_FOUR}\s?(?=<)", r"[\1,\2,\3,\4]"),
        (rf"<{_BOX_TAG}>|<\|?/?(?:ref|obj|object_ref_(?:start|end)|answer)\|?>", " "),
        (rf"<({_N})> ?<({_N})> ?<({_N})> ?<({_N})>", r"[\1,\2,\3,\4]"),
        (rf"<({_N}(?: ?s| seconds)?)>", r"\1"),
        (rf"\(({_N}), ?({_N})\) ?(?:,|to|-|–)? ?\(({_N}), ?({_N})\)", r"[\1,\2,\3,\4]"),
        (r"\*\*|__", ""),
        (r"第 ?(\d{1,8}) ?帧|帧 ?(\d{1,8})", r" frame \1\2 "),
        (r"\bframe(?:_\w{2,6})? ?[:=] ?(\d{1,8})[ ,]{1,4}(?=\[)", r"frame \1 "),
        (r"\b(frames?)(?:-|\.? ?(?:no\.?|number|id|index) ?)(?=\d)", r"\1 "),
        (rf"^([^\n\[\](){{}}]{{0,80}}?(?:\d|s) ?(?::|->|=>|→|\t) ?){_FOUR}[ .]{{0,3}}$", r"\1[\2,\3,\4,\5]"),
        (rf"^ {{0,8}}({TIME})[ ,;\t]{{1,3}}{_FOUR} {{0,8}}$", r'["\1",\2,\3,\4,\5]'),
    )
]
_NUMBERED_BOX = re.compile(rf"^[ *-]{{0,8}}({_N}) ?(?::|->|=>|→) ?\[ ?({_N}(?:, ?{_N}){{3}}) ?\],? ?$", re.M)
_LOCATION_TOKENS = re.compile(r"<loc(_?)(\d{1,4})>" + r" ?<loc_?(\d{1,4})>" * 3)
_BOX_THEN_MOMENT = re.compile(
    rf"({_BOX}) {{0,3}}\(?(?:(?:at|in|on|for|@) {{0,3}})?(?=frame|[\d.]{{1,12}} ?s)({TIME})", re.I
)

# Lines of named fields, and tables.
_NUMBER = r"(?:frame[ ])?-?\d[\d.:]{0,20}+(?:[ ]?(?:seconds?|secs?|s)\b|%)?"
_FIELD = re.compile(
    rf"""
      \b(?:(?P<first>[a-z]{{2,12}})[ ])?(?P<name>[a-z]\w{{0,30}}+)["']?[ ]{{0,3}}[:=][ ]{{0,9}}["']?
      (?P<value>(?:{_NUMBER})(?:[ ]?(?:-|–|to)[ ]?{_NUMBER}|(?:[, ]{{1,2}}-?\d[\d.]{{0,20}}+){{3}})?
               | [\[(][-\d\s.,\[\]()]{{1,2000}}+)
    | \b(?P<heading>object|track|instance|frame)[ _\#]{{1,2}}(?P<number>\d{{1,6}})\b
      (?![ ]?(?:-|–|to)[ ]?(?:frame[ ])?\d)
    """,
    re.I | re.X,
)
_CELL_BREAK = re.compile(r"[|\t;]|,(?![^\[\]()]{0,80}[\])])")


def read_grounding(reply: str, timeline: Timeline, query: str = "") -> Reading | None:
    """What a reply comes to, or None if it cannot be read. Of several whole answers, the last counts.

    Args:
        reply: The model's text.
        timeline: What its numbers mean.
        query: The sentence that was asked about. A reply may repeat it, and its words then say nothing.

    >>> read_grounding("It jumps from 0.4 s to 1.2 s.", Timeline(50, fps=25)).entries[0].windows
    [Window(first=11, last=31, score=None)]
    """
    text = _normalised(without_reasoning(reply)[:MAX_REPLY_CHARACTERS])
    text = _as_lists(_without_echo(text, query))
    found = _read_values(text, timeline) or _read_prose(text, timeline)
    if "{" in text or (found and found.look):
        return found
    return max(found, _read(_records_in(text), timeline), key=_fullness)


def holds_a_box(reply: str) -> bool:
    """Whether a reply's answer has four numbers in a row, which are most likely a box even if none could be read."""
    return bool(_FOUR_NUMBERS.search(without_reasoning(reply)[:MAX_REPLY_CHARACTERS]))


def _fullness(reading: Reading | None) -> tuple[int, int, int]:
    """Which of two ways to read one reply found more. "Nobody" is an answer too, and a score alone does not undo it."""
    if reading is None:
        return -1, 0, 0
    entries = reading.entries
    scores = sum((c.score is not None) + sum(w.score is not None for w in c.windows) for c in entries)
    return sum(len(c.keyframes) + len(c.windows) for c in entries), len(entries) or 10**9, scores


def _read(value: Any, timeline: Timeline) -> Reading | None:
    collector = Collector(timeline)
    collector.walk(value, Place())
    return collector.reading()


def _read_values(text: str, timeline: Timeline) -> Reading | None:
    """The last whole answer, or else the pieces of one, or else the short lists that prose mentions in passing."""
    whole, pieces, asides, place = None, Collector(timeline), Collector(timeline), Place()
    for prose, value in values_in(text):
        place = _after_prose(prose, place, timeline)
        if is_whole_answer(value) and place.frame is None:
            whole = _read(value, timeline) or (Reading() if says_nobody(value) else whole)
        elif isinstance(value, list) and _LOOK.search(prose[-80:]):
            asides.walk(value, Place(role="look"))
        elif is_flat(value) and len(value) < 4:
            asides.walk(value, place, listed=True)
        else:
            pieces.walk(value, place, listed=True)
    return whole or pieces.reading() or asides.reading()


def _after_prose(prose: str, place: Place, timeline: Timeline) -> Place:
    """Headings such as "Object 2" and "Frame 14:" hold for the values after them. A moment in a sentence does not."""
    if objects := NAMED_OBJECT.findall(prose[-400:]):
        place = replace(place, owner=int(objects[-1]))
    last_line = re.sub(r"```\w*|<[^<>]{1,20}>", "", prose[-400:]).rstrip().rpartition("\n")[2]
    moments, spans = MOMENT_IN_PROSE.findall(last_line), spans_in(last_line)
    if len(moments) == 1 and not spans:
        return replace(place, frame=next(iter(timeline.frames(moments) or ()), None), span=None)
    if len(spans) == 1 and (ends := timeline.frames(spans[0])):
        return replace(place, frame=None, span=Window(min(ends), max(ends)))
    return replace(place, frame=None, span=None) if re.search(r"\w{4}", NAMED_OBJECT.sub("", last_line)) else place


def _read_prose(text: str, timeline: Timeline) -> Reading | None:
    collector, owner = Collector(timeline), None
    whole = re.split(r"\n|(?<=[.;!])\s", text.partition("{")[0])
    sentences = (one[start : start + MAX_SENTENCE] for one in whole for start in range(0, len(one), MAX_SENTENCE))
    for sentence in sentences:
        owner = int(named[1]) if (named := NAMED_OBJECT.search(sentence)) else owner
        rest = NAMED_OBJECT.sub("", sentence)
        if named and _NOBODY.match(rest) and not spans_in(rest):
            collector.walk({"answer": "no"}, Place(owner))
        if _NOBODY.match(sentence) or _ASIDE.search(sentence):
            continue
        if score := _SCORE.search(sentence):
            collector.walk({"score": score[1]}, Place(owner))
        collector.walk(rest, Place(owner, role="look" if _LOOK.search(sentence) else "window"))
    reading = collector.reading()
    if _NOBODY.match(text) and not (reading and (reading.look or any(c.windows for c in reading.entries))):
        return Reading()
    return reading or (Reading((Entry(score=1.0),)) if _YES.match(text) else None)


def _normalised(text: str) -> str:
    """With full-width and other variant characters as plain ones, and Qwen2-VL's two corners as a list."""
    pieces = (text[start : start + 1024] for start in range(0, len(text), 1024))  # sorting accents is quadratic
    text = "".join(unicodedata.normalize("NFKC", piece) for piece in pieces).strip()
    return re.sub(r"\((\d++),\s?(\d++)\),\s?\((\d++),\s?(\d++)\)", r"[\1,\2,\3,\4]", text)


def _without_echo(text: str, query: str) -> str:
    """Without the query's own words, in which a "not" or a number would be taken for the model's.

    >>> _without_echo("A dog that does not bark from frame 3 to 9", "A dog that does not bark.")
    'It from frame 3 to 9'
    """
    words = _normalised(query).rstrip(".!").split()
    return re.sub(" ".join(map(re.escape, words)), "It", text, flags=re.I) if len(words) > 1 else text


def _as_lists(text: str) -> str:
    """With tags, tokens and bare rows of numbers written as lists, each after the moment that it belongs to.

    >>> _as_lists("Frame-11:<box>100 200 300 800</box>").strip()
    'Frame 11:[100,200,300,800]'
    """
    text = _LOCATION_TOKENS.sub(_located, without_box_tokens(text).replace("\r\n", "\n"))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    if "{" not in text:
        text = _NUMBERED_BOX.sub(r"[\1,\2]", text)
    return "\n".join(map(_moments_first, text.split("\n")))


def _located(match: re.Match[str]) -> str:
    """Florence-2 writes x first on a scale of 1000, and PaliGemma y first on one of 1024."""
    first, second, third, fourth = (int(number) / (1000 if match[1] else 1024) for number in match.groups()[1:])
    sides = (first, second, third, fourth) if match[1] else (second, first, fourth, third)
    return '{{"x1": {}, "y1": {}, "x2": {}, "y2": {}}}'.format(*sides)


def _moments_first(line: str) -> str:
    """A line that names a moment before its first box is in the usual order already."""
    first = _BOX_THEN_MOMENT.search(line)
    if first is None or MOMENT_IN_PROSE.search(line, 0, first.start()):
        return line
    return _BOX_THEN_MOMENT.sub(r"\n\2: \1\n", line)


def _records_in(text: str) -> list[dict[str, Any]]:
    """The records in tables and in lines such as `start_frame: 30`.

    A record ends where one of its names comes again. An id holds until the next.

    >>> _records_in("object_id: 1\\nstart_frame: 30\\nend_frame: 90\\nstart_frame: 95")
    [{'object_id': '1', 'start_frame': '30', 'end_frame': '90'}, {'object_id': '1', 'start_frame': '95'}]
    """
    records: list[dict[str, Any]] = []
    own: set[str] = set()
    owner: dict[str, Any] = {}
    ids_lead = None
    for name, value in _fields("\n".join(_with_names_in_cells(text))):
        is_id = bool(ID.fullmatch(name))
        ids_lead = is_id if ids_lead is None else ids_lead
        if is_id and ids_lead:
            owner = {name: value}
        if not records or name in own or (is_id and ids_lead):
            records.append(dict(owner))
            own = set()
        own.add(name)
        records[-1][name] = value
    return records


def _fields(text: str) -> Iterator[tuple[str, Any]]:
    for match in _FIELD.finditer(text):
        if match["heading"]:
            yield "frame" if match["heading"].lower() == "frame" else "id", match["number"]
            continue
        value = match["value"].rstrip(".:")
        spellings = (plain_name(f"{match['first'] or ''} {match['name']}"), plain_name(match["name"]))
        if name := next(filter(is_field, spellings), None):
            yield name, next(values_in(value + " "), ("", None))[1] if value[0] in "[(" else value


def _with_names_in_cells(text: str) -> Iterator[str]:
    """The lines, with the rows of any Markdown or CSV table written as named fields."""
    header: list[str] = []
    for line in text.split("\n"):
        cells = [cell.strip() for cell in _CELL_BREAK.split(line.strip().strip("|"))]
        titles = [plain_name(re.sub(r"\(s\w{0,6}\)", "s", cell[:MAX_NAME]).partition("(")[0]) for cell in cells]
        if sum(map(is_field, titles)) > 1 and not re.search(r"[:=]", line):
            header = titles
        elif len(cells) == len(header):
            yield "\n".join(f"{title}: {cell}" for title, cell in zip(header, cells, strict=True))
        else:
            yield line
