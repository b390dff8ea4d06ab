"""Errors that a user can act on. The command line prints them without a traceback."""

import importlib
import re
import signal
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from sate_gym.core.keys import without_keys

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class SateGymError(Exception):
    """Something the user can put right. The message says what, where and how."""


class SettingError(SateGymError, ValueError):
    """An argument, flag or configuration value that cannot be used."""


class DataError(SateGymError, ValueError):
    """A file that cannot be used. `problems` holds every fault found; the message shows the first hundred."""

    SHOWN = 100

    def __init__(self, message: str, problems: Iterable[str] = ()) -> None:
        super().__init__(message, tuple(problems))
        self.problems: tuple[str, ...] = self.args[1]

    def __str__(self) -> str:
        lines = [self.args[0], *(f"  - {problem}" for problem in self.problems[: self.SHOWN])]
        if len(self.problems) > self.SHOWN:
            lines.append(f"  … and {len(self.problems) - self.SHOWN:,} more")
        return "\n".join(lines)


class MissingExtraError(SateGymError, ImportError):
    """An optional dependency that is not installed."""


class SateGymWarning(UserWarning):
    """Input that was usable, but that its owner should hear about."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say in one line how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, from the '{extra}' extra. Run: pip install 'sate-gym[{extra}]'"
        ) from error
    except ImportError as error:  # installed, but a system library is not: OpenCV wants libGL, which servers may lack
        raise MissingExtraError(
            f"{module} is installed, but cannot be loaded ({error}). Install what it names."
        ) from error


def quoted(value: object, limit: int = 60) -> str:
    """An offending value, short and printable, for an error message."""
    text = repr(without_keys(value) if isinstance(value, str) and len(value) < 10_000 else value)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def printable(text: str) -> str:
    """Spell out the control characters in text from users or models, so that a terminal shows them and obeys none."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Print our warnings as single lines, and exit without a traceback on errors that the user can put right."""
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        if issubclass(category, SateGymWarning):
            print(printable(without_keys(f"Warning: {message}")), file=sys.stderr)
        else:
            show_other(message, category, *rest, **named)

    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    # Job schedulers and torchrun stop a process with SIGTERM, which should save as much as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            yield
    except SateGymError as error:
        print(printable(without_keys(f"Error: {error}")), file=sys.stderr)
        raise SystemExit(1) from None
    finally:
        signal.signal(signal.SIGTERM, previous)
