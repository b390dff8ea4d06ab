"""Sentences about a script, and the tracks that answer them."""

from collections.abc import Callable, Iterator
from itertools import groupby
from random import Random
from typing import NamedTuple

import numpy as np

from sate_gym.svag.records import Track
from sate_gym.worlds.camera import project
from sate_gym.worlds.clips.script import Actor, Beat, Script
from sate_gym.worlds.questions.draft import shuffled
from sate_gym.worlds.questions.words import one
from sate_gym.worlds.render import FRAME
from sate_gym.worlds.scene import Person
from sate_gym.worlds.survey import Survey

VISIBLE_SHARE = 0.3
"""An actor has a box in frames where at least this much of them shows."""
LEGIBLE_SHARE, LEGIBLE_FRAMES = 0.7, 4
"""A sentence is used only if, in each of its windows, so much of the actor shows for so long."""
_SURVEY_SIZE = (128, 72)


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
