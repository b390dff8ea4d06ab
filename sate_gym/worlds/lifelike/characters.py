"""People in many clothes, who share shirt colours, and the words that tell them apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from random import Random
from typing import NamedTuple

import numpy as np

from sate_gym.worlds.paints import (
    BAG,
    BRIGHT,
    CREAM,
    DARK,
    HAIRS,
    HAT,
    MAIN,
    NAMED,
    SKIN,
    SKINS,
    STRIPE,
    TROUSERS,
    Material,
    mixed,
)
from sate_gym.worlds.people import FOREARM, SHIN, THIGH, UPPER_ARM, Limb, Part, Pose, bare_head, jointed, still_pose
from sate_gym.worlds.scene import Person, one
from sate_gym.worlds.shapes import Mesh, ball, box, join, lathe, panel, rotation

SHIRTS = tuple(colour for colour in NAMED if colour != "brown")
"""In changing light, brown is too like orange, and like skin."""
LEGWEAR_COLOURS = {
    "black": 0x222226,
    "white": 0xF0F0EC,
    "blue": 0x2F55A4,
    "yellow": 0xEDD52A,
    "green": 0x2F8040,
    "red": 0xC42424,
}
FEATURE_PARTS = {
    "headwear": (Part.HAT,),
    "legwear": (Part.LEGWEAR, Part.LEFT_LEG, Part.RIGHT_LEG),
    "backpack": (Part.BACKPACK,),
    "stripes": (Part.SHIRT,),
    "hair": (Part.HEAD,),
}
_HEADWEAR = ("cap", "hat", "woolly hat")
_FAIR_HAIRS = {"blond": 0xDDC08A, "grey": 0xC2C2C4}
_HAT_COLOURS = tuple(colour for colour in BRIGHT if colour != "yellow")  # which might be blond hair
_SKINS = (*SKINS, 0x94643F, 0x7A5236)
_JITTER = 4
"""Degrees by which a shoulder or an elbow may be off its pose."""


class Outfit(NamedTuple):
    """What changes a figure's shape, as opposed to its colours."""

    legwear: str = "trousers"
    long_sleeves: bool = False
    striped: bool = False
    headwear: str = ""
    long_hair: bool = False
    backpack: bool = False


class Feature(NamedTuple):
    colour: str
    """Or the pattern. Two people differ in a feature only if this does, since a cap is easily taken for a hat."""
    words: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Character(Person):
    outfit: Outfit
    legwear_colour: str
    backpack: str = ""
    """Its colour, or empty."""
    fair_hair: str = ""
    gesture: str = ""
    """A key of `GESTURES`, or empty."""
    told_by: str = ""
    """The feature that their description adds to the shirt's colour."""
    stature: float = 1
    fading: float = 0

    @cached_property
    def features(self) -> dict[str, Feature]:
        legwear = f"{self.legwear_colour} {self.outfit.legwear}"
        found = {"legwear": Feature(self.legwear_colour, one(legwear) if self.outfit.legwear == "skirt" else legwear)}
        if self.hat:
            found["headwear"] = Feature(self.hat, one(f"{self.hat} {self.outfit.headwear}"))
        elif self.fair_hair:
            found["hair"] = Feature("fair", f"{self.fair_hair} hair")
        if self.backpack:
            found["backpack"] = Feature(self.backpack, one(f"{self.backpack} backpack"))
        pattern = "striped" if self.outfit.striped else "plain"
        return found | {"stripes": Feature(pattern, pattern)}

    @property
    def names(self) -> tuple[str, ...]:
        if self.told_by in ("", "stripes"):
            shirt = f"{self.features['stripes'].words} {self.colour}" if self.told_by else self.colour
            return (
                f"the person in the {shirt} shirt",
                f"the person wearing {one(shirt)} top",
                f"the person with the {shirt} shirt on",
            )
        shirt, extra = one(self.colour), self.features[self.told_by].words
        return (
            f"the person with {shirt} shirt and {extra}",
            f"the {self.colour}-shirted person with {extra}",
            f"the person with {extra} and {shirt} top",
        )

    def mesh(self) -> Mesh:
        return _dressed(self.pose, self.outfit, self.held, self.hand).scaled(1, 1, self.stature)

    def paints(self) -> tuple[int, ...]:
        shirt, hat, held, bag = (
            faded(name, self.fading) for name in (self.colour, self.hat, self.held_colour, self.backpack)
        )
        stripe = DARK if self.colour in ("white", "yellow") else CREAM
        cloth = Material.CLOTH.paint
        return cloth(shirt), cloth(self.trousers), self.skin, self.hair, hat, held, cloth(bag), stripe

    @property
    def footprint(self) -> tuple[float, float, float]:
        """A circle that holds them and what they hold: metres ahead, metres to the left, and its radius."""
        arms = self.gesture or self.raised
        return _footprint(self.posture, self.stance, arms, self.held, self.hand, bool(self.backpack))


def faded(colour: str, share: float) -> int:
    """A named colour, a little greyer. Black and white stay as they are."""
    paint = NAMED.get(colour, 0)
    return mixed(paint, 0x8A8A8A, share) if colour in BRIGHT else paint


def cast(count: int, with_headwear: int, with_backpacks: int, rng: Random) -> list[Character]:
    """People who as yet stand nowhere. Most have a double in the same colour of shirt, and one feature that differs."""
    colours = rng.sample(SHIRTS, rng.randint((count + 1) // 2, min(count, (count + 3) // 2)))
    shirts = rng.sample((colours * 2)[:count], count)
    hats, bags = rng.sample(range(count), with_headwear), rng.sample(range(count), with_backpacks)
    people: list[Character] = []
    for number, shirt in enumerate(shirts):
        doubles = [other for other in people if other.colour == shirt]
        while True:
            person = _person(shirt, number in hats, number in bags, rng)
            if all(_telling(person, [other]) and _telling(other, [person]) for other in doubles):
                break
        people.append(person)
    return [_described(person, people, rng) for person in people]


def in_pose(person: Character, posture: str, stance: str, arms: str, held: str, hand: str, rng: Random) -> Character:
    """No two hold a pose in quite the same way. An arm that holds something keeps to the pose, and so to its circle."""
    pose = still_pose(posture, stance, arms, hand)
    left, right = (
        limb if side == hand else Limb(*(angle + rng.uniform(-_JITTER, _JITTER) for angle in limb))
        for side, limb in (("left", pose.left_arm), ("right", pose.right_arm))
    )
    outfit, raised = person.outfit, arms in ("left", "right", "both", "neither")
    return replace(
        person,
        pose=pose._replace(left_arm=left, right_arm=right),
        posture=posture,
        outfit=outfit._replace(legwear="shorts") if outfit.legwear == "skirt" and posture != "standing" else outfit,
        stance=stance,
        raised=arms if raised else "neither",
        gesture="" if raised else arms,
        held=held,
        hand=hand,
        stature=1 if posture == "sitting" else person.stature,
    )


def _person(shirt: str, headwear: bool, backpack: bool, rng: Random) -> Character:
    legwear, fair = rng.choice(list(LEGWEAR_COLOURS)), rng.choice(("", "", "", *_FAIR_HAIRS))
    outfit = Outfit(
        legwear=rng.choices(("trousers", "shorts", "skirt"), (6, 2.5, 1.5))[0],
        long_sleeves=rng.random() < 0.45,
        striped=rng.random() < 0.25 and shirt not in ("black", "white"),
        headwear=rng.choice(_HEADWEAR) if headwear else "",
        long_hair=rng.random() < 0.35,
        backpack=backpack,
    )
    return Character(
        x=0,
        y=0,
        pose=Pose(),
        colour=shirt,
        outfit=outfit,
        legwear_colour=legwear,
        trousers=LEGWEAR_COLOURS[legwear],
        skin=rng.choice(_SKINS),
        hair=_FAIR_HAIRS.get(fair) or rng.choice(HAIRS),
        fair_hair=fair,
        long_hair=outfit.long_hair,
        hat=rng.choice(_HAT_COLOURS) if headwear else "",
        backpack=rng.choice([colour for colour in BRIGHT if colour != shirt]) if backpack else "",
        held_colour=rng.choice(BRIGHT),
        stature=rng.uniform(0.9, 1.04),
        fading=rng.uniform(0, 0.2),
    )


def _telling(person: Character, doubles: Sequence[Character]) -> list[str]:
    """The features that none of a person's doubles shares. A plain shirt is worth a word only beside a striped one."""
    return [
        name
        for name, feature in person.features.items()
        if all(other.features.get(name, Feature("", "")).colour != feature.colour for other in doubles)
        and not (name == "hair" and any(other.fair_hair for other in doubles))
        and (doubles or feature.colour != "plain")
    ]


def _described(person: Character, people: Sequence[Character], rng: Random) -> Character:
    doubles = [other for other in people if other.colour == person.colour and other is not person]
    choices = _telling(person, doubles)
    told_by = rng.choice(choices) if doubles or rng.random() < 0.5 else ""
    return replace(person, told_by=told_by, mark=FEATURE_PARTS.get(told_by, ()))


@lru_cache(maxsize=2048)
def _footprint(
    posture: str, stance: str, arms: str, held: str, hand: str, backpack: bool
) -> tuple[float, float, float]:
    widest = Outfit("skirt", headwear="hat", backpack=backpack)
    x, y = _dressed(still_pose(posture, stance, arms, hand), widest, held, hand).corners[:2].reshape(2, -1)
    ahead, left = round(float(x.min() + x.max()) / 2, 2), round(float(y.min() + y.max()) / 2, 2)
    return ahead, left, round(float(np.hypot(x - ahead, y - left).max()) + 0.07, 2)


def _dressed(pose: Pose, outfit: Outfit, held: str, hand: str) -> Mesh:
    limbs = partial(_limbs, outfit.legwear, outfit.long_sleeves)
    torso, head = _torso(outfit.striped, outfit.backpack), _head(outfit.long_hair, outfit.headwear)
    return jointed(pose, _hips(outfit.legwear), torso, head, limbs, held, hand)


@cache
def _hips(legwear: str) -> Mesh:
    if legwear == "skirt":
        return lathe([(0.3, -0.36), (0.2, -0.05), (0.17, 0.08)], TROUSERS, 10).scaled(0.8, 1, 1).named(Part.LEGWEAR)
    return lathe([(0.08, -0.11), (0.18, -0.05), (0.17, 0.08)], TROUSERS).scaled(0.7, 1, 1).named(Part.LEGWEAR)


@cache
def _torso(striped: bool, backpack: bool) -> Mesh:
    """A collar marks the front."""
    profile = [(0.19, 0.02), (0.18, 0.13), (0.18, 0.18), (0.195, 0.29), (0.205, 0.34), (0.22, 0.45), (0.22, 0.5)]
    bands = [lathe(profile[n : n + 2], STRIPE if striped and n % 2 else MAIN, 10, (18, 378)) for n in range(6)]
    shirt = join(*bands, lathe([profile[-1], (0.15, 0.56), (0, 0.58)], MAIN, 10, (18, 378))).scaled(0.66, 1, 1)
    collar = [
        panel(0.08, 0.035, (0, 0, 0), CREAM).turned(rotation(s * 35, -25)).at(0.14, s * 0.045, 0.5) for s in (1, -1)
    ]
    pieces = [shirt.named(Part.SHIRT), *collar, lathe([(0.05, 0.55), (0.048, 0.66)], SKIN, 6)]
    if backpack:
        bag = lathe([(0, 0.12), (0.16, 0.13), (0.16, 0.42), (0.1, 0.5), (0, 0.52)], BAG).scaled(0.72, 1, 1).at(-0.22)
        pieces.append(join(bag, box((0.05, 0.19, 0.15), (-0.335, 0, 0.17), BAG)).named(Part.BACKPACK))
        pieces += [box((0.3, 0.035, 0.26), (0, y, 0.3), DARK) for y in (-0.12, 0.12)]
    return join(*pieces)


@cache
def _head(long_hair: bool, headwear: str) -> Mesh:
    pieces = [bare_head(long_hair)]
    if headwear == "hat":
        pieces.append(lathe([(0, 0.08), (0.27, 0.07), (0.15, 0.11), (0.13, 0.22), (0, 0.24)], HAT, 10))
    elif headwear == "cap":
        peak = lathe([(0, 0.055), (0.15, 0.055), (0, 0.085)], HAT, 6, (-90, 90)).scaled(1.5, 1, 1).at(0.08)
        pieces += [ball(0.172, HAT, 10, 3, (15, 90)).at(z=0.012), peak]
    elif headwear:
        pieces += [
            lathe([(0.172, 0.05), (0.172, 0.12), (0.11, 0.21), (0, 0.24)], HAT, 10),
            ball(0.05, HAT, 6, 3).at(z=0.26),
        ]
    return join(pieces[0], *(piece.named(Part.HAT) for piece in pieces[1:])).scaled(0.86, 0.82, 0.92).at(z=-0.01)


@cache
def _limbs(legwear: str, long_sleeves: bool, side: str) -> tuple[Mesh, ...]:
    arm, leg = (Part.LEFT_ARM, Part.LEFT_LEG) if side == "left" else (Part.RIGHT_ARM, Part.RIGHT_LEG)
    sleeve, cuff = (MAIN if long_sleeves else SKIN), -0.17
    upper_arm = join(
        lathe([(0, -UPPER_ARM - 0.03), (0.047, -UPPER_ARM), (0.052, cuff)], sleeve, 6),
        lathe([(0.06, cuff), (0.064, 0), (0.03, 0.045), (0, 0.05)], MAIN, 6),
    )
    forearm = lathe([(0.033, 0.03 - FOREARM), (0.047, -0.06), (0.045, 0.01)], sleeve, 6).named(arm)
    hand = ball(0.048, SKIN, 6, 3).scaled(1, 0.8, 1.3).at(z=-FOREARM).named(Part.HANDS)
    lower = TROUSERS if legwear == "trousers" else SKIN
    thigh = join(
        lathe([(0, -THIGH - 0.06), (0.066, -THIGH), (0.074, -0.32)], lower, 7),
        lathe([(0.082, -0.32), (0.096, 0.02)], TROUSERS, 7),
    )
    shin = lathe([(0.045, -SHIN), (0.068, -0.12), (0.064, 0.01)], lower, 7)
    shoe = join(box((0.17, 0.1, 0.08), (0.02, 0, -0.06), DARK), box((0.26, 0.105, 0.035), (0.06, 0, -0.07), CREAM))
    return upper_arm.named(arm), join(forearm, hand), thigh.named(leg), shin.named(leg), shoe.named(leg)
