"""A reply does not depend on its batch, nor on what was cached."""

import numpy as np
import pytest
import torch
import transformers

from sate_agents import Message, Picture, Request
from sate_agents.models.local import batch
from sate_agents.models.local.prefix_cache import ARCHITECTURES
from sate_gym.core.errors import SateGymWarning

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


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
def test_replies_are_the_same_with_the_prefix_cache_as_without(local, tiny, architecture, settings):
    plain = converse(local(tiny(architecture), reuse=False, **settings), together=False)
    fast = converse(local(tiny(architecture), **settings))
    assert_same(fast, plain)
    assert_same(converse(local(tiny(architecture), reuse=False, **settings)), plain)
    before = fast[-4].usage
    assert 0 <= fast[-1].usage.cached_tokens - before.input_tokens < before.output_tokens
    assert not plain[-1].usage.cached_tokens


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_gpu_replays_its_passes_and_gives_the_replies_of_a_cpu(local, tiny, architecture, monkeypatch):
    settings, replay, replays = {"max_tokens": 40, "temperature": 0.7}, torch.cuda.CUDAGraph.replay, []
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr(batch, "_ROOM", 16)
    fast = converse(local(tiny(architecture), device="cuda", **settings))
    assert_same(fast, converse(local(tiny(architecture), reuse=False, **settings), together=False))
    assert len(replays) > 40


def test_greedy_generation_is_the_librarys_own(local, tiny):
    model = local(tiny("qwen2_5_vl"), max_tokens=12, repetition_penalty=1.5)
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
def test_the_prefix_cache_on_smolvlm(local, decoding):
    settings = {"decoding": decoding, "model_image_size": 64, "max_tokens": 4}
    assert_same(converse(local(SMOLVLM, **settings), 2), converse(local(SMOLVLM, reuse=False, **settings), 2, False))


def test_each_view_is_encoded_once(local, tiny, monkeypatch):
    model, calls = local(tiny("idefics3"), decoding="choose"), []
    model.model.model.vision_model.register_forward_hook(lambda *_: calls.append(1))
    converse(model)
    assert len(calls) == 4


def test_running_out_of_memory_shrinks_the_batch(local, tiny):
    model = local(tiny("qwen3_vl"), decoding="choose")

    def cramped(_, __, output):  # fail late, with the cache already changed
        if output.last_hidden_state.shape[0] > 1:
            raise torch.OutOfMemoryError

    model.model.get_decoder().register_forward_hook(cramped)
    with pytest.warns(SateGymWarning, match="batches of 1"):
        assert_same(converse(model), converse(local(tiny("qwen3_vl"), decoding="choose")))


def test_with_no_room_for_kv_caches_episodes_go_on_without_them(local, tiny):
    model, failures = local(tiny("idefics3"), max_tokens=3), [torch.OutOfMemoryError]

    def cramped(*_):
        if failures:
            raise failures.pop()

    model.model.get_decoder().register_forward_hook(cramped)
    replies = converse(model, together=False)
    assert_same(replies, converse(local(tiny("idefics3"), max_tokens=3)))
    assert not any(reply.usage.cached_tokens for reply in replies)


def test_a_checkpoints_own_sampling_defaults_are_ignored(local, folder):
    wanted = converse(local(folder, reuse=False, max_tokens=8), 1)
    defaults = transformers.GenerationConfig.from_pretrained(folder)
    defaults.update(do_sample=True, temperature=5.0, repetition_penalty=9.0)
    defaults.save_pretrained(folder)
    assert_same(converse(local(folder, reuse=False, max_tokens=8), 1), wanted)
