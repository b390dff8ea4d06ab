"""The levels of difficulty, their streams of random numbers, and the counts that a round of scenes must keep."""

from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from random import Random
from typing import NamedTuple

from sate_gym.sate.records import TASKS
from sate_gym.worlds.props import FLOOR_KINDS, TABLE_KINDS

SPLITS = ("train", "val", "test")
HATS, SITTERS, ON_TABLE = range(4), range(4), range(1, 5)
ABSTENTIONS = (
    "It cannot be determined from the views.",
    "The views do not show enough to tell.",
    "There is not enough information to answer.",
    "None of the views reveals this.",
    "It is impossible to tell.",
)


@dataclass(frozen=True)
class Level:
    """Counts that questions ask about range over exactly four values, one for each factual option.

    The fields from `people` to `radius` are for `easy`, `normal` and `hard`.
    """

    name: str
    tasks: tuple[str, ...]
    people: range = range(1)
    alike: range = range(1)
    """How many there are of the one kind of prop that is counted."""
    other_props: int = 0
    occluders: int = 0
    radius: float = 0
    views: range = range(4, 9)
    at_once: Fraction = Fraction(1, 5)
    """The share of questions that the first view settles, unless the data's name gives another."""
    abstentions: tuple[str, ...] = ABSTENTIONS


_EASY_TASKS = ("Human Counting", "Object Counting", "Human Existence", "Object Existence")
LEVELS = {
    "easy": Level("easy", _EASY_TASKS, range(4), range(4), 0, 1, 2.6, range(4, 5)),
    "normal": Level("normal", TASKS, range(4, 8), range(1, 5), 5, 2, 3.4, range(4, 9)),
    "hard": Level("hard", TASKS, range(6, 10), range(2, 6), 6, 4, 4.1, range(6, 9)),
    "lifelike": Level(
        "lifelike",
        TASKS,
        abstentions=(
            *ABSTENTIONS,
            "The cameras do not show enough to answer.",
            "This cannot be told from any view.",
            "Unable to tell from these pictures.",
        ),
    ),
    "search": Level(
        "search",
        ("Object Colour", "Shirt Colour", "Object Recognition"),
        views=range(5, 9),
        at_once=Fraction(35, 100),
        abstentions=("Cannot tell",),
    ),
}


@dataclass(frozen=True)
class World:
    """All that scenes and clips depend on. Every random draw comes from `rng`."""

    level: Level
    split: str
    seed: int

    def sequence(self, number: int) -> str:
        """The name of a round of scenes, or of a clip."""
        return f"{self.level.name}-{self.split}-{self.seed}-{number:06d}"

    def rng(self, *purpose: object) -> Random:
        """A stream of its own for each purpose. No two levels, splits or seeds share one."""
        return Random("/".join(map(str, (self.level.name, self.split, self.seed, *purpose))))


class Census(NamedTuple):
    """Everything that a question may count. It is drawn apart from the layout, and each number evenly.

    A layout that does not suit a question is drawn again with the same census, so no count is favoured.
    """

    people: int
    hats: int
    sitters: int
    floor_kind: str
    on_floor: int
    table_kind: str
    on_table: int

    @classmethod
    def drawn(cls, level: Level, rng: Random) -> "Census":
        people = rng.choice(level.people), rng.choice(HATS), rng.choice(SITTERS)
        floor_kind = "big ball" if level.name == "easy" else rng.choice(list(FLOOR_KINDS))
        return cls(*people, floor_kind, rng.choice(level.alike), rng.choice(list(TABLE_KINDS)), rng.choice(ON_TABLE))


def keeps_census(attempt: int) -> bool:
    """Counts must keep the round's census. Other questions may need another: no one holds things if all are seated."""
    return attempt < 3 or attempt % 2 == 0


@lru_cache(maxsize=64)
def census_of(world: World, round_: int, attempt: int) -> Census:
    return Census.drawn(world.level, world.rng("census", round_, 0 if keeps_census(attempt) else attempt))
