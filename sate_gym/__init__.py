"""Environments and scoring for multimodal models that decide where to look.

>>> import gymnasium as gym
>>> import sate_gym
>>> env = gym.make("SATE-Active-v0")
>>> observation, info = env.reset(seed=0)
>>> observation, reward, terminated, truncated, info = env.step(sate_gym.Action.LEFT)
"""

import gymnasium

from sate_gym.errors import DataError, SateGymError
from sate_gym.sate.actions import Action

__version__ = "0.1.0"
__all__ = ["Action", "DataError", "SateGymError", "__version__"]

gymnasium.register("SATE-Active-v0", "sate_gym.sate.envs:ActiveEnv")
gymnasium.register("SATE-Passive-v0", "sate_gym.sate.envs:PassiveEnv")
gymnasium.register("SVAG-Grounding-v0", "sate_gym.svag.env:GroundingEnv")
