"""Make a policy from its name on the command line, or from what was given in Python."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any, cast, get_args

import msgspec

from sate_agents.chat import ChatModel
from sate_agents.config import Config, Configs, load_config
from sate_agents.models.registration import PROVIDERS, make_model, names_model, over_stored
from sate_agents.plain_players import plain_players
from sate_agents.players import PLAYERS, Players
from sate_agents.policy import Episode, Policy
from sate_agents.settings import FactorySettings
from sate_gym.core.errors import SateGymWarning, SettingError, quoted
from sate_gym.core.fingerprints import described
from sate_gym.core.references import is_reference, name_of, resolve
from sate_gym.runs.episode_set import benchmark_id
from sate_gym.runs.records import Access
from sate_gym.runs.redaction import without_secrets
from sate_gym.runs.registration import BENCHMARKS

PolicyLike = str | Policy | ChatModel | Callable[[Episode], Any]


def make_policy(policy: PolicyLike, env: str = "SATE-Active-v0", config: Config | None = None) -> Policy:
    """The `Policy` that `evaluate` would play with.

    Args:
        policy: A spec such as `random`, `hf:MODEL` or `py:file.py:factory`; or a `Policy`, a `ChatModel` or a function
            of the `Episode`.
        env: The id of the environment that it will play.
        config: Its settings. By default, those that a checkpoint was trained with.

    >>> make_policy("sweep").access
    'labels'
    """
    config, env = config or config_for(policy, None, {}), benchmark_id(env)
    players = players_of(env)
    made: Any = _from_spec(policy, env, players, config) if isinstance(policy, str) else policy
    if isinstance(made, ChatModel):
        made = players.chat_policy(made, config, spec_of(policy))
    if not isinstance(made, Policy):
        made = _FunctionPolicy(made)
    if made.access not in get_args(Access):
        raise SettingError(
            f"A policy's access must be one of {', '.join(get_args(Access))}, not {quoted(made.access)}."
        )
    return players.adjusted(cast(Policy, made), config)


def players_of(env_id: str) -> Players:
    return PLAYERS[env_id] if PLAYERS.find(env_id) else plain_players(BENCHMARKS[env_id])


def warn_of_unused(config: Config, user: str) -> None:
    """Call it once every part has taken its settings."""
    if unused := config.unused():
        cure = f"Leave {'it' if len(unused) == 1 else 'them'} out."
        warnings.warn(f"Nothing in {user} uses {', '.join(unused)}. {cure}", SateGymWarning, stacklevel=4)


def config_for(policy: PolicyLike, sources: Configs, settings: Mapping[str, Any]) -> Config:
    """The settings to run a policy with. A checkpoint that we trained supplies the defaults."""
    return over_stored(spec_of(policy), load_config(sources, **settings))


def spec_of(policy: PolicyLike) -> str:
    """What a run calls a policy."""
    if not isinstance(policy, str):
        return name_of(policy)
    kind, colon, name = policy.strip().partition(":")
    return kind.lower().replace("_", "-") + colon + name


def build(spec: str, config: Config) -> Any:
    """The model that a spec names, or whatever its `py:` factory returns. None if it is neither kind of spec."""
    if not is_reference(spec):
        return make_model(spec, config) if names_model(spec) else None
    factory, arguments = resolve(spec), dict(config.group(FactorySettings).policy_args)
    if not callable(factory):
        raise SettingError(f"{spec} is no class or function. Name one that returns the policy.")
    signature = inspect.signature(factory)
    if "config" in signature.parameters:
        arguments.setdefault("config", config)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise SettingError(
            f"{spec} is called to make the policy, and {error}. Give its arguments as --set policy.NAME=VALUE."
        ) from error
    return factory(**arguments)


def factory_settings(config: Config) -> dict[str, Any]:
    """The arguments that a factory was given, as a run records them."""
    used = "policy_args" in config.given and "policy_args" not in config.unused()
    arguments = msgspec.to_builtins(config.given["policy_args"], enc_hook=described, str_keys=True) if used else {}
    return {f"policy.{name}": value for name, value in without_secrets(arguments).items()}


def _from_spec(spec: str, env: str, players: Players, config: Config) -> Any:
    kind, colon, rest = spec_of(spec).partition(":")
    for name, make in players.named.items():
        if name.partition(":")[:2] == (kind, colon):
            return make(rest, config)
    if is_reference(spec) or names_model(spec):
        return build(spec, config.with_defaults(**players.model_defaults))
    known = [*players.named, *(f"{name}:MODEL" for name in PROVIDERS.names()), "py:module:factory"]
    raise SettingError(f"There is no policy {quoted(spec)} for {env}. Choose from: {', '.join(known)}.")


class _FunctionPolicy(Policy):
    """A function of the episode, or an object that has `act` without being a `Policy`."""

    def __init__(self, player: Any) -> None:
        self._act = getattr(player, "act", player)
        if not callable(self._act) or isinstance(player, type):
            raise SettingError(
                f"{quoted(player)} is not a policy. Give a Policy, a ChatModel or a function of the episode."
            )
        self.access = getattr(player, "access", self.access)
        self.settings = getattr(player, "settings", self.settings)

    def act(self, episode: Episode) -> Any:
        return self._act(episode)
