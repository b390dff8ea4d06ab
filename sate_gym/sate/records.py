"""SATE's actions, and the immutable records that its data is read into."""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Literal

import msgspec

Setting = Literal["active", "passive"]
ENV_IDS: dict[Setting, str] = {"active": "SATE-Active-v0", "passive": "SATE-Passive-v0"}
OPTION_LETTERS = "ABCDE"
ACTION_LETTERS = "XY" + OPTION_LETTERS
LEAP_LETTERS = "VW"
MAX_VIEWS = 64
SPLITS = ("train", "val", "test")
GENERATED_FORMAT = 1
"""Of the `generated` field, which marks a record that was exported from generated scenes."""

TASKS = (
    "Human Counting",
    "Object Counting",
    "Fine-grained Action and Pose",
    "Human-Object Interaction",
    "Human Existence",
    "Object Existence",
    "Relative Distance to Human",
    "Relative Distance to Object",
    "View-Specific Depth Ordering",
    "View-Specific Direction",
)
EXPLORE_OPTION = "Move and explore more views."
"""The option by which a single-view training row offers to move."""
ABSTENTION = "What is asked about is not there, or the views do not show enough to tell."
"""The wording of the abstention in questions that sate-gym writes about real scenes."""

_ABSTAINS = re.compile(
    r"\b(?:(?:cannot|can ?not|can['’]t|unable to|impossible to|not possible to) (?:be )?"
    r"(?:told|tell|determined?|answer(?:ed)?|say|known?)"
    r"|(?:not|n['’]t) (?:show |give |have )?enough (?:information|evidence|to (?:tell|answer))"
    r"|insufficient (?:information|evidence|to answer)|none of the views)\b",
    re.IGNORECASE,
)


class Action(IntEnum):
    """What a SATE environment takes: a move round the ring, one of the options A to E, or giving up.

    >>> Action.from_letter("X").name, Action.B.letter
    ('LEFT', 'B')
    """

    LEFT = 0
    """Clockwise seen from above: from view k to view k + 1. Its letter is X."""
    RIGHT = 1
    """From view k to view k − 1. Its letter is Y."""
    A = 2
    B = 3
    C = 4
    D = 5
    E = 6
    FORFEIT = 7
    """What an unreadable reply becomes. It ends the episode as wrong."""

    @property
    def letter(self) -> str:
        """X, Y or A to E; empty for `FORFEIT`."""
        return ACTION_LETTERS[self : self + 1]

    @property
    def is_move(self) -> bool:
        return self in (Action.LEFT, Action.RIGHT)

    @classmethod
    def from_letter(cls, letter: str | None) -> "Action":
        """The action for a capital letter. Anything else is `FORFEIT`."""
        return next((action for action in cls if action.letter == letter), cls.FORFEIT)


class Leap(IntEnum):
    """The two further moves of an environment with `reach=2`, which pass a camera without looking through it."""

    FAR_LEFT = 8
    """From view k to view k + 2. Its letter is V."""
    FAR_RIGHT = 9
    """From view k to view k − 2. Its letter is W."""

    @property
    def letter(self) -> str:
        return LEAP_LETTERS[self - Leap.FAR_LEFT]

    @property
    def is_move(self) -> bool:
        return True


AnyAction = Action | Leap
ACTIONS: tuple[AnyAction, ...] = (*Action, *Leap)
"""By their number."""
BY_NAME = {action.name: action for action in ACTIONS}
BY_LETTER: dict[str | None, AnyAction] = {action.letter or None: action for action in ACTIONS}
STRIDES: dict[AnyAction, int] = {Action.LEFT: 1, Action.RIGHT: -1, Leap.FAR_LEFT: 2, Leap.FAR_RIGHT: -2}
"""How many views each move goes clockwise."""


class Evidence(msgspec.Struct, frozen=True, kw_only=True):
    """Where the answer to a question can be seen. Generated scenes know this, and a record may declare it.

    Attributes:
        sufficient: The smallest sets of views that settle the question. Seeing all of any one set is enough.
        abstention: The letter of the option that declines to answer, or empty. The others are the factual options.

    >>> Evidence(sufficient=((2,), (3, 4)))  # view 2, or views 3 and 4 together
    Evidence(sufficient=((2,), (3, 4)), abstention='')
    """

    sufficient: tuple[tuple[int, ...], ...]
    abstention: str = ""


class Question(msgspec.Struct, frozen=True, kw_only=True):
    """One question about a ring of views. Views count from 1, as they do in the files and in `info`.

    Attributes:
        index: An id, unique within its source. It is not a position.
        dataset: The collection that the scene comes from.
        scene: The scene's name there. Intervals resample scenes, which `dataset` and `scene` identify together.
        task: What kind of question it is, such as `Human Counting`. Figures are also given by task.
        text: The question.
        options: Five strings, for A to E; empty where the option is absent.
        answer: The letter of the right option.
        num_views: How many views the ring has.
        shown_views: What the first turn shows: the one first view (Active), or all the given views in order (Passive).
        image_paths: One for each view, relative to the question file. Empty when views are made on demand.
        evidence: The views that show the answer, if they are known.
    """

    index: int
    dataset: str
    scene: str
    task: str
    text: str
    options: tuple[str, ...]
    answer: str
    num_views: int
    shown_views: tuple[int, ...]
    image_paths: tuple[str, ...] = ()
    evidence: Evidence | None = None


class TrainingRow(msgspec.Struct, frozen=True, kw_only=True):
    """One single-view training example. `EXPLORE_OPTION` is the right answer in `active` rows."""

    index: int
    dataset: str
    setting: Setting
    task: str
    text: str
    options: tuple[str, ...]
    answer: str
    image_path: str


def view_after(view: int, move: AnyAction, num_views: int) -> int:
    """Where a move leads. Views count from 1, and the ring wraps."""
    return (view - 1 + STRIDES[move]) % num_views + 1


def in_task_order(tasks: Iterable[str]) -> list[str]:
    """The benchmark's ten in its own order, then any others."""
    return sorted(tasks, key=lambda name: (TASKS.index(name) if name in TASKS else len(TASKS), name))


def abstention_among(options: Sequence[str]) -> str:
    """The letter of the one option that is worded like "It cannot be determined", if there is just one."""
    found = [letter for letter, text in zip(OPTION_LETTERS, options, strict=False) if _ABSTAINS.search(text)]
    return found[0] if len(found) == 1 else ""


def abstention_of(question: Question) -> str:
    """The letter of the option that declines to answer, as declared or else by its wording. Empty if there is none."""
    return question.evidence.abstention if question.evidence else abstention_among(question.options)


def minimal_sets(sets: Iterable[Iterable[int]]) -> tuple[tuple[int, ...], ...]:
    """The same evidence in one standard form: sorted, and without sets that hold another.

    >>> minimal_sets([[4, 3], [2], [2, 1]])
    ((2,), (3, 4))
    """
    kept: list[frozenset[int]] = []
    for views in sorted(set(map(frozenset, sets)), key=lambda views: (len(views), sorted(views))):
        if not any(smaller < views for smaller in kept):
            kept.append(views)
    return tuple(tuple(sorted(views)) for views in kept)
