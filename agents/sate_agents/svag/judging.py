"""Ask a chat model whether and when candidates do an action, within a bound on calls."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sate_agents.chat import Reply
from sate_agents.svag import repairs
from sate_agents.svag.claims import Claim, Reading, Window
from sate_agents.svag.replies import read_grounding
from sate_agents.svag.settings import JudgingSettings
from sate_agents.svag.times import Timeline
from sate_gym.sate.replies import read_reply
from sate_gym.svag.actions import evenly_spaced
from sate_gym.svag.records import Track

YES_OR_NO = {"A": "Yes", "B": "No"}


@dataclass(frozen=True)
class Call:
    """One question to the model, about a span of some candidates' lives."""

    marks: dict[int, Track]
    """The candidates, by the number that is drawn on them."""
    first: int
    last: int
    frames: NDArray[np.int64]


def plan_calls(candidates: Sequence[Track], settings: JudgingSettings, num_frames: int) -> list[Call]:
    """At most `max_calls` calls. Candidates share one only if they must, and the least visible are left out.

    A model that chooses a letter cannot say when, so it is asked about up to `max_spans` spans of each candidate.
    """
    choosing = settings.decoding == "choose"
    by_area = sorted(candidates, key=lambda track: -np.sqrt(track.boxes[:, 2:].prod(axis=1)).sum())
    kept = by_area[: settings.max_calls * (1 if choosing else settings.max_marks)]
    kept.sort(key=lambda track: (track.frames[0] + track.frames[-1], track.track_id))  # neighbours in time share frames
    if not kept:
        return []
    if not choosing:
        groups = np.array_split(np.arange(len(kept)), min(len(kept), settings.max_calls))
        return [_call([kept[place] for place in group], num_frames) for group in groups]
    calls = []
    for track, count in zip(kept, _span_counts(kept, settings, num_frames), strict=True):
        pieces = np.array_split(track.frames, count)
        ends = [*(int(piece[0]) - 1 for piece in pieces[1:]), int(track.frames[-1])]
        calls += [
            Call({1: track}, int(piece[0]), last, spread(piece, num_frames))
            for piece, last in zip(pieces, ends, strict=True)
        ]
    return calls


def read_choice(reply: Reply) -> Reading | None:
    """The probability of yes, or else the letter that was written."""
    if reply.probabilities is not None:
        return Reading((Claim(score=round(reply.probabilities["A"], 6)),))
    letter = read_reply(reply.text, YES_OR_NO, moves=False, cut_off=reply.status == "cut_off")
    return Reading((Claim(score=float(letter == "A")),)) if letter in YES_OR_NO else None


def read_verdicts(reply: Reply, timeline: Timeline, choosing: bool, query: str) -> Reading | None:
    if reply.status == "refused":
        return None
    reading = read_choice(reply) if choosing else read_grounding(reply.text, timeline, query)
    if reading is None or reading.look is not None:
        return None
    useful = tuple(claim for claim in reading.claims if claim.score is not None or claim.windows)
    return Reading(useful) if useful or not reading.claims else None


def scored_windows(call: Call, reading: Reading) -> dict[int, list[list[float]]]:
    """By track id, rows of first frame, last frame and score. A candidate that the reply passes over scores 0."""
    verdicts = {}
    for number, track in call.marks.items():
        first, last = max(call.first, int(track.frames[0])), min(call.last, int(track.frames[-1]))
        shown = np.intersect1d(call.frames, track.frames)
        own = [claim for claim in reading.claims if claim.number == number]
        if not own and len(call.marks) == 1:  # with one outline, a missing or miscopied number can mean no other
            own = list(reading.claims)
        rows: list[list[float]] = []
        for claim in own:
            windows = [_reaching(window, shown, first, last) for window in claim.windows]
            found = repairs.windows_of(Claim(score=claim.score, windows=windows), first, last)
            if not len(found) and claim.score is not None:  # it said whether, but not usably when
                found = np.array([[first, last, claim.score]])
            found[:, 2] = found[:, 2].clip(max=1 if claim.score is None else claim.score)
            rows += found.tolist()
        verdicts[track.track_id] = rows or [[first, last, 0.0]]
    return verdicts


def logged(call: Call, reply: Reply, readable: bool) -> dict[str, Any]:
    """A call as the run's log holds it."""
    entry = {
        "tracks": [track.track_id for track in call.marks.values()],
        "frames": call.frames.tolist(),
        "reply": reply.text,
        "status": "unreadable" if reply.status == "ok" and not readable else reply.status,
    }
    return entry | ({"reasoning": reply.reasoning} if reply.reasoning else {})


def _reaching(window: Window, shown: NDArray[np.int64], first: int, last: int) -> Window:
    """An action that is under way in a candidate's first or last frame on show lasts to that end of its life."""
    start, end = repairs.widened(window.first, window.last, shown)
    if len(shown) and window.first <= shown[-1] and window.last >= shown[0]:
        start, end = first if window.first <= shown[0] else start, last if window.last >= shown[-1] else end
    return Window(start, end, window.score)


def _span_counts(tracks: Sequence[Track], settings: JudgingSettings, num_frames: int) -> list[int]:
    """One span each. Every further call goes to the candidate whose spans are longest, while it has unseen frames."""
    claims = [
        (-len(track.frames) / count, place)
        for place, track in enumerate(tracks)
        for count in range(1, min(settings.max_spans, math.ceil(len(track.frames) / num_frames)))
    ]
    further = Counter(place for _, place in sorted(claims)[: settings.max_calls - len(tracks)])
    return [1 + further[place] for place in range(len(tracks))]


def _call(tracks: Sequence[Track], num_frames: int) -> Call:
    alive = np.unique(np.concatenate([track.frames for track in tracks]))
    frames = spread(alive, num_frames)
    # A brief candidate may fall between the frames. It gets one of its own, rather than be judged unseen.
    missed = [track.frames[len(track.frames) // 2] for track in tracks if not np.isin(frames, track.frames).any()]
    return Call(dict(enumerate(tracks, 1)), int(alive[0]), int(alive[-1]), np.union1d(frames, missed).astype(np.int64))


def spread(frames: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """Up to `count` of the frames, evenly spaced."""
    return np.unique(frames[evenly_spaced(0, len(frames) - 1, count)])
