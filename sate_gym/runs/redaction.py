"""Take out of a run's description what belongs to its owner's machine: paths, addresses and keys."""

import re
from typing import Any

import msgspec

from sate_gym.core.keys import REMOVED, may_name_key, scrubbed, without_keys
from sate_gym.core.sources import scheme_of
from sate_gym.runs.records import Manifest

_ADDRESS = re.compile(r"\b[a-z][a-z0-9+.-]{0,20}://\S+")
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
        answered_by={redacted(spec): names for spec, names in manifest.answered_by.items()},
        env_settings=redacted(manifest.env_settings),
        policy_settings=redacted(manifest.policy_settings),
    )


def keyless(manifest: Manifest) -> Manifest:
    """The manifest without any key. Every manifest passes through here when it is made, written or read."""
    texts = {name: getattr(manifest, name) for name in ("policy", "env_settings", "policy_settings")}
    data = msgspec.structs.replace(manifest.data, name=without_keys(manifest.data.name))
    return msgspec.structs.replace(manifest, data=data, **without_keys(texts))


def redacted(value: Any) -> Any:
    """JSON values without absolute paths, addresses, and whatever is named or shaped like a key.

    >>> redacted({"model": "hf:/models/step-30", "max_tokens": 64, "api_key": "k", "hub": "hf:Qwen/Qwen2.5-VL"})
    {'model': 'hf:step-30', 'max_tokens': 64, 'api_key': '[removed]', 'hub': 'hf:Qwen/Qwen2.5-VL'}
    """
    return scrubbed(
        without_keys(value),
        lambda name, _: may_name_key(name),
        lambda text: _FOLDERS.sub("", _ADDRESS.sub(REMOVED, text).rstrip("/\\")),
    )
