"""Score a file of answers to SVAG queries against a file of ground truth."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from sate_gym.core.errors import DataError, SettingError, quoted
from sate_gym.svag.data.annotations import read_annotation_files
from sate_gym.svag.data.convert import is_converted
from sate_gym.svag.data.faults import warn_about
from sate_gym.svag.data.mot import read_mot
from sate_gym.svag.data.predictions import join_outputs
from sate_gym.svag.data.published import file_kind
from sate_gym.svag.data.query_files import read_submission
from sate_gym.svag.figures import BOX_FREE, PROTOCOLS, REPORTS, QueryScore
from sate_gym.svag.records import Query, Track, slug
from sate_gym.svag.statistics import Grouping, groupings

Answers = list[tuple[Track, ...]]


def score_files(
    ground_truth: Path | str | Sequence[Path | str],
    submission: Path | str,
    protocol: str | None = None,
    per_query: bool = False,
    *,
    by: str | Grouping | Iterable[str | Grouping] = (),
    video_info: Sequence[Path | str] = (),
    sampled_frames: int | None = None,
) -> dict[str, Any]:
    """Score a submission, as `sate-gym score --ground-truth FILE --submission FILE --json` does.

    Args:
        ground_truth: A file that `read_annotations` takes, or several. Or MOTChallenge text, if the submission is too.
        submission: The leaderboard's zip or its JSON, or JSON Lines of windows for each query or for each object.
        protocol: `official`, `strict` or `box-free`. By default the first two, or the last where either file has
            windows but no boxes.
        per_query: Also list each query's figures, under "per_query".
        by: Also give the figures of groups of queries, under "by": `verb`, `referents`, `video`, or a function that
            names a query's group or groups from its `text`, `video_name` and `referents`. Several may be listed.
        video_info: The authors' lists of videos, which give the lengths that their annotations lack.
        sampled_frames: For lines of windows whose numbers count evenly spaced frames: how many the model saw.
            0 says that they count the video's own frames, where that is in doubt.

    Returns:
        Percentages. The top level is the report of the protocol that its "protocol" names, with "overall" and
        "datasets". Without a protocol, that is `official`, with `strict` under "strict". If only some datasets have
        true boxes, the others' report is under "without_boxes". "partial_reasons" is there if queries are
        unanswered, or left out because `sate-gym data svag` found no boxes for them.

    Raises:
        DataError: If a file has faults, or the two do not fit.
    """
    if protocol is not None and (protocol := protocol.lower().replace("_", "-")) not in REPORTS:
        raise SettingError(f"The protocol must be 'official' or 'strict', or else 'box-free', not {quoted(protocol)}.")
    chosen, submission = groupings(by), Path(submission)
    paths = [Path(ground_truth)] if isinstance(ground_truth, str | os.PathLike) else list(map(Path, ground_truth))
    queries, answers, missing = _read_pair(paths, submission, list(map(Path, video_info)), sampled_frames)
    origin = ", ".join(map(str, paths))
    if not any(query.has_boxes or query.has_windows for query in queries):
        raise DataError(
            f"{origin}: has no true boxes or windows, so nothing can be scored. "
            "For a query-only split, use `sate-gym submit` and let the leaderboard score it."
        )
    with_boxes = {query.dataset for query in queries if query.has_boxes}
    if protocol == BOX_FREE or (protocol is None and file_kind(submission) == "predicted lines"):
        with_boxes = set()
    elif protocol and not with_boxes:
        warn_about(origin, f"`{protocol}` needs true boxes, so the figures are box-free", ["it has windows alone"])
    windows_alone = {query.dataset for query in queries if query.has_windows or not with_boxes} - with_boxes
    ours = any(map(is_converted, paths))  # any other file is taken at its word, as the leaderboard takes it
    unboxed = [ours and query.dataset in with_boxes and query.has_windows and not query.has_boxes for query in queries]
    reasons = {"count as unanswered": missing, "are left out, as their true boxes are not known": sum(unboxed)}
    partial = [f"{count:,} of the {len(queries):,} queries {reason}" for reason, count in reasons.items() if count]
    marks = {"partial_reasons": partial} if partial else {}

    def reports(names: Sequence[str], box_free: bool) -> list[dict[str, Any]]:
        pairs = (pair for pair, out in zip(zip(queries, answers, strict=True), unboxed, strict=True) if not out)
        scores = [QueryScore.of(q, answer, names) for q, answer in pairs if (q.dataset in windows_alone) == box_free]
        return [REPORTS[name](scores, per_query, chosen) for name in names]

    if not with_boxes:
        return reports([BOX_FREE], box_free=True)[0] | marks
    report, *others = reports([protocol] if protocol else PROTOCOLS, box_free=False)
    if report["protocol"] == "official":
        unmatched = [name for name, counts in report["counts"].items() if counts["left_out"] == counts["queries"]]
        warn_about(submission, "where no track matches, temporal figures are 0; the leaderboard would crash", unmatched)
    if others:
        report["strict"] = others[0]
    if windows_alone:
        report["without_boxes"] = reports([BOX_FREE], box_free=True)[0]
    return report | marks


def _read_pair(
    ground_truth: Sequence[Path], submission: Path, video_info: Sequence[Path], sampled_frames: int | None
) -> tuple[list[Query], Answers, int]:
    """The queries, the answer to each, and how many of them the submission lacks."""
    as_lines = file_kind(submission) == "predicted lines"
    if sampled_frames is not None and not as_lines:
        raise SettingError(f"--sampled-frames is for lines with pred_relevant_windows, which {submission} is not.")
    as_text = [path.suffix.lower() in (".txt", ".csv") and not file_kind(path) for path in (*ground_truth, submission)]
    if as_text == [True, True]:
        truth, name = read_mot(ground_truth[0], truth=True), ground_truth[0].name
        length = max((int(track.frames[-1]) for track in truth), default=1)
        query = Query(
            index=0, dataset="MOT", query_id=1, text="", video_id=1, video_name=name, video_length=length, tracks=truth
        )
        return [query], [read_mot(submission)], 0
    if any(as_text):
        raise DataError(
            f"{ground_truth[0]} and {submission}: give both as SVAG JSON or zip, or both as MOTChallenge text (.txt). "
            "`sate-gym submit --tracks` turns a tracker's text files into a submission."
        )
    queries = read_annotation_files(ground_truth, video_info)
    if as_lines:
        answers = [answer.tracks for answer in join_outputs(queries, (), [submission], None, sampled_frames)]
        return queries, answers, answers.count(())
    return queries, *_find_answers(queries, read_submission(submission), submission)


def _find_answers(queries: Sequence[Query], submission: Sequence[Query], origin: object) -> tuple[Answers, int]:
    """The predicted tracks for each of `queries`, and how many get none because the submission lacks them.

    Like the leaderboard, this goes by video and text. Ids settle repeats, and stand in where the text differs.
    """
    by_text, by_id = defaultdict(list), defaultdict(list)
    for place, query in enumerate(queries):
        by_text[query.video_name, slug(query.text)].append(place)
        by_id[query.query_id].append(place)
    datasets = {query.dataset.lower() for query in queries}

    def fitting(answer: Query, places: list[int]) -> list[int]:
        dataset = answer.dataset.lower()
        return [place for place in places if dataset not in datasets or queries[place].dataset.lower() == dataset]

    answers: dict[int, tuple[Track, ...]] = {}
    problems, unknown, reworded, renumbered = [], [], [], []
    for answer in submission:
        same_text = fitting(answer, by_text[answer.video_name, slug(answer.text)])
        same_id = fitting(answer, by_id[answer.query_id])
        same_id = [place for place in same_id if answer.video_name in ("", queries[place].video_name)]
        places = [place for place in same_text if place in same_id] or same_text or same_id
        if not places:
            unknown.append(answer.label)
            continue
        query = queries[places[0]]
        if len(places) > 1:
            problems.append(f"{answer.label}: fits {len(places)} queries. Give its dataset, query_id and video_name.")
        elif places[0] in answers:
            problems.append(f"{answer.label}: answers {query.label} a second time. Give each query once.")
        else:
            problems += _length_problems(answer, query)
        answers[places[0]] = answer.tracks
        if not same_text:
            reworded.append(answer.label)
        elif answer.query_id != query.query_id:
            renumbered.append(answer.label)
    if problems:
        raise DataError(f"{origin}: does not fit the queries:", problems)
    if submission and not answers:
        raise DataError(f"{origin}: has no query in common with the ground truth. Check that both are of one split.")
    missing = [query.label for place, query in enumerate(queries) if place not in answers]
    warn_about(origin, "missing queries count as unanswered; the leaderboard would crash on them", missing)
    warn_about(origin, "queries that the ground truth lacks are passed over", unknown)
    warn_about(origin, "queries were found by id, but the leaderboard needs their text and video unchanged", reworded)
    warn_about(origin, "queries were found by their text, but have another query_id in the ground truth", renumbered)
    return [answers.get(place, ()) for place in range(len(queries))], len(missing)


def _length_problems(answer: Query, query: Query) -> list[str]:
    if not query.video_length:
        return []
    cure = f"but the video has {query.video_length:,} frames. Give one entry per frame of the original video."
    if answer.video_length not in (0, query.video_length) and answer.has_boxes:
        return [f"{answer.label}: has the wrong length: its video_length is {answer.video_length:,}, {cure}"]
    return [
        f"{answer.label}, track {track.track_id}: has a box in frame {track.frames[-1]:,}, {cure}"
        for track in answer.tracks
        if len(track.frames) and track.frames[-1] > query.video_length
    ]
