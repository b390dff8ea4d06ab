"""Runs that people played: what a reader must know about them, and how several become one baseline."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from sate_gym.core.errors import DataError, SettingError
from sate_gym.runs.records import EpisodeRecord
from sate_gym.runs.results import write_run
from sate_gym.runs.run import Run
from sate_gym.runs.stored import MANIFEST, read_manifest
from sate_gym.sate.results.memory import MET, Memory, Met, same_name

POLICY = "human"
OWN_DETAILS = (MET, "player", "sitting")
"""The keys of a first turn's `details` from which the cautions and the missing parts are worked out."""
_PERSONAL = ("player", "players", "part", "parts", "feedback", "earlier_rules")
_UNNAMED = "unnamed, part"
_CLOSEST_FIRST: tuple[Met, ...] = ("recording", "room", "")


class _Sitting(NamedTuple):
    """The run that an episode was played in. A merge keeps it in the first turn's `details`. 0 is unknown."""

    began: str
    part: int
    parts: Annotated[int, msgspec.Meta(le=10**6)]
    planned: int


def met_before(run: Run) -> dict[int, Met]:
    """By index, what each question's player had already seen of its scene. Empty for other runs than people's."""
    if run.manifest.policy != POLICY:
        return {}
    memories: dict[str, Memory] = defaultdict(Memory)
    found = {}
    for episode in sorted(run.episodes(), key=lambda one: _sitting(run, one)[:2]):  # a part is played in order of index
        memory = memories[same_name(_player(run, episode))]
        scene = episode.outcome["dataset"], episode.outcome["scene"]
        known = memory.recall(*scene), episode.turns[0].details.get(MET)
        found[episode.index] = next((met for met in _CLOSEST_FIRST if met in known), _CLOSEST_FIRST[-1])
        memory.add(*scene)
    return found


def human_cautions(run: Run) -> list[str]:
    """Why a person's result may be better than a stranger to each scene would get. Empty for other runs."""
    if run.manifest.policy != POLICY:
        return []
    met, cautions = Counter(met_before(run).values()), []
    if met["recording"]:
        cautions.append(f"in {met['recording']:,} of {len(run):,} questions the player had already seen the recording")
    if met["room"]:
        cautions.append(
            f"in {met['room']:,} of {len(run):,} questions the player had seen another recording of the same dataset, "
            "and so perhaps the room"
        )
    players = run.manifest.policy_settings.get("players", ())
    if len(players) > 1 and any(player.startswith(_UNNAMED) for player in players):
        cautions.append("each run without a --player is taken for another person's")
    return cautions + ["the answers were shown during play"] * bool(run.manifest.policy_settings.get("feedback"))


def missing_parts(run: Run) -> list[str]:
    """What a merged run lacks of the parts that its questions were split into."""
    if run.manifest.policy != POLICY or not _is_merged(run):
        return []
    sittings = [_sitting(run, episode) for episode in run.episodes()]
    whole = run.manifest.available in (None, len(run))  # endless data has no last part
    if whole or len({one.parts for one in sittings}) != 1 or not sittings[0].parts:
        return []
    played, parts = Counter(one.part for one in sittings), sittings[0].parts
    planned = {one.part: one.planned for one in sorted(sittings, key=lambda one: one.planned)}
    absent = [str(part) for part in range(1, parts + 1) if part not in played]
    reasons = [f"missing part{'s' * (len(absent) > 1)} {', '.join(absent)} (of {parts})"] * bool(absent)
    reasons += [
        f"part {part} is unfinished, at {played[part]:,} of {size:,}"
        for part, size in sorted(planned.items())
        if played[part] < size
    ]
    return reasons or ["some parts were played with --limit"]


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
    runs = sorted(map(Run, given), key=_is_merged)  # a part's own record of an episode is the newer one
    _check_mergeable(runs)
    episodes: dict[int, EpisodeRecord] = {}
    owners: dict[int, Path] = {}
    twice = []
    for run in runs:
        for episode in run.episodes():
            own = _signed(episode, player=_player(run, episode), sitting=list(_sitting(run, episode)))
            owner, kept = owners.setdefault(episode.index, run.folder), episodes.setdefault(episode.index, own)
            if _signed(kept) != _signed(own):  # a part and a merge of it hold the very same episodes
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


def _is_merged(run: Run) -> bool:
    return "players" in run.manifest.policy_settings


def _signed(episode: EpisodeRecord, player: str = "", sitting: Sequence[Any] = ()) -> EpisodeRecord:
    first, *later = episode.turns
    signed = replace(first, details=first.details | {"player": player, "sitting": sitting})
    return replace(episode, turns=[signed, *later])


def _player(run: Run, episode: EpisodeRecord) -> str:
    """Nothing says that two runs without a name are one person's."""
    name = episode.turns[0].details.get("player", run.manifest.policy_settings.get("player", ""))
    return str(name).strip() or f"{_UNNAMED} {_sitting(run, episode).part or '?'}"


def _sitting(run: Run, episode: EpisodeRecord) -> _Sitting:
    manifest = run.manifest
    part, parts = (manifest.policy_settings.get(name, 0) for name in ("part", "parts"))
    try:
        own = episode.turns[0].details.get("sitting", (manifest.created, part, parts, manifest.planned))
        return msgspec.convert(own, _Sitting)
    except msgspec.ValidationError as error:
        raise run.damaged(episode, error) from error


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
