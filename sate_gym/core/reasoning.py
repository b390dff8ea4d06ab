"""The markers that model families put around their thinking, for every reader of replies."""

import re
from itertools import chain
from typing import NamedTuple


class Markers(NamedTuple):
    """What opens a thought and what ends it. Letter case does not matter."""

    opening: str
    closing: str


MARKERS = (
    # Qwen, GLM, DeepSeek, InternVL, EXAONE, and models that are asked for such tags
    *(Markers(f"<{word}>", f"</{word}>") for word in ("think", "thinking", "thought", "reasoning")),
    Markers("[THINK]", "[/THINK]"),  # Mistral
    Markers("◁think▷", "◁/think▷"),  # Kimi-VL
    Markers("<seed:think>", "</seed:think>"),  # Seed
    Markers("<mm:think>", "</mm:think>"),  # MiniMax
    Markers("<|channel>thought", "<channel|>"),  # Gemma 4
    Markers("<unused94>", "<unused95>"),  # MedGemma
    Markers("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),  # OpenAI's Harmony format
    Markers("<|START_THINKING|>", "<|END_THINKING|>"),  # Cohere
    Markers("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]"),  # Apriel
    Markers("Here is my thought process:", "Here is my response:"),  # Granite
    Markers("<|begin_of_thought|>", "<|end_of_thought|>"),  # OpenThinker and others distilled like it
    Markers("<|inner_prefix|>", "<|inner_suffix|>"),  # Apertus
    Markers("[unused16]", "[unused17]"),  # Pangu
    Markers("[Start thinking]", "[End thinking]"),  # llama.cpp's console
    Markers("<analysis>", "</analysis>"),
    Markers("<scratchpad>", "</scratchpad>"),
    Markers("<reason>", "</reason>"),
)
BOX_TOKENS = (Markers("<|begin_of_box|>", "<|end_of_box|>"), Markers("<|box_start|>", "<|box_end|>"))
"""GLM puts the first pair around any final answer, and Qwen the second around coordinates."""

_FRAMING = re.compile(
    r"\[END FINAL RESPONSE\]|</?response>|<(?:end_of_turn|end_of_utterance|turn\||eos|/s)>"
    r"|<\|(?:(?:START|END)_(?:RESPONSE|TEXT)|(?:begin|end)_of_solution|im_end|eot_id|endoftext|end|return)\|>",
    re.I,
)
"""Tokens around the answer that say nothing themselves. Some servers leave them in."""

_PROSE = {marker.opening.lower() for marker in MARKERS if marker.opening[0].isalpha()}
_OPENING = re.compile("|".join(re.escape(marker.opening) for marker in MARKERS), re.I)
_CLOSING = re.compile("|".join(re.escape(marker.closing) for marker in MARKERS), re.I)


def without_reasoning(reply: str) -> str:
    """What follows a reply's last thought. Nothing, if a thought is opened and never closed.

    A closing marker counts without its opening one, since many chat templates open the thought themselves.
    Where the reasons come last, it is what stands before them.

    >>> without_reasoning("[THINK]A, perhaps.[/THINK]B"), without_reasoning("◁think▷A, unless")
    ('B', '')
    """
    *earlier, text = _CLOSING.split(reply)
    # A model of another family may write an opening that is plain English, and then simply answer.
    if any(found.lower() not in _PROSE for found in _OPENING.findall(text)):
        return ""
    before_thoughts = (piece[: opened.start()] for piece in reversed(earlier) if (opened := _OPENING.search(piece)))
    return next((kept for said in chain([text], before_thoughts) if (kept := _FRAMING.sub("", said)).strip()), "")


def reasoning_in(reply: str) -> str:
    """What a reply holds between its thinking markers.

    >>> reasoning_in("<|channel>thought\\nTwo heads.<channel|>B"), reasoning_in("Two heads.</think>B")
    ('Two heads.', 'Two heads.')
    """
    opened, ended = _OPENING.search(reply), _CLOSING.search(reply)
    if ended is None and (opened is None or opened[0].lower() in _PROSE):
        return ""
    return reply[opened.end() if opened else 0 : ended.start() if ended else None].strip()


def open_thought(prompt: str) -> str:
    """The marker with which a chat template leaves a thought open for the model to go on with, or nothing.

    >>> open_thought("<|im_start|>assistant\\n<think>\\n"), open_thought("assistant\\n<think>\\n\\n</think>\\n\\n")
    ('<think>', '')
    """
    ending = prompt.rstrip().lower()
    return next((marker.opening for marker in MARKERS if ending.endswith(marker.opening.lower())), "")


def closing_of(opening: str) -> str:
    """The marker that ends a thought which `open_thought` has found."""
    return next(marker.closing for marker in MARKERS if marker.opening == opening)


def may_open_thought(template: str, prompt: str) -> bool:
    """Whether a chat template provides for thinking, and the prompt that it made has not closed the thought already."""
    ending = prompt.rstrip().lower()
    return bool(_CLOSING.search(template)) and not any(ending.endswith(marker.closing.lower()) for marker in MARKERS)


def is_marker(token: str) -> bool:
    """Whether a tokenizer's special token is a marker or a part of one, which a reply must keep to be read."""
    spellings = [*(text for pair in (*MARKERS, *BOX_TOKENS) for text in pair), "<answer>", "</answer>"]
    return len(token) > 3 and any(token.lower() in text.lower() for text in spellings)


def begins_thought(token: str) -> bool:
    """Whether a reply's first token can hardly be anything but the start of an opening marker."""
    start = token.strip().lower()
    telling = not start[:1].isalpha() and (len(start) > 2 or not start.isascii())
    return telling and any(marker.opening.lower().startswith(start) for marker in MARKERS)


def without_box_tokens(text: str) -> str:
    """The text with every token of `BOX_TOKENS` taken out, and what stood between them kept.

    >>> without_box_tokens('{"bbox_2d": <|begin_of_box|>[1, 2, 3, 4]<|end_of_box|>}')
    '{"bbox_2d": [1, 2, 3, 4]}'
    """
    for pair in BOX_TOKENS:
        text = text.replace(pair.opening, "").replace(pair.closing, "")
    return text
