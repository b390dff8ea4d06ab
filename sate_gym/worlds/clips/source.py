"""Generated queries for the SVAG environment. A query depends on its spec and index, and on nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, islice

import numpy as np

from sate_gym.core.arguments import whole_number
from sate_gym.core.errors import SettingError
from sate_gym.core.images import Pixels, Size
from sate_gym.svag.records import Query, Track
from sate_gym.svag.source import QuerySource, Video
from sate_gym.worlds.clips.motions import FPS
from sate_gym.worlds.clips.queries import sentences
from sate_gym.worlds.clips.script import CASTINGS, Script, write_script
from sate_gym.worlds.levels import Spec, checked_index, parse_spec, summarise
from sate_gym.worlds.render import FRAME, render
from sate_gym.worlds.source import DATASET

VERSION = 1
"""Of the clip generator. It goes up whenever a spec's queries or frames change."""
SIZES = {"val": 150, "test": 300}
QUERIES_PER_CLIP = 3


@dataclass(frozen=True)
class GeneratedVideo:
    key: str
    script: Script
    size: Size = FRAME
    fps: float = FPS

    def frame(self, number: int, size: Size) -> Pixels:
        scene, _ = self.script.scene(whole_number("A frame number", number, 1, self.script.length) - 1)
        return render(scene, self.script.camera, size)

    def close(self) -> None:
        """There is no decoder to let go of."""


class GeneratedClips:
    """A `QuerySource`. Each clip has three consecutive queries."""

    def __init__(self, spec: Spec) -> None:
        if spec.level.name not in CASTINGS:
            raise SettingError(f"{spec} has questions, but no clips. The levels with clips are {', '.join(CASTINGS)}.")
        self.spec = spec
        total = SIZES.get(spec.split)
        self.indices: Sequence[int] | None = None if total is None else range(total)
        self.summary = summarise(spec, "clips", VERSION, total)
        self.splits = frozenset([spec.split])

    def other_split(self, split: str) -> str:
        return self.spec.other_split(split)

    def query(self, index: int) -> Query:
        index = checked_index(index, self.summary)
        number, slot = divmod(index, QUERIES_PER_CLIP)
        script, answers = clip(self.spec, number)
        text, tracks = answers[slot]
        return Query(
            index=index,
            dataset=DATASET,
            query_id=index,
            text=text,
            video_id=number,
            video_name=self.spec.sequence(number),
            video_length=script.length,
            tracks=tracks,
        )

    def sample(self, rng: np.random.Generator) -> Query:
        return self.query(int(rng.integers(self.summary.total or 2**48)))

    def open_video(self, query: Query) -> Video:
        return GeneratedVideo(query.video_name, clip(self.spec, query.video_id)[0])


def open_generated_clips(spec: str) -> QuerySource:
    """The queries named by `generated:LEVEL/SPLIT`. Nothing is built until one is asked for."""
    return GeneratedClips(parse_spec(spec, ("seed",)))


@lru_cache(maxsize=32)
def clip(spec: Spec, number: int) -> tuple[Script, list[tuple[str, tuple[Track, ...]]]]:
    """A script and its sentences. One in which too little happens is written again."""
    for attempt in count():
        rng = spec.rng("clip", number, attempt)
        script = write_script(CASTINGS[spec.level.name], rng)
        if len(answers := list(islice(sentences(script, rng), QUERIES_PER_CLIP))) == QUERIES_PER_CLIP:
            break
    return script, answers
