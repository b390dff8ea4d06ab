"""Run many episodes with one model: in step where a reply is one letter, and else each at its own pace.

A policy is an ordinary function that calls its model. So an episode that goes at its own pace runs in a greenlet, which
pauses in that call until the reply is ready. Nothing is concurrent, and the order of all work is the same every time.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar

from sate_agents.chat import Reply, Request
from sate_agents.policy import Episode, EpisodeFailure, Policy, only_result

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class RunningEpisode(Generic[T]):
    """An episode that has begun. `take` is handed each decision, and returns a result once the episode has ended."""

    episode: Episode
    policy: Policy
    take: Callable[[Any], T | None]
    close: Callable[[], None] = lambda: None

    def finish(self) -> T:
        with closing(self):
            while True:
                decision = only_result(self.policy.act_many([self.episode]))
                if (result := self.take(decision)) is not None:
                    return result


def wait_for_reply(request: Request) -> Reply:
    """Pause the episode that is running, until its model has written the reply."""
    from greenlet import getcurrent  # here, so that a missing extra can be named

    scheduler = getcurrent().parent
    if scheduler is None:
        raise RuntimeError("The model under training replies only within run_episodes, and on its thread.")
    reply: Reply = scheduler.switch(request)
    return reply


def run_episodes(episodes: Iterator[RunningEpisode[T]], width: int, sampler: Any) -> list[T]:
    """Each episode's result, in order. `sampler` is the model that their policies ask.

    At most `width` have begun and not ended, and one that ends makes room for the next.
    """
    if getattr(sampler, "choosing", True):
        return _run_in_step(episodes, width)
    return _run_apart(episodes, width, sampler)


def _run_in_step(episodes: Iterator[RunningEpisode[T]], width: int) -> list[T]:
    """All ask together. A letter takes one pass, so none waits for another, and batches cost the host less."""
    results: dict[int, T] = {}
    going: dict[int, RunningEpisode[T]] = {}
    numbered = enumerate(episodes)
    try:
        while True:
            going.update(islice(numbered, width - len(going)))
            if not going:
                return [results[number] for number in sorted(results)]
            policy = going[min(going)].policy  # each source of a mixture has its own
            asking = [number for number, running in going.items() if running.policy is policy]
            for number, decision in zip(asking, policy.act_many([going[n].episode for n in asking]), strict=True):
                if isinstance(decision, EpisodeFailure):
                    raise decision
                if (result := going[number].take(decision)) is not None:
                    results[number] = result
                    going.pop(number).close()
    finally:
        for running in going.values():
            running.close()


def _run_apart(episodes: Iterator[RunningEpisode[T]], width: int, sampler: Any) -> list[T]:
    """An episode goes on as soon as its own reply is ready."""
    from greenlet import greenlet

    results: dict[int, T] = {}
    waiting: dict[int, tuple[int, greenlet]] = {}
    numbered = enumerate(episodes)

    def carry_on(number: int, task: greenlet, *reply: Reply) -> None:
        request_or_result = task.switch(*reply)
        if task.dead:
            results[number] = request_or_result
        else:
            waiting[id(request_or_result)] = number, task
            sampler.submit(request_or_result)

    try:
        while True:
            while len(waiting) < width and (new := next(numbered, None)):
                carry_on(new[0], greenlet(new[1].finish))
            if not waiting:
                return [results[number] for number in sorted(results)]
            for request, reply in sampler.collect():
                carry_on(*waiting.pop(id(request)), reply)
    finally:
        if waiting:
            sampler.abandon()
        for _, task in waiting.values():
            task.throw()  # which closes its episode
