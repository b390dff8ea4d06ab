"""Read a letter out of a model's reply: by the benchmark's own rules, which are here, or by the `careful` one."""

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Literal, get_args

from sate_gym.core.errors import SettingError, quoted
from sate_gym.core.reasoning import without_reasoning
from sate_gym.sate.records import ACTION_LETTERS, LEAP_LETTERS, OPTION_LETTERS
from sate_gym.sate.replies.careful import CarefulRule

Rule = Literal["careful", "official", "official-grpo"]

_BOX = "\\boxed{"
_CONFIDENCE = re.compile(r"\bconfidence[\s*_\"':=]{0,9}(?:is )?(\d{1,3}(?:[.,]\d{1,9})?)(?![\d/]) ?(%?)", re.I)


def read_reply(
    reply: str | None,
    options: Mapping[str, str] | Sequence[str],
    rule: Rule = "careful",
    *,
    moves: bool = True,
    cut_off: bool = False,
    moves_withdrawn: bool = False,
    whole: bool = False,
    leaps: bool = False,
) -> str | None:
    """The letter that a model's reply to a SATE question gives.

    Args:
        reply: The model's text, with any thinking that it holds.
        options: The options' texts, by letter or in order as in an observation.
        rule: `careful` takes what the model declared, and nothing if that is ambiguous. `official` is the benchmark's
            rule, which takes the first letter that stands alone. `official-grpo` is the benchmark's rule for
            checkpoints tuned with GRPO, which looks in the last `\\\\boxed{}` first.
        moves: False for Passive, where X and Y mean nothing.
        cut_off: Whether the reply ran into its token limit. Only `careful` heeds it.
        moves_withdrawn: Whether this is a last turn whose prompt offered no moves. Only `official-grpo` heeds it.
        whole: Whether `official` searches all of the reply, thinking included, as the benchmark does with an API's.
        leaps: Whether V and W are moves too, as under `reach=2`. Only the benchmark's rules heed it.

    Returns:
        A letter from A to E, X for left or Y for right. None if the reply gives none.

    Raises:
        SettingError: If there is no such rule.

    >>> reply = "I need a better view, so X."
    >>> read_reply(reply, {"A": "Yes", "B": "No"}), read_reply(reply, {"A": "Yes", "B": "No"}, "official")
    ('X', 'A')
    """
    if rule not in get_args(Rule):
        raise SettingError(f"The reply rule must be one of {', '.join(get_args(Rule))}, not {quoted(rule)}.")
    reply = reply or ""
    options = options if isinstance(options, Mapping) else dict(zip(OPTION_LETTERS, options, strict=False))
    letters = ACTION_LETTERS if moves else OPTION_LETTERS
    further = LEAP_LETTERS * (moves and leaps)
    if rule == "official-grpo" and moves:  # the reference reads these checkpoints' Passive replies like any others
        offered = [letter for letter, text in options.items() if text]
        return _official_grpo(reply, {*offered, *("" if moves_withdrawn else "XY" + further)}, letters + further)
    if rule != "careful":
        return _first_letter(reply if whole else answer_part(reply), letters + further)
    letter = CarefulRule(options).read(reply, cut_off)
    return letter if letter and letter in letters else None


def answer_part(reply: str) -> str:
    """What the benchmark's rule keeps of an open model's reply."""
    if "</think>" in reply:
        return reply.split("</think>", 1)[1].strip()
    reply = reply.replace("<think>", "")
    return reply[max(0, reply.rfind(_BOX)) :].strip()


def read_extraction(said: str, moves: bool) -> str | None:
    """The letter in what the benchmark's second model has said. In Active it must say nothing else."""
    if not moves:
        return _first_letter(said, OPTION_LETTERS)
    return said.strip().upper() if said.strip().upper() in set(ACTION_LETTERS) else None


def split_confidence(reply: str) -> tuple[str, float | None]:
    """A reply without the last confidence that it states after its thinking, and that confidence, from 0 to 1.

    >>> split_confidence("B\\nConfidence: 85%"), split_confidence("B, confidence 0.7"), split_confidence("B")
    (('B', 0.85), ('B,', 0.7), ('B', None))
    """
    stated = [*_CONFIDENCE.finditer(reply)][-1:]
    if not stated or stated[0][0] not in without_reasoning(reply):
        return reply, None
    number, percent = stated[0].groups()
    value = float(number.replace(",", "."))
    share = value if value <= 1 and not percent and not number.isdecimal() else value / 100
    return (reply[: stated[0].start()] + reply[stated[0].end() :]).strip(), share if share <= 1 else None


def _first_letter(text: str, letters: str) -> str | None:
    """The benchmark's rule, with its habit of reading the article "a" as an answer."""
    match = re.search(rf"\b[{letters}{letters.lower()}]\b", text)
    return match[0].upper() if match else None


def _official_grpo(reply: str, offered: set[str], letters: str) -> str | None:
    """The last box's last offered letter, one that stands alone for choice. Failing that, the usual rule."""
    after = reply.rpartition(_BOX)[2] if _BOX in reply else ""
    depths = accumulate((character == "{") - (character == "}") for character in after)
    boxed = after[: next((at for at, depth in enumerate(depths) if depth < 0), 0)].upper()
    for pieces in (re.findall(r"[A-Z0-9]+", boxed), boxed):
        if found := [piece for piece in pieces if piece in offered]:
            return found[-1]
    letter = _first_letter(answer_part(reply), letters)
    return letter if letter in offered else None
