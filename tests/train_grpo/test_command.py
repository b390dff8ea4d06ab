"""Training from the command line, with the user's own parts."""

import json
import shlex
from pathlib import Path

import pytest
from accelerate.commands.config.config_args import load_config_from_file
from train_grpo_helpers import EXAMPLES

import train_grpo
from train_grpo import load_recipe
from train_grpo.data import open_data


def test_references_and_a_registered_id_work_from_a_file_and_the_command_line(small, curves, tmp_path, cli):
    (tmp_path / "own_parts.py").write_text(
        "import gymnasium as gym\n"
        "def make(**arguments):\n"
        "    return gym.wrappers.TransformReward(gym.make('SATE-Active-v0', **arguments), lambda r: 3 * r)\n"
        "def bonus(episode, size=1):\n"
        "    return size\n"
        "gym.register('Tripled-v0', make)\n"
    )
    own = {"env": "py:own_parts.py:Tripled-v0", "rewards": ["py:own_parts.py:bonus?size=4@0.5"]}
    (tmp_path / "recipe.json").write_text(json.dumps(small(steps=1).flat() | own))
    data = "--data", "generated:easy/train@3", "--data", "generated:normal/train"
    wrapper = f"py:{EXAMPLES}/custom_reward.py:RevisitPenalty?cost=0"
    status, _, error = cli(
        "train", "--recipe", tmp_path / "recipe.json", "--out", tmp_path / "out", *data, "--wrapper", wrapper
    )
    assert status == 0, error
    last = curves(tmp_path / "out")["validation"][-1]
    assert last["eval_shaped_reward"] == pytest.approx(3 * last["eval_reward"] + 2)
    facts = json.loads((tmp_path / "out/best/trained_on.json").read_text())["facts"]
    assert [entry.split()[0].split(":")[-1] for entry in facts["wrappers"]] == ["Tripled-v0", "RevisitPenalty?cost=0"]
    assert len(facts["training_data"].split(" + ")) == 2


def test_a_third_environment_trains_under_a_built_in_recipe(tiny, curves, tmp_path, cli):
    brief = {"steps": 1, "batch_size": 4, "accumulation": 1, "group_size": 4, "val_questions": 3, "max_tokens": 3}
    env = f"py:{EXAMPLES}/toy_environment.py:Doors-v0"
    recipe = load_recipe("multi-turn", env=env, model=tiny("idefics3"), device="cpu", report_to="none", **brief)
    data = open_data(recipe)
    assert (data.training.summary.name, data.validation.summary.name) == ("train", "val")
    (tmp_path / "recipe.json").write_text(json.dumps(recipe.flat()))
    status, _, error = cli("train", "--recipe", tmp_path / "recipe.json", "--out", tmp_path / "out")
    assert status == 0 and curves(tmp_path / "out")["training"][0]["rollout_gap"] < 1e-4
    command = shlex.split(error.partition("Run it with: sate-gym")[2].splitlines()[0])
    assert cli(*command, "--limit", 2, "--out", tmp_path / "run")[0] == 0


def test_accelerate_reads_the_shipped_configurations():
    files = sorted(Path(train_grpo.__file__).with_name("accelerate").glob("*.yaml"))
    read = [load_config_from_file(str(file)) for file in files]
    assert [(config.num_machines, config.num_processes) for config in read] == [(1, 8), (1, 4), (2, 16)]


def test_the_help_begins_with_what_a_newcomer_needs(cli):
    text = cli("train", "--help")[1]
    places = [text.index(option) for option in ("--recipe", "--out", "--model", "--set", "--val-data", "--wrapper")]
    assert places == sorted(places)
