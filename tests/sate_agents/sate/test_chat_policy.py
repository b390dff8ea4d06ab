"""A chat model's turns: its history, and how its replies are read."""

import pytest
from rings import record, view_number

from sate_agents import ChatModel, Reply


class Scripted(ChatModel):
    def __init__(self, *replies):
        self.replies, self.requests = list(replies), []

    def reply(self, request):
        self.requests.append(request)
        return self.replies.pop(0)


def test_the_model_sees_its_whole_history_and_is_not_told_where_it_is(play):
    model = Scripted("X", "Let me move left.", "Y", "Answer: A")
    episode = play(model)
    messages = model.requests[-1].messages
    assert [message.role for message in messages] == ["system", *["user", "assistant"] * 3, "user"]
    assert [view_number(p.pixels) for message in messages for p in message.pictures] == [1, 2, 3, 2]
    assert [message.text for message in messages[2::2]] == ["X", "Let me move left.", "Y"]
    assert "4 cameras" in messages[0].text and "clockwise" in messages[0].text
    (text,) = {message.text for message in messages[1::2]}
    assert record(0)["question"] in text and "E. It can’t be told" in text
    assert all(list(request.messages) == messages[: len(request.messages)] for request in model.requests)
    assert episode.outcome["correct"] and len(episode.turns) == 4


def test_the_passive_prompt_offers_no_moves(play):
    model = Scripted("X")
    assert play(model, "SATE-Passive-v0").turns[0].action == "FORFEIT"
    assert "Move" not in model.requests[0].messages[1].text and model.requests[0].letters == "ABCDE"


def test_with_the_letter_prompt_a_move_on_the_last_turn_is_wrong(play):
    episode = play(Scripted("X", "X"), max_turns=2)
    assert [turn.action for turn in episode.turns] == ["LEFT", "LEFT"] and episode.reward == 0


def test_the_think_prompt_withdraws_moves_and_asks_again(play):
    model = Scripted("\\boxed{X}", "\\boxed{X}", "hm", "<think>one</think>\\boxed{A}")
    last = play(model, prompt="think", max_turns=2).turns[-1]
    assert "X. Move" in model.requests[0].messages[-1].text and "X. Move" not in model.requests[1].messages[-1].text
    assert (last.action, last.reasoning, last.details["earlier_replies"]) == ("A", "one", ["\\boxed{X}", "hm"])


def test_it_asks_again_three_times_at_most(play):
    model = Scripted(*["hm"] * 5)
    (turn,) = play(model, prompt="think", max_turns=1).turns
    assert (turn.action, turn.status, len(model.requests)) == ("FORFEIT", "unreadable", 4)


@pytest.mark.parametrize(("parser", "action"), [("careful", "FORFEIT"), ("official", "A")])
def test_the_reply_rule_is_a_setting(play, parser, action):
    assert play(Scripted("A person is hidden."), parser=parser).turns[0].action == action


def test_a_refusal_is_not_read_for_letters(play):
    (turn,) = play(Scripted(Reply("As a model I cannot.", status="refused")), parser="official").turns
    assert (turn.action, turn.status) == ("FORFEIT", "refused")
