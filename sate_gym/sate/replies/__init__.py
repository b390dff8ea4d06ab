"""Read a letter out of a model's reply: by the benchmark's own rules, which are here, or by the `careful` one."""

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Literal, get_args

from sate_gym.core.errors import SettingError, quoted
from sate_gym.sate.records import ACTION_LETTERS, OPTION_LETTERS
from sate_gym.sate.replies.careful import CarefulRule

Rule = Literal["careful", "official", "official-grpo"]

_BOX = "\\boxed{"


def read_reply(
    reply: str | None,
    options: Mapping[str, str] | Sequence[str],
    rule: Rule = "careful",
    *,
    moves: bool = True,
    cut_off: bool = False,
    moves_withdrawn: bool = False,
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
    if rule == "official-grpo" and moves:  # the reference reads these checkpoints' Passive replies like any others
        offered = [letter for letter, text in options.items() if text]
        return _official_grpo(reply, {*offered, *("" if moves_withdrawn else "XY")})
    if rule != "careful":
        return _official(reply, letters)
    letter = CarefulRule(options).read(reply, cut_off)
    return letter if letter and letter in letters else None


def _official(reply: str, letters: str) -> str | None:
    """The benchmark's rule, with its habit of reading the article "a" as an answer."""
    if "</think>" in reply:
        reply = reply.split("</think>", 1)[1]
    elif _BOX in reply:
        reply = reply[reply.rindex(_BOX) :]
    match = re.search(rf"\b[{letters}{letters.lower()}]\b", reply)
    return match[0].upper() if match else None


def _official_grpo(reply: str, offered: set[str]) -> str | None:
    """The last box's last offered letter, one that stands alone for choice. Failing that, the usual rule."""
    after = reply.rpartition(_BOX)[2] if _BOX in reply else ""
    depths = accumulate((character == "{") - (character == "}") for character in after)
    boxed = after[: next((at for at, depth in enumerate(depths) if depth < 0), 0)].upper()
    for pieces in (re.findall(r"[A-Z0-9]+", boxed), boxed):
        if found := [piece for piece in pieces if piece in offered]:
            return found[-1]
    letter = _official(reply, ACTION_LETTERS)
    return letter if letter in offered else None
