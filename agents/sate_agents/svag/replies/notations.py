"""Rewrite the many notations for boxes and moments, and tables and lines of named fields, as lists and mappings.

Every pattern here is bounded or possessive, so that a model in a loop costs time in proportion to its reply.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from sate_agents.svag.replies.layouts import ID, MAX_NAME, is_field, plain_name
from sate_agents.svag.replies.loose_json import values_in
from sate_agents.svag.replies.times import MOMENT_IN_PROSE, TIME
from sate_gym.core.reasoning import without_box_tokens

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


def normalised(text: str) -> str:
    """With full-width and other variant characters as plain ones, and Qwen2-VL's two corners as a list."""
    pieces = (text[start : start + 1024] for start in range(0, len(text), 1024))  # sorting accents is quadratic
    text = "".join(unicodedata.normalize("NFKC", piece) for piece in pieces).strip()
    return re.sub(r"\((\d++),\s?(\d++)\),\s?\((\d++),\s?(\d++)\)", r"[\1,\2,\3,\4]", text)


def without_echo(text: str, query: str) -> str:
    """Without the query's own words, in which a "not" or a number would be taken for the model's.

    >>> without_echo("A dog that does not bark from frame 3 to 9", "A dog that does not bark.")
    'It from frame 3 to 9'
    """
    words = normalised(query).rstrip(".!").split()
    return re.sub(" ".join(map(re.escape, words)), "It", text, flags=re.I) if len(words) > 1 else text


def as_lists(text: str) -> str:
    """With tags, tokens and bare rows of numbers written as lists, each after the moment that it belongs to.

    >>> as_lists("Frame-11:<box>100 200 300 800</box>").strip()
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


def records_in(text: str) -> list[dict[str, Any]]:
    """The records in tables and in lines such as `start_frame: 30`.

    A record ends where one of its names comes again. An id holds until the next.

    >>> records_in("object_id: 1\\nstart_frame: 30\\nend_frame: 90\\nstart_frame: 95")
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
