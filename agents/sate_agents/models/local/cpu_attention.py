"""Attention in bfloat16 for CPUs without AMX, where PyTorch's own kernel does not use the bfloat16 instructions."""

from itertools import product
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import eager_mask

from sate_agents.models.local.prefix_cache import ARCHITECTURES

_NAME = "sate_gym_products"
_MOST_SCORES = 2**23
"""More than this are not worked out at once."""
_QUERIES = 512
"""How many of a head's are then taken together, so that their scores stay in the CPU's cache."""


def use_if_faster(model: Any) -> None:
    """Switch a model over in place, if its attention is of the ordinary kind and runs in bfloat16 on such a CPU."""
    has_amx = getattr(torch.cpu, "_is_amx_tile_supported", bool)()
    suited = model.device.type == "cpu" and model.dtype == torch.bfloat16 and not has_amx
    if suited and model.config.model_type in ARCHITECTURES:
        AttentionInterface.register(_NAME, attention)
        AttentionMaskInterface.register(_NAME, eager_mask)
        model.set_attn_implementation(_NAME)


def attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """As two matrix products. It takes and gives what transformers' `eager` attention does."""
    rows, heads, tokens, width = query.shape
    small = rows * heads * tokens * key.shape[2] <= _MOST_SCORES
    learning = query.requires_grad or key.requires_grad or value.requires_grad
    if tokens < 32 or options.get("dropout") or (learning and not small):  # PyTorch's keeps no scores for the gradient
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    query = query * (options.get("scaling") or width**-0.5)
    if small:
        return _attend(query, key, value, attention_mask).transpose(1, 2), None
    output, sharing = torch.empty_like(query), heads // key.shape[1]
    masks = None if attention_mask is None else attention_mask.expand(rows, heads, tokens, -1)
    for row, head, start in product(range(rows), range(heads), range(0, tokens, _QUERIES)):
        part = row, head, slice(start, start + _QUERIES)
        scores = query[part] @ key[row, head // sharing].contiguous().T
        if masks is not None:
            scores += masks[part]
        output[part] = scores.softmax(-1) @ value[row, head // sharing].contiguous()
    return output.transpose(1, 2), None


def _attend(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
    """All heads at once. Those that share their keys count as one."""
    rows, heads, tokens, width = query.shape
    scores = query.reshape(rows, key.shape[1], -1, width) @ key.mT
    if mask is not None:  # adding a constant changes no gradient
        scores.detach().view(rows, heads, tokens, -1).add_(mask)
    return (scores.softmax(-1) @ value).view(rows, heads, tokens, width)
