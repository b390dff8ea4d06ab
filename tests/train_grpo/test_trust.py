"""That training computes what it should, says when it cannot, and shows what it rewards."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from statistics import fmean, stdev

import pytest
import torch
import yaml
from PIL import Image
from safetensors.torch import load_file
from transformers import TrainerCallback

import train_grpo
from sate_gym import Question, QuestionList, Run, SateGymError, SateGymWarning, SettingError
from train_grpo import train
from train_grpo.check import Wandering
from train_grpo.data import open_data
from train_grpo.folder import Folder
from train_grpo.forward.log_probs import Scorer
from train_grpo.grpo import build_trainer
from train_grpo.sampling.sampler import Sampler


def luck(episode):
    return episode.seed % 7


@pytest.mark.parametrize("architecture", ["idefics3", "gemma3"])
def test_the_gradient_is_the_one_computed_by_hand(small, tmp_path, monkeypatch, architecture):
    """Each reply is scored alone, by the plain model on raw pixels, and weighed by its episode's advantage."""
    settings = {"decoding": "generate", "steps": 1, "kl_beta": 0, "temperature": 0.7, "max_tokens": 3, "lora_rank": 0}
    recipe = small(architecture=architecture, rewards=luck, trl={"max_grad_norm": 1e9}, **settings)
    recorded, asked, compared = Sampler._recorded, {}, []

    def noting(self, request, call):
        asked[id(call)] = request.messages
        return recorded(self, request, call)

    class Comparing(TrainerCallback):
        def on_pre_optimizer_step(self, *_, model, **__):
            formatter, played = trainer.sampler.formatter, trainer.played
            rewards = [sum(one.rewards.values()) for one in played]
            advantages = [
                (r - fmean(rewards[n // 4 * 4 :][:4])) / (stdev(rewards) + 1e-4) for n, r in enumerate(rewards)
            ]
            loss, count = 0, sum(len(call.tokens) for one in played for call in one.calls)
            for one, advantage in zip(played, advantages, strict=True):
                for call in one.calls:
                    messages = asked[id(call)]
                    inputs = formatter.inputs([formatter.text(messages)], [[p for m in messages for p in m.pictures]])
                    reply = torch.tensor([call.tokens])
                    more = {"input_ids": reply, "attention_mask": reply * 0 + 1, "token_type_ids": reply * 0}
                    whole = {k: torch.cat([v, more[k]], 1) if k in more else v for k, v in inputs.items()}
                    logits = model(**whole).logits[0, -len(call.tokens) - 1 : -1] / 0.7
                    logits[:, trainer.sampler.scorer.banned] = -torch.inf
                    loss -= advantage * logits.log_softmax(1).gather(1, reply.T).sum() / count
            weights = [weight for weight in model.parameters() if weight.requires_grad]
            compared.extend(zip((w.grad.clone() for w in weights), torch.autograd.grad(loss, weights), strict=True))

    monkeypatch.setattr(Sampler, "_recorded", noting)
    trainer = build_trainer(recipe, recipe.model, data := open_data(recipe), Folder(tmp_path))
    data.training.policy = Wandering(data.training.policy)
    trainer.add_callback(Comparing())
    trainer.train()
    assert len({len(one.calls) for one in trainer.played}) > 1
    own, by_hand = (torch.cat([gradient.flatten() for gradient in side]) for side in zip(*compared, strict=True))
    assert by_hand.norm() > 0.1 and (own - by_hand).norm() < 1e-3 * by_hand.norm()


def lamps(split):
    common = {"dataset": "Lamps", "task": "Colour", "text": "?", "options": ("r", "b"), "num_views": 1}
    questions = [
        Question(index=n, scene=f"{split}{n}", answer="AB"[n % 2], shown_views=(1,), **common) for n in range(8)
    ]
    colours = {"A": "red", "B": "blue"}
    return QuestionList(split, questions, lambda one, _: Image.new("RGB", (64, 36), colours[one.answer]), split=split)


def test_grpo_raises_the_reward_beyond_what_any_fixed_letter_earns(small, curves, tmp_path):
    settings = {"steps": 30, "val_every": 30, "val_questions": 8, "batch_size": 32, "accumulation": 1, "group_size": 8}
    settings |= {"max_turns": 1, "step_penalty": 0, "learning_rate": 0.003, "activation_checkpointing": False}
    train(small(data=lamps("train"), val_data=lamps("val"), kl_beta=0, **settings), tmp_path)
    before, after = (entry["eval_reward"] for entry in curves(tmp_path)["validation"])
    assert before <= 0.5 and after == 1


def test_two_processes_under_fsdp_learn_what_one_does(small, curves, tmp_path):
    settings = {"steps": 2, "val_questions": 5, "batch_size": 2, "max_turns": 4}
    train(small(accumulation=4, **settings), tmp_path / "one")
    (tmp_path / "recipe.json").write_text(json.dumps(small(accumulation=2, **settings).flat()))
    shipped = yaml.safe_load((Path(train_grpo.__file__).parent / "accelerate/fsdp.yaml").read_text())["fsdp_config"]
    variables = {name.upper(): str(value) for name, value in shipped.items()} | {"ACCELERATE_USE_FSDP": "true"}
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launch, "--nproc-per-node=2", Path(__file__).with_name("fsdp_on_cpu.py")]
    command += ["--recipe", tmp_path / "recipe.json", "--out", tmp_path / "two"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=500, env=os.environ | variables)
    assert done.returncode == 0, done.stderr[-6000:]
    one, two = (curves(tmp_path / name)["training"] for name in ("one", "two"))
    for name in ("reward", "steps", "grad_norm"):
        assert [step[name] for step in two] == pytest.approx([step[name] for step in one], 1e-3)
    assert list((tmp_path / "two/checkpoint-2").glob("*fsdp*"))
    adapters = (load_file(tmp_path / name / "best/adapter_model.safetensors") for name in ("one", "two"))
    torch.testing.assert_close(*adapters, atol=2e-3, rtol=0)


def test_a_nan_gradient_stops_training_and_spares_the_last_checkpoint(small, tmp_path, monkeypatch):
    score = Scorer.score

    def spoilt(self, model, traces, temperature):
        log_probs, entropies = score(self, model, traces, temperature)
        if log_probs.requires_grad and (tmp_path / "checkpoint-1").exists():
            assert not torch.backends.cuda.cudnn_sdp_enabled()
            log_probs.register_hook(lambda gradient: gradient * torch.nan)
        return log_probs, entropies

    monkeypatch.setattr(Scorer, "score", spoilt)
    with pytest.raises(SateGymError, match="gradient of step 2 is NaN"):
        train(small(steps=3, val_every=1), tmp_path)
    assert [path.name for path in tmp_path.glob("checkpoint-*")] == ["checkpoint-1"]
    for name in ("best", "checkpoint-1"):
        assert all(w.isfinite().all() for w in load_file(tmp_path / name / "adapter_model.safetensors").values())


def test_the_log_and_the_sampled_runs_show_what_was_played(small, curves, tmp_path, cli):
    with pytest.warns(SateGymWarning, match="no better on validation than the model at step 0"):
        train(small(decoding="generate", steps=1, learning_rate=1e-12, rewards=luck, max_tokens=2), tmp_path)
    (step,) = curves(tmp_path)["training"]
    assert "num_tokens" not in step and step["episode_tokens"] > 50 and step["completions/clipped_ratio"] > 0.8
    highest, lowest = (Run(tmp_path / f"rollouts/step-000001-{word}") for word in ("highest", "lowest"))
    pairs = list(zip(highest.episodes(), lowest.episodes(), strict=True))
    assert len(pairs) == 2 and all(best.shaped_reward > worst.shaped_reward for best, worst in pairs)
    assert cli("report", highest.folder)[0] == 0 and "luck" in (highest.folder / "report.html").read_text()


def test_trl_takes_its_own_settings_unless_they_would_do_nothing(small, tmp_path):
    recipe = small(**{"trl.epsilon_high": 0.28})
    assert build_trainer(recipe, recipe.model, open_data(recipe), Folder(tmp_path)).epsilon_high == 0.28
    for name, cure in (("beta", "kl_beta"), ("top_p", "Leave it out"), ("epsilon_hihg", "epsilon_high")):
        with pytest.raises(SettingError, match=cure):
            train(small(trl={name: 0.5}), tmp_path / "out")


def test_a_full_disk_is_named(small, tmp_path, monkeypatch):
    def full(*_, **__):
        raise RuntimeError("[enforce fail at inline_container.cc:664] . unexpected pos 64 vs 0")

    monkeypatch.setattr(torch, "save", full)
    with pytest.raises(SateGymError, match="the disk is full"):
        train(small(steps=1), tmp_path)


SVAG = {"prompt": "plain", "num_frames": 2, "max_turns": 1, "batch_size": 2, "accumulation": 1, "warm_steps": 2}


@pytest.mark.parametrize(
    ("demonstrate", "decoding"),
    [("grounding", "generate"), pytest.param("judge", "generate", marks=pytest.mark.slow), ("crop-judge", "choose")],
)
def test_an_svag_warm_start_ends_with_a_command_that_runs(small, tmp_path, cli, monkeypatch, demonstrate, decoding):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    taught = {"demonstrations": "generated:easy/train", "demonstrate": demonstrate, "decoding": decoding}
    recipe = small("svag", steps=int(demonstrate == "grounding"), group_size=2, val_questions=1, **SVAG | taught)
    (tmp_path / "recipe.json").write_text(json.dumps(recipe.flat()))
    status, _, said = cli("train", "--recipe", tmp_path / "recipe.json", "--out", tmp_path / "out")
    adapter = load_file(tmp_path / "out/warm_start/adapter_model.safetensors")
    assert status == 0 and any(weight.any() for name, weight in adapter.items() if "lora_B" in name)
    command = shlex.split(said.partition("Run it with: sate-gym")[2].splitlines()[0])
    own_tracks = ["--set", "tracks=labels"] * (demonstrate != "grounding")
    assert cli(*command, *own_tracks, "--limit", 1, "--out", tmp_path / "run")[0] == 0
