"""The script of a clip: who does what, where and when.

Each actor keeps to a lane across the picture, so that their paths never meet.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

from sate_gym.worlds.layout import SCREEN_CLOTHS, decorated_room, looks
from sate_gym.worlds.paints import BRIGHT, NAMED
from sate_gym.worlds.people import Limb, Pose
from sate_gym.worlds.props import FLOOR_KINDS
from sate_gym.worlds.raster import Camera
from sate_gym.worlds.scene import Person, Room, Scene, Thing

FPS = 12
_CAMERA_Y, _FRONT_LANE, _LANE_WIDTH = -8.6, -1.8, 0.8
_GESTURES = (("wave left", "wave right"), ("jump",), ("squat",), ("bow",), ("kick",), ("spin",), ("stretch",))


class Motion(NamedTuple):
    """A repeating movement, as joint angles over a cycle. It shows in one frame, since models see only a few."""

    frames: int
    """In one cycle."""
    pose: Callable[[float], Pose]
    """From the phase, in radians."""
    speed: float = 0
    """In metres a second."""
    height: float = 0
    """Of the lowest point, at the top of a cycle."""
    spin: float = 0
    """In degrees a frame."""
    side_on: bool = False
    """Whether it reads best in profile."""

    def phase(self, frame: int) -> float:
        return 2 * math.pi * (frame % self.frames + 0.5) / self.frames


def _gait(stride: float, knee: float, elbow: float, lean: float) -> Callable[[float], Pose]:
    def pose(phase: float) -> Pose:
        swings = [(stride * math.sin(at), max(0, math.cos(at + 0.5))) for at in (phase, phase + math.pi)]
        left_arm, right_arm = (Limb(-swing, 7, elbow) for swing, _ in swings)
        left_leg, right_leg = (Limb(swing + lean, 1, 6 + lean + knee * lift) for swing, lift in swings)
        return Pose(left_arm, right_arm, left_leg, right_leg, lean)

    return pose


def _waving(phase: float) -> Limb:
    return Limb(spread=118, curl=42 + 30 * math.sin(phase))


def _depth(phase: float) -> float:
    """Rises and falls once a cycle, but never so low that the action would look like standing."""
    return 0.45 + 0.55 * math.sin(phase / 2)


def _both(arm: Limb, leg: Limb, lean: float = 0) -> Pose:
    return Pose(arm, arm, leg, leg, lean)


def _jump(phase: float) -> Pose:
    return _both(Limb(-10, 45 * _depth(phase), 15), Limb(20 * _depth(phase), 5, 60 * _depth(phase)))


def _squat(phase: float) -> Pose:
    return _both(Limb(85, 4, 5), Limb(98 * _depth(phase), 0, 130 * _depth(phase), 16), 24 * _depth(phase))


def _kick(phase: float) -> Pose:
    return Pose(Limb(25, 25, 70), Limb(-25, 25, 70), Limb(), Limb(92 * _depth(phase), 3, 70 * (1 - _depth(phase))), -10)


MOTIONS = {
    "stand": Motion(1, lambda phase: Pose()),
    "walk": Motion(12, _gait(25, 42, 15, 1), speed=1.3),
    "run": Motion(8, _gait(42, 85, 90, 16), speed=3.0),
    "wave left": Motion(8, lambda phase: Pose(left_arm=_waving(phase))),
    "wave right": Motion(8, lambda phase: Pose(right_arm=_waving(phase))),
    "jump": Motion(8, _jump, height=0.5),
    "squat": Motion(14, _squat, side_on=True),
    "bow": Motion(14, lambda phase: _both(Limb(5, 6, 5), Limb(6, 2), 75 * _depth(phase)), side_on=True),
    "kick": Motion(10, _kick, side_on=True),
    "spin": Motion(1, lambda phase: _both(Limb(spread=86), Limb(spread=4)), spin=30),
    "stretch": Motion(1, lambda phase: _both(Limb(spread=160, curl=12), Limb(spread=5))),
}


def between(one: Pose, other: Pose) -> Pose:
    """The pose halfway from one to the other."""
    pairs = zip(one[:4], other[:4], strict=True)
    left_arm, right_arm, left_leg, right_leg = (Limb(*((a + b) / 2 for a, b in zip(*p, strict=True))) for p in pairs)
    return Pose(left_arm, right_arm, left_leg, right_leg, (one.lean + other.lean) / 2)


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
