"""What is said of a machine that cannot run a training."""

import os

import pytest
import torch

from sate_gym.core.errors import SateGymError, SateGymWarning
from train_grpo import load_recipe, train
from train_grpo.machine import check_machine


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


def test_a_full_disk_is_named(small, tmp_path, monkeypatch):
    def full(*_, **__):
        raise RuntimeError("[enforce fail at inline_container.cc:664] . unexpected pos 64 vs 0")

    monkeypatch.setattr(torch, "save", full)
    with pytest.raises(SateGymError, match="the disk is full"):
        train(small(steps=1), tmp_path)
