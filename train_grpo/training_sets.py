"""A set of questions in training: how they are drawn, played and rewarded."""

import hashlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from copy import copy
from functools import lru_cache
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from sate_agents.chat import ChatModel
from sate_agents.policy import CALLS, Episode, Policy
from sate_agents.registration import make_policy
from sate_agents.rollout import Rollout
from sate_gym.core.errors import SettingError
from sate_gym.core.sources import DataSummary, scheme_of
from sate_gym.runs.episode_set import EpisodeSet, interleaved
from sate_gym.runs.records import EpisodeRecord
from sate_gym.runs.stored import SCORING_RULE
from train_grpo.config import Recipe
from train_grpo.rewards import ENVIRONMENT, UserRewards, checked_reward
from train_grpo.rules import training_rules
from train_grpo.sampling.scheduler import RunningEpisode, run_episodes

_ORDER, _ENDLESS, _MEMBER = range(3)
"""Keep the random streams apart."""
_HELD_OUT = 0.1
"""The share of the scenes that is validated on, where real data comes without a val split."""


class RewardedEpisode(NamedTuple):
    """A finished episode."""

    calls: list[Any]
    """Every reply that the sampler gave, repeated attempts included."""
    rewards: dict[str, float]
    """The terms of the reward that is trained on, before their weights."""
    figures: dict[str, float]
    """The benchmark's own `reward`, `steps`, `active_rate` and `accuracy`, and any `shaped_reward`."""
    record: EpisodeRecord | None = None
    before: Sequence[Hashable] = ()
    """For each reply of a whole episode, the actions that were taken before it."""


def mean_figures(episodes: Sequence[RewardedEpisode]) -> dict[str, float]:
    names = dict.fromkeys(name for episode in episodes for name in episode.figures)
    return {name: fmean(one.figures[name] for one in episodes if name in one.figures) for name in names}


class TrainingSet(ABC):
    """Questions, and a policy to play them. What a draw comes to depends on its number alone, so resuming is exact.

    Attributes:
        indices: The questions' numbers. None if there is no end to them.
        in_flight: The most episodes that are played at once.
        weights: Of each term of the reward.
        parts: The sets of one source each that this one is made of.
        splits: Those that the data declares. None for data that can only be meant for training.
        is_split: Whether its source's scenes are shared out between training and validation.
    """

    policy: Policy
    episodes: EpisodeSet
    splits: frozenset[str] | None = None
    wrappers: Sequence[str] = ()
    scoring_rule: int | None = None
    is_split = False

    def __init__(self, recipe: Recipe, summary: DataSummary, indices: Sequence[int] | None) -> None:
        self.recipe, self.summary, self.indices = recipe, summary, indices
        self.in_flight: int = recipe.rollout_batch
        self.user_rewards = UserRewards(recipe.rewards)
        self.weights: Mapping[str, float] = {ENVIRONMENT: 1.0, **self.user_rewards.weights}
        self.parts: Sequence[TrainingSet] = [self]
        self.model: ChatModel | None = None

    @abstractmethod
    def start(self, index: int, seed: int) -> RunningEpisode[RewardedEpisode]:
        """Begin an episode."""

    def play_with(self, model: ChatModel) -> None:
        """Make the policy that evaluation would make of a model."""
        self.model, self.policy = model, make_policy(model, self.recipe.env, self.recipe.config)

    def play(self, indices: Sequence[int], seeds: Sequence[int]) -> list[RewardedEpisode]:
        """Play these questions, with up to `in_flight` at once."""
        episodes = (self.start(index, seed) for index, seed in zip(indices, seeds, strict=True))
        return run_episodes(episodes, self.in_flight, self.model)

    def play_drawn(self, draws: Sequence[int], members: Sequence[int]) -> list[RewardedEpisode]:
        """The members of a group share a draw, and so a question, and differ in their luck."""
        index_of = {draw: self.drawn(draw) for draw in dict.fromkeys(draws)}
        seeds = [_seed(self.recipe.seed, _MEMBER, *pair) for pair in zip(draws, members, strict=True)]
        return self.play([index_of[draw] for draw in draws], seeds)

    def drawn(self, draw: int, *stream: int) -> int:
        """The question of a draw. Finite data is gone through in a new order each time."""
        if self.indices is None:
            return self.episodes.draw(_seed(self.recipe.seed, _ENDLESS, draw, *stream))
        epoch, place = divmod(draw, len(self.indices))
        return self.indices[_order(len(self.indices), self.recipe.seed, _ORDER, epoch, *stream)[place]]

    def for_validation(self, count: int) -> Sequence[int]:
        """The same questions every time. A file's are taken evenly from all through it."""
        indices: Sequence[int] = range(count) if self.indices is None else self.indices
        if len(indices) > count and not self.summary.generated:
            return [indices[place * len(indices) // count] for place in range(count)]
        return indices[:count]

    def keep_first(self, count: int) -> None:
        """Leave out all but the first so many questions."""
        self.indices = self.episodes.first(count) if self.indices is None else self.indices[:count]

    def held_out(self) -> "TrainingSet | None":
        """Rows of the same kind that come with these, and are meant for choosing the best checkpoint."""
        return None

    def as_run(self, records: Sequence[EpisodeRecord], folder: Path) -> tuple[EpisodeSet, Sequence[EpisodeRecord]]:
        """The environment and the log that a run folder of these episodes would have. Files may be put in `folder`."""
        return self.episodes, records

    def trained_reward(self, episode: RewardedEpisode) -> float:
        """The sum of an episode's weighted terms, by which GRPO ranks it in its group."""
        return sum(self.weights[name] * value for name, value in episode.rewards.items())

    def wordiest(self) -> int | None:
        """The question with the longest text, if that can be told without playing them all."""
        return None

    def scene(self, index: int) -> Hashable | None:
        """Equal for questions about one scene. None if that is not known."""
        return None

    def scenes(self) -> set[Hashable]:
        """What the questions are about, as far as that is known."""
        return set(map(self.scene, self.indices or ())) - {None}

    def split_off(self) -> "TrainingSet":
        """Give up the questions about some of the scenes, as a set of their own. Every seed gives up the same."""
        scenes = {index: self.scene(index) or index for index in self.indices or ()}
        order = sorted(set(scenes.values()), key=lambda scene: hashlib.sha256(ascii(scene).encode()).digest())
        if len(order) < 2:
            raise SettingError(
                f"{self.summary.name} has one scene, and so none to choose the best checkpoint on. Give --val-data."
            )
        chosen, held = set(order[: max(1, round(_HELD_OUT * len(order)))]), copy(self)
        held.parts, held.indices = [held], [index for index, scene in scenes.items() if scene in chosen]
        self.indices = [index for index, scene in scenes.items() if scene not in chosen]
        self.is_split = held.is_split = True
        return held

    def rewarded(
        self, episode: Episode, terms: dict[str, float], figures: dict[str, float], record: EpisodeRecord
    ) -> RewardedEpisode:
        """Add the user's rewards to the recipe's own terms."""
        calls = list(episode.memo.get(CALLS, ()))
        episode.memo.clear()  # frees its KV cache
        terms = {name: checked_reward(name, value, episode) for name, value in terms.items()}
        terms |= self.user_rewards.terms(episode)
        played = RewardedEpisode(calls, terms, figures, record)
        if self.wrappers or self.user_rewards.functions:
            figures["shaped_reward"] = self.trained_reward(played)
        return played


class Episodes(TrainingSet):
    """Whole episodes of one source, for the environment's reward."""

    def __init__(self, recipe: Recipe, data: Any) -> None:
        self.given, self._rules = data, training_rules(recipe.env)
        self.episodes = EpisodeSet(recipe.env, data, env_options(recipe, data), recipe.config.wrappers)
        (self.benchmark,) = self.episodes.parts
        super().__init__(recipe, self.episodes.summary, self._rules.rewardable(self.benchmark))
        self.splits, self.wrappers = frozenset(self.benchmark.splits), self.episodes.settings.get("wrappers", ())
        self.scoring_rule = self.episodes.settings.get(SCORING_RULE)

    def scene(self, index: int) -> Hashable | None:
        return self._rules.scene(self.benchmark, index)

    def scenes(self) -> set[Hashable]:
        return set() if scheme_of(self.given) else super().scenes()  # named data is made on demand, split by split

    def wordiest(self) -> int | None:
        listed = () if scheme_of(self.given) else self.indices or ()
        return max(listed, key=lambda index: self._rules.text_length(self.benchmark, index), default=None)

    def start(self, index: int, seed: int) -> RunningEpisode[RewardedEpisode]:
        rollout = Rollout(self.episodes, index, self.policy.access, seed, threading.Event())
        before: list[Hashable] = []

        def take(decision: Any) -> RewardedEpisode | None:
            actions = tuple(ascii(earlier.action) for earlier in rollout.episode.decisions)
            before.extend([actions] * (len(rollout.episode.memo.get(CALLS, ())) - len(before)))
            rollout.advance(decision)
            if (record := rollout.record) is None:
                return None
            steps, episode = len(record.turns), rollout.episode
            figures = {"reward": record.reward, "steps": steps, "active_rate": float(steps > 1)}
            if "correct" in record.outcome:
                figures["accuracy"] = float(record.outcome["correct"])
            if self.user_rewards.functions:
                with suppress(SettingError):  # the benchmark has none
                    episode.labels = self.benchmark.labels(index)
            earned = record.reward if record.shaped_reward is None else record.shaped_reward
            return self.rewarded(episode, {ENVIRONMENT: earned}, figures, record)._replace(before=before)

        return RunningEpisode(rollout.episode, self.policy, take, rollout.close)


class Mixture(TrainingSet):
    """Several sources, which take turns in proportion to their weights. Each finite one has its own epochs."""

    def __init__(self, recipe: Recipe, parts: Sequence[TrainingSet], shares: Sequence[float]) -> None:
        total, pairs = sum(shares), list(zip(parts, shares, strict=True))
        summary = DataSummary(
            name=" + ".join(f"{part.summary.name}@{share:g}" for part, share in pairs),
            fingerprint=" + ".join(f"{part.summary.fingerprint}@{share / total:.9g}" for part, share in pairs),
            total=None,
            generated=any(part.summary.generated for part in parts),
        )
        super().__init__(recipe, summary, None)
        self.parts, self.weights, self.wrappers, self._shares = parts, parts[0].weights, parts[0].wrappers, shares
        self._turns: list[int] = []
        self._next_turns = interleaved([None] * len(parts), shares, whole=True)

    def play_with(self, model: ChatModel) -> None:
        self.model = model
        for part in self.parts:
            part.play_with(model)

    def start(self, index: int, seed: int) -> RunningEpisode[RewardedEpisode]:
        own, number = divmod(index, len(self.parts))
        return self.parts[number].start(own, seed)

    def drawn(self, draw: int, *stream: int) -> int:
        self._turns += islice(self._next_turns, max(0, draw + 1 - len(self._turns)))
        own_draw, number = divmod(self._turns[draw], len(self.parts))
        return self.parts[number].drawn(own_draw, number) * len(self.parts) + number

    def for_validation(self, count: int) -> Sequence[int]:
        """Each part's share, or all of a part that is too small for that."""
        turns = list(islice(interleaved([None] * len(self.parts), self._shares, whole=True), count))
        shares = [sum(turn % len(self.parts) == number for turn in turns) for number in range(len(self.parts))]
        chosen = [part.for_validation(share) for part, share in zip(self.parts, shares, strict=True)]
        return list(interleaved(chosen, self._shares, whole=True))


def env_options(recipe: Recipe, data: Any) -> dict[str, Any]:
    """The environment's arguments for one source. Data that a scheme names gets none that concern files."""
    rules, options = training_rules(recipe.env), recipe.config.env_options()
    return {name: value for name, value in options.items() if not (scheme_of(data) and rules.about_files(name))}


def labelled_rollout(episodes: EpisodeSet, index: int) -> AbstractContextManager[Rollout]:
    """An episode that we play ourselves, with its true record in view."""
    return closing(Rollout(episodes, index, "labels", 0, threading.Event()))


def _seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1, np.uint64)[0] >> 1)


@lru_cache(maxsize=16)
def _order(count: int, *seed: int) -> list[int]:
    return list(np.random.default_rng(seed).permutation(count).tolist())
