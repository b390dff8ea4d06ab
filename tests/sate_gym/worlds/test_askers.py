"""Answers, checked by someone who shares no code with the generator.

The checker reads each question's words and measures the drawn geometry: a shirt's colour from its paint, a facing from
the eyes, a raised arm from how high it reaches. It uses none of the generator's labels for people, nor its arithmetic.
"""

import math
import re
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sate_gym.sate.records import TASKS
from sate_gym.worlds.people import Part
from sate_gym.worlds.source import open_generated, scene_of

SWATCHES = {
    "red": (230, 20, 20),
    "orange": (255, 140, 0),
    "yellow": (255, 235, 0),
    "green": (20, 170, 50),
    "blue": (20, 90, 240),
    "purple": (140, 30, 210),
    "pink": (255, 150, 200),
    "white": (255, 255, 255),
    "black": (0, 0, 0),
    "brown": (120, 70, 30),
}
COLOUR = "|".join(SWATCHES)
KIND = "ball|traffic cone|suitcase|chair|floor lamp|plant pot|barrel|gift box|bottle|mug|bowl|candle"
NAME = re.compile(rf"person (?:in|wearing|with) the ({COLOUR}) shirt|the ({COLOUR}) ({KIND})", re.IGNORECASE)
PUPIL = 0x101014


def colour_name(paint):
    rgb = np.array([paint >> 16, paint >> 8 & 255, paint & 255])
    return min(SWATCHES, key=lambda name: np.abs(rgb - SWATCHES[name]).sum())


@dataclass
class Body:
    """One thing as drawn: face × corner × axis."""

    kind: str
    held: str
    faces: np.ndarray
    paint: np.ndarray
    part: np.ndarray
    named_colour: str

    def points(self, *parts):
        return (self.faces[np.isin(self.part, parts)] if parts else self.faces).reshape(-1, 3)

    def middle(self, *parts):
        return (self.points(*parts).min(axis=0) + self.points(*parts).max(axis=0)) / 2

    def colour(self, part):
        return colour_name(int(self.paint[self.part == part][0])) if part in self.part else None

    @property
    def place(self):
        if self.kind != "person":
            return self.middle()[:2]
        hips = self.faces[:16].reshape(-1, 3)
        return hips.mean(axis=0)[:2]

    @property
    def ahead(self):
        eyes = self.faces[self.paint == PUPIL].mean(axis=1)[:, :2]
        across = eyes[0] - eyes[1]
        way = np.array([-across[1], across[0]]) / np.linalg.norm(across)
        return way * np.sign(way @ (eyes.mean(axis=0) - self.middle(Part.HEAD)[:2]))

    def frame(self, point):
        """Metres ahead and metres to the left."""
        offset, (x, y) = point[:2] - self.place, self.ahead
        return offset @ (x, y), offset @ (-y, x)

    def side(self, point):
        return "left" if self.frame(point)[1] > 0 else "right"

    def over(self, furniture):
        """Whether it is above the outline of a piece of furniture, along every direction."""
        ways = np.array([[math.cos(a), math.sin(a)] for a in np.linspace(0, 2 * math.pi, 48)]).T
        return bool((self.place @ ways <= (furniture.points()[:, :2] @ ways).max(axis=0)).all())


class Checker:
    def __init__(self, scene):
        mesh, owner = scene.geometry
        self.bodies = [
            Body(
                thing.kind.removeprefix("big "),
                getattr(thing, "held", ""),
                mesh.corners.T[owner == n],
                mesh.paint[owner == n],
                mesh.part[owner == n],
                next((c for c in SWATCHES if c == thing.colour), ""),
            )
            for n, thing in enumerate(scene.things)
        ]
        self.people = self.all("person")

    def all(self, kind):
        return [body for body in self.bodies if body.kind == kind]

    def named(self, text):
        """Each thing that the text names, which must be exactly one."""
        found = []
        for shirt, colour, kind in NAME.findall(text):
            fitting = [p for p in self.people if p.colour(Part.SHIRT) == shirt] if shirt else self.props(colour, kind)
            assert len(fitting) == 1, text
            found += fitting
        return found

    def props(self, colour, kind):
        fitting = [body for body in self.all(kind) if body.named_colour == colour]
        assert all(colour in {colour_name(int(paint)) for paint in set(body.paint)} for body in fitting)
        return fitting

    def within(self, text, bodies):
        for place in ("sofa", "table"):
            if place in text:
                return [body for body in bodies if body.over(self.all(place)[0])]
        return bodies

    def true_options(self, task, text, options):
        if "Counting" in task:
            counted = self.people if "people" in text else self.all(re.search(KIND, text)[0])
            counted = [
                body for body in self.within(text, counted) if not re.search(r"\bhat", text) or Part.HAT in body.part
            ]
            return [option for option in options if option == str(len(counted))]
        if task == "Human Existence":
            wanted = re.findall(rf"({COLOUR}) (shirt|hat)", text)
            assert wanted
            fits = [
                all(p.colour(Part[item.upper()]) == c for c, item in wanted) for p in self.within(text, self.people)
            ]
            return ["Yes" if any(fits) else "No"]
        if task == "Object Existence":
            return [
                "Yes" if self.within(text, self.props(*re.search(rf"({COLOUR}) ({KIND})", text).groups())) else "No"
            ]
        if "Distance" in task or "Depth" in task:
            return self.by_distance(task, text, options)
        if "Direction" in task:
            person, target = self.named(text)
            ahead, left = person.frame(target.place)
            words = ["front" if ahead > 0 else "behind", "left" if left > 0 else "right"]
            slant = math.degrees(math.atan2(*sorted([abs(ahead), abs(left)])))
            assert slant > 22 if " and " in options[0] else slant < 23
            words = words if " and " in options[0] else [words[int(abs(left) > abs(ahead))]]
            return [option for option in options if all(word in option.lower() for word in words)]
        if not (subjects := self.named(text)):
            return [option for option in options if (held := self.named(option)[0].held) and held in text]
        (person,) = subjects
        if any(person.over(booth) for booth in self.all("booth")):
            return []
        return self.by_holding(person, options) if "Interaction" in task else self.by_pose(person, options)

    def by_distance(self, task, text, options):
        (anchor,) = self.named(text)
        assert (anchor.kind == "person") == (task != "Relative Distance to Object")
        listed = {option: self.named(option) for option in options}
        if "Depth" in task:
            assert all(anchor.frame(body.place)[0] > 0.3 for bodies in listed.values() for body in bodies)
        far = {option: [np.linalg.norm(b.place - anchor.place) for b in bodies] for option, bodies in listed.items()}
        if ", then " in options[0]:
            return [option for option in options if (np.diff(far[option]) > 0.6).all()]
        way = -1 if re.search("farthest|greatest", text) else 1
        return [a for a in options if all(way * (far[b][0] - far[a][0]) > 0.6 for b in options if b != a)]

    def by_holding(self, person, options):
        hand = person.side(person.middle(Part.HELD))
        return [o for o in options if person.held in o and ("hand" not in o or f"{hand} hand" in o)]

    def by_pose(self, person, options):
        legs = [person.points(leg) for leg in (Part.LEFT_LEG, Part.RIGHT_LEG)]
        if "Both arms" in options:
            hands = person.points(Part.HANDS)
            raised = {person.side(point) for point in hands[hands[:, 2] > person.middle(Part.HEAD)[2] + 0.1]}
            word = ("Neither", "".join(raised), "Both")[len(raised)]
        elif "Standing upright" in options:
            hips, head = person.faces[:16, :, 2].mean(), person.middle(Part.HEAD)[2]
            seated = any(person.over(seat) for seat in self.all("sofa") + self.all("stool"))
            word = "Sitting" if seated else "Crouching" if hips < 0.6 else "Bending" if head - hips < 0.4 else "upright"
        else:
            feet = [leg[leg[:, 2] < leg[:, 2].min() + 0.01].mean(axis=0) for leg in legs]
            lifted = [person.side(leg.mean(axis=0)) for leg, foot in zip(legs, feet, strict=True) if foot[2] > 0.15]
            word = lifted[0] if lifted else "apart" if np.linalg.norm(feet[0] - feet[1]) > 0.5 else "together"
        return [option for option in options if word in option]


def check(source, index):
    question = source.question(index)
    options = dict(zip("ABCDE", question.options, strict=True))
    factual = [text for letter, text in options.items() if text and letter != question.evidence.abstention]
    assert len(set(factual)) == (2 if "Existence" in question.task else 4)
    true = Checker(scene_of(source.spec, question)).true_options(question.task, question.text, factual)
    assert true == ([] if question.answer == question.evidence.abstention else [options[question.answer]]), question
    return question


@pytest.mark.parametrize("level", ["easy", "normal", "hard"])
@settings(max_examples=25)
@given(round_=st.integers(0, 2**59), at_once=st.sampled_from(["0", "0.2", "1"]))
def test_every_answer_agrees_with_the_drawn_geometry(level, round_, at_once):
    source = open_generated(f"generated:{level}/train?at_once={at_once}", "active")
    count = 4 if level == "easy" else len(TASKS)
    for slot in range(count):
        check(source, round_ * count + slot)


def test_abstention_is_sometimes_right_and_only_about_someone_in_a_booth():
    source = open_generated("generated:normal/test", "active", TASKS[2:4])
    questions = [check(source, index) for index in source.indices[:120]]
    assert {q.task for q in questions if q.answer == q.evidence.abstention} == set(TASKS[2:4])
