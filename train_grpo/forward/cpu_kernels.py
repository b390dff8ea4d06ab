"""Faster ways to do the same arithmetic, for training in bfloat16 on a CPU.

There the large matrix products are so quick that most of a step would go on everything else: the adapters' extra
passes over each output, PyTorch's attention kernel, and the system handing out fresh memory for every tensor.
"""

from typing import Any

import torch
from peft.tuners import lora

from sate_agents.models.local import cpu_attention
from sate_gym.core.allocator import keep_freed_memory


def speed_up(model: Any) -> None:
    """Change a model in place. Its weights, and what is saved of it, stay as they are."""
    for layer in model.modules():
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            # bitsandbytes would repack its weights during the first rollout, for a kernel that has no gradient.
            layer.support_avx512bf16_for_cpu = False
    if model.device.type != "cpu" or model.dtype != torch.bfloat16:
        return
    keep_freed_memory()
    for layer in model.modules():
        if type(layer) is lora.Linear:
            layer.__class__ = _LoraInPlace
    cpu_attention.use_if_faster(model)


class _LoraInPlace(lora.Linear):
    """Adds the adapter's product straight into the layer's output."""

    base_layer: Any
    lora_A: Any
    lora_B: Any

    def forward(self, x: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        if args or kwargs or self.disable_adapters or self.merged or self.lora_variant or any(self.lora_bias.values()):
            return super().forward(x, *args, **kwargs)
        rows = x.reshape(-1, x.shape[-1]).to(self.base_layer.weight.dtype)
        output: torch.Tensor = self.base_layer(rows)
        for name in self.active_adapters:
            if name in self.lora_A:
                down, up = (side[name].weight.to(rows.dtype) for side in (self.lora_A, self.lora_B))
                output.addmm_(self.lora_dropout[name](rows) @ down.T, up.T, alpha=self.scaling[name])
        return output.view(*x.shape[:-1], -1)
