"""What keeps a run with many episodes in flight quick and small."""

import gymnasium as gym
import numpy as np
from rings import record, write_pictures, write_records

from sate_agents import Decision, Usage, evaluate, loop
from sate_gym import Action


def test_a_scenes_questions_begin_together_unless_a_budget_may_end_the_run(tmp_path, monkeypatch, recwarn):
    write_pictures(tmp_path / "benchmark")
    write_records(tmp_path, [record(number) for number in range(8)])
    monkeypatch.setattr(loop.Loop, "_work_in_threads", lambda self, count: self._work(1))  # so that the order shows

    def order(name, **settings):
        asked = []

        def policy(episode):
            asked.append(episode.index // 3)
            return Decision(Action.A, usage=Usage(1))

        evaluate(policy, data=tmp_path, out=tmp_path / name, concurrency=4, progress=False, **settings)
        return asked

    assert order("free") == [0, 4, 1, 5, 2, 6, 3, 7]
    assert order("capped", budget=1, prices="1,1") == list(range(8))


def test_environments_share_their_image_bounds_but_not_their_randomness():
    one, other = (gym.make("SATE-Active-v0", image_size=(64, 36)).observation_space["image"] for _ in range(2))
    one.seed(0), other.seed(0)
    assert np.shares_memory(one.high, other.high) and np.array_equal(one.sample(), other.sample())
