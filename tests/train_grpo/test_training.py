"""Whole trainings of tiny models."""

import itertools
import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sate_agents import evaluate
from sate_gym.core.errors import DataError, SateGymError, SateGymWarning, SettingError
from sate_gym.sate.actions import ACTION_LETTERS
from train_grpo import history, load_recipe, train
from train_grpo.check import check
from train_grpo.data import open_data
from train_grpo.folder import Folder
from train_grpo.grpo import build_trainer
from train_grpo.launch import check_machine
from train_grpo.training_sets import TrainingSet


def curves(out):
    return json.loads((out / "curves.json").read_text())


def weights(folder):
    (file,) = folder.glob("*.safetensors")
    return load_file(file)


def learned(folder):
    return any(weight.any() for name, weight in weights(folder).items() if "lora_B" in name)


def test_the_best_checkpoint_runs_as_it_was_trained_and_validated(small, tmp_path, short_prompt):
    prompt = shutil.copy(short_prompt, tmp_path / "mine.jinja")
    recipe = small(architecture="qwen2_5_vl", prompt=prompt, val_every=1, val_questions=12, report_to="tensorboard")
    out = train(recipe, tmp_path / "out").parent.rename(tmp_path / "moved")
    prompt.unlink()
    log = curves(out)
    assert learned(out / "best")
    assert all(step["rollout_gap"] < 1e-4 for step in log["training"])
    assert [entry["step"] for entry in log["validation"]] == [0, 1, 2]

    best = max(log["validation"][1:], key=history.score)
    torch.testing.assert_close(weights(out / "best"), weights(out / f"checkpoint-{best['step']}"), atol=0, rtol=0)
    result = evaluate(f"hf:{out}/best", data="generated:easy/val", limit=12, out=tmp_path / "run", progress=False)
    theirs = [result.metrics[name] for name in ("avg_reward", "accuracy", "avg_steps", "active_rate")]
    assert theirs == pytest.approx([best[f"eval_{name}"] for name in history.FIGURES])
    manifest = json.loads((tmp_path / "run/run.json").read_text())
    assert manifest["env_settings"]["image_size"] == [64, 36]
    assert (manifest["policy_settings"]["decoding"], manifest["policy_settings"]["prompt"]) == ("choose", "file")

    (events,) = out.rglob("events.out.*")
    tags = EventAccumulator(str(events)).Reload().Tags()["scalars"]
    assert {f"{stage}/{name}" for stage in ("train", "eval") for name in history.FIGURES} <= set(tags)
    assert (out / "curves.png").stat().st_size > 1000


@pytest.mark.parametrize("settings", [{"lora_dropout": 0.1}, {"lora_rank": 0, "entropy_bonus": 0.01}], ids=str)
def test_resuming_gives_the_same_weights_and_log(small, tmp_path, monkeypatch, settings):
    recipe = small(steps=4, val_every=2, **settings)
    train(recipe, tmp_path / "whole")
    play_drawn, draws = TrainingSet.play_drawn, []

    def interrupted(self, these, members):
        draws.append(these[0])
        if len(draws) == 4:
            raise KeyboardInterrupt
        return play_drawn(self, these, members)

    monkeypatch.setattr(TrainingSet, "play_drawn", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "parts")
    (tmp_path / "parts/checkpoint-3").mkdir()  # as a crash in the middle of saving leaves one
    train(recipe, tmp_path / "parts")
    train(recipe, tmp_path / "parts")
    assert draws == [0, 2, 4, 6, 4, 6]
    for name in ("checkpoint-4", "best"):
        torch.testing.assert_close(*(weights(tmp_path / run / name) for run in ("whole", "parts")), atol=0, rtol=0)
    whole, parts = curves(tmp_path / "whole"), curves(tmp_path / "parts")
    assert whole["validation"] == parts["validation"]
    assert [(step["reward"], step["kl"]) for step in whole["training"]] == [
        (step["reward"], step["kl"]) for step in parts["training"]
    ]
    assert whole["training"][-1]["kl"] > 0

    with pytest.raises(DataError, match="seed was 0, and is now 1"):
        train(small(steps=4, val_every=2, seed=1, **settings), tmp_path / "parts")


def test_a_group_shares_its_question_and_trl_scores_the_right_episodes(small, tmp_path):
    recipe = small(decoding="generate", steps=1)
    trainer = build_trainer(recipe, recipe.model, open_data(recipe), Folder(tmp_path))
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


@pytest.mark.slow
def test_the_gpu_s_number_format_trains_too(small, tmp_path):
    """In a process of its own, since accelerate keeps one precision for the life of a process."""
    recipe = small(architecture="qwen2_5_vl", decoding="generate", bf16=True, steps=1, val_questions=1, accumulation=1)
    (tmp_path / "recipe.json").write_text(json.dumps(recipe.flat()))
    command = [sys.executable, "-m", "train_grpo", "--recipe", tmp_path / "recipe.json", "--out", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert curves(tmp_path / "out")["training"][0]["rollout_gap"] < 0.1


def test_training_stops_when_validation_no_longer_gains(small, tmp_path, capsys):
    recipe = small(steps=50, val_every=1, patience=2, learning_rate=1e-12)
    train(recipe, tmp_path)
    assert [entry["step"] for entry in curves(tmp_path)["validation"]] == [0, 1, 2, 3]
    train(recipe, tmp_path)
    assert "Training had finished, at step 3" in capsys.readouterr().err


def test_the_paper_recipe_logs_its_three_terms(small, exported, tmp_path):
    train(small("paper", data=exported, val_data="generated:easy/val", action_weight=0.7), tmp_path)
    log = curves(tmp_path)
    for step in log["training"]:
        accuracy, form, action = (step[f"rewards/{term}/mean"] for term in ("accuracy", "format", "action"))
        assert step["reward"] == pytest.approx(accuracy + 0.5 * form + 0.7 * action)
        assert (step["accuracy"], step["active_rate"], form) == (accuracy, action, 1)
    assert {"eval_reward", "eval_rows_reward"} <= log["validation"][-1].keys()
    assert learned(tmp_path / "best")


@pytest.mark.parametrize("style", ["choose", "generate"])
def test_a_warm_start_teaches_the_demonstrations(small, exported, tmp_path, style):
    from train_grpo import models
    from train_grpo.demonstrations import Demonstrations
    from train_grpo.forward.log_probs import Call, Scorer
    from train_grpo.warm_start import reply_tokens

    taught = {"demonstrations": exported, "warm_steps": 8, "warm_learning_rate": 0.01, "accumulation": 1}
    recipe = small(decoding=style, steps=1, **taught)
    train(recipe, tmp_path)

    def likelihood(name):
        model, formatter = models.load(name, recipe, "cpu")
        scorer, shown = Scorer(models.bare(model), formatter), Demonstrations(recipe)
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


def test_a_tiny_model_takes_two_steps_on_generated_clips(small, tmp_path, monkeypatch):
    """A random model writes no boxes, so the text of half its replies is replaced: a look, and then an answer."""
    from sate_agents.chat import Reply
    from train_grpo.sampling.sampler import Sampler

    recipe = small("svag", decoding="generate", prompt="letter", num_frames=2, max_turns=2, max_tokens=3, batch_size=2)
    data, reply_many = open_data(recipe), Sampler.reply_many
    queries = [data.training.benchmark.labels(data.training.drawn(draw)) for draw in range(2)]

    halves = itertools.cycle([True, False])

    def scripted(self, requests):
        replies = reply_many(self, requests)
        for place, request in enumerate(requests):
            calls = request.memo["calls"]
            query = next((query for query in queries if query.text in request.messages[-1].text), None)
            if len(calls) == 1 and query and next(halves):
                request.memo["query"], replies[place] = query, Reply('{"look": [1, 9]}')
            elif len(calls) == 2:
                track = request.memo["query"].tracks[0]
                corners = [[x / 1.28, y / 0.72, (x + w) / 1.28, (y + h) / 0.72] for x, y, w, h in track.boxes.tolist()]
                boxes = [{"frame": f, "bbox_2d": box} for f, box in zip(track.frames.tolist(), corners, strict=True)]
                replies[place] = Reply(json.dumps({"objects": [{"windows": track.windows.tolist(), "boxes": boxes}]}))
        return replies

    monkeypatch.setattr(Sampler, "reply_many", scripted)
    best = train(recipe, tmp_path / "out")
    steps = curves(tmp_path / "out")["training"]
    assert [step["steps"] for step in steps] == [1.5, 1.5]
    assert all(step["reward"] > 0.05 and step["grad_norm"] > 0 and step["rollout_gap"] < 1e-4 for step in steps)
    assert learned(best)
    result = evaluate(f"hf:{best}", "SVAG-Grounding-v0", "generated:easy/val", limit=1, out=tmp_path / "run")
    assert result.complete and json.loads((tmp_path / "run/run.json").read_text())["env_settings"]["num_frames"] == 2


@pytest.mark.slow
def test_two_processes_play_uneven_episodes_and_learn_what_one_does(small, tmp_path):
    settings = {"steps": 2, "val_questions": 5, "batch_size": 3, "group_size": 4, "max_turns": 8}
    train(small(accumulation=4, **settings), tmp_path / "one")
    (tmp_path / "recipe.json").write_text(json.dumps(small(accumulation=2, **settings).flat()))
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


def test_the_demo_writes_a_comparison_that_evaluation_confirms(tmp_path, cli):
    short = {"tiny_scenes": 24, "tiny_steps": 6, "steps": 2, "batch_size": 16, "val_questions": 8}
    best = train("cpu-demo", tmp_path / "out", compare_questions=12, report_to="none", **short)
    comparison = json.loads((tmp_path / "out/comparison.json").read_text())
    for name in ("warm_start", "trained", "warm_start_greedy", "trained_greedy", "never_move", "sweep"):
        assert comparison[name]["total_samples"] == 12
    assert (comparison["sweep"]["first_move_when_hidden"], comparison["sweep"]["first_move_when_in_view"]) == (1, 0)
    assert comparison["never_move"]["active_rate"] == 0
    arguments = "--data", "generated:easy/test", "--limit", 12, "--out", tmp_path / "run"
    assert cli("eval", "--policy", f"hf:{best}", *arguments)[0] == 0
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["per_task"] == comparison["trained_greedy"]["per_task"]

    with pytest.raises(SateGymError, match=r"is trained, .* differs in limit .* delete \S+comparison and run this"):
        train("cpu-demo", tmp_path / "out", compare_questions=4, report_to="none", **short)
    (tmp_path / "out/comparison").rename(tmp_path / "earlier")
    train("cpu-demo", tmp_path / "out", compare_questions=4, report_to="none", **short)
    assert json.loads((tmp_path / "out/comparison.json").read_text())["trained"]["total_samples"] == 4


def test_the_gpu_check_passes_in_its_cpu_form(capsys):
    check(cpu=True)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split(":")[0] for line in lines if "episodes per second" in line] == ["one letter", "reasoning"]


def test_a_gpu_recipe_says_so_before_it_reads_or_writes_anything(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for name in ("paper", "multi-turn", "svag"):
        status, _, error = cli("train", "--recipe", name, "--out", tmp_path / "out", "--model", "no/such-model")
        assert status == 1 and "needs a GPU" in error and "Traceback" not in error
    assert not (tmp_path / "out").exists()


def test_a_lone_process_keeps_to_the_first_of_several_gpus(monkeypatch):
    for name, value in ("device_count", 2), ("is_available", True), ("is_bf16_supported", True):
        monkeypatch.setattr(torch.cuda, name, lambda value=value, **_: value)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    with pytest.warns(SateGymWarning, match="accelerate launch"):
        check_machine(load_recipe("multi-turn"))
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "3"


def test_a_folder_that_holds_something_else_is_left_alone(small, tmp_path):
    (tmp_path / "checkpoint-5").mkdir()
    with pytest.raises(SettingError, match="not a training"):
        train(small(), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint-5"]


def test_two_trainings_cannot_share_a_folder(small, tmp_path):
    with Folder(tmp_path).claimed({}, {}), pytest.raises(SateGymError, match="another training"):
        train(small(), tmp_path)


def test_groups_must_fill_a_step(tmp_path):
    with pytest.raises(SettingError, match="whole groups of 8"):
        train(load_recipe("cpu-demo", batch_size=12), tmp_path)
