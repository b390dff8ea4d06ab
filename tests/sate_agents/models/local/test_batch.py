"""Rows come and go without disturbing each other, and no KV cache is held twice."""

import re
import weakref

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx

from sate_agents import Message, Request
from sate_agents.models.local import batch, prefix_cache
from sate_agents.models.local.decoder import Decoder, Draft


@pytest.fixture(scope="module")
def opened(local, tiny):
    return local(tiny("qwen2_5_vl"))


class Replayed:
    """As a CUDA graph does, it runs on every row, and on the very tensors that it was recorded with."""

    def __init__(self, rows, inputs, width):
        self.rows, self.shape, self.width, self.sides = rows, inputs.shape, width, self.places(rows)

    def places(self, rows):
        return [side.data_ptr() for sides in rows._sides for side in sides]

    def replay(self, inputs):
        assert inputs.shape == self.shape and self.places(self.rows) == self.sides
        return self.rows.forward(inputs, self.width)


@pytest.mark.parametrize("recorded", [False, True])
@settings(max_examples=12)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 9), st.integers(1, 12)), min_size=1, max_size=6))
def test_each_reply_has_the_logits_of_its_own_conversation(opened, recorded, plans):
    model, formatter, seen = opened.model, opened.formatter, {}

    def pick(drafts, logits):
        for draft, row in zip(drafts, logits, strict=True):
            seen.setdefault(draft, []).append(row.clone())
            draft.tokens.append(60 + int(row[60:].argmax()))

    with pytest.MonkeyPatch.context() as patch, torch.no_grad():
        patch.setattr(batch, "_ROOM", 4)
        patch.setattr(batch, "_EAGER_STEPS", 1)
        patch.setattr(batch, "_Graph", Replayed)
        patch.setattr(batch, "_can_be_recorded", lambda _: recorded)
        decoder, drafts = Decoder(model, formatter, prefix_cache.PrefixCache(model, formatter), pick), []
        for waits, size, limit in plans:
            if not waits and not all(draft.finished for draft in drafts):
                decoder.collect()
            drafts.append(Draft(Request(()), limit, [], [70 + waits + place for place in range(size)]))
            decoder.submit(drafts[-1])
        while not all(draft.finished for draft in drafts):
            decoder.collect()
        for draft in drafts:
            read = [*draft.prompt, *draft.tokens[:-1]]
            whole, past = model(input_ids=torch.tensor([read]), use_cache=True), draft.request.memo["past"]
            torch.testing.assert_close(
                torch.stack(seen[draft]), whole.logits[0, -len(draft.tokens) :], atol=1e-4, rtol=0
            )
            torch.testing.assert_close(past.layers[-1][0], whole.cache.layers[-1].keys[0], atol=1e-4, rtol=0)
            assert past.units == read


@pytest.mark.parametrize("limit", [1, 3], ids=["choosing", "writing"])
def test_an_episode_holds_no_kv_cache_while_the_model_has_it(opened, limit):
    model, formatter, memos, held, alive = opened.model, opened.formatter, [{}, {}, {}], [], []

    def pick(drafts, _):
        for draft in drafts:
            draft.tokens.append(100)

    def count(*_):
        alive.append(sum(side() is not None for side in held) + sum("past" in memo for memo in memos))

    decoder = Decoder(model, formatter, prefix_cache.PrefixCache(model, formatter), pick)
    with model.get_decoder().register_forward_hook(count):
        for turn in (1, 2):
            for number, memo in enumerate(memos):
                decoder.submit(Draft(Request([Message("user", (f"{number // 2}",))] * turn, memo=memo), limit, []))
            drafts = decoder.collect()
            held += [weakref.ref(side) for memo in memos for layer in memo["past"].layers for side in layer]
    assert alive == [0] * 2 * limit and all(draft.cached_tokens for draft in drafts)


@pytest.mark.parametrize("architecture", prefix_cache.ARCHITECTURES)
@torch.no_grad()
def test_a_pass_can_be_recorded_once_and_replayed_on_other_tokens(local, tiny, architecture):
    """A CUDA graph may neither read a value on the host, which tracing refuses, nor copy one from there."""
    model = local(tiny(architecture)).model
    layers = model(input_ids=torch.arange(70, 80).view(2, 5), use_cache=True).cache.layers
    rows = batch.Batch(model)
    rows.join([list(zip(layer.keys, layer.values, strict=True)) for layer in layers], [5, 5], [5, 5])
    recorded = make_fx(lambda inputs: rows.forward(inputs, 8))(torch.tensor([[90, 91], [5, 5], [5, 5]]))
    assert not [
        node for node in recorded.graph.nodes if re.search("lift_fresh|nonzero|masked_select", str(node.target))
    ]
    later = torch.tensor([[92, 93], [6, 9], [6, 4]])
    torch.testing.assert_close(recorded(later), rows.forward(later, 8))
