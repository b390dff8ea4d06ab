"""The training pass: how likely a model finds the replies of whole episodes, given all that each reply had seen."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from sate_agents.chat import Message, Request
from sate_agents.models.local import prefix_cache
from sate_agents.models.local.decoder import logits_at
from sate_agents.models.local.formatting import Formatter, Spellings
from sate_agents.models.local.options import Tokens, WholeOptions
from sate_agents.models.local.prefix_cache import PrefixCache, Unit, length
from sate_gym.sate.records import ACTION_LETTERS
from train_grpo.forward.prefix_tree import longest_sequences, plan_rows, tree_inputs

_CHUNK = 512
"""Positions whose softmax is held at once. With Qwen's vocabulary, each takes 0.6 MB."""


@dataclass(frozen=True)
class Call:
    """One reply, with the conversation that it answered exactly as the model was shown it."""

    prompt: list[Unit]
    tokens: list[int]
    """As they were sampled, never tokenised again. For a chosen letter, its place in the scorer's `alphabet`."""
    letters: str = ""
    """The legal letters, if the reply was chosen among them."""
    log_probs: list[float] = field(default_factory=list)
    """Of `tokens`, when they were sampled."""
    words: Spellings = field(default_factory=dict)
    """The tokens of those letters that were scored by their option's first word."""
    whole: WholeOptions | None = None
    """The legal replies, if the options were scored by all their tokens."""
    leaning: Mapping[str, float] = field(default_factory=dict)

    @property
    def context(self) -> tuple[Unit, ...]:
        """All that the model had read when it wrote the last token."""
        return (*self.prompt, *self.tokens[:-1])


Trace = Sequence[Call]
"""An episode's replies."""

Layout = tuple[dict[str, Any], list[tuple[int, int]]]
"""A model's inputs, and the row and position at which each token of each call is predicted."""


class Scorer(ABC):
    """Turns conversations into model inputs with evaluation's own code, and reads off the policy's distributions.

    Attributes:
        prefixes: The cache that rollouts use, if the model allows one.
        banned: The tokens of picture placeholders. One in a reply would have no picture to stand for.
        alphabet: The letters that replies are chosen among. It grows when an environment offers others than SATE's.
    """

    prefixes: PrefixCache | None = None

    def __init__(self, model: Any, formatter: Formatter) -> None:
        self._model, self.formatter = model, formatter
        names = (getattr(formatter.processor, name, None) for name in ("image_token", "video_token"))
        known = formatter.tokenizer.get_added_vocab()
        self.banned: list[int] = [known[name] for name in names if name in known]
        self.alphabet = ""
        self._spellings: dict[str, list[int]] = {}

    @abstractmethod
    def prompt(self, request: Request) -> list[Unit]:
        """A conversation as the model is shown it."""

    @abstractmethod
    def lay_out(self, calls: Sequence[Call]) -> Layout:
        """Put calls into one batch."""

    def place(self, letter: str) -> int:
        """A letter's place in `alphabet`, which it joins if it is new."""
        for new in dict.fromkeys(ACTION_LETTERS + letter):
            if new not in self.alphabet:
                self._spellings[new] = self.formatter.letter_tokens(new)
                self.alphabet += new
        return self.alphabet.index(letter)

    def choice(self, request: Request, reply: int = 0, prompt: list[Unit] | None = None) -> Call:
        """A turn whose reply is chosen among its letters."""
        words, whole = self.formatter.option_tokens(request), self.formatter.whole_options(request)
        return Call(
            prompt or self.prompt(request), [reply], request.letters, words=words, whole=whole, leaning=request.leaning
        )

    def score(self, model: Any, traces: Sequence[Trace], temperature: float) -> tuple[torch.Tensor, torch.Tensor]:
        """The log-probability of each token of each call, in order, and the entropy of what it was drawn from."""
        calls = [call for trace in traces for call in trace]
        tokens = torch.tensor([token for call in calls for token in call.tokens], device=self._model.device)
        if calls[0].letters:
            return _read(self.choices(model, traces, temperature), tokens)
        logits = logits_at(model, *self.lay_out(calls))
        parts = [
            checkpoint(
                lambda some, own: _read(self.token_log_probs(some, temperature), own), *part, use_reentrant=False
            )
            for part in zip(logits.split(_CHUNK), tokens.split(_CHUNK), strict=True)
        ]
        return torch.cat([part[0] for part in parts]), torch.cat([part[1] for part in parts])

    def choices(self, model: Any, traces: Sequence[Trace], temperature: float) -> torch.Tensor:
        """Call × `alphabet`: the log-probabilities that each chosen letter was drawn from."""
        calls = [call for trace in traces for call in trace]
        begun = [(n, tokens) for n, call in enumerate(calls) for tokens in (call.whole.longest if call.whole else [()])]
        inputs, places = self.lay_out([Call(calls[number].prompt, [*tokens, 0]) for number, tokens in begun])
        distinct = {place: number for number, place in enumerate(dict.fromkeys(places))}
        logits = logits_at(model, inputs, list(distinct))
        read = [(number, tokens[:count]) for number, tokens in begun for count in range(len(tokens) + 1)]
        rows: dict[tuple[int, Tokens], int] = {key: distinct[place] for key, place in zip(read, places, strict=True)}
        whole = {
            number: call.whole.scores(logits[[rows[number, tokens] for tokens in call.whole.beginnings]])
            for number, call in enumerate(calls)
            if call.whole
        }
        return self.letter_log_probs(logits, calls, temperature, whole, [rows[n, ()] for n in range(len(calls))])

    def token_log_probs(self, logits: torch.Tensor, temperature: float) -> torch.Tensor:
        """Row × vocabulary."""
        banned = torch.zeros(logits.shape[-1], dtype=torch.bool, device=logits.device)
        for token in self.banned:  # indexing by the list would copy it to a GPU, and wait for all the work there
            banned[token].fill_(True)
        return _normalised(logits.float(), banned, temperature)

    def letter_log_probs(
        self,
        logits: torch.Tensor,
        calls: Sequence[Call],
        temperature: float,
        whole: Mapping[int, Mapping[str, torch.Tensor]] | None = None,
        rows: list[int] | None = None,
    ) -> torch.Tensor:
        """Call × `alphabet`. As under `decoding=choose`, a letter has the probability of all its spellings.

        `whole` has, by their numbers, the scores of those calls whose options are scored whole. `rows` has each call's
        row of `logits`, where calls share them.
        """
        for letter in dict.fromkeys("".join(call.letters for call in calls)):
            self.place(letter)
        spelled = [[*(self._spellings | dict(call.words)).values()] for call in calls]
        most = max(len(tokens) for turn in spelled for tokens in turn)
        padded = [[[*tokens, *[-1] * (most - len(tokens))] for tokens in turn] for turn in spelled]
        tokens = torch.tensor(padded, device=logits.device)
        turns = torch.tensor(rows or range(len(calls)), device=logits.device)[:, None, None]
        used, places = tokens.clamp_min(0).unique(return_inverse=True)  # gradients add up in float32
        totals = logits[:, used].float()[turns, places].masked_fill(tokens < 0, -torch.inf).logsumexp(2)
        if whole:
            totals = totals.clone()  # `logsumexp` needs its own result for the gradient
            for number, scores in whole.items():
                totals[number, [self.place(letter) for letter in scores]] = torch.stack(list(scores.values()))
        if any(call.leaning for call in calls):
            totals = totals + totals.new_tensor(
                [[call.leaning.get(one, 0.0) for one in self.alphabet] for call in calls]
            )
        illegal = [[letter not in call.letters for letter in self.alphabet] for call in calls]
        return _normalised(totals, torch.tensor(illegal, device=logits.device), temperature)


class FeatureScorer(Scorer):
    """For a frozen vision encoder: each picture is encoded once, and its features serve every later pass."""

    prefixes: PrefixCache

    def __init__(self, model: Any, formatter: Formatter) -> None:
        super().__init__(model, formatter)
        self.prefixes = PrefixCache(model, formatter)

    @torch.no_grad()
    def prompt(self, request: Request) -> list[Unit]:
        return self.prefixes.units(request)

    def lay_out(self, calls: Sequence[Call]) -> Layout:
        sequences, homes = longest_sequences([call.context for call in calls])
        rows = plan_rows(sequences, self._model.config.get_text_config().hidden_size)
        inputs, paths = tree_inputs(sequences, rows, self.prefixes, self._model, self.formatter.tokenizer.pad_token_id)
        return inputs, [
            (paths[home].row, place)
            for call, home in zip(calls, homes, strict=True)
            for place in paths[home].places[length(call.prompt) - 1 :][: len(call.tokens)]
        ]


class PixelPrompt(list[Any]):
    """A prompt's tokens as the processor gives them, with the conversation that they were made of."""

    def __init__(self, tokens: Sequence[int], messages: Sequence[Message]) -> None:
        super().__init__(tokens)
        self.messages = tuple(messages)
        self.digests = [picture.digest for message in messages for picture in message.pictures]


class PixelScorer(Scorer):
    """For any architecture: pictures are encoded in every pass, so the connector and the encoder can learn too."""

    def prompt(self, request: Request) -> list[Unit]:
        return PixelPrompt(self.formatter.batch([request.messages])["input_ids"][0].tolist(), request.messages)

    def lay_out(self, calls: Sequence[Any]) -> Layout:
        """A reply is read off the longest sequence that begins with its own context, and else gets its own row."""
        rows: list[Any] = []
        homes = {}
        for call in sorted(calls, key=lambda call: -len(call.context)):
            homes[id(call)] = next((row for row, other in enumerate(rows) if _begins(call, other)), len(rows))
            if homes[id(call)] == len(rows):
                rows.append(call)
        batch = self.formatter.batch([call.prompt.messages for call in rows])
        inputs = dict(batch.to(self._model.device, self._model.dtype))
        shown = inputs["attention_mask"].bool()
        for name, values in inputs.items():
            if torch.is_tensor(values) and values.shape[:2] == shown.shape and not name.startswith(("pixel", "image")):
                pieces = [_with_reply(name, own[mask], c) for own, mask, c in zip(values, shown, rows, strict=True)]
                padding = self.formatter.tokenizer.pad_token_id if name == "input_ids" else 0
                inputs[name] = pad_sequence(pieces, batch_first=True, padding_value=padding)
        places = [(homes[id(call)], len(call.prompt) - 1 + at) for call in calls for at in range(len(call.tokens))]
        return inputs, places


def scorer_for(model: Any, formatter: Formatter, sharded: bool = False) -> Scorer:
    """Features are kept for an architecture that the prefix cache knows, a frozen vision side, and whole weights."""
    cached = prefix_cache.supports(model.config) and only_language_learns(model) and not sharded
    return (FeatureScorer if cached else PixelScorer)(model, formatter)


def only_language_learns(model: Any) -> bool:
    """Whether a picture's features stay as they are, however long the model is trained."""
    language = {id(p) for part in (model.get_decoder(), model.get_output_embeddings()) for p in part.parameters()}
    return all(id(weight) in language for weight in model.parameters() if weight.requires_grad)


def _begins(call: Any, other: Any) -> bool:
    pictures = zip(call.prompt.digests, other.prompt.digests, strict=False)
    return other.context[: len(call.context)] == call.context and all(own == its for own, its in pictures)


def _with_reply(name: str, values: torch.Tensor, call: Call) -> torch.Tensor:
    """A prompt ends in text, so what the input `name` says of its last token holds for the reply's as well."""
    reply = call.tokens[:-1]
    more = values.new_tensor(reply) if name == "input_ids" else values[-1:].expand(len(reply), *values.shape[1:])
    return torch.cat([values, more])


def _normalised(logits: torch.Tensor, excluded: torch.Tensor, temperature: float) -> torch.Tensor:
    """Excluded entries get probability 0, by a finite value, which keeps entropies and their gradients finite."""
    return (logits / temperature).masked_fill(excluded, -1e9).log_softmax(-1)


def _read(log_probs: torch.Tensor, tokens: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return log_probs.gather(1, tokens[:, None])[:, 0], -(log_probs.exp() * log_probs).sum(1)
