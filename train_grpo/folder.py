"""The output folder: whose it is, how far its training has got, and whether that can be resumed."""

import hashlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sate_gym.core.errors import DataError, SateGymError, SettingError, quoted
from sate_gym.core.files import locked, read_json, read_text, write_json
from sate_gym.core.settings import Location
from train_grpo.config import Recipe, as_json
from train_grpo.settings import CONTENT, FREE

FORMAT = 1
MANIFEST, LOCK, COMPLETE = "training.json", ".training.lock", "complete"
_RULES = 2
"""Recorded among the facts. Release 0.1.0 recorded none, and worded its prompts and chose its validation otherwise."""


class Folder:
    """The `--out` of a training. Only a checkpoint that holds the file `COMPLETE` counts."""

    def __init__(self, path: Path) -> None:
        self.path, self.best, self.rollouts = path, path / "best", path / "rollouts"
        self.warm_start, self.warm_checkpoints = path / "warm_start", path / "warm_start.partial"

    @contextmanager
    def held(self, recipe: Recipe, facts: Mapping[str, Any], cautions: Sequence[str] = ()) -> Iterator[None]:
        """Hold the folder for one training. Refused if it holds another's work, which is left as it is.

        Args:
            recipe: It must agree with that of any training which has begun here.
            facts: Fingerprints of what the recipe only points to. They must agree too.
            cautions: Recorded, but not compared.
        """
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            own = (LOCK, f".{MANIFEST}.")
            if not (self.path / MANIFEST).exists() and any(not p.name.startswith(own) for p in self.path.iterdir()):
                raise SettingError(f"{self.path}: holds something that is not a training. Give a new or empty folder.")
        except OSError as error:
            raise SateGymError(f"{self.path}: cannot be written ({error.strerror}). Give another --out.") from error
        settings, facts = recipe.flat(), {**facts, "prompt_text": _prompt_fingerprint(recipe), "rules": _RULES}
        busy = f"{self.path}: another training is running here. Wait, or give another --out."
        with locked(self.path / LOCK, busy=busy):
            checkpoints = [*_checkpoints(self.path), *_checkpoints(self.warm_checkpoints)]
            unfinished = [checkpoint for checkpoint in checkpoints if not (checkpoint / COMPLETE).exists()]
            if len(unfinished) < len(checkpoints) or self.warm_start.exists():
                self._check_same(settings, facts)
            else:
                shutil.rmtree(self.rollouts, ignore_errors=True)
            for checkpoint in unfinished:
                shutil.rmtree(checkpoint)
            manifest = {"format": FORMAT, "recipe": settings, "facts": facts, "cautions": cautions}
            write_json(self.path / MANIFEST, manifest)
            yield

    def _check_same(self, settings: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
        path = self.path / MANIFEST
        stored = read_json(path)
        if not isinstance(stored, dict) or str(stored.get("format")) != str(FORMAT):
            raise DataError(f"{path}: is not in format {FORMAT}. Upgrade sate-gym, or give another --out.")
        if not all(isinstance(stored.get(part), dict) for part in ("recipe", "facts")):
            raise DataError(f"{path}: is damaged. Restore it, or give another --out.")
        another = "another --out" + f" (with --set model={self.best} to go on from its best)" * self.best.exists()
        if stored["facts"].get("rules") != _RULES:
            raise DataError(
                f"{self.path}: holds a training under the rules of release 0.1.0, which cannot be resumed. Its "
                f"checkpoints can still be evaluated. To train, give {another}."
            )
        before, wanted = _deciding(stored["recipe"]) | stored["facts"], _deciding(settings) | {**facts}
        changes = [
            f"{name} was {quoted(before.get(name), 200)}, and is now {quoted(wanted.get(name), 200)}"
            for name in sorted(before.keys() | wanted.keys())
            if before.get(name) != wanted.get(name)
        ]
        if changes:
            cure = f"Repeat them to resume it, or give {another}."
            raise DataError(f"{self.path}: holds a training with other settings. {cure}", changes)


def last_checkpoint(folder: Path) -> Path | None:
    """The newest that every process finished writing."""
    return next((path for path in reversed(_checkpoints(folder)) if (path / COMPLETE).exists()), None)


def _checkpoints(folder: Path) -> list[Path]:
    """Oldest first."""
    by_step = {path.name.removeprefix("checkpoint-"): path for path in folder.glob("checkpoint-*")}
    return [by_step[step] for step in sorted(filter(str.isdecimal, by_step), key=int)]


def _deciding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that must not change. One that is not listed, perhaps as it did not exist yet, had its default."""
    own, deciding = Recipe().flat(), {}
    for name, field in Recipe.declared.items():
        located = CONTENT in field.marks or (name not in own and field.mark(Location) is not None)
        if not located and FREE not in field.marks:
            deciding[name] = settings.get(name, as_json(field.default))
    return deciding


def _prompt_fingerprint(recipe: Recipe) -> str:
    """A built-in style's name, or a hash of a template file."""
    if (file := recipe.prompt_file) is None:
        return str(recipe.prompt).lower()
    return hashlib.sha256("\n".join(read_text(file).splitlines()).encode()).hexdigest()[:32]
