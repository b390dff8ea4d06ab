"""The GRPO stage of a training: steps, validations and checkpoints, from wherever it last stopped."""

from collections.abc import Mapping
from contextlib import closing
from functools import partial
from statistics import fmean
from typing import Any

from accelerate.utils import broadcast_object_list, gather_object
from transformers import TrainerCallback, TrainerState, set_seed

from sate_gym.core.errors import DataError
from sate_gym.core.files import replacing
from train_grpo import history, models
from train_grpo.arguments import grpo_arguments
from train_grpo.data import Data
from train_grpo.folder import COMPLETE, Folder
from train_grpo.guards import StopOnBadGradient, check_room
from train_grpo.progress import Progress, say
from train_grpo.recipe import Recipe
from train_grpo.sampled_runs import save_step
from train_grpo.sampling.player import Player
from train_grpo.trainer import EpisodeTrainer, Groups
from train_grpo.training_sets import RewardedEpisode, TrainingSet, mean_figures


def grpo(recipe: Recipe, start: str, data: Data, folder: Folder) -> history.Log:
    """Train the model `start`, or go on from the folder's last checkpoint. Returns all that was logged."""
    checkpoint, validated = agreed(folder.last_checkpoint()), False
    if checkpoint:
        try:
            reached = TrainerState.load_from_json(str(checkpoint / "trainer_state.json"))
        except (OSError, ValueError, TypeError) as error:
            raise DataError(
                f"{checkpoint}: cannot be read ({error}). Delete it to resume from the one before."
            ) from error
        step, log = reached.global_step, reached.log_history
        due = step >= recipe.steps or step % recipe.val_every == 0  # a lost server may have cut it short
        validated = not due or any(entry["step"] == step for entry in history.validations(log))
        if validated and (step >= recipe.steps or _out_of_patience(recipe, log)):
            say(f"Training had finished, at step {step}.")
            return list(log)
        say(f"Resuming from step {step}.")
    trainer = build_trainer(recipe, start, data, folder, resuming=validated)
    with closing(trainer.player):
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    if checkpoint and trainer.state.global_step == step and trainer.is_world_process_zero():
        with replacing(checkpoint / "trainer_state.json") as scratch:  # only its last validation was missing
            trainer.state.save_to_json(str(scratch))
    trainer.accelerator.wait_for_everyone()
    if trainer.state.global_step < recipe.steps:
        say(f"Stopped early, after {recipe.patience} validations without gain.")
    return list(trainer.state.log_history)


def build_trainer(recipe: Recipe, start: str, data: Data, folder: Folder, resuming: bool = False) -> EpisodeTrainer:
    """Load the model `start`, and give every set of questions a policy that plays with it."""
    arguments = grpo_arguments(recipe, folder.path, resuming)
    set_seed(recipe.seed)  # a new adapter's weights
    player = Player(recipe, start, arguments.device, folder.path)
    check_room(player.model, folder.path)
    arguments.max_completion_length = player.sampler.max_tokens
    for questions in data.sets:
        questions.play_with(player.sampler)

    def validate(trainer: EpisodeTrainer) -> dict[str, float]:
        figures = _validate(data.validation, "eval_", trainer)
        if data.val_rows:
            figures |= _validate(data.val_rows, "eval_rows_", trainer)
        log: list[Mapping[str, Any]] = [*trainer.state.log_history, {**figures, "step": trainer.state.global_step}]
        if trainer.is_world_process_zero():
            history.write_curves(log, folder.path)
        if trainer.state.global_step and not history.without_gain(log):
            player.save(folder.best)
        trainer.control.should_training_stop |= _out_of_patience(recipe, log)
        return figures

    def sampled(groups: Groups, step: int) -> None:
        every = recipe.val_every if recipe.rollouts_every is None else recipe.rollouts_every
        if every and (step in (1, recipe.steps) or step % every == 0):
            save_step(data.training, groups, step, folder.rollouts)

    class Completing(TrainerCallback):
        def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            trainer.accelerator.wait_for_everyone()
            if state.is_world_process_zero:
                checkpoint = folder.path / f"checkpoint-{state.global_step}"
                models.describe(player.sampler.formatter, recipe, checkpoint)
                (checkpoint / COMPLETE).touch()

    trainer = EpisodeTrainer(arguments, data.training, player, validate, sampled, [Completing(), StopOnBadGradient()])
    Progress("GRPO step", trainer)
    return trainer


def agreed(value: Any) -> Any:
    """The main process's value. Others may see a shared disk a little late."""
    return broadcast_object_list([value])[0]


def _out_of_patience(recipe: Recipe, log: history.Log) -> bool:
    return recipe.patience is not None and history.without_gain(log) >= recipe.patience


def _validate(questions: TrainingSet, prefix: str, trainer: EpisodeTrainer) -> dict[str, float]:
    """The questions are shared out among the processes."""
    recipe, accelerator = questions.recipe, trainer.accelerator
    own = questions.for_validation(recipe.val_questions)[accelerator.process_index :: accelerator.num_processes]
    here = trainer.play(partial(questions.play, own, [recipe.seed] * len(own)), recipe.val_temperature)
    played: list[RewardedEpisode] = gather_object([one._replace(calls=[], record=None) for one in here])
    terms = {f"rewards/{name}/mean": fmean(one.rewards[name] for one in played) for name in questions.shaping.weights}
    return {prefix + name: value for name, value in (mean_figures(played) | terms).items()}
