"""Episodes that are played through Gymnasium wrappers, and through ids of the user's."""

from functools import partial

import gymnasium as gym
import pytest
from PIL import Image

from sate_agents import evaluate
from sate_gym import Action, Evidence, Question, QuestionList, Run, SateGymError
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


@pytest.mark.parametrize("given", [{"data": "generated:easy/test"}, {"max_turns": 3}, {"tasks": "Human Counting"}])
def test_an_id_that_does_not_pass_on_what_it_is_given_is_refused(monkeypatch, given):
    def dropping(**arguments):
        return gym.make("SATE-Active-v0", data="generated:normal/test")

    def picking(**arguments):
        return gym.make("SATE-Active-v0", data="generated:normal/test", image_size=arguments["image_size"])

    for maker, cure in ((dropping, "never uses them"), (picking, "pass its keyword arguments on")):
        monkeypatch.setitem(gym.registry, "Own-v0", gym.envs.registration.EnvSpec("Own-v0", maker))
        with pytest.raises(SateGymError, match=cure):
            evaluate("sweep", "Own-v0", limit=1, **given, **SMALL)
