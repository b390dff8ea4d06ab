"""Decide whether the run in a folder is the one that is asked for, and so may be resumed.

The data's fingerprint changes with any picture, as when a damaged one is fetched again. So a run also keeps a short
digest of each picture, which tells which ones changed. Episodes that never saw those would have gone the same way with
the new data, and are kept.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import msgspec

from sate_gym.core.errors import DataError, SateGymError, quoted
from sate_gym.core.files import read_json, write_bytes
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.records import CODE, Manifest
from sate_gym.runs.run import EPISODES, FAILURES, METRICS, PENDING, Run, holds_work
from sate_gym.runs.stored import (
    MANIFEST,
    SCORING_RULE,
    as_far_as_recorded,
    began_under_earlier_rules,
    check_current_rules,
    had_lower_limit,
    read_manifest,
)

PICTURES, PICTURES_FORMAT = ".pictures.json", 1


LIMIT_CURE = "Give max_tokens, as in --set max_tokens=8192. The run then goes on, and that limit can cost an answer."
"""Ends the reason of an episode that was left to be done because a reply ran into a limit that nobody chose."""
_LIMIT = "max_tokens"


class OtherRunError(SateGymError):
    """A folder holds a run with other settings, code or data. The arguments say how it differs, and may add a cure."""

    def __str__(self) -> str:
        cure = "use another --out, or go back to the run's settings to resume it."
        return " ".join([self.args[0], "Results must not be mixed:", *(self.args[1:] or [cure])])


def check_folder(folder: Path, exports: Sequence[str]) -> None:
    """Before anything is written, refuse a folder that no run can be started or resumed in."""
    for path in (folder, *folder.parents):
        if path.is_file():
            raise SateGymError(f"{path}: is a file. Give a folder for --out.")
    if (folder / MANIFEST).exists():
        if holds_work(folder):
            check_current_rules(folder)
    elif found := [name for name in (EPISODES, PENDING, FAILURES, METRICS, *exports) if (folder / name).exists()]:
        raise SateGymError(f"{folder}: holds {found[0]} but no {MANIFEST}, so it cannot be resumed. Use another --out.")


def check_resumable(
    run: Run, wanted: Manifest, plan: Sequence[int], episodes: EpisodeSet, edited: bool = False
) -> None:
    """Raise `OtherRunError` unless the run's episodes are those that the wanted run would have played.

    With `edited`, the user vouches for that as far as their own code goes.
    """
    differing = differences(run.manifest, wanted)
    if "data" in differing and _only_unseen_pictures_changed(run, episodes):
        del differing["data"]
    if _LIMIT in differing and _limit_made_no_difference(run, differing[_LIMIT][1]):
        del differing[_LIMIT]
    changes = [
        f"the content of the data (there {run.manifest.data.name}, now {wanted.data.name})"
        if key == "data"
        else f"{key} (there {quoted(pair[0])}, now {quoted(pair[1])})"
        for key, pair in differing.items()
        if key not in CODE and ("." not in key or differing.get(key.rpartition(".")[2]) != pair)
    ]
    if sum(index in run for index in plan) < len(run):
        changes.append(f"limit (the folder holds episodes beyond the {len(plan):,} now asked for)")
    if differing.keys() == {SCORING_RULE}:
        raise OtherRunError(
            f"{run.folder}: holds a run that was scored by an earlier rule.",
            f"run `sate-gym rescore {run.folder} --out NEW`, which calls no model, and go on with --out NEW.",
        )
    if changes:
        raise OtherRunError(f"{run.folder}: holds a run that differs in {'; '.join(changes)}.")
    if differing and not edited:
        raise OtherRunError(
            f"{run.folder}: holds a run that was played with other code of yours, or with other attributes.",
            "use another --out. If the change cannot have altered the episodes that are done, as when you mended a "
            "crash, go on with --set resume_edited=true.",
        )


def differences(kept: Manifest, wanted: Manifest) -> dict[str, tuple[Any, Any]]:
    """What there is and what is wanted, wherever two runs' identities differ."""
    before, now = kept.identity(), as_far_as_recorded(kept, wanted).identity()
    pairs = {key: (before.get(key), now.get(key)) for key in sorted(before.keys() | now.keys())}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def continues(folder: Path, wanted: Manifest, episodes: EpisodeSet) -> bool:
    """Whether `folder` holds the run that is wanted, though perhaps from before a change that it never felt."""
    with suppress(SateGymError):
        kept = read_manifest(folder)
        differing = differences(kept, wanted)
        if began_under_earlier_rules(kept, wanted) or differing.keys() == {SCORING_RULE}:
            return not Run(folder).complete  # a check then says why it cannot be resumed
        if differing.keys() == {"data"} and kept.data.name == wanted.data.name:
            return _only_unseen_pictures_changed(Run(folder), episodes)
        if differing.keys() == {_LIMIT}:
            return _limit_made_no_difference(Run(folder), differing[_LIMIT][1])
        return not differing
    return False


def _limit_made_no_difference(run: Run, limit: Any) -> bool:
    """Whether the run is waiting for a limit on replies, and every saved reply would have kept to this one."""
    waiting = not run.complete and any(LIMIT_CURE in failure.reason for failure in run.failures())
    if not isinstance(limit, int) or not (waiting or had_lower_limit(run.manifest)):
        return False
    saved = chain(*run.pending.values(), (turn for episode in run.episodes() for turn in episode.turns))
    return all(turn.status != "cut_off" and turn.usage.output_tokens <= limit for turn in saved)


class PictureDigests(Protocol):
    """What a source offers as `picture_digests`, if it knows its pictures one by one."""

    fingerprint: str
    """Of everything but the pictures."""

    def digests(self, index: int) -> Sequence[tuple[str, str]]:
        """The name and the digest of each picture that an episode could show."""

    def seen(self, index: int, actions: Sequence[Any], outcome: Mapping[str, Any] | None) -> Iterable[int]:
        """The places in `digests` of the pictures on which these logged actions were chosen.

        `outcome` is None for an episode that has not finished.
        """


class _StoredPictures(msgspec.Struct, frozen=True):
    format: int
    data: str
    apart_from_pictures: str
    pictures: dict[int, list[str]]


def record_pictures(folder: Path, episodes: EpisodeSet) -> None:
    """Store the digests of the pictures, if the data knows them. Call it once `run.json` is written."""
    if episodes.indices is None or not any(map(_known_pictures, episodes.parts)):
        return
    pictures = {index: [digest for _, digest in _digests(episodes, index)] for index in episodes.indices}
    stored = _StoredPictures(PICTURES_FORMAT, episodes.summary.fingerprint, _apart_from_pictures(episodes), pictures)
    write_bytes(folder / PICTURES, msgspec.json.encode(stored))


def _only_unseen_pictures_changed(run: Run, episodes: EpisodeSet) -> bool:
    """Whether the data differs from the run's in nothing but pictures that no saved turn has seen.

    Raises:
        SateGymError: If only pictures differ, but some of them were seen. It names them and the episodes.
    """
    stored = None
    with suppress(DataError, msgspec.ValidationError):
        stored = msgspec.convert(read_json(run.folder / PICTURES), _StoredPictures, strict=False)
    wanted = (PICTURES_FORMAT, run.manifest.data.fingerprint, _apart_from_pictures(episodes))
    if stored is None or (stored.format, stored.data, stored.apart_from_pictures) != wanted:
        return False
    stale: dict[int, str] = {}
    known = set(episodes.indices or ())
    finished = ((episode.index, episode.turns, episode.outcome) for episode in run.episodes())
    for index, turns, outcome in chain(finished, ((index, turns, None) for index, turns in run.pending.items())):
        if index not in known or len(now := _digests(episodes, index)) != len(stored.pictures.get(index, ())):
            return False
        part, own = episodes.locate(index)
        pictures = _known_pictures(part)
        seen: Iterable[int] = range(len(now))
        if pictures and not episodes.wrapped:  # a wrapper may show any view at any time
            seen = pictures.seen(own, [turn.action for turn in turns], outcome)
        if changed := [now[place][0] for place in seen if now[place][1] != stored.pictures[index][place]]:
            stale[index] = changed[0]
    if stale:
        raise SateGymError(
            f"{run.folder}: holds a run that differs in the content of the data. {stale[min(stale)]} has changed, and "
            f"{len(stale):,} of its episodes saw a picture that has (index {', '.join(map(str, sorted(stale)[:20]))}"
            f"{', …' * (len(stale) > 20)}). Results must not be mixed: use another --out, or delete those episodes' "
            f"lines from {EPISODES} and {PENDING} to play them again."
        )
    return True


def _known_pictures(benchmark: Any) -> PictureDigests | None:
    return getattr(getattr(benchmark.env.unwrapped, "source", None), "picture_digests", None)


def _digests(episodes: EpisodeSet, index: int) -> Sequence[tuple[str, str]]:
    part, own = episodes.locate(index)
    return pictures.digests(own) if (pictures := _known_pictures(part)) else ()


def _apart_from_pictures(episodes: EpisodeSet) -> str:
    parts = [(_known_pictures(part) or part.summary).fingerprint for part in episodes.parts]
    return hashlib.sha256(msgspec.json.encode([parts, episodes.weights, sorted(episodes.indices or ())])).hexdigest()
