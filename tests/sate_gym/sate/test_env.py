import math
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from hypothesis import given
from hypothesis import strategies as st
from rings import record, view_number

from sate_gym import Action, SateGymError

IDS = ["SATE-Active-v0", "SATE-Passive-v0"]


def make(env_id, data, **arguments):
    return gym.make(env_id, data=data, image_size=(64, 36), **arguments)


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize("generated", [False, True])
def test_check_env_passes_without_warnings(env_id, generated, rings):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        env = gym.make(env_id, image_size=(64, 36), **({} if generated else {"data": rings}))
        check_env(env.unwrapped)
    assert env.unwrapped.source.summary.generated == generated


@given(number=st.integers(0, 11), actions=st.lists(st.sampled_from([0, 0, 0, 1, 1, *range(8)]), min_size=8, max_size=8))
def test_active_episodes_follow_the_protocol(rings, number, actions):
    raw, env = record(number), make(IDS[0], rings)
    observation, info = env.reset(options={"index": raw["index"]})
    view = raw["active_init_view"]
    for turn, action in enumerate(actions, 1):
        assert observation in env.observation_space
        assert (observation["turn"], info["view"], view_number(observation["image"])) == (turn, view, view)
        assert set(observation) == {"image", "question", "options", "num_views", "turn"}
        assert set(info) == {"index", "task", "view", "action_mask"}
        assert info["action_mask"].tolist() == [turn < 8] * 2 + [letter in raw["options"] for letter in "ABCDE"] + [0]
        observation, reward, terminated, truncated, info = env.step(action)
        assert not truncated and terminated == (action > 1 or turn == 8)
        if terminated:
            break
        assert reward == 0
        view = view % raw["num_views"] + 1 if action == 0 else view - 1 or raw["num_views"]
    correct = "XYABCDE-"[action] == raw["answer"]
    assert (info["answer"], info["correct"], info["steps"]) == (raw["answer"], correct, turn)
    assert reward == correct * math.exp(-0.1 * turn)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(Action.A)


def test_turn_limit_and_penalty_are_arguments(rings):
    env = make(IDS[0], rings, max_turns=2, step_penalty=0.5)
    env.reset(options={"index": 1})
    assert env.step(Action.LEFT)[4]["action_mask"][:2].tolist() == [0, 0]
    assert env.step(Action.A)[1] == math.exp(-1)


@pytest.mark.parametrize(("action", "reward"), [(Action.C, 1), (Action.A, 0), (Action.LEFT, 0), (Action.FORFEIT, 0)])
def test_passive_shows_views_in_the_listed_order_for_one_turn(rings, action, reward):
    env = make(IDS[1], rings)
    observation, info = env.reset(options={"index": 7})
    assert [view_number(image) for image in observation["images"]] == [3, 1, 2]
    assert "answer" not in info and info["action_mask"].tolist() == [0, 0, 1, 1, 1, 1, 1, 0]
    assert env.step(action)[1:3] == (reward, True)


def test_sampling_is_seeded_and_keeps_to_the_tasks(rings):
    def draws(seed):
        env = make(IDS[0], rings, tasks=["human counting"])
        return [env.reset(seed=seed)[1]["index"], *(env.reset()[1]["index"] for _ in range(30))]

    assert draws(1) == draws(1) != draws(2)
    assert set(draws(1)) == {1, 10, 19, 28}


@pytest.mark.parametrize("env_id", IDS)
def test_a_pickled_environment_goes_on_mid_episode(env_id, rings):
    env = make(env_id, rings)
    env.reset(seed=3)
    copy = pickle.loads(pickle.dumps(env))
    assert data_equivalence(env.step(Action.LEFT), copy.step(Action.LEFT), exact=True)
    assert data_equivalence(env.reset(), copy.reset(), exact=True)


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("env_id", IDS)
def test_vector_environments_keep_text_and_images_intact(env_id, mode, rings):
    vector = gym.make_vec(env_id, 3, mode, data=rings, image_size=(64, 36))
    single = make(env_id, rings)
    batches = [vector.reset(seed=0)]
    for _ in range(3):
        vector.step([Action.A] * 3)
        observations, *_, infos = vector.step([Action.A] * 3)
        batches.append((observations, infos))
    vector.close()
    key = "image" if env_id == IDS[0] else "images"
    for observations, infos in batches:
        assert observations in vector.observation_space
        for row, index in enumerate(infos["index"]):
            expected, _ = single.reset(options={"index": index})
            assert observations["question"][row] == expected["question"]
            assert tuple(option[row] for option in observations["options"]) == expected["options"]
            assert np.array_equal(observations[key][row], expected[key])
    assert len({question for observations, _ in batches for question in observations["question"]}) > 3


def test_changing_an_observation_changes_no_later_one(rings):
    env = make(IDS[0], rings)
    env.reset(options={"index": 1})[0]["image"][:] = 0
    assert view_number(env.reset(options={"index": 1})[0]["image"]) == 1


def test_frames_have_one_size_and_follow_the_episode(rings):
    env = make(IDS[0], rings, render_mode="rgb_array")
    env.reset(seed=0)
    frames = [env.render()]
    for action in (Action.LEFT, Action.A):
        env.step(action)
        frames.append(env.render())
    assert {frame.shape for frame in frames} == {(768, 960, 3)}
    assert len({frame.tobytes() for frame in frames}) == 3


def test_human_rendering_shows_the_same_frame_in_a_window(rings):
    pygame = pytest.importorskip("pygame")
    shown, drawn = (make(IDS[0], rings, render_mode=mode) for mode in ("human", "rgb_array"))
    shown.reset(seed=0)
    drawn.reset(seed=0)
    assert np.array_equal(pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1), drawn.render())
    shown.close()


@pytest.mark.parametrize(
    "arguments",
    [{"image_size": 64}, {"image_size": (0, 9)}, {"max_turns": 0}, {"step_penalty": -1}, {"tasks": ["Juggling"]}],
)
def test_bad_arguments_are_named(rings, arguments):
    with pytest.raises(SateGymError, match=next(iter(arguments))[:4]):
        gym.make(IDS[0], data=rings, **arguments)


def test_bad_indices_and_actions_are_refused(rings):
    env = make(IDS[0], rings).unwrapped
    with pytest.raises(SateGymError, match="not its position"):
        env.reset(options={"index": 0})
    env.reset()
    for action in (8, -1, "A", 1.0, True, None, np.array([1])):
        with pytest.raises(SateGymError, match="An action must be"):
            env.step(action)


@pytest.mark.parametrize("env_id", IDS)
def test_real_rings_play(shared, env_id):
    env = gym.make(env_id, data=shared / "data/rings")
    observation, _ = env.reset(seed=0)
    assert observation in env.observation_space
