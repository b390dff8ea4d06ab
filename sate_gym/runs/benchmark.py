"""What the episode loop and the run folder need to know about an environment, so that one of each serves them all."""

import pkgutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol

import gymnasium as gym
from rich.console import RenderableType

from sate_gym.errors import SettingError, quoted
from sate_gym.provenance import DataSummary
from sate_gym.runs.run import Run

BENCHMARKS = {
    "SATE-Active-v0": "sate_gym.runs.sate:SateBenchmark",
    "SATE-Passive-v0": "sate_gym.runs.sate:SateBenchmark",
    "SVAG-Grounding-v0": "sate_gym.runs.svag:SvagBenchmark",
}


class Benchmark(Protocol):
    """An environment with its data open. Threads share one."""

    exports: ClassVar[tuple[str, ...]]
    """The names of the files that `export` writes."""
    env_id: str
    summary: DataSummary
    settings: dict[str, Any]
    """The environment's arguments that change results, defaults filled in, as JSON values."""
    indices: Sequence[int] | None
    """What `reset(options={"index": …})` takes, in order. None for endless data."""

    def __init__(self, env_id: str, data: Any, options: Mapping[str, Any]) -> None:
        """Open and check the data. `options` holds the environment's arguments that the user gave.

        They are among `image_size`, `max_turns`, `step_penalty`, `tasks`, `skip_missing`, `videos` and `num_frames`.
        One that does not apply is a `SettingError`.
        """

    def make_env(self) -> gym.Env[Any, Any]:
        """A cheap new environment on the open data."""

    def labels(self, index: int) -> Any:
        """The true record of an episode, for policies with `labels` access."""

    def encode_action(self, action: Any) -> Any:
        """An action as JSON values, for the log. Raises `SettingError` for what is not an action."""

    def decode_action(self, stored: Any) -> Any:
        """The action that `encode_action` stored."""

    def outcome(self, index: int, infos: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """The facts to log for a finished episode, given the `info` of its reset and of each step."""

    def prepare(self, folder: Path) -> None:
        """Store whatever else the run will need to stand alone. Called at each start."""

    @staticmethod
    def score(run: Run) -> dict[str, Any]:
        """The content of `metrics.json`, `run.standing()` included, from the folder alone. It may have no episodes."""

    @staticmethod
    def export(run: Run) -> None:
        """Write the benchmark's own result files into the folder."""

    @staticmethod
    def table(metrics: dict[str, Any]) -> RenderableType:
        """The figures for a terminal. `tables.print_results` puts the run's standing around them."""


def canonical_id(env_id: str) -> str:
    """An environment's id, from any letter case and with or without the `sate_gym:` prefix."""
    for known in BENCHMARKS:
        if env_id.lower().removeprefix("sate_gym:") == known.lower():
            return known
    raise SettingError(f"There is no environment {quoted(env_id)}. Choose from: {', '.join(BENCHMARKS)}.")


def benchmark_type(env_id: str) -> type[Benchmark]:
    found: type[Benchmark] = pkgutil.resolve_name(BENCHMARKS[canonical_id(env_id)])
    return found
