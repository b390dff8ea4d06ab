"""What a run folder stores. `FORMAT` in `run.json` versions every file in the folder, and `stored` opens each."""

from typing import Any, Literal

import msgspec

from sate_gym.core.sources import DataSummary

FORMAT = 2

Access = Literal["observations", "whole-video", "labels"]
"""What a policy may see. Results are comparable only within one level."""

Status = Literal["ok", "unreadable", "refused", "cut_off"]

INNER, GIVEN = "inner.", "config."
"""How a policy's recorded settings begin if they are those of a part that it holds, or were given to its factory."""
CODE = ("policy_fingerprint", "code_fingerprint")
"""The keys of a run's identity that stand for the user's code."""


class Usage(msgspec.Struct, frozen=True, omit_defaults=True):
    """Tokens used. Two can be added together.

    Attributes:
        input_tokens: All that was sent, cached tokens included.
        output_tokens: All that was written, reasoning included.
        cached_tokens: The part of the input that the provider had cached.
        requests: How many calls were made.
        cache_write_tokens: The part of the input that the provider wrote to its cache.
        billed: What the provider said that it charges, if it did.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    requests: int = 0
    cache_write_tokens: int = 0
    billed: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Usage(*(mine + theirs for mine, theirs in pairs))


class Prices(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The user's prices for a million tokens, in any one currency."""

    input: float
    output: float
    cached: float | None = None
    """For input that the provider had cached; by default the same as other input."""
    cache_write: float | None = None
    """For input that it wrote to its cache; by default a quarter more than other input, as is usual."""

    def cost(self, usage: Usage) -> float:
        """What the tokens come to, or what the provider billed for them if that is more."""
        written = 1.25 * self.input if self.cache_write is None else self.cache_write
        cached = self.input if self.cached is None else self.cached
        fresh = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens
        sent = fresh * self.input + usage.cached_tokens * cached + usage.cache_write_tokens * written
        return max((sent + usage.output_tokens * self.output) / 1e6, usage.billed)


class Decision(msgspec.Struct, frozen=True, omit_defaults=True):
    """One turn's action, and how the policy came to it. Return one from `Policy.act` to log all that.

    Attributes:
        action: What the environment is given. In the log, it is in its JSON form.
        reasoning: The model's thinking, apart from its reply.
        status: `ok`, `unreadable`, `refused` or `cut_off`. Results count all but the first.
        usage: The tokens that the turn took.
    """

    action: Any
    reply: str | None = None
    """The model's text, exactly as it came."""
    reasoning: str = ""
    status: Status = "ok"
    usage: Usage = Usage()
    reader_usage: Usage = Usage()
    """Spent on a second model that read the reply."""
    details: dict[str, Any] = {}
    """Anything else worth keeping, as JSON values: letter probabilities, earlier attempts."""

    @property
    def probabilities(self) -> dict[str, float] | None:
        """The probability that the model gave to each legal letter, or None if it gave none."""
        given = self.details.get("probabilities")
        return dict(given) if isinstance(given, dict) else None


class EpisodeRecord(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One line of `episodes.jsonl`: a finished episode."""

    index: int
    reward: float
    """The benchmark's own, whatever wrappers made of it."""
    turns: list[Decision]
    """One for each step of the benchmark's own environment."""
    outcome: dict[str, Any]
    """The benchmark's own facts, from `Benchmark.outcome`. Enough to score the run without its data."""
    seconds: float = 0.0
    generated: bool = False
    shaped_reward: float | None = None
    """What the wrappers gave, if there were any."""


class PendingTurn(msgspec.Struct, frozen=True):
    """One line of `pending.jsonl`: a model's turn in an episode that has not finished, kept so as not to pay again."""

    index: int
    turn: int
    decision: Decision


class Failure(msgspec.Struct, frozen=True, omit_defaults=True):
    """One line of `failures.jsonl`: why an episode was left to be done, and what its last turn cost in vain."""

    index: int
    turn: int
    reason: str
    usage: Usage = Usage()


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """`run.json`."""

    format: int = FORMAT
    env: str
    policy: str
    access: Access
    seed: int
    data: DataSummary
    env_settings: dict[str, Any]
    policy_settings: dict[str, Any]
    planned: int
    """How many episodes the run should have."""
    available: int | None
    """How many it would have without a limit. None for endless data."""
    prices: Prices | None = None
    reader_prices: Prices | None = None
    seconds: float = 0.0
    """Wall-clock time spent playing, over all the times the run was started."""
    created: str = ""
    versions: dict[str, str] = {}
    earlier_rules: bool = False
    """Whether it was made under other rules than the current ones. Such a run can be read, but not resumed."""
    policy_fingerprint: str = ""
    """Of a policy that was given as a Python object. It tells apart those that share a name."""
    code_fingerprint: str | None = None
    """Of the user's other code behind the policy and the environment. Empty if there is none, and None if unknown."""
    edits: int = 0
    """How often the user had it resumed, with `resume_edited`, although that code had changed."""
    answered_by: dict[str, list[str]] = {}
    """For each hosted model, what its server called it."""
    departures: list[str] | None = None
    """How its questions and its policy differ from those behind the benchmark's published figures. None if unknown."""
    from_checkpoint: list[str] | None = None
    """For a checkpoint that we trained, the settings that it kept from its training."""

    def identity(self) -> dict[str, Any]:
        """Everything that decides what an episode comes to. Runs that differ here must not be mixed."""
        own = {"env": self.env, "policy": self.policy, "access": self.access, "seed": self.seed}
        own |= {name: value for name in CODE if (value := getattr(self, name))}
        own |= {"earlier_rules": True} if self.earlier_rules else {}
        settings = {**self.policy_settings, **self.env_settings, **own, "data": self.data.fingerprint}
        return dict(msgspec.json.decode(msgspec.json.encode(settings, order="sorted")))

    def cost(self, usage: Usage, reader_usage: Usage) -> float | None:
        """What these tokens cost, if prices were given or a bill came. A reader's prices default to the policy's."""
        if self.prices is None:
            return usage.billed + reader_usage.billed or None
        return self.prices.cost(usage) + (self.reader_prices or self.prices).cost(reader_usage)
