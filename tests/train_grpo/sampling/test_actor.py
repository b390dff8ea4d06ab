"""Folding the adapter in, and training other parts than the language model."""

import pytest
import torch
from safetensors.torch import load_file

from sate_agents import evaluate
from train_grpo import models, train
from train_grpo.sampling.actor import merged


def test_folding_in_16_bits_keeps_an_update_that_plain_rounding_loses(small):
    recipe = small(bf16=True)
    model, _ = models.load(recipe.model, recipe, "cpu")
    mlp = models.bare(model).get_decoder().layers[0].mlp
    layer = mlp.up_proj
    with torch.no_grad():
        before = layer.base_layer.weight.fill_(1.0).clone()
        layer.lora_A["default"].weight.fill_(1 / 16)
        layer.lora_B["default"].weight.fill_(2e-3)
    assert (before + layer.get_delta_weight("default")).bfloat16().equal(before)
    with merged(model):
        assert type(mlp.up_proj) is torch.nn.Linear
        assert (mlp.up_proj.weight.float() - 1).mean().item() == pytest.approx(2e-3, rel=0.1)
    assert mlp.up_proj is layer and layer.base_layer.weight.equal(before)


@pytest.mark.parametrize(
    ("architecture", "parts", "rank", "changed"),
    [
        ("qwen3_5", "language", 4, {"language_model"}),
        ("gemma3", "language,connector", 4, {"language_model", "multi_modal_projector"}),
        ("internvl", "connector", 0, {"multi_modal_projector"}),
        ("qwen2_5_vl", "vision,connector", 4, {"visual.blocks", "visual.merger"}),
    ],
)
def test_only_the_chosen_parts_learn_and_the_result_plays(small, curves, tmp_path, architecture, parts, rank, changed):
    recipe = small(architecture=architecture, train_parts=parts, lora_rank=rank, steps=1, accumulation=1, max_turns=2)
    last = train(recipe, tmp_path / "out", rewards=lambda episode: episode.seed % 5).with_name("checkpoint-1")
    (step,) = curves(tmp_path / "out")["training"]
    assert step["rollout_gap"] < 1e-4 and step["kl"] == pytest.approx(0, abs=1e-6)
    start, now = (dict(models.load(str(name), recipe, "cpu")[0].named_parameters()) for name in (recipe.model, last))
    moved = [name for name in now if "lora_A" not in name and not now[name].equal(start[name])]
    assert {part for part in changed if any(part in name for name in moved)} == changed
    assert all(any(part in name for part in changed) for name in moved)
    assert all(weight.isfinite().all() for weight in load_file(next(last.glob("*.safetensors"))).values())
    result = evaluate(f"hf:{last}", data="generated:easy/val", limit=4, out=tmp_path / "run", dtype="float32")
    assert result.metrics["avg_reward"] == pytest.approx(curves(tmp_path / "out")["validation"][-1]["eval_reward"])
