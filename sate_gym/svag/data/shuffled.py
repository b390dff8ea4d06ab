"""SVAG's blind control: every query is asked with another sentence about the same video."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace

from sate_gym.core.errors import SettingError
from sate_gym.core.video import Video
from sate_gym.svag.data.source import QuerySource
from sate_gym.svag.records import Query, slug

NEIGHBOURS = 8
"""In an endless source, how far from a query the others about its video are looked for."""

Swaps = dict[tuple[str, str, str], str]


class ShuffledSource:
    """A source whose queries keep their true tracks and pass their sentences round, the same way in every run.

    The labels play no part, so a query may be dealt its own paraphrase, as it would be by chance.
    """

    def __init__(self, original: QuerySource) -> None:
        self.original, self.summary, self.indices = original, original.summary, original.indices

    def query(self, index: int) -> Query:
        return self._asked(self.original.query(index))

    def sample(self, rng: np.random.Generator) -> Query:
        return self._asked(self.original.sample(rng))

    def open_video(self, query: Query) -> Video:
        return self.original.open_video(query)

    def __getattr__(self, name: str) -> Any:
        """What else the original offers, such as its `splits`."""
        if name.startswith("_") or name == "original":
            raise AttributeError(name)
        return getattr(self.original, name)

    def _asked(self, query: Query) -> Query:
        near = range(max(0, query.index - NEIGHBOURS), query.index + NEIGHBOURS + 1)
        swaps = _swaps(map(self.original.query, near)) if self.indices is None else self._all_swaps
        return replace(query, text=swaps[query.dataset, query.video_name, slug(query.text)])

    @cached_property
    def _all_swaps(self) -> Swaps:
        return _swaps(map(self.original.query, self.indices or ()))


def _swaps(queries: Iterable[Query]) -> Swaps:
    """The sentence to ask in place of each. A video that has only one borrows another video's."""
    videos: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for query in queries:
        videos[query.dataset, query.video_name][slug(query.text)] = query.text
    borrowed = _passed_round({key: text for own in videos.values() for key, text in own.items()})
    if len(borrowed) < 2:
        raise SettingError(
            "shuffle_queries needs at least two different sentences. Give more queries, or leave it out."
        )
    return {
        (*video, key): text if len(own) > 1 else borrowed[key]
        for video, own in videos.items()
        for key, text in _passed_round(own).items()
    }


def _passed_round(sentences: dict[str, str]) -> dict[str, str]:
    order = sorted(sentences, key=lambda key: hashlib.sha256(ascii(key).encode()).digest())
    return {key: sentences[order[place - 1]] for place, key in enumerate(order)}
