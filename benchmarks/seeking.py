"""Hold `seek:` and trained checkpoints against their own best fixed number of views, against themselves blind, and
against the model left to itself.

    python benchmarks/seeking.py DATA OUT [--limit N] [--trained FOLDER]... [--backwards]

A checkpoint must have been trained from `--model` with `frozen_answerer`. Every reply is kept in OUT, so nothing is
asked twice, however many episodes and runs come to a view.
"""

import argparse
import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sate_agents import ChatModel, Config, EpisodeFailure, Reply, Request, Seek, evaluate, make_model, make_policy
from sate_agents.models.local.prefix_cache import one_encoder
from sate_agents.policy import only_result
from sate_gym import Run
from sate_gym.runs.episode_set import EpisodeSet
from train_grpo.comparison import EveryFixedCount, against_best, rewards_by_count

MODEL = "hf:HuggingFaceTB/SmolVLM-500M-Instruct"
FIGURES = ("avg_reward", "accuracy", "avg_steps")


class Remembering(ChatModel):
    """A local model that keeps its replies in a file. What it is to say without its adapter, `base` says."""

    batched = configured = True
    concurrency = 12

    def __init__(self, model: ChatModel, path: Path, base: ChatModel | None = None) -> None:
        self._model, self._path, self._base, self.settings = model, path, base, model.settings
        self._known = dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}

    def reply(self, request: Request) -> Reply:
        return only_result(self.reply_many([request]))

    def reply_many(self, requests: Sequence[Request]) -> list[Reply | EpisodeFailure]:
        if self._base is None:
            return self._remembered(requests)
        answers = iter(self._base.reply_many([request for request in requests if request.frozen]))
        own = iter(self._remembered([request for request in requests if not request.frozen]))
        return [next(answers if request.frozen else own) for request in requests]

    def _remembered(self, requests: Sequence[Request]) -> list[Reply | EpisodeFailure]:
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
        asked = said, sorted(request.options.values()), [f"{one:.4f}" for one in request.leaning.values()]
        return hashlib.sha256(repr((asked, self.settings)).encode()).hexdigest()


def backwards(data: Path, copy: Path) -> str:
    """A copy of a folder of questions with every ring in the opposite order, so that neither way round is lucky."""
    shutil.copytree(data, copy, copy_function=shutil.copyfile, dirs_exist_ok=True)
    rows = json.loads((file := copy / "spatial_active.json").read_text())
    for row in rows:
        beyond = row["num_views"] + 1
        row["image_paths"].reverse()
        row["active_init_view"] = beyond - row["active_init_view"]
        row["evidence"] = [[beyond - view for view in views] for views in row["evidence"]]
    file.write_text(json.dumps(rows))
    return str(copy)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("--limit", type=int)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--trained", type=Path, action="append", default=[], metavar="FOLDER")
    parser.add_argument("--alone", action="store_true", help="Also play the model alone, and as training begins.")
    parser.add_argument("--backwards", action="store_true", help="Put every ring's views in the opposite order.")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    asking, replies = Seek(given.model).configure(Config()), given.out / "replies.jsonl"
    if given.backwards:
        given.out /= "backwards"
        given.data = backwards(Path(given.data), given.out / "data")
    base, episodes = Remembering(make_model(given.model, asking), replies), EpisodeSet("SATE-Active-v0", given.data, {})
    questions = {index: episodes.parts[0].labels(index) for index in episodes.first(given.limit or 10**6)}

    def play(name: str, policy: Any, **settings: Any) -> Run:
        if not isinstance(policy, str):  # with more replies known it is another policy, so it is played again from them
            shutil.rmtree(given.out / name, ignore_errors=True)
        result = evaluate(policy, data=given.data, out=given.out / name, limit=given.limit, progress=False, **settings)
        moves = Counter(episode.turns[0].action for episode in Run(result.folder).episodes())
        print(f"{name} first moves: {moves['LEFT']} left, {moves['RIGHT']} right")
        print(name, {key: round(result.metrics[key], 4) for key in FIGURES}, result.metrics["intervals"]["avg_reward"])
        return Run(result.folder)

    def measure(name: str, policy: Any, rivals: dict[str, Run], **settings: Any) -> Run:
        run, views = play(name, policy, **settings), max(question.num_views for question in questions.values())
        fixed = play(f"{name}-fixed", EveryFixedCount(make_policy(policy, config=Config(**settings)), views))
        print("  against fixed views", against_best(_rewards(run), rewards_by_count(fixed), questions))
        for rival, other in (rivals | {"blind": play(f"{name}-blind", policy, blind=True, **settings)}).items():
            print("  against", rival, against_best(_rewards(run), [_rewards(other)], questions), flush=True)
        return run

    with one_encoder():
        rivals = {"alone": play("alone", given.model)} if given.alone else {}
        rivals["seek"] = measure("seek", Seek(base), rivals)
        if given.alone:
            rivals["untrained"] = measure("untrained", base, rivals, frozen_answerer=True)
        for folder in given.trained:
            model = Remembering(make_model(f"hf:{folder}", asking), replies, base)
            measure("-".join(folder.parts[-2:]), model, rivals, frozen_answerer=True)


def _rewards(run: Run) -> dict[int, float]:
    return {episode.index: episode.reward for episode in run.episodes()}


if __name__ == "__main__":
    main()
