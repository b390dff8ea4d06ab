"""Runs as tidy tables for pandas."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sate_gym.core.errors import DataError, require
from sate_gym.runs.conditions import flattened, value_text
from sate_gym.runs.leaderboard.reading import named_paths
from sate_gym.runs.leaderboard.scoreboard import scoreboard_of
from sate_gym.runs.run import Run
from sate_gym.runs.stored import FORMAT_KEYS
from sate_gym.sate.exploration import walks
from sate_gym.sate.records import ENV_IDS

Results = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Row = dict[str, Any]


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
    shared: list[Row] = []
    rows: tuple[list[list[Row]], ...] = ([], [], [])
    for path, name in {path: name for name, path in named_paths(results)}.items():
        run = Run(path)
        shared.append(_identity(run, name))
        for table, own in zip(rows, (_figures(run), _episodes(run), _turns(run)), strict=True):
            table.append(list(own))
    if not shared:
        raise DataError("There is no run to load. Give at least one run folder.")
    first = list(dict.fromkeys(name for identity in shared for name in identity))

    def frame(table: list[list[Row]]) -> Any:
        own = dict.fromkeys(name for of_run in table for row in of_run for name in row)
        renamed = {name: f"setting:{name}" if name in own else name for name in first}
        records = [
            {renamed[name]: value for name, value in identity.items()} | row
            for identity, of_run in zip(shared, table, strict=True)
            for row in of_run
        ]
        return pandas.DataFrame(records, columns=[*renamed.values(), *own])

    return Tables(*map(frame, rows))


def _identity(run: Run, name: str) -> Row:
    manifest = run.manifest
    own = {"run": str(run.folder), "name": name or manifest.policy, "policy": manifest.policy, "env": manifest.env}
    own |= {"data": manifest.data.name, "seed": manifest.seed}  # type: ignore[dict-item]
    settings = flattened(manifest.policy_settings | manifest.env_settings)
    return own | {
        f"setting:{key}" if key in own else key: value_text(key, value).replace("×", "x")
        if isinstance(value, list | tuple)
        else value
        for key, value in settings.items()
    }


def _figures(run: Run) -> Iterator[Row]:
    metrics = scoreboard_of(run.manifest.env).score(run)
    apart = ("intervals", "per_task", "model", "env", "data", "parser", *FORMAT_KEYS)
    yield _plain({name: value for name, value in metrics.items() if name not in apart})


def _episodes(run: Run) -> Iterator[Row]:
    explored = dict(walks(run)) if run.manifest.env == ENV_IDS["active"] else {}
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


def _turns(run: Run) -> Iterator[Row]:
    active = run.manifest.env == ENV_IDS["active"]
    for episode in run.episodes():
        for number, turn in enumerate(episode.turns, 1):
            row: Row = {"index": episode.index, "turn": number}
            row |= {"view": episode.outcome["views"][number - 1]} if active else {}
            row |= {"action": turn.action, "status": turn.status, "reply": turn.reply, "reasoning": turn.reasoning}
            row |= {"input_tokens": turn.usage.input_tokens, "output_tokens": turn.usage.output_tokens}
            yield row | {name: value for name, value in _plain(turn.details).items() if name not in row}


def _plain(values: Mapping[str, Any]) -> Row:
    """The single values, nested ones under dotted names."""
    return {name: value for name, value in flattened(values).items() if not isinstance(value, list | tuple)}
