"""Whether a run's figures may stand beside the published ones, and if not, each reason."""

from collections.abc import Iterator
from typing import Any

from sate_gym.metrics.reward import STEP_PENALTY
from sate_gym.runs.records import Manifest
from sate_gym.runs.results import value_text
from sate_gym.runs.run import Run
from sate_gym.sate.records import ENV_IDS, Setting

SIZES: dict[Setting, int] = {"active": 1615, "passive": 910}
DATASETS = frozenset(
    ("4d-or", "core4d", "ego-exo4d", "egohumans", "harmony4d", "hoi-m3", "m3gym", "mm-or", "mvmhat", "replay")
)
"""Those that SATE-Bench's scenes come from."""

_ENVIRONMENTS: dict[str, dict[str, Any]] = {
    ENV_IDS["active"]: {"image_size": [1280, 720], "max_turns": 8, "step_penalty": STEP_PENALTY},
    ENV_IDS["passive"]: {"image_size": [1280, 720], "max_turns": 1, "step_penalty": 0.0},
}
_HEADINGS = {
    "image_size": "picture size",
    "max_turns": "turn limit",
    "max_tokens": "token limit",
    "parser": "reply rule",
}
_HARMLESS = ("stretch", "tasks")
"""The reference stretches pictures too, and a choice of tasks is among the reasons why a run is partial."""


def is_sate_bench(source: Any) -> bool:
    """Whether a source holds SATE-Bench's own questions, or some of them.

    They are known by their source datasets, and by having neither a split nor evidence, as all that we write has.
    """
    if source.indices is None or source.summary.generated or getattr(source, "splits", None):
        return False
    questions = map(source.question, source.indices)
    return all(one.dataset.lower() in DATASETS and one.image_paths and not one.evidence for one in questions)


def question_departures(sources: list[Any]) -> Iterator[str]:
    """Why the data is not the whole of the benchmark's. Questions that a run skips are counted elsewhere."""
    if len(sources) > 1 or not is_sate_bench(source := sources[0]):
        yield "questions: they are not SATE-Bench's own"
    elif (total := source.summary.total) != (size := SIZES[source.setting]):
        yield f"questions: the file has {total:,}, and SATE-Bench's has {size:,}"


def departure(name: str, value: Any, published: Any) -> str:
    """The reason that one setting gives.

    >>> departure("image_size", (640, 360), (1280, 720)), departure("max_tokens", 64, None)
    ('picture size: 640×360, not 1280×720', 'token limit: 64, where the paper sets none')
    """
    instead = "where the paper sets none" if published is None else f"not {value_text(name, published)}"
    return f"{_HEADINGS.get(name, name)}: {'none' if value is None else value_text(name, value)}, {instead}"


def comparability(run: Run, partial_reasons: list[str]) -> dict[str, Any]:
    """The keys of `metrics.json` that say so. A run from before they were recorded has none."""
    manifest = run.manifest
    if manifest.departures is None:
        return {}
    reasons = incomparable_reasons(manifest, partial_reasons)
    trained = {} if manifest.from_checkpoint is None else {"from_checkpoint": manifest.from_checkpoint}
    return {"comparable": not reasons, "incomparable_reasons": reasons, **trained}


def incomparable_reasons(manifest: Manifest, partial_reasons: list[str]) -> list[str]:
    """The departures that were recorded, those of the environment, and the questions that were left out."""
    reasons, published = list(manifest.departures or ()), _ENVIRONMENTS[manifest.env]
    for name, value in manifest.env_settings.items():
        if name == "wrappers":
            reasons.append("wrappers: the environment was wrapped")
        elif name not in _HARMLESS and (list(value) if isinstance(value, tuple) else value) != published.get(name):
            reasons.append(departure(name, value, published.get(name)))
    return reasons + [f"skipped questions: {reason}" for reason in partial_reasons]
