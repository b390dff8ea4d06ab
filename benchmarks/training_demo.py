"""Run `cpu-demo` on several seeds against its targets, and train single-turn from the same warm start and budget.

    python benchmarks/training_demo.py OUT [--seeds 0 1 2] [--picture FILE]

Finished trainings in OUT are not repeated. Exits non-zero if a target is missed.
"""

import argparse
import json
import math
import time
from pathlib import Path

from matplotlib.figure import Figure

from sate_agents import evaluate
from train_grpo import load_recipe, train

COLUMNS = ("accuracy", "avg_steps", "avg_reward", "active_rate", "first_move_when_hidden", "first_move_when_in_view")


def trained(out: Path, **overrides: object) -> dict[str, dict[str, float]]:
    if not (out / "comparison.json").exists():
        started = time.process_time()
        train("cpu-demo", out, **overrides)
        print(f"{out} took {time.process_time() - started:.0f} CPU seconds.")
    return dict(json.loads((out / "comparison.json").read_text()))


def targets(out: Path, figures: dict[str, dict[str, float]]) -> dict[str, tuple[float, float]]:
    """Each target's measured value, and the least that meets it."""
    own, greedy = figures["trained"], figures["trained_greedy"]
    count = load_recipe("cpu-demo").compare_questions
    again = evaluate(f"hf:{out / 'best'}", data="generated:easy/test", limit=count, out=out / "again", progress=False)
    confirmed = all(math.isclose(again.metrics[name], greedy[name]) for name in COLUMNS[:4])
    return {
        "share of the sweep's reward": (own["avg_reward"] / figures["sweep"]["avg_reward"], 0.9),
        "gain over the warm start": (own["avg_reward"] - figures["warm_start"]["avg_reward"], 0.15),
        "gain over never moving": (own["avg_reward"] - figures["never_move"]["avg_reward"], 0.25),
        "first moves, hidden less in view": (own["first_move_when_hidden"] - own["first_move_when_in_view"], 0.5),
        "evaluation confirms the greedy figures": (confirmed, 1),
    }


def draw(out: Path, seeds: list[int], picture: Path) -> None:
    figure = Figure(figsize=(9, 2.7), layout="constrained")
    for axes, name in zip(figure.subplots(1, 3), ("reward", "accuracy", "steps"), strict=True):
        for method, colour in (("multi-turn", "C0"), ("single-turn", "C1")):
            for seed in seeds:
                log = json.loads((out / f"{method}-{seed}/curves.json").read_text())["validation"]
                points = [entry["step"] for entry in log], [entry[f"eval_{name}"] for entry in log]
                axes.plot(*points, color=colour, label=method if seed == seeds[0] else None)
        axes.set(title=f"validation {name}", xlabel="GRPO step")
        axes.grid(alpha=0.3)
    figure.axes[2].legend(frameon=False, loc="center right", bbox_to_anchor=(1, 0.35))
    figure.savefig(picture, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--picture", type=Path)
    given, met = parser.parse_args(), True
    for seed in given.seeds:
        out = given.out / f"multi-turn-{seed}"
        figures = trained(out, seed=seed)
        single = trained(given.out / f"single-turn-{seed}", seed=seed, method="single-turn", model=out / "warm_start")
        print(f"\nSeed {seed}: {', '.join(COLUMNS)}")
        rows = figures | {"single_turn": single["trained"], "single_turn_greedy": single["trained_greedy"]}
        for name, row in rows.items():
            if isinstance(row, dict):
                print(f"  {name:20}", *(f"{row[column]:.3f}" for column in COLUMNS))
        for name, (value, least) in targets(out, figures).items():
            print(f"  {name}: {value:.3f}, target {least}: {'met' if value >= least else 'MISSED'}")
            met &= value >= least
    if given.picture:
        draw(given.out, given.seeds, given.picture)
    raise SystemExit(not met)


if __name__ == "__main__":
    main()
