"""Every recipe's step on a fake GPU: no tensor is on the wrong device, and the memory is what was estimated."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch
from fake_gpu import CAN_BE_FAKED
from fake_training import fake_process, one_step, save_shape

from train_grpo import load_recipe
from train_grpo.config import recipe_names
from train_grpo.plan.shapes import QWEN2_5_VL_3B, QWEN3_VL_8B, SHAPES

pytestmark = [
    pytest.mark.skipif(not CAN_BE_FAKED, reason="this needs fork, and a recent PyTorch for CUDA that has no real GPU"),
    pytest.mark.filterwarnings("ignore:.*use of fork"),
]

BRIEF = {"device": "gpu", "bf16": None, "steps": 1, "group_size": 2, "train_questions": None}
BRIEF |= {"report_to": "none", "rollouts_every": 0, "warm_start": None, "val_data": None}


def briefly(name, model, **settings):
    """Two episodes of a turn or two, with the recipe's own pictures, replies and adapter."""
    own = load_recipe(name)
    size = min(own.batch_size, 2)
    brief = BRIEF | {"model": model, "batch_size": size, "accumulation": 2 // size}
    brief["max_turns"] = 2 if name in ("multi-turn", "svag", "smolvlm-search") or own.frozen_answerer else 1
    brief |= {} if str(own.data).startswith("generated:") else {"data": "generated:normal/train"}
    brief |= {"num_frames": 2} if "num_frames" in own.given else {"last_turn": False}
    return load_recipe(name, **brief | settings)


def steps(shape, layers, cases, folder):
    gpu, model = fake_process(), save_shape(shape, folder / "model", layers)
    with pytest.raises(RuntimeError, match="device"):
        torch.ones(2, device="cuda") + torch.ones(2)
    return [
        one_step(gpu, briefly(name, model, **settings), folder / str(number), apart)
        for number, (name, settings, apart) in enumerate(cases)
    ]


def check(shape, layers, cases, folder):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as own_process:
        shares = own_process.submit(steps, shape, layers, cases, folder).result()
    for (name, settings, apart), share in zip(cases, shares, strict=True):
        print(case := f"{name} {settings}: {share}")
        if load_recipe(name).frozen_answerer:  # the estimate allows for more than its short turns take
            assert 0.99 < share.held < 1.03 and 0.5 < share.peak < 1.03, case
            continue
        assert 0.99 < share.held < 1.03 and 0.9 - 0.1 * (not apart) < share.peak < 1.03, case
        assert 0.5 * apart < share.sampling < 1.1 and 0.85 * apart < share.learning < 1.1, case


@pytest.mark.parametrize("shape", SHAPES)
def test_each_recipe_at_the_true_widths(shape, tmp_path):
    """The layers are alike, so one stands for all. A recipe of large groups keeps what they share."""
    check(shape, 1, [(name, {}, load_recipe(name).batch_size <= 2) for name in recipe_names()], tmp_path)


def test_whole_weights(tmp_path):
    check(QWEN2_5_VL_3B, 1, [("multi-turn", {"lora_rank": 0, "max_turns": 1}, True)], tmp_path)


@pytest.mark.parametrize(("shape", "recipe"), [(QWEN2_5_VL_3B, "multi-turn"), (QWEN3_VL_8B, "qwen3-vl")])
def test_every_layer(shape, recipe, tmp_path):
    check(shape, None, [(recipe, {"max_turns": 2}, True)], tmp_path)
