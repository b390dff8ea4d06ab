import math
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from PIL import ImageColor
from svag_files import number_of

from sate_gym.core.errors import SettingError
from sate_gym.svag import ANSWER, LOOK, answer, look
from sate_gym.svag.drawing import ANSWERED, TRUE
from sate_gym.svag.env import GroundingEnv

ID = "SVAG-Grounding-v0"


@pytest.fixture
def env(annotations):
    env = GroundingEnv(annotations, num_frames=4, image_size=(96, 54), max_turns=3, render_mode="rgb_array")
    env.reset(options={"index": 0})
    return env


RIGHT = answer([{"segments": [[[5, 10, 10, 20, 20], [14, 10, 10, 20, 20]]], "windows": [[5, 14, 1]]}])


def test_gymnasium_has_no_complaint(annotations):
    with warnings.catch_warnings(action="error"):
        check_env(gym.make(ID, data=annotations).unwrapped, skip_render_check=True)
    check_env(gym.make(ID, data=annotations, num_frames=2).unwrapped)


def test_the_default_data_is_generated():
    env = gym.make(ID, num_frames=2).unwrapped
    with warnings.catch_warnings(action="error"):
        check_env(env, skip_render_check=True)
    assert env.source.summary.generated


@pytest.mark.parametrize("index", [0, 2, 4])
def test_look_then_answer(env, index):
    observation, info = env.reset(options={"index": index})
    assert observation["frame_numbers"].tolist() == [1, 14, 27, 40]
    assert (observation["video_length"], observation["video_size"].tolist(), observation["turn"]) == (40, [192, 108], 1)
    assert not {"tracks", "scores", "scored"} & set(info)
    observation, *result, info = env.step(look(5, 14))
    assert result == [0, False, False] and observation["turn"] == 2 and info["span"] == (5, 14)
    assert (
        [number_of(frame) for frame in observation["frames"]] == observation["frame_numbers"].tolist() == [5, 8, 11, 14]
    )
    _, *result, info = env.step(RIGHT)
    assert result == [pytest.approx(math.exp(-0.2)), True, False]
    assert (info["scored"], info["steps"], info["scores"]["m-HIoU"]) == (True, 2, 1)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(RIGHT)


@pytest.mark.parametrize(("span", "shown"), [((90, 38), [38, 39, 39, 40]), ((-5, 1), [1] * 4), ((77, 99), [40] * 4)])
def test_spans_are_kept_inside_the_video(env, span, shown):
    assert env.step((LOOK, span))[0]["frame_numbers"].tolist() == shown


def test_a_look_on_the_last_turn_is_an_empty_answer(annotations):
    env = GroundingEnv(annotations, max_turns=1, num_frames=1)
    env.reset(seed=0)
    observation, *result, info = env.step(look(1, 2))
    assert result == [0, True, False] and info["tracks"] == () and observation in env.observation_space


def test_without_ground_truth_episodes_are_unscored(annotations):
    env = GroundingEnv(annotations.with_name("queries.json"), num_frames=1)
    env.reset(seed=0)
    _, reward, *_, info = env.step(RIGHT)
    assert (reward, info["scored"], "scores" in info, len(info["tracks"][0].frames)) == (0, False, False, 10)


def test_any_sampled_action_is_accepted(env):
    env.action_space.seed(0)
    for _ in range(40):
        observation, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        assert observation in env.observation_space and 0 <= reward <= 1 and not truncated
        if terminated:
            env.reset()


@pytest.mark.parametrize(
    "action",
    [
        3,
        (2, []),
        (LOOK, [1]),
        (LOOK, [1, math.nan]),
        (ANSWER, None),
        (ANSWER, [{"boxes": []}]),
        (ANSWER, [{"segments": [[1, 0, 0, 4, 4]]}]),
        (ANSWER, [{"segments": [[[1, 0, 0, -4, 4]]]}]),
        (ANSWER, [{"windows": [[1, 2, "high"]]}]),
    ],
    ids=str,
)
def test_what_is_no_action_is_refused_and_costs_nothing(env, action):
    with pytest.raises(SettingError):
        env.step(action)
    assert env.step(RIGHT)[1] == pytest.approx(math.exp(-0.1))


@pytest.mark.parametrize("options", [{"num_frames": 0}, {"max_turns": 0}, {"image_size": 9}, {"videos": 3}], ids=str)
def test_bad_arguments(annotations, options):
    with pytest.raises(SettingError, match=next(iter(options))):
        GroundingEnv(annotations, **options)


def test_an_index_is_a_position(env):
    with pytest.raises(SettingError, match="from 0 to 5"):
        env.reset(options={"index": 6})


def test_pickling_in_the_middle_of_an_episode(env):
    env.reset(options={"index": 4})
    env.step(look(3, 9))
    copy = pickle.loads(pickle.dumps(env))
    assert np.array_equal(copy.step(look(9, 30))[0]["frames"], env.step(look(9, 30))[0]["frames"])
    assert copy.step(RIGHT)[1] == pytest.approx(math.exp(-0.3))


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_vector_environments(annotations, mode):
    envs = gym.make_vec(ID, 2, mode, data=annotations)
    try:
        observation, _ = envs.reset(options={"index": 4})
        assert tuple(observation["query"]) == ("A dog’s jump in MOT20?",) * 2
        observation, reward, terminated, _, info = envs.step((look(3, 18), RIGHT))
        assert [number_of(frame) for frame in observation["frames"][0]] == list(range(3, 19))
        assert reward.tolist() == [0, pytest.approx(math.exp(-0.1))] and terminated.tolist() == [False, True]
        assert info["scores"]["m-HIoU"][1] == 1
        envs.action_space.seed(0)
        for _ in range(6):
            assert envs.step(envs.action_space.sample())[0] in envs.observation_space
    finally:
        envs.close()


def test_threads_share_a_source(env):
    def play(first):
        own = GroundingEnv(env.source, num_frames=4, image_size=(96, 54), cache=0)
        own.reset(options={"index": first % 6})
        return [number_of(frame) for frame in own.step(look(first, first + 3))[0]["frames"]]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(play, range(1, 25))) == [list(range(first, first + 4)) for first in range(1, 25)]


def test_rendering_shows_boxes_only_once_the_episode_is_over(env):
    def colours(picture):
        return [bool((picture[80:780] == ImageColor.getrgb(name)).all(axis=2).any()) for name in (TRUE, ANSWERED)]

    before = env.render()
    env.step(RIGHT)
    after = env.render()
    assert before.shape == after.shape and (colours(before), colours(after)) == ([False, False], [True, True])
