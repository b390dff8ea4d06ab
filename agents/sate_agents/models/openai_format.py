"""Conversations in the message format of OpenAI's chat completions. Nothing here needs the `openai` package."""

import base64
import io
from collections.abc import Sequence
from typing import Any

from sate_agents.chat import Message, Picture
from sate_agents.models.settings import PictureEncoding
from sate_gym.core.cache import Cache

ENCODED_BYTES = 64 * 2**20
JPEG_QUALITY, PAPER_JPEG_QUALITY = 95, 75


class OpenAIFormat:
    """Writes messages exactly as the hosted providers send them. Threads may share one.

    `as_in_paper` gives the picture quality and detail that SATE-Bench's own code sends to OpenAI.

    >>> OpenAIFormat(PictureEncoding()).messages([Message("user", ("How many?",))], {})
    [{'role': 'user', 'content': 'How many?'}]
    """

    def __init__(self, encoding: PictureEncoding, as_in_paper: bool = False) -> None:
        self._kind = encoding.image_format
        self._quality = encoding.jpeg_quality or (PAPER_JPEG_QUALITY if as_in_paper else JPEG_QUALITY)
        self._detail = encoding.image_detail or ("high" if as_in_paper else None)
        self.settings: dict[str, Any] = {"image_format": encoding.image_format, "image_detail": self._detail}
        """What a run records of how its pictures were sent."""
        if self._quality != JPEG_QUALITY and encoding.image_format == "jpeg":
            self.settings["jpeg_quality"] = self._quality
        self._urls: Cache[str] = Cache(ENCODED_BYTES, len)

    def messages(self, messages: Sequence[Message], memo: dict[str, Any]) -> list[dict[str, Any]]:
        """The `messages` field of a request, as new dictionaries with each picture as a `data:` URL.

        The episode's encoded pictures are kept in its `memo`, so that none is encoded twice however many are in flight.
        """
        held: dict[bytes, str] = memo.setdefault("encoded", {})
        return [self._message(message, held) for message in messages]

    def _message(self, message: Message, held: dict[bytes, str]) -> dict[str, Any]:
        if not message.pictures:
            return {"role": message.role, "content": message.text or "(no reply)"}  # servers refuse empty messages
        parts = [
            {"type": "text", "text": part} if isinstance(part, str) else self._image_part(part, held)
            for part in message.parts
        ]
        return {"role": message.role, "content": parts}

    def _image_part(self, picture: Picture, held: dict[bytes, str]) -> dict[str, Any]:
        if picture.digest not in held:
            held[picture.digest] = self._urls.get(picture.digest, lambda: self._data_url(picture))
        picture.free_pixels()
        detail = {"detail": self._detail} if self._detail else {}
        return {"type": "image_url", "image_url": {"url": held[picture.digest], **detail}}

    def _data_url(self, picture: Picture) -> str:
        buffer, kind = io.BytesIO(), self._kind
        options: dict[str, Any] = {"quality": self._quality} if kind == "jpeg" else {"compress_level": 3}
        picture.image().save(buffer, kind, **options)
        return f"data:image/{kind};base64,{base64.b64encode(buffer.getbuffer()).decode()}"
