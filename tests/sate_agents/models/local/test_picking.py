"""Tokens are drawn with their probabilities, for a whole batch at once."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from sate_agents import Request
from sate_agents.models.local.decoder import Draft
from sate_agents.models.local.picking import Picker

SPELLINGS = {"A": [1, 4], "B": [2], "C": [0]}
FORMATTER = SimpleNamespace(letter_tokens=SPELLINGS.get, option_tokens=lambda _: {}, whole_options=lambda _: None)
SHARES = torch.tensor([0.1, 0.3, 0.4, 0, 0.2])
WRITING = {"decoding": "generate", "temperature": 0.5, "repetition_penalty": 2}
CHOOSING = {"decoding": "choose", "temperature": 1}


def picker(settings, count, letters=("AB",)):
    drafts = [Draft(Request((), letters[seed % len(letters)], seed), 9999, [], [2, 77]) for seed in range(count)]
    return drafts, Picker(drafts, settings, FORMATTER, encoder_decoder=False, look_ahead=None)


def frequencies(tokens):
    return np.bincount(tokens, minlength=len(SHARES)) / len(tokens)


def test_tokens_come_as_often_as_temperature_and_penalty_say():
    drafts, pick = picker(WRITING, 4000)
    pick(drafts, SHARES.log().expand(len(drafts), -1))
    wanted = torch.tensor([0.1, 0.3, 0.4**2, 0, 0.2]) ** 2
    assert frequencies([draft.tokens[0] for draft in drafts]) == pytest.approx(
        (wanted / wanted.sum()).numpy(), abs=0.02
    )


def test_each_token_of_a_reply_is_a_new_draw():
    drafts, pick = picker({"decoding": "generate", "temperature": 1}, 1)
    for _ in range(1000):
        pick(drafts, SHARES.log()[None])
    assert frequencies(drafts[0].tokens) == pytest.approx(SHARES.numpy(), abs=0.04) and 3 not in drafts[0].tokens


def test_a_letter_is_drawn_with_the_probability_of_all_its_spellings():
    drafts, pick = picker(CHOOSING, 4000, ("ABC", "CB"))
    pick(drafts, SHARES.log().expand(len(drafts), -1))
    assert pick.probabilities[drafts[0]] == pytest.approx({"A": 0.5, "B": 0.4, "C": 0.1}) and pick.favourites == {2}
    assert frequencies([draft.tokens[0] for draft in drafts[::2]]) == pytest.approx([0.1, 0.5, 0.4, 0, 0], abs=0.03)
    assert frequencies([draft.tokens[0] for draft in drafts[1::2]]) == pytest.approx([0.2, 0, 0.8, 0, 0], abs=0.03)


@pytest.mark.parametrize("settings", [WRITING, CHOOSING])
def test_more_rows_take_no_more_calls_of_pytorch(settings):
    class Noting(TorchFunctionMode):
        def __torch_function__(self, function, _, arguments=(), named=None):
            calls[-1].append(function.__name__)
            return function(*arguments, **named or {})

    calls = []
    for count in (1, 16):
        (drafts, pick), logits = picker(settings, count), SHARES.log().expand(count, -1)
        calls.append([])
        with Noting():
            pick(drafts, logits)
    assert calls[0] == calls[1] and "searchsorted" in calls[0]
    assert calls[0].count("cpu" if settings is CHOOSING else "tolist") == 1
