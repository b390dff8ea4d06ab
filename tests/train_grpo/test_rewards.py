"""Training with the user's own rewards and wrappers."""

import math
import runpy

import gymnasium as gym
import pytest
from train_grpo_helpers import EXAMPLES

from sate_gym.core.errors import DataError, SateGymError
from train_grpo import train


class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


@pytest.mark.parametrize("method", ["multi-turn", "single-turn"])
def test_a_reward_sees_the_finished_episode_and_is_logged_apart(small, curves, tmp_path, method):
    seen = []

    def looked(episode):
        seen.append((episode.reward, episode.infos[-1]["correct"], episode.labels.answer, episode.decisions[-1]))
        return len(episode.decisions)

    wrappers = [Doubled] * (method == "multi-turn")
    train(small(method=method, steps=1), tmp_path, rewards=[(looked, 0.5), lambda _: 1], wrappers=wrappers)
    assert len(seen) == 4 + 8 + 4 and any(correct for _, correct, *_ in seen)
    assert all(correct == (decision.reply == answer) for _, correct, answer, decision in seen if wrappers)
    log = curves(tmp_path)
    for entry, prefix in (log["training"][0], ""), (log["validation"][-1], "eval_"):
        own, steps = entry[f"{prefix}reward"], entry[f"{prefix}steps"]
        assert entry[f"{prefix}rewards/looked/mean"] == steps and entry[f"{prefix}rewards/lambda/mean"] == 1
        assert entry[f"{prefix}shaped_reward"] == pytest.approx(own * (1 + len(wrappers)) + 0.5 * steps + 1)
    assert log["training"][0]["reward"] * (1 + len(wrappers)) == pytest.approx(sum(one[0] for one in seen[4:12]) / 8)

    with pytest.raises(DataError, match=r"rewards was .*@0\.5.* and is now .*@1"):
        train(small(method=method, steps=1), tmp_path, rewards=[looked, lambda _: 1], wrappers=wrappers)


def test_a_reward_that_keeps_a_count_can_resume_and_another_wrapper_cannot(small, tmp_path, capsys):
    class Counting:
        calls = 0

        def __call__(self, episode):
            self.calls += 1
            return 0.0

    reward = Counting()
    for _ in range(2):
        train(small(steps=1), tmp_path, rewards=reward)
    assert reward.calls == 16 and "had finished" in capsys.readouterr().err
    with pytest.raises(DataError, match="wrappers was None"):
        train(small(steps=1), tmp_path, rewards=reward, wrappers=Doubled)


@pytest.mark.parametrize("value", [math.nan, -math.inf, None, "1", 1e300])
def test_a_reward_that_is_no_number_stops_training(small, tmp_path, value):
    with pytest.raises(SateGymError, match="the reward lambda is"):
        train(small(), tmp_path, rewards=[lambda _: value])
    assert not (tmp_path / "best").exists()


def test_an_exception_in_a_reward_or_a_nan_from_a_wrapper_stops_training(small, tmp_path):
    with pytest.raises(ZeroDivisionError, match="the reward lambda raised this"):
        train(small(), tmp_path, rewards=[lambda _: 1 / 0])
    with pytest.raises(SateGymError, match="the reward environment is nan"):
        train(small(), tmp_path, wrappers=[lambda env: gym.wrappers.TransformReward(env, lambda _: math.nan)])


def test_the_example_of_a_custom_reward_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["custom_reward.py", str(tmp_path)])
    runpy.run_path(str(EXAMPLES / "custom_reward.py"), run_name="__main__")
    figures = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    own, shaped, seen = map(float, figures.values())
    assert 0 < seen <= 1 and own < shaped <= own + 0.3 * seen + 1e-3
