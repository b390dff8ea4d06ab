"""The attention kernel for CPUs gives what the library's does."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from sate_agents import Message, Picture, Request
from sate_agents.models.local import cpu_attention
from sate_agents.models.local.prefix_cache import ARCHITECTURES


@pytest.mark.parametrize("tokens", [40, 1100], ids=["at once", "by head"])
@pytest.mark.parametrize("masking", ["none", "causal", "random"])
def test_attention_is_the_librarys_own(masking, tokens):
    torch.manual_seed(0)
    query, (key, value) = torch.randn(2, 4, tokens, 8), torch.randn(2, 2, 2, tokens, 8)
    module = SimpleNamespace(is_causal=False, num_key_value_groups=2)
    hidden = {"causal": torch.ones(1, 1, tokens, tokens).triu(1) > 0, "random": torch.rand(2, 1, tokens, tokens) < 0.5}
    mask = hidden[masking] * torch.finfo().min if masking in hidden else None
    ours, theirs = (
        attend(module, query, key, value, mask, scaling=0.3)[0]
        for attend in (cpu_attention.attention, cpu_attention.sdpa_attention_forward)
    )
    assert torch.allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_architecture_replies_as_it_does_with_the_librarys_attention(local, tiny, architecture):
    folder = tiny(architecture)
    ours, theirs = (local(folder, decoding="choose", dtype=dtype) for dtype in ("bfloat16", "float32"))
    ours.model.float().load_state_dict(theirs.model.state_dict())  # so that rounding cannot hide a difference
    asked = [Message("user", (Picture(np.random.default_rng(0).integers(256, size=(112, 112, 3), dtype="u1")), "?"))]
    own, wanted = (model.reply(Request(asked, "ABC")).probabilities for model in (ours, theirs))
    assert own == pytest.approx(wanted, abs=1e-4)
