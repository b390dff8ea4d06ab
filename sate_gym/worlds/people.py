"""A jointed figure and its still poses. It faces +x, so its own left is +y, and any joint takes any angle."""

from collections.abc import Callable
from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from sate_gym.worlds.paints import CREAM, DARK, HAIR, HAT, MAIN, SKIN, TROUSERS
from sate_gym.worlds.props import ALL_HELD_KINDS
from sate_gym.worlds.shapes import Mesh, ball, box, join, lathe, panel, rotation

SIDES = {"left": 1, "right": -1}
UPPER_ARM, FOREARM, THIGH, SHIN = 0.29, 0.29, 0.42, 0.4


class Part(IntEnum):
    """The parts of a person whose visibility is measured, for `Survey.sight`. `HELD` is the thing in their hand."""

    BODY = 0
    SHIRT = 1
    HEAD = 2
    HAT = 3
    LEFT_ARM = 4
    RIGHT_ARM = 5
    HANDS = 6
    LEFT_LEG = 7
    RIGHT_LEG = 8
    HELD = 9
    LEGWEAR = 10
    BACKPACK = 11


class Limb(NamedTuple):
    """Joint angles of an arm or leg. At zero it hangs straight down."""

    swing: float = 0
    """Forwards, at the shoulder or hip."""
    spread: float = 0
    """Away from the body, to the side."""
    bend: float = 0
    """At the elbow or knee."""
    turn: float = 0
    """Outwards, about the upright."""
    curl: float = 0
    """Sideways at the elbow, as in waving."""


class Pose(NamedTuple):
    left_arm: Limb = Limb(spread=8, bend=10)
    right_arm: Limb = Limb(spread=8, bend=10)
    left_leg: Limb = Limb(spread=1)
    right_leg: Limb = Limb(spread=1)
    lean: float = 0


_KNEELING, _STRETCHED = Limb(spread=4, bend=92), Limb(swing=86, turn=12)
_LIFTED = Limb(swing=72, bend=112, turn=72)
POSTURES = {
    "standing": Pose(),
    "sitting": Pose(
        Limb(18, 6, 45), Limb(18, 6, 45), Limb(swing=88, bend=88, turn=6), Limb(swing=88, bend=88, turn=6), lean=-4
    ),
    "crouching": Pose(
        Limb(30, 4, 55), Limb(30, 4, 55), Limb(swing=98, bend=140, turn=24), Limb(swing=98, bend=140, turn=24), lean=20
    ),
    "bending": Pose(Limb(4, 6, 5), Limb(4, 6, 5), Limb(swing=8, spread=3), Limb(swing=8, spread=3), lean=68),
    "kneeling": Pose(left_leg=_KNEELING, right_leg=_KNEELING),
    "on the floor": Pose(Limb(-22, 14), Limb(-22, 14), _STRETCHED, _STRETCHED, lean=-12),
}
STANCES = {
    "together": (Limb(spread=1), Limb(spread=1)),
    "apart": (Limb(spread=21), Limb(spread=21)),
    "left lifted": (_LIFTED, Limb()),
    "right lifted": (Limb(), _LIFTED),
}
RAISED_ARM = Limb(spread=148, curl=20)
HOLDING_ARM = Limb(swing=8, spread=20, bend=72, turn=40)
GESTURES = {"hips": Limb(spread=44, curl=-88), "out": Limb(spread=88), "forward": Limb(swing=88, spread=4)}
"""What both arms may do, other than hang or be raised."""


def still_pose(posture: str, stance: str = "", arms: str = "neither", hand: str = "") -> Pose:
    """`arms` is a gesture, or those that are raised: "left", "right", "both" or "neither". `hand` is held out."""
    pose = POSTURES[posture]
    limbs = {"left": pose.left_arm, "right": pose.right_arm}
    limbs |= {side: GESTURES.get(arms, RAISED_ARM) for side in SIDES if arms in (side, "both", *GESTURES)}
    limbs |= {hand: HOLDING_ARM} if hand else {}
    return Pose(limbs["left"], limbs["right"], *STANCES.get(stance, (pose.left_leg, pose.right_leg)), pose.lean)


@lru_cache(maxsize=512)
def figure(pose: Pose, long_hair: bool, hat: bool, held: str, hand: str) -> Mesh:
    """The plain figure, of every level but `lifelike`."""
    return jointed(pose, _hips(), _torso(), _head(long_hair, hat), _limbs, held, hand)


def jointed(
    pose: Pose, hips: Mesh, torso: Mesh, head: Mesh, limbs: Callable[[str], tuple[Mesh, ...]], held: str, hand: str
) -> Mesh:
    """A person in a pose, with their lowest point on the floor, from pieces that are each about their own joint.

    `limbs` gives a side's upper arm, forearm, thigh, shin and shoe. The kind of thing `held` is put in `hand`.
    """
    spine = rotation(y=pose.lean)
    head = head.turned(rotation(y=pose.lean * 0.5)).at(*spine @ (0, 0, 0.73))
    pieces = [hips, torso.turned(spine), head]
    if pose.lean:
        pieces.append(_waist())
    for name, arm, leg in (("left", pose.left_arm, pose.left_leg), ("right", pose.right_arm, pose.right_leg)):
        side = SIDES[name]
        upper_arm, forearm, thigh, shin, shoe = limbs(name)
        upper = rotation(side * arm.spread, -arm.swing, side * arm.turn)
        lower = upper @ rotation(side * arm.curl, -arm.bend)
        shoulder = spine @ (0, side * 0.235, 0.49)
        elbow = shoulder - UPPER_ARM * upper[:, 2]
        pieces += [upper_arm.turned(upper).at(*shoulder), forearm.turned(lower).at(*elbow)]
        if name == hand:
            pieces.append(_held(held, side).at(*elbow - FOREARM * lower[:, 2]))
        upper = rotation(side * leg.spread, -leg.swing, side * leg.turn)
        lower = upper @ rotation(y=leg.bend)
        hip = np.array([0, side * 0.095, -0.03])
        knee = hip - THIGH * upper[:, 2]
        pieces += [thigh.turned(upper).at(*hip), shin.turned(lower).at(*knee)]
        pieces.append(shoe.turned(rotation(z=side * (leg.turn + 8))).at(*knee - SHIN * lower[:, 2]))
    body = join(*pieces)
    return body.at(z=-float(body.corners[2].min()))


@cache
def _hips() -> Mesh:
    return lathe([(0.08, -0.11), (0.185, -0.05), (0.175, 0.08)], TROUSERS).scaled(0.7, 1, 1)


@cache
def _waist() -> Mesh:
    """Fills the gap that opens between shirt and trousers when the figure leans."""
    return ball(0.175, TROUSERS, 8, 2, (0, 90)).scaled(0.7, 1, 0.6).at(z=0.08)


@cache
def _torso() -> Mesh:
    """A row of buttons and a collar mark the front."""
    profile = [(0.2, 0.02), (0.2, 0.25), (0.235, 0.49), (0.16, 0.56), (0, 0.58)]
    shirt = lathe(profile, MAIN, 10, (18, 378)).scaled(0.66, 1, 1).named(Part.SHIRT)
    front = [panel(0.034, 0.034, (x, 0, z), CREAM) for x, z in ((0.133, 0.1), (0.133, 0.2), (0.141, 0.3), (0.15, 0.4))]
    collar = [
        panel(0.09, 0.04, (0, 0, 0), CREAM).turned(rotation(s * 35, -25)).at(0.152, s * 0.05, 0.49) for s in (1, -1)
    ]
    return join(shirt, *front, *collar, lathe([(0.055, 0.55), (0.055, 0.64)], SKIN, 6))


@cache
def bare_head(long_hair: bool) -> Mesh:
    """Hair covers the whole of the back, and the face is drawn large, so that the facing shows from afar."""
    pieces = [
        ball(0.145, SKIN, 10, 5, (-90, 40)),
        ball(0.158, HAIR, 10, 2, (32, 90)),
        ball(0.158, HAIR, 6, 3, (-55, 38), (78, 282)),
        lathe([(0.024, 0), (0, 0.05)], SKIN, 4).turned(rotation(y=90)).at(0.138, 0, -0.022),
        ball(0.149, 0x9C2A2A, 2, 1, (-33, -24), (-21, 21)),
    ]
    for middle in (-25, 25):
        pieces.append(ball(0.149, 0xFFFFFF, 1, 1, (-4, 19), (middle - 14, middle + 14)))
        pieces.append(ball(0.153, 0x101014, 1, 1, (-2, 15), (middle - 8, middle + 8)))
    if long_hair:
        pieces.append(lathe([(0.06, 0), (0.165, -0.2), (0.158, 0)], HAIR, 6, (85, 275)))
    return join(*pieces).named(Part.HEAD)


@cache
def _head(long_hair: bool, hat: bool) -> Mesh:
    head = bare_head(long_hair)
    if not hat:
        return head
    crown = lathe([(0, 0.085), (0.235, 0.085), (0.145, 0.11), (0.125, 0.26), (0, 0.27)], HAT, 10)
    return join(head, crown.turned(rotation(y=-14)).named(Part.HAT))


@cache
def _limbs(side: str) -> tuple[Mesh, ...]:
    arm, leg = (Part.LEFT_ARM, Part.LEFT_LEG) if side == "left" else (Part.RIGHT_ARM, Part.RIGHT_LEG)
    upper_arm = lathe([(0, -UPPER_ARM - 0.03), (0.058, -UPPER_ARM), (0.07, 0.01), (0, 0.06)], MAIN, 6).named(arm)
    hand = ball(0.058, SKIN, 6, 3).at(z=-FOREARM).named(Part.HANDS)
    forearm = join(lathe([(0.036, 0.03 - FOREARM), (0.05, 0.01)], SKIN, 6).named(arm), hand)
    thigh = lathe([(0, -THIGH - 0.06), (0.076, -THIGH), (0.098, 0.02)], TROUSERS, 6)
    shin = lathe([(0.056, -SHIN), (0.076, 0.01)], TROUSERS, 6)
    shoe = join(box((0.2, 0.11, 0.09), (0.025, 0, -0.07), DARK), box((0.08, 0.11, 0.06), (0.165, 0, -0.07), CREAM))
    return upper_arm, forearm, thigh.named(leg), shin.named(leg), shoe.named(leg)


@cache
def _held(kind: str, side: int) -> Mesh:
    """Tilted away from the body, and mirrored by a half turn so that nothing covers the face."""
    return ALL_HELD_KINDS[kind]().turned(rotation(x=-16, z=0 if side > 0 else 180)).named(Part.HELD)
