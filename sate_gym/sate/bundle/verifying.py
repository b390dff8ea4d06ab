"""Check a bundle from its actions up, and say what that does and does not prove."""

import math
import os
import tempfile
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from sate_gym.core.errors import DataError, SateGymError, quoted
from sate_gym.core.files import read_json
from sate_gym.core.sources import scheme_of
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.log import read_log
from sate_gym.runs.records import EpisodeRecord
from sate_gym.runs.report.default import stored_data
from sate_gym.runs.results import wrapped_text
from sate_gym.runs.run import EPISODES, METRICS, Run
from sate_gym.runs.stored import BUNDLE_FORMAT, MANIFEST, comparable_metrics, has_earlier_intervals
from sate_gym.sate.bundle.archive import unpack
from sate_gym.sate.bundle.replay import replay_faults, replies_doubt
from sate_gym.sate.records import ENV_IDS
from sate_gym.sate.results import benchmark as sate
from sate_gym.sate.results.benchmark import PREDICTIONS

# What a reader may have to take on trust. `{}` stands for the names of the runs in question.
_NO_DATA = (
    "that the questions, answers and first views in {} are the data's own, and that none is left out: give --data to "
    "check"
)
_EARLIER_INTERVALS = (
    "the intervals that it was packed with: they come from an earlier method, which is too narrow on small samples. "
    "Those shown here are made anew from the episodes"
)
_UNSIGNED = "that the named model wrote these replies, unaided and at the first try: a bundle is not signed"


class VerifiedRun(NamedTuple):
    name: str
    """Its folder inside the bundle."""
    metrics: dict[str, Any]
    checked_against_data: bool
    replies_doubt: str
    """What is not proved of its replies, with `{}` for the names of runs. Empty if they give the logged actions."""

    @property
    def replies_checked(self) -> bool:
        return not self.replies_doubt


@dataclass(frozen=True)
class Verified:
    """A bundle that passed. `str` says what was proved, and what was not.

    Attributes:
        path: The bundle.
        runs: For each run, its `name` in the bundle, its `metrics`, and whether it was `checked_against_data`. The
            figures and their intervals are made anew from the episodes, and are never the bundle's own word.
        format: The bundle's format.
    """

    path: Path
    runs: list[VerifiedRun]
    format: int = BUNDLE_FORMAT

    @property
    def not_proved(self) -> list[str]:
        """The claims that a reader still has to take on trust."""
        doubts = {_NO_DATA: [run.name for run in self.runs if not run.checked_against_data]}
        for run in self.runs:
            if run.replies_doubt:
                doubts.setdefault(run.replies_doubt, []).append(run.name)
        found = [doubt.format(", ".join(names)) for doubt, names in doubts.items() if names]
        if has_earlier_intervals(self.format):
            found.append(_EARLIER_INTERVALS)
        return [*found, _UNSIGNED]

    def as_json(self) -> dict[str, Any]:
        """The same as JSON values."""
        runs = [
            {"name": run.name, "checked_against_data": run.checked_against_data, **run.metrics} for run in self.runs
        ]
        return {"format": self.format, "verified": True, "not_proved": self.not_proved, "runs": runs}

    def __str__(self) -> str:
        episodes = sum(run.metrics["total_samples"] for run in self.runs)
        lines = [
            f"Verified {self.path}: {episodes:,} episodes replay under the environment's rules, and the figures and "
            "CSV follow from them."
        ]
        for run in self.runs:
            if "shaped" in run.metrics:
                lines.append(f"{run.name} was {wrapped_text(run.metrics['shaped']['wrappers'])}")
        if read := [run.name for run in self.runs if run.metrics["parser"] and run.replies_checked]:
            lines.append(f"The replies of {', '.join(read)}, read again by their rule, give the logged actions.")
        if checked := [run.name for run in self.runs if run.checked_against_data]:
            lines.append(f"The questions of {', '.join(checked)} are those of the data.")
        return "\n".join([*lines, *(f"Not proved: {claim}." for claim in self.not_proved)])


def verify_bundle(path: str | os.PathLike[str], data: Any = None) -> Verified:
    """Replay a bundle's actions, and check that its figures and CSV follow from them. Nothing in it is executed.

    Args:
        path: The bundle.
        data: The true questions, as `evaluate` takes them. Generated scenes are made again without being given.

    Returns:
        The runs' figures, and what was and was not proved.

    Raises:
        DataError: If it fails. Its `problems` list what does not hold.
    """
    with open_verified(path, data) as (verified, _):
        return verified


@contextmanager
def open_verified(path: str | os.PathLike[str], data: Any = None) -> Iterator[tuple[Verified, list[Run]]]:
    """Verify a bundle as `verify_bundle` does, and keep its runs unpacked for as long as the block lasts.

    Args:
        path: The bundle.
        data: The true questions, as `evaluate` takes them.

    Yields:
        What `verify_bundle` returns, and the runs.
    """
    path = Path(path).expanduser()
    with tempfile.TemporaryDirectory() as scratch:
        folders, changed, version = unpack(path, Path(scratch))
        runs, results, problems = [], [], []
        for folder in folders:
            try:
                run = _open(folder)
            except SateGymError as error:
                problems.append(str(error).replace(scratch + os.sep, ""))
                continue
            truth = _open_data(run, data)
            try:
                faults, metrics = _check(run, truth, version)
            except SateGymError as error:
                faults, metrics = [str(error).replace(f"{folder}{os.sep}", "")], {}
            problems += [f"{folder.name}/{fault}" for fault in faults]
            if not faults:
                runs.append(run)
                results.append(VerifiedRun(folder.name, metrics, truth is not None, replies_doubt(run)))
        if problems or changed:
            cure = "Ask its author to pack the runs again with `sate-gym submit`."
            raise DataError(f"{path}: FAILS verification. {cure}", problems + changed)
        yield Verified(path, results, version), runs


class _Rules(msgspec.Struct):
    image_size: tuple[int, int]
    max_turns: int
    step_penalty: float
    tasks: list[str] | None
    wrappers: list[str] = []


def _open(folder: Path) -> Run:
    run = Run(folder)
    try:
        msgspec.convert(run.manifest.env_settings, _Rules)
        if run.manifest.env not in ENV_IDS.values():
            raise ValueError(f"{quoted(run.manifest.env)} is not a SATE environment")
        if run.manifest.data.skipped and run.manifest.data.total is None:
            raise ValueError("it skips questions of endless data")
    except ValueError as error:
        raise DataError(f"{folder / MANIFEST}: is damaged ({error})") from error
    return run


def _open_data(run: Run, data: Any) -> EpisodeSet | None:
    """The true questions: those of a scheme that the run names, or else the reader's. Never a path or code from it."""
    summary, settings = run.manifest.data, run.manifest.env_settings
    options = {name: settings[name] for name in ("tasks", "start_view") if settings.get(name)}
    if all(map(scheme_of, summary.name.split(" + "))):
        with suppress(SateGymError):
            named = EpisodeSet(run.manifest.env, stored_data(run), options)
            if named.summary.fingerprint == summary.fingerprint:  # otherwise, another version of the generator
                return named
    options["skip_missing"] = bool(summary.skipped)
    return None if data is None else EpisodeSet(run.manifest.env, data, options)


def _check(run: Run, truth: EpisodeSet | None, version: int) -> tuple[list[str], dict[str, Any]]:
    if faults := [f"{MANIFEST}: {fault}" for fault in _plan_faults(run, truth)]:
        return faults, {}
    if faults := [f"{EPISODES}, {fault}" for fault in replay_faults(run, truth)]:
        return faults, {}
    metrics = sate.SateBenchmark.score(run)
    claimed, found = comparable_metrics(
        version, read_json(run.folder / METRICS, 16 * 2**20), msgspec.json.decode(msgspec.json.encode(metrics))
    )
    if isinstance(claimed, dict):  # their wording changes between releases, and the reader is shown those made here
        claimed, found = claimed | {"warnings": None}, found | {"warnings": None}
    faults = [f"{METRICS}: {fault}" for fault in _differences(claimed, found)]
    packed = (run.folder / PREDICTIONS).replace(run.folder / "packed.csv")
    sate.SateBenchmark.export(run)
    with packed.open("rb") as theirs, (run.folder / PREDICTIONS).open("rb") as ours:
        if line := next((n for n, (one, other) in enumerate(zip_longest(theirs, ours), 1) if one != other), None):
            faults.append(f"{PREDICTIONS}, line {line}: is not what the episodes give")
    return faults, metrics


def _plan_faults(run: Run, truth: EpisodeSet | None) -> Iterator[str]:
    """Whether the run is as whole as it says, so that leaving out wrong answers cannot pass."""
    manifest = run.manifest
    lines = sum(1 for _ in read_log(run.folder / EPISODES, EpisodeRecord))
    if lines != len(run) or not 0 < lines <= manifest.planned:
        yield f"plans {manifest.planned:,} episodes, but the log has {lines:,} lines, for {len(run):,} questions"
    if truth is None:
        whole = None if manifest.data.total is None else manifest.data.total - manifest.data.skipped
        if not manifest.env_settings["tasks"] and manifest.available != whole:
            yield f"says that {manifest.available} questions were available, but that the data has {whole}"
    elif msgspec.structs.replace(truth.summary, name=manifest.data.name) != manifest.data:
        yield f"was not run on {truth.summary.name}: their fingerprints or sizes differ. Check --data"
    elif manifest.available != (None if truth.indices is None else len(truth.indices)):
        yield f"says that {manifest.available} questions were available, which is not so"
    else:
        endless = truth.indices is None and len(truth.parts) == 1
        if _is_shared_out(run):
            plan: Container[int] = range(2**63) if truth.indices is None else set(truth.indices)
        else:
            plan = range(manifest.planned) if endless else set(truth.first(manifest.planned))
        if strays := [episode.index for episode in run.episodes() if episode.index not in plan]:
            yield f"plans the first {manifest.planned:,} questions, and index {strays[0]} is not among them"


def _is_shared_out(run: Run) -> bool:
    """Whether people played it, who are each given their own part of the questions, or some to practise on."""
    settings = run.manifest.policy_settings
    return run.manifest.policy == "human" and any(settings.get(name) for name in ("part", "players", "feedback"))


def _differences(claimed: Any, found: Any, where: str = "") -> Iterator[str]:
    if isinstance(claimed, dict) and isinstance(found, dict):
        for key in dict.fromkeys([*found, *claimed]):
            yield from _differences(claimed.get(key, "nothing"), found.get(key, "nothing"), f"{where}.{key}")
    elif isinstance(claimed, list) and isinstance(found, list) and len(claimed) == len(found):
        for one, other in zip(claimed, found, strict=True):
            yield from _differences(one, other, where)
    elif claimed != found:
        # The last bits of a sum may differ between machines.
        floats = isinstance(claimed, float) and isinstance(found, float)
        if not (floats and math.isclose(claimed, found, abs_tol=1e-12)):
            yield f"`{where[1:]}` is given as {quoted(claimed)}, but the episodes give {quoted(found)}"
