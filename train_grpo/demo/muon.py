"""The Muon optimiser (Jordan et al., 2024), with which the tiny model learns in about half the steps that Adam takes.

`torch.optim.Muon` computes in bfloat16, which many CPUs only emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch

_MOMENTUM = 0.9


class Muon(torch.optim.Optimizer):
    """Steps each matrix along its momentum, made orthogonal and scaled to the size of one of Adam's steps."""

    def __init__(self, matrices: Iterable[torch.nn.Parameter], rate: float) -> None:
        super().__init__(matrices, {"lr": rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            direction = _orthogonal(weight.grad.lerp(momentum, _MOMENTUM))
            weight.add_(direction, alpha=-group["lr"] * 0.2 * max(weight.shape) ** 0.5)


def _orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
