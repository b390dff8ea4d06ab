"""Find a run's data again, and make sure that it is what the run saw."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sate_gym.core.errors import SateGymError, SateGymWarning, SettingError
from sate_gym.core.references import is_reference, weighted
from sate_gym.core.sources import scheme_of
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.registration import BENCHMARKS
from sate_gym.runs.run import Run


def reopen(
    run: Run, given: Any, options: Mapping[str, Any], lost: str, flags: str = "--data"
) -> tuple[EpisodeSet | None, str]:
    """The run's episodes, without its wrappers; or None, and the reason in words for the page.

    A run may come from anyone, so a `py:` reference in it is never followed. One in `given` is the reader's own.

    Args:
        run: Names the data.
        given: The data as the reader gives it, or None.
        options: The environment's arguments.
        lost: What the report must do without if this fails.
        flags: The flags that say where the data is now.
    """
    try:
        if run.manifest.env not in BENCHMARKS:
            raise SettingError(f"{run.manifest.env} is not registered.")
        if _names_code(dict(options)):
            raise SettingError("Its settings name code, which reading a run never executes.")
        episodes = EpisodeSet(run.manifest.env, stored_data(run) if given is None else given, options)
    except SateGymError as error:
        reason, detail = "could not be opened", str(error).splitlines()[0]
    else:
        if episodes.summary.fingerprint == run.manifest.data.fingerprint:
            return episodes, ""
        reason, detail = "has changed since the run", f"{episodes.summary.name} has another fingerprint."
    cure = f"If it has moved, or is a source of your own, give {flags}."
    warnings.warn(f"The report has no {lost}, as the run's data {reason}. {detail} {cure}", SateGymWarning, 2)
    return None, f"No {lost}: the run's data {reason}."


def stored_data(run: Run) -> Any:
    """What opens the data that a run names, a mixture's parts and weights included. Refuses a `py:` reference."""
    summary = run.manifest.data
    if summary.name == run.manifest.env:  # it was given none
        return None
    mixed = summary.fingerprint.startswith("mixture-")
    parts = weighted(summary.name.split(" + "), "data") if mixed else [(summary.name, None)]
    if _names_code(parts):
        raise SettingError(f"It is {summary.name}, and reading a run never executes the code that it names.")
    located = [(_locate(run, name), weight) for name, weight in parts]
    return [name if weight is None else (name, weight) for name, weight in located]


def _names_code(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_names_code, value.values() if isinstance(value, dict) else value))
    return is_reference(value)


def _locate(run: Run, name: str) -> str:
    """A relative name was meant from where the run was started, which is most likely above its folder."""
    if scheme_of(name) or os.path.exists(name):  # noqa: PTH110 (pathlib raises on long names)
        return name
    places = (folder / name for folder in run.folder.resolve().parents)
    return os.fspath(next((place for place in places if os.path.isfile(place)), name))  # noqa: PTH113


def given_data(data: Any) -> Any:
    """The reader's `data` with paths as text, or None if there is none."""
    if isinstance(data, list | tuple):
        return [given_data(part) for part in data] or None
    return os.fspath(data) if isinstance(data, Path) else data
