"""Runs episode by episode: as tidy tables for pandas, and where two runs of the same questions part."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sate_gym.core.errors import DataError, SettingError, require
from sate_gym.runs.leaderboard.scoreboard import named_paths, scoreboard_of
from sate_gym.runs.records import EpisodeRecord
from sate_gym.runs.results import flattened, setting_cell
from sate_gym.runs.run import Run
from sate_gym.runs.stored import FORMAT_KEYS
from sate_gym.sate.records import ENV_IDS
from sate_gym.sate.results.benchmark import ring_paths

Results = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Record = dict[str, Any]

_ROUNDING = 1e-9


class Tables(NamedTuple):
    """Three data frames. Each begins with `run`, `name`, `policy`, `env`, `data`, `seed` and a column per setting.

    Args:
        runs: A row for each run, with its figures and whether it is `partial`.
        episodes: A row for each finished episode, with its `index`, `reward`, `steps`, tokens and outcome.
        turns: A row for each turn of those, with its `action`, `status`, `reply`, tokens and details.
    """

    runs: Any
    episodes: Any
    turns: Any


def load_tables(results: Results) -> Tables:
    """Read runs into pandas data frames.

    Args:
        results: Run folders, or folders of them such as a grid's. `NAME=PATH` fills the `name` column.

    Raises:
        DataError: If a path holds no run.
    """
    pandas = require("pandas", "analysis")
    names = {path: name for name, path in named_paths(results)}
    if not names:
        raise DataError("There is no run to load. Give at least one run folder.")
    runs = [Run(path) for path in names]
    leading = [_leading_columns(run, name) for run, name in zip(runs, names.values(), strict=True)]

    def frame(rows_of: Callable[[Run], Iterable[Record]]) -> Any:
        rows = [(first, row) for run, first in zip(runs, leading, strict=True) for row in rows_of(run)]
        own = dict.fromkeys(name for _, row in rows for name in row)
        renamed = {name: f"setting:{name}" if name in own else name for first in leading for name in first}
        records = [{renamed[name]: value for name, value in first.items()} | row for first, row in rows]
        return pandas.DataFrame(records, columns=[*renamed.values(), *own])

    return Tables(frame(_figures), frame(_episodes), frame(_turns))


def _leading_columns(run: Run, name: str) -> Record:
    manifest = run.manifest
    row: Record = {"run": str(run.folder), "name": name or manifest.policy, "policy": manifest.policy}
    row |= {"env": manifest.env, "data": manifest.data.name, "seed": manifest.seed}
    for key, value in flattened(manifest.policy_settings | manifest.env_settings).items():
        row[f"setting:{key}" if key in row else key] = setting_cell(key, value)
    return row


def _figures(run: Run) -> Iterator[Record]:
    metrics = scoreboard_of(run.manifest.env).score(run)
    apart = ("intervals", "per_task", "model", "env", "data", "parser", *FORMAT_KEYS)
    yield _plain({name: value for name, value in metrics.items() if name not in apart})


def _episodes(run: Run) -> Iterator[Record]:
    explored = dict(ring_paths(run)) if run.manifest.env == ENV_IDS["active"] else {}
    for episode in run.episodes():
        row = {"index": episode.index, "reward": episode.reward, "steps": len(episode.turns)}
        row |= {} if episode.shaped_reward is None else {"shaped_reward": episode.shaped_reward}
        for name in ("input_tokens", "output_tokens"):
            row[name] = sum(getattr(turn.usage, name) for turn in episode.turns)
        outcome = _plain(episode.outcome)
        if run.manifest.env in ENV_IDS.values():
            outcome |= {"views": tuple(episode.outcome["views"]), "action": episode.turns[-1].action}
        if walk := explored.get(episode.index):
            outcome |= {"revisits": walk.revisits, "reversals": walk.reversals, "confidence": walk.confidence}
        yield row | {name: value for name, value in outcome.items() if name not in row}


def _turns(run: Run) -> Iterator[Record]:
    active = run.manifest.env == ENV_IDS["active"]
    for episode in run.episodes():
        for number, turn in enumerate(episode.turns, 1):
            row: Record = {"index": episode.index, "turn": number}
            row |= {"view": episode.outcome["views"][number - 1]} if active else {}
            row |= {"action": turn.action, "status": turn.status, "reply": turn.reply, "reasoning": turn.reasoning}
            row |= {"input_tokens": turn.usage.input_tokens, "output_tokens": turn.usage.output_tokens}
            yield row | {name: value for name, value in _plain(turn.details).items() if name not in row}


def _plain(values: Mapping[str, Any]) -> Record:
    """The single values, nested ones under dotted names."""
    return {name: value for name, value in flattened(values).items() if not isinstance(value, list | tuple)}


class Difference(NamedTuple):
    """One episode that two runs played differently.

    Args:
        kind: `first better` or `second better`: only that run was right or, where neither or both were, it earned
            more. `same score` if they earned the same by other actions.
        first: The episode in the first run.
        second: The same in the second.
    """

    kind: str
    first: EpisodeRecord
    second: EpisodeRecord


def differing_episodes(
    first: Run | str | os.PathLike[str], second: Run | str | os.PathLike[str], *, paths: bool = False
) -> list[Difference]:
    """The episodes that both runs have finished, and on which they differ, in order of index.

    Args:
        first: A run or its folder.
        second: Another run of the same environment and data.
        paths: Whether any other action counts. Otherwise an episode is listed if one run was right and the other was
            not, or, where the environment does not say who was right, if their rewards differ.

    Raises:
        SettingError: If the runs did not play the same questions.
    """
    one, other = (run if isinstance(run, Run) else Run(run) for run in (first, second))
    if (one.manifest.env, one.manifest.data.fingerprint) != (other.manifest.env, other.manifest.data.fingerprint):
        played = (f"{run.folder} played {run.manifest.data.name} in {run.manifest.env}" for run in (one, other))
        raise SettingError(
            f"These are not the same questions: {', and '.join(played)}. Give two runs of the same data."
        )
    found = []
    mine = (episode for episode in one.episodes() if episode.index in other)
    theirs = (episode for episode in other.episodes() if episode.index in one)
    for own, its in zip(mine, theirs, strict=True):
        judged = "correct" in own.outcome and "correct" in its.outcome
        rightness = bool(own.outcome["correct"]) - bool(its.outcome["correct"]) if judged else 0
        gain = own.reward - its.reward
        lead = rightness or (gain if abs(gain) > _ROUNDING else 0)
        acted_alike = [turn.action for turn in own.turns] == [turn.action for turn in its.turns]
        if (rightness if judged else lead) or (paths and (lead or not acted_alike)):
            kind = "first better" if lead > 0 else "second better" if lead else "same score"
            found.append(Difference(kind, own, its))
    return found
