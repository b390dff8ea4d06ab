"""`sate-gym eval` as one Python call: check what is asked, find its folder, play what that lacks, and score it."""

import hashlib
import math
import os
import platform
import re
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from sate_agents.config import Config, Configs, warn_of_unused
from sate_agents.loop import Budget, Loop
from sate_agents.models.registration import over_stored
from sate_agents.ranks import launched_rank
from sate_agents.registration import config_for, factory_settings, make_policy, spec_of
from sate_agents.rollout import Rollout
from sate_agents.settings import RunSettings
from sate_agents.wrapper import WRAPS, PolicyLike
from sate_gym.core import arguments
from sate_gym.core.errors import DataError, SateGymWarning, SettingError
from sate_gym.core.fingerprints import fingerprint, in_use
from sate_gym.core.sources import ESTIMATING
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.figures import plain
from sate_gym.runs.records import Manifest, Usage
from sate_gym.runs.results import print_results
from sate_gym.runs.resuming import continues
from sate_gym.runs.run import holds_work
from sate_gym.runs.stored import read_manifest
from sate_gym.runs.writer import RunWriter

RUNS = Path("runs")
_PACKAGES = ("sate-gym", "gymnasium", "numpy", "pillow", "av", "openai", "torch", "transformers", "peft")


@dataclass(frozen=True)
class Result:
    """How a call of `evaluate` ended.

    Attributes:
        folder: The run folder, which `Run`, `sate-gym report` and `sate-gym leaderboard` read.
        metrics: The content of `metrics.json`. Any reasons to doubt the score are under `warnings`.
        remaining: How many of this process's episodes are still to be done. Call `evaluate` again to do them.
        failures: Why episodes failed, by index. They are not scored. The folder's `failures.jsonl` keeps the reasons.
        stopped: Why the run gave up early, if it did.
    """

    folder: Path
    metrics: dict[str, Any] = field(repr=False)
    remaining: int
    failures: dict[int, str] = field(repr=False)
    stopped: str | None = None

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
        lines += [f"  index {index}: {_abridged(reason)}" for index, reason in sorted(self.failures.items())[:3]]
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
    data: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    limit: int | None = None,
    seed: int = 0,
    config: Configs = None,
    progress: bool = True,
    wrappers: Sequence[Any] | None = None,
    **settings: Any,
) -> Result:
    """Run a policy over the data, saving each episode as it ends. Calling it again resumes.

    Args:
        policy: A spec such as `hf:MODEL`; or a `Policy`, a `ChatModel` or a function of the `Episode`.
        env: A benchmark's id, or any Gymnasium id that wraps one.
        data: A path, a name such as `generated:normal/test` (the default), a source or a `py:` reference to one.
            A list plays all of several sources. With weights, as in `{first: 3, second: 1}`, it keeps those
            proportions, and ends when a source runs out.
        out: The run folder. By default one under `runs/`, named after the settings.
        limit: Play only the first so many questions. A later call may raise it.
        seed: Decides all that is random in policies.
        config: A `Config`, presets or files of settings.
        progress: Whether to show a progress bar and the results table.
        wrappers: Each is called with the environment, the first innermost. The figures stay the benchmark's own,
            and the wrappers' reward is reported beside them.
        **settings: Any settings of `Config`, which override `config`.

    Returns:
        The folder and its figures. Episodes that fail through no fault of the model are not scored, so check
        `Result.complete`. If an exception stops the run, Ctrl-C included, the results so far are written first.

    >>> result = evaluate("sweep", data="generated:easy/test", limit=4, image_size=(64, 36), progress=False)
    >>> result.complete, result.metrics["accuracy"]
    (True, 1.0)
    """
    settings |= {} if wrappers is None else {"wrappers": wrappers}
    folder = None if out is None else Path(out).expanduser()
    job = Job(policy, env, data, limit, seed, config_for(policy, config, settings), folder)
    with in_use([policy, *job.episodes.wrappers]):
        return run_job(job, progress)


def estimate(
    policy: PolicyLike,
    env: str = "SATE-Active-v0",
    data: Any = None,
    *,
    limit: int | None = None,
    config: Configs = None,
    **settings: Any,
) -> Estimate:
    """Check the data and settings, and say what `evaluate` would use. No model is called, and nothing is written.

    SVAG's videos need not be there yet.

    Args:
        policy: As for `evaluate`.
        env: A benchmark's id, or any Gymnasium id that wraps one.
        data: As for `evaluate`.
        limit: Count only the first so many questions.
        config: A `Config`, presets or files of settings.
        **settings: Any settings of `Config`, which override `config`. Give `prices` for a cost.

    Returns:
        The least and the most tokens and cost. `str` gives them as a sentence.

    >>> estimate("random", data="generated:easy/test", limit=4, image_size=(64, 36)).episodes
    4
    """
    before = ESTIMATING.set(True)
    try:
        job = Job(policy, env, data, limit, 0, config_for(policy, config, settings))
    finally:
        ESTIMATING.reset(before)
    return job.estimate(job.plan)


class Job:
    """Checked data, a policy, the episodes to play and their folder.

    `name` stands for the policy's spec, if the policy is one of ours that was made in Python.
    """

    def __init__(
        self,
        policy: PolicyLike,
        env: str,
        data: Any,
        limit: int | None,
        seed: int,
        config: Config,
        out: Path | None = None,
        name: str | None = None,
    ) -> None:
        seed = arguments.whole_number("seed", seed, 0, 2**63 - 1)
        limit = None if limit is None else arguments.whole_number("limit", limit, 1, 10**7)
        code = "" if name or isinstance(policy, str) else fingerprint(policy)
        self.settings = config.group(RunSettings)
        episodes = EpisodeSet(env, data, config.env_options(), config.wrappers)
        self.policy = make_policy(policy, episodes.env_id, config)
        trained = over_stored(str(self.policy.settings.get(WRAPS, "")), config)
        if trained.env_options().keys() != config.env_options().keys():  # a wrapper may hold a checkpoint of ours
            episodes = EpisodeSet(env, data, trained.env_options(), config.wrappers)
        if self.settings.budget is not None and self.policy.batched:
            raise SettingError("A budget applies to hosted models, and this policy runs in batches here. Leave it out.")
        self.episodes, self.plan = episodes, episodes.first(limit)
        self.manifest = Manifest(
            env=episodes.env_id,
            policy=name or spec_of(policy),
            access=self.policy.access,
            seed=seed,
            data=episodes.summary,
            env_settings=episodes.settings,
            policy_settings={**self.policy.settings, **factory_settings(config)},
            planned=len(self.plan),
            available=None if episodes.indices is None else len(episodes.indices),
            prices=self.settings.prices,
            reader_prices=self.settings.reader_prices,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            versions=_versions(),
            policy_fingerprint=code,
        )
        self._out, self.folder = out, out or self._default_folder()
        warn_of_unused(config, f"a run of {self.manifest.policy} on {episodes.env_id}")
        self._warn_of_another_policy()

    def narrow(self, plan: Sequence[int], **settings: Any) -> None:
        """Play only these episodes, and record the settings that chose them."""
        recorded = self.manifest.policy_settings | settings
        self.manifest = msgspec.structs.replace(self.manifest, policy_settings=recorded, planned=len(plan))
        self.plan, self.folder = plan, self._out or self._default_folder()

    def estimate(self, indices: Sequence[int]) -> Estimate:
        """Scale up from a few episodes' openings."""
        sample = indices[:: math.ceil(len(indices) / 8)]
        sums, locate = [Usage(), Usage()], self.episodes.locate
        inputs = {index: (id(part), part.shared_input(own)) for index in indices for part, own in [locate(index)]}
        sharing = Counter(inputs.values())
        for index in sample:
            with closing(Rollout(self.episodes, index, self.policy.access, 0, threading.Event())) as rollout:
                rollout.episode.sharing = sharing[inputs[index]]
                expected = self.policy.expected_usage(rollout.episode)
            sums = [total + one for total, one in zip(sums, expected, strict=True)]
        least, most = (Usage(*(n * len(indices) // len(sample) for n in msgspec.structs.astuple(s))) for s in sums)
        return Estimate(
            len(indices), least, most, self.manifest.cost(least, Usage()), self.manifest.cost(most, Usage())
        )

    def _default_folder(self) -> Path:
        """The same for the same settings, so that repeating a command resumes it."""
        name = re.sub(r"[^A-Za-z0-9]+", "-", self.manifest.policy)[-60:].strip("-")
        stem = re.sub(r"[^\w.-]+", "-", f"{self.episodes.env_id.removesuffix('-v0').lower()}-{name}")
        code = self.manifest.policy_fingerprint
        identity = msgspec.json.encode(self.manifest.identity(), order="sorted") + code.encode()
        own = RUNS / f"{stem}-{hashlib.sha256(identity).hexdigest()[:8]}"
        for folder in [] if own.exists() else sorted(RUNS.glob(f"{stem}-*")):
            kept = _begun(folder)
            if kept and kept.policy_fingerprint == code and continues(folder, self.manifest, self.episodes):
                return folder
        return own

    def _warn_of_another_policy(self) -> None:
        """Mending a policy that crashed must not lose its run, so this is no reason to refuse."""
        kept, wanted = _begun(self.folder), self.manifest
        other_code = kept and kept.policy_fingerprint not in ("", wanted.policy_fingerprint)
        if kept and other_code and kept.identity() == wanted.identity():
            warnings.warn(
                f"{self.folder}: its episodes were played by a {wanted.policy} with other code or attributes, and are "
                "kept. If this is another policy, give it another folder.",
                SateGymWarning,
                stacklevel=4,
            )


def run_job(job: Job, progress: bool = False, on_progress: Callable[[int], None] = lambda done: None) -> Result:
    """Play what a job's folder lacks. `on_progress` is told how many episodes are done, at first and as they end."""
    rank, console = launched_rank(), Console(stderr=True, quiet=not progress)

    def notify(message: str) -> None:
        console.print(plain(message), soft_wrap=True)

    writer = RunWriter(job.folder, job.manifest, job.episodes, job.plan, rank)
    spent = writer.before.cost
    allowance = math.inf if job.settings.budget is None else (job.settings.budget - (spent or 0.0)) / rank.count
    budget = Budget(allowance, writer.before.dearest_turn)
    loop = Loop(job.episodes, job.policy, writer, budget, notify)
    try:
        done = len(writer.share) - len(loop.todo)
        where = job.folder if rank.count == 1 else f"{job.folder} (rank {rank.number} of {rank.count})"
        notify(f"Run folder: {where}" + (f"; resuming with {done:,} of {len(writer.share):,} done" if done else ""))
        if loop.todo and job.settings.prices:
            notify(str(job.estimate(loop.todo)))
        with _progress_bar(console, hidden=not loop.todo or rank.number > 0) as bar:
            task = bar.add_task(job.manifest.env, total=len(writer.share), completed=done, note="")

            def update() -> None:
                notes = [f"{len(loop.failures):,} failed"] if loop.failures else []
                if spent is not None:
                    notes.append(f"cost {spent + budget.spent:,.2f}")
                bar.update(task, completed=done + loop.finished, note=", ".join(notes))
                on_progress(done + loop.finished)

            loop.on_progress = update
            update()
            loop.play(job.settings.concurrency or job.policy.concurrency)
    except BaseException:
        with suppress(Exception):  # what stopped the run is the error to show; a full disk will fail here too
            writer.close(played=loop.finished > 0)
        raise
    _, metrics = writer.close(played=bool(loop.todo))
    result = Result(job.folder, metrics, len(loop.todo) - loop.finished, loop.failures, loop.stopped)
    if progress and ((result.complete and writer.was_last) or result.remaining):
        print_results(metrics)
    elif progress:
        notify(f"Rank {rank.number} has done its share. The last rank to finish shows the results.")
    return result


def _begun(folder: Path) -> Manifest | None:
    """A folder's manifest, if it holds some work. What is wrong with a folder is for the run's writer to say."""
    with suppress(DataError, OSError):
        if holds_work(folder):
            return read_manifest(folder)
    return None


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _abridged(reason: str) -> str:
    """A failure's description may quote a whole response, and its cure comes on the next line."""
    return "\n".join(line if len(line) <= 500 else f"{line[:500]} …" for line in reason.splitlines())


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
