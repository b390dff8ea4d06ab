"""Whose an output folder is, and resuming in it."""

import shutil

import pytest
import torch
from train_grpo_helpers import weights

from sate_gym.core.errors import DataError, SateGymError, SettingError
from train_grpo import train
from train_grpo.folder import Folder
from train_grpo.training_sets import TrainingSet


@pytest.mark.parametrize("settings", [{"lora_dropout": 0.1}, {"lora_rank": 0, "entropy_bonus": 0.01}], ids=str)
def test_resuming_gives_the_same_weights_and_log(small, curves, tmp_path, monkeypatch, settings):
    recipe = small(steps=4, val_every=2, **settings)
    train(recipe, tmp_path / "whole")
    play_drawn, draws = TrainingSet.play_drawn, []

    def interrupted(self, these, members):
        draws.append(these[0])
        if len(draws) == 4:
            raise KeyboardInterrupt
        return play_drawn(self, these, members)

    monkeypatch.setattr(TrainingSet, "play_drawn", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "parts")
    (tmp_path / "parts/checkpoint-3").mkdir()  # as a crash in the middle of saving leaves one
    train(recipe, tmp_path / "parts")
    train(recipe, tmp_path / "parts")
    assert draws == [0, 2, 4, 6, 4, 6]
    for name in ("checkpoint-4", "best"):
        torch.testing.assert_close(*(weights(tmp_path / run / name) for run in ("whole", "parts")), atol=0, rtol=0)
    whole, parts = curves(tmp_path / "whole"), curves(tmp_path / "parts")
    assert whole["validation"] == parts["validation"]
    assert [(step["reward"], step["kl"]) for step in whole["training"]] == [
        (step["reward"], step["kl"]) for step in parts["training"]
    ]
    assert whole["training"][-1]["kl"] > 0

    with pytest.raises(DataError, match="seed was 0, and is now 1"):
        train(small(steps=4, val_every=2, seed=1, **settings), tmp_path / "parts")


def test_another_model_of_the_same_name_does_not_resume(small, tiny, tmp_path):
    first, second = (shutil.copytree(tiny("idefics3"), tmp_path / name / "model") for name in "ab")
    with (folder := Folder(tmp_path / "out")).held(small(model=first), {}):
        folder.warm_start.mkdir()
    assert folder.resumes(small(model=second), {})
    (second / "model.safetensors").write_bytes(b"other")
    with pytest.raises(DataError, match="model_weights was"):
        folder.resumes(small(model=second), {})


def test_a_folder_that_holds_something_else_is_left_alone(small, tmp_path):
    (tmp_path / "checkpoint-5").mkdir()
    with pytest.raises(SettingError, match="not a training"):
        train(small(), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint-5"]


def test_two_trainings_cannot_share_a_folder(small, tmp_path):
    with Folder(tmp_path).held(small(), {}), pytest.raises(SateGymError, match="another training"):
        train(small(), tmp_path)
