"""The supervised loop, which goes through the same conversations and the same pass as GRPO, and imitation with it."""

import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from transformers import Trainer, TrainerCallback, TrainingArguments, set_seed

from sate_agents.chat import Message
from sate_agents.models.local.formatting import Formatter
from sate_agents.rollout import Rollout
from sate_gym.core.errors import SettingError
from sate_gym.core.reasoning import closing_of, reasoning_in, without_reasoning
from train_grpo import models
from train_grpo.callbacks import MarkComplete, Progress, StopOnBadGradient, agreed
from train_grpo.config import Recipe
from train_grpo.data import Data
from train_grpo.folder import Folder, last_checkpoint
from train_grpo.forward.log_probs import Call, Scorer, scorer_for
from train_grpo.logs import say
from train_grpo.rules import training_rules
from train_grpo.sate.demonstrations import check_evidence, open_demonstrations
from train_grpo.training_sets import Episodes, TrainingSet, labelled_rollout

STREAM = 7
"""Keeps a warm start's draws apart from GRPO's."""
CHECKPOINT_SECONDS = 300.0
"""Checkpoints go by the clock, so that a short warm start writes none."""


class Supervised(ABC):
    """A warm start in which `recipe.model` goes through numbered examples under a loss.

    Attributes:
        fingerprint: Of any data that it reads besides the training's own.
        cautions: What anyone who reads the training's results should know about that data.
    """

    fingerprint: str | None = None
    cautions: Sequence[str] = ()

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    @abstractmethod
    def count(self, arguments: TrainingArguments) -> int:
        """How many examples there are."""

    @abstractmethod
    def loss(self, model: Any, scorer: Scorer, numbers: Sequence[int], progress: float) -> torch.Tensor:
        """Of some examples. `progress` is the share of the steps that have been taken."""

    def teach(self, arguments: TrainingArguments, folder: Folder) -> None:
        """Save the taught model as the folder's warm start. Every process of the training calls this."""
        set_seed(self.recipe.seed)
        model, formatter = models.load(self.recipe.model, self.recipe, str(arguments.device))
        scorer, loss = scorer_for(models.bare(model), formatter), self.loss

        class Teacher(Trainer):
            loss_is_scaled_for_ga = False

            def compute_loss(self, model: Any, inputs: Any, *_: Any, **__: Any) -> torch.Tensor:
                return loss(model, scorer, inputs["numbers"], self.state.global_step / self.state.max_steps)

            def training_step(self, *arguments: Any, **named: Any) -> torch.Tensor:
                try:
                    return super().training_step(*arguments, **named)
                except torch.OutOfMemoryError:
                    if self.state.global_step and self.accelerator.num_processes == 1:  # others could not be told
                        self._save_checkpoint(self.model_wrapped, None)
                        self.callback_handler.on_save(self.args, self.state, self.control)
                    raise

        numbers: Any = range(self.count(arguments))
        callbacks = [MarkComplete(), _SaveByTheClock(), StopOnBadGradient()]
        trainer = Teacher(model, arguments, lambda batch: {"numbers": batch}, numbers, callbacks=callbacks)
        Progress("Warm start, step", trainer)
        if checkpoint := agreed(last_checkpoint(folder.warm_checkpoints)):
            say(f"Resuming the warm start from step {checkpoint.name.removeprefix('checkpoint-')}.")
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
        if trainer.is_world_process_zero():
            models.save(model, formatter, self.recipe, folder.warm_start)
            shutil.rmtree(folder.warm_checkpoints, ignore_errors=True)


class _SaveByTheClock(TrainerCallback):
    def __init__(self) -> None:
        self._saved = time.monotonic()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        due = agreed(time.monotonic() - self._saved >= CHECKPOINT_SECONDS)
        control.should_save = due and state.global_step < state.max_steps

    def on_save(self, *_: Any, **__: Any) -> None:
        self._saved = time.monotonic()


class FromEvidence(Supervised):
    """Its examples are made from the training's own questions, whose evidence must be known."""

    def __init__(self, recipe: Recipe, training: TrainingSet) -> None:
        super().__init__(recipe)
        self._training, self._parts = training, [part for part in training.parts if isinstance(part, Episodes)]
        if len(self._parts) < len(training.parts):
            raise SettingError(
                f"warm_start={recipe.warm_start} needs whole questions, not single-view rows. Set it to null."
            )
        for part in self._parts:
            check_evidence(part)

    def count(self, arguments: TrainingArguments) -> int:
        passes = arguments.max_steps * arguments.gradient_accumulation_steps * arguments.world_size
        return int(passes * arguments.per_device_train_batch_size)

    def rollout(self, number: int) -> AbstractContextManager[Rollout]:
        """An example's episode, before its first turn."""
        index, part = divmod(self._training.drawn(number, STREAM), len(self._parts))
        return labelled_rollout(self._parts[part].episodes, index)


class Imitation(Supervised):
    """Teaches the replies of `recipe.demonstrations`, but for those in the scenes that are validated on."""

    def __init__(self, recipe: Recipe, data: Data) -> None:
        super().__init__(recipe)
        self.shown: Any = training_rules(recipe.env).demonstrations(recipe) or open_demonstrations(recipe)
        self.fingerprint, self.cautions = self.shown.fingerprint, getattr(self.shown, "cautions", ())
        self.numbers: Sequence[int] = range(len(self.shown.episodes))
        held = set().union(*(part.scenes() for questions in data.sets[1:] for part in questions.parts))
        if held and recipe.steps and hasattr(self.shown, "scene") and not recipe.allow_evaluation_data:
            self.numbers = [number for number in self.numbers if self.shown.scene(number) not in held]
        if not self.numbers:
            raise SettingError("All the demonstrations are in scenes that are validated on. Give other --val-data.")

    def count(self, arguments: TrainingArguments) -> int:
        return len(self.numbers)

    def loss(self, model: Any, scorer: Scorer, numbers: Sequence[int], progress: float) -> torch.Tensor:
        traces = [
            [
                scorer.choice(request, scorer.place(reply))
                if self.recipe.decoding == "choose"
                else Call(scorer.prompt(request), reply_tokens(scorer.formatter, reply))
                for request, reply in self.shown.turns(self.numbers[number])
            ]
            for number in numbers
        ]
        return -scorer.score(model, traces, 1.0)[0].mean()


def reply_tokens(formatter: Formatter, reply: str) -> list[int]:
    """A reply as the chat template writes one: with any space before it, and the token that ends a turn."""
    asked, tokenizer = Message("user", ("?",)), formatter.tokenizer
    opening = formatter.text([asked])
    if opened := formatter.open_thought:  # the reply then goes on inside that thought, and must close it
        reply = f"{reasoning_in(reply)}\n{closing_of(opened)}\n\n{without_reasoning(reply).strip()}"
        opening = opening.rstrip()[: -len(opened)]
    lead, _, rest = formatter.text([asked, Message("assistant", ("§",)), asked])[len(opening) :].partition("§")
    closing = tokenizer.encode(rest, add_special_tokens=False)
    end = closing[0] if closing and closing[0] in tokenizer.added_tokens_decoder else tokenizer.eos_token_id
    text = tokenizer.encode(
        (lead if lead.isspace() else "") + reply, add_special_tokens=False, split_special_tokens=True
    )
    return [*text, end]
