"""Pick each next token of a local model as the settings ask."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers

from sate_agents.chat import Request
from sate_agents.models.local.formatting import Formatter


class Picker(transformers.LogitsProcessor):
    """Shapes the scores so that greedy decoding does what the settings ask, for each row as if it were alone.

    The library's own penalty counts padding as text, and its sampling draws on one random stream for the whole batch.
    """

    def __init__(
        self, mask: torch.Tensor, requests: Sequence[Request], settings: Any, letters: Formatter | None
    ) -> None:
        self.probabilities: list[dict[str, float] | None] = [None] * len(requests)
        self.favourites: list[int] = []
        """When letters are chosen, the token that each row would rather have written."""
        self._mask, self._requests, self._letters = mask.bool(), requests, letters
        self._temperature, self._penalty = settings["temperature"], settings.get("repetition_penalty", 1.0)
        self._random = [torch.Generator().manual_seed(request.seed) for request in requests]

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        scores = scores.clone()
        for row, row_scores in enumerate(scores):
            if self._letters is not None:
                self._keep_letters(row, row_scores, self._letters)
            elif self._penalty != 1:
                width = self._mask.shape[1]
                prompt = input_ids[row, :width][self._mask[row]] if input_ids.shape[1] >= width else input_ids[row]
                seen = torch.cat([prompt, input_ids[row, width:]])
                seen = seen[seen < len(row_scores)]
                before = row_scores[seen]
                row_scores[seen] = torch.where(before < 0, before * self._penalty, before / self._penalty)
            if self._temperature:  # the largest of scores plus Gumbel noise is a sample of their softmax
                noise = torch.empty(len(row_scores)).exponential_(generator=self._random[row]).clamp_min(1e-30).log()
                row_scores.div_(self._temperature).sub_(noise.to(row_scores.device))
        return scores

    def _keep_letters(self, row: int, scores: torch.Tensor, formatter: Formatter) -> None:
        """Leave one token for each legal letter, with the probability of all its spellings."""
        request = self._requests[row]
        tokens = {letter: formatter.letter_tokens(letter) for letter in request.letters}
        words = formatter.option_tokens(request)
        self.favourites.append(int(scores.argmax()))
        totals = torch.stack([scores[list(words.get(letter, own))].logsumexp(0) for letter, own in tokens.items()])
        self.probabilities[row] = dict(zip(tokens, totals.softmax(0).tolist(), strict=True))
        scores.fill_(-torch.inf)
        scores[[spellings[0] for spellings in tokens.values()]] = totals
