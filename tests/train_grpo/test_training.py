"""A whole training, and the checkpoint that it leaves."""

import json
import shutil

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from train_grpo_helpers import learned, weights

from sate_agents import evaluate
from train_grpo import logs, train


def test_the_best_checkpoint_runs_as_it_was_trained_and_validated(small, curves, tmp_path, short_prompt):
    prompt = shutil.copy(short_prompt, tmp_path / "mine.jinja")
    recipe = small(architecture="qwen2_5_vl", prompt=prompt, val_every=1, val_questions=12, report_to="tensorboard")
    out = train(recipe, tmp_path / "out").parent.rename(tmp_path / "moved")
    prompt.unlink()
    log = curves(out)
    assert learned(out / "best")
    assert all(step["rollout_gap"] < 1e-4 for step in log["training"])
    assert [entry["step"] for entry in log["validation"]] == [0, 1, 2]

    best = max(log["validation"][1:], key=logs.score)
    torch.testing.assert_close(weights(out / "best"), weights(out / f"checkpoint-{best['step']}"), atol=0, rtol=0)
    result = evaluate(f"hf:{out}/best", data="generated:easy/val", limit=12, out=tmp_path / "run", progress=False)
    theirs = [result.metrics[name] for name in ("avg_reward", "accuracy", "avg_steps", "active_rate")]
    assert theirs == pytest.approx([best[f"eval_{name}"] for name in logs.FIGURES])
    manifest = json.loads((tmp_path / "run/run.json").read_text())
    assert manifest["env_settings"]["image_size"] == [64, 36]
    assert (manifest["policy_settings"]["decoding"], manifest["policy_settings"]["prompt"]) == ("choose", "file")

    (events,) = out.rglob("events.out.*")
    tags = EventAccumulator(str(events)).Reload().Tags()["scalars"]
    assert {f"{stage}/{name}" for stage in ("train", "eval") for name in logs.FIGURES} <= set(tags)
    assert (out / "curves.png").stat().st_size > 1000
