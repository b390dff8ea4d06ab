"""Keep some training episodes as ordinary run folders, so that `sate-gym report` shows what is being rewarded."""

import shutil
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sate_gym.core.files import write_bytes, write_json
from sate_gym.runs.log import encode_line
from sate_gym.runs.records import EpisodeRecord, Manifest
from sate_gym.runs.run import EPISODES, METRICS, Run
from sate_gym.runs.stored import MANIFEST
from train_grpo.training_sets import RewardedEpisode, TrainingSet


def save_step(
    training: TrainingSet, groups: Sequence[tuple[int, Sequence[RewardedEpisode]]], step: int, root: Path
) -> None:
    """One run of each group's most rewarded episode, and one of its least. A mixture has both for each source.

    A run holds a question only once, so a whole group cannot be one.

    Args:
        groups: Each question's index in `training`, with the episodes that were played on it.
    """
    count = len(training.parts)
    for number, part in enumerate(training.parts):
        own = {index: members for index, members in groups if index % count == number}
        for word, pick in (("highest", max), ("lowest", min)) if own else ():
            chosen = [pick(members, key=part.trained_reward) for members in own.values()]
            folder = root / f"step-{step:06}{f'-data-{number + 1}' * (count > 1)}-{word}"
            _write(part, chosen, f"training step {step}, {word} reward of each group", folder)


def _write(part: TrainingSet, chosen: Sequence[RewardedEpisode], name: str, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)  # a step that is taken again after a resume
    folder.mkdir(parents=True)
    recipe = part.recipe
    episodes, records = part.as_run([one.record for one in chosen if one.record], folder)
    single_turn = ["the single-turn reward"] * (recipe.method == "single-turn")
    shaping = [*single_turn, *part.wrappers, *part.shaping.described()]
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
    lines = [
        encode_line(_with_rewards(record, one, part.trained_reward(one) if shaping else None))
        for record, one in zip(records, chosen, strict=True)
    ]
    episodes.prepare(folder)
    write_bytes(folder / EPISODES, b"".join(lines))
    write_json(folder / MANIFEST, msgspec.to_builtins(manifest))
    run, (benchmark,) = Run(folder), episodes.parts
    benchmark.export(run)
    write_json(folder / METRICS, benchmark.score(run))


def _with_rewards(record: EpisodeRecord, played: RewardedEpisode, shaped: float | None) -> EpisodeRecord:
    turns = [
        *record.turns[:-1],
        *(replace(t, details=t.details | {"rewards": played.rewards}) for t in record.turns[-1:]),
    ]
    return replace(record, turns=turns, shaped_reward=shaped)
