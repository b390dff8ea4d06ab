"""A checkpoint or an adapter is loaded whole, or refused."""

import json

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

from sate_agents import Message, Picture, Request
from sate_gym import SateGymError


def probabilities(local, folder):
    asked = Request([Message("user", (Picture(np.full((56, 56, 3), 200, np.uint8)), "Which letter?"))], "AB")
    return local(folder, decoding="choose").reply(asked).probabilities


def rewrite(path, change):
    save_file(change({name: weight.clone() for name, weight in load_file(path).items()}), path, {"format": "pt"})


def adding(name):
    return lambda weights: weights | {name: torch.zeros(48)}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda weights: {k: v for k, v in weights.items() if "merger" not in k}, "lacks 5 weights .*merger"),
        (
            lambda weights: {k.replace("q_proj", "q_proj.base_layer"): v for k, v in weights.items()},
            "lacks .*base_layer",
        ),
        (adding("model.layers.2.input_layernorm.weight"), r"layers\.2.* no place"),
        (adding("model.layers.0.self_attn.q_norm.weight"), "q_norm.* no place"),
        (adding("lm_head.bias"), "lm_head.bias.* no place"),
        (adding("v_head.summary.weight"), None),
        (adding("model.layers.0.self_attn.rotary_emb.inv_freq"), None),
    ],
)
def test_every_weight_is_loaded_but_for_parts_that_are_never_run(local, tiny, folder, change, said):
    rewrite(folder / "model.safetensors", change)
    if said:
        with pytest.raises(SateGymError, match=said):
            probabilities(local, folder)
    else:
        assert probabilities(local, folder) == probabilities(local, tiny("qwen2_5_vl"))


def test_an_adapter_loads_under_its_layers_older_names_and_under_no_others(local, tiny, tmp_path):
    lora = peft.LoraConfig(target_modules=["q_proj", "qkv"], init_lora_weights=False)
    peft.get_peft_model(local(tiny("qwen2_5_vl")).model, lora).save_pretrained(tmp_path)
    wanted, weights = probabilities(local, tmp_path), tmp_path / "adapter_model.safetensors"

    def older(name):
        return name.replace(".language_model.", ".").replace("model.model.visual", "model.visual")

    rewrite(weights, lambda stored: {older(name): weight for name, weight in stored.items()})
    assert probabilities(local, tmp_path) == wanted != probabilities(local, tiny("qwen2_5_vl"))
    rewrite(weights, lambda stored: {name.replace("layers.1", "layers.7"): weight for name, weight in stored.items()})
    with pytest.raises(SateGymError, match=r"it lacks .*layers\.1.*no place for .*layers\.7"):
        probabilities(local, tmp_path)


def test_an_adapter_of_virtual_tokens_is_refused(local, tiny, tmp_path):
    config = {"peft_type": "PROMPT_TUNING", "num_virtual_tokens": 4, "base_model_name_or_path": str(tiny("qwen2_5_vl"))}
    (tmp_path / "adapter_config.json").write_text(json.dumps(config))
    with pytest.raises(SateGymError, match="no effect"):
        probabilities(local, tmp_path)
