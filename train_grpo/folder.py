"""The output folder: whose it is, how far its training has got, and whether that can be resumed."""

import hashlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sate_agents.sate.prompts import is_authors, prompt_for
from sate_gym.core.errors import DataError, SateGymError, SettingError, quoted
from sate_gym.core.files import locked, read_json, read_text, write_json
from sate_gym.core.settings import Location
from sate_gym.runs.redaction import redacted
from sate_gym.runs.stored import SCORING_RULE
from sate_gym.sate.paper.wording import TRAINING, present
from train_grpo.batches import step_episodes, tied_to_passes
from train_grpo.config import Recipe, as_json
from train_grpo.settings import CONTENT, FREE, TINY

FORMAT = 2
"""Format 1 had whole paths, and knew a model in a folder by its path alone."""
TRAINED_ON = "trained_on.json"
MANIFEST, LOCK, COMPLETE = "training.json", ".training.lock", "complete"
_RULES = 2
"""Recorded among the facts. Release 0.1.0 recorded none, and worded its prompts and chose its validation otherwise."""
_STEP, _SHARING = "episodes_in_a_step", ("batch_size", "warm_batch_size", "processes")
_WEIGHTS = "model_weights"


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
            self._check_ours()
        except OSError as error:
            raise SateGymError(f"{self.path}: cannot be written ({error.strerror}). Give another --out.") from error
        busy = f"{self.path}: another training is running here. Wait, or give another --out."
        with locked(self.path / LOCK, busy=busy):
            if not self.resumes(recipe, facts):
                shutil.rmtree(self.rollouts, ignore_errors=True)
            for checkpoint in (*_checkpoints(self.path), *_checkpoints(self.warm_checkpoints)):
                if not (checkpoint / COMPLETE).exists():
                    shutil.rmtree(checkpoint)
            manifest = {"format": FORMAT, "recipe": recipe.flat(), "facts": _all(facts, recipe), "cautions": cautions}
            write_json(self.path / MANIFEST, redacted(manifest))  # it goes wherever a checkpoint goes
            yield

    def resumes(self, recipe: Recipe, facts: Mapping[str, Any]) -> bool:
        """Whether this training has begun here. Nothing is changed, and another's work is refused."""
        self._check_ours()
        checkpoint, warming = last_checkpoint(self.path), last_checkpoint(self.warm_checkpoints)
        if not (checkpoint or warming or self.warm_start.exists()):
            return False
        same_passes = bool(warming or tied_to_passes(recipe) or recipe.trl.get("steps_per_generation"))
        facts = _all(facts, recipe)
        sharded = any(checkpoint.glob("*fsdp*")) if checkpoint else facts["fsdp"]
        self._check_same(recipe.flat(), facts, same_passes, {"fsdp": sharded})
        return True

    def best_passed_start_over(self) -> bool:
        """Whether `best` was chosen by release 0.2.0, for which the model at step 0 was no candidate."""
        return (self.best / TRAINED_ON).exists() and str(read_json(self.best / TRAINED_ON).get("format")) == "1"

    def _check_ours(self) -> None:
        if self.path.exists() and not (self.path / MANIFEST).exists():
            own = (LOCK, f".{MANIFEST}.")
            if not self.path.is_dir() or any(not path.name.startswith(own) for path in self.path.iterdir()):
                raise SettingError(f"{self.path}: holds something that is not a training. Give a new or empty folder.")

    def _check_same(
        self, settings: Mapping[str, Any], facts: Mapping[str, Any], same_passes: bool, found: Mapping[str, Any]
    ) -> None:
        """`found` has the facts that the checkpoints themselves show."""
        path = self.path / MANIFEST
        stored = read_json(path)
        if not isinstance(stored, dict) or str(stored.get("format")) not in ("1", str(FORMAT)):
            raise DataError(f"{path}: is not in format {FORMAT}. Upgrade sate-gym, or give another --out.")
        if not all(isinstance(stored.get(part), dict) for part in ("recipe", "facts")):
            raise DataError(f"{path}: is damaged. Restore it, or give another --out.")
        another = "another --out" + f" (with --set model={self.best} to go on from its best)" * self.best.exists()
        if stored["facts"].get("rules") != _RULES:
            raise DataError(
                f"{self.path}: holds a training under the rules of release 0.1.0, which cannot be resumed. Its "
                f"checkpoints can still be evaluated. To train, give {another}."
            )
        if stored["facts"].get("env") == facts.get("env") and stored["facts"].get(SCORING_RULE) != facts.get(
            SCORING_RULE
        ):
            raise DataError(
                f"{self.path}: holds a training under an earlier rule of SVAG's strict score, which is its reward, and "
                f"so cannot be resumed. Its checkpoints can still be evaluated. To train, give {another}."
            )
        try:
            before = _by_step(_deciding(stored["recipe"]) | stored["facts"] | {**found}, same_passes)
        except (TypeError, ValueError) as error:
            raise DataError(f"{path}: is damaged. Restore it, or give another --out.") from error
        wanted = _by_step(_deciding(settings) | {**facts}, same_passes)
        if str(stored["format"]) == "1":
            del wanted[_WEIGHTS]
        else:
            before, wanted = redacted(before), redacted(wanted)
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


def _all(facts: Mapping[str, Any], recipe: Recipe) -> dict[str, Any]:
    own = {"prompt_text": _prompt_fingerprint(recipe), "rules": _RULES, _STEP: step_episodes(recipe)}
    return {"fsdp": False, **facts, **own, _WEIGHTS: _weights_fingerprint(recipe)}


def _weights_fingerprint(recipe: Recipe) -> str | None:
    """Of a model in a folder, whose name alone is recorded."""
    from sate_agents.models.local.checkpoint import revision_of

    folder = Path(recipe.model).expanduser()
    return revision_of(str(folder)) if recipe.model != TINY and folder.is_dir() else None


def _by_step(values: dict[str, Any], same_passes: bool) -> dict[str, Any]:
    """With what a step holds in the place of how it is shared out, unless that must stay the same too."""
    scale = 1 if values.pop(_STEP, None) else values.get("processes", 1)  # in 0.2.0, every process added its passes
    passes, size = values.pop("accumulation") * scale, values["batch_size"]
    values["batch_size × accumulation"] = size * passes
    if values["warm_batch_size"]:
        values["warm_batch_size × accumulation"] = values["warm_batch_size"] * passes
    if sampled := dict(values["trl"]).get("steps_per_generation"):
        values["trl"] = values["trl"] | {"steps_per_generation": sampled * scale}
    return {name: value for name, value in values.items() if same_passes or name not in _SHARING}


def _prompt_fingerprint(recipe: Recipe) -> str:
    """A built-in style's name, or a hash of the wording in its files."""
    if (file := recipe.prompt_file) is None:
        return str(recipe.prompt).lower()
    if is_authors(recipe.prompt):
        return prompt_for(recipe.config).fingerprint + "".join(one.checksum[:8] for one in present(file, [TRAINING]))
    return hashlib.sha256("\n".join(read_text(file).splitlines()).encode()).hexdigest()[:32]
