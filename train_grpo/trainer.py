"""TRL's `GRPOTrainer`, taught to learn from whole episodes. Nothing else in the package touches its private methods.

TRL forms the groups and advantages, and owns the loss, the optimiser and the checkpoints. It cannot carry pictures that
arrive during a rollout, so it is given no conversations at all: as an episode's prompt it gets the episode's place in
the batch, and as its completion only the tokens that the policy sampled. When it asks for their log-probabilities, the
place leads back to the recorded conversations, pictures included.
"""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from accelerate.utils import gather_object
from datasets import Dataset
from torch.nn.utils.rnn import pad_sequence
from transformers import TrainerCallback
from trl.trainer.grpo_config import GRPOConfig
from trl.trainer.grpo_trainer import GRPOTrainer

from sate_gym.core.errors import SateGymError
from train_grpo.folder import COMPLETE
from train_grpo.forward.log_probs import length
from train_grpo.sampling.player import Player
from train_grpo.sampling.vllm_client import ServerLost
from train_grpo.training_sets import RewardedEpisode, TrainingSet, mean_figures

Groups = Sequence[tuple[int, Sequence[RewardedEpisode]]]


class EpisodeTrainer(GRPOTrainer):
    """Plays `training` with `player`.

    Args:
        validate: Called wherever TRL would evaluate. It returns the figures to log.
        sampled: Called on the main process with each step's groups: a question's index and its episodes.
    """

    model: Any
    num_generations: int

    def __init__(
        self,
        args: GRPOConfig,
        training: TrainingSet,
        player: Player,
        validate: Callable[["EpisodeTrainer"], dict[str, float]],
        sampled: Callable[[Groups, int], None],
        callbacks: Sequence[TrainerCallback] = (),
    ) -> None:
        self.training, self.player, self.sampler = training, player, player.sampler
        self._validate, self._sampled = validate, sampled
        self.played: list[RewardedEpisode] = []
        """This process's episodes of the current step."""
        self._played_at = -1
        self._gaps: list[float] = []
        args.reward_weights = list(training.weights.values())
        rounds = args.max_steps * max(1, -(-args.gradient_accumulation_steps // (args.steps_per_generation or 1)))
        questions = rounds * (args.generation_batch_size or 0) // (args.num_generations or 1)
        draws = Dataset.from_dict({"prompt": [str(draw) for draw in range(questions)]})
        super().__init__(
            player.model,
            [self._reward_function(term) for term in training.weights],
            args,
            draws,
            draws,
            processing_class=self.sampler.formatter.processor,
            callbacks=[*callbacks, _Callback(self._check_gap)],
        )
        player.join(self.accelerator, getattr(self, "vllm_generation", None))
        self.use_vllm = player.with_vllm  # from here on, it only turns the importance correction on

    def play(self, episodes: Callable[[], list[RewardedEpisode]], temperature: float) -> list[RewardedEpisode]:
        """Sample with the present weights. Every process calls this together.

        If any loses its vLLM server, all save a checkpoint and stop, so that no step that was taken is lost.
        """
        played, lost, step = [], [], self.state.global_step
        try:
            with self.player.sampling(step, temperature):
                played = episodes()
        except ServerLost as error:
            lost = [str(error)]
        if self.player.with_vllm and (lost := gather_object(lost)):
            self._save_now()
            raise ServerLost(f"{lost[0]} No step is lost: run the same command again to resume from step {step}.")
        return played

    def _save_now(self) -> None:
        """Write a checkpoint between the usual ones, unless this step has one."""
        step = self.state.global_step
        saved = Path(str(self.args.output_dir), f"checkpoint-{step}", COMPLETE).exists()
        if step and not any(gather_object([saved])):
            self._save_checkpoint(self.model_wrapped, None)  # type: ignore[no-untyped-call]
            self.control = self.callback_handler.on_save(self.args, self.state, self.control)

    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        self.model.eval()
        figures = self._validate(self)
        self.log(dict(figures))
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, figures)
        return figures

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """`reward` is always the benchmark's own. What TRL calls so is `shaped_reward`, where the two differ."""
        metrics = self._metrics["train"]
        if self.model.training and "own_reward" in metrics:
            metrics["shaped_reward"], metrics["shaped_reward_std"] = metrics["reward"], metrics.pop("reward_std")
            metrics["reward"] = metrics.pop("own_reward")
        super().log(logs, start_time)

    def _generate(self, prompts: list[Any]) -> tuple[Any, ...]:
        draws, size, started = [int(prompt) for prompt in prompts], self.num_generations, time.monotonic()
        first = self.accelerator.process_index * len(draws)
        members = [(first + place) % size for place in range(len(draws))]
        self.played = self.play(lambda: self.training.play_drawn(draws, members), self.temperature)
        self._played_at, seconds = self.state.global_step, time.monotonic() - started
        own = [(draw, self._counted(one), one._replace(calls=[])) for draw, one in zip(draws, self.played, strict=True)]
        every_draw, counts, episodes = zip(*gather_object(own), strict=True)
        self._log_step(episodes, counts, seconds)
        if self.is_world_process_zero():
            groups = [
                (self.training.drawn(every_draw[at]), episodes[at : at + size]) for at in range(0, len(episodes), size)
            ]
            self._sampled(groups, self.state.global_step + 1)
        tokens = [[token for call in one.calls for token in call.tokens] for one in self.played]
        log_probs = [[value for call in one.calls for value in call.log_probs] for one in self.played]
        return [[place] for place in range(len(draws))], tokens, None, [""] * len(draws), log_probs, None, {}, None, []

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
        if self.player.with_vllm and (gaps := gather_object(gaps)) and fmean(gaps) > self.training.recipe.vllm_max_gap:
            raise SateGymError(
                f"Training has stopped before step {self.state.global_step + 1}, because vLLM and the trainer differ "
                f"by {fmean(gaps):.2f} in the log-probability of a token, on average. vLLM must serve the very base "
                "model that is being trained, unquantised. To go on all the same, raise vllm_max_gap."
            )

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
            with self.accelerator.autocast():
                own, entropy = self.sampler.scorer.score(model, traces, self.temperature)
            if own.requires_grad and self._played_at == self.state.global_step:  # the weights that sampled them
                sampled = own.new_tensor([value for trace in traces for call in trace for value in call.log_probs])
                self._gaps.append((own.detach() - sampled).abs().nanmean().item())
                self._metrics["train"]["rollout_gap"].append(self._gaps[-1])
            log_probs += [row[:logits_to_keep] for row in own.split(sizes)]  # TRL trims rows that it has masked
            entropies += [row[:logits_to_keep] for row in entropy.split(sizes)]
        full_width = [log_probs[0].new_zeros(logits_to_keep)]
        padded = [pad_sequence(rows + full_width, batch_first=True)[:-1] for rows in (log_probs, entropies)]
        return padded[0], padded[1], None


class _Callback(TrainerCallback):
    def __init__(self, before_step: Callable[[], None]) -> None:
        self._before_step = before_step

    def on_pre_optimizer_step(self, *_: Any, **__: Any) -> None:
        self._before_step()
