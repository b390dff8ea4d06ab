"""The settings of the SATE environments."""

from typing import Literal

from sate_gym.core.arguments import ViewingSettings


class SateSettings(ViewingSettings, frozen=True):
    """The arguments of `SATE-Active-v0` and `SATE-Passive-v0`."""

    tasks: list[str] | None = None
    """Keep only the questions of these tasks."""
    start_view: int | Literal["random"] | None = None
    """Start every Active episode from the view of this number, or from a random one."""
