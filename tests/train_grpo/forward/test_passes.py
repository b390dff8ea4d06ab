"""Running out of memory costs time, and no step."""

import json
import os
import runpy
import subprocess
import sys

import pytest
import torch
from train_grpo_helpers import luck, weights

from sate_gym.core.errors import SateGymError
from train_grpo import train
from train_grpo.forward.log_probs import Scorer
from train_grpo.sampling.sampler import Sampler
from train_grpo.trainer import EpisodeTrainer

# Under this loss and bonus TRL averages over each pass, so that merely taking smaller ones would not do.
SETTINGS = {"loss": "bnpo", "entropy_bonus": 0.1, "decoding": "generate", "max_tokens": 2, "max_turns": 1}
SETTINGS |= {"rewards": luck, "val_questions": 1, "rollouts_every": 0, "trl": {"optim": "sgd"}}


def failing(*_):
    raise torch.OutOfMemoryError


def cramp(patch):
    """Memory runs out in the middle of the second backward pass, then in forward passes, and in wide rollouts."""
    score, pick, learning = Scorer.score, Sampler._pick, []

    def cramped_score(self, model, traces, temperature):
        if len(learning) > 4 and len(traces) > 1:
            failing()
        learning.extend([len(traces)] * torch.is_grad_enabled())
        if len(learning) == 2:  # the later layers have had their gradients by then
            first = next(weight for weight in model.parameters() if weight.requires_grad)
            hook = first.register_hook(lambda _: hook.remove() or failing())
        return score(self, model, traces, temperature)

    patch(Scorer, "score", cramped_score)
    patch(Sampler, "_pick", lambda self, drafts, logits: (failing if len(drafts) > 4 else pick)(self, drafts, logits))


@pytest.fixture(scope="module")
def recipe(small):
    return small(rollout_batch=8, **SETTINGS)


@pytest.fixture(scope="module")
def with_room(recipe, tmp_path_factory):
    return weights(train(recipe, tmp_path_factory.mktemp("room")).with_name("checkpoint-2"))


def test_steps_that_do_not_fit_are_taken_in_pieces_to_the_same_weights(
    recipe, with_room, tmp_path, monkeypatch, capsys
):
    cramp(monkeypatch.setattr)
    train(recipe, tmp_path)
    said = capsys.readouterr().err
    assert said.count("now go in pieces") >= 2 and "4 episodes in flight" in said
    torch.testing.assert_close(weights(tmp_path / "checkpoint-2"), with_room, rtol=1e-4, atol=1e-8)
    assert max(weight.abs().max() for name, weight in with_room.items() if "lora_B" in name) > 1e-4


@pytest.mark.parametrize(
    ("part", "method", "doing"), [(Scorer, "score", "learning from"), (Sampler, "collect", "playing")]
)
def test_when_one_episode_does_not_fit_the_last_step_is_saved(recipe, with_room, tmp_path, part, method, doing):
    generate = EpisodeTrainer._generate

    def filling_up(trainer, prompts):
        if trainer.state.global_step:
            patch.setattr(part, method, failing)
        return generate(trainer, prompts)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(EpisodeTrainer, "_generate", filling_up)
        with pytest.raises(SateGymError, match=f"while {doing} one episode alone.* resume from step 1"):
            train(recipe, tmp_path)
    assert (tmp_path / "checkpoint-1").exists()
    if part is Scorer:
        train(recipe, tmp_path)
        torch.testing.assert_close(weights(tmp_path / "checkpoint-2"), with_room, rtol=1e-4, atol=1e-8)


@pytest.mark.slow
def test_one_of_two_processes_runs_out_of_memory_alone(small, tmp_path):
    settings = SETTINGS | {
        "loss": "dapo",
        "entropy_bonus": 0,
        "accumulation": 4,
        "rewards": "py:train_grpo_helpers:luck",
    }
    recipe = small(rollout_batch=8, **settings)
    train(recipe, tmp_path / "one")
    (tmp_path / "recipe.json").write_text(json.dumps(recipe.flat()))
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launch, "--nproc-per-node=2", __file__, "--recipe", tmp_path / "recipe.json", "--out", tmp_path / "two"]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, capture_output=True, text=True, timeout=500, env=variables)
    assert done.returncode == 0 and "now go in pieces" in done.stderr, done.stderr[-6000:]
    one, two = (weights(tmp_path / name / "checkpoint-2") for name in ("one", "two"))
    torch.testing.assert_close(one, two, rtol=1e-4, atol=1e-8)


if __name__ == "__main__":
    if os.environ["RANK"] == "0":
        cramp(setattr)
    runpy.run_module("train_grpo", run_name="__main__")
