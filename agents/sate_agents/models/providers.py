"""How the providers behind OpenAI-style chat APIs differ: addresses, keys and parameters."""

import os
import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from sate_agents.models.settings import HostedSettings, ModelSettings
from sate_agents.settings import Sampling
from sate_gym.core.errors import SettingError


class Server(NamedTuple):
    """What one kind of server takes."""

    base_url: str
    key_variables: tuple[str, ...]
    own_weights: bool = False
    """Whether the user runs the server, on an open model. Such a server needs no key."""
    url_variable: str = ""
    token_limit: str = "max_tokens"
    """The name of the parameter that limits a reply."""
    penalty: str = ""
    """The name of the repetition penalty, if it takes one."""
    ignores: tuple[str, ...] = ("chat_template_args",)
    """The other settings that it would refuse or pass over."""
    always: Mapping[str, Any] = MappingProxyType({})
    """Sent with every request, so that no default of the server or the checkpoint changes replies unrecorded."""
    concurrency: int = 16
    video_part: str = ""
    """The type of the content part in which it takes a video, if it takes one."""


_PLAIN_SAMPLING = {"top_p": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}
_VLLM = Server(
    "http://localhost:8000/v1",
    ("VLLM_API_KEY",),
    own_weights=True,
    penalty="repetition_penalty",
    ignores=(),
    always={**_PLAIN_SAMPLING, "top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0},
    concurrency=64,
    video_part="video_url",
)
SERVERS = {
    "openai": Server(
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        url_variable="OPENAI_BASE_URL",
        token_limit="max_completion_tokens",
    ),
    "azure": Server(
        "", ("AZURE_OPENAI_API_KEY",), url_variable="AZURE_OPENAI_ENDPOINT", token_limit="max_completion_tokens"
    ),
    "gemini": Server(
        "https://generativelanguage.googleapis.com/v1beta/openai/",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ignores=("chat_template_args", "seed"),
        video_part="image_url",
    ),
    "anthropic": Server(
        "https://api.anthropic.com/v1",
        ("ANTHROPIC_API_KEY",),
        ignores=("chat_template_args", "seed", "logprobs", "reasoning_effort"),
    ),
    "openrouter": Server(
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_API_KEY",),
        penalty="repetition_penalty",
        always={"plugins": [{"id": "context-compression", "enabled": False}]},  # it drops the middle of a conversation
    ),
    "vllm": _VLLM,
    "sglang": _VLLM._replace(base_url="http://localhost:30000/v1", key_variables=("SGLANG_API_KEY",)),
    "llamacpp": Server(
        "http://localhost:8080/v1",
        ("LLAMA_API_KEY",),
        own_weights=True,
        penalty="repeat_penalty",
        ignores=(),
        always={**_PLAIN_SAMPLING, "top_k": 0, "min_p": 0.0, "repeat_penalty": 1.0},
        concurrency=4,
    ),
    "ollama": Server(
        "http://localhost:11434/v1", ("OLLAMA_API_KEY",), own_weights=True, always=_PLAIN_SAMPLING, concurrency=4
    ),
}

# OpenAI's reasoning models, and Claude from 4.7 on, refuse any temperature but their default.
_REASONING = re.compile(r"(?:^|[/:])(?:gpt-(?:[5-9]|[1-9]\d(?!-turbo))|o\d)", re.I)
_LATE_CLAUDE = re.compile(r"claude-[a-z]+-(?:4[-.][7-9]|[5-9])(?!\d)", re.I)
_FIXED_TEMPERATURE = {"openai": _REASONING, "azure": _REASONING, "anthropic": _LATE_CLAUDE, "openrouter": _LATE_CLAUDE}
_OURS = ("model", "messages", "stream", "n")


def base_url(kind: str, hosted: HostedSettings) -> tuple[str, bool]:
    """The server's address, and whether the user chose it."""
    server = SERVERS[kind]
    chosen = hosted.base_url or os.environ.get(server.url_variable, "").strip()
    url = chosen or server.base_url
    if not url:
        raise SettingError(f"{kind}: needs your resource's address. Give --base-url, or set {server.url_variable}.")
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        sound = False
    if not sound or parts.username or parts.password or parts.query:  # the address is not quoted: it may hold a key
        raise SettingError(
            "--base-url must be a plain address, such as http://localhost:8000/v1, with no password or query. "
            "Keys come from the environment."
        )
    url = url.rstrip("/").removesuffix("/chat/completions")
    return url + "/openai/v1" * (kind == "azure" and not parts.path.strip("/")), bool(chosen and server.base_url)


def api_key(kind: str, hosted: HostedSettings, own_server: bool) -> str | None:
    """The key, from the environment. One provider's key is never sent to another."""
    server = SERVERS[kind]
    if hosted.api_key_env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", hosted.api_key_env):
        raise SettingError("api_key_env must be the NAME of an environment variable, in capitals, and not the key.")
    variables = (hosted.api_key_env,) if hosted.api_key_env else server.key_variables
    for variable in variables:
        if key := os.environ.get(variable, "").strip():
            if not re.fullmatch(r"[!-~]+", key):
                raise SettingError(f"{variable} holds spaces or other characters that no key has. Copy the key again.")
            return key
    if hosted.api_key_env or not (server.own_weights or own_server):
        raise SettingError(f"{kind}: needs a key. Put it in the environment variable {variables[0]}.")
    return None


def ignored(kind: str, model: str, sampling: Sampling) -> list[str]:
    """The settings that are not sent to this model."""
    server = SERVERS[kind]
    fixed = kind in _FIXED_TEMPERATURE and sampling.temperature == 0 and _FIXED_TEMPERATURE[kind].search(model)
    return [*server.ignores, *["repetition_penalty"] * (not server.penalty), *["temperature"] * bool(fixed)]


def parameters(
    kind: str, model: str, sampling: Sampling, hosted: HostedSettings, shared: ModelSettings
) -> dict[str, Any]:
    """What every request carries besides its messages and its seed. Decoding is greedy where the model allows it."""
    server, left_out = SERVERS[kind], ignored(kind, model, sampling)
    if taken := [name for name in _OURS if name in hosted.extra_body]:
        raise SettingError(f"extra_body may not set {taken[0]}. Remove it.")
    effort = hosted.reasoning_effort
    by_setting: dict[str, dict[str, Any]] = {
        "temperature": {"temperature": sampling.temperature},
        "max_tokens": {server.token_limit: sampling.max_tokens},
        "repetition_penalty": {server.penalty: sampling.repetition_penalty},
        "reasoning_effort": {"reasoning": effort and {"effort": effort}}
        if kind == "openrouter"
        else {"reasoning_effort": effort},
        "chat_template_args": {"chat_template_kwargs": shared.chat_template_args or None},
        "logprobs": {"logprobs": hosted.logprobs and True, "top_logprobs": hosted.logprobs},
    }
    chosen = dict(server.always)
    for setting, fields in by_setting.items():
        chosen |= {name: value for name, value in fields.items() if value is not None and setting not in left_out}
    return {name: value for name, value in (chosen | hosted.extra_body).items() if value is not None}
