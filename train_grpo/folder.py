"""The output folder: whose it is, and how far its training has got."""

import hashlib
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sate_gym.core.errors import DataError, SateGymError, SettingError, quoted
from sate_gym.core.files import locked, read_json, read_text, write_json
from sate_gym.core.setting_fields import Location
from train_grpo.recipe import Recipe, as_json
from train_grpo.settings import CONTENT, FREE

FORMAT = 1
MANIFEST, LOCK, COMPLETE = "training.json", ".training.lock", "complete"


def under_way(warm_start: Path) -> Path:
    """Where a warm start keeps its checkpoints until it is done."""
    return warm_start.with_name(f"{warm_start.name}.partial")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.warm_start, self.best, self.rollouts = path / "warm_start", path / "best", path / "rollouts"

    @contextmanager
    def claimed(self, settings: Mapping[str, Any], facts: Mapping[str, Any], **notes: Any) -> Iterator[None]:
        """Hold the folder for one training. Refused if it holds another's work, which is left as it is.

        Args:
            settings: The recipe, flat.
            facts: Fingerprints of what the settings only point to. They must agree too.
            **notes: Recorded, but not compared.
        """
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            own = (LOCK, f".{MANIFEST}.")
            if not (self.path / MANIFEST).exists() and any(not p.name.startswith(own) for p in self.path.iterdir()):
                raise SettingError(f"{self.path}: holds something that is not a training. Give a new or empty folder.")
        except OSError as error:
            raise SateGymError(f"{self.path}: cannot be written ({error.strerror}). Give another --out.") from error
        busy = f"{self.path}: another training is running here. Wait, or give another --out."
        with locked(self.path / LOCK, busy=busy):
            self.remove_unfinished()
            Folder(under_way(self.warm_start)).remove_unfinished()
            if self._begun():
                self._check_same(settings, facts)
            else:
                shutil.rmtree(self.rollouts, ignore_errors=True)
            write_json(self.path / MANIFEST, {"format": FORMAT, "recipe": settings, "facts": facts, **notes})
            yield

    def remove_unfinished(self) -> None:
        """Delete the checkpoints that were being written when a training stopped."""
        for checkpoint in self.path.glob("checkpoint-*"):
            if checkpoint.name[11:].isdecimal() and not (checkpoint / COMPLETE).exists():
                shutil.rmtree(checkpoint)

    def last_checkpoint(self) -> Path | None:
        """The newest that every process finished writing."""
        found = [marker.parent for marker in self.path.glob(f"checkpoint-*/{COMPLETE}")]
        return max((path for path in found if path.name[11:].isdecimal()), key=lambda p: int(p.name[11:]), default=None)

    def _begun(self) -> bool:
        warming = Folder(under_way(self.warm_start))
        return bool(self.last_checkpoint() or warming.last_checkpoint()) or self.warm_start.exists()

    def _check_same(self, settings: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
        path = self.path / MANIFEST
        stored = read_json(path)
        if not isinstance(stored, dict) or str(stored.get("format")) != str(FORMAT):
            raise DataError(f"{path}: is not in format {FORMAT}. Upgrade sate-gym, or give another --out.")
        if not all(isinstance(stored.get(part), dict) for part in ("recipe", "facts")):
            raise DataError(f"{path}: is damaged. Restore it, or give another --out.")
        first_release = {"rules": 1, "env": stored["recipe"].get("env")}
        before, wanted = _deciding(stored["recipe"]) | first_release | stored["facts"], _deciding(settings) | {**facts}
        changes = [
            f"{name} was {quoted(before.get(name), 200)}, and is now {quoted(wanted.get(name), 200)}"
            for name in sorted(before.keys() | wanted.keys())
            if before.get(name) != wanted.get(name)
        ]
        if changes:
            going_on = f" (with --set model={self.best} to go on from its best)" if self.best.exists() else ""
            raise DataError(
                f"{self.path}: holds a training with other settings. Repeat them to resume it, or give another "
                f"--out{going_on}.",
                changes,
            )


def _deciding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that must not change. One that is not listed, perhaps as it did not exist yet, had its default."""
    own, deciding = Recipe().flat(), {}
    for name, field in Recipe.declared.items():
        located = CONTENT in field.marks or (name not in own and field.mark(Location))
        if not located and FREE not in field.marks:
            deciding[name] = settings.get(name, as_json(field.default()))
    return deciding


def prompt_fingerprint(recipe: Recipe) -> str:
    """A built-in style's name, or a hash of a template file."""
    if (file := recipe.prompt_file) is None:
        return str(recipe.prompt).lower()
    return hashlib.sha256("\n".join(read_text(file).splitlines()).encode()).hexdigest()[:32]
