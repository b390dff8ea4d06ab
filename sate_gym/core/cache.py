"""Keep what was used last within a bound on memory."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from cachetools import LRUCache, cached

from sate_gym.core.images import Pixels

V = TypeVar("V")


class Cache(Generic[V]):
    """Threads may share one, and wait for each other rather than load a value twice. A pickled one is empty."""

    def __init__(self, max_bytes: int, size_of: Callable[[V], int]) -> None:
        self.max_bytes, self._size_of = max_bytes, size_of
        self.values: LRUCache[Hashable, V] = LRUCache(max_bytes, size_of)
        self._get = cached(self.values, lambda key, _: key, condition=threading.Condition())(lambda _, load: load())

    def get(self, key: Hashable, load: Callable[[], V]) -> V:
        """The value for `key`, loaded if need be."""
        value: V = self._get(key, load)
        return value

    def clear(self) -> None:
        self._get.cache_clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (self.max_bytes, self._size_of)


class ImageCache(Cache[Pixels]):
    """Hands out copies, which are the caller's own to change."""

    def __init__(self, max_bytes: int) -> None:
        super().__init__(max_bytes, lambda image: image.nbytes)

    def get(self, key: Hashable, load: Callable[[], Pixels]) -> Pixels:
        return super().get(key, load).copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return ImageCache, (self.max_bytes,)
