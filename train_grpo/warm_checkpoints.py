"""Checkpoints within a warm start, so that one which is interrupted need not begin again."""

import copy
import time
from pathlib import Path
from typing import Any

from accelerate import PartialState
from transformers import TrainerCallback, TrainingArguments

from train_grpo.folder import COMPLETE, Folder, under_way
from train_grpo.grpo import agreed
from train_grpo.progress import say

EVERY_SECONDS = 300.0
"""By the clock, so that a short warm start writes none."""


class WarmCheckpoints(TrainerCallback):
    """Of the warm start that will be saved as `folder`. Its trainer must be given this object's `arguments`."""

    def __init__(self, arguments: TrainingArguments, folder: Path) -> None:
        self._folder, self._saved = Folder(under_way(folder)), time.monotonic()
        self.arguments = copy.copy(arguments)
        # The older one is deleted before the newer one is marked as complete, so one alone would not do.
        self.arguments.output_dir, self.arguments.save_total_limit = str(self._folder.path), 2

    def to_resume(self) -> str | None:
        """The newest that is complete."""
        if checkpoint := agreed(self._folder.last_checkpoint()):
            say(f"Resuming the warm start from step {checkpoint.name.removeprefix('checkpoint-')}.")
        return checkpoint and str(checkpoint)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        due = agreed(time.monotonic() - self._saved >= EVERY_SECONDS)
        control.should_save = due and state.global_step < state.max_steps

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        PartialState().wait_for_everyone()
        if state.is_world_process_zero:
            (self._folder.path / f"checkpoint-{state.global_step}" / COMPLETE).touch()
        self._saved = time.monotonic()
