"""Put like results in ordered tables, with names that tell the rows apart and with paired differences."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from sate_gym.core.errors import SateGymWarning, SettingError, quoted
from sate_gym.runs.leaderboard.entries import (
    UNRECORDED,
    Conditions,
    Entry,
    along_text,
    is_called,
    item_means,
    may_join,
    merge_seeds,
    method_key,
    paired,
    unlike,
)
from sate_gym.runs.leaderboard.scoreboard import Layout, Scoreboard, scoreboard_of
from sate_gym.runs.leaderboard.table import Column, Figure, Row, Table
from sate_gym.runs.redaction import redacted
from sate_gym.runs.results import flattened, reply_alarm, settings_text, value_text, wrapped_text

LABELS = "labels"
_ACCESS_ORDER = ("observations", UNRECORDED, "whole-video", LABELS)
_RULE_SETTINGS = ("parser", "reader")
_LONGEST_SETTING = 24
SHAPED = Column("shaped_reward", "Shaped", ".3f", best=False, meaning="the wrappers' reward, not the benchmark's")


def build_tables(
    entries: Sequence[Entry], baseline: str | None = None, *, by: str | None = None, partners: Sequence[str] = ()
) -> list[Table]:
    """Sort results into tables of like ones, and order each table.

    Runs that differ only in their seed become one row. Policies that read the labels are references, and get no rank.

    Args:
        entries: What `read_entries` gives.
        baseline: The name or path of the result that differences are taken against. It joins every table of its
            questions. By default it is each table's first ranked row. With `by`, it may also be a value of that
            setting, and by default each policy is compared with its own first value.
        by: A setting to compare along, such as `max_turns`. Runs that differ in it share a table, in its order.
        partners: The names or paths of the results to use where several could add figures to a row, as SATE's Passive
            runs do.

    Returns:
        The tables, those of whole results first.

    Raises:
        SettingError: If `baseline`, `by` or a partner fits none of the results, or `baseline` fits several rows.
    """
    by = _checked_setting(entries, by) if by else None
    merged = list(entries) if by == "seed" else merge_seeds(entries)
    for wanted in partners:
        if not any(is_called(entry, entry.name, wanted) for entry in merged):
            raise SettingError(f"{quoted(wanted, 200)} is none of the results. List it among them too.")
    groups = [_Cohort(conditions, members, by) for conditions, members in _cohorts(merged, by).items()]
    if baseline:
        _share_baseline(groups, baseline)
    tables = []
    for group in groups:
        for layout in group.board.layouts([run.metrics for entry in group.names for run in entry.runs]):
            table, rows = group.table(layout, baseline)
            group.board.join(table, rows, merged, partners)
            tables.append(table)
    return tables


def _checked_setting(entries: Sequence[Entry], by: str) -> str:
    """The setting's name as runs record it."""
    name = by.strip().lstrip("-").replace("-", "_")
    for candidate in (by, name, name.lower()):
        if any(entry.setting_name(candidate) for entry in entries):
            return candidate
    names = dict.fromkeys(name for entry in entries for name in entry.settings if not name.endswith("fingerprint"))
    varying = [name for name in names if len({along_text(entry, name) for entry in entries}) > 1]
    known = f"They differ in: {', '.join(varying)}." if varying else f"They record: {', '.join(names) or 'nothing'}."
    raise SettingError(f"None of the runs records a setting {quoted(by)}. {known}")


def _cohorts(entries: Sequence[Entry], by: str | None) -> dict[Conditions, list[Entry]]:
    """The results of each table, whole ones first.

    A policy without replies is the same under every reply rule, and one that reads the labels is a reference for any
    other, so each of these stands in every table of its questions and settings. A tuned checkpoint stands in the table
    of the first untuned model that it may join.
    """
    keys = {entry: _conditions(entry, by) for entry in entries}
    hosts = sorted(entries, key=lambda entry: (bool(entry.tuned), keys[entry].rule is None))
    for place, entry in enumerate(hosts):
        fitting = [host for host in hosts[:place] if may_join(entry, host, by)]
        if fitting and not any(keys[host] == keys[entry] for host in fitting):
            keys[entry] = keys[fitting[0]]._replace(rule=keys[fitting[0]].rule or keys[entry].rule)
    distinct = list(dict.fromkeys(keys.values()))
    homes = [key for key in distinct if not any(other != key and _fits(key, other) for other in distinct)]
    homes.sort(key=lambda key: (key.partial, key.env, _ACCESS_ORDER.index(key.access)))
    return {home: [entry for entry in entries if _fits(keys[entry], home)] for home in homes}


def _conditions(entry: Entry, by: str | None) -> Conditions:
    """What must agree for a result to share a table, where tables compare along `by`."""
    conditions = entry.conditions
    if by in _RULE_SETTINGS:
        return conditions._replace(rule=None)
    if by and conditions.settings != UNRECORDED:
        return conditions._replace(settings=settings_text(_other_settings(entry, by)))
    return conditions


def _fits(guest: Conditions, home: Conditions) -> bool:
    """Whether a result that was obtained under `guest` may stand in the table of `home`."""
    same = guest._replace(access=home.access, rule=home.rule) == home
    if guest.access == LABELS != home.access:
        return same and (guest.rule in (None, home.rule) or home.rule is None)
    return same and guest.access == home.access and guest.rule in (None, home.rule)


def _other_settings(entry: Entry, by: str | None) -> dict[str, Any]:
    """The environment's settings, but for the one that a table compares along."""
    return {name: value for name, value in entry.env_settings.items() if name != by}


class _Cohort:
    """The results of one table, or of one for each of the benchmark's layouts."""

    def __init__(self, conditions: Conditions, members: Sequence[Entry], by: str | None) -> None:
        self.conditions, self.members, self.by = conditions, members, by
        self.board = scoreboard_of(conditions.env)
        self.names = _row_names(members, self.board.named_settings, by)
        self.notes: list[str] = []
        self._host = min(members, key=lambda entry: (bool(entry.tuned), entry.conditions.rule is None))

    def called(self, wanted: str) -> list[Entry]:
        """The results that the user may mean by a name or a path."""
        return [entry for entry, name in self.names.items() if is_called(entry, name, wanted)]

    def has(self, wanted: str) -> bool:
        """Whether `wanted` is one of the results, or a value of the setting that they are compared along."""
        by = self.by
        return bool(self.called(wanted) or (by and any(_is_value(entry, by, wanted) for entry in self.names)))

    def take_guest(self, guest: Entry, name: str) -> None:
        """Add a baseline that played the same questions in another way."""
        pairs = zip(Conditions._fields, guest.conditions, self.conditions, strict=True)
        others = [f"{field}: {redacted(own)}" for field, own, here in pairs if own != here and isinstance(own, str)]
        self.names[guest] = f"{name} (baseline)" if name in self.names.values() else name
        self.notes.append(f"{self.names[guest]} is here only as the baseline. It differs in its {'; '.join(others)}.")

    def table(self, layout: Layout, baseline: str | None) -> tuple[Table, dict[Entry, Row]]:
        """The table in one of the benchmark's layouts, and each result's row in it."""
        rows = {entry: self._row(entry, layout) for entry in self.names}
        rows = _along(rows, self.by) if self.by else _ranked(rows, layout.columns[0].key)
        against = self._baselines(rows, baseline)
        for entry, row in rows.items():
            other = rows[against[entry]]
            row.baseline = f"{other.name} at {other.along}" if self.by else other.name
            if other is not row:
                row.figures |= paired(entry, against[entry], layout.columns)
        first, runs = self._host, [run for entry in self.members for run in entry.runs]
        settings = settings_text(redacted(_other_settings(first, self.by)))
        wrappers = [redacted(run.env_settings["wrappers"]) for run in runs if run.env_settings.get("wrappers")]
        table = Table(
            title=", ".join(filter(None, [self.conditions.env, layout.variant])),
            data=first.data,
            generated=any(run.metrics["generated"] for run in runs),
            access=self.conditions.access,
            rule=self.conditions.rule or ", ".join(dict.fromkeys(r.rule for r in rows.values() if r.rule)) or None,
            settings=UNRECORDED if self.conditions.settings == UNRECORDED else settings,
            partial=list(dict.fromkeys(reason for run in runs for reason in run.metrics["partial_reasons"])),
            resampled=layout.resampled,
            columns=[*layout.columns, *[SHAPED] * bool(wrappers)],
            rows=list(rows.values()),
            baseline=next(iter(rows.values())).baseline if len(set(against.values())) == 1 else "",
            notes=self._notes(),
            by=self.by or "",
            warnings=[*dict.fromkeys(map(wrapped_text, wrappers)), *self._confounded()],
            caveats=self._caveats(),
        )
        return table, rows

    def _row(self, entry: Entry, layout: Layout) -> Row:
        figures, spreads = _figures_of(entry, self.board, layout)
        seeds = [run.method["seed"] for run in entry.runs if "seed" in run.method]
        comparable = [run.metrics.get("comparable") for run in entry.runs]
        reasons = [reason for run in entry.runs for reason in run.metrics.get("incomparable_reasons", ())]
        return Row(
            name=self.names[entry],
            rank=None,
            rule=entry.conditions.rule,
            episodes=entry.metrics["total_samples"],
            figures=figures,
            access=entry.conditions.access,
            reference=entry.conditions.access == LABELS or entry not in self.members,
            runs=len(entry.runs),
            spreads=spreads,
            settings=redacted(entry.settings) | ({"seed": seeds} if len(seeds) > 1 else {}),
            along=redacted(along_text(entry, self.by)),
            flags=entry.flags,
            alarm=next(filter(None, (reply_alarm(run.metrics) for run in entry.runs)), ""),
            comparable=None if None in comparable else all(comparable),
            incomparable_reasons=list(dict.fromkeys(reasons)),
        )

    def _baselines(self, rows: Mapping[Entry, Row], wanted: str | None) -> dict[Entry, Entry]:
        """What each result's differences are taken against."""
        names, by = self.names, self.by
        called = [entry for entry in rows if wanted and is_called(entry, names[entry], wanted)]
        called = [entry for entry in called if names[entry] == wanted] or called
        if len(fitting := dict.fromkeys(names[entry] for entry in called)) > 1:
            cure = "Give one of these, or its path."
            raise SettingError(f"--baseline {quoted(wanted)} fits several rows: {', '.join(fitting)}. {cure}")
        if by is None:
            ranked = [entry for entry, row in rows.items() if not row.reference]
            return dict.fromkeys(rows, (called or ranked or list(rows))[0])
        against = {}
        for entry in rows:
            series = [other for other in rows if names[other] == names[entry]]
            level = [other for other in called if along_text(other, by) == along_text(entry, by)]
            at_value = [other for other in series if wanted and _is_value(other, by, wanted)]
            against[entry] = (level or called or at_value or series)[0]
        return against

    def _confounded(self) -> list[str]:
        """Say if anything else changes along the setting, since the differences would be put down to it alone."""
        if not (by := self.by):
            return []
        changing = set()
        for entry in self.members:
            first = next(other for other in self.members if self.names[other] == self.names[entry])
            differing = set(method_key(entry)) ^ set(method_key(first))
            changing |= {name for name, _ in differing} - {entry.setting_name(by), first.setting_name(by)}
        changing -= {f"{by}_fingerprint", "policy_fingerprint"}  # an object's covers its settings too
        return [f"Along {by}, these change too: {', '.join(sorted(changing))}."] if changing else []

    def _caveats(self) -> list[str]:
        """How the rows that joined the table differ from the others."""
        host, groups = self._host, dict[str, dict[str, None]]()
        asked = [entry for entry in self.members if entry.method.get("prompt")]
        base = host if host in asked or not asked else asked[0]
        for entry in asked:
            own = unlike(entry, host, self.by) | unlike(entry, base, self.by)
            own = {"reply rule" if name == "rule" else name: value for name, value in own.items()}
            if entry.tuned and entry.method.get("prompt_fingerprint") != base.method.get("prompt_fingerprint"):
                own["prompt"] = entry.method["prompt"]
            if self.by in _RULE_SETTINGS:
                own.pop("reply rule", None)
            if own:
                said = (
                    f"{'played as it was tuned, with' if entry.tuned else 'has'} its own {settings_text(redacted(own))}"
                )
                groups.setdefault(said, {})[self.names[entry]] = None
        return [f"{', '.join(names)}: {said}, unlike {self.names[base]}." for said, names in groups.items()]

    def _notes(self) -> list[str]:
        notes = [entry.note for entry in self.names if entry.note]
        silent = dict.fromkeys(name for entry, name in self.names.items() if entry.conditions.rule is None)
        if self.conditions.rule and silent:
            notes.append(f"No reply rule applies to {', '.join(silent)}: there were no replies to read.")
        for entry, name in self.names.items():
            if len(policies := dict.fromkeys(redacted(run.policy) for run in entry.runs)) > 1:
                notes.append(f"{name} is the mean of {', '.join(policies)}.")
        return list(dict.fromkeys(notes + self.notes))


def _figures_of(entry: Entry, board: Scoreboard, layout: Layout) -> tuple[dict[str, Figure], dict[str, float]]:
    """A result's figures, and their standard deviations over its runs if it has several."""
    each = [board.figures(run.metrics, layout) for run in entry.runs]
    for figures, run in zip(each, entry.runs, strict=True):
        if (shaped := run.metrics.get("shaped", {}).get("avg_reward")) is not None:
            figures[SHAPED.key] = Figure(shaped)
    if len(each) == 1:
        return each[0], {}
    values = {key: [one[key].value for one in each] for key in each[0] if all(key in one for one in each)}
    pooled = item_means(entry.items, layout.columns, entry.bounds) if layout.resampled else {}
    means = {key: Figure(fmean(runs), pooled[key].interval if key in pooled else None) for key, runs in values.items()}
    return means, {key: stdev(runs) for key, runs in values.items()}


def _ranked(rows: Mapping[Entry, Row], key: str) -> dict[Entry, Row]:
    """Best first. References and unfinished runs have their places in the order, but no rank."""
    values = {e: round(row.figures[key].value, 10) if key in row.figures else -math.inf for e, row in rows.items()}
    rivals = [e for e, row in rows.items() if not row.reference and key in row.figures and e.metrics["complete"]]
    for entry in rivals:
        rows[entry].rank = 1 + sum(values[other] > values[entry] for other in rivals)
    order = sorted(rows, key=lambda entry: (-values[entry], rows[entry].reference, rows[entry].name))
    return {entry: rows[entry] for entry in order}


def _along(rows: Mapping[Entry, Row], by: str) -> dict[Entry, Row]:
    """Series by series. In each, runs without the setting come first, then numbers and sizes by value, then words."""
    series = list(dict.fromkeys(row.name for row in rows.values()))

    def place(entry: Entry) -> tuple[int, int, list[float], str]:
        value, own = entry.setting(by), series.index(rows[entry].name)
        parts = value if isinstance(value, list | tuple) else [value]
        if all(isinstance(part, int | float) for part in parts):
            return own, 1, list(parts), ""
        return own, 0 if value is None else 2, [], along_text(entry, by)

    return {entry: rows[entry] for entry in sorted(rows, key=place)}


def _share_baseline(groups: Sequence[_Cohort], wanted: str) -> None:
    """Bring the baseline into every table of its questions, and say where it cannot be used."""
    if not any(group.has(wanted) for group in groups):
        known = ", ".join(dict.fromkeys(name for group in groups for name in group.names.values()))
        raise SettingError(f"--baseline {quoted(wanted)} is none of the results. Give its path, or one of: {known}.")
    called = {entry: group.names[entry] for group in groups for entry in group.called(wanted)}
    for group in (group for group in groups if not group.has(wanted)):
        guests = [entry for entry in called if entry.conditions.questions == group.conditions.questions]
        guests = [entry for entry in guests if entry.conditions.settings == group.conditions.settings] or guests
        if len(guests) == 1:
            group.take_guest(guests[0], called[guests[0]])
        elif len(group.names) > 1:
            why = "fits several other runs" if guests else "did not play these questions"
            note = f"The baseline {wanted} {why}, so the differences in this table are from another row."
            group.notes.append(note)
            warnings.warn(f"{group.conditions.env}: {note}", SateGymWarning, stacklevel=3)


def _is_value(entry: Entry, by: str, wanted: str) -> bool:
    """Whether the user means this result's value of the setting, as in `8` or `max_turns=8`."""
    text = along_text(entry, by).replace("×", "x").lower()
    return wanted.replace("×", "x").lower() in (text, f"{by}={text}")


def _row_names(members: Sequence[Entry], always: Sequence[str], by: str | None) -> dict[Entry, str]:
    """Each policy with the settings in which its runs differ, or else with its folder.

    Settings in `always` are named whenever they are on. Along `by`, only the runs at one value need telling apart, so
    that a series keeps one name.
    """
    names = {}
    for entry in members:
        twins = [other for other in members if other.name == entry.name]
        differing = {
            name
            for one in twins
            for other in twins
            if along_text(one, by) == along_text(other, by)
            for name, value in flattened(one.method).items()
            if flattened(other.method).get(name) != value
        }
        parts = [
            f"{name.removeprefix('parameters.')}={text}"
            for name, value in flattened(entry.method).items()
            if (name in differing or (name in always and value and not entry.named))
            and name != (by and entry.setting_name(by))
            and not name.endswith("fingerprint")
            and value is not None
            and len(text := value_text(name, value)) <= _LONGEST_SETTING
            and (name != "seed" or _has_seed_twin(entry, twins, by))
        ]
        names[entry] = f"{entry.name} ({', '.join(parts)})" if parts else entry.name
    for depth in (1, 2, 4):
        counts = Counter((name, along_text(entry, by)) for entry, name in names.items())
        for entry, name in names.items():
            if counts[name, along_text(entry, by)] > 1:
                names[entry] = f"{entry.name} ({'/'.join(entry.path.resolve().parts[-depth:])})"
    return names


def _has_seed_twin(entry: Entry, twins: Sequence[Entry], by: str | None) -> bool:
    """Whether only the seed tells it from another row."""
    return any(
        other is not entry
        and along_text(other, by) == along_text(entry, by)
        and {**other.method, "seed": 0} == {**entry.method, "seed": 0}
        for other in twins
    )
