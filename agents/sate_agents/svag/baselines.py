"""The floor and the ceiling: policies that need no model."""

import numpy as np

from sate_agents.policy import Episode, Policy
from sate_gym.svag.actions import GroundingAction, answer, look


class RandomPolicy(Policy):
    """Looks at a random span with a chance of one in two, or else answers with one to three drifting boxes."""

    def act(self, episode: Episode) -> GroundingAction:
        rng, length = episode.rng, episode.observation["video_length"]
        if episode.turn < episode.max_turns and rng.random() < 0.5:
            return look(*rng.integers(1, length + 1, 2))
        tracks = []
        for _ in range(rng.integers(1, 4)):
            ends = np.sort(rng.integers(1, length + 1, 2))
            size = rng.uniform(0.05, 0.6, 2)
            boxes = np.column_stack([rng.random((2, 2)) * (1 - size), [size, size]])
            keyframes = np.column_stack([ends, (boxes * np.tile(episode.observation["video_size"], 2)).round(1)])
            tracks.append({"segments": [keyframes], "windows": [[*ends, rng.random()]]})
        return answer(tracks)


class OraclePolicy(Policy):
    """Answers at once with the true tracks and windows."""

    access = "labels"

    def act(self, episode: Episode) -> GroundingAction:
        return answer(episode.labels.tracks)
