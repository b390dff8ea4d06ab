"""The settings that go to TRL."""

import pytest

from sate_gym.core.errors import SettingError
from train_grpo import load_recipe, train
from train_grpo.data import open_data
from train_grpo.folder import Folder
from train_grpo.trainer import EpisodeTrainer


def test_groups_must_fill_a_step(tmp_path):
    with pytest.raises(SettingError, match="whole groups of 8"):
        train(load_recipe("cpu-search", batch_size=12), tmp_path)


def test_trl_takes_its_own_settings_unless_they_would_do_nothing(small, tmp_path):
    recipe = small(**{"trl.epsilon_high": 0.28})
    assert EpisodeTrainer(recipe, recipe.model, open_data(recipe), Folder(tmp_path)).epsilon_high == 0.28
    for name, cure in (("beta", "kl_beta"), ("top_p", "Leave it out"), ("epsilon_hihg", "epsilon_high")):
        with pytest.raises(SettingError, match=cure):
            train(small(trl={name: 0.5}), tmp_path / "out")
