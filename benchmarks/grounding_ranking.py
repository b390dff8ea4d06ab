"""What ranking alone is worth on one real video, against choices that never read the query.

    python benchmarks/grounding_ranking.py ANNOTATIONS --ranker NAME [--config PRESET]... [--set NAME=VALUE]...

Queries with the same true answer are paraphrases, and stay together. Every third such group is for tuning: each method
takes the settings with the best strict m-HIoU there, and is reported on the other queries.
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
from sate_gym.svag.figures import REPORTS, QueryScore
from sate_gym.svag.submission import leaderboard_form

COUNTS = (1, 2, 4, 8, 16)
THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
MOTION_WEIGHTS, TRACK_WEIGHTS = (0, 1, 2), (0, 0.5, 1)
RANDOM_SEEDS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("annotations")
    parser.add_argument("--ranker", required=True)
    parser.add_argument("--config", action="append", default=[])
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    arguments = parser.parse_args()
    config = load_config(arguments.config, **parse_assignments(arguments.set))
    played, stop = EpisodeSet("SVAG-Grounding-v0", arguments.annotations, config.env_options()), threading.Event()
    episodes = [Rollout(played, index, "labels", 0, stop).episode for index in played.indices]
    groups = {}
    for episode in episodes:
        groups.setdefault(tuple((t.track_id, t.windows.tobytes()) for t in episode.labels.tracks), []).append(episode)
    tuning = [episode for group in list(groups.values())[::3] for episode in group]
    held_out = [episode for place, group in enumerate(groups.values()) if place % 3 for episode in group]
    candidates = candidates_for(config)
    tracks = candidates.of(episodes[0])
    print(f"{len(tracks)} candidates. Tuning on {len(tuning)} queries: {[e.labels.query_id for e in tuning]}")
    known = {}

    def reports(choose, some):
        scores = []
        for episode in some:
            chosen = choose(episode)
            key = episode.index, tuple((track.track_id, track.windows.tobytes()) for track in chosen)
            if key not in known:
                known[key] = QueryScore.of(episode.labels, leaderboard_form(chosen))
            scores.append(known[key])
        return {protocol: report(scores) for protocol, report in REPORTS.items()}

    def figures(choosers, some):
        wanted = list(product(("official", "strict"), ("m-HIoU", "HOTA", "mIoU")))
        each = (reports(choose, some) for choose in choosers)
        return np.mean([[one[protocol]["overall"][name] for protocol, name in wanted] for one in each], axis=0)

    def tuned(name, options):
        best = max(options, key=lambda option: figures(options[option], tuning)[3])
        own, rest, whole = (figures(options[best], some) for some in (tuning, held_out, episodes))
        print(
            f"{name:14}{own[0]:7.1f}{own[3]:7.1f} |",
            *(f"{n:6.1f}" for n in rest),
            f"|{whole[0]:7.1f}{whole[3]:7.1f}  {best}",
        )

    def first(key):
        return {f"{k} tracks": [lambda _, k=k: sorted(tracks, key=key)[:k]] for k in COUNTS}

    def at_random(count, seed):
        return lambda e: [tracks[n] for n in np.random.default_rng([seed, e.index]).permutation(len(tracks))[:count]]

    def ranked(ranker, motion_weights):
        options = {}
        for motion, track in product(motion_weights, TRACK_WEIGHTS):
            own = config.replace(ranker=ranker, motion_weight=motion, track_weight=track, referring_threshold=1)
            policy, scored = RankedPolicy(None, own, candidates=candidates), {}
            for episode in episodes:
                windows = {row["track"]: row["windows"] for row in policy.act(episode).details["scores"]}
                scored[episode.index] = with_windows(tracks, windows)
            for threshold in THRESHOLDS:
                name = f"motion_weight={motion} track_weight={track} referring_threshold={threshold}"
                options[name] = [lambda e, scored=scored, least=threshold: select(scored[e.index], least, 0.7)]
        return options

    print(f"{'':14}{'tuning':^14} |{f'the other {len(held_out)}: official, then strict':^42} |{'all':^14}")
    print(f"{'':14}{'offic.':>7}{'strict':>7} |", *["m-HIoU", "  HOTA", "  mIoU"] * 2, f"|{'offic.':>7}{'strict':>7}")
    tuned("track:all", {"": [lambda _: tracks]})
    tuned("random", {f"{k} tracks": [at_random(k, seed) for seed in range(RANDOM_SEEDS)] for k in COUNTS})
    tuned("largest", first(lambda track: -track.boxes[:, 2:].prod(axis=1).sum()))
    tuned("longest", first(lambda track: -len(track.frames)))
    tuned("motion", ranked("motion", [0]))
    tuned("ranker alone", ranked(arguments.ranker, [0]))
    tuned("with motion", ranked(arguments.ranker, MOTION_WEIGHTS))


if __name__ == "__main__":
    main()
