"""SATE runs: what an episode logs, and the benchmark's result files made from the log."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

import msgspec
from rich.console import RenderableType

from sate_gym.errors import SettingError
from sate_gym.metrics.sate import Outcome, active_figures, judge_search, passive_figures
from sate_gym.runs.predictions import PREDICTIONS, Row, write_predictions
from sate_gym.runs.records import EpisodeRecord
from sate_gym.runs.run import Run
from sate_gym.runs.tables import sate_table
from sate_gym.sate.actions import Action
from sate_gym.sate.envs import ActiveEnv, PassiveEnv, SateEnv, as_action
from sate_gym.sate.opening import task_names
from sate_gym.sate.records import Question, Setting

_ENVS: dict[str, type[ActiveEnv] | type[PassiveEnv]] = {"SATE-Active-v0": ActiveEnv, "SATE-Passive-v0": PassiveEnv}


class Facts(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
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


class SateBenchmark:
    """Both SATE environments, as a `Benchmark`."""

    exports: ClassVar[tuple[str, ...]] = (PREDICTIONS,)

    def __init__(self, env_id: str, data: Any, options: Mapping[str, Any]) -> None:
        for name in options.keys() - {"image_size", "max_turns", "step_penalty", "tasks", "skip_missing"}:
            raise SettingError(f"{name} does not apply to {env_id}. Leave it out, or give --env SVAG-Grounding-v0.")
        self.env_id = env_id
        self._env = env = _ENVS[env_id](data, **options)
        self.summary, self.indices = env.source.summary, env.source.indices
        self._arguments = {"image_size": env.image_size, "max_turns": env.max_turns, "step_penalty": env.step_penalty}
        tasks = sorted(set(task_names(options["tasks"]))) if "tasks" in options else None
        self.settings: dict[str, Any] = {**self._arguments, "tasks": tasks}

    def make_env(self) -> SateEnv:
        return _ENVS[self.env_id](self._env.source, cache=self._env.cache, **self._arguments)  # type: ignore[arg-type]

    def labels(self, index: int) -> Question:
        return self._env.source.question(index)

    def encode_action(self, action: Any) -> str:
        return as_action(action).name

    def decode_action(self, stored: Any) -> Action:
        return Action[stored]

    def outcome(self, index: int, infos: Sequence[dict[str, Any]]) -> dict[str, Any]:
        question = self.labels(index)
        facts = Facts(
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

    def prepare(self, folder: Path) -> None:
        """Each episode's line holds all that scoring needs."""

    @staticmethod
    def score(run: Run) -> dict[str, Any]:
        return run_metrics(run, list(outcomes(run).values()))

    @staticmethod
    def export(run: Run) -> None:
        data, notes = run.manifest.data, []
        if data.generated:
            notes.append("generated scenes")
        if data.skipped or not run.complete:
            notes.append("partial")
        write_predictions(run.folder / PREDICTIONS, setting_of(run), _rows(run), note="; ".join(notes))

    @staticmethod
    def table(metrics: dict[str, Any]) -> RenderableType:
        return sate_table(metrics)


def setting_of(run: Run) -> Setting:
    return _ENVS[run.manifest.env].setting


def played(run: Run) -> Iterator[tuple[EpisodeRecord, Facts, list[Action]]]:
    """Each finished episode, with its facts and actions."""
    for episode in run.episodes():
        try:
            facts = msgspec.convert(episode.outcome, Facts)
            actions = [Action[turn.action] for turn in episode.turns]
            if len(actions) != (len(facts.views) if setting_of(run) == "active" else 1):
                raise ValueError("its turns and views do not agree")
        except (ValueError, KeyError, TypeError) as error:
            raise run.damaged(episode, error) from error
        yield episode, facts, actions


def outcomes(run: Run) -> dict[int, Outcome]:
    """What scoring needs of each finished episode, by index."""
    found = {}
    for episode, facts, actions in played(run):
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


def run_metrics(run: Run, scored: Sequence[Outcome]) -> dict[str, Any]:
    """`metrics.json`: the benchmark's keys, then ours."""
    manifest, setting = run.manifest, setting_of(run)
    penalty = manifest.env_settings["step_penalty"]
    figures = active_figures(scored, penalty) if setting == "active" else passive_figures(scored)
    intervals = figures.pop("intervals")
    return {
        "setting": setting,
        "model": manifest.policy,
        **figures,
        "inference_time_hours": manifest.seconds / 3600,
        "intervals": {"resampled": "scenes", **intervals},
        **run.standing(),
    }


def _rows(run: Run) -> Iterator[Row]:
    for episode, facts, actions in played(run):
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
