"""What a run will take, before any model is called."""

import math
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import msgspec

from sate_agents.policy import Policy
from sate_agents.rollout import Rollout
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.records import Usage


class Estimate(NamedTuple):
    """What a run will take if the model answers at once and briefly, and if it uses every turn and token that it may.

    If a policy does not say what it will use, `known` is false, and there are no costs. `standing` says whether
    the run will compare with the benchmark's published figures.
    """

    episodes: int
    least: Usage
    most: Usage
    least_cost: float | None
    most_cost: float | None
    known: bool = True
    standing: str = ""

    def __str__(self) -> str:
        return f"{self._figures()} {self.standing}".strip()

    def _figures(self) -> str:
        if not self.known:
            return (
                f"Estimate for {self.episodes:,} episodes: unknown, since the policy does not say what it will use. "
                "Write its expected_usage, or run a few episodes with --limit."
            )
        low, high = self.least, self.most
        cost = "" if self.least_cost is None else f", costing {self.least_cost:,.2f} to {self.most_cost:,.2f}"
        each = high.output_tokens // max(1, high.requests)
        bound = f" The upper figures allow {each:,} tokens for each reply." * bool(each)
        bound += " A short run, with --limit, shows the likely figure." * (each > 1000)
        return (
            f"Estimate for {self.episodes:,} episodes: {_span(low.input_tokens, high.input_tokens)} tokens in and "
            f"{_span(low.output_tokens, high.output_tokens)} out{cost}.{bound}"
        )


def _span(low: int, high: int) -> str:
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def expected_usage(episodes: EpisodeSet, policy: Policy, indices: Sequence[int]) -> tuple[Usage, Usage]:
    """The least and the most for these episodes, scaled up from a few of their openings."""
    sample = indices[:: math.ceil(len(indices) / 8)]
    sums = [Usage(), Usage()]
    inputs = {index: (id(part), part.shared_input(own)) for index in indices for part, own in [episodes.locate(index)]}
    sharing = Counter(inputs.values())
    for index in sample:
        with closing(Rollout(episodes, index, policy.access, 0, threading.Event())) as rollout:
            rollout.episode.sharing = sharing[inputs[index]]
            expected = policy.expected_usage(rollout.episode)
        sums = [before + one for before, one in zip(sums, expected, strict=True)]
    least, most = (Usage(*(n * len(indices) // len(sample) for n in msgspec.structs.astuple(s))) for s in sums)
    return least, most


def total(estimates: Sequence[Estimate]) -> Estimate:
    """What several runs will take together."""
    least, most = (sum(usages, Usage()) for usages in zip(*((one.least, one.most) for one in estimates), strict=True))
    ends = zip(*((one.least_cost, one.most_cost) for one in estimates), strict=True)
    low, high = (None if None in costs else math.fsum(costs) for costs in ends)
    return Estimate(sum(one.episodes for one in estimates), least, most, low, high, all(one.known for one in estimates))
