"""Draw the README's animation: the oracle on a generated scene.

python docs/images/make_episode.py [INDEX]
"""

import sys
from pathlib import Path

import gymnasium as gym
from PIL import Image

from sate_agents import Decision, Episode, make_policy

index = int(sys.argv[1]) if len(sys.argv) > 1 else 3
env = gym.make("SATE-Active-v0", data="generated:normal/test", render_mode="rgb_array")
observation, info = env.reset(options={"index": index})
episode = Episode([observation], [info], max_turns=8, labels=env.unwrapped.source.question(index))
frames, oracle, terminated = [env.render()], make_policy("oracle"), False
while not terminated:
    episode.decisions.append(Decision(oracle.act(episode)))
    terminated = env.step(episode.decisions[-1].action)[2]
    frames.append(env.render())
first, *rest = (Image.fromarray(frame).quantize(255, Image.Quantize.FASTOCTREE) for frame in frames)
first.save(Path(__file__).with_name("episode.gif"), save_all=True, append_images=rest, duration=2000, loop=0)
