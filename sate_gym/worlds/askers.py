"""The askers of `easy`, `normal` and `hard`, one for each of SATE's ten tasks. `lifelike` rewords some of them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, pairwise, permutations
from random import Random
from typing import NamedTuple

from sate_gym.worlds import seeing
from sate_gym.worlds.levels import HATS, ON_TABLE, SITTERS
from sate_gym.worlds.paints import BRIGHT, NAMED
from sate_gym.worlds.people import SIDES, Part
from sate_gym.worlds.props import FLOOR_KINDS, HELD_KINDS, TABLE_KINDS
from sate_gym.worlds.question_types import Asker, Brief, Draft, shuffled
from sate_gym.worlds.scene import Person, Thing, capital, describe, noun, one, plural
from sate_gym.worlds.survey import Sight, Survey

# Counts. No one view shows all of a furnished room, so those answerable at once are about the sofa or table.

_IN_ROOM = (
    "How many {} are in the room?",
    "How many {} are there in the whole room?",
    "What is the total number of {} in the room?",
    "Count the {} in the room. How many are there?",
)
_IN_HATS = (
    "How many people in the room are wearing a hat?",
    "How many of the people in the room have a hat on?",
    "Count the people in the room who wear a hat. How many are there?",
)
_ON_SOFA = (
    "How many people are sitting on the sofa?",
    "How many people are seated on the sofa?",
    "Count the people on the sofa. How many are there?",
)
_ON_TABLE = (
    "How many {} are on the table?",
    "What is the number of {} on the table?",
    "Count the {} on the table. How many are there?",
)


def count_people(survey: Survey, brief: Brief, rng: Random) -> Iterator[Draft]:
    people, kind = survey.scene.people, rng.random()
    if brief.level.name != "easy" and (brief.at_once or kind < 0.15):
        seated = [seeing.noticed(survey, p).only_in(seeing.shirt(survey, p).shown) for p in seeing.sitters(survey)]
        yield _count(rng.choice(_ON_SOFA), SITTERS, seated, seeing.sofa_searched(survey))
    elif brief.level.name != "easy" and kind < 0.5:
        search = seeing.room_searched_for_people(survey) | {seeing.head(survey, person) for person in people}
        yield _count(rng.choice(_IN_HATS), HATS, [seeing.head(survey, p) for p in people if p.hat], search)
    else:
        text, everyone = rng.choice(_IN_ROOM).format("people"), [seeing.noticed(survey, person) for person in people]
        yield _count(text, brief.level.people, everyone, seeing.room_searched_for_people(survey))


def count_objects(survey: Survey, brief: Brief, rng: Random) -> Iterator[Draft]:
    if brief.level.name != "easy" and (brief.at_once or rng.random() < 0.2):
        kind, wordings, counts = brief.census.table_kind, rng.choice(_ON_TABLE), ON_TABLE
        search = seeing.table_searched(survey)
    else:
        kind, wordings, counts = brief.census.floor_kind, rng.choice(_IN_ROOM), brief.level.alike
        search = seeing.room_searched_for_props(survey)
    members = [seeing.recognised(survey, thing) for thing in survey.scene.of_kind(kind)]
    yield _count(wordings.format(plural(kind)), counts, members, search)


def _count(text: str, counts: range, members: list[Sight], search: set[Sight]) -> Draft:
    one_missing = Sight(0, 0).along_with(*members).hidden
    return Draft(text, [str(count) for count in counts], str(len(members)), search.union(members), one_missing)


# Yes or No. A "Yes" needs one clear sight; a "No" needs every place searched and every look-alike ruled out.

YES_NO = ("Yes", "No")
_PERSON_IN_ROOM = (
    "Is there a person wearing {} in the room?",
    "Is anyone in the room wearing {}?",
    "Does anybody in the room have {} on?",
    "Is someone with {} present in the room?",
)
_PERSON_ON_SOFA = (
    "Is a person wearing {} sitting on the sofa?",
    "Is anyone on the sofa wearing {}?",
    "Is there someone with {} on the sofa?",
)
_OBJECT_IN_ROOM = (
    "Is there {} in the room?",
    "Does the room contain {}?",
    "Can {} be found anywhere in the room?",
    "Is {} present in the room?",
)
_OBJECT_ON_TABLE = ("Is there {} on the table?", "Does the table have {} on it?", "Can {} be found on the table?")


def person_exists(survey: Survey, brief: Brief, rng: Random) -> Iterator[Draft]:
    present, whole_room = _plan(brief, rng)
    easy = brief.level.name == "easy"
    garments = (
        rng.choice([("shirt",), ("shirt",), ("hat",), ("shirt", "hat")]) if whole_room and not easy else ("shirt",)
    )
    wording = rng.choice(_PERSON_IN_ROOM if whole_room else _PERSON_ON_SOFA)
    people = survey.scene.people if whole_room else seeing.sitters(survey)

    def text(shirt: str, hat: str) -> str:
        colours = {"shirt": shirt, "hat": hat}
        return wording.format(" and ".join(one(f"{colours[garment]} {garment}") for garment in garments))

    def dress(person: Person) -> Sight:
        shirt, hat = seeing.shirt(survey, person), seeing.head(survey, person)
        return shirt.along_with(hat) if len(garments) == 2 else shirt if "shirt" in garments else hat

    if present:
        for person in shuffled(people, rng):
            if person.hat or "hat" not in garments:
                yield Draft(text(person.colour, person.hat), YES_NO, "Yes", [dress(person)])
        return
    if easy:
        shirt, hat = _absent(BRIGHT, (thing.colour for thing in survey.scene.things), rng), ""
    elif len(garments) == 2:  # a near miss: the shirt is there, and so, if anyone else has one, is the hat
        person = rng.choice(people)
        others = [other.hat for other in people if other.hat and other is not person]
        shirt, hat = person.colour, rng.choice(others) if others else _absent(BRIGHT, [person.hat], rng)
    else:
        shirt = _absent(list(NAMED), (person.colour for person in survey.scene.people), rng)
        hat = _absent(BRIGHT, (person.hat for person in people), rng)
    search = seeing.room_searched_for_people(survey) if whole_room else seeing.sofa_searched(survey)
    yield Draft(text(shirt, hat), YES_NO, "No", search | {dress(person) for person in people})


def object_exists(survey: Survey, brief: Brief, rng: Random) -> Iterator[Draft]:
    present, whole_room = _plan(brief, rng)
    easy = brief.level.name == "easy"
    kind = "big ball" if easy else rng.choice(list(FLOOR_KINDS if whole_room else TABLE_KINDS))
    wording = rng.choice(_OBJECT_IN_ROOM if whole_room else _OBJECT_ON_TABLE)
    alike = survey.scene.of_kind(kind)
    if present:
        for thing in shuffled(alike, rng):
            text = wording.format(one(f"{thing.colour} {noun(kind)}"))
            yield Draft(text, YES_NO, "Yes", [seeing.recognised(survey, thing)])
        return
    colour = _absent(BRIGHT, (thing.colour for thing in (survey.scene.things if easy else alike)), rng)
    search = seeing.room_searched_for_props(survey) if whole_room else seeing.table_searched(survey)
    search |= {seeing.recognised(survey, thing) for thing in alike}
    yield Draft(wording.format(one(f"{colour} {noun(kind)}")), YES_NO, "No", search)


def _plan(brief: Brief, rng: Random) -> tuple[bool, bool]:
    """Whether the answer is "Yes", and whether the question is about the whole room.

    In a furnished room, a room-wide question can be answered at once only with "Yes". Those that need moves make up
    for it with as many more "No"s, so that each wording is still even.
    """
    if brief.level.name == "easy":
        return rng.random() < 0.5, True
    share = brief.share_at_once
    surplus = min(share, 1 - share) / 2
    if rng.random() * (share if brief.at_once else 1 - share) < surplus:
        return brief.at_once, True
    return rng.random() < 0.5, not brief.at_once and rng.random() < 0.8


def _absent(colours: Sequence[str], used: Iterable[str], rng: Random) -> str:
    taken = set(used)
    return rng.choice([colour for colour in colours if colour not in taken])


# What one person is doing or holding. When they stand in a booth that no view sees into, abstention is right.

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


# Distances and directions on the floor. Each candidate must be seen in one view with what it is measured from.

MARGIN, RATIO = 0.9, 1.3
"""The winner of a distance question beats the runner-up both by so many metres and by this factor."""
DEPTH_MARGIN, DEPTH_RATIO = 0.8, 1.25
"""The same, between things that are put in order."""
AHEAD = 60
"""Things that are put in order lie within so many degrees of straight ahead."""
BEARING_MARGIN = 18
"""A thing lies within so many degrees of the direction that is its answer; the other options are 90 degrees away."""


class Wordings(NamedTuple):
    closest: tuple[str, ...]
    farthest: tuple[str, ...]
    order: tuple[str, ...]
    first_or_last: tuple[str, ...]
    where: tuple[str, ...]


WORDINGS = Wordings(
    closest=(
        "Which of these is closest to {}?",
        "Which of the following is nearest to {}?",
        "Of these, which is the shortest distance from {}?",
    ),
    farthest=("Which of these is farthest from {}?", "Which of the following is the greatest distance from {}?"),
    order=(
        "From the standpoint of {}, what is the order of these from nearest to farthest?",
        "Imagine you are {}, looking ahead. Which list runs from the nearest object to the farthest?",
        "These objects lie ahead of {}. How are they ordered from that person's standpoint, nearest first?",
    ),
    first_or_last=(
        "From the standpoint of {}, which of these objects in front of them is the {}?",
        "Imagine you are {}, looking ahead. Which of these objects is the {}?",
    ),
    where=(
        "From the standpoint of {0}, where is {1}?",
        "Imagine you are {0}, facing the way they face. Where is {1}?",
        "Relative to the way {0} is facing, in which direction is {1}?",
    ),
)
_STRAIGHT = {0: "In front of them", 90: "To their left", 180: "Behind them", -90: "To their right"}
_DIAGONAL = {
    45: "In front of them and to their left",
    135: "Behind them and to their left",
    -135: "Behind them and to their right",
    -45: "In front of them and to their right",
}


def distance_to_person(survey: Survey, brief: Brief, rng: Random, wordings: Wordings = WORDINGS) -> Iterator[Draft]:
    return _distances(survey, survey.scene.people, wordings, rng)


def distance_to_object(survey: Survey, brief: Brief, rng: Random, wordings: Wordings = WORDINGS) -> Iterator[Draft]:
    return _distances(survey, survey.scene.floor_props, wordings, rng)


def _distances(survey: Survey, anchors: Sequence[Thing], wordings: Wordings, rng: Random) -> Iterator[Draft]:
    """The options are all people or all props, which are placed alike, so that no name is the likelier answer."""
    closest = rng.random() < 0.75
    wording = rng.choice(wordings.closest if closest else wordings.farthest)
    groups: list[Sequence[Thing]] = [survey.scene.people, survey.scene.floor_props]
    for group in shuffled(groups, rng):
        for anchor in shuffled(anchors, rng):
            origin = seeing.located(survey, anchor)
            sights = {thing: origin.along_with(seeing.located(survey, thing)) for thing in group if thing is not anchor}
            distances = {thing: anchor.distance(thing) for thing, sight in sights.items() if sight.shown}
            for winner in shuffled(list(distances), rng):
                own = distances[winner]
                beaten = [t for t, other in distances.items() if _clearly_less(*(own, other)[:: 1 if closest else -1])]
                if len(beaten) >= 3:
                    chosen = [winner, *rng.sample(beaten, 3)]
                    options = [capital(describe(thing)) for thing in chosen]
                    text = wording.format(describe(anchor, rng))
                    yield Draft(text, options, options[0], [sights[thing] for thing in chosen], about=anchor)


def _clearly_less(near: float, far: float) -> bool:
    return far >= max(near + MARGIN, near * RATIO)


def depth_order(survey: Survey, brief: Brief, rng: Random, wordings: Wordings = WORDINGS) -> Iterator[Draft]:
    in_full, nearest = rng.random() < 0.65, rng.random() < 0.5
    wording = rng.choice(wordings.order if in_full else wordings.first_or_last)
    for person in _onlookers(survey, rng):
        depths = {}
        for thing in sorted(survey.scene.floor_props, key=person.distance):
            if abs(bearing := person.bearing(thing.x, thing.y)) <= AHEAD:
                depths[thing] = (person.distance(thing), person.distance(thing) * math.cos(math.radians(bearing)))
        for chosen in shuffled(list(combinations(depths, 3 if in_full else 4)), rng):
            winner = chosen[0 if nearest else -1]
            pairs = pairwise(chosen) if in_full else (pair for pair in combinations(chosen, 2) if winner in pair)
            if not all(_clearly_before(depths[near], depths[far]) for near, far in pairs):
                continue
            if in_full:
                orders = [capital(", then ".join(order)) for order in permutations(map(describe, chosen))]
                options = [orders[0], *rng.sample(orders[1:], 3)]
            else:
                options = [capital(describe(thing)) for thing in (chosen if nearest else chosen[::-1])]
            needs = [seeing.oriented(survey, person).along_with(seeing.located(survey, thing)) for thing in chosen]
            text = wording.format(describe(person, rng), "nearest" if nearest else "farthest")
            yield Draft(text, options, options[0], needs, about=person)


def _clearly_before(near: tuple[float, float], far: tuple[float, float]) -> bool:
    """Of two things, each given by its distance and its depth: the order is the same whichever is meant."""
    return far[0] >= max(near[0] + DEPTH_MARGIN, near[0] * DEPTH_RATIO) and far[1] >= near[1] + DEPTH_MARGIN


def direction(survey: Survey, brief: Brief, rng: Random, wordings: Wordings = WORDINGS) -> Iterator[Draft]:
    options, wording = rng.choice([_STRAIGHT, _DIAGONAL]), rng.choice(wordings.where)
    answer = rng.choice(list(options))
    targets = survey.scene.floor_props if rng.random() < 0.7 else survey.scene.people
    for person in _onlookers(survey, rng):
        for target in shuffled(targets, rng):
            error = (person.bearing(target.x, target.y) - answer + 180) % 360 - 180
            if abs(error) <= BEARING_MARGIN and person.distance(target) >= 1.2:
                sight = seeing.oriented(survey, person).along_with(seeing.located(survey, target))
                text = wording.format(describe(person, rng), describe(target))
                yield Draft(text, list(options.values()), options[answer], [sight], about=person)


def _onlookers(survey: Survey, rng: Random) -> list[Person]:
    """Those with a standpoint: people who look ahead rather than at the floor."""
    return shuffled([person for person in survey.scene.people if person.posture != "bending"], rng)


ASKERS: dict[str, Asker] = {
    "Human Counting": count_people,
    "Object Counting": count_objects,
    "Fine-grained Action and Pose": pose,
    "Human-Object Interaction": interaction,
    "Human Existence": person_exists,
    "Object Existence": object_exists,
    "Relative Distance to Human": distance_to_person,
    "Relative Distance to Object": distance_to_object,
    "View-Specific Depth Ordering": depth_order,
    "View-Specific Direction": direction,
}
