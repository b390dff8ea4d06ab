"""Talk to a vLLM server, and wait for one that has gone away."""

import http.client
import json
import os
import threading
import time
import urllib.error
import urllib.request
from typing import Any

from sate_gym.core.errors import SateGymError, SettingError
from train_grpo.settings import VllmServer

KEY_VARIABLE = "VLLM_API_KEY"
_PASSING = (408, 429, 502, 503, 504)
_SERVER_ERROR_TRIES = 3
"""A server that is dying answers 500 for a moment, and one that cannot do what is asked does so every time."""


class ServerLost(SateGymError):
    """The server does not answer."""


class Refusal(SateGymError):
    """The server has answered with an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class VllmClient:
    """Threads may share one."""

    def __init__(self, settings: VllmServer) -> None:
        self.url, self._settings = str(settings.vllm_url), settings

    def served_model(self) -> tuple[str, str]:
        """The name under which the base model is served, and the name or folder that it was loaded from."""
        try:
            base = next(entry for entry in self.once("models", timeout=30)["data"] if not entry.get("parent"))
            return base["id"], base.get("root") or base["id"]
        except ServerLost as error:
            raise SettingError(f"{error} Start it first, as docs/train.md shows, or correct vllm_url.") from error
        except (LookupError, TypeError, AttributeError, StopIteration) as error:
            raise SettingError(f"{self.url} lists no model, so it is no vLLM server. Correct vllm_url.") from error

    def check(self, temperature: float) -> None:
        """Say now if the server is away, or if its log-probabilities would not be those that it samples from."""
        name, _ = self.served_model()
        if temperature == 1:
            return
        forced = {"model": name, "prompt": [1], "max_tokens": 1, "allowed_token_ids": [1], "logprobs": 0}
        if self.once("completions", forced)["choices"][0]["logprobs"]["token_logprobs"][0] < -1e-3:
            raise SettingError(
                f"{self.url} reports log-probabilities without the temperature. Start it with "
                "--logprobs-mode processed_logprobs, or set temperature=1."
            )

    def patiently(self, path: str, body: Any, stop: threading.Event) -> Any:
        """Ask again while the server is away, for up to `vllm_wait` seconds."""
        deadline, errors = None, 0
        while True:
            try:
                return self.once(path, body)
            except Refusal as refusal:
                if refusal.status != 500 or (errors := errors + 1) == _SERVER_ERROR_TRIES:
                    raise
            except ServerLost:
                deadline = deadline or time.monotonic() + self._settings.vllm_wait
                if time.monotonic() >= deadline:
                    raise
            if stop.wait(1):
                raise ServerLost("The request was given up.")

    def once(self, path: str, body: Any = None, timeout: float | None = None) -> Any:
        """The server's answer: JSON values, or else its text."""
        content = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/v1/{path}", content, {"Content-Type": "application/json"})
        if key := os.environ.get(KEY_VARIABLE, "").strip():
            request.add_unredirected_header("Authorization", f"Bearer {key}")
        try:
            with urllib.request.urlopen(request, timeout=timeout or self._settings.vllm_timeout) as response:
                text = response.read().decode(errors="replace")
        except urllib.error.HTTPError as error:
            reason = " ".join(error.read(2000).decode(errors="replace").split())
            message = f"The vLLM server at {self.url} answered {path} with {error.code}: {reason[:600]}."
            message = message.replace(key, "***") if key else message
            if error.code in _PASSING:
                raise ServerLost(message) from None
            raise Refusal(message + f" Put its key in {KEY_VARIABLE}." * (error.code == 401), error.code) from None
        except (OSError, http.client.HTTPException) as error:
            reason = str(getattr(error, "reason", error))
            raise ServerLost(f"The vLLM server at {self.url} does not answer ({reason}).") from error
        try:
            return json.loads(text)
        except ValueError:
            return text
