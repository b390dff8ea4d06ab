"""`python -m train_grpo.check`: try the multi-turn recipe on this GPU, with nothing to download.

The model has the shape of Qwen2.5-VL-3B and random weights. Its replies mean nothing, so the actions are scripted to
give long and uneven episodes. All else is the real training. With a vLLM server, the model is the one that it serves.
"""

import gc
import math
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from sate_agents.policy import Episode, Policy
from sate_gym.core.errors import SateGymError, plain_errors
from sate_gym.core.setting_files import parse_assignments
from sate_gym.sate.actions import Action
from train_grpo.launch import check_machine, out_of_memory_explained
from train_grpo.recipe import Recipe, load_recipe
from train_grpo.sampling.vllm_client import VllmClient
from train_grpo.settings import VllmServer

STEPS = 2
STYLES: dict[str, dict[str, Any]] = {
    "one letter": {"prompt": "letter", "decoding": "choose"},
    "reasoning": {"prompt": "think", "max_tokens": 256, "last_turn": False},
}
_SMALL = {"device": "cpu", "image_size": (112, 56), "max_turns": 3, "accumulation": 4, "group_size": 4}
_LARGEST_GAP = 0.1
"""Between rollout and training log-probabilities, on average. It leaves room for the rounding of bfloat16."""


class Wandering(Policy):
    """Asks the model on every turn, but then moves three times in four, and otherwise guesses."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def act(self, episode: Episode) -> Any:
        return self.act_many([episode])[0]

    def act_many(self, episodes: Sequence[Episode]) -> list[Any]:
        decisions = []
        for episode, decision in zip(episodes, self._policy.act_many(episodes), strict=True):
            moving = episode.turn < episode.max_turns and episode.rng.random() < 0.75
            legal = [action for action in Action if episode.info["action_mask"][action] and action.is_move == moving]
            decisions.append(msgspec.structs.replace(decision, action=legal[episode.rng.integers(len(legal))]))
        return decisions


def check(
    cpu: Annotated[bool, typer.Option("--cpu", help="Run the same steps on a very small model, with no GPU.")] = False,
    vllm: Annotated[bool, typer.Option("--vllm", help="Also try sampling with vLLM in this process.")] = False,
    vllm_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Try sampling with this vLLM server, and only that.")
    ] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A setting of the recipe. Repeatable.")
    ] = None,
) -> None:
    """Take two GRPO steps in each action style, and report their speed, their memory and how long a training takes."""
    started, given = time.monotonic(), parse_assignments(assignments or [])
    styles = STYLES | ({"reasoning with vLLM": STYLES["reasoning"] | {"vllm": True}} if vllm else {})
    if vllm_url:
        server = VllmClient(load_recipe("multi-turn", vllm_url=vllm_url).group(VllmServer))
        styles = {"reasoning with the server": STYLES["reasoning"] | {"vllm_url": vllm_url}}
        given = {"model": server.served_model()[1]} | given
    small = _SMALL if cpu else {}
    recipes = {
        style: load_recipe(
            "multi-turn", **own | small | ({"max_tokens": 8} if cpu and "max_tokens" in own else {}) | given
        )
        for style, own in styles.items()
    }
    for recipe in recipes.values():
        check_machine(recipe, "With --cpu, the check runs on a very small model.")
    from train_grpo.random_model import save_random_model

    # A server must be able to read the adapter, and may not see this machine's temporary folder.
    scratch = tempfile.TemporaryDirectory(prefix="sate-gym-check-", dir=Path.cwd() if vllm_url else None)
    with scratch as folder, out_of_memory_explained():
        if "model" not in given:
            save_random_model(Path(folder, "model"), cpu)
        for number, (style, recipe) in enumerate(recipes.items()):
            full = recipe.replace(model=given.get("model", Path(folder, "model")))
            print(f"{style}: {_try(full, Path(folder, str(number)))}", flush=True)
    print(f"Passed in {time.monotonic() - started:.0f} s.")


def _try(full: Recipe, out: Path) -> str:
    import torch

    from train_grpo.data import open_data
    from train_grpo.folder import Folder
    from train_grpo.grpo import build_trainer

    gc.collect()
    if on_gpu := full.device == "gpu":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    recipe = full.replace(steps=STEPS, warmup_steps=0, val_questions=1, log_every=1, report_to="none", rollouts_every=0)
    data = open_data(recipe)
    trainer = build_trainer(recipe, recipe.model, data, Folder(out))
    data.training.policy = Wandering(data.training.policy)
    with closing(trainer.player):
        trainer.train()
    log = [entry for entry in trainer.state.log_history if "rollout_gap" in entry]
    gap, gradient = (max(entry[name] for entry in log) for name in ("rollout_gap", "grad_norm"))
    if not (gap <= _LARGEST_GAP and 0 < gradient < math.inf):
        raise SateGymError(
            f"The check failed: rollouts and training differ by {gap:.2g} in log-probability, and the gradient's norm "
            f"is {gradient:.2g}. Please report this, with your GPU and the versions of torch, transformers and trl."
        )
    last, episodes = log[-1], recipe.batch_size * recipe.accumulation  # the first step also pays for warming up
    validations = math.ceil(full.steps / full.val_every) + 1
    seconds = full.steps * last["step_time"] + validations * full.val_questions * last["rollout_time"] / episodes
    peak = f"{torch.cuda.max_memory_allocated() / 2**30:.1f} GiB" if on_gpu else "none"
    return (
        f"{episodes / last['step_time']:.2f} episodes per second of {last['steps']:.1f} views and "
        f"{last['completions/mean_length']:.0f} written tokens, peak GPU memory {peak}, log-probabilities within "
        f"{gap:.1g}. With such episodes, {full.steps:,} steps and their validations take {_duration(seconds)}."
    )


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds >= 5400 else f"{math.ceil(seconds / 60)} minutes"


if __name__ == "__main__":
    with plain_errors():
        typer.run(check)
