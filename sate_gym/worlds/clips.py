"""Generated videos for SVAG: sentences about a script, with the exact tracks and windows that answer them.

A query depends on its spec and index, and on nothing else.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, groupby, islice
from random import Random
from typing import NamedTuple

import numpy as np

from sate_gym.core.arguments import whole_number
from sate_gym.core.errors import SettingError
from sate_gym.core.images import Pixels, Size
from sate_gym.core.video import Video
from sate_gym.svag.data.source import QuerySource
from sate_gym.svag.records import Query, Track
from sate_gym.worlds.animation import CASTINGS, FPS, Actor, Beat, Script, write_script
from sate_gym.worlds.levels import World
from sate_gym.worlds.question_types import shuffled
from sate_gym.worlds.raster import project
from sate_gym.worlds.render import FRAME, render
from sate_gym.worlds.scene import Person, one
from sate_gym.worlds.source import DATASET, Spec, checked_index, parse_spec, summarise
from sate_gym.worlds.survey import Survey

VERSION = 1
"""Of the clip generator. It goes up whenever a spec's queries or frames change."""
SIZES = {"val": 150, "test": 300}
QUERIES_PER_CLIP = 3
VISIBLE_SHARE = 0.3
"""An actor has a box in frames where at least this much of them shows."""
LEGIBLE_SHARE, LEGIBLE_FRAMES = 0.7, 4
"""A sentence is used only if, in each of its windows, so much of the actor shows for so long."""
_SURVEY_SIZE = (128, 72)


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
def clip(world: World, number: int) -> tuple[Script, list[tuple[str, tuple[Track, ...]]]]:
    """A script and its sentences. One in which too little happens is written again."""
    for attempt in count():
        rng = world.rng("clip", number, attempt)
        script = write_script(CASTINGS[world.level.name], rng)
        if len(answers := list(islice(sentences(script, rng), QUERIES_PER_CLIP))) == QUERIES_PER_CLIP:
            break
    return script, answers


class Glimpse(NamedTuple):
    box: tuple[float, float, float, float]
    legible: bool


class Verb(NamedTuple):
    wordings: tuple[str, ...]
    motions: tuple[str, ...]
    heading: float | None = None

    def fits(self, beat: Beat | None) -> bool:
        return beat is not None and beat.motion in self.motions and self.heading in (None, beat.heading)


VERBS = (
    Verb(("walks", "is walking"), ("walk",)),
    Verb(("walks towards the left of the picture", "walks from right to left"), ("walk",), 180),
    Verb(("walks towards the right of the picture", "walks from left to right"), ("walk",), 0),
    Verb(("runs", "is running"), ("run",)),
    Verb(("waves", "waves a hand"), ("wave left", "wave right")),
    Verb(("waves their left hand",), ("wave left",)),
    Verb(("waves their right hand",), ("wave right",)),
    Verb(("jumps", "jumps up and down"), ("jump",)),
    Verb(("squats", "does squats"), ("squat",)),
    Verb(("bows", "bends forward in a bow"), ("bow",)),
    Verb(("kicks", "kicks the air"), ("kick",)),
    Verb(("spins round", "spins with outstretched arms"), ("spin",)),
    Verb(("holds both arms above their head", "stretches both arms overhead"), ("stretch",)),
)


def sentences(script: Script, rng: Random) -> Iterator[tuple[str, tuple[Track, ...]]]:
    """Different sentences that fit someone, each with everyone it fits. Some narrow the subject by dress."""
    glimpses = [_glimpses(script, frame) for frame in range(script.length)]
    for verb in shuffled(VERBS, rng):
        tracks = {
            number: track
            for number, actor in enumerate(script.actors)
            if (track := _track(number, actor, verb, glimpses)) is not None
        }
        if not tracks:
            continue
        subject, fits = _subject(script.actors[rng.choice(list(tracks))].person, rng)
        referents = {number: track for number, track in tracks.items() if fits(script.actors[number].person)}
        if all(
            sum(number in seen and seen[number].legible for seen in glimpses[int(start) : int(end)]) >= LEGIBLE_FRAMES
            for number, track in referents.items()
            for start, end, _ in track.windows
        ):
            yield f"{subject} {rng.choice(verb.wordings)}", tuple(referents.values())


def _subject(example: Person, rng: Random) -> tuple[str, Callable[[Person], bool]]:
    kind = rng.random()
    if kind < 0.15:
        return f"A person in {one(example.colour)} shirt", lambda person: person.colour == example.colour
    if kind < 0.3:
        return f"A person {'with' if example.hat else 'without'} a hat", lambda p: bool(p.hat) == bool(example.hat)
    return "A person", lambda person: True


def _glimpses(script: Script, frame: int) -> dict[int, Glimpse]:
    """Of each actor who shows. A box holds the whole figure, hidden parts included, cut to the frame."""
    scene, cast = script.scene(frame)
    survey, (mesh, owner) = Survey(scene, _SURVEY_SIZE), scene.geometry
    columns, rows, _ = project(scene.cameras, mesh.corners, FRAME)
    starts = np.searchsorted(owner, np.arange(len(scene.things)))
    edges = [
        extreme.reduceat(extreme.reduce(values[:, 0]), starts).astype(float).clip(0, limit).round(1).tolist()
        for extreme in (np.minimum, np.maximum)
        for values, limit in zip((columns, rows), FRAME, strict=True)
    ]
    outlines = dict(zip(scene.things, zip(*edges, strict=True), strict=True))
    glimpses = {}
    for number, person in cast.items():
        if survey.sight(person, share=VISIBLE_SHARE).shown:
            left, top, right, bottom = outlines[person]
            box = (left, top, round(right - left, 1), round(bottom - top, 1))
            glimpses[number] = Glimpse(box, bool(survey.sight(person, share=LEGIBLE_SHARE).shown))
    return glimpses


def _track(number: int, actor: Actor, verb: Verb, glimpses: list[dict[int, Glimpse]]) -> Track | None:
    """A window runs from the first to the last frame in which a bout of the action shows, through any occlusion."""
    bouts = [
        [frame + 1 for frame in bout if number in glimpses[frame]]
        for doing, bout in groupby(range(len(glimpses)), lambda frame: verb.fits(actor.beats[frame]))
        if doing
    ]
    if not (frames := [frame for bout in bouts for frame in bout]):
        return None
    windows = [(bout[0], bout[-1]) for bout in bouts if bout]
    track = Track.from_frames(number + 1, frames, [glimpses[frame - 1][number].box for frame in frames], windows)
    for array in (track.frames, track.boxes, track.windows):
        array.flags.writeable = False  # every caller gets these same arrays
    return track
