"""The forward pass of a turn under `decoding=choose`, in which no token is run twice."""

from collections.abc import Sequence
from typing import Any

import torch

from sate_agents.chat import Request
from sate_agents.models.local.prefix_cache import Unit, share
from train_grpo.forward.log_probs import Call, Scorer, logits_at


def next_letters(
    model: Any, scorer: Scorer, requests: Sequence[Request], calls: Sequence[Call], temperature: float
) -> torch.Tensor:
    """Request × the scorer's `alphabet`: the log-probabilities of each reply.

    Episodes that have gone the same way so far are one row, which carries on from the KV cache of their last turn.
    """
    alike: dict[tuple[Unit, ...], list[int]] = {}
    for number, call in enumerate(calls):
        alike.setdefault(tuple(call.prompt), []).append(number)
    asked, distinct = [requests[first] for first, *_ in alike.values()], [list(prompt) for prompt in alike]
    inputs = scorer.prefixes.inputs(asked, distinct)
    cached = inputs["cache"].get_seq_length()
    new = {name: inputs[name][..., cached:] for name in ("input_ids", "position_ids")}
    logits = logits_at(model, inputs | new, [(row, -1) for row in range(len(asked))])
    scorer.prefixes.remember(asked, distinct, inputs)
    rows = [0] * len(requests)
    for row, numbers in enumerate(alike.values()):
        for number in numbers:
            rows[number] = row
            share(asked[row], requests[number])
    legal, words = [call.letters for call in calls], [call.words for call in calls]
    return scorer.letter_log_probs(logits, legal, temperature, rows, words)
