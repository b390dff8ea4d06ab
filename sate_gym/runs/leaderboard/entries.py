"""Results of any origin in one shape, and what their episodes give: means over seeds, and paired differences."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from sate_gym.metrics.intervals import FRACTION, Bounds, ResampledMeans, codes
from sate_gym.runs.leaderboard.table import DIFFERENCE, Column, Figure
from sate_gym.runs.results import flattened, value_text

NOT_SET = "default"
UNRECORDED = "not recorded"
RECIPE = "recipe"
"""A recorded setting: the run plays what a grid trained by this recipe, so each seed and value has other weights."""
_WHICH_WEIGHTS = ("fingerprint", "model", "revision", "checkpoint", "adapter")
"""How the settings end that say which weights a policy has. Checkpoints under one name differ in these."""


class Item(NamedTuple):
    """One episode's scores, from which paired differences are taken.

    Args:
        cluster: What it shares with episodes that are not independent of it, such as its scene or video.
        group: Its task or dataset.
        scores: Its own value of each figure, under the key of that figure's column.
    """

    cluster: Hashable
    group: str
    scores: dict[str, float]


class Conditions(NamedTuple):
    """Results are ranked together only where all of these agree."""

    env: str
    fingerprint: Hashable
    settings: str
    access: str
    rule: str | None
    """None for a policy without replies, whose result is the same under every rule."""
    partial: bool
    episodes: frozenset[int]

    @property
    def questions(self) -> Hashable:
        """Equal for results that can be paired episode by episode."""
        return self.env, self.fingerprint, self.episodes


@dataclass(eq=False)
class Entry:
    """One result, as `read_entries` gives it.

    Attributes:
        path: Where it was read from.
        name: What its row is called, before any settings are added to tell it from others.
        model: Equal for all runs of one model: the policy in full, or the name that the user gave.
        conditions: What must agree for results to be ranked together.
        metrics: Its figures, as in `metrics.json`.
        items: Each episode's scores, by index.
        data: The data's name and fingerprint, for people.
        origin: The data's name if it has a scheme, or else its file's folder.
        method: The policy's own settings, and the seed.
        image_size: The size of the pictures, where the environment has such a setting.
        note: A footnote for its table.
        env_settings: The environment's settings.
        policy: The policy in full, whatever name the user gave.
        named: Whether the user gave the name.
        bounds: The least and the most of each score in `items`, where they are known.
        flags: What a reader must know of this result, in a few words each.
        repeats: The runs whose mean this is, if it stands for several seeds.
        tuned: For a tuned checkpoint, what belongs to its method and so does not keep it from its base model's table:
            `rule`, and the names of settings of the environment.
    """

    path: Path
    name: str
    model: str
    conditions: Conditions
    metrics: dict[str, Any]
    items: dict[int, Item]
    data: str
    origin: str = ""
    method: dict[str, Any] = field(default_factory=dict)
    image_size: tuple[int, ...] = ()
    note: str = ""
    env_settings: dict[str, Any] = field(default_factory=dict)
    policy: str = ""
    named: bool = False
    bounds: dict[str, Bounds] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    repeats: tuple["Entry", ...] = ()
    tuned: frozenset[str] = frozenset()

    @property
    def runs(self) -> tuple["Entry", ...]:
        """The single runs that it stands for."""
        return self.repeats or (self,)

    @property
    def settings(self) -> dict[str, Any]:
        """The policy's and the environment's settings together, nested ones under dotted names."""
        return flattened(self.method | self.env_settings)

    def setting_name(self, wanted: str) -> str | None:
        """Its own name for a setting. `temperature` also finds `parameters.temperature`."""
        names = self.settings
        return wanted if wanted in names else next((name for name in names if name.endswith(f".{wanted}")), None)

    def setting(self, wanted: str) -> Any:
        """A setting's value, or None if it has none."""
        return self.settings.get(self.setting_name(wanted) or "")

    def is_at(self, place: str) -> bool:
        """Whether a path names it, or one of its runs."""
        try:
            return any(Path(place).expanduser().resolve() == run.path.resolve() for run in self.runs)
        except (OSError, ValueError, RuntimeError):
            return False


def along_text(entry: Entry, by: str | None) -> str:
    """A result's value of the setting that a table compares along. Empty if it compares along none."""
    if by is None:
        return ""
    value = entry.setting(by)
    return NOT_SET if value is None else value_text(by, value)


def is_called(entry: Entry, name: str, wanted: str) -> bool:
    """Whether the user means this result by a row's name, a policy or a path."""
    return wanted in (name, entry.name, entry.model) or entry.is_at(wanted)


def unlike(entry: Entry, other: Entry, by: str | None) -> dict[str, Any]:
    """One result's reply rule and settings of the environment, as far as they differ from another's."""
    names = [name for name in entry.env_settings | other.env_settings if name != by]
    found = {name: value for name in names if (value := entry.env_settings.get(name)) != other.env_settings.get(name)}
    rules = entry.conditions.rule, other.conditions.rule
    return found | ({"rule": rules[0]} if all(rules) and rules[0] != rules[1] else {})


def may_join(entry: Entry, host: Entry, by: str | None) -> bool:
    """Whether a result shares another's table although its rule or settings differ.

    A tuned checkpoint does, where the difference comes with its tuning. So do runs that all compare with the
    published figures.
    """
    own, its = entry.conditions, host.conditions
    if (own.questions, own.access, own.partial) != (its.questions, its.access, its.partial):
        return False
    if entry.metrics.get("comparable") and host.metrics.get("comparable"):
        return True
    same_prompt = entry.method.get("prompt_fingerprint") == host.method.get("prompt_fingerprint")
    return bool(entry.tuned) and unlike(entry, host, by).keys() <= entry.tuned - ({"rule"} if same_prompt else set())


def merge_seeds(entries: Sequence[Entry]) -> list[Entry]:
    """Merge the runs of one policy and settings that differ in their seed.

    Under a name that the user gave, the policy may differ instead, as checkpoints of several training seeds do.
    """
    alike: dict[Hashable, list[Entry]] = {}
    for entry in entries:
        alike.setdefault((entry.conditions, entry.model, entry.named, method_key(entry)), []).append(entry)
    merged = []
    for runs in alike.values():
        distinct = len({(run.policy, run.method.get("seed")) for run in runs}) == len(runs)
        merged += [_mean(runs)] if len(runs) > 1 and distinct else runs
    return merged


def method_key(entry: Entry) -> tuple[tuple[str, str], ...]:
    """A result's own settings, but for those that tell its repeats apart."""
    ignored = _WHICH_WEIGHTS if entry.named or RECIPE in entry.method else ()
    settings = flattened(entry.method).items()
    kept = {
        name: value_text(name, value)
        for name, value in settings
        if name != "seed" and value is not None and (name.startswith("prompt") or not name.endswith(ignored))
    }
    return tuple(sorted(kept.items()))


def _mean(runs: Sequence[Entry]) -> Entry:
    runs = sorted(runs, key=lambda run: (run.method.get("seed", 0), run.policy))
    first, items = runs[0], {}
    for index, item in first.items.items():
        each = [run.items[index].scores for run in runs]
        names = [name for name in item.scores if all(name in scores for scores in each)]
        items[index] = item._replace(scores={name: fmean(scores[name] for scores in each) for name in names})
    shared = {name: value for name, value in first.method.items() if all(run.method.get(name) == value for run in runs)}
    flags = list(dict.fromkeys(flag for run in runs for flag in run.flags))
    return replace(first, items=items, method=shared, flags=flags, repeats=tuple(runs))


def item_means(items: Mapping[int, Item], columns: Sequence[Column], bounds: Mapping[str, Bounds]) -> dict[str, Figure]:
    """The mean of each column's score, with its interval. Columns that some item has no score for are left out."""
    ordered = [items[index] for index in sorted(items)]
    columns = [column for column in columns if all(column.key in item.scores for item in ordered)]
    if not ordered or not columns:
        return {}
    table = np.array([[item.scores[column.key] for column in columns] for item in ordered], float)
    groups, clusters = codes(item.group for item in ordered), codes(item.cluster for item in ordered)
    draws = ResampledMeans(table, clusters, groups, [bounds.get(column.key) for column in columns])
    figures = {}
    for place, column in enumerate(columns):
        if column.by_group:
            mean = fmean(fmean(table[groups == group, place]) for group in np.unique(groups))
            figures[column.key] = Figure(mean, draws.over_groups(place))
        else:
            figures[column.key] = Figure(fmean(table[:, place]), draws.overall(place))
    return figures


def paired(entry: Entry, baseline: Entry, columns: Sequence[Column]) -> dict[str, Figure]:
    """One result minus another on the same episodes, for the columns of differences."""
    items = {}
    for index, item in entry.items.items():
        other = baseline.items[index].scores
        changes = {DIFFERENCE + name: score - other[name] for name, score in item.scores.items() if name in other}
        items[index] = item._replace(scores=changes)
    bounds = {
        DIFFERENCE + name: (own[0] - its[1], own[1] - its[0])
        for name, own in entry.bounds.items()
        if own and (its := baseline.bounds.get(name))
    }
    return item_means(items, [column for column in columns if column.part == "difference"], bounds)


def gap(first: Mapping[int, Item], second: Mapping[int, Item], scenes_known: bool) -> Figure:
    """One accuracy minus another, on different questions. What is resampled together is their scenes, if known."""
    sides = [[side[index] for index in sorted(side)] for side in (first, second)]
    values = [[item.scores["accuracy"] for item in side] for side in sides]
    clusters = [item.cluster if scenes_known else (n, item.cluster) for n, side in enumerate(sides) for item in side]
    groups = np.repeat([0, 1], [len(side) for side in sides])
    draws = ResampledMeans(values[0] + values[1], codes(clusters), groups, [FRACTION])
    return Figure(fmean(values[0]) - fmean(values[1]), draws.between(0, 1, 0))
