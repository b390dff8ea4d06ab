"""The data that `evaluate` plays, the folder that it takes, and what it refuses."""

import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sate_agents import ChatModel, ChatPolicy, Config, Policy, Reply, Usage, estimate, evaluate
from sate_gym import Action, Evidence, Question, QuestionList, SateGymError
from sate_gym.runs.episode_set import EpisodeSet, interleaved

SMALL = {"image_size": (32, 18), "progress": False}
EASY = {"data": "generated:easy/test", "limit": 8, **SMALL}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lamps(name="lamps", count=6, task="Lamp"):
    fields = {"dataset": name, "task": task, "text": "Lit?", "options": ("Yes", "No"), "answer": "A", "num_views": 3}
    evidence = Evidence(sufficient=((2,),))
    questions = [
        Question(index=10 + n, scene=str(n), shown_views=(1,), evidence=evidence, **fields) for n in range(count)
    ]
    return QuestionList(name, questions, lambda question, view: Image.new("L", (8, 8), view))


def test_a_users_source_is_played_filtered_and_fingerprinted():
    result = evaluate("sweep", data=lamps(), out="run", **SMALL)
    assert (result.metrics["total_samples"], result.metrics["avg_reward"]) == (6, pytest.approx(math.exp(-0.2)))
    assert evaluate("sweep", data=lamps(), tasks="lamp", **SMALL).metrics["total_samples"] == 6
    with pytest.raises(SateGymError, match="content of the data"):
        evaluate("sweep", data=lamps(task="Other"), out="run", **SMALL)


def test_unsound_questions_are_listed():
    fields = {"dataset": "d", "scene": "s", "task": "t", "text": "?", "options": ("a", "b"), "num_views": 2}
    faulty = [
        Question(index=0, answer="C", shown_views=(1,), **fields),
        Question(index=1, answer="A", shown_views=(0,), **fields),
    ]
    with pytest.raises(SateGymError, match=r"(?s)index 0: its answer.*index 1: names a view"):
        QuestionList("mine", faulty, print)


def test_a_mixture_keeps_its_weights_and_a_list_plays_everything():
    first, second = lamps("first", 9, "First"), lamps("second", 6, "Second")

    def counts(data, **settings):
        return {
            task: row["num_samples"]
            for task, row in evaluate("sweep", data=data, **settings, **SMALL).metrics["per_task"].items()
        }

    assert counts([first, second]) == {"First": 9, "Second": 6}
    assert counts({first: 3, second: 1}) == {"First": 9, "Second": 3}
    assert counts([(first, 1), (second, 3)], limit=4, out="run") == {"First": 1, "Second": 3}
    with pytest.raises(SateGymError, match="content of the data"):
        counts([(first, 1), (second, 1)], limit=4, out="run")
    endless = evaluate("sweep", data=[first, "generated:easy/train@2"], limit=6, **SMALL).metrics
    assert (endless["per_task"]["First"]["num_samples"], endless["generated"]) == (2, True)
    episodes = EpisodeSet("SATE-Active-v0", {first: 3, second: 1})
    drawn = Counter(episodes.locate(episodes.draw(seed))[0].summary.name for seed in range(400))
    assert 270 < drawn["first"] < 330
    for data in ([], [(first, 0), second], [first, first]):
        with pytest.raises(SateGymError, match="data "):
            counts(data)


@given(st.lists(st.tuples(st.integers(1, 12), st.integers(1, 5)), min_size=1, max_size=4), st.booleans())
def test_every_prefix_of_a_mixture_is_near_its_weights(parts, whole):
    sizes, weights = zip(*parts, strict=True)
    order = list(interleaved([range(size) for size in sizes], weights, whole))
    assert len(set(order)) == len(order) and (len(order) == sum(sizes) or not whole)
    for length in range(0 if whole else len(order)):
        taken = Counter(index % len(parts) for index in order[:length])
        assert all(abs(taken[n] - length * weight / sum(weights)) <= len(parts) / 2 for n, weight in enumerate(weights))


class Echo(ChatModel):
    def __init__(self, text, usage=None):
        self.text, self.usage, self.requests = text, usage or Usage(), []

    def reply(self, request):
        self.requests.append(request)
        return Reply(self.text, usage=self.usage)


def test_a_setting_that_a_model_would_not_get_is_refused(recwarn):
    evaluate("random", temperature=0.5, **EASY)
    evaluate(Echo("A", Usage(5, 1)), prices=(1, 1), budget=1, config="benchmark", timeout=5, **EASY)
    config = Config(prompt="think")
    evaluate(ChatPolicy(Echo("A"), config), config=config, **EASY)
    assert not recwarn.list
    with pytest.raises(SateGymError, match="uses blind, detector"):
        evaluate(lambda episode: Action.A, blind=True, detector="x", **EASY)


def test_a_policy_that_reports_no_usage_has_no_estimate_and_takes_no_budget():
    money = {"prices": (1, 1), "budget": 1, **EASY}
    assert evaluate("random", **money | {"budget": 0}).complete
    model = Echo("A")
    for _ in range(2):
        with pytest.raises(SateGymError, match="reports no token usage"):
            evaluate(model, **money)
    assert len(model.requests) == 1
    del money["progress"]
    unknown = estimate(lambda episode: Action.A, **money)
    assert "unknown" in str(unknown) and unknown.most_cost is None and "0.00" in str(estimate("random", **money))


class Constant(Policy):
    def __init__(self, action):
        self.action, self.calls = action, 0

    def act(self, episode):
        self.calls += 1
        return self.action


def test_policies_that_share_a_name_do_not_share_a_folder(rings):
    policies = [lambda episode: Action.A, lambda episode: Action.B, Constant(Action.A), Constant(Action.B)]
    policies += map(lambda action: lambda episode: action, (Action.A, Action.B))
    folders = [evaluate(policy, **EASY).folder for policy in policies]
    assert len(set(folders)) == 6
    assert [evaluate(policy, **EASY).folder for policy in policies] == folders and policies[2].calls == 8
    assert evaluate(Constant(Action.A), **EASY).folder == folders[2]
    assert len({evaluate(policy, data=rings, **SMALL).folder for policy in policies[:2]}) == 2
    policies[2].action = Action.C
    assert evaluate(policies[2], **EASY).folder not in folders
    with pytest.raises(SateGymError, match="other code of yours, or with other attributes"):
        evaluate(policies[1], out=folders[0], **EASY)
