"""Find the JSON in a reply, however it is wrapped, misspelt or cut off.

Repair libraries complete a truncated value, so that `[10, 20, 30, 4` becomes a box that the model never gave. Here
whatever is unfinished is dropped, and the rest is kept.
"""

import re
from collections.abc import Iterator
from typing import Any

MAX_DEPTH = 32

_OPENING = re.compile(r"[\[{]|\((?=\s*-?\d)")
_TOKEN = re.compile(
    r"""
      (?P<skip>[\s,;`]+ | //[^\n]* | \.\.\.+ | … | \\[nrt])
    | (?P<open>[\[{(]) | (?P<close>[\]})]) | (?P<colon>[:=])
    | \\?["“](?P<double>(?:[^"“”\\\n]|\\[^"“\n])*+)\\?["”] | '(?P<single>[^'\n]*+)'
    | (?P<word>\d+(?::\d\d){1,2}(?:\.\d+)?(?![\d,]*\s*[\[{]) | [^\s,;`\[\]{}():="]+(?:[ ]?(?:seconds?|secs?|s)\b)?)
    | (?P<other>.)
    """,
    re.X | re.S,
)
_NUMBER = re.compile(r"[-+]?(?:\d++(?:\.\d*+)?|\.\d++)(?:[eE][-+]?\d++)?")
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_COLON = object()


def values_in(text: str) -> Iterator[tuple[str, Any]]:
    """Each outermost list or mapping, with the prose before it. Numbers are floats, and keys are text.

    >>> list(values_in("Here: ```json {'a': [[1, 2], [3, 4"))
    [('Here: ```json ', {'a': [[1.0, 2.0]]})]
    """
    position = 0
    while opening := _OPENING.search(text, position):
        value, end = _read(text, opening.start())
        yield text[position : opening.start()], value
        position = end


def number_in(value: Any) -> float | None:
    """A number, even if it was written as text."""
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        value = float(value)
    return value if isinstance(value, float) and abs(value) < 1e8 else None


def _read(text: str, start: int) -> tuple[Any, int]:
    unfinished: list[tuple[str, list[Any]]] = []
    for token in _TOKEN.finditer(text, start):
        kind = token.lastgroup or ""
        if kind == "open":
            if len(unfinished) == MAX_DEPTH:
                return None, token.end()
            unfinished.append((token[0], []))
        elif kind == "close":
            value = _built(*unfinished.pop())
            if not unfinished:
                return value, token.end()
            unfinished[-1][1].append(value)
        elif kind == "colon":
            unfinished[-1][1].append(_COLON)
        elif kind in ("double", "single"):
            unfinished[-1][1].append(token[kind])
        elif kind == "word" and token.end() < len(text):  # the last one may have lost its end
            number = number_in(token[0])
            unfinished[-1][1].append(_CONSTANTS.get(token[0].lower(), token[0]) if number is None else number)
        elif kind == "other" and token[0] == '"' and "\n" not in text[token.end() : token.end() + 2000]:
            break
    return _closed(unfinished), len(text)


def _closed(unfinished: list[tuple[str, list[Any]]]) -> Any:
    """Close what the end of the text left open. A plain list is not known to be whole, and goes."""
    value = None
    for bracket, items in reversed(unfinished):
        items = [*items, value] if value else items
        whole = bracket == "{" or any(isinstance(item, list | dict) for item in items)
        value = _built(bracket, items) if whole else None
    return value


def _built(bracket: str, items: list[Any]) -> Any:
    if bracket != "{" or (items and _COLON not in items):
        return [item for item in items if item is not _COLON]
    return {
        f"{key:g}" if isinstance(key, float) else str(key): value
        for key, colon, value in zip(items, items[1:], items[2:], strict=False)
        if colon is _COLON and value is not _COLON and isinstance(key, str | float)
    }
