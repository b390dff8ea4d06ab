"""`SVAG-Grounding-v0`."""

import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sate_gym.core import arguments
from sate_gym.core.cache import ImageCache
from sate_gym.core.errors import SettingError
from sate_gym.core.images import Size
from sate_gym.core.spaces import UnicodeText, image_space
from sate_gym.core.video import frame_times
from sate_gym.core.window import Window
from sate_gym.metrics.reward import STEP_PENALTY, penalised
from sate_gym.metrics.strict import score_query
from sate_gym.svag import actions
from sate_gym.svag.actions import GroundingAction
from sate_gym.svag.data.annotations import filter_names
from sate_gym.svag.data.shuffled import ShuffledSource
from sate_gym.svag.data.source import Data, open_source
from sate_gym.svag.drawing import Turn, draw_turn
from sate_gym.svag.records import MAX_VIDEO_LENGTH, Query

IMAGE_SIZE = (448, 252)
NUM_FRAMES = 16
MAX_TURNS = 8
CACHE_MB = 128
MAX_OBSERVATION_BYTES = 2**31

Observation = dict[str, Any]


class GroundingEnv(gym.Env[Observation, GroundingAction]):
    """Read a sentence about a video; look closer at any span of it, or answer with who does it, where and when.

    Frames count from 1, and spans and windows include both ends. Boxes are in pixels of the original video.

    Actions: `look(first, last)` or `answer(tracks)`, from `sate_gym.svag`. Spans and boxes outside the video's frames
    are cut off. What is not an action at all raises `SettingError`, and the episode goes on.

    Observation: `frames` (evenly spaced and letterboxed; at first, of the whole video), `frame_numbers`, `query`,
    `video_length`, `video_size` (width, height) and `turn` (from 1). `info` has `index`, `dataset`, `query_id`,
    `video_name`, `fps` (0 if unknown) and `span`; once the episode is over, also `steps`, the answered `tracks`,
    `scored` and, if so, the strict `scores` from 0 to 1. For a video whose rate varies, `frame_times` has the time of
    every frame, in seconds from the first.

    Reward: `strict m-HIoU × exp(−step_penalty × steps)` at the end, where `steps` counts the turns. Without true
    boxes it is 0, and `scored` is false.

    Ending: an answer, or a look on the last turn, which is an empty answer. Both are `terminated`.

    Args:
        data: `generated:LEVEL/SPLIT`, an annotation file with or without ground truth, or an open source.
        videos: A folder that has the annotation file's videos somewhere under it. By default, the file's own.
        datasets: Keep only the file's queries of these datasets.
        video_names: Keep only its queries about these videos.
        shuffle_queries: The blind control. Each query keeps its true tracks, but has another of its video's sentences.
        num_frames: How many frames each turn shows.
        image_size: Their width and height.
        max_turns: How many turns an episode may take. 1 is the paper's single-shot setting.
        step_penalty: What each turn costs.
        skip_missing: Leave out the queries whose videos are not there.
        cache: Megabytes of decoded frames to keep, or an `ImageCache` to share with other environments.
        render_mode: `rgb_array` or `human`.
    """

    metadata: dict[str, Any] = {"render_modes": list(arguments.RENDER_MODES), "render_fps": 2}  # noqa: RUF012

    def __init__(
        self,
        data: Data = "generated:normal/train",
        *,
        videos: str | os.PathLike[str] | None = None,
        datasets: str | Iterable[str] | None = None,
        video_names: str | Iterable[str] | None = None,
        shuffle_queries: bool = False,
        num_frames: int = NUM_FRAMES,
        image_size: Size = IMAGE_SIZE,
        max_turns: int = MAX_TURNS,
        step_penalty: float = STEP_PENALTY,
        skip_missing: bool = False,
        cache: float | ImageCache = CACHE_MB,
        render_mode: str | None = None,
    ) -> None:
        self.num_frames = arguments.whole_number("num_frames", num_frames, 1, 1024)
        self.image_size = arguments.image_size(image_size)
        if self.num_frames * self.image_size[0] * self.image_size[1] * 3 > MAX_OBSERVATION_BYTES:
            raise SettingError("An observation would take more than 2 GiB. Lower num_frames or image_size.")
        self.max_turns = arguments.whole_number("max_turns", max_turns, 1, 1000)
        self.step_penalty = arguments.non_negative("step_penalty", step_penalty)
        self.render_mode = arguments.render_mode(render_mode)
        self.cache = arguments.image_cache(cache)
        self.datasets, self.video_names = filter_names("datasets", datasets), filter_names("video_names", video_names)
        self.source = open_source(data, videos, skip_missing, self.datasets, self.video_names)
        if shuffle_queries and not isinstance(self.source, ShuffledSource):
            self.source = ShuffledSource(self.source)
        self.shuffle_queries = isinstance(self.source, ShuffledSource) or None

        self.action_space = actions.action_space()
        self.observation_space = spaces.Dict(
            frames=image_space(self.image_size, self.num_frames),
            frame_numbers=spaces.Box(1, MAX_VIDEO_LENGTH, (self.num_frames,), np.int64),
            query=UnicodeText(),
            video_length=spaces.Discrete(MAX_VIDEO_LENGTH + 1),
            video_size=spaces.Box(1, 2**20, (2,), np.int64),
            turn=spaces.Discrete(self.max_turns + 1),
        )
        self._window = Window("SVAG Grounding", self.metadata["render_fps"])
        self._turn: Turn | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start on a random query, or with `options={"index": n}` on the one at position n, counted from 0."""
        super().reset(seed=seed)
        index = arguments.chosen_index(options)
        query = self.source.sample(self.np_random) if index is None else self.source.query(index)
        return self._enter(self._look(query, 1, 1, query.video_length))

    def step(self, action: GroundingAction) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        turn = self._turn
        if turn is None or turn.answer is not None:
            raise gym.error.ResetNeeded("No episode is under way. Call reset() before step().")
        action, query = actions.as_action(action), turn.query
        if action[0] == actions.LOOK and turn.number < self.max_turns:
            first, last = np.minimum(action[1], query.video_length).tolist()
            observation, info = self._enter(self._look(query, turn.number + 1, first, last))
            return observation, 0.0, False, False, info
        tracks = actions.answered_tracks(action, query.video_length)
        scores = score_query(query.tracks, tracks)
        observation, info = self._enter(replace(turn, answer=tracks, scores=scores))
        info.update(steps=turn.number, tracks=tracks, scored=scores is not None)
        if scores is None:
            return observation, 0.0, True, False, info
        info["scores"] = dict(scores)
        return observation, penalised(scores["m-HIoU"], turn.number, self.step_penalty), True, False, info

    def render(self) -> Any:
        """The frames on show and a timeline. Once the episode is over, with the true and the answered boxes."""
        if self.render_mode is None:
            gym.logger.warn("render() needs a render mode: gym.make(..., render_mode='rgb_array').")
            return None
        if self._turn is None:
            raise gym.error.ResetNeeded("There is nothing to show yet. Call reset() before render().")
        turn = self._turn
        if turn.answer is not None:  # the last span looked at may miss what was answered
            tracks = [track for track in (*turn.query.tracks, *turn.answer) if len(track.frames)]
            first = min((int(track.frames[0]) for track in tracks), default=turn.span[0])
            last = max((int(track.frames[-1]) for track in tracks), default=turn.span[1])
            turn = replace(self._look(turn.query, turn.number, first, last), answer=turn.answer, scores=turn.scores)
        picture = draw_turn(turn, max_turns=self.max_turns, generated=self.source.summary.generated)
        if self.render_mode == "rgb_array":
            return picture
        self._window.show(picture)
        return None

    def close(self) -> None:
        self._window.close()

    def _look(self, query: Query, number: int, first: int, last: int) -> Turn:
        frame_numbers, size = actions.evenly_spaced(first, last, self.num_frames), self.image_size
        frames = np.empty((self.num_frames, size[1], size[0], 3), np.uint8)
        with closing(self.source.open_video(query)) as video:
            for frame in dict.fromkeys(frame_numbers.tolist()):
                load = partial(video.frame, frame, size)
                frames[frame_numbers == frame] = self.cache.get((video.key, frame, size), load)
            return Turn(
                query, number, (first, last), frame_numbers, frames, video.size, float(video.fps), frame_times(video)
            )

    def _enter(self, turn: Turn) -> tuple[Observation, dict[str, Any]]:
        self._turn, query = turn, turn.query
        if self.render_mode == "human":
            self.render()
        observation = {
            "frames": turn.frames.copy(),
            "frame_numbers": turn.frame_numbers.copy(),
            "query": query.text,
            "video_length": query.video_length,
            "video_size": np.array(turn.video_size, dtype=np.int64),
            "turn": turn.number,
        }
        names = {"dataset": query.dataset, "query_id": query.query_id, "video_name": query.video_name}
        times = {} if turn.frame_times is None else {"frame_times": turn.frame_times}
        return observation, {"index": query.index, **names, "fps": turn.fps, "span": turn.span, **times}
