"""Score options by all their tokens, for evaluation and for training alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class WholeOptions:
    """The legal replies of a turn, each as the token sequences that spell it.

    Whether to answer at all is decided by the first token, or long options would always lose to a one-letter move. The
    options then share that probability by those of their whole texts.

    Attributes:
        options: By letter.
        moves: The other legal letters.
    """

    options: Mapping[str, Sequence[Tokens]]
    moves: Mapping[str, Sequence[Tokens]]

    @cached_property
    def _continued(self) -> dict[Tokens, list[int]]:
        """For each beginning of a spelling, the tokens that go on from it."""
        following: dict[Tokens, dict[int, None]] = {}
        for tokens in (tokens for spellings in self.options.values() for tokens in spellings):
            for count, token in enumerate(tokens):
                following.setdefault(tokens[:count], {})[token] = None
        return {begun: list(tokens) for begun, tokens in following.items()}

    @property
    def beginnings(self) -> list[Tokens]:
        """Those after which the model's logits are needed. The first is empty, and each comes after its own."""
        return list(self._continued)

    @property
    def longest(self) -> list[Tokens]:
        """The `beginnings` that begin no other. Reading these gives the logits after all."""
        begun = {tokens[:-1] for tokens in self._continued if tokens}
        return [tokens for tokens in self._continued if tokens not in begun]

    def scores(self, logits: torch.Tensor) -> dict[str, torch.Tensor]:
        """Each letter's log-probability, but for a constant. `logits` has a row for each of `beginnings`."""
        after: dict[Tokens, torch.Tensor] = dict(zip(self._continued, logits.float().log_softmax(1), strict=True))

        def spelled(tokens: Tokens) -> torch.Tensor:
            total: torch.Tensor = torch.stack(
                [after[tokens[:count]][token] for count, token in enumerate(tokens)]
            ).sum()
            if tokens not in after:
                return total
            going_on = torch.tensor(self._continued[tokens], device=total.device)  # or "10" could never beat "1"
            return total + torch.logsumexp(after[tokens].index_fill(0, going_on, -1e9), 0)

        def any_of(spellings: Sequence[Tokens]) -> torch.Tensor:
            return torch.stack([spelled(tokens) for tokens in spellings]).logsumexp(0)

        shares = torch.stack([any_of(spellings) for spellings in self.options.values()]).log_softmax(0)
        answering = after[()][self._continued[()]].logsumexp(0)
        moves = {letter: any_of(spellings) for letter, spellings in self.moves.items()}
        return dict(zip(self.options, answering + shares, strict=True)) | moves
