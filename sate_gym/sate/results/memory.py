"""What a person may remember from earlier questions. A model starts each one afresh."""

from collections.abc import Hashable
from typing import Literal

Met = Literal["", "room", "recording"]
MET = "met"
"""A key of the first turn's `details`: what its player had met in other runs."""


def recording_of(dataset: str, scene: str) -> tuple[str, str]:
    """A scene is named `SEQUENCE/FRAME`, and the frames of a sequence show the same people and things.

    >>> recording_of("Rig", "kitchen/000050"), recording_of("Rig", "hall")
    (('Rig', 'kitchen'), ('Rig', 'hall'))
    """
    return dataset, scene.replace("\\", "/").rpartition("/")[0] or scene


def _room_of(dataset: str, scene: str) -> Hashable:
    """No record names its room, so any two recordings of a dataset may share one, unless their names rule that out."""
    if dataset == "Generated":
        return recording_of(dataset, scene)
    if dataset == "Ego-Exo4D":  # a take's name begins with the university that recorded it
        return dataset, scene.partition("_")[0]
    return dataset


def same_name(player: object) -> str:
    """One spelling for a name that was typed twice."""
    return " ".join(str(player).casefold().split())


class Memory:
    """The scenes that one player has seen."""

    def __init__(self) -> None:
        self._recordings: set[Hashable] = set()
        self._rooms: set[Hashable] = set()

    def __bool__(self) -> bool:
        return bool(self._recordings)

    def recall(self, dataset: str, scene: str) -> Met:
        """Whether they have seen this scene's recording, or else perhaps its room."""
        if recording_of(dataset, scene) in self._recordings:
            return "recording"
        return "room" if _room_of(dataset, scene) in self._rooms else ""

    def add(self, dataset: str, scene: str) -> None:
        self._recordings.add(recording_of(dataset, scene))
        self._rooms.add(_room_of(dataset, scene))
