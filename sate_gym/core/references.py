"""`py:` references, by which a command line or a file of settings names the user's own Python."""

import hashlib
import importlib
import importlib.util
import math
import numbers
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from sate_gym.core.errors import SettingError, quoted
from sate_gym.core.keys import without_keys
from sate_gym.core.setting_files import parse_assignments
from sate_gym.core.source_code import OURS, forget_stale_bytecode, sources_of

_WEIGHT = re.compile(r"(.+)@\s*([-+\d.,eE]{1,30})\s*", re.DOTALL)
_SOURCES: dict[Path, dict[Path, str]] = {}
"""By a module's file, its sources as they were when it was loaded."""


def is_reference(value: object) -> bool:
    """Whether a value is text that starts with `py:`."""
    return isinstance(value, str) and value.lstrip()[:3].lower() == "py:"


def resolve(value: Any) -> Any:
    """What `py:module:name` or `py:file.py:name` names. Any other value is handed back as it is.

    Keyword arguments may follow a question mark, and are bound to it.

    >>> resolve("py:builtins:round?ndigits=1")(2.71)
    2.7
    """
    if not is_reference(value):
        return value
    place, _, query = value.strip()[3:].partition("?")
    module_name, _, attribute = place.rpartition(":")
    value = without_keys(value)
    if not module_name or not attribute:
        raise SettingError(f"Write py:module:name or py:file.py:name, not {quoted(value, 200)}.")
    module = load_module(module_name)
    if not hasattr(module, attribute):
        raise SettingError(f"{value}: {module_name} has no class or function {quoted(attribute)}. Check its name.")
    found = getattr(module, attribute)
    if query and not callable(found):
        raise SettingError(f"{value}: {attribute} is no class or function, so it takes no arguments. Leave them out.")
    return partial(found, **parse_assignments(query.split("&"))) if query else found


def load_module(name: str) -> ModuleType:
    """Import a module that is installed or in the working folder, or a `.py` file. It is run again only if edited."""
    folder, file = Path.cwd(), None
    if name.endswith(".py"):
        file = Path(name.replace("\\", "/")).expanduser().resolve()
        if not file.is_file():
            raise SettingError(f"{name} cannot be loaded, as there is no such file. Check its path.")
        folder = file.parent
    elif not all(part.isidentifier() for part in name.replace("-", "_").split(".")):
        raise SettingError(f"{quoted(name)} is not a module. Write py:module:name or py:file.py:name.")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        _forget_if_edited(name)
        return importlib.import_module(name) if file is None else _load_file(file)
    except ModuleNotFoundError as error:
        raise SettingError(f"{name} cannot be loaded: {error}. Check its name, or install it.") from error


def sources_behind(reference: str) -> dict[Path, str]:
    """A digest of each of the user's files that a `py:` reference, which has been resolved, rests on."""
    return _sources(reference.strip()[3:].partition("?")[0].rpartition(":")[0])


def _sources(name: str) -> dict[Path, str]:
    if name.endswith(".py"):
        return sources_of(Path(name.replace("\\", "/")).expanduser())
    package = name.partition(".")[0]
    with suppress(ValueError):  # a module without a spec, as a notebook's
        spec = None if package in (*OURS, "__main__", *sys.stdlib_module_names) else importlib.util.find_spec(name)
        if spec and spec.origin and spec.has_location:
            return sources_of(Path(spec.origin), package)
    return {}


def _forget_if_edited(name: str) -> None:
    """A run records the source as it is now, so that must be what runs, in a notebook too."""
    if not (now := _sources(name)):
        return
    for file in now:
        forget_stale_bytecode(file)
    before, _SOURCES[next(iter(now))] = _SOURCES.get(next(iter(now)), now), now
    if before != now:
        for loaded, module in list(sys.modules.items()):
            origin = getattr(module, "__dict__", {}).get("__file__")
            if loaded != "__main__" and isinstance(origin, str) and Path(origin).resolve() in now:
                del sys.modules[loaded]
        importlib.invalidate_caches()


def _load_file(file: Path) -> ModuleType:
    """Under the file's own name, unless another module has that."""
    for name in (file.stem.replace(".", "_"), f"{file.stem}_{hashlib.sha256(bytes(file)).hexdigest()[:8]}"):
        if name not in sys.modules:
            break
        if (loaded := getattr(sys.modules[name], "__file__", None)) and Path(loaded).resolve() == file:
            return sys.modules[name]
    spec: Any = importlib.util.spec_from_file_location(name, file)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def name_of(part: Any) -> str:
    """What a run calls a function, class or object.

    >>> name_of(partial(round, ndigits=1))
    'py:builtins:round'
    """
    while isinstance(part, partial):
        part = part.func
    named = part if hasattr(part, "__qualname__") else type(part)
    return f"py:{getattr(named, '__module__', 'builtins')}:{named.__qualname__}"


def weighted(parts: Any, what: str) -> list[tuple[Any, float | None]]:
    """One part or several, each with its weight, or with None where none was given.

    A weight stands beside its part in a pair or a mapping, or after `@` in text.

    >>> weighted(["first@3", ("second", 0.5), {"third": 2}, "fourth"], "data")
    [('first', 3.0), ('second', 0.5), ('third', 2.0), ('fourth', None)]
    """
    if isinstance(parts, Mapping):
        return [(part, _weight(weight, what)) for part, weight in parts.items()]
    if isinstance(parts, list | tuple):
        if len(parts) == 2 and isinstance(parts[1], numbers.Real):
            return [(parts[0], _weight(parts[1], what))]
        return [pair for part in parts for pair in weighted(part, what)]
    if isinstance(parts, str) and (match := _WEIGHT.fullmatch(parts)) and not os.path.exists(parts):  # noqa: PTH110
        return [(match[1].strip(), _weight(match[2], what))]
    return [(parts, None)]


def _weight(value: Any, what: str) -> float:
    try:
        if math.isfinite(weight := float(value)) and not isinstance(value, bool):
            return weight
    except (TypeError, ValueError):
        pass
    raise SettingError(f"A weight in {what} must be a number such as 0.5, not {quoted(value)}.")
