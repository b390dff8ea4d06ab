import math

import gymnasium as gym
import numpy as np
import pytest
from rings import view_number

from sate_gym import Action, SateGymError
from sate_gym.wrappers import NumericObservations, TextActions, ViewHistory


@pytest.fixture
def make(rings):
    return lambda setting="Active", **rest: gym.make(f"SATE-{setting}-v0", data=rings, image_size=(64, 36), **rest)


@pytest.mark.parametrize(
    ("parser", "reply", "action"),
    [
        ("careful", "Two.", "B"),
        ("careful", "A guess: X", "LEFT"),
        ("official", "A guess: X", "A"),
        ("careful", "", "FORFEIT"),
    ],
)
def test_text_actions(make, parser, reply, action):
    env = TextActions(make(), parser)
    env.reset(options={"index": 1})
    *_, terminated, _, info = env.step(reply)
    assert (info["action"], terminated) == (Action[action], action != "LEFT")


def test_history_holds_the_latest_views_and_starts_afresh(make):
    env = ViewHistory(make(), 3)
    observations = [env.reset(options={"index": 1})[0]]
    observations += [env.step(action)[0] for action in (0, 0, 0, Action.A)] + [env.reset(options={"index": 1})[0]]
    assert all(observation in env.observation_space for observation in observations)
    seen = [[view_number(image) for image in observation["history"]] for observation in observations]
    assert seen == [[1, 0, 0], [2, 1, 0], [3, 2, 1], [4, 3, 2], [4, 3, 2], [1, 0, 0]]
    with pytest.raises(SateGymError, match="already holds"):
        ViewHistory(make("Passive"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("setting", "history", "channels"), [("Active", 0, 3), ("Active", 2, 6), ("Passive", 0, 9)])
def test_numeric_observations_suit_stable_baselines(make, setting, history, channels):
    checker = pytest.importorskip("stable_baselines3.common.env_checker")
    env = NumericObservations(ViewHistory(make(setting), history) if history else make(setting))
    checker.check_env(env)
    first, second = (env.spec.make().reset(options={"index": index})[0] for index in (1, 4))
    assert first["image"].shape == (36, 64, channels) and not np.array_equal(first["question"], second["question"])
    assert second["options"].reshape(5, -1).any(axis=1).tolist() == second["action_mask"][2:7].astype(bool).tolist()


def test_record_episode_statistics(make):
    env = gym.wrappers.RecordEpisodeStatistics(make())
    env.reset(options={"index": 1})
    env.step(Action.LEFT)
    episode = env.step(Action.A)[4]["episode"]
    assert (episode["l"], episode["r"]) == (2, math.exp(-0.2))


@pytest.mark.parametrize("env_id", ["SATE-Active-v0", "SATE-Passive-v0", "SVAG-Grounding-v0"])
def test_record_video(env_id, tmp_path):
    av = pytest.importorskip("av")
    pytest.importorskip("moviepy")
    inner = gym.make(env_id, data="generated:easy/test", image_size=(64, 36), render_mode="rgb_array")
    env = gym.wrappers.RecordVideo(inner, str(tmp_path / "videos"), lambda episode: True)
    env.action_space.seed(0)
    env.reset(seed=0)
    env.step(env.action_space.sample())
    env.close()
    with av.open(next((tmp_path / "videos").glob("*.mp4"))) as video:
        assert len(list(video.decode(video=0))) == 2
