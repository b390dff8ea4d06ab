"""SVAG runs: what an episode logs, and the figures and answers that are read back from the log."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec
from msgspec.structs import replace
from rich.console import RenderableType
from rich.text import Text

from sate_gym.core.errors import SettingError
from sate_gym.core.files import write_bytes
from sate_gym.metrics import official, strict
from sate_gym.metrics.reward import penalised
from sate_gym.runs.benchmark import SourceBenchmark
from sate_gym.runs.records import EpisodeRecord
from sate_gym.runs.run import Run
from sate_gym.svag import actions
from sate_gym.svag.actions import GroundingAction
from sate_gym.svag.diagnostics import Diagnostics, diagnostics_text
from sate_gym.svag.env import GroundingEnv
from sate_gym.svag.opening import FileSource
from sate_gym.svag.outcomes import AnswerScores, LoggedQuery, logged_score, logged_window_score
from sate_gym.svag.recognising import is_svag_file
from sate_gym.svag.records import Query
from sate_gym.svag.reports import Groupings, QueryScore, box_free_report, official_report, strict_report
from sate_gym.svag.source import Video
from sate_gym.svag.submission import leaderboard_form
from sate_gym.svag.tables import reports_text
from sate_gym.svag.writing import json_chunks

QUERIES = "queries.json"
WINDOW_MODES = ("window", "instances", "given")
"""The values of a policy's `mode` in which it finds no boxes itself, and is judged by the box-free figures."""


class SvagBenchmark(SourceBenchmark):
    """The Grounding environment."""

    default_data = "generated:normal/test"
    forfeit = actions.answer([])
    arguments = ("num_frames", "image_size", "max_turns", "step_penalty")
    data_arguments = ("datasets", "video_names")
    report = "sate_gym.svag.report:SvagReport"
    scoreboard = "sate_gym.svag.scoreboard:SvagScoreboard"

    @staticmethod
    def recognises(data: Any) -> bool:
        path = Path(data).expanduser() if isinstance(data, str | os.PathLike) else None
        return path is not None and path.suffix.lower() != ".zip" and is_svag_file(path)  # a zip may hold anything

    def adopt(self, env: GroundingEnv) -> None:
        super().adopt(env)
        self._source = env.source
        self._listed = env.source.listed if isinstance(env.source, FileSource) else []
        labelled = {query.dataset for query in self._listed if query.has_boxes}
        self._unlabelled = {query.dataset for query in self._listed} - labelled

    def video_opener(self, index: int) -> Callable[[], Video]:
        return partial(self._source.open_video, replace(self._source.query(index), tracks=()))

    def shared_input(self, index: int) -> Hashable:
        query = self._source.query(index)
        return query.dataset, query.video_name

    def own_reward(self, infos: Sequence[dict[str, Any]], earned: float) -> float:
        last = infos[-1]
        return penalised(last["scores"]["m-HIoU"], last["steps"], self.env.step_penalty) if last["scored"] else 0.0

    def labels(self, index: int) -> Query:
        query = self._source.query(index)
        if query.dataset in self._unlabelled:
            raise SettingError(
                f"This policy reads the labels, but {self.summary.name} has no ground truth for {query.dataset} "
                "with boxes. Choose another policy, or add them with `sate-gym data svag --boxes`."
            )
        if any(len(track.reversed_windows) for track in query.tracks):  # an answer would turn them round
            return replace(query, tracks=tuple(replace(t, windows=strict.true_windows(t)) for t in query.tracks))
        return query

    @staticmethod
    def encode_action(action: Any) -> dict[str, Any]:
        kind, content = actions.as_action(action)
        if kind == actions.LOOK:
            return {"look": content.tolist()}
        return {
            "answer": [
                {"segments": [segment.tolist() for segment in track["segments"]], "windows": track["windows"].tolist()}
                for track in content
            ]
        }

    @staticmethod
    def decode_action(stored: Any) -> GroundingAction:
        return actions.look(*stored["look"]) if "look" in stored else actions.answer(stored["answer"])

    def outcome(self, index: int, infos: Sequence[dict[str, Any]]) -> dict[str, Any]:
        query, last, marks, window_marks = self._source.query(index), infos[-1], None, None
        if query.dataset not in self._unlabelled:
            submitted = official.score_query(query.tracks, leaderboard_form(last["tracks"]))
            marks = AnswerScores(
                strict=last.get("scores"),
                box_free=strict.score_without_boxes(query.tracks, last["tracks"]) if last["scored"] else None,
                true_boxes=submitted.counts.true_boxes,
                predicted_boxes=submitted.counts.predicted_boxes,
                hota_sums=submitted.counts.sums.tolist(),
                official_temporal=submitted.temporal,
            )
        elif query.has_windows:
            window_marks = strict.score_without_boxes(query.tracks, last["tracks"])
        facts = LoggedQuery(
            dataset=query.dataset,
            query_id=query.query_id,
            query=query.text,
            video_id=query.video_id,
            video_name=query.video_name,
            video_length=query.video_length,
            spans=[info["span"] for info in infos[:-1]],
            scored=last["scored"],
            marks=marks,
            window_marks=window_marks,
            referents=query.referents,
        )
        return dict(msgspec.to_builtins(facts))

    def prepare(self, folder: Path) -> None:
        """Store the file's queries without their tracks, since a submission must list even the unanswered ones."""
        if self._listed:
            write_bytes(folder / QUERIES, b"".join(json_chunks(replace(query, tracks=()) for query in self._listed)))

    @staticmethod
    def score(run: Run) -> dict[str, Any]:
        return run_figures(run)

    @staticmethod
    def export(run: Run) -> None:
        """A submission may merge several runs, so `sate-gym submit` writes it."""

    @staticmethod
    def table(metrics: dict[str, Any]) -> RenderableType:
        if not metrics["total_samples"]:
            return Text("No episode has finished.")
        played = f"{metrics['total_samples']:,} episodes, of {metrics['avg_steps']:.2f} steps on average"
        notes = diagnostics_text(metrics)
        if not metrics["scored"]:
            if "without_boxes" in metrics:
                lines = [f"{played}. Their ground truth has windows but no boxes, so there is no HOTA and no reward."]
                return Text("\n\n".join([reports_text(metrics), "\n".join([*lines, *notes])]))
            unscored = f"{played}: all unscored, as they have no ground truth. `sate-gym submit` packs the answers."
            return Text("\n".join([unscored, *notes]))
        if windows_only := metrics.get("windows_only", False):
            notes.insert(0, "The model was asked only when, so the box-free figures are the ones to report.")
        reward = f"{played}; {metrics['unscored']:,} unscored. Mean reward: {metrics['avg_reward']:.3f}"
        return Text("\n\n".join([reports_text(metrics, box_free=windows_only), "\n".join([reward, *notes])]))


def run_figures(run: Run, by: Groupings = None) -> dict[str, Any]:
    """The shape of `sate-gym score --json` for the episodes played. Without true boxes, `overall` is None."""
    scores, steps, rewards, diagnostics = [], [], [], Diagnostics()
    window_scores: list[QueryScore] = []
    for episode, facts, score in finished_episodes(run):
        for turn in episode.turns[-1:]:
            diagnostics.add(turn)
        steps.append(len(episode.turns))
        scores += [score] if score else []
        window_scores += filter(None, [logged_window_score(facts)])
        rewards += [episode.reward] if facts.scored else []
    figures: dict[str, Any] = {"overall": None, "datasets": {}, "strict": None}
    if rewards:
        figures = {**official_report(scores, by=by), "strict": strict_report(scores, by=by)}
    if window_scores:
        figures["without_boxes"] = box_free_report(window_scores, by=by)
    return {
        "model": run.manifest.policy,
        "total_samples": len(steps),
        "scored": len(rewards),
        "unscored": len(steps) - len(rewards),
        "avg_steps": fmean(steps) if steps else None,
        "avg_reward": fmean(rewards) if rewards else None,
        **figures,
        "windows_only": run.manifest.policy_settings.get("mode") in WINDOW_MODES,
        **diagnostics.figures(),
        "inference_time_hours": run.manifest.seconds / 3600,
        **run.standing(),
    }


def finished_episodes(run: Run) -> Iterator[tuple[EpisodeRecord, LoggedQuery, QueryScore | None]]:
    """Each finished episode, with its facts and, where there was ground truth, its score."""
    for episode in run.episodes():
        try:
            facts = msgspec.convert(episode.outcome, LoggedQuery)
            score = logged_score(facts)
            logged_window_score(facts)
        except (ValueError, KeyError) as error:
            raise run.damaged(episode, error) from error
        yield episode, facts, score


def answers(run: Run) -> Iterator[Query]:
    """The query of each finished episode, with the tracks that it was answered with."""
    for episode, facts, _ in finished_episodes(run):
        try:
            tracks = actions.answered_tracks(SvagBenchmark.decode_action(episode.turns[-1].action), facts.video_length)
        except (ValueError, LookupError, TypeError) as error:
            raise run.damaged(episode, error) from error
        yield Query(
            index=episode.index,
            dataset=facts.dataset,
            query_id=facts.query_id,
            text=facts.query,
            video_id=facts.video_id,
            video_name=facts.video_name,
            video_length=facts.video_length,
            tracks=tracks,
        )
