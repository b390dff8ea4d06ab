"""The three terms of the paper's single-turn reward."""

import re

_REASONED = re.compile(r"\s*<think>(?:(?!</?think>).)*</think>\s*\\boxed\{\s*[A-EXY]\s*\}\s*", re.DOTALL)
_LETTER = re.compile(r"\s*[A-EXY]\s*")


def accuracy_reward(letter: str, right: str) -> float:
    """Whether the letter is one of the right ones. Where exploring is right, both moves are."""
    return float(bool(letter) and letter in right)


def format_reward(reply: str, reasons: bool) -> float:
    r"""Whether a reply is `<think>…</think>` then `\boxed{LETTER}`, or a letter alone if no reasoning was asked for.

    >>> format_reward(r"<think>The sofa is hidden.</think> \boxed{C}", True), format_reward("C", True)
    (1.0, 0.0)
    """
    return float(bool((_REASONED if reasons else _LETTER).fullmatch(reply)))


def action_reward(letter: str, exploring: str, right: str, only_when_right: bool) -> float:
    """Whether the reply chose to explore. With `only_when_right`, on `active` rows only."""
    return accuracy_reward(letter, exploring) * (accuracy_reward(letter, right) if only_when_right else 1.0)
