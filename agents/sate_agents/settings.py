"""The settings of a run as a whole, and those that every chat policy shares."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from sate_gym.core.settings import STORED, Amount, Count, Group, Location, Parse, Positive, one_or_more
from sate_gym.runs.records import Prices

_DECIMAL_COMMA = "a comma separates the prices, so write decimals with a point, as in 0.25,2, and a free input as 0.0"


def _prices(value: Any) -> Any:
    """Accept `1.25,10` and `[1.25, 10]`, but not what may have been written with a decimal comma."""
    parts = value.split(",") if isinstance(value, str) else value
    if isinstance(parts, list | tuple):
        if len(parts) not in (2, 3, 4):
            raise ValueError(f"give INPUT,OUTPUT[,CACHED[,CACHE_WRITE]] for a million tokens; {_DECIMAL_COMMA}")
        whole = isinstance(value, str) and re.fullmatch(r"\d+(,\d+)+", value.strip())
        numbers = list(map(float, parts))
        implausible = numbers[0] == 0 < numbers[1] or max(numbers[2:3], default=0) > numbers[0]
        implausible |= not all(numbers[0] <= price <= 2 * numbers[0] for price in numbers[3:])
        if whole and (implausible or any(re.fullmatch(r"0\d+", part.strip()) for part in parts)):
            raise ValueError(f"that is ambiguous: {_DECIMAL_COMMA}")
        value = dict(zip(("input", "output", "cached", "cache_write"), numbers, strict=False))
    prices = msgspec.convert(value, Prices, strict=False)
    if not all(
        0 <= price < 1e12 for price in (prices.input, prices.output, prices.cached or 0, prices.cache_write or 0)
    ):
        raise ValueError("prices must be numbers from 0 up")
    return prices


class RunSettings(Group, frozen=True):
    """What a run may cost, and how much it does at once."""

    prices: Annotated[Prices | None, Parse(_prices)] = None
    """The prices of a million tokens, as `INPUT,OUTPUT`, then optionally those of reading and of writing the cache.
    By default the cost is what the server bills, if it says."""
    budget: Amount | None = None
    """Stop when the run has cost this much, over all its starts. It needs `prices`. By default no limit."""
    concurrency: Annotated[int, Meta(ge=1, le=1024)] | None = None
    """How many episodes to have in flight. By default 16 for an API or a local model on a GPU, 64 for vLLM and SGLang,
    4 for llama.cpp, Ollama or a local model on a CPU, and 1 for a baseline."""
    reader_prices: Annotated[Prices | None, Parse(_prices)] = None
    """The prices of the second model that `reader` names. By default `prices`."""
    resume_edited: bool = False
    """Resume the run in `--out` although your code has changed, as after mending a crash. Its results then say so."""


class Prompting(Group, frozen=True):
    """What a chat model is shown."""

    prompt: Annotated[str, STORED, Location(("letter", "think", "plain", "paper"))] = "letter"
    """`letter` asks for the answer alone, and `think` for reasoning first. `paper` is the wording of SATE-Bench's
    authors, and the default on their questions. Anything else is the path of their prompts or of a template."""
    think_tag: Annotated[Literal["think", "thinking"], STORED] = "think"
    """The tag that a prompt asks for around reasoning. Qwen3-VL's Instruct models write only `<thinking>`."""
    blind: bool = False
    """Send the words without any picture, for a baseline that shows what the wording alone gives away."""


class Sampling(Group, frozen=True):
    """How a chat model writes its reply."""

    temperature: Amount | None = 0.0
    """0 is greedy, and null leaves it to the server."""
    max_tokens: Annotated[Count | None, STORED] = None
    """The most tokens in one reply. By default a server's own limit; for a local model, 2,048, or 4,096
    on SVAG and 8,192 if it thinks. Only a limit that you give can cost an answer."""
    repetition_penalty: Positive | None = None
    """Above 1, it discourages tokens that have been used. By default none."""


class Decoding(Group, frozen=True):
    """Whether a reply is written or chosen."""

    decoding: Annotated[Literal["generate", "choose"], STORED] = "generate"
    """`choose` takes the likeliest legal letter from one forward pass, and needs a local model."""


class Wrapping(Group, frozen=True):
    """Gymnasium wrappers of your own."""

    wrappers: Annotated[list[Any], Location(), Parse(one_or_more)] = []
    """Classes, functions or `py:` references. Each is called with the environment, the first innermost."""


class FactorySettings(Group, frozen=True):
    """A policy of your own."""

    policy_args: dict[str, Any] = {}
    """The arguments of a `py:` factory, as in `policy.threshold=60`."""


GROUPS = (RunSettings, Prompting, Sampling, Decoding, Wrapping, FactorySettings)
