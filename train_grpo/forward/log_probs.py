"""The training pass: how likely a model finds the replies of whole episodes, given all that each reply had seen."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

from sate_agents.chat import Request
from sate_agents.models.local.formatting import Formatter, Spellings
from sate_agents.models.local.prefix_cache import PrefixCache, Unit, View
from sate_gym.sate.records import ACTION_LETTERS
from train_grpo.forward.prefix_tree import plan_rows, tree_inputs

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


Trace = Sequence[Call]
"""An episode's replies."""

Place = tuple[int, int]
"""A row of a batch, and a position in it."""


class Scorer:
    """Turns conversations into model inputs with evaluation's own code, and reads off the policy's distributions.

    The vision encoder is frozen, so each picture is encoded once, and its features serve every later pass.
    """

    def __init__(self, model: Any, formatter: Formatter) -> None:
        self._model, self.formatter = model, formatter
        self.prefixes = PrefixCache(model, formatter)
        names = (getattr(formatter.processor, name, None) for name in ("image_token", "video_token"))
        known = formatter.tokenizer.get_added_vocab()
        self.banned: list[int] = [known[name] for name in names if name in known]
        """Picture placeholders. One in a reply would have no picture to stand for."""
        self.alphabet = ""
        """The letters that replies are chosen among. It grows when an environment offers others than SATE's."""
        self._spellings: dict[str, list[int]] = {}
        self._uncached = Request(())

    def place(self, letter: str) -> int:
        """A letter's place in `alphabet`, which it joins if it is new."""
        for new in dict.fromkeys(ACTION_LETTERS + letter):
            if new not in self.alphabet:
                self._spellings[new] = self.formatter.letter_tokens(new)
                self.alphabet += new
        return self.alphabet.index(letter)

    @torch.no_grad()
    def prompt(self, request: Request) -> list[Unit]:
        return self.prefixes.units(request)

    def choice(self, request: Request, reply: int = 0, prompt: list[Unit] | None = None) -> Call:
        """A turn whose reply is chosen among its letters."""
        prompt = self.prompt(request) if prompt is None else prompt
        return Call(prompt, [reply], request.letters, words=self.formatter.option_tokens(request))

    def logits(self, model: Any, traces: Sequence[Trace]) -> torch.Tensor:
        """One row for each token of each call, in order, from one forward pass. No other position gets logits."""
        return logits_at(model, *self._laid_out(traces))

    def letter_log_probs(
        self,
        logits: torch.Tensor,
        legal: Sequence[str],
        temperature: float,
        rows: list[int] | None = None,
        words: Sequence[Spellings] | None = None,
    ) -> torch.Tensor:
        """Turn × `alphabet`. As under `decoding=choose`, a letter has the probability of all its spellings.

        `legal` and `words` are each turn's, as in its `Call`. `rows` has its row of `logits`, where turns share them.
        """
        for letter in dict.fromkeys("".join(legal)):
            self.place(letter)
        spelled = [[*(self._spellings | dict(own)).values()] for own in words or [{}] * len(legal)]
        most = max(len(tokens) for turn in spelled for tokens in turn)
        padded = [[[*tokens, *[-1] * (most - len(tokens))] for tokens in turn] for turn in spelled]
        tokens = torch.tensor(padded, device=logits.device)
        turns = torch.tensor(rows or range(len(legal)), device=logits.device)[:, None, None]
        used, places = tokens.clamp_min(0).unique(return_inverse=True)  # gradients add up in float32
        totals = logits[:, used].float()[turns, places].masked_fill(tokens < 0, -torch.inf).logsumexp(2)
        illegal = torch.tensor([[letter not in own for letter in self.alphabet] for own in legal], device=logits.device)
        return _normalised(totals, illegal, temperature)

    def choices(self, model: Any, traces: Sequence[Trace], temperature: float) -> torch.Tensor:
        """Call × `alphabet`: the log-probabilities that each chosen letter was drawn from."""
        inputs, places = self._laid_out(traces)
        distinct = {place: number for number, place in enumerate(dict.fromkeys(places))}
        calls, rows = [call for trace in traces for call in trace], [distinct[place] for place in places]
        legal, words = [call.letters for call in calls], [call.words for call in calls]
        return self.letter_log_probs(logits_at(model, inputs, list(distinct)), legal, temperature, rows, words)

    def token_log_probs(self, logits: torch.Tensor, temperature: float) -> torch.Tensor:
        """Row × vocabulary."""
        banned = torch.zeros(logits.shape[-1], dtype=torch.bool, device=logits.device)
        banned[self.banned] = True
        return _normalised(logits.float(), banned, temperature)

    def score(self, model: Any, traces: Sequence[Trace], temperature: float) -> tuple[torch.Tensor, torch.Tensor]:
        """The log-probability of each token of each call, in order, and the entropy of what it was drawn from."""
        calls = [call for trace in traces for call in trace]
        tokens = torch.tensor([token for call in calls for token in call.tokens], device=self._device)
        if calls[0].letters:
            return _read(self.choices(model, traces, temperature), tokens)
        logits = self.logits(model, traces)
        parts = [
            checkpoint(
                lambda some, own: _read(self.token_log_probs(some, temperature), own), *part, use_reentrant=False
            )
            for part in zip(logits.split(_CHUNK), tokens.split(_CHUNK), strict=True)
        ]
        return torch.cat([part[0] for part in parts]), torch.cat([part[1] for part in parts])

    @property
    def _device(self) -> Any:
        return self._model.device

    def _laid_out(self, traces: Sequence[Trace]) -> tuple[dict[str, Any], list[Place]]:
        """A model's inputs, and the place at which each token of each call is predicted."""
        sequences, homes, from_end = _pack(traces)
        rows = plan_rows(sequences, self._model.config.get_text_config().hidden_size)
        if len(rows) == len(sequences):  # nothing is worth sharing, so attention can take its usual, causal path
            inputs = self.prefixes.inputs([self._uncached] * len(sequences), sequences)
            del inputs["cache"]
            return inputs, list(zip(homes, from_end, strict=True))
        inputs, paths = tree_inputs(sequences, rows, self.prefixes, self._model, self.formatter.tokenizer.pad_token_id)
        return inputs, [(paths[home].row, paths[home].places[at]) for home, at in zip(homes, from_end, strict=True)]


def logits_at(model: Any, inputs: dict[str, Any], places: Sequence[Place]) -> torch.Tensor:
    """Run the model, with its output layer applied at these places only."""
    rows, columns = (list(values) for values in zip(*places, strict=True))
    head = getattr(model, "module", model).get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, arguments: arguments[0][rows, columns][None]):
        logits: torch.Tensor = model(**inputs, use_cache="cache" in inputs).logits[0]
    return logits


def length(units: Sequence[Unit]) -> int:
    """In tokens."""
    return sum(len(unit.tokens) if isinstance(unit, View) else 1 for unit in units)


def _pack(traces: Sequence[Trace]) -> tuple[list[list[Unit]], list[int], list[int]]:
    """The sequences to run, and where each token is predicted: its sequence, and its (negative) index in that.

    An episode is one sequence for as long as each prompt carries on from the reply before. Where it does not, as when a
    template drops earlier reasoning, a new sequence begins, so no reply is ever scored in a context it did not have.
    A sequence that begins another, as many of a group's do, is not run again.
    """
    contexts = [(*call.prompt, *call.tokens[:-1]) for trace in traces for call in trace]
    sequences: list[list[Unit]] = []
    homes: dict[tuple[Unit, ...], int] = {}
    unplaced = sorted(dict.fromkeys(contexts), key=len, reverse=True)
    sizes = {len(context) for context in unplaced}
    for context in unplaced:
        if context not in homes:
            for size in sizes:
                homes.setdefault(context[:size], len(sequences))
            sequences.append(list(context))
    lengths = [length(sequence) for sequence in sequences]
    rows: list[int] = []
    from_end: list[int] = []
    for context, call in zip(contexts, (call for trace in traces for call in trace), strict=True):
        row = homes[context]
        end = length(context) - lengths[row]
        rows += [row] * len(call.tokens)
        from_end += range(end - len(call.tokens), end)
    return sequences, rows, from_end


def _normalised(logits: torch.Tensor, excluded: torch.Tensor, temperature: float) -> torch.Tensor:
    """Excluded entries get probability 0, by a finite value, which keeps entropies and their gradients finite."""
    return (logits / temperature).masked_fill(excluded, -1e9).log_softmax(-1)


def _read(log_probs: torch.Tensor, tokens: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return log_probs.gather(1, tokens[:, None])[:, 0], -(log_probs.exp() * log_probs).sum(1)
