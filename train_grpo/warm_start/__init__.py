"""What a model is taught by supervised learning before GRPO begins."""

from train_grpo.config import Recipe
from train_grpo.data import Data
from train_grpo.settings import TINY
from train_grpo.warm_start.answering import Answering
from train_grpo.warm_start.judging import Judging
from train_grpo.warm_start.supervised import Imitation, Supervised
from train_grpo.warm_start.tiny_pretraining import TinyPretraining


def plan_warm_start(recipe: Recipe, data: Data) -> Supervised | TinyPretraining | None:
    """The recipe's warm start, if it has one. Its data is checked, and no model is loaded yet."""
    if recipe.demonstrations:
        return Imitation(recipe, data)
    if recipe.model == TINY:
        return TinyPretraining(recipe, data.training)
    if not recipe.warm_start:
        return None
    return {"answering": Answering, "judging": Judging}[recipe.warm_start](recipe, data.training)
