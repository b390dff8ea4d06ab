"""A training recipe: typed settings from a built-in name or a file, which the command line can override."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from sate_agents.chat import ChatModel, Reply, Request
from sate_agents.config import Config
from sate_agents.models import settings as model_settings
from sate_agents.models.settings import Loading
from sate_agents.registration import make_policy
from sate_agents.settings import Decoding, Prompting, Sampling, Wrapping
from sate_gym.core.arguments import EnvSettings
from sate_gym.core.errors import DataError, SettingError, quoted
from sate_gym.core.fingerprints import described
from sate_gym.core.setting_files import read_settings
from sate_gym.core.settings import STORED, Location, Setting, Settings, flat_name
from train_grpo.rules import training_rules
from train_grpo.settings import GROUPS, TINY, Needs

RECIPES = Path(__file__).with_name("recipes")
_MAX_BASES = 8
_SHARED_GROUPS = (EnvSettings, Wrapping, Loading)


class Recipe(Settings):
    """Every setting of a training, under the name it has in files, in `--set` and in `train`.

    Values are checked at once, and read as attributes. Besides its own settings, a recipe takes those of evaluation
    that describe the environment and the conversation, with the same meanings. docs/settings.md lists them all.

    Args:
        **values: The settings. Evaluation's may also be given together, as the dictionary `play`.

    Raises:
        SettingError: For an unknown name or an unusable value.

    >>> recipe = Recipe(steps=100, image_size="640x360")
    >>> recipe.steps, recipe.group_size, recipe.play
    (100, 8, {'image_size': (640, 360)})
    """

    def __init__(self, /, **values: Any) -> None:
        self.declared.update(_shared_fields())  # a plug-in may have added some since this class was made
        super().__init__(**values)

    @property
    def play(self) -> dict[str, Any]:
        """The settings of evaluation that were given."""
        shared = _shared_fields()
        return {name: value for name, value in self.given.items() if name in shared}

    @property
    def config(self) -> Config:
        """The settings of the environment and the conversation, as evaluation takes them."""
        return Config(**self.play)

    @property
    def in_bf16(self) -> bool:
        """Whether the model computes in bfloat16."""
        if self.bf16 == "auto" and self.device == "cpu":
            from sate_agents.models.local.devices import cpu_has_bfloat16

            return cpu_has_bfloat16()
        return bool(self.device == "gpu" if self.bf16 is None else self.bf16)

    @property
    def prompt_file(self) -> Path | None:
        """The prompt's template or the authors' files, unless it is a built-in style."""
        location = self.declared["prompt"].mark(Location)
        return None if location and self.prompt.lower() in location.names else Path(self.prompt).expanduser()

    @property
    def reasons(self) -> bool:
        """Whether replies are to reason before their action."""
        return self.decoding != "choose" and training_rules(self.env).asks_for_reasoning(self)

    @property
    def reward_weights(self) -> dict[str, float]:
        """The weights of the single-turn reward's terms."""
        return {"accuracy": self.accuracy_weight, "format": self.format_weight, "action": self.action_weight}

    def flat(self) -> dict[str, Any]:
        """As JSON values, in the form that `load_recipe` reads. Python objects are described, and cannot be read."""
        shared = _shared_fields()
        own = {name: value for name, value in self.to_dict().items() if name not in shared}
        return {name: as_json(value) for name, value in (own | self.play).items()}

    @classmethod
    def _applied(cls, before: Mapping[str, Any], values: Mapping[Any, Any], file: Path | None) -> dict[str, Any]:
        """Spread `play` out, and let None take one of evaluation's settings back to its default."""
        if isinstance(play := values.get("play"), Mapping):
            values = {**play, **{key: value for key, value in values.items() if key != "play"}}
        shared = _shared_fields()
        cleared = {flat_name(key) for key, value in values.items() if value is None} & shared.keys()
        kept = {name: value for name, value in before.items() if name not in cleared}
        return super()._applied(kept, {key: v for key, v in values.items() if flat_name(key) not in cleared}, file)


def _shared_fields() -> dict[str, Setting]:
    """Those of evaluation's settings that a recipe takes too."""
    fields = Config.declared.items()
    return {name: field for name, field in fields if STORED in field.marks or issubclass(field.group, _SHARED_GROUPS)}


Recipe.declare(*GROUPS)
Recipe.declared.update(_shared_fields())


def as_json(value: Any) -> Any:
    """A setting's value as a folder records it."""
    if isinstance(value, Mapping):
        return {str(as_json(key)): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return msgspec.to_builtins(value) if isinstance(value, str | int | float | None) else described(value)


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def load_recipe(source: Recipe | str | os.PathLike[str], /, **overrides: Any) -> Recipe:
    """Read a recipe, and check that its settings go together.

    Args:
        source: A built-in recipe's name, a `Recipe`, or a YAML, JSON or TOML file, which may start from another recipe
            with `base: NAME`.
        **overrides: Settings that take the place of the recipe's.

    Returns:
        The recipe. Where `env` is your own, it has none of a built-in recipe's arguments that `env` does not take.

    Raises:
        SettingError: For an unknown name, an unusable value, or two settings that cannot go together.

    >>> load_recipe("paper", action_weight=0.8).reward_weights
    {'accuracy': 1.0, 'format': 0.5, 'action': 0.8}
    """
    recipe = (source if isinstance(source, Recipe) else _read(source, 0)).updated(overrides)
    rules = training_rules(recipe.env)
    chosen = _given_by_user(recipe)
    recipe = recipe.updated({name: None for name in rules.foreign_settings() if name not in chosen}, quiet=True)
    whole: Recipe = rules.completed(recipe)
    for problem in (*rules.conflicts(whole), *_conflicts(whole)):
        raise SettingError(problem)
    return whole


def _read(source: str | os.PathLike[str], depth: int) -> Recipe:
    path, name = Path(source).expanduser(), _builtin(source)
    if name:
        path = RECIPES / f"{name}.yaml"
    elif not os.path.isfile(path):  # noqa: PTH113 (pathlib raises on a name that is too long)
        names = ", ".join(recipe_names())
        raise SettingError(f"{quoted(str(source), 200)} is neither a file nor a recipe. The recipes: {names}.")
    if depth > _MAX_BASES:
        raise DataError(f"{path}: is reached through over {_MAX_BASES} `base` lines. Do they go round in a circle?")
    content = read_settings(path)
    if not isinstance(content, dict):
        raise DataError(f"{path}: should map settings to values, as in `base: multi-turn`, not hold {quoted(content)}.")
    recipe = Recipe()
    for key in [key for key in content if flat_name(key) == "base"]:
        base = str(content.pop(key)).strip()
        beside = path.absolute().parent / base.replace("\\", "/")
        recipe = _read(beside if not _builtin(base) and os.path.exists(beside) else base, depth + 1)  # noqa: PTH110
    return recipe.updated(content, path, quiet=bool(name))


def _builtin(source: object) -> str | None:
    name = source.strip().lower().replace("_", "-") if isinstance(source, str) else None
    return name if name in recipe_names() else None


def _conflicts(recipe: Recipe) -> Iterator[str]:
    choosing = recipe.decoding == "choose"
    if recipe.vllm and recipe.vllm_url:
        yield "vllm=true starts vLLM in this process, and vllm_url names a server. Leave one of them out."
    if (recipe.vllm or recipe.vllm_url) and choosing:
        yield "decoding=choose takes one pass for a turn, which vLLM cannot speed up. Leave vllm and vllm_url out."
    if recipe.vllm_url and (not recipe.lora_rank or set(recipe.train_parts) != {"language"}):
        yield "A vLLM server is handed an adapter of the language model. Set lora_rank and train_parts=language."
    if recipe.model == TINY and (recipe.demonstrations or recipe.warm_start):
        yield f"model={TINY} has a warm start of its own. Leave out demonstrations and warm_start, or name another."
    if recipe.warm_start and recipe.demonstrations:
        yield f"warm_start={recipe.warm_start} and demonstrations are both warm starts. Set one of them to null."
    if not (recipe.steps or recipe.demonstrations or recipe.warm_start or recipe.model == TINY):
        yield "With steps=0 and no warm start there is nothing to train. Give demonstrations, or raise steps."
    if recipe.model == TINY and not choosing:
        yield f"model={TINY} chooses letters, and knows no other words. Name a pretrained model."


def _given_by_user(recipe: Recipe) -> list[str]:
    """The settings that come neither from a built-in recipe nor from the defaults."""
    return recipe.replace().unused()


def unused_settings(recipe: Recipe) -> Iterator[str]:
    """A sentence for each setting that was given to no effect. A faulty prompt shows here, before any download."""
    given = _given_by_user(recipe)
    for name in given:
        field = recipe.declared[name]
        if (needs := field.mark(Needs)) and recipe.given[name] != field.default and not needs.holds(recipe):
            yield f"Nothing in this training uses {name}, which needs {needs.wording}. Leave it out."

    # Evaluation's settings count as used once a part has taken them, so each part takes its own here.
    config = recipe.config
    config.env_options()
    prompting = [Prompting] if recipe.prompt_file is None else []
    groups: list[Any] = [Wrapping, Sampling, Decoding, *model_settings.GROUPS, *prompting]
    for group in groups:
        config.group(group)
    if training_rules(recipe.env).playing(recipe) != [""]:  # no policy can be made to ask, without its tracker
        return
    make_policy(StandIn(), recipe.env, config)
    for name in set(config.unused()) & set(given):
        yield f"Nothing in a training on {recipe.env} uses {name}. Leave it out."


class StandIn(ChatModel):
    """Takes the place of the model that is to be trained, so that a policy can be made before it is loaded.

    Args:
        formatter: The model's own, for a policy that words its requests by the model's family.
    """

    def __init__(self, formatter: Any = None) -> None:
        self.formatter = formatter

    def reply(self, request: Request) -> Reply | str:
        raise RuntimeError("A stand-in is never asked.")
