"""What one person is doing or holding. Abstention is right if they stand in a booth, or are nowhere to be seen."""

from collections.abc import Iterator
from functools import partial
from random import Random

from sate_gym.worlds.lifelike.characters import Character
from sate_gym.worlds.lifelike.objects import HELD_KINDS
from sate_gym.worlds.lifelike.questions import searches
from sate_gym.worlds.people import Part
from sate_gym.worlds.questions import people, seeing
from sate_gym.worlds.questions.draft import Brief, Draft, shuffled
from sate_gym.worlds.questions.words import describe
from sate_gym.worlds.survey import Sight, Survey

_GESTURES = {
    "down": "Letting both arms hang down",
    "hips": "Holding both hands on their hips",
    "out": "Stretching both arms out to the sides",
    "forward": "Reaching straight ahead with both arms",
    "both": "Raising both arms above their head",
    "one": "Raising one arm and leaving the other down",
}
_POSTURES = people.POSTURES | {"kneeling": "Kneeling on both knees", "on the floor": "Sitting on the floor"}
_FEATURES = {
    "raised": (people.ARMS, (*people.ARMS_ASKED, "Which arm, if any, is {} lifting overhead?")),
    "stance": (people.STANCES, (*people.STANCE_ASKED, "Where are the feet of {}?", "Look at {}. How do they stand?")),
    "posture": (_POSTURES, (*people.POSTURE_ASKED, "Look at {}. How is their body placed?", "How is {} posed?")),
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
_HOLDING = people.Holding(
    what=(*people.HOLDING.what, "What has {} picked up?", "Look at {}. Which item are they holding on to?"),
    hand=(*people.HOLDING.hand, "Look at {}. What do they carry, and in which hand?"),
    who=(*people.HOLDING.who, "Who has picked up the {}?", "Which of these people has hold of the {}?"),
    kinds=tuple(HELD_KINDS),
    unanswerable=searches.ABSENT,  # any more, and it would be the best guess for the descriptions that suit a booth
)


def pose(survey: Survey, brief: Brief, rng: Random) -> Iterator[Draft]:
    feature = rng.choice(list(_FEATURES))
    if feature != "stance":
        return searches.sometimes_about_nothing(partial(_pose, feature), survey, brief, rng)
    if rng.random() < 0.2 and not brief.at_once:
        options, wordings = _FEATURES[feature]
        return people.unanswerable(survey, rng.choice(wordings), list(options.values()), people.LEGS, rng)
    return _pose(feature, survey, brief, rng)


def interaction(survey: Survey, brief: Brief, rng: Random) -> Iterator[Draft]:
    """Some things are easier to see than others, so the kind is drawn before any scene is looked at.

    Only those who stand hold anything, and only they wear skirts, so no option may name a skirt or shorts.
    """
    everyone = searches.interior(survey).characters
    telling = [one for one in everyone if one.told_by == "legwear" and one.outfit.legwear != "trousers"]
    return people.interaction(survey, brief, rng, _HOLDING, rng.choice(_HOLDING.kinds), telling)


def _pose(feature: str, survey: Survey, brief: Brief, rng: Random) -> Iterator[Draft]:
    options, wordings = _FEATURES[feature]
    wording, values = rng.choice(wordings), rng.sample(list(options), 4)
    for person in shuffled(searches.interior(survey).characters, rng):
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
        return people.legs_shown(survey, person)
    if feature != "posture" and person.gesture != "forward":
        return people.arms_shown(survey, person)
    limbs = people.LEGS if feature == "posture" else (Part.LEFT_ARM, Part.RIGHT_ARM)
    sight = seeing.oriented(survey, person).only_in(survey.sight(person, limbs, 0.8).shown)
    if feature == "posture" and person.posture == "standing":
        return sight
    return sight.only_in(
        survey.views_from(person, (90, -90), 55) if feature == "posture" else survey.views_from(person, (55, -55), 25)
    )
