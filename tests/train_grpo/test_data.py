"""The data that training accepts, and the order in which it is drawn."""

import json
import shutil
from collections import Counter
from pathlib import Path

import msgspec
import pytest
from PIL import Image
from train_grpo_helpers import halls

from sate_gym.core.errors import DataError, SateGymWarning, SettingError
from train_grpo import Recipe, load_recipe, train
from train_grpo.comparison import Comparison
from train_grpo.data import open_data


def test_evaluation_questions_are_refused_unless_allowed(rings, exported, tmp_path):
    renamed = shutil.copytree(exported / "benchmark", tmp_path / "train")
    for data in (
        "generated:easy/test",
        "GENERATED:easy/TEST?seed=3",
        rings,
        (renamed / "spatial_active.json").rename(renamed / "t.json"),
    ):
        for role in ("data", "val_data"):
            with pytest.raises(SettingError, match="--allow-evaluation-data"):
                open_data(load_recipe("multi-turn", **{role: data}))
            assert open_data(load_recipe("multi-turn", allow_evaluation_data=True, **{role: data})).training
    with pytest.raises(SettingError, match="both trained and validated"):
        open_data(load_recipe("multi-turn", data=halls("same", 3), val_data=halls("same", 3)))
    for recipe in ("multi-turn", "svag"):
        with pytest.raises(SettingError, match=r"Use the train split.*--allow-evaluation-data"):
            open_data(load_recipe(recipe, data="generated:easy/val", val_data="generated:normal/val"))
    with pytest.raises(SettingError, match="--allow-evaluation-data"):
        open_data(load_recipe("paper", data=exported / "benchmark/spatial_active.json"))


def test_rings_generated_for_training_are_gone_through_in_whole_epochs(tmp_path, cli):
    cli(
        "data",
        "generate",
        "--out",
        tmp_path,
        "--count",
        6,
        "--split",
        "train",
        "--level",
        "easy",
        "--image-size",
        "32x18",
    )
    questions = open_data(load_recipe("multi-turn", data=tmp_path)).training
    first, second = ([questions.drawn(draw) for draw in range(start, start + 6)] for start in (0, 6))
    assert sorted(first) == sorted(second) == list(range(6)) and first != second


def test_a_mixture_keeps_its_weights_and_each_part_its_epochs():
    data = [(halls("few", 3), 2), halls("many", 7, first=10), "generated:easy/train"]
    mixture = open_data(load_recipe("multi-turn", data=data, val_data=halls("held", 2, "val", 50))).training
    drawn = [divmod(mixture.drawn(draw), 3) for draw in range(84)]
    assert Counter(part for _, part in drawn) == {0: 42, 1: 21, 2: 21}
    few, many, endless = ([own for own, part in drawn if part == number] for number in range(3))
    for own, size in (few, 3), (many, 7):
        epochs = [tuple(own[at : at + size]) for at in range(0, len(own), size)]
        assert all(sorted(epoch) == list(range(size)) for epoch in epochs) and len(set(epochs)) > 1
    assert len(set(endless)) == 21 and divmod(mixture.drawn(5), 3) == drawn[5]


def test_the_draws_of_one_source_are_those_of_the_first_release():
    endless = open_data(load_recipe("multi-turn", data="generated:easy/train", seed=3)).training
    finite = open_data(load_recipe("multi-turn", data=halls("some", 5), val_data="generated:easy/val", seed=3)).training
    assert [endless.drawn(draw) for draw in range(2)] == [617367815181490, 529703631530554]
    assert [finite.drawn(draw) for draw in range(10)] == [4, 2, 1, 3, 0, 3, 1, 4, 0, 2]


def test_declared_splits_need_no_flag_and_shared_scenes_do(small, tmp_path):
    own = {"data": halls("taught", 4), "val_data": halls("held", 4, "val", first=3), "steps": 1}
    with pytest.raises(SettingError, match="share 1 of the 4 scenes of held"):
        train(small(**own), tmp_path)
    with pytest.warns(SateGymWarning, match="share 1 of the 4 scenes of held"):
        best = train(small(method="single-turn", allow_evaluation_data=True, **own), tmp_path)
    assert "share 1 of the 4" in json.loads((best / "trained_on.json").read_text())["cautions"][0]
    same = {"data": halls("taught", 4, None), "val_data": halls("taught", 4, None), "allow_evaluation_data": True}
    assert "share all their scenes" in open_data(small(**same)).cautions[0]
    with pytest.raises(DataError, match="declare their `evidence`"):
        open_data(small(method="single-turn", data=halls("bare", 2, evidence=None)))


@pytest.mark.parametrize("seed", [0, 1])
def test_real_data_without_a_val_split_gives_up_some_scenes(seed):
    data = open_data(load_recipe("real-episodes", data=halls("real", 30), seed=seed))
    taught, held = data.training.parts[0], data.validation
    assert (
        not data.cautions
        and held.summary.name == "real"
        and held.for_validation(9) == held.indices
        and len(held.indices) == 3
    )
    assert {taught.drawn(draw) for draw in range(27)} == set(range(30)) - set(held.indices)
    with pytest.raises(SettingError, match="--val-data"):
        open_data(load_recipe("multi-turn", data=halls("real", 1)))
    with pytest.raises(SettingError, match="would flatter the model"):
        Comparison(data.training.recipe.replace(compare_questions=2), data)


def test_rows_are_never_validated_on_a_picture_that_is_trained_on(exported, tmp_path):
    folder = shutil.copytree(exported / "train", tmp_path / "train")
    taught, held = (json.loads((folder / name).read_text()) for name in ("train.json", "val.json"))
    (folder / "val.json").write_text(json.dumps([*held, taught[0] | {"index": 99}]))
    assert open_data(load_recipe("paper", data=folder)).val_rows.indices == [row["index"] for row in held]


def test_the_defaults_neither_tell_when_to_move_nor_scale_by_group():
    for recipe in load_recipe("multi-turn"), Recipe():
        assert (open_data(recipe).training.summary.name, recipe.scale_rewards) == ("generated:lifelike/train", "batch")


def test_real_episodes_are_mixed_with_generated_ones_and_validated_alone(tmp_path):
    for split in ("train", "val"):
        (tmp_path / split).mkdir()
        Image.new("RGB", (32, 18)).save(tmp_path / split / "view.jpg")
        record = {"index": 0, "scene": split, "question_name": "Colour", "question": "Red?", "answer": "A"}
        record |= {"options": {"A": "Yes", "B": "No"}, "image_paths": ["view.jpg"] * 2, "active_init_view": 1}
        (tmp_path / split / "spatial_active.json").write_bytes(msgspec.json.encode([record | {"split": split}]))
    recipe = load_recipe("real-episodes", data=tmp_path / "train", extra_data="generated:easy/train")
    data = open_data(recipe)
    assert [part.summary.generated for part in data.training.parts] == [False, True]
    assert Path(data.validation.summary.name).parent == tmp_path / "val" and not data.cautions
