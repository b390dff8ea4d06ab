"""Chat models behind an OpenAI-style API: `openai:`, `gemini:`, `vllm:` and the other kinds in `providers`."""

import random
import re
import threading
import time
from dataclasses import replace
from typing import Any

import msgspec

from sate_agents.chat import ChatModel, Reply, Request
from sate_agents.config import Config
from sate_agents.models import providers
from sate_agents.models.connection import Connection
from sate_agents.models.openai_format import JPEG_QUALITY, PAPER_JPEG_QUALITY, OpenAIFormat
from sate_agents.models.responses import TOO_LONG_CURE, Problem, read_completion
from sate_agents.models.sampling import WarnOnce, warn_ignored
from sate_agents.models.settings import ChatTemplate, Decoding, HostedSettings, Patience, PictureEncoding, Sampling
from sate_agents.policy import EpisodeFailure, ServiceUnavailable
from sate_agents.settings import Spending
from sate_gym.core.errors import SateGymError, SettingError
from sate_gym.runs.records import Usage
from sate_gym.runs.redaction import REMOVED, secrets_in, without_secrets
from sate_gym.runs.run import HISTORY_CUT, HISTORY_CUT_WARNING

LONGEST_BACKOFF = 60.0
LONGEST_REQUESTED_WAIT = 900.0
"""A server that asks for a longer pause than this has run out of quota; the episode is left to be done."""
PAID_ATTEMPTS = 3
"""How many responses that hold no reply are paid for on one turn."""

_USUAL_CONTEXTS = {2**power - less for power in range(11, 18) for less in (0, 1)}


class HostedModel(ChatModel):
    """Retries what may pass, stops at what will not, and never turns a failure into a reply."""

    configured = True

    def __init__(self, kind: str, name: str, config: Config) -> None:
        if config.group(Decoding).decoding != "generate":
            raise SettingError(
                f"decoding=choose needs a local model's probabilities. Use hf:, or leave it out for {kind}:."
            )
        hosted, sampling, encoding = config.group(HostedSettings), config.group(Sampling), config.group(PictureEncoding)
        self._provider = provider = providers.PROVIDERS[kind]
        self._name, self._spec, self._patience = name, f"{kind}:{name}", config.group(Patience)
        self._current, self._budgeted = encoding.rules_version > 1, config.group(Spending).budget is not None
        self._url, own_server = providers.base_url(kind, hosted)
        key = providers.api_key(kind, hosted, own_server)
        self._secrets = [secret for secret in (key, *secrets_in(hosted.extra_body)) if secret]
        self._parameters = providers.parameters(kind, name, sampling, hosted, config.group(ChatTemplate), encoding)
        warn_ignored(config, providers.ignored(kind, name, sampling), f"{self._spec} does not take every setting")
        self._limit_is_ours = sampling.max_tokens is None and provider.token_limit not in hosted.extra_body
        self._seeded = "seed" not in (*provider.ignores, *hosted.extra_body) and (
            self._current or (provider.own_weights and self._parameters.get("temperature") != 0)
        )
        if encoding.as_in_paper and kind not in ("openai", "azure"):  # the paper's open models saw no JPEG at all
            quality = encoding.jpeg_quality or (JPEG_QUALITY if provider.own_weights else PAPER_JPEG_QUALITY)
            encoding = msgspec.structs.replace(encoding, paper_defaults=False, jpeg_quality=quality)
        self._format = OpenAIFormat(encoding)
        self.settings = {"parameters": without_secrets(self._parameters, self._secrets), **self._format.settings}
        self.concurrency = provider.concurrency
        self.remembers_pictures = type(self) is HostedModel  # a subclass may want to look at them again
        self._connection = Connection(self._url, key, self._patience.timeout, kind == "openai")
        self._quiet_until = 0.0
        self._warn_once = WarnOnce()
        self._lengths_at_limit: dict[int, set[int]] = {}

    def reply(self, request: Request) -> Reply:
        body = {
            "model": self._name,
            "messages": self._format.messages(request.messages, request.memo),
            **self._parameters,
        }
        if self._seeded:
            body["seed"] = request.seed
        paid: list[Problem] = []
        try:
            reply = self._checked(self._insist(body, request, paid), request)
        except EpisodeFailure as failure:
            failure.usage = sum((problem.usage for problem in paid), Usage())
            raise
        if not paid:
            return reply
        details = {**reply.details, "discarded_responses": [self._redacted(problem.description) for problem in paid]}
        return replace(reply, usage=sum((problem.usage for problem in paid), reply.usage), details=details)

    def _insist(self, body: dict[str, Any], request: Request, paid: list[Problem]) -> Reply:
        wait, attempts = 0.0, 0
        while True:
            self._pause(wait, request.stop)
            content = self._connection.post(body)
            result = content if isinstance(content, Problem) else read_completion(content, request.letters)
            if isinstance(result, Reply):
                return result
            if self._amended(body, result):
                continue
            attempts += 1
            paid += [result] * result.usage.requests
            said = f"{self._spec} at {self._url}: {self._redacted(result.description)}"
            if result.remedy == "refused":
                return Reply("", said, "refused", Usage(requests=1))
            if result.remedy != "retry":
                raise (SateGymError if result.remedy == "stop" else EpisodeFailure)(f"{said}\n{result.cure}".strip())
            if result.wait is not None:
                if result.wait > LONGEST_REQUESTED_WAIT:
                    raise ServiceUnavailable(f"{said} (it asks for a pause of {result.wait / 60:,.0f} minutes)")
                # A rate limit is the account's, so every episode keeps quiet, not only this one.
                self._quiet_until = max(self._quiet_until, time.monotonic() + result.wait)
            if attempts > self._patience.retries or len(paid) >= PAID_ATTEMPTS:
                raise ServiceUnavailable(f"{said} (tried {attempts} times)\n{result.cure}".strip())
            backoff = min(self._patience.retry_wait * 2 ** (attempts - 1), LONGEST_BACKOFF)
            wait = (result.wait or 0.0) + backoff * random.uniform(0.5, 1.0)

    def _amended(self, body: dict[str, Any], problem: Problem) -> bool:
        """Take out of a request a field that we added unasked, if that is what the server objects to."""
        if problem.remedy not in ("stop", "skip"):
            return False
        if problem.cure == TOO_LONG_CURE:  # without a limit, the reply may take what is left of the context
            return self._limit_is_ours and body.pop(self._provider.token_limit, None) is not None
        if "seed" in body and "seed" not in self._parameters and re.search(r"\bseed\b", problem.description):
            self._seeded = False
            del body["seed"]
            self._warn_once(f"{self._spec} refuses a seed, so none is sent. Its sampled replies cannot be repeated.")
            return True
        return False

    def _pause(self, wait: float, stop: threading.Event) -> None:
        until = time.monotonic() + wait
        while not stop.is_set():
            left = max(until, self._quiet_until) - time.monotonic()
            if left <= 0:
                return
            stop.wait(left)
        raise EpisodeFailure("The run is stopping.")

    def _checked(self, reply: Reply, request: Request) -> Reply:
        if self._budgeted and not reply.usage.input_tokens and reply.status == "ok":
            raise SateGymError(f"{self._spec} reports no token counts, so a budget cannot be kept. Leave --budget out.")
        if reply.status == "ok" and reply.reasoning.strip() and not reply.text.strip():
            outcome = "Such replies are read from that field" if self._current else "This run scores them as unreadable"
            self._warn_once(
                f"{self._spec} finished a reply that has reasoning and no content. {outcome}. Usually the server's "
                "reasoning parser does not suit the model, or expects thinking that was turned off: check "
                "--reasoning-parser."
            )
            if self._current:
                reply = replace(reply, text=reply.reasoning, reasoning="", details={"read_from": "reasoning"})
        if self._history_was_cut(reply.usage.input_tokens, request):
            self._warn_once(HISTORY_CUT_WARNING)
            reply = replace(reply, details={**reply.details, HISTORY_CUT: True})
        return reply

    def _history_was_cut(self, tokens: int, request: Request) -> bool:
        """A prompt that gained a picture but no tokens was cut, as were unlike prompts that all fill one context."""
        pictures = [picture.digest for message in request.messages for picture in message.pictures]
        earlier, most = request.memo.get("prompt_tokens", ([], 0))
        extends = 0 < len(earlier) < len(pictures) and pictures[: len(earlier)] == earlier
        request.memo["prompt_tokens"] = pictures, max(tokens, most) if extends else tokens
        if tokens in _USUAL_CONTEXTS:
            lengths = self._lengths_at_limit.setdefault(tokens, set())
            lengths.add(sum(len(message.text) for message in request.messages) // 100)
            if len(lengths) >= 3:
                return True
        return bool(extends and 0 < tokens <= most)

    def _redacted(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REMOVED)
        return text[:2000]
