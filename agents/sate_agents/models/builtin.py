"""Our own providers. Each imports its libraries only when it is used."""

from functools import partial
from pathlib import Path

from sate_agents.chat import ChatModel
from sate_agents.config import Config
from sate_agents.models import providers
from sate_agents.models.registration import register_provider
from sate_gym.core.errors import SettingError, require


class _Local:
    """`hf:`."""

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
    require("openai", "api")
    from sate_agents.models.hosted import HostedModel

    return HostedModel(kind, name, config)


def register() -> None:
    register_provider("hf", _Local())
    for kind in providers.PROVIDERS:
        register_provider(kind, partial(_hosted, kind))
