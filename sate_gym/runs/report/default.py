"""The report of any environment: the figures that its log gives, and what `Benchmark.describe` shows on each turn."""

import hashlib
import io
import math
import os
import re
import warnings
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import numpy as np
from PIL import Image

from sate_gym.core.errors import SateGymError, SateGymWarning, SettingError
from sate_gym.core.images import Pixels, Size, fit
from sate_gym.core.references import is_reference, weighted
from sate_gym.core.sources import scheme_of
from sate_gym.runs.benchmark import Benchmark, benchmark_type
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.figures import COLUMNS, ONE_TASK
from sate_gym.runs.records import EpisodeRecord
from sate_gym.runs.registration import BENCHMARKS
from sate_gym.runs.report.content import BLIND, Album, Bars, Content, Ending, Measure, said, scaled
from sate_gym.runs.results import readable_figures, value_text
from sate_gym.runs.run import Run

ASSETS = Path(__file__).with_name("assets")
_ENDINGS = {"right": Ending("Right", "good"), "wrong": Ending("Wrong", "bad"), "done": Ending("Finished")}
_LONGEST_TITLE = 200
_LONGEST_VALUE = 2000
Shown = list[list[str | int]]
"""For each turn, the texts and the numbers of the pictures that were shown."""


class Report:
    """What `sate-gym report` shows of a run. A benchmark names a subclass as its `report` to show something else.

    As it stands, it suits any environment. It gives accuracy, steps and reward, overall and by task, any other
    numbers in the benchmark's `score`, and each episode's actions and replies. Where the benchmark is registered and
    has a `describe` method, the episodes are played again to show what the policy saw.

    Args:
        run: The run.
        album: Takes the page's pictures. None if they are to be left out.
        data: The run's data as the reader gave it, or None for what the run names.
        videos: The folder of videos as the reader gave it, or None.

    Attributes:
        metrics: The run's figures.
        blind: Whether the policy was sent no pictures.
    """

    script: ClassVar[Path] = ASSETS / "episode.js"
    """Draws one episode. It defines `detail(episode)`, the filters in `CONDUCT`, and `onKey(event)`."""
    takes_videos: ClassVar[bool] = False
    """Whether `videos` means anything to this benchmark."""

    def __init__(
        self, run: Run, album: Album | None, data: Any = None, videos: str | os.PathLike[str] | None = None
    ) -> None:
        if videos is not None and not self.takes_videos:
            raise SettingError(f"--videos goes with SVAG runs, and {run.folder} is a run of {run.manifest.env}.")
        self.run, self.album, self.data, self.videos = run, album, data, videos
        self.blind = bool(run.manifest.policy_settings.get("blind"))
        self._sizes: set[Size] = set()
        self.metrics = self.score()

    def score(self) -> dict[str, Any]:
        """The run's figures, with `Run.standing`."""
        return readable_figures(self.run)

    def content(self) -> Content:
        """The figures and the episodes, as the page takes them."""
        page, metrics = Content("Task", "episodes", _ENDINGS), self.metrics
        if not len(self.run):
            return page
        columns, spans = [column for column in COLUMNS if column.key in metrics], metrics["intervals"]
        page.headline = [Measure(label, metrics[key], spans[key], spec) for label, key, _, spec in columns]
        page.further = [Measure(name.replace("_", " "), value, None, ".4g") for name, value in metrics["own"].items()]
        for task, row in metrics["per_task"].items() if list(metrics["per_task"]) != [ONE_TASK] else ():
            bars = [
                Measure(label, row[key], spans["per_task"][task][key], spec, *_axis(metrics, key, spec))
                for label, _, key, spec in columns
            ]
            page.chart.append(Bars(task, row["num_samples"], bars))

        episodes, page.remark = self._reopen()
        failures: list[str] = []
        for episode in self.run.episodes():
            shown: Shown = []
            try:
                shown = self._replay(episodes, episode) if episodes else []
            except Exception as error:  # the environment is someone else's code, and the report is of use without it
                failures.append(f"index {episode.index}: {error}")
            page.episodes.append(_episode(episode, shown))
        page.sent, page.picture_size = BLIND * self.blind, max(self._sizes, default=None)
        if len({episode["title"] for episode in page.episodes}) == 1:  # an instruction, which tells none apart
            page.episodes = [episode | {"title": f"Episode {episode['index']}"} for episode in page.episodes]
        if failures:
            page.remark = f"{len(failures):,} of {len(self.run):,} episodes do not replay, and show no observations."
            warnings.warn(f"{page.remark} The first is {failures[0]}", SateGymWarning, stacklevel=2)
        return page

    def _reopen(self) -> tuple[EpisodeSet | None, str]:
        manifest = self.run.manifest
        if manifest.env not in BENCHMARKS:
            cure = "To see them, run: sate-gym --plugin FILE_THAT_REGISTERS_IT report RUN_DIR"
            return None, f"No observations: {manifest.env} is not registered here. {cure}"
        if benchmark_type(manifest.env).describe is Benchmark.describe:
            return None, "No observations: the benchmark has no `describe` method."
        options = {name: value for name, value in manifest.env_settings.items() if name != "wrappers"}
        return reopen(self.run, self.data, options, "observations")

    def _replay(self, episodes: EpisodeSet, episode: EpisodeRecord) -> Shown:
        benchmark, index = episodes.locate(episode.index)
        shown, earned = [], 0.0
        with closing(benchmark.make_env()) as env:
            observation, info = env.reset(**benchmark.reset_arguments(index, self.run.manifest.seed))
            infos = [dict(info)]
            for turn in episode.turns:
                parts = [self._part(part) for part in benchmark.describe(observation, info)]
                shown.append([part for part in parts if part is not None])
                observation, reward, _, _, info = env.step(benchmark.decode_action(turn.action))
                infos.append(dict(info))
                earned += float(reward)
        outcome = msgspec.json.decode(msgspec.json.encode(benchmark.outcome(index, infos), enc_hook=np.ndarray.tolist))
        if outcome != episode.outcome or not math.isclose(benchmark.own_reward(infos, earned), episode.reward):
            raise ValueError("it ends otherwise than the log says, so the environment has changed or is random.")
        return shown

    def _part(self, part: str | Pixels) -> str | int | None:
        if isinstance(part, str):
            return part
        if self.album is None or self.blind:
            return None
        self._sizes.add((part.shape[1], part.shape[0]))
        key = part.shape, hashlib.sha256(part.tobytes()).digest()
        if key in self.album:
            return self.album.number(key)
        packed = io.BytesIO()  # a long run's pictures would not fit in memory as arrays
        Image.fromarray(part).save(packed, "JPEG", quality=95, subsampling=0)
        return self.album.add(key, partial(_unpacked, packed.getvalue()))


def _unpacked(content: bytes, width: int) -> Pixels:
    image = Image.open(io.BytesIO(content)).convert("RGB")
    return fit(image, scaled(image.size, width))


def _axis(metrics: dict[str, Any], key: str, spec: str) -> tuple[float, float]:
    """The top and the bottom of an axis that holds 0 and every task's figure and interval."""
    values = [row[key] for row in metrics["per_task"].values()]
    values += [end for row in metrics["intervals"]["per_task"].values() for end in row[key] or ()]
    return (1.0, 0.0) if spec == "%" else (max(0.0, *values), min(0.0, *values))


def _episode(episode: EpisodeRecord, shown: Shown) -> dict[str, Any]:
    facts = dict(episode.outcome)
    task, correct = str(facts.pop("task", ONE_TASK)), facts.pop("correct", None)
    opening = next((part for parts in shown[:1] for part in parts if isinstance(part, str) and part.strip()), "")
    title = opening.strip().partition("\n")[0] or f"Episode {episode.index}"
    return {
        "index": str(episode.index),
        "group": task,
        "title": _cut(title, _LONGEST_TITLE),
        "outcome": "done" if correct is None else "right" if correct else "wrong",
        "sign": f"{episode.reward:.2g}" if correct is None else None,
        "reward": episode.reward,
        "facts": {name: _cut(value_text(name, value), _LONGEST_VALUE) for name, value in facts.items()},
        "turns": [
            {"action": _cut(value_text("", turn.action), _LONGEST_VALUE), "shown": parts, **said(turn)}
            for turn, parts in zip(episode.turns, shown or [[]] * len(episode.turns), strict=True)
        ],
    }


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def reopen(
    run: Run, given: Any, options: Mapping[str, Any], lost: str, flags: str = "--data"
) -> tuple[EpisodeSet | None, str]:
    """The run's episodes, without its wrappers; or None, and the reason in words for the page.

    A run may come from anyone, so a `py:` reference in it is never followed. One in `given` is the reader's own.

    Args:
        run: Names the data.
        given: The data as the reader gives it, or None.
        options: The environment's arguments.
        lost: What the report must do without if this fails.
        flags: The flags that say where the data is now.
    """
    try:
        if run.manifest.env not in BENCHMARKS:
            raise SettingError(f"{run.manifest.env} is not registered.")
        if _names_code(dict(options)):
            raise SettingError("Its settings name code, which reading a run never executes.")
        episodes = EpisodeSet(run.manifest.env, stored_data(run) if given is None else given, options)
    except SateGymError as error:
        reason, detail = "could not be opened", str(error).splitlines()[0]
    else:
        if episodes.summary.fingerprint == run.manifest.data.fingerprint:
            return episodes, ""
        reason, detail = "has changed since the run", f"{episodes.summary.name} has another fingerprint."
    cure = f"If it has moved, or is a source of your own, give {flags}."
    warnings.warn(f"The report has no {lost}, as the run's data {reason}. {detail} {cure}", SateGymWarning, 2)
    return None, f"No {lost}: the run's data {reason}."


def stored_data(run: Run) -> Any:
    """What opens the data that a run names, a mixture's parts and weights included. Refuses a `py:` reference."""
    summary = run.manifest.data
    if summary.name == run.manifest.env:  # it was given none
        return None
    mixed = summary.fingerprint.startswith("mixture-")
    parts = weighted(summary.name.split(" + "), "data") if mixed else [(summary.name, None)]
    if _names_code(parts):
        raise SettingError(f"It is {summary.name}, and reading a run never executes the code that it names.")
    located = [(_locate(run, name), weight) for name, weight in parts]
    return [name if weight is None else (name, weight) for name, weight in located]


def _names_code(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_names_code, value.values() if isinstance(value, dict) else value))
    return is_reference(value)


def _locate(run: Run, name: str) -> str:
    """A relative name was meant from where the run was started, which is most likely above its folder."""
    if scheme_of(name) or os.path.exists(name):  # noqa: PTH110 (pathlib raises on long names)
        return name
    file = re.sub(r"#\w+$", "", name)  # a name may end in a part of its file
    folders = (one for one in (Path(), *run.folder.resolve().parents) if os.path.isfile(one / file))  # noqa: PTH113
    return os.fspath(next(folders, Path()) / name)
