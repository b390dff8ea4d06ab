"""SATE in a leaderboard: its columns, its bundles, the benchmark's own result files, and the gap to Passive runs."""

import math
import warnings
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from statistics import stdev
from typing import Any

from sate_gym.core.errors import SateGymWarning
from sate_gym.core.files import read_json
from sate_gym.core.sources import scheme_of
from sate_gym.metrics.intervals import Bounds
from sate_gym.metrics.reward import STEP_PENALTY, penalised
from sate_gym.metrics.sate import Outcome, figure_bounds
from sate_gym.runs.leaderboard import Column, Entry, Figure, Item, Layout, Row, Scoreboard, Table
from sate_gym.runs.leaderboard.entries import UNRECORDED, Conditions, gap, is_called, item_means, method_key
from sate_gym.runs.leaderboard.scoreboard import ACCURACY, REWARD, STEPS, Metrics
from sate_gym.runs.leaderboard.table import difference_columns
from sate_gym.runs.redaction import redacted
from sate_gym.runs.run import METRICS, Run
from sate_gym.sate.bundle import is_bundle, open_verified
from sate_gym.sate.paper.comparability import SIZES
from sate_gym.sate.paper.reported import PUBLISHED, Reported, read_reported
from sate_gym.sate.records import ENV_IDS, TASKS, in_task_order
from sate_gym.sate.results import benchmark as sate
from sate_gym.sate.results.benchmark import PREDICTIONS
from sate_gym.sate.results.predictions import read_predictions, score_predictions, with_scenes

_SHORT = dict(zip(TASKS, ("HC", "OC", "AP", "HOI", "HE", "OE", "RDH", "RDO", "VDO", "VD"), strict=True))
_ACTIVE = (
    STEPS,
    REWARD._replace(by_group=True),
    Column("active_rate", "Active rate %", "%", best=False, by_group=True),
)
_PASSIVE = Column("passive_accuracy", "Passive acc. %", "%")
_GAP = Column("gap", "Gap", "%", with_interval=True, best=False, signed=True, meaning="Passive minus Active accuracy")


class SateScoreboard(Scoreboard):
    """The benchmark's table for both SATE environments."""

    named_settings = ("blind", *sate.IMPOSING, "as_video", "state_confidence", "keep_views")

    def entry(self, run: Run, path: Path) -> Entry:
        entry, kept = super().entry(run, path), run.manifest.from_checkpoint
        if kept is not None or run.manifest.policy_settings.get("parser") == "official-grpo":
            entry.tuned = frozenset({"rule", *{"image_size"}.intersection(kept or ())})
        return entry

    def reported(self, files: Sequence[Path], published: bool) -> list[Table]:
        listed = [
            (row, path == PUBLISHED) for path in [*[PUBLISHED] * published, *files] for row in read_reported(path)
        ]
        tables = []
        for setting, env_id in ENV_IDS.items():
            rows = [_reported_row(*one, setting) for one in listed if setting == "active" or setting in one[0].figures]
            columns = [ACCURACY, *((*_ACTIVE, _PASSIVE, _GAP) if setting == "active" else ())]
            columns = [one for one in columns if one is ACCURACY or any(one.key in row.figures for row in rows)]
            facts = "SATE-Bench", False, "observations", "official", "those of the paper"
            tables += [Table(env_id, *facts, [], "", columns, rows)] if rows else []
        return tables

    def score(self, run: Run) -> Metrics:
        return sate.SateBenchmark.score(run)

    def items(self, run: Run) -> dict[int, Item]:
        return _items(sate.outcomes(run), run.manifest.env_settings["step_penalty"])

    def bounds(self, settings: Mapping[str, Any]) -> dict[str, Bounds]:
        bounds = figure_bounds(**{name: settings[name] for name in ("step_penalty", "max_turns") if name in settings})
        return bounds | {"avg_reward": bounds["reward"]}

    def layouts(self, results: Sequence[Metrics]) -> list[Layout]:
        overall = [ACCURACY, *(_ACTIVE if results[0]["setting"] == "active" else ())]
        per_task = [
            Column(f"accuracy:{task}", _SHORT.get(task, task), "%", "detail", meaning=task if task in _SHORT else "")
            for task in in_task_order({task for metrics in results for task in metrics["per_task"]})
        ]
        return [Layout([*overall, *per_task, *difference_columns(overall[:3])], results[0]["intervals"]["resampled"])]

    def read(self, path: Path, data: Path | None) -> list[Entry] | None:
        if is_bundle(path):
            with open_verified(path, data) as (_, runs):
                return [self.entry(run, path) for run in runs]
        if (path / PREDICTIONS).exists() or (path.is_file() and path.suffix.lower() in (".csv", ".tsv", ".txt")):
            return [self._from_predictions(path, data)]
        return None

    def _from_predictions(self, path: Path, data: Path | None) -> Entry:
        file = path / PREDICTIONS if path.is_dir() else path
        predictions = read_predictions(file)
        metrics = score_predictions(file, predictions, data)
        setting, outcomes = predictions.setting, with_scenes(file, predictions, data).outcomes
        note = "The files record no settings, access or reply rule, so they are ranked only with others of their kind."
        fingerprint: Hashable = frozenset((index, o.task, predictions.answers[index]) for index, o in outcomes.items())
        if not (path.is_dir() and _agrees_with_benchmark_metrics(file, metrics)):
            fingerprint, note = file.resolve(), "Nothing records how this file was obtained, so it stands alone."
        if data is None and len(outcomes) != SIZES[setting]:
            note += f" It has {len(outcomes):,} questions, where SATE-Bench has {SIZES[setting]:,}."
        unrecorded = UNRECORDED, UNRECORDED, UNRECORDED
        return Entry(
            path=path,
            name=redacted(metrics["model"]),
            model=metrics["model"],
            conditions=Conditions(metrics["env"], fingerprint, *unrecorded, metrics["partial"], frozenset(outcomes)),
            metrics=metrics,
            items=_items(outcomes, STEP_PENALTY),
            data=f"as in {PREDICTIONS}",
            note=note,
            policy=str(path.resolve()),
            bounds=self.bounds({}),
        )

    def join(self, table: Table, rows: Mapping[Entry, Row], others: Sequence[Entry], chosen: Sequence[str]) -> None:
        """Give each Active row its model's Passive run. Where several fit, none is used unless `chosen` names one."""
        passive = [entry for entry in others if entry.conditions.env == ENV_IDS["passive"]]
        notes = []
        for active, row in rows.items():
            fitting = _partners(active, passive) if active.conditions.env == ENV_IDS["active"] else []
            fitting = [entry for entry in fitting if any(is_called(entry, "", name) for name in chosen)] or fitting
            if len(fitting) > 1:
                paths = ", ".join(sorted(str(entry.path) for entry in fitting))
                question = f"Several Passive runs fit {row.name}, so it has no gap. Say which with --passive"
                warnings.warn(f"{question}: {paths}.", SateGymWarning, stacklevel=2)
                notes.append(f"{question}.")
            elif fitting:
                (partner,) = fitting
                row.figures[_PASSIVE.key] = item_means(partner.items, [ACCURACY], partner.bounds)[ACCURACY.key]
                row.figures[_GAP.key] = gap(partner.items, active.items, _scenes_known(active))
                if partner.repeats:
                    row.spreads[_PASSIVE.key] = stdev(run.metrics["accuracy"] for run in partner.runs)
                notes.append(f"Passive figures are over {len(partner.items):,} questions; data: {partner.data}.")
        if any(_GAP.key in row.figures for row in rows.values()):
            table.columns += [_PASSIVE, _GAP]
        table.notes += dict.fromkeys(notes)


def _reported_row(row: Reported, published: bool, setting: str) -> Row:
    figures = dict(row.figures)
    if figures.keys() >= {"active", "passive"}:
        figures["gap"] = figures["passive"] - figures["active"]
    keys = {"active": ACCURACY, "passive": _PASSIVE, "steps": STEPS, "reward": REWARD} if setting == "active" else {}
    own = {keys[name].key if name in keys else name: Figure(value) for name, value in figures.items()}
    own = own if setting == "active" else {ACCURACY.key: own["passive"]}
    reference = published and row.model in ("Human", "Random")
    return Row(row.model, None, None, None, own, "observations", reference, source=row.source)


def _items(outcomes: dict[int, Outcome], step_penalty: float) -> dict[int, Item]:
    items = {}
    for index, o in outcomes.items():
        scores = {"accuracy": o.correct, "avg_steps": o.steps, "active_rate": o.explored}
        items[index] = Item(o.scene, o.task, {**scores, "avg_reward": penalised(o.correct, o.steps, step_penalty)})
    return items


def _agrees_with_benchmark_metrics(file: Path, metrics: Metrics) -> bool:
    """Whether the benchmark's own code wrote a `metrics.json` beside the file, with the figures that the file gives."""
    beside = file.with_name(METRICS)
    theirs = read_json(beside, 16 * 2**20) if beside.exists() else None
    if not isinstance(theirs, dict) or "format" in theirs:
        return False
    for key in ("total_samples", "accuracy"):
        try:
            agrees = math.isclose(float(theirs[key]), metrics[key], abs_tol=1e-4)
        except (KeyError, TypeError, ValueError):
            agrees = False
        if not agrees:
            message = f"{beside}: its `{key}` is not the {metrics[key]:g} that {PREDICTIONS} gives. The CSV's is shown."
            warnings.warn(message, SateGymWarning, stacklevel=2)
            return False
    return True


def _partners(active: Entry, passive: Sequence[Entry]) -> list[Entry]:
    """The finished Passive runs of the same model, set up the same way. A name that the user gave vouches for both."""
    return [
        entry
        for entry in passive
        if entry.model == active.model
        and ((entry.named and active.named) or _method(entry) == _method(active))
        and (entry.metrics.get("comparable") or not active.metrics.get("comparable"))
        and _set_up(entry) == _set_up(active)
        and entry.metrics["complete"]
        and active.metrics["complete"]
        and _same_data(active, entry)
    ]


def _method(entry: Entry) -> list[tuple[str, str]]:
    """The paper has Qwen think in one setting and not in the other."""
    authors = str(entry.method.get("prompt")).startswith("paper")
    return [pair for pair in method_key(entry) if not (authors and pair[0].endswith("enable_thinking"))]


def _set_up(entry: Entry) -> tuple[object, ...]:
    conditions, wrappers = entry.conditions, entry.env_settings.get("wrappers")
    blind = bool(entry.method.get("blind"))
    return conditions.access, conditions.rule, conditions.partial, entry.image_size, wrappers, blind


def _scenes_known(entry: Entry) -> bool:
    return bool(entry.metrics["intervals"]["resampled"] == "scenes")


def _same_data(active: Entry, passive: Entry) -> bool:
    """The two settings have their own files and fingerprints, so they are related by their name, folder or scenes."""
    if active.metrics["generated"] != passive.metrics["generated"]:
        return False
    if any(scheme_of(entry.origin) for entry in (active, passive)):
        versions = {str(entry.conditions.fingerprint).split("-")[0] for entry in (active, passive)}
        same_questions = not active.conditions.partial or active.items.keys() == passive.items.keys()
        return active.origin == passive.origin and len(versions) == 1 and same_questions
    if active.conditions.partial and set(active.metrics["per_task"]) != set(passive.metrics["per_task"]):
        return False
    if not _scenes_known(active) or (active.origin and active.origin == passive.origin):
        return True
    scenes = [{item.cluster for item in entry.items.values()} for entry in (active, passive)]
    return 2 * len(scenes[0] & scenes[1]) >= min(map(len, scenes))
