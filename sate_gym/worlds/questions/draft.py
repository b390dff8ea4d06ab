"""A question before its letters and views are settled, and the rule that turns sights into evidence."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from random import Random
from typing import NamedTuple, TypeVar

import numpy as np

from sate_gym.worlds.layout import Census
from sate_gym.worlds.levels import Level
from sate_gym.worlds.survey import Sight, Survey

MAX_SHOWN = 4
"""No question needs more views than this, and no Passive question shows more."""
T = TypeVar("T")


class Brief(NamedTuple):
    """What is wanted of a question."""

    level: Level
    at_once: bool
    share_at_once: float
    census: Census


class Draft(NamedTuple):
    text: str
    options: Sequence[str]
    """The factual ones."""
    answer: str | None
    """None when abstention is right."""
    needs: Collection[Sight]
    """The question is settled once each of these has been shown by some view."""
    misleading: int = 0
    """The views from which a hasty answer would be wrong."""


Asker = Callable[[Survey, Brief, Random], Iterator[Draft]]


def shuffled(items: Sequence[T], rng: Random) -> list[T]:
    return rng.sample(items, len(items))


def first_views(needs: Collection[Sight], at_once: bool) -> int:
    """The views that show everything needed, or else those that wholly hide something. There is no middle case."""
    if not all(sight.shown for sight in needs):
        return 0
    together = Sight(0xFF, 0).along_with(*needs)
    return together.shown if at_once else together.hidden


def views_in(view_set: int) -> tuple[int, ...]:
    """The 1-based views of a set of bits."""
    return tuple(view + 1 for view in range(view_set.bit_length()) if view_set >> view & 1)


@lru_cache(maxsize=1024)
def sufficient_sets(shown: frozenset[int], num_views: int) -> tuple[tuple[int, ...], ...]:
    """The minimal sets of views that have a view in common with each of `shown`, smallest first.

    >>> sufficient_sets(frozenset({0b011, 0b110}), 3)
    ((2,), (1, 3))
    """
    subsets = np.arange(1 << num_views)
    enough = (subsets & np.array(list(shown))[:, None]).all(axis=0)
    smaller = subsets & ~(1 << np.arange(num_views))[:, None]
    minimal = enough & ~(enough[smaller] & (smaller != subsets)).any(axis=0)
    return tuple(sorted(map(views_in, np.flatnonzero(minimal).tolist()), key=lambda views: (len(views), views)))
