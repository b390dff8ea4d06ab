"""Read from a run's log how its policy explored."""

import math
import os
from collections.abc import Iterator
from typing import Any

from sate_gym.core.errors import SettingError
from sate_gym.metrics.sate import Walk, exploration_figures
from sate_gym.runs.records import Decision
from sate_gym.runs.run import Run
from sate_gym.sate.actions import OPTION_LETTERS, Action
from sate_gym.sate.benchmark import finished_episodes
from sate_gym.sate.records import ENV_IDS

EXPLORATION_FIGURES = (
    ("Different views", "avg_distinct_views", ".2f"),
    ("Revisits", "avg_revisits", ".2f"),
    ("Episodes with a revisit", "revisit_rate", "%"),
    ("First move is left", "first_move_left", "%"),
    ("Moves to the left", "moves_left", "%"),
    ("Turned back", "reversal_rate", "%"),
    ("Confidence when right", "confidence_when_right", "%"),
    ("Confidence when wrong", "confidence_when_wrong", "%"),
)
BY_STEPS_NOTE = "Where a policy chooses when to stop, the rows hold different questions."


def exploration(run: Run | str | os.PathLike[str]) -> dict[str, Any]:
    """How a policy moved round the ring in a run of `SATE-Active-v0`, and how sure it was when it stopped.

    Args:
        run: A run or its folder.

    Returns:
        Means over the finished episodes, which docs/metrics.md defines, and a row in `by_steps` for each number of
        views that an episode ended after. A figure that no episode has a value for is None.

    Raises:
        SettingError: For a run of another environment.
    """
    run = run if isinstance(run, Run) else Run(run)
    if run.manifest.env != ENV_IDS["active"]:
        raise SettingError(f"{run.folder}: is a run of {run.manifest.env}. Give runs of {ENV_IDS['active']}.")
    return exploration_figures([walk for _, walk in walks(run)])


def walks(run: Run) -> Iterator[tuple[int, Walk]]:
    """Each finished episode's index and walk. A move on the last turn leads nowhere, and is not counted."""
    for episode, facts, actions in finished_episodes(run):
        taken = zip(actions[:-1], episode.turns, strict=False)
        moves = [1 if action is Action.LEFT else -1 for action, turn in taken if "forced" not in turn.details]
        correct, confidence = actions[-1].letter == facts.answer, _confidence(episode.turns[-1], actions[-1])
        yield episode.index, Walk((facts.dataset, facts.scene), facts.views, moves, correct, confidence)


def _confidence(turn: Decision, action: Action) -> float | None:
    given = turn.details.get("probabilities")
    odds = {letter: given[letter] for letter in OPTION_LETTERS if letter in given} if isinstance(given, dict) else {}
    if action.letter not in odds or not all(isinstance(share, int | float) and share >= 0 for share in odds.values()):
        return None
    total = math.fsum(odds.values())
    return odds[action.letter] / total if total > 0 else None
