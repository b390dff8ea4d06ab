"""Each benchmark's policies by name, and the way from a spec such as `hf:MODEL` to a `Policy`."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

import msgspec

from sate_agents.chat import ChatModel
from sate_agents.config import Config, Configs, load_config
from sate_agents.default_policies import DescribedPolicy, RandomPolicy
from sate_agents.identity import note_factory
from sate_agents.models.registration import PROVIDERS, make_model, names_model, over_stored
from sate_agents.policy import FunctionPolicy, Policy
from sate_agents.settings import FactorySettings
from sate_agents.wrapper import PolicyLike, PolicyWrapper
from sate_gym.core.errors import SettingError, quoted
from sate_gym.core.fingerprints import described
from sate_gym.core.keys import argument_without_key, without_keys
from sate_gym.core.references import is_reference, name_of, resolve
from sate_gym.core.registry import Registry
from sate_gym.runs.episode_set import EpisodeSet, benchmark_id
from sate_gym.runs.records import Access
from sate_gym.runs.registration import BENCHMARKS


@dataclass(frozen=True)
class Players:
    """The policies of one benchmark.

    Attributes:
        chat_policy: Called with a chat model, the `Config` and the model's spec.
        named: By name, what makes a policy from the text after the name's colon and the `Config`. A name that ends in
            a colon and a placeholder, such as `fixed:K`, needs that text, and the others take none.
        model_defaults: Settings for the models that play it, where the user gave none.
        adjusted: Called with every policy and the `Config`, it returns the one to play.
        configured: Called before a model or a `py:` factory is made, with the `Config`, the spec (empty for a model
            that came as an object) and any open data. It returns the `Config` to use, with the benchmark's protocol.
        env_defaults: Called with the `Config` and the open data, it returns arguments that the environment then needs.
        departures: Called with the policy, its spec and the open data, it lists how they differ from those behind the
            benchmark's published figures.
    """

    chat_policy: Callable[[ChatModel, Config, str], Policy]
    named: Mapping[str, Callable[[str, Config], Policy]] = field(default_factory=dict)
    model_defaults: Mapping[str, Any] = field(default_factory=dict)
    adjusted: Callable[[Policy, Config], Policy] = lambda policy, config: policy
    configured: Callable[[Config, str, EpisodeSet | None], Config] = lambda config, spec, episodes: config
    env_defaults: Callable[[Config, EpisodeSet], dict[str, Any]] = lambda config, episodes: {}
    departures: Callable[[Policy, str, EpisodeSet], list[str] | None] = lambda policy, spec, episodes: None


PLAYERS: Registry[Players] = Registry("benchmark with players", "sate_gym.players")


def register_players(env_id: str, players: Players | str, *, replace: bool = False) -> None:
    """Give a benchmark baselines and a chat policy of its own.

    Without this it has `random`, and chat models play it through `Benchmark.describe` and `Benchmark.read_reply`.
    An installed package can do the same with an entry point in the group `sate_gym.players`.

    Args:
        env_id: The benchmark's id.
        players: Its policies, which may be given as `module:name`.
        replace: Whether they may take the place of those it has.
    """
    PLAYERS.register(env_id, players, replace)


def players_of(env_id: str) -> Players:
    """A benchmark's own policies, or else the default ones."""
    if env_id in PLAYERS:
        return PLAYERS[env_id]
    return Players(
        lambda model, config, _: DescribedPolicy(model, config, BENCHMARKS[env_id]),
        {"random": lambda *_: RandomPolicy()},
    )


def make_policy(
    policy: PolicyLike, env: str = "SATE-Active-v0", config: Config | None = None, episodes: EpisodeSet | None = None
) -> Policy:
    """The `Policy` that `evaluate` would play with.

    Args:
        policy: A spec such as `random`, `hf:MODEL` or `py:file.py:factory`; or a `Policy`, a `ChatModel` or a function
            of the `Episode`.
        env: The id of the environment that it will play.
        config: Its settings. By default, those that a checkpoint was trained with.
        episodes: The open data that it will play. On SATE-Bench's own questions, a model gets the authors' prompts.

    >>> make_policy("sweep").access
    'labels'
    """
    config, env = config or config_for(policy, None, {}), benchmark_id(env)
    return players_of(env).adjusted(_as_policy(policy, env, config, episodes), config)


def config_for(policy: PolicyLike, sources: Configs, settings: Mapping[str, Any]) -> Config:
    """The settings to run a policy with. A checkpoint that we trained supplies the defaults."""
    return over_stored(spec_of(policy), load_config(sources, **settings))


def spec_of(policy: PolicyLike) -> str:
    """What a run calls a policy. It holds no key."""
    return str(without_keys(_spelled(policy))) if isinstance(policy, str) else name_of(policy)


def _spelled(spec: str) -> str:
    kind, colon, name = spec.strip().partition(":")
    return kind.lower().replace("_", "-") + colon + name


def build(spec: str, config: Config, with_arguments: bool = True) -> Any:
    """The model that a spec names, or whatever its `py:` factory returns. None if it is neither kind of spec."""
    if not is_reference(spec):
        return make_model(spec, config) if names_model(spec) else None
    factory, arguments = resolve(spec), dict(config.group(FactorySettings).policy_args) if with_arguments else {}
    if not callable(factory):
        raise SettingError(f"{spec_of(spec)} is no class or function. Name one that returns the policy.")
    signature = inspect.signature(factory)
    if "config" in signature.parameters:
        arguments.setdefault("config", config)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise SettingError(
            f"{spec_of(spec)} is called to make the policy, and {error}. Give its arguments as --set policy.NAME=VALUE."
        ) from error
    note_factory(spec, getattr(factory, "keywords", {}) | arguments)
    return factory(**arguments)


def factory_settings(config: Config) -> dict[str, Any]:
    """The arguments that a factory was given, as a run records them."""
    arguments = msgspec.to_builtins(config.factory_arguments(), enc_hook=described, str_keys=True)
    return {f"policy.{name}": argument_without_key(name, value) for name, value in without_keys(arguments).items()}


def _as_policy(
    given: PolicyLike, env: str, config: Config, episodes: EpisodeSet | None, outermost: bool = True
) -> Policy:
    """The `policy.NAME` settings are for the outermost factory alone."""
    made = _from_spec(given, env, config, episodes, outermost) if isinstance(given, str) else given
    if isinstance(made, PolicyWrapper):
        inner_config = over_stored(spec_of(made.wrapped), made.configure(config))
        policy: Policy = made._around(_as_policy(made.wrapped, env, inner_config, episodes, outermost=False))
    elif isinstance(made, ChatModel):
        players, spec = players_of(env), spec_of(given)
        policy = players.chat_policy(made, players.configured(config, spec * names_model(spec), episodes), spec)
    else:
        policy = made if isinstance(made, Policy) else FunctionPolicy(made)
    if policy.access not in (levels := get_args(Access)):
        raise SettingError(f"A policy's access must be one of {', '.join(levels)}, not {quoted(policy.access)}.")
    return policy


def _from_spec(spec: str, env: str, config: Config, episodes: EpisodeSet | None, with_arguments: bool) -> Any:
    players = players_of(env)
    kind, colon, rest = _spelled(spec).partition(":")
    for name, make in players.named.items():
        if name.partition(":")[:2] == (kind, colon):
            return make(rest, config)
    if is_reference(spec) or names_model(spec):
        config = players.configured(config, spec_of(spec), episodes)
        return build(spec, config.with_defaults(**players.model_defaults), with_arguments)
    known = [*players.named, *(f"{name}:MODEL" for name in PROVIDERS.names()), "py:module:factory"]
    raise SettingError(f"There is no policy {quoted(spec)} for {env}. Choose from: {', '.join(known)}.")
