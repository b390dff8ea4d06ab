import hashlib
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sate_gym.core.errors import SettingError
from sate_gym.sate.data.sources import QuestionSource
from sate_gym.sate.records import TASKS
from sate_gym.worlds import source as generator
from sate_gym.worlds.render import instance_map
from sate_gym.worlds.source import open_generated, scene_of

GOLDEN = {1: {"easy": "a3bc3f8305b4a3be", "normal": "ee1c1d428252c821", "hard": "eeee9d4ae992f071"}}
GOLDEN[1] |= {"search": "e7862419dc26e138", "lifelike": "d0ba44f213fafcb4"}
"""By generator version. Never edit a released entry: raise `VERSION` and add one."""

DIGEST = """
import hashlib, sys
from sate_gym.worlds.source import open_generated
source, digest = open_generated(sys.argv[1], "passive"), {}
for index in map(int, sys.argv[2:]):
    question = source.question(index)
    view = source.load_view(question, 1, (96, 54))
    digest[index] = hashlib.sha256(repr(question).encode() + view.tobytes()).hexdigest()
print(sorted(digest.items()))
"""


def content_digest(level):
    digest = hashlib.sha256()
    for split in ("val", "test"):
        active, passive = (open_generated(f"generated:{level}/{split}", setting) for setting in ("active", "passive"))
        for index in (*range(30), *active.indices[-10:]):
            digest.update(msgspec.json.encode([active.question(index), passive.question(index)]))
        scene = scene_of(active.spec, active.question(0))
        digest.update(instance_map(scene, scene.cameras[0], (160, 90)).astype("<i2").tobytes())
        digest.update(scene.geometry[0].paint.astype("<i4").tobytes())
    return digest.hexdigest()[:16]


@pytest.mark.parametrize("level", GOLDEN[1])
def test_content_does_not_change_without_a_new_version(level):
    assert content_digest(level) == GOLDEN[generator.VERSION][level]


@settings(max_examples=3)
@given(st.sampled_from(["lifelike", "normal", "search", "easy", "hard"]), st.integers(0, 2**63 - 11))
def test_other_processes_agree_whatever_their_hash_seed_and_order(level, first):
    indices = [str(index) for index in range(first, first + 10)]
    outputs = [
        subprocess.check_output(
            [sys.executable, "-c", DIGEST, f"generated:{level}/train", *order],
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed, order in (("1", indices), ("2", indices[::-1]))
    ]
    assert outputs[0] == outputs[1] and len(outputs[0]) > 640


def test_opening_builds_nothing_and_says_that_the_scenes_are_generated(monkeypatch):
    monkeypatch.setattr(generator, "survey_of", None)
    source = open_generated("generated:normal/test", "active")
    assert isinstance(source, QuestionSource)
    assert (source.summary.name, source.summary.generated) == ("generated:normal/test", True)
    assert len(source.indices) == source.summary.total == 1000


def test_any_prefix_cycles_through_the_tasks_and_a_filter_changes_no_question():
    whole = open_generated("generated:normal/val", "active")
    some = open_generated("generated:normal/val", "active", [TASKS[7], TASKS[1]])
    assert tuple(whole.question(index).task for index in whole.indices[:10]) == TASKS
    assert list(some.indices[:4]) == [1, 7, 11, 17]
    assert some.question(17) == whole.question(17)
    assert some.summary == whole.summary
    with pytest.raises(SettingError, match="leaves out"):
        some.question(0)


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_sample_follows_the_generator_and_its_index_reproduces_it(split):
    source = open_generated(f"generated:easy/{split}", "active", ["Object Counting"])
    drawn = [source.sample(np.random.default_rng(seed)) for seed in (0, 1, 0)]
    assert drawn[0] == drawn[2] != drawn[1]
    assert all(question == source.question(question.index) and question.task == "Object Counting" for question in drawn)
    assert (source.indices is None) == (split == "train")


def test_splits_and_seeds_share_no_scene():
    layouts = []
    for name in ("train", "val", "test", "test?seed=1"):
        source = open_generated(f"generated:easy/{name}", "active")
        scenes = [scene_of(source.spec, source.question(4 * round_)) for round_ in range(50)]
        layouts += [(scene.cameras, tuple((thing.x, thing.y) for thing in scene.things)) for scene in scenes]
    assert len(set(layouts)) == 200


def test_settings_are_in_the_name_and_fingerprint_in_one_spelling():
    def summary(spec):
        return open_generated(spec, "active").summary

    assert summary("Generated:Easy/Test?at_once=0.20&seed=0") == summary("generated:easy/test")
    assert summary("generated:easy/test?seed=3&at_once=.5").name == "generated:easy/test?at_once=0.5&seed=3"
    names = ["easy/test", "easy/val", "hard/test", "easy/test?at_once=0.5", "easy/test?seed=1"]
    assert len({summary(f"generated:{name}").fingerprint for name in names}) == len(names)


@pytest.mark.parametrize(
    "spec",
    ["", "normal", "medium/test", "easy/dev", "easy/test/1"]
    + [f"easy/test?{query}" for query in ("at_once=2", "at_once=nan", "at_once", "x=1", "seed=-1", "seed=1&seed=2")],
)
def test_bad_specs_are_refused(spec):
    with pytest.raises(SettingError, match="generated:"):
        open_generated(f"generated:{spec}", "active")


@pytest.mark.parametrize("tasks", [["View-Specific Direction"], ["Human Counting", "Juggling"], []])
def test_tasks_that_a_level_lacks_are_refused(tasks):
    with pytest.raises(SettingError, match="Its tasks are: Human Counting"):
        open_generated("generated:easy/val", "active", tasks)


@pytest.mark.parametrize(
    ("split", "index"), [("val", 500), ("val", -1), ("val", 1.0), ("train", 2**63), ("train", True)]
)
def test_bad_indices_are_refused(split, index):
    with pytest.raises(SettingError, match="from 0 to"):
        open_generated(f"generated:easy/{split}", "active").question(index)


def test_a_pickled_source_and_threads_give_the_same_questions_and_views():
    source = open_generated("generated:normal/train?seed=77", "active")
    copy = pickle.loads(pickle.dumps(source))

    def visit(of, index):
        return of.question(index), of.load_view(of.question(index), 2, (64, 36)).tobytes()

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda index: visit(copy, index), range(30)))
    generator.survey_of.cache_clear()
    assert together == [visit(source, index) for index in range(30)]
