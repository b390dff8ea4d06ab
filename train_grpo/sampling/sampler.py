"""The model under training as a `ChatModel`, so that evaluation's own policies prompt it and read its replies."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sate_agents.chat import Reply, Request
from sate_agents.config import Config
from sate_agents.models.local.model import end_tokens, reply_limit
from sate_agents.models.local.prefix_cache import Unit
from sate_gym.core.errors import SettingError
from sate_gym.runs.records import Usage
from train_grpo.data import CALLS
from train_grpo.forward.log_probs import Call, Scorer, length
from train_grpo.forward.plain_path import PlainScorer
from train_grpo.sampling.choosing import next_letters
from train_grpo.sampling.decoding import Draft, Engine, RollingBatch, WholeBatch, draw
from train_grpo.sampling.playing import QueuedModel


class Sampler(QueuedModel):
    """Records each reply in its episode, token by token. All chance comes from the requests' seeds.

    Attributes:
        temperature: 0 is greedy.
        engine: What writes free text. vLLM may take its place.
    """

    configured = True

    def __init__(self, model: Any, scorer: Scorer, config: Config) -> None:
        self.model, self.scorer, self.formatter = model, scorer, scorer.formatter
        self.temperature = 1.0
        self.queued = config.decoding != "choose"  # a letter takes one pass, so no episode waits for another
        self.max_tokens = reply_limit(config, self.formatter) if self.queued else 1
        self.ends = end_tokens(model, self.formatter)
        self.engine: Engine = (
            WholeBatch(model, scorer, self.ends)
            if isinstance(scorer, PlainScorer)
            else RollingBatch(model, scorer, self.ends)
        )
        self._formatted: dict[Hashable, list[Unit]] = {}

    def reply_many(self, requests: Sequence[Request]) -> list[Reply]:
        if self.queued:
            return super().reply_many(requests)
        prompts = [self._prompt(request) for request in requests]
        self._formatted.clear()
        return [self._recorded(*pair) for pair in zip(requests, self._choose(requests, prompts), strict=True)]

    def submit(self, request: Request) -> None:
        self.engine.submit(Draft(request, self._prompt(request), self.temperature, self.max_tokens))

    @torch.no_grad()
    def collect(self) -> list[tuple[Request, Reply]]:
        self._formatted.clear()
        return [(draft.request, self._recorded(draft.request, self._call(draft))) for draft in self.engine.collect()]

    def abandon(self) -> None:
        self._formatted.clear()
        self.engine.abandon()

    def was_cut_off(self, call: Call) -> bool:
        return not call.letters and call.tokens[-1] not in self.ends

    def _prompt(self, request: Request) -> list[Unit]:
        """A group repeats the same conversations, and each is formatted once."""
        key = tuple((m.role, *(p if isinstance(p, str) else p.digest for p in m.parts)) for m in request.messages)
        if key not in self._formatted:
            prompt = self._formatted[key] = self.scorer.prompt(request)
            context = getattr(self.model.config.get_text_config(), "max_position_embeddings", None)
            if context and length(prompt) > context:
                raise SettingError(
                    f"A conversation has {length(prompt):,} tokens, and the model's context is {context:,}. "
                    "Lower image_size, model_image_size, max_tokens or max_turns."
                )
        return self._formatted[key]

    def _recorded(self, request: Request, call: Call) -> Reply:
        request.memo.setdefault(CALLS, []).append(call)
        usage = Usage(length(call.prompt), len(call.tokens), 0, 1)
        if call.letters:
            return Reply(self.scorer.alphabet[call.tokens[0]], usage=usage)
        cut_off = self.was_cut_off(call)
        text = self.formatter.decode(call.tokens if cut_off else call.tokens[:-1]).strip()
        return Reply(text, status="cut_off" if cut_off else "ok", usage=usage)

    def _call(self, draft: Draft) -> Call:
        """vLLM can only make a picture's placeholder unlikely. Should it write one, the reply ends there instead."""
        for at, token in enumerate(draft.tokens):
            if token in self.scorer.banned:
                return Call(draft.prompt, [*draft.tokens[:at], self.ends[0]], "", [*draft.log_probs[:at], math.nan])
        return Call(draft.prompt, draft.tokens, "", draft.log_probs)

    @torch.no_grad()
    def _choose(self, requests: Sequence[Request], prompts: list[list[Unit]]) -> list[Call]:
        if not all(request.letters for request in requests):
            raise SettingError("This environment has no one-letter replies to choose among. Set decoding=generate.")
        calls = [self.scorer.choice(request, prompt=prompt) for request, prompt in zip(requests, prompts, strict=True)]
        if isinstance(self.scorer, PlainScorer):
            log_probs = self.scorer.choices(self.model, [[call] for call in calls], self.temperature or 1.0)
        else:
            log_probs = next_letters(self.model, self.scorer, requests, calls, self.temperature or 1.0)
        drawn, own = self._draw(log_probs, [np.random.default_rng(request.seed).random() for request in requests])
        rows = zip(calls, drawn.tolist(), own, strict=True)
        return [replace(call, tokens=[letter], log_probs=[log_prob]) for call, letter, log_prob in rows]

    def _draw(self, log_probs: torch.Tensor, chances: Any) -> tuple[torch.Tensor, list[float]]:
        return draw(log_probs, chances if self.temperature else None)
