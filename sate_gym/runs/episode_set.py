"""The episodes that there are to play: a benchmark's data, opened, mixed and wrapped as the user asked."""

import hashlib
import heapq
import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import count, islice
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator

from sate_gym.core.errors import DataError, SettingError, quoted
from sate_gym.core.fingerprints import described, fingerprint
from sate_gym.core.references import name_of, resolve, weighted
from sate_gym.core.sources import DataSummary
from sate_gym.runs.benchmark import Benchmark, Env, Info, benchmark_type, make_registered
from sate_gym.runs.registration import BENCHMARKS, canonical_id

Wrapper = Callable[[Env], Env]


class Recorder(gym.Wrapper[Any, Any, Any, Any]):
    """Lies under all wrappers. Starts the planned episode whatever they pass on, and keeps each action and `info`."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.planned: dict[str, Any] = {}
        self.actions: list[Any] = []
        self.infos: list[Info] = []
        self.reward = 0.0
        self.ended = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        planned = self.planned.get("options") or {}
        for name, value in (options or {}).items():
            if planned.get(name, value) != value:
                raise SettingError(f"A wrapper changed the {name} that reset was given. Choose episodes with `data`.")
        observation, info = self.env.reset(
            seed=self.planned.get("seed"), options={**(options or {}), **planned} or None
        )
        self.actions, self.infos, self.reward, self.ended = [], [dict(info)], 0.0, False
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.actions.append(action)
        self.infos.append(dict(info))
        self.reward += float(reward)
        self.ended = terminated or truncated
        return observation, reward, terminated, truncated, info

    def __getattr__(self, name: str) -> Any:
        """A wrapper that expects the bare environment under it finds its attributes all the same."""
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)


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
    kind = benchmark_type(env)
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


def interleaved(parts: Sequence[Sequence[int] | None], weights: Sequence[float], whole: bool) -> Iterator[int]:
    """Take from each part in proportion to its weight, so that any first so many keep the proportions.

    Index `i` of part `p` becomes `i × len(parts) + p`. A part that is None is endless. Unless `whole` asks for all of
    every part, the mixture ends when a part is due that has run out.

    >>> [divmod(index, 2) for index in interleaved([range(9), [7]], [2, 1], whole=False)]
    [(0, 0), (7, 1), (1, 0), (2, 0)]
    """
    streams = [iter(count() if part is None else part) for part in parts]
    gaps = [1 / Fraction(str(weight)) for weight in weights]
    due = sorted((gap / 2, number) for number, gap in enumerate(gaps))
    while due:
        time, number = heapq.heappop(due)
        if (index := next(streams[number], None)) is not None:
            yield index * len(parts) + number
            heapq.heappush(due, (time + gaps[number], number))
        elif not whole:
            return


class Variant:
    """The environments of a Gymnasium id of the user's own, which wraps or extends a benchmark's, on one body of data.

    Only `gym.make` can build them, and it may read the data anew each time. So, as in any vector environment, each
    is kept for later episodes.
    """

    def __init__(self, env_id: str, data: Any, options: Mapping[str, Any]) -> None:
        self._id, self._arguments = env_id, dict(options) if data is None else {**options, "data": data}
        env = make_registered(env_id, self._arguments)
        base = _benchmark_inside(env)
        kind = BENCHMARKS[base]
        self.benchmark: Benchmark = kind(base, env.unwrapped, options)
        if data is None and kind.default_data is not None and self._has_no_data_of_its_own():
            with suppress(SettingError):  # it takes no data either, and what it has is recorded
                env = make_registered(env_id, arguments := {**options, "data": kind.default_data})
                self._arguments, self.benchmark = arguments, kind(base, env.unwrapped, options)
        self._check_passed_on(data, options)
        self._spare: list[tuple[Env, Recorder]] = []

    @property
    def description(self) -> str:
        """The id, with a fingerprint of what it was registered with."""
        spec = gym.spec(self._id)
        maker = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
        wrappers = [(load_env_creator(wrapper.entry_point), wrapper.kwargs) for wrapper in spec.additional_wrappers]
        arguments = {name: value for name, value in spec.kwargs.items() if name != "data"}  # which has its own
        return f"{self._id} #{fingerprint([maker, arguments, wrappers, spec.max_episode_steps])}"

    def take(self) -> tuple[Env, Recorder]:
        """An environment that no episode is using, with a recorder slipped under all its wrappers."""
        with suppress(IndexError):
            return self._spare.pop()
        env = make_registered(self._id, self._arguments)
        self.benchmark.share_with(env.unwrapped)
        if not isinstance(env, gym.Wrapper):
            recorder = Recorder(env)
            return recorder, recorder
        innermost = env
        while isinstance(innermost.env, gym.Wrapper):
            innermost = innermost.env
        innermost.env = recorder = Recorder(innermost.env)
        return env, recorder

    def give_back(self, env: Env, recorder: Recorder) -> None:
        self._spare.append((env, recorder))

    def _check_passed_on(self, data: Any, options: Mapping[str, Any]) -> None:
        """The benchmark's environment inside must be the one that it would have been without the user's code."""
        own, kind = self.benchmark, type(self.benchmark)
        maker = gym.spec(own.env_id).entry_point
        taken = inspect.signature(load_env_creator(maker) if isinstance(maker, str) else maker).parameters  # type: ignore[arg-type]
        given = {name: value for name, value in options.items() if name in taken}
        if data is None and not given:
            return
        plain = kind(own.env_id, getattr(own.env, "source", None) if data is None else data, given)
        cure = "Have its entry point pass its keyword arguments on to gym.make, or leave {} out."
        for name in given:
            if (wanted := plain.settings.get(name)) != (played := own.settings.get(name)):
                raise SettingError(
                    f"{self._id} was given {name}={wanted}, but plays with {played}. {cure.format(name)}"
                )
        if data is not None and plain.summary.fingerprint != own.summary.fingerprint:
            raise SettingError(
                f"{self._id} does not play the data that it was given, but {own.summary.name}. {cure.format('--data')}"
            )

    def _has_no_data_of_its_own(self) -> bool:
        base = self.benchmark.env_id
        usual = BENCHMARKS[base](base, make_registered(base, {}).unwrapped, {})
        return "data" not in gym.spec(self._id).kwargs and usual.summary.name == self.benchmark.summary.name


def benchmark_id(env_id: str) -> str:
    """The id of the benchmark that an id names or wraps."""
    env_id = canonical_id(env_id)
    return env_id if env_id in BENCHMARKS else _benchmark_inside(make_registered(env_id, {}))


def _benchmark_inside(env: Env) -> str:
    """The id of the benchmark whose environment this one wraps or extends."""
    for env_id in BENCHMARKS.names():
        BENCHMARKS[env_id]  # its module may be what registers it with Gymnasium
        maker = gym.spec(env_id).entry_point
        kind = load_env_creator(maker) if isinstance(maker, str) else maker
        if isinstance(kind, type) and isinstance(env.unwrapped, kind):
            return env_id
    raise SettingError(
        f"{env.unwrapped} is none of the benchmarks ({', '.join(BENCHMARKS.names())}), and wraps none. "
        "Register it with sate_gym.register_benchmark; see docs/extend.md."
    )
