"""Sample from a model that FSDP has spread over the processes.

Every pass through a sharded model needs all processes at once, and their episodes differ in length. So each process
gathers a whole copy of its own for the rollouts, and frees it before the training pass.
"""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from sate_gym.core.errors import SettingError


def wanted() -> bool:
    """Whether `accelerate launch` has asked for FSDP."""
    return os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true"


def check(accelerator: Any) -> None:
    if not accelerator.is_fsdp2:
        raise SettingError(
            "Training supports FSDP in version 2, on several GPUs. Launch it with train_grpo/accelerate/fsdp.yaml, or "
            "without FSDP."
        )
    if "FULL_STATE_DICT" not in str(accelerator.state.fsdp_plugin.state_dict_type):
        raise SettingError("Checkpoints must hold whole weights. Set fsdp_state_dict_type: FULL_STATE_DICT.")


class WholeCopy:
    """A model of the same shape as `sharded`, whose weights are empty except inside `gathered`."""

    def __init__(self, sharded: Any, device: torch.device) -> None:
        self._sharded = sharded
        empty = {
            id(weight): nn.Parameter(torch.empty(0, dtype=weight.dtype, device=device), weight.requires_grad)
            for weight in sharded.parameters()
        }
        self.model = copy.deepcopy(sharded, empty).to(device).eval()

    @contextmanager
    def gathered(self, frozen: bool = True) -> Iterator[None]:
        """Every process enters this together. Without `frozen`, only the weights that learn are gathered."""
        for module in self._sharded.modules():
            if hasattr(module, "reshard"):  # some keep their weights whole after a forward pass, in fewer bits
                module.reshard()
        own = {name: weight for name, weight in self.model.named_parameters() if frozen or weight.requires_grad}
        try:
            for name, shard in self._sharded.named_parameters(remove_duplicate=False):
                if (weight := own.get(name.replace("_checkpoint_wrapped_module.", ""))) is not None:
                    here = shard.detach().to(weight.device)
                    weight.data = here.full_tensor() if hasattr(here, "full_tensor") else here
            yield
        finally:
            for weight in own.values():
                weight.data = weight.new_empty(0)
