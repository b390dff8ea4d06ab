"""Play a run's remaining episodes, many at a time, saving each turn that cost something and each finished episode."""

import math
import signal
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sate_agents.policy import FORCED, EpisodeFailure, Policy, ServiceUnavailable
from sate_agents.rollout import Rollout
from sate_gym.core.allocator import share_heaps
from sate_gym.core.errors import SateGymWarning, SettingError
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.records import Decision, Failure, PendingTurn, Usage
from sate_gym.runs.run import ReplyTally
from sate_gym.runs.writer import RunWriter

OUTAGE_LIMIT = 5
"""The run stops once this many episodes in a row have found the service unavailable."""

NO_USAGE = (
    "The policy reports no token usage, so a budget cannot be kept. Have it return a Reply or a Decision with "
    "`usage`, or leave the budget out."
)


class Budget:
    """Admits episodes and turns while they would fit, with those under way, at the price of the dearest so far.

    Holding new episodes back spends the last of the money on finishing some, rather than on starting many. The first
    episode goes alone, since nothing is known of prices until it ends.
    """

    def __init__(self, allowance: float = math.inf, dearest_turn: float = 0.0) -> None:
        self.allowance = allowance
        self.spent = 0.0
        self._dearest_turn = dearest_turn
        self._dearest_episode = math.inf
        self._turns = self._episodes = 0
        self._changed = threading.Condition()

    def begin_episode(self, stop: threading.Event) -> None:
        """Wait for room for one more episode, or until no other is under way. `end_episode` must follow."""
        with self._changed:
            while self._episodes and not stop.is_set() and not self._fits(self._episodes + 1, self._dearest_episode):
                self._changed.wait(0.2)
            self._episodes += 1

    def end_episode(self, cost: float | None) -> None:
        """`cost` is that of the whole episode, or None if it did not finish."""
        with self._changed:
            self._episodes -= 1
            if cost is not None:
                self._dearest_episode = cost if self._dearest_episode == math.inf else max(self._dearest_episode, cost)
            self._changed.notify_all()

    def admit(self, stop: threading.Event) -> bool:
        """Wait for room for one more turn. False if there will be none; otherwise `settle` must follow."""
        with self._changed:
            while not stop.is_set():
                if self._fits(self._turns + 1, self._dearest_turn):
                    self._turns += 1
                    return True
                if self._turns == 0:
                    break
                self._changed.wait(0.2)
            return False

    def settle(self, cost: float) -> None:
        with self._changed:
            self._turns -= 1
            self.spent += cost
            self._dearest_turn = max(self._dearest_turn, cost)
            self._changed.notify_all()

    def _fits(self, count: int, price: float) -> bool:
        return self.spent < self.allowance and count * price <= self.allowance - self.spent


class Loop:
    """Plays the episodes of `writer.share` that the folder lacks.

    A worker takes a batch of episodes forward a turn at a time. A batched policy has one worker, and any other has one
    thread for each episode in flight. With threads, and no event loop, policies stay ordinary functions, and the call
    works unchanged in a notebook.

    Attributes:
        todo: The indices to play.
        finished: How many of them have ended.
        failures: Why episodes failed, by index.
        stopped: Why the loop gave up early, if it was not for an exception.
        unmetered: Whether the policy has yet to show that it reports what it uses. It must, in its first episode.
        on_progress: Called after every turn and failure.
    """

    def __init__(
        self, episodes: EpisodeSet, policy: Policy, writer: RunWriter, budget: Budget, notify: Callable[[str], None]
    ) -> None:
        self.todo = [index for index in writer.share if index not in writer.before]
        self.finished = 0
        self.failures: dict[int, str] = {}
        self.stopped: str | None = None
        self.on_progress: Callable[[], None] = lambda: None
        self._episodes, self._policy, self._writer, self._budget = episodes, policy, writer, budget
        self._notify, self._manifest = notify, writer.before.manifest
        self._queue: Iterator[int] = iter(())
        self._stop, self._guard = threading.Event(), threading.Lock()
        self._outages = 0
        self._tally, self._alarmed = ReplyTally(), False
        self.unmetered = False

    def play(self, concurrency: int) -> None:
        """Returns, or raises what stopped it, once nothing is in flight."""
        self._queue = iter(self.todo)
        if self._policy.batched or concurrency == self._policy.concurrency == 1:
            self._work(concurrency)
        else:
            if not math.isfinite(self._budget.allowance):  # a run that may stop early should first cover many scenes
                self._queue = iter(_by_scene(self._episodes, self.todo))
            self._work_in_threads(min(concurrency, len(self.todo)))
        if self._writer.trouble:
            raise self._writer.trouble

    def _work_in_threads(self, count: int) -> None:
        errors: list[BaseException] = []
        started: list[threading.Event] = []

        def work(ended: threading.Event) -> None:
            try:
                self._work(1)
            except BaseException as error:
                errors.append(error)
                self._stop.set()
            finally:
                ended.set()

        share_heaps()
        try:
            for ended in [threading.Event() for _ in range(count)]:
                threading.Thread(target=work, args=(ended,), daemon=True).start()
                started.append(ended)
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

    def _work(self, size: int) -> None:
        batch: list[Rollout] = []
        try:
            while True:
                while len(batch) < size and (rollout := self._begin()):
                    batch.append(rollout)
                if not batch:
                    return
                if not self._budget.admit(self._stop):
                    return self._give_up("the budget is used up; raise --budget to go on")
                self._take_turn(batch)
                for rollout in [one for one in batch if one.record is not None or one.index in self.failures]:
                    batch.remove(rollout)
                    self._end(rollout)
        finally:
            for rollout in batch:
                self._end(rollout)

    def _begin(self) -> Rollout | None:
        """The next episode that needs the policy, with any turns that were saved before taken again."""
        while True:
            self._budget.begin_episode(self._stop)
            with self._guard:
                index = None if self._stop.is_set() else next(self._queue, None)
            if index is None:
                self._budget.end_episode(None)
                return None
            rollout = Rollout(self._episodes, index, self._manifest.access, self._manifest.seed, self._stop)
            rollout.episode.keeps_pictures = not self._policy.frees_pictures
            rollout.replay(self._writer.before.pending.get(index, ()))
            if rollout.record is None:
                return rollout
            self._note_progress(rollout)
            self._end(rollout)

    def _end(self, rollout: Rollout) -> None:
        rollout.close()
        self._budget.end_episode(None if rollout.record is None else sum(map(self._cost, rollout.record.turns)))

    def _take_turn(self, batch: Sequence[Rollout]) -> None:
        cost = 0.0
        try:
            choices = self._ask(batch)
            with _uninterrupted():
                for rollout, choice in zip(batch, choices, strict=True):
                    try:
                        cost += self._cost(self._advance(rollout, choice))
                    except EpisodeFailure as failure:
                        cost += self._manifest.cost(failure.usage, Usage()) or 0.0
                        self._fail(rollout, failure)
        finally:
            self._budget.settle(cost)

    def _ask(self, batch: Sequence[Rollout]) -> Sequence[Any]:
        episodes = [rollout.episode for rollout in batch]
        try:
            return self._policy.act_many(episodes) if self._policy.batched else [self._policy.act(*episodes)]
        except EpisodeFailure as failure:
            return [failure] * len(batch)

    def _advance(self, rollout: Rollout, choice: Any) -> Decision:
        def keep(decision: Decision) -> None:
            if decision.reply is not None or FORCED in decision.details:
                self._writer.add_turn(PendingTurn(rollout.index, rollout.episode.turn, decision))

        if isinstance(choice, EpisodeFailure):
            raise choice
        decision = rollout.advance(choice, keep)
        self._note_progress(rollout)
        self.unmetered &= not (decision.usage.input_tokens or decision.usage.output_tokens or decision.usage.billed)
        if self.unmetered and rollout.record is not None and decision.status != "refused":
            raise SettingError(NO_USAGE)
        if doubt := self._doubt(rollout, decision):
            warnings.warn(doubt, SateGymWarning, stacklevel=1)
        return decision

    def _cost(self, turn: Decision) -> float:
        return self._manifest.cost(turn.usage, turn.reader_usage) or 0.0

    def _doubt(self, rollout: Rollout, decision: Decision) -> str:
        """What the user should be told at once, and only once: that many replies fail."""
        with self._guard:
            self._tally.add(rollout.index, decision)
            if self._tally.alarming and not self._alarmed:
                self._alarmed = True
                return self._tally.failing_replies()
        return ""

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
        lost, stopping = Usage() if failure.kept else failure.usage, self._stop.is_set()
        if lost.requests or not stopping:
            self._writer.add_failure(Failure(rollout.index, rollout.episode.turn, str(failure), lost))
        if stopping:
            return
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
