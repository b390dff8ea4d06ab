"""Play many episodes with one model: all in step, or each at its own pace."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar

from sate_agents.chat import ChatModel, Reply, Request
from sate_agents.policy import Episode, EpisodeFailure, Policy, only_result

T = TypeVar("T")

_here = threading.local()


@dataclass(frozen=True, eq=False)
class Game(Generic[T]):
    """An episode that has begun. `take` is handed each decision, and returns a result once the episode has ended."""

    episode: Episode
    policy: Policy
    take: Callable[[Any], T | None]
    close: Callable[[], None] = lambda: None


class QueuedModel(ChatModel):
    """A model that takes requests at any time, and hands back each reply as soon as it is written."""

    batched = True
    queued = True
    """Whether episodes should advance at their own pace. If not, they all ask together."""

    @abstractmethod
    def submit(self, request: Request) -> None:
        """Begin on a reply."""

    @abstractmethod
    def collect(self) -> Sequence[tuple[Request, Reply]]:
        """Work until at least one reply is ready."""

    @abstractmethod
    def abandon(self) -> None:
        """Drop whatever is under way."""

    def reply(self, request: Request) -> Reply:
        return self.reply_many([request])[0]

    def reply_many(self, requests: Sequence[Request]) -> list[Reply]:
        if turn := getattr(_here, "turn", None):
            return [turn.ask(request) for request in requests]
        replies: dict[int, Reply] = {}
        try:
            for request in requests:
                self.submit(request)
            while len(replies) < len({id(request) for request in requests}):
                replies |= {id(request): reply for request, reply in self.collect()}
        finally:
            self.abandon()
        return [replies[id(request)] for request in requests]


def play(games: Iterator[Game[T]], width: int, model: ChatModel | None) -> list[T]:
    """Each game's result, in order. At most `width` have begun and not ended."""
    if isinstance(model, QueuedModel) and model.queued:
        return _play_apart(games, width, model)
    results: list[T] = []
    while batch := list(islice(games, width)):
        results += _play_in_step(batch)
    return results


def _play_in_step(games: Sequence[Game[T]]) -> list[T]:
    results: dict[Game[T], T] = {}
    try:
        while going := [game for game in games if game not in results]:
            going = [game for game in going if game.policy is going[0].policy]
            for game, decision in zip(going, going[0].policy.act_many([g.episode for g in going]), strict=True):
                if isinstance(decision, EpisodeFailure):
                    raise decision
                if (result := game.take(decision)) is not None:
                    results[game] = result
    finally:
        for game in games:
            game.close()
    return [results[game] for game in games]


def _play_apart(games: Iterator[Game[T]], width: int, model: QueuedModel) -> list[T]:
    """An episode goes on as soon as its own reply is ready, and one that ends makes room for the next."""
    results: dict[int, T] = {}
    waiting: dict[int, tuple[int, Game[T], _Turn]] = {}
    numbered = enumerate(games)

    def carry_on(number: int, game: Game[T], turn: _Turn | None, reply: Reply | None) -> None:
        with ExitStack() as ending:
            ending.callback(game.close)
            turn = turn or _Turn(game)
            while (request := turn.resume(reply)) is None:
                if (result := game.take(turn.decision)) is not None:
                    results[number] = result
                    return
                turn, reply = _Turn(game), None
            waiting[id(request)] = number, game, turn
            ending.pop_all()
        model.submit(request)

    try:
        while True:
            while len(waiting) < width and (new := next(numbered, None)):
                carry_on(*new, None, None)
            if not waiting:
                return [results[number] for number in sorted(results)]
            for request, reply in model.collect():
                carry_on(*waiting.pop(id(request)), reply)
    finally:
        model.abandon()
        for _, game, turn in waiting.values():
            turn.cancel()
            game.close()


class _Cancelled(BaseException):
    pass


class _Turn:
    """A policy's turn, which pauses whenever it asks the model.

    A policy is an ordinary function, so pausing it takes a thread. That thread runs only while its caller waits, so
    nothing is ever concurrent, and the order of all work is the same every time.
    """

    def __init__(self, game: Game[Any]) -> None:
        self.decision: Any = None
        self._request: Request | None = None
        self._reply: Reply | None = None
        self._error: BaseException | None = None
        self._go, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=self._run, args=(game,), daemon=True).start()

    def resume(self, reply: Reply | None) -> Request | None:
        """The policy's next request, or None once it has decided."""
        self._reply, self._request = reply, None
        self._go.release()
        self._paused.acquire()
        if self._error is not None:
            raise self._error
        return self._request

    def cancel(self) -> None:
        self._reply = None
        self._go.release()

    def ask(self, request: Request) -> Reply:
        self._request = request
        self._paused.release()
        self._go.acquire()
        if self._reply is None:
            raise _Cancelled
        return self._reply

    def _run(self, game: Game[Any]) -> None:
        _here.turn = self
        self._go.acquire()
        try:
            self.decision = only_result(game.policy.act_many([game.episode]))
        except BaseException as error:
            self._error = error
        self._paused.release()
