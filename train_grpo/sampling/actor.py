"""The model under training, and what it takes to sample from its present weights: here, or with vLLM."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch

from sate_gym.core.errors import SettingError
from train_grpo import models
from train_grpo.config import Recipe
from train_grpo.forward.log_probs import scorer_for
from train_grpo.sampling import sharding
from train_grpo.sampling.merging import merged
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
