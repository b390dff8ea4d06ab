"""SATE runs: what an episode logs, and the figures and result files that are made from the log."""

import math
import os
import shutil
from collections.abc import Hashable, Iterator, Sequence
from typing import Annotated, Any

import msgspec
from rich.console import Group, RenderableType
from rich.text import Text

from sate_gym.core.errors import SettingError
from sate_gym.core.files import write_bytes
from sate_gym.core.tables import csv_text, one_line, ruled
from sate_gym.metrics.reward import penalised
from sate_gym.metrics.sate import Outcome, Walk, active_figures, exploration_figures, judge_search, passive_figures
from sate_gym.runs.benchmark import SourceBenchmark
from sate_gym.runs.figures import COLUMNS, FigureColumn, figure, span, task_table, with_unit
from sate_gym.runs.records import Decision, EpisodeRecord, Manifest
from sate_gym.runs.run import Run, planned_gaps
from sate_gym.sate.env import SateEnv, as_action
from sate_gym.sate.paper.comparability import comparability, incomparable_reasons
from sate_gym.sate.records import (
    BY_NAME,
    ENV_IDS,
    OPTION_LETTERS,
    STRIDES,
    Action,
    AnyAction,
    Question,
    Setting,
    in_task_order,
)
from sate_gym.sate.results.human_runs import human_cautions, missing_parts

PREDICTIONS = "predictions.csv"
ACTIVE_COLUMNS = ("turn", "view", "action")
"""The columns of `predictions.csv` that a Passive run lacks."""
SATE_FIGURES = (*COLUMNS, FigureColumn("Active rate", "active_rate", "active_rate", "%"))
SEARCH_FIGURES = (
    ("Stopped too early", "early_stop_rate", "%"),
    ("Wasted views", "avg_wasted_views", ".2f"),
    ("Regret against the oracle", "avg_regret", ".3f"),
)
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
IMPOSING = ("fixed_views", "all_views", "views_of")
"""The settings under which a policy is moved, and only answers."""
OTHER_RULE = "other_rule"
"""A key of a turn's `details`: what the rule that was not used reads in its reply, if that differs."""
BY_STEPS_NOTE = "Where a policy chooses when to stop, the rows hold different questions."
DISAGREEMENT = "The official and the careful rule read {differently:,} of the {replies:,} replies differently."

_COLUMNS = (
    *("index", "question_type", "question_name", "turn", "view", "raw_output", "thought_process", "action"),
    *("pred_answer", "gt_answer", "correct"),
)
_SETTINGS = {env_id: setting for setting, env_id in ENV_IDS.items()}


class LoggedQuestion(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The `outcome` of a logged SATE episode."""

    dataset: str
    scene: str
    task: str
    question: str
    options: tuple[str, ...]
    answer: str
    correct: bool
    num_views: int
    views: Annotated[tuple[int, ...], msgspec.Meta(min_length=1)]
    """The view of each turn (Active), or the views given (Passive)."""
    sufficient: tuple[tuple[int, ...], ...] | None = None


class SateBenchmark(SourceBenchmark):
    """Both SATE environments."""

    default_data = "generated:normal/test"
    data_arguments = ("start_view", "stretch")
    exports = (PREDICTIONS,)
    forfeit = Action.FORFEIT
    arguments = ("image_size", "max_turns", "step_penalty")
    report = "sate_gym.sate.results.report:SateReport"
    scoreboard = "sate_gym.sate.leaderboard:SateScoreboard"

    def adopt(self, env: SateEnv) -> None:
        super().adopt(env)
        self.settings["tasks"] = env.tasks and sorted(set(env.tasks))
        if env.reach > 1:
            self.settings["reach"] = self._rules["reach"] = env.reach

    def labels(self, index: int) -> Question:
        question: Question = self.env.source.question(index)
        return question

    def shared_pictures(self, index: int) -> Hashable:
        if self.summary.generated:  # its scenes' questions are neighbours already, and posing one takes time
            return index
        question = self.labels(index)
        return question.dataset, question.scene

    def own_reward(self, infos: Sequence[dict[str, Any]], earned: float) -> float:
        return penalised(infos[-1]["correct"], infos[-1]["steps"], self.env.step_penalty)

    def encode_action(self, action: Any) -> str:
        return as_action(action, self.env.reach).name

    def decode_action(self, stored: Any) -> AnyAction:
        return BY_NAME[stored]

    def outcome(self, index: int, infos: Sequence[dict[str, Any]]) -> dict[str, Any]:
        question = self.labels(index)
        facts = LoggedQuestion(
            dataset=question.dataset,
            scene=question.scene,
            task=question.task,
            question=question.text,
            options=question.options,
            answer=question.answer,
            correct=infos[-1]["correct"],
            num_views=question.num_views,
            views=infos[0].get("views") or tuple(info["view"] for info in infos[:-1]),
            sufficient=question.evidence.sufficient if question.evidence else None,
        )
        return dict(msgspec.to_builtins(facts))

    @staticmethod
    def score(run: Run) -> dict[str, Any]:
        """`metrics.json`: the benchmark's keys, then ours."""
        manifest, setting, scored = run.manifest, setting_of(run), list(outcomes(run).values())
        rules = manifest.env_settings["step_penalty"], manifest.env_settings["max_turns"]
        figures = active_figures(scored, *rules) if setting == "active" else passive_figures(scored)
        intervals, standing = figures.pop("intervals"), run.standing()
        standing["partial_reasons"] += missing_parts(run)
        if cautions := human_cautions(run):
            standing["warnings"] = [f"This may overstate what people can do: {', and '.join(cautions)}."]
        return {
            "setting": setting,
            "model": manifest.policy,
            **figures,
            "inference_time_hours": manifest.seconds / 3600,
            "intervals": {"resampled": "scenes", **intervals},
            **standing,
            **comparability(run, standing["partial_reasons"]),
            **_disagreement(run),
        }

    @staticmethod
    def incomparable(manifest: Manifest) -> list[str] | None:
        return None if manifest.departures is None else incomparable_reasons(manifest, planned_gaps(manifest))

    @staticmethod
    def export(run: Run) -> None:
        """Write `predictions.csv`. Results that could be mistaken for the benchmark's say so in a last column."""
        data, notes = run.manifest.data, []
        if data.generated:
            notes.append("generated scenes")
        if "wrappers" in run.manifest.env_settings:
            notes.append("wrapped environment")
        if data.skipped or not run.complete:
            notes.append("partial")
        columns = [name for name in _COLUMNS if setting_of(run) == "active" or name not in ACTIVE_COLUMNS]
        note = {"note": "; ".join(notes)} if notes else {}
        rows = ([*(turn[name] for name in columns), *note.values()] for turn in _turn_rows(run))
        write_bytes(run.folder / PREDICTIONS, csv_text([[*columns, *note], *rows]).encode())

    @staticmethod
    def table(metrics: dict[str, Any]) -> RenderableType:
        """Figures per task and overall, with 95% intervals."""
        lines: list[RenderableType] = [
            Text(f"{with_unit(name, spec)}: {figure(metrics[key], spec)} ({span(metrics['intervals'][key], spec)})")
            for name, key, spec in SEARCH_FIGURES
            if key in metrics
        ]
        if "per_dataset" in metrics:
            lines += [Text(), _dataset_table(metrics["per_dataset"])]
        if counts := metrics.get("rules_disagree"):
            lines.append(Text(DISAGREEMENT.format(**counts)))
        if metrics.get("comparable"):
            lines.append(Text("Comparable with the published figures."))
        return Group(task_table(metrics, SATE_FIGURES, in_task_order(metrics["per_task"])), *lines)


def setting_of(run: Run) -> Setting:
    return _SETTINGS[run.manifest.env]


def reach_of(run: Run) -> Any:
    return run.manifest.env_settings.get("reach", 1)


def _disagreement(run: Run) -> dict[str, Any]:
    """A run from before departures were recorded did not try the other rule either."""
    if run.manifest.departures is None or not run.manifest.policy_settings.get("parser") or reach_of(run) != 1:
        return {}
    turns = [
        OTHER_RULE in turn.details for episode in run.episodes() for turn in episode.turns if turn.reply is not None
    ]
    return {"rules_disagree": {"replies": len(turns), "differently": sum(turns)}}


def _dataset_table(datasets: dict[str, dict[str, Any]]) -> Text:
    columns = [column for column in SATE_FIGURES if all(column.key in own for own in datasets.values())]
    rows = [["Dataset", "n", *(with_unit(column.label, column.spec) for column in columns)]]
    for name, own in datasets.items():
        cells = [f"{figure(own[c.key], c.spec)} ({span(own['intervals'][c.key], c.spec)})" for c in columns]
        rows.append([one_line(name) or "(none)", f"{own['total_samples']:,}", *cells])
    return Text("\n".join(ruled(rows, 1, 1, max(60, shutil.get_terminal_size((120, 24)).columns))))


def finished_episodes(run: Run) -> Iterator[tuple[EpisodeRecord, LoggedQuestion, list[AnyAction]]]:
    """Each finished episode, with its facts and actions."""
    for episode in run.episodes():
        try:
            facts = msgspec.convert(episode.outcome, LoggedQuestion)
            actions = [BY_NAME[turn.action] for turn in episode.turns]
            if len(actions) != (len(facts.views) if setting_of(run) == "active" else 1):
                raise ValueError("its turns and views do not agree")
        except (ValueError, KeyError, TypeError) as error:
            raise run.damaged(episode, error) from error
        yield episode, facts, actions


def outcomes(run: Run) -> dict[int, Outcome]:
    """What scoring needs of each finished episode, by index."""
    found = {}
    for episode, facts, actions in finished_episodes(run):
        search = None
        if facts.sufficient and setting_of(run) == "active" and reach_of(run) == 1:  # the oracle takes no leaps
            search = judge_search(
                facts.views, facts.num_views, facts.sufficient, run.manifest.env_settings["max_turns"]
            )
        correct, explored = actions[-1].letter == facts.answer, any(action.is_move for action in actions)
        found[episode.index] = Outcome(
            facts.task, (facts.dataset, facts.scene), correct, len(actions), explored, search
        )
    return found


def _turn_rows(run: Run) -> Iterator[dict[str, Any]]:
    for episode, facts, actions in finished_episodes(run):
        for number, (turn, action) in enumerate(zip(episode.turns, actions, strict=True), 1):
            yield {
                "index": episode.index,
                "question_type": setting_of(run),
                "question_name": facts.task,
                "turn": number,
                "view": facts.views[number - 1],
                "raw_output": action.letter if turn.reply is None else turn.reply,
                "thought_process": turn.reasoning,
                "action": action.letter,
                "pred_answer": "" if action.is_move else action.letter,
                "gt_answer": facts.answer,
                "correct": int(action.letter == facts.answer) if number == len(actions) else None,
            }


def exploration(run: Run | str | os.PathLike[str]) -> dict[str, Any]:
    """How a policy moved round the ring in a run of `SATE-Active-v0`, and how sure it was when it stopped.

    Args:
        run: A run or its folder.

    Returns:
        Means over the finished episodes, which docs/sate.md defines, and a row in `by_steps` for each number of
        views that an episode ended after. A figure that no episode has a value for is None.

    Raises:
        SettingError: For a run of another environment.
    """
    run = run if isinstance(run, Run) else Run(run)
    if run.manifest.env != ENV_IDS["active"]:
        raise SettingError(f"{run.folder}: is a run of {run.manifest.env}. Give runs of {ENV_IDS['active']}.")
    return exploration_figures([path for _, path in ring_paths(run)])


def ring_paths(run: Run) -> Iterator[tuple[int, Walk]]:
    """Each finished episode's index and path. A move on the last turn leads nowhere, and is not counted.

    Nor is one that a setting imposed. Those that a wrapper makes in its model's place are the agent's own.
    """
    imposed = bool(run.manifest.policy_settings.keys() & set(IMPOSING))
    wrapper_chose = "wraps" in run.manifest.policy_settings and not imposed
    for episode, facts, actions in finished_episodes(run):
        taken = zip(actions[:-1], episode.turns, strict=False)
        own = [action for action, turn in taken if wrapper_chose or "forced" not in turn.details]
        moves = [1 if STRIDES[action] > 0 else -1 for action in own]
        correct, confidence = actions[-1].letter == facts.answer, _confidence(episode.turns[-1], actions[-1])
        yield episode.index, Walk((facts.dataset, facts.scene), facts.views, moves, correct, confidence)


def _confidence(turn: Decision, action: AnyAction) -> float | None:
    """What the model stated with its answer, or else that answer's share of the probability of all the options."""
    if "confidence" in turn.details and action.letter in set(OPTION_LETTERS):
        stated = turn.details["confidence"]
        return stated if isinstance(stated, int | float) and 0 <= stated <= 1 else None
    given = turn.probabilities or {}
    odds = {letter: given[letter] for letter in OPTION_LETTERS if letter in given}
    if action.letter not in odds or not all(isinstance(share, int | float) and share >= 0 for share in odds.values()):
        return None
    total = math.fsum(odds.values())
    return odds[action.letter] / total if total > 0 else None
