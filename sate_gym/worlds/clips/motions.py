"""Repeating movements, as joint angles over a cycle. Each shows in a single frame, since models see only a few."""

import math
from collections.abc import Callable
from typing import NamedTuple

from sate_gym.worlds.people import Limb, Pose

FPS = 12


class Motion(NamedTuple):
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
