"""Read a run folder."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from sate_gym.core.errors import DataError
from sate_gym.runs.log import read_at, read_log
from sate_gym.runs.records import Decision, EpisodeRecord, Manifest, PendingTurn, Usage
from sate_gym.runs.reply_tally import ReplyTally
from sate_gym.runs.stored import format_marks, read_manifest

EPISODES, PENDING, METRICS = "episodes.jsonl", "pending.jsonl", "metrics.json"
FAILURES = "failures.jsonl"


def log_files(folder: Path, name: str) -> list[Path]:
    """A log, then the ranks' own parts of it."""
    return [*folder.glob(name), *sorted(folder.glob(name.replace(".", ".rank-*.")))]


class Run:
    """A run folder as it stands now, finished or not. Episodes stay on disk until they are asked for.

    `len(run)` counts the finished episodes, and `index in run` tells whether one has finished.

    Args:
        folder: The `--out` of `sate-gym eval`, or `Result.folder`.

    Attributes:
        folder: Where the run is.
        manifest: The content of `run.json`: the environment, the data, the policy and all their settings.
        usage: The tokens that the policy has used, in unfinished episodes too.
        reader_usage: The same for a second model that read its replies.
        dearest_turn: The most that one turn has cost, or 0 if no prices were given.
        statuses: How many turns of the finished episodes were `ok`, `unreadable`, `refused` and `cut_off`.
        pending: By index, the turns already taken in episodes that have not finished.

    Raises:
        DataError: If the folder is no run, or is damaged.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.manifest = read_manifest(self.folder)
        self.usage = self.reader_usage = Usage()
        self.dearest_turn = 0.0
        self.statuses: Counter[str] = Counter()
        self._tally = ReplyTally()
        self._shaped_rewards: list[float] = []
        self._places: dict[int, tuple[Path, int]] = {}
        for path in log_files(self.folder, EPISODES):
            for offset, episode in read_log(path, EpisodeRecord):
                if episode.index not in self._places:  # a crash while merging the ranks' logs leaves copies
                    self._places[episode.index] = path, offset
                    self._count(episode.turns)
                    self.statuses.update(turn.status for turn in episode.turns)
                    for turn in episode.turns:
                        self._tally.add(episode.index, turn)
                    if episode.shaped_reward is not None:
                        self._shaped_rewards.append(episode.shaped_reward)
        self.pending = self._read_pending()
        for turns in self.pending.values():
            self._count(turns)

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, index: int) -> bool:
        return index in self._places

    def episodes(self) -> Iterator[EpisodeRecord]:
        """The finished episodes in order of index, whatever order they finished in."""
        for index in sorted(self._places):
            yield read_at(*self._places[index], EpisodeRecord)

    @property
    def complete(self) -> bool:
        """Whether every planned episode has finished."""
        return len(self) >= self.manifest.planned

    @property
    def cost(self) -> float | None:
        """What the run has cost so far at its prices. None if it was given none."""
        return self.manifest.cost(self.usage, self.reader_usage)

    def warnings(self) -> list[str]:
        """Reasons to doubt the score, such as many unreadable replies, each with its likely cure."""
        return self._tally.warnings()

    def standing(self) -> dict[str, Any]:
        """What a reader must know beside the figures. Every benchmark's `metrics.json` carries these keys.

        Returns:
            JSON values: what was run, whether the result is `complete` or `partial` and why, how many `replies` failed,
            the `usage` and the `cost`. `warnings` and `shaped` are there only where they apply.
        """
        manifest, data = self.manifest, self.manifest.data
        reasons = []
        if data.skipped:
            reasons.append(f"{data.skipped:,} of {data.total:,} skipped for missing pictures")
        if manifest.env_settings.get("tasks"):
            reasons.append("only some tasks")
        elif (
            data.total is not None and manifest.available is not None and manifest.available < data.total - data.skipped
        ):
            reasons.append(f"filtered to {manifest.available:,} of {data.total:,}")
        if manifest.available is not None and manifest.planned < manifest.available:
            reasons.append(f"limited to {manifest.planned:,} of {manifest.available:,}")
        if not self.complete:
            reasons.append(f"incomplete: {len(self):,} of {manifest.planned:,} episodes done")
        shaped = {}
        if wrappers := manifest.env_settings.get("wrappers"):
            mean = fmean(self._shaped_rewards) if self._shaped_rewards else None
            shaped = {"shaped": {"wrappers": wrappers, "avg_reward": mean}}
        return {
            **format_marks(manifest),
            "env": manifest.env,
            "data": data.name,
            "generated": data.generated,
            "access": manifest.access,
            "parser": manifest.policy_settings.get("parser"),
            "complete": self.complete,
            "partial": bool(reasons),
            "partial_reasons": reasons,
            "replies": {status: count for status, count in sorted(self.statuses.items()) if status != "ok"},
            "usage": msgspec.structs.asdict(self.usage),
            "reader_usage": msgspec.structs.asdict(self.reader_usage),
            "cost": self.cost,
            **({"warnings": warnings} if (warnings := self.warnings()) else {}),
            **shaped,
        }

    def damaged(self, episode: EpisodeRecord, error: Exception) -> DataError:
        """The error for a logged episode that its benchmark cannot make sense of.

        Args:
            episode: The episode in question.
            error: What was wrong with it.

        Returns:
            An error to raise, which names the log and the cure.
        """
        return DataError(
            f"{self.folder / EPISODES}: the episode with index {episode.index} is damaged ({error}). "
            "Delete its line, and run `sate-gym eval` again to replay it."
        )

    def _count(self, turns: list[Decision]) -> None:
        for turn in turns:
            self.usage += turn.usage
            self.reader_usage += turn.reader_usage
            self.dearest_turn = max(self.dearest_turn, self.manifest.cost(turn.usage, turn.reader_usage) or 0.0)

    def _read_pending(self) -> dict[int, list[Decision]]:
        found: dict[int, dict[int, Decision]] = {}
        for path in log_files(self.folder, PENDING):
            for _, line in read_log(path, PendingTurn):
                if line.index not in self._places:
                    found.setdefault(line.index, {}).setdefault(line.turn, line.decision)
        pending: dict[int, list[Decision]] = {}
        for index, turns in found.items():
            taken = pending[index] = []
            while len(taken) + 1 in turns:
                taken.append(turns[len(taken) + 1])
        return pending
