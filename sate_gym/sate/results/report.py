"""A SATE run's figures, and its episodes with their paths round the ring."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sate_gym.core.images import Pixels, Size, fit, trimmed
from sate_gym.metrics.sate import Outcome
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.records import EpisodeRecord, Manifest
from sate_gym.runs.report import Bars, Chart, Content, Ending, Measure, Report
from sate_gym.runs.report.content import BLIND, said, scaled
from sate_gym.runs.report.default import reopen
from sate_gym.sate.data.pictures import load_reduced
from sate_gym.sate.data.sources import QuestionSource
from sate_gym.sate.records import AnyAction, Question, in_task_order
from sate_gym.sate.results import benchmark as sate
from sate_gym.sate.results.benchmark import BY_STEPS_NOTE, EXPLORATION_FIGURES, SATE_FIGURES, SEARCH_FIGURES
from sate_gym.sate.results.human_runs import met_before

_ENDINGS = {
    "right": Ending("Right", "good"),
    "wrong": Ending("Wrong", "bad"),
    "late": Ending("Out of turns", "warn", part_of="wrong"),
    "moved": Ending("Asked to move when it could not", "warn", part_of="wrong"),
    "forfeit": Ending("No readable answer", "warn", part_of="wrong"),
}


class SateReport(Report):
    """The report of both SATE environments."""

    script = Path(__file__).with_name("report.js")

    def score(self) -> dict[str, Any]:
        return sate.SateBenchmark.score(self.run)

    def content(self) -> Content:
        run, metrics, data = self.run, self.metrics, None
        page = Content("Task", "scenes", _ENDINGS, one_turn=sate.setting_of(run) == "passive")
        if not len(run):
            return page
        settings = run.manifest.policy_settings
        imposed = bool(settings.keys() & set(sate.IMPOSING))
        page.sent = BLIND if self.blind else _sent_text(run.manifest, page.one_turn)
        page.picture_size = tuple(run.manifest.env_settings["image_size"])
        if self.album is not None and not self.blind:
            options = {"skip_missing": bool(run.manifest.data.skipped)} | ({"stretch": True} if self._stretched else {})
            data, page.remark = reopen(run, self.data, options, "pictures")
        if data and not (self._stretched or run.manifest.data.generated):
            page.sent += " Any black bars round a picture are left out here."
        intervals, tops = metrics["intervals"], {"avg_steps": run.manifest.env_settings["max_turns"]}
        page.headline = headline(metrics)
        searched = not (imposed or self.blind)  # otherwise it had no say in when to stop, or nothing to find
        search = [column for column in SEARCH_FIGURES if searched and column[1] in metrics]
        page.further = [Measure(label, metrics[key], intervals[key], spec) for label, key, spec in search]
        for task in in_task_order(metrics["per_task"]):
            values, spans = metrics["per_task"][task], intervals["per_task"][task]
            bars = [
                Measure(label, values[key], spans[key], spec, tops.get(key, 1))
                for label, _, key, spec in SATE_FIGURES
                if key in values
            ]
            page.chart.append(Bars(task, values["num_samples"], bars))
        if not page.one_turn:
            page.sections.append(_exploring(sate.exploration(run)))
        scored, met = sate.outcomes(run), met_before(run)
        for episode, facts, actions in sate.finished_episodes(run):
            shown = _episode(episode, facts, actions, scored[episode.index], page.one_turn, imposed)
            shown |= self._sent(facts.views, page.one_turn) | {"met": met.get(episode.index)}
            shown["pictures"] = data and self._pictures(data, episode.index, shown["views"][shown["unsent"] :])
            page.episodes.append(shown | ({"early": None, "fewest": None} if self.blind else {}))
        return page

    @property
    def _stretched(self) -> bool:
        return bool(self.run.manifest.env_settings.get("stretch"))

    def _sent(self, views: Sequence[int], passive: bool) -> dict[str, Any]:
        """The views of an episode's cards, and how many of the first were never sent."""
        settings = self.run.manifest.policy_settings
        views = views[: settings.get("fixed_views")] if passive else views
        asked_once = "fixed_views" in settings and not passive
        unsent = max(0, len(views) - (settings.get("keep_views") or len(views))) if asked_once else 0
        return {"views": views, "unsent": len(views) if self.blind else unsent}

    def _pictures(self, data: EpisodeSet, index: int, views: Sequence[int]) -> list[int]:
        """The number in the page of each view that was sent."""
        assert self.album is not None
        benchmark, own = data.locate(index)
        source, size = benchmark.env.source, tuple(self.run.manifest.env_settings["image_size"])
        question = source.question(own)
        load = partial(_load, source, question, size, self._stretched)
        return [self.album.add((id(source), source.view_key(question, view)), partial(load, view)) for view in views]


def headline(metrics: dict[str, Any]) -> list[Measure]:
    """The benchmark's own figures."""
    present = (column for column in SATE_FIGURES if column.key in metrics)
    return [Measure(label, metrics[key], metrics["intervals"][key], spec) for label, key, _, spec in present]


def _exploring(figures: dict[str, Any]) -> Chart:
    confident = any(row["confidence"] is not None for row in figures["by_steps"])
    rows = []
    for row in figures["by_steps"]:
        bars = [
            Measure("Accuracy", row["accuracy"], row["interval"], "%"),  # a phone shows only the first
            Measure("Episodes", row["episodes"] / figures["episodes"], None, "%"),
            *[Measure("Confidence", row["confidence"], None, "%")] * confident,
        ]
        rows.append(Bars(str(row["steps"]), row["episodes"], bars))
    known = [column for column in EXPLORATION_FIGURES if figures[column[1]] is not None]
    facts = [Measure(label, figures[key], None, spec) for label, key, spec in known]
    return Chart("How it explored", "Steps", rows, facts, BY_STEPS_NOTE)


def _sent_text(manifest: Manifest, passive: bool) -> str:
    """How the run's settings changed what its policy was sent."""
    settings, notes = manifest.policy_settings, []
    if "fixed_views" in settings and passive:
        notes.append(f"fixed_views={settings['fixed_views']}: only these of the question's views were sent.")
    elif "fixed_views" in settings:
        notes.append("The moves were imposed, and the policy was asked only on the last turn.")
    elif settings.keys() & set(sate.IMPOSING) and not passive:
        notes.append("The moves were imposed, and all the views were sent together, on the last turn.")
    if settings.get("keep_views") and not (passive or settings.keys() & {"all_views", "views_of"}):
        notes.append(f"keep_views={settings['keep_views']}: each request held no more pictures than that, the latest.")
    if settings.get("as_video") == "frames":
        notes.append("The back end takes no video, so they were sent as pictures, and called a video's frames.")
    elif settings.get("as_video"):
        notes.append("They were sent as a video.")
    if "wraps" in settings:
        notes.append(f"These views went to {manifest.policy}, which chose what to send to {settings['wraps']}.")
    if "wrappers" in manifest.env_settings:
        notes.append("These are the environment's own views, which its wrappers may have changed.")
    return " ".join(notes)


def _episode(
    episode: EpisodeRecord,
    facts: sate.LoggedQuestion,
    actions: list[AnyAction],
    outcome: Outcome,
    passive: bool,
    imposed: bool,
) -> dict[str, Any]:
    last = actions[-1]
    turns = [{"action": action.letter, **said(turn)} for action, turn in zip(actions, episode.turns, strict=True)]
    if last.is_move:
        ending = "moved" if passive else "late"
    elif last.letter:
        ending = "right" if outcome.correct else "wrong"
    else:  # imposed views turn a move that is asked for into a forfeit
        ending = "moved" if imposed and turns[-1].pop("forced", False) else "forfeit"
    search = None if imposed else outcome.search
    return {
        "index": str(episode.index),
        "group": facts.task,
        "title": facts.question,
        "outcome": ending,
        "mark": last.letter,
        "scene": f"{facts.dataset} {facts.scene}",
        "options": facts.options,
        "answer": facts.answer,
        "reward": round(episode.reward, 3),
        "ring": facts.num_views,
        "evidence": facts.sufficient,
        "early": search and search.stopped_early,
        "fewest": outcome.search and outcome.search.fewest_steps,
        "turns": turns,
    }


def _load(source: QuestionSource, question: Question, size: Size, stretched: bool, view: int, width: int) -> Pixels:
    size = scaled(size, width)
    if hasattr(source, "picture_path") and not stretched:
        return trimmed(fit(load_reduced(source.picture_path(question, view), size), size))
    return trimmed(source.load_view(question, view, size))
