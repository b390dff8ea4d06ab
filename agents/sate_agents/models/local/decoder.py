"""Write replies token by token, for evaluation and for training alike. A chosen letter is a reply of one token."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers
from torch.nn.functional import pad

from sate_agents.chat import Request
from sate_agents.models.local.formatting import Formatter
from sate_agents.models.local.prefix_cache import PrefixCache, Unit, share

_LONGEST_WAIT = 8
"""Tokens that the others may write while a new prompt waits for company. Reading prompts together takes one pass."""


@dataclass(eq=False)
class Draft:
    """A reply that is being written. It ends with one of the tokens `ends`, or at its limit."""

    request: Request
    max_tokens: int
    ends: Sequence[int]
    prompt: list[Unit] = field(default_factory=list)
    """The decoder fills it in, unless it is given."""
    cached_tokens: int = 0
    """How many of the prompt's tokens came from a KV cache."""
    tokens: list[int] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)
    """Of `tokens`, where the caller keeps them."""

    @property
    def ended(self) -> bool:
        return bool(self.tokens) and self.tokens[-1] in self.ends

    @property
    def finished(self) -> bool:
        return self.ended or len(self.tokens) >= self.max_tokens


Pick = Callable[[Sequence[Draft], torch.Tensor], None]
"""Adds a token to each draft, given a row of logits for each."""


class Engine(ABC):
    """Takes drafts at any time, and hands each back once it is finished."""

    def __init__(self) -> None:
        self.waiting: list[Draft] = []

    def submit(self, draft: Draft) -> None:
        self.waiting.append(draft)

    @abstractmethod
    def collect(self) -> list[Draft]:
        """Work until at least one reply is finished."""

    def abandon(self) -> None:
        """Drop whatever is under way."""
        self.waiting = []


class Decoder(Engine):
    """A transformers model in this process.

    With `prefixes`, each prompt carries on from the KV cache of its episode's last turn, a finished reply leaves the
    batch at once, and new prompts join it while others are written. Without, the model's own `generate` reads each
    whole conversation, which works for any architecture.
    """

    def __init__(self, model: Any, formatter: Formatter, prefixes: PrefixCache | None, pick: Pick) -> None:
        super().__init__()
        self._model, self._formatter, self._prefixes, self._pick = model, formatter, prefixes, pick
        self._batch: _Batch | None = None
        self._waited = 0

    @torch.no_grad()
    def collect(self) -> list[Draft]:
        if self._prefixes is None:
            return self._generate()
        while True:
            batch = self._batch
            if batch and 4 * len(self.waiting) < len(batch.drafts) and self._waited < _LONGEST_WAIT:
                finished = self._step(batch)
            else:
                finished = self._admit(self._prefixes)
            if finished:
                return finished

    def abandon(self) -> None:
        super().abandon()
        self._batch, self._waited = None, 0

    def _admit(self, prefixes: PrefixCache) -> list[Draft]:
        """Read the waiting prompts, and pick each one's first token. Prompts that are alike are read once."""
        drafts, self.waiting, self._waited = self.waiting, [], 0
        for draft in drafts:
            draft.prompt = draft.prompt or prefixes.units(draft.request)
        numbers: dict[tuple[Unit, ...], int] = {}
        rows = [numbers.setdefault(tuple(draft.prompt), len(numbers)) for draft in drafts]
        requests, prompts = [drafts[rows.index(row)].request for row in numbers.values()], list(map(list, numbers))

        inputs = prefixes.inputs(requests, prompts)
        cache, mask, start = inputs["cache"], inputs["attention_mask"], inputs["cache"].get_seq_length()
        new = {name: inputs[name][..., start:] for name in ("input_ids", "position_ids")}
        logits = logits_at(self._model, inputs | new, [(row, -1) for row in numbers.values()])
        prefixes.remember(requests, prompts, inputs)
        cached = mask[:, :start].sum(dim=1).tolist()
        for draft, row in zip(drafts, rows, strict=True):
            draft.cached_tokens = cached[row]
            share(requests[row], draft.request)
        self._pick(drafts, logits[rows])

        joining = _Batch(drafts, cache, mask, inputs["position_ids"][..., -1:])
        if joining.keep_unfinished(rows):
            self._batch = self._batch.join(joining) if self._batch else joining
        return [draft for draft in drafts if draft.finished]

    def _step(self, batch: "_Batch") -> list[Draft]:
        """Add a token to every reply in the batch."""
        self._waited += bool(self.waiting)
        batch.mask, batch.positions = pad(batch.mask, (0, 1), value=1), batch.positions + 1
        tokens = torch.tensor([draft.tokens[-1:] for draft in batch.drafts], device=batch.mask.device)
        output = self._model(
            input_ids=tokens, attention_mask=batch.mask, position_ids=batch.positions, cache=batch.cache, use_cache=True
        )
        self._pick(batch.drafts, output.logits[:, -1])
        finished = [draft for draft in batch.drafts if draft.finished]
        if finished and not batch.keep_unfinished(range(len(batch.drafts))):
            self._batch = None
        return finished

    def _generate(self) -> list[Draft]:
        """Write all the waiting replies in one call. `generate` is left no choice but the tokens that are picked."""
        model, drafts, self.waiting = self._model, self.waiting, []
        inputs = self._formatter.batch([draft.request.messages for draft in drafts]).to(model.device, model.dtype)
        for draft, tokens, mask in zip(drafts, inputs["input_ids"], inputs["attention_mask"], strict=True):
            draft.prompt = draft.prompt or tokens[mask.bool()].tolist()

        def force_picks(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            if rows := [row for row, draft in enumerate(drafts) if not draft.finished]:
                self._pick([drafts[row] for row in rows], logits[rows])
            picked = torch.tensor([draft.tokens[-1:] for draft in drafts], device=logits.device)
            return torch.full_like(logits, -torch.inf).scatter_(1, picked, 0.0)

        # A checkpoint's own defaults, such as a repetition penalty, would change replies without any record of it.
        own_defaults = model.generation_config
        model.generation_config = transformers.GenerationConfig(
            do_sample=False,
            bos_token_id=own_defaults.bos_token_id,
            decoder_start_token_id=own_defaults.decoder_start_token_id,
            eos_token_id=list(drafts[0].ends),
            pad_token_id=self._formatter.tokenizer.pad_token_id,
        )
        try:
            model.generate(
                **inputs,
                use_cache=True,
                synced_gpus=False,
                max_new_tokens=drafts[0].max_tokens,
                logits_processor=transformers.LogitsProcessorList([force_picks]),
            )
        finally:
            model.generation_config = own_defaults
        return drafts


@dataclass
class _Batch:
    """The replies that are being written, as rows of one KV cache that is padded on the left."""

    drafts: list[Draft]
    cache: Any
    mask: torch.Tensor
    positions: torch.Tensor
    """Of each row's last token in the cache."""

    def keep_unfinished(self, rows: Sequence[int]) -> bool:
        """Leave one row for each unfinished draft, and say if there is any. `rows` has each draft's present row."""
        kept = [row for row, draft in zip(rows, self.drafts, strict=True) if not draft.finished]
        self.drafts = [draft for draft in self.drafts if not draft.finished]
        if kept:
            start = int(self.mask[kept].any(0).int().argmax())
            self.mask, self.positions = self.mask[kept, start:], self.positions[..., kept, :]
            for layer in self.cache.layers:
                layer.keys, layer.values = layer.keys[kept, :, start:], layer.values[kept, :, start:]
        return bool(kept)

    def join(self, other: "_Batch") -> "_Batch":
        """Take over the other's rows. Its cache is freed layer by layer."""
        for own, its in zip(self.cache.layers, other.cache.layers, strict=True):
            own.keys, own.values = _stacked(own.keys, its.keys, 2), _stacked(own.values, its.values, 2)
            its.keys = its.values = None
        mask, positions = _stacked(self.mask, other.mask, 1), torch.cat([self.positions, other.positions], -2)
        return _Batch(self.drafts + other.drafts, self.cache, mask, positions)


def _stacked(first: torch.Tensor, second: torch.Tensor, axis: int) -> torch.Tensor:
    """The rows of both, with the shorter padded on the left of `axis`."""
    width, later = max(first.shape[axis], second.shape[axis]), (0, 0) * (first.ndim - 1 - axis)
    return torch.cat([pad(part, (*later, width - part.shape[axis], 0)) for part in (first, second)])


def logits_at(model: Any, inputs: dict[str, Any], places: Sequence[tuple[int, int]]) -> torch.Tensor:
    """Run the model, with its output layer applied only at these places: each a row, and a position in it."""
    rows, columns = (list(values) for values in zip(*places, strict=True))
    head = getattr(model, "module", model).get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, arguments: arguments[0][rows, columns][None]):
        logits: torch.Tensor = model(**inputs, use_cache="cache" in inputs).logits[0]
    return logits


def end_tokens(model: Any, formatter: Formatter) -> list[int]:
    """The tokens that end a reply. Checkpoints name them in the tokenizer, the generation settings, or both."""
    ends = model.generation_config.eos_token_id
    return sorted({formatter.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None})
