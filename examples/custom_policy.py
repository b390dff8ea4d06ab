"""An agent built on a model: it moves on until the model is confident of its answer.

    sate-gym eval --policy py:examples/custom_policy.py:UntilConfident --config smolvlm-cpu --limit 20 \
        --set policy.model=hf:HuggingFaceTB/SmolVLM-256M-Instruct --set policy.threshold=0.9

A local model reports its probabilities with `--decoding choose`, and a hosted one with `--set logprobs=10`. Run as a
script, this uses a stand-in for a model, so that nothing is downloaded.
"""

import numpy as np

from sate_agents import ChatModel, Decision, Episode, PolicyWrapper, Reply, Request, evaluate
from sate_gym import Action, SateGymError


class UntilConfident(PolicyWrapper):
    def __init__(self, model, threshold=0.8):
        super().__init__(model, threshold=threshold)  # the run records the threshold beside the model's settings
        self.threshold = threshold

    def decide(self, episode: Episode) -> Decision | Action:
        answer = self.ask(episode.without(Action.LEFT, Action.RIGHT))
        if answer.status == "ok" and answer.probabilities is None:
            raise SateGymError("The model gives no probabilities. Add --decoding choose, or --set logprobs=10.")
        confident = answer.probabilities and max(answer.probabilities.values()) >= self.threshold
        more_to_see = episode.info["action_mask"][Action.LEFT] and episode.turn < episode.observation["num_views"]
        # The log keeps the answer that was passed over, and the model's next prompt shows the move in its place.
        return Action.LEFT if more_to_see and not confident else answer


class Guessing(ChatModel):
    """Spreads its belief over the letters at random."""

    def reply(self, request: Request) -> Reply:
        chances = np.random.default_rng(request.seed).dirichlet([0.3] * len(request.letters))
        probabilities = dict(zip(request.letters, chances.tolist(), strict=True))
        return Reply(request.letters[chances.argmax()], probabilities=probabilities)


if __name__ == "__main__":
    evaluate(UntilConfident(Guessing()), data="generated:easy/test", limit=20, image_size=(320, 180))
