"""What a benchmark contributes to a leaderboard, with defaults that suit any environment."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from sate_gym.core.sources import scheme_of
from sate_gym.metrics.intervals import FRACTION, Bounds
from sate_gym.runs.conditions import benchmark_part, reply_rule, settings_text
from sate_gym.runs.episode_figures import ONE_TASK, readable_figures
from sate_gym.runs.leaderboard.entries import Conditions, Entry, Item
from sate_gym.runs.leaderboard.table import Column, Figure, Row, Table, difference_columns
from sate_gym.runs.redaction import shareable
from sate_gym.runs.run import Run

Metrics = dict[str, Any]

ACCURACY = Column("accuracy", "Acc. %", "%", with_interval=True)
STEPS = Column("avg_steps", "Steps", ".2f", best=False)
REWARD = Column("avg_reward", "Reward", ".3f")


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

    def entry(self, run: Run, path: Path) -> Entry:
        """A run as a result."""
        manifest, shown = run.manifest, shareable(run.manifest)
        metrics, items, name = self.score(run), self.items(run), manifest.data.name
        size = manifest.env_settings.get("image_size")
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
            method={**shown.policy_settings, "seed": manifest.seed},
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
