"""SATE runs: what an episode logs, and the benchmark's result files made from the log."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Annotated, Any

import msgspec
from rich.console import RenderableType

from sate_gym.metrics.intervals import ResampledMeans, Resampler
from sate_gym.metrics.reward import penalised
from sate_gym.metrics.sate import Outcome, active_figures, judge_search, passive_figures
from sate_gym.runs.benchmark import SourceBenchmark
from sate_gym.runs.records import EpisodeRecord
from sate_gym.runs.run import Run
from sate_gym.sate.actions import Action
from sate_gym.sate.envs import SateEnv, as_action
from sate_gym.sate.human_runs import human_cautions
from sate_gym.sate.predictions import PREDICTIONS, Row, write_predictions
from sate_gym.sate.records import ENV_IDS, Question, Setting
from sate_gym.sate.table import sate_table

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
    data_arguments = ("start_view",)
    exports = (PREDICTIONS,)
    forfeit = Action.FORFEIT
    arguments = ("image_size", "max_turns", "step_penalty")
    report = "sate_gym.sate.report:SateReport"
    scoreboard = "sate_gym.sate.scoreboard:SateScoreboard"

    def adopt(self, env: SateEnv) -> None:
        super().adopt(env)
        self.settings["tasks"] = env.tasks and sorted(set(env.tasks))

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
        return as_action(action).name

    def decode_action(self, stored: Any) -> Action:
        return Action[stored]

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
        return run_metrics(run, list(outcomes(run).values()))

    @staticmethod
    def export(run: Run) -> None:
        data, notes = run.manifest.data, []
        if data.generated:
            notes.append("generated scenes")
        if "wrappers" in run.manifest.env_settings:
            notes.append("wrapped environment")
        if data.skipped or not run.complete:
            notes.append("partial")
        write_predictions(run.folder / PREDICTIONS, setting_of(run), _rows(run), note="; ".join(notes))

    @staticmethod
    def table(metrics: dict[str, Any]) -> RenderableType:
        return sate_table(metrics)


def setting_of(run: Run) -> Setting:
    return _SETTINGS[run.manifest.env]


def finished_episodes(run: Run) -> Iterator[tuple[EpisodeRecord, LoggedQuestion, list[Action]]]:
    """Each finished episode, with its facts and actions."""
    for episode in run.episodes():
        try:
            facts = msgspec.convert(episode.outcome, LoggedQuestion)
            actions = [Action[turn.action] for turn in episode.turns]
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
        if facts.sufficient and setting_of(run) == "active":
            search = judge_search(
                facts.views, facts.num_views, facts.sufficient, run.manifest.env_settings["max_turns"]
            )
        correct, explored = actions[-1].letter == facts.answer, any(action.is_move for action in actions)
        found[episode.index] = Outcome(
            facts.task, (facts.dataset, facts.scene), correct, len(actions), explored, search
        )
    return found


def run_metrics(run: Run, scored: Sequence[Outcome], resampler: Resampler = ResampledMeans) -> dict[str, Any]:
    """`metrics.json`: the benchmark's keys, then ours."""
    manifest, setting = run.manifest, setting_of(run)
    rules = manifest.env_settings["step_penalty"], manifest.env_settings["max_turns"]
    figures = active_figures(scored, *rules, resampler) if setting == "active" else passive_figures(scored, resampler)
    intervals, standing = figures.pop("intervals"), run.standing()
    if cautions := human_cautions(run):
        standing["warnings"] = [f"This may overstate what people can do: {', and '.join(cautions)}."]
    return {
        "setting": setting,
        "model": manifest.policy,
        **figures,
        "inference_time_hours": manifest.seconds / 3600,
        "intervals": {"resampled": "scenes", **intervals},
        **standing,
    }


def _rows(run: Run) -> Iterator[Row]:
    for episode, facts, actions in finished_episodes(run):
        for number, (turn, action) in enumerate(zip(episode.turns, actions, strict=True), 1):
            yield Row(
                index=episode.index,
                question_type=setting_of(run),
                question_name=facts.task,
                turn=number,
                view=facts.views[number - 1],
                raw_output=action.letter if turn.reply is None else turn.reply,
                thought_process=turn.reasoning,
                action=action.letter,
                pred_answer="" if action.is_move else action.letter,
                gt_answer=facts.answer,
                correct=int(action.letter == facts.answer) if number == len(actions) else None,
            )
