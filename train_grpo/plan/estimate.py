"""The GPU memory and the arithmetic of one GRPO step, from a model's configuration and the size of an episode.

Memory is what PyTorch's tensors take, as `torch.cuda.max_memory_allocated` counts it. Every episode of the step is
taken to be of the given size, and to share nothing with the others.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import transformers
from peft.tuners import lora
from torch import nn

from sate_agents.models.local import prefix_cache
from sate_gym.core.errors import SateGymError
from train_grpo import models
from train_grpo.batches import round_episodes, step_episodes
from train_grpo.config import Recipe
from train_grpo.forward.log_probs import only_language_learns

_SOFTMAX_ROWS = 512
_SPARE_TOKENS = 256
"""The room that a row of the KV cache has to grow into, on average."""
_SCALES = 4 / 64
"""The bytes that a quantised weight has of its block's scale."""


class EpisodeSize(NamedTuple):
    """An episode, in tokens."""

    tokens: int
    """Of the whole conversation, with its pictures and its last reply."""
    written: int
    """Of all the replies. A chosen letter is one."""
    replies: int
    picture_tokens: int
    pictures: int
    opening: int = 0
    """Of the first prompt."""
    reread: int = 0
    """What the training pass reads besides, where a prompt does not carry on from the turn before."""


class Lengths(NamedTuple):
    """The longest episode of each stage that the training has."""

    training: EpisodeSize | None = None
    validation: EpisodeSize | None = None
    warm_start: EpisodeSize | None = None


@dataclass(frozen=True)
class Estimate:
    """Bytes on each GPU, and the floating-point operations of a step on all of them together, each by its cause."""

    held: dict[str, int]
    """Throughout the training."""
    phases: dict[str, dict[str, int]]
    """What each phase of a step adds to that."""
    flops: dict[str, int]

    @property
    def peak_phase(self) -> str:
        return max(self.phases, key=self.during)

    @property
    def peak(self) -> int:
        return self.during(self.peak_phase)

    def during(self, phase: str) -> int:
        return sum(self.held.values()) + sum(self.phases[phase].values())


class Tower(NamedTuple):
    """The language model or the vision encoder."""

    layers: int
    width: int
    inner: int
    """The width of a layer's MLP."""
    queries: int
    keys: int
    matrices: int
    """The weights of its linear layers."""
    adapted: int
    """Those of them that lie under an adapter."""
    active: int
    """The weights that a token is multiplied by, with those of the experts that it is sent to."""


class NoEstimate(SateGymError):
    """The architecture is too unusual."""


class ModelSize:
    """What the estimate needs to know of a model under a recipe. The model is built without memory for its weights."""

    def __init__(self, recipe: Recipe, config: Any) -> None:
        try:
            self._measure(recipe, config)
        except SateGymError:
            raise
        except Exception as error:  # a repository's own code may not build without memory, or name its sizes otherwise
            raise NoEstimate(f"The sizes of a {config.model_type} model cannot be worked out: {error}") from error

    def _measure(self, recipe: Recipe, config: Any) -> None:
        with torch.device("meta"):
            plain = transformers.AutoModelForImageTextToText.from_config(
                config, trust_remote_code=recipe.trust_remote_code
            )
            self.weights = _count(plain)
            model = models.bare(models.with_learning_parts(plain, recipe))
        self.config, text, vision = config, config.get_text_config(), getattr(config, "vision_config", None)
        self.learning = _count(model, learning=True)
        self.stored_bits = _stored_bits(config)
        self.vocabulary = text.vocab_size
        self.tied = model.get_input_embeddings().weight is model.get_output_embeddings().weight
        self.language = _tower(model.get_decoder(), text)
        self.vision = _tower(model.get_encoder(modality="image"), vision or text)
        self.patches = _first(vision, "spatial_merge_size") or _first(config, "scale_factor") or 1
        self.patches **= 2
        """That the vision encoder reads for each token that it hands on."""
        self.feature_levels = 1 + len(getattr(vision, "deepstack_visual_indexes", ()))
        self.vision_learns = not only_language_learns(model)
        self.caches = prefix_cache.supports(config) and not self.vision_learns


def estimate(
    recipe: Recipe,
    model: Any,
    episode: EpisodeSize | Lengths,
    processes: int = 1,
    sharded: bool = False,
    gpu_bytes: float = 0,
    validating: int | None = None,
) -> Estimate:
    """What a step of such episodes takes.

    Args:
        recipe: Its `batch_size`, `warm_batch_size` and `rollout_batch` are taken as they stand.
        model: A transformers configuration, or its `ModelSize`.
        episode: The longest gives the most that a step can take, and the mean one its usual arithmetic. With `Lengths`,
            validation and the warm start are counted too.
        processes: How many GPUs share the step.
        sharded: Whether FSDP spreads the weights over them.
        gpu_bytes: The memory of one, of which vLLM takes its share under `vllm=true`.
        validating: How many episodes a validation has in flight, if not `rollout_batch`.
    """
    size = model if isinstance(model, ModelSize) else ModelSize(recipe, model)
    training, validation, warm = episode if isinstance(episode, Lengths) else (episode, None, None)
    step, phases = _Step(recipe, size, processes, sharded), {}
    if warm:
        phases["the warm start"] = step.learning(warm, recipe.warm_batch_size or recipe.batch_size)
    if training:
        phases["sampling"] = step.sampling(training, round_episodes(recipe), recipe.rollout_batch)
        phases["learning"] = step.learning(training, recipe.batch_size)
    if validation:
        phases["validation"] = step.sampling(validation, recipe.val_questions, validating or recipe.rollout_batch)
    held = step.held(training) | {"vLLM": bool(training) * recipe.vllm * recipe.vllm_memory * gpu_bytes}
    flops = step.flops(training) if training else {}
    return Estimate(_whole(held), {name: _whole(parts) for name, parts in phases.items()}, _whole(flops))


class _Step:
    def __init__(self, recipe: Recipe, size: ModelSize, processes: int, sharded: bool) -> None:
        self.recipe, self.size, self.processes = recipe, size, processes
        self.sharded, self.shards = sharded, processes if sharded else 1
        self.caches = size.caches and not sharded
        self.bits = size.stored_bits or {"8bit": 8, "4bit": 4}.get(recipe.quantization)
        self.number = 2 if recipe.in_bf16 else 4
        """The bytes of what a linear layer gives."""
        self.weight = self.number if recipe.lora_rank else 4
        """The bytes of a frozen weight, and so of what passes from layer to layer."""

    def held(self, episode: EpisodeSize | None) -> dict[str, float]:
        recipe, size = self.recipe, self.size
        reference = 4 * size.learning if recipe.lora_rank else self.number * size.weights
        features = round_episodes(recipe) / self.processes * (episode.picture_tokens if episode else 0)
        features *= size.language.width * size.feature_levels
        return {
            "weights": self._weights() / self.shards,
            "optimiser": 8 * size.learning / self.shards,
            "reference model": bool(recipe.kl_beta and episode) * reference / self.shards,
            "gradients in transit": 4 * size.learning * (self.processes > 1 and not self.sharded),
            "encoded views": self.caches * max(prefix_cache.FEATURE_BYTES, features * self.weight),
        }

    def sampling(self, episode: EpisodeSize, count: int, in_flight: int) -> dict[str, float]:
        recipe, size, tower = self.recipe, self.size, self.size.language
        if recipe.vllm_url:
            return {}
        merging = recipe.merge_adapter and recipe.decoding != "choose" and not self.bits
        adapted = tower.adapted + size.vision.adapted
        folding = 4 * tower.width * tower.inner * bool(merging and adapted)  # its largest matrix, in 32 bits
        copies = {
            "gathered weights": self.sharded * self._weights(),
            "merged adapter": merging * self.weight * adapted + folding,
            "weights in 16 bits": 2 * size.learning * (recipe.in_bf16 and not (merging and recipe.lora_rank)),
        }
        if recipe.vllm:
            return copies
        rows = min(in_flight, math.ceil(count / self.processes))
        prompts = episode.tokens - episode.written / episode.replies
        new = max(episode.opening, (prompts + episode.reread) / episode.replies) if self.caches else prompts
        mlp = 3 * tower.inner * self.number + 4 * tower.width * self.weight
        attention = prompts * (2 * tower.queries * self.number + new * (1 + self.number))
        width = episode.tokens + _SPARE_TOKENS * (self.caches and recipe.decoding != "choose")
        return copies | {
            "KV cache": rows * width * tower.layers * 2 * tower.keys * self.weight,
            "activations": max(
                rows * max(new * mlp, attention, 0 if self.caches else self._encoding(episode)), folding
            ),
            "logits": rows * size.vocabulary * (self.number if recipe.decoding == "choose" else 24),
        }

    def learning(self, episode: EpisodeSize, rows: int) -> dict[str, float]:
        recipe, size, tower, vocabulary = self.recipe, self.size, self.size.language, self.size.vocabulary
        tokens = rows * (episode.tokens + episode.reread)
        kept, working = self._activations(tower, tokens)
        if size.vision_learns:
            patches = rows * episode.picture_tokens * size.patches
            layers, own = self._activations(size.vision, patches)
            connector = 6 * self.number * patches * size.vision.width * size.feature_levels
            kept, working = kept + layers + connector, max(working, own)
        written = rows * episode.written
        softmax = 0 if recipe.decoding == "choose" else 10 * min(written, _SOFTMAX_ROWS) * vocabulary
        logits = 8 * written * vocabulary + softmax
        working = max(working, 0 if self.caches else rows * self._encoding(episode))
        passing = {
            "weights in 16 bits": 2 * size.learning * recipe.in_bf16 / self.shards,
            "activations": kept + working * (working > logits) + tokens * episode.tokens * self.weight,
            "logits": logits * (logits >= working),
        }
        embedding = 4 * vocabulary * tower.width * (not recipe.lora_rank) * (1 + size.tied)
        if embedding > sum(passing.values()):  # it comes last, when those are free again
            passing = {"the embedding's new gradient": embedding}
        return {"gradients": 4 * size.learning / self.shards, **passing}

    def flops(self, episode: EpisodeSize) -> dict[str, float]:
        recipe, size, tower, tokens = self.recipe, self.size, self.size.language, episode.tokens + episode.reread
        layers = 2 * tower.active * tokens
        attention = 2 * tower.layers * tower.queries * tokens * episode.tokens  # a token attends to half of them
        head = 2 * tower.width * size.vocabulary * episode.written
        pictures = 2 * size.vision.matrices * episode.picture_tokens * size.patches
        forward = layers + attention + head + pictures * (not self.caches)
        again = recipe.activation_checkpointing * (layers + attention)
        backward = (layers + head) * (1 if recipe.lora_rank else 2) + 2.5 * attention
        backward += size.vision_learns * pictures * (1 if recipe.lora_rank else 2)
        each = {
            "pictures": self.caches * pictures / recipe.group_size,
            "sampling": forward,
            "reference model": bool(recipe.kl_beta) * forward,
            "learning": forward + again + backward,
        }
        return {name: step_episodes(recipe) * value for name, value in each.items()}

    def _weights(self) -> float:
        size, each = self.size, self.bits / 8 + _SCALES if self.bits else self.weight
        matrices = size.language.matrices + size.vision.matrices
        adapter = 4 * size.learning if self.recipe.lora_rank else 0
        return each * matrices + self.weight * (size.weights - matrices) + adapter

    def _activations(self, tower: Tower, tokens: float) -> tuple[float, float]:
        """What the forward pass keeps for the backward pass, and what the backward pass of one layer adds."""
        norms, inputs = 8 * tower.width, 5 * tower.width + tower.queries + tower.inner
        saved = norms + self.number * (inputs + 4 * tower.queries + 3 * tower.inner)
        saved += inputs * bool(self.recipe.lora_rank and self.recipe.lora_dropout)
        passing = (4 + 2 * self.number) * tower.inner
        if self.recipe.activation_checkpointing:
            return tokens * tower.layers * tower.width * self.weight, tokens * (saved + passing)
        return tokens * tower.layers * saved, tokens * passing

    def _encoding(self, episode: EpisodeSize) -> float:
        """The vision encoder's activations for all of one episode's pictures at once."""
        tower = self.size.vision
        return episode.picture_tokens * self.size.patches * (3 * tower.inner + 8 * tower.width) * self.number


def _tower(module: Any, config: Any) -> Tower:
    width = _first(config, "embed_dim", "hidden_size")
    heads = _first(config, "num_attention_heads", "num_heads") or 1
    head = _first(config, "head_dim") or width // heads
    experts = _first(config, "num_experts_per_tok") * _first(config, "moe_intermediate_size")
    linear = [part for name, part in module.named_modules() if isinstance(part, nn.Linear) and ".lora_" not in name]
    layers, matrices = _first(config, "num_hidden_layers", "depth"), sum(part.weight.numel() for part in linear)
    return Tower(
        layers=layers,
        width=width,
        inner=experts or _first(config, "intermediate_size") or 4 * width,
        queries=heads * head,
        keys=(_first(config, "num_key_value_heads") or heads) * head,
        matrices=matrices,
        adapted=sum(part.weight.numel() for part in module.modules() if isinstance(part, lora.Linear)),
        active=matrices + 3 * layers * width * experts,
    )


def _stored_bits(config: Any) -> int | None:
    """Of each weight of a linear layer, if the checkpoint is quantised."""
    stored = getattr(config, "quantization_config", None)
    settings = stored if isinstance(stored, dict) or stored is None else stored.to_dict()
    return (settings.get("bits") or (4 if settings.get("load_in_4bit") else 8)) if settings else None


def _first(config: Any, *names: str) -> int:
    """Families name the same size differently. 0 if it has none of these names."""
    return next((value for name in names if isinstance(value := getattr(config, name, None), int)), 0)


def _count(module: Any, learning: bool = False) -> int:
    return sum(weight.numel() for weight in module.parameters() if weight.requires_grad or not learning)


def _whole(parts: dict[str, float]) -> dict[str, int]:
    return {name: round(value) for name, value in parts.items() if value}
