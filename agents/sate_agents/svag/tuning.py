"""Select again from a `track:` run's saved scores, with other thresholds and no new model calls."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from sate_agents.svag.rescoring import Rescorer
from sate_agents.svag.selection.policy import select, with_windows
from sate_agents.svag.tracking.candidates import kept_candidates
from sate_gym.core.errors import DataError
from sate_gym.runs.records import EpisodeRecord
from sate_gym.runs.run import EPISODES, Run
from sate_gym.svag.actions import answer, answered_tracks, to_json
from sate_gym.svag.figures import REPORTS, QueryScore
from sate_gym.svag.records import TRACK_IDS, Track
from sate_gym.svag.submission import leaderboard_form

THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
NMS_THRESHOLDS = (0.5, 0.7)


class _Score(msgspec.Struct):
    track: int
    windows: list[list[float]]


class _Details(msgspec.Struct):
    candidates_name: str
    scores: list[_Score]


class Tuner:
    """A `track:SPEC` run, with its data open again. `data` is needed only if the annotations have moved."""

    def __init__(
        self, folder: Path, data: str | None = None, videos: Path | None = None, track_cache: str | None = None
    ) -> None:
        self.run = Run(folder)
        manifest = self.run.manifest
        if "referring_threshold" not in manifest.policy_settings or not len(self.run):
            raise DataError(
                f"{folder}: holds no scores of candidates. Give a run of track:SPEC with finished episodes."
            )
        self._rescorer = Rescorer(self.run, data, videos)
        self._candidates = lru_cache(8)(partial(kept_candidates, track_cache))

    def sweep(
        self, thresholds: Sequence[float] = THRESHOLDS, nms_thresholds: Sequence[float] = NMS_THRESHOLDS
    ) -> list[dict[str, Any]]:
        """For each pair of settings, both protocols' figures as `sate-gym eval` would have given them.

        It is empty if the run has no ground truth.
        """
        pairs = list(product(sorted(set(thresholds)), sorted(set(nms_thresholds))))
        scores: list[list[QueryScore]] = [[] for _ in pairs]
        for episode, judged in self._judged():
            if episode.outcome.get("marks") is None:
                continue
            query, known = self._rescorer.benchmark.labels(episode.index), {}
            for own, pair in zip(scores, pairs, strict=True):
                tracks = select(judged, *pair)
                key = tuple((track.track_id, track.windows.tobytes()) for track in tracks)
                if key not in known:  # many pairs select alike
                    answered = answered_tracks(answer(tracks), query.video_length)
                    known[key] = QueryScore.of(query, leaderboard_form(answered))
                own.append(known[key])
        return [
            {"referring_threshold": threshold, "temporal_nms": nms, **_figures(own)}
            for (threshold, nms), own in zip(pairs, scores, strict=True)
            if any(score.strict for score in own)
        ]

    def write(self, out: Path, threshold: float, nms: float) -> dict[str, Any]:
        """Write the run that these settings would have given, and return its metrics. `sate-gym eval` can resume it."""

        def selected_again() -> Iterator[EpisodeRecord]:
            for episode, judged in self._judged():
                turn, tracks = episode.turns[-1], select(judged, threshold, nms)
                details = {**turn.details, "selected": len(tracks), TRACK_IDS: [one.track_id for one in tracks]}
                yield replace(episode, turns=[replace(turn, action=to_json(answer(tracks)), details=details)])

        return self._rescorer.write(out, selected_again, {"referring_threshold": threshold, "temporal_nms": nms})

    def _judged(self) -> Iterator[tuple[EpisodeRecord, list[Track]]]:
        for episode in self.run.episodes():
            try:
                details = msgspec.convert(episode.turns[-1].details, _Details)
            except (msgspec.ValidationError, IndexError) as error:
                raise DataError(
                    f"{self.run.folder / EPISODES}: the episode with index {episode.index} has lost its scores "
                    f"({error}). Delete its line, and run `sate-gym eval` again to replay it."
                ) from error
            windows = {score.track: score.windows for score in details.scores}
            yield episode, with_windows(self._candidates(details.candidates_name), windows)


def best(rows: Sequence[dict[str, Any]], protocol: str = "strict") -> dict[str, Any]:
    """The row of a sweep with the highest m-HIoU. Of equals, the first."""
    return max(rows, key=lambda row: row[protocol]["overall"]["m-HIoU"])


def _figures(scores: Sequence[QueryScore]) -> dict[str, Any]:
    reports = {protocol: report(scores) for protocol, report in REPORTS.items()}
    return {name: {part: report[part] for part in ("overall", "datasets")} for name, report in reports.items()}
