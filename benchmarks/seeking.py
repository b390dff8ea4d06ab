"""Hold `seek:` against its own best fixed number of views, against itself blind, and against the model left to itself.

    python benchmarks/seeking.py DATA OUT [--limit N]

Every reply is kept in OUT, so nothing is asked twice, however many episodes and runs come to a view.
"""

import argparse
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sate_agents import ChatModel, Config, EpisodeFailure, Reply, Request, Seek, evaluate, make_model
from sate_agents.policy import only_result
from sate_agents.sate.calibration import Survey
from sate_gym import Run
from sate_gym.runs.episode_set import EpisodeSet
from train_grpo.comparison import against_best

MODEL = "hf:HuggingFaceTB/SmolVLM-500M-Instruct"


class Remembering(ChatModel):
    """A local model that keeps its replies in a file."""

    batched = configured = True
    concurrency = 12

    def __init__(self, model: ChatModel, path: Path) -> None:
        self._model, self._path, self.settings = model, path, model.settings
        self._known = dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}

    def reply(self, request: Request) -> Reply:
        return only_result(self.reply_many([request]))

    def reply_many(self, requests: Sequence[Request]) -> list[Reply | EpisodeFailure]:
        keys = [self._key(request) for request in requests]
        new = {key: request for key, request in zip(keys, requests, strict=True) if key not in self._known}
        for key, reply in zip(new, self._model.reply_many([*new.values()]), strict=True):
            if not isinstance(reply, Reply) or not reply.probabilities:
                raise RuntimeError(reply)
            self._known[key] = {new[key].options[letter]: share for letter, share in reply.probabilities.items()}
            with self._path.open("a") as file:
                print(json.dumps([key, self._known[key]]), file=file)
        odds = [
            {letter: self._known[key][text] for letter, text in request.options.items()}
            for key, request in zip(keys, requests, strict=True)
        ]
        return [Reply(max(one, key=one.__getitem__), probabilities=one) for one in odds]

    def _key(self, request: Request) -> str:
        """The order of the replies changes none of their scores."""
        said = [(message.text, [picture.digest for picture in message.pictures]) for message in request.messages]
        return hashlib.sha256(repr((said, sorted(request.options.values()), self.settings)).encode()).hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("--limit", type=int)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--threshold", type=float, default=Config().seek_threshold)
    parser.add_argument("--alone", action="store_true", help="Also play the model without seek:.")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    model = Remembering(make_model(given.model, Seek(given.model).configure(Config())), given.out / "replies.jsonl")

    def play(name: str, policy: Any, **settings: Any) -> Run:
        result = evaluate(policy, data=given.data, out=given.out / name, limit=given.limit, progress=False, **settings)
        print(name, {key: result.metrics[key] for key in ("avg_reward", "accuracy", "avg_steps")}, flush=True)
        return Run(result.folder)

    own = _rewards(play("seek", Seek(model, given.threshold)))
    others = {"blind": play("blind", Seek(model, given.threshold), blind=True)}
    survey = Survey(play("survey", Seek(model, 1)))
    if given.alone:
        others["alone"] = play("alone", given.model)
    episodes = EpisodeSet("SATE-Active-v0", given.data, {})
    questions = {index: episodes.parts[0].labels(index) for index in own}
    fixed = [survey.fixed(views) for views in range(1, survey.most_views + 1)]
    print("fixed views", *(survey.figures(steps) for steps in fixed), sep="\n  ")
    print("against fixed views", against_best(own, [survey.rewards(steps) for steps in fixed], questions))
    for name, run in others.items():
        print("against", name, against_best(own, [_rewards(run)], questions))
    print("best threshold here", survey.best_threshold())


def _rewards(run: Run) -> dict[int, float]:
    return {episode.index: episode.reward for episode in run.episodes()}


if __name__ == "__main__":
    main()
