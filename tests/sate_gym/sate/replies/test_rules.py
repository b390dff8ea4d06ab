import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sate_agents import read_reply

CASES = json.loads((Path(__file__).parents[3] / "cases/replies.json").read_text(encoding="utf-8"))
OPTIONS = CASES[0]["options"]


@pytest.mark.parametrize("rule", ["careful", "official"])
@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_reference_cases(case, rule):
    assert read_reply(case["reply"], case["options"], rule) == case[rule]


def test_passive_has_no_moves():
    assert read_reply("X", OPTIONS, moves=False) is None
    assert read_reply("X then B", OPTIONS, "official", moves=False) == "B"


@given(st.text(st.characters(exclude_characters="<＜﹤")), st.sampled_from("ABCDEXY"))
def test_a_final_box_wins_whatever_came_before(before, letter):
    assert read_reply(f"{before}\n\\boxed{{{letter}}}", OPTIONS) == letter
    assert read_reply(f"<think>{before}</think>{letter}", OPTIONS, "official") == letter


pieces = st.sampled_from(
    [*"ABXax .,:\n(){}*", "answer is ", "\\boxed{", "<think>", "</think>", " or ", "move left", "Two"]
)


@given(st.lists(pieces | st.text(max_size=3)).map("".join), st.sampled_from(["careful", "official"]), st.booleans())
def test_any_reply_gives_a_legal_letter_or_none(reply, rule, moves):
    assert read_reply(reply, OPTIONS, rule, moves=moves) in [None, *"ABCDE", *("XY" if moves else "")]


@pytest.mark.parametrize(
    ("reply", "named", "letter"),
    [
        ("<think>Hm.</think> I need a better view. \\boxed{X}", {}, "X"),
        ("<think>\\boxed{B}</think> A", {}, "B"),
        ("\\boxed{\\text{Option B.}}", {}, "B"),
        ("\\boxed{A or B}", {}, "B"),
        ("\\boxed{Yes}", {}, "Y"),
        ("</think> B \\boxed{A", {}, "B"),
        ("</think> C", {}, None),
        ("</think> \\boxed{X}", {"moves_withdrawn": True}, None),
        ("</think> I need a view. \\boxed{X}", {"moves_withdrawn": True}, "A"),
        ("</think> It is a chair. \\boxed{B}", {"moves": False}, "A"),
    ],
)
def test_the_rule_for_grpo_checkpoints_reads_the_last_box_first(reply, named, letter):
    assert read_reply(reply, ("No", "Yes", "", "", ""), "official-grpo", **named) == letter
