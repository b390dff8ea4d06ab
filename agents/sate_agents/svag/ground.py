"""Find who does an action in one video, with no annotation file."""

import hashlib
import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from sate_agents.config import Configs
from sate_agents.evaluation import run_job
from sate_agents.job import Job
from sate_agents.registration import config_for
from sate_agents.wrapper import PolicyLike
from sate_gym.core.errors import DataError, SateGymError, SettingError, quoted
from sate_gym.core.sources import DataSummary
from sate_gym.core.spaces import MAX_TEXT_LENGTH
from sate_gym.core.video import FrameFolder, Video, VideoFile
from sate_gym.runs.run import Run
from sate_gym.svag.records import Query
from sate_gym.svag.results import answers
from sate_gym.svag.submission import leaderboard_form

ENV = "SVAG-Grounding-v0"


def open_footage(path: Path) -> VideoFile | FrameFolder:
    """A video file, or a folder of its frames."""
    if not os.path.exists(path):  # noqa: PTH110 (pathlib raises on a name that is too long)
        raise DataError(f"{path}: does not exist. Give a video file, or a folder of its frames.")
    footage = FrameFolder(path) if path.is_dir() else VideoFile(path)
    if not footage.length:
        raise DataError(f"{path}: holds no pictures. Give a video file, or a folder of its frames.")
    return footage


class OneQuery:
    """A `QuerySource` of one sentence about one video."""

    def __init__(self, footage: VideoFile | FrameFolder, name: str, sentence: str) -> None:
        self._footage = footage
        self._query = Query(
            index=0, dataset="", query_id=1, text=sentence, video_id=1, video_name=name, video_length=footage.length
        )
        self.indices: Sequence[int] | None = (0,)
        content = hashlib.sha256(ascii((footage.fingerprint, sentence)).encode()).hexdigest()
        self.summary = DataSummary(name=name, fingerprint=content, total=1)

    def query(self, index: int) -> Query:
        return self._query

    def sample(self, rng: np.random.Generator) -> Query:
        return self._query

    def open_video(self, query: Query) -> Video:
        return self._footage.open()


def ground(
    video: str | os.PathLike[str],
    sentence: str,
    policy: PolicyLike,
    *,
    run: str | os.PathLike[str] | None = None,
    seed: int = 0,
    config: Configs = None,
    **settings: Any,
) -> Query:
    """Find every object in a video that does what a sentence says, where it is and when.

    Args:
        video: A video file, or a folder of its frames.
        sentence: The action, such as "A dog jumps over the fence".
        policy: Any policy for `SVAG-Grounding-v0` that needs no labels, as `evaluate` takes it.
        run: A folder to keep the run in, with the model's replies and their cost. By default it is not kept.
        seed: Decides all that is random in the policy.
        config: A `Config`, presets or files of settings.
        **settings: Any settings of `Config`, which override `config`.

    Returns:
        The sentence with its `tracks`. Each has `frames` counted from 1, `boxes` as left, top, width and height in the
        video's pixels, and `frame_windows` of first frame, last frame and score, best first.

    Raises:
        SateGymError: If the video cannot be read, the model cannot be reached, or a reply of it cannot be used.
    """
    if not (sentence := " ".join(sentence.split())) or len(sentence) > MAX_TEXT_LENGTH:
        raise SettingError(f"The sentence must have 1 to {MAX_TEXT_LENGTH:,} characters, not be {quoted(sentence)}.")
    path, whole = Path(video).expanduser(), config_for(policy, config, settings)
    name = path.resolve().name if os.path.isdir(path) else path.stem  # noqa: PTH112 (never raises)
    tracks = Path(whole.given.get("tracks") or "").expanduser()
    # One video's file of tracks is known by its own name, which here need not be the video's.
    source = OneQuery(open_footage(path), tracks.stem if tracks.is_file() else name, sentence)
    with ExitStack() as held:
        folder = Path(run or held.enter_context(tempfile.TemporaryDirectory())).expanduser()
        job = Job(policy, ENV, source, None, seed, whole, folder)
        if job.policy.access == "labels" and job.policy.settings.get("tracks") != "files":
            raise SettingError("This policy reads the labels, and a bare video has none. Choose another.")
        result = run_job(job)
        if result.remaining:
            raise SateGymError(f"The policy gave no answer. {result.failures.get(0) or result.stopped}")
        finished = Run(folder)
        if spoilt := [turn for episode in finished.episodes() for turn in episode.turns if turn.status != "ok"]:
            status, reply = spoilt[0].status, spoilt[0].reply
            cure = "Raise max_tokens" if status == "cut_off" else "Try another --seed, prompt or model"
            raise SateGymError(
                f"A reply of the model was {status.replace('_', ' ')}{f' ({quoted(reply, 200)})' if reply else ''}, so "
                f"objects may be missing, and there is no answer. {cure}. A new --run DIR keeps the replies."
            )
        answer = next(answers(finished))
    return replace(answer, video_name=name, tracks=leaderboard_form(answer.tracks))
