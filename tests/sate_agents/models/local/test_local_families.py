"""Models that think, bring their own code, are quantised, or are too large for one GPU."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from sate_agents import Message, Picture, Request, evaluate, load_config, make_model, read_reply
from sate_gym import SateGymError
from sate_gym.core.errors import SateGymWarning

torch = pytest.importorskip("torch")

import transformers
from tiny_models import chat_template, save_tiny_model, tokenizer

from sate_agents.models.local import cpu_attention, devices
from sate_agents.models.local.formatting import Formatter
from sate_agents.models.local.model import LocalModel
from sate_agents.models.local.prefix_cache import ARCHITECTURES
from sate_agents.models.settings import Spreading

PICTURE = Picture(np.full((56, 56, 3), 200, np.uint8))
ASKED = Request([Message("user", (PICTURE, "Which letter?"))], "AB")
TEMPLATE = chat_template("<|vision_start|><|image_pad|><|vision_end|>")
THINKING = TEMPLATE + "<think>\n{% if enable_thinking is false %}\n</think>\n{% endif %}"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return save_tiny_model("qwen2_5_vl", tmp_path_factory.mktemp("model"))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def local(folder, template=None, preset=None, **settings):
    if template:
        (folder / "chat_template.jinja").write_text(template)
    return LocalModel(str(folder), load_config(preset, **{"device": "cpu"} | settings))


def writes(folder, text):
    """The reply of a thinking model that writes this text, and has room for no more."""
    tokens = tokenizer().encode(text)
    model = local(folder, THINKING, max_tokens=len(tokens))
    model.model.lm_head.register_forward_hook(lambda *call: call[2].index_fill(-1, torch.tensor(tokens.pop(0)), 99))
    return model.reply(ASKED)


def test_a_model_that_thinks_and_the_papers_settings_get_room(folder):
    assert local(folder).settings["max_tokens"] == 256
    assert local(folder, preset="benchmark").settings["max_tokens"] == 8192
    assert local(folder, THINKING).settings["max_tokens"] == 8192
    assert local(folder, chat_template_args={"enable_thinking": False}).settings["max_tokens"] == 256


def test_a_letter_is_never_chosen_inside_a_thought(folder, monkeypatch):
    with pytest.raises(SateGymError, match="opens a thought"):
        local(folder, THINKING, decoding="choose")
    model = local(folder, decoding="choose", chat_template_args={"enable_thinking": False})
    assert model.reply(ASKED).text in "AB" and model.settings["chat_template_args"] == {"enable_thinking": False}
    monkeypatch.setattr(model.formatter.tokenizer, "decode", lambda token, **_: "[THINK]" if token > 99 else "A")
    monkeypatch.setattr(model.formatter, "letter_tokens", lambda letter: [ord(letter)])
    model.model.lm_head.register_forward_hook(lambda *call: call[2].index_fill(-1, torch.tensor(100), 99))
    with pytest.raises(SateGymError, match="begins its reply with a thought"):
        model.reply(ASKED)


def test_a_thought_that_the_template_opened_and_the_limit_cut_is_no_answer(folder):
    cut, whole = (writes(folder, text) for text in ("Answer: A? \\boxed{A} but", "A?</think>B<|im_end|>"))
    assert (cut.status, read_reply(cut.text, {}, cut_off=True), read_reply(whole.text, {})) == ("cut_off", None, "B")


def test_markers_that_are_special_tokens_stay_in_the_reply(folder):
    processor = transformers.AutoProcessor.from_pretrained(folder)
    processor.tokenizer.add_tokens(["[THINK]", "[/THINK]"], special_tokens=True)
    formatter, said = Formatter(processor, None, None, None), "[THINK]The answer is A. No.[/THINK]B"
    assert formatter.decode(processor.tokenizer.encode(said + "<|vision_end|>")) == said
    text = formatter.text([Message("user", (said,)), Message("assistant", (said,)), Message("user", ("Sure?",))])
    assert text.count(said) == 1  # a question's copy stays inert


@pytest.mark.parametrize("condition", ["first", "false"])
def test_a_template_that_leaves_pictures_out_stops_the_run(folder, condition):
    template = TEMPLATE.replace("{% for part", "{% set first = loop.first %}{% for part").replace(
        "<|vision_start|><|image_pad|><|vision_end|>", f"{{% if {condition} %}}<|image_pad|>{{% endif %}}"
    )
    later = [*ASKED.messages, Message("assistant", ("X",)), *ASKED.messages]
    with pytest.raises(SateGymError, match="leaves pictures out"):
        local(folder, template, decoding="choose").reply(Request(later, "AB"))


def test_the_tiles_that_internvls_processor_makes_are_recorded():
    words = tokenizer()
    names = {"start_image": "<|vision_start|>", "end_image": "<|vision_end|>", "context_image": "<image>"}
    for name, token in (names | {"video": "<|video_pad|>"}).items():
        vars(words).update({f"{name}_token": token, f"{name}_token_id": words.convert_tokens_to_ids(token)})
    images = transformers.GotOcr2ImageProcessor(size={"height": 32, "width": 32})
    videos = transformers.InternVLVideoProcessor()
    processor = transformers.InternVLProcessor(images, words, videos, 4, chat_template("<image>"))
    wide = Message("user", (Picture(np.zeros((360, 640, 3), np.uint8)),))
    for asked, tiles in ((None, 9), (False, 1)):
        formatter = Formatter(processor, None, asked, None)
        assert len(formatter.inputs([formatter.text([wide])], [wide.pictures])["pixel_values"]) == tiles
        assert formatter.splitting == (tiles > 1)


def test_a_models_own_code_runs_only_if_the_user_says_so(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    expected = local(folder, decoding="choose").reply(ASKED).probabilities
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
    assert model.reply(ASKED).probabilities.keys() == expected.keys()


@pytest.mark.parametrize("bits", ["4bit", "8bit"])
def test_weights_are_quantised_as_they_load_and_such_a_checkpoint_opens(tmp_path, bits):
    pytest.importorskip("bitsandbytes")
    model = local("HuggingFaceTB/SmolVLM-256M-Instruct", decoding="choose", model_image_size=64, quantization=bits)
    assert any(type(module).__name__.startswith(f"Linear{bits}") for module in model.model.modules())
    model.model.save_pretrained(tmp_path / "small")
    model.formatter.processor.save_pretrained(tmp_path / "small")
    stored = local(tmp_path / "small", decoding="choose", model_image_size=64)
    assert stored.reply(ASKED).probabilities == pytest.approx(model.reply(ASKED).probabilities, abs=0.02)
    assert (model.settings["quantization"], stored.settings["quantization"]) == (bits, "bitsandbytes")


def test_each_process_spreads_its_model_over_its_own_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: (100 + gpu, 200))
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert devices.place(Spreading(gpus_per_process=2, max_memory={"3": "9GiB"})) == ("auto", {2: 102, 3: "9GiB"})
    assert devices.place(Spreading(device_map={"model": "1", "lm_head": "cpu"})).device == {
        "model": 1,
        "lm_head": "cpu",
    }
    for wrong in ({"gpus_per_process": 3}, {"max_memory": {"4": 1}}, {"device": "cpu", "device_map": "auto"}):
        with pytest.raises(SateGymError):
            devices.place(Spreading(**wrong))


@pytest.mark.parametrize(("has", "dtype"), [(True, "bfloat16"), (False, "float32")])
def test_a_cpu_uses_bfloat16_if_it_has_it_and_the_run_says_which(folder, monkeypatch, has, dtype):
    monkeypatch.setattr(devices, "cpu_has_bfloat16", lambda: has)
    model = local(folder)
    assert (model.settings["dtype"], model.model.dtype) == (dtype, getattr(torch, dtype))


def test_only_settings_that_go_unheeded_draw_a_warning(folder, rings, tmp_path):
    given = {"reuse": False, "dtype": "float32", "device": "cpu", "decoding": "choose", "repetition_penalty": 1.2}
    with pytest.warns(SateGymWarning) as caught:
        evaluate(f"hf:{folder}", data=rings, out=tmp_path / "run", limit=1, image_size="64x36", progress=False, **given)
    assert [str(w.message) for w in caught if w.category is SateGymWarning] == [
        "decoding=choose writes no text, so repetition_penalty will be ignored."
    ]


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
def test_every_architecture_replies_as_it_does_with_the_librarys_attention(architecture, tmp_path):
    folder = save_tiny_model(architecture, tmp_path)
    ours, theirs = (local(folder, decoding="choose", dtype=dtype) for dtype in ("bfloat16", "float32"))
    ours.model.float().load_state_dict(theirs.model.state_dict())  # so that rounding cannot hide a difference
    asked = [Message("user", (Picture(np.random.default_rng(0).integers(256, size=(112, 112, 3), dtype="u1")), "?"))]
    own, wanted = (model.reply(Request(asked, "ABC")).probabilities for model in (ours, theirs))
    assert own == pytest.approx(wanted, abs=1e-4)
