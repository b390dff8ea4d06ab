"""Write replies with the model under training, in this process."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.functional import pad

from sate_agents.chat import Request
from sate_agents.models.local.prefix_cache import Unit, share
from sate_gym.core.errors import SateGymError
from train_grpo.forward.log_probs import Scorer, logits_at
from train_grpo.forward.plain_path import PlainScorer

_LONGEST_WAIT = 8
"""Tokens that the others may write while a new prompt waits for company. Reading prompts together takes one pass."""


@dataclass(eq=False)
class Draft:
    """A reply that is being written."""

    request: Request
    prompt: list[Unit]
    temperature: float
    """0 is greedy."""
    max_tokens: int
    tokens: list[int] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)

    @cached_property
    def chances(self) -> list[float]:
        """A uniform number for each token, so that a reply does not depend on the rest of its batch."""
        return list(np.random.default_rng(self.request.seed).random(self.max_tokens).tolist())


class Engine(ABC):
    """A way to write replies. Each ends with one of `ends`, or at its limit."""

    def __init__(self, scorer: Scorer, ends: Sequence[int]) -> None:
        self.scorer, self.ends = scorer, list(ends)
        self.waiting: list[Draft] = []

    def submit(self, draft: Draft) -> None:
        self.waiting.append(draft)

    @abstractmethod
    def collect(self) -> list[Draft]:
        """Work until at least one reply is finished."""

    def abandon(self) -> None:
        self.waiting = []

    def finished(self, draft: Draft) -> bool:
        return len(draft.tokens) >= draft.max_tokens or (bool(draft.tokens) and draft.tokens[-1] in self.ends)

    def extend(self, drafts: Sequence[Draft], logits: torch.Tensor) -> torch.Tensor:
        """Draw the next token of each reply that is not finished."""
        temperature, going = drafts[0].temperature, [not self.finished(draft) for draft in drafts]
        chances = [draft.chances[len(draft.tokens)] if on else 0.0 for draft, on in zip(drafts, going, strict=True)]
        drawn, own = draw(self.scorer.token_log_probs(logits, temperature or 1.0), chances if temperature else None)
        for draft, on, token, log_prob in zip(drafts, going, drawn.tolist(), own, strict=True):
            if on:
                draft.tokens.append(token)
                draft.log_probs.append(log_prob)
        return drawn


def draw(log_probs: torch.Tensor, chances: Any) -> tuple[torch.Tensor, list[float]]:
    """An entry of each row and its log-probability: the one that its chance falls on, or without any the likeliest."""
    if chances is None:
        drawn = log_probs.argmax(1)
    else:
        cumulative = log_probs.double().exp_().cumsum_(1)
        marks = torch.as_tensor(chances, dtype=torch.float64, device=log_probs.device)[:, None] * cumulative[:, -1:]
        drawn = torch.searchsorted(cumulative, marks, right=True)[:, 0].clamp(max=log_probs.shape[1] - 1)
    own = log_probs.gather(1, drawn[:, None])[:, 0].tolist()
    if not all(map(math.isfinite, own)):
        raise SateGymError(
            "Training has stopped, because the model's probabilities are NaN. The checkpoints on disk are unharmed. "
            "Lower learning_rate, or set bf16=false."
        )
    return drawn, own


class RollingBatch(Engine):
    """For the fast path. A finished reply leaves the batch at once, and new prompts join it while others are written.

    Rows are padded on the left, and each carries on from the KV cache of its episode's last turn.
    """

    _cache: Any
    _mask: torch.Tensor
    _positions: torch.Tensor

    def __init__(self, model: Any, scorer: Scorer, ends: Sequence[int]) -> None:
        super().__init__(scorer, ends)
        self._model = model
        self.abandon()

    def collect(self) -> list[Draft]:
        while not (done := [draft for draft in self._rows if self.finished(draft)]):
            if self.waiting and (4 * len(self.waiting) >= len(self._rows) or self._waited >= _LONGEST_WAIT):
                self._admit()
            else:
                self._step()
        self._keep([row for row, draft in enumerate(self._rows) if draft not in done])
        return done

    def abandon(self) -> None:
        super().abandon()
        self._rows: list[Draft] = []
        self._cache, self._waited = None, 0

    def _admit(self) -> None:
        """Read the waiting prompts. Those that are alike, as a group's first are, are read once."""
        drafts, self.waiting, self._waited = self.waiting, [], 0
        numbers: dict[tuple[Unit, ...], int] = {}
        rows = [numbers.setdefault(tuple(draft.prompt), len(numbers)) for draft in drafts]
        firsts = [drafts[rows.index(number)] for number in range(len(numbers))]
        requests, prompts = [draft.request for draft in firsts], [draft.prompt for draft in firsts]
        inputs = self.scorer.prefixes.inputs(requests, prompts)
        cache, cached = inputs["cache"], inputs["cache"].get_seq_length()
        new = {name: inputs[name][..., cached:] for name in ("input_ids", "position_ids")}
        logits = logits_at(self._model, inputs | new, [(row, -1) for row in range(len(firsts))])
        self.scorer.prefixes.remember(requests, prompts, inputs)
        for draft, row in zip(drafts, rows, strict=True):
            share(requests[row], draft.request)
        self.extend(drafts, logits[rows])

        mask, positions = inputs["attention_mask"][rows], inputs["position_ids"][..., rows, -1:]
        for number, layer in enumerate(cache.layers):
            layer.keys, layer.values = layer.keys[rows], layer.values[rows]
            if self._rows:
                old = self._cache.layers[number]
                layer.keys, layer.values = _stacked(old.keys, layer.keys, 2), _stacked(old.values, layer.values, 2)
                old.keys = old.values = None
        if self._rows:
            mask, positions = _stacked(self._mask, mask, 1), torch.cat([self._positions, positions], -2)
        self._cache, self._mask, self._positions, self._rows = cache, mask, positions, self._rows + drafts

    def _step(self) -> None:
        self._waited += bool(self.waiting)
        self._mask, self._positions = pad(self._mask, (0, 1), value=1), self._positions + 1
        tokens = torch.tensor([draft.tokens[-1:] for draft in self._rows], device=self._mask.device)
        output = self._model(
            input_ids=tokens, attention_mask=self._mask, position_ids=self._positions, cache=self._cache, use_cache=True
        )
        self.extend(self._rows, output.logits[:, -1])

    def _keep(self, rows: list[int]) -> None:
        self._rows = [self._rows[row] for row in rows]
        if not rows:
            self._cache = None
            return
        kept = torch.tensor(rows, device=self._mask.device)
        mask = self._mask[kept]
        start = int(mask.any(0).int().argmax())
        self._mask, self._positions = mask[:, start:], self._positions[..., kept, :]
        for layer in self._cache.layers:
            layer.keys, layer.values = layer.keys[kept, :, start:], layer.values[kept, :, start:]


def _stacked(first: torch.Tensor, second: torch.Tensor, axis: int) -> torch.Tensor:
    """The rows of both, with the shorter padded on the left of `axis`."""
    width, later = max(first.shape[axis], second.shape[axis]), (0, 0) * (first.ndim - 1 - axis)
    return torch.cat([pad(part, (*later, width - part.shape[axis], 0)) for part in (first, second)])


class WholeBatch(Engine):
    """For the plain path: the model's own `generate`, on all the prompts that are waiting."""

    def __init__(self, model: Any, scorer: PlainScorer, ends: Sequence[int]) -> None:
        super().__init__(scorer, ends)
        self._model, self._inputs = model, scorer.inputs

    def collect(self) -> list[Draft]:
        drafts, self.waiting = self.waiting, []

        def decide(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            return torch.full_like(scores, -torch.inf).scatter_(1, self.extend(drafts, scores)[:, None], 0.0)

        # A checkpoint's own defaults, such as a repetition penalty, would make rollouts differ from the training pass.
        own_defaults = self._model.generation_config
        self._model.generation_config = transformers.GenerationConfig(
            do_sample=False, eos_token_id=self.ends, pad_token_id=self.scorer.formatter.tokenizer.pad_token_id
        )
        try:
            self._model.generate(
                **self._inputs([draft.prompt for draft in drafts]),
                use_cache=True,
                synced_gpus=False,
                max_new_tokens=drafts[0].max_tokens,
                logits_processor=transformers.LogitsProcessorList([decide]),
            )
        finally:
            self._model.generation_config = own_defaults
        return drafts
