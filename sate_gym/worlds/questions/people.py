"""What one person is doing or holding. When they stand in a booth that no view sees into, abstention is right."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from sate_gym.worlds.people import SIDES, Part
from sate_gym.worlds.props import HELD_KINDS
from sate_gym.worlds.questions import seeing
from sate_gym.worlds.questions.draft import Brief, Draft, shuffled
from sate_gym.worlds.questions.words import capital, describe, one
from sate_gym.worlds.scene import Person
from sate_gym.worlds.survey import Sight, Survey

_UNANSWERABLE = 0.25
"""Among questions that need moves and whose wording would also fit someone in a booth."""
LEGS = (Part.LEFT_LEG, Part.RIGHT_LEG)

ARMS_ASKED = (
    "Which arm is {} raising above their head?",
    "Which of their own arms does {} hold up above their head?",
    "Look at {}. Which arm do they have raised overhead?",
)
ARMS = {"left": "Only their left arm", "right": "Only their right arm", "both": "Both arms", "neither": "Neither arm"}
STANCE_ASKED = ("How is {} standing?", "What is {} doing with their legs?", "Which describes the stance of {}?")
STANCES = {
    "together": "On both feet, close together",
    "apart": "On both feet, wide apart",
    "left lifted": "With their left foot lifted off the floor",
    "right lifted": "With their right foot lifted off the floor",
}
POSTURE_ASKED = ("What is the posture of {}?", "Which best describes the pose of {}?", "What position is {} in?")
POSTURES = {
    "standing": "Standing upright",
    "sitting": "Sitting on a seat",
    "crouching": "Crouching with bent knees",
    "bending": "Bending forward with straight legs",
}


class Holding(NamedTuple):
    """The wordings of questions about held things, the kinds that there are, and how often to ask about a booth."""

    what: tuple[str, ...]
    hand: tuple[str, ...]
    who: tuple[str, ...]
    kinds: tuple[str, ...]
    unanswerable: float = _UNANSWERABLE


HOLDING = Holding(
    what=("What is {} holding?", "Which object does {} have in their hand?", "What is {} carrying?"),
    hand=("What is {} holding, and in which of their own hands?", "Which object does {} hold, and with which hand?"),
    who=("Who is holding the {}?", "Which person has the {} in their hand?", "Who is carrying the {}?"),
    kinds=tuple(HELD_KINDS),
)


def pose(survey: Survey, brief: Brief, rng: Random) -> Iterator[Draft]:
    feature, wordings, options = rng.choice(
        [("raised", ARMS_ASKED, ARMS), ("stance", STANCE_ASKED, STANCES), ("posture", POSTURE_ASKED, POSTURES)]
    )
    wording, answer, choices = rng.choice(wordings), rng.choice(list(options)), list(options.values())
    if feature == "stance" and not brief.at_once and rng.random() < _UNANSWERABLE:
        yield from unanswerable(survey, wording, choices, LEGS, rng)
        return
    for person in shuffled(survey.scene.people, rng):
        if getattr(person, feature) == answer and (not person.place or answer == "sitting"):
            sight = {"raised": arms_shown, "stance": legs_shown, "posture": _posture}[feature](survey, person)
            yield Draft(wording.format(describe(person, rng)), choices, options[answer], [sight])


def interaction(
    survey: Survey,
    brief: Brief,
    rng: Random,
    holding: Holding = HOLDING,
    held: str = "",
    unnamed: Sequence[Person] = (),
) -> Iterator[Draft]:
    """If `held` is given, only that kind is asked about. The people in `unnamed` are never options."""
    wordings = rng.choice([holding.what, holding.what, holding.hand, holding.who])
    wording = rng.choice(wordings)
    people = [person for person in survey.scene.people if wordings is not holding.who or person not in unnamed]
    if wordings is holding.what and not brief.at_once and rng.random() < holding.unanswerable:
        options = [capital(one(kind)) for kind in rng.sample(holding.kinds, 4)]
        yield from unanswerable(survey, wording, options, (Part.HANDS,), rng)
        return
    for person in shuffled([person for person in people if person.held], rng):
        if held not in ("", person.held):
            continue
        sight = seeing.handed(survey, person).only_in(survey.sight(person, (Part.HELD, Part.HANDS), 0.75).shown)
        kinds = [person.held, *rng.sample([kind for kind in holding.kinds if kind != person.held], 3)]
        if wordings is holding.who:
            if len(people) < 4:
                return
            others = rng.sample([other for other in people if other is not person], 3)
            options = [capital(describe(someone)) for someone in (person, *others)]
            # If the holder alone were out of sight, the first view would settle it by elimination.
            another_hidden = Sight(0, 0).along_with(*(seeing.shirt(survey, other) for other in others)).hidden
            sight = Sight(sight.shown, sight.hidden & another_hidden)
            yield Draft(wording.format(person.held), options, options[0], [sight])
            continue
        if wordings is holding.hand:
            hands = sorted(SIDES, key=lambda hand: hand != person.hand)
            options = [capital(f"{one(kind)}, in their {hand} hand") for kind in kinds[:2] for hand in hands]
        else:
            options = [capital(one(kind)) for kind in kinds]
        yield Draft(wording.format(describe(person, rng)), options, options[0], [sight])


def arms_shown(survey: Survey, person: Person) -> Sight:
    left, right = (survey.sight(person, (arm,), 0.7).shown for arm in (Part.LEFT_ARM, Part.RIGHT_ARM))
    return seeing.handed(survey, person).only_in(left & right)


def legs_shown(survey: Survey, person: Person) -> Sight:
    left, right = (survey.sight(person, (leg,), 0.75).shown for leg in LEGS)
    return seeing.handed(survey, person).along_with(survey.sight(person, LEGS)).only_in(left & right)


def _posture(survey: Survey, person: Person) -> Sight:
    """A bow is foreshortened from straight ahead or behind."""
    sight = seeing.oriented(survey, person).only_in(survey.sight(person, LEGS).shown)
    return sight.only_in(survey.views_from(person, (90, -90), 60)) if person.posture == "bending" else sight


def unanswerable(
    survey: Survey, wording: str, options: Sequence[str], parts: tuple[Part, ...], rng: Random
) -> Iterator[Draft]:
    for person in survey.scene.people:
        if person.place == "booth" and survey.sight(person, parts).hidden.bit_count() == len(survey.scene.cameras):
            yield Draft(wording.format(describe(person, rng)), options, None, seeing.booth_searched(survey, person))
