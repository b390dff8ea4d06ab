"""Select again from a `track:` run's saved scores, with other thresholds and no new model calls."""

import threading
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from sate_agents.rollout import Rollout
from sate_agents.svag.selection.policy import select, with_windows
from sate_agents.svag.tracking.candidates import kept_candidates
from sate_gym.core.errors import DataError, SettingError
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.records import EpisodeRecord
from sate_gym.runs.run import EPISODES, Run
from sate_gym.runs.stored import MANIFEST
from sate_gym.runs.writer import Rank, RunWriter
from sate_gym.svag.actions import answer, answered_tracks
from sate_gym.svag.figures import REPORTS, QueryScore
from sate_gym.svag.records import TRACK_IDS, Track
from sate_gym.svag.submission import leaderboard_form

THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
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
        options = {**manifest.env_settings, "videos": videos, "skip_missing": bool(manifest.data.skipped)}
        self._episodes = EpisodeSet(manifest.env, data or manifest.data.name, options)
        self._benchmark = self._episodes.parts[0]
        if self._benchmark.summary.fingerprint != manifest.data.fingerprint:
            raise DataError(
                f"{self._benchmark.summary.name}: is not the data that {folder} was run on. "
                "Give that run's annotations with --data, and its videos with --videos."
            )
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
            query, known = self._benchmark.labels(episode.index), {}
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
        if out.resolve() == self.run.folder.resolve():
            raise SettingError(f"{out}: is the run that is being tuned. Give a new folder for --out.")
        before, benchmark = self.run.manifest, self._benchmark
        settings = {**before.policy_settings, "referring_threshold": threshold, "temporal_nms": nms}
        plan = (range(before.planned) if benchmark.indices is None else benchmark.indices)[: before.planned]
        self._check_is_no_other_runs(out)
        writer = RunWriter(out, replace(before, policy_settings=settings), self._episodes, plan, Rank())
        try:
            for episode, judged in self._judged():
                if episode.index not in writer.before:
                    rollout = Rollout(self._episodes, episode.index, "observations", before.seed, threading.Event())
                    turn, tracks = episode.turns[-1], select(judged, threshold, nms)
                    details = {**turn.details, "selected": len(tracks), TRACK_IDS: [one.track_id for one in tracks]}
                    rollout.advance(replace(turn, action=answer(tracks), details=details))
                    rollout.close()
                    if rollout.record is not None:
                        writer.add_episode(replace(rollout.record, seconds=episode.seconds))
        finally:
            _, metrics = writer.close(played=False)
        if writer.trouble:
            raise writer.trouble
        return metrics

    def _check_is_no_other_runs(self, out: Path) -> None:
        """Two runs with the same settings may hold other replies, as when a model's sampling has no seed."""
        if not (out / MANIFEST).is_file():
            return
        scores = {episode.index: episode.turns[-1].details.get("scores") for episode in self.run.episodes()}
        for episode in Run(out).episodes():
            if episode.index not in scores or episode.turns[-1].details.get("scores") != scores[episode.index]:
                raise SettingError(
                    f"{out}: holds episodes that do not come from {self.run.folder}, such as index {episode.index}. "
                    "Give a new folder for --out."
                )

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
