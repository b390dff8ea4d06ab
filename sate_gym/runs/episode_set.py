"""The episodes that there are to play: a benchmark's data, opened, mixed and wrapped as the user asked."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from sate_gym.core.errors import DataError, SettingError, quoted
from sate_gym.core.fingerprints import described
from sate_gym.core.references import name_of, resolve, weighted
from sate_gym.core.sources import DataSummary
from sate_gym.runs.benchmark import Benchmark, Env
from sate_gym.runs.mixtures import interleaved
from sate_gym.runs.recording import Recorder
from sate_gym.runs.registration import BENCHMARKS, canonical_id
from sate_gym.runs.variants import Variant

Wrapper = Callable[[Env], Env]


class EpisodeSet:
    """Numbered episodes, and an environment for each.

    Args:
        env: A benchmark's id, or a Gymnasium id that wraps one.
        data: What the environment takes as `data`, or several such with or without weights. None is its default.
        options: The environment's other arguments.
        wrappers: Each is called with the environment, the first innermost. They may be `py:` references.

    Attributes:
        env_id: The benchmark's id.
        parts: One open benchmark for each body of data.
        weights: Their shares, which add up to 1.
        summary: Names and fingerprints all the data.
        settings: All else that changes results, as JSON values.
        indices: The episodes' numbers, in order. None if there is no end to them.
    """

    def __init__(
        self, env: str, data: Any = None, options: Mapping[str, Any] | None = None, wrappers: Sequence[Any] = ()
    ) -> None:
        env, options, given = canonical_id(env), options or {}, weighted(data, "data")
        self._weights = [1.0 if weight is None else weight for _, weight in given]
        if not given or min(self._weights) <= 0:
            raise SettingError(f"data must list at least one source, with weights above zero, not {quoted(data)}.")
        self._whole = all(weight is None for _, weight in given)
        self.weights = [weight / math.fsum(self._weights) for weight in self._weights]
        self.wrappers: list[Wrapper] = [_wrapper(wrapper) for wrapper in wrappers]
        self._variants = [] if env in BENCHMARKS else [Variant(env, part, options) for part, _ in given]
        self.parts = [variant.benchmark for variant in self._variants] or [_open(env, one, options) for one, _ in given]
        first = self.parts[0]
        self.env_id, self.max_turns = first.env_id, first.max_turns
        self.summary, self.indices, self.settings = first.summary, first.indices, dict(first.settings)
        if len(self.parts) > 1:
            self.indices = None if any(part.indices is None for part in self.parts) else tuple(self._mixed())
            self.summary = self._summary_of_mixture()
        if shaping := [variant.description for variant in self._variants[:1]] + list(map(described, self.wrappers)):
            self.settings["wrappers"] = shaping

    @property
    def wrapped(self) -> bool:
        """Whether anything stands between a policy and the benchmark's own environment."""
        return "wrappers" in self.settings

    def first(self, limit: int | None) -> Sequence[int]:
        """The indices of the first `limit` episodes, or of all."""
        if self.indices is not None:
            return self.indices[:limit]
        if limit is None:
            raise SettingError(f"{self.summary.name} is endless. Give --limit, or use a test split if it has one.")
        if self.settings.get("tasks"):
            raise SettingError(f"{self.summary.name} is endless, so --task cannot list it. Use val or test.")
        indices = range(limit) if len(self.parts) == 1 else tuple(islice(self._mixed(), limit))
        if len(indices) < limit:
            raise SettingError(f"{self.summary.name} keeps its weights for {len(indices):,} episodes. Lower --limit.")
        return indices

    def draw(self, seed: int) -> int:
        """The index of a random episode, from a part that is chosen by weight. It depends on `seed` alone."""
        number = int(np.random.default_rng([seed, 1]).choice(len(self.parts), p=self.weights))
        return self.index_of(number, self.parts[number].draw(seed))

    def index_of(self, number: int, own: int) -> int:
        """The index here of the episode that part `number` knows as `own`."""
        return own * len(self.parts) + number

    def locate(self, index: int) -> tuple[Benchmark, int]:
        """The part that holds an episode, and its index there."""
        own, number = divmod(index, len(self.parts))
        return self.parts[number], own

    def prepare(self, folder: Path) -> None:
        """Let the benchmark store what a run needs beside its log. A mixture has no one list of queries to store."""
        if len(self.parts) == 1:
            self.parts[0].prepare(folder)

    @contextmanager
    def environment(self, index: int) -> Iterator[tuple[Env, Recorder]]:
        """An environment with all its wrappers, and a recorder under them."""
        number = index % len(self.parts)
        variant = self._variants[number] if self._variants else None
        if variant is None:
            recorder = Recorder(self.parts[number].make_env())
            inner: Env = recorder
        else:
            inner, recorder = variant.take()
        env = inner
        for wrapper in self.wrappers:
            if not isinstance(env := wrapper(env), gym.Env):
                raise SettingError(f"The wrapper {name_of(wrapper)} must return an environment, not {quoted(env)}.")
        try:
            yield env, recorder
        finally:
            if variant is None or self.wrappers:
                env.close()
            else:
                variant.give_back(inner, recorder)

    def _mixed(self) -> Iterator[int]:
        return interleaved([part.indices for part in self.parts], self._weights, self._whole)

    def _summary_of_mixture(self) -> DataSummary:
        summaries = [part.summary for part in self.parts]
        if len({summary.fingerprint for summary in summaries}) < len(summaries):
            raise SettingError("data lists one source twice. List it once, with a weight, as in --data NAME@2.")
        weights = [""] * len(summaries) if self._whole else [f"@{weight:g}" for weight in self._weights]
        content = [(s.fingerprint, f"{weight:.12g}") for s, weight in zip(summaries, self.weights, strict=True)]
        skipped = sum(summary.skipped for summary in summaries)
        return DataSummary(
            name=" + ".join(summary.name + weight for summary, weight in zip(summaries, weights, strict=True)),
            fingerprint="mixture-" + hashlib.sha256(repr((content, self._whole)).encode()).hexdigest()[:32],
            total=None if self.indices is None else len(self.indices) + skipped,
            generated=any(summary.generated for summary in summaries),
            skipped=skipped,
        )


def _open(env: str, data: Any, options: Mapping[str, Any]) -> Benchmark:
    kind = BENCHMARKS[env]
    try:
        return kind(env, kind.default_data if data is None else data, options)
    except DataError as error:
        for other in BENCHMARKS.names():
            if BENCHMARKS[other] is not kind and BENCHMARKS[other].recognises(data):
                cure = f"Give --env {other}, or in a recipe, env: {other}."
                raise SettingError(f"{data} holds data for {other}, not for {env}. {cure}") from error
        raise


def _wrapper(given: Any) -> Wrapper:
    wrapper: Wrapper = resolve(given)
    if not callable(wrapper):
        raise SettingError(
            f"A wrapper is called with the environment, which {quoted(given)} cannot be. "
            "Give a class or a function, or py:file.py:name."
        )
    return wrapper
