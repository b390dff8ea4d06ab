"""Read results from the places that a user names."""

import os
from collections.abc import Iterable
from pathlib import Path

from sate_gym.core.errors import DataError
from sate_gym.runs.leaderboard.entries import Entry
from sate_gym.runs.leaderboard.scoreboard import scoreboard_of
from sate_gym.runs.registration import BENCHMARKS, benchmark_type
from sate_gym.runs.run import EPISODES, METRICS, Run
from sate_gym.runs.stored import MANIFEST

_WHAT = "run folders, folders of them, bundles, or a benchmark's own result folders"


def read_entries(results: Iterable[str | os.PathLike[str]], data: Path | None = None) -> list[Entry]:
    """Read results for `build_tables`. Nothing that a result names is imported or executed.

    Args:
        results: Each is `PATH` or `NAME=PATH`. A path is a run folder, a folder of run folders such as a grid's, a
            bundle (which is verified first), or a result folder of SATE-Bench's own code.
        data: The questions of results that came in a bundle or without a `run.json`.

    Returns:
        An entry for each run, in the order given. A path that is given twice counts once.

    Raises:
        DataError: If a path holds no result, or a damaged one.
    """
    entries: list[Entry] = []
    seen: set[Path] = set()
    for name, path in named_paths(results):
        if path.resolve() in seen:
            continue
        seen.add(path.resolve())
        for entry in _read(path, data):
            if name:
                entry.name, entry.model, entry.named = name, name, True
            entries.append(entry)
    return entries


def named_paths(results: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> list[tuple[str, Path]]:
    """Each result's name, if it was given one, and its path. A folder of run folders gives each of them."""
    found = []
    for result in [results] if isinstance(results, str | os.PathLike) else results:
        name, path = _split(os.fspath(result))
        inside = [] if (path / MANIFEST).exists() else sorted(file.parent for file in path.glob(f"*/{MANIFEST}"))
        found += [(name, folder) for folder in inside or [path]]
    return found


def _split(result: str) -> tuple[str, Path]:
    """A name and a path may both hold `=`, so the split is the first that leaves a path that exists."""
    splits = [("", result), *((result[:at], result[at + 1 :]) for at, sign in enumerate(result) if sign == "=")]
    for name, rest in splits:
        if rest and os.path.exists(os.path.expanduser(rest)):  # noqa: PTH110, PTH111 (pathlib raises on long names)
            path = Path(rest).expanduser()
            exports = [
                file for env_id in BENCHMARKS.names() * path.is_file() for file in benchmark_type(env_id).exports
            ]
            return name.strip(), path.parent if path.name in (MANIFEST, EPISODES, METRICS, *exports) else path
    raise DataError(f"{result}: does not exist. Give {_WHAT}.")


def _read(path: Path, data: Path | None) -> list[Entry]:
    if (path / MANIFEST).exists():
        run = Run(path)
        return [scoreboard_of(run.manifest.env).entry(run, path)]
    for env_id in BENCHMARKS.names():
        if (found := scoreboard_of(env_id).read(path, data)) is not None:
            return found
    exports = dict.fromkeys(file for env_id in BENCHMARKS.names() for file in benchmark_type(env_id).exports)
    raise DataError(f"{path}: has neither {' nor '.join([MANIFEST, *exports])}. Give {_WHAT}.")
