"""The number formats and kernels that a model is trained with."""

import pytest
import torch
from accelerate.state import AcceleratorState
from peft.tuners import lora
from train_grpo_helpers import luck, weights
from transformers import AutoModelForImageTextToText, AutoProcessor

from train_grpo import models
from train_grpo.data import open_data
from train_grpo.folder import Folder
from train_grpo.forward import cpu_kernels
from train_grpo.trainer import EpisodeTrainer

ONE_STEP = {"bf16": True, "steps": 1, "accumulation": 1, "max_turns": 1, "val_questions": 1, "rewards": luck}


@pytest.fixture(autouse=True)
def _own_precision(monkeypatch):
    """accelerate would keep one precision for the life of the process."""
    monkeypatch.setattr(cpu_kernels, "keep_freed_memory", lambda: None)
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    AcceleratorState._reset_state(reset_partial_state=True)
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_a_model_that_fsdp_will_move_to_gpus_gets_no_kernels_for_cpus(small, device):
    recipe = small(device=device, bf16=True)
    model, _ = models.load(recipe.model, recipe, None)
    own_kernels = any(isinstance(layer, lora.Linear) and type(layer) is not lora.Linear for layer in model.modules())
    assert own_kernels == (device == "cpu") and (device == "cpu" or model.config._attn_implementation == "sdpa")


@pytest.mark.parametrize("architecture", ["qwen2_5_vl", pytest.param("gemma3", marks=pytest.mark.slow)])
def test_the_reference_model_takes_16_bits_and_starts_without_kl(small, tiny, tmp_path, caplog, architecture):
    AutoModelForImageTextToText.from_pretrained(tiny(architecture), dtype="bfloat16").save_pretrained(
        tmp_path / "model"
    )
    AutoProcessor.from_pretrained(tiny(architecture)).save_pretrained(tmp_path / "model")
    recipe = small(model=tmp_path / "model", lora_rank=0, kl_beta=0.1, decoding="generate", max_tokens=2, **ONE_STEP)
    trainer = EpisodeTrainer(recipe, recipe.model, open_data(recipe), Folder(tmp_path))
    trainer.train()
    assert {weight.dtype for weight in trainer.ref_model.parameters()} == {torch.bfloat16}
    assert {weight.dtype for weight in trainer.model.parameters()} == {torch.float32}
    (kl,) = (entry["kl"] for entry in trainer.state.log_history if "kl" in entry)
    assert kl < (1e-9 if architecture == "qwen2_5_vl" else 1e-3) and "ignored" not in caplog.text


def test_an_adapter_on_a_quantised_model_keeps_every_bit(small, tmp_path, monkeypatch):
    """TRL goes by one attribute of the model, so this needs no bitsandbytes."""
    load, before = models.load, {}

    def as_if_quantised(*arguments):
        model, formatter = load(*arguments)
        model.is_loaded_in_4bit = True
        before.update({name: weight.clone() for name, weight in model.named_parameters() if weight.requires_grad})
        return model, formatter

    monkeypatch.setattr(models, "load", as_if_quantised)
    recipe = small(**ONE_STEP)
    trainer = EpisodeTrainer(recipe, recipe.model, open_data(recipe), Folder(tmp_path))
    torch.testing.assert_close({name: trainer.model.get_parameter(name) for name in before}, before, rtol=0, atol=0)
    assert {weight.dtype for weight in before.values()} == {torch.float32}


@pytest.mark.parametrize("bits", ["4bit", "8bit"])
def test_qlora_learns_in_32_bits(small, tmp_path, bits):
    pytest.importorskip("bitsandbytes")
    recipe = small(quantization=bits, **ONE_STEP)
    EpisodeTrainer(recipe, recipe.model, open_data(recipe), Folder(tmp_path)).train()
    learned = [weight for name, weight in weights(tmp_path / "best").items() if "lora_B" in name]
    assert learned and all(weight.dtype == torch.float32 and not weight.equal(weight.bfloat16()) for weight in learned)
