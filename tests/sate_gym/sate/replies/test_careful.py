"""The careful rule, on plain English replies."""

import json
from pathlib import Path

import pytest

from sate_agents import read_reply

OPTIONS = json.loads((Path(__file__).parents[3] / "cases/replies.json").read_text(encoding="utf-8"))[0]["options"]

CAREFUL = {
    "B": [
        *(
            "b.",
            "[B]",
            "`B`",
            "Option B",
            "B)",
            "### B",
            "B: Three",
            "(B) Three",
            "B - Three",
            "**B. Three**",
            "（Ｂ）",
        ),
        *("**Answer:** B", "Final answer:\n\n**B**", "ANSWER = b", "The answer is: option B", "My choice is B."),
        *("I'd go with B.", "I will select option (B).", "B is correct.", "Option B is the best answer."),
        *("B because a third person stands behind the door.", "B, since A is too few.", "B\n\nA third is by the door."),
        *("A third person is hidden.\n\nB", "I count three heads. B", "There are three, so the answer is B."),
        *("The answer is three.", "Answer: Three", "$\\boxed{B}$", "\\boxed{\\textbf{(B)}}", "\\boxed{ b }"),
        *("\\boxed{A} no wait \\boxed{B}", "\\boxed{B. Three}", "\\boxed{Three}", "<|begin_of_box|>B<|end_of_box|>"),
        *('```json\n{"answer": "b", "why": "a wall"}\n```', "{'action': 'B'}", "<THINK>C?</THINK>B"),
        *("<think>The answer is A</think><think>no</think>B", "The answer is not A. The answer is B."),
        *("I would not choose A. I choose B.", "The answer is B. If I could move, I would choose X."),
        *(
            "The answer is B, and A is wrong.",
            "It's B.",
            "Therefore, B.",
            "Not A, but B.",
            "Answer: B\r\nReason: a guess",
        ),
        *("A. Two: no\nB. Three: yes\nC. A woman: no\n\nB", "The answer is B, a person is hidden.", "Answer B"),
        *("I think B.", "The best option is B (Three).", "I see three people (B)."),
    ],
    "A": ["a", "A.", "Answer: A", "The answer is A because two are visible.", "A is correct.", "Answer: a"],
    "C": ["A woman in a red coat", "The answer is a woman in a red coat.", "Answer: A woman in a red coat"],
    "E": ["The views do not show enough to tell.", "E. The views do not show enough to tell."],
    "X": [
        *("move left.", "Left", "X (move left)", "X. Move left to see another view", "Action: move left", "Move: X"),
        *("I need another view, so I will move left.", "I can't see them. Let me move to the left.", "Move clockwise"),
        *("I need a better view: X", "I cannot tell from here, so X.", "The answer is A. Wait, I need more. Action: X"),
    ],
    "Y": ["Move right", "MOVE RIGHT!", "I'll move right (Y).", "Move counter-clockwise", "\\boxed{Y}"],
    None: [
        *("A person is hidden.", "A or B.", "A/B", "B and C", "B, C", "Answer: A or B", "The answer is either B or C."),
        *(
            "It could be B, or maybe C.",
            "\\boxed{A, B}",
            "\\boxed{}",
            "\\boxed{LETTER}",
            "<think>B</think>",
        ),
        *("The answer is a matter of opinion.", "The answer is not B.", "B is wrong.", "B?", "F", "Move left or right"),
        *("I should not move left.", "A. Two\nB. Three\nC. A woman in a red coat", "B. Five", "Two or three."),
        *("The man is on the left.", "e.g. a chair", "The X-ray machine is visible.", "Neither A nor B is correct."),
        *("\\boxed{A}<think>but then", "The answer is A. Actually the answer is B or C.", "Three hundred"),
        *("The man is turning left.", "I cannot choose B.", "A, B, C, D, E, X, Y"),
    ],
}


@pytest.mark.parametrize(
    ("reply", "letter"), [(reply, letter) for letter, replies in CAREFUL.items() for reply in replies]
)
def test_the_careful_rule(reply, letter):
    assert read_reply(reply, OPTIONS) == letter


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("The answer is B.\n\nActually, the screen hides part of the room, so let me move left.\n\nX", "X"),
        ("From this view the answer is B, but part of the room is hidden.\n\nX", "X"),
        ("If nobody is behind the screen, the answer is A. To check, I'll move left.", "X"),
        ("Before I answer B, I should look left. X", "X"),
        ("I need another view before I can answer A or B.\n\nX", "X"),
        ("No, I can't see one from here. X", "X"),
        ("Yes, I need another view. Move left.", "X"),
        ("No, not from this view. Let me look from another angle.", None),
        ("B\n\nWait, I missed one. A", "A"),
        ("A\nB", None),
        ("Final answer: B. (If the mannequin counted, the answer would be A.)", "B"),
        ("Answer: B\nConfidence: high\nAlternative answer: A", "B"),
        ("The answer is B. A common mistake is to answer A.", "B"),
        ("B. The person will move left.", "B"),
        ("I could move left, but the answer is B.", "B"),
        ("A man in a red shirt is visible, so yes.", "B"),
        ("I cannot see anyone else so the answer is B because of that.", "B"),
        ("Since the man is not hidden the answer is B.", "B"),
        ("In the second view the answer is B.", "B"),
        ("I do not think the answer is B.", None),
        ("Answer: B\nSecond best answer: A", "B"),
        ("答案：B。", "B"),
        (None, None),
    ],
)
def test_the_last_word_counts_and_asides_do_not(reply, letter):
    assert read_reply(reply, ("No", "Yes", "", "", "")) == letter


@pytest.mark.parametrize(
    ("reply", "letter"),
    [("Yes, there is a chair.", "B"), ("No.", "A"), ("No way to tell.", None), ("Yes or no", None), ("C", "C")],
)
def test_yes_and_no(reply, letter):
    assert read_reply(reply, {"A": "No", "B": "Yes"}) == letter


def test_an_option_outranks_a_move_of_the_same_words():
    assert read_reply("Left", {"A": "Right", "B": "Left"}) == "B"
    assert read_reply("Answer: 2", {"A": "12", "B": "2", "C": "2.5"}) == "B"


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("B. There are three people, of wh", "B"),
        ("The answer is B since", "B"),
        ("Let me see. Maybe the answer is A, but", None),
    ],
)
def test_a_cut_off_reply_counts_only_if_it_answered_first(reply, letter):
    assert read_reply(reply, OPTIONS, cut_off=True) == letter


@pytest.mark.parametrize("piece", [" ", "\n", "(", "so ", "answer is ", "move ", "*", "not "])
def test_a_runaway_reply_is_unreadable(piece):
    assert read_reply("Well" + piece * 20_000 + "hm", OPTIONS) is None
