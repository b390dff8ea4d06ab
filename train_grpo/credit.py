"""`credit=turn`: hold each reply against those that the group's other episodes gave in the same state.

Plain GRPO gives an episode's advantage to all its replies. A lucky first move then also rewards every later reply,
although those had no part in the luck.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean

from train_grpo.training_sets import RewardedEpisode


def states_of(episode: RewardedEpisode) -> list[Hashable]:
    """Each reply's: the actions before it, and any earlier replies of its own turn."""
    said = [(before, tuple(call.tokens)) for before, call in zip(episode.before, episode.calls, strict=True)]
    return [(own, *(one for one in said[:place] if one[0] == own)) for place, (own, _) in enumerate(said)]


def by_turn(advantages: Sequence[float], states: Sequence[Sequence[Hashable]]) -> list[list[float]]:
    """The advantage of each reply of one group: its episode's, less the mean of all that passed through its state.

    An episode that has left all the others behind keeps the advantage that it had where they parted. In the first
    state, which all share, it is GRPO's own.

    Args:
        advantages: Each episode's, as GRPO gives them.
        states: For each episode, the state in which it gave each reply.

    >>> by_turn([2.0, 0.0, -2.0], [["start", "left"], ["start", "left"], ["start", "right"]])
    [[2.0, 1.0], [0.0, -1.0], [-2.0, -2.0]]
    """
    visitors: dict[Hashable, list[float]] = defaultdict(list)
    for advantage, path in zip(advantages, states, strict=True):
        for state in dict.fromkeys(path):
            visitors[state].append(advantage)
    credited: list[list[float]] = []
    for advantage, path in zip(advantages, states, strict=True):
        credited.append([])
        usual = 0.0
        for state in path:
            usual = fmean(visitors[state]) if len(visitors[state]) > 1 else usual
            credited[-1].append(advantage - usual)
    return credited
