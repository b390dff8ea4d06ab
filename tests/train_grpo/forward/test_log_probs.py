"""The training pass sees what the rollouts saw."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sate_agents.chat import Message, Picture, Request
from sate_agents.models.local.decoder import logits_at
from sate_agents.models.local.model import LocalModel
from sate_agents.models.local.prefix_cache import ARCHITECTURES, View
from sate_gym.sate.records import ACTION_LETTERS
from train_grpo import models
from train_grpo.check import Wandering
from train_grpo.data import open_data
from train_grpo.forward.log_probs import Call, FeatureScorer
from train_grpo.forward.prefix_tree import longest_sequences
from train_grpo.sampling.sampler import Sampler, draw
from train_grpo.warm_start.supervised import reply_tokens

FAMILIES = ["idefics3", "qwen2_5_vl", "qwen3_vl"]
STYLES = ["choose", "generate"]
TEMPERATURE = 0.8


def rolled_out(recipe, change_formatter=None):
    """Two groups of episodes of uneven length, with every request that was made in them."""
    model, formatter = models.load(recipe.model, recipe, "cpu")
    torch.manual_seed(0)
    for name, weight in model.eval().named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.05)
    if change_formatter:
        change_formatter(formatter)
    scorer = FeatureScorer(models.bare(model), formatter)
    sampler, asked = Sampler(models.bare(model), scorer, recipe.config), {}
    sampler.temperature, reply_many = TEMPERATURE, sampler.reply_many

    def recording(requests):
        replies = reply_many(requests)
        asked.update({id(request.memo["calls"][-1]): request for request in requests})
        return replies

    sampler.reply_many = recording
    task = open_data(recipe).training
    task.play_with(sampler)
    task.policy = Wandering(task.policy)
    traces = [one.calls for one in task.play_drawn([0] * 4 + [1] * 4, [0, 1, 2, 3] * 2)]
    assert min(map(len, traces)) < max(map(len, traces)) == 3
    return SimpleNamespace(model=model, scorer=scorer, sampler=sampler, task=task, traces=traces, asked=asked)


def sampled(traces):
    return torch.tensor([value for trace in traces for call in trace for value in call.log_probs])


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_rollouts_and_training_agree_on_log_probabilities(small, architecture, style):
    run = rolled_out(small(architecture=architecture, decoding=style))
    log_probs, entropies = run.scorer.score(run.model.train(), run.traces, TEMPERATURE)
    torch.testing.assert_close(log_probs.detach(), sampled(run.traces), atol=1e-4, rtol=0)
    assert log_probs.std() > 0.1 and (entropies > 0).all()
    (log_probs.sum() + entropies.sum()).backward()
    learning = {name: weight.grad for name, weight in run.model.named_parameters() if weight.requires_grad}
    assert all(grad.isfinite().all() and grad.any() for grad in learning.values())
    assert len(learning) == 2 * 7 * 2 and not any("vis" in name for name in learning)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("architecture", FAMILIES)
def test_a_later_image_changes_later_turns_only(small, architecture, style):
    run = rolled_out(small(architecture=architecture, decoding=style))
    noise = Picture(np.random.default_rng(0).integers(256, size=(36, 64, 3), dtype=np.uint8))
    (other,) = (u for u in run.scorer.prompt(Request([Message("user", (noise,))])) if isinstance(u, View))
    trace = next(trace for trace in run.traces if len(trace) == 3)
    sizes = [len(call.tokens) for call in trace]
    before = run.scorer.score(run.model, [trace], TEMPERATURE)[0].split(sizes)
    for changed_turn in range(3):
        changed = []
        for call in trace:
            places = [at for at, unit in enumerate(call.prompt) if isinstance(unit, View)][changed_turn:][:1]
            prompt = [other if at in places else unit for at, unit in enumerate(call.prompt)]
            changed.append(dataclasses.replace(call, prompt=prompt))
        after = run.scorer.score(run.model, [changed], TEMPERATURE)[0].split(sizes)
        differs = [bool((old - new).abs().max() > 2e-5) for old, new in zip(before, after, strict=True)]
        assert differs == [turn >= changed_turn for turn in range(3)]


@pytest.mark.parametrize("architecture", FAMILIES)
def test_the_pass_agrees_with_the_plain_model_on_raw_pixels(small, architecture):
    run = rolled_out(small(architecture=architecture, decoding="generate"))
    trace = next(trace for trace in run.traces if len(trace) == 3)
    ours = run.scorer.score(run.model, [trace], 1.0)[0].split([len(call.tokens) for call in trace])
    for call, own in zip(trace, ours, strict=True):
        messages, formatter = run.asked[id(call)].messages, run.scorer.formatter
        inputs = formatter.inputs([formatter.text(messages)], [[p for m in messages for p in m.pictures]])
        reply = torch.tensor([call.tokens])
        for name, more in ("input_ids", reply), ("attention_mask", reply * 0 + 1), ("mm_token_type_ids", reply * 0):
            if name in inputs:
                inputs[name] = torch.cat([inputs[name], more], 1)
        logits = run.model(**inputs, use_cache=False).logits[0, -len(call.tokens) - 1 : -1]
        logits[:, run.scorer.banned] = -torch.inf
        torch.testing.assert_close(own, logits.log_softmax(1).gather(1, reply.T)[:, 0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("architecture", FAMILIES)
def test_letters_have_the_probabilities_that_evaluation_gives_them(small, architecture, tmp_path):
    recipe = small(architecture=architecture)
    run = rolled_out(recipe)
    models.save(run.model, run.scorer.formatter, recipe, tmp_path / "saved")
    evaluated = LocalModel(str(tmp_path / "saved"), recipe.config.replace(dtype="float32"))
    trace = next(trace for trace in run.traces if len(trace) == 3)
    ours = run.scorer.choices(run.model, [trace], 1.0)
    assert "X" in trace[0].letters and "X" not in trace[2].letters
    for call, own in zip(trace, ours.exp().tolist(), strict=True):
        theirs = evaluated.reply(dataclasses.replace(run.asked[id(call)], memo={})).probabilities
        assert own == pytest.approx([theirs.get(letter, 0.0) for letter in ACTION_LETTERS], abs=1e-5)


def test_a_template_that_drops_earlier_replies_is_scored_as_it_was_sampled(small):
    def forgetful(formatter):
        template = formatter.processor.chat_template
        formatter.processor.chat_template = template.replace("part.text", "part.text if message.role == 'user' else ''")

    run = rolled_out(small(decoding="generate"), forgetful)
    trace = next(trace for trace in run.traces if len(trace) == 3)
    assert len(longest_sequences([call.context for call in trace])[0]) == 3
    log_probs = run.scorer.score(run.model, run.traces, TEMPERATURE)[0]
    torch.testing.assert_close(log_probs.detach(), sampled(run.traces), atol=1e-4, rtol=0)


def test_an_episode_of_letters_is_one_sequence_and_only_its_letters_are_scored(small):
    run = rolled_out(small())
    trace = next(trace for trace in run.traces if len(trace) == 3)
    assert longest_sequences([call.context for call in trace])[0] == [trace[-1].prompt]
    assert len(logits_at(run.model, *run.scorer.lay_out(trace))) == 3


def test_picture_placeholders_are_never_sampled(small):
    run = rolled_out(small(architecture="qwen2_5_vl", decoding="generate"))

    def tempt(module, inputs, logits):
        logits[..., run.scorer.banned] += 1000

    with run.model.get_output_embeddings().register_forward_hook(tempt):
        played = run.task.play_drawn([0, 0], [0, 1])
    assert len(run.scorer.banned) == 2
    assert not {token for one in played for call in one.calls for token in call.tokens} & set(run.scorer.banned)


def test_an_episode_does_not_depend_on_the_rest_of_its_batch(small):
    run = rolled_out(small(decoding="generate"))
    alone = [run.task.play_drawn([1], [member])[0].calls for member in range(4)]
    replies = [[[call.tokens for call in trace] for trace in traces] for traces in (alone, run.traces[4:])]
    assert replies[0] == replies[1]
    assert len({str(episode) for episode in replies[0]}) == 4


def test_draws_follow_the_distribution(monkeypatch):
    monkeypatch.setattr("sate_agents.models.local.picking._chance", lambda chance: chance)
    log_probs = torch.tensor([0.0, 0.1, 0.0, 0.6, 0.3, 0.0]).log().expand(1000, -1)
    drawn = draw(log_probs, [(number + 0.5) / 1000 for number in range(1000)])
    assert drawn.bincount(minlength=6).tolist() == [0, 100, 0, 600, 300, 0]


def test_a_taught_reply_is_written_as_the_template_writes_it(small):
    recipe = small()
    formatter = models.load(recipe.model, recipe, "cpu")[1]
    assert formatter.tokenizer.decode(reply_tokens(formatter, "B")) == "B<|im_end|>"
    formatter.processor.chat_template = formatter.processor.chat_template.replace("{{ part.text", " {{ part.text")
    assert formatter.tokenizer.decode(reply_tokens(formatter, "B")) == " B<|im_end|>"
    assert formatter.tokenizer.convert_tokens_to_ids("<image>") not in reply_tokens(formatter, "<image>")


tokens = st.lists(st.integers(0, 1), min_size=1, max_size=4)


@pytest.fixture(scope="module")
def scorer(small):
    recipe = small()
    model, formatter = models.load(recipe.model, recipe, "cpu")
    return FeatureScorer(models.bare(model), formatter)


@given(st.lists(st.builds(Call, tokens, tokens), min_size=1, max_size=12))
def test_packing_reads_each_token_after_exactly_its_own_context(scorer, calls):
    inputs, places = scorer.lay_out(calls)
    ids, mask = inputs["input_ids"], inputs.get("attention_mask")
    visible = torch.ones(*ids.shape, ids.shape[1]).tril().bool() if mask is None else mask[:, 0] == 0
    wanted = [call.prompt + call.tokens[:at] for call in calls for at in range(len(call.tokens))]
    assert [ids[row][visible[row, at]].tolist() for row, at in places] == wanted
    sequences, _ = longest_sequences([call.context for call in calls])
    assert not any(a is not b and b[: len(a)] == a for a in sequences for b in sequences)
