"""The tiny model's warm start, which stands in for a real model's pretraining.

First the vision encoder learns what a room holds. Then the language model learns to answer once it has seen the
evidence, and to move with one fixed probability on every turn, whatever it sees. When to move is left to GRPO.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional
from transformers import set_seed

from sate_agents.models.formatting import Formatter
from sate_agents.policy import Episode
from sate_agents.sate.prompts import Prompt
from sate_gym.metrics.evidence import suffices
from sate_gym.runs.records import Decision
from sate_gym.sate.actions import ACTION_LETTERS, OPTION_LETTERS, Action, view_after
from sate_gym.sate.envs import IMAGE_SIZE, MAX_TURNS
from sate_gym.sate.records import Question
from train_grpo import models
from train_grpo.demo import tiny
from train_grpo.demo.muon import Muon
from train_grpo.demo.rooms import Room, draw_rooms
from train_grpo.progress import say
from train_grpo.recipe import Recipe

_BATCH = 64
_WALK_LENGTHS = (2, 2, 2, 2, 3, 4)
_FEATURES = 24
"""How many directions of a view's encoding are kept."""


class Walk(NamedTuple):
    """Some turns of random moves through a room."""

    tokens: list[int]
    views: list[int]
    """Rows of the table of all views."""
    settled: list[bool]
    """For each turn, whether the evidence has been seen."""
    options: list[str]
    answer: str


def teach_perception(recipe: Recipe, folder: Path) -> None:
    set_seed(recipe.seed)
    config, rng = recipe.config, np.random.default_rng(recipe.seed)
    say(f"Warm start: rendering {recipe.tiny_scenes:,} rooms.")
    rooms = draw_rooms(recipe.data, config.image_size or IMAGE_SIZE, recipe.tiny_scenes, rng)
    questions = [question for room in rooms for question in room.questions]
    options = {text for question in questions for text in question.options if text}
    lines = {question.text for question in questions} | {f"{a}. {text}" for a in OPTION_LETTERS for text in options}
    model, formatter = tiny.build(lines)
    say("Warm start: learning to see.")
    features = _teach_seeing(model, formatter, rooms, recipe.tiny_steps * 3 // 2)
    say("Warm start: learning to answer.")
    walker = _Walker(rooms, formatter, Prompt(config.prompt, config.last_turn), rng)
    _teach_answering(model, formatter, features, walker, sorted(options), recipe)
    models.save(model, formatter, recipe, folder)


def _teach_seeing(model: Any, formatter: Formatter, rooms: Sequence[Room], steps: int) -> torch.Tensor:
    """Teach the encoder which things a room holds and how many of each kind, and return every view's encoding."""
    placeholder = formatter.processor.image_token
    pixels = torch.cat(
        [formatter.inputs([placeholder * len(room.views)], [room.views])["pixel_values"][0] for room in rooms]
    )
    things = sorted({thing for room in rooms for thing in room.things})
    kinds = sorted({kind for kind, _ in things})
    of_view = [room for room in rooms for _ in room.views]
    present = torch.tensor([[thing in room.things for thing in things] for room in of_view]).float()
    counts = torch.tensor([[sum(own == kind for own, _ in room.things) for kind in kinds] for room in of_view])
    telling = torch.tensor(
        [1.0 if _settles(room.questions[0], [view + 1]) else 0.3 for room in rooms for view in range(len(room.views))]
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


class _Walker:
    """Makes walks, in the words that the policy will be given. Options are shuffled anew each time."""

    def __init__(self, rooms: Sequence[Room], formatter: Formatter, prompt: Prompt, rng: np.random.Generator) -> None:
        starts = np.cumsum([0, *(len(room.views) for room in rooms)]).tolist()
        self._questions = [(start, room, q) for start, room in zip(starts, rooms, strict=False) for q in room.questions]
        self._formatter, self._prompt, self.rng = formatter, prompt, rng
        self._placeholder = formatter.tokenizer.convert_tokens_to_ids(formatter.processor.image_token)
        picture = formatter.inputs([formatter.processor.image_token], [rooms[0].views[:1]], whole=False)
        self._picture_tokens: list[int] = picture["input_ids"][0].tolist()

    def walk(self, turns: int) -> Walk:
        start, room, question = self._questions[self.rng.integers(len(self._questions))]
        options = [str(text) for text in self.rng.permutation([text for text in question.options if text])]
        moves = [Action(move) for move in self.rng.integers(2, size=turns - 1)]
        views = [int(self.rng.integers(question.num_views)) + 1]
        for move in moves:
            views.append(view_after(views[-1], move, question.num_views))
        asked = {"question": question.text, "options": [*options, "", "", ""][:5], "num_views": question.num_views}
        observations = [{"image": room.views[view - 1].pixels, **asked} for view in views]
        episode = Episode(observations, [], MAX_TURNS, [Decision(move, move.letter) for move in moves])
        tokens = self._formatter.tokens(self._formatter.text(self._prompt.conversation(episode)))
        return Walk(
            [own for token in tokens for own in (self._picture_tokens if token == self._placeholder else [token])],
            [start + view - 1 for view in views],
            [_settles(question, views[: turn + 1]) for turn in range(turns)],
            options,
            question.options[OPTION_LETTERS.index(question.answer)],
        )


def _teach_answering(
    model: Any, formatter: Formatter, features: torch.Tensor, walker: _Walker, options: list[str], recipe: Recipe
) -> None:
    language, pad = model.model.text_model, formatter.tokenizer.pad_token_id
    letters = torch.tensor(formatter.tokenizer.convert_tokens_to_ids(list(ACTION_LETTERS)))
    # Knowing an answer and finding its letter are slow to learn at once, so the first layer is also asked for the text.
    hint = torch.nn.Sequential(torch.nn.RMSNorm(tiny.WIDTH), torch.nn.Linear(tiny.WIDTH, len(options)))

    def loss() -> torch.Tensor:
        turns = int(walker.rng.choice(_WALK_LENGTHS))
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
        moving, rate = log_probs[:, : Action.A].mean(1), recipe.tiny_move_rate
        texts = torch.tensor([options.index(walk.answer) for walk in of_turn])
        hinted = functional.cross_entropy(hint(output.hidden_states[1][deciding][settled]), texts[settled])
        total: torch.Tensor = hinted - ((1 - rate) * answering + rate * moving).mean()
        return total

    matrices = {weight for weight in language.layers.parameters() if weight.ndim == 2}
    every = list(torch.nn.ModuleList([language, model.lm_head, hint]).parameters())
    optimisers = [Muon([w for w in every if w in matrices], 4e-3), _adam([w for w in every if w not in matrices], 4e-3)]
    _optimise(loss, optimisers, recipe.tiny_steps)


def _settles(question: Question, views: Sequence[int]) -> bool:
    return question.evidence is not None and suffices(views, question.evidence.sufficient)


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
