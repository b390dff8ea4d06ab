"""Read results from the places that a user names, each through its benchmark's scoreboard."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from sate_gym.core.errors import DataError
from sate_gym.core.sources import scheme_of
from sate_gym.metrics.intervals import FRACTION, Bounds
from sate_gym.runs.benchmark import benchmark_part, benchmark_type
from sate_gym.runs.figures import ONE_TASK
from sate_gym.runs.leaderboard.entries import Conditions, Entry, Item
from sate_gym.runs.leaderboard.table import Column, Figure, Row, Table, difference_columns
from sate_gym.runs.records import CODE
from sate_gym.runs.redaction import shareable
from sate_gym.runs.registration import BENCHMARKS
from sate_gym.runs.results import readable_figures, reply_rule, settings_text
from sate_gym.runs.run import EPISODES, METRICS, Run
from sate_gym.runs.stored import MANIFEST

Metrics = dict[str, Any]
ACCURACY = Column("accuracy", "Acc. %", "%", with_interval=True)
STEPS = Column("avg_steps", "Steps", ".2f", best=False)
REWARD = Column("avg_reward", "Reward", ".3f")

_WHAT = "run folders, folders of them, bundles, or a benchmark's own result folders"


class Layout(NamedTuple):
    """The shape of one table.

    Args:
        columns: Its columns. Rows are ordered by the first, highest first.
        resampled: What its intervals treat as independent, such as `scenes`. Empty if it has none.
        variant: Follows the benchmark's id in the title, where a benchmark has several tables of the same results.
    """

    columns: list[Column]
    resampled: str
    variant: str = ""


class Scoreboard:
    """What `sate-gym leaderboard` shows of a run. A benchmark names a subclass as its `scoreboard` to show more.

    As it stands, it suits any environment. Rows are ordered by accuracy if the episodes say whether they were right,
    and otherwise by reward. Figures by task and any other numbers in the benchmark's `score` get columns too.
    """

    named_settings: ClassVar[tuple[str, ...]] = ("blind",)
    """Policy settings that change what a result means, and so stand in a row's name whenever they are on."""

    def score(self, run: Run) -> Metrics:
        """A run's figures, with `Run.standing`."""
        return readable_figures(run)

    def items(self, run: Run) -> dict[int, Item]:
        """Each finished episode's scores, by index."""
        items = {}
        for episode in run.episodes():
            scores = {"avg_steps": float(len(episode.turns)), "avg_reward": episode.reward}
            scores |= {"accuracy": bool(episode.outcome["correct"])} if "correct" in episode.outcome else {}
            items[episode.index] = Item(episode.index, str(episode.outcome.get("task", ONE_TASK)), scores)
        return items

    def bounds(self, settings: Mapping[str, Any]) -> dict[str, Bounds]:
        """The least and the most of each score in `items`, under these settings of the environment, where known."""
        return {"accuracy": FRACTION}

    def flags(self, run: Run) -> list[str]:
        """What a reader must know of a run, in a few words each. They stand beside its name."""
        return []

    def layouts(self, results: Sequence[Metrics]) -> list[Layout]:
        """The tables that show these like results."""
        judged = all(metrics.get("accuracy") is not None for metrics in results)
        overall = [ACCURACY, STEPS, REWARD] if judged else [REWARD._replace(with_interval=True), STEPS]
        own = dict.fromkeys(name for metrics in results for name in metrics["own"])
        tasks = sorted({task for metrics in results for task in metrics["per_task"]})
        first = overall[0]
        columns = [
            *overall,
            *(Column(f"own:{name}", name.replace("_", " "), ".4g", best=False) for name in own),
            *(Column(f"{first.key}:{task}", task, first.spec, "detail") for task in tasks if tasks != [ONE_TASK]),
        ]
        return [Layout([*columns, *difference_columns(overall)], "episodes")]

    def figures(self, metrics: Metrics, layout: Layout) -> dict[str, Figure]:
        """One result's figures, under the keys of the layout's columns. Those that it lacks are left out."""
        intervals = metrics["intervals"]
        figures = {f"own:{name}": Figure(value) for name, value in metrics.get("own", {}).items()}
        for column in layout.columns:
            if metrics.get(column.key) is not None:
                figures[column.key] = Figure(metrics[column.key], intervals.get(column.key))
        for task, row in metrics["per_task"].items():
            for key, name in (("accuracy", "accuracy"), ("avg_reward", "reward")):
                if name in row:
                    figures[f"{key}:{task}"] = Figure(row[name], intervals["per_task"][task][name])
        return figures

    def read(self, path: Path, data: Path | None) -> list[Entry] | None:
        """The results at a path that is no run folder, if they are in a format of this benchmark's. Otherwise None."""
        return None

    def join(self, table: Table, rows: Mapping[Entry, Row], others: Sequence[Entry], chosen: Sequence[str]) -> None:
        """Add figures from `others`, all the results that were given, to a table. `chosen` settles any doubt."""

    def reported(self, files: Sequence[Path], published: bool) -> list[Table]:
        """Tables of the rows in these files, and of the benchmark's `published` ones. The main table comes first."""
        return []

    def entry(self, run: Run, path: Path) -> Entry:
        """A run as a result."""
        manifest, shown = run.manifest, shareable(run.manifest)
        metrics, items, name = self.score(run), self.items(run), manifest.data.name
        size = manifest.env_settings.get("image_size")
        code = {name: value for name in CODE if (value := getattr(manifest, name))}
        conditions = Conditions(
            env=manifest.env,
            fingerprint=manifest.data.fingerprint,
            settings=settings_text(manifest.env_settings),
            access=manifest.access,
            rule=reply_rule(shown),
            partial=metrics["partial"],
            episodes=frozenset(items),
        )
        return Entry(
            path=path,
            name=shown.policy,
            model=manifest.policy,
            conditions=conditions,
            metrics=metrics,
            items=items,
            data=f"{shown.data.name} ({manifest.data.fingerprint.removeprefix('mixture-')[:11]})",
            origin=name if scheme_of(name) else name.removesuffix(shown.data.name),
            method={**shown.policy_settings, **code, "seed": manifest.seed},
            image_size=tuple(size) if isinstance(size, list | tuple) else (),
            env_settings=manifest.env_settings,
            policy=manifest.policy,
            bounds=self.bounds(manifest.env_settings),
            flags=self.flags(run),
        )


def scoreboard_of(env_id: str) -> Scoreboard:
    """An environment's own scoreboard, or the default one where it is not registered."""
    board: Scoreboard = benchmark_part(env_id, "scoreboard")()
    return board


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
            in_folder = path.is_file() and path.name in (MANIFEST, EPISODES, METRICS, *_exports())
            return name.strip(), path.parent if in_folder else path
    raise DataError(f"{result}: does not exist. Give {_WHAT}.")


def _read(path: Path, data: Path | None) -> list[Entry]:
    if (path / MANIFEST).exists():
        run = Run(path)
        return [scoreboard_of(run.manifest.env).entry(run, path)]
    for env_id in BENCHMARKS.names():
        if (found := scoreboard_of(env_id).read(path, data)) is not None:
            return found
    raise DataError(f"{path}: has neither {' nor '.join([MANIFEST, *_exports()])}. Give {_WHAT}.")


def _exports() -> list[str]:
    """The names of all benchmarks' own result files."""
    return list(dict.fromkeys(file for env_id in BENCHMARKS.names() for file in benchmark_type(env_id).exports))
