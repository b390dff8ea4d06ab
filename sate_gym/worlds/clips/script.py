"""Who does what, where and when. Each actor keeps to a lane across the picture, so that their paths never meet."""

import math
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

from sate_gym.worlds.camera import Camera
from sate_gym.worlds.clips.motions import FPS, MOTIONS, between
from sate_gym.worlds.colours import BRIGHT, NAMED
from sate_gym.worlds.layout import SCREEN_CLOTHS, decorated_room, looks
from sate_gym.worlds.people import Pose
from sate_gym.worlds.props import FLOOR_KINDS
from sate_gym.worlds.room import Room
from sate_gym.worlds.scene import Person, Scene, Thing

_CAMERA_Y, _FRONT_LANE, _LANE_WIDTH = -8.6, -1.8, 0.8
_GESTURES = (("wave left", "wave right"), ("jump",), ("squat",), ("bow",), ("kick",), ("spin",), ("stretch",))


class Casting(NamedTuple):
    actors: range
    gestures: int
    """How many kinds the actors share. They are few, so that several actors do each."""
    screens: int
    frames: range


CASTINGS = {
    "easy": Casting(range(3, 5), 2, 0, range(72, 97)),
    "normal": Casting(range(5, 7), 3, 1, range(96, 145)),
    "hard": Casting(range(7, 9), 4, 2, range(144, 217)),
}


class Beat(NamedTuple):
    """One actor in one frame."""

    motion: str
    age: int
    """Frames since the motion began."""
    x: float
    heading: float


@dataclass(frozen=True)
class Actor:
    person: Person
    beats: tuple[Beat | None, ...]
    """One a frame; None while off stage."""

    def at(self, frame: int) -> Person | None:
        """The actor in a 0-based frame. A rest begins and ends with a frame halfway to the neighbouring motion."""
        if (beat := self.beats[frame]) is None:
            return None
        motion, pose = MOTIONS[beat.motion], _pose(beat)
        if beat.motion == "stand":
            for near in self.beats[max(frame - 1, 0) : frame + 2]:
                if near and near.motion != "stand":
                    pose = between(pose, _pose(near))
        height = motion.height * math.sin(motion.phase(beat.age) / 2)
        return replace(self.person, x=beat.x, z=height, heading=beat.heading, pose=pose)


@dataclass(frozen=True)
class Script:
    room: Room
    camera: Camera
    scenery: tuple[Thing, ...]
    actors: tuple[Actor, ...]
    length: int

    def scene(self, frame: int) -> tuple[Scene, dict[int, Person]]:
        """A 0-based frame, and who is on stage in it, by their position in `actors`."""
        cast = {number: person for number, actor in enumerate(self.actors) if (person := actor.at(frame))}
        return Scene(self.room, (*self.scenery, *cast.values()), (self.camera,)), cast


def write_script(casting: Casting, rng: Random) -> Script:
    count, length = rng.choice(casting.actors), rng.choice(casting.frames)
    gestures = rng.sample(_GESTURES, casting.gestures)
    lanes = [_FRONT_LANE + lane * _LANE_WIDTH for lane in range(count + casting.screens)]
    back = lanes[-1] + _LANE_WIDTH
    scenery = [
        Thing(kind=kind, x=x + rng.uniform(-0.6, 0.6), y=back, heading=rng.uniform(0, 360), colour=rng.choice(BRIGHT))
        for kind, x in zip(rng.sample(list(FLOOR_KINDS), 4), (-4, -1.4, 1.4, 4), strict=True)
    ]
    for side in rng.sample((-1, 1), casting.screens):
        y = lanes.pop(rng.randint(len(lanes) // 2, len(lanes) - 2))
        x = side * rng.uniform(1.2, 2.6)
        scenery.append(Thing(kind="screen", x=x, y=y, heading=90, shade=rng.choice(SCREEN_CLOTHS)))
    shirts = rng.sample(list(NAMED), count - 1)  # one short, so that two actors dress alike
    shirts.insert(rng.randrange(count), rng.choice(shirts))
    actors = []
    for y, shirt in zip(lanes, shirts, strict=True):
        hat = rng.choice(BRIGHT) if rng.random() < 0.35 else ""
        person = Person(x=0, y=y, colour=shirt, hat=hat, pose=Pose(), **looks(rng))
        actors.append(Actor(person, _part(y - _CAMERA_Y, length, gestures, rng)))
    camera = Camera.aimed((rng.uniform(-0.5, 0.5), _CAMERA_Y, rng.uniform(3.2, 4.0)), (0, 0, 0.8), 9.2)
    return Script(decorated_room(4.1, rng), camera, tuple(scenery), tuple(actors), length)


def _pose(beat: Beat) -> Pose:
    motion = MOTIONS[beat.motion]
    return motion.pose(motion.phase(beat.age))


def _part(distance: float, length: int, gestures: list[tuple[str, ...]], rng: Random) -> tuple[Beat | None, ...]:
    """One actor's beats, in a lane at a `distance` from the camera. They gesture well inside the frame."""
    stage, wings = 0.36 * distance, 0.6 * distance + 1.2
    beats: list[Beat | None] = []
    x, heading = rng.uniform(-stage, stage), rng.uniform(-180, 0)

    def rest(frames: int, facing: float) -> None:
        nonlocal heading
        turn = (facing - heading + 180) % 360 - 180
        beats.extend(Beat("stand", age, x, heading + turn * min(1, (age + 1) / 4)) for age in range(frames))
        heading = facing

    def travel(to: float) -> None:
        nonlocal x
        motion = "run" if rng.random() < 0.3 else "walk"
        rest(4, 0 if to > x else 180)
        steps = math.ceil(abs(to - x) * FPS / MOTIONS[motion].speed)
        beats.extend(Beat(motion, age, x + (to - x) * (age + 1) / steps, heading) for age in range(steps))
        x = to

    if rng.random() < 0.35:
        x = rng.choice((-wings, wings))
    while len(beats) < length:
        if abs(x) == wings:
            beats.extend([None] * rng.randint(1, length // 4))
            travel(math.copysign(rng.uniform(0, stage), x))
        name = rng.choice(rng.choice(gestures))
        motion = MOTIONS[name]
        aside = rng.uniform(45, 75) if motion.side_on else rng.uniform(0, 35)
        rest(rng.randint(4, 20), -90 + rng.choice((-1, 1)) * aside)
        frames = motion.frames * math.ceil(rng.randint(14, 36) / motion.frames)
        beats.extend(Beat(name, age, x, heading + motion.spin * (age + 1)) for age in range(frames))
        heading += motion.spin * frames
        rest(rng.randint(2, 8), heading)
        if (choice := rng.random()) < 0.25:
            travel(math.copysign(wings, x))
        elif choice < 0.75:
            travel(x - math.copysign(rng.uniform(1.5, max(stage, 1.6)), x))
    return tuple(beats[:length])
