"""The faster arithmetic for CPUs gives the outputs and gradients of the libraries' own."""

import copy

import peft
import pytest
import torch
from transformers import LlamaConfig, LlamaModel

from train_grpo.forward import cpu_kernels

TOKENS = 43


def decoder():
    sizes = {"hidden_size": 96, "intermediate_size": 128, "num_attention_heads": 6, "num_key_value_heads": 2}
    model = LlamaModel(LlamaConfig(num_hidden_layers=2, vocab_size=50, initializer_range=0.1, **sizes))
    for name, weight in model.named_parameters():
        if "norm" in name:
            torch.nn.init.uniform_(weight, 0.5, 2)
    adapter = peft.LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False)
    return peft.inject_adapter_in_model(adapter, model).bfloat16()


def results(model, tokens, mask, wanted):
    output = model(tokens, attention_mask=mask, use_cache=False).last_hidden_state * mask[..., None]
    (output * wanted).sum().backward()
    return [output, *(weight.grad for weight in model.parameters() if weight.requires_grad)]


@pytest.mark.parametrize("seed", range(3))
def test_outputs_and_gradients_are_unchanged(seed, monkeypatch):
    monkeypatch.setattr(cpu_kernels, "keep_freed_memory", lambda: None)
    monkeypatch.setattr(cpu_kernels.cpu_attention, "ARCHITECTURES", ["llama"])
    torch.manual_seed(seed)
    fast = decoder()
    plain = copy.deepcopy(fast).float()
    cpu_kernels.speed_up(fast)
    fast.float()  # so that rounding cannot hide a difference
    assert type(fast.layers[0].mlp.up_proj) is not type(plain.layers[0].mlp.up_proj)
    mask = (torch.arange(TOKENS) >= torch.tensor([[0], [7], [15]])).long()
    given = torch.randint(50, (3, TOKENS)), mask, torch.randn(3, TOKENS, 96)
    for ours, theirs in zip(results(fast, *given), results(plain, *given), strict=True):
        assert (ours - theirs).norm() < 1e-4 * theirs.norm()
