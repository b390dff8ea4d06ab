"""The benchmarks measure on many scenes what these check on a few."""

import numpy as np
import pytest

from sate_gym.metrics.sate import suffices
from sate_gym.worlds.lifelike.characters import Character
from sate_gym.worlds.source import open_generated, scene_of


@pytest.fixture(scope="module")
def lifelike():
    source = open_generated("generated:lifelike/val", "active")
    return [(question, scene_of(source.spec, question)) for question in map(source.question, range(60))]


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
