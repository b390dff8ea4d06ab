"""The paper's single-turn reward, on rows and on first views."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from train_grpo_helpers import EASY, learned

from sate_agents.chat import ChatModel
from sate_gym import Run, SateGymError
from sate_gym.metrics.sate import suffices
from train_grpo import load_recipe, train
from train_grpo.data import open_data
from train_grpo.sate.single_turn import format_reward


class Saying(ChatModel):
    def __init__(self, text):
        self.text = text

    def reply(self, request):
        return self.text


def rewards_of(recipe, index, reply):
    questions = open_data(recipe).training
    questions.play_with(Saying(reply))
    return tuple(questions.play([index], [0])[0].rewards.values())


@pytest.mark.parametrize("paid_on", ["all", "active"])
def test_the_paper_s_reward_on_rows(exported, paid_on):
    recipe = load_recipe("paper", data=exported, action_reward_on=paid_on, **EASY)
    rows = {row["type"]: row for row in json.loads((exported / "train/train.json").read_text())}
    active, passive = rows["active"], rows["passive"]
    (explore,) = (letter for letter, text in passive["options"].items() if text.startswith("Move"))
    assert rewards_of(recipe, active["index"], f"<think>Hidden.</think>\\boxed{{{active['answer']}}}") == (1, 1, 1)
    assert rewards_of(recipe, passive["index"], f"The answer is {passive['answer']}.") == (1, 0, 0)
    assert rewards_of(recipe, passive["index"], f"<think></think>\\boxed{{{explore}}}") == (0, 1, paid_on == "all")
    assert rewards_of(recipe, active["index"], "Who knows") == (0, 0, 0)


def test_the_paper_s_reward_on_first_views():
    recipe = load_recipe("paper", data="generated:easy/train", prompt="letter", **EASY)
    questions = map(open_data(recipe).training.benchmark.labels, range(8))
    by_sight = {suffices(question.shown_views, question.evidence.sufficient): question for question in questions}
    hidden, in_view = by_sight[False], by_sight[True]
    assert [rewards_of(recipe, hidden.index, reply) for reply in ("Y", hidden.answer)] == [(1, 1, 1), (0, 1, 0)]
    assert [rewards_of(recipe, in_view.index, reply) for reply in ("X", in_view.answer)] == [(0, 1, 1), (1, 1, 0)]


@pytest.mark.parametrize(
    "reply",
    [
        "\\boxed{A}",
        "<think>a</think>A",
        "<think>a\\boxed{A}",
        "<think>a</think>\\boxed{A} or B",
        "<think></think></think>\\boxed{A}",
    ],
)
def test_a_reply_out_of_form_earns_no_format_reward(reply):
    assert format_reward(reply, reasons=True) == 0


@given(st.text(st.characters(exclude_characters="<")), st.sampled_from("ABCDEXY"))
def test_any_reasoning_in_form_earns_the_format_reward(thought, letter):
    assert format_reward(f"<think>{thought}</think>\n\\boxed{{{letter}}}", reasons=True) == 1


@pytest.mark.parametrize(
    ("template", "reasons"),
    [
        ('{% extends "letter.jinja" %}{% block system %}Be brief.{% endblock %}', False),
        ('{% extends "think.jinja" %}{% block system %}Be brief.{% endblock %}', True),
        ('{% extends "think.jinja" %}{% block instruction %}One letter.{% endblock %}', False),
    ],
)
def test_the_format_reward_asks_for_what_the_template_does(tmp_path, template, reasons):
    (tmp_path / "own.jinja").write_text(template)
    assert load_recipe("paper", prompt=tmp_path / "own.jinja").reasons == reasons


@pytest.mark.parametrize("style", ["think", "letter"])
def test_rows_are_told_when_to_explore(exported, style):
    class Listening(ChatModel):
        def reply(self, request):
            self.told = request.messages[0].text
            return "A"

    rows = open_data(load_recipe("paper", data=exported, prompt=style)).training
    rows.play_with(model := Listening())
    rows.play(rows.indices[:1], [0])
    assert "when this view cannot settle the question" in model.told


def test_the_paper_recipe_logs_its_three_terms(small, curves, exported, tmp_path):
    train(small("paper", data=exported, val_data="generated:easy/val", action_weight=0.7), tmp_path)
    log = curves(tmp_path)
    for step in log["training"]:
        accuracy, form, action = (step[f"rewards/{term}/mean"] for term in ("accuracy", "format", "action"))
        assert step["reward"] == pytest.approx(accuracy + 0.5 * form + 0.7 * action)
        assert (step["accuracy"], step["active_rate"], form) == (accuracy, action, 1)
    assert {"eval_reward", "eval_rows_reward"} <= log["validation"][-1].keys()
    assert learned(tmp_path / "best")
    assert len(list(Run(tmp_path / "rollouts/step-000001-highest").episodes())) == 2


def test_the_longer_moves_are_refused_as_they_have_no_single_turn_reward():
    with pytest.raises(SateGymError, match="Leave reach out"):
        load_recipe("multi-turn", method="single-turn", reach=2)
