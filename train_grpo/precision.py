"""The number formats that TRL would choose otherwise as it sets up: 32 bits for what learns, and 16 for the rest."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def adapter_kept(model: Any) -> Iterator[None]:
    """TRL casts the adapter of a quantised model to bfloat16, in which small updates round away. This undoes it."""
    learning = [(weight, weight.data) for weight in model.parameters() if weight.requires_grad]
    yield
    for weight, values in learning:
        if weight.dtype != values.dtype:
            weight.data = values.to(weight.device)


@contextmanager
def lean_reference(args: Any) -> Iterator[None]:
    """Without an adapter, TRL loads the model again for the KL term: in float32, and under FSDP over every GPU."""

    def true(record: logging.LogRecord) -> bool:  # it warns that it will ignore these arguments, and then uses them
        return "`model_init_kwargs` will be ignored" not in record.getMessage()

    args.model_init_kwargs = {"dtype": "bfloat16" if args.bf16 else "float32", "device_map": None}
    logger = logging.getLogger("trl.trainer.grpo_trainer")
    logger.addFilter(true)
    try:
        yield
    finally:
        logger.removeFilter(true)


def round_like_policy(reference: Any) -> None:
    """The policy multiplies in bfloat16, but hands on float32 between layers. Other rounding would count as KL."""
    reference.get_input_embeddings().register_forward_hook(lambda _, __, output: output.float())
