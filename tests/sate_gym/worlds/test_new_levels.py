"""`search` and `lifelike`. The benchmarks measure on many scenes what these check on a few."""

import numpy as np
import pytest

from sate_gym.metrics.evidence import fewest_steps, suffices
from sate_gym.worlds.lifelike.characters import Character
from sate_gym.worlds.render import instance_map
from sate_gym.worlds.source import open_generated, scene_of


def questions(level, count, setting="active"):
    source = open_generated(f"generated:{level}/val", setting)
    return [(question, scene_of(source.spec, question)) for question in map(source.question, range(count))]


def right_option(question):
    return question.options["ABCDE".index(question.answer)]


def test_what_is_sought_is_large_in_its_own_view_and_absent_from_the_others():
    for question, scene in questions("search", 12):
        _, thing = scene.subjects[scene.sought]
        shares = [(instance_map(scene, one, (128, 72)) == scene.things.index(thing)).mean() for one in scene.cameras]
        ((view,),) = question.evidence.sufficient
        assert shares.pop(view - 1) > 0.02 and max(shares) == 0
        assert right_option(question).lower() in f"{thing.colour} {thing.kind}"


def test_evidence_lies_at_any_distance_and_an_arrow_points_the_shorter_way():
    distances, arrows = set(), 0
    for question, scene in questions("search", 120):
        (first,), ((view,),), count = question.shown_views, question.evidence.sufficient, question.num_views
        distances.add(fewest_steps(first, count, [(view,)]) - 1)
        for thing in scene.things if first != view else ():
            if thing.kind.endswith("arrow"):
                arrows += 1
                assert (2 * ((view - first) % count) < count) == (thing.kind == "left arrow")
    assert distances == {0, 1, 2, 3, 4} and arrows > 20


@pytest.fixture(scope="module")
def lifelike():
    return questions("lifelike", 60)


def test_a_fifth_of_each_lifelike_task_is_settled_at_once_and_all_within_the_turns(lifelike):
    at_once = [suffices(question.shown_views, question.evidence.sufficient) for question, _ in lifelike[:50]]
    assert np.reshape(at_once, (5, 10)).sum(axis=0).tolist() == [1] * 10
    assert all(len(question.evidence.sufficient[0]) <= 4 for question, _ in lifelike)
    assert any(question.answer == question.evidence.abstention for question, _ in lifelike)


def test_people_look_alike_and_rooms_do_not(lifelike):
    scenes = list({id(scene): scene for _, scene in lifelike}.values())
    shirts = [[one.colour for one in scene.things if isinstance(one, Character)] for scene in scenes]
    assert np.mean([len(set(own)) < len(own) for own in shirts]) > 0.5
    assert len({scene.shell.kind.name for scene in scenes}) >= 4
    assert np.ptp([camera.position[2] for scene in scenes for camera in scene.cameras]) > 1.5
