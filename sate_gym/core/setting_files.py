"""Read settings as people write them: in YAML, JSON or TOML files, and as `NAME=VALUE`. Nothing is checked here."""

import os
import re
import tomllib
from collections.abc import Callable, Container, Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from sate_gym.core.errors import DataError, SettingError, quoted
from sate_gym.core.files import read_json, read_text

MAX_SETTINGS_BYTES = 64 * 1024
MAX_DEPTH = 32
THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
"""A number such as 4.000, which is four in some countries and four thousand in others."""

_FILE_IN_TEXT = re.compile(r"(py:)(.+\.py)(:.+)|()(.+?)(@[-+\d.]+)?", re.IGNORECASE | re.DOTALL)
_TAG = "tag:yaml.org,2002:"


class PerhapsThousands(float):
    """A number that was written as `THOUSANDS` describes."""


def _number(text: str) -> float:
    return PerhapsThousands(text) if THOUSANDS.fullmatch(text) else float(text)


class _Loader(yaml.SafeLoader):
    """Refuses aliases, which can blow a small file up, and repeated keys, of which one would silently win.

    Numbers are read as people mean them: 0100 is not octal, 1:30 is not 90, and 1e-5 is a number.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [pair for pair in pairs if pair[0].removeprefix(_TAG) not in ("int", "float", "timestamp", "value")]
        for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def fetch_flow_collection_start(self, token: Any) -> None:
        if self.flow_level >= MAX_DEPTH:  # the scanner's time grows with the square of the depth
            raise yaml.YAMLError(f"it is nested more than {MAX_DEPTH} levels deep")
        super().fetch_flow_collection_start(token)

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases (*name) are not supported; write the value out")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.YAMLError(f"a setting is given twice in the block at line {node.start_mark.line + 1}")
        return mapping


def _resolve_numbers(kind: str, pattern: str, read: Callable[[str], float]) -> None:
    def construct(loader: _Loader, node: Any) -> float:
        return read(re.sub(r"\.(?=[iInN])", "", loader.construct_scalar(node)))  # Python writes .inf without the point

    _Loader.add_implicit_resolver(_TAG + kind, re.compile(pattern, re.ASCII), list("-+.0123456789"))
    _Loader.add_constructor(_TAG + kind, construct)


_resolve_numbers("int", r"[-+]?\d+(?:_\d+)*$", int)
_resolve_numbers("float", r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|\.(?i:inf|nan))$", _number)

# PyYAML's constructors for explicit tags, such as `!!bool x` or `!!timestamp x`, raise what they please.
_UNPARSABLE = (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError)


def parse_value(text: str) -> Any:
    """The value of `--set NAME=VALUE`, which is written as in a YAML file.

    >>> parse_value("0100"), parse_value("1e-5"), parse_value("[a, b]"), parse_value("1:30")
    (100, 1e-05, ['a', 'b'], '1:30')
    """
    try:
        return yaml.load(text, _Loader)
    except _UNPARSABLE:
        return text


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """The settings that `--set NAME=VALUE` gives."""
    settings = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise SettingError(
                f"A setting is written NAME=VALUE, as in --set max_tokens=512, not {quoted(assignment)}."
            )
        settings[name] = parse_value(value)
    return settings


def read_settings(path: Path) -> Any:
    """What a YAML, JSON or TOML file of settings holds."""
    if path.suffix.lower() == ".json":
        return read_json(path, MAX_SETTINGS_BYTES)
    text = read_text(path, MAX_SETTINGS_BYTES)
    try:
        return tomllib.loads(text, parse_float=_number) if path.suffix.lower() == ".toml" else yaml.load(text, _Loader)
    except _UNPARSABLE as error:
        raise DataError(f"{path}: cannot be parsed. Correct it: {error}") from error


def beside(file: Path, value: Any, names: Container[str]) -> Any:
    """`value`, with each path in it that lies beside `file` spelled out in full. `names` are never taken for paths."""
    if isinstance(value, list | tuple):
        return type(value)(beside(file, item, names) for item in value)
    if isinstance(value, Mapping):
        return {beside(file, key, names): item for key, item in value.items()}
    if not isinstance(value, str) or value.strip().lower() in names:
        return value
    if not (match := _FILE_IN_TEXT.fullmatch(value.strip())):
        return value
    before, name, after = match.groups("")[:3] if match[1] else match.groups("")[3:]
    path = file.absolute().parent / name.replace("\\", "/")
    return f"{before}{path}{after}" if os.path.exists(path) else value  # noqa: PTH110 (never raises)
