"""Views that are imposed on a policy."""

import json

import pytest

from sate_agents import ChatModel, estimate, evaluate
from sate_gym import Action, Run, SateGymError

DATA = {"data": "generated:normal/test", "limit": 4, "image_size": (32, 18), "progress": False}


class Listening(ChatModel):
    def __init__(self, text="A", batched=False):
        self.text, self.batched, self.concurrency, self.requests = text, batched, 3 if batched else 1, []

    def reply(self, request):
        self.requests.append(request)
        return self.text


def pictures(request):
    return [len(message.pictures) for message in request.messages if message.role == "user"]


def words(request):
    return "\n".join(message.text for message in request.messages)


def recorded(result):
    manifest = json.loads((result.folder / "run.json").read_text())
    return manifest["policy_settings"] | manifest["env_settings"]


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("views", [1, 3, 8])
def test_fixed_views_cost_one_call_and_end_in_an_answer(tmp_path, views, batched):
    model = Listening(batched=batched)
    result = evaluate(model, out=tmp_path, fixed_views=views, **DATA)
    assert (result.metrics["avg_steps"], recorded(result)["fixed_views"], len(model.requests)) == (views, views, 4)
    for request in model.requests:
        assert pictures(request) == [1] * views
        assert "X" not in request.letters and "Move left" not in request.messages[-1].text
        assert [m.text for m in request.messages if m.role == "assistant"] == ["X"] * (views - 1)
    for episode in Run(tmp_path).episodes():
        first, ring = episode.outcome["views"][0], episode.outcome["num_views"]
        assert episode.outcome["views"] == [(first - 1 + step) % ring + 1 for step in range(views)]


def test_a_model_that_still_wants_to_move_is_wrong_after_exactly_its_views(tmp_path):
    result = evaluate(Listening("X"), out=tmp_path / "chat", fixed_views=2, **DATA)
    assert (result.metrics["avg_steps"], result.metrics["accuracy"]) == (2, 0)
    assert (
        evaluate(lambda episode: Action.LEFT, out=tmp_path / "plain", fixed_views=2, **DATA).metrics["avg_steps"] == 2
    )


def test_a_model_that_chooses_sees_the_prompt_of_free_play(tmp_path):
    fixed, free = Listening(), Listening()
    evaluate(fixed, out=tmp_path / "fixed", fixed_views=1, decoding="choose", **DATA)
    evaluate(free, out=tmp_path / "free", decoding="choose", **DATA)
    assert list(map(words, fixed.requests)) == list(map(words, free.requests))
    assert "X" in free.requests[0].letters and "X" not in fixed.requests[0].letters


def test_all_views_come_in_one_message(tmp_path):
    model = Listening()
    evaluate(model, out=tmp_path, all_views=True, **DATA)
    rings = [episode.outcome["num_views"] for episode in Run(tmp_path).episodes()]
    assert [pictures(request) for request in model.requests] == [[ring] for ring in rings]
    assert not any("move" in words(request).lower() for request in model.requests)


def test_passive_questions_can_be_cut_to_their_first_view(tmp_path):
    model = Listening()
    evaluate(model, "SATE-Passive-v0", out=tmp_path, fixed_views=1, **DATA)
    assert [pictures(request) for request in model.requests] == [[1]] * 4


def test_more_views_than_turns_are_refused_and_estimates_count_one_call():
    settings = {name: value for name, value in DATA.items() if name != "progress"}
    with pytest.raises(SateGymError, match="--max-turns"):
        estimate(Listening(), fixed_views=5, max_turns=4, **settings)
    assert estimate(Listening(), fixed_views=5, **settings).most.requests == 4
