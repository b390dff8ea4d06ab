"""What the warm start and GRPO both add to transformers' `Trainer`: progress lines, a guard, and safe checkpoints."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list, reduce
from transformers import PrinterCallback, Trainer, TrainerCallback

from sate_gym.core.errors import SateGymError
from train_grpo.folder import COMPLETE
from train_grpo.logs import FIGURES, say

_QUIET_SECONDS = 10
_SHOWN = (*FIGURES, "shaped_reward")


def agreed(value: Any) -> Any:
    """The main process's value. Others may see a shared disk a little late."""
    return broadcast_object_list([value])[0]


class Progress(TrainerCallback):
    """A line for each validation, and one for training every few seconds, in place of the library's dictionaries."""

    def __init__(self, stage: str, trainer: Trainer) -> None:
        self._stage, self._spoke = stage, -float(_QUIET_SECONDS)
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(self)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        validating = "eval_reward" in logs
        if not validating and time.monotonic() - self._spoke < _QUIET_SECONDS:
            return
        names = [f"eval_{name}" for name in (*_SHOWN, "rows_reward")] if validating else _SHOWN
        shown = [name for name in names if name in logs] or [name for name in ["loss"] if name in logs]
        if shown:
            self._spoke = time.monotonic()
            figures = ", ".join(f"{name.removeprefix('eval_').replace('_', ' ')} {logs[name]:.3f}" for name in shown)
            say(f"{self._stage} {state.global_step}/{state.max_steps}{', validation' * validating}: {figures}")


class MarkComplete(TrainerCallback):
    """Marks a checkpoint once every process has written its part, and `finish` has added whatever else it needs."""

    def __init__(self, finish: Callable[[Path], None] = lambda _: None) -> None:
        self._finish = finish

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        PartialState().wait_for_everyone()
        if state.is_world_process_zero:
            checkpoint = Path(args.output_dir, f"checkpoint-{state.global_step}")
            self._finish(checkpoint)
            (checkpoint / COMPLETE).touch()


class StopOnBadGradient(TrainerCallback):
    """One such step would turn every weight to NaN, after which the library logs a loss of 0 and goes on."""

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        if not _finite((weight.grad for weight in model.parameters() if weight.grad is not None), args.device):
            raise _stopped(f"the gradient of step {state.global_step + 1} is NaN or infinite", args)

    def on_optimizer_step(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        if not _finite((weight for weight in model.parameters() if weight.requires_grad), args.device):
            raise _stopped(f"step {state.global_step + 1} has made some weights NaN or infinite", args)


@torch.no_grad()
def _finite(tensors: Iterable[Any], device: torch.device) -> bool:
    """On every process, so that all stop together."""
    own = [tensor.to_local() if hasattr(tensor, "to_local") else tensor for tensor in tensors]
    total = torch.stack([tensor.sum(dtype=torch.float32) for tensor in own]).sum() if own else torch.zeros(())
    return bool(reduce(total.to(device), "sum").isfinite())


def _stopped(reason: str, args: Any) -> SateGymError:
    return SateGymError(
        f"Training has stopped, because {reason}. Nothing of that step was saved, so the checkpoints in "
        f"{args.output_dir} are unharmed. To go on from one, give it as --model with a new --out, and try a lower "
        "learning_rate, bf16=false or cudnn_attention=false."
    )
