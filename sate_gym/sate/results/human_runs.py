"""Runs that people played: what a reader must know about them, and how several become one baseline."""

import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from sate_gym.core.errors import DataError, SettingError
from sate_gym.runs.records import EpisodeRecord
from sate_gym.runs.results import write_run
from sate_gym.runs.run import Run
from sate_gym.runs.stored import MANIFEST, read_manifest

POLICY = "human"
_PERSONAL = ("player", "players", "part", "parts", "feedback", "earlier_rules")


def human_cautions(run: Run) -> list[str]:
    """Why a person's result may be better than a stranger to each scene would get. Empty for other runs."""
    if run.manifest.policy != POLICY:
        return []
    met = Counter((_player(run, one), one.outcome.get("dataset"), one.outcome.get("scene")) for one in run.episodes())
    repeats = len(run) - len(met)
    cautions = [f"{repeats:,} of {len(run):,} questions were about a scene that their player had already seen"]
    feedback = ["the answers were shown during play"] * bool(run.manifest.policy_settings.get("feedback"))
    return cautions * bool(repeats) + feedback


def merge_players(folders: Sequence[str | os.PathLike[str]], out: str | os.PathLike[str]) -> dict[str, Any]:
    """Join the runs of people who played different parts of the same data into one run folder.

    Args:
        folders: Runs of `sate-gym play`, finished or not.
        out: A new folder, or that of an earlier merge, which is added to.

    Returns:
        The merged run's figures. They are partial until every question has been played.
    """
    out = Path(out).expanduser()
    given = dict.fromkeys(Path(folder).expanduser().resolve() for folder in [*folders, *_earlier_merge(out)])
    runs = [Run(folder) for folder in given]
    _check_mergeable(runs)
    episodes: dict[int, EpisodeRecord] = {}
    owners: dict[int, Path] = {}
    twice = []
    for run in runs:
        for episode in run.episodes():
            first, *later = episode.turns
            signed = replace(first, details=first.details | {"player": _player(run, episode)})
            owner, own = owners.setdefault(episode.index, run.folder), replace(episode, turns=[signed, *later])
            if episodes.setdefault(episode.index, own) != own:  # a part and a merge of it hold the very same episodes
                twice.append(f"index {episode.index}: is in {owner} and in {run.folder}")
    if twice or not episodes:
        raise DataError("These runs must hold episodes, and none twice. Give one run of each --part.", twice)
    settings = {
        "players": sorted({episode.turns[0].details["player"] for episode in episodes.values()}),
        "feedback": any(run.manifest.policy_settings.get("feedback") for run in runs),
    }
    seconds = _seconds(runs, episodes)
    earlier = any(run.manifest.earlier_rules for run in runs)
    manifest = replace(
        runs[0].manifest, policy_settings=settings, planned=len(episodes), seconds=seconds, earlier_rules=earlier
    )
    return write_run(out, manifest, (episodes[index] for index in sorted(episodes)))


def _player(run: Run, episode: EpisodeRecord) -> str:
    return str(episode.turns[0].details.get("player", run.manifest.policy_settings.get("player", "")))


def _seconds(runs: Sequence[Run], episodes: Mapping[int, EpisodeRecord]) -> float:
    """Each run's time is shared among its episodes, so that one which came in two runs counts once."""
    shares = (next(run.manifest.seconds / len(run) for run in runs if index in run) for index in episodes)
    return math.fsum(shares)


def _earlier_merge(out: Path) -> list[Path]:
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return []
    if not (out / MANIFEST).is_file() or "players" not in read_manifest(out).policy_settings:
        raise SettingError(f"{out}: holds something that a merge would replace. Give a new folder for --out.")
    return [out]


def _check_mergeable(runs: Sequence[Run]) -> None:
    for run in runs:
        if run.manifest.policy != POLICY:
            raise DataError(f"{run.folder}: is a run of {run.manifest.policy}. Give only runs of `sate-gym play`.")
        own, first = run.manifest.identity(), runs[0].manifest.identity()
        if names := [
            name for name in sorted(own | first) if name not in _PERSONAL and own.get(name) != first.get(name)
        ]:
            raise DataError(f"{run.folder}: differs from {runs[0].folder} in {', '.join(names)}. Leave one out.")
