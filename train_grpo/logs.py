"""What a training shows of itself: its messages, its validations and curves, and samples of its episodes."""

import shutil
import sys
import warnings
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from sate_agents.ranks import launched_rank
from sate_gym.core.errors import SateGymWarning, printable
from sate_gym.core.files import replacing, write_json
from sate_gym.runs.records import Manifest
from sate_gym.runs.results import write_run
from train_grpo.training_sets import RewardedEpisode, TrainingSet

FORMAT = 1
FIGURES = ("reward", "accuracy", "steps", "active_rate")
Log = Sequence[Mapping[str, Any]]


def say(message: str) -> None:
    if launched_rank().number == 0:
        print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    if launched_rank().number == 0:
        warnings.warn(message, SateGymWarning, stacklevel=2)


def score(entry: Mapping[str, Any]) -> float:
    """What checkpoints are chosen by."""
    return float(entry.get("eval_rows_reward", entry["eval_reward"]))


def validations(log: Log) -> list[Mapping[str, Any]]:
    """Those after training began. Patience is counted among these."""
    return [entry for entry in log if "eval_reward" in entry and entry["step"] > 0]


def without_gain(log: Log) -> int:
    """How many validations have followed the best. Of equals, the first is best."""
    scores = [score(entry) for entry in validations(log)]
    return len(scores) - 1 - scores.index(max(scores)) if scores else 0


def best_validation(log: Log) -> Mapping[str, Any]:
    """The first of the best, or that of the model at step 0 if it was better than all."""
    return max([*validations(log), *_at_start(log)], key=score)


def _at_start(log: Log) -> list[Mapping[str, Any]]:
    return [entry for entry in log if "eval_reward" in entry and entry["step"] == 0][:1]


def announce_best(log: Log) -> None:
    """Say which checkpoint is best, and warn if GRPO did not improve on the model that it began with."""
    entry, start = best_validation(log), next(map(score, _at_start(log)), None)
    best = score(entry)
    against = f", against {start:.3f} before the first step" if start is not None and entry["step"] else ""
    say(f"The best checkpoint is step {entry['step']}'s, with a validation reward of {best:.3f}{against}.")
    if start is not None and best <= start:
        warn("The best checkpoint is no better on validation than the model at step 0, so GRPO may not have helped.")


def write_curves(log: Log, folder: Path) -> None:
    """`curves.json`, with all that was logged, and `curves.png`."""
    from matplotlib.figure import Figure

    rows = [{name: value for name, value in entry.items() if value == value} for entry in log]  # NaN is not JSON
    training, validation = ([row for row in rows if key in row] for key in ("reward", "eval_reward"))
    write_json(folder / "curves.json", {"format": FORMAT, "training": training, "validation": validation})
    names = [name for name in (*FIGURES, "shaped_reward") if any(f"eval_{name}" in row for row in validation)]
    figure = Figure(figsize=(2.8 * len(names), 2.7), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names)), names, strict=True):
        for label, entries, key, style in (
            ("training", training, name, "-"),
            ("validation", validation, f"eval_{name}", "o-"),
        ):
            axes.plot([row["step"] for row in entries], [row.get(key) for row in entries], style, ms=4, label=label)
        axes.set(title=name.replace("_", " "), xlabel="GRPO step")
        axes.grid(alpha=0.3)
    figure.axes[0].legend(frameon=False)
    with replacing(folder / "curves.png") as scratch:
        figure.savefig(scratch, format="png", dpi=90)


def write_rollouts(
    training: TrainingSet, groups: Sequence[tuple[int, Sequence[RewardedEpisode]]], step: int, root: Path
) -> None:
    """Keep a step's episodes as ordinary run folders, so that `sate-gym report` shows what is being rewarded.

    A run holds a question only once. So there is one run of each group's most rewarded episode, and one of its least.
    A mixture has both for each source.

    Args:
        groups: Each question's index in `training`, with the episodes that were played on it.
    """
    count = len(training.parts)
    for number, part in enumerate(training.parts):
        own = {index: members for index, members in groups if index % count == number}
        for word, pick in (("highest", max), ("lowest", min)) if own else ():
            chosen = [pick(members, key=part.trained_reward) for members in own.values()]
            folder = root / f"step-{step:06}{f'-data-{number + 1}' * (count > 1)}-{word}"
            _write_sample(part, chosen, f"training step {step}, {word} reward of each group", folder)


def _write_sample(part: TrainingSet, chosen: Sequence[RewardedEpisode], name: str, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)  # a step that is taken again after a resume
    folder.mkdir(parents=True)
    recipe = part.recipe
    episodes, records = part.as_run([one.record for one in chosen if one.record], folder)
    single_turn = ["the single-turn reward"] * (recipe.method == "single-turn")
    shaping = [*single_turn, *part.wrappers, *part.user_rewards.described()]
    manifest = Manifest(
        env=episodes.env_id,
        policy=name,
        access=part.policy.access,
        seed=recipe.seed,
        data=episodes.summary,
        env_settings=episodes.settings | ({"wrappers": shaping} if shaping else {}),
        policy_settings={**part.policy.settings, "model": recipe.model, "temperature": recipe.temperature},
        planned=len(records),
        available=None if episodes.indices is None else len(episodes.indices),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    logged = []
    for record, played in zip(records, chosen, strict=True):
        last = [replace(turn, details=turn.details | {"rewards": played.rewards}) for turn in record.turns[-1:]]
        shaped = part.trained_reward(played) if shaping else None
        logged.append(replace(record, turns=[*record.turns[:-1], *last], shaped_reward=shaped))
    episodes.prepare(folder)
    write_run(folder, manifest, logged)
