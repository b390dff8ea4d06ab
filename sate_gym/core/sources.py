"""What all sources of data share: the summary that identifies them, and names such as `SCHEME:anything`."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import msgspec

from sate_gym.core.references import is_reference, resolve
from sate_gym.core.registry import Registry

DataScheme = Callable[[str, str], Any]
DATA_SCHEMES: Registry[DataScheme] = Registry("data scheme", "sate_gym.data_schemes")
ESTIMATING = ContextVar("estimating", default=False)
"""Whether data is being opened only for an estimate, so that blanks may stand in for what has yet to be downloaded."""


class DataSummary(msgspec.Struct, frozen=True, kw_only=True):
    """Identifies a body of questions or queries, in run folders and above every table.

    A source of your own needs one as its `summary`. A run resumes only on data with the same fingerprint.
    """

    name: str
    """For people: a file's path, or a name such as `generated:normal/test`."""
    fingerprint: str
    """A hash of the content. It changes when a question or picture does, and not when the folder moves."""
    total: int | None
    """How many there are before any filter, skip or limit. None for an endless source."""
    generated: bool = False
    """Whether the scenes are generated, which every table, log and export must then say."""
    skipped: int = 0
    """How many were left out because their pictures are missing."""


def register_data_scheme(name: str, opener: DataScheme | str, *, replace: bool = False) -> None:
    """Let `NAME:anything` stand wherever data is asked for.

    An installed package can do the same with an entry point in the group `sate_gym.data_schemes`.

    Args:
        name: What comes before the colon.
        opener: Called with the data's whole name and an environment's id. It returns a source for that environment,
            such as a `QuestionSource`, whose `summary.name` should open it again. It may be given as `module:name`.
        replace: Whether it may take the place of another scheme of this name.
    """
    DATA_SCHEMES.register(name, opener, replace)


def scheme_of(data: object) -> str | None:
    """The registered scheme of a name. None for a path, a `py:` reference or an open source."""
    if not isinstance(data, str):
        return None
    scheme, colon, _ = data.partition(":")
    return DATA_SCHEMES.find(scheme) if colon and len(scheme) > 1 else None  # one letter is a Windows drive


def open_named(data: Any, env_id: str) -> Any:
    """The source that a scheme's name or a `py:` reference stands for. Any other data is handed back as it is.

    A reference names a source, or a class or function that makes one.
    """
    if is_reference(data):
        found = resolve(data)
        data = found() if callable(found) else found
    return DATA_SCHEMES[scheme](data, env_id) if (scheme := scheme_of(data)) else data
