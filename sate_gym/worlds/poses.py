"""The still poses that questions ask about."""

from sate_gym.worlds.people import Limb, Pose

POSTURES = {
    "standing": Pose(),
    "sitting": Pose(
        Limb(18, 6, 45), Limb(18, 6, 45), Limb(swing=88, bend=88, turn=6), Limb(swing=88, bend=88, turn=6), lean=-4
    ),
    "crouching": Pose(
        Limb(30, 4, 55), Limb(30, 4, 55), Limb(swing=98, bend=140, turn=24), Limb(swing=98, bend=140, turn=24), lean=20
    ),
    "bending": Pose(Limb(4, 6, 5), Limb(4, 6, 5), Limb(swing=8, spread=3), Limb(swing=8, spread=3), lean=68),
}
_LIFTED = Limb(swing=72, bend=112, turn=72)
STANCES = {
    "together": (Limb(spread=1), Limb(spread=1)),
    "apart": (Limb(spread=21), Limb(spread=21)),
    "left lifted": (_LIFTED, Limb()),
    "right lifted": (Limb(), _LIFTED),
}
RAISED_ARM = Limb(spread=148, curl=20)
HOLDING_ARM = Limb(swing=8, spread=20, bend=72, turn=40)


def still_pose(posture: str, stance: str = "", raised: str = "neither", hand: str = "") -> Pose:
    """A posture, with `raised` ("left", "right", "both" or "neither") arms up and `hand` held out."""
    pose = POSTURES[posture]
    left, right = (
        RAISED_ARM if raised in (side, "both") else HOLDING_ARM if hand == side else arm
        for side, arm in (("left", pose.left_arm), ("right", pose.right_arm))
    )
    return Pose(left, right, *STANCES.get(stance, (pose.left_leg, pose.right_leg)), pose.lean)
