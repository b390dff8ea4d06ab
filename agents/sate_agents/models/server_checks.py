"""Whether a server's reply is that of the model that was asked, to all that it was sent.

A count of prompt tokens can only raise a doubt, since tokenizers differ. A small extra request then settles it.
"""

import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sate_agents.chat import Message, Picture, Reply, Request
from sate_agents.policy import EpisodeFailure, ServiceUnavailable
from sate_gym.core.errors import SateGymError

Probe = Callable[[Sequence[Message]], Reply | None]
"""Asks for a few tokens in reply to some messages. None if the server does not take them."""

PICTURE_TOKENS = 30
"""No model that we know of takes fewer for a picture of 350×350 or more. A note that one was removed does."""
_PATCH = 64
_TOKENS_A_MESSAGE = 10
_USUAL_CONTEXTS = {2**power - less for power in range(11, 18) for less in (0, 1)}
_DATE = re.compile(r"[-_@.](\d{4}-\d\d-\d\d|\d{8}|\d\d-\d{2,4}|\d{3,4})$")
_COLOURS = {"red": (220, 0, 0), "blue": (0, 0, 220)}


class ServerChecks:
    """What is known of one server so far. Threads may share it.

    Attributes:
        answered_by: The names that its responses gave their model. A run keeps them from one start to the next.
    """

    def __init__(self, spec: str) -> None:
        self.answered_by: list[str] = []
        self._spec = spec
        self._naming, self._probing = threading.Lock(), threading.Lock()
        self._tokens_a_byte: float | None = None
        self._trusted = self._blind = False

    def check_model(self, name: str) -> None:
        """A server may call the model what it likes, as under an alias, but it must stay the same model."""
        name = re.split(r"[/\\]", name.strip())[-1][:200]
        with self._naming:
            if other := next((known for known in self.answered_by if name and not same_model(known, name)), None):
                raise ServiceUnavailable(
                    f"{self._spec} was answered by {name}, and this run's earlier replies came from {other}.\n"
                    f"Turn the server's fallbacks off. If {name} is the model that you want, use another --out."
                )
            self.answered_by += [name] * bool(name and name not in self.answered_by)

    def check_history(self, tokens: int, request: Request, probe: Probe) -> None:
        """A prompt that gained a picture but no tokens was cut, as was one that fills a context and cannot grow."""
        pictures, size = [picture.digest for picture in _pictures(request.messages)], _bytes(request.messages)
        earlier, shorter, fewer = request.memo.get("prompt_tokens", ([], 0, 0))
        request.memo["prompt_tokens"] = pictures, size, tokens
        extends = 0 < len(earlier) < len(pictures) and pictures[: len(earlier)] == earlier and size >= shorter
        cut = extends and 0 < tokens <= fewer
        if cut or (tokens in _USUAL_CONTEXTS and _cannot_grow(tokens, request.messages, probe)):
            raise EpisodeFailure(
                f"{self._spec} is truncating the conversation: its count of prompt tokens stays at {tokens:,} although "
                "the prompt grows.\nGive the server a longer context (for Ollama, set OLLAMA_CONTEXT_LENGTH), or use a "
                "smaller --image-size."
            )

    def check_pictures(self, tokens: int, request: Request, probe: Probe) -> None:
        """If the text alone could account for the tokens, send the text alone, and compare."""
        if not self._in_doubt(tokens, request.messages):
            return
        with self._probing:  # one answer serves all the episodes in flight
            if not self._blind and self._in_doubt(tokens, request.messages):
                self._blind = not self._pictures_arrive(tokens, request.messages, probe)
            if self._blind:
                raise SateGymError(
                    f"The pictures do not arrive at {self._spec}: a prompt has {tokens:,} tokens with them, and about "
                    "as many without.\nUse a model that takes pictures, and check that no gateway on the way removes "
                    "them. For a baseline without pictures, set blind=true."
                )

    def _in_doubt(self, tokens: int, messages: Sequence[Message]) -> bool:
        least, size = _least_tokens(messages), _bytes(messages)
        text = size * self._tokens_a_byte if self._tokens_a_byte else size / 2 + _TOKENS_A_MESSAGE * len(messages)
        # A count that is too low even for the text is of something else, such as the part that was not cached.
        return bool(least) and not self._trusted and size / 7 < tokens < text + least

    def _pictures_arrive(self, tokens: int, messages: Sequence[Message], probe: Probe) -> bool:
        bare = probe([Message(message.role, (message.text,)) for message in messages])
        least, alone = _least_tokens(messages), bare.usage.input_tokens if bare else 0
        if alone and tokens - alone >= least:
            self._tokens_a_byte = alone / _bytes(messages)
            self._trusted = least < PICTURE_TOKENS * len(_pictures(messages))  # these are too small to tell again
            return True
        # Some servers give every prompt one count, and some pass pictures on without counting them.
        self._trusted = not alone or (alone == tokens and _cannot_grow(tokens, messages, probe)) or _sees(probe)
        return self._trusted


def _cannot_grow(tokens: int, messages: Sequence[Message], probe: Probe) -> bool:
    *before, last = messages
    longer = probe([*before, replace(last, parts=(*last.parts, " Go on." * 8))])
    return longer is not None and longer.usage.input_tokens == tokens


def _sees(probe: Probe) -> bool:
    for word, colour in _COLOURS.items():
        picture = Picture(np.full((224, 224, 3), colour, np.uint8))
        reply = None
        with suppress(EpisodeFailure):
            reply = probe([Message("user", (picture, "What colour is this picture? Reply with one word."))])
        if reply is None or not re.search(rf"\b{word}\b", f"{reply.text} {reply.reasoning}", re.I):
            return False
    return True


def same_model(one: str, other: str) -> bool:
    """Whether two names are of one model. One may add a date, or a provider before it.

    >>> same_model("gpt-4o", "openai/GPT-4o-2024-08-06"), same_model("gpt-4o", "gpt-4o-mini")
    (True, False)
    """
    names = [re.sub(r"[-:]latest$", "", name.lower().rpartition("/")[2]) for name in (one, other)]
    short, long = sorted(names, key=len)
    return short in (long, _DATE.sub("", long))


def _pictures(messages: Sequence[Message]) -> list[Picture]:
    """Those that are sent as pictures. The frames of a video take far fewer tokens."""
    return [picture for message in messages if not message.video for picture in message.pictures]


def _bytes(messages: Sequence[Message]) -> int:
    return sum(len(message.text.encode(errors="replace")) for message in messages)


def _least_tokens(messages: Sequence[Message]) -> int:
    return sum(max(1, min(PICTURE_TOKENS, picture.area // _PATCH**2)) for picture in _pictures(messages))
