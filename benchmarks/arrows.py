"""Has a model learned which way to turn? Plays it on `search`, counts the first moves that follow an arrow, and holds
it against the sweep, which always goes one way.

    python benchmarks/arrows.py OUT POLICY... [--limit N] [--frozen-answerer]

The policies share their encoded views, so they must have one vision encoder and the same picture settings.
"""

import argparse
from pathlib import Path

import gymnasium as gym

from sate_agents import evaluate
from sate_agents.models.local.prefix_cache import one_encoder
from sate_gym import Run
from sate_gym.sate.results.benchmark import finished_episodes
from sate_gym.worlds.source import scene_of
from train_grpo.comparison import against_best

DATA = "generated:search/test"
ARROWS = {"left arrow": "LEFT", "right arrow": "RIGHT"}


def first_moves(run, source):
    """Of each episode that began with a move in front of an arrow: where the arrow pointed, and the move."""
    for episode, facts, actions in finished_episodes(run):
        scene = scene_of(source.spec, source.question(episode.index))
        arrow = next((ARROWS[thing.kind] for thing in scene.things if getattr(thing, "kind", "") in ARROWS), None)
        if arrow and actions[0].is_move and (facts.views[0],) not in map(tuple, facts.sufficient):
            yield arrow, actions[0].name


def show_turning(run, sweep, data):
    source = gym.make("SATE-Active-v0", data=data).unwrapped.source
    moves = list(first_moves(run, source))
    following, left = sum(arrow == move for arrow, move in moves), sum(move == "LEFT" for _, move in moves)
    print(f"    of {len(moves)} first moves at an arrow, {following} follow it and {left} go left")
    own, rival = ({one.index: one.reward for one in played.episodes()} for played in (run, sweep))
    gain = against_best(own, [rival], {index: source.question(index) for index in own})
    print("    against the sweep: {:+.3f} ({:+.3f} to {:+.3f})".format(gain["difference"], *gain["interval"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("policies", nargs="+", metavar="POLICY")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--frozen-answerer", action="store_true", help="Play untrained models as training begins.")
    given = parser.parse_args()
    settings = {"frozen_answerer": True} if given.frozen_answerer else {}

    def play(name, policy, **own):
        result = evaluate(policy, data=DATA, out=given.out / name, limit=given.limit, progress=False, **own)
        print(policy, {key: round(result.metrics[key], 3) for key in ("avg_reward", "accuracy", "avg_steps")})
        return Run(result.folder)

    sweep = play("sweep", "sweep")
    with one_encoder():
        for number, policy in enumerate(given.policies):
            show_turning(play(str(number), policy, **settings), sweep, DATA)


if __name__ == "__main__":
    main()
