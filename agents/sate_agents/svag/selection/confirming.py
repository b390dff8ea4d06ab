"""Go down a ranking with the chat model: does this candidate do the action, and from when to when?"""

from collections.abc import Generator, Sequence
from itertools import groupby, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sate_agents.chat import Picture, Reply, Request
from sate_agents.policy import Episode, EpisodeFailure, run_together
from sate_agents.svag.ranking import Gallery
from sate_agents.svag.replies.layouts import Reading
from sate_agents.svag.selection.judge import Journal, Judge, spread
from sate_agents.svag.selection.policy import Windows
from sate_agents.svag.settings import ConfirmingSettings

CONFIRMED = 0.5
"""The score at which the search goes on. It is not `referring_threshold`, so that tuning that changes no call."""

Examination = Generator[Request, Reply, Windows]
"""Yields each request about one candidate, is sent its reply, and returns its windows."""


class Confirmer:
    """One episode's search. `calls` logs what it asked."""

    def __init__(self, judge: Judge, settings: ConfirmingSettings, episode: Episode, gallery: Gallery) -> None:
        self._judge, self._settings, self._episode, self._gallery = judge, settings, episode, gallery
        self._count = len(episode.observation["frames"])
        self.calls: list[dict[str, Any]] = []
        self.shortlist_full = False

    def search(self, order: Sequence[int], scores: NDArray[np.float64], journal: Journal) -> dict[int, Windows]:
        """The windows of the candidates that were examined, by track id. `scores` are those of the spans.

        Candidates that will be examined whatever the others' replies are asked about together, to fill a batch.
        """
        gallery, shortlist = self._gallery, order[: self._settings.shortlist]
        examine = self._span_by_span if self._judge.choosing else self._by_windows
        windows: dict[int, Windows] = {}
        rejected = 0
        while wave := shortlist[len(windows) : len(windows) + self._settings.stop_after - rejected]:
            examinations = [examine(one, scores[gallery.starts[one] : gallery.starts[one + 1]]) for one in wave]
            for candidate, rows in zip(wave, run_together(examinations, journal.ask), strict=True):
                if isinstance(rows, EpisodeFailure):
                    raise rows
                windows[gallery.tracks[candidate].track_id] = rows
                rejected = 0 if any(score >= CONFIRMED for *_, score in rows) else rejected + 1
        self.shortlist_full = rejected < min(self._settings.stop_after, len(shortlist)) and len(shortlist) < len(order)
        return windows

    def request(self, candidate: int, frames: Sequence[int]) -> Request:
        """The question about some of a candidate's crops."""
        gallery, episode, judge = self._gallery, self._episode, self._judge
        timeline = judge.wording.timeline(episode, frames)
        headings = [f"{timeline.caption(frame)}, {gallery.position(candidate, frame)}" for frame in frames]
        images = [gallery.scene(candidate, frames), *gallery.crops(candidate, frames)]
        shown = zip(["The scene", *headings], (Picture(np.asarray(image)) for image in images), strict=True)
        return judge.request(episode, judge.messages(episode, frames, shown), candidate, *frames)

    def _by_windows(self, candidate: int, scores: NDArray[np.float64]) -> Examination:
        """First the likeliest spans and the whole life; then the crops between a yes and a no."""
        gallery = self._gallery
        frames, spans = gallery.frames[candidate], gallery.spans[gallery.starts[candidate] :][: len(scores)]
        best = np.concatenate([spans[place].frames for place in np.flatnonzero(scores == scores.max())])
        others = [spans[place].frames for place in np.argsort(-scores, kind="stable")[1 : 1 + self._count // 5]]
        likely = np.union1d(spread(best, max(1, self._count // 2)), [own[len(own) // 2] for own in others])
        shown = frames[np.isin(frames, likely)]
        if len(rest := np.setdiff1d(frames, shown)) and len(shown) < self._count:
            shown = np.union1d(shown, spread(rest, self._count - len(shown)))
        if (reading := (yield from self._ask(candidate, shown))) is None:
            return []
        marks, overall = _marks(reading, shown)
        for _ in range(self._settings.refinements if overall >= CONFIRMED else 0):
            if not len(shown := _around_changes(frames, marks, self._count)):
                break
            if (reading := (yield from self._ask(candidate, shown))) is None or not _says_when(reading):
                break
            marks = {frame: overall * (mark >= CONFIRMED) for frame, mark in _marks(reading, shown)[0].items()} | marks
        first, last = gallery.tracks[candidate].frames[[0, -1]].tolist()
        return _windows(marks, first, last) or [[first, last, overall]]

    def _span_by_span(self, candidate: int, scores: NDArray[np.float64]) -> Examination:
        """A model that chooses a letter cannot say when. It is asked about the likeliest spans, and beside a yes."""
        spans, rows = self._gallery.spans[self._gallery.starts[candidate] :], []
        places = np.flatnonzero(scores == scores.max()).tolist()
        for place in places:  # which grows
            span = spans[place]
            if (reading := (yield from self._ask(candidate, spread(span.frames, self._count)))) is not None:
                rows.append([span.first, span.last, score := reading.entries[0].score or 0.0])
                if score >= CONFIRMED:
                    places += [
                        near for near in (place + 1, place - 1) if 0 <= near < len(scores) and near not in places
                    ]
        return sorted(rows)

    def _ask(self, candidate: int, frames: NDArray[np.int64]) -> Generator[Request, Reply, Reading | None]:
        reply = yield self.request(candidate, frames.tolist())
        reading, logged = self._judge.read(self._episode, self._gallery.tracks[candidate], frames.tolist(), reply)
        self.calls.append(logged)
        return reading


def _says_when(reading: Reading) -> bool:
    """A bare yes does not. A no does: in none of these frames."""
    return all(entry.windows or (entry.score or 0) < CONFIRMED for entry in reading.entries)


def _marks(reading: Reading, shown: NDArray[np.int64]) -> tuple[dict[int, float], float]:
    """The score of each frame shown, and of the candidate. A window between two frames goes to the nearer."""
    marks, overall = np.zeros(len(shown)), 0.0
    for entry in reading.entries:
        own = 1.0 if entry.score is None else entry.score
        scores = [own if window.score is None else min(own, window.score) for window in entry.windows]
        for (first, last, _), score in zip(entry.windows, scores, strict=True):
            distance = np.maximum(first - shown, shown - last).clip(min=0)
            marks = np.where(distance == distance.min(), np.maximum(marks, score), marks)
        overall = max(overall, *scores or [own])
    return dict(zip(shown.tolist(), marks.tolist(), strict=True)), overall


def _around_changes(frames: NDArray[np.int64], marks: dict[int, float], count: int) -> NDArray[np.int64]:
    """Unseen crops in the gaps where the action starts or ends, with a frame of the action for comparison."""
    seen = np.array(sorted(marks))
    acts = np.array([marks[frame] >= CONFIRMED for frame in seen.tolist()])
    changes = np.flatnonzero(np.diff(acts))
    gaps = [(frames[(frames > seen[at]) & (frames < seen[at + 1])], seen[at + acts[at + 1]]) for at in changes]
    gaps = sorted((gap for gap in gaps if len(gap[0])), key=lambda gap: -len(gap[0]))[: max(1, count // 2)]
    chosen = []
    for unseen, acting in gaps:
        share = min(len(unseen), max(1, count // len(gaps) - 1))
        chosen += [*unseen[(np.arange(1, share + 1) * (len(unseen) + 1)) // (share + 1) - 1], *[acting] * (count > 1)]
    return np.unique(np.array(chosen, np.int64))


def _windows(marks: dict[int, float], first: int, last: int) -> Windows:
    """Each run of frames with one score. It reaches halfway to the next frame shown, or to the end of the life."""
    seen = sorted(marks)
    ends = [first - 1, *((before + after) // 2 for before, after in pairwise(seen)), last]
    runs = ((score, list(run)) for score, run in groupby(range(len(seen)), lambda place: marks[seen[place]]))
    return [[ends[run[0]] + 1, ends[run[-1] + 1], score] for score, run in runs if score > 0]
