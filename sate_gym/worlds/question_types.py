"""What an asker is given and what it yields, and the register of users' own askers.

An asker yields drafts about a scene, and the first whose evidence lies as wanted becomes the question. If there is
none, the asker is called again on a spare scene with a generator in the same state. So whatever it draws before it
looks at the scene, above all the answer, cannot be bent by which scenes happen to suit it: the text gives nothing away.
"""

import pkgutil
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from random import Random
from typing import Any, NamedTuple, TypeVar

from sate_gym.core.errors import SettingError, quoted
from sate_gym.sate.records import TASKS
from sate_gym.worlds.levels import LEVELS, Census, Level
from sate_gym.worlds.scene import Thing
from sate_gym.worlds.survey import Sight, Survey

T = TypeVar("T")


class Brief(NamedTuple):
    """What is wanted of a question. Most askers can ignore it.

    Attributes:
        level: The level of the scenes, whose `name` is `normal`, for example.
        at_once: Whether the first view is to settle the question. Wording that depends on this gives it away.
        share_at_once: The share of all questions for which that is so.
        census: What the round's first scene holds, on `easy`, `normal` and `hard`.
    """

    level: Level
    at_once: bool
    share_at_once: float
    census: Census


class Draft(NamedTuple):
    """A question about a scene, before its letters and its first view are chosen.

    Attributes:
        text: The question.
        options: Two to four factual options, in any order. Three or four are joined by an option to abstain.
        answer: One of `options`, or None when abstention is right.
        needs: The question is settled once each of these has been shown, by one view or by several.
        misleading: Views, with a bit each, from which a hasty answer would be wrong. They are preferred as first views.
        about: The person or prop that the text names, if the asker wants to say so.
    """

    text: str
    options: Sequence[str]
    answer: str | None
    needs: Collection[Sight]
    misleading: int = 0
    about: Thing | None = None


def fault_of(draft: object) -> str | None:
    """What is wrong with something that an asker yielded, and the cure."""
    if not isinstance(draft, Draft):
        return "is no Draft; yield Draft(text, options, answer, needs)"
    options = [] if isinstance(draft.options, str) else list(draft.options)
    if not all(isinstance(text, str) and text.strip() for text in (draft.text, *options)):
        return "has a question or an option that is blank or not text; give strings"
    if not 2 <= len(set(options)) == len(options) <= 4:
        return "must have a list of two to four options that all differ"
    if draft.answer not in options and (draft.answer is not None or len(options) == 2):
        return "has an answer that is none of its options; give one of them, or None with three or four options"
    if not draft.needs or not all(isinstance(sight, Sight) for sight in draft.needs):
        return "must list in `needs` what has to be seen, such as [survey.sight(thing)]"
    return None


def shuffled(items: Sequence[T], rng: Random) -> list[T]:
    return rng.sample(items, len(items))


Asker = Callable[[Survey, Brief, Random], Iterable[Draft]]


@dataclass(frozen=True)
class QuestionType:
    """An asker, with what `register_question_type` says of it."""

    name: str
    ask: Any
    """An `Asker`, or `module:name` until it is looked up."""
    task: str
    levels: tuple[str, ...] = ()
    counts: bool = False
    version: int = 1
    built_in: bool = False


QUESTION_TYPES: dict[str, QuestionType] = {}
"""By spelling, the types that were registered by a call."""


def register_question_type(
    name: str,
    ask: Asker | str,
    *,
    task: str | None = None,
    levels: Sequence[str] = (),
    counts: bool = False,
    version: int = 1,
    replace: bool = False,
) -> None:
    """Let generated scenes be asked a new type of question, as in `generated:normal/test?types=hat-colour`.

    Data that does not name the type is not changed by it. An installed package can offer a type with an entry point
    in the group `sate_gym.question_types`, whose name is the type's and whose object is `ask`.

    Args:
        name: Letters, digits, spaces and hyphens. A data name spells it in lower case, with hyphens for spaces.
        ask: Called with a `Survey` of a scene, a `Brief` and a `random.Random`. It yields a `Draft` for each question
            that it could ask about the scene, and the first whose evidence lies as wanted is taken. If there is none,
            it is called on another scene with the generator in the same state, so whatever it draws before it looks
            at the scene does not depend on which scenes suit it. It may be given as `module:name`.
        task: What tables call these questions. By default it is `name`.
        levels: The levels whose scenes it understands. By default it is offered on all.
        counts: Whether to offer only scenes with the same numbers of people and things as the first, so that a count
            is not bent by which scenes suit the question.
        version: Part of the data's fingerprint, as the code of `ask` is. The code of an installed package counts by
            its name only, so raise this when its questions change.
        replace: Whether it may take the place of another type of this name. Built-in types cannot be replaced.

    Raises:
        SettingError: If the name is taken or cannot stand in a data name, or `ask` cannot be called.

    >>> from sate_gym.worlds import Draft, identified, open_generated
    >>> def shirt_of_croucher(survey, brief, rng):
    ...     answer = rng.choice(["Red", "Blue"])
    ...     crouchers = [person for person in survey.scene.people if person.posture == "crouching"]
    ...     if len(crouchers) == 1 and crouchers[0].colour == answer.lower():
    ...         text = "What colour is the shirt of the person who is crouching?"
    ...         yield Draft(text, ["Red", "Blue"], answer, [identified(survey, crouchers[0])])
    >>> register_question_type("Croucher", shirt_of_croucher, replace=True)
    >>> open_generated("generated:normal/val?types=croucher", "active").question(0).task
    'Croucher'
    """
    if not isinstance(name, str) or not re.fullmatch(r"[^\W_][\w -]{0,99}", name):
        raise SettingError(
            f"A question type cannot be called {quoted(name)}. Use up to 100 letters, digits, spaces and hyphens."
        )
    if not callable(ask) and not isinstance(ask, str):
        raise SettingError(f"The question type {quoted(name)} needs a function or module:name, not {quoted(ask)}.")
    if (key := spelling(name)) in map(spelling, TASKS):
        raise SettingError(f"{quoted(name)} is built in, and its questions never change. Choose another name.")
    if (known := QUESTION_TYPES.get(key)) and not replace and _origin(known.ask) != _origin(ask):
        raise SettingError(
            f"There is already a question type {quoted(known.name)}. Choose another name, or replace=True."
        )
    levels = (levels,) if isinstance(levels, str) else tuple(levels)
    QUESTION_TYPES[key] = QuestionType(name, ask, task or name, levels, counts, version)


def registered_type(name: str, level: Level) -> QuestionType:
    """A type that is not one of the level's own, with its function loaded, if it may be asked on this level."""
    key = spelling(name)
    known = QUESTION_TYPES if key in QUESTION_TYPES else _installed() | QUESTION_TYPES
    if key in map(spelling, TASKS):
        levels = " or ".join(other.name for other in LEVELS.values() if key in map(spelling, other.tasks))
        raise SettingError(f"{quoted(name)} cannot be asked on the level {level.name}. Use {levels}.")
    if (found := known.get(key)) is None:
        raise SettingError(
            f"There is no question type {quoted(name)}. Give one of the level's own tasks, "
            + (f"or {', '.join(known)}, " if known else "")
            + "or first run the file that registers it: sate-gym --plugin FILE ..."
        )
    if found.levels and level.name not in found.levels:
        levels = " or ".join(found.levels)
        raise SettingError(f"{quoted(found.name)} cannot be asked on the level {level.name}. Use {levels}.")
    try:
        return replace(found, ask=pkgutil.resolve_name(found.ask)) if isinstance(found.ask, str) else found
    except (ModuleNotFoundError, AttributeError, ValueError) as error:
        raise SettingError(
            f"The question type {quoted(found.name)} cannot be loaded from {found.ask} ({error}). "
            "Install or correct it."
        ) from error


def spelling(name: str) -> str:
    """A type's name as data names spell it.

    >>> spelling("View-Specific Direction")
    'view-specific-direction'
    """
    return re.sub(r"[\s_-]+", "-", name.strip().lower())


def _installed() -> dict[str, QuestionType]:
    """The types that packages offer. Reading their metadata takes a moment, so it waits until a name is missing."""
    points = metadata.entry_points(group="sate_gym.question_types")
    return {spelling(point.name): QuestionType(point.name, point.value, point.name) for point in points}


def _origin(ask: Any) -> Any:
    """A notebook's cell may be run twice, and then registers a new function of the same name."""
    return (ask.__module__, ask.__qualname__) if getattr(ask, "__name__", "<lambda>") != "<lambda>" else ask
