"""The built-in sampler, the plain path for other architectures, and training the vision side."""

import dataclasses
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file
from tiny_models import PLAIN_BUILDERS

from sate_agents import evaluate
from sate_agents.models.local.decoder import Decoder
from train_grpo import models, train
from train_grpo.check import Wandering
from train_grpo.data import open_data
from train_grpo.forward.log_probs import PixelScorer, scorer_for
from train_grpo.sampling.merging import merged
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
        joined.append((len(self._batch.drafts) if self._batch else 0, len(self.waiting)))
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
    run.questions.shaping.functions["broken"] = lambda _: 1 / 0
    with pytest.raises(ZeroDivisionError):
        traces(run)
    assert not unclosed
    run.questions.shaping.functions.clear()
    assert_scored_as_sampled(run, traces(run))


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


@pytest.mark.parametrize("style", ["choose", "generate"])
@pytest.mark.parametrize("architecture", PLAIN_BUILDERS)
def test_other_architectures_are_scored_as_they_were_sampled(small, architecture, style):
    run = playing(small(architecture=architecture, decoding=style, max_tokens=3))
    played = traces(run)
    assert isinstance(run.sampler.scorer, PixelScorer) and min(map(len, played)) < max(map(len, played))
    assert_scored_as_sampled(run, played)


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
    best = train(recipe, tmp_path / "out", rewards=lambda episode: episode.seed % 5)
    (step,) = curves(tmp_path / "out")["training"]
    assert step["rollout_gap"] < 1e-4 and step["kl"] == pytest.approx(0, abs=1e-6)
    start, now = (dict(models.load(str(name), recipe, "cpu")[0].named_parameters()) for name in (recipe.model, best))
    moved = [name for name in now if "lora_A" not in name and not now[name].equal(start[name])]
    assert {part for part in changed if any(part in name for name in moved)} == changed
    assert all(any(part in name for part in changed) for name in moved)
    assert all(weight.isfinite().all() for weight in load_file(next(best.glob("*.safetensors"))).values())
    result = evaluate(f"hf:{best}", data="generated:easy/val", limit=4, out=tmp_path / "run", dtype="float32")
    assert result.metrics["avg_reward"] == pytest.approx(curves(tmp_path / "out")["validation"][-1]["eval_reward"])
