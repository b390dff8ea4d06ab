"""Train Stable-Baselines3's PPO on easy generated scenes, through numeric observations.

pip install stable-baselines3
python examples/stable_baselines_ppo.py --steps 50000
"""

import argparse

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from sate_gym.wrappers import NumericObservations, ViewHistory


def make_env(split: str) -> gym.Env:
    env = gym.make("SATE-Active-v0", data=f"generated:easy/{split}", image_size=(64, 36))
    return Monitor(NumericObservations(ViewHistory(env, 2)))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=50_000)
parser.add_argument("--episodes", type=int, default=300, help="how many test episodes to play")
arguments = parser.parse_args()

model = PPO("MultiInputPolicy", make_env("train"), n_steps=min(256, arguments.steps), seed=0, verbose=1)
model.learn(arguments.steps)

test = make_env("test")
test.reset(seed=0)
reward, spread = evaluate_policy(model, test, n_eval_episodes=arguments.episodes)
print(f"Mean reward on generated test scenes: {reward:.3f} (standard deviation {spread:.3f})")
