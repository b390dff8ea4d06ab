"""Episodes are scored as they were sampled, at any pace and with any architecture."""

import dataclasses
from types import SimpleNamespace

import pytest
import torch
from tiny_models import PLAIN_BUILDERS

from sate_agents.models.local.decoder import Decoder
from train_grpo import models
from train_grpo.check import Wandering
from train_grpo.data import open_data
from train_grpo.forward.log_probs import PixelScorer, scorer_for
from train_grpo.sampling.actor import merged
from train_grpo.sampling.sampler import Sampler


def playing(recipe, scorer=scorer_for, ends=()):
    """A model with an adapter that matters, and scripted moves so that episodes are long and uneven."""
    torch.manual_seed(0)
    model, formatter = models.load(recipe.model, recipe, "cpu")
    for name, weight in model.eval().named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.05)
    sampler = Sampler(models.bare(model), scorer(models.bare(model), formatter), recipe.config)
    sampler.temperature = 0.8
    sampler.ends += ends
    questions = open_data(recipe).training
    questions.play_with(sampler)
    questions.policy = Wandering(questions.policy)
    return SimpleNamespace(model=model, sampler=sampler, questions=questions)


def traces(run, count=6):
    return [one.calls for one in run.questions.play_drawn([place // 3 for place in range(count)], range(count))]


def assert_scored_as_sampled(run, played):
    scored = run.sampler.scorer.score(run.model, played, 0.8)[0]
    sampled = torch.tensor([value for trace in played for call in trace for value in call.log_probs])
    torch.testing.assert_close(scored.detach(), sampled, atol=2e-4, rtol=0)
    assert sampled.std() > 0.1


@pytest.mark.parametrize("architecture", ["idefics3", "qwen2_5_vl"])
def test_episodes_join_a_running_batch_and_are_sampled_as_if_alone(small, monkeypatch, architecture):
    settings, ends = {"architecture": architecture, "decoding": "generate", "max_tokens": 12}, range(60, 100)
    run, admit, joined = playing(small(rollout_batch=4, **settings), ends=ends), Decoder._admit, []

    def watched(self, prefixes):
        joined.append((len(self._writing), len(self.waiting)))
        return admit(self, prefixes)

    monkeypatch.setattr(Decoder, "_admit", watched)
    with merged(run.model):
        together = traces(run)
    assert max(map(sum, joined)) == 4 and sum(bool(running) for running, _ in joined) > 2
    assert len({len(call.tokens) for trace in together for call in trace}) > 3
    assert_scored_as_sampled(run, together)
    alone = traces(playing(small(rollout_batch=1, **settings), PixelScorer, ends))
    assert [[call.tokens for call in trace] for trace in together] == [[c.tokens for c in trace] for trace in alone]


def test_a_failure_in_one_episode_leaves_no_episode_or_reply_behind(small, monkeypatch):
    run, unclosed = playing(small(decoding="generate")), set()
    start = run.questions.start

    def counted(index, seed):
        unclosed.add(seed)
        return dataclasses.replace(start(index, seed), close=lambda: unclosed.remove(seed))

    monkeypatch.setattr(run.questions, "start", counted)
    run.questions.user_rewards.functions["broken"] = lambda _: 1 / 0
    with pytest.raises(ZeroDivisionError):
        traces(run)
    assert not unclosed
    run.questions.user_rewards.functions.clear()
    assert_scored_as_sampled(run, traces(run))


@pytest.mark.parametrize("style", ["choose", "generate"])
@pytest.mark.parametrize("architecture", PLAIN_BUILDERS)
def test_other_architectures_are_scored_as_they_were_sampled(small, architecture, style):
    run = playing(small(architecture=architecture, decoding=style, max_tokens=3))
    played = traces(run)
    assert isinstance(run.sampler.scorer, PixelScorer) and min(map(len, played)) < max(map(len, played))
    assert_scored_as_sampled(run, played)
