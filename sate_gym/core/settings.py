"""Settings: flat names outside, and a typed group for each part inside. msgspec checks and converts the values."""

import copy
import difflib
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_args, get_origin

import msgspec
from msgspec import Meta, inspect

from sate_gym.core.errors import DataError, SettingError, quoted
from sate_gym.core.references import name_of
from sate_gym.core.setting_files import MAX_DEPTH, THOUSANDS, PerhapsThousands, beside

Count = Annotated[int, Meta(ge=1, le=10**9)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Share = Annotated[float, Meta(ge=0, le=1)]

STORED = "A checkpoint may store it, so it must not be able to redirect requests or run code."

_SWITCH = {"on": True, "true": True, "yes": True, "off": False, "false": False, "no": False}


class Group(msgspec.Struct, frozen=True, kw_only=True):
    """The settings that one part uses. Parts share a setting by inheriting from the group that declares it.

    A field's type may be `Annotated` with `STORED`, `Parse` or `Location`. In the reference, a group's docstring is its
    heading, and a last sentence that starts with "By default" stands for a default of None.
    """


G = TypeVar("G", bound=Group)
M = TypeVar("M")


@dataclass(frozen=True)
class Parse:
    """Turns the short forms that people write into the setting's type. It raises `ValueError` with the cure."""

    read: Callable[[Any], Any]


@dataclass(frozen=True)
class Location:
    """A path, which in a file of settings is looked for beside that file first. `names` are never taken for paths."""

    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Setting:
    """One field of a group."""

    name: str
    group: type[Group]
    annotation: Any

    @property
    def default(self) -> Any:
        return getattr(self.group(), self.name)

    @property
    def marks(self) -> tuple[object, ...]:
        return get_args(self.annotation)[1:] if get_origin(self.annotation) is Annotated else ()

    def mark(self, kind: type[M]) -> M | None:
        """The annotation of this kind, if the setting has one."""
        return next((mark for mark in self.marks if isinstance(mark, kind)), None)

    def converted(self, value: Any, file: Path | None) -> Any:
        """A value that was given, perhaps in `file`, in this setting's type."""
        if file is not None and (location := self.mark(Location)):
            value = beside(file, value, location.names)
        info = inspect.type_info(self.annotation)
        kinds = getattr(info, "types", [info])
        choices = [choice for kind in kinds for choice in getattr(kind, "values", ())]
        try:
            parse = self.mark(Parse)
            spelled = parse.read(value) if parse and value is not None else _spelled_out(value, kinds, choices)
            converted = msgspec.convert(_plain(spelled, 0), self.annotation, strict=False)
            _plain(converted, 0)  # text such as "nan" has only now become a number
        except (ValueError, TypeError, OverflowError) as error:
            cure = f"; choose from {', '.join(map(str, choices))}" if choices else ""
            raise SettingError(f"{self.name} cannot be {quoted(value)}: {error}{cure}") from error
        return converted


class Settings:
    """Checked settings, which know what was given and what was left at its default. They never change.

    A subclass lists its groups with `declare`. Each part then takes its own with `group`, and whatever was given but
    never taken is listed by `unused`.

    >>> class Drawing(Group, frozen=True):
    ...     width: int = 1
    ...     colour: str = "black"
    >>> class Options(Settings):
    ...     pass
    >>> Options.declare(Drawing)
    >>> options = Options(width="1")
    >>> dict(options.given), options.unused()
    ({'width': 1}, ['width'])
    >>> options.group(Drawing), options.unused()
    (Drawing(width=1, colour='black'), [])
    """

    declared: ClassVar[dict[str, Setting]]
    """Every setting, by its flat name."""

    _values: dict[str, Any]
    _quiet: frozenset[str]
    _taken: set[str]

    def __init_subclass__(cls) -> None:
        cls.declared = dict(getattr(cls, "declared", {}))

    def __init__(self, /, **values: Any) -> None:
        vars(self).update(_values=self._applied({}, values, None), _quiet=frozenset(), _taken=set())

    @classmethod
    def declare(cls, *groups: type[Group]) -> None:
        """Accept the settings of these groups from now on."""
        for group in groups:
            for field in msgspec.structs.fields(group):
                owner = next(base for base in reversed(group.__mro__) if hasattr(base, field.name))
                known = cls.declared.setdefault(field.name, Setting(field.name, owner, field.type)).group
                if name_of(known) != name_of(owner):
                    raise SettingError(f"{known.__name__} already declares {field.name}. Inherit it, or rename it.")

    @classmethod
    def marked(cls, mark: str) -> list[str]:
        """The names of the settings that carry a mark."""
        return [name for name, setting in cls.declared.items() if mark in setting.marks]

    @property
    def given(self) -> Mapping[str, Any]:
        """The settings that someone gave, even those that equal their defaults."""
        return MappingProxyType(self._values)

    def group(self, kind: type[G]) -> G:
        """One part's settings. They count as used from now on."""
        self._taken.update(kind.__struct_fields__)
        return kind(**{name: self._values[name] for name in kind.__struct_fields__ if name in self._values})

    def unused(self) -> list[str]:
        """What the user gave and no part has taken. Presets and checkpoints may hold such settings without harm."""
        return [name for name in self._values if name not in self._taken and name not in self._quiet]

    def replace(self, /, **values: Any) -> Self:
        """A copy with these settings changed."""
        return self.updated(values)

    __replace__ = replace

    def updated(self, values: "Mapping[Any, Any] | Settings", file: Path | None = None, quiet: bool = False) -> Self:
        """A copy in which `values` win.

        Args:
            values: Settings by name, in any spelling that a file or a command line allows.
            file: Where they were read. Errors name it, and paths are looked for beside it.
            quiet: Whether they are ours rather than the user's, so that `unused` should not list them.
        """
        hushed: Iterable[str] = ()
        if isinstance(values, Settings):
            hushed, values = values._quiet | values._taken, values._values
        if not isinstance(values, Mapping):
            raise DataError(f"{file}: should map settings to values, as in `max_turns: 4`, not hold {quoted(values)}.")
        merged, named = self._applied(self._values, values, file), {self._target(key)[0] for key in values}
        return self._copy(merged, self._quiet - named | (named if quiet else set(hushed)), set())

    def with_defaults(self, /, **values: Any) -> Self:
        """A copy that has these values where none was given. What is taken from it counts as taken from this one."""
        added = {name: value for name, value in self._applied({}, values, None).items() if name not in self._values}
        return self._copy(self._values | added, self._quiet | added.keys(), self._taken)

    def resolved(self, /, **values: Any) -> Self:
        """A copy in which these values spell out what was given. Like `with_defaults`, it shares what is taken."""
        return self._copy(self._applied(self._values, values, None), self._quiet, self._taken)

    def to_dict(self) -> dict[str, Any]:
        """Every setting, defaults included."""
        return {name: self._values.get(name, setting.default) for name, setting in self.declared.items()}

    def __getattr__(self, name: str) -> Any:
        if name not in type(self).declared:
            raise AttributeError(f"{type(self).__name__} has no setting {name!r}")
        self._taken.add(name)
        return self._values[name] if name in self._values else self.declared[name].default

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"{type(self).__name__} cannot be changed. Make another with .replace({name}=…).")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.declared]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and type(self) is type(other) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._values.items())})"

    def _copy(self, values: dict[str, Any], quiet: Iterable[str], taken: set[str]) -> Self:
        other = copy.copy(self)
        vars(other).update(_values=values, _quiet=frozenset(quiet), _taken=taken)
        return other

    @classmethod
    def _target(cls, key: object) -> tuple[str, list[str]]:
        """The setting that a key stands for, and the path into it if it is a dictionary.

        `policy.size` is short for `policy_args.size`, and likewise for any name that ends in `_args`.
        """
        head, *path = str(key).strip().split(".")
        name = flat_name(head)
        if (path or name not in cls.declared) and f"{name}_args" in cls.declared:
            name = f"{name}_args"
        return name, path

    @classmethod
    def _applied(cls, before: Mapping[str, Any], values: Mapping[Any, Any], file: Path | None) -> dict[str, Any]:
        merged, seen, problems = dict(before), set(), []
        for key, value in sorted(values.items(), key=lambda item: "." in str(item[0])):
            name, path = cls._target(key)
            setting = cls.declared.get(name)
            try:
                if setting is None or (path and not isinstance(setting.default, dict)):
                    close = difflib.get_close_matches(name, cls.declared, 1)
                    cure = f"did you mean {close[0]}?" if close else "remove it"
                    raise SettingError(f"there is no setting {quoted(key)}; {cure}")
                if (name, *path) in seen:
                    raise SettingError(f"{name} is given twice; keep one")
                seen.add((name, *path))
                merged[name] = setting.converted(_with_key(merged.get(name), path, value), file)
            except SettingError as error:
                problems.append(str(error))
        if problems:
            raise SettingError(("" if file is None else f"{file}: ") + "\n  ".join(problems))
        return merged


def flat_name(key: object) -> str:
    """A setting's name from any spelling of it.

    >>> flat_name(" Max-Turns")
    'max_turns'
    """
    return re.sub(r"[\s-]+", "_", str(key).strip().lower())


def _with_key(holder: Any, path: list[str], value: Any) -> Any:
    """A copy of nested dictionaries, with `value` at the end of `path`."""
    holders = []
    for key in path:
        holders.append(holder if isinstance(holder, dict) else {})
        holder = holders[-1].get(key)
    for key, holder in zip(reversed(path), reversed(holders), strict=True):
        value = {**holder, key: value}
    return value


def one_or_more(value: Any) -> list[Any]:
    """For `Parse`: a list, where a single item will do as well."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _spelled_out(value: Any, kinds: Iterable[Any], choices: list[Any]) -> Any:
    """Accept any letter case for a choice, `on` and `off` for a switch, and `a,b` for a list."""
    has = {type(kind) for kind in kinds}
    if inspect.IntType in has and inspect.FloatType not in has:
        text = value.strip() if isinstance(value, str) else ""
        if isinstance(value, PerhapsThousands) or THOUSANDS.fullmatch(text):
            raise ValueError("its point or comma may mark thousands or decimals; write the whole number without one")
        if text.isascii() and text.isdecimal():
            return int(text)
    if "none" in choices and value is None and inspect.NoneType not in has:
        return "none"
    if not isinstance(value, str):
        return value
    word = value.strip().lower()
    if inspect.BoolType in has and word in _SWITCH:
        return _SWITCH[word]
    if inspect.ListType in has and inspect.StrType not in has:
        return value.split(",")
    spellings = {str(choice).replace("_", "-"): choice for choice in choices}
    return spellings.get(word.replace("_", "-"), value.strip())


def _plain(value: Any, depth: int) -> Any:
    """Paths as text and numbers as plain finite ones, so that a run can record them."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError("every number must be finite")
        return float(value)
    if isinstance(value, dict):
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_plain(item, depth + 1) for item in value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value
