"""That GRPO computes what it should, in one process or several."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean, stdev

import pytest
import torch
import yaml
from PIL import Image
from safetensors.torch import load_file
from train_grpo_helpers import learned, luck
from transformers import TrainerCallback

import train_grpo
from sate_gym.sate.data.sources import QuestionList
from sate_gym.sate.records import Question
from train_grpo import train
from train_grpo.check import Wandering
from train_grpo.data import open_data
from train_grpo.folder import Folder
from train_grpo.sampling.sampler import Sampler
from train_grpo.trainer import EpisodeTrainer


def test_a_group_shares_its_question_and_trl_scores_the_right_episodes(small, curves, tmp_path):
    recipe = small(decoding="generate", steps=1)
    trainer = EpisodeTrainer(recipe, recipe.model, open_data(recipe), Folder(tmp_path))
    trainer.train()
    prompts = [one.calls[0].prompt for one in trainer.played]
    assert prompts == [prompts[0]] * 4 + [prompts[4]] * 4 and prompts[0] != prompts[4]
    for batch in trainer._buffered_inputs:
        for place, tokens, mask in zip(
            *(batch[k] for k in ("prompt_ids", "completion_ids", "completion_mask")), strict=True
        ):
            calls = trainer.played[int(place)].calls
            assert tokens[mask.bool()].tolist() == [token for call in calls for token in call.tokens]
    assert curves(tmp_path)["training"][0]["rollout_gap"] < 1e-4


def test_a_shortened_history_is_what_is_trained_on_and_stored(small, curves, tmp_path):
    recipe = small(steps=1, keep_views=1, keep_reasoning=False, val_questions=1)
    trainer = EpisodeTrainer(recipe, recipe.model, open_data(recipe), Folder(tmp_path))
    trainer.train()
    later = [call for one in trainer.played for call in one.calls[1:]]
    assert later and all(sum(not isinstance(unit, int) for unit in call.prompt) == 1 for call in later)
    assert curves(tmp_path)["training"][0]["rollout_gap"] < 1e-4
    stored = json.loads((tmp_path / "best/sate_gym.json").read_text())["settings"]
    assert (stored["keep_views"], stored["keep_reasoning"]) == (1, False)


@pytest.mark.parametrize("architecture", ["idefics3", "gemma3"])
def test_the_gradient_is_the_one_computed_by_hand(small, tmp_path, monkeypatch, architecture):
    """Each reply is scored alone, by the plain model on raw pixels, and weighed by its episode's advantage."""
    settings = {"decoding": "generate", "steps": 1, "kl_beta": 0, "temperature": 0.7, "max_tokens": 3, "lora_rank": 0}
    recipe = small(architecture=architecture, rewards=luck, trl={"max_grad_norm": 1e9}, **settings)
    recorded, asked, compared = Sampler._recorded, {}, []

    def noting(self, draft):
        asked[id(draft.tokens)] = draft.request.messages
        return recorded(self, draft)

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
                    messages = asked[id(call.tokens)]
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
    trainer = EpisodeTrainer(recipe, recipe.model, data := open_data(recipe), Folder(tmp_path))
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


def test_training_stops_when_validation_no_longer_gains(small, curves, tmp_path, capsys):
    recipe = small(steps=50, val_every=1, patience=2, learning_rate=1e-12)
    train(recipe, tmp_path)
    assert [entry["step"] for entry in curves(tmp_path)["validation"]] == [0, 1, 2, 3]
    train(recipe, tmp_path)
    assert "Training had finished, at step 3" in capsys.readouterr().err


@pytest.mark.slow
def test_the_gpu_s_number_format_trains_too(small, curves, tmp_path):
    """In a process of its own, since accelerate keeps one precision for the life of a process."""
    recipe = small(architecture="qwen2_5_vl", decoding="generate", bf16=True, steps=1, val_questions=1, accumulation=1)
    (tmp_path / "recipe.json").write_text(json.dumps(recipe.flat()))
    command = [sys.executable, "-m", "train_grpo", "--recipe", tmp_path / "recipe.json", "--out", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert curves(tmp_path / "out")["training"][0]["rollout_gap"] < 0.1


@pytest.mark.slow
def test_two_processes_play_uneven_episodes_and_learn_what_one_does(small, curves, tmp_path):
    settings = {"steps": 2, "val_questions": 5, "batch_size": 3, "group_size": 4, "max_turns": 8, "val_every": 1}
    train(small(accumulation=4, **settings), tmp_path / "one")
    (tmp_path / "recipe.json").write_text(json.dumps(small(accumulation=4, **settings).flat()))
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    command = [*launch, "-m", "train_grpo", "--recipe", tmp_path / "recipe.json", "--out", tmp_path / "two"]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=900, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    assert done.returncode == 0, done.stderr
    one, two = curves(tmp_path / "one"), curves(tmp_path / "two")
    assert two["training"][0]["completions/min_length"] < two["training"][0]["completions/max_length"]
    for name in ("reward", "steps", "grad_norm"):
        assert [step[name] for step in two["training"]] == pytest.approx([step[name] for step in one["training"]], 1e-3)
    assert two["validation"][0] == pytest.approx(one["validation"][0])
    assert learned(tmp_path / "two/best")
    shutil.rmtree(tmp_path / "two/checkpoint-2")
    train(small(accumulation=4, **settings), tmp_path / "two")  # one process takes over from the two
    resumed = curves(tmp_path / "two")["training"]
    assert [step["grad_norm"] for step in resumed] == pytest.approx(
        [step["grad_norm"] for step in one["training"]], 1e-3
    )
    adapters = (load_file(tmp_path / name / "checkpoint-2/adapter_model.safetensors") for name in ("one", "two"))
    torch.testing.assert_close(*adapters, atol=2e-3, rtol=0)


def test_two_processes_under_fsdp_learn_what_one_does(small, curves, tmp_path):
    settings = {"steps": 2, "val_questions": 5, "batch_size": 2, "max_turns": 4}
    train(small(accumulation=4, **settings), tmp_path / "one")
    (tmp_path / "recipe.json").write_text(json.dumps(small(accumulation=4, **settings).flat()))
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
