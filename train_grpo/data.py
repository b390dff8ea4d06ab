"""Open what a recipe trains and validates on, and keep evaluation questions out of both."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sate_gym.core.errors import SettingError, quoted
from sate_gym.core.references import weighted
from sate_gym.runs.registration import BENCHMARKS
from train_grpo.recipe import Recipe
from train_grpo.rules import training_rules
from train_grpo.training_sets import Episodes, Mixture, TrainingSet

_ALLOW = "If you mean to, and will say so wherever you report results, add --allow-evaluation-data."

Sources = Sequence[tuple[Any, float]]


@dataclass(frozen=True)
class Data:
    training: TrainingSet
    validation: TrainingSet
    val_rows: TrainingSet | None = None
    """The rows of `val.json`. Where there are any, they choose the best checkpoint, as in the paper."""
    cautions: tuple[str, ...] = ()
    """What anyone who reads this training's results should know about its data."""

    @property
    def sets(self) -> list[TrainingSet]:
        return [self.training, self.validation, *([self.val_rows] if self.val_rows else [])]


def open_data(recipe: Recipe) -> Data:
    """Read and check everything, before any model is loaded."""
    rules = training_rules(recipe.env)
    sources = [*(_sources(recipe.data) or [(_default_split(recipe, "train"), 1.0)]), *_sources(recipe.extra_data)]
    opener = rules.single_turn if recipe.method == "single-turn" else Episodes
    training = _mixed(recipe, [(opener(recipe, data), share) for data, share in sources])
    for part in training.parts if recipe.train_questions else ():
        part.keep_first(recipe.train_questions)
    val_rows = next(filter(None, (part.held_out() for part in training.parts)), None)
    val_sources = _sources(recipe.val_data) or _val_splits(recipe, training, [share for _, share in sources])
    validation = _mixed(recipe, [(Episodes(recipe, data), share) for data, share in val_sources])
    cautions = [
        *check_splits(recipe, training, "Training on"),
        *check_splits(recipe, validation, "Choosing the best checkpoint by"),
        *_check_apart(recipe, training, [*validation.parts, *([val_rows] if val_rows else [])]),
    ]
    real = [part.summary.name for part in training.parts if not part.summary.generated]
    if real and not (recipe.val_data or val_rows) and all(part.summary.generated for part in validation.parts):
        cautions.append(
            f"{real[0]} has no val split, so the best checkpoint is chosen on generated scenes "
            f"({validation.summary.name}), which may say little about it. Give --val-data some held-out questions."
        )
    return Data(training, validation, val_rows, tuple(cautions))


def check_splits(recipe: Recipe, played: TrainingSet, use: str) -> Iterator[str]:
    for part in played.parts:
        if part.splits is not None:
            yield from check_declared(recipe, part.summary.name, part.splits, use)


def check_declared(recipe: Recipe, name: str, splits: Collection[str], use: str) -> Iterator[str]:
    """Refuse data that is or may be meant for evaluation. Where it is allowed, say what that does to results."""
    doubt = training_rules(recipe.env).undeclared_data
    if "test" in splits and not recipe.allow_evaluation_data:
        raise SettingError(f"{use} {name} would spoil its results. Use the train or val split. {_ALLOW}")
    if doubt and not splits and not recipe.allow_evaluation_data:
        raise SettingError(f"{use} {name} is refused: {doubt} {_ALLOW}")
    if "test" in splits:
        yield f"{use} {name}, which holds test questions: this model's scores on them are not held-out results."
    elif "val" in splits and use == "Training on":
        yield validation_caution(name)


def validation_caution(name: str) -> str:
    return (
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


def _val_splits(recipe: Recipe, training: TrainingSet, shares: Sequence[float]) -> Sources:
    """The val splits that belong to the training data. Where real data has one, generated data has no say."""
    found: dict[bool, list[tuple[Any, float]]] = {False: [], True: []}
    for part, share in zip(training.parts, shares, strict=True):
        if isinstance(part, Episodes):
            split, alike = part.benchmark.other_split("val"), found[part.summary.generated]
            if split is not None and split not in [known for known, _ in alike]:
                alike.append((split, share))
    first = training.parts[0]
    if own := found[False] or found[True]:
        return own
    if (default := _default_split(recipe, "val")) is None and isinstance(first, Episodes):
        return [(first.given, 1.0)]  # endless data has more than training will ever draw, and other data is refused
    return [(default, 1.0)]


def _check_apart(recipe: Recipe, training: TrainingSet, validation: Sequence[TrainingSet]) -> Iterator[str]:
    trained = {part.summary.fingerprint for part in training.parts if part.indices is not None}
    scenes = set().union(*(part.scenes() for part in training.parts))
    for part in validation:
        name, same = part.summary.name, part.summary.fingerprint in trained
        if same and not recipe.allow_evaluation_data:
            raise SettingError(f"{name} would be both trained and validated on. Set val_data to other questions.")
        own = part.scenes()
        if same or own & scenes:
            shared = "all their scenes" if same else f"{len(own & scenes):,} of the {len(own):,} scenes of {name}"
            yield (
                f"Training and validation share {shared}, so validation will overstate how well the model does on new "
                "ones. Split the data by scene."
            )
