"""Read what a chat completions server sends back: replies, token counts, and what an error calls for."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple

from sate_agents.chat import Reply
from sate_gym.runs.records import Usage

_REFUSED = re.compile(r"content_filter|refus|safety|prohibited|blocklist|recitation|spii", re.I)
_BLOCKED = re.compile(r"content_policy_violation|content_filter|invalid_prompt|PROHIBITED_CONTENT")
_BAD_KEY = re.compile(r"API[ _]key[ _](?:not valid|invalid|expired)|invalid_api_key|valid API key", re.I)
_NO_MODEL = re.compile(r"model_not_found|model\b.{0,200}\b(?:does not exist|not found)|(?:unknown|invalid) model", re.I)
_TOO_MANY_IMAGES = re.compile(r"At most \d+ image|limit[-_]mm[-_]per[-_]prompt|too many images", re.I)
_TOO_LONG = re.compile(r"context[ _](?:length|window)|max_model_len|maximum model length|too (?:long|large)", re.I)
_BAD_PARAMETER = re.compile(r"unsupported|unknown (?:name|parameter|field)|unrecogni[sz]ed|not supported", re.I)


class Problem(NamedTuple):
    """A request that gave no reply."""

    remedy: Literal["retry", "skip", "stop", "refused"]
    """Try again; leave this episode to be done; stop the run; or record that the model declined."""
    description: str
    cure: str = ""
    wait: float | None = None
    """How many seconds the server asked us to wait."""


def read_completion(content: bytes) -> Reply | Problem:
    """Read a response of status 200. Anything but a well-formed reply is the server's fault, not the model's."""
    body = _json(content)
    choices = body.get("choices")
    if not isinstance(choices, list) or not choices or not isinstance(choices[0], dict):
        return Problem("retry", f"the response holds no reply ({_message(body, content)})")
    finish, message = str(choices[0].get("finish_reason") or ""), _mapping(choices[0].get("message"))
    text, usage = _text(message.get("content")), _usage(_mapping(body.get("usage")))
    reasoning = _text(message.get("reasoning") or message.get("reasoning_content"))
    if message.get("refusal") or _REFUSED.search(finish):
        return Reply(_text(message.get("refusal")) or text, reasoning, "refused", usage)
    if finish.lower() in ("length", "max_tokens"):
        return Reply(text, reasoning, "cut_off", usage)
    if finish.lower() in ("error", "abort") or not (text or (finish and message)):
        return Problem("retry", f"the server gave up on the reply (finish_reason {finish or 'absent'})")
    return Reply(text, reasoning, "ok", usage)


def read_error(status: int, headers: Mapping[str, str], content: bytes) -> Problem:
    """Decide what an error response calls for."""
    whole = content[:20_000].decode(errors="replace")
    said = f"HTTP {status}: {_message(_json(content), content)}"
    if status == 401 or (status < 500 and _BAD_KEY.search(whole)):
        return Problem("stop", said, "Check the key in the environment.")
    if status == 402 or "insufficient_quota" in whole:
        return Problem("stop", said, "Add credit to the account.")
    if status == 403:
        return Problem("stop", said, "Check that the key may use this model.")
    if _TOO_MANY_IMAGES.search(whole):
        return Problem("stop", said, """Let the server take more, as in --limit-mm-per-prompt '{"image": 8}'.""")
    if status in (408, 409, 425, 429) or status >= 500:
        return Problem("retry", said, wait=_retry_after(headers, whole))
    if status in (404, 405) or status < 400 or _NO_MODEL.search(whole):
        return Problem("stop", said, "Check the model's name, and --base-url, which usually ends in /v1.")
    if _BLOCKED.search(whole):
        return Problem("refused", said)
    if status == 413 or _TOO_LONG.search(whole):
        return Problem("skip", said, "Give the server a longer context, or use a smaller --image-size.")
    if _BAD_PARAMETER.search(whole):
        return Problem("stop", said, "Change that setting, or leave it out, as in --set temperature=null.")
    return Problem("skip", said)


def _json(content: bytes) -> dict[str, Any]:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return _mapping(body[0] if isinstance(body, list) and body else body)  # Gemini wraps its errors in a list


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(text for part in content if isinstance(text := _mapping(part).get("text"), str))
    return content if isinstance(content, str) else ""


def _message(body: dict[str, Any], content: bytes) -> str:
    error = body.get("error")
    message = _mapping(error).get("message") or error or body.get("message") or body.get("detail")
    return " ".join(str(message or content[:20_000].decode(errors="replace")).split())


def _usage(usage: dict[str, Any]) -> Usage:
    def count(value: Any) -> int:
        return int(value) if re.fullmatch(r"[0-9]{1,12}", str(value)) else 0

    prompt = count(usage.get("prompt_tokens"))
    # Thinking is billed as output, but some servers count it only in the total.
    output = max(count(usage.get("completion_tokens")), count(usage.get("total_tokens")) - prompt)
    cached = count(_mapping(usage.get("prompt_tokens_details")).get("cached_tokens"))
    return Usage(prompt, output, min(cached, prompt), requests=1)


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    """Seconds to wait, from a header in milliseconds, seconds or as a date, or from Gemini's `retryDelay`."""
    number = r"\d{1,9}(?:\.\d+)?"
    if re.fullmatch(number, milliseconds := headers.get("retry-after-ms", "").strip()):
        return float(milliseconds) / 1000
    if re.fullmatch(number, after := headers.get("retry-after", "").strip()):
        return float(after)
    try:
        moment = parsedate_to_datetime(after)
    except (ValueError, OverflowError):
        delay = re.search(rf'"retryDelay":\s*"({number})s"', body)
        return float(delay[1]) if delay else None
    return max(0.0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
