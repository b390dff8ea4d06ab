"""Generated questions for the SATE environments. A question depends on its spec and index, and on nothing else."""

import hashlib
import math
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from random import Random
from typing import NamedTuple

import msgspec
import numpy as np

from sate_gym.core.arguments import whole_number
from sate_gym.core.errors import DataError, SettingError, quoted
from sate_gym.core.fingerprints import fingerprint
from sate_gym.core.images import Pixels, Size
from sate_gym.core.sources import DataSummary
from sate_gym.sate.data.sources import QuestionSource
from sate_gym.sate.records import OPTION_LETTERS, Evidence, Question, Setting
from sate_gym.worlds.askers import ASKERS
from sate_gym.worlds.layout import lay_out_room
from sate_gym.worlds.levels import LEVELS, SPLITS, Level, World, census_of, keeps_census
from sate_gym.worlds.lifelike.askers import LIFELIKE_ASKERS
from sate_gym.worlds.lifelike.layout import lay_out_interior
from sate_gym.worlds.question_types import Brief, Draft, QuestionType, fault_of, registered_type, shuffled, spelling
from sate_gym.worlds.render import render
from sate_gym.worlds.scene import Scene
from sate_gym.worlds.search import SEARCH_ASKERS, Bays, lay_out_bays
from sate_gym.worlds.survey import Survey, first_views, sufficient_sets, views_in

VERSION = 1
"""Of the generator. It goes up whenever a spec's questions or pictures change."""
DATASET = "Generated"
SIZES = {"val": 500, "test": 1000}
MAX_SHOWN = 4
"""No question needs more views than this, and no Passive question shows more."""
MAX_INDEX = 2**63 - 1
MAX_TYPES = 64
_MAX_ATTEMPTS = 2000
_LEVEL_LAYOUTS: dict[str, Callable[[World, int, int], Scene]] = {"search": lay_out_bays, "lifelike": lay_out_interior}
_LEVEL_ASKERS = {"search": SEARCH_ASKERS, "lifelike": LIFELIKE_ASKERS}
"""The levels that are in neither table have `lay_out_room` and `ASKERS`."""


@dataclass(frozen=True)
class Spec(World):
    """A parsed `generated:LEVEL/SPLIT?at_once=0.5&seed=1&types=a+b`. `str` gives its one canonical spelling."""

    at_once: Fraction
    chosen: tuple[QuestionType, ...] = ()
    """The types that are asked instead of the level's own."""

    @cached_property
    def types(self) -> tuple[QuestionType, ...]:
        """Consecutive indices go through these."""
        return self.chosen or tuple(_question_type(task, self.level) for task in self.level.tasks)

    @cached_property
    def tasks(self) -> tuple[str, ...]:
        return tuple(kind.task for kind in self.chosen) or self.level.tasks

    @cached_property
    def world(self) -> World:
        """Specs that differ only in their questions have this in common, and so share their scenes."""
        return World(self.level, self.split, self.seed)

    def __str__(self) -> str:
        settings = [f"at_once={float(self.at_once):g}"] if self.at_once != self.level.at_once else []
        settings += [f"seed={self.seed}"] if self.seed else []
        names = [spelling(kind.name) for kind in self.chosen]
        settings += [f"types={'+'.join(names)}"] if names else []
        return f"generated:{self.level.name}/{self.split}" + ("?" + "&".join(settings) if settings else "")

    def other_split(self, split: str) -> str:
        """The name of another split, with the same types of question and otherwise the level's own settings."""
        return str(Spec(self.level, split, 0, self.level.at_once, self.chosen))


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
    return Spec(level, match[2], int(seed), Fraction(at_once), tuple(_question_type(name, level) for name in names))


def _question_type(name: str, level: Level) -> QuestionType:
    """The level's own way to ask a task, or else a registered type."""
    for task in level.tasks:
        if spelling(task) == spelling(name):
            askers = _LEVEL_ASKERS.get(level.name, ASKERS)
            return QuestionType(task, askers[task], task, counts="Counting" in task, built_in=True)
    return registered_type(name, level)


def summarise(spec: Spec, content: str, version: int, total: int | None) -> DataSummary:
    """A spec and a generator version fix the content, so nothing need be built to fingerprint it."""
    for kind in spec.chosen:
        content += "" if kind.built_in else f" {fingerprint((kind.ask, kind.task, kind.counts, kind.version))}"
    digest = hashlib.sha256(f"{spec} {content} {version}".encode()).hexdigest()[:16]
    return DataSummary(name=str(spec), fingerprint=f"v{version}-{digest}", total=total, generated=True)


def checked_index(index: object, summary: DataSummary) -> int:
    last = MAX_INDEX if summary.total is None else summary.total - 1
    return whole_number(f"An index of {summary.name}", index, 0, last)


class Posed(NamedTuple):
    """A question for both settings."""

    active: Question
    passive_views: tuple[int, ...]


class GeneratedSource:
    """A `QuestionSource`. Consecutive indices go through the level's tasks, and each such round has its own scenes."""

    def __init__(self, spec: Spec, setting: Setting, tasks: Sequence[str] | None = None) -> None:
        offered = spec.tasks
        spelt = {task.casefold(): task for task in offered}
        tasks = None if tasks is None else [spelt.get(task.casefold(), task) for task in tasks]
        if tasks is not None and (not tasks or any(task not in offered for task in tasks)):
            lacking = ", ".join(quoted(task) for task in tasks if task not in offered) or "an empty list of tasks"
            raise SettingError(f"{spec} has no questions for {lacking}. Its tasks are: {', '.join(offered)}.")
        self.spec, self.setting = spec, setting
        self.max_shown = 1 if setting == "active" else MAX_SHOWN
        self._slots = [slot for slot, task in enumerate(offered) if tasks is None or task in tasks]
        total = SIZES.get(spec.split)
        self.indices: Sequence[int] | None = None
        if total is not None:
            self.indices = tuple(index for index in range(total) if index % len(offered) in self._slots)
        self.summary = summarise(spec, setting, VERSION, total)
        self.splits = frozenset([spec.split])

    def only_tasks(self, tasks: Sequence[str]) -> "GeneratedSource":
        return GeneratedSource(self.spec, self.setting, tasks)

    def other_split(self, split: str) -> str:
        return self.spec.other_split(split)

    def question(self, index: int) -> Question:
        index, tasks = checked_index(index, self.summary), self.spec.tasks
        if self.indices is not None and index % len(tasks) not in self._slots:
            raise SettingError(
                f"Question {index} of {self.spec} is on {tasks[index % len(tasks)]}, which `tasks` leaves out."
            )
        active, passive_views = pose_question(self.spec, index)
        return active if self.setting == "active" else msgspec.structs.replace(active, shown_views=passive_views)

    def sample(self, rng: np.random.Generator) -> Question:
        if self.indices is not None:
            return self.question(self.indices[int(rng.integers(len(self.indices)))])
        slot = self._slots[rng.integers(len(self._slots))]
        return self.question(int(rng.integers(2**48)) * len(self.spec.tasks) + slot)  # exact as a JSON number too

    def signposted(self, question: Question) -> bool:
        """Whether an arrow in the first view points the shorter way."""
        scene = scene_of(self.spec, question)
        return isinstance(scene, Bays) and scene.signposted and question.shown_views == (scene.entrance + 1,)

    def view_key(self, question: Question, view: int) -> Hashable:
        return question.scene, view

    def load_view(self, question: Question, view: int, size: Size) -> Pixels:
        if not 1 <= view <= question.num_views:
            raise SettingError(f"Question {question.index} has views 1 to {question.num_views}, not {quoted(view)}.")
        scene = scene_of(self.spec, question)
        return render(scene, scene.cameras[view - 1], size)


def open_generated(spec: str, setting: Setting, tasks: Sequence[str] | None = None) -> QuestionSource:
    """The questions named by `generated:LEVEL/SPLIT`. Nothing is built until a question is asked for.

    Args:
        spec: The data's name, which may end in settings such as `?at_once=0.5&seed=1&types=hat-colour`.
        setting: `active` or `passive`.
        tasks: Keep only the questions of these tasks. That changes no question and no index.

    Returns:
        A source to give to an environment as `data`, or to read questions and views from.

    Raises:
        SettingError: If the name, a question type or a task is not known.

    >>> open_generated("generated:easy/test", "active").question(0).task
    'Human Counting'
    """
    return GeneratedSource(parse_spec(spec), setting, tasks)


def scene_of(spec: Spec, question: Question) -> Scene:
    """The scene that a question is about."""
    sequence, _, attempt = question.scene.partition("/")
    return survey_of(spec.world, int(sequence.rpartition("-")[2]), int(attempt)).scene


@lru_cache(maxsize=256)
def pose_question(spec: Spec, index: int) -> Posed:
    """Ask about the round's first scene, or else about the first spare one that suits the question."""
    round_, slot = divmod(index, len(spec.tasks))
    kind = spec.types[slot]
    at_once = math.floor((round_ + slot + 1) * spec.at_once) > math.floor((round_ + slot) * spec.at_once)
    brief = Brief(spec.level, at_once, float(spec.at_once), census_of(spec.world, round_, 0))
    for attempt in range(_MAX_ATTEMPTS):
        if kind.counts and not keeps_census(attempt):
            continue
        survey = survey_of(spec.world, round_, attempt)
        num_views = len(survey.scene.cameras)
        for draft in kind.ask(survey, brief, spec.rng("question", index)) or ():
            if fault := fault_of(draft):
                raise DataError(f"{spec}, question {index}: what the question type {quoted(kind.name)} gave {fault}.")
            if starts := first_views(draft.needs, at_once) & (1 << num_views) - 1:
                sufficient = sufficient_sets(frozenset(sight.shown for sight in draft.needs), num_views)
                if len(sufficient[0]) > MAX_SHOWN:
                    continue
                rng = spec.rng("presentation", index)
                if starts & draft.misleading and rng.random() < 0.7:
                    starts &= draft.misleading
                options, answer, abstention = _lettered(draft, spec.level.abstentions, rng)
                question = Question(
                    index=index,
                    dataset=DATASET,
                    scene=f"{spec.sequence(round_)}/{attempt}",
                    task=kind.task,
                    text=draft.text,
                    options=options,
                    answer=answer,
                    num_views=num_views,
                    shown_views=(rng.choice(views_in(starts)),),
                    evidence=Evidence(sufficient=sufficient, abstention=abstention),
                )
                return Posed(question, _passive_views(sufficient, num_views, rng))
    if not kind.built_in:
        wanted = "one view shows all that it needs" if at_once else "some view wholly hides something that it needs"
        raise DataError(
            f"{spec}, question {index}: in {_MAX_ATTEMPTS} scenes, the question type {quoted(kind.name)} gave no draft "
            f"for which {wanted}. Loosen its conditions, try another level, or add at_once={int(not at_once)}."
        )
    raise RuntimeError(f"No scene suits question {index} of {spec}. This is a bug in sate-gym; please report it.")


def _lettered(draft: Draft, abstentions: Sequence[str], rng: Random) -> tuple[tuple[str, ...], str, str]:
    """The five options, the right letter and the abstention's. Yes/No questions have no abstention."""
    abstention = [rng.choice(abstentions)] if len(draft.options) > 2 else []
    options = shuffled([*draft.options, *abstention], rng)
    letters = dict(zip(options, OPTION_LETTERS, strict=False))
    declines = letters[abstention[0]] if abstention else ""
    answer = declines if draft.answer is None else letters[draft.answer]
    return (*options, *[""] * (len(OPTION_LETTERS) - len(options))), answer, declines


def _passive_views(sufficient: tuple[tuple[int, ...], ...], num_views: int, rng: Random) -> tuple[int, ...]:
    """A smallest sufficient set among other views, so that their number says little about the answer."""
    needed = rng.choice([views for views in sufficient if len(views) == len(sufficient[0])])
    others = [view for view in range(1, num_views + 1) if view not in needed]
    count = max(len(needed), min(MAX_SHOWN, num_views - 1))
    return tuple(shuffled([*needed, *rng.sample(others, count - len(needed))], rng))


@lru_cache(maxsize=32)
def survey_of(world: World, round_: int, attempt: int) -> Survey:
    """One of a round's scenes. The first is attempt 0, and the others are spares."""
    return Survey(_LEVEL_LAYOUTS.get(world.level.name, lay_out_room)(world, round_, attempt))
