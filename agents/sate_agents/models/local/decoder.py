"""Write replies token by token, for evaluation and for training alike. A chosen letter is a reply of one token."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers

from sate_agents.chat import Request
from sate_agents.models.local import prefix_cache
from sate_agents.models.local.batch import Batch
from sate_agents.models.local.formatting import Formatter
from sate_agents.models.local.prefix_cache import Past, PrefixCache, Unit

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
    odds: list[float] = field(default_factory=list)
    """Of every letter that might have been chosen, where the caller keeps them."""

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
        self._batch: Batch | None = None
        self._writing: list[Draft] = []
        """One for each row of the batch."""
        self._waited = 0

    @torch.no_grad()
    def collect(self) -> list[Draft]:
        if self._prefixes is None:
            return self._generate()
        while True:
            if self._batch is not None and 4 * len(self.waiting) < len(self._writing) and self._waited < _LONGEST_WAIT:
                finished = self._step(self._batch)
            else:
                finished = self._admit(self._prefixes)
            for draft in () if self._prefixes.keeps_past else finished:
                prefix_cache.forget(draft.request)
            if finished:
                return finished

    def abandon(self) -> None:
        super().abandon()
        self._batch, self._writing, self._waited = None, [], 0

    def _admit(self, prefixes: PrefixCache) -> list[Draft]:
        """Read the waiting prompts, and pick each one's first token. Prompts that are alike are read once."""
        drafts, self.waiting, self._waited = self.waiting, [], 0
        for draft in drafts:
            draft.prompt = draft.prompt or prefixes.units(draft.request)
        numbers: dict[tuple[Unit, ...], int] = {}
        rows = [numbers.setdefault(tuple(draft.prompt), len(numbers)) for draft in drafts]
        requests, prompts = [drafts[rows.index(row)].request for row in numbers.values()], list(map(list, numbers))
        for draft, row in zip(drafts, rows, strict=True):
            if draft.request is not requests[row]:
                prefix_cache.forget(draft.request)

        inputs = prefixes.inputs(requests, prompts)
        mask, start = inputs["attention_mask"], inputs["cache"].get_seq_length()
        new = {name: inputs[name][..., start:] for name in ("input_ids", "position_ids")}
        logits = logits_at(self._model, inputs | new, [(row, -1) for row in numbers.values()])
        prefixes.remember(requests, prompts, inputs)
        cached = mask[:, :start].sum(dim=1).tolist()
        for draft, row in zip(drafts, rows, strict=True):
            draft.cached_tokens = cached[row]
            prefix_cache.share(requests[row], draft.request)
        self._pick(drafts, logits[rows])

        if joining := {draft: row for draft, row in zip(drafts, rows, strict=True) if not draft.finished}:
            last = inputs["position_ids"][..., -1].reshape(-1, len(prompts)).amax(0).tolist()
            self._batch = Batch(self._model) if self._batch is None else self._batch
            self._batch.join(
                prefix_cache.taken([draft.request for draft in joining]),
                [prefix_cache.length(draft.prompt) for draft in joining],
                [last[row] + 1 for row in joining.values()],
            )
            self._writing += joining
        return [draft for draft in drafts if draft.finished]

    def _step(self, batch: Batch) -> list[Draft]:
        """Add a token to every reply in the batch. One that is finished takes its KV cache back to its episode."""
        self._waited += bool(self.waiting)
        writing = self._writing
        self._pick(writing, batch.step([draft.tokens[-1] for draft in writing]))
        finished = {row: draft for row, draft in enumerate(writing) if draft.finished}
        if finished:
            caches, staying = batch.leave(list(finished))
            for draft, layers in zip(finished.values(), caches, strict=True):
                prefix_cache.keep(draft.request, Past([*draft.prompt, *draft.tokens[:-1]], layers))
            self._batch, self._writing = batch if staying else None, [writing[row] for row in staying]
        return list(finished.values())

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
