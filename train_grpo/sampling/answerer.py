"""The answers of the model without its adapter. No step changes them, so each is worked out once."""

from collections.abc import Hashable, Sequence
from typing import Any

from cachetools import LRUCache

from sate_agents.chat import Reply, Request
from sate_agents.models.local.decoder import Decoder, Draft
from sate_agents.models.local.look_ahead import LookAhead
from sate_agents.models.local.picking import Picker
from sate_agents.models.local.weights import without_adapter
from train_grpo.forward.log_probs import Scorer

_KEPT = 200_000
_GREEDY = {"decoding": "choose", "temperature": 0.0}


class Answerer:
    """Replies to `frozen` requests as evaluation does."""

    def __init__(self, model: Any, scorer: Scorer) -> None:
        self._model, self._scorer = model, scorer
        self._known: LRUCache[Hashable, Reply] = LRUCache(_KEPT)

    def reply_many(self, requests: Sequence[Request]) -> list[Reply]:
        keys = [(conversation_key(request), *request.options.values()) for request in requests]
        replies = {key: self._known[key] for key in keys if key in self._known}
        new = {key: Draft(request, 1, ()) for key, request in zip(keys, requests, strict=True) if key not in replies}
        if new:
            model, formatter, prefixes = self._model, self._scorer.formatter, self._scorer.prefixes
            picker = Picker([*new.values()], _GREEDY, formatter, False, LookAhead(model, formatter, prefixes))
            decoder = Decoder(model, formatter, prefixes, picker)
            for draft in new.values():
                decoder.submit(draft)
            with without_adapter(model):
                decoder.collect()
            for key, draft in new.items():
                odds = picker.probabilities[draft]
                self._known[key] = replies[key] = Reply(max(odds, key=odds.__getitem__), probabilities=odds)
        return [replies[key] for key in keys]


def conversation_key(request: Request) -> Hashable:
    """Equal for the same words and pictures."""
    return tuple((m.role, *(p if isinstance(p, str) else p.digest for p in m.parts)) for m in request.messages)
