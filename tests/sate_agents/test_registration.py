"""Policies, models and providers that the user brings."""

import json
import math

import pytest

import sate_gym
from sate_agents import ChatModel, Reply, Usage, evaluate, make_model, register_provider
from sate_agents.models.registration import PROVIDERS
from sate_gym import Action, Run, SateGymError
from sate_gym.core.registry import Registry

SMALL = {"image_size": (32, 18), "progress": False}
EASY = {"data": "generated:easy/test", "limit": 8, **SMALL}
FIGURES = ("accuracy", "avg_steps", "avg_reward", "per_task")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def figures(result):
    return [result.metrics[name] for name in FIGURES]


MINE = """
import gymnasium as gym
from sate_agents import make_model

def factory(threshold, api_key=""):
    return lambda episode: 0 if episode.turn < threshold else 2

def on_our_back_end(config):
    return make_model("echo:B", config)

def bonus(env, amount=1):
    return gym.wrappers.TransformReward(env, lambda reward: reward + amount)

def source(split="test"):
    return f"generated:easy/{split}"
"""


class Echo(ChatModel):
    def __init__(self, text, usage=None):
        self.text, self.usage, self.requests = text, usage or Usage(), []

    def reply(self, request):
        self.requests.append(request)
        return Reply(self.text, usage=self.usage)


def test_everything_works_from_the_command_line(cli, tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    command = ["eval", "--policy", "py:mine.py:factory", "--limit", 4, "--image-size", "32x18", "--out", "run"]
    command += ["--wrapper", "py:mine.py:bonus?amount=2", "--set", "policy.api_key=hunter2"]
    command += ["--data", "py:mine.py:source?split=val@3", "--data", "generated:easy/test"]
    assert cli(*command, "--set", "policy.threshold=3")[0] == 0
    text, metrics = (tmp_path / "run/run.json").read_text(), sate_gym.score("run")
    assert json.loads(text)["policy_settings"]["policy.threshold"] == metrics["avg_steps"] == 3
    assert "hunter2" not in text and "py:mine:bonus?amount=2" in text
    assert metrics["data"] == "generated:easy/val@3 + generated:easy/test@1"
    assert "policy.threshold (there 3, now 2)" in cli(*command, "--set", "policy.threshold=2")[2]
    assert "--set policy.NAME=VALUE" in cli(*command)[2]


def test_files_of_one_name_are_told_apart_and_found_beside_a_file_of_settings(tmp_path):
    for folder, amount in (("one", 1), ("two", 5)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "twin.py").write_text(MINE.replace("amount=1", f"amount={amount}"))
        (tmp_path / folder / "set.yaml").write_text("wrappers: py:twin.py:bonus")
        result = evaluate(lambda episode: Action.FORFEIT, config=f"{folder}/set.yaml", **EASY)
        assert result.metrics["shaped"]["avg_reward"] == amount


def test_a_provider_serves_specs_and_factories(tmp_path):
    (tmp_path / "building.py").write_text(MINE)
    register_provider("echo", lambda name, config: Echo(name))
    try:
        assert make_model("Echo:C").text == "C"
        assert figures(evaluate("echo:B", **EASY)) == figures(evaluate("py:building.py:on_our_back_end", **EASY))
        with pytest.raises(SateGymError, match="provider 'hf' exists already"):
            register_provider("hf", print)
    finally:
        PROVIDERS.unregister("echo")


def test_an_installed_package_registers_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "extra-1.dist-info").mkdir()
    (tmp_path / "extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    (tmp_path / "extra-1.dist-info/entry_points.txt").write_text("[some.group]\nround = math:pi\nbroken = math:nope\n")
    monkeypatch.syspath_prepend(tmp_path)
    shapes = Registry("shape", "some.group")
    assert shapes["Round"] == math.pi
    with pytest.raises(SateGymError, match="cannot be loaded from math:nope"):
        shapes["broken"]


def test_sampling_values_reach_a_users_model_and_are_recorded():
    model = Echo("A")
    result = evaluate(model, temperature=0.7, max_tokens=9, **EASY)
    assert {(request.temperature, request.max_tokens) for request in model.requests} == {(0.7, 9)}
    assert Run(result.folder).manifest.policy_settings.items() >= {"temperature": 0.7, "max_tokens": 9}.items()
