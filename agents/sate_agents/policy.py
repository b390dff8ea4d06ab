"""The policy interface: given an episode so far, choose the next action."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

from sate_gym.core.errors import SateGymError, SettingError, quoted
from sate_gym.core.video import Video
from sate_gym.runs.records import Access, Decision, Usage

T = TypeVar("T")
Asked = TypeVar("Asked")
Answer = TypeVar("Answer")

MASKED = "masked_actions"
"""A key of `info`: the actions that `Episode.without` has taken away on this turn."""
CALLS = "calls"
"""A key of an episode's `memo`, under which a model in training records its replies."""
FORCED = "forced"
"""A key of a decision's `details`: its action was imposed, and is not the one that its reply names, if it has one."""


class EpisodeFailure(SateGymError):
    """This episode cannot go on now, through no fault of the model. It is not scored, and stays to be done."""

    usage = Usage()
    """What a turn of many calls had already paid for when it failed."""
    kept = False
    """Whether the replies behind `usage` are kept, and so will be counted when the episode ends."""


class ServiceUnavailable(EpisodeFailure):
    """An `EpisodeFailure` that other episodes will probably meet too. Several in a row stop the run."""


@dataclass
class Episode:
    """All that has happened in one episode. Policies keep no state of their own, so one can play many at once.

    A reward function is given the same object once the episode has ended.

    Attributes:
        observations: What the environment showed at its reset, and after each step.
        infos: The `info` that came with each of those.
        max_turns: The turn limit.
        decisions: What the policy chose on each turn so far.
        seed: The run's seed. Draw from `rng` rather than using it.
        rewards: What each step earned.
        index: The episode's number in its data.
        action_space: The environment's.
    """

    observations: list[dict[str, Any]]
    infos: list[dict[str, Any]]
    max_turns: int
    decisions: list[Decision] = field(default_factory=list)
    seed: int = 0
    labels: Any = None
    """The true record, for policies with `labels` access only."""
    memo: dict[str, Any] = field(default_factory=dict)
    """For caches that should end with the episode. It is empty again in an episode that was resumed."""
    stop: threading.Event = field(default_factory=threading.Event)
    """Set when the run is stopping. Wait on it rather than sleeping."""
    open_video: Callable[[], Video] | None = None
    """Opens an SVAG episode's video, for policies with `whole-video` or `labels` access. The caller closes it."""
    rewards: list[float] = field(default_factory=list)
    index: int | None = None
    action_space: Any = None
    sharing: int = 1
    """In an estimate, how many of the run's episodes are about the same video, and so share any work done on it."""
    keeps_pictures: bool = True
    """If not, a policy that `frees_pictures` may put None in the place of those that it has passed on."""

    @property
    def observation(self) -> dict[str, Any]:
        """The latest observation."""
        return self.observations[-1]

    @property
    def info(self) -> dict[str, Any]:
        """The latest `info`."""
        return self.infos[-1]

    @property
    def reward(self) -> float:
        """The sum of the rewards so far, as the outermost wrapper gave them."""
        return math.fsum(self.rewards)

    @property
    def turn(self) -> int:
        """The turn to be decided, from 1."""
        return len(self.decisions) + 1

    @property
    def rng(self) -> np.random.Generator:
        """Randomness that depends only on the run's seed, the question and the turn, never on what ran before."""
        turn, rng = self.memo.get("rng", (0, None))
        if rng is None or turn != self.turn:
            rng = np.random.default_rng(
                [self.seed, self.info["index"] if self.index is None else self.index, self.turn]
            )
            self.memo["rng"] = self.turn, rng
        return rng  # type: ignore[no-any-return]

    def without(self, *actions: int) -> "Episode":
        """A copy in whose latest `action_mask` these actions are not legal, for a `PolicyWrapper` to ask about.

        Without both moves, a SATE model that writes its reply is told that it can no longer move. One that chooses
        its letter sees the usual prompt, and chooses among the rest. A written reply may still name an action that was
        taken away, so check what `ask` returns.

        Args:
            *actions: Those to take away, such as `Action.LEFT` and `Action.RIGHT`.
        """
        if "action_mask" not in self.info:
            raise SettingError("This environment's info has no action_mask, so no action can be taken away.")
        mask = np.array(self.info["action_mask"])
        mask[list(actions)] = 0
        info = self.info | {"action_mask": mask, MASKED: {*self.info.get(MASKED, ()), *actions}}
        return replace(self, infos=[*self.infos[:-1], info])


class Policy(ABC):
    """Chooses actions. Subclass this and write `act`.

    >>> from sate_gym import Action
    >>> class LookTwice(Policy):
    ...     def act(self, episode):
    ...         return Action.LEFT if episode.turn == 1 else Action.A
    """

    access: Access = "observations"
    """What it may see: `observations`, `whole-video` or `labels`. Tables never rank one level against another."""
    settings: Mapping[str, Any] = MappingProxyType({})
    """Whatever changes this policy's behaviour, as JSON values. A run records them, and resumes only if they agree."""
    concurrency: int = 1
    """How many episodes to have in flight, unless the user says otherwise."""
    batched: bool = False
    """Whether episodes in flight go to `act_many` together. Otherwise each calls `act` from its own thread."""
    frees_pictures: bool = False
    """Whether it needs an observation's pictures only once, so that an evaluation need not keep them in memory."""

    @abstractmethod
    def act(self, episode: Episode) -> Any:
        """The next action, or a `Decision` that holds it along with the reply that led to it."""

    def act_many(self, episodes: Sequence[Episode]) -> Sequence[Any]:
        """One result of `act` for each episode. An `EpisodeFailure` in the place of a result fails that one alone."""
        return [self.act(episode) for episode in episodes]

    def expected_usage(self, episode: Episode) -> tuple[Usage, Usage]:
        """Roughly the least and the most tokens that an episode which starts like this one will use."""
        return Usage(), Usage()


class FunctionPolicy(Policy):
    """A function of the episode, or an object that has `act` without being a `Policy`."""

    def __init__(self, given: Any) -> None:
        self._act = getattr(given, "act", given)
        if not callable(self._act) or isinstance(given, type):
            raise SettingError(
                f"{quoted(given)} is not a policy. Give a Policy, a ChatModel or a function of the episode."
            )
        self.access = getattr(given, "access", self.access)
        self.settings = getattr(given, "settings", self.settings)

    def act(self, episode: Episode) -> Any:
        return self._act(episode)


def check_not_stopped(stop: threading.Event) -> None:
    """Leave the episode to be done if the run is stopping. Call it between the steps of a long turn."""
    if stop.is_set():
        raise EpisodeFailure("The run is stopping.")


def run_together(
    turns: Sequence[Generator[Asked, Answer, T]], ask_many: Callable[[list[Asked]], Sequence[Answer | EpisodeFailure]]
) -> list[T | EpisodeFailure]:
    """Take several turns in step, so that what they ask goes out in batches.

    Each turn yields what it asks, and is sent the answer, or has the failure raised in it. Returns what each returned.
    """
    results: dict[int, T | EpisodeFailure] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(turns)))
    try:
        while answers:
            asking = {}
            for number, answer in answers.items():
                turn = turns[number]
                try:
                    asking[number] = turn.throw(answer) if isinstance(answer, EpisodeFailure) else turn.send(answer)
                except StopIteration as finished:
                    results[number] = finished.value
                except EpisodeFailure as failure:
                    results[number] = failure
            answers = dict(zip(asking, ask_many(list(asking.values())), strict=True)) if asking else {}
    finally:
        for turn in turns:
            turn.close()
    return [results[number] for number in range(len(turns))]


def only_result(results: Sequence[T | EpisodeFailure]) -> T:
    """The result of a batch of one. If it is a failure, it is raised."""
    (result,) = results
    if isinstance(result, EpisodeFailure):
        raise result
    return result
