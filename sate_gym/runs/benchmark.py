"""What the episode loop and the run folder need to know about an environment, so that one of each serves them all."""

import dis
import inspect
import pkgutil
from collections.abc import Callable, Hashable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from pathlib import Path
from typing import Any, ClassVar

import gymnasium as gym
import msgspec
import numpy as np
from gymnasium.envs.registration import load_env_creator
from gymnasium.utils import seeding
from rich.console import RenderableType

from sate_gym.core.errors import SettingError, quoted
from sate_gym.core.fingerprints import fingerprint
from sate_gym.core.images import Pixels
from sate_gym.core.references import name_of
from sate_gym.core.sources import DataSummary, open_named
from sate_gym.runs.figures import COLUMNS, ONE_TASK, episode_figures, task_table
from sate_gym.runs.records import Manifest
from sate_gym.runs.registration import BENCHMARKS
from sate_gym.runs.run import Run

Env = gym.Env[Any, Any]
Observation = Any
Info = dict[str, Any]


class Benchmark:
    """A Gymnasium environment with its data open. Threads share one, and each episode gets its own environment.

    Subclass it, and hand the class to `register_benchmark`. As it stands, it suits an environment whose episode `n`
    starts with `reset(seed=n)`, and whose actions are numbers, text or arrays. It reports the mean reward and steps,
    and also accuracy and figures by task if the last `info` has `correct` and `task`. Write `describe` and
    `read_reply`, and chat models can play it and be trained on it.

    Args:
        env_id: The id under which the environment is registered with Gymnasium.
        data: Passed to the environment as `data`, unless it is None. An environment that is already made may stand
            in its place, and is then adopted with the data and arguments that it has.
        options: The environment's other arguments, as far as the user gave them.

    Attributes:
        env: An environment on the open data, which is never stepped.
        summary: Names and fingerprints the data. By default only `data` itself counts, not the files that it names.
        indices: The numbers of the episodes, in order. None if there is no end to them.
        splits: Which of `train`, `val` and `test` the data declares itself to be. Empty if it does not say.
        settings: The environment's arguments that change results, defaults filled in, as JSON values.
    """

    summary: DataSummary

    default_data: ClassVar[Any] = None
    """What is evaluated when no data is given."""
    exports: ClassVar[tuple[str, ...]] = ()
    """The names of the files that `export` writes."""
    forfeit: ClassVar[Any] = None
    """An action that ends any episode without credit. It is taken for unreadable replies and episodes cut short."""
    instructions: ClassVar[str] = ""
    """The system message for chat models."""
    report: ClassVar[Any] = "sate_gym.runs.report:Report"
    """What `sate-gym report` shows of a run: a subclass of `Report`, which may be given as `module:name`."""
    scoreboard: ClassVar[Any] = "sate_gym.runs.leaderboard:Scoreboard"
    """What `sate-gym leaderboard` shows of a run: a subclass of `Scoreboard`, which may be given as `module:name`."""

    def __init__(self, env_id: str, data: Any, options: Mapping[str, Any]) -> None:
        self.env_id = env_id
        adopted = isinstance(data, gym.Env)
        self._arguments = dict(options) if adopted or data is None else {**options, "data": open_named(data, env_id)}
        self.env: Any = data if adopted else self.new_env(**self._arguments)
        self.indices: Sequence[int] | None = None
        self.settings: dict[str, Any] = dict(options)
        self.splits: AbstractSet[str] = frozenset()
        self.adopt(self.env.unwrapped)
        if not hasattr(self, "summary"):
            name = env_id if adopted or data is None else data if isinstance(data, str) else name_of(data)
            total = None if self.indices is None else len(self.indices)
            self.summary = DataSummary(
                name=name, fingerprint=fingerprint(self._arguments.get("data", name)), total=total
            )

    def adopt(self, env: Any) -> None:
        """Set `summary`, `indices`, `splits` and `settings` from the unwrapped environment, where need be."""

    @staticmethod
    def recognises(data: Any) -> bool:
        """Whether `data` is plainly meant for this benchmark, so that someone who chose another can be told."""
        return False

    def new_env(self, **arguments: Any) -> Env:
        """Make the environment with these arguments."""
        return make_registered(self.env_id, arguments)

    def make_env(self) -> Env:
        """A new environment on the open data. It is called for every episode, so it should be cheap."""
        return self.new_env(**self._arguments)

    def share_with(self, env: Any) -> None:
        """Let an unwrapped environment that someone else made on the same data use this one's caches."""

    @property
    def max_turns(self) -> int:
        """The most turns that an episode can take."""
        limit = getattr(self.env.unwrapped, "max_turns", None) or gym.spec(self.env_id).max_episode_steps
        return int(limit or 1000)

    def other_split(self, split: str) -> Any:
        """What to give as `data` for another split of the same kind, or None if there is no such thing."""
        return None

    def reset_arguments(self, index: int, seed: int) -> dict[str, Any]:
        """What `reset` takes to start episode `index`. `seed` is the policy's, and must not change the question."""
        return {"seed": index}

    def draw(self, seed: int) -> int:
        """The index of a random episode, which depends on `seed` alone."""
        if self.indices is None:
            return seed % 2**48
        return self.indices[int(np.random.default_rng(seed).integers(len(self.indices)))]

    def labels(self, index: int) -> Any:
        """The true record of an episode, for policies with `labels` access and for rewards."""
        raise SettingError(f"{self.env_id} offers no labels. Choose a policy that needs only its observations.")

    def video_opener(self, index: int) -> Callable[[], Any] | None:
        """Opens the episode's whole video, for policies that may see it."""
        return None

    def shared_input(self, index: int) -> Hashable:
        """Equal for episodes about one video, so that an estimate counts a policy's work on it only once."""
        return index

    def shared_pictures(self, index: int) -> Hashable:
        """Equal for episodes that show the same pictures. A run may play them together, to decode each only once."""
        return index

    def encode_action(self, action: Any) -> Any:
        """An action as JSON values, for the log. Raises `SettingError` for what is not an action."""
        if not self.env.action_space.contains(action):
            raise SettingError(f"An action must lie in {self.env.action_space}, unlike {quoted(action)}.")
        return msgspec.to_builtins(action, enc_hook=lambda value: np.asarray(value).tolist())

    def decode_action(self, stored: Any) -> Any:
        """The action that `encode_action` stored."""
        return np.asarray(stored, self.env.action_space.dtype) if isinstance(stored, list) else stored

    def own_reward(self, infos: Sequence[Info], earned: float) -> float:
        """The benchmark's reward for a finished episode. `earned` is the sum of what the environment gave."""
        return earned

    def outcome(self, index: int, infos: Sequence[Info]) -> dict[str, Any]:
        """What to log of a finished episode, as JSON values, given the `info` of its reset and of each step."""
        kinds = {"correct": bool, "task": str}
        known = infos[0] | infos[-1]
        return {name: kind(known[name]) for name, kind in kinds.items() if name in known}

    def prepare(self, folder: Path) -> None:
        """Store whatever else the run will need to stand alone. Called at each start."""

    @staticmethod
    def score(run: Run) -> dict[str, Any]:
        """The content of `metrics.json`, `run.standing()` included, from the folder alone. It may have no episodes."""
        return episode_figures(run)

    @staticmethod
    def incomparable(manifest: Manifest) -> list[str] | None:
        """Why a run, once finished, will not compare with the published figures. None if that is not known."""
        return None

    @staticmethod
    def export(run: Run) -> None:
        """Write the benchmark's own result files into the folder."""

    @staticmethod
    def table(metrics: dict[str, Any]) -> RenderableType:
        """The figures for a terminal. `print_results` puts what a reader must know about the run around them."""
        return task_table(metrics, COLUMNS, [task for task in metrics["per_task"] if task != ONE_TASK])

    @staticmethod
    def describe(observation: Observation, info: Info) -> Sequence[str | Pixels]:
        """What a chat model is shown on a turn: text and RGB arrays, in order."""
        raise SettingError("This benchmark does not say what to show a chat model. Write its `describe` method.")

    @staticmethod
    def letters(observation: Observation, info: Info) -> str:
        """The legal one-letter replies, if there are such. `decoding=choose` picks among them."""
        return ""

    @staticmethod
    def read_reply(reply: str, observation: Observation, info: Info) -> Any:
        """The action that a chat model's reply stands for, or None if it is unreadable."""
        raise SettingError("This benchmark does not say how to read a reply. Write its `read_reply` method.")


class SourceBenchmark(Benchmark):
    """For an environment that has `source` and `cache`, takes both as arguments, and takes `index` at `reset`."""

    arguments: ClassVar[tuple[str, ...]]
    """The environment's arguments that change results. It keeps each as an attribute."""
    data_arguments: ClassVar[tuple[str, ...]] = ()
    """The same for those that have already shaped its source. They are recorded only if they are not None."""

    def adopt(self, env: Any) -> None:
        self.summary, self.indices = env.source.summary, env.source.indices
        self.splits = frozenset(getattr(env.source, "splits", ()))
        self._rules = {name: getattr(env, name) for name in self.arguments}
        given = {name: value for name in self.data_arguments if (value := getattr(env, name)) is not None}
        self.settings = self._rules | given

    def new_env(self, **arguments: Any) -> Env:
        kind: Callable[..., Any] = load_env_creator(str(gym.spec(self.env_id).entry_point))
        for name in arguments.keys() - inspect.signature(kind).parameters.keys():
            raise SettingError(f"{name} does not apply to {self.env_id}. Leave it out, or choose another --env.")
        env: Env = kind(**arguments)
        return env

    def make_env(self) -> Env:
        return self.new_env(data=self.env.source, cache=self.env.cache, **self._rules)

    def share_with(self, env: Any) -> None:
        env.source, env.cache = self.env.source, self.env.cache

    def other_split(self, split: str) -> Any:
        return self.env.source.other_split(split) if hasattr(self.env.source, "other_split") else None

    def reset_arguments(self, index: int, seed: int) -> dict[str, Any]:
        return {"seed": seed, "options": {"index": index}}

    def draw(self, seed: int) -> int:
        return int(self.env.source.sample(seeding.np_random(seed)[0]).index)


def benchmark_type(env_id: str) -> type[Benchmark]:
    """The class that scores an environment's runs.

    Reading a run imports nothing that the run names. So where the benchmark is not registered, this is `Benchmark`
    itself, whose figures need only the log.
    """
    return BENCHMARKS[env_id] if BENCHMARKS.find(env_id) else Benchmark


def benchmark_part(env_id: str, name: str) -> Any:
    """The class that a benchmark names as its `report` or `scoreboard`. The run itself never says what to import."""
    part = getattr(benchmark_type(env_id), name)
    return pkgutil.resolve_name(part) if isinstance(part, str) else part


def make_registered(env_id: str, arguments: Mapping[str, Any]) -> Env:
    """`gym.make`, with a plain message for an argument that the environment does not take."""
    if dropped := _dropped(gym.spec(env_id).entry_point, arguments):
        raise SettingError(
            f"{env_id} takes {dropped[0]} among its keyword arguments, and never uses them. Pass them on."
        )
    try:
        return gym.make(env_id, disable_env_checker=True, **arguments)
    except TypeError as error:
        if refused := [name for name in arguments if f"argument '{name}'" in str(error)]:
            raise SettingError(f"{refused[0]} does not apply to {env_id}. Leave it out.") from error
        raise


def _dropped(entry_point: Any, arguments: Mapping[str, Any]) -> list[str]:
    """The arguments that would end in a `**kwargs` which the environment's code never looks at."""
    maker = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    function = maker.__init__ if isinstance(maker, type) else maker  # type: ignore[misc]
    if not arguments or not inspect.isfunction(function):
        return []
    spec = inspect.getfullargspec(function)
    named = [each.argval for each in dis.get_instructions(function) if "FAST" in each.opname or "CELL" in each.opname]
    if spec.varkw is None or any(spec.varkw in (one if isinstance(one, tuple) else (one,)) for one in named):
        return []
    return [name for name in arguments if name not in (*spec.args, *spec.kwonlyargs, "max_episode_steps")]
