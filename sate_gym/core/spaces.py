"""Observation spaces that survive `AsyncVectorEnv`'s shared memory.

Gymnasium decodes the shared buffer once, when the vector environment is built, and hands out deep copies of the
result. That suits arrays, which are views of the buffer, but freezes text and rules out sequences. The spaces here
read back as a live view that decodes whenever it is indexed or copied.
"""

import copy
import multiprocessing
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import create_shared_memory, read_from_shared_memory, write_to_shared_memory
from numpy.typing import NDArray

MAX_TEXT_LENGTH = 8192


class UnicodeText(spaces.Text):
    """Any string of up to `max_length` characters, the empty one included. Samples use a few letters."""

    def __init__(self, max_length: int = MAX_TEXT_LENGTH) -> None:
        super().__init__(max_length, min_length=0, charset="abé ?")  # few, since each costs time to index

    def contains(self, x: Any) -> bool:
        return isinstance(x, str) and len(x) <= self.max_length

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def __repr__(self) -> str:
        return f"UnicodeText({self.max_length})"


class ImageTuple(spaces.Sequence):
    """A tuple of one to `max_length` images of one size."""

    def __init__(self, size: tuple[int, int], max_length: int) -> None:
        super().__init__(image_space(size))
        self.max_length = max_length
        self.image_shape = (size[1], size[0], 3)

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        if mask is None and probability is None:
            mask = (int(self.np_random.integers(1, self.max_length + 1)), None)
        return super().sample(mask, probability)

    def contains(self, x: Any) -> bool:
        return super().contains(x) and 1 <= len(x) <= self.max_length

    def __repr__(self) -> str:
        return f"ImageTuple({self.feature_space}, max_length={self.max_length})"


def image_space(size: tuple[int, int], *leading: int) -> spaces.Box:
    """RGB images of `size` (width, height), stacked along any `leading` axes."""
    return copy.copy(_pixel_box((*leading, size[1], size[0], 3)))


@lru_cache(maxsize=4)
def _pixel_box(shape: tuple[int, ...]) -> spaces.Box:
    """A `Box` keeps four arrays of its own shape, which is 11 MB at 1280×720. Environments share them."""
    box = spaces.Box(0, 255, shape, np.uint8)
    for bounds in (box.low, box.high, box.bounded_below, box.bounded_above):
        bounds.setflags(write=False)
    return box


class _LiveBatch(Sequence[Any]):
    """One value per environment, decoded from shared memory at each access."""

    def __init__(self, memory: Any, count: int, decode: Callable[[NDArray[np.uint8]], Any]) -> None:
        self._memory, self._count, self._decode = memory, count, decode

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self)[index]
        lengths, slots = _slots(self._memory)
        return self._decode(slots[index, : lengths[index]])

    def __deepcopy__(self, memo: Any) -> tuple[Any, ...]:
        return tuple(self)


def _allocate(count: int, slot_bytes: int, context: Any) -> Any:
    return context.RawArray("q", count), context.RawArray("B", count * slot_bytes)


def _slots(memory: Any) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    lengths = np.frombuffer(memory[0], np.int64)
    return lengths, np.frombuffer(memory[1], np.uint8).reshape(len(lengths), -1)


def _store(memory: Any, index: int, content: NDArray[np.uint8]) -> None:
    lengths, slots = _slots(memory)
    lengths[index] = content.size
    slots[index, : content.size] = content


@create_shared_memory.register(UnicodeText)
def _create_text(space: UnicodeText, n: int = 1, ctx: Any = multiprocessing) -> Any:
    return _allocate(n, 4 * space.max_length, ctx)


@write_to_shared_memory.register(UnicodeText)
def _write_text(space: UnicodeText, index: int, value: str, shared_memory: Any) -> None:
    _store(shared_memory, index, np.frombuffer(value.encode(errors="surrogatepass"), np.uint8))


@read_from_shared_memory.register(UnicodeText)
def _read_text(space: UnicodeText, shared_memory: Any, n: int = 1) -> Any:
    return _LiveBatch(shared_memory, n, lambda slot: slot.tobytes().decode(errors="surrogatepass"))


@create_shared_memory.register(ImageTuple)
def _create_images(space: ImageTuple, n: int = 1, ctx: Any = multiprocessing) -> Any:
    return _allocate(n, space.max_length * int(np.prod(space.image_shape)), ctx)


@write_to_shared_memory.register(ImageTuple)
def _write_images(space: ImageTuple, index: int, value: tuple[NDArray[np.uint8], ...], shared_memory: Any) -> None:
    _store(shared_memory, index, np.stack(value).ravel())


@read_from_shared_memory.register(ImageTuple)
def _read_images(space: ImageTuple, shared_memory: Any, n: int = 1) -> Any:
    return _LiveBatch(shared_memory, n, lambda slot: tuple(slot.reshape(-1, *space.image_shape).copy()))
