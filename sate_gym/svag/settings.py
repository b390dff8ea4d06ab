"""The settings of the SVAG environment."""

from typing import Annotated

from sate_gym.core.arguments import ViewingSettings
from sate_gym.core.setting_fields import STORED, Location


class SvagSettings(ViewingSettings, frozen=True):
    """The arguments of `SVAG-Grounding-v0`."""

    videos: Annotated[str | None, Location()] = None
    """A folder that has the annotation file's videos somewhere under it."""
    datasets: list[str] | None = None
    """Keep only the queries of these datasets, such as `MOT17`."""
    video_names: list[str] | None = None
    """Keep only the queries about these videos, such as `MOT17-09`."""
    num_frames: Annotated[int | None, STORED] = None
    """How many frames each turn shows."""
