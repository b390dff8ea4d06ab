"""An SVAG run's figures, and its episodes with their true and predicted boxes and windows."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sate_gym.core.images import Pixels, Size
from sate_gym.metrics.temporal import MAX_RANK, ranked
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.report import Bars, Content, Ending, Measure, Report
from sate_gym.runs.report.content import said, scaled
from sate_gym.runs.report.default import reopen
from sate_gym.svag.actions import evenly_spaced
from sate_gym.svag.data.source import QuerySource
from sate_gym.svag.figures import HEADLINE
from sate_gym.svag.records import Query, Track, unbroken_runs
from sate_gym.svag.results import answers, finished_episodes, run_figures

FRAME_BUDGET = 2000
"""Shared among the episodes, each of which gets from `_FEWEST_FRAMES` to `_MOST_FRAMES`."""
_FEWEST_FRAMES, _MOST_FRAMES = 2, 8
_SPARE_FRAMES = 4
"""How many more an episode may have, for tracks that would otherwise be in none."""
_ENDINGS = {
    "good": Ending("m-HIoU 50 or more", "good"),
    "weak": Ending("m-HIoU under 50", "warn"),
    "missed": Ending("m-HIoU 0", "bad"),
    "unscored": Ending("Unscored"),
}


class SvagReport(Report):
    """True tracks come from the data, as the log has none. Without pictures, boxes are drawn on empty frames."""

    script = Path(__file__).with_name("report.js")
    takes_videos = True

    def score(self) -> dict[str, Any]:
        return run_figures(self.run)

    def content(self) -> Content:
        run, page = self.run, _figures(self.metrics)
        options = {"videos": self.videos, "skip_missing": bool(run.manifest.data.skipped)}
        data, page.remark = reopen(run, self.data, options, "pictures or true boxes", "--data and --videos")
        count = min(_MOST_FRAMES, max(_FEWEST_FRAMES, FRAME_BUDGET // max(1, len(run))))
        taken: dict[Hashable, set[int]] = defaultdict(set)
        for (episode, facts, score), answer in zip(finished_episodes(run), answers(run), strict=True):
            marks = score.strict
            turns = zip(facts.spans, episode.turns, strict=False)
            page.episodes.append(
                {
                    "index": str(episode.index),
                    "group": facts.dataset,
                    "title": facts.query,
                    "outcome": _ending(marks["m-HIoU"]) if marks else "unscored",
                    "sign": f"{100 * marks['m-HIoU']:.0f}" if marks else "–",
                    "scene": f"{facts.video_name}, query {facts.query_id}",
                    "scores": marks and {name: round(100 * marks[name], 1) for name in (*HEADLINE, "DetA", "AssA")},
                    "length": facts.video_length,
                    **self._frames(data, answer, count, taken[facts.dataset, facts.video_name]),
                    "turns": [{"span": span, "look": turn.action.get("look"), **said(turn)} for span, turn in turns],
                }
            )
        return page

    def _frames(self, data: EpisodeSet | None, answer: Query, count: int, taken: set[int]) -> dict[str, Any]:
        """The frames that stand for an episode, with their pictures and boxes."""
        size, pictures, true = _extent(answer.tracks), None, None
        if data is None:
            frames = _choose_frames((), answer, count, taken)
        else:
            benchmark, index = data.locate(answer.index)
            source = benchmark.env.source
            query = source.query(index)
            frames = _choose_frames(query.tracks, answer, count, taken)
            true = [_track(track, frames, len(track.windows)) for track in query.tracks]
            with closing(source.open_video(query)) as video:
                size, key = video.size, video.key
            if self.album is not None:
                pictures = [self.album.add((key, frame), partial(_load, source, query, frame)) for frame in frames]
        predicted = [_track(track, frames, MAX_RANK) for track in answer.tracks]
        return {"size": size, "frames": frames, "pictures": pictures, "true": true, "predicted": predicted}


def _figures(metrics: dict[str, Any]) -> Content:
    page = Content("Dataset", "videos", _ENDINGS)
    if strict := metrics["strict"]:
        intervals = strict["intervals"]
        page.headline = _measures("Strict ", strict["overall"], intervals["overall"])
        page.further = _measures("Official ", metrics["overall"], {}, ".3f")
        page.further.append(Measure("Reward", metrics["avg_reward"], None, ".3f"))
        page.chart = [
            Bars(name, strict["counts"][name]["queries"], _measures("Strict ", figures, intervals["datasets"][name]))
            for name, figures in strict["datasets"].items()
        ]
    if metrics["total_samples"]:
        page.headline.append(Measure("Steps", metrics["avg_steps"], None, ".2f"))
    return page


def _ending(quality: float) -> str:
    return "good" if quality >= 0.5 else "weak" if quality else "missed"


def _measures(prefix: str, figures: dict[str, float], intervals: dict[str, Any], spec: str = ".1f") -> list[Measure]:
    return [Measure(prefix + name, figures[name], intervals.get(name), spec, 100) for name in HEADLINE]


def _choose_frames(truth: Sequence[Track], answer: Query, count: int, taken: set[int]) -> list[int]:
    """Frames spread over the true and the predicted boxes, and then more for the tracks that those miss.

    Frames that the page has already come first.
    """
    true = _boxed_frames(truth)
    stray = np.setdiff1d(_boxed_frames(answer.tracks), true)
    for_stray = min(count // 2, round(count * len(stray) / (len(stray) + len(true)))) if len(true) else count
    chosen = set()
    for frames, share in ((true, count - for_stray), (stray, for_stray)):
        for part in np.array_split(frames, min(share, len(frames))) if share and len(frames) else ():
            chosen.add(_middle(part, taken))
    for tracks in (answer.tracks, truth):
        while len(chosen) < count + _SPARE_FRAMES:
            missed = [t.frames for t in tracks if len(t.frames) and not np.isin(list(chosen), t.frames).any()]
            if not missed:
                break
            frames, tracks_in = np.unique(np.concatenate(missed), return_counts=True)
            chosen.add(_middle(frames[tracks_in == tracks_in.max()], taken))
    chosen = chosen or set(evenly_spaced(1, answer.video_length, _FEWEST_FRAMES).tolist())
    taken |= chosen
    return sorted(chosen)


def _middle(frames: NDArray[np.int64], taken: set[int]) -> int:
    options: list[int] = sorted(taken.intersection(frames.tolist())) or frames.tolist()
    return options[len(options) // 2]


def _boxed_frames(tracks: Sequence[Track]) -> NDArray[np.int64]:
    return np.unique(np.concatenate([np.empty(0, np.int64), *(track.frames for track in tracks)]))


def _track(track: Track, frames: Sequence[int], most_windows: int) -> dict[str, Any]:
    """Windows are on the axis where frame f lasts from f − 1 to f, and so are the stretches that have boxes."""
    boxes = (track.box_at(frame) for frame in frames)
    windows = ranked(track.windows)[:most_windows]
    return {
        "id": track.track_id,
        "boxes": [None if box is None else box.round(1).tolist() for box in boxes],
        "windows": windows.round(3).tolist(),
        "best": int((windows[:, 2] == windows[:1, 2]).sum()),  # how many tie for the best score
        "boxed": [(int(track.frames[run][0]) - 1, int(track.frames[run][-1])) for run in unbroken_runs(track.frames)],
    }


def _extent(tracks: Sequence[Track]) -> Size:
    """A 16:9 frame that holds all the boxes, for a video that can no longer be asked for its size."""
    corners = np.concatenate([[[16.0, 9.0]], *(track.boxes[:, :2] + track.boxes[:, 2:] for track in tracks)])
    unit = int(np.ceil((corners.max(axis=0) / (16, 9)).max()))
    return 16 * unit, 9 * unit


def _load(source: QuerySource, query: Query, frame: int, width: int) -> Pixels:
    with closing(source.open_video(query)) as video:
        return video.frame(frame, scaled(video.size, width))
