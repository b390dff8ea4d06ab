"""Generated rooms for the tiny model to study: their views, their contents and their questions."""

from typing import NamedTuple

import numpy as np

from sate_agents.chat import Picture
from sate_gym.core.errors import SettingError
from sate_gym.core.images import Size
from sate_gym.sate.records import Question
from sate_gym.worlds.search import Bays
from sate_gym.worlds.source import GeneratedSource, scene_of
from train_grpo.training_sets import Episodes, TrainingSet

LEVELS = ("easy", "search")


class Room(NamedTuple):
    views: list[Picture]
    things: list[list[tuple[str, str]]]
    """For each view, the kinds and colours that the encoder should find in it."""
    questions: list[Question]


def generated_source(training: TrainingSet) -> GeneratedSource:
    """The one level of generated scenes that is trained on."""
    source = getattr(training.benchmark.env, "source", None) if isinstance(training, Episodes) else None
    if not isinstance(source, GeneratedSource) or source.spec.level.name not in LEVELS:
        levels = " or ".join(f"generated:{level}" for level in LEVELS)
        raise SettingError(f"model=tiny learns {levels}, and knows no other words. Name a pretrained model.")
    return source


def draw_rooms(source: GeneratedSource, size: Size, count: int, rng: np.random.Generator) -> list[Room]:
    """Each is a round's first scene, with those of the round's questions that are about it."""
    spec, rooms = source.spec, []
    tasks = len(spec.level.tasks)
    for _ in range(count):
        first = source.sample(rng).index // tasks * tasks
        question, *others = (source.question(index) for index in range(first, first + tasks))
        views = [Picture(source.load_view(question, view, size)) for view in range(1, question.num_views + 1)]
        scene = scene_of(spec, question)
        if isinstance(scene, Bays):  # its questions' scenes differ in the arrow alone, on which no answer depends
            rooms.append(Room(views, _in_bays(scene), [question, *others]))
        else:
            things = [(thing.kind, thing.colour) for thing in scene.things if thing.colour]
            same = [other for other in others if other.scene == question.scene]
            rooms.append(Room(views, [things] * len(views), [question, *same]))
    return rooms


def _in_bays(scene: Bays) -> list[list[tuple[str, str]]]:
    """A bay has one subject at most, so its kind and its colour can be learned apart."""
    shown: list[list[tuple[str, str]]] = [[] for _ in scene.cameras]
    for bay, thing in scene.subjects.values():
        shown[bay] += [(thing.kind, ""), ("paint", thing.colour)]
    shown[scene.entrance] += [(thing.kind, "") for thing in scene.things if thing.kind.endswith("arrow")]
    return shown
