"""`python -m train_grpo.check`: try the multi-turn recipe on this GPU, with nothing to download.

The model has the shape of Qwen2.5-VL-3B and random weights. Its replies mean nothing, so the actions are scripted to
give long and uneven episodes. All else is the real training. With a vLLM server, the model is the one that it serves.
"""

import gc
import math
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from sate_agents.policy import Episode, Policy
from sate_gym.core.errors import SateGymError, plain_errors
from sate_gym.core.setting_files import parse_assignments
from sate_gym.sate.records import ACTION_LETTERS, Action
from train_grpo.config import Recipe, load_recipe
from train_grpo.data import open_data
from train_grpo.folder import Folder
from train_grpo.machine import check_machine, cudnn_attention, out_of_memory_explained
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
        decision = self._policy.act(episode)
        moving = episode.turn < episode.max_turns and episode.rng.random() < 0.75
        legal = [action for action in Action if episode.info["action_mask"][action] and action.is_move == moving]
        return msgspec.structs.replace(decision, action=legal[episode.rng.integers(len(legal))])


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

    # A server must be able to read the adapter, and may not see this machine's temporary folder.
    scratch = tempfile.TemporaryDirectory(prefix="sate-gym-check-", dir=Path.cwd() if vllm_url else None)
    with scratch as folder, out_of_memory_explained():
        if "model" not in given:
            _save_random_model(Path(folder, "model"), cpu)
        for number, (style, recipe) in enumerate(recipes.items()):
            full = recipe.replace(model=given.get("model", Path(folder, "model")))
            print(f"{style}: {_try(full, Path(folder, str(number)))}", flush=True)
    print(f"Passed in {time.monotonic() - started:.0f} s.")


def _try(full: Recipe, out: Path) -> str:
    import torch

    from train_grpo.trainer import EpisodeTrainer

    gc.collect()
    if on_gpu := full.device == "gpu":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    recipe = full.replace(steps=STEPS, warmup_steps=0, val_questions=1, log_every=1, report_to="none", rollouts_every=0)
    data = open_data(recipe)
    trainer = EpisodeTrainer(recipe, recipe.model, data, Folder(out))
    data.training.policy = Wandering(data.training.policy)
    with closing(trainer.actor), cudnn_attention(recipe.cudnn_attention):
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


def _save_random_model(folder: Path, small: bool) -> None:
    """Of Qwen2.5-VL-3B's shape. A `small` one has a single narrow layer, and is made on the CPU."""
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    special = ["<pad>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>", "<unk>"]
    words = [*special, *ACTION_LETTERS]
    words += [f"w{number}" for number in range(len(words), 500 if small else 151_936)]
    core = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()  # so prompts have about as many tokens as real ones
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", eos_token="<|im_end|>", extra_special_tokens=special[2:-1]
    )
    template = (
        "{% for message in messages %}{{ message.role }} {% for part in message.content %}"
        "{{ '<|vision_start|><|image_pad|><|vision_end|>' if part.type == 'image' else part.text }}"
        "{% endfor %}<|im_end|>{% endfor %}assistant "
    )
    pictures = transformers.Qwen2VLImageProcessor(), tokenizer, transformers.Qwen2VLVideoProcessor()
    transformers.Qwen2_5_VLProcessor(*pictures, chat_template=template).save_pretrained(folder)
    width = 256 if small else 2048
    text = {
        "vocab_size": len(words),
        "hidden_size": width,
        "intermediate_size": 64 if small else 11008,
        "num_hidden_layers": 1 if small else 36,
        "num_attention_heads": width // 128,
        "num_key_value_heads": 2,
        "max_position_embeddings": 128_000,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]},
        "pad_token_id": 0,
        "bos_token_id": None,
        "eos_token_id": 1,
    }
    sizes = (32, 32, 2, 1) if small else (1280, 3420, 16, 32)
    vision = dict(zip(("hidden_size", "intermediate_size", "num_heads", "depth"), sizes, strict=True))
    config = transformers.Qwen2_5_VLConfig(
        text_config=text,
        vision_config=vision | {"out_hidden_size": width},
        vision_start_token_id=2,
        vision_end_token_id=3,
        image_token_id=4,
        video_token_id=5,
        tie_word_embeddings=True,
    )
    transformers.set_seed(0)
    with torch.device("cpu" if small else "cuda"):
        transformers.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)


if __name__ == "__main__":
    with plain_errors():
        typer.run(check)
