"""How SATE-Bench's own code asks each kind of model."""

from typing import Any

from sate_agents.models.providers import SERVERS
from sate_agents.models.settings import LONG_REPLY_TOKENS

LOCAL = "hf"


def is_api(kind: str) -> bool:
    """Whether a provider serves its own models, rather than open weights that the user runs."""
    return kind in SERVERS and not SERVERS[kind].own_weights


def paper_values(kind: str, name: str) -> dict[str, Any]:
    """The settings that `paper_defaults` stands for. Any provider but a known API is taken to run an open model."""
    if kind in ("openai", "azure"):
        return {"temperature": None, "jpeg_quality": 75, "image_detail": "high"}
    if is_api(kind):
        return {"temperature": 0.0, "jpeg_quality": 75}
    pixels = {"image_splitting": "processor"} if kind == LOCAL else {"image_format": "png"} if kind in SERVERS else {}
    if "llava" in name.lower():
        return {"temperature": 0.0, "max_tokens": 128, **pixels}
    context = {"context_tokens": 16384} if pixels else {}
    return {"temperature": 0.0, "max_tokens": LONG_REPLY_TOKENS, "repetition_penalty": 1.05, **context, **pixels}
