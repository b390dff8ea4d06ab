"""The policies that every benchmark has, unless it registers its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sate_agents.chat import ChatModel, Message, Picture, Reply, Request, Sampled
from sate_agents.config import Config
from sate_agents.policy import FORCED, Episode, EpisodeFailure, Policy, only_result
from sate_gym.core.errors import SettingError
from sate_gym.core.fingerprints import fingerprint
from sate_gym.runs.benchmark import Benchmark
from sate_gym.runs.records import Decision


class RandomPolicy(Policy):
    """Any action of the environment's space, or any that `info["action_mask"]` allows."""

    def act(self, episode: Episode) -> Any:
        if "action_mask" in episode.info:
            return int(episode.rng.choice(np.flatnonzero(episode.info["action_mask"])))
        episode.action_space.seed(int(episode.rng.integers(2**31)))
        return episode.action_space.sample()


class DescribedPolicy(Policy):
    """Shows a chat model what `Benchmark.describe` gives, and reads its replies with `Benchmark.read_reply`."""

    def __init__(self, model: ChatModel, config: Config, benchmark: type[Benchmark]) -> None:
        self.model, self._benchmark, self._sampled = model, benchmark, Sampled(model, config)
        self.concurrency, self.batched = model.concurrency, model.batched
        wording = [benchmark.instructions, benchmark.describe, benchmark.letters, benchmark.read_reply]
        self.settings: dict[str, Any] = {
            **self._sampled.settings,
            "prompt_fingerprint": fingerprint(wording),
            "parser": "its own",
        }
        self._blind = config.blind
        self.settings |= {"blind": True} if self._blind else {}

    def act(self, episode: Episode) -> Decision:
        return only_result(self.act_many([episode]))

    def act_many(self, episodes: Sequence[Episode]) -> list[Decision | EpisodeFailure]:
        replies = self._sampled.reply_many([self._request(episode) for episode in episodes])
        pairs = zip(replies, episodes, strict=True)
        return [reply if isinstance(reply, EpisodeFailure) else self._read(reply, episode) for reply, episode in pairs]

    def _request(self, episode: Episode) -> Request:
        messages = [Message("system", (self._benchmark.instructions,))] if self._benchmark.instructions else []
        for observation, info, decision in zip(episode.observations, episode.infos, episode.decisions, strict=False):
            said = self._said(decision, observation, info)
            messages += [self._shown(episode, observation, info), Message("assistant", (said,))]
        messages.append(self._shown(episode, episode.observation, episode.info))
        letters = self._benchmark.letters(episode.observation, episode.info)
        return Request(messages, letters, int(episode.rng.integers(2**31)), episode.memo, episode.stop)

    def _shown(self, episode: Episode, observation: Any, info: Any) -> Message:
        """The same pictures on every turn, so that each is hashed once."""
        made: dict[tuple[int, int], tuple[Message, Any, Any]] = episode.memo.setdefault("shown", {})
        if (key := (id(observation), id(info))) not in made:
            parts = [p for p in self._benchmark.describe(observation, info) if isinstance(p, str) or not self._blind]
            message = Message("user", tuple(part if isinstance(part, str) else Picture(part) for part in parts))
            made[key] = message, observation, info  # held, so that their ids pass to nothing else
        return made[key][0]

    def _said(self, decision: Decision, observation: Any, info: Any) -> str:
        """An action that was imposed stands in the history as its letter, if it has one."""
        if FORCED not in decision.details:
            return decision.reply or ""
        for letter in self._benchmark.letters(observation, info):
            if np.array_equal(self._benchmark.read_reply(letter, observation, info), decision.action):
                return letter
        return str(decision.action)

    def _read(self, reply: Reply, episode: Episode) -> Decision:
        refused = reply.status == "refused"
        action = None if refused else self._benchmark.read_reply(reply.text, episode.observation, episode.info)
        if action is None and self._benchmark.forfeit is None:
            name = self._benchmark.__name__
            raise SettingError(f"A reply was unreadable, and {name} has no action for that. Set {name}.forfeit.")
        return Decision(
            self._benchmark.forfeit if action is None else action,
            reply=reply.text,
            reasoning=reply.reasoning,
            status="unreadable" if action is None and reply.status == "ok" else reply.status,
            usage=reply.usage,
            details={} if reply.probabilities is None else {"probabilities": dict(reply.probabilities)},
        )
