"""Models that are adapters, bring their own code, are quantised, or are none."""

import json

import numpy as np
import pytest
import transformers

from sate_agents import Message, Picture, Request, evaluate, make_model
from sate_agents.config import store_settings
from sate_gym import Run, SateGymError

ASKED = Request([Message("user", (Picture(np.full((56, 56, 3), 200, np.uint8)), "Which letter?"))], "AB")


def test_a_lora_checkpoint_runs_with_its_adapter_and_its_stored_settings(local, tiny, rings, tmp_path):
    peft = pytest.importorskip("peft")

    def probabilities(name, **settings):
        out = tmp_path / f"run-{len(settings)}"
        result = evaluate(f"hf:{name}", data=rings, out=out, limit=1, device="cpu", progress=False, **settings)
        return next(Run(result.folder).episodes()).turns[0].details["probabilities"]

    def save_adapter():
        lora = peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
        peft.get_peft_model(local(tiny("qwen2_5_vl")).model, lora).save_pretrained(tmp_path / "lora")

    save_adapter()
    store_settings(tmp_path / "lora", decoding="choose", image_size=(112, 56))
    base = probabilities(tiny("qwen2_5_vl"), decoding="choose", image_size=(112, 56))
    assert probabilities(tmp_path / "lora") != pytest.approx(base, abs=1e-3)
    save_adapter()
    with pytest.raises(SateGymError, match="revision"):
        probabilities(tmp_path / "lora")


def test_what_is_not_a_model_is_explained(local, tmp_path):
    with pytest.raises(SateGymError, match="cannot be loaded"):
        local(str(tmp_path))
    with pytest.raises(SateGymError, match="there is no folder runs/mistyped/best"):
        local("runs/mistyped/best")


def test_a_models_own_code_runs_only_if_the_user_says_so(local, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    plain = local(folder, decoding="choose")
    expected = plain.reply(Request(ASKED.messages, "AB")).probabilities
    plain.model.save_pretrained(folder, save_original_format=False)  # a model's own code gets no renamed weights
    (folder / "own.py").write_text(
        "import pathlib\nimport transformers as tf\n"
        f"pathlib.Path({str(tmp_path / 'ran')!r}).touch()\n"
        "class OwnConfig(tf.Qwen2_5_VLConfig):\n    model_type = 'own_vlm'\n"
        "class Own(tf.Qwen2_5_VLForConditionalGeneration):\n    config_class = OwnConfig\n"
    )
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "own_vlm", "auto_map": {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.Own"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(SateGymError, match="--set trust_remote_code=true"):
        local(folder)
    (folder / "sate_gym.json").write_text(json.dumps({"format": 1, "settings": {"trust_remote_code": True}}))
    with pytest.raises(SateGymError, match="may not set trust_remote_code"):
        make_model(f"hf:{folder}")
    assert not (tmp_path / "ran").exists()
    model = local(folder, decoding="choose", trust_remote_code=True)
    assert type(model.model).__name__ == "Own" and model.settings["trust_remote_code"]
    assert model.reply(ASKED).probabilities == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("bits", ["4bit", "8bit"])
def test_weights_are_quantised_as_they_load_and_such_a_checkpoint_opens(local, tmp_path, bits):
    pytest.importorskip("bitsandbytes")
    model = local(
        "HuggingFaceTB/SmolVLM-256M-Instruct", decoding="choose", model_image_size=64, quantization=bits, dtype="auto"
    )
    assert any(type(module).__name__.startswith(f"Linear{bits}") for module in model.model.modules())
    model.model.save_pretrained(tmp_path / "small")
    model.formatter.processor.save_pretrained(tmp_path / "small")
    stored = local(tmp_path / "small", decoding="choose", model_image_size=64, dtype="auto")
    again, first = (one.reply(Request(ASKED.messages, "AB")).probabilities for one in (stored, model))  # a memo each
    assert again == pytest.approx(first, abs=0.02)
    assert (model.settings["quantization"], stored.settings["quantization"]) == (bits, "bitsandbytes")
