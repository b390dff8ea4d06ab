"""The settings of an evaluation: defaults, then a checkpoint's, then presets and files in order, then the caller's."""

import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from sate_agents.settings import RunSettings
from sate_gym.core.arguments import EnvSettings
from sate_gym.core.errors import DataError, SateGymWarning, SettingError, quoted
from sate_gym.core.files import read_json, write_json
from sate_gym.core.setting_files import MAX_SETTINGS_BYTES, read_settings
from sate_gym.core.settings import STORED, Settings

PRESETS = Path(__file__).with_name("presets")
STORED_FILE, STORED_FORMAT = "sate_gym.json", 1
NEUTRAL = frozenset(
    [
        "prices",
        "reader_prices",
        "budget",
        "concurrency",
        "resume_edited",
        "base_url",
        "reader_base_url",
        "api_key_env",
        "timeout",
        "retries",
        "retry_wait",
        "device",
        "device_map",
        "max_memory",
        "gpus_per_process",
        "reuse",
        "track_cache",
        "videos",
        "trust_remote_code",
    ]
)
"""The settings that say where and how fast a run is played, and not what comes of it."""

ConfigSource = str | os.PathLike[str]


class Config(Settings):
    """Every setting of an evaluation, under the name it has in files, in `--set` and in `evaluate`.

    Values are checked at once, and read as attributes. A `Config` knows which were given, so one that equals its
    default still wins over a preset's or a checkpoint's. docs/settings.md lists them all.

    Raises:
        SettingError: For an unknown name or an unusable value.

    >>> config = Config(image_size="640x360", decoding="generate")
    >>> config.image_size, config.parser, list(config.given)
    ((640, 360), 'careful', ['image_size', 'decoding'])
    """

    def env_options(self) -> dict[str, Any]:
        """The environment's arguments that were given."""
        names = [name for name, field in self.declared.items() if issubclass(field.group, EnvSettings)]
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        return dict(given.pop("env_args") | given)

    def decisive(self) -> dict[str, Any]:
        """What was given that could change a policy's choices, apart from the environment's settings."""
        apart = {name for name, field in self.declared.items() if issubclass(field.group, EnvSettings)}
        apart |= {*NEUTRAL, "wrappers", "policy_args"}
        return {name: value for name, value in self.given.items() if name not in apart}

    def factory_arguments(self) -> dict[str, Any]:
        """The `policy.NAME` settings, if a factory has taken them."""
        return dict(self.given.get("policy_args", {})) if "policy_args" in self._taken else {}

    def handed_over(self) -> dict[str, Any]:
        """The same, for code that may read any setting at any time. So all count as used."""
        self._taken.update(self.given)
        return self.decisive()


Configs = Config | ConfigSource | Sequence[Config | ConfigSource] | None


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def load_config(sources: Configs = None, /, **settings: Any) -> Config:
    """Merge presets, files and settings. Later ones win.

    Args:
        sources: A preset's name, a YAML, JSON or TOML file, a `Config`, or a list of these.
        **settings: Any settings of `Config`.

    >>> load_config("benchmark", max_turns=4).parser
    'official'
    """
    config = Config()
    for source in [sources] if isinstance(sources, Config | str | os.PathLike) else sources or ():
        config = config.updated(source) if isinstance(source, Config) else _with_file(config, source)
    config = config.updated(settings)
    run = config.replace().group(RunSettings)  # of a copy, as checking is no use of them
    if run.budget is not None and run.prices is None:
        raise SettingError("A budget needs prices. Give those of a million tokens, as in --prices 1.25,10.")
    return config


def stored_config(path: Path) -> Config:
    """The settings that a checkpoint was trained with."""
    content = read_json(path, MAX_SETTINGS_BYTES)
    if not isinstance(content, dict) or str(content.get("format")) != str(STORED_FORMAT):
        raise DataError(f"{path}: is not in format {STORED_FORMAT}. Upgrade sate-gym, or delete the file.")
    if isinstance(settings := content.get("settings") or {}, dict):
        settings.pop("zoom", None)  # 0.2.0 stored it for a judge of whole frames
    stored = Config().updated(settings, path, quiet=True)
    if foreign := stored.given.keys() - Config.marked(STORED):
        raise DataError(f"{path}: a checkpoint may not set {min(foreign)}. Remove it from the file.")
    return stored


def store_settings(folder: Path, **settings: Any) -> None:
    """Record beside a checkpoint how it was trained, so that `hf:FOLDER` evaluates it the same way."""
    given, storable = dict(Config(**settings).given), Config.marked(STORED)
    if foreign := given.keys() - storable:
        raise SettingError(f"A checkpoint cannot store {min(foreign)}. It can store: {', '.join(storable)}.")
    write_json(folder / STORED_FILE, {"format": STORED_FORMAT, "settings": msgspec.to_builtins(given)})


def refuse_unused(unused: Iterable[str], user: str) -> None:
    """Stop if settings were given in vain, since a result would be taken for one that had them."""
    if names := [name for name in unused if name not in NEUTRAL]:
        raise SettingError(f"Nothing in {user} uses {', '.join(names)}. Leave {'them' if names[1:] else 'it'} out.")


def given_among(config: Config, names: Iterable[str]) -> list[str]:
    """Those of these settings that the user gave, and not a preset or a checkpoint."""
    return [name for name in config.replace().unused() if name in set(names)]  # a copy has nothing taken yet


def warn_ignored(config: Config, names: Iterable[str], reason: str) -> None:
    """Tell the user which of these settings they gave in vain. A preset's or a checkpoint's pass without a word."""
    if ignored := given_among(config, names):
        warnings.warn(f"{reason}, so {' and '.join(ignored)} will be ignored.", SateGymWarning, stacklevel=3)


def _with_file(config: Config, source: ConfigSource) -> Config:
    path = Path(source).expanduser()
    preset = isinstance(source, str) and source.lower() in preset_names()
    if preset:
        path = PRESETS / f"{str(source).lower()}.yaml"
    elif not os.path.isfile(path):  # noqa: PTH113 (pathlib raises on a name that is too long)
        raise SettingError(
            f"{quoted(str(source))} is neither a file nor a preset. The presets: {', '.join(preset_names())}."
        )
    content = read_settings(path)
    return config.updated({} if content is None else content, path, quiet=preset)
