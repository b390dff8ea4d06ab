"""Recognise keys and passwords, so that they are taken out before anything is named, stored or shown."""

import hashlib
import os
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from typing import Any

REMOVED = "[removed]"

_CERTAIN = re.compile(
    r"(?:(?:api|access|secret|private|subscription|auth|hf)[_-]?(?:keys?|token)|secrets?|pass(?:word|wd|phrase)"
    r"|credentials?|auth|authorization|bearer|cookie|headers)$",
    re.I,
)
_POSSIBLE = re.compile(r"(?:keys?|tokens?|(?<![a-z])(?:pass|pw|pat|sig|signature|sas|jwt))$", re.I)
_SHAPE = re.compile(
    r"""\bBearer\s+[^\s&"']+
    | \b(?: (?:hf_|gsk_|ghp_|xai-|sk_(?:live_|test_)?)[A-Za-z0-9]{20,} | AIza[\w-]{30,} | AKIA[A-Z0-9]{16} )
    | \beyJ[\w-]{16,}\.[\w.-]+ | (?<![\w/\\.-])sk-[\w-]{16,}
    | (?<=://)[^/\s:]{0,200}:[^/\s@]{1,200}(?=@)""",
    re.X,
)
_ARGUMENT = re.compile(r"(?<=[?&])([\w.-]{1,60})=([^&\s?]+)(?=[&\s]|$)")
_OPAQUE = re.compile(r"(?=.*\d)[A-Za-z0-9]{32,}")
_PUBLIC = re.compile(r"(?:revision|commit|sha\d*|hash|fingerprint|digest|id|model|name)$", re.I)


@lru_cache(maxsize=4096)
def may_name_key(name: Hashable) -> bool:
    """Whether a key could go by this name. `sort_key` could."""
    return bool(_CERTAIN.search(str(name)) or _POSSIBLE.search(str(name))) and not str(name).endswith("_tokens")


def is_key(name: Hashable, value: object) -> bool:
    """Whether a named value is a key. Where the name leaves a doubt, the value must look like one.

    >>> is_key("api_key", "k"), is_key("sort_key", "distance"), is_key("token", "0123456789abcdef")
    (True, False, True)
    """
    if not may_name_key(name) or value is None or isinstance(value, bool):
        return False
    if _CERTAIN.search(str(name)):
        return True
    if isinstance(value, list | tuple | dict):
        return any(is_key(name, item) for item in (value.values() if isinstance(value, dict) else value))
    text = str(value)
    return not re.search(r"[\s<>]", text) and len(text) >= (12 if re.search(r"\d", text) else 20)


def without_keys(value: Any, known: Sequence[str] = ()) -> Any:
    """JSON values without whatever is named or shaped like a key, is `known`, or is a key in the environment.

    >>> without_keys({"top_k": 5, "auth": {"user": "k"}, "policy": "py:mine.py:make?api_key=k&views=2"})
    {'top_k': 5, 'auth': '[removed]', 'policy': 'py:mine.py:make?api_key=[removed]&views=2'}
    """
    held = [os.environ[name] for name in os.environ if may_name_key(name)]
    keys = sorted(
        {*known, *(text for text in held if is_key("key", text) and text[0] not in "/~")}, key=len, reverse=True
    )

    def scrub(text: str) -> str:
        for key in keys:
            text = text.replace(key, REMOVED)
        return _ARGUMENT.sub(
            lambda match: f"{match[1]}={argument_without_key(*match.groups())}", _SHAPE.sub(REMOVED, text)
        )

    return scrubbed(value, is_key, scrub)


def argument_without_key(name: str, value: Any) -> Any:
    """An argument of the user's own code. A long opaque one may be a key or not, so a digest tells it from others."""
    if is_key(name, value):
        return REMOVED
    if isinstance(value, str) and _OPAQUE.fullmatch(value) and not _PUBLIC.search(name):
        return f"[removed-{hashlib.sha256(value.encode()).hexdigest()[:6]}]"
    return value


def keys_in(value: Any, name: Hashable = "") -> Iterator[str]:
    """The texts among JSON values that are keys, if they are long enough to be looked for elsewhere."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from keys_in(item, name if _CERTAIN.search(str(name)) else key)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from keys_in(item, name)
    elif isinstance(value, str) and len(value) >= 8 and (is_key(name, value) or _SHAPE.search(value)):
        yield value


def scrubbed(value: Any, hidden: Callable[[Any, Any], bool], scrub: Callable[[str], str]) -> Any:
    """JSON values without those that are `hidden`, by name and value, and with `scrub` applied to each text."""
    if isinstance(value, dict):
        return {key: REMOVED if hidden(key, item) else scrubbed(item, hidden, scrub) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(scrubbed(item, hidden, scrub) for item in value)
    return scrub(value) if isinstance(value, str) else value
