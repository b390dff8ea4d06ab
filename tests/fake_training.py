"""A training's first step on a fake GPU, with every episode at its longest, and the memory that it took."""

import gc
import os
from collections import defaultdict
from typing import NamedTuple

import torch
import transformers
from accelerate.state import AcceleratorState
from fake_gpu import plug_in
from transformers.initialization import no_init_weights

from sate_agents.models.local.decoder import Decoder
from sate_agents.models.local.model import formatter_for
from train_grpo import models
from train_grpo.data import open_data
from train_grpo.folder import Folder
from train_grpo.plan.estimate import estimate
from train_grpo.plan.lengths import Prolonged, Script
from train_grpo.plan.shapes import shape_config, shape_processor
from train_grpo.trainer import EpisodeTrainer

_WORD, _END = 100, 1


class Measured(NamedTuple):
    held: float
    """The bytes that stay after the step, over their estimate without its allowance for encoded views."""
    sampling: float
    """What sampling added at its peak, over its estimate."""
    learning: float
    peak: float
    """The greater of the two with all that is held, over the estimated peak."""


def _without_weights(kind, folder, *_, dtype, device_map=None, output_loading_info=False, **__):
    dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype
    with torch.device(device_map or "cuda"), no_init_weights():
        model = kind._from_config(transformers.AutoConfig.from_pretrained(folder), dtype=dtype)
    model.tie_weights()
    return (model, defaultdict(set)) if output_loading_info else model


def _lengthened(draft, tokens):
    draft.tokens[:], draft.log_probs[:] = [_WORD] * tokens, [0.0] * tokens


def _step(self, batch, step=Decoder._step):
    """One pass stands for all those that write a reply of the greatest length."""
    for row, draft in enumerate(self._writing):
        batch.lengths[row] += draft.max_tokens - 1 - len(draft.tokens)
        _lengthened(draft, draft.max_tokens - 1)
    finished = step(self, batch)
    for draft in finished:
        draft.tokens[-1] = _END
    return finished


def _generate(self, generate=Decoder._generate):
    """Likewise, but here the KV cache lacks the last reply."""
    limit = self.waiting[0].max_tokens
    for draft in self.waiting:
        draft.max_tokens = min(limit, 2)
    drafts = generate(self)
    for draft in drafts if limit > 1 else ():
        _lengthened(draft, limit)
        draft.tokens[-1] = _END
    return drafts


def fake_process():
    """Models are built on a fake GPU in the place of being loaded, and the libraries forget the real machine."""
    AcceleratorState._reset_state(reset_partial_state=True)
    for name in [name for name in os.environ if name.startswith("ACCELERATE_")]:
        del os.environ[name]
    for known in vars(transformers.utils.import_utils).values():
        if getattr(known, "__name__", "").startswith("is_torch") and hasattr(known, "cache_clear"):
            known.cache_clear()
    transformers.PreTrainedModel.from_pretrained = classmethod(_without_weights)
    Decoder._step, Decoder._generate = _step, _generate
    gc.freeze()  # or every collection would go through all that the libraries have imported
    return plug_in()


def one_step(gpu, recipe, out, apart=True):
    """With `apart`, each episode has a question of its own, so that they share as little as the estimate assumes."""
    checkpoint = models.open_checkpoint(recipe.model, recipe)
    script = Script(recipe, formatter_for(checkpoint, recipe.config, on_cpu=False))
    expected = estimate(recipe, checkpoint.config, script.longest(open_data(recipe), None).training)
    gc.collect()
    before, began, peaks = gpu.allocated, [], {}

    class Measuring(EpisodeTrainer):
        def play(self, *given):
            began.append(gpu.allocated)
            gpu.peak = 0
            played = super().play(*given)
            peaks["sampling"], gpu.peak = gpu.peak - began[0], 0
            return played

    class BeforeUpdate(transformers.TrainerCallback):
        def on_pre_optimizer_step(self, *_, **__):
            peaks["learning"] = gpu.peak - began[0]

    trainer = Measuring(recipe, recipe.model, data := open_data(recipe), Folder(out), resuming=True)
    trainer.args.eval_strategy = trainer.args.save_strategy = "no"
    trainer.add_callback(BeforeUpdate())
    for part in data.training.parts:
        part.policy = Prolonged(part.policy, recipe)
    if apart:
        data.training.play_drawn = lambda draws, members, play=data.training.play_drawn: play(
            range(len(draws)), members
        )
    trainer.train()
    held, planned = gpu.allocated - before, sum(expected.held.values()) - expected.held.get("encoded views", 0)
    phases = [peaks[phase] / sum(expected.phases[phase].values()) for phase in ("sampling", "learning")]
    whole = (held + max(peaks.values())) / (expected.peak - expected.held.get("encoded views", 0))
    return Measured(held / planned, *phases, whole)


def save_shape(name, folder, layers):
    """The true widths and vocabulary, with a tokenizer of few words, which is quicker to load."""
    config = shape_config(name, layers)
    config.architectures = [type(config).__name__.replace("Config", "ForConditionalGeneration")]
    config.save_pretrained(folder)
    shape_processor(name, narrow=True).save_pretrained(folder)
    return folder
