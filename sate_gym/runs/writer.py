"""Write to a run folder: start or resume it, keep other processes out, and lose nothing that has finished."""

import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from sate_gym.core.errors import SateGymError
from sate_gym.core.files import LockHeld, locked, remove_leftovers
from sate_gym.core.keys import without_keys
from sate_gym.runs.benchmark import benchmark_type
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.log import LogWriter, encode_line, read_log
from sate_gym.runs.records import CODE, EpisodeRecord, Failure, Manifest, PendingTurn
from sate_gym.runs.redaction import keyless
from sate_gym.runs.results import write_results
from sate_gym.runs.resuming import check_folder, check_resumable, differences, record_pictures
from sate_gym.runs.run import EPISODES, FAILURES, METRICS, PENDING, Run, log_files
from sate_gym.runs.stored import MANIFEST, read_manifest, write_manifest

RESERVE_BYTES = 4 * 2**20
_LOCKS = ".locks"


@dataclass(frozen=True)
class Rank:
    """Which of the processes that share a run this is."""

    number: int = 0
    count: int = 1

    def own(self, name: str) -> str:
        """This rank's part of a log."""
        return name if self.count == 1 else name.replace(".", f".rank-{self.number}.")


class RunWriter:
    """One process's hold on a run folder. Threads may share it.

    Ranks split the plan by position, so processes can share a folder exactly when they agree on how many ranks there
    are and each has its own number. Each holds a lock named for both; the system frees it however the process ends.
    """

    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        episodes: EpisodeSet,
        plan: Sequence[int],
        rank: Rank,
        edited: bool = False,
    ) -> None:
        self.folder, self._episodes, self._rank = folder, episodes, rank
        self._exports = benchmark_type(manifest.env).exports
        self.trouble: SateGymError | None = None
        """Set once the disk has filled. The run should stop, but may still save what is under way."""
        self.was_last = False
        """Whether, on closing, no other rank was still at work."""
        self._guard = threading.Lock()
        self._logs: dict[str, LogWriter] = {}
        self._reserve = folder / _LOCKS / f"reserve-{rank.number}"
        self._held = ExitStack()
        self._closed = False
        with ExitStack() as held:
            check_folder(folder, self._exports)
            with self._folder_lock():
                self._take_rank(held)
                remove_leftovers(folder)
                self._take_reserve(held)
                self._adopt(keyless(manifest), plan, edited)
                self.before = Run(folder)
                """The run as this process found it."""
                self._log(EPISODES)
            self._held = held.pop_all()
        self.share = plan[rank.number :: rank.count]
        self._started = time.monotonic()
        self._noted = dict(self.before.manifest.answered_by)

    def add_episode(self, episode: EpisodeRecord) -> None:
        self._append(EPISODES, encode_line(episode))

    def add_turn(self, turn: PendingTurn) -> None:
        self._append(PENDING, encode_line(turn))

    def add_failure(self, failure: Failure) -> None:
        """Keep why an episode was left to be done, with whatever came in the place of a reply."""
        self._append(FAILURES, encode_line(msgspec.structs.replace(failure, reason=without_keys(failure.reason))))

    def note_models(self, answered_by: Mapping[str, list[str]]) -> None:
        """Keep what servers have called their models, so that a later start can hold them to it."""
        with self._guard:
            if new := {spec: [*names] for spec, names in answered_by.items() if names != self._noted.get(spec, [])}:
                self._noted |= new
                with self._folder_lock():
                    kept = read_manifest(self.folder)
                    write_manifest(self.folder, msgspec.structs.replace(kept, answered_by=kept.answered_by | new))

    def close(self, played: bool) -> tuple[Run, dict[str, Any]]:
        """Let go of the folder, and write the results of all that any rank has finished."""
        with self._guard:
            self._closed = True
            for log in self._logs.values():
                log.close()
        with self._held, self._folder_lock():
            self._held.close()
            self.was_last = not self._ranks_at_work()
            if self.was_last:
                self._merge_ranks()
            run = Run(self.folder)
            if played:
                seconds = self.before.manifest.seconds + time.monotonic() - self._started
                run.manifest = msgspec.structs.replace(run.manifest, seconds=max(seconds, run.manifest.seconds))
                write_manifest(self.folder, run.manifest)
            if self.was_last and not run.pending:
                for path in log_files(self.folder, PENDING):
                    path.unlink()
            return run, write_results(run)

    @contextmanager
    def _folder_lock(self) -> Iterator[None]:
        """Held briefly, while a process joins or leaves."""
        try:
            with locked(self.folder / _LOCKS / "folder"):
                yield
        except OSError as error:
            raise self._unwritable(error) from error

    def _take_rank(self, held: ExitStack) -> None:
        busy = f"{self.folder}: another process is writing this run. Wait for it, or use another --out."
        if not all(name.endswith(f"-of-{self._rank.count}") for name in self._ranks_at_work()):
            raise LockHeld(busy)
        held.enter_context(locked(self.folder / _LOCKS / f"rank-{self._rank.number}-of-{self._rank.count}", busy=busy))

    def _take_reserve(self, held: ExitStack) -> None:
        """Set room aside for the episodes in flight, to be given up if the disk fills. Without it, nothing starts."""
        held.callback(self._reserve.unlink, missing_ok=True)
        self._reserve.write_bytes(os.urandom(RESERVE_BYTES))  # zeros would take no room where files are compressed

    def _ranks_at_work(self) -> list[str]:
        """The names of the ranks' locks that are held, by this process too."""
        names = []
        for path in (self.folder / _LOCKS).glob("rank-*"):
            try:
                with locked(path, busy=path.name):
                    pass
            except LockHeld:
                names.append(path.name)
        return names

    def _adopt(self, manifest: Manifest, plan: Sequence[int], edited: bool) -> None:
        """Write `run.json`, unless the folder holds work done under other settings."""
        if (self.folder / MANIFEST).exists():
            run = Run(self.folder)
            if len(run) or run.pending or len(self._ranks_at_work()) > 1:
                check_resumable(run, manifest, plan, self._episodes, edited)
                kept = run.manifest
                manifest = msgspec.structs.replace(
                    kept,
                    data=manifest.data,  # the same content, but perhaps in a new place
                    planned=manifest.planned,
                    policy_settings=manifest.policy_settings,
                    policy_fingerprint=manifest.policy_fingerprint,
                    code_fingerprint=manifest.code_fingerprint,
                    edits=kept.edits + bool(differences(kept, manifest).keys() & CODE),
                    prices=manifest.prices or kept.prices,
                    reader_prices=manifest.reader_prices or kept.reader_prices,
                )
        self._episodes.prepare(self.folder)
        write_manifest(self.folder, manifest)
        record_pictures(self.folder, self._episodes)
        # After a kill, figures from before this start would pass for the run's result.
        for name in (METRICS, *self._exports):
            (self.folder / name).unlink(missing_ok=True)

    def _log(self, name: str) -> LogWriter:
        if name not in self._logs:
            self._logs[name] = LogWriter(self.folder / self._rank.own(name))
        return self._logs[name]

    def _append(self, name: str, line: bytes) -> None:
        with self._guard:
            if self._closed:
                raise SateGymError(f"{self.folder}: the run has been closed.")
            try:
                self._log(name).append(line)
            except OSError as error:
                self.trouble = self._unwritable(error)
                try:
                    self._reserve.unlink(missing_ok=True)
                    self._log(name).append(line)
                except OSError:
                    raise self.trouble from error

    def _merge_ranks(self) -> None:
        parts = [path for path in log_files(self.folder, EPISODES) if path.name != EPISODES]
        if not parts:
            return
        main = LogWriter(self.folder / EPISODES)
        try:
            merged = {episode.index for _, episode in read_log(main.path, EpisodeRecord)}
            for path in parts:
                for _, episode in read_log(path, EpisodeRecord):
                    if episode.index not in merged:
                        merged.add(episode.index)
                        main.append(encode_line(episode))
                path.unlink()
        finally:
            main.close()

    def _unwritable(self, error: OSError) -> SateGymError:
        return SateGymError(
            f"{self.folder}: cannot be written ({error.strerror}). The episodes saved so far are safe. "
            "Free some space or check the folder's permissions, then run the same command again to resume."
        )
