"""Join each model's Passive run to its Active row, with the gap between them."""

import warnings
from collections.abc import Mapping, Sequence
from statistics import stdev

from sate_gym.core.errors import SateGymWarning
from sate_gym.core.sources import scheme_of
from sate_gym.runs.leaderboard import Column, Entry, Row, Table
from sate_gym.runs.leaderboard.entries import gap, is_called, item_means, method_key
from sate_gym.runs.leaderboard.scoreboard import ACCURACY
from sate_gym.sate.records import ENV_IDS

_PASSIVE = Column("passive_accuracy", "Passive %", "%")
_GAP = Column("gap", "Gap", "%", with_interval=True, best=False, signed=True, meaning="Passive minus Active accuracy")


def join_passive(table: Table, rows: Mapping[Entry, Row], others: Sequence[Entry], chosen: Sequence[str]) -> None:
    """Where several Passive runs fit a row, none is used unless `chosen` names one."""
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


def _partners(active: Entry, passive: Sequence[Entry]) -> list[Entry]:
    """The finished Passive runs of the same model, set up the same way. A name that the user gave vouches for both."""
    return [
        entry
        for entry in passive
        if entry.model == active.model
        and ((entry.named and active.named) or method_key(entry) == method_key(active))
        and _set_up(entry) == _set_up(active)
        and entry.metrics["complete"]
        and active.metrics["complete"]
        and _same_data(active, entry)
    ]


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
