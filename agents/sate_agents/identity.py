"""What makes a policy the one it is: its settings, what it was given, what it is built of, and the user's code in it.

A policy that a spec names counts by its source and its arguments, since what it makes of them, such as a client or a
time, may differ at each start. One that comes as an object counts by its code and its attributes.
"""

import hashlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import FunctionType
from typing import Any

import msgspec

from sate_agents.chat import ChatModel
from sate_agents.config import Config
from sate_agents.policy import FunctionPolicy, Policy
from sate_agents.wrapper import PolicyLike, PolicyWrapper
from sate_gym.core.errors import SettingError
from sate_gym.core.fingerprints import described, fingerprint, is_ours, is_users, parts_of, stands_for, used_globals
from sate_gym.core.keys import without_keys
from sate_gym.core.references import sources_behind
from sate_gym.core.source_code import sources_of
from sate_gym.runs.records import GIVEN, INNER

_SAMPLE_BYTES = 2**20
"""How much is read of a file that an argument names, at each end."""


@dataclass
class Factories:
    """What the `py:` factories of one policy were made of and given."""

    digests: set[str] = field(default_factory=set)
    given: dict[str, Any] = field(default_factory=dict)


_FACTORIES: ContextVar[Factories] = ContextVar("factories")


@contextmanager
def noting_factories() -> Iterator[Factories]:
    """Gathers what `note_factory` is told while a policy is made, however deep in it a factory is."""
    token = _FACTORIES.set(factories := Factories())
    try:
        yield factories
    finally:
        _FACTORIES.reset(token)


def note_factory(spec: str, arguments: Mapping[str, Any]) -> None:
    """Call it with all of a factory's arguments, before it can change any file that they name."""
    config = arguments.get("config")
    given = config.handed_over() if isinstance(config, Config) else {}
    if (factories := _FACTORIES.get(None)) is not None:
        files = {name: _file_digest(value) for name, value in {**given, **arguments}.items()}
        factories.digests |= {*sources_behind(spec).values(), *(f"{name} {d}" for name, d in files.items() if d)}
        factories.given |= {name: Path(value).name if files[name] else value for name, value in given.items()}


class Identity:
    """A policy as its run records it.

    Args:
        given: What the user passed.
        policy: What was made of that.
        factories: What was noted meanwhile.
        others: Further objects whose code decides results, if it is the user's, such as the environment.

    Attributes:
        settings: The policy's own, those of the policies and models that it holds, and what its factory was given.
        state: A fingerprint of a policy that came as an object. Empty for a spec.
        code: A fingerprint of all the user's other code. Empty if there is none.
        changeable: What the policy may change as it plays, without becoming another.
        models: The chat models in it.
        free: Whether it is certain to ask no model.
        metered: Whether all that it spends passes through our own code, and so is counted.
    """

    def __init__(self, given: PolicyLike, policy: Policy, factories: Factories, others: Sequence[Any] = ()) -> None:
        parts = list(parts_of(policy))
        users = [part for part in parts if is_users(part if isinstance(part, FunctionType | type) else type(part))]
        foreign = bool(users or factories.digests or not isinstance(given, str))
        players = [part for part in parts if isinstance(part, Policy | ChatModel)]
        self.models = [part for part in parts if isinstance(part, ChatModel)]
        self.free = not (users or factories.digests or self.models) and all(map(_is_built_in, players))
        self.metered = all(isinstance(part, PolicyWrapper) or _is_built_in(part) for part in players)
        self.settings = dict(policy.settings)
        if foreign:
            self._add_held(players, given if isinstance(given, str) else "")
            self._add(GIVEN, factories.given)
        named = [] if isinstance(given, str) else used_globals(given)
        self.changeable = [given, *named]
        self.state = "" if isinstance(given, str) else fingerprint(given)
        by_source = [*(users if isinstance(given, str) else ()), *(one for one in others if is_users(type(one)))]
        digests = [*sorted(factories.digests.union(*map(_source, by_source))), *map(fingerprint, named)]
        self.code = hashlib.sha256(" ".join(digests).encode()).hexdigest()[:12] if digests else ""

    def _add_held(self, players: Sequence[Policy | ChatModel], spec: str) -> None:
        for part in players:
            name = part.opened_as if isinstance(part, ChatModel) else ""
            known = name in spec or name in self.settings.values()
            with suppress(SettingError):  # a wrapper that no run has opened
                self._add(INNER, {**({} if known else {"model": name}), **part.settings})

    def _add(self, prefix: str, settings: Mapping[str, Any]) -> None:
        """Record those that are not there yet. Where two parts differ in one, the second has a number after it."""
        for name, value in settings.items():
            known = [own for key, own in self.settings.items() if key.removeprefix(INNER).partition("#")[0] == name]
            if (plain := _as_json(value)) not in map(_as_json, known):
                self.settings[f"{prefix}{name}" + f"#{len(known) + 1}" * (prefix + name in self.settings)] = plain


def _is_built_in(part: Policy | ChatModel) -> bool:
    return is_ours(type(part)) and not isinstance(part, FunctionPolicy)


def _as_json(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=described))


def _source(part: Any) -> set[str]:
    """A script or a notebook also holds the call that runs the policy, so there only the part's own code counts."""
    named = part if isinstance(part, FunctionType | type) else type(part)
    file = getattr(sys.modules.get(named.__module__), "__file__", None)
    return {fingerprint(named)} if named.__module__ == "__main__" or not file else {*sources_of(Path(file)).values()}


def _file_digest(value: Any) -> str:
    """Of the file that a value names, such as a prompt or weights. Empty if it names none."""
    with suppress(OSError, ValueError):
        if isinstance(value, str) and (path := Path(value).expanduser()).is_file():
            with path.open("rb") as file:
                start, size = file.read(_SAMPLE_BYTES), file.seek(0, os.SEEK_END)
                file.seek(max(0, size - _SAMPLE_BYTES))
                return f"{size}-{hashlib.sha256(start + file.read()).hexdigest()}"
    return ""


@stands_for.register
def _(config: Config) -> list[Any]:
    return [sorted(without_keys(config.decisive()).items())]


@stands_for.register
def _(model: ChatModel) -> list[Any] | None:
    """Our back ends count by their settings, and not by their connections, caches and weights."""
    return [model.opened_as, dict(model.settings)] if model.opened_as and is_ours(type(model)) else None
