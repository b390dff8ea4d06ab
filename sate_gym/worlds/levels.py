"""Difficulty levels, splits, and the names by which they are asked for."""

import hashlib
import random
import re
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from sate_gym.core.arguments import whole_number
from sate_gym.core.errors import SettingError, quoted
from sate_gym.core.fingerprints import fingerprint
from sate_gym.core.sources import DataSummary
from sate_gym.sate.records import TASKS
from sate_gym.worlds.question_types import QuestionType, is_built_in, question_type, spelling

SPLITS = ("train", "val", "test")
MAX_INDEX = 2**63 - 1
MAX_TYPES = 64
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

    The fields from `people` to `radius` are for the default layout. The others lay themselves out.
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
    layout: str = "sate_gym.worlds.layout:lay_out_round"
    """The function that builds a scene from a spec, the number of a round and that of an attempt."""
    at_once: Fraction = Fraction(1, 5)
    """The share of questions that the first view settles, unless the data's name gives another."""
    abstentions: tuple[str, ...] = ABSTENTIONS
    type_prefix: str = ""
    """What stands before a task in the name of the question type that asks it on this level."""

    def question_type(self, name: str) -> QuestionType:
        """The level's own way to ask a task, or else any registered type."""
        own = spelling(name) in map(spelling, self.tasks)
        return question_type(self.type_prefix + name if own else name, self.name)


_EASY_TASKS = ("Human Counting", "Object Counting", "Human Existence", "Object Existence")
LEVELS = {
    "easy": Level("easy", _EASY_TASKS, range(4), range(4), 0, 1, 2.6, range(4, 5)),
    "normal": Level("normal", TASKS, range(4, 8), range(1, 5), 5, 2, 3.4, range(4, 9)),
    "hard": Level("hard", TASKS, range(6, 10), range(2, 6), 6, 4, 4.1, range(6, 9)),
    "lifelike": Level(
        "lifelike",
        TASKS,
        views=range(4, 9),
        layout="sate_gym.worlds.lifelike.layout:lay_out_interior",
        type_prefix="lifelike ",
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
        layout="sate_gym.worlds.search.layout:lay_out_bays",
        at_once=Fraction(35, 100),
        type_prefix="search ",
        abstentions=("Cannot tell",),
    ),
}


@dataclass(frozen=True)
class Spec:
    """A parsed `generated:LEVEL/SPLIT?at_once=0.5&seed=1&types=a+b`. `str` gives its one canonical spelling."""

    level: Level
    split: str
    at_once: Fraction
    seed: int = 0
    chosen: tuple[QuestionType, ...] = ()
    """The types that are asked instead of the level's own."""

    @cached_property
    def types(self) -> tuple[QuestionType, ...]:
        """Consecutive indices go through these."""
        return self.chosen or tuple(map(self.level.question_type, self.level.tasks))

    @cached_property
    def tasks(self) -> tuple[str, ...]:
        return tuple(kind.task for kind in self.chosen) or self.level.tasks

    def __str__(self) -> str:
        settings = [f"at_once={float(self.at_once):g}"] if self.at_once != self.level.at_once else []
        settings += [f"seed={self.seed}"] if self.seed else []
        names = [spelling(kind.task if is_built_in(kind) else kind.name) for kind in self.chosen]
        settings += [f"types={'+'.join(names)}"] if names else []
        return f"generated:{self.level.name}/{self.split}" + ("?" + "&".join(settings) if settings else "")

    def other_split(self, split: str) -> str:
        """The name of another split, with the same types of question and otherwise the level's own settings."""
        return str(Spec(self.level, split, self.level.at_once, chosen=self.chosen))

    def sequence(self, number: int) -> str:
        """The name of a round of scenes, or of a clip."""
        return f"{self.level.name}-{self.split}-{self.seed}-{number:06d}"

    def rng(self, *purpose: object) -> random.Random:
        """A stream of its own for each purpose. No two levels, splits or seeds share one."""
        return random.Random("/".join(map(str, (self.level.name, self.split, self.seed, *purpose))))


def parse_spec(text: str, settings: tuple[str, ...] = ("at_once", "seed", "types")) -> Spec:
    """Read a name of generated data, which may carry any of `settings` as a query."""
    name, _, query = text.strip().lower().partition("?")
    match = re.fullmatch(r"generated:(\w+)[/\\](\w+)", name)
    if not match or match[1] not in LEVELS or match[2] not in SPLITS:
        raise SettingError(
            f"{quoted(text)} does not name generated data. Write generated:LEVEL/SPLIT, where LEVEL is "
            f"{', '.join(LEVELS)} and SPLIT is {', '.join(SPLITS)}; for example generated:normal/test."
        )
    given: dict[str, str] = {}
    for pair in filter(None, query.split("&")):
        key, _, value = pair.partition("=")
        if key not in settings or key in given:
            raise SettingError(
                f"{quoted(text)}: cannot use {quoted(pair)}. Give each of {', '.join(settings)} at most once."
            )
        given[key] = value
    at_once, seed = given.get("at_once", f"{float(LEVELS[match[1]].at_once):g}"), given.get("seed", "0")
    if not re.fullmatch(r"0|1(\.0{0,4})?|0?\.[0-9]{1,4}", at_once):
        raise SettingError(f"{quoted(text)}: at_once must be a share from 0 to 1 with up to 4 decimals, such as 0.5.")
    if not re.fullmatch(r"[0-9]{1,19}", seed):
        raise SettingError(f"{quoted(text)}: seed must be a whole number from 0 up, with at most 19 digits.")
    level, names = LEVELS[match[1]], re.split(r"[+,]", given["types"]) if "types" in given else []
    if len(names) > MAX_TYPES or not all(map(str.strip, names)):
        raise SettingError(f"{quoted(text)}: types must name 1 to {MAX_TYPES} question types, with + between them.")
    return Spec(level, match[2], Fraction(at_once), int(seed), tuple(map(level.question_type, names)))


def summarise(spec: Spec, content: str, version: int, total: int | None) -> DataSummary:
    """A spec and a generator version fix the content, so nothing need be built to fingerprint it."""
    for kind in spec.chosen:
        content += "" if is_built_in(kind) else f" {fingerprint((kind.ask, kind.task, kind.counts, kind.version))}"
    digest = hashlib.sha256(f"{spec} {content} {version}".encode()).hexdigest()[:16]
    return DataSummary(name=str(spec), fingerprint=f"v{version}-{digest}", total=total, generated=True)


def checked_index(index: object, summary: DataSummary) -> int:
    last = MAX_INDEX if summary.total is None else summary.total - 1
    return whole_number(f"An index of {summary.name}", index, 0, last)
