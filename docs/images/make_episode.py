"""Draw the README's animation: a checkpoint of `smolvlm-search` on a test question.

python docs/images/make_episode.py CHECKPOINT [INDEX]
"""

import sys
from pathlib import Path

import gymnasium as gym
from PIL import Image

from sate_agents import Episode, make_policy
from sate_agents.registration import config_for

spec, index = f"hf:{sys.argv[1]}", int(sys.argv[2]) if len(sys.argv) > 2 else 3
config = config_for(spec, None, {})
policy = make_policy(spec, config=config)
env = gym.make("SATE-Active-v0", data="generated:search/test", **config.env_options())
shown = gym.make("SATE-Active-v0", data="generated:search/test", render_mode="rgb_array")  # the same, only larger
observation, info = env.reset(options={"index": index})
shown.reset(options={"index": index})
episode, frames, ended = Episode([observation], [info], max_turns=env.unwrapped.max_turns), [shown.render()], False
while not ended:
    decision = policy.act(episode)
    observation, _, terminated, truncated, info = env.step(decision.action)
    shown.step(decision.action)
    episode.decisions.append(decision)
    episode.observations.append(observation)
    episode.infos.append(info)
    frames.append(shown.render())
    ended = terminated or truncated
first, *rest = (Image.fromarray(frame).quantize(255, Image.Quantize.FASTOCTREE) for frame in frames)
first.save(Path(__file__).with_name("episode.gif"), save_all=True, append_images=rest, duration=2000, loop=0)
