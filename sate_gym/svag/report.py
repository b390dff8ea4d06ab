"""An SVAG run's figures, and its episodes with their true and predicted boxes and windows."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sate_gym.core.images import Pixels, Size
from sate_gym.metrics.matching import match
from sate_gym.metrics.temporal import MAX_RANK, ranked
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.records import Decision
from sate_gym.runs.report import Bars, Content, Ending, Measure, Report
from sate_gym.runs.report.content import BLIND, said, scaled
from sate_gym.runs.report.default import reopen
from sate_gym.svag.actions import evenly_spaced
from sate_gym.svag.data.source import QuerySource
from sate_gym.svag.figures import HEADLINE
from sate_gym.svag.records import TRACK_IDS, Query, Track, unbroken_runs
from sate_gym.svag.results import answers, finished_episodes, run_figures

FRAME_BUDGET = 2000
"""Shared among the episodes, each of which gets from `_FEWEST_FRAMES` to `_MOST_FRAMES`."""
_FEWEST_FRAMES, _MOST_FRAMES = 2, 8
_SPARE_FRAMES = 4
"""How many more an episode may have for tracks that would otherwise be in none, and as many again for strays."""
_ON_TARGET = 0.5
"""The IoU under which a predicted box has strayed."""
Frames = NDArray[np.int64]
_ENDINGS = {
    "good": Ending("m-HIoU 50 or more", "good"),
    "weak": Ending("m-HIoU under 50", "warn"),
    "missed": Ending("Zero", "bad", part_of="weak"),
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
        options |= {key: kept for key in ("datasets", "video_names") if (kept := run.manifest.env_settings.get(key))}
        data, page.remark = reopen(run, self.data, options, "pictures or true boxes", "--data and --videos")
        page.sent = BLIND if self.blind else _sent_text(run.manifest.env_settings, run.manifest.access)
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
                    "ids": _own_ids(episode.turns[-1], len(answer.tracks)),
                    "blind": self.blind,
                    **self._frames(data, answer, count, taken[facts.dataset, facts.video_name]),
                    "turns": [{"span": span, "look": turn.action.get("look"), **said(turn)} for span, turn in turns],
                }
            )
        return page

    def _frames(self, data: EpisodeSet | None, answer: Query, count: int, taken: set[int]) -> dict[str, Any]:
        """The frames that stand for an episode, with their pictures and boxes."""
        size, pictures, true = _extent(answer.tracks), None, None
        strays: list[list[Frames]] = [[] for _ in answer.tracks]
        if data is None:
            frames = _choose_frames((), answer, [], count, taken)
        else:
            benchmark, index = data.locate(answer.index)
            source = benchmark.env.source
            query = source.query(index)
            strays, worst_first = _strays(query.tracks, answer.tracks)
            frames = _choose_frames(query.tracks, answer, worst_first, count, taken)
            true = [_track(track, frames, len(track.windows)) for track in query.tracks]
            with closing(source.open_video(query)) as video:
                size, key = video.size, video.key
            if self.album is not None:
                pictures = [self.album.add((key, frame), partial(_load, source, query, frame)) for frame in frames]
        predicted = [
            _track(track, frames, MAX_RANK) | {"strays": list(map(_stretch, own))}
            for track, own in zip(answer.tracks, strays, strict=True)
        ]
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


def _sent_text(settings: dict[str, Any], access: str) -> str:
    width, height = settings["image_size"]
    shown = f"Each turn showed the policy {settings['num_frames']} of the frames, within {width}×{height}."
    return shown if access == "observations" else "The policy could open the whole video."


def _own_ids(turn: Decision, count: int) -> list[int | None] | None:
    """What the policy called the tracks of its answer, if the log says."""
    ids = turn.details.get(TRACK_IDS)
    return ids if isinstance(ids, list) and len(ids) == count and "forced" not in turn.details else None


def _strays(truth: Sequence[Track], tracks: Sequence[Track]) -> tuple[list[list[Frames]], list[Frames]]:
    """For each predicted track, the stretches in which it is off the true track that it mostly follows.

    Also the worst frames of each stretch, from the worst stretch down. A track that follows none has no stretches.
    """
    pairs = match(truth, tracks)
    owners, targets = pairs.predicted.tracks[pairs.columns], pairs.true.tracks[pairs.rows]
    strays: list[list[Frames]] = [[] for _ in tracks]
    found = []
    for number in np.unique(owners[pairs.iou >= _ON_TARGET / 2]):
        frames, own = tracks[number].frames, owners == number
        own &= targets == np.bincount(targets[own], pairs.iou[own]).argmax()
        overlaps = np.zeros(len(frames))
        overlaps[frames.searchsorted(pairs.true.frames[pairs.rows[own]])] = pairs.iou[own]
        frames, overlaps = frames[overlaps < _ON_TARGET], overlaps[overlaps < _ON_TARGET]
        for run in unbroken_runs(frames):
            strays[number].append(frames[run])
            least = overlaps[run].min()
            found.append((least, -len(frames[run]), frames[run][overlaps[run] <= least + 0.1]))
    return strays, [worst for *_, worst in sorted(found, key=lambda one: one[:2])]


def _choose_frames(
    truth: Sequence[Track], answer: Query, strays: Sequence[Frames], count: int, taken: set[int]
) -> list[int]:
    """Frames spread over the true and the predicted boxes, and then more for the tracks and strays that those miss.

    Frames that the page has already come first.
    """
    true = _boxed_frames(truth)
    extra = np.setdiff1d(_boxed_frames(answer.tracks), true)
    for_extra = min(count // 2, round(count * len(extra) / (len(extra) + len(true)))) if len(true) else count
    chosen = set()
    for frames, share in ((true, count - for_extra), (extra, for_extra)):
        for part in np.array_split(frames, min(share, len(frames))) if share and len(frames) else ():
            chosen.add(_middle(part, taken))
    for tracks in (answer.tracks, truth):
        while len(chosen) < count + _SPARE_FRAMES:
            missed = [t.frames for t in tracks if len(t.frames) and not np.isin(list(chosen), t.frames).any()]
            if not missed:
                break
            frames, tracks_in = np.unique(np.concatenate(missed), return_counts=True)
            chosen.add(_middle(frames[tracks_in == tracks_in.max()], taken))
    unseen = (frames for frames in strays if chosen.isdisjoint(frames.tolist()))
    for frames in islice(unseen, _SPARE_FRAMES):
        chosen.add(_middle(frames, taken))
    chosen = chosen or set(evenly_spaced(1, answer.video_length, _FEWEST_FRAMES).tolist())
    taken |= chosen
    return sorted(chosen)


def _middle(frames: Frames, taken: set[int]) -> int:
    options: list[int] = sorted(taken.intersection(frames.tolist())) or frames.tolist()
    return options[len(options) // 2]


def _boxed_frames(tracks: Sequence[Track]) -> Frames:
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
        "boxed": [_stretch(track.frames[run]) for run in unbroken_runs(track.frames)],
    }


def _stretch(frames: Frames) -> tuple[int, int]:
    return int(frames[0]) - 1, int(frames[-1])


def _extent(tracks: Sequence[Track]) -> Size:
    """A 16:9 frame that holds all the boxes, for a video that can no longer be asked for its size."""
    corners = np.concatenate([[[16.0, 9.0]], *(track.boxes[:, :2] + track.boxes[:, 2:] for track in tracks)])
    unit = int(np.ceil((corners.max(axis=0) / (16, 9)).max()))
    return 16 * unit, 9 * unit


def _load(source: QuerySource, query: Query, frame: int, width: int) -> Pixels:
    with closing(source.open_video(query)) as video:
        return video.frame(frame, scaled(video.size, width))
