"""What a model would write next, had its reply begun in each of several ways."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import DynamicCache

from sate_agents.chat import Request
from sate_agents.models.local import prefix_cache
from sate_agents.models.local.decoder import Decoder, Draft
from sate_agents.models.local.formatting import Formatter
from sate_agents.models.local.options import Tokens, WholeOptions
from sate_agents.models.local.prefix_cache import PrefixCache


@dataclass(frozen=True)
class LookAhead:
    """Scores a draft's options while its first token is being picked. The episode's KV cache stays as it is."""

    model: Any
    formatter: Formatter
    prefixes: PrefixCache | None

    def __call__(self, draft: Draft, options: WholeOptions, first: torch.Tensor) -> dict[str, torch.Tensor]:
        """`first` has the logits of the reply's first token."""
        if not (later := options.beginnings[1:]):
            return options.scores(first[None])
        logits = self._from_cache(self.prefixes, draft, later) if self.prefixes else self._by_writing(draft, options)
        return options.scores(torch.cat([first[None].float(), logits.float()]))

    def _from_cache(self, prefixes: PrefixCache, draft: Draft, beginnings: Sequence[Tokens]) -> torch.Tensor:
        """One pass over each beginning's last token, which sees the prompt and the rest of that beginning only."""
        model, borrower = self.model, Request(())
        prefix_cache.share(draft.request, borrower)
        cache = DynamicCache(config=model.config)
        for number, ((keys, values),) in enumerate(prefix_cache.taken([borrower])):
            cache.update(keys[None], values[None], number)
        prompt = torch.tensor(prefix_cache.tokens_of(draft.prompt))
        last = int(prefixes.positions(prompt, draft.prompt)[..., -1].max())
        hidden = torch.tensor([[own[: len(other)] != other for other in beginnings] for own in beginnings])
        mask = torch.zeros(len(beginnings), len(prompt) + len(beginnings), dtype=model.dtype)
        mask[:, len(prompt) :].masked_fill_(hidden, -torch.inf)
        inputs = {
            "input_ids": torch.tensor([[tokens[-1] for tokens in beginnings]]),
            "position_ids": torch.tensor([[last + len(tokens) for tokens in beginnings]]),
            "attention_mask": mask[None, None],
        }
        inputs = {name: values.to(model.device) for name, values in inputs.items()}
        logits: torch.Tensor = model(**inputs, cache=cache, use_cache=True).logits[0]
        return logits

    def _by_writing(self, draft: Draft, options: WholeOptions) -> torch.Tensor:
        """For any architecture: the decoder is made to write each of the longest beginnings."""
        steps = max(map(len, options.longest)) + 1
        forced = {Draft(draft.request, steps, draft.ends): tokens for tokens in options.longest}
        after: dict[Tokens, torch.Tensor] = {}

        def force(drafts: Sequence[Draft], logits: torch.Tensor) -> None:
            for one, row in zip(drafts, logits, strict=True):
                after[tuple(one.tokens)] = row
                one.tokens.append((*forced[one], draft.ends[0])[len(one.tokens)])

        decoder = Decoder(self.model, self.formatter, None, force)
        for one in forced:
            decoder.submit(one)
        decoder.collect()
        return torch.stack([after[tokens] for tokens in options.beginnings[1:]])
