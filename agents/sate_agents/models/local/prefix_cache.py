"""Encode each view once, and carry each episode's KV cache from turn to turn."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import pad
from transformers import DynamicCache

from sate_agents.chat import Picture, Request
from sate_agents.models.local.formatting import Formatter
from sate_gym.core.cache import Cache

ARCHITECTURES = ("idefics3", "smolvlm", "llava", "qwen2_vl", "qwen2_5_vl", "qwen3_vl")
"""Those that the tests show to give the same replies with the cache as without. It needs causal attention, and a
picture's tokens and features not to depend on the rest of the conversation."""

FEATURE_BYTES = 512 * 2**20
_PAST = "past"


@dataclass(frozen=True, eq=False)
class View:
    """An encoded picture."""

    digest: bytes
    tokens: list[int]
    grid: torch.Tensor | None
    features: Any
    """The vision encoder's output, less what the language model does not read."""

    @property
    def nbytes(self) -> int:
        levels = [self.features.pooler_output, *(self.features.get("deepstack_features") or ())]
        return sum(tensor.nbytes for level in levels for tensor in level)


Unit = int | View
"""A text token or a whole picture. Comparing conversations unit by unit cannot cut a picture in two."""


Layer = tuple[torch.Tensor, torch.Tensor]
"""The keys and the values of one layer, each (heads, tokens, width)."""


@dataclass(frozen=True)
class Past:
    """What the model has read and written in an episode, with its KV cache."""

    units: list[Unit]
    layers: list[Layer]


def supports(config: Any) -> bool:
    windowed = any(DynamicCache(config=config).is_sliding)
    return config.model_type in ARCHITECTURES and not windowed


def forget(request: Request) -> None:
    """Free an episode's KV cache. Its next turn starts from the encoded views."""
    request.memo.pop(_PAST, None)


def keep(request: Request, past: Past) -> None:
    """Let an episode's next turn carry on from here."""
    request.memo[_PAST] = past


def taken(requests: Sequence[Request]) -> Iterator[list[Any]]:
    """Take the episodes' KV caches from them, and yield each layer of all. One that has no cache gives None.

    A layer is freed as soon as the caller has copied it, so that no cache is held twice.
    """
    held = [list(request.memo[_PAST].layers) if _PAST in request.memo else [] for request in requests]
    for request in requests:
        forget(request)
    while any(held):
        yield [layers.pop(0) if layers else None for layers in held]


def share(source: Request, other: Request) -> None:
    """Let an episode carry on from the KV cache of another that has had the same conversation."""
    if _PAST in source.memo:
        other.memo[_PAST] = source.memo[_PAST]


@contextmanager
def one_encoder() -> Iterator[None]:
    """Models that are loaded in this block share their encoded views.

    The caller vouches that they have the same vision encoder, number format and image settings.
    """
    _shared_views.append(_view_cache())
    try:
        yield
    finally:
        _shared_views.pop()


def _view_cache() -> Cache[View]:
    return Cache(FEATURE_BYTES, lambda view: view.nbytes)


_shared_views: list[Cache[View]] = []


class PrefixCache:
    """Builds a model's inputs so that only what is new in each conversation is processed."""

    def __init__(self, model: Any, formatter: Formatter) -> None:
        self._model, self._formatter = model, formatter
        self._placeholder = formatter.tokenizer.convert_tokens_to_ids(formatter.processor.image_token)
        self.views = _shared_views[-1] if _shared_views else _view_cache()
        self.keeps_past = True
        """Whether episodes keep their KV caches. That is given up when memory is short."""

    def units(self, request: Request) -> list[Unit]:
        held: dict[bytes, View] = request.memo.setdefault("views", {})  # safe from eviction while the episode lasts
        pictures = [picture for message in request.messages for picture in message.pictures]
        for picture in pictures:
            if picture.digest not in held:
                held[picture.digest] = self.views.get(picture.digest, lambda: self._encode(picture))  # noqa: B023
        views = (held[picture.digest] for picture in pictures)
        tokens = self._formatter.tokens(self._formatter.text(request.messages))
        return [next(views) if token == self._placeholder else token for token in tokens]

    def inputs(self, requests: Sequence[Request], prompts: Sequence[list[Unit]]) -> dict[str, Any]:
        """Each row is padding, its cached tokens, more padding, and its new tokens. The KV caches move into it."""
        shared = [_shared_units(one.memo.get(_PAST), units) for one, units in zip(requests, prompts, strict=True)]
        rows = [torch.tensor(tokens_of(units)) for units in prompts]
        cached = [length(units[:count]) for units, count in zip(prompts, shared, strict=True)]
        old_width, new_width = max(cached), max(len(row) - count for row, count in zip(rows, cached, strict=True))

        def laid_out(values: Sequence[torch.Tensor], filler: int = 0) -> torch.Tensor:
            parts = [
                torch.cat(
                    [_pad_left(row[..., :count], old_width, filler), _pad_left(row[..., count:], new_width, filler)], -1
                )
                for row, count in zip(values, cached, strict=True)
            ]
            return torch.stack(parts, dim=-2).to(self._model.device)

        inputs = {
            "input_ids": laid_out(rows, self._formatter.tokenizer.pad_token_id),
            "attention_mask": laid_out([torch.ones_like(row) for row in rows]),
            "position_ids": laid_out([self.positions(row, units) for row, units in zip(rows, prompts, strict=True)]),
            "cache": self._stacked(requests, cached),
        }
        new = [unit for units, count in zip(prompts, shared, strict=True) for unit in units[count:]]
        return inputs | feature_inputs(new)

    def remember(self, requests: Sequence[Request], prompts: Sequence[list[Unit]], inputs: dict[str, Any]) -> None:
        """Move each row's part of the cache that the model has filled back to its episode, without padding."""
        pasts = [Past(units, []) for units in prompts]
        places = [row.nonzero()[:, 0] for row in inputs["attention_mask"]]
        for layer in inputs["cache"].layers:
            for past, own, *pair in zip(pasts, places, layer.keys, layer.values, strict=True):
                keys, values = (side.index_select(1, own.to(side.device)) for side in pair)
                past.layers.append((keys, values))
            layer.keys = layer.values = None
        for request, past in zip(requests, pasts, strict=True):
            keep(request, past)

    def _encode(self, picture: Picture) -> View:
        processed = self._formatter.inputs([self._formatter.processor.image_token], [[picture]], whole=False)
        names = ("pixel_values", "pixel_attention_mask", "image_grid_thw")
        pixels = {name: processed[name].to(self._model.device) for name in names if name in processed}
        pixels["pixel_values"] = pixels["pixel_values"].to(self._model.dtype)
        output = self._model.base_model.get_image_features(**pixels, return_dict=True)
        features = type(output)(
            **{name: output[name] for name in ("pooler_output", "deepstack_features") if name in output}
        )
        return View(picture.digest, processed["input_ids"][0].tolist(), processed.get("image_grid_thw"), features)

    def positions(self, row: torch.Tensor, units: list[Unit]) -> torch.Tensor:
        """(tokens,), or (3, tokens) for Qwen-VL, which places a picture's tokens by time, row and column."""
        rope_index = getattr(self._model.base_model, "get_rope_index", None)
        if rope_index is None:
            return torch.arange(len(row))
        grids = [unit.grid for unit in units if isinstance(unit, View) and unit.grid is not None]
        kinds = (row == self._placeholder).int()
        positions, _ = rope_index(
            row[None], mm_token_type_ids=kinds[None], image_grid_thw=torch.cat(grids) if grids else None
        )
        return torch.as_tensor(positions[:, 0])

    def _stacked(self, requests: Sequence[Request], cached: Sequence[int]) -> DynamicCache:
        cache = DynamicCache(config=self._model.config)
        for number, layers in enumerate(taken(requests)):
            like = next(filter(None, layers))
            pair = [side.new_zeros(len(layers), side.shape[0], max(cached), side.shape[2]) for side in like]
            for row, (layer, count) in enumerate(zip(layers, cached, strict=True)):
                for stacked, side in zip(pair, layer, strict=True) if count else ():
                    stacked[row, :, -count:] = side[:, :count]
            cache.update(pair[0], pair[1], number)
        return cache


def _shared_units(past: Past | None, units: list[Unit]) -> int:
    """How much of a prompt is cached. Templates may rewrite earlier turns, and the last token must always be run."""
    count = 0
    for old, new in zip(past.units if past else (), units[:-1], strict=False):
        if old != new:
            break
        count += 1
    return count


def feature_inputs(units: Sequence[Unit]) -> dict[str, Any]:
    """The argument that hands a model the pictures among these units, in their order."""
    views = [unit.features for unit in units if isinstance(unit, View)]
    return {"mm_encoder_outputs": {"image": _joined(views)}} if views else {}


def tokens_of(units: Sequence[Unit]) -> list[int]:
    return [token for unit in units for token in (unit.tokens if isinstance(unit, View) else (unit,))]


def length(units: Sequence[Unit]) -> int:
    """In tokens."""
    return sum(len(unit.tokens) if isinstance(unit, View) else 1 for unit in units)


def _pad_left(values: torch.Tensor, width: int, filler: int) -> torch.Tensor:
    return pad(values, (width - values.shape[-1], 0), value=filler)


def _joined(outputs: Sequence[Any]) -> Any:
    """Several pictures' features, as if they had been encoded together."""
    fields: dict[str, Any] = {"pooler_output": [tensor for output in outputs for tensor in output.pooler_output]}
    if "deepstack_features" in outputs[0]:
        levels = zip(*(output.deepstack_features for output in outputs), strict=True)
        fields["deepstack_features"] = [[tensor for part in level for tensor in part] for level in levels]
    return type(outputs[0])(**fields)
