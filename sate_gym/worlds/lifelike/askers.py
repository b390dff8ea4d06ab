"""The askers of `lifelike`.

Each draws its wording, and what it asks about, before it looks at the scene and whether or not the first view is to
settle the question. So the text tells neither the answer nor whether to move.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from random import Random

import numpy as np

from sate_gym.worlds import askers, seeing
from sate_gym.worlds.lifelike.characters import FEATURE_PARTS, SHIRTS, Character
from sate_gym.worlds.lifelike.furniture import SHELF_SPOTS, SHELVES, TENT_SPOTS
from sate_gym.worlds.lifelike.layout import Count, Interior
from sate_gym.worlds.paints import BRIGHT
from sate_gym.worlds.people import Part
from sate_gym.worlds.props import (
    ALL_FLOOR_KINDS,
    ALL_HELD_KINDS,
    ALL_TABLE_KINDS,
    SOFA_SEATS,
    TABLE_HEIGHT,
    TABLE_SPOTS,
)
from sate_gym.worlds.question_types import Asker, Brief, Draft, shuffled
from sate_gym.worlds.scene import Person, Thing, describe, one, plural
from sate_gym.worlds.survey import Sight, Survey

# What has to be seen to know all that is in a room, on a table or in a tent, and that something is not there.

SEARCHED, UNSEARCHED = 0.9, 0.25
"""A floor is searched when the views have shown this much of it. A view that hides the second share is not enough."""
ABSENT = 0.14
"""Among questions that need moves, the share that name someone or something that is nowhere to be seen."""
_PLACES = {
    "seat": (SOFA_SEATS, (0.8,), 0.5, 0.3),
    "tent": (TENT_SPOTS, (0.6,), 1.1, 0.4),
    "table": (TABLE_SPOTS, (TABLE_HEIGHT,), 0.2, 0.18),
    "cabinet": (SHELF_SPOTS, SHELVES, 0.25, 0.18),
}
"""The spots of each, their heights above the floor, and the height and width of what would be noticed there."""


def interior(survey: Survey) -> Interior:
    assert isinstance(survey.scene, Interior)
    return survey.scene


def place_searched(survey: Survey, role: str) -> set[Sight]:
    """Every spot of the seat, table, tent or cabinet, and whatever is in it."""
    scene, (spots, bases, height, width) = interior(survey), _PLACES[role]
    needs, taken = {seeing.noticed(survey, thing) for thing in scene.contents[role]}, scene.contents[role]
    known = survey.sight(scene.furniture[role], share=0.5).shown  # a glimpse of a bare spot does not say what it is on
    for base in bases:
        here = [thing for thing in taken if len(bases) == 1 or thing.z == base]
        places = [scene.furniture[role].spot(*spot) for spot in spots]
        if empty := [(x, y) for x, y in places if all(abs(t.x - x) + abs(t.y - y) > 0.26 for t in here)]:
            needs |= {spot.only_in(known) for spot in survey.hiding_places(np.array(empty).T, base, height, width)}
    return needs


def closed(survey: Survey, role: str) -> set[Sight]:
    """That the cabinet's doors are shut, or that the tent is on all four sides."""
    thing = interior(survey).furniture[role]
    if role == "tent":
        return seeing.walled_in(survey, thing)
    return {survey.sight(thing, (1,), 0.7).only_in(survey.views_from(thing, (0,), 60))}


def people_searched(survey: Survey) -> set[Sight]:
    """Everyone, every seat, and nearly all the floor on which one more could crouch. There must be no tent."""
    everyone = {seeing.noticed(survey, person) for person in survey.scene.people}
    return everyone | place_searched(survey, "seat") | _floor_searched(survey, 1.2, 0.5)


def props_searched(survey: Survey) -> set[Sight]:
    return {seeing.noticed(survey, prop) for prop in survey.scene.floor_props} | _floor_searched(survey, 0.6, 0.45)


def sometimes_about_nothing(ask: Asker, survey: Survey, brief: Brief, rng: Random) -> Iterator[Draft]:
    """The drafts of `ask`; or one of them, reworded to name what is not in the room, so that abstention is right."""
    if rng.random() >= ABSENT or brief.at_once:
        yield from ask(survey, brief, rng)
        return
    scene = interior(survey)
    draft = None if "tent" in scene.furniture else next(iter(ask(survey, brief, rng)), None)
    if draft is None or draft.about is None:
        return
    if isinstance(draft.about, Person):
        worn = {person.colour for person in scene.people}
        nothing: Thing = replace(draft.about, colour=rng.choice([colour for colour in SHIRTS if colour not in worn]))
        needs = people_searched(survey) | {seeing.shirt(survey, person) for person in scene.people}
    else:
        nothing = replace(draft.about, kind=rng.choice([kind for kind in ALL_FLOOR_KINDS if not scene.of_kind(kind)]))
        needs = props_searched(survey)
    name, other = next(pair for pair in zip(draft.about.names, nothing.names, strict=True) if pair[0] in draft.text)
    yield Draft(draft.text.replace(name, other), draft.options, None, needs)


def _floor_searched(survey: Survey, height: float, width: float) -> set[Sight]:
    """Sights that have all been shown exactly when the views seen cover `SEARCHED` of the free floor.

    A set of views covers enough unless it lies within a largest set that does not. So each such set gives one need:
    any view outside it.
    """
    sights = survey.spot_sights(survey.scene.spots_for_people, 0, height, width)
    views, patterns = len(survey.scene.cameras), Counter(sight.shown for sight in sights)
    subsets, bits = np.arange(1 << views), 1 << np.arange(views)[:, None]
    covered = ((subsets[:, None] & np.array(list(patterns), dtype=int)) > 0) @ np.array(list(patterns.values()))
    enough = covered >= SEARCHED * len(sights)
    largest = ~enough & (enough[subsets | bits] | (subsets & bits > 0)).all(axis=0)
    unseen = (np.array([sight.hidden for sight in sights], dtype=int) & bits > 0).sum(axis=1)
    hidden = int(bits[unseen > UNSEARCHED * len(sights)].sum())
    return {Sight(int(subsets[-1] & ~subset), hidden & int(subset)) for subset in subsets[largest]}


# Counts in the whole room or in one place. A tent or a cabinet may be shut, and then abstention is right.

SHUT = 0.22
"""Among questions about a tent or a cabinet that need moves. At most a fifth of all, so no better than a guess."""
_ASKED = (
    "How many {things} are {where}?",
    "How many {things} are there {where}?",
    "What is the total number of {things} {where}?",
    "Count the {things} {where}. How many are there?",
    "Altogether, how many {things} can be found {where}?",
    "Give the number of {things} {where}.",
    "If you counted the {things} {where}, what number would you reach?",
)
_HEADWEAR = ("people wearing a hat or a cap", "people with a hat or a cap on", "people in hats or caps")
_PREPOSITIONS = {"seat": ("on", "sitting on", "seated on"), "table": ("on", "on top of")}


def where(role: str, thing: Thing | None, room: str, pick: float) -> str:
    """A phrase for a place. `pick`, from 0 to 1, chooses among its wordings."""
    if thing is None:
        phrases: Sequence[str] = ("in the room", f"in the {room}", f"in this {room}", "in the whole room")
    else:
        phrases = [f"{word} {describe(thing)}" for word in _PREPOSITIONS.get(role, ("in", "inside"))]
    return phrases[int(pick * len(phrases))]


def count_people(survey: Survey, brief: Brief, rng: Random) -> Iterator[Draft]:
    scene, (role,) = interior(survey), rng.choices(("room", "headwear", "seat", "tent"), (28, 14, 26, 32))
    things = rng.choice(_HEADWEAR) if role == "headwear" else "people"
    if role in ("seat", "tent"):
        count = scene.counts.seated if role == "seat" else scene.counts.in_tent
        yield from _in_place(survey, brief, role, things, count, rng)
    elif "tent" not in scene.furniture:
        needs = people_searched(survey)
        if role == "headwear":
            needs |= {seeing.head(survey, person) for person in scene.people}
        count = scene.counts.people if role == "room" else scene.counts.headwear
        yield _draft(things, where(role, None, scene.shell.kind.name, rng.random()), count, needs, rng)


def count_objects(survey: Survey, brief: Brief, rng: Random) -> Iterator[Draft]:
    scene, (role,) = interior(survey), rng.choices(("room", "table", "cabinet"), (36, 32, 32))
    count = {"room": scene.counts.on_floor, "table": scene.counts.on_table, "cabinet": scene.counts.in_cabinet}[role]
    if role != "room":
        yield from _in_place(survey, brief, role, plural(count.kind), count, rng)
    elif "tent" not in scene.furniture:
        needs = props_searched(survey) | {seeing.recognised(survey, t) for t in scene.of_kind(count.kind)}
        yield _draft(plural(count.kind), where(role, None, scene.shell.kind.name, rng.random()), count, needs, rng)


def _in_place(survey: Survey, brief: Brief, role: str, things: str, count: Count, rng: Random) -> Iterator[Draft]:
    scene = interior(survey)
    shut = rng.random() < SHUT and role in ("tent", "cabinet") and not brief.at_once
    if role not in scene.furniture or shut == (role in scene.contents):
        return
    place = where(role, scene.furniture[role], "", rng.random())
    if shut:
        yield _draft(things, place, count, closed(survey, role), rng)._replace(answer=None)
        return
    members = [thing for thing in scene.contents[role] if thing.kind in (count.kind, "person")]
    told = {seeing.recognised(survey, thing) if count.kind else seeing.noticed(survey, thing) for thing in members}
    yield _draft(things, place, count, place_searched(survey, role) | told, rng)


def _draft(things: str, place: str, count: Count, needs: set[Sight], rng: Random) -> Draft:
    text = rng.choice(_ASKED).format(things=things, where=place)
    return Draft(text, [str(option) for option in count.options], str(count.number), needs)


# Yes or No. A "No" is often a near miss: the shirt is there, and so is the cap, but not on one person.

_PERSON = (
    "Is there a person wearing {} {}?",
    "Is anyone {1} wearing {0}?",
    "Does anybody {1} have {0} on?",
    "Can someone with {} be found {}?",
    "Is somebody {1} dressed in {0}?",
    "Would you find a person with {} {}?",
)
_OBJECT = (
    "Is there {} {}?",
    "Can {} be found {}?",
    "Is {} present {}?",
    "Has {} been left {}?",
    "Would you find {} {}?",
    "Does {} stand somewhere {}?",
)


def person_exists(survey: Survey, brief: Brief, rng: Random) -> Iterator[Draft]:
    scene, answer, role = interior(survey), rng.choice(askers.YES_NO), rng.choice(("room", "room", "seat"))
    feature, wording = rng.choice(("", "headwear", "legwear", "backpack")), rng.choice(_PERSON)
    place = where(role, scene.furniture.get(role), scene.shell.kind.name, rng.random())
    people = [person for person in scene.characters if role == "room" or person.place == "sofa"]
    if "tent" in scene.furniture and role == "room":
        return

    def text(shirt: str, model: Character) -> str:
        extra = f" and {model.features[feature].words}" if feature else ""
        return wording.format(one(f"{shirt} shirt") + extra, place)

    # For either answer, the feature is taken from someone who is there, so its words are as likely with both.
    for model in shuffled([person for person in people if not feature or feature in person.features], rng):
        dress = seeing.shirt(survey, model)
        dress = dress.along_with(survey.sight(model, FEATURE_PARTS[feature], 0.6)) if feature else dress
        if answer == "Yes":
            alike = [p for p in people if p.colour == model.colour and _same(p, model, feature)]
            if len(alike) == 1:
                yield Draft(text(model.colour, model), askers.YES_NO, answer, [dress])
        elif dress.shown:
            taken = {person.colour for person in people if _same(person, model, feature)}
            near = [person.colour for person in scene.characters if person.colour not in taken]
            shirt = rng.choice(near if near and rng.random() < 0.7 else [name for name in SHIRTS if name not in taken])
            needs = people_searched(survey) if role == "room" else place_searched(survey, role)
            needs |= {_ruled_out(survey, person, shirt, feature) for person in people}
            yield Draft(text(shirt, model), askers.YES_NO, answer, needs)


def _same(person: Character, model: Character, feature: str) -> bool:
    """Whether they have the model's feature, or one of its colour that could be taken for it."""
    return not feature or (
        feature in person.features and person.features[feature].colour == model.features[feature].colour
    )


def _ruled_out(survey: Survey, person: Character, shirt: str, feature: str) -> Sight:
    """By their shirt; or if that is the right colour, by where the feature is or would be."""
    dress = seeing.shirt(survey, person)
    if person.colour != shirt:
        return dress
    if feature in person.features:
        return dress.along_with(survey.sight(person, FEATURE_PARTS[feature], 0.6))
    if feature == "headwear":
        return dress.along_with(seeing.head(survey, person))
    return dress.only_in(seeing.located(survey, person).shown)  # a backpack's straps would show from the front


def object_exists(survey: Survey, brief: Brief, rng: Random) -> Iterator[Draft]:
    scene, answer = interior(survey), rng.choice(askers.YES_NO)
    (role,), wording = rng.choices(("room", "table", "cabinet"), (55, 32, 13)), rng.choice(_OBJECT)
    kind, near_miss = rng.choice(list(ALL_FLOOR_KINDS if role == "room" else ALL_TABLE_KINDS)), rng.random() < 0.6
    if "tent" in scene.furniture if role == "room" else role not in scene.contents:
        return
    place = where(role, scene.furniture.get(role), scene.shell.kind.name, rng.random())
    there = scene.floor_props if role == "room" else scene.contents[role]
    alike = [thing for thing in there if thing.kind == kind]
    if answer == "Yes":
        for thing in shuffled(alike, rng):
            text = wording.format(one(f"{thing.colour} {kind}"), place)
            yield Draft(text, askers.YES_NO, answer, [seeing.recognised(survey, thing)])
    elif alike or not near_miss:
        colour = rng.choice([name for name in BRIGHT if all(thing.colour != name for thing in alike)])
        needs = props_searched(survey) if role == "room" else place_searched(survey, role)
        needs |= {seeing.recognised(survey, thing) for thing in there if thing.kind == kind or thing.colour == colour}
        yield Draft(wording.format(one(f"{colour} {kind}"), place), askers.YES_NO, answer, needs)


# What one person is doing or holding. Abstention is right if they stand in a booth, or are nowhere to be seen.

_GESTURES = {
    "down": "Letting both arms hang down",
    "hips": "Holding both hands on their hips",
    "out": "Stretching both arms out to the sides",
    "forward": "Reaching straight ahead with both arms",
    "both": "Raising both arms above their head",
    "one": "Raising one arm and leaving the other down",
}
_POSTURES = askers.POSTURES | {"kneeling": "Kneeling on both knees", "on the floor": "Sitting on the floor"}
_FEATURES = {
    "raised": (askers.ARMS, (*askers.ARMS_ASKED, "Which arm, if any, is {} lifting overhead?")),
    "stance": (askers.STANCES, (*askers.STANCE_ASKED, "Where are the feet of {}?", "Look at {}. How do they stand?")),
    "posture": (_POSTURES, (*askers.POSTURE_ASKED, "Look at {}. How is their body placed?", "How is {} posed?")),
    "gesture": (
        _GESTURES,
        (
            "What is {} doing with their arms?",
            "Which describes the arms of {}?",
            "Look at {}. What gesture are they making?",
            "How does {} hold their arms?",
        ),
    ),
}
_HOLDING = askers.Holding(
    what=(*askers.HOLDING.what, "What has {} picked up?", "Look at {}. Which item are they holding on to?"),
    hand=(*askers.HOLDING.hand, "Look at {}. What do they carry, and in which hand?"),
    who=(*askers.HOLDING.who, "Who has picked up the {}?", "Which of these people has hold of the {}?"),
    kinds=tuple(ALL_HELD_KINDS),
    unanswerable=ABSENT,  # any more, and it would be the best guess for the descriptions that suit a booth
)


def pose(survey: Survey, brief: Brief, rng: Random) -> Iterator[Draft]:
    feature = rng.choice(list(_FEATURES))
    if feature != "stance":
        return sometimes_about_nothing(partial(_pose, feature), survey, brief, rng)
    if rng.random() < 0.2 and not brief.at_once:
        options, wordings = _FEATURES[feature]
        return askers.unanswerable(survey, rng.choice(wordings), list(options.values()), askers.LEGS, rng)
    return _pose(feature, survey, brief, rng)


def interaction(survey: Survey, brief: Brief, rng: Random) -> Iterator[Draft]:
    """Some things are easier to see than others, so the kind is drawn before any scene is looked at.

    Only those who stand hold anything, and only they wear skirts, so no option may name a skirt or shorts.
    """
    everyone = interior(survey).characters
    telling = [one for one in everyone if one.told_by == "legwear" and one.outfit.legwear != "trousers"]
    return askers.interaction(survey, brief, rng, _HOLDING, rng.choice(_HOLDING.kinds), telling)


def _pose(feature: str, survey: Survey, brief: Brief, rng: Random) -> Iterator[Draft]:
    options, wordings = _FEATURES[feature]
    wording, values = rng.choice(wordings), rng.sample(list(options), 4)
    for person in shuffled(interior(survey).characters, rng):
        if _value(person, feature) == values[0] and (not person.place or values[0] == "sitting"):
            text, choices = wording.format(describe(person, rng)), [options[value] for value in values]
            yield Draft(text, choices, choices[0], [_sight(survey, person, feature)], about=person)


def _value(person: Character, feature: str) -> str:
    """Empty where the options would not describe them plainly."""
    if feature == "gesture":
        plain = {"neither": "down", "both": "both"}.get(person.raised, "one")
        return "" if person.held or person.posture not in ("standing", "kneeling") else person.gesture or plain
    return str(getattr(person, feature))


def _sight(survey: Survey, person: Character, feature: str) -> Sight:
    """Arms that reach ahead, and most postures, are foreshortened from the front and the back."""
    if feature == "stance":
        return askers.legs_shown(survey, person)
    if feature != "posture" and person.gesture != "forward":
        return askers.arms_shown(survey, person)
    limbs = askers.LEGS if feature == "posture" else (Part.LEFT_ARM, Part.RIGHT_ARM)
    sight = seeing.oriented(survey, person).only_in(survey.sight(person, limbs, 0.8).shown)
    if feature == "posture" and person.posture == "standing":
        return sight
    return sight.only_in(
        survey.views_from(person, (90, -90), 55) if feature == "posture" else survey.views_from(person, (55, -55), 25)
    )


# The other levels' distances and directions, in more words, and sometimes about what is nowhere to be seen.

_WORDINGS = askers.Wordings(
    closest=(
        *askers.WORDINGS.closest,
        "Measured along the floor, which is nearest to {}?",
        "Starting from {}, which of these would you reach in the fewest steps?",
        "Which one has the smallest gap between itself and {}?",
    ),
    farthest=(
        *askers.WORDINGS.farthest,
        "Measured along the floor, which lies furthest away from {}?",
        "Starting from {}, which of these would take the most steps to reach?",
    ),
    order=(
        *askers.WORDINGS.order,
        "Take the place of {}. Going from near to far, in what order do these things come?",
        "Sort these by how far ahead of {} they are, beginning with the closest.",
    ),
    first_or_last=(
        *askers.WORDINGS.first_or_last,
        "Take the place of {}. Of these things ahead of you, which is the {}?",
        "Through the eyes of {}, which of these would be the {}?",
    ),
    where=(
        *askers.WORDINGS.where,
        "Take the place of {0}. Which way would you have to go to reach {1}?",
        "As {0} sees it, whereabouts is {1}?",
        "Where is {1}, judged from the position and heading of {0}?",
    ),
)


def _reworded(ask: Callable[..., Iterator[Draft]]) -> Asker:
    return partial(sometimes_about_nothing, partial(ask, wordings=_WORDINGS))


LIFELIKE_ASKERS: dict[str, Asker] = {
    "Human Counting": count_people,
    "Object Counting": count_objects,
    "Fine-grained Action and Pose": pose,
    "Human-Object Interaction": interaction,
    "Human Existence": person_exists,
    "Object Existence": object_exists,
    "Relative Distance to Human": _reworded(askers.distance_to_person),
    "Relative Distance to Object": _reworded(askers.distance_to_object),
    "View-Specific Depth Ordering": _reworded(askers.depth_order),
    "View-Specific Direction": _reworded(askers.direction),
}
