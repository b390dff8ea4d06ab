"""What a training logs, and the episodes that it keeps."""

import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from train_grpo_helpers import learned, luck

from sate_gym import Run
from sate_gym.core.errors import SateGymWarning
from train_grpo import logs, train


@given(st.lists(st.integers(0, 3), min_size=1))
def test_patience_counts_from_the_first_best(scores):
    log = [{"step": step, "eval_reward": score} for step, score in enumerate([9, *scores])]
    since = logs.without_gain(log)
    assert scores[-since - 1] == max(scores) > max(scores[: -since - 1], default=-1)


def test_the_start_is_best_if_every_checkpoint_is_worse(small, tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "score", lambda entry: -entry["step"])
    recipe = small(steps=1, rewards=luck, val_questions=1)
    best = train(recipe, tmp_path)
    assert learned(tmp_path / "checkpoint-1") and not learned(best)
    for path in tmp_path / "training.json", best / "trained_on.json":
        assert not re.search(r'[" :]/', path.read_text())

    shutil.copy(tmp_path / "checkpoint-1/adapter_model.safetensors", best)  # as 0.2.0 would have left it
    (best / "trained_on.json").write_text('{"format": 1}')
    assert not learned(train(recipe, tmp_path))


def test_the_log_and_the_sampled_runs_show_what_was_played(small, curves, tmp_path, cli):
    with pytest.warns(SateGymWarning, match="no better on validation than the model at step 0"):
        train(small(decoding="generate", steps=1, learning_rate=1e-12, rewards=luck, max_tokens=2), tmp_path)
    (step,) = curves(tmp_path)["training"]
    assert "num_tokens" not in step and step["episode_tokens"] > 50 and step["completions/clipped_ratio"] > 0.8
    highest, lowest = (Run(tmp_path / f"rollouts/step-000001-{word}") for word in ("highest", "lowest"))
    pairs = list(zip(highest.episodes(), lowest.episodes(), strict=True))
    assert len(pairs) == 2 and all(best.shaped_reward > worst.shaped_reward for best, worst in pairs)
    assert cli("report", highest.folder)[0] == 0 and "luck" in (highest.folder / "report.html").read_text()
