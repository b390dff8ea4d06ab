"""`sate-gym eval` as one Python call."""

import hashlib
import math
import os
import platform
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from sate_agents.budget import Budget
from sate_agents.config import Config, Configs
from sate_agents.loop import Loop
from sate_agents.policy import Policy
from sate_agents.ranks import launched_rank
from sate_agents.rollout import Rollout
from sate_agents.specs import PolicyLike, config_for, make_policy, spec_of
from sate_gym import arguments
from sate_gym.errors import SettingError
from sate_gym.runs.benchmark import Benchmark, benchmark_type, canonical_id
from sate_gym.runs.records import Manifest, Usage
from sate_gym.runs.tables import plain, print_results
from sate_gym.runs.writer import RunWriter

DEFAULT_DATA = "generated:normal/test"
_PACKAGES = ("sate-gym", "gymnasium", "numpy", "pillow", "av", "openai", "torch", "transformers", "peft")


@dataclass(frozen=True)
class Result:
    """How a call of `evaluate` ended."""

    folder: Path
    metrics: dict[str, Any] = field(repr=False)
    """The content of `metrics.json`."""
    remaining: int
    """How many of this process's episodes are still to be done. Call `evaluate` again to do them."""
    failures: dict[int, str] = field(repr=False)
    """Why episodes failed, by index. They are not scored."""
    stopped: str | None = None
    """Why the run gave up early."""

    @property
    def complete(self) -> bool:
        """Whether the whole run is done, other ranks' shares included."""
        return bool(self.metrics["complete"])

    @property
    def shortfall(self) -> str:
        """What is left to do and why, for people. Empty if nothing is."""
        if not self.remaining:
            return ""
        lines = [f"The run is incomplete. Episodes still to be done, and not scored: {self.remaining:,}."]
        if self.stopped:
            lines.append(f"It stopped because {self.stopped}.")
        lines += [f"  index {index}: {reason}" for index, reason in sorted(self.failures.items())[:3]]
        return "\n".join([*lines, f"Run it again to resume {self.folder}."])


class Estimate(NamedTuple):
    """What a run will take if the model always answers at once, and if it always uses every turn."""

    episodes: int
    least: Usage
    most: Usage
    least_cost: float | None
    most_cost: float | None

    def __str__(self) -> str:
        low, high = self.least, self.most
        cost = "" if self.least_cost is None else f", costing {self.least_cost:,.2f} to {self.most_cost:,.2f}"
        return (
            f"Estimate for {self.episodes:,} episodes: {low.input_tokens:,} to {high.input_tokens:,} tokens in and "
            f"{low.output_tokens:,} to {high.output_tokens:,} out{cost}. Hidden reasoning beyond max_tokens, "
            "a second reader and cache discounts are not included."
        )


def evaluate(
    policy: PolicyLike,
    env: str = "SATE-Active-v0",
    data: Any = DEFAULT_DATA,
    *,
    out: str | os.PathLike[str] | None = None,
    limit: int | None = None,
    seed: int = 0,
    config: Configs = None,
    progress: bool = True,
    **settings: Any,
) -> Result:
    """Run a policy over the data, saving each episode as it ends. Calling it again resumes.

    Args:
        policy: A spec such as `hf:MODEL`; or a `Policy`, a `ChatModel` or a function of the `Episode`.
        env: An environment's id.
        data: What the environment takes as `data`.
        out: The run folder. By default one under `runs/`, named after the settings.
        limit: Play only the first so many questions. A later call may raise it.
        seed: Decides all that is random in policies.
        config: Presets or files of settings.
        progress: Whether to show a progress bar and the results table.
        **settings: Fields of `Config`, which override `config`.

    Episodes that fail through no fault of the model are not scored: check `Result.complete`. If an exception stops
    the run, Ctrl-C included, the results so far are written first.
    """
    job = Job(policy, env, data, limit, seed, config_for(policy, config, settings))
    folder = job.default_folder() if out is None else Path(out).expanduser()
    rank = launched_rank()
    console = Console(stderr=True, quiet=not progress)

    def notify(message: str) -> None:
        console.print(plain(message), soft_wrap=True)

    writer = RunWriter(folder, job.manifest, job.benchmark, job.plan, rank)
    budget = Budget()
    if job.config.budget is not None:
        budget = Budget((job.config.budget - (writer.before.cost or 0.0)) / rank.count, writer.before.dearest_turn)
    loop = Loop(job.benchmark, job.policy, writer, budget, notify)
    try:
        done = len(writer.share) - len(loop.todo)
        where = folder if rank.count == 1 else f"{folder} (rank {rank.number} of {rank.count})"
        notify(f"Run folder: {where}" + (f"; resuming with {done:,} of {len(writer.share):,} done" if done else ""))
        if loop.todo and job.config.prices:
            notify(str(job.estimate(loop.todo)))
        with _progress_bar(console, hidden=not loop.todo or rank.number > 0) as bar:
            task = bar.add_task(job.manifest.env, total=len(writer.share), completed=done, note="")

            def update() -> None:
                notes = [f"{len(loop.failures):,} failed"] * bool(loop.failures)
                if writer.before.cost is not None:
                    notes.append(f"cost {writer.before.cost + budget.spent:,.2f}")
                bar.update(task, completed=done + loop.finished, note=", ".join(notes))

            loop.on_progress = update
            loop.play(job.config.concurrency or job.policy.concurrency)
    except BaseException:
        with suppress(Exception):  # what stopped the run is the error to show; a full disk will fail here too
            writer.close(played=loop.finished > 0)
        raise
    _, metrics = writer.close(played=bool(loop.todo))
    result = Result(folder, metrics, len(loop.todo) - loop.finished, loop.failures, loop.stopped)
    if progress and ((result.complete and writer.was_last) or result.remaining):
        print_results(metrics)
    elif progress:
        notify(f"Rank {rank.number} has done its share. The last rank to finish shows the results.")
    return result


def estimate(
    policy: PolicyLike,
    env: str = "SATE-Active-v0",
    data: Any = DEFAULT_DATA,
    *,
    limit: int | None = None,
    config: Configs = None,
    **settings: Any,
) -> Estimate:
    """Check the data and settings, and say what `evaluate` would use. No model is called, and nothing is written."""
    job = Job(policy, env, data, limit, 0, config_for(policy, config, settings))
    return job.estimate(job.plan)


class Job:
    """Checked data, a policy, and the episodes to play."""

    def __init__(self, policy: PolicyLike, env: str, data: Any, limit: int | None, seed: int, config: Config) -> None:
        env = canonical_id(env)
        seed = arguments.whole_number("seed", seed, 0, 2**63 - 1)
        limit = None if limit is None else arguments.whole_number("limit", limit, 1, 10**7)
        self.config = config
        self.benchmark: Benchmark = benchmark_type(env)(env, data, config.env_options())
        indices = self.benchmark.indices
        if indices is None and limit is None:
            raise SettingError(f"{self.benchmark.summary.name} is endless. Give --limit, or use the test split.")
        if indices is None and config.tasks:
            raise SettingError(f"{self.benchmark.summary.name} is endless, so --task cannot list it. Use val or test.")
        self.plan: Sequence[int] = range(limit or 0) if indices is None else indices[:limit]
        self.policy: Policy = make_policy(policy, env, config)
        if config.budget is not None and self.policy.batched:
            raise SettingError("A budget applies to hosted models, and this policy runs in batches here. Leave it out.")
        self.manifest = Manifest(
            env=env,
            policy=spec_of(policy),
            access=self.policy.access,
            seed=seed,
            data=self.benchmark.summary,
            env_settings=self.benchmark.settings,
            policy_settings=dict(self.policy.settings),
            planned=len(self.plan),
            available=None if indices is None else len(indices),
            prices=config.prices,
            reader_prices=config.reader_prices,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            versions=_versions(),
        )

    def default_folder(self) -> Path:
        """The same for the same settings, so that repeating a command resumes it."""
        digest = hashlib.sha256(msgspec.json.encode(self.manifest.identity(), order="sorted")).hexdigest()[:8]
        name = re.sub(r"[^A-Za-z0-9]+", "-", self.manifest.policy)[-60:].strip("-")
        return Path("runs") / f"{self.manifest.env.removesuffix('-v0').lower()}-{name}-{digest}"

    def estimate(self, indices: Sequence[int]) -> Estimate:
        """Scale up from a few episodes' openings."""
        sample = indices[:: math.ceil(len(indices) / 8)]
        sums = [Usage(), Usage()]
        for index in sample:
            rollout = Rollout(self.benchmark, index, self.policy.access, 0, threading.Event())
            sums = [total + one for total, one in zip(sums, self.policy.expected_usage(rollout.episode), strict=True)]
            rollout.close()
        least, most = (Usage(*(n * len(indices) // len(sample) for n in msgspec.structs.astuple(s))) for s in sums)
        return Estimate(
            len(indices), least, most, self.manifest.cost(least, Usage()), self.manifest.cost(most, Usage())
        )


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _progress_bar(console: Console, hidden: bool) -> Progress:
    return Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}"),
        console=console,
        disable=hidden or console.quiet,
        refresh_per_second=2,
        redirect_stdout=False,
    )
