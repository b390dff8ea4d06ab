"""Play an SVAG run's logged actions again on its data, into a new folder. No model is called."""

import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from sate_agents.rollout import Rollout
from sate_gym.core.errors import DataError, SettingError
from sate_gym.runs.benchmark import benchmark_type
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.records import EpisodeRecord
from sate_gym.runs.run import Run
from sate_gym.runs.stored import MANIFEST
from sate_gym.runs.writer import Rank, RunWriter
from sate_gym.svag.benchmark import SvagBenchmark
from sate_gym.svag.results import STRICT_RULE


class Rescorer:
    """A run with its data open again. `data` is needed only if the annotations have moved."""

    def __init__(self, run: Run, data: str | None = None, videos: Path | None = None) -> None:
        self.run, manifest = run, run.manifest
        if benchmark_type(manifest.env) is not SvagBenchmark or manifest.env_settings.get("wrappers"):
            raise DataError(f"{run.folder}: cannot be played again. Give a run of SVAG-Grounding-v0 without wrappers.")
        options = {name: value for name, value in manifest.env_settings.items() if name not in STRICT_RULE}
        options |= {"videos": videos, "skip_missing": bool(manifest.data.skipped)}
        try:
            self._episodes = EpisodeSet(manifest.env, data or manifest.data.name, options)
        except DataError as error:
            raise DataError(
                f"{run.folder}: its data, {data or manifest.data.name}, cannot be opened again. "
                "Give --videos as the run had it, and --data if the annotations have moved.",
                error.problems or [str(error)],
            ) from error
        self.benchmark = self._episodes.parts[0]
        if self.benchmark.summary.fingerprint != manifest.data.fingerprint:
            raise DataError(
                f"{self.benchmark.summary.name}: is not the data that {run.folder} was run on. "
                "Give that run's annotations with --data, and its videos with --videos."
            )

    def write(
        self, out: Path, episodes: Callable[[], Iterable[EpisodeRecord]], settings: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Write a run of these episodes' turns, with these of the policy's settings changed, and return its metrics."""
        if out.resolve() == self.run.folder.resolve():
            raise SettingError(f"{out}: is the run that is being read. Give a new folder for --out.")
        before, indices = self.run.manifest, self.benchmark.indices
        manifest = replace(
            before,
            env_settings=before.env_settings | STRICT_RULE,
            policy_settings={**before.policy_settings, **settings},
        )
        plan = (range(before.planned) if indices is None else indices)[: before.planned]
        # Two runs with the same settings may hold other replies, as when a model's sampling has no seed.
        if (out / MANIFEST).is_file() and (foreign := {*map(_said, Run(out).episodes())} - {*map(_said, episodes())}):
            raise SettingError(
                f"{out}: holds episodes that do not come from {self.run.folder}, such as index {min(foreign)[0]}. "
                "Give a new folder for --out."
            )
        writer = RunWriter(out, manifest, self._episodes, plan, Rank())
        try:
            for episode in (episode for episode in episodes() if episode.index not in writer.before):
                with closing(
                    Rollout(self._episodes, episode.index, "observations", before.seed, threading.Event())
                ) as rollout:
                    rollout.replay(episode.turns)
                if rollout.record is not None:
                    writer.add_episode(replace(rollout.record, seconds=episode.seconds))
        finally:
            _, metrics = writer.close(played=False)
        if writer.trouble:
            raise writer.trouble
        return metrics


def _said(episode: EpisodeRecord) -> tuple[int, int]:
    return episode.index, hash(msgspec.json.encode(episode.turns, order="sorted"))
