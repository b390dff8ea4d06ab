"""The dry run, and fitting a training to its GPUs."""

import json
import re
from functools import cache
from importlib import metadata

import pytest
import torch
from PIL import Image

from sate_agents.models.local.prefix_cache import length
from sate_gym import Question, QuestionList
from sate_gym.core.errors import SateGymError, SateGymWarning, SettingError
from train_grpo import dry_run, load_recipe, models, train, trainer
from train_grpo.data import open_data
from train_grpo.forward.log_probs import scorer_for
from train_grpo.plan import planning
from train_grpo.plan.estimate import EpisodeSize, Lengths, ModelSize
from train_grpo.plan.fit import fit
from train_grpo.plan.gpus import GIB, Gpus, Kind, named_gpus
from train_grpo.plan.shapes import QWEN2_5_VL_3B, QWEN3_VL_8B, shape_config
from train_grpo.sampling.sampler import Sampler

LONGEST = EpisodeSize(9500, 5632, 11, 2392, 8, 600)


@cache
def size_of(name, rank=16):
    return ModelSize(load_recipe("multi-turn", lora_rank=rank), shape_config(name))


def fitted(name, gpus, sharded=False, **settings):
    recipe = load_recipe("multi-turn", **settings)
    return fit(recipe, size_of(name, recipe.lora_rank), Lengths(LONGEST, LONGEST), named_gpus(gpus, sharded))


def test_the_shapes_have_the_published_numbers_of_weights():
    assert [size_of(name).weights for name in (QWEN2_5_VL_3B, QWEN3_VL_8B)] == [3_754_622_976, 8_767_123_696]


def test_a_folder_with_only_a_configuration_is_planned_for_the_named_gpus(tmp_path, cli, monkeypatch):
    shape_config(QWEN2_5_VL_3B, layers=2).save_pretrained(tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    sizes = "--set", "max_turns=2", "--set", "last_turn=false", "--set", "steps=10"
    status, out, error = cli(
        "train", "--recipe", "multi-turn", "--dry-run", "--model", "model", "--gpus", "4xH100", *sizes
    )
    assert status == 0 and "has no processor" in error, error
    assert "598 in 2 pictures, 1,024 in 2 replies" in out  # a view of 644 × 364 is 23 × 13 tokens
    assert "40 drawn from generated:lifelike/train" in out and "takes 4 passes of 2" in out
    assert re.search(r"\d GiB on each GPU of 4 × H100", out) and re.search(r"\de\+\d+ FLOP a step", out)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_built_in_model_that_cannot_be_fetched_is_planned_by_its_shape(monkeypatch):
    monkeypatch.setattr(planning, "_can_be_had", lambda _: False)
    monkeypatch.setattr(planning, "ModelSize", lambda *_: size_of(QWEN2_5_VL_3B))
    with pytest.warns(SateGymWarning, match="known shape stands in"):
        plan = dry_run("svag", num_frames=2, gpus="2x48GB", demonstrations="generated:easy/train")
    assert "1,152 in 8 pictures, 4,096 in 4 replies" in plan and "the warm start sees" in plan


def test_the_longest_episode_is_as_long_as_training_makes_it(small):
    """The one question with a long text is found among many."""
    common = {"dataset": "Mine", "task": "Colour", "options": ("Yes", "No"), "answer": "A", "shown_views": (1,)}
    questions = [
        Question(index=n, scene=str(n), text="Red?" * (1 + 30 * (n == 23)), num_views=3, **common) for n in range(40)
    ]
    data = QuestionList("halls", questions, lambda *_: Image.new("RGB", (64, 36)), split="train")
    recipe = small(architecture="qwen3_vl", data=data, val_data="generated:easy/val", steps=3)
    plan = dry_run(recipe)
    training = open_data(recipe).training
    model, formatter = models.load(recipe.model, recipe, "cpu")
    sampler = Sampler(bare := models.bare(model), scorer_for(bare, formatter), recipe.config)
    moving = torch.zeros(1, bare.get_output_embeddings().out_features)
    moving[0, formatter.letter_tokens("X")] = 100
    sampler.engine._pick = lambda drafts, _: sampler._pick(drafts, moving)
    training.play_with(sampler)
    (played,) = training.play([23], [0])
    assert len(played.calls) == 3 and f" {length(played.calls[-1].prompt) + 1} tokens:" in plan
    assert "6 of the 40 in halls" in plan


@pytest.mark.parametrize(
    ("settings", "kind", "words"),
    [
        ({"rewards": lambda episode: episode.rewrd}, AttributeError, "rewrd"),
        ({"rewards": lambda episode: None if len(episode.decisions) > 1 else 0}, SateGymError, "finite number"),
        ({"rewards": "py:absent.py:reward"}, SateGymError, "absent.py"),
        ({"data": "generated:easy/test"}, SettingError, "would spoil"),
        ({"prompt": "absent.jinja"}, SettingError, "neither a file"),
        ({"trl": {"epsilon_hihg": 1}}, SettingError, "epsilon_high"),
        ({"trl": {"lr_scheduler_type": "zigzag"}}, SettingError, "TRL refuses"),
        ({"device": "gpu", "gpus": "3xH100"}, SettingError, "3 processes cannot share"),
        ({"device": "gpu", "gpus": "T4"}, SettingError, "lacks bfloat16"),
        ({"device": "gpu", "gpus": "0xH100"}, SettingError, "as in 4xH100"),
        ({"device": "gpu", "gpus": "H9000"}, SettingError, "as in 4xH100"),
        ({"gpus": "H100"}, SettingError, "trains on the CPU"),
    ],
)
def test_what_would_stop_a_training_stops_its_dry_run(small, settings, kind, words):
    with pytest.raises(kind, match=words):
        dry_run(small(), **settings)


def test_a_library_of_the_wrong_version_and_another_s_folder_are_named(small, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(SettingError, match="not a training"):
        dry_run(small(), tmp_path)
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "0.9" if name == "trl" else version(name))
    with pytest.raises(SettingError, match=r"needs trl.* 0\.9 is installed"):
        dry_run(small())


def test_only_a_dry_run_goes_without_a_folder_or_with_named_gpus(cli, tmp_path):
    assert "--out" in cli("train", "--recipe", "cpu-search")[2]
    assert "go with --dry-run" in cli("train", "--recipe", "cpu-search", "--out", tmp_path, "--gpus", "H100")[2]


def test_less_memory_gives_smaller_passes_of_the_same_step():
    roomy, tight = fitted(QWEN2_5_VL_3B, "H100"), fitted(QWEN2_5_VL_3B, "RTX4090")
    assert not roomy.changes and (roomy.recipe.batch_size, roomy.recipe.rollout_batch) == (2, 32)
    assert (tight.recipe.batch_size, tight.recipe.accumulation) == (1, 32) and 1 < tight.recipe.rollout_batch < 32
    assert 0.85 * 23 * GIB < tight.estimate.peak <= 0.9 * 23 * GIB
    crowded = fitted(QWEN3_VL_8B, "A100-40GB").recipe
    assert tight.recipe.merge_adapter and not crowded.merge_adapter and crowded.rollout_batch > 8
    with pytest.raises(SettingError, match="set batch_size=1 and accumulation=32"):
        fitted(QWEN2_5_VL_3B, "RTX4090", entropy_bonus=0.01)


@pytest.mark.parametrize(("name", "gpus", "rank"), [(QWEN3_VL_8B, "H100", 0), (QWEN2_5_VL_3B, "16GB", 16)])
def test_each_cure_for_what_will_not_fit_is_enough(name, gpus, rank):
    with pytest.raises(SettingError, match="will not fit") as refusal:
        fitted(name, gpus, lora_rank=rank)
    cures = re.findall(r"(\w+)=(\w+)", str(refusal.value))
    assert len(cures) > 1
    for setting, value in cures:
        assert setting == "max_tokens" or fitted(name, gpus, **{"lora_rank": rank, setting: value})
    for count in re.findall(r"(\d+) such GPUs", str(refusal.value)):
        assert fitted(name, f"{count}x{gpus}", sharded=True, lora_rank=rank)


def test_training_takes_the_passes_that_fit_and_calls_no_reward_to_find_them(small, tmp_path, monkeypatch, capsys):
    """The GPU is only pretended, up to where the weights would be loaded."""
    calls, taken = [], []
    recipe = small(decoding="generate", device="gpu", bf16=False, rewards=calls.append, gpu_memory=1000)
    peak = planning.fit

    def barely(recipe, size, lengths, gpus):
        alone = peak(recipe.replace(batch_size=2, accumulation=4, rollout_batch=1), size, lengths, gpus).estimate.peak
        return peak(recipe.replace(gpu_memory=(alone + 1) / GIB), size, lengths, gpus)

    def run_grpo(recipe, start, data, folder):
        taken.append((recipe.batch_size, recipe.accumulation))
        raise KeyboardInterrupt

    monkeypatch.setattr("train_grpo.training.check_machine", lambda _: None)
    monkeypatch.setattr(planning, "own_gpus", lambda *_: Gpus("H100", Kind(80)))
    monkeypatch.setattr(planning, "fit", barely)
    monkeypatch.setattr(trainer, "run_grpo", run_grpo)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path)
    assert taken == [(2, 4)] and not calls and "passes of 2 instead of 4" in capsys.readouterr().err
    assert json.loads((tmp_path / "training.json").read_text())["recipe"]["batch_size"] == 4
