"""What has to be seen to know each kind of fact."""

import numpy as np

from sate_gym.worlds.people import Part
from sate_gym.worlds.props import COLOURED, SOFA_SEATS, TABLE_HEIGHT, TABLE_KINDS, TABLE_SPOTS
from sate_gym.worlds.scene import Person, Thing
from sate_gym.worlds.survey import Sight, Survey

_CLOTHED = (Part.SHIRT, Part.LEFT_ARM, Part.RIGHT_ARM)


def shirt(survey: Survey, person: Thing) -> Sight:
    """Who someone is. A sleeve would give it away, so they are hidden only if their arms are too."""
    return Sight(survey.sight(person, (Part.SHIRT,), 0.4).shown, survey.sight(person, _CLOTHED).hidden)


def identified(survey: Survey, thing: Thing) -> Sight:
    """Where it can be told which person or prop this is: the views that show all that `describe` says of it.

    Args:
        survey: Of the thing's scene.
        thing: A person, or a prop with a colour.

    Returns:
        A `Sight` to put in a draft's `needs`, alone or `along_with` others.
    """
    if not isinstance(thing, Person):
        return recognised(survey, thing)
    dress = shirt(survey, thing)
    mark = survey.sight(thing, thing.mark, 0.6) if thing.mark else dress
    return Sight(dress.shown & mark.shown, dress.hidden & mark.hidden)


def head(survey: Survey, person: Thing) -> Sight:
    """Whether someone wears a hat, and which way they look."""
    return survey.sight(person, (Part.HEAD, Part.HAT), 0.75)


def noticed(survey: Survey, thing: Thing) -> Sight:
    """That something is there, and of what kind."""
    if isinstance(thing, Person):
        return Sight(head(survey, thing).shown | shirt(survey, thing).shown, survey.sight(thing).hidden)
    return survey.sight(thing, share=0.55)


def recognised(survey: Survey, prop: Thing, share: float = 0.7) -> Sight:
    """A prop's kind and its colour: the leaves of a plant do not tell which pot it is."""
    return survey.sight(prop, share=share).only_in(survey.sight(prop, (COLOURED,), share).shown)


def located(survey: Survey, thing: Thing) -> Sight:
    """Where it can be told both which person or prop this is and where it stands, for which most of it must show.

    Args:
        survey: Of the thing's scene.
        thing: A person, or a prop with a colour.

    Returns:
        A `Sight`. To compare two places, ask for one `along_with` the other.
    """
    if isinstance(thing, Person):
        return survey.sight(thing, share=0.75).along_with(identified(survey, thing))
    return recognised(survey, thing, 0.8)


def oriented(survey: Survey, person: Person) -> Sight:
    """Who someone is, where they stand and which way they face."""
    return located(survey, person).only_in(head(survey, person).shown)


def handed(survey: Survey, person: Person) -> Sight:
    """Who someone is, from the front or back, where their left can be told from their right."""
    return identified(survey, person).only_in(head(survey, person).shown & survey.views_from(person, (0, 180), 52))


def tableware(survey: Survey) -> list[Thing]:
    return survey.scene.of_kind(*TABLE_KINDS)


def sitters(survey: Survey) -> list[Person]:
    return [person for person in survey.scene.people if person.place == "sofa"]


def room_searched_for_people(survey: Survey) -> set[Sight]:
    """Every free spot where someone could crouch, every seat, and whatever takes up the other spots."""
    places = survey.hiding_places(survey.scene.spots_for_people, 0, 1.2, 0.5)
    return places | sofa_searched(survey) | _floor_taken(survey)


def room_searched_for_props(survey: Survey) -> set[Sight]:
    return survey.hiding_places(survey.scene.spots_for_props, 0, 0.54, 0.45) | _floor_taken(survey)


def sofa_searched(survey: Survey) -> set[Sight]:
    seats = [sofa.spot(*seat) for sofa in survey.scene.of_kind("sofa") for seat in SOFA_SEATS]
    return _searched(survey, seats, list(sitters(survey)), 0.8, 0.5, 0.3)


def table_searched(survey: Survey) -> set[Sight]:
    spots = [table.spot(*spot) for table in survey.scene.of_kind("table") for spot in TABLE_SPOTS]
    return _searched(survey, spots, tableware(survey), TABLE_HEIGHT, 0.2, 0.18)


def booth_searched(survey: Survey, person: Person) -> set[Sight]:
    """Who is in the booth, and that each of its four sides is closed."""
    (booth,) = survey.scene.of_kind("booth")
    return walled_in(survey, booth) | {identified(survey, person)}


def walled_in(survey: Survey, thing: Thing) -> set[Sight]:
    """Each of four walls, which are the thing's parts 0 to 3, from its outside."""
    facing = [survey.views_from(thing, (90 * side,), 75) for side in range(4)]
    away = [survey.views_from(thing, (90 * side + 180,), 90) for side in range(4)]
    return {Sight(survey.sight(thing, (side,), 0.5).shown & facing[side], away[side]) for side in range(4)}


def _floor_taken(survey: Survey) -> set[Sight]:
    standing = [person for person in survey.scene.people if person.place != "sofa"]
    return {noticed(survey, thing) for thing in [*standing, *survey.scene.floor_props]}


def _searched(survey: Survey, spots: list[tuple[float, float]], there: list[Thing], *outline: float) -> set[Sight]:
    taken = {(thing.x, thing.y) for thing in there}
    empty = [spot for spot in spots if spot not in taken]
    places = survey.hiding_places(np.array(empty).T, *outline) if empty else set()
    return places | {noticed(survey, thing) for thing in there}
