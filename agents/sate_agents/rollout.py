"""One episode, a turn at a time."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import msgspec

from sate_agents.policy import Episode
from sate_gym.errors import SettingError
from sate_gym.runs.benchmark import Benchmark
from sate_gym.runs.records import Access, Decision, EpisodeRecord
from sate_gym.svag.source import QuerySource

# Many threads that decode at once all finish late, and then all wait for replies at once while the cores stand idle.
_DECODING = threading.Semaphore(os.cpu_count() or 1)


class Rollout:
    """An environment and the episode being played in it. `record` is set once the episode has ended."""

    def __init__(self, benchmark: Benchmark, index: int, access: Access, seed: int, stop: threading.Event) -> None:
        self.index = index
        self.record: EpisodeRecord | None = None
        self._benchmark = benchmark
        self._logged: list[Decision] = []
        self._reward = 0.0
        self._started = time.monotonic()
        self._env = benchmark.make_env()
        with _DECODING:
            observation, info = self._env.reset(seed=seed, options={"index": index})
        labels = benchmark.labels(index) if access == "labels" else None
        self.episode = Episode([observation], [info], benchmark.settings["max_turns"], [], seed, labels, stop=stop)
        source = getattr(self._env.unwrapped, "source", None)
        if access != "observations" and isinstance(source, QuerySource):
            unlabelled = msgspec.structs.replace(source.query(index), tracks=())
            self.episode.open_video = partial(source.open_video, unlabelled)

    def replay(self, turns: Iterable[Decision]) -> None:
        """Take logged turns again, without asking the policy."""
        for turn in turns:
            self.advance(msgspec.structs.replace(turn, action=self._benchmark.decode_action(turn.action)))

    def advance(self, choice: Any, keep: Callable[[Decision], None] | None = None) -> Decision:
        """Take what the policy returned, and give it back in the form that is logged.

        `keep` is handed that form first, since the step may take a while to decode its view.
        """
        decision = choice if isinstance(choice, Decision) else Decision(choice)
        try:
            logged = msgspec.structs.replace(decision, action=self._benchmark.encode_action(decision.action))
            msgspec.convert(msgspec.structs.asdict(logged), Decision)  # what is logged must be readable again
        except (SettingError, msgspec.ValidationError) as error:
            where = f"index {self.index}, turn {self.episode.turn}"
            raise SettingError(f"The policy's choice at {where} cannot be used. {error}") from error
        if keep is not None:
            keep(logged)
        with _DECODING:
            observation, reward, terminated, truncated, info = self._env.step(decision.action)
        episode = self.episode
        episode.decisions.append(decision)
        episode.observations.append(observation)
        episode.infos.append(info)
        self._logged.append(logged)
        self._reward += float(reward)
        if terminated or truncated:
            self.record = EpisodeRecord(
                index=self.index,
                reward=self._reward,
                turns=self._logged,
                outcome=self._benchmark.outcome(self.index, episode.infos),
                seconds=round(time.monotonic() - self._started, 3),
                generated=self._benchmark.summary.generated,
            )
        return logged

    def close(self) -> None:
        self._env.close()
