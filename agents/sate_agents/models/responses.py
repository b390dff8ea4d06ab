"""Read what a chat completions server sends back: replies, token counts, probabilities, and what an error calls for."""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import accumulate
from typing import Any, Literal, NamedTuple

from sate_agents.chat import SIGNATURE, Reply
from sate_gym.core.reasoning import without_reasoning
from sate_gym.runs.records import Usage

_REFUSED = re.compile(r"content_filter|refus|safety|prohibited|blocklist|recitation|spii", re.I)
_BLOCKED = re.compile(r"content_policy_violation|content_filter|PROHIBITED_CONTENT|flagged_input|requires moderation")
_NO_CREDIT = re.compile(
    r"insufficient_(?:quota|credits?|balance|funds)|credit balance is too low|budget[ _](?:has been |is )?exceeded"
    r"|exceeded ?budget|billing_(?:hard_limit|not_active)|spend(?:ing)?[ _](?:limit|cap)|specified API usage limit",
    re.I,
)
_NO_PICTURES = re.compile(
    r"image input is not supported|not (?:a multimodal model|support (?:image|vision|multimodal))"
    r"|No endpoints found that support image",
    re.I,
)
_BAD_KEY = re.compile(r"API[ _]key[ _](?:not valid|invalid|expired)|invalid_api_key|valid API key", re.I)
_NO_MODEL = re.compile(r"model_not_found|model\b.{0,200}\b(?:does not exist|not found)|(?:unknown|invalid) model", re.I)
_TOO_MANY_IMAGES = re.compile(r"At most \d+ image|limit[-_]mm[-_]per[-_]prompt|too many images", re.I)
_OVERFLOW = re.compile(
    r"context[ _-]?(?:length|window|size|limit|overflow)|max_model_len|maximum (?:model|sequence|prompt) length"
    r"|\bn_ctx\b|(?:prompt|input) (?:is )?too long|input token count.{0,40}exceeds|max_new_tokens. must be <="
    r"|(?:prompt|input) (?:length|tokens?).{0,60}(?:exceed|longer than)|exceeds? the (?:available |maximum )?context",
    re.I,
)
_TOO_LONG = re.compile(r"too (?:long|large)", re.I)
_BAD_PARAMETER = re.compile(
    r"unsupported|unknown (?:name|parameter|field)|unrecogni[sz]ed|not supported|unexpected (?:keys|fields)"
    r"|extra_forbidden|is deprecated",
    re.I,
)
_CACHE_READS = ("cached_tokens", "cache_read_input_tokens", "prompt_cache_hit_tokens")
_CACHE_WRITES = ("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")
_AMOUNT = r"[0-9]{1,9}(?:\.[0-9]+)?(?:e-[0-9]+)?"
_THINKING_PART = re.compile(r"reason|think|thought|analysis")
_AROUND = " \t\r\n*_`$\\{}()[]<>\"'.,:;ĠĊ▁"
_NOTHING_MORE = re.compile(r"(?:\W|</?\|?\w{1,20}\|?>){0,20}")

TOO_LONG_CURE = "Give the server a longer context, or use a smaller --image-size."


class Problem(NamedTuple):
    """A request that gave no reply."""

    remedy: Literal["retry", "skip", "stop", "refused"]
    """Try again; leave this episode to be done; stop the run; or record that the model declined."""
    description: str
    cure: str = ""
    wait: float | None = None
    """How many seconds the server asked us to wait."""
    usage: Usage = Usage()
    """What a response cost that held no reply."""


def read_completion(content: bytes, letters: str = "", words: Mapping[str, str] | None = None) -> Reply | Problem:
    """Read a response of status 200. Anything but a well-formed reply is the server's fault, not the model's.

    `words` has the options' texts by letter, where the model was asked for those rather than for a letter.
    """
    body = _json(content)
    choices = body.get("choices")
    choice = _mapping(choices[0] if isinstance(choices, list) and choices else None)
    if not choice or choice.get("error"):
        return _error_in_success(choice or body, content)
    finish, message = str(choice.get("finish_reason") or ""), _mapping(choice.get("message"))
    parts, usage = _parts(message.get("content")), _usage(_mapping(body.get("usage")))
    text, apart = parts["text"], message.get("reasoning") or message.get("reasoning_content")
    reasoning = parts["reasoning"] + "".join(_parts(apart).values())
    if (refusal := _parts(message.get("refusal"))["text"] or parts["refusal"]) or _REFUSED.search(finish):
        return Reply(refusal or text, reasoning, "refused", usage)
    came = f"(finish_reason {finish or 'absent'}): {json.dumps(choice.get('message', choice), ensure_ascii=False)}"
    at_limit = finish.lower() in ("length", "max_tokens", "model_length")
    no_room = at_limit and usage.input_tokens and not (usage.output_tokens or text or reasoning)
    if no_room or _OVERFLOW.search(finish):
        return Problem("skip", f"the context left no room for a reply {came}", TOO_LONG_CURE, usage=usage)
    if finish.lower() in ("error", "abort"):
        return Problem("retry", f"the server gave up on the reply {came}", usage=usage)
    if not text.strip() and not at_limit:
        if message.get("tool_calls") or message.get("function_call") or re.search("tool|function", finish, re.I):
            cure = "No tools were offered, so turn the server's tool-call parser off."
            return Problem("retry", f"the reply is only a tool call {came}", cure, usage=usage)
        said_nothing = isinstance(message.get("content"), str) and (usage.output_tokens or not usage.input_tokens)
        if parts["other"] or not finish or not (reasoning or said_nothing):
            return Problem("retry", f"the reply holds no text {came}", usage=usage)
    logprobs = choice.get("logprobs")
    probabilities = letter_probabilities(logprobs, text, letters) or word_probabilities(logprobs, text, words or {})
    details = {"content": message["content"]} if parts["other"] and len(came) < 20_000 else {}
    details |= {SIGNATURE: signature} if (signature := _signature(message)) else {}
    return Reply(text, reasoning, "cut_off" if at_limit else "ok", usage, probabilities, details)


def _signature(message: dict[str, Any]) -> dict[str, Any]:
    """Gemini's signature of its thoughts, in the field where Google or OpenRouter puts it and wants it back."""
    listed = message.get("reasoning_details")
    found = {
        "extra_content": {
            maker: {"thought_signature": own["thought_signature"]}
            for maker, own in _mapping(message.get("extra_content")).items()
            if _mapping(own).get("thought_signature")
        },
        "reasoning_details": [
            one for one in (listed if isinstance(listed, list) else ()) if "gemini" in str(_mapping(one).get("format"))
        ],
    }
    return {field: value for field, value in found.items() if value}


def read_error(status: int, headers: Mapping[str, str], content: bytes) -> Problem:
    """Decide what an error response calls for."""
    whole = content[:20_000].decode(errors="replace")
    said = f"HTTP {status}: {_message(_json(content), content)}"
    if status == 401 or (status < 500 and _BAD_KEY.search(whole)):
        return Problem("stop", said, "Check the key in the environment.")
    wait = _retry_after(headers, whole)
    if "in_flight_budget" in whole or (status == 402 and wait is not None and not _NO_CREDIT.search(whole)):
        return Problem("retry", said, "Lower --concurrency, or add credit.", wait)  # it is held by requests in flight
    if status == 402 or _NO_CREDIT.search(whole):
        return Problem("stop", said, "Add credit to the account, or raise its spending limit.")
    if status in (400, 403) and _BLOCKED.search(whole):
        return Problem("refused", said)
    if status == 403:
        return Problem("stop", said, "Check that the key may use this model.")
    if _TOO_MANY_IMAGES.search(whole):
        return Problem("stop", said, """Let the server take more, as in --limit-mm-per-prompt '{"image": 8}'.""")
    if _NO_PICTURES.search(whole):
        return Problem("stop", said, "Use a model that takes pictures. llama.cpp needs its --mmproj file for that.")
    if status >= 500 and "Context size has been exceeded" in whole:  # llama.cpp's requests share one cache
        return Problem("retry", said, f"Lower --concurrency. {TOO_LONG_CURE}")
    if status == 413 or _OVERFLOW.search(whole):  # servers report this under any status
        return Problem("skip", said, TOO_LONG_CURE)
    if status in (408, 409, 425, 429) or status >= 500 or "invalid_prompt" in whole:  # the last is often a false alarm
        return Problem("retry", said, wait=wait)
    if status in (404, 405) or status < 400 or _NO_MODEL.search(whole):
        return Problem("stop", said, "Check the model's name, and --base-url, which usually ends in /v1.")
    if _TOO_LONG.search(whole):
        return Problem("skip", said, TOO_LONG_CURE)
    if _BAD_PARAMETER.search(whole):
        return Problem("stop", said, "Change that setting, or leave it out, as in --set temperature=null.")
    return Problem("skip", said)


def _error_in_success(holder: dict[str, Any], content: bytes) -> Problem:
    """Gateways and some local servers report errors under status 200, perhaps with the true status inside."""
    code = str(_mapping(holder.get("error")).get("code") or holder.get("code"))
    status = int(code) if re.fullmatch(r"[45][0-9][0-9]", code) else 400 if _BLOCKED.search(code) else 500
    problem = read_error(status, {}, content)
    return problem._replace(description=f"the response holds no reply ({_message(holder, content)})")


def _json(content: bytes) -> dict[str, Any]:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return _mapping(body[0] if isinstance(body, list) and body else body)  # Gemini wraps its errors in a list


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _parts(content: Any) -> dict[str, str]:
    """A message's content by kind. It may be text, a part or a list of parts. Only text is the reply."""
    found: dict[str, list[str]] = {"text": [], "reasoning": [], "refusal": [], "other": []}
    for part in content if isinstance(content, list) else [] if content is None else [content]:
        fields = {"text": part} if isinstance(part, str) else _mapping(part)
        kind = "thought" if fields.get("thought") is True else str(fields.get("type", "text"))
        said = fields.get("text", fields.get(kind))
        if _THINKING_PART.search(kind):  # Mistral nests parts of type text in it
            inner = [_mapping(piece).get("text") for piece in said] if isinstance(said, list) else [said]
            found["reasoning"] += [piece for piece in inner if isinstance(piece, str)]
        elif kind in ("text", "output_text", "refusal") and isinstance(said, str):
            found[kind.removeprefix("output_")].append(said)
        else:
            found["other"].append(f"[{kind}]")
    return {kind: "".join(pieces) for kind, pieces in found.items()}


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
    counts = usage | _mapping(usage.get("prompt_tokens_details"))
    cached, written = (max(count(counts.get(name)) for name in names) for names in (_CACHE_READS, _CACHE_WRITES))
    if cached + written > prompt > 0:  # some gateways count only the rest
        prompt += cached + written
        output = count(usage.get("completion_tokens"))
    return Usage(prompt, output, cached if prompt else 0, 1, written if prompt else 0, _bill(usage))


def _bill(usage: dict[str, Any]) -> float:
    """With a key of the user's own, OpenRouter's cost is only its fee."""
    own = _mapping(usage.get("cost")).get("total_cost", usage.get("cost", usage.get("estimated_cost")))
    upstream = _mapping(usage.get("cost_details")).get("upstream_inference_cost") if usage.get("is_byok") else 0
    return math.fsum(float(part) for part in map(str, (own, upstream)) if re.fullmatch(_AMOUNT, part))


def model_named(content: bytes) -> str:
    """The model that a response says it comes from, or nothing."""
    name = _json(content).get("model")
    return name if isinstance(name, str) else ""


def is_stream(content: bytes) -> bool:
    """Whether a response is made of server-sent events, or ends in one."""
    return not _json(content) and bool(re.search(rb"^data:", content, re.M))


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
        delay = re.search(rf'"(?:retryDelay|Retry-After)":\s*"?({number})s?["}},]', body, re.I)
        return float(delay[1]) if delay else None
    return max(0.0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds())


def letter_probabilities(logprobs: Any, text: str, letters: str) -> dict[str, float] | None:
    """How likely each legal letter was where the reply names its own, given that it would be one of them.

    A letter that is not among the alternatives returned gets 0. None if the place cannot be told, or no alternatives
    came.

    >>> top = [{"token": "B", "logprob": -0.5}, {"token": " A", "logprob": -0.5}, {"token": "The", "logprob": -3}]
    >>> letter_probabilities({"content": [{**top[0], "top_logprobs": top}]}, "B", "ABC")
    {'A': 0.5, 'B': 0.5, 'C': 0.0}
    """
    places = _entries(logprobs.get("content") if isinstance(logprobs, dict) else None)
    at = _place_of_letter([place["token"] for place in places], without_reasoning(text).strip(), letters)
    return None if at is None else _shares(places[at], letters, str)


def word_probabilities(logprobs: Any, text: str, words: Mapping[str, str]) -> dict[str, float] | None:
    """How likely each option was to begin the reply. A server tells no more, so their first words must differ.

    >>> top = [{"token": "No", "logprob": -0.5}, {"token": " yes", "logprob": -0.5}, {"token": "The", "logprob": -3}]
    >>> word_probabilities({"content": [{**top[0], "top_logprobs": top}]}, "No", {"A": "Yes", "B": "No"})
    {'A': 0.5, 'B': 0.5}
    """
    firsts = {word.strip().partition(" ")[0].strip(_AROUND).lower(): letter for letter, word in words.items()}
    places = _entries(logprobs.get("content") if isinstance(logprobs, dict) else None)
    tokens, answer = [_as_written(place["token"]) for place in places], without_reasoning(text).strip(_AROUND)
    start = "".join(tokens).rfind(answer) if answer else -1  # what comes before it is thinking
    if start < 0 or not words or len(firsts) < len(words):
        return None
    place = next(place for place, end in zip(places, accumulate(map(len, tokens)), strict=True) if end > start)
    return _shares(place, words, lambda token: firsts.get(token.lower()))


def _shares(
    place: dict[str, Any], letters: Iterable[str], letter_of: Callable[[str], str | None]
) -> dict[str, float] | None:
    """The probability at one place of a reply, shared among the letters that its alternatives stand for."""
    if len(alternatives := _entries(place.get("top_logprobs"))) < 2:
        return None
    if all(other["token"] != place["token"] for other in alternatives):  # a sampled token need not be a likely one
        alternatives.append(place)
    mass = dict.fromkeys(letters, 0.0)
    for other in alternatives:
        if (letter := letter_of(other["token"].strip(_AROUND))) and letter in mass:
            mass[letter] += math.exp(min(other["logprob"], 0))
    total = sum(mass.values())
    return {letter: share / total for letter, share in mass.items()} if total else None


def _as_written(token: str) -> str:
    return token.replace("Ġ", " ").replace("▁", " ").replace("Ċ", "\n")


def _entries(listed: Any) -> list[dict[str, Any]]:
    def sound(entry: Any) -> bool:
        number = entry.get("logprob") if isinstance(entry, dict) else None
        return isinstance(number, int | float) and -1e9 < number < 1 and isinstance(entry.get("token"), str)

    return list(filter(sound, listed)) if isinstance(listed, list) else []


def _place_of_letter(tokens: list[str], answer: str, letters: str) -> int | None:
    """The first naming of the only letter in the answer; or, where it names several, one that ends it."""
    tokens = list(map(_as_written, tokens))
    written = "".join(tokens)
    start = written.rfind(answer) if answer else -1  # what comes before it is thinking
    if start < 0:
        return None
    found = []
    for at, (token, end) in enumerate(zip(tokens, accumulate(map(len, tokens)), strict=True)):
        if len(letter := token.strip(_AROUND)) == 1 and letter in letters:
            place = end - len(token) + token.index(letter) - start
            around = f"{answer[place - 1 : place] if place > 0 else '':1}{answer[place : place + 3]}"
            if 0 <= place < len(answer) and re.match(r"[^\w'-](?!A [a-z])\w(?![\w'-])", around):
                found.append((at, place, letter))
    if len({letter for *_, letter in found}) == 1:
        return found[0][0]
    return found[-1][0] if found and _NOTHING_MORE.fullmatch(answer, found[-1][1] + 1) else None
