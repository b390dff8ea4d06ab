"""The supervised loop."""

import pytest
import torch
from train_grpo_helpers import SEARCH

from sate_gym.core.errors import DataError, SateGymError
from sate_gym.sate.records import ACTION_LETTERS
from train_grpo import models, train
from train_grpo.forward.log_probs import Call, scorer_for
from train_grpo.sate.demonstrations import open_demonstrations
from train_grpo.warm_start import supervised
from train_grpo.warm_start.answering import Answering
from train_grpo.warm_start.supervised import reply_tokens


@pytest.mark.parametrize("style", ["choose", "generate"])
def test_a_warm_start_teaches_the_demonstrations(small, curves, exported, tmp_path, style):
    taught = {"demonstrations": exported, "warm_steps": 8, "warm_learning_rate": 0.01, "accumulation": 1}
    recipe = small(decoding=style, steps=1, **taught)
    train(recipe, tmp_path)

    def likelihood(name):
        model, formatter = models.load(name, recipe, "cpu")
        scorer, shown = scorer_for(models.bare(model), formatter), open_demonstrations(recipe)
        calls = [
            Call(scorer.prompt(request), [ACTION_LETTERS.index(reply)], request.letters)
            if style == "choose"
            else Call(scorer.prompt(request), reply_tokens(formatter, reply))
            for number in range(8)
            for request, reply in shown.turns(number)
        ]
        return scorer.score(model, [calls], 1.0)[0].mean().item()

    assert likelihood(str(tmp_path / "warm_start")) > likelihood(recipe.model) + 0.4
    assert curves(tmp_path)["training"][0]["kl"] == pytest.approx(0, abs=1e-6)  # the warm start is the reference


def test_an_interrupted_warm_start_goes_on_to_the_same_weights(small, tmp_path, monkeypatch):
    recipe, loss, taken = (
        small(**SEARCH | {"max_turns": 2}, warm_steps=4, warm_batch_size=1, steps=0),
        Answering.loss,
        [],
    )
    whole = train(recipe, tmp_path / "whole")

    def interrupted_once(self, model, scorer, numbers, progress):
        taken.append(progress)
        if len(taken) == 6:
            raise KeyboardInterrupt
        if len(taken) == 10:
            raise torch.OutOfMemoryError
        return loss(self, model, scorer, numbers, progress)

    monkeypatch.setattr(supervised, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Answering, "loss", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "out")
    with pytest.raises(DataError, match="other settings"):
        train(recipe, tmp_path / "out", warm_steps=5)
    (tmp_path / "out/warm_start.partial/checkpoint-3").mkdir()  # as if it had stopped while writing one
    monkeypatch.setattr(supervised, "CHECKPOINT_SECONDS", 300)
    with pytest.raises(SateGymError, match="Out of memory"):  # which saves the step before
        train(recipe, tmp_path / "out")
    resumed = train(recipe, tmp_path / "out")
    assert taken[6:] == [0.5, 0.5, *[0.75] * 4] and not (tmp_path / "out/warm_start.partial").exists()
    assert (resumed / "adapter_model.safetensors").read_bytes() == (whole / "adapter_model.safetensors").read_bytes()
