"""The model under training, and what it takes to sample from its present weights: here, or with vLLM."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from peft.tuners import lora
from torch import nn

from sate_gym.core.errors import SettingError
from train_grpo import models
from train_grpo.config import Recipe
from train_grpo.forward.log_probs import scorer_for
from train_grpo.sampling import sharding
from train_grpo.sampling.sampler import Sampler
from train_grpo.sampling.vllm_client import VllmClient
from train_grpo.sampling.vllm_engines import Colocated, Served
from train_grpo.settings import VllmServer

ADAPTERS = ".vllm"
"""The folder in the output folder through which a server is handed the adapter."""


class Actor:
    """Loads the model `start`.

    Attributes:
        model: The one that is trained.
        sampler: Replies with it, inside `sampling`.
    """

    def __init__(self, recipe: Recipe, start: str, device: torch.device, out: Path) -> None:
        self._recipe, sharded = recipe, sharding.wanted()
        self.model, formatter = models.load(start, recipe, None if sharded else str(device))
        self._copy = sharding.WholeCopy(self.model, device) if sharded else None
        self._whole = self._copy.model if self._copy else self.model
        bare = models.bare(self._whole)
        self.sampler = Sampler(bare, scorer_for(bare, formatter, sharded), recipe.config)
        self.with_vllm = bool(recipe.vllm or recipe.vllm_url)
        tile = formatter.image_options.get("max_image_size", {}).get("longest_edge")
        if self.with_vllm and tile and tile != (own := bare.config.vision_config.image_size):
            raise SettingError(
                f"vLLM takes this model's tiles only at {own} pixels, and else crashes. Leave model_image_size out."
            )
        self._server: Served | None = None
        self._colocated: Any = None
        self._synced_at: int | None = None
        if recipe.vllm_url:
            seen_as = f"{(recipe.vllm_out or str(out)).rstrip('/')}/{ADAPTERS}"
            client = VllmClient(recipe.group(VllmServer))
            self._server = Served(client, self.sampler, out / ADAPTERS, seen_as)
            self.sampler.engine = self._server

    def join(self, accelerator: Any, colocated: Any) -> None:
        """Take what the trainer has set up: the processes, and any vLLM in this one."""
        self._accelerator, self._colocated = accelerator, colocated
        if self._copy:
            sharding.check(accelerator)
        if colocated is not None:
            self.sampler.engine = Colocated(colocated, self.sampler)

    @contextmanager
    def sampling(self, step: int, temperature: float) -> Iterator[None]:
        """The weights after `step` steps, without dropout. Every process enters this together."""
        self.sampler.temperature = temperature
        with ExitStack() as held:
            held.callback(self.model.train, self.model.training)
            self.model.eval()
            if not self.with_vllm:
                held.enter_context(self._gathered())
                held.enter_context(nullcontext() if self.sampler.choosing else self._merged())
            elif step != self._synced_at:
                self._sync(step)
            with self._accelerator.autocast():
                yield

    def save(self, folder: Path) -> None:
        """Every process calls this together."""
        with self._gathered(frozen=not self._recipe.lora_rank):
            if self._accelerator.is_main_process:
                models.save(self._whole, self.sampler.formatter, self._recipe, folder)

    def close(self) -> None:
        if self._server and self._accelerator.is_main_process:
            self._server.release()

    def _sync(self, step: int) -> None:
        if self._server:
            with self._gathered(frozen=False):
                self._server.serve(self._whole, step)
        else:  # TRL would fold the adapter in itself, but would round small changes away
            with nullcontext() if self._copy else self._merged():
                self._colocated.sync_weights()
        self._synced_at = step

    def _gathered(self, frozen: bool = True) -> AbstractContextManager[None]:
        return self._copy.gathered(frozen) if self._copy else nullcontext()

    def _merged(self) -> AbstractContextManager[None]:
        return merged(self._whole) if self._recipe.merge_adapter else nullcontext()


@contextmanager
def merged(model: Any) -> Iterator[None]:
    """Fold the adapter into copies of its layers, so that a token costs what it does without one.

    The weights under training are never written to. Layers that cannot be folded, such as quantised ones, stay as
    they are.
    """
    adapted = [
        (parent, name, layer)
        for parent in model.modules()
        for name, layer in parent.named_children()
        if isinstance(layer, lora.Linear) and _foldable(layer)
    ]
    try:
        if adapted:
            weights: list[Any] = [layer.base_layer.weight for *_, layer in adapted]
            noise = _noise(max(weight.numel() for weight in weights), weights[0].device)
            for parent, name, layer in adapted:
                setattr(parent, name, _folded(layer, noise))
        yield
    finally:
        for parent, name, layer in adapted:
            setattr(parent, name, layer)


def _rounded_at_random(values: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
    """float32 as bfloat16, each rounded up or down with the chance that leaves its mean as it was.

    An adapter's changes are often less than half a step of bfloat16, and rounding to the nearest would erase them all.
    `values` is overwritten.
    """
    bits = values.view(torch.int32).add_(noise[: values.numel()].view_as(values)).bitwise_and_(-65536)
    return bits.view(torch.float32).to(torch.bfloat16)


def _noise(count: int, device: torch.device) -> torch.Tensor:
    """The same every time, and from a stream of its own, so that a resumed training samples as it would have."""
    generator = torch.Generator(device).manual_seed(0)
    return torch.randint(65536, (count,), generator=generator, dtype=torch.int32, device=device)


def _foldable(layer: Any) -> bool:
    plain = type(layer.base_layer) is nn.Linear and layer.base_layer.weight.dtype in (torch.float32, torch.bfloat16)
    return plain and not (layer.merged or layer.lora_variant or any(layer.lora_bias.values()))


@torch.no_grad()
def _folded(layer: Any, noise: torch.Tensor) -> nn.Linear:
    base = layer.base_layer
    weight = base.weight.to(torch.float32, copy=True)
    for name in layer.active_adapters:
        if name in layer.lora_A:
            up, down = layer.lora_B[name].weight.float(), layer.lora_A[name].weight.float()
            weight.addmm_(up, down, alpha=layer.scaling[name])
    plain = nn.Linear(base.in_features, base.out_features, bias=False, device="meta")
    plain.weight = nn.Parameter(
        _rounded_at_random(weight, noise) if base.weight.dtype != weight.dtype else weight, False
    )
    plain.bias = base.bias
    return plain
