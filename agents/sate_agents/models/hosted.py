"""Chat models behind an OpenAI-style API: `openai:`, `gemini:`, `vllm:` and the other kinds in `providers`."""

import asyncio
import os
import re
import threading
import time
import weakref
from collections.abc import AsyncIterator, Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

import openai
import tenacity

from sate_agents.chat import OVERFLOW, ChatModel, Message, Reply, Request, WarnOnce
from sate_agents.config import Config, given_among
from sate_agents.models import providers
from sate_agents.models.openai_format import OpenAIFormat
from sate_agents.models.responses import TOO_LONG_CURE, Problem, is_stream, model_named, read_completion, read_error
from sate_agents.models.server_checks import ServerChecks
from sate_agents.models.settings import LONG_REPLY_TOKENS, Choosing, HostedSettings, ModelSettings, PictureEncoding
from sate_agents.policy import EpisodeFailure, ServiceUnavailable, check_not_stopped
from sate_agents.settings import Sampling
from sate_gym.core.errors import SateGymError, SettingError
from sate_gym.core.keys import keys_in, without_keys
from sate_gym.runs.log import encode_line
from sate_gym.runs.records import Usage

T = TypeVar("T")

MAX_RESPONSE_BYTES = 256 * 2**20
LONGEST_BACKOFF = 60.0
LONGEST_REQUESTED_WAIT = 900.0
"""A server that asks for a longer pause than this has run out of quota; the episode is left to be done."""
PAID_ATTEMPTS = 3
"""How many responses that hold no reply are paid for on one turn."""
PROBE_TOKENS = 32
LONGEST_OUTPUT = 128_000
"""The most that any provider lets a model write, thinking included."""

_NEVER_REASONS = re.compile(r"(?:^|/)(?:chat)?gpt-4", re.I)
_LOOPS: dict[int, asyncio.AbstractEventLoop] = {}
"""By process id, since a forked process does not inherit the thread that runs its parent's."""


class HostedModel(ChatModel):
    """Retries what may pass, stops at what will not, and never turns a failure into a reply."""

    configured = True

    def __init__(self, kind: str, name: str, config: Config) -> None:
        if config.decoding != "generate":
            raise SettingError(
                f"decoding=choose needs a local model's probabilities. Use hf:, or leave it out for {kind}:."
            )
        hosted, sampling, shared = config.group(HostedSettings), config.group(Sampling), config.group(ModelSettings)
        self._server = server = providers.SERVERS[kind]
        self._name, self._spec, self._hosted = name, f"{kind}:{name}", hosted
        self._budgeted = config.budget is not None
        self._url, own_server = providers.base_url(kind, hosted)
        key = providers.api_key(kind, hosted, own_server)
        self._secrets = [secret for secret in (key, *keys_in(hosted.extra_body)) if secret]
        self._parameters = providers.parameters(kind, name, sampling, hosted, shared)
        unsent = given_among(config, providers.ignored(kind, name, sampling))
        if unsent := [setting for setting in unsent if config.given[setting] is not None]:
            raise SettingError(f"{self._spec} does not take {' or '.join(unsent)} as given. Leave that out.")
        limits = [self._parameters.get(field) for field in ("max_tokens", "max_completion_tokens")]
        limit = max((limit for limit in limits if isinstance(limit, int)), default=None)
        self._unlimited = limit is None and not shared.paper_defaults
        self.longest_reply = limit or (None if _NEVER_REASONS.search(name) else LONGEST_OUTPUT)
        self._declines_streams = not shared.paper_defaults  # the benchmark's code leaves that unsaid
        self.is_api, self.takes_video = not server.own_weights, bool(server.video_part)
        self._joins_reasoning, self._context = shared.paper_defaults and server.own_weights, shared.context_tokens
        chosen = sampling.max_tokens is not None or server.token_limit in hosted.extra_body
        self._limit_is_ours = not chosen or self._joins_reasoning
        self._seeded = "seed" not in (*server.ignores, *hosted.extra_body) and not (
            shared.paper_defaults and self.is_api
        )
        self._format = OpenAIFormat(config.group(PictureEncoding), server.video_part)
        self.settings = {"parameters": without_keys(self._parameters, self._secrets), **self._format.settings}
        if (by := config.group(Choosing).choose_by if hosted.logprobs else "letter") == "text":
            raise SettingError(f"{self._spec} cannot score whole options, as choose_by=text asks. Use choose_by=word.")
        self._by_word = by == "word"
        self.settings |= {"choose_by": "word"} if self._by_word else {}
        self.settings |= {"context_tokens": self._context} if self._context else {}
        self.concurrency = server.concurrency
        self.remembers_pictures = type(self) is HostedModel  # a subclass may want to look at them again
        self._connection = _Connection(self._url, key, hosted.timeout, kind == "openai")
        self._quiet_until = 0.0
        self._warn_once = WarnOnce()
        self._checks = ServerChecks(self._spec)
        self.answered_by = self._checks.answered_by

    def reply(self, request: Request) -> Reply:
        paid: list[Problem] = []
        try:
            reply = self._ask(request, paid)
            if reply.status == "cut_off" and self._unlimited and OVERFLOW not in reply.details:
                reply = self._with_room(reply, request, paid)
            paid.append(Problem("skip", "", usage=reply.usage))
            tokens, probe = reply.usage.input_tokens, partial(self._probe, request, paid)
            self._checks.check_history(tokens, request, probe)
            self._checks.check_pictures(tokens, request, probe)
        except EpisodeFailure as failure:
            failure.usage = sum((problem.usage for problem in paid), Usage())
            raise
        return self._as_logged(reply, paid)

    def _ask(self, request: Request, paid: list[Problem], limit: int | None = None) -> Reply:
        """Responses that are paid for and not used are added to `paid`."""
        messages = self._format.messages(request.messages, request.memo)
        body = {"model": self._name, "messages": messages, **self._parameters}
        body |= {"seed": request.seed} if self._seeded else {}
        body |= {self._server.token_limit: limit} if limit else {}
        most, half = len(paid) + PAID_ATTEMPTS, {"multiplier": self._hosted.retry_wait / 2, "max": LONGEST_BACKOFF / 2}
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda result: isinstance(result, Problem)),
            stop=lambda state: state.attempt_number > self._hosted.retries or len(paid) >= most,
            wait=tenacity.wait_exponential(**half) + tenacity.wait_random_exponential(**half),
            sleep=lambda seconds: self._pause(request.stop, seconds),
            retry_error_callback=self._give_up,
        )
        return cast(Reply, retrying(self._attempt, body, request, paid))

    def _with_room(self, reply: Reply, request: Request, paid: list[Problem]) -> Reply:
        """Nobody chose the limit that cut this reply off. So it gets at least the room that the benchmark gives."""
        if reply.usage.output_tokens >= LONG_REPLY_TOKENS:
            return reply
        if not _fills_context(reply.usage):
            paid.append(Problem("retry", "the reply ran into the server's own limit", usage=reply.usage))
            reply = self._ask(request, paid, LONG_REPLY_TOKENS)
        if reply.status == "cut_off" and reply.usage.output_tokens < LONG_REPLY_TOKENS and _fills_context(reply.usage):
            paid.append(Problem("skip", "", usage=reply.usage))
            raise EpisodeFailure(f"{self._spec}: a reply was cut off at the end of the context.\n{TOO_LONG_CURE}")
        return reply

    def _probe(self, request: Request, paid: list[Problem], messages: Sequence[Message]) -> Reply | None:
        """A short reply to other messages, for `ServerChecks`. It is paid for like any other."""
        before = len(paid)
        try:
            reply = self._ask(replace(request, messages=messages), paid, PROBE_TOKENS)
        except EpisodeFailure as failure:
            if len(paid) > before:  # a response without a reply has counted the prompt all the same
                return Reply("", usage=paid[-1].usage)
            if isinstance(failure, ServiceUnavailable) or request.stop.is_set():
                raise
            return None
        paid.append(Problem("skip", "", usage=reply.usage))
        return reply

    def _attempt(self, body: dict[str, Any], request: Request, paid: list[Problem]) -> Reply | Problem:
        """A reply, or a problem that is worth another try. Any other problem is raised."""
        self._pause(request.stop, 0)
        body |= {"stream": False} if self._declines_streams else {}
        content, words = self._connection.post(body), request.options if self._by_word else None
        result = content if isinstance(content, Problem) else read_completion(content, request.letters, words)
        if isinstance(result, Reply):
            try:
                self._checks.check_model(model_named(cast(bytes, content)))
            except EpisodeFailure:
                paid.append(Problem("skip", "", usage=result.usage))
                raise
            return result
        if isinstance(content, bytes) and "stream" not in body and is_stream(content):
            self._declines_streams = True
            return self._attempt(body, request, paid)
        if self._amended(body, result):
            return self._attempt(body, request, paid)
        if result.usage.requests:
            paid.append(result)
        said = f"{self._spec} at {self._url}: {self._redacted(result.description)}"
        if result.remedy == "refused":
            return Reply("", said, "refused", Usage(requests=1))
        if result.cure == TOO_LONG_CURE and self._outgrew_context(result) and self._server.token_limit not in body:
            return Reply("", "", "cut_off", Usage(requests=1), details={OVERFLOW: True})
        if result.remedy != "retry":
            raise (SateGymError if result.remedy == "stop" else EpisodeFailure)(f"{said}\n{result.cure}".strip())
        if (wait := result.wait or 0.0) > LONGEST_REQUESTED_WAIT:
            raise ServiceUnavailable(f"{said} (it asks for a pause of {wait / 60:,.0f} minutes)")
        # A rate limit is the account's, so every episode keeps quiet, not only this one.
        self._quiet_until = max(self._quiet_until, time.monotonic() + wait)
        return result._replace(description=said)

    def _outgrew_context(self, problem: Problem) -> bool:
        """Whether a conversation that the server says is too long is so for `context_tokens` too."""
        counts = re.findall(r"(?<![\w.-])\d{3,7}(?![\w-])", problem.description.replace(",", ""))
        return bool(self._context and max(problem.usage.input_tokens, *map(int, counts), 0) >= self._context)

    @staticmethod
    def _give_up(state: Any) -> None:
        problem = state.outcome.result()
        raise ServiceUnavailable(f"{problem.description} (tried {state.attempt_number} times)\n{problem.cure}".strip())

    def _pause(self, stop: threading.Event, seconds: float) -> None:
        """Wait out any pause that the server has asked for, and then so many seconds more."""
        while not stop.is_set() and (left := self._quiet_until - time.monotonic()) > 0:
            stop.wait(left)
        stop.wait(seconds)
        check_not_stopped(stop)

    def _amended(self, body: dict[str, Any], problem: Problem) -> bool:
        """Take out of a request a field that we added unasked, if that is what the server objects to."""
        if problem.remedy not in ("stop", "skip"):
            return False
        if problem.cure == TOO_LONG_CURE:  # without a limit, the reply may take what is left of the context
            return self._limit_is_ours and body.pop(self._server.token_limit, None) is not None
        if "seed" in body and "seed" not in self._parameters and re.search(r"\bseed\b", problem.description):
            self._seeded = False
            del body["seed"]
            self._warn_once(f"{self._spec} refuses a seed, so none is sent. Its sampled replies cannot be repeated.")
            return True
        return False

    def _as_logged(self, reply: Reply, paid: list[Problem]) -> Reply:
        """The reply as it is logged: with all that was paid for it."""
        if self._context and reply.usage.input_tokens >= self._context:
            reply = Reply("", "", "cut_off", reply.usage, details={OVERFLOW: True})
        if self._joins_reasoning and reply.reasoning and reply.status != "refused":  # as the model wrote it
            ending = "</think>" * bool(reply.text) + reply.text
            reply = replace(reply, text=f"<think>{reply.reasoning}{ending}", reasoning="")
        if self._budgeted and not (reply.usage.input_tokens or reply.usage.billed) and reply.status == "ok":
            raise SateGymError(f"{self._spec} reports no token counts, so a budget cannot be kept. Leave --budget out.")
        if reply.status == "ok" and reply.reasoning.strip() and not reply.text.strip():
            self._warn_once(
                f"{self._spec} finished a reply that has reasoning and no content. Such replies are read from that "
                "field. Usually the server's reasoning parser does not suit the model, or expects thinking that was "
                "turned off: check --reasoning-parser."
            )
            reply = replace(reply, text=reply.reasoning, reasoning="", details={"read_from": "reasoning"})
        discarded = [self._redacted(problem.description) for problem in paid if problem.description]
        details = {**reply.details, **({"discarded_responses": discarded} if discarded else {})}
        return replace(reply, usage=sum((problem.usage for problem in paid), Usage()), details=details)

    def _redacted(self, text: str) -> str:
        return str(without_keys(text[:20_000], self._secrets))[:2000]


def _fills_context(usage: Usage) -> bool:
    """Contexts come in multiples of 256 tokens, and a server may keep one back."""
    return bool(usage.output_tokens) and (usage.input_tokens + usage.output_tokens + 1) % 256 <= 2


class _Connection:
    """The SDK's connections and headers, without its typed calls, which would copy every picture on every turn.

    It is the asynchronous client, because only its requests can be given a deadline. Some servers send spaces to keep a
    connection alive, so a limit on silence would never be reached.
    """

    def __init__(self, url: str, key: str | None, timeout: float, to_openai: bool) -> None:
        self._timeout = timeout
        others = {} if to_openai else {"OpenAI-Organization": openai.Omit(), "OpenAI-Project": openai.Omit()}
        self._client = client = openai.AsyncOpenAI(
            api_key=key or "none",
            base_url=url,
            timeout=openai.Timeout(None, connect=20.0),
            max_retries=0,
            default_headers=others,  # type: ignore[arg-type]
        )
        weakref.finalize(self, lambda: _in_background(client.close())).atexit = False

    def post(self, body: Mapping[str, Any]) -> bytes | Problem:
        """The content of a response of status 200, or what went wrong."""
        answer = _in_background(asyncio.wait_for(self._post(body), self._timeout))
        try:
            return answer.result()
        except openai.APIStatusError as error:
            return read_error(error.status_code, error.response.headers, error.response.content)
        except TimeoutError:
            return Problem("retry", f"no reply within the timeout of {self._timeout:g} s")
        except openai.APIConnectionError as error:
            return Problem("retry", f"the connection failed ({error.__cause__ or error}); is the server running?")
        finally:
            answer.cancel()

    async def _post(self, body: Mapping[str, Any]) -> bytes | Problem:
        async def pieces() -> AsyncIterator[bytes]:
            for piece in _pieces(body):
                yield piece

        headers = {"Content-Length": str(sum(map(len, _pieces(body)))), "X-Stainless-Raw-Response": "stream"}
        opened: Any = await self._client.post(
            "/chat/completions", cast_to=bytes, content=pieces(), options={"headers": headers}
        )
        content = bytearray()
        async with aclosing(opened.http_response) as response:
            try:
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_RESPONSE_BYTES:
                        return Problem("retry", f"the response is larger than {MAX_RESPONSE_BYTES // 2**20} MiB")
            except Exception as error:  # which HTTP library's errors these are depends on the SDK's version
                return Problem("retry", f"the response broke off ({error})")
        return bytes(content)


def _pieces(body: Mapping[str, Any]) -> Iterator[bytes]:
    """The JSON, a message at a time, so that no copy of a whole conversation's pictures is held while it waits."""
    rest = encode_line({name: value for name, value in body.items() if name != "messages"})
    yield b'{"messages":['
    for number, message in enumerate(body["messages"]):
        yield b"," * bool(number) + encode_line(message)[:-1]
    yield b"]," + rest[1:]


def _in_background(call: Coroutine[Any, Any, T]) -> Future[T]:
    """Run a call on the one event loop that carries this process's requests."""
    if (process := os.getpid()) not in _LOOPS:
        loop = asyncio.new_event_loop()
        if _LOOPS.setdefault(process, loop) is loop:  # one step, so no lock is needed
            threading.Thread(target=loop.run_forever, daemon=True).start()
        else:
            loop.close()
    return asyncio.run_coroutine_threadsafe(call, _LOOPS[process])
