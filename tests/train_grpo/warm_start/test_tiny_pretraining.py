"""The tiny model's warm start. tests/train_grpo/test_comparison.py trains it."""

import pytest

from sate_gym.core.errors import SettingError
from train_grpo import train


def test_the_tiny_model_refuses_levels_whose_words_it_lacks(tmp_path):
    with pytest.raises(SettingError, match="learns generated:search"):
        train("cpu-search", tmp_path, data="generated:easy/train")
