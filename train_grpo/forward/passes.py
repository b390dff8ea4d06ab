"""A step's passes through the model, which are taken again in smaller pieces when memory runs out.

The loss is given log-probabilities that are cut loose from the model, and its gradient at them is kept until the step
ends. That is all it takes to repeat any pass, in any pieces, under any loss, and without the other processes.
"""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import torch

from sate_agents.models.local.model import is_out_of_memory
from sate_agents.models.local.prefix_cache import length
from sate_gym.core.errors import SateGymError
from train_grpo.forward.log_probs import Trace

T = TypeVar("T")
Scores = Sequence[torch.Tensor]
"""Each has a value for every token that was sampled."""


class DoesNotFit(SateGymError):
    """Memory ran out, and there is no smaller piece to try."""


def does_not_fit(doing: str, setting: str) -> DoesNotFit:
    return DoesNotFit(
        f"Out of memory while {doing}. Make sure of {setting} and that nothing else uses the GPU, or take a larger "
        "one. A lower image_size, max_tokens or max_turns would need a new --out."
    )


def unless_out_of_memory(work: Callable[[], T]) -> T | None:
    """None if memory ran out. What the attempt held is then free again."""
    try:
        return work()
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
    gc.collect()
    torch.cuda.empty_cache()
    return None


class Passes:
    """Call `forward`, take the loss's gradient, and call `backward`.

    Args:
        score: Runs a model on some episodes.
        sharded: Whether every pass needs all the processes, so that none can be repeated by one alone.
        say: Tells the user.
    """

    def __init__(
        self, score: Callable[[Any, Sequence[Trace]], Scores], sharded: bool, say: Callable[[str], None]
    ) -> None:
        self._score, self._sharded, self._say = score, sharded, say
        self._most_tokens = sys.maxsize
        self._taken: list[tuple[Sequence[Trace], Scores]] = []
        """The step's passes so far, each with the scores that the loss was given."""
        self._attached: list[Scores] = []
        """The last pass's scores with their graph, if it was taken whole."""

    def forward(self, model: Any, traces: Sequence[Trace]) -> Scores:
        learning, traces = torch.is_grad_enabled(), [trace for trace in traces if trace]
        while True:
            pieces = list(self._pieces(traces))
            with torch.set_grad_enabled(learning and len(pieces) == 1):
                if parts := self._each(pieces, lambda piece, _: self._score(model, piece)):
                    break
        scores = [torch.cat(own).detach().requires_grad_(learning) for own in zip(*parts, strict=True)]
        if learning:
            self._taken.append((traces, scores))
            self._attached = parts if len(pieces) == 1 else []
        return scores

    def backward(self, model: Any, ends_step: bool) -> None:
        """Add the last pass's gradient to the weights'."""

        def carry_back(given: Scores, piece: Sequence[Trace], tokens: slice) -> bool:
            scores = self._attached.pop() if self._attached else self._score(model, piece)
            used = [
                (own, loose.grad[tokens]) for own, loose in zip(scores, given, strict=True) if loose.grad is not None
            ]
            del scores  # entropies that the loss did not use would keep every softmax, and the logits, until the end
            torch.autograd.backward([own for own, _ in used], [gradient for _, gradient in used])
            return True

        due = self._taken[-1:]
        while not all(self._each(self._pieces(traces), partial(carry_back, given)) for traces, given in due):
            model.zero_grad()  # some weights have had their share of the pass that failed, and others not
            due = self._taken
        if ends_step:
            self._taken = []

    def _pieces(self, traces: Sequence[Trace]) -> Iterator[Sequence[Trace]]:
        if len(traces) == 1 or _padded_tokens(traces) <= self._most_tokens:
            yield traces
        else:
            yield from self._pieces(traces[: len(traces) // 2])
            yield from self._pieces(traces[len(traces) // 2 :])

    def _each(self, pieces: Iterable[Sequence[Trace]], work: Callable[[Sequence[Trace], slice], T]) -> list[T]:
        """The result for each piece, given its tokens' places. Empty if one did not fit, and pieces are now smaller."""
        results, tokens = [], slice(0, 0)
        for piece in pieces:
            tokens = slice(tokens.stop, tokens.stop + sum(len(call.tokens) for trace in piece for call in trace))
            result = work(piece, tokens) if self._sharded else unless_out_of_memory(partial(work, piece, tokens))
            if result is None:
                self._shrink(piece)
                return []
            results.append(result)
        return results

    def _shrink(self, failed: Sequence[Trace]) -> None:
        size = _padded_tokens(failed)
        if len(failed) == 1:
            raise does_not_fit(f"learning from one episode alone, of {size:,} tokens", "activation_checkpointing=true")
        self._most_tokens = size * 3 // 4
        self._say(f"Out of memory. Passes over {self._most_tokens:,} tokens now go in pieces, for the same gradient.")


def average_gradients(model: Any) -> None:
    """Over the processes. PyTorch's own way does so during a step's last pass, which then cannot be repeated."""
    for weight in model.parameters():
        if weight.requires_grad:
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
            torch.distributed.all_reduce(weight.grad.div_(torch.distributed.get_world_size()))


def _padded_tokens(traces: Sequence[Trace]) -> int:
    return len(traces) * max(length(call.prompt) + len(call.tokens) for trace in traces for call in trace)
