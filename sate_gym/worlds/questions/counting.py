"""Counts. No one view shows all of a furnished room, so those answerable at once are about the sofa or table."""

from collections.abc import Iterator
from random import Random

from sate_gym.worlds.layout import HATS, ON_TABLE, SITTERS
from sate_gym.worlds.questions import seeing
from sate_gym.worlds.questions.draft import Brief, Draft
from sate_gym.worlds.questions.words import plural
from sate_gym.worlds.survey import Sight, Survey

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
