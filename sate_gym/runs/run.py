"""Read a run folder, and notice when its figures say more about its set-up than about its model."""

import math
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from sate_gym.core.errors import DataError
from sate_gym.runs.log import read_at, read_log
from sate_gym.runs.records import Decision, EpisodeRecord, Failure, Manifest, PendingTurn, Usage
from sate_gym.runs.stored import format_marks, read_manifest

EPISODES, PENDING, METRICS = "episodes.jsonl", "pending.jsonl", "metrics.json"
FAILURES = "failures.jsonl"

HISTORY_CUT = "history_cut"
"""A key of a turn's `details` in runs of release 0.2.0, which scored a conversation that the server had cut."""
HISTORY_CUT_WARNING = (
    "The server seems to be truncating the conversation: its count of prompt tokens stopped growing although the "
    "prompts grew. The model may not have seen every picture. Give the server a longer context (for Ollama, set "
    "OLLAMA_CONTEXT_LENGTH), or use a smaller --image-size, and start a new run."
)
_FAULTS = {
    "unreadable": (
        "could not be read",
        "Check that the prompt suits this model, and read some of its replies in `sate-gym report`. If they do name a "
        "choice, a second model can read them (--set reader=SPEC). If they hold thinking, give the server a reasoning "
        "parser.",
    ),
    "cut_off": (
        "{were} cut off at the token limit",
        "Raise the limit, as with --set max_tokens=8192, or have the model think less, with reasoning_effort or "
        "chat_template_args.",
    ),
    "refused": (
        "{were} refused",
        "The model or its provider's filter declines these pictures or questions. Relax the filter, or use another.",
    ),
}
_EXAMPLE_CHARACTERS = 120


def holds_work(folder: Path) -> bool:
    """Whether any episode or turn has been logged in the folder."""
    return any(log.stat().st_size for name in (EPISODES, PENDING) for log in log_files(folder, name))


def log_files(folder: Path, name: str) -> list[Path]:
    """A log, then the ranks' own parts of it."""
    return [*folder.glob(name), *sorted(folder.glob(name.replace(".", ".rank-*.")))]


def planned_gaps(manifest: Manifest) -> list[str]:
    """Why a run will not cover all its data, even when it has finished."""
    data, planned, available = manifest.data, manifest.planned, manifest.available
    reasons = []
    if data.skipped:
        reasons.append(f"{data.skipped:,} of {data.total:,} skipped for missing pictures")
    if manifest.env_settings.get("tasks"):
        reasons.append("only some tasks")
    elif data.total is not None and available is not None and available < data.total - data.skipped:
        reasons.append(f"filtered to {available:,} of {data.total:,}")
    if available is not None and planned < available:
        reasons.append(f"limited to {planned:,} of {available:,}")
    return reasons


class Run:
    """A run folder as it stands now, finished or not. Episodes stay on disk until they are asked for.

    `len(run)` counts the finished episodes, and `index in run` tells whether one has finished.

    Args:
        folder: The `--out` of `sate-gym eval`, or `Result.folder`.

    Attributes:
        folder: Where the run is.
        manifest: The content of `run.json`: the environment, the data, the policy and all their settings.
        usage: The tokens that the policy has used, in unfinished and failed episodes too.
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
        self._costs: list[float] = []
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
        self._count([Decision(None, usage=failure.usage) for failure in self.failures()])

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, index: int) -> bool:
        return index in self._places

    def episodes(self) -> Iterator[EpisodeRecord]:
        """The finished episodes in order of index, whatever order they finished in."""
        for index in sorted(self._places):
            yield read_at(*self._places[index], EpisodeRecord)

    def failures(self) -> Iterator[Failure]:
        """Each time that an episode was left to be done, even if it has finished since."""
        for path in log_files(self.folder, FAILURES):
            with suppress(DataError):  # no score depends on this log
                yield from (failure for _, failure in read_log(path, Failure))

    @property
    def complete(self) -> bool:
        """Whether every planned episode has finished."""
        return len(self) >= self.manifest.planned

    @property
    def cost(self) -> float | None:
        """What the run has cost so far at its prices, or as billed where that was more. None if neither is known."""
        if self._tally.replies and self.usage == Usage():  # a model replied, and did not say what it used
            return None
        priced = self.manifest.cost(self.usage, self.reader_usage)
        return math.fsum(self._costs) if self.usage.billed or self.reader_usage.billed else priced

    def warnings(self) -> list[str]:
        """Reasons to doubt the score, such as many unreadable replies, each with its likely cure."""
        edited = (
            "The code changed during this run, which was resumed with resume_edited. Its episodes may not be alike."
        )
        return self._tally.warnings() + [edited] * bool(self.manifest.edits)

    def standing(self) -> dict[str, Any]:
        """What a reader must know beside the figures. Every benchmark's `metrics.json` carries these keys.

        Returns:
            JSON values: what was run, whether the result is `complete` or `partial` and why, how many `replies` failed,
            the `usage` and the `cost`. `warnings`, `answered_by` and `shaped` are there only where they apply.
        """
        manifest, data, reasons = self.manifest, self.manifest.data, self._partial_reasons()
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
            "usage": _figures(self.usage),
            "reader_usage": _figures(self.reader_usage),
            "cost": self.cost,
            **({"warnings": warnings} if (warnings := self.warnings()) else {}),
            **({"answered_by": names} if (names := sorted(set().union(*manifest.answered_by.values()))) else {}),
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

    def _partial_reasons(self) -> list[str]:
        reasons, planned = planned_gaps(self.manifest), self.manifest.planned
        if not self.complete:
            reasons.append(f"incomplete: {len(self):,} of {planned:,} episodes done")
        return reasons

    def _count(self, turns: list[Decision]) -> None:
        for turn in turns:
            self.usage += turn.usage
            self.reader_usage += turn.reader_usage
            self._costs.append(cost := self.manifest.cost(turn.usage, turn.reader_usage) or 0.0)
            self.dearest_turn = max(self.dearest_turn, cost)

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


class ReplyTally:
    """Counts a model's replies by how they fared, in whatever order they come."""

    def __init__(self) -> None:
        self.replies = 0
        self._faults: Counter[str] = Counter()
        self._examples: dict[str, tuple[int, str]] = {}
        self._history_cut = False

    def add(self, index: int, turn: Decision) -> None:
        """Count one turn of episode `index`."""
        self.replies += turn.reply is not None or turn.status != "ok"
        self._history_cut |= bool(turn.details.get(HISTORY_CUT))
        if turn.status != "ok":
            self._faults[turn.status] += 1
            example = index, _shortened(turn.reply or "")
            self._examples[turn.status] = min(example, self._examples.get(turn.status, example))

    @property
    def alarming(self) -> bool:
        """Whether a run that is under way should say so at once: five replies have failed, and a quarter of all."""
        return self._faults.total() >= max(5, self.replies / 4)

    def failing_replies(self) -> str:
        """What is wrong with the replies, with an example and the likely cure. Empty if under a tenth have failed."""
        failed = self._faults.total()
        if not failed or failed < self.replies / 10 or (failed < 3 and failed < self.replies / 2):
            return ""
        kinds = sorted(self._faults.items(), key=lambda kind: (-kind[1], kind[0]))
        counts = " and ".join(
            f"{count:,} " + _FAULTS[status][0].format(were="was" if count == 1 else "were") for status, count in kinds
        )
        replies = "1 reply" if self.replies == 1 else f"{self.replies:,} replies"
        index, text = self._examples[kinds[0][0]]
        return (
            f"Of {replies}, {counts}, so the score may not show what the model can do. "
            f"For example, at index {index}: {repr(text) if text else 'an empty reply'}. {_FAULTS[kinds[0][0]][1]}"
        )

    def warnings(self) -> list[str]:
        """All that a reader of the score must be told, in whole sentences."""
        return [text for text in (self.failing_replies(), HISTORY_CUT_WARNING * self._history_cut) if text]


def _figures(usage: Usage) -> dict[str, Any]:
    """Those that only some providers give are left out where they are 0."""
    rare = ("cache_write_tokens", "billed")
    return {name: round(value, 9) for name, value in msgspec.structs.asdict(usage).items() if value or name not in rare}


def _shortened(text: str) -> str:
    half = _EXAMPLE_CHARACTERS // 2
    return text.strip() if len(text) <= _EXAMPLE_CHARACTERS else f"{text[:half]} … {text[-half:]}"
