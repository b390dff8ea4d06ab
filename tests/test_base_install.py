"""What must work with the base install alone. `make test-lowest` runs this on the oldest versions allowed."""

import importlib.util

import gymnasium as gym
import pytest

ENVS = ("SATE-Active-v0", "SATE-Passive-v0", "SVAG-Grounding-v0")


@pytest.mark.parametrize("env_id", ENVS)
def test_each_environment_is_made_and_stepped(env_id):
    env = gym.make(env_id, image_size=(32, 18))
    env.reset(seed=0)
    env.action_space.seed(0)
    assert env.step(env.action_space.sample())[0] in env.observation_space


@pytest.mark.parametrize("env_id", ENVS)
def test_a_run_is_made_scored_reported_and_ranked(env_id, cli, tmp_path):
    run = ("--data", "generated:easy/test", "--limit", 2, "--image-size", "32x18", "--out", tmp_path)
    assert cli("eval", "--env", env_id, "--policy", "oracle", *run)[0] == 0
    for command in ("score", "report", "leaderboard"):
        status, _, complaint = cli(command, tmp_path)
        assert status == 0, complaint


@pytest.mark.skipif(importlib.util.find_spec("torch") is not None, reason="needs the base install alone")
@pytest.mark.parametrize("how", [["--dry-run"], ["--out", "never"]])
def test_training_names_the_extra_that_it_lacks(how, cli):
    status, _, complaint = cli("train", "--recipe", "multi-turn", *how)
    assert status and "pip install 'sate-gym[train]'" in complaint
