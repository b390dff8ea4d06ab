"""Agents that are built on another policy."""

import math
import threading
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from chat_server import ChatServer, completion

from sate_agents import (
    ChatModel,
    Decision,
    EpisodeFailure,
    PolicyWrapper,
    Reply,
    Usage,
    estimate,
    evaluate,
    make_policy,
)
from sate_agents.config import store_settings
from sate_gym import Action, Run, SateGymError, score
from sate_gym.analysis import exploration
from sate_gym.core.references import load_module

EXAMPLES = Path(__file__).parents[2] / "examples"
UNTIL_CONFIDENT = f"py:{EXAMPLES}/custom_policy.py:UntilConfident"
DATA = {"data": "generated:easy/test", "limit": 4, "image_size": (32, 18)}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(policy, **settings):
    return evaluate(policy, progress=False, **DATA | settings)


def turns(result):
    return [episode.turns for episode in Run(result.folder).episodes()]


def said(request):
    return [message.text for message in request.messages if message.role == "assistant"]


class Model(ChatModel):
    """Gives its replies in turn, for 10 tokens each."""

    def __init__(self, *texts, batched=False):
        self.texts, self.batched, self.concurrency = texts or ("B",), batched, 4 if batched else 1
        self.settings, self.requests, self.batches = {"size": "small"}, [], []

    def reply(self, request):
        self.requests.append(request)
        text = self.texts[(len(self.requests) - 1) % len(self.texts)]
        return Reply(text, usage=Usage(10, 1, 0, 1), probabilities={"A": 0.4, "B": 0.6})

    def reply_many(self, requests):
        self.batches.append((len(requests), threading.current_thread()))
        return super().reply_many(requests)


class MovesTwice(PolicyWrapper):
    def decide(self, episode):
        decision = self.ask(episode)
        return Action.LEFT if episode.turn < 3 else decision


class Voting(PolicyWrapper):
    def __init__(self, policy, votes=3):
        super().__init__(policy, votes=votes)
        self.max_asks = votes

    def decide(self, episode):
        return Counter(self.ask(episode).action for _ in range(self.max_asks)).most_common(1)[0][0]


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(("prompt", "answer", "move"), [("letter", "B", "X"), ("think", "\\boxed{B}", "\\boxed{X}")])
def test_the_history_shows_what_was_done_and_the_log_keeps_what_was_said(prompt, answer, move, batched):
    model = Model(answer, batched=batched)
    result = run(MovesTwice(model), prompt=prompt)
    assert said(model.requests[-1]) == [move, move]
    for logged in turns(result):
        assert [(t.action, t.reply, "forced" in t.details) for t in logged] == [
            ("LEFT", answer, True),
            ("LEFT", answer, True),
            ("B", answer, False),
        ]
        assert logged[0].probabilities == {"A": 0.4, "B": 0.6}
    assert result.metrics["usage"]["requests"] == len(model.requests) == 12
    assert score(result.folder / "predictions.csv")["avg_steps"] == result.metrics["avg_steps"] == 3


def test_asks_stay_batched_and_in_the_callers_thread_however_deep_they_are():
    model = Model(batched=True)
    run(MovesTwice(Voting(model, votes=2)))
    assert model.batches == [(4, threading.current_thread())] * 6


def test_every_ask_is_counted_and_has_a_seed_of_its_own():
    model = Model("A", "It is B.", "B")
    ((turn,),) = turns(run(Voting(model), limit=1))
    assert (turn.action, turn.reply, turn.usage) == ("B", "B", Usage(30, 3, 0, 3))
    assert turn.details["other_replies"] == ["A", "It is B."] and "forced" not in turn.details
    assert len({request.seed for request in model.requests}) == 3
    assert estimate(Voting(model), **DATA).most.requests == 3 * estimate(model, **DATA).most.requests


def test_a_decision_of_its_own_adds_its_details_and_usage():
    class Checked(PolicyWrapper):
        def decide(self, episode):
            self.ask(episode)
            return Decision(Action.A, usage=Usage(5, 0, 0, 1), details={"checker": "no"})

    ((turn,),) = turns(run(Checked(Model()), limit=1))
    assert (turn.action, turn.reply, turn.usage, turn.details["checker"]) == ("A", "B", Usage(15, 1, 0, 2), "no")


def test_access_concurrency_and_settings_are_the_inner_policys():
    assert make_policy(Voting("sweep")).access == "labels"
    policy = make_policy(Voting(Voting(Model(batched=True), votes=1)))
    assert (policy.concurrency, policy.batched) == (4, True)
    assert policy.settings.items() >= {"size": "small", "prompt": "letter", "votes": 1, "Voting.votes": 3}.items()
    plain, wrapped = run("sweep"), run(Voting("sweep"), out="run")
    assert [[t.action for t in one] for one in turns(plain)] == [[t.action for t in one] for one in turns(wrapped)]
    for other, complaint in ((Voting("oracle"), "wraps"), (Voting("sweep", votes=2), "votes")):
        with pytest.raises(SateGymError, match=f"differs in {complaint}"):
            run(other, out="run")


def test_a_spec_is_made_for_the_runs_environment():
    plain, wrapped = (
        run(policy, env="SVAG-Grounding-v0", limit=1).metrics["avg_reward"] for policy in ("oracle", PassOn("oracle"))
    )
    assert plain == wrapped > 0


class PassOn(PolicyWrapper):
    def decide(self, episode):
        return self.ask(episode)


def test_masked_moves_are_withdrawn_from_a_model_that_writes():
    class Answers(PolicyWrapper):
        def decide(self, episode):
            return self.ask(episode.without(Action.LEFT, Action.RIGHT))

    writing, choosing = Model(), Model()
    run(Answers(writing), limit=1)
    run(Answers(choosing), limit=1, out="choosing", decoding="choose")
    assert "X" not in writing.requests[0].letters + choosing.requests[0].letters
    assert ["Move left" in one.requests[0].messages[-1].text for one in (writing, choosing)] == [False, True]


def test_an_altered_picture_is_not_taken_from_a_cache():
    class Dark(PolicyWrapper):
        def decide(self, episode):
            self.ask(episode)
            dark = episode.observation | {"image": np.zeros_like(episode.observation["image"])}
            return self.ask(replace(episode, observations=[dark]))

    model = Model()
    run(Dark(model), limit=1)
    assert [request.messages[-1].pictures[0].pixels.any() for request in model.requests] == [True, False]
    assert model.requests[0].seed != model.requests[1].seed


def test_a_resumed_episode_shows_the_moves_that_were_made():
    class Failing(Model):
        down = True

        def reply(self, request):
            if self.down and len(said(request)) == 2:
                raise EpisodeFailure("down")
            return super().reply(request)

    model = Failing()
    assert run(MovesTwice(model), out="run", limit=1).remaining == 1
    model.down, model.requests = False, []
    assert run(MovesTwice(model), out="run", limit=1, resume_edited=True).complete
    assert list(map(said, model.requests)) == [["X", "X"]]


def test_in_a_batch_one_failure_is_one_episodes_and_an_error_leaves_no_thread():
    class Flaky(Model):
        def reply_many(self, requests):
            if len(self.batches) == 1 and self.texts == ("stop",):
                raise KeyboardInterrupt
            replies = super().reply_many(requests)
            return [EpisodeFailure("lost"), *replies[1:]] if len(self.batches) == 1 else replies

    result = run(Voting(Flaky(batched=True)))
    assert (list(result.failures.values()), result.metrics["total_samples"]) == (["lost"], 3)
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        run(Voting(Flaky("stop", batched=True)))
    deadline = time.monotonic() + 20
    while set(threading.enumerate()) - before:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_misuse_names_the_cure():
    with pytest.raises(SateGymError, match="Write decide"):
        type("Mine", (PolicyWrapper,), {"act": print})
    with pytest.raises(SateGymError, match="make_policy"):
        Voting("sweep").act(None)
    with pytest.raises(SateGymError, match="while decide runs"):
        Voting("sweep").ask(None)


def test_another_benchmarks_history_shows_the_action_too(cli):
    load_module(str(EXAMPLES / "toy_environment.py"))

    class Stays(PolicyWrapper):
        def decide(self, episode):
            decision = self.ask(episode)
            return 1 - decision.action if episode.turn == 1 else decision

    letters = Model()
    run(letters, env="Doors-v0", data=None, image_size=None, limit=1)
    shown = []
    for letter in letters.requests[0].letters:
        run(Stays(model := Model(letter)), env="Doors-v0", data=None, image_size=None, limit=1)
        shown += [(letter, said(request)[0]) for request in model.requests[1:2]]
    assert shown and all(first != then and len(then) == 1 for first, then in shown)


def test_the_example_with_a_hosted_model_is_reported_and_verified(cli, tmp_path):
    pytest.importorskip("openai")

    def respond(body):
        sure = 0.95 if len(body["messages"]) > 4 else 0.5
        top = [{"token": "B", "logprob": math.log(sure)}, {"token": "A", "logprob": math.log(1 - sure)}]
        response = completion("B", usage={"prompt_tokens": 100 * len(body["messages"])})
        response[1]["choices"][0]["logprobs"] = {"content": [{**top[0], "top_logprobs": top}]}
        return response

    command = ["eval", "--policy", UNTIL_CONFIDENT, "--set", "policy.model=vllm:m", "--set", "logprobs=5"]
    command += ["--data", "generated:easy/test", "--limit", 3, "--image-size", "32x18", "--out", "run"]
    with ChatServer(respond) as server:
        status, _, complaint = cli(*command, "--base-url", server.url)
    assert status == 0 and "Nothing in" not in complaint, complaint
    last = max((request["body"]["messages"] for request in server.requests), key=len)
    assert [message["content"] for message in last if message["role"] == "assistant"] == ["X", "X"]
    assert Run("run").manifest.policy_settings.items() >= {"wraps": "vllm:m", "threshold": 0.8}.items()
    assert score("run")["avg_steps"] == 3 and exploration("run")["moves_left"] == 1
    assert cli("report", "run")[0] == 0 and "forced" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert cli("submit", "run", "--out", "run.zip")[0] == 0
    status, *output = cli("score", "run.zip")
    assert status == 0, output


def test_the_example_with_a_local_checkpoint_takes_its_stored_settings(cli, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    from tiny_models import save_tiny_model

    from sate_agents.models.local.model import LocalModel

    store_settings(save_tiny_model("llava", tmp_path / "tiny"), decoding="choose", max_turns=3)
    batches, reply_many = [], LocalModel.reply_many
    monkeypatch.setattr(LocalModel, "reply_many", lambda self, asked: batches.append(asked) or reply_many(self, asked))
    result = run(UNTIL_CONFIDENT, policy_args={"model": "hf:tiny", "threshold": 1.1}, device="cpu")
    assert [len(batch) for batch in batches] == [4, 4, 4] and said(batches[-1][0]) == ["X", "X"]
    assert (result.metrics["avg_steps"], Run(result.folder).manifest.env_settings["max_turns"]) == (3, 3)
    assert all(turn.reply in turn.probabilities for logged in turns(result) for turn in logged)
