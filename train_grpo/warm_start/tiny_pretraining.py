"""The tiny model's warm start, which stands in for a real model's pretraining.

First the vision encoder learns what a room holds. Then the language model learns what `warm_start=answering` teaches:
to answer once it has seen the evidence, and to move with one fixed probability whatever it sees. A model that starts
from nothing needs some 60,000 walks for that, so they are made from views that were rendered and encoded only once.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional
from transformers import TrainingArguments, set_seed

from sate_agents.chat import Picture
from sate_agents.models.local.formatting import Formatter
from sate_agents.policy import Episode
from sate_agents.sate.prompts import Prompt, prompt_for
from sate_gym.core.errors import SettingError
from sate_gym.core.images import Size
from sate_gym.metrics.sate import suffices
from sate_gym.runs.records import Decision
from sate_gym.sate.env import IMAGE_SIZE, MAX_TURNS
from sate_gym.sate.records import ACTION_LETTERS, OPTION_LETTERS, Action, Question, view_after
from sate_gym.worlds.search import Bays
from sate_gym.worlds.source import GeneratedSource, scene_of
from train_grpo import models
from train_grpo.config import Recipe
from train_grpo.folder import Folder
from train_grpo.logs import say
from train_grpo.sate.demonstrations import known_evidence
from train_grpo.training_sets import Episodes, TrainingSet
from train_grpo.warm_start.tiny_model import WIDTH, Muon, adam, build, optimise

_BATCH = 64
_FEATURES = 24
"""How many directions of a view's encoding are kept."""
_WALK_LENGTHS = (1, 2, 2, 3, 3, 4, 6, 8)
_MIRRORED = {"left arrow": "right arrow", "right arrow": "left arrow"}


class Room(NamedTuple):
    views: list[Picture]
    things: list[list[tuple[str, str]]]
    """For each view, the kinds and colours that the encoder should find in it."""
    questions: list[Question]


class Walk(NamedTuple):
    """Some turns of random moves through a room."""

    tokens: list[int]
    views: list[int]
    """Rows of the table of all views."""
    settled: list[bool]
    """For each turn, whether the evidence has been seen."""
    ways: list[tuple[float, float]]
    """For each turn, how the chance of moving is shared between left and right."""
    arrows: list[int]
    """For each turn, 0 if its view has no arrow, and else 1 or 2 by its kind."""
    options: list[str]
    answer: str


class TinyPretraining:
    """Builds the tiny model and teaches it, on the rooms of the `search` level."""

    fingerprint, cautions = None, ()

    def __init__(self, recipe: Recipe, training: TrainingSet) -> None:
        source = getattr(training.benchmark.env, "source", None) if isinstance(training, Episodes) else None
        if not isinstance(source, GeneratedSource) or source.spec.level.name != "search":
            raise SettingError("model=tiny learns generated:search, and knows no other words. Name a pretrained model.")
        self._recipe, self._source = recipe, source

    def teach(self, arguments: TrainingArguments, folder: Folder) -> None:
        """Save the taught model as the folder's warm start. One process does it all."""
        if arguments.process_index:
            return
        recipe = self._recipe
        set_seed(recipe.seed)
        rng = np.random.default_rng(recipe.seed)
        say(f"Warm start: rendering {recipe.tiny_scenes:,} rooms.")
        rooms = [_room(self._source, recipe.config.image_size or IMAGE_SIZE, rng) for _ in range(recipe.tiny_scenes)]
        questions = [question for room in rooms for question in room.questions]
        options = {text for question in questions for text in question.options if text}
        lines = {question.text for question in questions} | {f"{a}. {text}" for a in OPTION_LETTERS for text in options}
        model, formatter = build(lines)
        say("Warm start: learning to see.")
        features = _teach_seeing(model, formatter, rooms, recipe.tiny_steps * 3 // 2)
        say("Warm start: learning to answer.")
        walker = _Walker(rooms, formatter, prompt_for(recipe.config), rng)
        _teach_answering(model, formatter, features, walker, sorted(options), recipe)
        models.save(model, formatter, recipe, folder.warm_start)


def _room(source: GeneratedSource, size: Size, rng: np.random.Generator) -> Room:
    """A random round of questions. Their scenes differ in the arrow alone, on which no answer depends."""
    tasks = len(source.spec.level.tasks)
    first = source.sample(rng).index // tasks * tasks
    questions = [source.question(index) for index in range(first, first + tasks)]
    views = [Picture(source.load_view(questions[0], view, size)) for view in range(1, questions[0].num_views + 1)]
    scene = scene_of(source.spec, questions[0])
    assert isinstance(scene, Bays)
    things: list[list[tuple[str, str]]] = [[] for _ in views]
    for bay, thing in scene.subjects.values():  # a bay has one at most, so its kind and colour can be learned apart
        things[bay] += [(thing.kind, ""), ("paint", thing.colour)]
    things[scene.entrance] += [(thing.kind, "") for thing in scene.things if thing.kind.endswith("arrow")]
    return Room(views, things, questions)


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
        """It keeps to one direction, and passes the evidence on any of its turns."""
        start, room, question = self._questions[self.rng.integers(len(self._questions))]
        options = [str(text) for text in self.rng.permutation([text for text in question.options if text])]
        move, sufficient = Action(int(self.rng.integers(2))), known_evidence(question).sufficient
        views, moves = [sufficient[0][0]], [move] * (turns - 1)
        for _ in range(self.rng.integers(turns)):
            views[0] = view_after(views[0], Action(1 - move), question.num_views)
        for _ in moves:
            views.append(view_after(views[-1], move, question.num_views))
        asked = {"question": question.text, "options": [*options, "", "", ""][:5], "num_views": question.num_views}
        observations = [{"image": room.views[view - 1].pixels, **asked} for view in views]
        episode = Episode(observations, [], MAX_TURNS, [Decision(move, move.letter) for move in moves])
        tokens = self._formatter.tokens(self._formatter.text(self._prompt.conversation(episode)))
        return Walk(
            [own for token in tokens for own in (self._picture_tokens if token == self._placeholder else [token])],
            [start + view - 1 for view in views],
            [suffices(views[: turn + 1], sufficient) for turn in range(turns)],
            [(0.5, 0.5), *[(1.0 - move, float(move))] * (turns - 1)],
            [sum(n * ((kind, "") in room.things[view - 1]) for n, kind in enumerate(_MIRRORED, 1)) for view in views],
            options,
            question.options[OPTION_LETTERS.index(question.answer)],
        )


def _teach_seeing(model: Any, formatter: Formatter, rooms: Sequence[Room], steps: int) -> torch.Tensor:
    """Teach the encoder which things a room holds and how many of each kind, and return every view's encoding."""
    placeholder = formatter.processor.image_token
    pixels = torch.cat(
        [formatter.inputs([placeholder * len(room.views)], [room.views])["pixel_values"][0] for room in rooms]
    )
    of_view = [shown for room in rooms for shown in room.things]
    things = sorted({thing for shown in of_view for thing in shown})
    kinds = sorted({kind for kind, _ in things})
    both = of_view, [[(_MIRRORED.get(kind, kind), colour) for kind, colour in shown] for shown in of_view]
    present = torch.tensor([[[thing in shown for thing in things] for shown in side] for side in both]).float()
    counts = torch.tensor(
        [[[sum(own == kind for own, _ in shown) for kind in kinds] for shown in side] for side in both]
    )
    telling = torch.tensor([1.0 if shown else 0.3 for shown in of_view])
    naming, counting = (torch.nn.Linear(WIDTH, size) for size in (len(things), len(kinds) * (int(counts.max()) + 1)))

    def encode(some: torch.Tensor) -> torch.Tensor:
        encoded: torch.Tensor = model.get_image_features(some[None]).pooler_output[0]
        return encoded

    def loss() -> torch.Tensor:
        batch = torch.multinomial(telling, _BATCH, replacement=True)
        mirrored = int(torch.rand(()) < 0.5)
        encoded = encode(pixels[batch].flip(-1) if mirrored else pixels[batch])
        named = functional.binary_cross_entropy_with_logits(naming(encoded), present[mirrored, batch]) * len(things) / 2
        return named + functional.cross_entropy(
            counting(encoded).view(_BATCH * len(kinds), -1), counts[mirrored, batch].flatten()
        )

    parts = torch.nn.ModuleList([model.model.vision_model, model.model.connector, naming, counting])
    optimise(loss, [adam(parts.parameters(), 3e-3)], steps)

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
    model: Any, formatter: Formatter, features: torch.Tensor, walker: _Walker, options: list[str], recipe: Recipe
) -> None:
    language, pad = model.model.text_model, formatter.tokenizer.pad_token_id
    letters = torch.tensor(formatter.tokenizer.convert_tokens_to_ids(list(ACTION_LETTERS)))
    # Knowing an answer and finding its letter are slow to learn at once, so the first layer is also asked for the text.
    hint = torch.nn.Sequential(torch.nn.RMSNorm(WIDTH), torch.nn.Linear(WIDTH, len(options)))
    # A pretrained model notices a sign without being asked. What to do about it is left to the reward.
    noticing = torch.nn.Linear(WIDTH, 1 + len(_MIRRORED))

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
        ways = torch.tensor([shares for walk in walks for shares in walk.ways])
        moving, rate = (log_probs[:, : Action.A] * ways).sum(1), recipe.warm_move_rate
        texts = torch.tensor([options.index(walk.answer) for walk in of_turn])
        hinted = functional.cross_entropy(hint(output.hidden_states[1][deciding][settled]), texts[settled])
        arrows = torch.tensor([arrow for walk in walks for arrow in walk.arrows])
        noticed = functional.cross_entropy(noticing(output.last_hidden_state[deciding]), arrows)
        total: torch.Tensor = hinted + noticed - ((1 - rate) * answering + rate * moving).mean()
        return total

    matrices = {weight for weight in language.layers.parameters() if weight.ndim == 2}
    every = list(torch.nn.ModuleList([language, model.lm_head, hint, noticing]).parameters())
    optimisers = [Muon([w for w in every if w in matrices], 4e-3), adam([w for w in every if w not in matrices], 4e-3)]
    optimise(loss, optimisers, recipe.tiny_steps)
