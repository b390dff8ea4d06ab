"""Evidence, checked against pictures of twice the size that it is measured at."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sate_gym.metrics.sate import fewest_steps, suffices
from sate_gym.worlds.people import POSTURES
from sate_gym.worlds.render import instance_map
from sate_gym.worlds.scene import Person, Thing
from sate_gym.worlds.source import open_generated, scene_of
from sate_gym.worlds.survey import sufficient_sets

SIZE = (448, 252)
LEVELS = ["easy", "normal", "hard"]


def pixels(scene, view, thing):
    return int((instance_map(scene, scene.cameras[view - 1], SIZE) == scene.things.index(thing)).sum())


@given(st.integers(4, 8).flatmap(lambda n: st.tuples(st.just(n), st.frozensets(st.integers(1, 2**n - 1), min_size=1))))
def test_sufficient_sets_are_exactly_the_minimal_ones(case):
    views, shown = case
    subsets = [set(c) for size in range(1, views + 1) for c in itertools.combinations(range(1, views + 1), size)]
    enough = [s for s in subsets if all(any(mask >> (view - 1) & 1 for view in s) for mask in shown)]
    assert [set(s) for s in sufficient_sets(shown, views)] == [s for s in enough if not any(t < s for t in enough)]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(("query", "share"), [("", 0.2), ("?at_once=0", 0), ("?at_once=0.6", 0.6), ("?at_once=1", 1)])
def test_the_share_answerable_at_once_is_exact_in_every_task(level, query, share):
    active, passive = (open_generated(f"generated:{level}/val{query}", setting) for setting in ("active", "passive"))
    tasks = active.spec.level.tasks
    at_once = dict.fromkeys(tasks, 0)
    for index in range(5 * len(tasks)):
        question, twin = active.question(index), passive.question(index)
        sufficient = question.evidence.sufficient
        steps = fewest_steps(question.shown_views[0], question.num_views, sufficient)
        at_once[question.task] += steps == 1
        assert steps <= question.num_views <= 8
        assert suffices(twin.shown_views, sufficient)
        assert len(set(twin.shown_views)) == len(twin.shown_views) <= passive.max_shown
        assert (twin.text, twin.options, twin.answer) == (question.text, question.options, question.answer)
    assert set(at_once.values()) == {round(5 * share)}


@pytest.mark.parametrize("level", LEVELS)
def test_an_object_that_exists_shows_in_its_evidence_and_not_in_a_first_view_that_needs_moves(level):
    source = open_generated(f"generated:{level}/val", "active", ["Object Existence"])
    questions = [q for q in map(source.question, source.indices[:24]) if q.options["AB".index(q.answer)] == "Yes"]
    assert len(questions) >= 6
    for question in questions:
        scene = scene_of(source.spec, question)
        (thing,) = (
            t for t in scene.things if re.search(rf"an? {t.colour} {t.kind.removeprefix('big ')}", question.text)
        )
        clear = [pixels(scene, view, thing) for (view,) in question.evidence.sufficient]
        assert min(clear) >= 15
        if question.shown_views not in question.evidence.sufficient:
            assert pixels(scene, question.shown_views[0], thing) <= 0.1 * max(clear)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("task", ["Human Counting", "Object Counting"])
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6))
def test_nothing_can_hide_from_the_views_that_settle_a_count(level, task, seed):
    source, rng = open_generated(f"generated:{level}/train?at_once=0", "active", [task]), np.random.default_rng(seed)
    while "room" not in (question := source.sample(rng)).text:
        pass
    scene = scene_of(source.spec, question)
    spots = (scene.spots_for_people if "Human" in task else scene.spots_for_props).T
    for x, y in rng.permutation(spots)[:6].tolist():
        if "Human" in task:
            extra = Person(x=x, y=y, colour="red", pose=POSTURES["crouching"], trousers=0, skin=0, hair=0)
        else:
            extra = Thing(kind="ball", x=x, y=y, colour="red")
        fuller = replace(scene, things=(*scene.things, extra))
        seen = {view: pixels(fuller, view, extra) for view in range(1, question.num_views + 1)}
        assert all(max(seen[view] for view in views) >= 15 for views in question.evidence.sufficient)


def test_in_the_easy_room_the_views_along_the_wall_settle_a_count_and_the_others_do_not():
    source = open_generated("generated:easy/val", "active", ["Human Counting", "Object Counting"])
    for question in map(source.question, source.indices[:30]):
        scene = scene_of(source.spec, question)
        along = {view for view in range(1, 5) if pixels(scene, view, scene.things[0]) < 0.1 * SIZE[0] * SIZE[1]}
        assert {views[0] for views in question.evidence.sufficient if len(views) == 1} == along
