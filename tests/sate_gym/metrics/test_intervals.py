import numpy as np
import pytest

from sate_gym.metrics.sate import Outcome, passive_figures


def test_intervals_resample_scenes_not_questions():
    def interval(copies):
        outcomes = [Outcome("a", scene, scene % 2 == 0) for scene in range(100) for _ in range(copies)]
        return passive_figures(outcomes)["intervals"]["accuracy"]

    assert interval(1) == pytest.approx(interval(20))
    assert interval(1) == pytest.approx((0.5 - 1.96 * 0.05, 0.5 + 1.96 * 0.05), abs=0.015)


def test_one_scene_gives_no_interval():
    intervals = passive_figures([Outcome("a", 1, True), Outcome("a", 2, False), Outcome("b", 1, False)])["intervals"]
    assert intervals["per_task"] == {
        "a": {"accuracy": pytest.approx((0.0126, 0.9874), abs=0.003)},
        "b": {"accuracy": None},
    }


@pytest.mark.parametrize(("scenes", "each", "truth"), [(6, 1, 0.9), (6, 4, 0.03), (15, 3, 0.5)])
def test_intervals_keep_their_coverage_on_small_and_extreme_samples(scenes, each, truth):
    rng, held = np.random.default_rng(0), 0
    for _ in range(100):
        chances = rng.beta(2 * truth, 2 * (1 - truth), scenes)
        outcomes = [Outcome("a", s, rng.random() < chances[s]) for s in range(scenes) for _ in range(each)]
        low, high = passive_figures(outcomes)["intervals"]["accuracy"]
        assert high - low > 0.1
        held += low <= truth <= high
    assert held >= 92
