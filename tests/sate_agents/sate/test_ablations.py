import json
import math

import pytest

from sate_agents import ChatModel, estimate, evaluate
from sate_gym import Action, Run, SateGymError, SateGymWarning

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


@pytest.mark.parametrize("env", ["SATE-Active-v0", "SATE-Passive-v0"])
def test_a_blind_model_gets_the_same_words_and_no_picture(tmp_path, env):
    blind, seeing = Listening(), Listening()
    result = evaluate(blind, env, out=tmp_path / "blind", blind=True, **DATA)
    evaluate(seeing, env, out=tmp_path / "seeing", **DATA)
    assert recorded(result)["blind"] is True
    assert all(pictures(request) == [0] for request in blind.requests)
    assert list(map(words, blind.requests)) == list(map(words, seeing.requests))


def test_a_template_without_images_is_not_silently_taken_for_text_only(tmp_path):
    (tmp_path / "t.jinja").write_text("{{ question }} {{ options }}")
    with pytest.warns(SateGymWarning, match="blind=true"):
        evaluate(Listening(), out=tmp_path / "run", prompt=tmp_path / "t.jinja", **DATA)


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


@pytest.mark.parametrize("prompt", ["letter", "think"])
def test_one_turn_offers_no_moves(tmp_path, prompt):
    model = Listening()
    evaluate(model, out=tmp_path, max_turns=1, prompt=prompt, **DATA)
    assert not any("move" in words(request).lower() or "X" in request.letters for request in model.requests)


def test_the_starting_view_can_be_set(tmp_path):
    settings = DATA | {"limit": 12}
    for start in (2, "random"):
        result = evaluate("oracle", out=tmp_path / str(start), start_view=start, **settings)
        firsts = {episode.outcome["views"][0] for episode in Run(result.folder).episodes()}
        assert firsts == {2} if start == 2 else len(firsts) > 2
        assert (recorded(result)["start_view"], result.metrics["avg_regret"]) == (start, 0)


def test_fixed_k_lies_between_never_moving_and_seeing_everything(tmp_path):
    results = {
        name: evaluate(name, out=tmp_path / name[-1], **DATA).metrics for name in ("never-move", "fixed:1", "fixed:8")
    }
    assert results["fixed:1"]["per_task"] == results["never-move"]["per_task"]
    assert results["fixed:8"]["avg_reward"] == pytest.approx(math.exp(-0.8))
    with pytest.raises(SateGymError, match="fixed:K"):
        evaluate("fixed:two", out=tmp_path / "bad", **DATA)
