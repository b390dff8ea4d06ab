"""Build an agent on another policy: ask it, look at what it says, and decide."""

import copy
import threading
from abc import abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from queue import SimpleQueue
from types import MappingProxyType
from typing import Any, Self

import msgspec

from sate_agents.chat import ChatModel
from sate_agents.config import Config
from sate_agents.policy import FORCED, Episode, EpisodeFailure, Policy, run_together
from sate_gym.core.errors import SettingError
from sate_gym.core.references import name_of
from sate_gym.runs.records import Access, Decision, Usage

PolicyLike = str | Policy | ChatModel | Callable[[Episode], Any]

WRAPS = "wraps"
"""The recorded setting that names the innermost policy of a wrapper."""

_ASK: ContextVar[Callable[[Episode], Decision]] = ContextVar("ask")
"""How the turn that this thread is deciding asks the inner policy."""


class PolicyWrapper(Policy):
    """A policy that is built on another. Subclass it and write `decide`, which may call `ask` any number of times.

    The wrapper has the inner policy's access, concurrency, batching, settings and estimate, and a turn's usage is that
    of all its asks. If it takes another action than the inner policy chose, the log keeps the model's reply and marks
    the turn `forced`, and on later turns the model's history shows the action that was taken.

    Args:
        model: Whatever `evaluate` takes. A spec such as `hf:MODEL`, or a `ChatModel`, is made into a policy by the
            run, with the run's environment and settings.
        **settings: Whatever changes the wrapper's own behaviour, as JSON values. A run records them.

    Attributes:
        max_asks: The most times that `decide` asks on one turn, for estimates.

    >>> from sate_gym import Action
    >>> class LookTwice(PolicyWrapper):
    ...     def decide(self, episode):
    ...         return Action.LEFT if episode.turn == 1 else self.ask(episode)
    >>> LookTwice("hf:HuggingFaceTB/SmolVLM-256M-Instruct").wrapped
    'hf:HuggingFaceTB/SmolVLM-256M-Instruct'
    """

    max_asks = 1

    def __init__(self, model: PolicyLike, **settings: Any) -> None:
        self.wrapped, self._own_settings = model, settings
        self._named = {WRAPS: model if isinstance(model, str) else name_of(model)}

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        if taken := vars(cls).keys() & {"act", "act_many", "settings"}:
            raise SettingError(
                f"{cls.__name__} is a PolicyWrapper, so it may not define {min(taken)}. Write decide(self, episode), "
                "and give its settings to super().__init__ by name."
            )

    @abstractmethod
    def decide(self, episode: Episode) -> Any:
        """Choose this turn's action. As with `Policy.act`, several episodes may be in it at once.

        Args:
            episode: The episode so far.

        Returns:
            A decision that `ask` gave, or any action. A new `Decision` also logs its `details`, and adds its `usage`
            to that of the asks.
        """

    def ask(self, episode: Episode) -> Decision:
        """What the inner policy would do. Call it from `decide`. The asks of the episodes in flight are batched.

        Args:
            episode: The one to be decided, or an altered copy, as from `Episode.without` or `side_question`.

        Returns:
            Its decision, which has the model's `reply`, and the letters' `probabilities` if they are known.
        """
        if (ask := _ASK.get(None)) is None:
            raise SettingError("ask works only while decide runs, and in its thread. Call it from there.")
        return ask(episode)

    def configure(self, config: Config) -> Config:
        """The settings with which the inner policy is made. Override it to add what the wrapper needs of its model.

        Args:
            config: The run's. `config.with_defaults(decoding="choose")` adds a setting unless the user gave it.
        """
        return config

    @property
    def policy(self) -> Policy:
        """The inner policy."""
        if not isinstance(self.wrapped, Policy):
            raise SettingError(f"{self._named[WRAPS]} is no policy yet. Give its wrapper to evaluate or make_policy.")
        return self.wrapped

    def _around(self, policy: Policy) -> Self:
        """A copy for one run, with the policy that was made of `wrapped`."""
        other = copy.copy(self)
        other.wrapped = policy
        return other

    # Cached, so that a subclass can set any of these three as it would on a plain policy.
    @cached_property
    def access(self) -> Access:  # type: ignore[override]
        return self.policy.access

    @cached_property
    def concurrency(self) -> int:  # type: ignore[override]
        return self.policy.concurrency

    @cached_property
    def batched(self) -> bool:  # type: ignore[override]
        return self.policy.batched

    @property
    def settings(self) -> Mapping[str, Any]:
        """The inner policy's and the wrapper's own. Where both have a name, the wrapper's has its class before it."""
        recorded = {**self._named, **self.policy.settings}
        for name, value in self._own_settings.items():
            recorded[f"{type(self).__name__}.{name}" if name in recorded else name] = value
        return MappingProxyType(recorded)

    @settings.setter
    def settings(self, own: Mapping[str, Any]) -> None:
        self._own_settings = dict(own)

    def expected_usage(self, episode: Episode) -> tuple[Usage, Usage]:
        least, most = self.policy.expected_usage(episode)
        return least, sum([most] * self.max_asks, Usage())

    def act(self, episode: Episode) -> Decision:
        return self._take_turn(episode, self.policy.act)

    def act_many(self, episodes: Sequence[Episode]) -> Sequence[Any]:
        if not self.batched:
            return super().act_many(episodes)
        return run_together([self._turn_in_steps(episode) for episode in episodes], self.policy.act_many)

    def _take_turn(self, episode: Episode, act: Callable[[Episode], Any]) -> Decision:
        answers: list[Decision] = []

        def ask(shown: Episode) -> Decision:
            choice = act(_with_sound_caches(shown, episode))
            answers.append(choice if isinstance(choice, Decision) else Decision(choice))
            return answers[-1]

        token = _ASK.set(ask)
        try:
            return _as_logged(self.decide(episode), answers)
        except EpisodeFailure as failure:
            failure.usage = sum((answer.usage for answer in answers), failure.usage)
            raise
        finally:
            _ASK.reset(token)

    def _turn_in_steps(self, episode: Episode) -> Generator[Episode, Any, Decision]:
        """The turn as a generator of its asks. A thread holds `decide` in between, and only one thread runs at once."""
        asks: SimpleQueue[tuple[Episode, Future[Any]] | None] = SimpleQueue()
        decision: Future[Decision] = Future()

        def act(shown: Episode) -> Any:
            answer: Future[Any] = Future()
            asks.put((shown, answer))
            return answer.result()

        def take_turn() -> None:
            try:
                decision.set_result(self._take_turn(episode, act))
            except BaseException as error:
                decision.set_exception(error)
            asks.put(None)

        threading.Thread(target=take_turn, daemon=True).start()
        for shown, answer in iter(asks.get, None):
            try:
                answer.set_result((yield shown))
            except EpisodeFailure as failure:
                answer.set_exception(failure)
            finally:
                answer.cancel()  # ends the thread, if the run stops before there is an answer
        return decision.result()


def _with_sound_caches(shown: Episode, real: Episode) -> Episode:
    """Policies cache a turn's pictures in `memo`, so other observations need another. The random draws go on."""
    if shown.memo is not real.memo or list(map(id, shown.observations)) == list(map(id, real.observations)):
        return shown
    return replace(shown, memo={"rng": (real.turn, real.rng)})


def _as_logged(choice: Any, answers: Sequence[Decision]) -> Decision:
    """The wrapper's action, with what the inner policy said and all that it used."""
    own = choice if isinstance(choice, Decision) else Decision(choice)
    agreeing = [one for one in answers if _same(one.action, own.action) and own.reply in (None, one.reply)]
    said = own if own.reply is not None or not answers else (agreeing or answers)[-1]
    details: dict[str, Any] = said.details | own.details | ({} if agreeing else {FORCED: True})
    if others := [one.reply for one in answers if one.reply is not None and one.reply != said.reply]:
        details["other_replies"] = [*details.get("other_replies", ()), *others]
    passed_on = any(own.usage is one.usage for one in answers)
    paid = answers if passed_on else [*answers, own]
    usage = sum((one.usage for one in paid), Usage())
    reader_usage = sum((one.reader_usage for one in paid), Usage())
    if (usage, reader_usage) != (said.usage, said.reader_usage):  # otherwise the log goes on omitting an empty one
        said = msgspec.structs.replace(said, usage=usage, reader_usage=reader_usage)
    return msgspec.structs.replace(said, action=own.action, details=details)


def _same(action: Any, other: Any) -> bool:
    """An action may hold arrays, which have no plain equality."""
    return action is other or (isinstance(action, Integral | str) and bool(action == other))
