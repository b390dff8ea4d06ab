"""The data scheme `generated:`."""

from typing import Any

from sate_gym.core.errors import SettingError
from sate_gym.sate.records import ENV_IDS
from sate_gym.worlds.source import open_generated


def open_for(name: str, env_id: str) -> Any:
    """Generated scenes for the SATE environments, or generated clips for SVAG's."""
    for setting, own_id in ENV_IDS.items():
        if env_id == own_id:
            return open_generated(name, setting)
    if env_id == "SVAG-Grounding-v0":
        from sate_gym.worlds.clips import open_generated_clips

        return open_generated_clips(name)
    raise SettingError(f"{name} has nothing for {env_id}. Give that environment's own data, or none.")
