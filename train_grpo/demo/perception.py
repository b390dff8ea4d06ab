"""The tiny model's warm start, which stands in for a real model's pretraining.

First the vision encoder learns what a room holds. Then the language model learns to answer once it has seen the
evidence, and to move with one fixed probability on every turn, whatever it sees. When to move is left to GRPO.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from transformers import TrainingArguments, set_seed

from sate_agents.models.local.formatting import Formatter
from sate_gym.sate.actions import ACTION_LETTERS, OPTION_LETTERS, Action
from sate_gym.sate.envs import IMAGE_SIZE
from sate_gym.worlds.source import GeneratedSource
from train_grpo import models
from train_grpo.demo import tiny
from train_grpo.demo.muon import Muon
from train_grpo.demo.rooms import Room, draw_rooms, generated_source
from train_grpo.demo.walkers import Searcher, Walker, settles
from train_grpo.progress import say
from train_grpo.recipe import Recipe
from train_grpo.training_sets import TrainingSet
from train_grpo.walks import prompt_of

_BATCH = 64
_FEATURES = 24
"""How many directions of a view's encoding are kept."""


class Perception:
    """Builds the tiny model and teaches it. One process does it all."""

    fingerprint: str | None = None

    def __init__(self, recipe: Recipe, training: TrainingSet) -> None:
        self._recipe, self._source = recipe, generated_source(training)

    def teach(self, arguments: TrainingArguments, folder: Path) -> None:
        if arguments.process_index == 0:
            _teach(self._recipe, self._source, folder)


def _teach(recipe: Recipe, source: GeneratedSource, folder: Path) -> None:
    set_seed(recipe.seed)
    config, rng = recipe.config, np.random.default_rng(recipe.seed)
    say(f"Warm start: rendering {recipe.tiny_scenes:,} rooms.")
    rooms = draw_rooms(source, config.image_size or IMAGE_SIZE, recipe.tiny_scenes, rng)
    searching = source.spec.level.name == "search"
    questions = [question for room in rooms for question in room.questions]
    options = {text for question in questions for text in question.options if text}
    lines = {question.text for question in questions} | {f"{a}. {text}" for a in OPTION_LETTERS for text in options}
    model, formatter = tiny.build(lines)
    say("Warm start: learning to see.")
    features = _teach_seeing(model, formatter, rooms, recipe.tiny_steps * 3 // 2, searching)
    say("Warm start: learning to answer.")
    walker = (Searcher if searching else Walker)(rooms, formatter, prompt_of(recipe), rng)
    _teach_answering(model, formatter, features, walker, sorted(options), recipe)
    models.save(model, formatter, recipe, folder)


def _teach_seeing(model: Any, formatter: Formatter, rooms: Sequence[Room], steps: int, searching: bool) -> torch.Tensor:
    """Teach the encoder which things a room holds and how many of each kind, and return every view's encoding."""
    placeholder = formatter.processor.image_token
    pixels = torch.cat(
        [formatter.inputs([placeholder * len(room.views)], [room.views])["pixel_values"][0] for room in rooms]
    )
    of_view = [shown for room in rooms for shown in room.things]
    things = sorted({thing for shown in of_view for thing in shown})
    kinds = sorted({kind for kind, _ in things})
    present = torch.tensor([[thing in shown for thing in things] for shown in of_view]).float()
    counts = torch.tensor([[sum(own == kind for own, _ in shown) for kind in kinds] for shown in of_view])
    telling = torch.tensor(
        [1.0 if _tells(room, view + 1, searching) else 0.3 for room in rooms for view in range(len(room.views))]
    )
    naming, counting = (
        torch.nn.Linear(tiny.WIDTH, size) for size in (len(things), len(kinds) * (int(counts.max()) + 1))
    )

    def encode(some: torch.Tensor) -> torch.Tensor:
        encoded: torch.Tensor = model.get_image_features(some[None]).pooler_output[0]
        return encoded

    def loss() -> torch.Tensor:
        batch = torch.multinomial(telling, _BATCH, replacement=True)
        encoded = encode(pixels[batch].flip(-1) if torch.rand(()) < 0.5 else pixels[batch])
        named = functional.binary_cross_entropy_with_logits(naming(encoded), present[batch]) * len(things) / 2
        return named + functional.cross_entropy(
            counting(encoded).view(_BATCH * len(kinds), -1), counts[batch].flatten()
        )

    parts = torch.nn.ModuleList([model.model.vision_model, model.model.connector, naming, counting])
    _optimise(loss, [_adam(parts.parameters(), 3e-3)], steps)

    # The language model learns much sooner from features of equal strength, so the connector is made to whiten them.
    with torch.no_grad():
        encoded = torch.cat([encode(some) for some in pixels.split(512)])
        _, strengths, directions = torch.linalg.svd(encoded, full_matrices=False)
        whitening = directions[:_FEATURES].T @ (directions[:_FEATURES] / strengths[:_FEATURES, None])
        whitening *= model.config.text_config.initializer_range / (encoded @ whitening).std()
        projection = model.model.connector.modality_projection.proj.weight
        projection.copy_(whitening @ projection)
        features: torch.Tensor = encoded @ whitening
    return features


def _teach_answering(
    model: Any, formatter: Formatter, features: torch.Tensor, walker: Walker, options: list[str], recipe: Recipe
) -> None:
    language, pad = model.model.text_model, formatter.tokenizer.pad_token_id
    letters = torch.tensor(formatter.tokenizer.convert_tokens_to_ids(list(ACTION_LETTERS)))
    # Knowing an answer and finding its letter are slow to learn at once, so the first layer is also asked for the text.
    hint = torch.nn.Sequential(torch.nn.RMSNorm(tiny.WIDTH), torch.nn.Linear(tiny.WIDTH, len(options)))

    def loss() -> torch.Tensor:
        turns = int(walker.rng.choice(walker.lengths))
        walks = [walker.walk(turns) for _ in range(_BATCH)]
        # Each walk ends in one more move, so that every turn is decided just before a move's token.
        width = max(len(walk.tokens) for walk in walks) + 1
        tokens = torch.tensor([[*walk.tokens, int(letters[0]), *[pad] * width][:width] for walk in walks])
        deciding, tokens = torch.isin(tokens[:, 1:], letters), tokens[:, :-1]
        pictured = (tokens == model.config.image_token_id)[..., None]
        seen = features[[view for walk in walks for view in walk.views]]
        inputs = language.embed_tokens(tokens).masked_scatter(pictured, seen)
        output = language(inputs_embeds=inputs, use_cache=False, output_hidden_states=True)

        of_turn = [walk for walk in walks for _ in range(turns)]
        legal = torch.arange(len(letters)) < torch.tensor([[Action.A + len(walk.options)] for walk in of_turn])
        right = torch.tensor([[Action.A + walk.options.index(walk.answer)] for walk in of_turn])
        settled = torch.tensor([known for walk in walks for known in walk.settled])
        logits = model.lm_head(output.last_hidden_state[deciding])[:, letters]
        log_probs = logits.masked_fill(~legal, -torch.inf).log_softmax(1)
        # Before the evidence has been seen, any answer will do. The odds of moving are the same either way.
        answering = torch.where(settled, log_probs.gather(1, right)[:, 0], log_probs[:, Action.A :].logsumexp(1))
        ways = torch.tensor([shares for walk in walks for shares in walk.ways])
        moving, rate = (log_probs[:, : Action.A] * ways).sum(1), recipe.tiny_move_rate
        texts = torch.tensor([options.index(walk.answer) for walk in of_turn])
        hinted = functional.cross_entropy(hint(output.hidden_states[1][deciding][settled]), texts[settled])
        total: torch.Tensor = hinted - ((1 - rate) * answering + rate * moving).mean()
        return total

    matrices = {weight for weight in language.layers.parameters() if weight.ndim == 2}
    every = list(torch.nn.ModuleList([language, model.lm_head, hint]).parameters())
    optimisers = [Muon([w for w in every if w in matrices], 4e-3), _adam([w for w in every if w not in matrices], 4e-3)]
    _optimise(loss, optimisers, recipe.tiny_steps)


def _tells(room: Room, view: int, searching: bool) -> bool:
    return bool(room.things[view - 1]) if searching else settles(room.questions[0], [view])


def _adam(parameters: Iterable[torch.nn.Parameter], rate: float) -> torch.optim.Optimizer:
    return torch.optim.AdamW(parameters, rate, betas=(0.9, 0.98), weight_decay=0.03, fused=True)


def _optimise(loss: Callable[[], torch.Tensor], optimisers: Sequence[torch.optim.Optimizer], steps: int) -> None:
    """The learning rate rises for a twentieth of the steps, and falls to nothing over the last half."""
    parameters = [weight for optimiser in optimisers for weight in optimiser.param_groups[0]["params"]]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(one, lambda step: min(1, 20 * (step + 1) / steps, 2 * (1 - step / steps)))
        for one in optimisers
    ]
    for _ in range(steps):
        loss().backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
