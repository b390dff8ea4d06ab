"""One training from start to end: warm start, GRPO with validation, and the comparison."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from accelerate import PartialState

from sate_agents.models.local import prefix_cache
from sate_agents.models.local.checkpoint import without_progress_bars
from sate_gym.core.errors import SateGymError
from sate_gym.runs.registration import canonical_id
from train_grpo.advice import announce_best, eval_command, unused_settings
from train_grpo.arguments import check_arguments, warm_start_arguments
from train_grpo.comparison import Comparer
from train_grpo.data import open_data
from train_grpo.folder import Folder, prompt_fingerprint
from train_grpo.grpo import agreed, grpo
from train_grpo.guards import cudnn_attention
from train_grpo.progress import say, warn
from train_grpo.recipe import Recipe
from train_grpo.warm_start import plan_warm_start


def run(recipe: Recipe, out: Path) -> Path:
    check_arguments(recipe)
    folder = Folder(out)
    data = open_data(recipe)
    lesson = plan_warm_start(recipe, data.training)
    cautions = [*data.cautions, *getattr(lesson, "cautions", ())]
    for message in (*unused_settings(recipe), *cautions):
        warn(message)
    comparer = Comparer(recipe, data) if recipe.compare_questions and recipe.steps else None
    facts = {
        "training_data": data.training.summary.fingerprint,
        "validation_data": [questions.summary.fingerprint for questions in data.sets[1:]],
        "demonstration_data": lesson.fingerprint if lesson else None,
        "prompt_text": prompt_fingerprint(recipe),
        "env": canonical_id(recipe.env),
        "wrappers": list(data.training.wrappers) or None,
        "rewards": data.training.shaping.described() or None,
        "rules": 2,
    }
    # Making the arguments is what joins the other processes.
    arguments = warm_start_arguments(recipe, out)
    state = PartialState(cpu=recipe.device == "cpu")
    with ExitStack() as held, without_progress_bars(), cudnn_attention(recipe.cudnn_attention):
        with _together():
            if state.is_main_process:
                facts["processes"] = state.num_processes
                held.enter_context(folder.claimed(recipe.flat(), facts, cautions=cautions))
        with prefix_cache.one_encoder():
            if lesson and not agreed(folder.warm_start.exists()):
                lesson.teach(arguments, folder.warm_start)
                state.wait_for_everyone()
            start = str(folder.warm_start) if lesson else recipe.model
            if not recipe.steps:
                say(f"The warm start is done. Run it with: {eval_command(recipe, data, folder.warm_start)}")
                return folder.warm_start
            log = grpo(recipe, start, data, folder)
        announce_best(recipe, data, log, folder.best)
        if comparer:
            comparer.compare(start, folder, state)
    return folder.best


@contextmanager
def _together() -> Iterator[None]:
    """A block that only the main process works in. The others wait for it, and share its refusal."""
    problem = None
    try:
        yield
    except SateGymError as error:
        problem = error
    if problem := agreed(problem):
        raise problem
