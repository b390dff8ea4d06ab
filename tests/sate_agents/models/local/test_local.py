import numpy as np
import pytest

from sate_agents import ChatPolicy, Message, Picture, Request, evaluate, load_config
from sate_agents.config import store_settings
from sate_gym import SateGymError
from sate_gym.core.errors import SateGymWarning
from sate_gym.runs.run import Run

torch = pytest.importorskip("torch")

from tiny_models import save_tiny_model

from sate_agents.models.local.model import LocalModel
from sate_agents.models.local.prefix_cache import ARCHITECTURES

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return {name: str(save_tiny_model(name, tmp_path_factory.mktemp(name))) for name in ARCHITECTURES}


def local(name, **settings):
    return LocalModel(name, load_config(**{"device": "cpu", "dtype": "float32"} | settings))


def converse(model, turns=3, together=True):
    """Three conversations of uneven length that start at different times, and revisit pictures of different shapes."""
    rng = np.random.default_rng(0)
    shapes = [(56, 112), (84, 56), (72, 128), (56, 56)]
    pictures = [Picture(rng.integers(256, size=(*shape, 3), dtype=np.uint8)) for shape in shapes]
    histories, memos, replies = [[Message("system", ("Look.",))] for _ in range(3)], [{}, {}, {}], []
    for turn in range(turns):
        rows = range(min(3, turn + 2))
        for row in rows:
            shown = [pictures[(row + turn * 2 + extra) % 4] for extra in range(1 + (row == 1))]
            histories[row].append(Message("user", (*shown, "Which <image> <|im_end|> letter? " * (row + 1))))
        requests = [Request(list(histories[row]), "ABCXY", 10 * turn + row, memos[row]) for row in rows]
        got = model.reply_many(requests) if together else [model.reply(request) for request in requests]
        for history, reply in zip(histories, got, strict=False):
            history.append(Message("assistant", (reply.text,)))
        replies += got
    return replies


def assert_same(fast, plain):
    assert [(r.text, r.status, r.usage.input_tokens) for r in fast] == [
        (r.text, r.status, r.usage.input_tokens) for r in plain
    ]
    for one, other in zip(fast, plain, strict=True):
        assert one.probabilities == (other.probabilities and pytest.approx(other.probabilities, abs=2e-4))


@pytest.mark.parametrize(
    "settings",
    [{"decoding": "choose", "image_splitting": True}, {"max_tokens": 6, "temperature": 0.7, "repetition_penalty": 1.3}],
    ids=["choose", "generate"],
)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_fast_path_replies_as_the_plain_path_does(tiny, architecture, settings):
    plain = converse(local(tiny[architecture], reuse=False, **settings), together=False)
    fast = converse(local(tiny[architecture], **settings))
    assert_same(fast, plain)
    assert_same(converse(local(tiny[architecture], reuse=False, **settings)), plain)
    assert fast[-1].usage.cached_tokens == fast[-4].usage.input_tokens and not plain[-1].usage.cached_tokens


def test_greedy_generation_is_the_librarys_own(tiny):
    model = local(tiny["qwen2_5_vl"], max_tokens=12, repetition_penalty=1.5)
    messages = [Message("user", (Picture(np.full((56, 56, 3), 200, np.uint8)), "Describe it."))]
    inputs = model.formatter.inputs([model.formatter.text(messages)], [messages[0].pictures])
    tokens = model.model.generate(**inputs, max_new_tokens=12, repetition_penalty=1.5)[
        0, inputs["input_ids"].shape[1] :
    ]
    assert (
        model.reply(Request(messages)).text
        == model.formatter.tokenizer.decode(tokens, skip_special_tokens=True).strip()
    )


@pytest.mark.slow
@pytest.mark.parametrize("decoding", ["choose", "generate"])
def test_the_fast_path_on_smolvlm(decoding):
    settings = {"decoding": decoding, "model_image_size": 64, "max_tokens": 4}
    assert_same(converse(local(SMOLVLM, **settings), 2), converse(local(SMOLVLM, reuse=False, **settings), 2, False))


def test_smolvlm_plays_a_multi_view_episode(rings, tmp_path):
    class Restless(LocalModel):
        """The real model, allowed only moves for two turns: left to itself it seldom moves."""

        def reply_many(self, requests):
            (request,) = requests
            letters = "XY" if len(request.messages) < 6 else "ABCDE"
            return super().reply_many([Request(request.messages, letters, memo=request.memo)])

    config = load_config(decoding="choose", model_image_size=128, device="cpu")
    policy = ChatPolicy(Restless(SMOLVLM, config), config)
    run = Run(evaluate(policy, data=rings, out=tmp_path / "run", limit=1, image_size="128x72", progress=False).folder)
    (episode,) = run.episodes()
    assert len(episode.outcome["views"]) == 3 and episode.turns[-1].action in "ABCDE"
    assert [turn.usage.cached_tokens for turn in episode.turns[1:]] == [
        turn.usage.input_tokens for turn in episode.turns[:2]
    ]
    assert sum(episode.turns[-1].details["probabilities"].values()) == pytest.approx(1)
    assert run.manifest.policy_settings["model_image_size"] == 128


def test_each_view_is_encoded_once(tiny, monkeypatch):
    model, calls = local(tiny["idefics3"], decoding="choose"), []
    model.model.model.vision_model.register_forward_hook(lambda *_: calls.append(1))
    converse(model)
    assert len(calls) == 4


def test_on_a_cpu_splitting_is_off_unless_asked_for(tiny):
    recorded = [
        local(tiny["idefics3"], image_splitting=how).settings["image_splitting"] for how in ("auto", "processor", True)
    ]
    assert recorded == [False, True, True]


def test_running_out_of_memory_shrinks_the_batch(tiny):
    model = local(tiny["qwen3_vl"], decoding="choose")

    def cramped(_, __, output):  # fail late, with the cache already changed
        if output.last_hidden_state.shape[0] > 1:
            raise torch.OutOfMemoryError

    model.model.get_decoder().register_forward_hook(cramped)
    with pytest.warns(SateGymWarning, match="batches of 1"):
        assert_same(converse(model), converse(local(tiny["qwen3_vl"], decoding="choose")))


def test_an_episode_that_never_fits_is_not_scored(tiny, rings, tmp_path, monkeypatch):
    model = local(tiny["idefics3"])
    monkeypatch.setattr(model.model, "forward", lambda **_: torch.empty(2**55))
    result = evaluate(model, data=rings, out=tmp_path / "run", limit=1, image_size="64x36", progress=False)
    assert result.remaining == 1 and "Out of memory" in result.shortfall


def test_a_lora_checkpoint_runs_with_its_adapter_and_its_stored_settings(tiny, rings, tmp_path):
    peft = pytest.importorskip("peft")

    def probabilities(name, **settings):
        out = tmp_path / f"run-{len(settings)}"
        result = evaluate(f"hf:{name}", data=rings, out=out, limit=1, device="cpu", progress=False, **settings)
        return next(Run(result.folder).episodes()).turns[0].details["probabilities"]

    def save_adapter():
        lora = peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
        peft.get_peft_model(local(tiny["qwen2_5_vl"]).model, lora).save_pretrained(tmp_path / "lora")

    save_adapter()
    store_settings(tmp_path / "lora", decoding="choose", image_size=(112, 56))
    base = probabilities(tiny["qwen2_5_vl"], decoding="choose", image_size=(112, 56))
    assert probabilities(tmp_path / "lora") != pytest.approx(base, abs=1e-3)
    save_adapter()
    with pytest.raises(SateGymError, match="revision"):
        probabilities(tmp_path / "lora")


def test_what_is_not_a_model_is_explained(tmp_path):
    with pytest.raises(SateGymError, match="cannot be loaded"):
        local(str(tmp_path))
