"""Load a model for training, and save it so that `hf:FOLDER` plays as it was trained to."""

import shutil
from pathlib import Path
from typing import Any

import peft
import torch

from sate_agents.config import Config, store_settings
from sate_agents.models.local.checkpoint import Checkpoint
from sate_agents.models.local.formatting import Formatter
from sate_agents.models.local.model import formatter_for, reply_limit
from sate_agents.models.settings import Loading
from sate_gym.core.errors import SettingError
from sate_gym.core.setting_fields import STORED
from train_grpo.folder import MANIFEST
from train_grpo.forward.cpu_kernels import speed_up
from train_grpo.recipe import Recipe
from train_grpo.trainable import only_language_learns, unfreeze, with_new_adapter

PROMPT_FILE, TRAINED_ON = "prompt.jinja", "trained_on.json"


def load(name: str, recipe: Recipe, device: str | None) -> tuple[Any, Formatter]:
    """The model under a new adapter or the one that `name` holds, with only the recipe's `train_parts` unfrozen.

    A `device` of None leaves the placing to FSDP.
    """
    config, path = recipe.config, Path(name).expanduser()
    loading = config.group(Loading)
    checkpoint = Checkpoint(str(path.resolve()) if path.is_dir() else name, loading.trust_remote_code)
    if checkpoint.config.is_encoder_decoder:
        raise SettingError(
            f"{name} is an encoder-decoder model. Train one whose decoder reads the conversation itself."
        )
    if not recipe.lora_rank and (loading.quantization or checkpoint.quantized_with):
        raise SettingError("Quantised weights cannot be trained themselves. Set a lora_rank above 0.")
    if checkpoint.adapter:
        rank = getattr(peft.PeftConfig.from_pretrained(checkpoint.name), "r", 0)
        if rank != recipe.lora_rank or not rank:
            raise SettingError(f"{name} is an adapter of rank {rank}. To go on training it, set lora_rank={rank}.")
    # Without an adapter the weights themselves are updated, and 16 bits would round small updates away.
    dtype = "bfloat16" if recipe.in_bf16 and recipe.lora_rank else "float32"
    model = checkpoint.load_base(device, dtype, loading.quantization).eval()
    torch.backends.cuda.enable_cudnn_sdp(recipe.cudnn_attention)
    if checkpoint.adapter:
        model = peft.PeftModel.from_pretrained(model, checkpoint.name, is_trainable=True)
        if only_language_learns(bare(model)) != (set(recipe.train_parts) == {"language"}):
            raise SettingError(f"{name} adapts other parts than train_parts names. Repeat those it was trained with.")
    else:
        model = with_new_adapter(model, recipe) if recipe.lora_rank else unfreeze(model, recipe)
    for weight in model.parameters():
        if weight.requires_grad:  # a connector that is trained whole
            weight.data = weight.data.float()
    speed_up(bare(model))
    return model, formatter_for(checkpoint, config, recipe.device == "cpu")


def bare(model: Any) -> Any:
    """The transformers model, with any adapter's layers in place."""
    return model.get_base_model() if isinstance(model, peft.PeftModel) else model


def save(model: Any, formatter: Formatter, recipe: Recipe, folder: Path) -> None:
    """Replace `folder`. A crash never leaves half a model under that name."""
    new, old = (folder.with_name(f".{folder.name}.{state}") for state in ("new", "old"))
    for leftover in (new, old):
        shutil.rmtree(leftover, ignore_errors=True)
    model.save_pretrained(new, **({"selected_adapters": ["default"]} if isinstance(model, peft.PeftModel) else {}))
    describe(formatter, recipe, new)
    if folder.exists():
        folder.rename(old)
    new.rename(folder)
    shutil.rmtree(old, ignore_errors=True)


def describe(formatter: Formatter, recipe: Recipe, folder: Path) -> None:
    """Put the processor and the settings of play beside the weights in `folder`."""
    formatter.processor.save_pretrained(folder)
    config = recipe.config
    settings = {name: value for name, value in config.given.items() if name in Config.marked(STORED)}
    if formatter.splitting is not None:  # "auto" would mean something else on another kind of machine
        settings["image_splitting"] = formatter.splitting
    if config.decoding == "generate":
        settings["max_tokens"] = reply_limit(config, formatter)
    if template := recipe.prompt_file:
        shutil.copyfile(template, folder / PROMPT_FILE)
        settings["prompt"] = PROMPT_FILE
    store_settings(folder, **settings)
    if (manifest := folder.parent / MANIFEST).exists():  # what it was trained on goes wherever the checkpoint goes
        shutil.copyfile(manifest, folder / TRAINED_ON)
