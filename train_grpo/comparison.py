"""`comparison.json`: the trained model against its start, its own best fixed number of views, and the baselines."""

from pathlib import Path
from statistics import fmean
from typing import Any

from accelerate import PartialState
from rich.console import Console
from rich.table import Table

from sate_agents.evaluation import evaluate
from sate_agents.models.local.prefix_cache import one_encoder
from sate_agents.specs import config_for, make_policy
from sate_gym.core.errors import SateGymError
from sate_gym.core.files import write_json
from sate_gym.metrics.evidence import suffices
from sate_gym.runs.run import Run
from sate_gym.runs.tables import plain
from sate_gym.runs.writer import OtherRunError
from sate_gym.sate.benchmark import SateBenchmark, finished_episodes
from train_grpo.data import Data
from train_grpo.folder import Folder
from train_grpo.progress import say
from train_grpo.recipe import Recipe
from train_grpo.training_sets import Episodes
from train_grpo.yardstick import Asked, EveryFixedCount, against_best, perfect_reader, rewards_by_count

FORMAT = 2
"""Format 1 had no `held_out`, `own_fixed` or `perfect_fixed`, and always had the two baselines."""
_SHOWN = ("avg_reward", "accuracy", "avg_steps", "first_move_when_hidden", "first_move_when_in_view")


class Comparer:
    """Opens the questions at once, so that a mistake in them shows before the training rather than after it.

    They are `compare_data`, or else the test split that belongs to the validation data, or else that data itself.
    """

    def __init__(self, recipe: Recipe, data: Data) -> None:
        validation = next(part for part in data.validation.parts if isinstance(part, Episodes))
        named = recipe.compare_data or validation.benchmark.other_split("test")
        self._recipe, self._played = recipe, Episodes(recipe, named) if named else validation
        used = {part.summary.fingerprint for questions in data.sets for part in questions.parts}
        self._held_out = self._played.summary.fingerprint not in used
        self._indices = self._played.episodes.first(recipe.compare_questions)

    def compare(self, start: str, folder: Folder, state: PartialState) -> None:
        """Each model and baseline is run as `sate-gym eval` runs it, into a folder under `comparison/`."""
        recipe, name, root = self._recipe, self._played.summary.name, folder.path / "comparison"
        say(f"Comparing on {name}.")
        questions = {index: self._played.benchmark.labels(index) for index in self._indices}
        greedy = recipe.play | {"device": str(state.device), "concurrency": recipe.rollout_batch}
        if recipe.device == "cpu":
            greedy["dtype"] = "bfloat16" if recipe.in_bf16 else "float32"
        models = {"warm_start": f"hf:{start}", "trained": f"hf:{folder.best}"}
        most = min(self._played.episodes.max_turns, max(question.num_views for question in questions.values()))
        rules = {key: value for key, value in recipe.play.items() if key in (*recipe.config.env_options(), "wrappers")}
        known = all(question.evidence for question in questions.values())
        baselines = {"never_move": "never-move", "sweep": "sweep"} if known else {}
        with one_encoder():  # training never changes it
            for model, spec in models.items():
                self._play(spec, root / model, greedy | {"temperature": recipe.temperature})
                self._play(spec, root / f"{model}_greedy", greedy)
                policy = EveryFixedCount(make_policy(spec, recipe.env, config_for(spec, None, greedy)), most)
                self._play(
                    policy,
                    root / f"{model}_fixed",
                    rules | {"concurrency": recipe.rollout_batch},
                )
                del policy  # before the next model is loaded
        for baseline, spec in baselines.items():
            self._play(spec, root / baseline, rules)
        state.wait_for_everyone()
        if not state.is_main_process:
            return

        asked = {index: Asked(one.task, (one.dataset, one.scene)) for index, one in questions.items()}
        penalty = self._played.episodes.settings["step_penalty"]
        counts = range(1, most + 1) if known else ()
        perfect = [{index: perfect_reader(one, count, penalty) for index, one in questions.items()} for count in counts]
        figures = {}
        for entry in (*models, *(f"{model}_greedy" for model in models), *baselines):
            run = Run(root / entry)
            figures[entry] = _figures(run)
            if entry not in baselines:
                own = {episode.index: episode.reward for episode in run.episodes() if episode.index in asked}
                fixed = rewards_by_count(Run(root / f"{entry.removesuffix('_greedy')}_fixed"))
                figures[entry]["own_fixed"] = against_best(own, fixed, asked)
                figures[entry]["perfect_fixed"] = against_best(own, perfect, asked) if perfect else None
        facts = {"format": FORMAT, "data": name, "held_out": self._held_out, "seed": recipe.seed}
        write_json(folder.path / "comparison.json", facts | figures)
        caution = "" if self._held_out else ", which the training has used, so these figures flatter it"
        Console().print(_table(figures, f"{len(questions):,} questions of {name}{caution}"))

    def _play(self, policy: Any, out: Path, settings: dict[str, Any]) -> None:
        recipe, data = self._recipe, self._played.given
        limit, unfinished = len(self._indices), "The model is trained, but its comparison is not finished."
        try:
            result = evaluate(
                policy, recipe.env, data, out=out, limit=limit, seed=recipe.seed, progress=False, **settings
            )
        except OtherRunError as error:  # its cure, another --out, would repeat the training
            cure = f"To compare afresh, move or delete {out.parent} and run this command again."
            raise SateGymError(f"{unfinished} {error.args[0]} {cure}") from error
        if result.remaining:
            raise SateGymError(f"{unfinished} {result.shortfall}")


def _figures(run: Run) -> dict[str, Any]:
    """A run's metrics, and how often its first action was a move, by whether the first view held the evidence."""
    moves: dict[bool, list[bool]] = {False: [], True: []}
    for _, facts, actions in finished_episodes(run):
        if facts.sufficient:
            moves[suffices(facts.views[:1], facts.sufficient)].append(actions[0].is_move)
    hidden, in_view = (fmean(some) if some else None for some in moves.values())
    return SateBenchmark.score(run) | {"first_move_when_hidden": hidden, "first_move_when_in_view": in_view}


def _table(figures: dict[str, dict[str, Any]], title: str) -> Table:
    headings = ("reward", "right", "steps", "moves if\nhidden", "moves if\nin view", "over its own best\nfixed views")
    table = Table("", *headings, title=plain(title), box=None, padding=(0, 1, 0, 0))
    for name, metrics in figures.items():
        cells = ["–" if metrics[key] is None else f"{metrics[key]:.3f}" for key in _SHOWN]
        if fixed := metrics.get("own_fixed"):
            interval = " [{:+.2f}, {:+.2f}]".format(*fixed["interval"]) if fixed["interval"] else ""
            cells.append(f"{fixed['difference']:+.3f}{interval}")
        table.add_row(name, *cells)
    return table
