"""What a recipe trains and validates on: which questions go where, and which are refused."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sate_gym.core.errors import SettingError, quoted
from sate_gym.core.references import weighted
from sate_gym.runs.registration import BENCHMARKS, canonical_id
from sate_gym.runs.stored import SCORING_RULE
from train_grpo.config import Recipe
from train_grpo.rules import training_rules
from train_grpo.training_sets import Episodes, Mixture, TrainingSet

_ALLOW = "If you mean to, and will say so wherever you report results, add --allow-evaluation-data."

Sources = Sequence[tuple[Any, float]]


@dataclass(frozen=True)
class Data:
    """All that a training plays."""

    training: TrainingSet
    validation: TrainingSet
    val_rows: TrainingSet | None = None
    """The rows of `val.json`. Where there are any, they choose the best checkpoint, as in the paper."""
    cautions: tuple[str, ...] = ()
    """What anyone who reads this training's results should know about its data."""

    @property
    def sets(self) -> list[TrainingSet]:
        return [self.training, self.validation, *([self.val_rows] if self.val_rows else [])]

    def fingerprints(self) -> dict[str, Any]:
        """Of what the settings only point to. A training resumes only where these are as they were."""
        return {
            "training_data": self.training.summary.fingerprint,
            "validation_data": [questions.summary.fingerprint for questions in self.sets[1:]],
            "env": canonical_id(self.training.recipe.env),
            SCORING_RULE: self.training.parts[0].scoring_rule,
            "wrappers": list(self.training.wrappers) or None,
            "rewards": self.training.user_rewards.described() or None,
        }


def open_data(recipe: Recipe) -> Data:
    """Read and check everything, before any model is loaded."""
    rules = training_rules(recipe.env)
    own = _sources(recipe.data) or [(rules.training_data or _default_split(recipe, "train"), 1.0)]
    sources = [*own, *_sources(recipe.extra_data)]
    opener, shares = rules.single_turn if recipe.method == "single-turn" else Episodes, [share for _, share in sources]
    training = _mixed(recipe, [(opener(recipe, data), share) for data, share in sources])
    val_rows = _val_rows(recipe, training)
    if named := _sources(recipe.val_data):
        validation = _mixed(recipe, [(Episodes(recipe, data), share) for data, share in named])
    else:
        validation = _mixed(recipe, _own_validation(recipe, training, shares))
    for part in training.parts if recipe.train_questions else ():
        part.keep_first(recipe.train_questions)
    cautions = [
        *check_splits(recipe, training, "Training on"),
        *check_splits(recipe, validation, "Choosing the best checkpoint by"),
        *_check_apart(recipe, training, [*validation.parts, *([val_rows] if val_rows else [])]),
    ]
    return Data(training, validation, val_rows, tuple(cautions))


def check_splits(recipe: Recipe, played: TrainingSet, use: str) -> Iterator[str]:
    """`check_declared`, for each source."""
    for part in played.parts:
        if part.splits is not None:
            yield from check_declared(recipe, part.summary.name, part.splits, use)


def check_declared(recipe: Recipe, name: str, splits: Collection[str], use: str) -> Iterator[str]:
    """Refuse data that is or may be meant for evaluation. Where it is allowed, say what that does to results."""
    doubt = training_rules(recipe.env).undeclared_data
    fit = ("train",) if use == "Training on" else ("train", "val")
    if {"val", "test"}.difference(fit).intersection(splits) and not recipe.allow_evaluation_data:
        raise SettingError(f"{use} {name} would spoil its results. Use the {' or '.join(fit)} split. {_ALLOW}")
    if doubt and not splits and not recipe.allow_evaluation_data:
        raise SettingError(f"{use} {name} is refused: {doubt} {_ALLOW}")
    if "test" in splits:
        yield f"{use} {name}, which holds test questions: this model's scores on them are not held-out results."
    elif "val" in splits and use == "Training on":
        yield (
            f"Training on {name}, which holds validation questions or queries: this model's scores on them are not "
            "held-out results, and must not be compared with published ones."
        )


def _sources(given: Any) -> Sources:
    pairs = [] if given is None else weighted(given, "data")
    if any(share is not None and share <= 0 for _, share in pairs):
        raise SettingError(f"The weights of data must be above zero, unlike those in {quoted(given, 200)}.")
    return [(data, share or 1.0) for data, share in pairs]


def _mixed(recipe: Recipe, parts: Sequence[tuple[TrainingSet, float]]) -> TrainingSet:
    sets, shares = zip(*parts, strict=True)
    if len({part.summary.fingerprint for part in sets}) < len(sets):
        raise SettingError("data lists one source twice. List it once, with a weight, as in --data NAME@2.")
    return Mixture(recipe, sets, shares) if len(sets) > 1 else parts[0][0]


def _default_split(recipe: Recipe, split: str) -> Any:
    """That split of what the benchmark evaluates by default. None stands for the default itself."""
    env_id = training_rules(recipe.env).env_id
    kind = BENCHMARKS[env_id]
    return None if kind.default_data is None else kind(env_id, kind.default_data, {}).other_split(split)


def _val_rows(recipe: Recipe, training: TrainingSet) -> TrainingSet | None:
    """The rows that come with the training's, less any that it shares a picture with; or else some of its own."""
    for part in (part for part in training.parts if not isinstance(part, Episodes)):
        if (rows := part.held_out()) and not recipe.allow_evaluation_data:
            trained = part.scenes()
            rows.indices = [index for index in rows.indices or () if rows.scene(index) not in trained]
        if rows and rows.indices:
            return rows
        if recipe.steps and not (recipe.val_data or part.summary.generated):
            return part.split_off()
    return None


def _own_validation(recipe: Recipe, training: TrainingSet, shares: Sequence[float]) -> list[tuple[TrainingSet, float]]:
    """The training data's val splits, or scenes that it gives up. Where any data is real, generated data has no say."""
    parts = [(part, share) for part, share in zip(training.parts, shares, strict=True) if isinstance(part, Episodes)]
    real = [(part, share) for part, share in parts if recipe.steps and not part.summary.generated]
    splits: list[tuple[Any, float]] = []
    for part, share in real or parts:
        if (split := part.benchmark.other_split("val")) is not None and split not in [known for known, _ in splits]:
            splits.append((split, share))
    default = _default_split(recipe, "val")
    if splits or not (real or (default is None and parts)):
        return [(Episodes(recipe, data), share) for data, share in splits or [(default, 1.0)]]
    own: list[tuple[TrainingSet, float]] = []
    for part, share in real or parts:
        own.append((whole := Episodes(recipe, part.given), share))
        if part.indices is not None:  # endless data has more than training will ever draw
            whole.indices, whole.is_split = part.split_off().indices, True
    return own


def _check_apart(recipe: Recipe, training: TrainingSet, validation: Sequence[TrainingSet]) -> Iterator[str]:
    trained = {part.summary.fingerprint for part in training.parts if _repeats_scenes(part)}
    scenes = set().union(*(part.scenes() for part in training.parts))
    for part in validation:
        name, same = part.summary.name, part.summary.fingerprint in trained and not part.is_split
        if same and not recipe.allow_evaluation_data:
            raise SettingError(f"{name} would be both trained and validated on. Set val_data to other questions.")
        own = part.scenes()
        if same or own & scenes:
            shared = "all their scenes" if same else f"{len(own & scenes):,} of the {len(own):,} scenes of {name}"
            fault = f"Training and validation share {shared}, so validation overstates how well the model does."
            if not recipe.allow_evaluation_data:
                raise SettingError(f"{fault} Split the data by scene, or leave val_data out. {_ALLOW}")
            yield fault


def _repeats_scenes(part: TrainingSet) -> bool:
    """Endless data is taken to bring new scenes, unless it is real and holds some back for validation."""
    real = isinstance(part, Episodes) and not part.summary.generated and part.benchmark.other_split("val") is not None
    return part.indices is not None or real
