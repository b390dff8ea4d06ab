"""Lay conversations out as trees, so that a beginning which several of them share is run only once.

The episodes of a group start alike and part where their replies differ. A row of the batch holds one conversation,
then the rest of the next from where it branches off, and so on. Each token keeps the position that it has in its own
conversation, and the attention mask lets it see that conversation only, so the results are those of separate rows.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from sate_agents.models.local.prefix_cache import PrefixCache, Unit, feature_inputs, length, tokens_of

_WIDER = 1.05
"""The ratio between the row widths that are tried."""


class Branch(NamedTuple):
    """A sequence in a row."""

    sequence: int
    shared: int
    """How many of its first units it takes from the branch before it."""


class Path(NamedTuple):
    """Where a sequence's tokens lie."""

    row: int
    places: list[int]
    own: slice
    """The last of them, which it does not take from the sequence before it."""


def longest_sequences(contexts: Sequence[tuple[Unit, ...]]) -> tuple[list[list[Unit]], list[int]]:
    """The contexts that begin no other, and for every context the number of one of those that it begins.

    An episode is one sequence for as long as each prompt carries on from the reply before. Where it does not, as when a
    template drops earlier reasoning, a new sequence begins, so no reply is ever scored in a context it did not have.
    """
    sequences: list[list[Unit]] = []
    homes: dict[tuple[Unit, ...], int] = {}
    sizes = {len(context) for context in contexts}
    for context in sorted(dict.fromkeys(contexts), key=len, reverse=True):
        if context not in homes:
            for size in sizes:
                homes.setdefault(context[:size], len(sequences))
            sequences.append(list(context))
    return sequences, [homes[context] for context in contexts]


def plan_rows(sequences: Sequence[Sequence[Unit]], hidden_size: int) -> list[list[Branch]]:
    """The cheapest rows. Wide ones share more and need less padding, but attention grows with the width squared."""
    names: dict[Unit, int] = {}
    spelled = [[names.setdefault(unit, len(names)) for unit in sequence] for sequence in sequences]
    order = sorted(range(len(sequences)), key=spelled.__getitem__)  # neighbours now share the most
    branches = [
        Branch(own, _common(spelled[before], spelled[own]) if at else 0)
        for at, (before, own) in enumerate(zip([0, *order], order, strict=False))
    ]
    whole = [length(sequences[own]) for own in order]
    rest = [length(sequences[own][shared:]) for own, shared in branches]

    def cost(rows: int, width: int) -> float:
        attended = width if rows < len(sequences) else width / 2  # without a mask, later tokens are skipped
        return rows * width * (1 + attended / (2 * hidden_size))

    best = [[Branch(own, 0)] for own in range(len(sequences))]
    least, limit = cost(len(best), max(whole)), float(max(whole))
    while limit < sum(rest) * _WIDER:
        rows: list[list[Branch]] = []
        widths: list[int] = []
        for branch, alone, added in zip(branches, whole, rest, strict=True):
            if rows and widths[-1] + added <= limit:
                rows[-1].append(branch)
                widths[-1] += added
            else:
                rows.append([Branch(branch.sequence, 0)])
                widths.append(alone)
        if cost(len(rows), max(widths)) < least:
            best, least = rows, cost(len(rows), max(widths))
        limit *= _WIDER
    return best


def tree_inputs(
    sequences: Sequence[list[Unit]], rows: Sequence[Sequence[Branch]], prefixes: PrefixCache, model: Any, pad: int
) -> tuple[dict[str, Any], dict[int, Path]]:
    """The model's inputs for these rows, padded on the right, and each sequence's path through them."""
    width = max(sum(length(sequences[own][shared:]) for own, shared in row) for row in rows)
    ids = torch.full((len(rows), width), pad)
    positions = torch.empty(0)
    paths: dict[int, Path] = {}
    for number, row in enumerate(rows):
        start, places = 0, list[int]()
        for own, shared in row:
            tokens, kept = torch.tensor(tokens_of(sequences[own])), length(sequences[own][:shared])
            end = start + len(tokens) - kept
            own_positions = prefixes.positions(tokens, sequences[own])
            if not paths:
                positions = torch.arange(width).repeat(*own_positions.shape[:-1], len(rows), 1)
            ids[number, start:end], positions[..., number, start:end] = tokens[kept:], own_positions[..., kept:]
            places = [*places[:kept], *range(start, end)]
            paths[own], start = Path(number, places, slice(start, end)), end
    inputs = {"input_ids": ids.to(model.device), "position_ids": positions.to(model.device)}
    # Unshared rows need no mask, and so get the fastest kernels. A GPU has those in 16 bits only.
    if len(rows) < len(sequences) or (model.device.type == "cuda" and not torch.is_autocast_enabled("cuda")):
        inputs["attention_mask"] = _mask(list(paths.values()), len(rows), width, model)
    units = [unit for row in rows for own, shared in row for unit in sequences[own][shared:]]
    return inputs | feature_inputs(units), paths


def _mask(paths: Sequence[Path], rows: int, width: int, model: Any) -> torch.Tensor:
    """Each token sees itself, and what comes before it on its path. The mask is made on the model's device."""
    visible = torch.eye(width, dtype=torch.bool, device=model.device).repeat(rows, 1, 1)
    for row, places, own in paths:
        on_path = torch.zeros(width, dtype=torch.bool).index_fill_(0, torch.tensor(places), True)
        visible[row, own] = on_path.to(model.device)
    hidden = ~visible.tril_()[:, None]
    return torch.zeros_like(hidden, dtype=model.dtype).masked_fill_(hidden, torch.finfo(model.dtype).min)


def _common(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(first), len(second)))
