import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from sate_cli.data import generate
from sate_gym.core.errors import DataError, SettingError
from sate_gym.metrics.sate import suffices
from sate_gym.sate.data.question_files import read_questions
from sate_gym.worlds import Draft, Sight, describe, identified, open_generated, register_question_type, source
from sate_gym.worlds.question_types import QUESTION_TYPES

EXAMPLE = Path(__file__).parents[3] / "examples/custom_question_type.py"


@pytest.fixture(autouse=True)
def forget_types():
    before = set(QUESTION_TYPES)
    yield
    for name in set(QUESTION_TYPES) - before:
        del QUESTION_TYPES[name]


def long_hair(survey, brief, rng):
    answer = rng.choice(["Yes", "No"])
    for person in survey.scene.people:
        if person.long_hair == (answer == "Yes"):
            yield Draft(f"Does {describe(person)} have long hair?", ["Yes", "No"], answer, [identified(survey, person)])


def always(draft):
    return lambda survey, brief, rng: [draft]


@pytest.mark.parametrize("level", ["easy", "normal", "search"])
def test_a_users_type_is_played_through_a_name_that_opens_it_again(level):
    register_question_type("Long Hair", long_hair)
    opened = open_generated(f"generated:{level}/val?types=Long_Hair&at_once=0.5", "active")
    assert opened.summary.name == f"generated:{level}/val?at_once=0.5&types=long-hair"
    assert opened.other_split("test") == f"generated:{level}/test?types=long-hair"
    questions = [opened.question(index) for index in range(6)]
    assert {question.task for question in questions} == {"Long Hair"}
    assert sum(suffices(q.shown_views, q.evidence.sufficient) for q in questions) == 3
    for again in (open_generated(opened.summary.name, "active"), pickle.loads(pickle.dumps(opened))):
        assert again.summary == opened.summary and again.question(5) == questions[5]


def test_types_mix_with_a_levels_own_and_can_be_filtered_and_exported(tmp_path):
    register_question_type("Long Hair", long_hair)
    name = "generated:search/test?types=shirt-colour+long-hair"
    assert open_generated(name, "active").summary.name == name
    assert open_generated(name, "active", ["long hair"]).indices[:2] == (1, 3)
    generate(tmp_path, count=2, level="search", image_size="64x36", types="shirt-colour,long-hair")
    assert [q.task for q in read_questions(tmp_path, "active").records] == ["Shirt Colour", "Long Hair"]


def test_a_changed_function_gives_other_questions_and_another_fingerprint():
    seen = set()
    for text, version in (("One?", 1), ("Two?", 1), ("Two?", 2)):
        ask = always(Draft(text, ["a", "b", "c"], None, [Sight(1, 2)]))
        register_question_type("Mine", ask, version=version, replace=True)
        opened = open_generated("generated:easy/val?types=mine", "active")
        question = opened.question(0)
        assert (question.text, question.answer) == (text, question.evidence.abstention)
        seen.add(opened.summary.fingerprint)
    assert len(seen) == 3


@pytest.mark.parametrize("name", ["Human Counting", "human_counting", "", "a+b", "a&b", "a:b", 3])
def test_built_in_and_unusable_names_are_refused(name):
    with pytest.raises(SettingError, match=r"built in|cannot be called"):
        register_question_type(name, long_hair, replace=True)


def test_a_taken_name_an_unknown_one_and_a_wrong_level_are_refused():
    for _ in range(2):
        register_question_type("Long Hair", long_hair, levels=["hard"])
    with pytest.raises(SettingError, match="replace=True"):
        register_question_type("long-hair", always(None))
    register_question_type("Lost", "no_such_module:ask")
    for types, cure in (
        ("long-hair", "Use hard"),
        ("view-specific-direction", "Use normal or hard"),
        ("bald", "--plugin"),
        ("", "types must"),
        ("lost", "Install"),
    ):
        with pytest.raises(SettingError, match=cure):
            open_generated(f"generated:easy/val?types={types}", "active")


@pytest.mark.parametrize(
    ("draft", "cure"),
    [
        ("Why?", "is no Draft"),
        (Draft("Why?", [1, 2], 1, [Sight(1, 2)]), "give strings"),
        (Draft("Why?", ["a", "a"], "a", [Sight(1, 2)]), "all differ"),
        (Draft("Why?", list("abcde"), "a", [Sight(1, 2)]), "two to four"),
        (Draft("Why?", ["a", "b"], "A", [Sight(1, 2)]), "none of its options"),
        (Draft("Why?", ["a", "b"], None, [Sight(1, 2)]), "none of its options"),
        (Draft("Why?", ["a", "b"], "a", []), "needs"),
        (Draft("Why?", ["a", "b"], "a", Sight(1, 2)), "needs"),
        (Draft("Why?", ["a", "b"], "a", [Sight(1, 0)]), "at_once=1"),
    ],
)
def test_a_faulty_draft_names_its_type_and_the_cure(draft, cure, monkeypatch):
    monkeypatch.setattr(source, "_MAX_ATTEMPTS", 5)
    register_question_type("Faulty", always(draft))
    with pytest.raises(DataError, match=f"'Faulty'.*{cure}"):
        open_generated("generated:easy/val?types=faulty", "active").question(0)


def test_an_installed_package_offers_a_type_by_entry_point(tmp_path):
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[sate_gym.question_types]\nAny Wall = my_types:ask\n")
    (tmp_path / "my_types.py").write_text(
        "from sate_gym.worlds import Draft, Sight\n"
        "def ask(survey, brief, rng): yield Draft('A wall?', ['Yes', 'No'], 'Yes', [Sight(1, 2)])\n"
    )
    name = "generated:easy/val?types=any-wall"
    code = f"from sate_gym.worlds import open_generated; print(open_generated({name!r}, 'active').question(0))"
    assert "task='Any Wall'" in subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)


def test_the_example_runs_as_a_script_and_as_a_plugin(tmp_path):
    def run(*arguments):
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, text=True)

    assert run(EXAMPLE).count("Hat Colour") == 2
    data = "generated:hard/val?types=hat-colour"
    options = ["--policy", "sweep", "--data", data, "--limit", "3", "--set", "image_size=64x36", "--out", "run"]
    assert "100.0" in run("-m", "sate_gym", "--plugin", EXAMPLE, "eval", *options)
    assert any(data in json.dumps(json.loads(path.read_text())) for path in (tmp_path / "run").glob("*.json"))
