"""`track:SPEC` and `track:all`: a tracker proposes objects, and a chat model says which do the action, and when."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import msgspec
import numpy as np

from sate_agents.chat import ChatModel, Message, Picture, Request, rough_tokens
from sate_agents.config import Config
from sate_agents.models.sampling import Sampled
from sate_agents.models.settings import Decoding, Sampling
from sate_agents.policy import Episode, EpisodeFailure, Policy
from sate_agents.settings import Blindness, Concurrency, PromptChoice
from sate_agents.svag import judging, pictures, repairs
from sate_agents.svag.candidates import Candidates, candidates_for, open_video
from sate_agents.svag.claims import Claim
from sate_agents.svag.inquiry import Inquiry
from sate_agents.svag.judging import Call
from sate_agents.svag.prompts import Wording
from sate_agents.svag.selection import select, with_windows
from sate_agents.svag.settings import JudgingSettings, SelectionSettings, Timing
from sate_gym.core.cache import ImageCache
from sate_gym.core.errors import SettingError
from sate_gym.core.images import LANCZOS, fitted_box
from sate_gym.core.video import Video
from sate_gym.runs.records import Decision, Usage
from sate_gym.svag.actions import answer
from sate_gym.svag.records import Track

FRAME_BYTES = 256 * 2**20
VERDICT_TOKENS = 40
"""About what a reply takes for one candidate."""


class AllTracksPolicy(Policy):
    """Answers with every candidate for as long as it is seen: the floor that selection has to beat."""

    def __init__(self, config: Config | None = None) -> None:
        self._candidates = candidates_for(config or Config())
        self.access, self.settings = self._candidates.access, self._candidates.settings

    def act(self, episode: Episode) -> Decision:
        tracks = self._candidates.of(episode)
        name = self._candidates.keep(tracks, episode.stop)
        details = {"candidates": len(tracks), "candidates_name": name, "selected": len(tracks)}
        return Decision(answer(tracks), details=details)


class SelectingPolicy(Policy):
    """Scores candidates' windows, and keeps those that score highly enough.

    The scores are logged, so that `sate-gym tune` can select again.
    """

    def __init__(self, config: Config, candidates: Candidates | None = None) -> None:
        self.candidates = candidates or candidates_for(config)
        self._selection = config.group(SelectionSettings)
        self.access = self.candidates.access
        self.settings = {**self.candidates.settings, **msgspec.structs.asdict(self._selection)}

    def act_many(self, episodes: Sequence[Episode]) -> list[Decision | EpisodeFailure]:
        results: list[Decision | EpisodeFailure] = []
        for episode in episodes:
            try:
                results.append(self.act(episode))
            except EpisodeFailure as failure:
                results.append(failure)
        return results

    def decision(
        self,
        episode: Episode,
        candidates: Sequence[Track],
        windows: Mapping[int, list[list[float]]],
        details: Mapping[str, Any],
        usage: Usage,
    ) -> Decision:
        """The answer, from rows of first frame, last frame and score by track id."""
        threshold, nms = self._selection.referring_threshold, self._selection.temporal_nms
        selected = select(with_windows(candidates, windows), threshold, nms)
        return Decision(
            answer(selected),
            status=next((call["status"] for call in details.get("calls", ()) if call["status"] != "ok"), "ok"),
            usage=usage,
            details={
                "candidates": len(candidates),
                "candidates_name": self.candidates.keep(candidates, episode.stop),
                "selected": len(selected),
                **details,
                "scores": [{"track": track_id, "windows": rows} for track_id, rows in windows.items()],
            },
        )


class Judge:
    """A chat model as the `track:` policies ask it. All of an episode's calls make one turn."""

    def __init__(self, model: ChatModel, config: Config, name: str, template: str) -> None:
        self.name, self.choosing = name or type(model).__qualname__, config.group(Decoding).decoding == "choose"
        self.max_tokens = config.group(Sampling).max_tokens
        groups = config.group(PromptChoice), config.group(Timing), config.group(Blindness)
        self.wording = Wording(template, *groups, [{"choose": self.choosing, "numbers": [1]}])
        if self.choosing and self.wording.style == "think":
            raise SettingError("decoding=choose leaves no room for the reasoning that the think prompt asks for.")
        self.model = Sampled(model, config)
        self.letters = "".join(judging.YES_OR_NO) if self.choosing else ""
        self.concurrency = 1 if model.batched else model.concurrency  # a local model's batches are an episode's calls
        self._batch = (config.group(Concurrency).concurrency or model.concurrency) if model.batched else 1
        self.settings = {
            **self.model.settings,
            **self.wording.settings,
            "decoding": "choose" if self.choosing else "generate",
        }

    def inquiry(self, episode: Episode, policy: SelectingPolicy) -> Inquiry:
        about = {key: episode.info[key] for key in ("index", "dataset", "video_name")}
        key = {**about, "seed": episode.seed, "model": self.name, "settings": dict(policy.settings)}
        return Inquiry(self.model, self._batch, policy.candidates.store.folder, key, episode.stop)

    def reply_tokens(self, marks: int) -> tuple[int, int]:
        """Roughly the least and the most for a call about so many candidates."""
        usual = 1 if self.choosing else VERDICT_TOKENS * marks
        longest = 1 if self.choosing else self.max_tokens or 4 * usual
        return min(usual, longest), longest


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
        with judge.inquiry(episode, self) as inquiry, closing(open_video(episode)) as video:
            replies = inquiry.ask(self.request(episode, video, call, number) for number, call in enumerate(calls))
        windows: defaultdict[int, list[list[float]]] = defaultdict(list)
        claims: list[Claim] = []
        logged = []
        for call, reply in zip(calls, replies, strict=True):
            timeline, query = judge.wording.timeline(episode, call.frames.tolist()), episode.observation["query"]
            reading = judging.read_verdicts(reply, timeline, judge.choosing, query)
            for track_id, rows in (judging.scored_windows(call, reading) if reading else {}).items():
                windows[track_id] += rows
            claims += reading.claims if reading else ()
            logged.append(judging.logged(call, reply, readable=reading is not None))
        asked = {track.track_id for call in calls for track in call.marks.values()}
        details: dict[str, Any] = {"unasked": len(candidates) - len(asked), "calls": logged}
        if windows and not judge.choosing:
            details["failures"] = repairs.failures_of(claims, int(episode.observation["video_length"]))
        return self.decision(episode, candidates, windows, details, inquiry.usage)

    def plan(self, episode: Episode, candidates: Sequence[Track]) -> list[Call]:
        return judging.plan_calls(candidates, self._judging, len(episode.observation["frames"]))

    def request(self, episode: Episode, video: Video, call: Call, number: int) -> Request:
        """What the model is asked in an episode's call of this number."""
        size, zoom = fitted_box(*pictures.sizes(episode))[2:], self._judging.zoom
        region: pictures.Region = (0, 0, *video.size)
        if zoom:
            region = pictures.region_around(list(call.marks.values()), call.frames.tolist(), video.size, size)
        source_size, frames = video.size if zoom else size, {}
        for frame in call.frames.tolist():
            pixels = self._frames.get((video.key, frame, source_size), partial(video.frame, frame, source_size))
            image = pictures.without_bars(pixels, video.size)
            image = image.resize(size, LANCZOS, region) if zoom else image
            frames[frame] = pictures.marked(image, size, region, frame, call.marks)
        seed = int(np.random.default_rng([episode.seed, episode.info["index"], number]).integers(2**31))
        return Request(self._messages(episode, list(call.marks), frames), self.judge.letters, seed, stop=episode.stop)

    def expected_usage(self, episode: Episode) -> tuple[Usage, Usage]:
        """The very calls, if the tracks are known. No tracker is run, so otherwise from one call to the bound."""
        picture = Picture(
            np.asarray(pictures.without_bars(episode.observation["frames"][0], pictures.sizes(episode)[0]))
        )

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
        variables, wording = {"choose": self.judge.choosing, "numbers": numbers}, self.judge.wording
        return [*wording.system(episode, variables, list(frames)), wording.user(episode, variables, frames)]
