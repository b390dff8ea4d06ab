"""`track:SPEC` without a ranker: the judge sees each candidate outlined on its frames, within a bound on calls."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from sate_agents.chat import ChatModel, Message, Picture, Request, rough_tokens
from sate_agents.config import Config
from sate_agents.policy import Episode
from sate_agents.svag.prompts import Region, marked, sizes, without_bars
from sate_agents.svag.replies.boxes import failures_of, widened, windows_of
from sate_agents.svag.replies.layouts import Entry, Reading, Window
from sate_agents.svag.selection.judge import Call, Journal, Judge, spread
from sate_agents.svag.selection.policy import SelectingPolicy, Windows
from sate_agents.svag.settings import JudgingSettings
from sate_agents.svag.tracking.candidates import Candidates, open_video
from sate_gym.core.cache import ImageCache
from sate_gym.core.images import LANCZOS, Size, fitted_box
from sate_gym.core.video import Video
from sate_gym.runs.records import Decision, Usage
from sate_gym.svag.records import Track

FRAME_BYTES = 256 * 2**20


class TrackPolicy(SelectingPolicy):
    """Shows a chat model each candidate outlined on its frames, anew for every query."""

    def __init__(
        self, model: ChatModel, config: Config | None = None, name: str = "", candidates: Candidates | None = None
    ) -> None:
        config = config or Config()
        self.model, self.judge = model, Judge(model, config, name, "judging")
        super().__init__(config, candidates)
        self._judging, self._frames = config.group(JudgingSettings), ImageCache(FRAME_BYTES)
        self.batched, self.concurrency = model.batched, self.judge.concurrency
        own = msgspec.structs.asdict(self._judging)
        del own["max_marks" if self.judge.choosing else "max_spans"]
        self.settings = {**self.judge.settings, **self.settings, **own}

    def act(self, episode: Episode) -> Decision:
        candidates, judge = self.candidates.of(episode), self.judge
        calls = self.plan(episode, candidates)
        with Journal(judge, self, episode) as journal, closing(open_video(episode)) as video:
            replies = journal.ask(self.request(episode, video, call, number) for number, call in enumerate(calls))
        windows: defaultdict[int, Windows] = defaultdict(list)
        entries: list[Entry] = []
        logged = []
        for call, reply in zip(calls, replies, strict=True):
            reading, record = judge.read(episode, call, reply)
            logged.append(record)
            if reading is not None:
                entries += reading.entries
                for track_id, rows in _scored_windows(call, reading).items():
                    windows[track_id] += rows
        asked = {track.track_id for call in calls for track in call.marks.values()}
        details: dict[str, Any] = {"unasked": len(candidates) - len(asked), "calls": logged}
        if windows and not judge.choosing:
            details["failures"] = failures_of(entries, int(episode.observation["video_length"]))
        return self.decision(episode, candidates, windows, details, journal.usage)

    def plan(self, episode: Episode, candidates: Sequence[Track]) -> list[Call]:
        """The calls that an episode makes about these candidates."""
        return plan_calls(candidates, self._judging, len(episode.observation["frames"]))

    def request(self, episode: Episode, video: Video, call: Call, number: int) -> Request:
        """What the model is asked in an episode's call of this number."""
        size, zoom = fitted_box(*sizes(episode))[2:], self._judging.zoom
        region: Region = (0, 0, *video.size)
        if zoom:
            region = _region_around(list(call.marks.values()), call.frames.tolist(), video.size, size)
        source_size, frames = video.size if zoom else size, {}
        for frame in call.frames.tolist():
            pixels = self._frames.get((video.key, frame, source_size), partial(video.frame, frame, source_size))
            image = without_bars(pixels, video.size)
            image = image.resize(size, LANCZOS, region) if zoom else image
            frames[frame] = marked(image, size, region, frame, call.marks)
        return self.judge.request(episode, self._messages(episode, list(call.marks), frames), number)

    def expected_usage(self, episode: Episode) -> tuple[Usage, Usage]:
        """The very calls, if the tracks are known. No tracker is run, so otherwise from one call to the bound."""
        picture = Picture(np.asarray(without_bars(episode.observation["frames"][0], sizes(episode)[0])))

        def usage(frames: Sequence[int], marks: int, which: int) -> Usage:
            messages = self._messages(episode, list(range(1, marks + 1)), dict.fromkeys(frames, picture))
            return Usage(rough_tokens(messages), self.judge.reply_tokens(marks)[which], 0, 1)

        if (candidates := self.candidates.known(episode)) is None:
            frames = episode.observation["frame_numbers"].tolist()
            most = usage(frames, self._judging.max_marks, 1)
            return usage(frames, 1, 0), Usage(*(n * self._judging.max_calls for n in msgspec.structs.astuple(most)))
        calls = self.plan(episode, candidates)
        least, most = (sum((usage(c.frames.tolist(), len(c.marks), which) for c in calls), Usage()) for which in (0, 1))
        return least, most

    def _messages(self, episode: Episode, numbers: list[int], frames: dict[int, Picture]) -> list[Message]:
        return self.judge.messages(episode, numbers, list(frames), self.judge.wording.captioned(episode, frames))


def plan_calls(candidates: Sequence[Track], settings: JudgingSettings, num_frames: int) -> list[Call]:
    """At most `max_calls` calls. Candidates share one only if they must, and the least visible are left out.

    A model that chooses a letter cannot say when, so it is asked about up to `max_spans` spans of each candidate.
    """
    choosing = settings.decoding == "choose"
    by_area = sorted(candidates, key=lambda track: -np.sqrt(track.boxes[:, 2:].prod(axis=1)).sum())
    kept = by_area[: settings.max_calls * (1 if choosing else settings.max_marks)]
    kept.sort(key=lambda track: (track.frames[0] + track.frames[-1], track.track_id))  # neighbours in time share frames
    if not kept:
        return []
    if not choosing:
        groups = np.array_split(np.arange(len(kept)), min(len(kept), settings.max_calls))
        return [_call([kept[place] for place in group], num_frames) for group in groups]
    calls = []
    for track, count in zip(kept, _span_counts(kept, settings, num_frames), strict=True):
        pieces = np.array_split(track.frames, count)
        ends = [*(int(piece[0]) - 1 for piece in pieces[1:]), int(track.frames[-1])]
        calls += [
            Call({1: track}, int(piece[0]), last, spread(piece, num_frames))
            for piece, last in zip(pieces, ends, strict=True)
        ]
    return calls


def _call(tracks: Sequence[Track], num_frames: int) -> Call:
    alive = np.unique(np.concatenate([track.frames for track in tracks]))
    frames = spread(alive, num_frames)
    # A brief candidate may fall between the frames. It gets one of its own, rather than be judged unseen.
    missed = [track.frames[len(track.frames) // 2] for track in tracks if not np.isin(frames, track.frames).any()]
    return Call(dict(enumerate(tracks, 1)), int(alive[0]), int(alive[-1]), np.union1d(frames, missed).astype(np.int64))


def _span_counts(tracks: Sequence[Track], settings: JudgingSettings, num_frames: int) -> list[int]:
    """One span each. Every further call goes to the candidate whose spans are longest, while it has unseen frames."""
    lengths = [
        (-len(track.frames) / count, place)
        for place, track in enumerate(tracks)
        for count in range(1, min(settings.max_spans, math.ceil(len(track.frames) / num_frames)))
    ]
    further = Counter(place for _, place in sorted(lengths)[: settings.max_calls - len(tracks)])
    return [1 + further[place] for place in range(len(tracks))]


def _region_around(tracks: Sequence[Track], frames: Sequence[int], video_size: Size, size: Size) -> Region:
    """One region, of the video's shape, that holds the tracks in all these frames, so that their motion still shows."""
    boxes = np.array([box for track in tracks for frame in frames if (box := track.box_at(frame)) is not None])
    low, high, whole = boxes[:, :2].min(axis=0), (boxes[:, :2] + boxes[:, 2:]).max(axis=0), np.array(video_size)
    share = min(1.0, max(1.5 * ((high - low) / whole).max(), size[0] / whole[0] / 2))
    left, top = ((low + high - share * whole) / 2).clip(0, whole - share * whole).tolist()
    return left, top, min(left + share * whole[0], video_size[0]), min(top + share * whole[1], video_size[1])


def _scored_windows(call: Call, reading: Reading) -> dict[int, Windows]:
    """The windows of each track id. A candidate that the reply passes over scores 0."""
    verdicts = {}
    for number, track in call.marks.items():
        first, last = max(call.first, int(track.frames[0])), min(call.last, int(track.frames[-1]))
        shown = np.intersect1d(call.frames, track.frames)
        own = [entry for entry in reading.entries if entry.number == number]
        if not own and len(call.marks) == 1:  # with one outline, a missing or miscopied number can mean no other
            own = list(reading.entries)
        rows: Windows = []
        for entry in own:
            windows = [_reaching(window, shown, first, last) for window in entry.windows]
            found = windows_of(Entry(score=entry.score, windows=windows), first, last)
            if not len(found) and entry.score is not None:  # it said whether, but not usably when
                found = np.array([[first, last, entry.score]])
            found[:, 2] = found[:, 2].clip(max=1 if entry.score is None else entry.score)
            rows += found.tolist()
        verdicts[track.track_id] = rows or [[first, last, 0.0]]
    return verdicts


def _reaching(window: Window, shown: NDArray[np.int64], first: int, last: int) -> Window:
    """An action that is under way in a candidate's first or last frame on show lasts to that end of its life."""
    start, end = widened(window.first, window.last, shown)
    if len(shown) and window.first <= shown[-1] and window.last >= shown[0]:
        start, end = first if window.first <= shown[0] else start, last if window.last >= shown[-1] else end
    return Window(start, end, window.score)
