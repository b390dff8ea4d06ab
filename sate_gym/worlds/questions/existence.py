"""Yes or No. A "Yes" needs one clear sight; a "No" needs every place searched and every look-alike ruled out."""

from collections.abc import Iterable, Iterator, Sequence
from random import Random

from sate_gym.worlds.colours import BRIGHT, NAMED
from sate_gym.worlds.props import FLOOR_KINDS, TABLE_KINDS
from sate_gym.worlds.questions import seeing
from sate_gym.worlds.questions.draft import Brief, Draft, shuffled
from sate_gym.worlds.questions.words import noun, one
from sate_gym.worlds.scene import Person
from sate_gym.worlds.survey import Sight, Survey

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
                yield _yes(text(person.colour, person.hat), dress(person))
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
    yield _no(text(shirt, hat), search | {dress(person) for person in people})


def object_exists(survey: Survey, brief: Brief, rng: Random) -> Iterator[Draft]:
    present, whole_room = _plan(brief, rng)
    easy = brief.level.name == "easy"
    kind = "big ball" if easy else rng.choice(list(FLOOR_KINDS if whole_room else TABLE_KINDS))
    wording = rng.choice(_OBJECT_IN_ROOM if whole_room else _OBJECT_ON_TABLE)
    alike = survey.scene.of_kind(kind)
    if present:
        for thing in shuffled(alike, rng):
            yield _yes(wording.format(one(f"{thing.colour} {noun(kind)}")), seeing.recognised(survey, thing))
        return
    colour = _absent(BRIGHT, (thing.colour for thing in (survey.scene.things if easy else alike)), rng)
    search = seeing.room_searched_for_props(survey) if whole_room else seeing.table_searched(survey)
    yield _no(
        wording.format(one(f"{colour} {noun(kind)}")), search | {seeing.recognised(survey, thing) for thing in alike}
    )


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


def _yes(text: str, sight: Sight) -> Draft:
    return Draft(text, ("Yes", "No"), "Yes", [sight])


def _no(text: str, needs: set[Sight]) -> Draft:
    return Draft(text, ("Yes", "No"), "No", needs)
