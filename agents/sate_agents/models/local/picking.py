"""From logits to the next token, for a whole batch at once, and for each reply as if it were alone.

The library's own penalty counts padding as text, and its sampling draws on one random stream for the whole batch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from sate_agents.models.local.decoder import Draft
from sate_agents.models.local.formatting import Formatter
from sate_agents.models.local.look_ahead import LookAhead
from sate_agents.models.local.prefix_cache import tokens_of


def draw(log_probs: torch.Tensor, drafts: Sequence[Draft]) -> torch.Tensor:
    """A sample from each row. It takes one uniform number from its draft's own stream, and never waits for a GPU."""
    if log_probs.device.type == "mps":  # it has no float64, and float32 cannot add up a vocabulary's rare tokens
        return draw(log_probs.cpu(), drafts).to(log_probs.device)
    cumulative = log_probs.to(torch.float64, copy=True).exp_().cumsum_(1)
    chances = _sent([[_chance(draft)] for draft in drafts], torch.float64, log_probs.device)
    return torch.searchsorted(cumulative, chances * cumulative[:, -1:], right=True)[:, 0].clamp(
        max=log_probs.shape[1] - 1
    )


def _chance(draft: Draft) -> float:
    stream = np.random.PCG64(draft.request.seed).advance(len(draft.tokens))
    return np.random.Generator(stream).random()


def _sent(values: Any, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """A tensor that is made on a GPU from a list would first wait for all the work that is queued there."""
    return torch.tensor(values, dtype=dtype).to(device, non_blocking=device.type == "cuda")


class Picker:
    """Picks tokens as an evaluation's settings ask. It waits for the device once a call.

    Attributes:
        probabilities: When letters are chosen, those of each draft's legal ones.
        favourites: When letters are chosen, the tokens that the model would rather have written.
    """

    def __init__(
        self, drafts: Sequence[Draft], settings: Any, formatter: Formatter, encoder_decoder: bool, look_ahead: LookAhead
    ) -> None:
        self.probabilities: dict[Draft, dict[str, float]] = {}
        self.favourites: set[int] = set()
        self._formatter, self._encoder_decoder, self._look_ahead = formatter, encoder_decoder, look_ahead
        self._choosing, self._temperature = settings["decoding"] == "choose", settings["temperature"]
        self._penalty = settings.get("repetition_penalty", 1.0)
        self._rows = {draft: row for row, draft in enumerate(drafts)}
        self._seen: torch.Tensor | None = None
        """Draft × vocabulary: whether the decoder has read or written the token."""

    def __call__(self, drafts: Sequence[Draft], logits: torch.Tensor) -> None:
        scores = logits.float()
        if self._choosing:
            tokens = self._letters(drafts, scores)
        else:
            tokens = self._picked(drafts, scores if self._penalty == 1 else self._penalised(drafts, scores))
        for draft, token in zip(drafts, tokens, strict=True):
            draft.tokens.append(token)

    def _picked(self, drafts: Sequence[Draft], scores: torch.Tensor) -> list[int]:
        if not self._temperature:
            return scores.argmax(1).tolist()
        return draw((scores / self._temperature).log_softmax(1), drafts).tolist()

    def _letters(self, drafts: Sequence[Draft], scores: torch.Tensor) -> list[int]:
        """The token of one legal letter for each draft. A letter has the probability of all its spellings."""
        legal = [draft.request.letters for draft in drafts]
        own = {letter: self._formatter.letter_tokens(letter) for letter in set("".join(legal))}
        words = [self._formatter.option_tokens(draft.request) for draft in drafts]
        most = max(len(tokens) for spellings in (own, *words) for tokens in spellings.values())
        table = np.full((len(drafts), max(map(len, legal)), most), -1)
        for row, letters in enumerate(legal):
            for place, letter in enumerate(letters):
                tokens = words[row].get(letter, own[letter])
                table[row, place, : len(tokens)] = tokens
        wanted = _sent(table.clip(0), torch.int64, scores.device).flatten(1)
        found = torch.cat([scores.gather(1, wanted), scores.argmax(1, keepdim=True)], 1).cpu()
        totals = found[:, :-1].reshape(table.shape).masked_fill(torch.from_numpy(table < 0), -torch.inf).logsumexp(2)
        for row, draft in enumerate(drafts):
            if options := self._formatter.whole_options(draft.request):
                whole = self._look_ahead(draft, options, scores[row])
                totals[row, : len(legal[row])] = torch.stack([whole[letter] for letter in legal[row]]).cpu()
            for letter, log_odds in draft.request.leaning.items():
                totals[row, legal[row].index(letter)] += log_odds
        self.favourites.update(found[:, -1].int().tolist())
        for draft, letters, shares in zip(drafts, legal, totals.softmax(1).tolist(), strict=True):
            self.probabilities[draft] = dict(zip(letters, shares, strict=False))
        return [own[letters[place]][0] for letters, place in zip(legal, self._picked(drafts, totals), strict=True)]

    def _penalised(self, drafts: Sequence[Draft], scores: torch.Tensor) -> torch.Tensor:
        """With lower scores for the tokens that the decoder has read or written."""
        width, device, rows = scores.shape[1], scores.device, [self._rows[draft] for draft in drafts]
        if self._seen is None:
            self._seen = torch.zeros(len(self._rows), width, dtype=torch.bool, device=device)
        new = [draft.tokens[-1:] or ([] if self._encoder_decoder else tokens_of(draft.prompt)) for draft in drafts]
        places = [row * width + token for row, own in zip(rows, new, strict=True) for token in own if token < width]
        self._seen.view(-1).index_fill_(0, _sent(places, torch.int64, device), True)
        lowered = torch.where(scores < 0, scores * self._penalty, scores / self._penalty)
        return torch.where(self._seen[_sent(rows, torch.int64, device)], lowered, scores)
