"""Annotated photos as a `QuestionSource`. A question depends on the annotations, the split and its index alone.

Each is made of up to four facts that answer one wording differently. One is drawn to be true, and the others give
the wrong options. So neither the wording nor the options tell the answer, however often bananas are yellow.
"""

import hashlib
import os
import re
from collections.abc import Hashable, Sequence
from functools import lru_cache
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np

from sate_gym.core.arguments import whole_number
from sate_gym.core.errors import DataError, SettingError, quoted
from sate_gym.core.images import Pixels, Size, fit
from sate_gym.core.sources import DataSummary
from sate_gym.sate.data.photos.coco import Photo, Thing, find_annotations, read_album
from sate_gym.sate.data.photos.facts import Fact, Topic, area, topics
from sate_gym.sate.data.photos.rings import View, crops_of, lay_out, render
from sate_gym.sate.data.photos.sightings import sightings
from sate_gym.sate.records import OPTION_LETTERS, SPLITS, Evidence, Question, Setting

VERSION = 1
"""It goes up whenever the same annotations would give other questions or pictures."""
DATASET = "Photos"
HELD_OUT_QUESTIONS = 300
_OPTIONS, _FEWEST_OPTIONS = 4, 2
_PHOTOS_TRIED, _ATTEMPTS, _COVERS = 40, 2000, 12
_SHARES = {"Colour": 2, "Neighbour": 1, "Kind": 2}
"""How readily each task's topics are tried. Few things have one plain colour, and there are few kinds."""
_AT_ONCE = 1 / 3
"""The share of the questions whose first view shows the answer."""


class Ring(NamedTuple):
    question: Question
    fact: Fact
    views: list[View]


def open_photos(data: str | os.PathLike[str], setting: Setting) -> "PhotoSource | None":
    """The photos of `PATH`, `PATH#val` or `PATH#test`. None if that path holds no annotations."""
    name, split = os.fspath(data), "train"
    if (parted := re.fullmatch(r"(.+)#(\w*)", name)) and not os.path.exists(name):  # noqa: PTH110
        name, split = parted[1], parted[2].lower()
    try:
        file = find_annotations(Path(name).expanduser())
    except OSError:  # the reader of question files says what is wrong with the path
        return None
    if file and split not in SPLITS:
        raise SettingError(f"{name}: has no split {quoted(split)}. Write #val or #test, or nothing for training.")
    if file and setting != "active":
        raise SettingError(f"{name}: photos become rings to move round, so they need SATE-Active-v0. Change --env.")
    return PhotoSource(file, split) if file else None


def split_of(photo: Photo) -> str:
    """A tenth each is `val` and `test`. It goes by the name, so adding photos moves none."""
    return {0: "val", 1: "test"}.get(int.from_bytes(hashlib.sha256(ascii(photo.name).encode()).digest()) % 10, "train")


class PhotoSource:
    """`train` is endless. It has no pixel of a held-out photo, not even as a cover."""

    setting: Setting = "active"
    max_shown = 1

    def __init__(self, file: Path, split: str) -> None:
        self._file, self._split = file, split
        album = read_album(file)
        self.photos, self._families = album.photos, album.families
        training = [photo for photo in album.photos if split_of(photo) == "train"]
        self._topics = topics(album, training if split == "train" else album.photos)
        self._weights = [min(len(topic.photos), 25) * _SHARES[topic.task] for topic in self._topics]
        self._covers = [(photo, thing) for photo in training for thing in photo.things if _can_cover(photo, thing)]
        self.ring, self._facts = lru_cache(1024)(self._ring), lru_cache(2**16)(self._usable_facts)
        total = None if split == "train" else HELD_OUT_QUESTIONS
        self.indices: Sequence[int] | None = None if total is None else range(total)
        self.splits = frozenset([split])
        fingerprint = f"v{VERSION}-{split}-{album.digest[:32]}"
        self.summary = DataSummary(name=self.other_split(split), fingerprint=fingerprint, total=total)
        self.ring(0)  # too few photos show now

    def __reduce__(self) -> tuple[Any, ...]:
        return PhotoSource, (self._file, self._split)

    def other_split(self, split: str) -> str:
        return str(self._file) + f"#{split}" * (split != "train")

    def question(self, index: int) -> Question:
        last = (self.summary.total or 2**63) - 1
        return self.ring(whole_number(f"An index of {self.summary.name}", index, 0, last)).question

    def sample(self, rng: np.random.Generator) -> Question:
        return self.question(int(rng.integers(self.summary.total or 2**48)))

    def view_key(self, question: Question, view: int) -> Hashable:
        return self.summary.fingerprint, question.index, view

    def load_view(self, question: Question, view: int, size: Size) -> Pixels:
        if not 1 <= view <= question.num_views:
            raise SettingError(f"Question {question.index} has views 1 to {question.num_views}, not {quoted(view)}.")
        ring = self.ring(question.index)
        return fit(render(ring.fact.photo, ring.views[view - 1]), size)

    def sightings(self, question: Question, view: int) -> list[tuple[str, bool]]:
        """Other questions, each with whether this view shows what it asks about."""
        ring, rng = self.ring(question.index), Random(f"{self._split} {question.index} {view}")
        return sightings(ring.fact.photo, ring.views[view - 1], self.photos, rng)

    def _ring(self, index: int) -> Ring:
        rng = Random(f"{self._split} {index}")
        for _ in range(_ATTEMPTS if self._topics else 0):
            (number,) = rng.choices(range(len(self._topics)), self._weights)
            rivals = self._rivals(number, rng)
            if len(rivals) >= _FEWEST_OPTIONS and split_of((fact := rng.choice(rivals)).photo) == self._split:
                return self._posed(index, self._topics[number], fact, rivals, rng)
        raise DataError(
            f"{self._file}: its photos make no {self._split} question. One needs two photos that answer it "
            "differently, each about a thing that a crop can miss. Add photos: a few hundred will do."
        )

    def _rivals(self, number: int, rng: Random) -> list[Fact]:
        """Facts of one topic, of which each is wrong about the others' photos."""
        photos, found = self._topics[number].photos, list[Fact]()
        for photo in rng.sample(photos, min(len(photos), _PHOTOS_TRIED)):
            if facts := self._facts(number, photo):
                new = rng.choice(facts)
                if not any(one.answer in new.also_true or new.answer in one.also_true for one in found):
                    found.append(new)
            if len(found) == _OPTIONS:
                break
        return found

    def _usable_facts(self, number: int, photo: Photo) -> list[Fact]:
        return [fact for fact in self._topics[number].facts(photo) if crops_of(fact)]

    def _posed(self, index: int, topic: Topic, fact: Fact, rivals: list[Fact], rng: Random) -> Ring:
        families, options = self._families, [one.answer for one in rivals]
        named = {*options, fact.subject.name, *(one.name for one in [fact.landmark] if one)}
        kin = families[fact.subject.name] if topic.task == "Kind" else None
        drawn = rng.sample(self._covers, min(len(self._covers), _COVERS))
        covers = [(photo, thing) for photo, thing in drawn if thing.name not in named and families[thing.name] != kin]
        views = lay_out(fact, [cover for cover in covers if cover[0] is not fact.photo], rng)
        at_once = rng.random() < _AT_ONCE
        rng.shuffle(options)
        question = Question(
            index=index,
            dataset=DATASET,
            scene=fact.photo.name,
            task=topic.task,
            text=topic.text(rivals, rng),
            options=(*options, *[""] * (len(OPTION_LETTERS) - len(options))),
            answer=OPTION_LETTERS[options.index(fact.answer)],
            num_views=len(views),
            shown_views=(rng.choice([number for number, view in enumerate(views, 1) if view.shows == at_once]),),
            evidence=Evidence(sufficient=tuple((number,) for number, view in enumerate(views, 1) if view.shows)),
        )
        return Ring(question, fact, views)


def _can_cover(photo: Photo, thing: Thing) -> bool:
    """Whether it is whole, sharp enough to enlarge, and about as wide as it is high."""
    left, top, right, bottom = thing.box
    whole = min(left, top, photo.size[0] - right, photo.size[1] - bottom) > 0
    squat = 0.5 < (right - left) / max(1, bottom - top) < 2
    return thing.outlined and not thing.crowd and thing.name != "person" and whole and squat and area(thing.box) > 70**2
