"""Attention in bfloat16 for CPUs without AMX, where PyTorch's own kernel does not use the bfloat16 instructions."""

from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

_NAME = "sate_gym_by_head"
_QUERIES = 512
"""How many are taken at once, so that their scores stay in the CPU's cache."""


def use_if_faster(model: Any) -> None:
    """Switch a model over in place, if it runs in bfloat16 on such a CPU."""
    has_amx = getattr(torch.cpu, "_is_amx_tile_supported", bool)()
    if model.device.type == "cpu" and model.dtype == torch.bfloat16 and not has_amx:
        AttentionInterface.register(_NAME, attention)
        AttentionMaskInterface.register(_NAME, sdpa_mask)
        model.set_attn_implementation(_NAME)


def attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """As two matrix products for each head. It takes and gives what transformers' `sdpa` attention does."""
    rows, heads, tokens, width = query.shape
    mask = attention_mask
    if tokens < 32 or options.get("dropout") or (mask is not None and mask.shape[1] != 1):
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    causal = getattr(module, "is_causal", True) if options.get("is_causal") is None else options["is_causal"]
    if mask is None and causal:
        mask = torch.ones(1, 1, tokens, key.shape[2], dtype=torch.bool).tril()
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.zeros(mask.shape, dtype=query.dtype).masked_fill_(~mask, -1e30)
    output = query.new_empty(rows, tokens, heads, value.shape[-1])
    scale = options.get("scaling") or width**-0.5
    query, sharing = query * scale, heads // key.shape[1]
    for row in range(rows):
        bias = None if mask is None else mask.expand(rows, 1, tokens, -1)[row, 0]
        for head in range(heads):
            keys, values = key[row, head // sharing].contiguous().T, value[row, head // sharing].contiguous()
            for start in range(0, tokens, _QUERIES):
                part = slice(start, start + _QUERIES)
                scores = query[row, head, part] @ keys
                output[row, part, head] = (scores if bias is None else scores.add_(bias[part])).softmax(-1) @ values
    return output, None
