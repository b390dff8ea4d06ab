"""Fold an adapter into its layers while episodes are sampled, so that a token costs what it does without one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from peft.tuners import lora
from torch import nn


@contextmanager
def merged(model: Any) -> Iterator[None]:
    """Put a plain layer in the place of each adapted one. The weights under training are never written to.

    Layers that cannot be folded, such as quantised ones, stay as they are.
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


def rounded_at_random(values: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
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
        rounded_at_random(weight, noise) if base.weight.dtype != weight.dtype else weight, False
    )
    plain.bias = base.bias
    return plain
