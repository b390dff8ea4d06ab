"""The KV cache of the replies that are being written, and the pass that adds a token to each."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import torch
import transformers

from sate_agents.models.local.prefix_cache import Layer

_ROOM = 512
"""Rows are widened by so many tokens at a time."""
_EAGER_STEPS = 4
"""Recording a CUDA graph costs a few passes, which the shortest replies would not earn back."""


class Batch(transformers.Cache):
    """Each reply has a row, which is filled from the left. The rows in use come first.

    The rows stay where they are in memory from token to token. So on a GPU the pass is recorded once as a CUDA graph,
    and replayed. Launching its kernels one by one would take several times as long as running them.

    Attributes:
        lengths: For each row in use, how many tokens it holds.
    """

    def __init__(self, model: Any) -> None:
        super().__init__(layers=[])
        self._model, self._may_record = model, _can_be_recorded(model)
        self.lengths: list[int] = []
        self._positions: list[int] = []
        self._sides: list[list[torch.Tensor]] = []
        """For each layer, the keys and the values: (rows, heads, tokens, width)."""
        self._rows = self._width = self._steps = 0
        self._graph: _Graph | None = None

    def join(self, layers: Iterable[Sequence[Layer]], lengths: Sequence[int], positions: Sequence[int]) -> None:
        """Add rows, given layer by layer. `positions` has that of each one's next token."""
        first = len(self.lengths)
        self.lengths += lengths
        self._positions += positions
        self._make_room()
        for number, joining in enumerate(layers):
            if number == len(self._sides):
                self._sides.append([self._zeros(side) for side in joining[0]])
            for row, pair in enumerate(joining, first):
                for side, own in zip(self._sides[number], pair, strict=True):
                    side[row, :, : own.shape[1]] = own

    def leave(self, rows: Sequence[int]) -> tuple[list[list[Layer]], list[int]]:
        """Take rows out. Returns the layers of each, and for each row that stays the number that it had before."""
        count = len(self.lengths) - len(rows)
        movers = (row for row in range(count, len(self.lengths)) if row not in rows)
        order = [next(movers) if row in rows else row for row in range(count)]
        if shrinking := not count or 2 * len(rows) > self._rows:  # or most of the cache would be held twice
            self._rows, self._graph = count, None
        taken: list[list[Layer]] = [[] for _ in rows]
        for sides in self._sides:
            for row, layers in zip(rows, taken, strict=True):
                keys, values = (side[row, :, : self.lengths[row]].clone() for side in sides)
                layers.append((keys, values))
            for row, before in enumerate(order):
                for side in sides if row != before else ():
                    side[row] = side[before]
            if shrinking:
                sides[:] = [side[:count].clone() for side in sides]
        self.lengths, self._positions = ([values[row] for row in order] for values in (self.lengths, self._positions))
        return taken, order

    def step(self, tokens: Sequence[int]) -> torch.Tensor:
        """Read one more token in each row, and return the logits of the next. The next step may overwrite them."""
        self._make_room()
        inputs, self._steps = torch.tensor([tokens, self._positions, self.lengths]), self._steps + 1
        if self._may_record and self._steps > _EAGER_STEPS:
            every_row = torch.nn.functional.pad(inputs, (0, self._rows - len(tokens)))
            self._graph = self._graph or _Graph(self, every_row.to(self._model.device), self._width)
            logits = self._graph.replay(every_row)[: len(tokens)]
        else:
            logits = self.forward(inputs.to(self._model.device), max(self.lengths) + 1)
        self.lengths, self._positions = ([one + 1 for one in values] for values in (self.lengths, self._positions))
        return logits

    def forward(self, inputs: torch.Tensor, width: int) -> torch.Tensor:
        """`inputs` has the rows' tokens, positions and lengths. Nothing here waits for the GPU."""
        tokens, positions, lengths = inputs[:, :, None]
        self._writing = torch.arange(len(tokens), device=inputs.device), lengths[:, 0], width
        unfilled = (torch.arange(width, device=inputs.device) > lengths)[:, None, None]
        mask = torch.zeros_like(unfilled, dtype=self._model.dtype).masked_fill_(unfilled, -torch.inf)
        output = self._model(input_ids=tokens, attention_mask=mask, position_ids=positions, cache=self, use_cache=True)
        logits: torch.Tensor = output.logits[:, -1]
        return logits

    def update(self, key_states: torch.Tensor, value_states: torch.Tensor, layer_idx: int, *_: Any, **__: Any) -> Layer:
        """The model calls this in each layer."""
        (rows, places, width), (keys, values) = self._writing, self._sides[layer_idx]
        rows, places = rows.to(keys.device), places.to(keys.device)
        keys[rows, :, places], values[rows, :, places] = key_states[:, :, 0], value_states[:, :, 0]
        return keys[: len(rows), :, :width], values[: len(rows), :, :width]

    def _make_room(self) -> None:
        """For every row in use, and one more token in each."""
        rows, width = max(self._rows, len(self.lengths)), max(self._width, (max(self.lengths) // _ROOM + 1) * _ROOM)
        if (rows, width) != (self._rows, self._width):
            self._rows, self._width, self._graph = rows, width, None
            for sides in self._sides:
                for number, side in enumerate(sides):
                    sides[number] = self._zeros(side)
                    sides[number][: len(side), :, : side.shape[2]] = side

    def _zeros(self, like: torch.Tensor) -> torch.Tensor:
        return like.new_zeros(self._rows, like.shape[-3], self._width, like.shape[-1])


class _Graph:
    """A batch's pass, as a GPU has recorded it."""

    def __init__(self, batch: Batch, inputs: torch.Tensor, width: int) -> None:
        self._inputs, self._graph, stream = inputs, torch.cuda.CUDAGraph(), _recording_stream(inputs.device)
        with torch.cuda.device(inputs.device):
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):  # libraries set themselves up in a first pass, which the replay repeats
                batch.forward(inputs, width)
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._logits = batch.forward(inputs, width)

    def replay(self, inputs: torch.Tensor) -> torch.Tensor:
        self._inputs.copy_(inputs)
        self._graph.replay()
        return self._logits


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """Always the same, because cuBLAS keeps a workspace for each."""
    return torch.cuda.Stream(device)


def _can_be_recorded(model: Any) -> bool:
    """Whether a pass runs on one GPU, and launches the same kernels whatever the values in it."""
    if model.device.type != "cuda" or {weight.device for weight in model.parameters()} != {model.device}:
        return False
    text = model.config.get_text_config()
    rope = (getattr(text, "rope_parameters", None) or {}).get("rope_type", "default")
    routed = any("expert" in name for name in text.to_dict())
    return not (routed or "dynamic" in rope or rope == "longrope" or getattr(model, "is_quantized", False))
