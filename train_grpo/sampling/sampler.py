"""The model under training as a `ChatModel`, so that evaluation's own policies prompt it and read its replies."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import torch

from sate_agents.chat import ChatModel, Reply, Request
from sate_agents.config import Config
from sate_agents.models.local.decoder import Decoder, Draft, Engine, end_tokens
from sate_agents.models.local.look_ahead import LookAhead
from sate_agents.models.local.model import context_size, reply_limit
from sate_agents.models.local.picking import draw
from sate_agents.models.local.prefix_cache import Unit, length
from sate_agents.policy import CALLS
from sate_gym.core.errors import SateGymError, SettingError
from sate_gym.runs.records import Usage
from train_grpo.forward.log_probs import Call, Scorer
from train_grpo.sampling.answerer import Answerer, conversation_key
from train_grpo.sampling.scheduler import wait_for_reply


class Sampler(ChatModel):
    """Draws from the very distributions that `scorer` trains on, and records each reply in its episode, token by token.

    All chance comes from the requests' seeds.

    Attributes:
        temperature: 0 is greedy.
        engine: What writes the replies. vLLM may take its place.
    """

    batched = True
    configured = True

    def __init__(self, model: Any, scorer: Scorer, config: Config) -> None:
        self.model, self.scorer, self.formatter = model, scorer, scorer.formatter
        self.temperature = 1.0
        self.choosing = config.decoding == "choose"
        self.max_tokens = 1 if self.choosing else reply_limit(config, self.formatter)
        self.ends = end_tokens(model, self.formatter)
        self.engine: Engine = Decoder(model, self.formatter, scorer.prefixes, self._pick)
        self._answerer = Answerer(model, scorer)
        self._formatted: dict[Hashable, list[Unit]] = {}

    def reply(self, request: Request) -> Reply:
        return self.reply_many([request])[0]

    def reply_many(self, requests: Sequence[Request]) -> list[Reply]:
        if not self.choosing:
            return [wait_for_reply(request) for request in requests]
        try:
            for request in (learned := [request for request in requests if not request.frozen]):
                self.submit(request)
            replies = (reply for _, reply in (self.collect() if learned else ()))
            answers = iter(self._answerer.reply_many([request for request in requests if request.frozen]))
            return [next(answers if request.frozen else replies) for request in requests]
        finally:
            self.abandon()

    def submit(self, request: Request) -> None:
        """Begin on a reply."""
        if self.choosing and not request.letters:
            raise SettingError("This environment has no one-letter replies to choose among. Set decoding=generate.")
        self.engine.submit(Draft(request, self.max_tokens, self.ends, self._prompt(request)))

    def collect(self) -> list[tuple[Request, Reply]]:
        """Work until at least one reply is ready."""
        self._formatted.clear()
        return [(draft.request, self._recorded(draft)) for draft in self.engine.collect()]

    def abandon(self) -> None:
        """Drop whatever is under way."""
        self._formatted.clear()
        self.engine.abandon()

    def was_cut_off(self, call: Call) -> bool:
        return not call.letters and call.tokens[-1] not in self.ends

    def _prompt(self, request: Request) -> list[Unit]:
        """A group repeats the same conversations, and each is formatted once."""
        key = conversation_key(request)
        if key not in self._formatted:
            prompt = self._formatted[key] = self.scorer.prompt(request)
            if length(prompt) > (context := context_size(self.model)):
                raise SettingError(
                    f"A conversation has {length(prompt):,} tokens, and the model's context is {context:,}. "
                    "Lower image_size, model_image_size, max_tokens or max_turns."
                )
        return self._formatted[key]

    def _pick(self, drafts: Sequence[Draft], logits: torch.Tensor) -> None:
        if self.choosing:
            calls = [self.scorer.choice(draft.request, prompt=draft.prompt) for draft in drafts]
            look_ahead = LookAhead(self.model, self.formatter, self.scorer.prefixes)
            whole = {n: look_ahead(drafts[n], call.whole, logits[n]) for n, call in enumerate(calls) if call.whole}
            log_probs = self.scorer.letter_log_probs(logits, calls, self.temperature or 1.0, whole)
            for draft, odds in zip(drafts, (log_probs * (self.temperature or 1.0)).softmax(1).tolist(), strict=True):
                draft.odds = odds
        else:
            log_probs = self.scorer.token_log_probs(logits, self.temperature or 1.0)
        drawn = draw(log_probs, drafts) if self.temperature else log_probs.argmax(1)
        both = torch.stack([drawn, log_probs.gather(1, drawn[:, None])[:, 0]], 1)  # float32 holds a token exactly
        for draft, (token, log_prob) in zip(drafts, both.tolist(), strict=True):
            if not math.isfinite(log_prob):
                raise SateGymError(
                    "Training has stopped, because the model's probabilities are NaN. The checkpoints on disk are "
                    "unharmed. Lower learning_rate, or set bf16=false."
                )
            draft.tokens.append(int(token))
            draft.log_probs.append(log_prob)

    def _call(self, draft: Draft) -> Call:
        if not self.choosing:
            return Call(draft.prompt, draft.tokens, "", draft.log_probs)
        return replace(self.scorer.choice(draft.request, draft.tokens[0], draft.prompt), log_probs=draft.log_probs)

    def _recorded(self, draft: Draft) -> Reply:
        call = self._call(draft)
        draft.request.memo.setdefault(CALLS, []).append(call)
        usage = Usage(length(call.prompt), len(call.tokens), 0, 1)
        if call.letters:
            odds = dict(zip(self.scorer.alphabet, draft.odds, strict=False))
            legal = {letter: odds[letter] for letter in call.letters}
            return Reply(self.scorer.alphabet[call.tokens[0]], usage=usage, probabilities=legal)
        if self.was_cut_off(call):
            return Reply(self.formatter.decode(call.tokens, cut_off=True), status="cut_off", usage=usage)
        return Reply(self.formatter.decode(call.tokens[:-1]), usage=usage)
