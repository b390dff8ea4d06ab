"""Load weights, or stop. The libraries fill in what does not fit with random numbers, and only print a remark."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming

from sate_gym.core.errors import SateGymError, quoted, require

_NOT_LEARNT = re.compile(
    r"(num_batches_tracked|position_ids?|inv_freq|masked_bias|(attn|attention)\.bias|causal_mask)$"
)
"""Counters and tables that some versions of a model store, and others compute."""


def load_whole(model_class: Any, name: str, unused: tuple[str, ...] = (), **options: Any) -> Any:
    """`from_pretrained`, refusing a checkpoint that lacks a weight of the model, or has one that its layers lack.

    A checkpoint may hold whole parts that the model does without, such as another task's head or an audio encoder.

    Args:
        model_class: One of transformers' `Auto` classes.
        name: A Hub repository or a folder.
        unused: The beginnings of the names of weights that the caller never runs.
        **options: Further arguments of `from_pretrained`.
    """
    model, report = model_class.from_pretrained(name, output_loading_info=True, **options)
    missing, spare = (
        [key for key in report[kind] if not (key.startswith(unused) or _NOT_LEARNT.search(key))]
        for kind in ("missing_keys", "unexpected_keys")
    )
    if missing:
        instead = f" It has {_some(spare)} that the model does not know." if spare else ""
        raise SateGymError(
            f"{name} lacks {_some(missing)}, so those layers would be random.{instead} Save it again with "
            "save_pretrained, after merge_and_unload if it had an adapter, or use the transformers that saved it."
        )
    if left_out := [key for key in spare if _belongs_in(model, key)]:
        raise SateGymError(
            f"{name} has {_some(left_out)} that the model of its config.json has no place for, so another model would "
            "be run than was saved. Restore its own config.json. If they really are spare, load it and save it again."
        )
    return model


def with_adapter(model: Any, name: str, trainable: bool = False) -> Any:
    """A PEFT model in which every weight of the adapter `name` is loaded, and acts through the model's own layers."""
    peft = require("peft", "hf")
    config = peft.PeftConfig.from_pretrained(name)
    kind = config.peft_type.value
    if config.is_prompt_learning or kind in ("POLY", "XLORA") or getattr(config, "alora_invocation_tokens", None):
        raise SateGymError(
            f"{name} is a {kind} adapter that acts outside the model's layers, as virtual tokens do, so it would have "
            "no effect here. Use a plain LoRA adapter, or wrap this model in a ChatModel of your own."
        )
    renamed = {  # an adapter keeps the names that its model's layers had when it was trained
        step.source_patterns[0]: step.target_patterns[0]
        for step in get_model_conversion_mapping(model, add_legacy=False)
        if type(step) is WeightRenaming and not step.scope_prefix and step.source_patterns[0].startswith("^")
    }
    try:
        return peft.PeftModel.from_pretrained(
            model, name, is_trainable=trainable, key_mapping=renamed, strict_adapter_check="error"
        )
    except RuntimeError as error:
        if not (found := re.findall(r"(missing|unexpected) adapter keys: \['([^']*)", str(error))):
            raise
        said = {"missing": "it lacks", "unexpected": "the model has no place for"}
        raise SateGymError(
            f"The adapter {name} does not fit its base model: "
            f"{', and '.join(f'{said[fault]} {quoted(key, 120)}' for fault, key in found)}. Check "
            "base_model_name_or_path in its adapter_config.json, or merge it with the libraries that trained it."
        ) from error


@contextmanager
def without_adapter(model: Any) -> Iterator[None]:
    """The model as it was before its adapter, if it has one. Pictures keep their features, which may be cached."""
    layers = [layer for layer in model.modules() if hasattr(layer, "disable_adapters") and hasattr(layer, "base_layer")]
    if getattr(model, "peft_config", None):
        language = set(model.get_decoder().modules())
        if any(one.modules_to_save for one in model.peft_config.values()) or not language.issuperset(layers):
            raise SateGymError("frozen_answerer needs an adapter of the language model alone. Leave it out.")
    learning = [(weight, weight.requires_grad) for layer in layers for weight in layer.parameters()]
    try:
        for layer in layers:
            layer.enable_adapters(False)
        yield
    finally:
        for layer in layers:
            layer.enable_adapters(True)
        for weight, learns in learning:  # PEFT switches those too
            weight.requires_grad_(learns)


def _belongs_in(model: Any, key: str) -> bool:
    """Whether a weight that was passed over lies in one of the model's layers, or in a stack of them."""
    module, parts = model, key.split(".")
    if parts[0] == model.base_model_prefix and not hasattr(model, parts[0]):
        del parts[0]
    in_stack = False
    for part in parts:
        if not isinstance(child := getattr(module, part, None), nn.Module):
            break
        module, in_stack = child, in_stack or isinstance(child, nn.ModuleList)
    if isinstance(module, nn.ModuleList):  # some models store further layers, for speculative decoding
        return not getattr(model.config.get_text_config(), "num_nextn_predict_layers", 0)
    if getattr(model, "is_quantized", False):  # each tool stores its own statistics
        return "lora_" in key
    return in_stack or isinstance(getattr(module, "weight", None), nn.Parameter)


def _some(keys: Iterable[str]) -> str:
    names = sorted(keys)
    return f"{len(names):,} weight{'s' * (len(names) > 1)} (the first is {quoted(names[0], 120)})"
