"""Supervised warm starts, which go through the same conversations and the same pass as GRPO."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import torch
from transformers import Trainer, TrainingArguments, set_seed

from sate_agents.chat import Message
from sate_agents.models.local.formatting import Formatter
from sate_gym.core.errors import SettingError
from sate_gym.core.registry import Registry
from train_grpo import models
from train_grpo.demonstrations import open_demonstrations
from train_grpo.folder import under_way
from train_grpo.forward.log_probs import Call, Scorer
from train_grpo.forward.plain_path import scorer_for
from train_grpo.guards import StopOnBadGradient
from train_grpo.progress import Progress
from train_grpo.recipe import Recipe
from train_grpo.rules import training_rules
from train_grpo.settings import TINY
from train_grpo.training_sets import TrainingSet
from train_grpo.walks import Walks
from train_grpo.warm_checkpoints import WarmCheckpoints


class Lesson(Protocol):
    """A warm start whose data has been checked."""

    fingerprint: str | None
    """Of any data that it reads besides the training's own."""

    def teach(self, arguments: TrainingArguments, folder: Path) -> None:
        """Save the taught model as `folder`. Every process of the training calls this."""


WARM_STARTS: Registry[Callable[[Recipe, TrainingSet], Lesson]] = Registry("warm start", "sate_gym.warm_starts")
"""What `warm_start` may name. Each is called with the recipe and its training questions."""


def plan_warm_start(recipe: Recipe, training: TrainingSet) -> Lesson | None:
    """The recipe's warm start, if it has one. No model is loaded yet."""
    if recipe.demonstrations:
        return Imitation(recipe)
    name = TINY if recipe.model == TINY else recipe.warm_start
    return WARM_STARTS[name](recipe, training) if name else None


class Supervised(ABC):
    """A lesson in which `recipe.model` goes through numbered examples under a loss."""

    fingerprint: str | None = None

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    @abstractmethod
    def count(self, arguments: TrainingArguments) -> int:
        """How many examples there are."""

    @abstractmethod
    def loss(self, model: Any, scorer: Scorer, numbers: Sequence[int], progress: float) -> torch.Tensor:
        """Of some examples. `progress` is the share of the steps that have been taken."""

    def teach(self, arguments: TrainingArguments, folder: Path) -> None:
        set_seed(self.recipe.seed)
        model, formatter = models.load(self.recipe.model, self.recipe, str(arguments.device))
        scorer, loss = scorer_for(models.bare(model), formatter), self.loss

        class Teacher(Trainer):
            loss_is_scaled_for_ga = False

            def compute_loss(self, model: Any, inputs: Any, *_: Any, **__: Any) -> torch.Tensor:
                return loss(model, scorer, inputs["numbers"], self.state.global_step / self.state.max_steps)

        numbers: Any = range(self.count(arguments))
        kept = WarmCheckpoints(arguments, folder)
        trainer = Teacher(
            model, kept.arguments, lambda batch: {"numbers": batch}, numbers, callbacks=[kept, StopOnBadGradient()]
        )
        Progress("Warm start, step", trainer)
        trainer.train(resume_from_checkpoint=kept.to_resume())
        if trainer.is_world_process_zero():
            models.save(model, formatter, self.recipe, folder)
            shutil.rmtree(under_way(folder), ignore_errors=True)


class Imitation(Supervised):
    """Teaches the replies of `recipe.demonstrations`."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self._shown = training_rules(recipe.env).demonstrations(recipe) or open_demonstrations(recipe)
        self.fingerprint, self.cautions = self._shown.fingerprint, getattr(self._shown, "cautions", ())

    def count(self, arguments: TrainingArguments) -> int:
        return len(self._shown.episodes)

    def loss(self, model: Any, scorer: Scorer, numbers: Sequence[int], progress: float) -> torch.Tensor:
        traces = [
            [
                scorer.choice(request, scorer.place(reply))
                if self.recipe.decoding == "choose"
                else Call(scorer.prompt(request), reply_tokens(scorer.formatter, reply))
                for request, reply in self._shown.turns(number)
            ]
            for number in numbers
        ]
        return -scorer.score(model, traces, 1.0)[0].mean()


class Answering(Supervised):
    """Teaches what to answer on random walks through the training questions, and leaves when to move to the reward."""

    def __init__(self, recipe: Recipe, training: TrainingSet) -> None:
        super().__init__(recipe)
        if recipe.decoding != "choose":
            raise SettingError("warm_start=answering teaches each letter's probability. Set decoding=choose.")
        self._walks = Walks(recipe, training)

    def count(self, arguments: TrainingArguments) -> int:
        passes = arguments.max_steps * arguments.gradient_accumulation_steps * arguments.world_size
        return int(passes * arguments.per_device_train_batch_size)

    def loss(self, model: Any, scorer: Scorer, numbers: Sequence[int], progress: float) -> torch.Tensor:
        """The divergence from the targets, in which the answer counts fully however seldom it is to be given."""
        walks = [list(self._walks.targets(number, progress)) for number in numbers]
        traces = [[scorer.choice(turn.request) for turn in walk] for walk in walks]
        log_probs = scorer.choices(model, traces, 1.0)
        moves, answers = log_probs[:, :2], log_probs[:, 2:]
        answering = answers.logsumexp(1, keepdim=True)
        wanted = log_probs.new_tensor([[*turn.actions, *turn.answers] for walk in walks for turn in walk])
        return torch.nn.functional.kl_div(
            torch.cat([moves, answering, answers - answering], 1), wanted, reduction="batchmean"
        )


WARM_STARTS.register("answering", Answering)
WARM_STARTS.register(TINY, "train_grpo.demo:Perception")


def reply_tokens(formatter: Formatter, reply: str) -> list[int]:
    """A reply as the chat template writes one: with any space before it, and the token that ends a turn."""
    asked, tokenizer = Message("user", ("?",)), formatter.tokenizer
    opening = formatter.text([asked])
    lead, _, rest = formatter.text([asked, Message("assistant", ("§",)), asked])[len(opening) :].partition("§")
    closing = tokenizer.encode(rest, add_special_tokens=False)
    end = closing[0] if closing and closing[0] in tokenizer.added_tokens_decoder else tokenizer.eos_token_id
    text = tokenizer.encode(
        (lead if lead.isspace() else "") + reply, add_special_tokens=False, split_special_tokens=True
    )
    return [*text, end]
