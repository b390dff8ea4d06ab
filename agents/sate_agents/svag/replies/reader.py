"""Read what a reply says about a video: which objects, where and when, or which span to look at next.

Models keep to a requested layout only loosely, so JSON, lines of named fields and prose are all read. Nothing is judged
or converted to pixels here.
"""

import re
from dataclasses import replace
from typing import Any

from sate_agents.svag.replies.layouts import (
    NAMED_OBJECT,
    Collector,
    Entry,
    Place,
    Reading,
    Window,
    is_flat,
    is_whole_answer,
    says_nobody,
)
from sate_agents.svag.replies.loose_json import values_in
from sate_agents.svag.replies.notations import as_lists, normalised, records_in, without_echo
from sate_agents.svag.replies.times import MOMENT_IN_PROSE, Timeline, spans_in
from sate_gym.core.reasoning import without_reasoning

MAX_REPLY_CHARACTERS = 2_000_000
MAX_SENTENCE = 2000
"""Longer prose without a full stop is read in pieces."""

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


def read_grounding(reply: str, timeline: Timeline, query: str = "") -> Reading | None:
    """What a reply comes to, or None if it cannot be read. Of several whole answers, the last counts.

    Args:
        reply: The model's text.
        timeline: What its numbers mean.
        query: The sentence that was asked about. A reply may repeat it, and its words then say nothing.

    >>> read_grounding("It jumps from 0.4 s to 1.2 s.", Timeline(50, fps=25)).entries[0].windows
    [Window(first=11, last=31, score=None)]
    """
    text = normalised(without_reasoning(reply)[:MAX_REPLY_CHARACTERS])
    text = as_lists(without_echo(text, query))
    found = _read_values(text, timeline) or _read_prose(text, timeline)
    if "{" in text or (found and found.look):
        return found
    return max(found, _read(records_in(text), timeline), key=_fullness)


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
