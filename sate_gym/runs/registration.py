"""The benchmarks that runs can be made of, by their environments' ids."""

from typing import Any

import gymnasium as gym

from sate_gym.core.errors import SettingError, quoted
from sate_gym.core.references import load_module
from sate_gym.core.registry import Registry

BENCHMARKS: Registry[Any] = Registry("environment", "sate_gym.benchmarks")
"""Subclasses of `Benchmark`. That class is not imported here, so that `import sate_gym` stays quick."""


def register_benchmark(env_id: str, benchmark: type | str, *, replace: bool = False) -> None:
    """Let `eval`, `report`, `leaderboard` and `train` take an environment.

    An installed package can do the same with an entry point in the group `sate_gym.benchmarks`, named after the id.

    Args:
        env_id: An id that is registered with Gymnasium, at the latest when the benchmark's module is imported.
        benchmark: `Benchmark` or a subclass of it, which may be given as `module:name`.
        replace: Whether it may take the place of another benchmark with this id.
    """
    BENCHMARKS.register(env_id, benchmark, replace)


def canonical_id(env_id: str) -> str:
    """An environment's id, from any letter case. It may be a benchmark's, or any other that Gymnasium knows.

    `module:ID`, `file.py:ID` and `py:file.py:ID` first import the code that registers it.
    """
    module, _, name = str(env_id).strip().removeprefix("py:").rpartition(":")
    if module and module.lower() != "sate_gym":
        load_module(module)
    registered = (known for known in gym.registry if known.casefold() == name.casefold())
    if found := BENCHMARKS.find(name) or next(registered, None):
        return found
    raise SettingError(
        f"There is no environment {quoted(env_id)}. Choose from: {', '.join(BENCHMARKS.names())}. "
        "For one of your own, name the code that registers it, as in --env py:my_env.py:MyEnv-v0."
    )
