"""How much of the processor's matrix rate does a GRPO step of `smolvlm-search` reach?

    python benchmarks/training_profile.py WARM_START [--steps 4]

WARM_START is the `warm_start` folder of such a training. The same steps are taken three times from its weights: to
encode their views, for PyTorch to count the arithmetic of their matrix products, and to be timed. A step is all from
the first reset to the optimiser's update. The baseline is the best rate of large square products in the same number
format, on the same threads. Exits non-zero below half of it.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode
from transformers import TrainerCallback

from sate_agents.models.local.prefix_cache import one_encoder
from train_grpo import load_recipe
from train_grpo.data import open_data
from train_grpo.folder import Folder
from train_grpo.trainer import EpisodeTrainer


def matrix_rate(dtype):
    """In FLOP/s."""
    rates = []
    for size in (1024, 2048):
        first, second = torch.randn(2, size, size).to(dtype)
        for _ in range(12):
            started = time.perf_counter()
            first @ second.T
            rates.append(2 * size**3 / (time.perf_counter() - started))
    return max(rates)


class Meter(TrainerCallback):
    """Adds up the time of the steps, or with `counter` their arithmetic."""

    def __init__(self, steps, counter=None):
        self.steps, self.counter, self.seconds, self.flops = steps, counter, 0.0, 0

    def on_step_begin(self, *_, **__):
        self.held, self.started = ExitStack(), time.perf_counter()
        if self.counter:
            self.held.enter_context(self.counter)

    def on_step_end(self, args, state, control, **_):
        self.seconds += time.perf_counter() - self.started
        self.held.close()
        self.flops += self.counter.get_total_flops() if self.counter else 0
        control.should_training_stop = state.global_step >= self.steps


def measured(recipe, data, start, meter):
    with tempfile.TemporaryDirectory() as scratch:
        trainer = EpisodeTrainer(recipe, start, data, Folder(Path(scratch)), resuming=True)
        trainer.add_callback(meter)
        trainer.train()
    return meter


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("warm_start")
    parser.add_argument("--steps", type=int, default=4)
    given = parser.parse_args()
    recipe = load_recipe("smolvlm-search", report_to="none", rollouts_every=0)
    data, dtype = open_data(recipe), torch.bfloat16 if recipe.in_bf16 else torch.float32
    in_place = {torch.ops.aten.addmm_: lambda _, first, second, **__: 2 * first[0] * first[1] * second[1]}
    counter = FlopCounterMode(display=False, custom_mapping=in_place)
    with one_encoder():
        measured(recipe, data, given.warm_start, Meter(given.steps))
        flops = measured(recipe, data, given.warm_start, Meter(given.steps, counter)).flops
        seconds = measured(recipe, data, given.warm_start, Meter(given.steps)).seconds
    rate, best = flops / seconds, matrix_rate(dtype)
    print(f"A step is {flops / given.steps / 1e9:.0f} GFLOP and takes {seconds / given.steps:.1f} s.")
    print(f"That is {rate / 1e9:.0f} GFLOP/s, or {rate / best:.0%} of {best / 1e9:.0f} for large products in {dtype}.")
    raise SystemExit(rate < best / 2)


if __name__ == "__main__":
    main()
