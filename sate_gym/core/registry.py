"""Parts that are found by name: ours and anyone else's, registered by a call or by an entry point."""

import pkgutil
from importlib import metadata
from typing import Generic, TypeVar

from sate_gym.core.errors import SettingError, quoted

T = TypeVar("T")


class Registry(Generic[T]):
    """Named parts of one kind. Names are matched in any letter case.

    Args:
        kind: What a part is called in messages, such as "data scheme".
        entry_points: The entry point group in which installed packages may offer more.

    >>> shapes = Registry("shape", "example.shapes")
    >>> shapes.register("Circle", "math:pi")
    >>> shapes.find("circle"), round(shapes["CIRCLE"], 2)
    ('Circle', 3.14)
    """

    def __init__(self, kind: str, entry_points: str) -> None:
        self.kind, self.entry_points = kind, entry_points
        self._parts: dict[str, tuple[str, T | str]] = {}
        self._searched = False

    def register(self, name: str, part: T | str, replace: bool = False) -> None:
        """Add a part, or `module:attribute` for one that is imported when it is first used.

        A name may be given again to a part of the same name and module, as happens when a notebook's cell is run twice.
        """
        if not isinstance(name, str) or not name.strip() or ":" in name:
            raise SettingError(f"No {self.kind} can be called {quoted(name)}. Give a name without a colon.")
        if (known := self._parts.get(_folded(name))) and not replace and _home(known[1]) != _home(part):
            raise SettingError(f"The {self.kind} {quoted(name)} exists already. Choose another name, or replace=True.")
        self._parts[_folded(name)] = name, part

    def unregister(self, name: str) -> None:
        """Forget a part, if there is one of this name."""
        self._parts.pop(_folded(name), None)

    def find(self, name: str) -> str | None:
        """The name as it was registered, or None."""
        if _folded(name) not in self._parts:
            self._search()
        return self._parts.get(_folded(name), (None,))[0]

    def names(self) -> list[str]:
        """Every name, in the order of registration."""
        self._search()
        return [name for name, _ in self._parts.values()]

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    def __getitem__(self, name: str) -> T:
        if name not in self:
            raise SettingError(f"There is no {self.kind} {quoted(name)}. Choose from: {', '.join(self.names())}.")
        part = self._parts[_folded(name)][1]
        if not isinstance(part, str):
            return part
        try:
            found: T = pkgutil.resolve_name(part)
        except (ModuleNotFoundError, AttributeError, ValueError) as error:
            raise SettingError(
                f"The {self.kind} {quoted(name)} cannot be loaded from {part} ({error}). Install or correct it."
            ) from error
        return found

    def _search(self) -> None:
        """Reading every package's metadata takes a moment, so it waits until a name is missing."""
        if not self._searched:
            for point in metadata.entry_points(group=self.entry_points):
                self._parts.setdefault(_folded(point.name), (point.name, point.value))
            self._searched = True


def _folded(name: str) -> str:
    return name.strip().casefold().replace("_", "-")


def _home(part: object) -> str:
    if isinstance(part, str):
        return part
    named = part if hasattr(part, "__qualname__") else type(part)
    return f"{getattr(named, '__module__', '')}:{getattr(named, '__qualname__', '')}"
