"""Take out of a run's description what belongs to its owner's machine: paths, addresses and keys."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from sate_gym.core.sources import scheme_of
from sate_gym.runs.records import Manifest

REMOVED = "[removed]"

_SECRET_NAME = re.compile(
    r"(?:key|api[_-]?keys|token|secrets?|password|passwd|credentials?|auth|authorization|bearer|cookie|headers)$", re.I
)
_KEY_SHAPE = re.compile(
    r"\bBearer\s+\S|\b(?:sk[-_]|hf_|gsk_|xai-|AIza|AKIA|eyJ)[\w-]{16}|://[^/\s:]{0,200}:[^/\s@]{1,200}@"
    r"|[?&][\w-]{0,20}(?:key|token|sig)="
)
_SECRET_TEXT = re.compile(r"\b[a-z][a-z0-9+.-]{0,20}://\S+|\bBearer\s+\S+|\b(?:sk-|hf_|AIza)[\w-]{16,}")
_FOLDERS = re.compile(
    r"""(?:^|(?<=[\s:=,+"'(]))
    (?: (?:[A-Za-z]:|~[\w.-]*|\.\.)[/\\] | /(?!\s) | \\\\ )  # where a path starts
    (?:[^/\\:\n]*[/\\])* (?=[^/\\])""",
    re.X,
)


def shareable(manifest: Manifest) -> Manifest:
    """The manifest as others may see it. A file keeps its own name, and loses its folders."""
    parts = manifest.data.name.split(" + ")  # of a mixture
    name = " + ".join(part if scheme_of(part) else re.split(r"[/\\]", part)[-1] for part in parts)
    return msgspec.structs.replace(
        manifest,
        policy=redacted(manifest.policy),
        data=msgspec.structs.replace(manifest.data, name=name),
        env_settings=redacted(manifest.env_settings),
        policy_settings=redacted(manifest.policy_settings),
    )


def without_secrets(value: Any, known: Sequence[str] = ()) -> Any:
    """JSON values without whatever is named or shaped like a key, or is one of the `known` keys.

    >>> without_secrets({"top_k": 5, "auth": {"api_key": "k"}, "nested": [{"token": "k"}, "Bearer k"]})
    {'top_k': 5, 'auth': '[removed]', 'nested': [{'token': '[removed]'}, '[removed]']}
    """
    return _scrubbed(value, lambda text: REMOVED if text in known or _KEY_SHAPE.search(text) else text)


def secrets_in(value: Any, named: bool = False) -> Iterator[str]:
    """The texts that `without_secrets` would remove, if they are long enough to be keys."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from secrets_in(item, named or bool(_SECRET_NAME.search(str(key))))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secrets_in(item, named)
    elif isinstance(value, str) and len(value) >= 8 and (named or _KEY_SHAPE.search(value)):
        yield value


def without_request_keys(manifest: Manifest) -> Manifest:
    """The manifest without any key among the `parameters` of its requests."""
    settings = manifest.policy_settings
    if "parameters" not in settings:
        return manifest
    cleaned = {**settings, "parameters": without_secrets(settings["parameters"])}
    return msgspec.structs.replace(manifest, policy_settings=cleaned)


def redacted(value: Any) -> Any:
    """JSON values without absolute paths, addresses, and whatever is named or shaped like a key.

    >>> redacted({"model": "hf:/models/step-30", "max_tokens": 64, "api_key": "k", "hub": "hf:Qwen/Qwen2.5-VL"})
    {'model': 'hf:step-30', 'max_tokens': 64, 'api_key': '[removed]', 'hub': 'hf:Qwen/Qwen2.5-VL'}
    """
    return _scrubbed(value, lambda text: _FOLDERS.sub("", _SECRET_TEXT.sub(REMOVED, text).rstrip("/\\")))


def _scrubbed(value: Any, scrub: Callable[[str], str]) -> Any:
    """JSON values without those that are named like a key, and with `scrub` applied to each text."""
    if isinstance(value, dict):
        return {
            key: REMOVED if _SECRET_NAME.search(str(key)) else _scrubbed(item, scrub) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_scrubbed(item, scrub) for item in value]
    return scrub(value) if isinstance(value, str) else value
