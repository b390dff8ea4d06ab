"""`sate-gym grid` as one Python call: a run for every combination of policies, settings and seeds."""

import gc
import hashlib
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from sate_agents.chat import WarnOnce
from sate_agents.config import Config, Configs, load_config, refuse_unused
from sate_agents.estimates import Estimate, total
from sate_agents.evaluation import Result, estimate, evaluate, run_job
from sate_agents.job import Job, without_videos
from sate_agents.registration import config_for, spec_of
from sate_agents.wrapper import PolicyLike
from sate_gym.core import arguments
from sate_gym.core.errors import DataError, SettingError
from sate_gym.core.files import locked
from sate_gym.core.fingerprints import described, fingerprint, in_use
from sate_gym.core.keys import argument_without_key, without_keys
from sate_gym.core.settings import flat_name
from sate_gym.runs.run import Run, holds_work
from sate_gym.runs.stored import MANIFEST

MAX_RUNS = 10_000


class Cell(NamedTuple):
    """One run of a grid. Its name depends on nothing else in the grid, so a grid can grow."""

    name: str
    policy: PolicyLike
    env: str
    data: Any
    seed: int
    config: Config


def evaluate_grid(
    policies: PolicyLike | Sequence[PolicyLike],
    env: str = "SATE-Active-v0",
    data: Any = None,
    *,
    out: str | os.PathLike[str],
    vary: Mapping[str, Iterable[Any]] | None = None,
    seeds: Iterable[int] = (0,),
    limit: int | None = None,
    config: Configs = None,
    progress: bool = True,
    **settings: Any,
) -> list[Result]:
    """Evaluate every policy under every combination of some settings, with every seed. Calling it again resumes.

    Args:
        policies: One or more of what `evaluate` takes.
        env: A benchmark's id, or any Gymnasium id that wraps one.
        data: As for `evaluate`.
        out: The folder that gets a run folder for each combination. `sate-gym leaderboard` takes it whole.
        vary: The values to try of each setting, or of `env` or `data`. None stands for not giving the setting.
        seeds: The policies' seeds.
        limit: Play only the first so many questions in each run.
        config: A `Config`, presets or files of settings.
        progress: Whether to show each run's progress and table.
        **settings: Settings of all the runs. A `budget` is for the whole folder, not for each run.

    Returns:
        A result for each run. If one stops early, as when the budget is used up, the later ones are not played.

    >>> grid = {"vary": {"max_turns": [1, 8]}, "limit": 4, "image_size": (64, 36), "progress": False}
    >>> [result.metrics["avg_steps"] > 1 for result in evaluate_grid("sweep", out="turns", **grid)]
    [False, True]
    """
    cells = plan_grid(policies, env, data, vary or {}, seeds, load_config(config, **settings))
    return play_cells(cells, Path(out).expanduser(), limit, progress)


def check_grid_folder(folder: Path) -> None:
    if (folder / MANIFEST).exists() or folder.is_file():
        raise SettingError(f"{folder}: is a {'file' if folder.is_file() else 'run'}, not a grid. Give another --out.")


def play_cells(cells: Sequence[Cell], folder: Path, limit: int | None, progress: bool) -> list[Result]:
    """Check all the runs, and then play them in order, on one budget.

    Only a server can say whether it has a model and takes a key. So each later one first plays an episode of its run.
    """
    check_grid_folder(folder)
    (cells, untried), results = _checked(cells, limit, folder), []
    budget = cells[0].config.given.get("budget")
    with nullcontext() if budget is None else _hold_on_the_budget(folder):
        costs = {} if budget is None else {path.parent: _cost(path.parent) for path in folder.glob(f"*/{MANIFEST}")}

        def within_budget(cell: Cell) -> Config:
            others = math.fsum(cost for path, cost in costs.items() if path != folder / cell.name)
            return cell.config if budget is None else cell.config.replace(budget=max(budget - others, 0.0))

        for cell in (cell for cell in cells if cell.name in untried):
            own, whole = folder / cell.name, config_for(cell.policy, within_budget(cell), {})
            job = Job(cell.policy, cell.env, cell.data, limit, cell.seed, whole, own)
            with in_use([*job.identity.changeable, *job.episodes.wrappers]):
                costs[own] = run_job(job, most=1).metrics.get("cost") or 0.0
            del job
        for cell in cells:
            own, whole = folder / cell.name, within_budget(cell)
            options: dict[str, Any] = {"limit": limit, "seed": cell.seed, "config": whole, "progress": progress}
            results.append(result := evaluate(cell.policy, cell.env, cell.data, out=own, **options))
            costs[own] = result.metrics.get("cost") or 0.0
            gc.collect()  # a local model's weights, before the next are loaded
            if result.stopped:
                break
    return results


def _checked(cells: Sequence[Cell], limit: int | None, folder: Path | None = None) -> tuple[list[Cell], set[str]]:
    """Make every run without playing it, so that a fault in the last is found before the first is paid for.

    A setting needs only one run that uses it. The others pass over it. The names returned are those of the runs,
    after the first, that would be the first to ask some hosted model.
    """
    asked: set[tuple[str, Any]] = set()
    untried: set[str] = set()
    used: set[str] = set()
    unused: dict[str, None] = {}
    for cell in cells if cells[1:] else ():
        own = folder and folder / cell.name
        if cell.seed == cells[0].seed or (own and own.exists()):
            config = config_for(cell.policy, cell.config, {})
            with without_videos() if folder is None else nullcontext():
                job = Job(cell.policy, cell.env, cell.data, limit, cell.seed, config, own, alone=False)
            job.check_folder()
            served = {(one.opened_as, config.base_url) for one in job.identity.models if one.answered_by is not None}
            if served - asked and cell is not cells[0] and own and not holds_work(own):
                untried.add(cell.name)
            asked |= served
            used |= config.given.keys() - job.unused
            unused |= dict.fromkeys([] if job.identity.free else job.unused)
            del job
            gc.collect()
    refuse_unused([name for name in unused if name not in used], "this grid")
    shared = ({name: cell.config.given[name] for name in unused if name in cell.config.given} for cell in cells)
    pairs = zip(cells, shared, strict=True)
    return [cell._replace(config=cell.config.updated(own, quiet=True)) for cell, own in pairs], untried


def _hold_on_the_budget(folder: Path) -> AbstractContextManager[None]:
    """Grids that share a folder share its budget, so they take turns."""
    say = WarnOnce()
    waiting = f"{folder}: another grid is spending from this folder's budget. This one starts when that has ended."
    return locked(folder / ".budget.lock", while_waiting=lambda: say(waiting))


def plan_grid(
    policies: PolicyLike | Sequence[PolicyLike],
    env: str,
    data: Any,
    vary: Mapping[str, Iterable[Any]],
    seeds: Iterable[int],
    config: Config,
) -> list[Cell]:
    """Every run, with its settings checked. All the runs of one seed come before those of the next."""
    given = list(policies) if isinstance(policies, list | tuple) else [policies]
    axes: dict[str, list[Any]] = {}
    for name in sorted(vary, key=flat_name):
        axes.setdefault(flat_name(name), []).extend([vary[name]] if isinstance(vary[name], str) else vary[name])
    if taken := axes.keys() & {"seed", "seeds", "policy", "limit", "budget"}:
        raise SettingError(f"{min(taken)} cannot be varied so. Use --seeds or repeat --policy; the rest hold for all.")
    seeds = [arguments.whole_number("seed", seed, 0, 2**63 - 1) for seed in seeds]
    if not 0 < (count := len(given) * len(seeds) * math.prod(map(len, axes.values()))) <= MAX_RUNS:
        raise SettingError(f"This grid has {count:,} runs. Give from 1 to {MAX_RUNS:,}.")
    cells: dict[str, Cell] = {}
    for seed, policy, *values in product(seeds, given, *axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        own = {name: value for name, value in chosen.items() if value is not None and name not in ("env", "data")}
        whole = load_config(config, **own)
        spelled = chosen | {name: whole.given.get(name, value) for name, value in own.items()}
        label = spec_of(policy) + ("" if isinstance(policy, str) else f" {fingerprint(policy)}")
        name = cell_name(label, spelled, seed)
        cells.setdefault(name, Cell(name, policy, chosen.get("env") or env, chosen.get("data") or data, seed, whole))
    return list(cells.values())


def cell_name(label: str, chosen: Mapping[str, Any], seed: int) -> str:
    """The name of the folder for one combination."""
    words = [f"{name}-{_keyless(name, value)}" for name, value in chosen.items()]
    name = "_".join([*map(_as_name, (label, *words)), f"seed-{seed}"])
    return name if len(name) <= 120 else f"{name[:100]}-{_digest(name)}"


def estimate_grid(cells: Sequence[Cell], limit: int | None) -> Estimate:
    """What all the runs would use together."""
    return total([estimate(c.policy, c.env, c.data, limit=limit, config=c.config) for c in _checked(cells, limit)[0]])


def _keyless(name: str, value: Any) -> str:
    return _text(without_keys(argument_without_key(name.rpartition(".")[2], value)))


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "x".join(map(_text, value))
    if isinstance(value, bool | None):
        return str(value).lower()
    return str(value) if isinstance(value, str | int | float | os.PathLike | Mapping) else described(value)


def _as_name(text: str) -> str:
    """Safe in a folder's name on any system. A text that had to change keeps a digest of what it was."""
    safe = re.sub(r"[^a-z0-9_.-]+", "-", text.lower())[-40:].strip("-.")
    return safe if safe == text else f"{safe}-{_digest(text)}"


def _digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:6]


def _cost(folder: Path) -> float:
    with suppress(DataError):  # the run's own turn will say what is wrong with it
        return Run(folder).cost or 0.0
    return 0.0
