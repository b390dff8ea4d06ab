"""From candidates' scored windows to an answer. Both selectors share this, and so does tuning their thresholds."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace
from numpy.typing import NDArray

from sate_agents.config import Config
from sate_agents.policy import Episode, EpisodeFailure, Policy
from sate_agents.svag.settings import SelectionSettings
from sate_agents.svag.tracking.candidates import Candidates, candidates_for
from sate_gym.metrics.temporal import merged, ranked, temporal_nms
from sate_gym.runs.records import Decision, Usage
from sate_gym.svag.actions import answer
from sate_gym.svag.records import TRACK_IDS, Track

MAX_WINDOWS = 1000
"""A candidate keeps no more than its best so many. The scorers look at ten, and a model in a loop gives thousands."""

Windows = list[list[float]]
"""Rows of first frame, last frame and score."""


class AllTracksPolicy(Policy):
    """Answers with every candidate for as long as it is seen: the floor that selection has to beat."""

    def __init__(self, config: Config | None = None) -> None:
        self._candidates = candidates_for(config or Config())
        self.access, self.settings = self._candidates.access, self._candidates.settings

    def act(self, episode: Episode) -> Decision:
        tracks = self._candidates.of(episode)
        name = self._candidates.keep(tracks, episode.stop)
        details = {"candidates": len(tracks), "candidates_name": name, "selected": len(tracks)}
        return Decision(answer(tracks), details=details | {TRACK_IDS: [track.track_id for track in tracks]})


class SelectingPolicy(Policy):
    """Scores candidates' windows, and keeps those that score highly enough.

    The scores are logged, so that `sate-gym tune` can select again.
    """

    def __init__(self, config: Config, candidates: Candidates | None = None) -> None:
        self.candidates = candidates or candidates_for(config)
        self._selection = config.group(SelectionSettings)
        self.access = self.candidates.access
        self.settings = {**self.candidates.settings, **asdict(self._selection)}

    def act_many(self, episodes: Sequence[Episode]) -> list[Decision | EpisodeFailure]:
        results: list[Decision | EpisodeFailure] = []
        for episode in episodes:
            try:
                results.append(self.act(episode))
            except EpisodeFailure as failure:
                results.append(failure)
        return results

    def decision(
        self,
        episode: Episode,
        candidates: Sequence[Track],
        windows: Mapping[int, Windows],
        details: Mapping[str, Any],
        usage: Usage,
    ) -> Decision:
        """The answer, from the windows of each track id."""
        threshold, nms = self._selection.referring_threshold, self._selection.temporal_nms
        selected = select(with_windows(candidates, windows), threshold, nms)
        return Decision(
            answer(selected),
            status=next((call["status"] for call in details.get("calls", ()) if call["status"] != "ok"), "ok"),
            usage=usage,
            details={
                "candidates": len(candidates),
                "candidates_name": self.candidates.keep(candidates, episode.stop),
                "selected": len(selected),
                TRACK_IDS: [track.track_id for track in selected],
                **details,
                "scores": [{"track": track_id, "windows": rows} for track_id, rows in windows.items()],
            },
        )


def scored(track: Track, windows: NDArray[np.float64]) -> Track:
    """A candidate with the windows that it was given, as rows of first frame, last frame and score."""
    return Track.from_frames(track.track_id, track.frames, track.boxes, windows)


def with_windows(candidates: Iterable[Track], windows: Mapping[int, Windows]) -> list[Track]:
    """The candidates that were judged, from the windows of each track id."""
    return [scored(track, np.array(windows[track.track_id])) for track in candidates if track.track_id in windows]


def select(candidates: Iterable[Track], threshold: float, nms: float) -> list[Track]:
    """The candidates that have a window at or above `threshold`, with their boxes in the windows that NMS leaves.

    SVAG's true boxes exist only while the action lasts, so any others would be false positives.
    """
    selected = []
    for track in candidates:
        windows = track.windows[track.windows[:, 2].round(6) >= threshold]
        if len(windows := temporal_nms(ranked(_joined(windows))[:MAX_WINDOWS], nms)):
            inside = ((track.frames[:, None] > windows[:, 0]) & (track.frames[:, None] <= windows[:, 1])).any(axis=1)
            selected.append(replace(track, frames=track.frames[inside], boxes=track.boxes[inside], windows=windows))
    return selected


def _joined(windows: NDArray[np.float64]) -> NDArray[np.float64]:
    """Windows that follow on from each other are pieces of one, with their mean score. Overlapping ones are rivals."""
    whole, lengths = merged(windows), windows[:, 1] - windows[:, 0]
    if len(whole) == len(windows) or lengths.sum() > (whole[:, 1] - whole[:, 0]).sum():
        return windows
    places = whole[:, 0].searchsorted(windows[:, 0], side="right") - 1
    whole[:, 2] = np.bincount(places, lengths * windows[:, 2]) / np.bincount(places, lengths)
    return whole
