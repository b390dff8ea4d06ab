"""Choose `seek:`'s threshold. One run that goes round every ring tells what any threshold would have earned."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from sate_gym.core.errors import DataError
from sate_gym.metrics.reward import penalised
from sate_gym.runs.run import Run
from sate_gym.sate.results.benchmark import IMPOSING, finished_episodes

THRESHOLDS = tuple(step / 100 for step in range(101))
_SMOOTHING = 0.1
"""A threshold is judged with its neighbours. This is their spread, as a share of all the views that were scored."""


class Figures(NamedTuple):
    """As in `metrics.json`."""

    avg_reward: float
    accuracy: float
    avg_steps: float


@dataclass(frozen=True)
class _Walk:
    task: str
    scores: list[float]
    """Of each turn's look."""
    right: list[bool]
    """Whether an answer on each turn would have been right."""


class Survey:
    """A run of `seek:` with `seek_threshold=1`. It stands for a run with any threshold, or with any `fixed_views`."""

    def __init__(self, run: Run) -> None:
        settings = run.manifest.policy_settings
        if settings.get("seek_threshold") != 1 or settings.keys() & {*IMPOSING, "blind"}:
            raise DataError(f"{run.folder}: is no run of seek: with seek_threshold=1, its sight and its own moves.")
        self._penalty = run.manifest.env_settings["step_penalty"]
        self._walks: dict[int, _Walk] = {}
        for episode, facts, _ in finished_episodes(run):
            try:
                scores = [float(turn.details["looks"][-1]["score"]) for turn in episode.turns]
            except (LookupError, TypeError, ValueError) as error:
                raise run.damaged(episode, ValueError("its views' scores are missing")) from error
            odds = [turn.probabilities or {} for turn in episode.turns]
            right = [max(one, key=one.__getitem__, default=None) == facts.answer for one in odds]
            self._walks[episode.index] = _Walk(facts.task, scores, right)
        self.most_views = max(len(walk.scores) for walk in self._walks.values())

    def stops(self, threshold: float) -> dict[int, int]:
        """By index, how many views each episode takes."""
        return {
            index: next((turn for turn, score in enumerate(walk.scores, 1) if score > threshold), len(walk.scores))
            for index, walk in self._walks.items()
        }

    def fixed(self, views: int) -> dict[int, int]:
        """The same under `fixed_views`."""
        return dict.fromkeys(self._walks, views)

    def rewards(self, steps: dict[int, int]) -> dict[int, float]:
        """By index, what an answer after so many views earns."""
        return {index: penalised(self._is_right(index, count), count, self._penalty) for index, count in steps.items()}

    def figures(self, steps: dict[int, int]) -> Figures:
        by_task: dict[str, list[float]] = {}
        for index, reward in self.rewards(steps).items():
            by_task.setdefault(self._walks[index].task, []).append(reward)
        right = fmean(self._is_right(index, count) for index, count in steps.items())
        return Figures(fmean(map(fmean, by_task.values())), right, fmean(steps.values()))

    def best_threshold(self, thresholds: Sequence[float] = THRESHOLDS) -> float:
        """The middle of the best stretch. On few questions, the single best threshold is mostly luck."""
        rewards = np.array([fmean(self.rewards(self.stops(threshold)).values()) for threshold in thresholds])
        scores = np.sort([score for walk in self._walks.values() for score in walk.scores])
        ranks = np.searchsorted(scores, thresholds, side="right") / len(scores)
        weights = np.exp(-0.5 * ((ranks[:, None] - ranks) / _SMOOTHING) ** 2)
        smoothed = weights @ rewards / weights.sum(1)
        best = np.flatnonzero(np.isclose(smoothed, smoothed.max()))
        return thresholds[int(best[len(best) // 2])]

    def _is_right(self, index: int, steps: int) -> bool:
        """Views beyond the ring have been seen before, and change no answer."""
        return self._walks[index].right[:steps][-1]
