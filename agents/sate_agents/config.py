"""The settings of an evaluation: defaults, then presets and files in order, then what the caller gave."""

import difflib
import math
import os
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import yaml

from sate_gym.errors import DataError, SettingError, quoted
from sate_gym.files import read_json, read_text, write_json
from sate_gym.runs.records import Prices

PRESETS = Path(__file__).with_name("presets")
MAX_CONFIG_BYTES = 64 * 1024
STORED, STORED_FORMAT = "sate_gym.json", 1
STORABLE = (
    *("image_size", "max_turns", "num_frames", "prompt", "last_turn", "parser"),
    *("decoding", "max_tokens", "image_splitting", "model_image_size"),
    *("mode", "box_format", "time_unit"),
)

Count = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e6)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
ConfigSource = str | os.PathLike[str]


class Config(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Every setting, flat, under the name it has in files, in `--set` and in `evaluate`. See docs/evaluation.md."""

    # The environment. None is its own default.
    image_size: tuple[int, int] | None = None
    max_turns: int | None = None
    step_penalty: float | None = None
    tasks: list[str] | None = None
    skip_missing: bool | None = None
    videos: str | None = None
    num_frames: int | None = None

    # The conversation.
    prompt: str = "letter"
    last_turn: bool | None = None
    parser: Literal["careful", "official"] = "careful"
    reader: str | None = None
    reader_base_url: str | None = None

    # SVAG: a chat model on its own. See docs/svag-agents.md.
    mode: Literal["active", "boxes", "window", "instances", "given"] = "active"
    box_format: Literal["auto", "xyxy-1000", "yxyx-1000", "xyxy-pixels", "xywh-pixels", "xyxy-resized"] = "auto"
    time_unit: Literal["frames", "seconds"] = "frames"

    # SVAG: candidate tracks.
    tracks: str | None = None
    detector: str = "facebook/detr-resnet-50"
    detector_classes: list[str] | None = None
    detector_size: Annotated[int, msgspec.Meta(ge=32, le=4096)] | None = None
    detector_threshold: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    detect_every: Count = 1
    tracker: Literal["bytetrack", "ocsort", "sort"] = "ocsort"
    track_cache: str | None = None

    # SVAG: choosing among candidates.
    max_calls: Count = 32
    max_marks: Annotated[int, msgspec.Meta(ge=1, le=100)] = 8
    max_spans: Count = 4
    zoom: bool = False
    referring_threshold: Share = 0.5
    temporal_nms: Share = 0.7

    # Any model.
    temperature: Amount | None = 0.0
    max_tokens: Count | None = None
    repetition_penalty: Positive | None = None

    # Local models.
    decoding: Literal["generate", "choose"] = "generate"
    image_splitting: bool | Literal["auto", "processor"] = "auto"
    model_image_size: Annotated[int, msgspec.Meta(ge=16, le=8192)] | None = None
    device: str = "auto"
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    reuse: bool = True

    # Hosted models.
    base_url: str | None = None
    api_key_env: str | None = None
    reasoning_effort: str | None = None
    image_format: Literal["jpeg", "png"] = "jpeg"
    image_detail: Literal["auto", "low", "high"] | None = None
    extra_body: dict[str, Any] = {}
    timeout: Positive = 600.0
    retries: Annotated[int, msgspec.Meta(ge=0, le=100)] = 6
    retry_wait: Annotated[float, msgspec.Meta(ge=0, le=600)] = 1.0

    # The run.
    concurrency: Annotated[int, msgspec.Meta(ge=1, le=1024)] | None = None
    prices: Prices | None = None
    reader_prices: Prices | None = None
    budget: Amount | None = None

    def env_options(self) -> dict[str, Any]:
        """The environment's arguments that were given."""
        names = ("image_size", "max_turns", "step_penalty", "tasks", "skip_missing", "videos", "num_frames")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


Configs = Config | ConfigSource | Sequence[ConfigSource] | None


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def load_config(sources: Configs = None, /, **settings: Any) -> Config:
    """Merge presets and YAML, JSON or TOML files, then `settings`. Later ones win.

    >>> load_config("benchmark", max_turns=4).parser
    'official'
    """
    return _merged({}, sources, settings)


def _merged(values: dict[str, Any], sources: Configs, settings: Mapping[str, Any]) -> Config:
    if isinstance(sources, Config):
        defaults = msgspec.structs.asdict(Config())
        given = msgspec.structs.asdict(sources)
        values |= _checked({name: value for name, value in given.items() if value != defaults[name]}, "")
    else:
        for source in [sources] if isinstance(sources, str | os.PathLike) else sources or ():
            values |= _read(source)
    config = Config(**values | _checked(settings, ""))
    if config.budget is not None and config.prices is None:
        raise SettingError("A budget needs prices. Give those of a million tokens, as in --prices 1.25,10.")
    return config


def over_stored(path: Path, sources: Configs, /, **settings: Any) -> Config:
    """As `load_config`, but starting from the settings that a checkpoint was trained with."""
    content = read_json(path, MAX_CONFIG_BYTES)
    if not isinstance(content, dict) or str(content.get("format")) != str(STORED_FORMAT):
        raise DataError(f"{path}: is not in format {STORED_FORMAT}. Upgrade sate-gym, or delete the file.")
    stored = _from_file(path, content.get("settings"))
    if foreign := stored.keys() - set(STORABLE):  # a downloaded checkpoint must not redirect requests or keys
        raise DataError(f"{path}: a checkpoint may not set {min(foreign)}. Remove it from the file.")
    return _merged(stored, sources, settings)


def store_settings(folder: Path, **settings: Any) -> None:
    """Record beside a checkpoint how it was trained, so that `hf:FOLDER` evaluates it the same way."""
    if foreign := settings.keys() - set(STORABLE):
        raise SettingError(f"A checkpoint cannot store {min(foreign)}. It can store: {', '.join(STORABLE)}.")
    write_json(folder / STORED, {"format": STORED_FORMAT, "settings": _checked(settings, "")})


def parse_value(text: str) -> Any:
    """The value of `--set NAME=VALUE`, which is written as in a YAML file."""
    try:
        return _parse_yaml(text)
    except (yaml.YAMLError, RecursionError, ValueError):
        return text


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """The settings that `--set NAME=VALUE` gives, not yet checked."""
    settings = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise SettingError(f"--set takes NAME=VALUE, as in --set max_tokens=512, not {quoted(assignment)}.")
        settings[name] = parse_value(value)
    return settings


class _Loader(yaml.SafeLoader):
    """Refuses aliases, which can blow a small file up, and repeated keys, of which one would silently win."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases (*name) are not supported; write the value out")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.YAMLError(f"a setting is given twice in the block at line {node.start_mark.line + 1}")
        return mapping


def _parse_yaml(text: str) -> Any:
    return yaml.load(text, _Loader)


def _read(source: ConfigSource) -> dict[str, Any]:
    path = Path(source).expanduser()
    if isinstance(source, str) and source.lower() in preset_names():
        path = PRESETS / f"{source.lower()}.yaml"
    elif not path.is_file():
        raise SettingError(
            f"{quoted(str(source))} is neither a file nor a preset. The presets: {', '.join(preset_names())}."
        )
    return _from_file(path, read_settings(path))


def read_settings(path: Path) -> Any:
    """What a YAML, JSON or TOML file of settings holds, not yet checked."""
    if path.suffix.lower() == ".json":
        return read_json(path, MAX_CONFIG_BYTES)
    text = read_text(path, MAX_CONFIG_BYTES)
    try:
        return tomllib.loads(text) if path.suffix.lower() == ".toml" else _parse_yaml(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise DataError(f"{path}: cannot be parsed. Correct it: {error}") from error


def _from_file(path: Path, content: Any) -> dict[str, Any]:
    """Checked settings. A prompt file is looked for beside the file that names it."""
    if not isinstance(content, dict | None):
        raise DataError(f"{path}: should map settings to values, as in `parser: official`, not hold {quoted(content)}.")
    values = _checked(content or {}, f"{path}: ")
    beside = path.parent / values.get("prompt", "").replace("\\", "/")
    return values | ({"prompt": str(beside)} if beside.is_file() else {})


def _checked(values: Mapping[Any, Any], origin: str) -> dict[str, Any]:
    types = {field.name: field.type for field in msgspec.structs.fields(Config)}
    checked, problems = {}, []
    for key, value in values.items():
        name = re.sub(r"[\s-]+", "_", str(key).strip().lower())
        if name not in types:
            close = difflib.get_close_matches(name, types, 1)
            problems.append(
                f"there is no setting {quoted(key)}; " + (f"did you mean {close[0]}?" if close else "remove it")
            )
            continue
        try:
            checked[name] = msgspec.convert(_spelled_out(name, value), types[name], strict=False)
            if isinstance(prices := checked[name], Prices) and not all(
                0 <= price < math.inf for price in (prices.input, prices.output, prices.cached or 0)
            ):
                raise ValueError("prices must be numbers from 0 up")
        except (ValueError, TypeError) as error:
            problems.append(f"{name} cannot be {quoted(value)}: {error}{_choices(types[name])}")
    if problems:
        raise SettingError(origin + "\n  ".join(problems))
    return checked


def _choices(annotation: Any) -> str:
    info = msgspec.inspect.type_info(annotation)
    values = [value for part in getattr(info, "types", [info]) for value in getattr(part, "values", ())]
    return f"; choose from {', '.join(values)}" if values else ""


def _spelled_out(name: str, value: Any) -> Any:
    """Accept the short forms that are natural on a command line: `640x360`, `1.25,10`, `Task A,Task B`."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if name.endswith("prices"):
        parts = value.split(",") if isinstance(value, str) else value
        if isinstance(parts, list | tuple):
            if len(parts) not in (2, 3):
                raise ValueError("give INPUT,OUTPUT or INPUT,OUTPUT,CACHED for a million tokens")
            return dict(zip(("input", "output", "cached"), map(float, parts), strict=False))
    if not isinstance(value, str):
        return value
    if name == "image_size":
        if not (match := re.fullmatch(r"\s*(\d+)\s*[xX×,]\s*(\d+)\s*", value)):
            raise ValueError("write it as WIDTHxHEIGHT, such as 640x360")
        return match.groups()
    if name in ("tasks", "detector_classes"):
        return value.split(",")
    if name in ("mode", "box_format", "time_unit", "tracker"):
        return value.strip().lower().replace("_", "-")
    if name in ("parser", "decoding", "image_splitting", "dtype", "image_format", "image_detail"):
        word = value.strip().lower()
        return {"on": True, "true": True, "off": False, "false": False}.get(word, word)
    return value.strip()
