import json

import gymnasium as gym
import pytest
from chat_server import ChatServer, completion, conversation_key

from sate_agents import ChatEnv, Reply, evaluate
from sate_gym import Run, SateGymError

SMALL = {"data": "generated:easy/test", "image_size": (32, 18)}
BOXES = '{"objects": [{"boxes": [{"frame": 1, "box": [100, 100, 500, 900]}], "start": 1, "end": 9}]}'
SCRIPTS = {
    "SATE-Active-v0": [r"\boxed{X}", r"<think>Hidden.</think> \boxed{Y}", r"\boxed{X}", "No idea.", r"\boxed{B}", ""],
    "SATE-Passive-v0": ["A", "It is B.", "No idea."],
    "SVAG-Grounding-v0": ['{"look": [2, 20]}', '{"look": [1, 9]}', BOXES],
}


def scripted(env_id, messages):
    return SCRIPTS[env_id][conversation_key({"messages": messages})[0] % len(SCRIPTS[env_id])]


@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        ("SATE-Active-v0", {"prompt": "think", "max_turns": 2}),
        ("SATE-Active-v0", {"image_format": "png", "image_detail": "low", "parser": "official"}),
        ("SATE-Active-v0", {"fixed_views": 3}),
        ("SATE-Active-v0", {"all_views": True}),
        ("SATE-Passive-v0", {}),
        ("SVAG-Grounding-v0", {"num_frames": 2, "max_turns": 3}),
    ],
)
def test_the_messages_and_rewards_are_those_of_an_openai_run(tmp_path, env_id, settings):
    with ChatServer(lambda body: completion(scripted(env_id, body["messages"]))) as server:
        run = {"out": tmp_path, "limit": 10, "base_url": server.url, "concurrency": 1, "progress": False}
        evaluate("openai:model", env_id, **SMALL, **settings, **run)
    env, shown = ChatEnv(env_id, **SMALL, **settings), []
    for episode in Run(tmp_path).episodes():
        messages, info = env.reset(options={"index": episode.index})
        over, total = False, 0.0
        while not over:
            shown.append(messages)
            assert messages in env.observation_space
            later, reward, over, truncated, info = env.step(scripted(env_id, messages))
            assert later[: len(messages)] == messages and later[len(messages)]["role"] == "assistant" and not truncated
            messages, total = later, total + reward
        assert total == episode.reward == info["benchmark_reward"]
        assert json.loads(json.dumps([turn.action for turn in env.record.turns])) == [t.action for t in episode.turns]
    assert shown == [request["body"]["messages"] for request in server.requests]
    assert len(shown) > 10 or env_id == "SATE-Passive-v0" or "all_views" in settings


def test_a_seed_picks_the_question_that_the_plain_environment_picks():
    chat, plain = ChatEnv(image_size=(32, 18)), gym.make("SATE-Active-v0", image_size=(32, 18))
    assert chat.episodes.summary.name == "generated:normal/train"
    assert chat.reset(seed=3)[1]["index"] == plain.reset(seed=3)[1]["index"] != chat.reset()[1]["index"]


def test_forks_play_apart_and_a_reply_that_was_cut_off_is_no_answer():
    first = ChatEnv(**SMALL, prompt="think")
    second = first.fork()
    first.reset(seed=0)
    second.reset(seed=0)
    assert first.step(Reply("<think>Maybe A", status="cut_off"))[4]["status"] == "cut_off"
    assert second.step(r"\boxed{X}")[2] is False
    with pytest.raises(gym.error.ResetNeeded):
        first.step("A")
    with pytest.raises(SateGymError, match="a model's reply"):
        second.step(3)


def test_a_wrappers_reward_is_given_and_the_benchmarks_kept():
    env = ChatEnv(**SMALL, wrappers=[lambda env: gym.wrappers.TransformReward(env, lambda reward: reward - 5)])
    env.reset(seed=0)
    assert env.step("X")[1] == -5
    _, reward, _, _, info = env.step("?")
    assert (reward, info["benchmark_reward"]) == (-5, 0)
