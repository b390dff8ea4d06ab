"""Make a policy from its name on the command line."""

import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast, get_args

from msgspec.structs import replace

from sate_agents.chat import ChatModel
from sate_agents.config import Config, Configs, load_config, over_stored
from sate_agents.policy import Episode, Policy
from sate_agents.sate.chat_policy import ChatPolicy
from sate_gym.errors import SettingError, quoted, require
from sate_gym.runs.benchmark import canonical_id
from sate_gym.runs.records import Access

_BASELINES = {
    "SATE": {
        "random": "sate_agents.sate.baselines:RandomPolicy",
        "oracle": "sate_agents.sate.baselines:OraclePolicy",
        "sweep": "sate_agents.sate.baselines:SweepPolicy",
        "never-move": "sate_agents.sate.baselines:NeverMovePolicy",
    },
    "SVAG": {
        "random": "sate_agents.svag.baselines:RandomPolicy",
        "oracle": "sate_agents.svag.baselines:OraclePolicy",
    },
}
_HOSTED = ("openai", "gemini", "vllm")
SVAG_MAX_TOKENS = 4096

PolicyLike = str | Policy | ChatModel | Callable[[Episode], Any]


def make_policy(policy: PolicyLike, env: str = "SATE-Active-v0", config: Config | None = None) -> Policy:
    """A policy from a spec such as `random` or `hf:MODEL`, from a chat model, or from a function of the episode."""
    config = config or config_for(policy, None, {})
    family = canonical_id(env).split("-")[0]
    made: Any = policy
    kind, _, name = spec_of(policy).partition(":")
    if isinstance(policy, str):
        if baseline := _BASELINES[family].get(policy.strip().lower().replace("_", "-")):
            made = pkgutil.resolve_name(baseline)()
        elif kind == "track" and family == "SVAG":
            made = _make_track_policy(name, config)
        elif kind == "py":
            made = _load_factory(name)()
        elif kind in ("hf", *_HOSTED) and name:
            made = make_model(policy, config if family == "SATE" else _with_room(config, kind))
        else:
            known = [*_BASELINES[family], *(f"{kind}:MODEL" for kind in ("hf", *_HOSTED)), "py:module:factory"]
            known += ["track:SPEC", "track:all"] if family == "SVAG" else []
            raise SettingError(f"There is no policy {quoted(policy)} for {env}. Choose from: {', '.join(known)}.")
    if isinstance(made, ChatModel) and family == "SATE":
        made = ChatPolicy(made, config, _make_reader(config))
    elif isinstance(made, ChatModel):
        from sate_agents.svag.chat_policy import GroundingPolicy

        _check_reply_rule(config)
        made = GroundingPolicy(made, config, spec_of(policy))
    if not isinstance(made, Policy):
        made = _FunctionPolicy(made)
    if made.access not in get_args(Access):
        raise SettingError(
            f"A policy's access must be one of {', '.join(get_args(Access))}, not {quoted(made.access)}."
        )
    return cast(Policy, made)


def config_for(policy: PolicyLike, sources: Configs, settings: Mapping[str, Any]) -> Config:
    """The settings to run a policy with. A checkpoint that we trained supplies the defaults."""
    config = load_config(sources, **settings)
    kind, _, name = spec_of(policy).partition(":")
    if kind == "hf" and name:
        _require_hf()
        from sate_agents.models.checkpoint import stored_settings_file

        if path := stored_settings_file(name):
            return over_stored(path, sources, **settings)
    return config


def _require_hf() -> None:
    for module in ("torch", "transformers", "accelerate"):
        require(module, "hf")


def make_model(spec: str, config: Config) -> ChatModel:
    """A chat model from `hf:`, `openai:`, `gemini:` or `vllm:` and its name."""
    kind, _, name = spec.strip().partition(":")
    if kind.lower() == "hf" and name:
        if config.base_url:
            raise SettingError(
                "hf: runs the model in this process, so --base-url does not apply. For a server, use vllm:."
            )
        _require_hf()
        from sate_agents.models.local import LocalModel

        return LocalModel(name, config)
    if kind.lower() in _HOSTED and name:
        require("openai", "api")
        from sate_agents.models.hosted import HostedModel

        return HostedModel(kind.lower(), name, config)
    raise SettingError(f"{quoted(spec)} names no model. Write hf:, openai:, gemini: or vllm: and then its name.")


def spec_of(policy: PolicyLike) -> str:
    """What a run calls a policy."""
    if isinstance(policy, str):
        kind, colon, name = policy.strip().partition(":")
        return kind.lower().replace("_", "-") + colon + name
    named: Any = policy if hasattr(policy, "__qualname__") else type(policy)
    return f"py:{named.__module__}:{named.__qualname__}"


def _make_track_policy(spec: str, config: Config) -> Policy:
    from sate_agents.svag.track_policy import AllTracksPolicy, TrackPolicy

    kind, _, name = spec_of(spec).partition(":")
    if kind == "all" and not name:
        return AllTracksPolicy(config)
    _check_reply_rule(config)
    model = None
    if kind == "py":
        model = _load_factory(name)()
    elif kind in ("hf", *_HOSTED):
        model = make_model(spec, _with_room(config, kind))
    if not isinstance(model, ChatModel):
        raise SettingError(
            f"track: is followed by all or by a chat model, not by {quoted(spec)}. "
            "Write track:all, track:hf:MODEL, track:openai:MODEL and so on, or track:py:module:factory for a ChatModel."
        )
    return TrackPolicy(model, config, spec)


def _with_room(config: Config, kind: str) -> Config:
    """A local model's usual limit is meant for one letter, and tracks take far more."""
    return replace(config, max_tokens=config.max_tokens or SVAG_MAX_TOKENS) if kind == "hf" else config


def _check_reply_rule(config: Config) -> None:
    if config.reader is not None or config.parser != "careful":
        raise SettingError(
            "reader and parser=official (which --config benchmark sets) are for SATE's letters. Leave them out; "
            "the SVAG paper's set-ups are the svag-* presets."
        )


def _make_reader(config: Config) -> ChatModel | None:
    if config.reader is None:
        return None
    patience = {name: getattr(config, name) for name in ("timeout", "retries", "retry_wait", "device")}
    return make_model(config.reader, load_config(base_url=config.reader_base_url, **patience))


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


def _load_factory(name: str) -> Callable[[], Any]:
    """`module:factory`, where the module is importable, in the working folder, or given as a path to a `.py` file."""
    module_name, _, attribute = name.rpartition(":")
    if not module_name or not attribute or (module_name.startswith(".") and not module_name.endswith(".py")):
        raise SettingError(
            f"Write a Python policy as py:module:factory or py:file.py:factory, not {quoted('py:' + name)}."
        )
    folder = Path.cwd()
    if module_name.endswith(".py"):
        file = Path(module_name.replace("\\", "/")).absolute()
        folder, module_name = file.parent, file.stem
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise SettingError(f"py:{name} cannot be loaded: {error}. Check its name, or install it.") from error
    factory = getattr(module, attribute, None)
    if not callable(factory):
        raise SettingError(
            f"py:{name}: {module.__file__} has no class or function {quoted(attribute)}. Check its name."
        )
    try:
        inspect.signature(factory).bind()
    except TypeError as error:
        raise SettingError(f"py:{name} must take no arguments, and return the policy; but it is {error}.") from error
    return factory  # type: ignore[no-any-return]
