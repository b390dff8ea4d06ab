"""The GPU memory and the arithmetic of one GRPO step, from a model's configuration and the size of an episode.

Memory is what PyTorch's tensors take, as `torch.cuda.max_memory_allocated` counts it. Every episode of the step is
taken to be of the given size, and to share nothing with the others.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import transformers
from peft.tuners import lora
from torch import nn

from sate_agents.models.local import prefix_cache
from train_grpo import models
from train_grpo.config import Recipe
from train_grpo.forward.log_probs import only_language_learns

_SOFTMAX_ROWS = 512
_QUANTISED_BYTES = {"8bit": 1.0, "4bit": 0.5 + 4 / 64}
"""Of a weight, with its share of the scales."""


class EpisodeSize(NamedTuple):
    """An episode, in tokens."""

    tokens: int
    """Of the whole conversation, with its pictures and its last reply."""
    written: int
    """Of all the replies. A chosen letter is one."""
    replies: int
    picture_tokens: int
    pictures: int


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
    learning: int
    """The weights that learn, in it and in any adapter on it."""


class ModelSize:
    """What the estimate needs to know of a model under a recipe. The model is built without memory for its weights."""

    def __init__(self, recipe: Recipe, config: Any) -> None:
        with torch.device("meta"):
            plain = transformers.AutoModelForImageTextToText.from_config(
                config, trust_remote_code=recipe.trust_remote_code
            )
            self.weights = _count(plain)
            model = models.bare((models._with_new_adapter if recipe.lora_rank else models._unfrozen)(plain, recipe))
        text, vision = config.get_text_config(), getattr(config, "vision_config", None)
        self.learning = _count(model, learning=True)
        self.vocabulary = text.vocab_size
        self.language = _tower(model.get_decoder(), text)
        self.vision = _tower(model.get_encoder(modality="image"), vision or text)
        self.patches = _first(vision, "spatial_merge_size") or _first(config, "scale_factor") or 1
        self.patches **= 2
        """That the vision encoder reads for each token that it hands on."""
        self.feature_levels = 1 + len(getattr(vision, "deepstack_visual_indexes", ()))
        self.vision_learns = not only_language_learns(model)
        self.caches = prefix_cache.supports(config) and not self.vision_learns


def estimate(
    recipe: Recipe, model: Any, episode: EpisodeSize, processes: int = 1, sharded: bool = False, gpu_bytes: int = 0
) -> Estimate:
    """What a step of such episodes takes.

    Args:
        recipe: Its `batch_size` and `rollout_batch` are taken as they stand.
        model: A transformers configuration, or its `ModelSize`.
        episode: The longest episode gives the most that a step can take, and the mean one its usual arithmetic.
        processes: How many GPUs share the step.
        sharded: Whether FSDP spreads the weights over them.
        gpu_bytes: The memory of one, of which vLLM takes its share under `vllm=true`.
    """
    size = model if isinstance(model, ModelSize) else ModelSize(recipe, model)
    step = _Step(recipe, size, episode, processes, sharded)
    phases = {"sampling": step.sampling(), "learning": step.learning(), "updating": step.updating()}
    held = step.held() | {"vLLM": recipe.vllm * recipe.vllm_memory * gpu_bytes}
    return Estimate(_whole(held), {name: _whole(parts) for name, parts in phases.items()}, _whole(step.flops()))


class _Step:
    def __init__(self, recipe: Recipe, size: ModelSize, episode: EpisodeSize, processes: int, sharded: bool) -> None:
        self.recipe, self.size, self.episode, self.processes = recipe, size, episode, processes
        self.sharded, self.shards = sharded, processes if sharded else 1
        self.episodes = recipe.batch_size * recipe.accumulation
        self.caches = size.caches and not sharded
        self.number = 2 if recipe.in_bf16 else 4
        """The bytes of what a linear layer gives."""
        self.weight = self.number if recipe.lora_rank else 4
        """The bytes of a frozen weight, and so of what passes from layer to layer."""

    def held(self) -> dict[str, float]:
        recipe, size, episode = self.recipe, self.size, self.episode
        reference = 4 * size.learning if recipe.lora_rank else self.number * size.weights
        features = self.episodes / self.processes * episode.picture_tokens * size.language.width * size.feature_levels
        return {
            "weights": self._weights() / self.shards,
            "optimiser": 8 * size.learning / self.shards,
            "reference model": bool(recipe.kl_beta) * reference / self.shards,
            "gradients in transit": 4 * size.learning * (self.processes > 1 and not self.sharded),
            "encoded views": self.caches * max(prefix_cache.FEATURE_BYTES, features * self.weight),
        }

    def sampling(self) -> dict[str, float]:
        recipe, size, episode, tower = self.recipe, self.size, self.episode, self.size.language
        if recipe.vllm_url:
            return {}
        merging = recipe.merge_adapter and recipe.decoding != "choose" and not recipe.quantization
        copies = {
            "gathered weights": self.sharded * self._weights(),
            "merged adapter": merging * self.weight * (tower.adapted + size.vision.adapted),
            "weights in 16 bits": 2 * size.learning * (recipe.in_bf16 and not (merging and recipe.lora_rank)),
        }
        if recipe.vllm:
            return copies
        rows = min(recipe.rollout_batch, max(self.episodes, recipe.val_questions) // self.processes or 1)
        new = episode.tokens / episode.replies if self.caches else episode.tokens
        mlp = 3 * tower.inner * self.number + 4 * tower.width * self.weight
        attention = episode.tokens * (2 * tower.queries * self.number + new * (1 + self.number))
        return copies | {
            "KV cache": rows * episode.tokens * tower.layers * 2 * tower.keys * self.weight,
            "activations": rows * max(new * mlp, attention, 0 if self.caches else self._encoding()),
            "logits": rows * size.vocabulary * (self.number if recipe.decoding == "choose" else 24),
        }

    def learning(self) -> dict[str, float]:
        recipe, size, episode, tower = self.recipe, self.size, self.episode, self.size.language
        rows, vocabulary = recipe.batch_size, size.vocabulary
        kept, working = self._activations(tower, rows * episode.tokens)
        if size.vision_learns:
            kept += self._activations(size.vision, rows * episode.picture_tokens * size.patches)[0]
        written = rows * episode.written
        softmax = 0 if recipe.decoding == "choose" else 20 * min(written, _SOFTMAX_ROWS) * vocabulary
        logits = 8 * written * vocabulary + softmax
        working = max(working, 0 if self.caches else rows * self._encoding())
        return {
            "gradients": 4 * size.learning / self.shards,
            "weights in 16 bits": 2 * size.learning * recipe.in_bf16 / self.shards,
            "activations": kept + working * (working > logits) + rows * episode.tokens**2 * self.weight,
            "logits": logits * (logits >= working),
        }

    def updating(self) -> dict[str, float]:
        return {"gradients": 4 * self.size.learning / self.shards}

    def flops(self) -> dict[str, float]:
        recipe, size, episode, tower = self.recipe, self.size, self.episode, self.size.language
        layers = 2 * tower.matrices * episode.tokens
        attention = 2 * tower.layers * tower.queries * episode.tokens**2  # a token attends to half of them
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
        return {name: self.episodes * value for name, value in each.items()}

    def _weights(self) -> float:
        size, each = self.size, _QUANTISED_BYTES.get(self.recipe.quantization, self.weight)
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

    def _encoding(self) -> float:
        """The vision encoder's activations for all of one episode's pictures at once."""
        tower = self.size.vision
        return self.episode.picture_tokens * self.size.patches * (3 * tower.inner + 8 * tower.width) * self.number


def _tower(module: Any, config: Any) -> Tower:
    width = _first(config, "embed_dim", "hidden_size")
    heads = _first(config, "num_attention_heads", "num_heads") or 1
    head = _first(config, "head_dim") or width // heads
    experts = _first(config, "num_experts_per_tok") * _first(config, "moe_intermediate_size")
    linear = [part for name, part in module.named_modules() if isinstance(part, nn.Linear) and ".lora_" not in name]
    return Tower(
        layers=_first(config, "num_hidden_layers", "depth"),
        width=width,
        inner=experts or _first(config, "intermediate_size") or 4 * width,
        queries=heads * head,
        keys=(_first(config, "num_key_value_heads") or heads) * head,
        matrices=sum(part.weight.numel() for part in linear),
        adapted=sum(part.in_features * part.out_features for part in module.modules() if isinstance(part, lora.Linear)),
        learning=_count(module, learning=True),
    )


def _first(config: Any, *names: str) -> int:
    """Families name the same size differently. 0 if it has none of these names."""
    return next((value for name in names if isinstance(value := getattr(config, name, None), int)), 0)


def _count(module: Any, learning: bool = False) -> int:
    return sum(weight.numel() for weight in module.parameters() if weight.requires_grad or not learning)


def _whole(parts: dict[str, float]) -> dict[str, int]:
    return {name: round(value) for name, value in parts.items() if value}
