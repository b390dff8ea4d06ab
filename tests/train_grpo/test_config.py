"""Recipes: their files, their checks, and the settings that nothing uses."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sate_gym.core.errors import DataError, SateGymError, SettingError
from train_grpo import Recipe, load_recipe
from train_grpo.config import recipe_names, unused_settings


def test_the_paper_recipe_has_the_published_settings():
    paper = load_recipe("paper")
    assert (paper.model, paper.config.image_size) == ("Qwen/Qwen2.5-VL-3B-Instruct", (640, 360))
    assert (paper.lora_rank, paper.lora_alpha, paper.lora_dropout) == (16, 16, 0.1)
    assert (paper.learning_rate, paper.steps, paper.warmup_steps, paper.kl_beta) == (1e-5, 300, 30, 0.005)
    assert (paper.batch_size, paper.accumulation, paper.group_size, paper.config.max_tokens) == (2, 64, 8, 2048)
    assert (paper.val_every, paper.patience, paper.vllm_memory) == (30, 3, 0.4)
    assert paper.reward_weights == {"accuracy": 1.0, "format": 0.5, "action": 0.2}


@pytest.mark.parametrize("name", recipe_names())
def test_a_recipe_survives_being_written_out(name, tmp_path):
    (tmp_path / "copy.json").write_text(json.dumps(load_recipe(name).flat()))
    assert load_recipe(tmp_path / "copy.json") == load_recipe(name)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_builds_on_a_base_and_overrides_win(tmp_path, encoding):
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/own.jinja").write_text("{{ question }} {{ options }}")
    text = "Base: Paper\r\nLearning-Rate: 2e-5\r\nsteps: '7'\r\nloss: GRPO\r\nprompt: prompts\\own.jinja\r\n"
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    recipe = load_recipe(tmp_path / "mine.yaml", steps=9, patience=None, max_tokens=None)
    assert (recipe.learning_rate, recipe.steps, recipe.loss, recipe.lora_dropout) == (2e-5, 9, "grpo", 0.1)
    assert (recipe.patience, recipe.config.max_tokens) == (None, None)
    assert recipe.prompt_file == tmp_path / "prompts/own.jinja"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"stepz": 3}, "did you mean steps"),
        ({"steps": -1}, "steps cannot be -1"),
        ({"learning_rate": "nan"}, "learning_rate cannot be"),
        ({"method": "both"}, "choose from multi-turn, single-turn"),
        ({"image_size": "big"}, "WIDTHxHEIGHT"),
        ({"base_url": "http://localhost"}, "no setting 'base_url'"),
        ({"decoding": "choose"}, "Set prompt=letter"),
        ({"vllm_url": "localhost:8000", "lora_rank": 0}, "handed an adapter"),
        ({"vllm_url": "ftp://localhost"}, "http://HOST:PORT"),
        ({"train_parts": "language,eyes"}, "train_parts cannot be"),
        ({"env": "sate-passive-v0"}, "no views to seek"),
        ({"model": "tiny"}, "Name a pretrained model"),
    ],
)
def test_bad_settings_are_explained(overrides, message):
    with pytest.raises(SettingError, match=message):
        load_recipe("multi-turn", **overrides)


def test_recipes_that_are_each_other_s_base_are_refused(tmp_path):
    (tmp_path / "a.yaml").write_text("base: a.yaml")
    with pytest.raises(DataError, match="circle"):
        load_recipe(tmp_path / "a.yaml")


values = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=3)


@given(st.sampled_from(sorted(Recipe.declared)), values)
def test_any_value_is_taken_or_explained(name, value):
    try:
        assert name in load_recipe("multi-turn", **{name: value}).flat() or value is None
    except SateGymError as error:
        assert str(error)


def test_a_recipe_checks_its_values_and_takes_evaluation_s():
    with pytest.raises(SettingError, match="choose from multi-turn, single-turn"):
        Recipe(method="nope")
    recipe = Recipe(image_size="64x36", play={"decoding": "generate"}, temperature=0.5)
    assert recipe.play == {"image_size": (64, 36), "decoding": "generate"}
    assert (recipe.config.image_size, recipe.config.temperature, recipe.temperature) == ((64, 36), 0.0, 0.5)


def test_a_setting_that_nothing_uses_is_named():
    recipe = load_recipe("multi-turn", action_weight=0.9, lora_rank=0, lora_alpha=8, box_format="xyxy-1000", kl_beta=1)
    named = {name for message in unused_settings(recipe) for name in recipe.given if f"uses {name}" in message}
    assert named == {"action_weight", "lora_alpha", "box_format"}
    assert not list(unused_settings(load_recipe("paper", method="multi-turn", prompt="think")))
