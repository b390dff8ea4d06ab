"""Replies as other model families, other languages and talkative models really write them."""

import random
import sys

import pytest

from sate_agents import read_reply
from sate_gym.core.reasoning import MARKERS, open_thought, reasoning_in, without_reasoning

OPTIONS = {"A": "One", "B": "Two", "C": "Three", "D": "Four", "E": "It cannot be told."}

KINDS = {
    "B": """
        <think>two heads</think>\\n<answer>The answer is B.
        <begin_of_box>B<end_of_box>
        <|begin_of_box|>B
        The answer is <|begin_of_box|>B. Two<|end_of_box|>.
        <answer>B<answer>
        <answer>B</answer
        <answer>\\nB\\n
        B</answer>
        \\boxed{B
        \\boxed B
        \\fbox{B}
        [ANSWER]B[/ANSWER]
        <final>B</final>
        <output>B</output>
        <b>B</b>
        <B>
        B<|im_end|>
        <|START_THINKING|>A?<|END_THINKING|><|START_RESPONSE|>B<|END_RESPONSE|>
        <SUMMARY>Count.</SUMMARY><REASONING>A is too few.</REASONING><CONCLUSION>B</CONCLUSION>
        <think>I see two heads. <answer>B</answer>
        <think>I see two heads.\\n\\boxed{B}
        <answer>B</answer>\\n<reasoning>A would miss one.</reasoning>
        Here is my thought process: two heads. The answer is B.
        There are \\boxed{2} people. The answer is B.
        **B. Two**\\n\\nWhy not the others:\\nA. One misses the person at the back.\\nC. Three counts a coat.
        B. Two people stand there.\\n\\nThe other options:\\n- A: only the front one\\n- C: a coat as well
        B\\n\\nA. One leaves out the child.\\nC. Three takes in a coat.
        B) Two\\nA) One is too few\\nC) Three is too many
        The answer is B.\\nWrong options:\\nA\\nC
        The answer is B. Choosing A would miss the person at the back.
        The answer is B. Answer C counts a coat.
        The answer is B. C is correct only if the coat counts.
        Answer: B\\nRejected answer: C
        A. One - incorrect\\nB. Two - correct\\nC. Three - incorrect
        Based on the view, B
        From what I can see, B. Two
        I count two people - B.
        A man and a child are visible, which corresponds to option B.
        I see two people (option B).
        Probably B.
        The answer is most likely B.
        The answer, therefore, is B.
        The answer is therefore (B).
        Answer - B
        My best guess is B.
        I lean towards B.
        B。
        答案是B选项。
        正确答案为：**B**
        我选择B，因为A不对。
        选B
        故选：B。
        【B】
        图中有两个人，所以是B。
        答案不是A，答案是B。
        答えはBです。
        Bが正解です。
        정답은 B입니다.
        Die richtige Antwort ist B.
        B ist die richtige Antwort.
        Die Antwort lautet B, nicht A.
        Antwort:\\n\\nB. Zwei
        La bonne réponse est la B.
        Réponse : « B »
        La respuesta correcta es la opción B.
        A resposta correta é B.
        La risposta è B, perché ci sono due persone.
        Het antwoord is B.
        Правильный ответ — B.
        Ответ: \u0412
        Doğru cevap B'dir.
        Đáp án đúng là B.
        Jawabannya adalah B.
        الإجابة هي B
        सही उत्तर B है।
        คำตอบคือ B
        Rétta lausnin er B.
    """,
    "A": """
        A resposta é A.
        A ist die richtige Antwort.
        A. One\\n\\nB. Two would count the poster.\\nC. Three would count the coat too.
    """,
    "X": """
        B. Two\\n\\nWhy not the others:\\nA. One misses somebody.\\n\\nStill, let me move left.
        B. Two\\n\\nWhy not the others:\\nA. One misses somebody.\\n\\nX
        我看不清楚，需要换个角度。我选择X。
        I cannot tell from here, X
    """,
    None: """
        答案：A、C
        答案是A或C。
        答えはAかBです。
        Die Antwort ist A oder C.
        La respuesta es A o B.
        Ответ: A или B
        정답은 A 또는 B입니다.
        答案不是B。
        Die Antwort ist nicht B.
        La réponse n'est pas B.
        答えはBではありません。
        Ist die Antwort B?
        A resposta depende da vista.
        Варианты: \u0410, Б, \u0412. Ответ: \u0412
        \\boxed{\\text{A} or \\text{B}}
        \\boxed{A} or \\boxed{B}
        [THINK]Maybe \\boxed{A} fits, but wait, the
        <think>The answer is A.
        <answer></answer>
        I can rule out option A.
        His shirt shows the letter B.
        The sign is shaped like an X.
        Look at camera B.
        Maybe B.
        Not option B.
        A. One\\nB. Two people\\nC. Three people
        A. One person is seen.\\nB. Two people are seen.
        Of the options, B seems unlikely.
    """,
}
CASES = [(line.strip().replace("\\n", "\n"), key) for key, lines in KINDS.items() for line in lines.strip().split("\n")]


@pytest.mark.parametrize(("reply", "letter"), CASES, ids=range(len(CASES)))
def test_what_was_declared_is_read_and_nothing_else(reply, letter):
    assert read_reply(reply, OPTIONS) == letter


@pytest.mark.parametrize("markers", MARKERS, ids=range(len(MARKERS)))
def test_every_familys_thinking_is_skipped(markers):
    thought = "At first the answer is A. But a second head shows."
    for reply in (f"{markers.opening}{thought}{markers.closing}B", f"{thought}{markers.closing}\nB"):
        assert (read_reply(reply, OPTIONS), reasoning_in(reply), without_reasoning(reply).strip()) == (
            "B",
            thought,
            "B",
        )
    assert read_reply(f"{markers.opening}Hm, A fits, but wait, the", OPTIONS, cut_off=True) is None
    assert open_thought(f"assistant\n{markers.opening}\n") == markers.opening


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("<answer>B", None),
        ("<think>Perhaps \\boxed{A}", None),
        ("答案是B，因为图中", "B"),
        ("<answer>B</answer> since", "B"),
    ],
)
def test_a_tag_left_open_by_the_token_limit_is_no_answer(reply, letter):
    assert read_reply(reply, OPTIONS, cut_off=True) == letter


PIECES = [
    *"ABXa .,:\n(){}<>[]*-?1\u0301\u0316。、选\u0412",
    *("answer is ", "\\boxed{", "<answer>", "</answer>", "<think>", "</think>", "[THINK]", " or ", "move left", "Two"),
    *("Why not ", "A. One misses\n", "答案是", "Antwort ", "therefore ", "option ", "<b>", "\\text{", "B, "),
]


def test_random_replies_never_crash_a_rule():
    rng = random.Random(0)
    for _ in range(1500):
        reply = "".join(rng.choices(PIECES, k=rng.randrange(14)))
        for rule in ("careful", "official-grpo"):
            letter = read_reply(reply, OPTIONS, rule, cut_off=rng.random() < 0.2)
            assert letter in (None, *"ABCDEXY")


def test_the_work_grows_no_faster_than_the_reply():
    def calls(reply):
        count = [0]
        sys.setprofile(lambda *_: count.__setitem__(0, count[0] + 1))
        try:
            read_reply(reply, OPTIONS)
        finally:
            sys.setprofile(None)
        return count[0]

    rng = random.Random(1)
    for _ in range(12):
        unit = "".join(rng.choices(PIECES, k=3))
        assert calls(unit * 800) <= 5 * calls(unit * 200) + 200, unit
