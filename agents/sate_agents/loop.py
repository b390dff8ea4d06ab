"""Play a run's remaining episodes, many at a time, saving each turn that cost something and each finished episode."""

import math
import signal
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sate_agents.budget import Budget
from sate_agents.policy import EpisodeFailure, Policy, ServiceUnavailable
from sate_agents.rollout import Rollout
from sate_gym.core.allocator import share_heaps
from sate_gym.core.errors import SateGymWarning
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.records import Decision, PendingTurn, Usage
from sate_gym.runs.run import ReplyTally
from sate_gym.runs.writer import RunWriter

OUTAGE_LIMIT = 5
"""The run stops once this many episodes in a row have found the service unavailable."""


class Loop:
    """Plays the episodes of `writer.share` that the folder lacks.

    Threads, rather than an event loop, carry the episodes in flight: policies stay ordinary functions, and the call
    works unchanged where a loop is already running, as in a notebook.
    """

    def __init__(
        self, episodes: EpisodeSet, policy: Policy, writer: RunWriter, budget: Budget, notify: Callable[[str], None]
    ) -> None:
        self.todo = [index for index in writer.share if index not in writer.before]
        self.finished = 0
        self.failures: dict[int, str] = {}
        self.stopped: str | None = None
        """Why the loop gave up early, if it was not for an exception."""
        self.on_progress: Callable[[], None] = lambda: None
        self.on_failing_replies: Callable[[str], None] | None = None
        """Called once, as soon as many replies have been unreadable, cut off or refused, with what to tell the user."""
        self._tally = ReplyTally()
        self._episodes, self._policy, self._writer, self._budget = episodes, policy, writer, budget
        self._notify = notify
        self._manifest = writer.before.manifest
        self._queue = iter(self.todo)
        self._stop = threading.Event()
        self._guard = threading.Lock()
        self._outages = 0
        self._unmetered = math.isfinite(budget.allowance)

    def play(self, concurrency: int) -> None:
        """Returns, or raises what stopped it, once nothing is in flight."""
        if self._policy.batched:
            self._play_in_step(concurrency)
        elif concurrency > 1 or self._policy.concurrency > 1:
            if not math.isfinite(self._budget.allowance):  # a run that may stop early should first cover many scenes
                self._queue = iter(_by_scene(self._episodes, self.todo))
            self._play_in_threads(min(concurrency, len(self.todo)))
        else:
            self._work()
        if self._writer.trouble:
            raise self._writer.trouble

    def _work(self) -> None:
        while True:
            self._budget.begin_episode(self._stop)
            cost = None
            try:
                if (rollout := self._next()) is None:
                    return
                cost = self._play(rollout)
            finally:
                self._budget.end_episode(cost)

    def _play(self, rollout: Rollout) -> float | None:
        """Returns what the episode cost, if it finished."""
        try:
            while rollout.record is None and self._admit():
                self._turn(rollout)
        except EpisodeFailure as failure:
            self._fail(rollout, failure)
        finally:
            rollout.close()
        return None if rollout.record is None else sum(map(self._cost, rollout.record.turns))

    def _cost(self, turn: Decision) -> float:
        return self._manifest.cost(turn.usage, turn.reader_usage) or 0.0

    def _admit(self) -> bool:
        admitted = self._budget.admit(self._stop)
        if not admitted:
            self._give_up("the budget is used up; raise --budget to go on")
        return admitted

    def _turn(self, rollout: Rollout) -> None:
        cost = 0.0
        try:
            decision = self._save(rollout, self._policy.act(rollout.episode))
            cost = self._cost(decision)
            self._check_usage(decision, rollout)
        except EpisodeFailure as failure:
            cost = self._manifest.cost(failure.usage, Usage()) or 0.0
            raise
        finally:
            self._budget.settle(cost)

    def _check_usage(self, decision: Decision, rollout: Rollout) -> None:
        """A budget can only count what the policy reports. Its first episode shows whether it reports anything."""
        with self._guard:
            self._unmetered &= not (decision.usage.input_tokens or decision.usage.output_tokens)
            warn = self._unmetered and rollout.record is not None and decision.status != "refused"
            self._unmetered &= not warn
        if warn:
            warnings.warn(
                "The policy reports no token usage, so the budget cannot stop this run. Have it return a Reply or a "
                "Decision with `usage`, or leave the budget out.",
                SateGymWarning,
                stacklevel=1,
            )

    def _play_in_threads(self, count: int) -> None:
        errors: list[BaseException] = []
        done = [threading.Event() for _ in range(count)]

        def work(finished: threading.Event) -> None:
            try:
                self._work()
            except BaseException as error:
                errors.append(error)
                self._stop.set()
            finally:
                finished.set()

        share_heaps()
        started = []
        try:
            for finished in done:
                threading.Thread(target=work, args=(finished,), daemon=True).start()
                started.append(finished)
            _wait(started)
        except KeyboardInterrupt:
            self._stop.set()
            self._notify("Stopping once the replies in flight are saved. Interrupt again to abandon them.")
            _wait(started)
            raise
        finally:
            self._stop.set()
        if errors:
            raise errors[0]

    def _play_in_step(self, size: int) -> None:
        batch: list[Rollout] = []
        try:
            while not self._stop.is_set():
                while len(batch) < size and (rollout := self._next()):
                    batch.append(rollout)
                if not batch:
                    return
                batch = self._step_together(batch)
        finally:
            for rollout in batch:
                rollout.close()

    def _step_together(self, batch: list[Rollout]) -> list[Rollout]:
        try:
            choices = self._policy.act_many([rollout.episode for rollout in batch])
        except EpisodeFailure as failure:
            choices = [failure] * len(batch)
        going = []
        with _uninterrupted():
            for rollout, choice in zip(batch, choices, strict=True):
                if isinstance(choice, EpisodeFailure):
                    self._fail(rollout, choice)
                else:
                    self._save(rollout, choice)
                    if rollout.record is None:
                        going.append(rollout)
                        continue
                rollout.close()
        return going

    def _next(self) -> Rollout | None:
        """The next episode that needs the policy, with any turns that were saved before taken again."""
        while True:
            with self._guard:
                index = None if self._stop.is_set() else next(self._queue, None)
            if index is None:
                return None
            rollout = Rollout(self._episodes, index, self._manifest.access, self._manifest.seed, self._stop)
            rollout.episode.keeps_pictures = not self._policy.frees_pictures
            rollout.replay(self._writer.before.pending.get(index, ()))
            if rollout.record is None:
                return rollout
            self._note_progress(rollout)
            rollout.close()

    def _save(self, rollout: Rollout, choice: Any) -> Decision:
        def keep(decision: Decision) -> None:
            if decision.reply is not None or "forced" in decision.details:
                self._writer.add_turn(PendingTurn(rollout.index, rollout.episode.turn, decision))

        with _uninterrupted():
            decision = rollout.advance(choice, keep)
            self._note_progress(rollout)
        self._check_replies(rollout.index, decision)
        return decision

    def _check_replies(self, index: int, decision: Decision) -> None:
        with self._guard:
            self._tally.add(index, decision)
            if (tell := self.on_failing_replies) is None or not self._tally.alarming:
                return
            self.on_failing_replies, message = None, self._tally.failing_replies()
        tell(message)

    def _note_progress(self, rollout: Rollout) -> None:
        if rollout.record is not None:
            self._writer.add_episode(rollout.record)
        with self._guard:
            self._outages = 0
            self.finished += rollout.record is not None
        if self._writer.trouble:
            self._stop.set()
        self.on_progress()

    def _fail(self, rollout: Rollout, failure: EpisodeFailure) -> None:
        if self._stop.is_set():
            return
        self._writer.add_failure(rollout.index, rollout.episode.turn, str(failure))
        with self._guard:
            self.failures[rollout.index] = str(failure)
            self._outages += isinstance(failure, ServiceUnavailable)
        if self._outages >= OUTAGE_LIMIT:
            self._give_up(f"{OUTAGE_LIMIT} episodes in a row failed")
        self.on_progress()

    def _give_up(self, reason: str) -> None:
        with self._guard:
            if not self._stop.is_set():
                self.stopped = reason
                self._stop.set()


def _by_scene(episodes: EpisodeSet, indices: Sequence[int]) -> list[int]:
    """Episodes that show the same pictures, side by side. With many in flight, decoding is what limits a run."""
    scenes: dict[Hashable, list[int]] = {}
    for index in indices:
        part, own = episodes.locate(index)
        scenes.setdefault((id(part), part.shared_pictures(own)), []).append(index)
    return [index for scene in scenes.values() for index in scene]


def _wait(events: Sequence[threading.Event]) -> None:
    for event in events:
        while not event.wait(0.2):  # a wait without a time limit cannot be interrupted on Windows
            pass


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back while a finished turn is on its way to disk."""
    if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
        yield
        return
    held: list[Any] = []
    handler = signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if held and callable(handler):
        handler(*held[0])
