"""The settings of the SVAG environment. Every command declares them, so this module imports little."""

from typing import Annotated

from sate_gym.core.arguments import ViewingSettings
from sate_gym.core.settings import STORED, Location


class SvagSettings(ViewingSettings, frozen=True):
    """SVAG: the videos and their queries."""

    videos: Annotated[str | None, Location()] = None
    """A folder that has the annotation file's videos somewhere under it. By default, the file's own folder."""
    num_frames: Annotated[int | None, STORED] = None
    """How many frames each turn shows. By default `16`."""
    datasets: list[str] | None = None
    """Keep only the queries of these datasets, such as `MOT17`. By default all."""
    video_names: list[str] | None = None
    """Keep only the queries about these videos, such as `MOT17-09`. By default all."""
    shuffle_queries: bool | None = None
    """The blind control: ask each query with another sentence about the same video. By default `false`."""
