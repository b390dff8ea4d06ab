import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sate_gym.metrics.sate import Outcome, active_figures, fewest_steps, judge_search, shortest_route, suffices

outcome = st.builds(
    Outcome, st.sampled_from("abc"), st.integers(0, 5), st.booleans(), st.integers(1, 8), st.booleans(), st.none()
)


def walk(first, count, moves):
    return [(first - 1 + offset) % count + 1 for offset in itertools.accumulate(moves, initial=0)]


@given(st.lists(outcome, min_size=1, max_size=30), st.randoms())
def test_figures_are_the_benchmarks_means_in_any_order(outcomes, random):
    figures = active_figures(outcomes)
    tasks = [[o for o in outcomes if o.task == task] for task in {o.task for o in outcomes}]

    def reward(group):
        return np.mean([o.correct * math.exp(-0.1 * o.steps) for o in group])

    assert figures["accuracy"] == pytest.approx(np.mean([o.correct for o in outcomes]))
    assert figures["avg_reward"] == pytest.approx(np.mean([reward(group) for group in tasks]))
    assert figures["avg_reward_sample_mean"] == pytest.approx(reward(outcomes))
    assert figures["active_rate"] == pytest.approx(np.mean([np.mean([o.explored for o in group]) for group in tasks]))
    shuffled = active_figures(random.sample(outcomes, len(outcomes)))
    assert shuffled.pop("intervals")["accuracy"] == figures.pop("intervals")["accuracy"]
    assert shuffled == figures


@given(st.data(), st.integers(1, 8))
def test_the_shortest_route_agrees_with_trying_every_walk(data, count):
    view = st.integers(1, count)
    first, sufficient = data.draw(view), data.draw(st.lists(st.sets(view, min_size=1), min_size=1, max_size=3))
    walks = (moves for length in range(count) for moves in itertools.product((1, -1), repeat=length))
    best = next(moves for moves in walks if suffices(walk(first, count, moves), sufficient))
    assert suffices(walk(first, count, shortest_route(first, count, sufficient)), sufficient)
    assert fewest_steps(first, count, sufficient) == len(best) + 1


def test_early_stops_waste_and_regret():
    walks = [([1], False), ([1, 6], True), ([1, 2, 3, 4, 5, 6], True), ([1, 2] * 4, False)]
    figures = active_figures(
        [Outcome("a", 0, right, len(views), True, judge_search(views, 6, [(6,)], 8)) for views, right in walks]
    )
    assert (figures["early_stop_rate"], figures["avg_wasted_views"]) == (1 / 4, (4 + 6) / 4)
    assert figures["avg_regret"] == pytest.approx((3 * math.exp(-0.2) - math.exp(-0.6)) / 4)
