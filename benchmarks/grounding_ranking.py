"""Choose the settings of `track:ranked` on one real video, and score them on another, beside choices that never read.

    python benchmarks/grounding_ranking.py ANNOTATIONS ANNOTATIONS [--set NAME=VALUE]...

Each method takes the settings with the highest sum of official HOTA and strict m-HIoU on one file, and is reported on
the other. "Shuffled" is the mean official HOTA over every way of passing the answers round the queries in a circle.
"""

import argparse
import threading
from itertools import product

import numpy as np

from sate_agents import load_config
from sate_agents.rollout import Rollout
from sate_agents.svag.selection.policy import select, with_windows
from sate_agents.svag.selection.ranked import RankedPolicy
from sate_agents.svag.tracking.candidates import candidates_for
from sate_gym.core.setting_files import parse_assignments
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.svag.controls import official_hota
from sate_gym.svag.figures import QueryScore

GRID = {"presence_weight": (0, 0.5, 1), "least_size": (0, 0.5), "motion_weight": (0, 1)}
THRESHOLDS, COUNTS = (1, 0.9, 0.8, 0.7), (1, 2, 4, 8)
ORDERS = {
    "longest": lambda track: -len(track.frames),
    "largest": lambda track: -np.sqrt(track.boxes[:, 2:].prod(axis=1)).sum(),
}


class Answers:
    """For one file: each method's answers to all its queries, under each of its settings."""

    def __init__(self, path, config):
        played, stop = EpisodeSet("SVAG-Grounding-v0", path, {"num_frames": 1}), threading.Event()
        episodes = [Rollout(played, index, "labels", 0, stop).episode for index in played.indices]
        self.path, self.queries, self._known = path, [episode.labels for episode in episodes], {}
        candidates = candidates_for(config)
        tracks = candidates.of(episodes[0])
        self.methods = {"track:all": {"": [tracks] * len(episodes)}, "track:ranked": {}}
        for name, key in ORDERS.items():
            self.methods[name] = {f"{k} tracks": [sorted(tracks, key=key)[:k]] * len(episodes) for k in COUNTS}
        for values in product(*GRID.values()):
            settings = dict(zip(GRID, values, strict=True))
            policy = RankedPolicy(None, config.replace(**settings, referring_threshold=1), candidates=candidates)
            logged = (policy.act(episode).details["scores"] for episode in episodes)
            scored = [with_windows(tracks, {row["track"]: row["windows"] for row in rows}) for rows in logged]
            for least in THRESHOLDS:
                name = " ".join(f"{key}={value}" for key, value in {**settings, "referring_threshold": least}.items())
                self.methods["track:ranked"][name] = [select(own, least, 0.7) for own in scored]

    def figures(self, answers):
        """Official HOTA and strict m-HIoU."""
        scores = []
        for query, answer in zip(self.queries, answers, strict=True):
            key = tuple(
                tuple((t.track_id, t.windows[:, :2].tobytes()) for t in side) for side in (query.tracks, answer)
            )
            if key not in self._known:
                self._known[key] = QueryScore.of(query, answer)
            scores.append(self._known[key])
        return np.array([official_hota(scores), 100 * np.mean([score.strict["m-HIoU"] for score in scores])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("annotations", nargs=2)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    arguments = parser.parse_args()
    config = load_config(**parse_assignments(arguments.set))
    files = [Answers(path, config) for path in arguments.annotations]
    for reported, tuning in (files, files[::-1]):
        print(f"{reported.path}\n{'':14}{'HOTA':>7}{'strict':>8}{'shuffled':>10}")
        for method, options in tuning.methods.items():
            best = max(options, key=lambda name: tuning.figures(options[name]).sum())
            answers = reported.methods[method][best]
            blind = np.mean([reported.figures([*answers[n:], *answers[:n]])[0] for n in range(1, len(answers))])
            print("{:14}{:7.1f}{:8.1f}{:10.1f}  {}".format(method, *reported.figures(answers), blind, best))
    options = files[0].methods["track:ranked"]
    both = max(options, key=lambda name: sum(file.figures(file.methods["track:ranked"][name]).sum() for file in files))
    print(f"Best on both together: {both}")


if __name__ == "__main__":
    main()
