"""Choose the settings of `track:ranked` on one real video, and score them on another, beside choices that never read.

    python benchmarks/grounding_ranking.py OUT ANNOTATIONS ANNOTATIONS

Beside each file lie `videos/`, and in `mot/` the true tracks of everybody. The constants that mend tracks are chosen
by one video's tracks' HOTA against everybody's. Each method's settings are then chosen by the sum of official HOTA and
strict m-HIoU on that video, and it is reported on the other. That is done under each of two `RULES`. "Shuffled" is the
mean official HOTA over every way of passing the answers round the queries in a circle.
"""

import argparse
import threading
from contextlib import closing
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from sate_agents import Config, evaluate
from sate_agents.rollout import Rollout
from sate_agents.svag.selection.policy import select, with_windows
from sate_agents.svag.selection.ranked import RankedPolicy
from sate_agents.svag.settings import TrackerSettings
from sate_agents.svag.tracking.cache import as_tracks
from sate_agents.svag.tracking.candidates import candidates_for
from sate_agents.svag.tracking.mending import mended
from sate_agents.svag.tracking.tracker import VideoTracker, filled
from sate_gym import Run
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.svag.controls import gain, official_hota
from sate_gym.svag.figures import QueryScore
from sate_gym.svag.results import finished_episodes

ENV = "SVAG-Grounding-v0"
MENDINGS = list(product((0.6, 0.7, 0.8, 0.9), (0.7, 0.8, 0.85, 0.9)))
GRID = {"presence_weight": (0, 0.5, 1), "least_size": (0, 0.5), "brief_seconds": (None, 1.5, 3, 6)}
THRESHOLDS, COUNTS = (1, 0.9, 0.8, 0.7), (1, 2, 4, 8)
ORDERS = {
    "longest": lambda track: -len(track.frames),
    "largest": lambda track: -np.sqrt(track.boxes[:, 2:].prod(axis=1)).sum(),
}


class Scene:
    """One file, with its video's detected tracks under every way of mending them."""

    def __init__(self, path, out):
        self.path, self.out, stop = path, out / path.parent.name, threading.Event()
        played = EpisodeSet(ENV, path, {"num_frames": 1})
        self.episodes = [Rollout(played, index, "labels", 0, stop).episode for index in played.indices]
        first, known = self.episodes[0], candidates_for(Config(tracks=str(path.parent / "mot/{video}/gt.txt")))
        with closing(first.open_video()) as video:
            length, content = int(first.observation["video_length"]), known.video_digest(first)
            linked, looks = VideoTracker(TrackerSettings()).unmended(video, length, content, known.store, stop)
            self._tables = {mending: filled(mended(linked, looks, video.fps, *mending)) for mending in MENDINGS}
        everybody = replace(first.labels, tracks=known.of(first))
        self.own_hota = {
            mending: official_hota([QueryScore.of(everybody, as_tracks(table))])
            for mending, table in self._tables.items()
        }
        self.answers = cache(lambda mending: Answers(self.episodes, self.tracks(mending)))

    def tracks(self, mending):
        """A file of them, for the setting of that name."""
        file = self.out / "tracks-{}-{}".format(*mending) / f"{self.episodes[0].info['video_name']}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(file, self._tables[mending][:, [1, 0, 2, 3, 4, 5]], "%d,%d,%.2f,%.2f,%.2f,%.2f,1")
        return str(file)

    def controlled(self, name, tracks=None, **settings):
        """Run `track:ranked` and its two controls as a user would."""

        def play(label, policy, **own):
            out = self.out / f"{name}-{label}"
            evaluate(policy, env=ENV, data=self.path, out=out, tracks=tracks, num_frames=1, progress=False, **own)
            scores = [score for *_, score in finished_episodes(Run(out))]
            print("  {:20}{:7.1f}{:8.1f}".format(out.name, *figures_of(scores)))
            return [Run(out)]

        method = play("ranked", "track:ranked", **settings)
        for control in play("all", "track:all"), play("shuffled", "track:ranked", shuffle_queries=True, **settings):
            print(f"  over {control[0].folder.name}:", gain(method, control, official_hota), flush=True)


class Answers:
    """For one file and one set of tracks: each method's answers to all the queries, under each of its settings."""

    def __init__(self, episodes, file):
        self.queries, self._known, config = [episode.labels for episode in episodes], {}, Config(tracks=file)
        candidates = candidates_for(config)
        tracks = candidates.of(episodes[0])
        self.methods = {"track:all": {(): [tracks] * len(episodes)}, "track:ranked": {}}
        for name, key in ORDERS.items():
            self.methods[name] = {(("tracks", k),): [sorted(tracks, key=key)[:k]] * len(episodes) for k in COUNTS}
        for values in product(*GRID.values()):
            settings = dict(zip(GRID, values, strict=True))
            policy = RankedPolicy(None, config.replace(**settings, referring_threshold=1), candidates=candidates)
            logged = (policy.act(episode).details["scores"] for episode in episodes)
            scored = [with_windows(tracks, {row["track"]: row["windows"] for row in rows}) for rows in logged]
            for least in THRESHOLDS:
                name = (*settings.items(), ("referring_threshold", least))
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
        return figures_of(scores)


def figures_of(scores):
    return np.array([official_hota(scores), 100 * np.mean([score.strict["m-HIoU"] for score in scores])])


def best_on_average(options, key):
    """Each setting's value whose mean over all the other settings is highest."""
    worth = {option: key(option) for option in options}

    def mean(place, value):
        return np.mean([own for option, own in worth.items() if option[place] == value])

    columns = enumerate(zip(*worth, strict=True))
    return tuple(max(values, key=partial(mean, place)) for place, values in columns)


RULES = {"averaged": best_on_average, "single": max}
"""The best single combination is one of many near ties, among which the rounding of a CPU's kernels can decide."""


def held_out(scene, other, rule):
    mending = RULES[rule](MENDINGS, key=other.own_hota.get)
    reported, tuning = scene.answers(mending), other.answers(mending)
    print(f"{scene.path}, {rule}, mended with {mending}\n{'':22}{'HOTA':>7}{'strict':>8}{'shuffled':>10}")
    chosen = {}
    for method, options in tuning.methods.items():
        best = chosen[method] = RULES[rule](options, key=lambda name: tuning.figures(options[name]).sum())
        answers = reported.methods[method][best]
        blind = np.mean([reported.figures([*answers[n:], *answers[:n]])[0] for n in range(1, len(answers))])
        print("{:22}{:7.1f}{:8.1f}{:10.1f}  {}".format(method, *reported.figures(answers), blind, dict(best)))
    scene.controlled(rule, scene.tracks(mending), **dict(chosen["track:ranked"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("annotations", type=Path, nargs=2)
    arguments = parser.parse_args()
    scenes = [Scene(path, arguments.out) for path in arguments.annotations]
    for scene, other in (scenes, scenes[::-1]):
        for rule in RULES:
            held_out(scene, other, rule)
        scene.controlled("defaults")


if __name__ == "__main__":
    main()
