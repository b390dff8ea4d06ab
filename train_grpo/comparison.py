"""`comparison.json`: the trained model against its start, the baselines, and its own best fixed number of views.

A high reward does not show that a model has learned when to look. It has only if it beats every fixed number of views.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from accelerate import PartialState

from sate_agents.config import Config
from sate_agents.evaluation import evaluate
from sate_agents.models.local.prefix_cache import one_encoder
from sate_agents.policy import Episode, EpisodeFailure, Policy, only_result
from sate_agents.registration import config_for, make_policy
from sate_agents.sate.fixed_views import FixedViews, Viewing
from sate_gym.core.errors import SateGymError, SettingError, printable
from sate_gym.core.files import write_json
from sate_gym.core.tables import aligned
from sate_gym.metrics.intervals import ResampledMeans, codes
from sate_gym.metrics.reward import penalised
from sate_gym.metrics.sate import suffices
from sate_gym.runs.records import Decision
from sate_gym.runs.redaction import redacted
from sate_gym.runs.resuming import OtherRunError
from sate_gym.runs.run import Run
from sate_gym.sate.env import as_action
from sate_gym.sate.records import Action, Question, view_after
from sate_gym.sate.results.benchmark import SateBenchmark, finished_episodes
from train_grpo.config import Recipe
from train_grpo.data import Data
from train_grpo.folder import Folder
from train_grpo.logs import say
from train_grpo.training_sets import Episodes

FORMAT = 2
"""Format 1 had no `held_out`, `own_fixed` or `perfect_fixed`, and always had the two baselines."""
_SHOWN = ("avg_reward", "accuracy", "avg_steps", "first_move_when_hidden", "first_move_when_in_view")

Rewards = Mapping[int, float]
"""By the question's index."""


class Comparison:
    """Opens the questions at once, so that a mistake in them shows before the training rather than after it.

    They are `compare_data`, or else the test split that belongs to the validation data. Any that the training has used
    need `allow_evaluation_data`.
    """

    def __init__(self, recipe: Recipe, data: Data) -> None:
        validation = next(part for part in data.validation.parts if isinstance(part, Episodes))
        named = recipe.compare_data or validation.benchmark.other_split("test")
        self._recipe, self._source = recipe, Episodes(recipe, named) if named else validation
        used = {part.summary.fingerprint for questions in data.sets for part in questions.parts}
        seen = set().union(*(part.scenes() for questions in data.sets for part in questions.parts))
        self._held_out = self._source.summary.fingerprint not in used and not seen & self._source.scenes()
        if not (self._held_out or recipe.allow_evaluation_data):
            raise SettingError(
                f"The training uses scenes of {self._source.summary.name}, so a comparison on it would flatter the "
                "model. Set compare_data to test questions, or compare_questions to 0."
            )
        indices = self._source.episodes.first(recipe.compare_questions)
        self._questions: dict[int, Question] = {index: self._source.benchmark.labels(index) for index in indices}
        self._most_views = min(self._source.episodes.max_turns, max(q.num_views for q in self._questions.values()))
        self._evidence_known = all(question.evidence for question in self._questions.values())

    def run(self, start: str, folder: Folder, state: PartialState) -> None:
        """Each model and baseline is run as `sate-gym eval` runs it, into a folder under `comparison/`."""
        recipe, name, root = self._recipe, self._source.summary.name, folder.path / "comparison"
        say(f"Comparing on {name}.")
        at_once = {"concurrency": recipe.rollout_batch}
        dtype = "bfloat16" if recipe.in_bf16 else "float32"  # for both models, whatever each was saved in
        greedy = recipe.play | {"device": str(state.device), "dtype": dtype} | at_once
        env_only = {
            key: value for key, value in recipe.play.items() if key in (*recipe.config.env_options(), "wrappers")
        }
        models = {"warm_start": f"hf:{start}", "trained": f"hf:{folder.best}"}
        baselines = {"never_move": "never-move", "sweep": "sweep"} if self._evidence_known else {}
        for alike in [[*models]] if set(recipe.train_parts) == {"language"} else [[model] for model in models]:
            with one_encoder():  # only for models that make the same features of a picture
                for model in alike:
                    spec = models[model]
                    self._play(spec, root / model, greedy | {"temperature": recipe.temperature})
                    self._play(spec, root / f"{model}_greedy", greedy)
                    policy = make_policy(spec, recipe.env, config_for(spec, None, greedy))
                    self._play(EveryFixedCount(policy, self._most_views), root / f"{model}_fixed", env_only | at_once)
                    del policy  # before the next model is loaded
        for baseline, spec in baselines.items():
            self._play(spec, root / baseline, env_only)
        state.wait_for_everyone()
        if not state.is_main_process:
            return

        figures = {}
        for entry in (*models, *(f"{model}_greedy" for model in models)):
            run, fixed_run = Run(root / entry), Run(root / f"{entry.removesuffix('_greedy')}_fixed")
            figures[entry] = _figures(run) | self._against_fixed_views(run, fixed_run)
        figures |= {baseline: _figures(Run(root / baseline)) for baseline in baselines}
        facts = {"format": FORMAT, "data": redacted(name), "held_out": self._held_out, "seed": recipe.seed}
        write_json(folder.path / "comparison.json", facts | figures)
        caution = "" if self._held_out else ", which the training has used, so these figures flatter it"
        print(printable(f"{len(self._questions):,} questions of {name}{caution}"), *_table(figures), sep="\n")

    def _against_fixed_views(self, run: Run, fixed_run: Run) -> dict[str, Any]:
        """Against the model's own answers after each number of views, and against those of a perfect reader."""
        questions, penalty = self._questions, self._source.episodes.settings["step_penalty"]
        own = {episode.index: episode.reward for episode in run.episodes() if episode.index in questions}
        counts = range(1, self._most_views + 1) if self._evidence_known else ()
        perfect = [
            {index: _perfect_reader(one, count, penalty) for index, one in questions.items()} for count in counts
        ]
        return {
            "own_fixed": against_best(own, rewards_by_count(fixed_run), questions),
            "perfect_fixed": against_best(own, perfect, questions) if perfect else None,
        }

    def _play(self, policy: Any, out: Path, settings: dict[str, Any]) -> None:
        recipe, data = self._recipe, self._source.given
        limit, unfinished = len(self._questions), "The model is trained, but its comparison is not finished."
        config = Config().updated(settings, quiet=True)  # some are only for training
        try:
            result = evaluate(
                policy, recipe.env, data, out=out, limit=limit, seed=recipe.seed, config=config, progress=False
            )
        except OtherRunError as error:  # its cure, another --out, would repeat the training
            cure = f"To compare afresh, move or delete {out.parent} and run this command again."
            raise SateGymError(f"{unfinished} {error.args[0]} {cure}") from error
        if result.remaining:
            raise SateGymError(f"{unfinished} {result.shortfall}")


class EveryFixedCount(Policy):
    """Goes left for `views` views, and notes on each turn what `policy` would answer under `fixed_views` there.

    One run so stands for a run with each number of views, and the model reads each view only once.
    """

    def __init__(self, policy: Policy, views: int) -> None:
        self._fixed = {count: FixedViews(policy, Viewing(fixed_views=count)) for count in range(1, views + 1)}
        self.access, self.concurrency, self.batched = policy.access, policy.concurrency, policy.batched
        self.settings = {**policy.settings, "fixed_views": views}

    def act(self, episode: Episode) -> Decision:
        return only_result(self.act_many([episode]))

    def act_many(self, episodes: Sequence[Episode]) -> list[Decision | EpisodeFailure]:
        decisions: dict[int, Decision | EpisodeFailure] = {}
        for turn in sorted({episode.turn for episode in episodes}):
            due = [episode for episode in episodes if episode.turn == turn]
            for episode, answer in zip(due, self._fixed[turn].act_many(due), strict=True):
                if isinstance(answer, Decision) and turn < len(self._fixed):
                    noted = {"forced": True, "would_answer": as_action(answer.action).letter}
                    answer = Decision(Action.LEFT, usage=answer.usage, details=noted)
                decisions[id(episode)] = answer
        return [decisions[id(episode)] for episode in episodes]


def rewards_by_count(run: Run) -> list[Rewards]:
    """From a run of `EveryFixedCount`: what 1 view would have earned, what 2 would, and so on."""
    by_count: dict[int, dict[int, float]] = {}
    for episode, facts, actions in finished_episodes(run):
        answers = [*(turn.details.get("would_answer") for turn in episode.turns[:-1]), actions[-1].letter]
        for count, letter in enumerate(answers, 1):
            reward = penalised(letter == facts.answer, count, run.manifest.env_settings["step_penalty"])
            by_count.setdefault(count, {})[episode.index] = reward
    return [rewards for rewards in by_count.values() if len(rewards) == len(by_count[1])]


def _perfect_reader(question: Question, count: int, step_penalty: float) -> float:
    """What `fixed:K` earns on average: it is right once it has seen the evidence, and otherwise guesses."""
    assert question.evidence is not None
    views = [question.shown_views[0]]
    while len(views) < count:
        views.append(view_after(views[-1], Action.LEFT, question.num_views))
    declining = question.evidence.abstention
    guess = (question.answer != declining) / (sum(map(bool, question.options)) - bool(declining))
    return penalised(1.0 if suffices(views, question.evidence.sufficient) else guess, count, step_penalty)


def against_best(own: Rewards, by_count: Sequence[Rewards], questions: Mapping[int, Question]) -> dict[str, Any]:
    """The paired difference in `avg_reward` from the number of views that does best on these same questions.

    Choosing it there can only favour the fixed habit. The 95% interval resamples scenes, and each of its ends is the
    lowest that any number of views gives, so one above zero says that all of them were beaten.
    """
    indices = sorted(own)
    asked = [questions[index] for index in indices]
    tasks, scenes = codes([one.task for one in asked]), codes([(one.dataset, one.scene) for one in asked])
    table = np.array([[rewards[index] for rewards in (own, *by_count)] for index in indices])
    mean, *fixed = (fmean(column[tasks == task].mean() for task in np.unique(tasks)) for column in table.T)
    draws = ResampledMeans(table[:, :1] - table[:, 1:], scenes, tasks, [(-1.0, 1.0)] * len(fixed))
    intervals = [interval for column in range(len(fixed)) if (interval := draws.over_groups(column))]
    return {
        "views": fixed.index(max(fixed)) + 1,
        "avg_reward": max(fixed),
        "difference": mean - max(fixed),
        "interval": [min(ends) for ends in zip(*intervals, strict=True)] or None,
        "by_views": fixed,
    }


def _figures(run: Run) -> dict[str, Any]:
    """A run's metrics, and how often its first action was a move, by whether the first view held the evidence."""
    moves: dict[bool, list[bool]] = {False: [], True: []}
    for _, facts, actions in finished_episodes(run):
        if facts.sufficient:
            moves[suffices(facts.views[:1], facts.sufficient)].append(actions[0].is_move)
    hidden, in_view = (fmean(some) if some else None for some in moves.values())
    return SateBenchmark.score(run) | {"first_move_when_hidden": hidden, "first_move_when_in_view": in_view}


def _table(figures: dict[str, dict[str, Any]]) -> list[str]:
    rows = [["", "", "", "", "moves if", "moves if", "over its own best"]]
    rows += [["", "reward", "right", "steps", "hidden", "in view", "fixed views"]]
    for name, metrics in figures.items():
        gain = ""
        if fixed := metrics.get("own_fixed"):
            interval = " [{:+.2f}, {:+.2f}]".format(*fixed["interval"]) if fixed["interval"] else ""
            gain = f"{fixed['difference']:+.3f}{interval}"
        rows.append([name, *("–" if metrics[key] is None else f"{metrics[key]:.3f}" for key in _SHOWN), gain])
    return aligned(rows)
