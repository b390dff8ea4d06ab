"""Find the authors' prompts for a recipe that trains with them."""

import os
from contextlib import suppress
from pathlib import Path

from sate_agents.sate.prompts import PAPER
from sate_gym.core.errors import DataError, SettingError
from sate_gym.core.references import is_reference, weighted
from sate_gym.core.sources import scheme_of
from sate_gym.sate.data.fields import Fields
from sate_gym.sate.data.question_files import find_files, generation, raw_records
from sate_gym.sate.paper.wording import FOLDER, beside_data
from train_grpo.config import Recipe


def with_prompts(recipe: Recipe) -> Recipe:
    """Spell `prompt: paper` out as the folder beside the data.

    Generated scenes and sources of the user's own have none beside them, so there a built-in recipe uses `think`.
    """
    chosen = "prompt" in recipe.replace().unused()
    if recipe.prompt.lower() != PAPER and (chosen or recipe.paper_variant != "grpo"):
        return recipe
    folder = _beside(weighted(recipe.data, "data")[0][0]) if recipe.data else None
    if folder is None and chosen:
        raise SettingError(
            "prompt=paper means the prompts beside SATE-Bench's data. For other data, give their folder."
        )
    return recipe.updated({"prompt": folder or "think"}, quiet=not chosen)


def _beside(data: object) -> Path | None:
    if not isinstance(data, str | os.PathLike) or scheme_of(data) or is_reference(data):
        return None
    path = Path(data).expanduser()
    with suppress(DataError, OSError):  # opening the data will say what is wrong with it
        file = find_files(path)[0]
        first = raw_records(file)[0]
        return None if isinstance(first, dict) and generation(Fields(first)) else beside_data(file)
    return path / FOLDER
