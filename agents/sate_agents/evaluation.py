"""`sate-gym eval` as one Python call: check what is asked, find its folder, play what that lacks, and score it."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from sate_agents.config import Configs
from sate_agents.estimates import Estimate
from sate_agents.job import Job, without_videos
from sate_agents.loop import NO_USAGE, Budget, Loop
from sate_agents.ranks import launched_rank
from sate_agents.registration import config_for
from sate_agents.wrapper import PolicyLike
from sate_gym.core.errors import SettingError
from sate_gym.core.fingerprints import in_use
from sate_gym.core.keys import without_keys
from sate_gym.runs.figures import plain
from sate_gym.runs.results import print_results
from sate_gym.runs.writer import RunWriter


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
        return str(without_keys("\n".join([*lines, f"Run it again to resume {self.folder}."])))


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
    with in_use([*job.identity.changeable, *job.episodes.wrappers]):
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
    with without_videos():
        job = Job(policy, env, data, limit, 0, config_for(policy, config, settings))
    return job.estimate(job.plan)._replace(standing=job.standing)


def run_job(
    job: Job, progress: bool = False, on_progress: Callable[[int], None] = lambda done: None, most: int | None = None
) -> Result:
    """Play what a job's folder lacks, or at `most` so many of those episodes.

    `on_progress` is told how many episodes are done, at first and as they end.
    """
    rank, console = launched_rank(), Console(stderr=True, quiet=not progress)

    def notify(message: str) -> None:
        console.print(plain(message), soft_wrap=True)

    if earlier := job.unfinished_before_an_edit():
        notify(
            f"Your code has changed, so this is a new run. To go on instead: --out {earlier} --set resume_edited=true"
        )
    writer = RunWriter(job.folder, job.manifest, job.episodes, job.plan, rank, job.settings.resume_edited)
    spent, allowed = writer.before.cost, None if job.identity.free else job.settings.budget
    budget = Budget(
        math.inf if allowed is None else (allowed - (spent or 0.0)) / rank.count, writer.before.dearest_turn
    )
    loop = Loop(job.episodes, job.policy, writer, budget, notify)
    left, loop.todo = len(loop.todo), loop.todo[:most]
    used = writer.before.usage
    loop.unmetered = allowed is not None and not (job.identity.metered or used.input_tokens or used.output_tokens)
    names = {model.opened_as: model.answered_by for model in job.identity.models if model.answered_by is not None}
    for spec, own in names.items():
        own[:] = writer.before.manifest.answered_by.get(spec, ())
    try:
        if loop.unmetered and loop.todo and len(writer.before) and not used.billed:
            raise SettingError(NO_USAGE)
        done = len(writer.share) - left
        where = job.folder if rank.count == 1 else f"{job.folder} (rank {rank.number} of {rank.count})"
        notify(f"Run folder: {where}" + (f"; resuming with {done:,} of {len(writer.share):,} done" if done else ""))
        if loop.todo and job.identity.models and job.standing:
            notify(job.standing)
        if loop.todo and job.settings.prices:
            notify(str(job.estimate(loop.todo)))
        with _progress_bar(console, hidden=not loop.todo or rank.number > 0) as bar:
            task = bar.add_task(job.manifest.env, total=len(writer.share), completed=done, note="")

            def update() -> None:
                writer.note_models(names)
                notes = [f"{len(loop.failures):,} failed"] if loop.failures else []
                if spent is not None:
                    notes.append(f"cost {spent + budget.spent:,.2f}")
                bar.update(task, completed=done + loop.finished, note=", ".join(notes))
                on_progress(done + loop.finished)

            loop.on_progress = update
            update()
            loop.play(job.settings.concurrency or job.policy.concurrency)
            update()  # a turn's cost is settled after its progress is noted
    except BaseException:
        with suppress(Exception):  # what stopped the run is the error to show; a full disk will fail here too
            writer.close(played=loop.finished > 0)
        raise
    _, metrics = writer.close(played=bool(loop.todo))
    result = Result(job.folder, metrics, left - loop.finished, loop.failures, loop.stopped)
    if progress and ((result.complete and writer.was_last) or result.remaining):
        print_results(metrics)
    elif progress:
        notify(f"Rank {rank.number} has done its share. The last rank to finish shows the results.")
    return result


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
