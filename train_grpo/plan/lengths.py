"""How long a training's episodes can be, found by playing a few with scripted replies in the place of the model.

They go through the recipe's own data, wrappers, prompt and rewards, so a fault in any of those shows here.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace

from sate_agents.chat import Message, Picture, Reply, Request
from sate_agents.models.local.formatting import Formatter
from sate_agents.models.local.model import reply_limit
from sate_agents.policy import CALLS, Episode, Policy
from train_grpo.config import Recipe, StandIn
from train_grpo.data import Data
from train_grpo.plan.estimate import EpisodeSize, Lengths
from train_grpo.rules import training_rules
from train_grpo.training_sets import TrainingSet
from train_grpo.warm_start.supervised import Imitation

_QUESTIONS, _DEMONSTRATIONS = 3, 8
"""How many are tried, of each source."""
_WORD, _LAST_TURN = " look", "last turn"


class _Exchange(NamedTuple):
    """A prompt and its reply."""

    text: list[int]
    """With one placeholder for each picture."""
    pictures: list[int]
    """The tokens that each becomes."""
    written: int

    @property
    def tokens(self) -> int:
        return len(self.text) + sum(self.pictures) - len(self.pictures) + self.written


class Script(StandIn):
    """Replies as briefly as it may, or else at full length, and notes the size of all that it is asked."""

    configured = True

    def __init__(self, recipe: Recipe, formatter: Formatter) -> None:
        super().__init__(formatter)
        self._recipe, self._long, self._reasons = recipe, True, recipe.reasons
        self._limit = 1 if recipe.decoding == "choose" else reply_limit(recipe.config, formatter)
        self._pictures: dict[tuple[int, ...], int] = {}

    def longest(self, data: Data, warm_start: Any) -> Lengths:
        """Every turn is used, every reply has `max_tokens`, and the last is asked for again as often as it may be."""
        recipe, warm = self._recipe, None
        if isinstance(warm_start, Imitation):
            if hasattr(type(warm_start.shown), "formatter"):  # or it would fetch the model's own
                warm_start.shown.formatter = self.formatter
            turns = map(warm_start.shown.turns, range(min(_DEMONSTRATIONS, len(warm_start.shown.episodes))))
            warm = _longest([self._exchange(*turn) for turn in episode] for episode in turns)
        if not recipe.steps and not recipe.warm_start:
            return Lengths(warm_start=warm)
        self._long = True
        training = _longest(calls for part in data.training.parts for calls in self._play(part, _QUESTIONS))
        warm = training if recipe.warm_start else warm
        if not recipe.steps:
            return Lengths(warm_start=warm)
        parts = [part for questions in data.sets[1:] for part in questions.parts]
        return Lengths(training, _longest(calls for part in parts for calls in self._play(part, 1)), warm)

    def shortest(self, data: Data) -> EpisodeSize:
        """It answers at once."""
        self._long = False
        return min(_size(calls) for part in data.training.parts for calls in self._play(part, 1))

    def reply(self, request: Request) -> Reply:
        first = self._long != self._recipe.frozen_answerer  # a move is the first letter, but a judge's No is the last
        letter = request.letters[:1] if first else request.letters[-1:]
        text = letter if self._recipe.decoding == "choose" else self._written(letter or "[]", request)
        exchange = self._exchange(request, text)
        if not request.frozen:
            request.memo.setdefault(CALLS, []).append(
                exchange._replace(written=self._limit) if self._long else exchange
            )
        even = {one: 1 / len(request.letters) for one in request.letters}
        return Reply(text, probabilities=even if self._recipe.decoding == "choose" else None)

    def _written(self, action: str, request: Request) -> str:
        opening, closing = "", "\n"
        if self._reasons or self.formatter.may_think:
            opening, closing = "" if self.formatter.open_thought else "<think>", "</think>\n"
        ending = closing + (f"\\boxed{{{action}}}" if self._reasons and request.letters else action)
        if not self._long:
            return (opening + ending).strip()
        room = self._limit - 1 - self._count(opening + ending)
        if room < 0 or request.memo.get(_LAST_TURN):  # cut off before it names an action
            opening, ending, room = "", "", self._limit
        return (opening + _WORD * (room * 8 // max(8, self._count(_WORD * 8))) + ending).strip()

    def _play(self, part: TrainingSet, count: int) -> list[list[_Exchange]]:
        part.play_with(self)
        if self._long:
            part.policy = Prolonged(part.policy, self._recipe)
        indices = {part.drawn(draw) for draw in range(count)}
        if self._long and (wordiest := part.wordiest()) is not None:
            indices.add(wordiest)
        return [part.play([index], [self._recipe.seed])[0].calls for index in sorted(indices)]

    def _exchange(self, request: Request, reply: str) -> _Exchange:
        pictures = [self._picture_tokens(picture) for message in request.messages for picture in message.pictures]
        written = 1 if self._recipe.decoding == "choose" else self._count(reply) + 1
        text = self.formatter.tokens(self.formatter.text(request.messages))
        return _Exchange(text, pictures, written)

    def _count(self, text: str) -> int:
        return len(self.formatter.tokenizer.encode(text, add_special_tokens=False))

    def _picture_tokens(self, picture: Picture) -> int:
        if (shape := picture.pixels.shape) not in self._pictures:
            alone = [Message("user", (picture, "?"))]
            whole, text = self.formatter.batch([alone])["input_ids"], self.formatter.tokens(self.formatter.text(alone))
            self._pictures[shape] = whole.shape[1] - len(text) + 1
        return self._pictures[shape]


class Prolonged(Policy):
    """Keeps an episode going whatever was replied, where the benchmark's rules say how."""

    def __init__(self, policy: Policy, recipe: Recipe) -> None:
        self._policy, self._recipe, self.access = policy, recipe, policy.access

    def act(self, episode: Episode) -> Any:
        episode.memo[_LAST_TURN] = episode.turn == episode.max_turns
        decision = self._policy.act(episode)
        action = training_rules(self._recipe.env).going_on(self._recipe, episode)
        return decision if action is None else replace(decision, action=action, status="ok")


def _longest(episodes: Iterable[Sequence[_Exchange]]) -> EpisodeSize:
    return max(map(_size, episodes), key=lambda size: size.tokens + size.reread)


def _size(exchanges: Sequence[_Exchange]) -> EpisodeSize:
    if not exchanges:  # a wrapper ended it before the model was asked
        return EpisodeSize(1, 1, 1, 0, 0)
    pairs = pairwise(exchanges)
    ends = [one for one, after in pairs if after.text[: len(one.text) - 1] != one.text[:-1]] + [exchanges[-1]]
    whole = max(ends, key=lambda one: one.tokens)
    return EpisodeSize(
        tokens=whole.tokens,
        written=sum(one.written for one in exchanges),
        replies=len(exchanges),
        picture_tokens=sum(whole.pictures),
        pictures=len(whole.pictures),
        opening=exchanges[0].tokens - exchanges[0].written,
        reread=sum(one.tokens for one in ends) - whole.tokens,
    )
