"""The providers of chat models, by the prefix of a spec such as `hf:MODEL`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from sate_agents.chat import ChatModel
from sate_agents.config import Config, Configs, load_config, stored_config
from sate_agents.models.paper import paper_values
from sate_agents.models.providers import SERVERS
from sate_gym.core.errors import SettingError, quoted, require
from sate_gym.core.keys import without_keys
from sate_gym.core.registry import Registry

Provider = Callable[[str, Config], ChatModel]
PROVIDERS: Registry[Provider] = Registry("provider", "sate_gym.providers")


def register_provider(name: str, provider: Provider | str, *, replace: bool = False) -> None:
    """Let `NAME:MODEL` stand wherever a policy or a chat model is asked for.

    An installed package can do the same with an entry point in the group `sate_gym.providers`.

    Args:
        name: What comes before the colon.
        provider: Called with the model's name and the `Config`, it returns a `ChatModel`. It may be given as
            `module:name`. If it has a method `stored_settings(name)`, the file which that returns supplies defaults.
        replace: Whether it may take the place of another provider of this name.
    """
    PROVIDERS.register(name, provider, replace)


def names_model(spec: str) -> bool:
    """Whether a spec is a provider's prefix and a model's name."""
    kind, _, name = spec.strip().partition(":")
    return bool(name) and kind in PROVIDERS


def make_model(spec: str, config: Configs = None, /, **settings: Any) -> ChatModel:
    """One of the built-in or registered back ends, for a policy of your own to build on.

    Args:
        spec: A provider and a model's name, such as `hf:HuggingFaceTB/SmolVLM-256M-Instruct` or `openai:gpt-5`.
        config: A `Config`, presets or files of settings. A `py:` factory with a `config` parameter is given the run's.
        **settings: Any settings of `Config`, which override `config`.

    Returns:
        The model. Its `reply` takes a `Request`, and `ChatPolicy` makes an agent of it.
    """
    if not names_model(spec):
        prefixes = ", ".join(f"{name}:" for name in PROVIDERS.names())
        raise SettingError(f"{quoted(spec)} names no model. Write one of {prefixes} and then its name.")
    kind, _, name = spec.strip().partition(":")
    whole = config if isinstance(config, Config) else over_stored(spec, load_config(config))
    whole = whole.replace(**settings) if settings else whole
    model = PROVIDERS[kind](name, whole.with_defaults(**paper_values(kind, name)) if whole.paper_defaults else whole)
    if not isinstance(model, ChatModel):
        raise SettingError(f"The provider {kind} must return a ChatModel, not {quoted(model)}.")
    vars(model)["opened_as"] = without_keys(f"{kind.lower()}:{name}")
    return model


def over_stored(spec: str, config: Config) -> Config:
    """`config`, over the settings that the model was trained with, if it has any."""
    stored = trained_with(spec)
    return config if stored is None else config.with_defaults(**stored.given)


def trained_with(spec: str) -> Config | None:
    """The settings that a checkpoint of ours has stored. None for any other model."""
    kind, _, name = spec.strip().partition(":")
    find = getattr(PROVIDERS[kind], "stored_settings", None) if names_model(spec) else None
    path: Path | None = find(name) if find else None
    return None if path is None else stored_config(path)


class _Local:
    """`hf:`. Like the hosted providers, it imports its libraries only when it is used."""

    def __call__(self, name: str, config: Config) -> ChatModel:
        if config.base_url:
            raise SettingError(
                "hf: runs the model in this process, so --base-url does not apply. For a server, use vllm:."
            )
        self._require()
        from sate_agents.models.local.model import LocalModel

        return LocalModel(name, config)

    def stored_settings(self, name: str) -> Path | None:
        self._require()
        from sate_agents.models.local.checkpoint import stored_settings_file

        return stored_settings_file(name)

    def _require(self) -> None:
        for module in ("torch", "transformers", "accelerate"):
            require(module, "hf")


def _hosted(kind: str, name: str, config: Config) -> ChatModel:
    for module in ("openai", "tenacity"):
        require(module, "api")
    from sate_agents.models.hosted import HostedModel

    return HostedModel(kind, name, config)


register_provider("hf", _Local())
for _kind in SERVERS:
    register_provider(_kind, partial(_hosted, _kind))
