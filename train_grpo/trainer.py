"""GRPO: TRL's `GRPOTrainer`, taught to learn from whole episodes. No other module touches its private methods.

TRL forms the groups and advantages, and owns the loss, the optimiser and the checkpoints. It cannot carry pictures that
arrive during a rollout, so it is given no conversations at all: as an episode's prompt it gets the episode's place in
the batch, and as its completion only the tokens that the policy sampled. When it asks for their log-probabilities, the
place leads back to the recorded conversations, pictures included.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from statistics import fmean
from typing import Any

import torch
from accelerate.utils import gather_object
from datasets import Dataset
from torch.nn.utils.rnn import pad_sequence
from transformers import TrainerCallback, TrainerState, set_seed
from trl.trainer.grpo_trainer import GRPOTrainer

from sate_agents.models.local.prefix_cache import length
from sate_gym.core.errors import DataError, SateGymError
from sate_gym.core.files import replacing
from train_grpo import credit, logs, models, precision
from train_grpo.arguments import grpo_arguments
from train_grpo.callbacks import MarkComplete, Progress, StopOnBadGradient, agreed
from train_grpo.config import Recipe
from train_grpo.data import Data
from train_grpo.folder import COMPLETE, Folder, last_checkpoint
from train_grpo.forward.log_probs import Trace
from train_grpo.forward.passes import DoesNotFit, Passes, Scores, average_gradients, does_not_fit, unless_out_of_memory
from train_grpo.logs import say
from train_grpo.machine import check_room
from train_grpo.sampling.actor import Actor
from train_grpo.sampling.vllm_client import ServerLost
from train_grpo.training_sets import RewardedEpisode, TrainingSet, mean_figures


def run_grpo(recipe: Recipe, start: str, data: Data, folder: Folder) -> logs.Log:
    """Train the model `start`, or go on from the folder's last checkpoint. Returns all that was logged."""
    checkpoint, validated = agreed(last_checkpoint(folder.path)), False
    if checkpoint:
        try:
            reached = TrainerState.load_from_json(str(checkpoint / "trainer_state.json"))
        except (OSError, ValueError, TypeError) as error:
            raise DataError(
                f"{checkpoint}: cannot be read ({error}). Delete it to resume from the one before."
            ) from error
        step, log = reached.global_step, reached.log_history
        due = step >= recipe.steps or step % recipe.val_every == 0  # a lost server may have cut it short
        validated = not due or any(entry["step"] == step for entry in logs.validations(log))
        if logs.validations(log) and not logs.best_validation(log)["step"] and agreed(folder.best_passed_start_over()):
            with closing(EpisodeTrainer(recipe, start, data, folder, resuming=True).actor) as actor:
                actor.save(folder.best)
        if validated and (step >= recipe.steps or _out_of_patience(recipe, log)):
            say(f"Training had finished, at step {step}.")
            return list(log)
        say(f"Resuming from step {step}.")
    trainer = EpisodeTrainer(recipe, start, data, folder, resuming=validated)
    with closing(trainer.actor):
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    if checkpoint and trainer.state.global_step == step and trainer.is_world_process_zero():
        with replacing(checkpoint / "trainer_state.json") as scratch:  # only its last validation was missing
            trainer.state.save_to_json(str(scratch))
    trainer.accelerator.wait_for_everyone()
    if trainer.state.global_step < recipe.steps:
        say(f"Stopped early, after {recipe.patience} validations without gain.")
    return list(trainer.state.log_history)


def _out_of_patience(recipe: Recipe, log: logs.Log) -> bool:
    return recipe.patience is not None and logs.without_gain(log) >= recipe.patience


class EpisodeTrainer(GRPOTrainer):
    """Loads the model `start`, and gives every set of questions a policy that plays with it.

    Attributes:
        played: This process's episodes of the current step.
    """

    model: Any
    num_generations: int

    def __init__(self, recipe: Recipe, start: str, data: Data, folder: Folder, resuming: bool = False) -> None:
        self.recipe, self.data, self.folder = recipe, data, folder
        self.played: list[RewardedEpisode] = []
        self._played_at = -1
        self._gaps: list[float] = []
        args = grpo_arguments(recipe, folder.path, resuming)
        set_seed(recipe.seed)  # a new adapter's weights
        self.actor = Actor(recipe, start, args.device, folder.path)
        self.sampler = self.actor.sampler
        check_room(self.actor.model, folder.path)
        for questions in data.sets:
            questions.play_with(self.sampler)

        args.max_completion_length, args.reward_weights = self.sampler.max_tokens, list(data.training.weights.values())
        rounds = args.max_steps * max(1, -(-args.gradient_accumulation_steps // (args.steps_per_generation or 1)))
        count = rounds * (args.generation_batch_size or 0) // (args.num_generations or 1)
        draws = Dataset.from_dict({"prompt": [str(draw) for draw in range(count)]})
        describe = partial(models.describe, self.sampler.formatter, recipe)
        with precision.adapter_kept(self.actor.model), precision.lean_reference(args):
            super().__init__(
                self.actor.model,
                [self._reward_function(term) for term in data.training.weights],
                args,
                draws,
                draws,
                processing_class=self.sampler.formatter.processor,
                callbacks=[MarkComplete(describe), StopOnBadGradient(), _BeforeStep(self._check_gap)],
            )
        if self.ref_model is not None and not self.is_fsdp_enabled:
            precision.round_like_policy(self.ref_model)
        self._passes = Passes(self._score, self.is_fsdp_enabled, say)
        Progress("GRPO step", self)
        self.actor.join(self.accelerator, getattr(self, "vllm_generation", None))
        self.use_vllm = self.actor.with_vllm  # from here on, it only turns the importance correction on

    def play(
        self, questions: TrainingSet, episodes: Callable[[], list[RewardedEpisode]], temperature: float
    ) -> list[RewardedEpisode]:
        """Sample with the present weights. Every process calls this together.

        If memory runs out, the same episodes are played again with fewer in flight.
        """
        with self._saving_on_failure(), self.actor.sampling(self.state.global_step, temperature):
            while (played := unless_out_of_memory(episodes)) is None:
                if questions.in_flight == 1:
                    raise does_not_fit("playing one episode alone", "merge_adapter=false")
                questions.in_flight //= 2
                say(f"Out of memory. Going on with {questions.in_flight} episodes in flight.")
        return played

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Any:
        """TRL's pass ends at the log-probabilities. `Passes` takes its gradient on to the weights."""
        loss = super().training_step(model, inputs, num_items_in_batch)  # type: ignore[no-untyped-call]
        started, last = time.perf_counter(), self.accelerator.sync_gradients
        with self._saving_on_failure():
            self._passes.backward(self.accelerator.unwrap_model(model), last)
        if last and self.accelerator.num_processes > 1 and not self.is_fsdp_enabled:
            average_gradients(model)
        if last:
            self._metrics["train"]["step_time"][-1] += time.perf_counter() - started
        else:
            self._current_train_step_time += time.perf_counter() - started
        return loss

    @contextmanager
    def _saving_on_failure(self) -> Iterator[None]:
        """If any process loses its vLLM server or cannot fit an episode, all save the last finished step and stop."""
        own: list[SateGymError] = []
        try:
            yield
        except (ServerLost, DoesNotFit) as error:
            own = [type(error)(str(error))]  # without its traceback, which holds memory
        except torch.OutOfMemoryError:
            if self.is_fsdp_enabled:  # the others are waiting for this one's shards, and cannot be told
                raise
            own = [does_not_fit("preparing to sample", "merge_adapter=false")]
        if failures := gather_object(own):
            self.model.zero_grad()
            self._save_now()
            cure = f"No step is lost: run the same command again to resume from step {self.state.global_step}."
            raise type(failures[0])(f"{failures[0]} {cure}")

    def _save_now(self) -> None:
        """Write a checkpoint between the usual ones, unless this step has one."""
        step = self.state.global_step
        saved = (self.folder.path / f"checkpoint-{step}" / COMPLETE).exists()
        if step and not any(gather_object([saved])):
            self._save_checkpoint(self.model_wrapped, None)  # type: ignore[no-untyped-call]
            self.control = self.callback_handler.on_save(self.args, self.state, self.control)

    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        """Validate, draw the curves, keep the model if it is the best so far, and stop if patience has run out."""
        self.model.eval()
        figures = self._validate(self.data.validation, "eval_")
        if self.data.val_rows:
            figures |= self._validate(self.data.val_rows, "eval_rows_")
        log: logs.Log = [*self.state.log_history, {**figures, "step": self.state.global_step}]
        if self.is_world_process_zero():
            logs.write_curves(log, self.folder.path)
        if logs.best_validation(log) is log[-1]:
            self.actor.save(self.folder.best)
        self.control.should_training_stop |= _out_of_patience(self.recipe, log)
        self.log(dict(figures))
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, figures)
        return figures

    def _validate(self, questions: TrainingSet, prefix: str) -> dict[str, float]:
        """The questions are shared out among the processes."""
        recipe, accelerator = self.recipe, self.accelerator
        own = questions.for_validation(recipe.val_questions)[accelerator.process_index :: accelerator.num_processes]
        here = self.play(questions, partial(questions.play, own, [recipe.seed] * len(own)), recipe.val_temperature)
        played: list[RewardedEpisode] = gather_object([one._replace(calls=[], record=None) for one in here])
        figures = mean_figures(played)
        for name in questions.user_rewards.weights:
            figures[f"rewards/{name}/mean"] = fmean(one.rewards[name] for one in played)
        return {prefix + name: value for name, value in figures.items()}

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """`reward` is always the benchmark's own. What TRL calls so is `shaped_reward`, where the two differ."""
        metrics = self._metrics["train"]
        if self.model.training and "own_reward" in metrics:
            metrics["shaped_reward"], metrics["shaped_reward_std"] = metrics["reward"], metrics.pop("reward_std")
            metrics["reward"] = metrics.pop("own_reward")
        super().log(logs, start_time)

    def _generate_and_score_completions(self, inputs: Any) -> dict[str, Any]:
        """Under `credit=turn`, TRL's advantage for each episode becomes one for each token."""
        batch: dict[str, Any] = super()._generate_and_score_completions(inputs)
        if self.recipe.credit == "turn" and self.recipe.method == "multi-turn":
            own = list(zip(batch["advantages"].tolist(), map(credit.states_of, self.played), strict=True))
            advantages, states = zip(*gather_object(own), strict=True)
            groups = [slice(at, at + self.num_generations) for at in range(0, len(states), self.num_generations)]
            replies = [episode for group in groups for episode in credit.by_turn(advantages[group], states[group])]
            by_token = torch.zeros(batch["completion_ids"].shape)
            for row, episode, values in zip(by_token, self.played, replies[self._first(len(own)) :], strict=False):
                spread = [value for call, value in zip(episode.calls, values, strict=True) for _ in call.tokens]
                row[: len(spread)] = torch.tensor(spread)
            batch["advantages"] = by_token.to(batch["advantages"])
        return batch

    def _compute_loss(self, model: Any, inputs: dict[str, Any]) -> Any:
        """TRL cuts a pass's tokens down to its longest episode, but not their advantages."""
        if inputs["advantages"].dim() == 2:
            inputs = inputs | {"advantages": inputs["advantages"][:, : inputs["completion_ids"].shape[1]]}
        return super()._compute_loss(model, inputs)  # type: ignore[no-untyped-call]

    def _first(self, share: int) -> int:
        """The place of this process's first episode among those of all."""
        return int(self.accelerator.process_index * share)

    def _generate(self, prompts: list[Any]) -> tuple[Any, ...]:
        draws, size, started = [int(prompt) for prompt in prompts], self.num_generations, time.monotonic()
        training, first = self.data.training, self._first(len(draws))
        members = [(first + place) % size for place in range(len(draws))]
        self.played = self.play(training, partial(training.play_drawn, draws, members), self.temperature)
        self._played_at, seconds = self.state.global_step, time.monotonic() - started
        own = [(draw, self._counted(one), one._replace(calls=[])) for draw, one in zip(draws, self.played, strict=True)]
        every_draw, counts, episodes = zip(*gather_object(own), strict=True)
        self._log_step(episodes, counts, seconds)
        self._keep_rollouts(every_draw, episodes)
        tokens = [[token for call in one.calls for token in call.tokens] for one in self.played]
        log_probs = [[value for call in one.calls for value in call.log_probs] for one in self.played]
        return [[place] for place in range(len(draws))], tokens, None, [""] * len(draws), log_probs, None, {}, None, []

    def _keep_rollouts(self, draws: Sequence[int], episodes: Sequence[RewardedEpisode]) -> None:
        """Those of the first step, the last, and every so many between."""
        recipe, training, size, step = self.recipe, self.data.training, self.num_generations, self.state.global_step + 1
        every = recipe.val_every if recipe.rollouts_every is None else recipe.rollouts_every
        if self.is_world_process_zero() and every and (step in (1, recipe.steps) or step % every == 0):
            groups = [(training.drawn(draws[at]), episodes[at : at + size]) for at in range(0, len(episodes), size)]
            logs.write_rollouts(training, groups, step, self.folder.rollouts)

    def _counted(self, episode: RewardedEpisode) -> tuple[int, int, int, int]:
        """The tokens that the model wrote, those of the whole conversation, its replies, and those cut off."""
        calls = episode.calls
        whole = length(calls[-1].prompt) + len(calls[-1].tokens) if calls else 0
        return sum(len(call.tokens) for call in calls), whole, len(calls), sum(map(self.sampler.was_cut_off, calls))

    def _log_step(self, episodes: Sequence[RewardedEpisode], counts: Sequence[Sequence[int]], seconds: float) -> None:
        """TRL's own counts of tokens would be those of the stand-ins that it is given."""
        figures = mean_figures(episodes)
        reward = figures.pop("reward")  # TRL logs the one that is trained on
        if figures.pop("shaped_reward", None) is not None:
            figures["own_reward"] = reward
        written, whole, replies, cut_off = zip(*counts, strict=True)
        figures |= {
            "completions/mean_length": fmean(written),
            "completions/min_length": min(written),
            "completions/max_length": max(written),
            "completions/clipped_ratio": sum(cut_off) / max(1, sum(replies)),
            "episode_tokens": fmean(whole),
            "rollout_time": seconds,
        }
        for name, value in figures.items():
            self._metrics["train"][name].append(value)

    def _reward_function(self, term: str) -> Callable[..., list[float | None]]:
        def reward(**_: Any) -> list[float | None]:
            return [one.rewards[term] for one in self.played]

        reward.__name__ = term
        return reward

    def _check_gap(self) -> None:
        """A server that ignores the adapter, or serves another model, gives replies that the model never would."""
        gaps, self._gaps = self._gaps, []
        if self.actor.with_vllm and (gaps := gather_object(gaps)) and fmean(gaps) > self.recipe.vllm_max_gap:
            raise SateGymError(
                f"Training has stopped before step {self.state.global_step + 1}, because vLLM and the trainer differ "
                f"by {fmean(gaps):.2f} in the log-probability of a token, on average. vLLM must serve the very base "
                "model that is being trained, unquantised. To go on all the same, raise vllm_max_gap."
            )

    def _score(self, model: Any, traces: Sequence[Trace]) -> Scores:
        with self.accelerator.autocast():
            return self.sampler.scorer.score(model, traces, self.temperature)

    def _get_per_token_logps_and_entropies(
        self,
        model: Any,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        logits_to_keep: int,
        batch_size: int | None = None,
        **_: Any,
    ) -> tuple[torch.Tensor, torch.Tensor, None]:
        log_probs: list[torch.Tensor] = []
        entropies: list[torch.Tensor] = []
        for places in input_ids[:, -logits_to_keep - 1].split(batch_size or len(input_ids)):
            traces = [self.played[place].calls for place in places.tolist()]
            sizes = [sum(len(call.tokens) for call in trace) for trace in traces]
            with self._saving_on_failure():
                own, entropy = self._passes.forward(self.accelerator.unwrap_model(model), traces)
            if own.requires_grad and self._played_at == self.state.global_step:  # the weights that sampled them
                sampled = own.new_tensor([value for trace in traces for call in trace for value in call.log_probs])
                self._gaps.append((own.detach() - sampled).abs().nanmean().item())
                self._metrics["train"]["rollout_gap"].append(self._gaps[-1])
            log_probs += [row[:logits_to_keep] for row in own.split(sizes)]  # TRL trims rows that it has masked
            entropies += [row[:logits_to_keep] for row in entropy.split(sizes)]
        full_width = [log_probs[0].new_zeros(logits_to_keep)]
        padded = [pad_sequence(rows + full_width, batch_first=True)[:-1] for rows in (log_probs, entropies)]
        return padded[0], padded[1], None


class _BeforeStep(TrainerCallback):
    def __init__(self, before_step: Callable[[], None]) -> None:
        self._before_step = before_step

    def on_pre_optimizer_step(self, *_: Any, **__: Any) -> None:
        self._before_step()
