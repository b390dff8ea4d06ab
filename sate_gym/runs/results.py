"""A run's results: written into its folder, printed, and put in the words that every table and page shares."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from rich.console import Console

from sate_gym.core.errors import DataError
from sate_gym.core.files import read_json, replacing, write_json
from sate_gym.runs.benchmark import benchmark_type
from sate_gym.runs.figures import COLUMNS, episode_figures, figure, plain
from sate_gym.runs.log import encode_line
from sate_gym.runs.records import EpisodeRecord, Manifest
from sate_gym.runs.registration import BENCHMARKS
from sate_gym.runs.run import EPISODES, METRICS, Run
from sate_gym.runs.stored import rule_name, write_manifest

NO_RULE = "none (no replies to read)"
GENERATED = "Generated scenes: these are not benchmark results."


def write_run(folder: Path, manifest: Manifest, episodes: Iterable[EpisodeRecord]) -> dict[str, Any]:
    """Make a whole run folder of episodes that are already played. Returns its figures."""
    with replacing(folder / EPISODES) as scratch, scratch.open("wb") as log:
        log.writelines(map(encode_line, episodes))
    write_manifest(folder, manifest)
    return write_results(Run(folder))


def write_results(run: Run) -> dict[str, Any]:
    """Write `metrics.json` and the benchmark's own result files. Returns the figures."""
    benchmark = benchmark_type(run.manifest.env)
    metrics = benchmark.score(run)
    benchmark.export(run)
    write_json(run.folder / METRICS, metrics)
    return metrics


def readable_figures(run: Run) -> dict[str, Any]:
    """`episode_figures`, with any other numbers that the benchmark's `score` gives under `own`.

    Where the benchmark is not registered, those are read from a `metrics.json` that is up to date.
    """
    figures, own = episode_figures(run), None
    if run.manifest.env in BENCHMARKS:
        score = BENCHMARKS[run.manifest.env].score
        own = None if score.__qualname__ == "Benchmark.score" else score(run)
    else:
        with suppress(DataError):
            stored = read_json(run.folder / METRICS, 16 * 2**20)
            own = stored if isinstance(stored, dict) and stored.get("total_samples") == len(run) else None
    numbers = {
        name: value
        for name, value in (own or {}).items()
        if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
    }
    known = figures.keys() - {column.key for column in COLUMNS}
    return figures | {"own": {k: v for k, v in numbers.items() if k not in known and figures.get(k) != v}}


def print_results(metrics: dict[str, Any], console: Console | None = None) -> None:
    """Print a run's figures, with everything that a reader needs to interpret them."""
    console = console or Console()

    def say(text: str, style: str = "") -> None:
        console.print(plain(text, style), soft_wrap=True)

    say(f"{metrics['env']}  {metrics.get('model', '')}", "bold")
    access = f" | access: {metrics['access']}" if metrics.get("access") else ""
    say(f"data: {metrics['data']} | reply rule: {metrics['parser'] or NO_RULE}{access}")
    for caution in cautions(metrics):
        say(caution, "bold yellow")
    console.print(benchmark_type(metrics["env"]).table(metrics))
    for warning in metrics.get("warnings", ()):
        say(f"WARNING: {warning}", "bold red")
    if shaped := metrics.get("shaped"):
        say(f"Wrapped in {', '.join(shaped['wrappers'])}.", "yellow")
        say(f"Shaped reward: {figure(shaped['avg_reward'], '.3f')} on average. The table is the benchmark's own.")
    for name, text in spending(metrics).items():
        say(f"{name}: {text}")


def cautions(metrics: Mapping[str, Any]) -> list[str]:
    """What must stand above a run's figures."""
    found = [GENERATED] if metrics["generated"] else []
    if metrics["partial"]:
        found.append(f"PARTIAL result: {'; '.join(metrics['partial_reasons'])}.")
    if (reasons := metrics.get("incomparable_reasons")) and not metrics["generated"]:
        found.append(incomparable_text(reasons))
    if metrics.get("from_checkpoint"):
        found.append(trained_text(metrics["from_checkpoint"]))
    return found


def incomparable_text(reasons: Iterable[str]) -> str:
    """Why a result does not compare with the published ones."""
    return f"NOT COMPARABLE with the published figures ({'; '.join(reasons)})."


def trained_text(settings: Iterable[str]) -> str:
    """What a checkpoint brought to its run."""
    return f"The checkpoint keeps these settings of its training: {', '.join(settings)}."


def spending(metrics: Mapping[str, Any]) -> dict[str, str]:
    """The replies that failed, the tokens and the cost, under their headings, as far as the run has any."""
    lines = {}
    if replies := metrics.get("replies"):
        lines["Replies"] = ", ".join(f"{count:,} {status.replace('_', ' ')}" for status, count in replies.items())
    for name, key in (("Tokens", "usage"), ("Second reader's tokens", "reader_usage")):
        if (usage := metrics.get(key)) and usage["requests"]:
            line = "{input_tokens:,} in ({cached_tokens:,} cached), {output_tokens:,} out, {requests:,} requests"
            lines[name] = line.format(**usage)
    if names := metrics.get("answered_by"):
        lines["Answered by"] = ", ".join(names)
    if metrics.get("cost") is not None:
        billed = (metrics.get("usage") or {}).get("billed")
        lines["Cost" if billed else "Cost at the prices given"] = f"{metrics['cost']:,.4f}"
    return lines


def reply_alarm(metrics: Mapping[str, Any]) -> str:
    """The warning that many of a run's replies could not be used, or nothing."""
    return " ".join(metrics.get("warnings", ()))


def wrapped_text(wrappers: Any) -> str:
    """The warning that goes with a wrapped run."""
    return (
        f"WRAPPED in {value_text('', wrappers)}: the policy did not play the plain environment. "
        "The figures are the benchmark's own, but for the shaped reward."
    )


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


def setting_cell(name: str, value: Any) -> Any:
    """A setting's value for a data frame or CSV, where a list is written as on the command line."""
    return value_text(name, value).replace("×", "x") if isinstance(value, list | tuple) else value


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names.

    >>> flattened({"parameters": {"temperature": 0}, "prompt": "think"})
    {'parameters.temperature': 0, 'prompt': 'think'}
    """
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        flat |= flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat
