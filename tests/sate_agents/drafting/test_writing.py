import random

import pytest

from sate_agents.drafting.writing import read_question


@pytest.mark.parametrize(
    "reply",
    [
        "<think>Question: no</think>\nQuestion: Which?\nRight: Oak\nWrong: Ash\nWrong: Elm",
        "Sure!\n1. **Question**: Which?\n- Correct answer: Oak\n- Wrong 1: Ash\n- Wrong 2: Elm\n- Wrong 3: ...",
        "Question: Which?\nA. Ash\nB) Oak\n(C) Elm\nD. Cannot be determined\nAnswer: B\nQuestion: Another?\nA. Fir",
    ],
)
def test_replies_in_the_forms_that_models_write(reply):
    written = read_question(reply)
    assert written.text == "Which?" and written.options["ABCDE".index(written.answer)] == "Oak"
    assert len(written.options) == 4 and {"Ash", "Elm"} < set(written.options)


def test_any_reply_gives_a_whole_question_or_a_fault():
    rng = random.Random(0)
    lines = ["Question: Q?", "Right: Yes", "Right: x", "Wrong: x", "Wrong: y", "A. x", "B. z", "Answer: C", "*", ""]
    usable = [one for _ in range(3000) if not (one := read_question("\n".join(rng.choices(lines, k=5)))).fault]
    assert usable and all(2 <= len(set(one.options)) == len(one.options) > "ABCDE".index(one.answer) for one in usable)
