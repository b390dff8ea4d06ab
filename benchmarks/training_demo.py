"""Has a recipe learned when to look? Trains it on `search` with several seeds, against its own fixed views.

    python benchmarks/training_demo.py OUT [--recipe smolvlm-search] [--seeds 0 1] [--also DATA]... [--picture FILE]

The first seed's warm start is also trained single-turn and with the other `credit`, and is played before and after
training on each `--also`. Finished trainings in OUT are not repeated. Exits non-zero if a target is missed.
"""

import argparse
import json
import time
from pathlib import Path

import gymnasium as gym
from arrows import show_turning
from matplotlib.figure import Figure

from sate_agents import evaluate
from sate_gym.runs.run import Run
from train_grpo import load_recipe, train
from train_grpo.settings import TINY

COLUMNS = ("avg_reward", "accuracy", "avg_steps", "first_move_when_hidden", "first_move_when_in_view")
GAIN, SHARE_OF_SWEEP = 0.10, 0.90


def trained(recipe, out, **overrides):
    if not (out / "comparison.json").exists():
        started = time.monotonic()
        train(recipe, out, **overrides)
        print(f"{out} took {(time.monotonic() - started) / 60:.1f} minutes.")
    return json.loads((out / "comparison.json").read_text())


def show(out, figures):
    """Print a training's comparison. Returns the rows that meet both targets."""
    print(f"\n{out.name}: {', '.join(COLUMNS)}")
    passed = set()
    for name, row in figures.items():
        if not isinstance(row, dict):
            continue
        share = row["avg_reward"] / figures["sweep"]["avg_reward"]
        print(f"  {name:18}", *(f"{row[column]:.3f}" for column in COLUMNS), f"{share:.1%} of the sweep")
        if fixed := row.get("own_fixed"):
            low, high = fixed["interval"]
            print(f"    against {fixed['views']} views ({fixed['avg_reward']:.3f}): ", end="")
            print(f"{fixed['difference']:+.3f} ({low:+.3f} to {high:+.3f})")
            show_turning(Run(out / "comparison" / name), Run(out / "comparison" / "sweep"), figures["data"])
            if fixed["difference"] >= GAIN and low > 0 and share >= SHARE_OF_SWEEP:
                passed.add(name)
    return passed


def elsewhere(recipe, out, data, limit):
    print(f"\n{data}: {', '.join(COLUMNS[:3])}")
    policies = {name: f"hf:{out / name}" for name in ("warm_start", "best")} | {"random": "random"}
    if recipe.model != TINY:
        policies = {"pretrained": f"hf:{recipe.model}"} | policies
    if gym.make("SATE-Active-v0", data=data).unwrapped.source.question(0).evidence:
        policies |= {"never-move": "never-move", "sweep": "sweep"}
    for name, policy in policies.items():
        folder = out / "elsewhere" / f"{''.join(filter(str.isalnum, data))[-20:]}-{name}"
        settings = recipe.play if name == "pretrained" else {}  # a checkpoint brings its own
        metrics = evaluate(policy, data=data, limit=limit, out=folder, progress=False, **settings).metrics
        print(f"  {name:18}", *(f"{metrics[key]:.3f}" for key in COLUMNS[:3]))


def draw(trainings, picture):
    figure = Figure(figsize=(9, 2.7), layout="constrained")
    for axes, name in zip(figure.subplots(1, 3), ("reward", "accuracy", "steps"), strict=True):
        for out in trainings:
            log = json.loads((out / "curves.json").read_text())["validation"]
            axes.plot([entry["step"] for entry in log], [entry[f"eval_{name}"] for entry in log], ".-", label=out.name)
        axes.set(title=f"validation {name}", xlabel="GRPO step")
        axes.grid(alpha=0.3)
    figure.axes[2].legend(frameon=False)
    figure.savefig(picture, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--recipe", default="cpu-search")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--also", action="append", default=[], metavar="DATA")
    parser.add_argument("--limit", type=int, default=100, help="questions of each --also")
    parser.add_argument("--picture", type=Path)
    given, met = parser.parse_args(), True
    trainings = [given.out / f"seed-{seed}" for seed in given.seeds]
    for seed, out in zip(given.seeds, trainings, strict=True):
        passed = show(out, trained(given.recipe, out, seed=seed))
        learned = "trained_greedy" in passed and not passed & {"warm_start", "warm_start_greedy"}
        print(f"  The targets are {'met' if learned else 'MISSED'}.")
        met &= learned
    first, single = trainings[0], given.out / "single-turn"
    start = {"model": first / "warm_start", "warm_start": None, "seed": given.seeds[0]}
    credit = "episode" if load_recipe(given.recipe).credit == "turn" else "turn"
    show(given.out / credit, trained(given.recipe, given.out / credit, credit=credit, **start))
    show(single, trained(given.recipe, single, method="single-turn", **start))
    for data in given.also:
        elsewhere(load_recipe(given.recipe), first, data, given.limit)
    if given.picture:
        draw([*trainings, single], given.picture)
    raise SystemExit(not met)


if __name__ == "__main__":
    main()
