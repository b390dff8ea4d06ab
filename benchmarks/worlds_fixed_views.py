"""How near does a fixed number of views come to the sweep? The target is 80% on `search` and 85% on `lifelike`.

    python benchmarks/worlds_fixed_views.py [--levels search lifelike] [--split test] [--limit N]

The rewards are those that `sweep`, `oracle` and `fixed:K` earn on average over their guesses. They follow from each
question's evidence, so nothing is rendered.
"""

import argparse
import sys

import numpy as np

from sate_gym.metrics.reward import penalised
from sate_gym.metrics.sate import fewest_steps, suffices
from sate_gym.sate.env import MAX_TURNS
from sate_gym.worlds.levels import LEVELS
from sate_gym.worlds.source import open_generated

TARGETS = {"search": 0.8, "lifelike": 0.85}


def rewards(question):
    """Of the oracle, of the sweep, and of each fixed number of views."""
    (first,), evidence, turns = question.shown_views, question.evidence, range(1, MAX_TURNS + 1)
    walk = [(first + move - 1) % question.num_views + 1 for move in range(MAX_TURNS)]
    needed = next(seen for seen in turns if suffices(walk[:seen], evidence.sufficient))
    guess = (question.answer != evidence.abstention) / (sum(map(bool, question.options)) - bool(evidence.abstention))
    fixed = [penalised(1 if views >= needed else guess, views) for views in turns]
    return [penalised(1, fewest_steps(first, question.num_views, evidence.sufficient)), penalised(1, needed), *fixed]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--levels", nargs="+", choices=list(LEVELS), default=list(LEVELS))
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--limit", type=int)
    args = parser.parse_args()
    print("| level | oracle | sweep | fixed:1 | best fixed:K | K | share of the sweep |\n" + "|---" * 7 + "|")
    passed = True
    for level in args.levels:
        source = open_generated(f"generated:{level}/{args.split}", "active")
        oracle, sweep, *fixed = np.mean([rewards(source.question(i)) for i in source.indices[: args.limit]], axis=0)
        figures = " | ".join(f"{reward:.3f}" for reward in (oracle, sweep, fixed[0], max(fixed)))
        print(f"| {level} | {figures} | {np.argmax(fixed) + 1} | {max(fixed) / sweep:.1%} |")
        passed &= max(fixed) / sweep <= TARGETS.get(level, 1)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
