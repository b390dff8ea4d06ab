"""Train with a reward and a wrapper of your own.

    sate-gym train --recipe multi-turn --out runs/shaped \
        --reward py:examples/custom_reward.py:saw_the_evidence@0.3 \
        --wrapper 'py:examples/custom_reward.py:RevisitPenalty?cost=0.1'

Running this file takes a few steps with both on the tiny model, and needs no GPU and no download.
"""

import json
import sys

import gymnasium as gym

from train_grpo import train


def saw_the_evidence(episode):
    """1 if the model had seen views that settle the question when it answered, so that lucky guesses earn less.

    A reward is given the finished episode: its `observations`, `infos`, `decisions` and `reward`, and the question's
    true record as `labels`.
    """
    seen = {info["view"] for info in episode.infos}
    return float(any(seen >= set(views) for views in episode.labels.evidence.sufficient))


class RevisitPenalty(gym.Wrapper):
    """Charges for each move to a view that has been seen already."""

    def __init__(self, env, cost=0.05):
        super().__init__(env)
        self.cost = cost

    def reset(self, **arguments):
        observation, info = self.env.reset(**arguments)
        self.seen = {info["view"]}
        return observation, info

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        if not (terminated or truncated):
            reward -= self.cost * (info["view"] in self.seen)
            self.seen.add(info["view"])
        return observation, reward, terminated, truncated, info


if __name__ == "__main__":
    brief = {"tiny_scenes": 24, "tiny_steps": 6, "steps": 2, "batch_size": 16, "val_questions": 8}
    out = sys.argv[1] if len(sys.argv) > 1 else "runs/custom-reward"
    best = train(
        "cpu-search", out, rewards=[(saw_the_evidence, 0.3)], wrappers=[RevisitPenalty], compare_questions=0, **brief
    )
    last = json.loads((best.parent / "curves.json").read_text())["validation"][-1]
    for name in ("reward", "shaped_reward", "rewards/saw_the_evidence/mean"):
        print(f"{name}: {last['eval_' + name]:.3f}")
