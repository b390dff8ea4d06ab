"""The training pass for any architecture: raw pixels through the model's own `forward`, with nothing kept."""

from collections.abc import Sequence
from typing import Any

import torch

from sate_agents.chat import Picture, Request
from sate_agents.models.local import prefix_cache
from sate_agents.models.local.formatting import Formatter
from train_grpo.forward.log_probs import Call, Place, Scorer, Trace
from train_grpo.models import only_language_learns


def scorer_for(model: Any, formatter: Formatter, sharded: bool = False) -> Scorer:
    """The fast path where it applies: an architecture that it knows, a frozen vision side, and whole weights."""
    fast = prefix_cache.supports(model.config) and only_language_learns(model) and not sharded
    return (Scorer if fast else PlainScorer)(model, formatter)


class PlainPrompt(list[Any]):
    """A prompt's tokens as the processor gives them, with what they were made of."""

    def __init__(self, tokens: Sequence[int], text: str, pictures: Sequence[Picture]) -> None:
        super().__init__(tokens)
        self.text, self.pictures = text, pictures


class PlainScorer(Scorer):
    """Pictures are encoded in every pass, so the connector and the vision encoder can learn too."""

    def prompt(self, request: Request) -> list[Any]:
        text = self.formatter.text(request.messages)
        pictures = [picture for message in request.messages for picture in message.pictures]
        return PlainPrompt(self.formatter.inputs([text], [pictures])["input_ids"][0].tolist(), text, pictures)

    def inputs(self, prompts: Sequence[Any]) -> dict[str, Any]:
        """The processor's tensors, padded on the left."""
        inputs = self.formatter.inputs([prompt.text for prompt in prompts], [prompt.pictures for prompt in prompts])
        return dict(inputs.to(self._model.device, self._model.dtype))

    def _laid_out(self, traces: Sequence[Trace]) -> tuple[dict[str, Any], list[Place]]:
        """A reply is read off the longest sequence that begins with its own context, and else gets its own row."""
        calls = [call for trace in traces for call in trace]
        rows: list[Call] = []
        homes = {}
        for call in sorted(calls, key=lambda call: -len(call.prompt) - len(call.tokens)):
            homes[id(call)] = next((row for row, other in enumerate(rows) if _begins(call, other)), len(rows))
            if homes[id(call)] == len(rows):
                rows.append(call)
        inputs = self.inputs([call.prompt for call in rows])
        shown = inputs["attention_mask"].bool()
        for name, values in inputs.items():
            if torch.is_tensor(values) and values.shape[:2] == shown.shape and not name.startswith(("pixel", "image")):
                pieces = [
                    self._with_reply(name, own[mask], c) for own, mask, c in zip(values, shown, rows, strict=True)
                ]
                padding = self.formatter.tokenizer.pad_token_id if name == "input_ids" else 0
                inputs[name] = torch.nn.utils.rnn.pad_sequence(pieces, batch_first=True, padding_value=padding)
        places = [(homes[id(call)], len(call.prompt) - 1 + at) for call in calls for at in range(len(call.tokens))]
        return inputs, places

    def _with_reply(self, name: str, values: torch.Tensor, call: Call) -> torch.Tensor:
        """A prompt ends in text, so what is said of its last token holds for the reply's as well."""
        reply = call.tokens[:-1]
        more = values.new_tensor(reply) if name == "input_ids" else values[-1:].expand(len(reply), *values.shape[1:])
        return torch.cat([values, more])


def _begins(call: Any, other: Any) -> bool:
    context, longer = [*call.prompt, *call.tokens[:-1]], [*other.prompt, *other.tokens[:-1]]
    pictures = zip(call.prompt.pictures, other.prompt.pictures, strict=False)
    return longer[: len(context)] == context and all(own.digest == its.digest for own, its in pictures)
