"""What the log of an SVAG run keeps of each episode, and the figures and answers that are read back from it."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import msgspec
import numpy as np

from sate_gym.core.errors import printable
from sate_gym.metrics import official
from sate_gym.metrics.hota import ALPHAS, HotaCounts
from sate_gym.metrics.strict import STRICT_FIGURES, score_without_boxes
from sate_gym.metrics.temporal import TEMPORAL_FIGURES
from sate_gym.runs.records import EpisodeRecord
from sate_gym.runs.run import Run
from sate_gym.svag import actions
from sate_gym.svag.figures import QueryScore, box_free_report, official_report, reports_text, strict_report
from sate_gym.svag.records import Query
from sate_gym.svag.statistics import Groupings
from sate_gym.svag.submission import leaderboard_form

STRICT_RULE = {"strict_rule": 2}
"""Stands among a run's `env_settings`. Runs without it left unpaired predicted tracks out of the temporal means."""
EARLIER_RULE = (
    "The strict figures are by the earlier rule, under which extra tracks cost nothing in mIoU. "
    "`sate-gym rescore` gives those of the current one."
)
WINDOW_MODES = ("window", "instances", "given")
"""The values of a policy's `mode` in which it finds no boxes itself, and is judged by the box-free figures."""


class AnswerScores(msgspec.Struct, frozen=True, kw_only=True):
    """An answer's marks, from 0 to 1. They let a run be scored without ground truth, which may not be passed on."""

    strict: dict[str, float] | None
    box_free: dict[str, float] | None
    true_boxes: int
    predicted_boxes: int
    hota_sums: list[list[float]]
    official_temporal: list[float] | None


class LoggedQuery(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The `outcome` of a logged SVAG episode. The answer itself is the last turn's action."""

    dataset: str
    query_id: int
    query: str
    video_id: int
    video_name: str
    video_length: int
    spans: list[tuple[int, int]]
    """What each turn showed."""
    scored: bool
    marks: AnswerScores | None = None
    """None where the dataset has no true boxes."""
    window_marks: dict[str, float] | None = None
    """The box-free figures, where the dataset has true windows but no true boxes."""
    referents: int | None = None
    """How many true tracks the query has, if that is known."""
    truth: str = ""
    """A digest of the true tracks' ids and windows, which paraphrases share."""


def logged_outcome(query: Query, infos: Sequence[dict[str, Any]], with_boxes: bool) -> dict[str, Any]:
    """A finished episode's `LoggedQuery` as JSON values. `with_boxes` says whether its dataset has true boxes."""
    last, marks, window_marks = infos[-1], None, None
    if with_boxes:
        submitted = official.score_query(query.tracks, leaderboard_form(last["tracks"]))
        marks = AnswerScores(
            strict=last.get("scores"),
            box_free=score_without_boxes(query.tracks, last["tracks"]) if last["scored"] else None,
            true_boxes=submitted.counts.true_boxes,
            predicted_boxes=submitted.counts.predicted_boxes,
            hota_sums=submitted.counts.sums.tolist(),
            official_temporal=submitted.temporal,
        )
    elif query.has_windows:
        window_marks = score_without_boxes(query.tracks, last["tracks"])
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
        truth=_digest(query) if marks else "",
    )
    return dict(msgspec.to_builtins(facts))


def _digest(query: Query) -> str:
    content = sorted((track.track_id, np.unique(track.windows, axis=0).tolist()) for track in query.tracks)
    return hashlib.sha256(repr(content).encode()).hexdigest()[:8]


def _logged_score(facts: LoggedQuery) -> QueryScore:
    """An episode's score, as far as there was ground truth. Damaged marks raise `ValueError` or `KeyError`."""
    marks, pooled = facts.marks, None
    if facts.scored != bool(marks and marks.strict and marks.box_free):
        raise ValueError("its marks are incomplete")
    if marks:
        counts = HotaCounts(marks.true_boxes, marks.predicted_boxes, np.reshape(marks.hota_sums, (5, len(ALPHAS))))
        temporal = marks.official_temporal and np.reshape(marks.official_temporal, len(TEMPORAL_FIGURES)).tolist()
        pooled = official.OfficialQuery(counts, temporal or None)
    box_free = marks.box_free if marks else facts.window_marks
    return QueryScore(
        facts.dataset,
        facts.query_id,
        facts.video_name,
        facts.query,
        pooled,
        {name: marks.strict[name] for name in STRICT_FIGURES} if marks and marks.strict else None,
        None if box_free is None else {name: box_free[name] for name in TEMPORAL_FIGURES},
        facts.referents,
    )


def finished_episodes(run: Run) -> Iterator[tuple[EpisodeRecord, LoggedQuery, QueryScore]]:
    """Each finished episode, with its facts and its score."""
    for episode in run.episodes():
        try:
            facts = msgspec.convert(episode.outcome, LoggedQuery)
            score = _logged_score(facts)
        except (ValueError, KeyError) as error:
            raise run.damaged(episode, error) from error
        yield episode, facts, score


def answers(run: Run) -> Iterator[Query]:
    """The query of each finished episode, with the tracks that it was answered with."""
    for episode, facts, _ in finished_episodes(run):
        try:
            tracks = actions.answered_tracks(actions.from_json(episode.turns[-1].action), facts.video_length)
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


def run_figures(run: Run, by: Groupings = None) -> dict[str, Any]:
    """The shape of `sate-gym score --json` for the episodes played. Without true boxes, `overall` is None."""
    scores, steps, rewards, details = [], [], [], []
    for episode, facts, score in finished_episodes(run):
        details += [turn.details for turn in episode.turns[-1:]]
        steps.append(len(episode.turns))
        scores.append(score)
        rewards += [episode.reward] if facts.scored else []
    figures: dict[str, Any] = {"overall": None, "datasets": {}, "strict": None}
    if rewards:
        labelled = {(score.dataset, score.video_name) for score in scores if score.strict}
        # Where a query's boxes were never supplied, every right box would count as a false one.
        known = [score for score in scores if score.official and (score.strict or not score.referents)]
        with_boxes = [score for score in known if (score.dataset, score.video_name) in labelled]
        figures = {**official_report(with_boxes, by=by), "strict": strict_report(with_boxes, by=by)}
    if windows_alone := [score for score in scores if score.box_free and not score.official]:
        figures["without_boxes"] = box_free_report(windows_alone, by=by)
    standing = run.standing()
    if 0 < len(rewards) < len(steps):
        reason = f"only {len(rewards):,} of {len(steps):,} queries have true boxes, and are scored"
        standing |= {"partial": True, "partial_reasons": [*standing["partial_reasons"], reason]}
    return {
        "model": run.manifest.policy,
        "total_samples": len(steps),
        "scored": len(rewards),
        "unscored": len(steps) - len(rewards),
        "avg_steps": fmean(steps) if steps else None,
        "avg_reward": fmean(rewards) if rewards else None,
        **figures,
        "windows_only": run.manifest.policy_settings.get("mode") in WINDOW_MODES,
        **{
            name: value
            for name, value in run.manifest.env_settings.items()
            if name in (*STRICT_RULE, "shuffle_queries")
        },
        **_diagnostics(details),
        "inference_time_hours": run.manifest.seconds / 3600,
        **standing,
    }


def run_text(metrics: dict[str, Any]) -> str:
    """What `run_figures` gives, for people."""
    if not metrics["total_samples"]:
        return "No episode has finished."
    played = f"{metrics['total_samples']:,} episodes, of {metrics['avg_steps']:.2f} steps on average"
    notes, windows_only = _diagnostics_text(metrics), metrics.get("windows_only", False)
    notes += ["This is the blind control: each query was asked with another sentence."] * ("shuffle_queries" in metrics)
    if metrics["scored"]:
        notes += [EARLIER_RULE] * ("strict_rule" not in metrics)
        summary = f"{played}; {metrics['unscored']:,} unscored. Mean reward: {metrics['avg_reward']:.3f}"
        if windows_only:
            notes.insert(0, "The model was asked only when, so the box-free figures are the ones to report.")
    elif "without_boxes" in metrics:
        summary = f"{played}. Their ground truth has windows but no boxes, so there is no HOTA and no reward."
    else:
        summary = f"{played}: all unscored, as they have no ground truth. `sate-gym submit` packs the answers."
    return "\n\n".join(filter(None, [reports_text(metrics, box_free=windows_only), "\n".join([summary, *notes])]))


class _Call(msgspec.Struct):
    status: str


class _Notes(msgspec.Struct):
    """The keys of a last turn's `details` that are read here."""

    failures: dict[str, bool] = {}
    candidates: int | None = None
    unasked: int = 0
    selected: int = 0
    calls: list[_Call] = []
    dropped_tracks: int = 0
    ranked: int | None = None
    shortlist_full: bool = False
    undescribed: int = 0


def _diagnostics(details: Iterable[Any]) -> dict[str, Any]:
    """Totals of what the policy noted: the failures in a model's replies, and what became of candidates.

    A failure's rate is over the answers that could be read, and so checked.
    """
    checked, failed, candidates = Counter[str](), Counter[str](), Counter[str]()
    dropped = 0
    for detail in details:
        try:
            notes = msgspec.convert(detail, _Notes)
        except msgspec.ValidationError:
            continue  # a user's policy may mean something else by these keys
        checked.update(notes.failures.keys())
        failed.update(name for name, happened in notes.failures.items() if happened)
        dropped += notes.dropped_tracks
        if notes.ranked is not None:
            candidates.update(ranked=notes.ranked, full_shortlists=notes.shortlist_full, undescribed=notes.undescribed)
        if notes.candidates is not None:
            candidates.update(total=notes.candidates, unasked=notes.unasked, selected=notes.selected)
            candidates.update(calls=len(notes.calls), faulty_replies=sum(call.status != "ok" for call in notes.calls))
    failures = {
        name: {"answers": answers, "count": failed[name], "rate": failed[name] / answers}
        for name, answers in checked.items()
    }
    totals = {"failures": failures, "candidates": dict(candidates) or None}
    return {**totals, "dropped_tracks": dropped} if dropped else totals


def _diagnostics_text(metrics: Mapping[str, Any]) -> list[str]:
    """The same, as lines for people."""
    lines = [
        printable(f"  {name.replace('_', ' ')}: {row['count']:,} of {row['answers']:,} ({row['rate']:.1%})")
        for name, row in metrics.get("failures", {}).items()
    ]
    lines[:0] = ["Failures in the answers that could be read, before repair:"] * bool(lines)
    if dropped := metrics.get("dropped_tracks"):
        lines.append(f"{dropped:,} tracks were dropped from replies that held more than an answer may.")
    if counts := metrics.get("candidates"):
        lines.append("Candidates: {selected:,} of {total:,} selected, over all queries.".format(**counts))
        remarks = {
            "unasked": "{unasked:,} of {total:,} candidates were not judged.",
            "undescribed": "{undescribed:,} of {total:,} candidates had no readable description, and were ranked last.",
            "full_shortlists": "In {full_shortlists:,} queries, the shortlist ended while candidates were still being "
            "confirmed. Raise shortlist to go on.",
            "faulty_replies": "{faulty_replies:,} of {calls:,} replies were unreadable, refused or cut off.",
        }
        lines += [remark.format(**counts) for name, remark in remarks.items() if counts.get(name)]
        if not counts["total"]:
            lines.append("No candidate was found. Check detector_classes and detector_threshold, or your tracks.")
        if counts["calls"] and not counts["selected"]:
            lines.append("No score reached referring_threshold. `sate-gym tune` tries others, with no model calls.")
    return lines
