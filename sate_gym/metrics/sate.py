"""SATE-Bench's figures, with 95% intervals over scenes, and how a policy searches a ring. Views count from 1."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

from sate_gym.metrics.intervals import FRACTION, Bounds, ResampledMeans, codes, grouped_figures
from sate_gym.metrics.reward import STEP_PENALTY, penalised

BENCHMARK_TURNS = 8

ViewSets = Sequence[Collection[int]]
"""Sets of views, any one of which settles a question."""


def suffices(seen: Iterable[int], sufficient: ViewSets) -> bool:
    """Whether the views seen hold the evidence."""
    views = set(seen)
    return any(views.issuperset(needed) for needed in sufficient)


def shortest_route(first_view: int, num_views: int, sufficient: ViewSets) -> tuple[int, ...]:
    """The fewest moves after which the evidence has been seen: +1 for left, −1 for right.

    What a walk has seen is an arc through the first view, so the best walk turns round at most once.

    >>> shortest_route(1, 8, [(2, 7)])
    (1, -1, -1, -1)
    """
    routes = []
    for left in range(num_views):
        for right in range(num_views - left):
            arc = ((first_view - 1 + offset) % num_views + 1 for offset in range(-right, left + 1))
            if suffices(arc, sufficient):
                near, far, way = (right, left, -1) if right < left else (left, right, 1)
                routes.append((way,) * near + (-way,) * (near + far))
                break
    if not routes:
        raise ValueError(f"No views of a ring of {num_views} hold the evidence {sufficient!r}.")
    return min(routes, key=len)


def fewest_steps(first_view: int, num_views: int, sufficient: ViewSets) -> int:
    """The `steps` of the best possible episode: 1 if the first view is enough."""
    return 1 + len(shortest_route(first_view, num_views, sufficient))


class Search(NamedTuple):
    """How an episode's walk compares with the shortest one. Known only where the evidence is."""

    stopped_early: bool
    fewest_steps: int


class Outcome(NamedTuple):
    """What scoring needs to know of one episode."""

    task: str
    scene: Hashable
    correct: bool
    steps: int = 1
    explored: bool = False
    search: Search | None = None


def judge_search(views: Sequence[int], num_views: int, sufficient: ViewSets, max_turns: int) -> Search:
    """Judge a walk. One that used all its turns did not choose to stop, so it did not stop early."""
    chose_to_stop = len(views) < max_turns
    fewest = min(fewest_steps(views[0], num_views, sufficient), max_turns)
    return Search(chose_to_stop and not suffices(views, sufficient), fewest)


def figure_bounds(step_penalty: float = STEP_PENALTY, max_turns: int = BENCHMARK_TURNS) -> dict[str, Bounds]:
    """The least and the most that one episode can score in each figure."""
    best, latest = penalised(1, 1, step_penalty), penalised(1, max_turns, step_penalty)
    return {
        **dict.fromkeys(("accuracy", "active_rate", "early_stop_rate"), FRACTION),
        "avg_steps": (1.0, float(max_turns)),
        "reward": (0.0, best),
        "avg_wasted_views": (0.0, max_turns - 1.0),
        "avg_regret": (latest - best, best),
    }


def active_figures(
    outcomes: Sequence[Outcome], step_penalty: float = STEP_PENALTY, max_turns: int = BENCHMARK_TURNS
) -> dict[str, Any]:
    """The figures of an Active run, as fractions, under the benchmark's keys.

    `avg_reward` and `active_rate` weigh tasks equally; the others weigh questions equally.

    >>> figures = active_figures([Outcome("Counting", "a", True, 1), Outcome("Counting", "b", False, 3, True)])
    >>> figures["accuracy"], figures["avg_steps"], round(figures["avg_reward"], 3)
    (0.5, 2.0, 0.452)
    """
    rewards = [penalised(o.correct, o.steps, step_penalty) for o in outcomes]
    columns: dict[str, Sequence[float]] = {
        "accuracy": [o.correct for o in outcomes],
        "avg_steps": [o.steps for o in outcomes],
        "reward": rewards,
        "active_rate": [o.explored for o in outcomes],
    }
    overall = {
        "accuracy": ("accuracy", False),
        "avg_steps": ("avg_steps", False),
        "avg_reward": ("reward", True),
        "active_rate": ("active_rate", True),
        "avg_reward_sample_mean": ("reward", False),
        "active_rate_sample_mean": ("active_rate", False),
    }
    searches = [o.search for o in outcomes if o.search is not None]
    if searches and len(searches) == len(outcomes):
        searching: dict[str, Sequence[float]] = {
            "early_stop_rate": [search.stopped_early for search in searches],
            "avg_wasted_views": [max(0, o.steps - s.fewest_steps) for o, s in zip(outcomes, searches, strict=True)],
            "avg_regret": [
                penalised(1, search.fewest_steps, step_penalty) - reward
                for search, reward in zip(searches, rewards, strict=True)
            ],
        }
        columns |= searching
        overall |= {name: (name, False) for name in searching}
    tasks, scenes = [o.task for o in outcomes], [o.scene for o in outcomes]
    return grouped_figures(tasks, scenes, columns, overall, figure_bounds(step_penalty, max_turns))


def passive_figures(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """The figures of a Passive run: accuracy alone."""
    tasks, scenes, right = [o.task for o in outcomes], [o.scene for o in outcomes], [o.correct for o in outcomes]
    overall = {"accuracy": ("accuracy", False)}
    return grouped_figures(tasks, scenes, {"accuracy": right}, overall, figure_bounds())


class Walk(NamedTuple):
    """One episode's way round the ring."""

    scene: Hashable
    views: Sequence[int]
    moves: Sequence[int]
    """The moves that the policy chose itself: +1 for left and −1 for right."""
    correct: bool
    confidence: float | None = None
    """The probability that it gave its answer, among the answers."""

    @property
    def revisits(self) -> int:
        return len(self.views) - len(set(self.views))

    @property
    def reversals(self) -> int:
        return sum(before != after for before, after in pairwise(self.moves))


def exploration_figures(walks: Sequence[Walk]) -> dict[str, Any]:
    """How a policy explores, apart from how well it does: means over episodes, or None where none has a value.

    >>> figures = exploration_figures([Walk("a", [1, 2, 1], [1, -1], True, 0.9), Walk("b", [3], [], False)])
    >>> figures["avg_revisits"], figures["reversal_rate"], figures["confidence_when_wrong"]
    (0.5, 1.0, None)
    """
    sure = [walk for walk in walks if walk.confidence is not None]
    return {
        "episodes": len(walks),
        "avg_steps": _mean(len(walk.views) for walk in walks),
        "avg_distinct_views": _mean(len(set(walk.views)) for walk in walks),
        "avg_revisits": _mean(walk.revisits for walk in walks),
        "revisit_rate": _mean(walk.revisits > 0 for walk in walks),
        "first_move_left": _mean(walk.moves[0] > 0 for walk in walks if walk.moves),
        "moves_left": _mean(move > 0 for walk in walks for move in walk.moves),
        "reversal_rate": _mean(walk.reversals > 0 for walk in walks if len(walk.moves) > 1),
        "confidence_when_right": _mean(walk.confidence for walk in sure if walk.correct),
        "confidence_when_wrong": _mean(walk.confidence for walk in sure if not walk.correct),
        "by_steps": _by_steps(walks) if walks else [],
    }


def _by_steps(walks: Sequence[Walk]) -> list[dict[str, Any]]:
    groups = codes(len(walk.views) for walk in walks)
    draws = ResampledMeans([w.correct for w in walks], codes(w.scene for w in walks), groups, [FRACTION])
    rows = []
    for steps, group in sorted({(len(walk.views), int(group)) for walk, group in zip(walks, groups, strict=True)}):
        own = [walk for walk in walks if len(walk.views) == steps]
        rows.append(
            {
                "steps": steps,
                "episodes": len(own),
                "accuracy": _mean(walk.correct for walk in own),
                "interval": draws.in_group(group, 0),
                "confidence": _mean(walk.confidence for walk in own),
            }
        )
    return rows


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
