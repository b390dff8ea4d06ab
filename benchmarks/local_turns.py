"""Eight-turn SmolVLM episodes with the prefix cache, against processing the whole history on each turn.

    python benchmarks/local_turns.py [--model NAME] [--episodes N]

The model generates its replies as usual, but is moved left whatever it says, round a ring of eight different views:
the worst case for the cache, since no view is seen twice. Both ways must give the same replies.
"""

import argparse
import time
from collections.abc import Sequence

import gymnasium as gym
import msgspec

from sate_agents import ChatPolicy, Episode, load_config
from sate_agents.models.local.model import LocalModel
from sate_gym import Action


def play(name: str, indices: Sequence[int], reuse: bool) -> tuple[float, list[str | None]]:
    config = load_config(reuse=reuse, max_tokens=8)
    model = LocalModel(name, config)
    model.model.eval()  # loading is not timed
    policy, envs = ChatPolicy(model, config), [gym.make("SATE-Active-v0", data="generated:hard/test") for _ in indices]
    episodes = []
    for env, index in zip(envs, indices, strict=True):
        observation, info = env.reset(options={"index": index})
        episodes.append(Episode([observation], [info], max_turns=8))
    spent = 0.0
    for _ in range(8):
        started = time.perf_counter()
        decisions = policy.act_many(episodes) if reuse else [policy.act(episode) for episode in episodes]
        spent += time.perf_counter() - started
        for env, episode, decision in zip(envs, episodes, decisions, strict=True):
            observation, *_, info = env.step(Action.LEFT)
            episode.decisions.append(msgspec.structs.replace(decision, action=Action.LEFT))
            episode.observations.append(observation)
            episode.infos.append(info)
    return spent / len(episodes), [decision.reply for episode in episodes for decision in episode.decisions]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--episodes", type=int, default=1)
    arguments = parser.parse_args()
    source = gym.make("SATE-Active-v0", data="generated:hard/test").unwrapped.source
    scenes: dict[str, int] = {}
    for index in source.indices:
        if (question := source.question(index)).num_views == 8:
            scenes.setdefault(question.scene, index)
        if len(scenes) == arguments.episodes:
            break
    (fast, fast_replies), (plain, plain_replies) = (
        play(arguments.model, list(scenes.values()), r) for r in (True, False)
    )
    print(f"whole history each turn: {plain:.1f} s an episode; prefix cache: {fast:.1f} s")
    print(f"{plain / fast:.1f} times faster (target: 4); same replies: {fast_replies == plain_replies}")


if __name__ == "__main__":
    main()
