"""How often the 95% intervals hold the true value, beside SciPy's percentile bootstrap over scenes.

    python benchmarks/interval_coverage.py [--trials 400]

Each scene has its own chance of a right answer, drawn from a beta distribution. `alike` is the correlation between
two questions of one scene. A paired difference is between two policies that disagree on few questions.
"""

import argparse

import numpy as np
from scipy.stats import bootstrap

from sate_gym.metrics.intervals import FRACTION, RESAMPLES, ResampledMeans

SAMPLES = [(6, 1, 0.0), (6, 4, 0.3), (20, 3, 0.0), (20, 3, 0.6), (100, 5, 0.2)]
"""Scenes, questions in each, and `alike`."""
TRUTHS = (0.02, 0.5, 0.9)


def scores(rng: np.random.Generator, scenes: int, each: int, alike: float, truth: float) -> np.ndarray:
    size = (1 - alike) / alike if alike else 0
    chances = rng.beta(truth * size, (1 - truth) * size, scenes) if alike else np.full(scenes, truth)
    return (rng.random((scenes, each)) < chances[:, None]).ravel().astype(float)


def ours(values: np.ndarray, clusters: np.ndarray, bounds: tuple[float, float]) -> tuple[float, float]:
    return ResampledMeans(values, clusters, clusters * 0, [bounds]).overall(0)


def percentile(values: np.ndarray, clusters: np.ndarray, bounds: tuple[float, float]) -> tuple[float, float]:
    """The scenes are of one size, so drawing them is drawing their means."""
    means = np.bincount(clusters, values) / np.bincount(clusters)
    result = bootstrap([means], np.mean, n_resamples=RESAMPLES, method="percentile", rng=np.random.default_rng(0))
    return result.confidence_interval


def coverage(method, scenes: int, each: int, alike: float, truth: float | None, trials: int) -> tuple[float, float]:
    """The share of intervals that hold the truth, and their mean width. A truth of None is the paired difference."""
    rng, clusters = np.random.default_rng(0), np.repeat(np.arange(scenes), each)
    held = width = 0.0
    for _ in range(trials):
        if truth is None:
            values = scores(rng, scenes, each, alike, 0.08) - scores(rng, scenes, each, alike, 0.02)
        else:
            values = scores(rng, scenes, each, alike, truth)
        bounds = (-1.0, 1.0) if truth is None else FRACTION
        low, high = method(values, clusters, bounds)
        held += low <= (0.06 if truth is None else truth) <= high
        width += high - low
    return held / trials, width / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    trials = parser.parse_args().trials
    print("scenes  each  alike   truth   coverage  width   percentile's coverage  width")
    for sample in SAMPLES:
        for truth in (*TRUTHS, None):
            own, usual = (coverage(method, *sample, truth, trials) for method in (ours, percentile))
            print("{:6}{:6}{:7.1f}".format(*sample), f"{truth or 'paired':>7}", end="")
            print("{:11.1%}{:7.2f}{:24.1%}{:7.2f}".format(*own, *usual))


if __name__ == "__main__":
    main()
