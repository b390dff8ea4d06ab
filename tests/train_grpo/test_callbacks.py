"""The guard on gradients."""

import pytest
import torch
from safetensors.torch import load_file

from sate_gym.core.errors import SateGymError
from train_grpo import train
from train_grpo.forward.log_probs import Scorer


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
