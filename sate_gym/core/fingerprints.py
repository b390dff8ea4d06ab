"""Tell the user's functions and objects apart, so that one's results are never taken for another's."""

import dis
import enum
import hashlib
import os
import sys
import weakref
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial, singledispatch
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from sate_gym.core.keys import is_key
from sate_gym.core.references import name_of
from sate_gym.core.source_code import OURS, is_installed

_MAX_DEPTH, _MAX_VALUES, _TENSOR_SAMPLE = 12, 200_000, 256
_SIMPLE = (type(None), bool, int, float, complex, str, bytes, enum.Enum, np.generic, os.PathLike, range)
_MAX_PARTS, _MAX_ITEMS = 20_000, 200

_kept_alive: list[Any] = []
_settled: dict[int, tuple[str, str]] = {}
"""By an object's id: its digest after we last used it, and the fingerprint that it had before."""


def fingerprint(part: Any) -> str:
    """A hash of a function's code and the values it closes over, or of an object's class and attributes.

    It is the same in every process of one Python version. The code of installed libraries counts by its name only.

    >>> def above(limit):
    ...     return lambda value: value > limit
    >>> fingerprint(above(1)) == fingerprint(above(1)) != fingerprint(above(2))
    True
    """
    now = _Digest(part).text
    after, before = _settled.get(id(part), (None, now))
    return before if after == now else now


def described(part: Any) -> str:
    """A function, class or object as a run records it: its name, any bound arguments, and its fingerprint."""
    bound = part.keywords.items() if isinstance(part, partial) else ()
    arguments = "&".join(f"{name}={value}" for name, value in bound if isinstance(value, bool | int | float))
    return f"{name_of(part)}{'?' * bool(arguments)}{arguments} #{fingerprint(part)}"


@contextmanager
def in_use(parts: Iterable[Any]) -> Iterator[None]:
    """What parts change in themselves during this block, such as a count of calls, will not make them other parts."""
    before = [(part, fingerprint(part)) for part in parts if not isinstance(part, str)]
    try:
        yield
    finally:
        for part, known in before:
            if (now := _Digest(part).text) != known and id(part) not in _settled:
                try:
                    weakref.finalize(part, _settled.pop, id(part), None)
                except TypeError:  # it cannot be referred to weakly, and its id must not pass to another object
                    _kept_alive.append(part)
            if now != known:
                _settled[id(part)] = now, known


@singledispatch
def stands_for(value: Any) -> list[Any] | None:
    """What counts of an object in the place of its attributes. It is None unless the class is registered."""
    return None


def parts_of(root: Any) -> Iterator[Any]:
    """An object, and then all that it holds or its code names, nearest first. Libraries' objects are not entered."""
    seen, waiting = {id(root)}, [root]
    for value in waiting:
        yield value
        for inner in _held(value):
            if not isinstance(inner, _SIMPLE) and id(inner) not in seen and len(waiting) < _MAX_PARTS:
                seen.add(id(inner))
                waiting.append(inner)


def used_globals(root: Any) -> list[Any]:
    """What an object's code takes from the top of its module and `fingerprint` leaves out: classes, tables, models."""
    torch = sys.modules.get("torch")
    kinds = (list, dict, set, partial, np.ndarray, *((torch.nn.Module, torch.Tensor) if torch else ()))
    found = {}
    for function in (part for part in parts_of(root) if isinstance(part, FunctionType) and is_users(part)):
        for value, direct in _globals(function):
            if isinstance(value, (tuple, FunctionType, *_SIMPLE)):
                counts = not direct
            else:
                counts = isinstance(value, kinds) or is_users(value if isinstance(value, type) else type(value))
            if (counts or is_ours(type(value))) and value is not root and value is not type(root):
                found[id(value)] = value
    return list(found.values())


def _held(value: Any) -> list[Any]:
    if isinstance(value, FunctionType):
        named = [inner for inner, _ in _globals(value)] if is_users(value) else []
        return [*_closure(value), *(value.__defaults__ or ()), *named]
    if isinstance(value, MethodType | partial | staticmethod | classmethod):
        return _contents(value)
    if isinstance(value, dict | list | tuple):
        return list(value.values() if isinstance(value, dict) else value)[:_MAX_ITEMS]
    if isinstance(value, type):
        members = [item for base in value.__mro__ if is_users(base) for item in vars(base).items()]
        return [member for name, member in members if not name.startswith("__") or isinstance(member, FunctionType)]
    if is_users(type(value)) or is_ours(type(value)):
        return [*_attributes(value).values(), type(value)] if stands_for(value) is None else []
    return []


def _is_namespace(value: Any) -> bool:
    return isinstance(value, SimpleNamespace | Namespace) or (isinstance(value, ModuleType) and is_users(value))


def _globals(function: FunctionType) -> Iterator[tuple[Any, bool]]:
    """Each global that a function reads, and whether it does so directly, and not from a module or a namespace."""
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        value = None
        for step in dis.get_instructions(code):
            if step.opname == "LOAD_GLOBAL":
                yield (value := function.__globals__.get(step.argval)), True
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and _is_namespace(value):
                yield (value := vars(value).get(step.argval)), False
            else:
                value = None


class _Digest:
    def __init__(self, part: Any) -> None:
        self._hash = hashlib.sha256()
        self._seen: dict[int, Any] = {}
        self._left = _MAX_VALUES
        self._add(part, 0)
        self.text = self._hash.hexdigest()[:12]

    def _note(self, text: object) -> None:
        self._hash.update(ascii(text).encode() + b"\0")

    def _add(self, value: Any, depth: int) -> None:
        self._left -= 1
        if isinstance(value, _SIMPLE):
            self._note(hex(value) if type(value) is int else value)
        elif isinstance(value, np.ndarray) and value.dtype != object:
            self._note((value.shape, value.dtype.str))
            self._hash.update(value.tobytes())
        elif isinstance(value, ModuleType):
            self._note(value.__name__)
        elif id(value) not in self._seen and depth < _MAX_DEPTH and self._left > 0:
            if not isinstance(value, tuple | frozenset):  # whether equal ones are one object is up to the compiler
                self._seen[id(value)] = value
            self._note(name_of(value))
            for inner in _contents(value):
                self._add(inner, depth + 1)
            self._note(")")


def _contents(value: Any) -> list[Any]:
    if (instead := stands_for(value)) is not None:
        return instead
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, *value.co_consts]
    if isinstance(value, FunctionType):
        return [*_code_of(value), value.__defaults__, value.__kwdefaults__, *_closure(value)]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, sorted(value.keywords.items())]
    if isinstance(value, type):
        members = [item for base in value.__mro__ if is_users(base) for item in vars(base).items()]
        wanted = (FunctionType, staticmethod, classmethod, tuple, *_SIMPLE)
        return [item for item in members if isinstance(item[1], wanted) and item[0] != "__firstlineno__"]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, Mapping):
        return [part for item in list(value.items()) if not _holds_key(*item) for part in item]
    if isinstance(value, set | frozenset):
        return sorted(ascii(item) for item in value if isinstance(item, _SIMPLE))
    if isinstance(value, list | tuple):
        return list(value)
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.nn.Module):
        return [type(value), [_sample(tensor) for tensor in value.state_dict().values()]]
    if torch and isinstance(value, torch.Tensor):
        return [_sample(value)]
    return [type(value), _attributes(value)]


def _holds_key(name: Any, value: Any) -> bool:
    """A run goes on under a new key."""
    return isinstance(name, str) and isinstance(value, str) and is_key(name, value)


def _attributes(value: Any) -> dict[str, Any]:
    slots = [name for base in type(value).__mro__ for name in vars(base).get("__slots__", ())]
    names = [*getattr(value, "__struct_fields__", ()), *(name for name in slots if not name.startswith("__"))]
    return {**{name: getattr(value, name, None) for name in names}, **getattr(value, "__dict__", {})}


def _sample(tensor: Any) -> str:
    flat = tensor.detach().flatten()
    return "" if flat.is_meta else str(flat[:: max(1, len(flat) // _TENSOR_SAMPLE)].tolist())


def _code_of(function: FunctionType) -> list[Any]:
    """A user's code, with the constants and the functions of theirs that it names."""
    if not is_users(function):
        return []
    named = [function.__globals__.get(name) for name in _names_in(function.__code__)]
    wanted = [v for v in named if isinstance(v, (tuple, *_SIMPLE)) or (isinstance(v, FunctionType) and is_users(v))]
    return [function.__code__, *wanted]


def _names_in(code: CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names_in(constant)]
    return [*code.co_names, *inner]


def _closure(function: FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a name that has no value yet
            values.append(cell.cell_contents)
    return values


def is_users(named: Any) -> bool:
    """Whether a function, class or module is the user's own. Upgrading a library should not turn a run into another."""
    module = _module_of(named)
    if module == "__main__":
        return True
    known = module.partition(".")[0] in sys.stdlib_module_names or is_ours(named)
    return not (known or is_installed(getattr(sys.modules.get(module), "__file__", None) or ""))


def is_ours(named: Any) -> bool:
    return _module_of(named).partition(".")[0] in OURS


def _module_of(named: Any) -> str:
    return named.__name__ if isinstance(named, ModuleType) else getattr(named, "__module__", None) or ""
