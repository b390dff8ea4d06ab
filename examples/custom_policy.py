"""A policy of your own: look round the whole ring, then guess.

sate-gym eval --policy py:examples/custom_policy.py:LookRound --limit 20
"""

import numpy as np

from sate_agents import Episode, Policy, evaluate
from sate_gym import Action


class LookRound(Policy):
    def act(self, episode: Episode) -> Action:
        legal = episode.info["action_mask"]
        if legal[Action.LEFT] and episode.turn < episode.observation["num_views"]:
            return Action.LEFT
        # Your model goes here: every view so far is in `episode.observations`.
        answers = [action for action in np.flatnonzero(legal) if not Action(action).is_move]
        return Action(episode.rng.choice(answers))


if __name__ == "__main__":
    evaluate(LookRound(), data="generated:easy/test", limit=20, image_size=(320, 180))
