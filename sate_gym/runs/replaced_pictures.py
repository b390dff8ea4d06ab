"""Resume a run after pictures that none of its episodes saw were replaced, as when a damaged one is fetched again.

The data's fingerprint changes with any picture. So a run also keeps a short digest of each picture, which tells which
ones changed. Episodes that never saw those would have gone the same way with the new data, and are kept.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import msgspec

from sate_gym.core.errors import DataError, SateGymError
from sate_gym.core.files import read_json, write_bytes
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.records import Manifest
from sate_gym.runs.run import EPISODES, PENDING, Run
from sate_gym.runs.stored import read_manifest

PICTURES, PICTURES_FORMAT = ".pictures.json", 1


class PictureLedger(Protocol):
    """What a source offers as `picture_ledger`, if it knows its pictures one by one."""

    fingerprint: str
    """Of everything but the pictures."""

    def digests(self, index: int) -> Sequence[tuple[str, str]]:
        """The name and the digest of each picture that an episode could show."""

    def seen(self, index: int, actions: Sequence[Any], outcome: Mapping[str, Any] | None) -> Iterable[int]:
        """The places in `digests` of the pictures on which these logged actions were chosen.

        `outcome` is None for an episode that has not finished.
        """


class _Stored(msgspec.Struct, frozen=True):
    format: int
    data: str
    apart_from_pictures: str
    pictures: dict[int, list[str]]


def record_pictures(folder: Path, episodes: EpisodeSet) -> None:
    """Store the digests of the pictures, if the data knows them. Call it once `run.json` is written."""
    if episodes.indices is None or not any(map(_ledger, episodes.parts)):
        return
    pictures = {index: [digest for _, digest in _digests(episodes, index)] for index in episodes.indices}
    stored = _Stored(PICTURES_FORMAT, episodes.summary.fingerprint, _apart_from_pictures(episodes), pictures)
    write_bytes(folder / PICTURES, msgspec.json.encode(stored))


def only_unseen_pictures_changed(run: Run, episodes: EpisodeSet) -> bool:
    """Whether the data differs from the run's in nothing but pictures that no saved turn has seen.

    Raises:
        SateGymError: If only pictures differ, but some of them were seen. It names them and the episodes.
    """
    stored = None
    with suppress(DataError, msgspec.ValidationError):
        stored = msgspec.convert(read_json(run.folder / PICTURES), _Stored, strict=False)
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
        ledger = _ledger(part)
        seen: Iterable[int] = range(len(now))
        if ledger and not episodes.wrapped:  # a wrapper may show any view at any time
            seen = ledger.seen(own, [turn.action for turn in turns], outcome)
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


def continues(folder: Path, wanted: Manifest, episodes: EpisodeSet) -> bool:
    """Whether `folder` holds the run that is wanted, though perhaps from before some unseen pictures changed."""
    with suppress(SateGymError):
        kept = read_manifest(folder)
        if kept.identity() == wanted.identity():
            return True
        if kept.earlier_rules:  # which recorded fewer settings. The run's writer says why it cannot be resumed.
            known = wanted.identity() | {"earlier_rules": True}
            return all(known.get(name) == value for name, value in kept.identity().items()) and not Run(folder).complete
        if kept.data.name == wanted.data.name and kept.identity() | {"data": 0} == wanted.identity() | {"data": 0}:
            return only_unseen_pictures_changed(Run(folder), episodes)
    return False


def _ledger(benchmark: Any) -> PictureLedger | None:
    return getattr(getattr(benchmark.env.unwrapped, "source", None), "picture_ledger", None)


def _digests(episodes: EpisodeSet, index: int) -> Sequence[tuple[str, str]]:
    part, own = episodes.locate(index)
    return ledger.digests(own) if (ledger := _ledger(part)) else ()


def _apart_from_pictures(episodes: EpisodeSet) -> str:
    parts = [(_ledger(part) or part.summary).fingerprint for part in episodes.parts]
    return hashlib.sha256(msgspec.json.encode([parts, episodes.weights, sorted(episodes.indices or ())])).hexdigest()
