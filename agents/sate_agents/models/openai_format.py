"""Conversations in the message format of OpenAI's chat completions. Nothing here needs the `openai` package."""

import base64
import io
from collections.abc import Sequence
from typing import Any

from sate_agents.chat import Message, Picture
from sate_agents.models.settings import PictureEncoding
from sate_gym.core.cache import Cache
from sate_gym.core.errors import require

ENCODED_BYTES = 64 * 2**20
JPEG_QUALITY = 95


class OpenAIFormat:
    """Writes messages exactly as the hosted providers send them. Threads may share one.

    `video_part` is the type of the content part in which the server takes a video.

    >>> OpenAIFormat(PictureEncoding()).messages([Message("user", ("How many?",))], {})
    [{'role': 'user', 'content': 'How many?'}]
    """

    def __init__(self, encoding: PictureEncoding, video_part: str = "video_url") -> None:
        self._kind, self._video_part = encoding.image_format, video_part
        self._quality = encoding.jpeg_quality or JPEG_QUALITY
        self._detail = encoding.image_detail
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
        if not message.pictures:  # servers refuse empty messages
            return {**(message.signature or {}), "role": message.role, "content": message.text or "(no reply)"}
        if message.video:
            video = {"type": self._video_part, self._video_part: {"url": _video_url(message.pictures)}}
            return {"role": message.role, "content": [video, {"type": "text", "text": message.text}]}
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


def _video_url(pictures: Sequence[Picture]) -> str:
    """An MP4 at one frame a second, a rate at which no server passes over a frame. It loses next to nothing."""
    av, buffer = require("av", "video"), io.BytesIO()
    height, width = (side + side % 2 for side in pictures[0].pixels.shape[:2])
    with av.open(buffer, "w", "mp4") as file:
        stream = file.add_stream("libx264", 1, {"crf": "12", "preset": "veryfast", "threads": "1"})
        stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
        # Qwen-VL refuses a video of one frame.
        for picture in pictures if len(pictures) > 1 else [*pictures] * 2:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture.pixels, "rgb24")))
        file.mux(stream.encode())
    return f"data:video/mp4;base64,{base64.b64encode(buffer.getbuffer()).decode()}"
