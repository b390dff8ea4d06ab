"""What a researcher brings to `evaluate`: wrappers, ids, data, factories and providers."""

import json
import math
from collections import Counter
from functools import partial

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import sate_gym
from sate_agents import ChatModel, Config, Policy, Reply, Usage, evaluate, make_model, register_provider
from sate_agents.models.registration import PROVIDERS
from sate_gym import Action, Evidence, Question, QuestionList, Run, SateGymError, SateGymWarning
from sate_gym.core.registry import Registry
from sate_gym.runs.episode_set import EpisodeSet, interleaved
from sate_gym.sate.env import ActiveEnv
from sate_gym.wrappers import TextActions

SMALL = {"image_size": (32, 18), "progress": False}
EASY = {"data": "generated:easy/test", "limit": 8, **SMALL}
FIGURES = ("accuracy", "avg_steps", "avg_reward", "per_task")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def figures(result):
    return [result.metrics[name] for name in FIGURES]


def lamps(name="lamps", count=6, task="Lamp"):
    fields = {"dataset": name, "task": task, "text": "Lit?", "options": ("Yes", "No"), "answer": "A", "num_views": 3}
    evidence = Evidence(sufficient=((2,),))
    questions = [
        Question(index=10 + n, scene=str(n), shown_views=(1,), evidence=evidence, **fields) for n in range(count)
    ]
    return QuestionList(name, questions, lambda question, view: Image.new("L", (8, 8), view))


class Bonus(gym.RewardWrapper):
    def __init__(self, env, bonus=1.0):
        super().__init__(env)
        self.bonus = bonus

    def reward(self, reward):
        return reward + self.bonus


class Mirror(gym.ActionWrapper):
    def action(self, action):
        return {Action.LEFT: Action.RIGHT, Action.RIGHT: Action.LEFT}.get(action, action)


class DoubleStep(gym.Wrapper):
    def reset(self, seed=None, options=None):
        return self.env.reset(seed=seed)  # forgets the options, as many wrappers do

    def step(self, action):
        if Action(action).is_move:
            self.env.step(action)
        return self.env.step(action)


class Generous(ActiveEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + 1, *rest


def moves_once(episode):
    return Action.LEFT if episode.turn == 1 else Action.A


def test_a_shaped_reward_is_kept_apart_from_the_figures(capsys):
    plain = evaluate("sweep", **EASY)
    shaped = evaluate("sweep", wrappers=[Bonus], **EASY | {"progress": True})
    assert figures(shaped) == figures(plain) and shaped.folder != plain.folder and "shaped" not in plain.metrics
    expected = plain.metrics["avg_reward_sample_mean"] + plain.metrics["avg_steps"]
    assert shaped.metrics["shaped"]["avg_reward"] == pytest.approx(expected)
    assert f"Shaped reward: {expected:.3f}" in capsys.readouterr().out


def test_wrappers_and_their_arguments_count_on_resuming():
    evaluate("sweep", out="run", wrappers=[partial(Bonus, bonus=2)], **EASY)
    assert evaluate("sweep", out="run", wrappers=[partial(Bonus, bonus=2)], **EASY).complete
    for others in ([], [Bonus], [partial(Bonus, bonus=3)], [lambda env: Bonus(env, 2)]):
        with pytest.raises(SateGymError, match="differs in wrappers"):
            evaluate("sweep", out="run", wrappers=others, **EASY)


def test_the_log_holds_what_the_benchmark_was_given():
    mirrored = evaluate(moves_once, wrappers=[Mirror], **EASY)
    assert {tuple(turn.action for turn in e.turns) for e in Run(mirrored.folder).episodes()} == {("RIGHT", "A")}
    doubled = evaluate(moves_once, wrappers=[DoubleStep], **EASY)
    assert doubled.metrics["avg_steps"] == 3
    asked = [[e.outcome["question"] for e in Run(result.folder).episodes()] for result in (mirrored, doubled)]
    assert asked[0] == asked[1]
    spoken = evaluate(lambda episode: "X" if episode.turn == 1 else "It is A.", wrappers=[TextActions], **EASY)
    assert figures(spoken) == figures(evaluate(moves_once, **EASY))


def test_an_episode_that_a_wrapper_cuts_short_is_forfeited():
    result = evaluate(
        lambda episode: Action.LEFT, wrappers=[partial(gym.wrappers.TimeLimit, max_episode_steps=2)], **EASY
    )
    assert (result.complete, result.metrics["accuracy"], result.metrics["avg_steps"]) == (True, 0, 3)


@pytest.mark.parametrize(
    "registration",
    [
        {"entry_point": lambda **arguments: Bonus(gym.make("SATE-Active-v0", **arguments))},
        {"entry_point": Generous},
        {"entry_point": ActiveEnv, "additional_wrappers": (gym.wrappers.ClipReward.wrapper_spec(min_reward=1),)},
    ],
)
def test_a_registered_id_that_wraps_ours(registration, monkeypatch):
    monkeypatch.setitem(gym.registry, "MyShaped-v0", gym.envs.registration.EnvSpec("MyShaped-v0", **registration))
    for data in ({}, {"data": "generated:easy/test"}):
        plain, shaped = (evaluate("sweep", env, limit=3, **data, **SMALL) for env in ("SATE-Active-v0", "MyShaped-v0"))
        assert figures(shaped) == figures(plain) and shaped.metrics["data"] == plain.metrics["data"]
        assert [e.reward for e in Run(shaped.folder).episodes()] == [e.reward for e in Run(plain.folder).episodes()]
        assert shaped.metrics["shaped"]["wrappers"][0].startswith("MyShaped-v0")
        assert shaped.metrics["shaped"]["avg_reward"] >= 1


def test_an_id_keeps_data_and_arguments_of_its_own(monkeypatch):
    def make():
        return Bonus(gym.make("SATE-Active-v0", data=lamps(), image_size=(8, 8), max_turns=2))

    monkeypatch.setitem(gym.registry, "Own-v0", gym.envs.registration.EnvSpec("Own-v0", make))
    result = evaluate("sweep", "Own-v0", progress=False)
    assert (result.metrics["data"], Run(result.folder).manifest.env_settings["max_turns"]) == ("lamps", 2)
    with pytest.raises(SateGymError, match="max_turns does not apply to Own-v0"):
        evaluate("sweep", "Own-v0", max_turns=3)
    with pytest.raises(SateGymError, match="register_benchmark"):
        evaluate("random", "CartPole-v1")


def test_a_users_source_is_played_filtered_and_fingerprinted():
    result = evaluate("sweep", data=lamps(), out="run", **SMALL)
    assert (result.metrics["total_samples"], result.metrics["avg_reward"]) == (6, pytest.approx(math.exp(-0.2)))
    assert evaluate("sweep", data=lamps(), tasks="lamp", **SMALL).metrics["total_samples"] == 6
    with pytest.raises(SateGymError, match="content of the data"):
        evaluate("sweep", data=lamps(task="Other"), out="run", **SMALL)


def test_unsound_questions_are_listed():
    fields = {"dataset": "d", "scene": "s", "task": "t", "text": "?", "options": ("a", "b"), "num_views": 2}
    faulty = [
        Question(index=0, answer="C", shown_views=(1,), **fields),
        Question(index=1, answer="A", shown_views=(0,), **fields),
    ]
    with pytest.raises(SateGymError, match=r"(?s)index 0: its answer.*index 1: names a view"):
        QuestionList("mine", faulty, print)


def test_a_mixture_keeps_its_weights_and_a_list_plays_everything():
    first, second = lamps("first", 9, "First"), lamps("second", 6, "Second")

    def counts(data, **settings):
        return {
            task: row["num_samples"]
            for task, row in evaluate("sweep", data=data, **settings, **SMALL).metrics["per_task"].items()
        }

    assert counts([first, second]) == {"First": 9, "Second": 6}
    assert counts({first: 3, second: 1}) == {"First": 9, "Second": 3}
    assert counts([(first, 1), (second, 3)], limit=4, out="run") == {"First": 1, "Second": 3}
    with pytest.raises(SateGymError, match="content of the data"):
        counts([(first, 1), (second, 1)], limit=4, out="run")
    endless = evaluate("sweep", data=[first, "generated:easy/train@2"], limit=6, **SMALL).metrics
    assert (endless["per_task"]["First"]["num_samples"], endless["generated"]) == (2, True)
    episodes = EpisodeSet("SATE-Active-v0", {first: 3, second: 1})
    drawn = Counter(episodes.locate(episodes.draw(seed))[0].summary.name for seed in range(400))
    assert 270 < drawn["first"] < 330
    for data in ([], [(first, 0), second], [first, first]):
        with pytest.raises(SateGymError, match="data "):
            counts(data)


@given(st.lists(st.tuples(st.integers(1, 12), st.integers(1, 5)), min_size=1, max_size=4), st.booleans())
def test_every_prefix_of_a_mixture_is_near_its_weights(parts, whole):
    sizes, weights = zip(*parts, strict=True)
    order = list(interleaved([range(size) for size in sizes], weights, whole))
    assert len(set(order)) == len(order) and (len(order) == sum(sizes) or not whole)
    for length in range(0 if whole else len(order)):
        taken = Counter(index % len(parts) for index in order[:length])
        assert all(abs(taken[n] - length * weight / sum(weights)) <= len(parts) / 2 for n, weight in enumerate(weights))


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
        with pytest.raises(SateGymError, match="already a provider"):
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


def test_settings_and_budgets_that_do_nothing_draw_a_warning(recwarn):
    evaluate("random", config="benchmark", **EASY)
    evaluate(Echo("A", Usage(5, 1)), prices=(1, 1), budget=1, prompt="think", **EASY)
    assert not recwarn.list
    with pytest.warns(SateGymWarning, match="uses temperature, detector"):
        evaluate("random", config=Config(temperature=0.0), detector="x", **EASY)
    with pytest.warns(SateGymWarning, match="reports no token usage"):
        evaluate(Echo("A"), prices=(1, 1), budget=1, **EASY)


class Constant(Policy):
    def __init__(self, action):
        self.action, self.calls = action, 0

    def act(self, episode):
        self.calls += 1
        return self.action


def test_policies_that_share_a_name_do_not_share_a_folder(rings):
    policies = [lambda episode: Action.A, lambda episode: Action.B, Constant(Action.A), Constant(Action.B)]
    policies += map(lambda action: lambda episode: action, (Action.A, Action.B))
    folders = [evaluate(policy, **EASY).folder for policy in policies]
    assert len(set(folders)) == 6
    assert [evaluate(policy, **EASY).folder for policy in policies] == folders and policies[2].calls == 8
    assert evaluate(Constant(Action.A), **EASY).folder == folders[2]
    assert len({evaluate(policy, data=rings, **SMALL).folder for policy in policies[:2]}) == 2
    policies[2].action = Action.C
    assert evaluate(policies[2], **EASY).folder not in folders
    with pytest.warns(SateGymWarning, match="other code or attributes"):
        evaluate(policies[1], out=folders[0], **EASY)
