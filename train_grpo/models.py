"""Load a model, choose which of its parts learn, and save it so that `hf:FOLDER` plays as it was trained to."""

import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import peft
from torch import nn

from sate_agents.config import Config, store_settings
from sate_agents.models.local.checkpoint import Checkpoint
from sate_agents.models.local.formatting import Formatter
from sate_agents.models.local.model import formatter_for, reply_limit
from sate_agents.models.local.weights import with_adapter
from sate_agents.models.settings import Loading
from sate_agents.sate.prompts import is_authors, prompt_for
from sate_gym.core.errors import SettingError
from sate_gym.core.files import write_bytes
from sate_gym.core.settings import STORED
from sate_gym.sate.paper import wording
from train_grpo.config import Recipe
from train_grpo.folder import MANIFEST, TRAINED_ON
from train_grpo.forward.cpu_kernels import speed_up
from train_grpo.forward.log_probs import only_language_learns

PROMPT_FILE = "prompt.jinja"
_CONNECTOR = re.compile(r"connector|projector|merger|resampler|adapter|aligner|embed_vision|^mlp1$")
_ROUTERS = ("gate", "router", "shared_expert_gate")
"""They pick a mixture's experts, and an adapter on them would change which are used."""


def load(name: str, recipe: Recipe, device: str | None) -> tuple[Any, Formatter]:
    """The model under a new adapter or the one that `name` holds, with only the recipe's `train_parts` unfrozen.

    A `device` of None leaves the placing to FSDP.
    """
    config = recipe.config
    checkpoint, loading = open_checkpoint(name, recipe), config.group(Loading)
    # Without an adapter the weights themselves are updated, and 16 bits would round small updates away.
    dtype = "bfloat16" if recipe.in_bf16 and recipe.lora_rank else "float32"
    model = checkpoint.load_base(device, dtype, loading.quantization).eval()
    if checkpoint.adapter:
        model = with_adapter(model, checkpoint.name, trainable=True)
        if only_language_learns(bare(model)) != (set(recipe.train_parts) == {"language"}):
            raise SettingError(f"{name} adapts other parts than train_parts names. Repeat those it was trained with.")
    else:
        model = with_learning_parts(model, recipe)
    for weight in model.parameters():
        if weight.requires_grad:  # a connector that is trained whole
            weight.data = weight.data.float()
    if recipe.device == "cpu":  # the model cannot tell, as FSDP loads it on the CPU before it goes to the GPUs
        speed_up(bare(model))
    return model, formatter_for(checkpoint, config, recipe.device == "cpu")


def open_checkpoint(name: str, recipe: Recipe, stand_in: Callable[[Any], Any] | None = None) -> Checkpoint:
    """All of a model but its weights. Refused if the recipe cannot train it."""
    path, loading = Path(name).expanduser(), recipe.config.group(Loading)
    checkpoint = Checkpoint(str(path.resolve()) if path.is_dir() else name, loading.trust_remote_code, stand_in)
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
    return checkpoint


def with_learning_parts(model: Any, recipe: Recipe) -> Any:
    """A plain model under a new adapter, or else with only the recipe's `train_parts` unfrozen."""
    return _with_new_adapter(model, recipe) if recipe.lora_rank else _unfrozen(model, recipe)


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
    if (template := recipe.prompt_file) and is_authors(recipe.prompt):
        for one in wording.present(template):
            write_bytes(folder / wording.FOLDER / one.kind, one.content)
        settings["prompt"] = wording.FOLDER
        if prompt_for(config).reasons:  # the paper evaluates these at its own size and limit, whatever they learned at
            own = {"image_size", "max_tokens", *{"image_splitting"} - config.given.keys()}
            settings = {name: value for name, value in settings.items() if name not in own} | {"paper_variant": "grpo"}
    elif template:
        shutil.copyfile(template, folder / PROMPT_FILE)
        settings["prompt"] = PROMPT_FILE
    store_settings(folder, **settings)
    if (manifest := folder.parent / MANIFEST).exists():  # what it was trained on goes wherever the checkpoint goes
        shutil.copyfile(manifest, folder / TRAINED_ON)


def _with_new_adapter(model: Any, recipe: Recipe) -> Any:
    """LoRA on each linear layer of the parts that learn. A connector is small, and is trained whole."""
    roots = [name for part in ("language", "vision") if part in recipe.train_parts for name in _part(model, part)]
    connectors = _part(model, "connector") if "connector" in recipe.train_parts else []
    inside = tuple(f"{name}." for name in _connectors(model))
    targets = [
        name
        for root in roots
        for name, module in model.get_submodule(root).named_modules(prefix=root)
        if isinstance(module, nn.Linear) and not name.startswith(inside) and name.rpartition(".")[2] not in _ROUTERS
    ]
    if recipe.lora_layers:
        names = sorted({name.rpartition(".")[2] for name in targets})
        targets = [name for name in targets if name.rpartition(".")[2] in recipe.lora_layers]
        if unknown := [name for name in recipe.lora_layers if name not in names]:
            raise SettingError(f"lora_layers names {unknown[0]}, but this model's are: {', '.join(names)}.")
    if not targets:
        raise SettingError(
            "An adapter needs the language model or the vision encoder in train_parts. Or set lora_rank=0."
        )
    patterns = dict.fromkeys(re.sub(r"\\\.\d+(?=\\\.)", r"\\.\\d+", re.escape(name)) for name in targets)
    lora = peft.LoraConfig(
        r=recipe.lora_rank,
        lora_alpha=recipe.lora_alpha,
        lora_dropout=recipe.lora_dropout,
        target_modules="|".join(patterns),
        modules_to_save=connectors or None,
    )
    return peft.get_peft_model(model, lora)


def _unfrozen(model: Any, recipe: Recipe) -> Any:
    """Let the weights themselves of the chosen parts learn, and no others."""
    model.requires_grad_(False)
    for part in recipe.train_parts:
        for name in _part(model, part):
            model.get_submodule(name).requires_grad_(True)
    for name in _connectors(model):  # they may lie inside the vision encoder
        model.get_submodule(name).requires_grad_("connector" in recipe.train_parts)
    if "language" in recipe.train_parts:
        model.get_output_embeddings().requires_grad_(True)
    return model


def _part(model: Any, part: str) -> list[str]:
    """The names of the modules that make up a part."""
    if part == "connector":
        names = list(_connectors(model))
    else:
        module = model.get_decoder() if part == "language" else model.get_encoder(modality="image")
        names = [name for name, other in model.named_modules() if other is module and name]
    if not names:
        raise SettingError(f"No {part} part can be found in a {model.config.model_type} model. Change train_parts.")
    return names


def _connectors(module: Any, prefix: str = "", decoder: Any = None) -> Iterator[str]:
    """The outermost modules that are named like one. Qwen keeps them inside its vision encoder."""
    decoder = decoder or module.get_decoder()
    for name, child in module.named_children():
        if child is decoder or "audio" in name or next(child.parameters(), None) is None:
            continue
        if not _CONNECTOR.search(name):
            yield from _connectors(child, f"{prefix}{name}.", decoder)
        elif isinstance(child, nn.ModuleList):
            yield from (f"{prefix}{name}.{number}" for number in range(len(child)))
        else:
            yield prefix + name
