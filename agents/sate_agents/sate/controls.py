"""The paper's controls: the same model with less freedom, with more, and with its views presented otherwise."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from sate_agents.config import Config, Configs, load_config
from sate_agents.estimates import Estimate
from sate_agents.evaluation import Result, estimate
from sate_agents.grid import Cell, play_cells
from sate_agents.models.registration import names_model
from sate_agents.registration import config_for
from sate_agents.wrapper import PolicyLike
from sate_gym.core.errors import SettingError, quoted
from sate_gym.core.references import is_reference
from sate_gym.runs.leaderboard import Table, build_tables, read_entries
from sate_gym.runs.redaction import redacted
from sate_gym.runs.run import Run
from sate_gym.runs.stored import MANIFEST
from sate_gym.sate.env import MAX_TURNS
from sate_gym.sate.records import ENV_IDS, Setting


class Control(NamedTuple):
    """A run, by how it differs from the plain one of its setting."""

    label: str
    setting: Setting
    changes: Mapping[str, Any]


CONTROLS = {
    "active": Control("Active", "active", {}),
    "one-view": Control("One view", "active", {"fixed_views": 1}),
    "two-moves": Control("Up to two views a move", "active", {"reach": 2}),
    "confidence": Control("With stated confidence", "active", {"state_confidence": True}),
    "passive": Control("Passive", "passive", {}),
    "video": Control("Views as a video", "passive", {"as_video": True}),
    "gathered": Control("Gathered views at once", "active", {}),
}
"""By the name of each run's folder. `gathered` needs `active` to have finished."""


def run_controls(
    policy: PolicyLike,
    data: Any = None,
    *,
    out: str | os.PathLike[str],
    only: Iterable[str] = (),
    limit: int | None = None,
    seed: int = 0,
    config: Configs = None,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Result]:
    """Take a chat model through SATE-Bench's controls, and the plain runs that they are held against. It resumes.

    Args:
        policy: A spec such as `openai:MODEL`, or a `ChatModel`.
        data: As for `evaluate`. It must have both Active and Passive questions.
        out: The folder that gets a run folder for each. Plain runs that are in it as `active` and `passive` are kept.
        only: Some of `one-view`, `two-moves`, `gathered`, `video` and `confidence`. By default all.
        limit: Play only the first so many questions in each run.
        seed: Decides all that is random in policies.
        config: A `Config`, presets or files of settings.
        progress: Whether to show each run's progress and table.
        **settings: Settings of all the runs. A `budget` is for the whole folder.

    Returns:
        The result of each run that was begun, by its name. If one stops early, the later ones are not begun.
    """
    folder, cells = Path(out).expanduser(), _cells(policy, data, only, seed, load_config(config, **settings))
    gathered = cells.pop("gathered", None)
    results = dict(zip(cells, play_cells(list(cells.values()), folder, limit, progress), strict=False))
    if gathered and results["active"].complete and not any(result.stopped for result in results.values()):
        again = gathered._replace(config=gathered.config.replace(views_of=folder / "active"))
        (results["gathered"],) = play_cells([again], folder, limit, progress)
    return results


def estimate_controls(
    policy: PolicyLike, data: Any, out: Path, only: Iterable[str], limit: int | None, config: Config
) -> list[Estimate]:
    """What each run that `out` lacks would use. `gathered` may get from one view to one for each turn."""
    estimates = []
    for name, cell in _cells(policy, data, only, 0, config).items():
        turns = config_for(policy, config, {}).given.get("max_turns") or MAX_TURNS
        ends = [{"fixed_views": 1}, {"fixed_views": turns}] if name == "gathered" else [{}]
        each = [estimate(policy, cell.env, data, limit=limit, config=cell.config.replace(**own)) for own in ends]
        if not (out / name / MANIFEST).exists() or len(Run(out / name)) < each[0].episodes:
            estimates.append(each[-1]._replace(least=each[0].least, least_cost=each[0].least_cost))
    return estimates


def controls_tables(results: Mapping[str, Result]) -> list[Table]:
    """A table for each setting, with every control's paired difference from the plain run."""
    tables = []
    for setting in ENV_IDS:
        own = [name for name in results if CONTROLS[name].setting == setting]
        entries = read_entries(f"{CONTROLS[name].label}={results[name].folder}" for name in own)
        if entries:
            alike = {"conditions": entries[0].conditions, "env_settings": entries[0].env_settings}
            (table,) = build_tables([replace(entry, **alike) for entry in entries], entries[0].name)  # type: ignore[arg-type]
            order = [entry.name for entry in entries]
            table.rows = [replace(row, rank=None) for row in sorted(table.rows, key=lambda row: order.index(row.name))]
            frames = any(entry.method.get("as_video") == "frames" for entry in entries)
            table.notes += ["The back end takes no video, so the model got its frames, and was told so."] * frames
            tables.append(replace(table, title=f"{table.title}, controls of {redacted(entries[0].policy)}"))
    return tables


def _cells(policy: PolicyLike, data: Any, only: Iterable[str], seed: int, config: Config) -> dict[str, Cell]:
    if isinstance(policy, str) and not (names_model(policy) or is_reference(policy)):
        raise SettingError("The controls change what a chat model is asked. Name one, as in openai:MODEL or hf:MODEL.")
    offered = [name for name in CONTROLS if name not in ENV_IDS]
    wanted = {name.strip().lower().replace("_", "-") for name in only}
    if unknown := wanted - set(offered):
        raise SettingError(f"There is no control {quoted(min(unknown))}. Choose from: {', '.join(offered)}.")
    varied = {"all_views", "views_of", *(name for control in CONTROLS.values() for name in control.changes)}
    if taken := varied & config.given.keys():
        raise SettingError(f"The controls set {min(taken)} themselves. Leave it out.")
    if not wanted:  # a model that chooses its letter writes no confidence, and its probabilities are logged instead
        wanted = set(offered) - ({"confidence"} if config_for(policy, config, {}).decoding == "choose" else set())
    wanted |= {CONTROLS[name].setting for name in wanted}
    config = config.with_defaults(parser="official")  # the careful rule does not know the longer moves
    return {
        name: Cell(name, policy, ENV_IDS[control.setting], data, seed, config.replace(**control.changes))
        for name, control in CONTROLS.items()
        if name in wanted
    }
