"""The words for how a result was obtained, which every page and table puts beside its figures."""

import pkgutil
from collections.abc import Mapping
from typing import Any

import msgspec

from sate_gym.runs.records import Manifest
from sate_gym.runs.registration import benchmark_type
from sate_gym.runs.stored import rule_name

NO_RULE = "none (no replies to read)"
GENERATED = "Generated scenes: these are not benchmark results."


def reply_rule(manifest: Manifest) -> str | None:
    """The rule, with any second reader, since that changes trajectories too. None for a policy without replies."""
    rule, reader = rule_name(manifest), manifest.policy_settings.get("reader")
    return None if rule is None else f"{rule}, then {reader}" if reader else rule


def settings_text(settings: Mapping[str, Any]) -> str:
    """An environment's settings as a phrase.

    >>> settings_text({"max_turns": 8, "image_size": [640, 360], "tasks": None})
    'image size 640×360, max turns 8'
    """
    given = ((name, value) for name, value in sorted(settings.items()) if value is not None)
    return ", ".join(f"{name.replace('_', ' ')} {value_text(name, value)}" for name, value in given) or "none"


def value_text(name: str, value: Any) -> str:
    """One setting's value, for people."""
    if isinstance(value, list | tuple):
        return ("×" if name.endswith("size") else " + ").join(value_text("", item) for item in value)
    return value if isinstance(value, str) else msgspec.json.encode(value, order="sorted").decode()


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names.

    >>> flattened({"parameters": {"temperature": 0}, "prompt": "think"})
    {'parameters.temperature': 0, 'prompt': 'think'}
    """
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        flat |= flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat


def wrapped_text(wrappers: Any) -> str:
    """The warning that goes with a wrapped run."""
    return (
        f"WRAPPED in {value_text('', wrappers)}: the policy did not play the plain environment. "
        "The figures are the benchmark's own, but for the shaped reward."
    )


def reply_alarm(metrics: Mapping[str, Any]) -> str:
    """The warning that many of a run's replies could not be used, or nothing."""
    return " ".join(metrics.get("warnings", ()))


def benchmark_part(env_id: str, name: str) -> Any:
    """The class that a benchmark names as its `report` or `scoreboard`. The run itself never says what to import."""
    part = getattr(benchmark_type(env_id), name)
    return pkgutil.resolve_name(part) if isinstance(part, str) else part
