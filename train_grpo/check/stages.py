"""What the check runs and measures."""

import contextlib
import gc
import importlib.metadata
import io
import math
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from sate_agents.chat import Message, Picture, Request
from sate_agents.evaluation import evaluate
from sate_agents.models.registration import make_model
from sate_agents.registration import config_for, make_policy
from sate_gym.core.errors import SateGymError, SateGymWarning
from sate_gym.core.files import read_json
from sate_gym.runs.run import Run
from train_grpo.check.steps import Steps, our_steps, trl_step_seconds
from train_grpo.check.wandering import Wandering
from train_grpo.config import Recipe
from train_grpo.folder import Folder
from train_grpo.plan.report import duration, size_text, validation_count
from train_grpo.training import train

_LARGEST_GAP = 0.1
"""Between rollout and training log-probabilities, on average. It leaves room for the rounding of bfloat16."""
_TINY_RECIPE = "cpu-search"
_LEAST_SHARE = 0.9
"""Of the sweep's reward, which the tiny model must earn. It usually earns a little more than the sweep."""
_EVALUATED_TOKENS, _SINGLE_TURN_TOKENS = 128, 256
"""Replies are shorter than the recipe's where a slower peer has to write them too."""


class Finding(NamedTuple):
    text: str
    figures: dict[str, Any]


class Bench:
    """The stages, on a device whose rate it measures first."""

    def __init__(self, device: str) -> None:
        self._device, self._on_gpu = device, device == "gpu"
        self._rate = _matrix_rate(self._on_gpu)
        name = torch.cuda.get_device_name() if self._on_gpu else "CPU"
        versions = {one: importlib.metadata.version(one) for one in ("torch", "transformers", "trl", "peft")}
        listed = ", ".join(f"{library} {version}" for library, version in versions.items())
        self.machine = Finding(
            f"{name}, whose large matrix products run at {self._rate / 1e12:.3g} TFLOP/s. It has {listed}.",
            {"device": name, "matrix_rate": self._rate, "versions": versions},
        )

    def evaluation(self, recipe: Recipe, out: Path) -> Finding:
        """As `sate-gym eval` runs it, and with `generate` on each turn's whole conversations."""
        count, tokens = recipe.batch_size * recipe.accumulation, min(recipe.max_tokens, _EVALUATED_TOKENS)
        settings = recipe.play | {"max_tokens": tokens, "temperature": 1.0, "concurrency": recipe.rollout_batch}
        settings["device"] = "cuda" if self._on_gpu else "cpu"
        spec, rates = f"hf:{recipe.model}", {}
        for reuse in (True, False):
            self._free_memory()
            config = config_for(spec, None, settings | {"reuse": reuse})
            model = make_model(spec, config)
            model.reply(Request([Message("user", (Picture(np.zeros((56, 56, 3), np.uint8)), "Ready?"))]))  # it loads
            policy, started = Wandering(make_policy(model, recipe.env, config)), time.monotonic()
            with warnings.catch_warnings(action="ignore", category=SateGymWarning):  # every reply is cut off
                result = evaluate(policy, recipe.env, out=out / str(reuse), limit=count, config=config, progress=False)
            if result.remaining:
                raise _failed(f"the evaluation did not finish. {result.shortfall}")
            rates[reuse] = count / (time.monotonic() - started)
            del model, policy
        views = sum(len(episode.turns) for episode in Run(result.folder).episodes()) / count
        return Finding(
            f"{rates[True]:.2f} episodes per second of {views:.1f} views and {tokens} tokens a reply, which is "
            f"{rates[True] / rates[False]:.1f} times the {rates[False]:.2f} of plain generate.",
            {"episodes_per_second": rates[True], "plain_generate": rates[False], "views": views},
        )

    def steps(self, recipe: Recipe, out: Path) -> Finding:
        """Two GRPO steps, and what a whole training of such steps would take."""
        steps = self._checked_steps(recipe, out)
        validated = validation_count(recipe) * recipe.val_questions
        seconds = recipe.steps * steps.seconds + validated * steps.sampling_seconds / steps.episodes
        text, figures = self._described(steps)
        whole = f"With such episodes, {recipe.steps:,} steps and their validations take {duration(seconds)}."
        return Finding(f"{text} {whole}", figures)

    def against_trl(self, recipe: Recipe, out: Path) -> Finding:
        """TRL's trainer cannot play pictures that arrive during an episode, so both are given episodes of one view."""
        recipe = recipe.replace(max_turns=1, max_tokens=min(recipe.max_tokens, _SINGLE_TURN_TOKENS))
        steps = self._checked_steps(recipe, out / "ours")
        self._free_memory()
        seconds = trl_step_seconds(recipe, out / "trl")
        peak = torch.cuda.max_memory_allocated() if self._on_gpu else None
        text, figures = self._described(steps)
        return Finding(
            f"{text} A step is {seconds / steps.seconds:.1f} times as fast as in TRL's own trainer, which takes "
            f"{steps.episodes / seconds:.2f} episodes a second{f' and peaks at {size_text(peak)}' if peak else ''}.",
            figures | {"trl": {"episodes_per_second": steps.episodes / seconds, "peak_bytes": peak}},
        )

    @contextlib.contextmanager
    def teaching_tiny_model(self, out: Path) -> Iterator[None]:
        """Its warm start takes minutes on one CPU core, so another process does that during the other stages."""
        settings = "--set", "steps=0", "--set", "report_to=none"
        command = [sys.executable, "-m", "train_grpo", "--recipe", _TINY_RECIPE, *settings, "--out", str(out)]
        variables = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
        with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True) as teacher:
            self._teacher, self._taught = teacher, Folder(out).warm_start
            try:
                yield
            finally:
                teacher.kill()

    def tiny_model(self, out: Path) -> Finding:
        """GRPO and the comparison of `cpu-search` on this device, in its usual 32 bits. It needs the block above."""
        self._free_memory()
        said = self._teacher.communicate()[1]
        if self._teacher.returncode:
            raise _failed(f"the tiny model's warm start has stopped: {said[-2000:]}")
        with contextlib.redirect_stdout(io.StringIO()):
            train(_TINY_RECIPE, out, model=self._taught, device=self._device, bf16=False, report_to="none")
        comparison = read_json(out / "comparison.json")
        reward, sweep = (comparison[name]["avg_reward"] for name in ("trained_greedy", "sweep"))
        gain = comparison["trained_greedy"]["own_fixed"]
        text = (
            f"a reward of {reward:.3f}, which is {reward / sweep:.1%} of the sweep's, and {gain['difference']:+.3f} "
            "({:+.3f} to {:+.3f}) over its own best fixed number of views.".format(*gain["interval"])
        )
        if reward < _LEAST_SHARE * sweep or gain["interval"][0] <= 0:
            raise _failed(f"the tiny model has not learned when to look. It has {text}")
        return Finding(text, {"reward": reward, "sweep": sweep, "own_fixed": gain})

    def _checked_steps(self, recipe: Recipe, out: Path) -> Steps:
        self._free_memory()
        steps = our_steps(recipe, out)
        if not (steps.gap <= _LARGEST_GAP and 0 < steps.gradient < math.inf):
            raise _failed(
                f"rollouts and training differ by {steps.gap:.2g} in log-probability, and the gradient's norm is "
                f"{steps.gradient:.2g}."
            )
        return steps

    def _described(self, steps: Steps) -> Finding:
        rate, peak = steps.episodes / steps.seconds, max(steps.peaks.values())
        share = sum(steps.flops.values()) / steps.seconds / self._rate
        learning = sum(steps.flops.get(name, 0) for name in ("reference model", "learning"))
        learning_share = learning / (steps.seconds - steps.sampling_seconds) / self._rate
        memory = f"The peak is {size_text(peak)}, against an estimate of {size_text(max(steps.estimated.values()))}. "
        return Finding(
            f"{rate:.2f} episodes per second of {steps.views:.1f} views and {steps.written:,.0f} written tokens. "
            f"{memory * self._on_gpu}Sampling takes {steps.sampling_seconds / steps.seconds:.0%} of a step. The step "
            f"runs at {share:.0%} of the matrix rate, and its learning at {learning_share:.0%}. Sampling and learning "
            f"agree within {steps.gap:.1g} in log-probability.",
            {"episodes_per_second": rate, "share_of_rate": share, "learning_share_of_rate": learning_share}
            | steps._asdict(),
        )

    def _free_memory(self) -> None:
        gc.collect()
        if self._on_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()


def _matrix_rate(on_gpu: bool) -> float:
    """Operations a second, in the best of a few rounds of products of random matrices."""
    side, repeats, best = 8192 if on_gpu else 512, 10, math.inf
    matrix = torch.randn(side, side, device="cuda", dtype=torch.bfloat16) if on_gpu else torch.randn(side, side)
    for _ in range(4):
        started = time.perf_counter()
        for _ in range(repeats):
            product = matrix @ matrix
        product[0, 0].item()  # which waits for the GPU
        best = min(best, time.perf_counter() - started)
    return 2 * side**3 * repeats / best


def _failed(reason: str) -> SateGymError:
    return SateGymError(f"The check failed: {reason} Please report this, with all that the check has printed.")
