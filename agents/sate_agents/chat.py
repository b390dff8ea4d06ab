"""What a chat model is asked, and what it gives back. Back ends know nothing of any benchmark."""

import hashlib
import math
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, Literal

import msgspec
import numpy as np
from PIL import Image

from sate_agents.config import Config
from sate_agents.policy import EpisodeFailure, only_result
from sate_agents.settings import Sampling
from sate_gym.core.errors import SateGymWarning
from sate_gym.core.images import Pixels
from sate_gym.runs.records import Usage

SIGNATURE = "signature"
"""A key of a reply's `details`: what goes into `Message.signature` on later turns."""
OVERFLOW = "overflow"
"""A key of a reply's `details`: the conversation had outgrown `context_tokens`, so there is no reply."""


@dataclass(frozen=True, eq=False)
class Picture:
    """An RGB image in a conversation.

    Args:
        pixels: An array of bytes with the shape (height, width, 3).
        disposable: Whether nothing but the back end will need the pixels again.
    """

    pixels: Pixels
    disposable: bool = False

    @cached_property
    def digest(self) -> bytes:
        """Equal for equal images, so that back ends can encode each only once."""
        digest = hashlib.sha256(repr(self.pixels.shape).encode())
        digest.update(np.ascontiguousarray(self.pixels).data)
        return digest.digest()

    @cached_property
    def area(self) -> int:
        """How many pixels it has."""
        return int(self.pixels.shape[0] * self.pixels.shape[1])

    def free_pixels(self) -> None:
        """Keep only the digest of a `disposable` picture. A back end calls this once it has all that it needs."""
        if self.disposable:
            vars(self).update(digest=self.digest, area=self.area, pixels=None)

    def image(self) -> Image.Image:
        """The picture as a PIL image."""
        return Image.fromarray(self.pixels)


@dataclass(frozen=True)
class Message:
    """One message of a conversation.

    Args:
        role: Who speaks.
        parts: Pieces of text and pictures, in the order in which the model should get them.
        video: Whether the pictures are the frames of one video. It is set only for a model that `takes_video`.
        signature: For an assistant's message, the fields that its provider wants back with it, as Gemini does.

    >>> Message("user", ("How many ", "people?")).text
    'How many people?'
    """

    role: Literal["system", "user", "assistant"]
    parts: tuple[str | Picture, ...]
    video: bool = False
    signature: Mapping[str, Any] | None = None

    @property
    def text(self) -> str:
        """The pieces of text, joined."""
        return "".join(part for part in self.parts if isinstance(part, str))

    @property
    def pictures(self) -> list[Picture]:
        """The pictures, in order."""
        return [part for part in self.parts if isinstance(part, Picture)]


@dataclass(frozen=True)
class Request:
    """What a `ChatModel` is asked on one turn.

    Args:
        messages: The whole conversation, ending in a user's message.
        letters: The legal one-letter replies, for models that choose among them or report their probabilities.
        seed: For sampling. It depends only on the run's seed, the question and the turn.
        memo: The same dictionary on every turn of an episode, for a back end's caches.
        stop: Set when the run is stopping. Wait on it rather than sleeping.
        temperature: The run's setting, where 0 is greedy. None leaves it to the model, as it does for the next two.
        max_tokens: The most tokens that the reply may have.
        repetition_penalty: Above 1, it should discourage tokens that have been used.
        options: The text of each letter that stands for an option.
        leaning: What a local model that chooses its letter adds to each one's log-probability beforehand.
        frozen: Whether a local model is to reply without its adapter. Training learns nothing from such a reply.
    """

    messages: Sequence[Message]
    letters: str = ""
    seed: int = 0
    memo: dict[str, Any] = field(default_factory=dict)
    stop: threading.Event = field(default_factory=threading.Event)
    temperature: float | None = None
    max_tokens: int | None = None
    repetition_penalty: float | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    leaning: Mapping[str, float] = field(default_factory=dict)
    frozen: bool = False


@dataclass(frozen=True)
class Reply:
    """What a `ChatModel` said. A plain string will do where there is nothing else to report.

    Args:
        text: The message, which is read for an action and stays in the conversation.
        reasoning: Reasoning that came apart from the text. It is logged, and never read for an action.
        status: `refused` if the model declined, and `cut_off` if it ran into its token limit.
        usage: The tokens used, from which costs and budgets are reckoned.
        probabilities: Of the legal letters, if they are known. They are logged with the turn.
        details: Anything else that the log should keep of this turn, as JSON values.

    >>> Reply("B", usage=Usage(input_tokens=900, output_tokens=1, requests=1)).status
    'ok'
    """

    text: str
    reasoning: str = ""
    status: Literal["ok", "refused", "cut_off"] = "ok"
    usage: Usage = field(default_factory=Usage)
    probabilities: Mapping[str, float] | None = None
    details: Mapping[str, Any] = field(default_factory=dict)


class ChatModel(ABC):
    """A model that replies to conversations. Subclass it and write `reply`, and `evaluate` makes an agent of it.

    Attributes:
        settings: Whatever changes the replies, as JSON values. A run records them, and resumes only if they agree.
        concurrency: How many episodes to have in flight, unless the user says otherwise.
        batched: Whether the episodes in flight go to `reply_many` together. Otherwise each has its own thread.
        configured: Whether it took its sampling values when it was made, and so is given none in its requests.
        remembers_pictures: Whether it keeps all that it needs of a picture in `Request.memo`, under the picture's
            `digest`. An evaluation then gives it `disposable` pictures, and keeps no copy of its own.
        longest_reply: The most tokens that one reply can take, thinking included, if known. It bounds estimates.
        opened_as: The spec that `make_model` made it from.
        answered_by: What its server has called it. A run keeps this list, and fills it in again when it resumes.
        takes_video: Whether it can be sent a message's pictures as one video.
        is_api: Whether its provider runs it. SATE-Bench reads such a model's replies whole, thinking included.

    >>> class Hasty(ChatModel):
    ...     def reply(self, request):
    ...         return request.letters[-1]
    >>> Hasty().reply(Request([Message("user", ("A or B?",))], letters="AB"))
    'B'
    """

    settings: Mapping[str, Any] = MappingProxyType({})
    concurrency: int = 1
    batched: bool = False
    configured: bool = False
    remembers_pictures: bool = False
    longest_reply: int | None = None
    opened_as: str = ""
    answered_by: list[str] | None = None
    takes_video: bool = False
    is_api: bool = False

    @abstractmethod
    def reply(self, request: Request) -> Reply | str:
        """The model's next message.

        Args:
            request: The conversation so far, and how to sample.

        Returns:
            A `Reply`, or only its text.

        Raises:
            EpisodeFailure: If no reply can be had now. The episode is then not scored, and stays to be done.
        """

    def reply_many(self, requests: Sequence[Request]) -> Sequence[Reply | str | EpisodeFailure]:
        """Reply to several conversations at once. Override it, and set `batched`, if that is faster.

        Args:
            requests: One for each episode in flight.

        Returns:
            One result for each request, in order. An `EpisodeFailure` in the place of a reply fails that episode alone.
        """
        return [self.reply(request) for request in requests]


class Sampled:
    """What a policy asks its model through. Each request gets the sampling values, and each reply is a `Reply`."""

    def __init__(self, model: ChatModel, config: Config) -> None:
        self._model = model
        self._values = {} if model.configured else msgspec.structs.asdict(config.group(Sampling))
        given = {name: value for name, value in self._values.items() if name in config.given}
        self.settings: dict[str, Any] = {**given, **model.settings}
        """The model's own, with the sampling values that it is handed."""
        self.longest_reply: int | None = model.longest_reply or config.given.get("max_tokens")

    def reply(self, request: Request) -> Reply:
        return only_result(self.reply_many([request]))

    def reply_many(self, requests: Sequence[Request]) -> list[Reply | EpisodeFailure]:
        replies = self._model.reply_many([replace(request, **self._values) for request in requests])
        return [Reply(reply) if isinstance(reply, str) else reply for reply in replies]


class WarnOnce:
    """Call it with a warning. Each is given once, however many turns and threads have cause for it."""

    def __init__(self) -> None:
        self._first: dict[str, object] = {}

    def __call__(self, message: str) -> None:
        call = object()
        if self._first.setdefault(message, call) is call:  # one step, so no lock is needed
            warnings.warn(message, SateGymWarning, stacklevel=1)


def rough_tokens(messages: Sequence[Message]) -> int:
    """Four characters or 28×28 pixels to a token: near the rates of the common families."""
    pictures = [picture for message in messages for picture in message.pictures]
    patches = sum(math.prod(math.ceil(side / 28) for side in picture.pixels.shape[:2]) for picture in pictures)
    return sum(len(message.text) for message in messages) // 4 + patches
