"""Two GRPO steps with our trainer, and with TRL's own. Only the second is timed, as the first also warms up."""

import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from transformers import PrinterCallback, Trainer, TrainerCallback
from trl.trainer.grpo_config import GRPOConfig
from trl.trainer.grpo_trainer import GRPOTrainer

from sate_agents.chat import Message
from sate_agents.models.local.prefix_cache import View, length
from sate_agents.sate.prompts import prompt_for
from train_grpo import models
from train_grpo.check.wandering import Wandering
from train_grpo.config import Recipe
from train_grpo.data import open_data
from train_grpo.folder import Folder
from train_grpo.forward.log_probs import scorer_for
from train_grpo.machine import cudnn_attention
from train_grpo.plan.estimate import EpisodeSize, ModelSize, estimate
from train_grpo.plan.planning import fit_to_own_gpus
from train_grpo.trainer import EpisodeTrainer
from train_grpo.training_sets import RewardedEpisode, labelled_rollout

STEPS = 2


class Steps(NamedTuple):
    """The times, the sizes and the arithmetic are those of the last step. The rest is the most of any."""

    episodes: int
    seconds: float
    sampling_seconds: float
    views: float
    written: float
    gap: float
    gradient: float
    flops: dict[str, int]
    longest: dict[str, int]
    peaks: dict[str, int]
    """The bytes that tensors took on the GPU, by phase."""
    estimated: dict[str, int]
    """The same, as estimated for a step in which every episode is the longest."""
    reserved: int
    """The bytes that PyTorch had taken from the GPU for them."""


class _Clock(TrainerCallback):
    """Times the latest step, until the GPU has finished it."""

    def __init__(self, trainer: Trainer) -> None:
        self.seconds = self._began = 0.0
        trainer.add_callback(self)

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self._began = time.monotonic()

    def on_step_end(self, args: Any, *_: Any, **__: Any) -> None:
        torch.zeros((), device=args.device).item()
        self.seconds = time.monotonic() - self._began


class _Watched(EpisodeTrainer):
    """Notes each episode's size, and the peak memory of each phase. It neither validates nor saves."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.args.save_strategy = "no"
        self.sizes: list[EpisodeSize] = []
        self.peaks, self.reserved = {"sampling": 0, "learning": 0}, 0

    def play(self, *arguments: Any) -> list[RewardedEpisode]:
        self.end_phase("learning")
        played = super().play(*arguments)
        self.end_phase("sampling")
        self.sizes += map(_size, played)
        return played

    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        self.control.should_evaluate = False
        return {}

    def end_phase(self, phase: str) -> None:
        if self.recipe.device == "gpu":
            self.peaks[phase] = max(self.peaks[phase], torch.cuda.max_memory_allocated())
            self.reserved = max(self.reserved, torch.cuda.max_memory_reserved())
            torch.cuda.reset_peak_memory_stats()


def our_steps(recipe: Recipe, out: Path) -> Steps:
    recipe = recipe.replace(steps=STEPS, warmup_steps=0, log_every=1, rollouts_every=0)
    data = open_data(recipe)
    if recipe.device == "gpu":
        recipe = fit_to_own_gpus(recipe, data, 1)
    trainer = _Watched(recipe, recipe.model, data, Folder(out))
    data.training.policy, clock = Wandering(data.training.policy), _Clock(trainer)
    with closing(trainer.actor), cudnn_attention(recipe.cudnn_attention):
        trainer.train()
    trainer.end_phase("learning")
    log = [entry for entry in trainer.state.log_history if "rollout_gap" in entry]
    last, longest = trainer.sizes[-len(trainer.played) :], max(trainer.sizes)
    model = ModelSize(recipe, models.bare(trainer.actor.model).config)
    flops, most = [estimate(recipe, model, size).flops for size in last], estimate(recipe, model, longest)
    return Steps(
        episodes=len(last),
        seconds=clock.seconds,
        sampling_seconds=log[-1]["rollout_time"],
        views=log[-1]["steps"],
        written=log[-1]["completions/mean_length"],
        gap=max(entry["rollout_gap"] for entry in log),
        gradient=max(entry["grad_norm"] for entry in log),
        flops={part: round(fmean(one[part] for one in flops)) for part in flops[0]},
        longest=longest._asdict(),
        peaks=trainer.peaks,
        estimated={phase: most.during(phase) for phase in trainer.peaks},
        reserved=trainer.reserved,
    )


def _size(episode: RewardedEpisode) -> EpisodeSize:
    calls = episode.calls
    views = [unit for unit in calls[-1].prompt if isinstance(unit, View)]
    tokens, written = length(calls[-1].prompt) + len(calls[-1].tokens), sum(len(call.tokens) for call in calls)
    return EpisodeSize(tokens, written, len(calls), length(views), len(views))


def trl_step_seconds(recipe: Recipe, out: Path) -> float:
    """TRL's `GRPOTrainer` as it comes, on the same model, adapter, prompts, pictures and batch."""
    training, prompt = open_data(recipe).training, prompt_for(recipe.config)
    rows = []
    for draw in range(STEPS * recipe.batch_size * recipe.accumulation // recipe.group_size):
        with labelled_rollout(training.episodes, training.drawn(draw)) as rollout:
            rows.append(_row(prompt.conversation(rollout.episode)))
    model, formatter = models.load(recipe.model, recipe, "cuda" if recipe.device == "gpu" else "cpu")
    arguments = GRPOConfig(
        output_dir=str(out),
        use_cpu=recipe.device == "cpu",
        bf16=recipe.in_bf16,
        activation_checkpointing=recipe.activation_checkpointing,
        max_steps=STEPS,
        per_device_train_batch_size=recipe.batch_size,
        gradient_accumulation_steps=recipe.accumulation,
        num_generations=recipe.group_size,
        max_completion_length=recipe.max_tokens,
        generation_kwargs={"suppress_tokens": scorer_for(models.bare(model), formatter).banned},
        beta=recipe.kl_beta,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = GRPOTrainer(model, _arbitrary, arguments, Dataset.from_list(rows), processing_class=formatter.processor)
    trainer.remove_callback(PrinterCallback)
    clock = _Clock(trainer)
    with cudnn_attention(recipe.cudnn_attention):
        trainer.train()
    return clock.seconds


def _row(messages: Sequence[Message]) -> dict[str, Any]:
    (picture,) = (picture for message in messages for picture in message.pictures)
    return {"prompt": [{"role": one.role, "content": one.text} for one in messages], "image": picture.image()}


def _arbitrary(completions: list[Any], **_: Any) -> list[float | None]:
    return [float(number % 2) for number in range(len(completions))]
