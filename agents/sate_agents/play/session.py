"""One sitting: the ordinary episode loop and run folder, with a person behind the policy."""

import os
import re
import sys
import threading
import webbrowser
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from sate_agents.config import load_config
from sate_agents.evaluation import Result, run_job
from sate_agents.job import Job
from sate_agents.play.human import HumanPolicy
from sate_agents.play.server import PlayServer
from sate_gym.core import arguments
from sate_gym.core.errors import SateGymError, SettingError
from sate_gym.runs.episode_set import benchmark_id
from sate_gym.runs.report.page import VIEWER, render_page
from sate_gym.runs.run import Run
from sate_gym.runs.stored import MANIFEST, read_manifest
from sate_gym.sate.records import ENV_IDS, Question
from sate_gym.sate.results.human_runs import POLICY
from sate_gym.sate.results.memory import Memory, Met, recording_of, same_name
from sate_gym.sate.results.report import headline

_HERE = Path(__file__).parent
_FAREWELL_SECONDS = 3.0
_ENDLESS_POOL = 5000
"""So many questions of endless data are split into parts."""
_PRACTICE_SEED = 20_000_001
_PRACTICE_QUESTIONS = 10
_PRACTICE_STRIDE = 11
"""Questions this far apart differ in both scene and task."""
_MEANINGS = {
    "Accuracy": "The share of questions that you got right.",
    "Steps": "How many views you used for a question, on average. The first counts.",
    "Reward": "From 0 to 1. A wrong answer earns 0, and a right one earns less for every view used.",
    "Active rate": "The share of questions on which you moved at least once.",
}


def play(
    announce: Callable[[str], None],
    env: str = "SATE-Active-v0",
    data: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    limit: int | None = None,
    player: str = "",
    feedback: bool = False,
    part: int = 1,
    repeat_scenes: bool = False,
    port: int = 0,
    settings: Mapping[str, Any] | None = None,
) -> Result:
    """Serve the page until the questions are answered or the player stops. Calling it again resumes.

    Args:
        announce: Is given the page's address.
        env: `SATE-Active-v0` or `SATE-Passive-v0`.
        data: As in `evaluate`.
        out: The run folder. By default one under `runs/`.
        limit: Play only the first so many questions of the part.
        player: Keeps different people's runs apart. The results say what this player had met in runs beside `out`.
        feedback: Practise: show the answer after each question. So that this gives nothing of `data` away, the
            questions are about generated scenes that are kept for practice, and there are ten unless `limit` says.
        part: Which questions to play. A part shows each recording once at most, and all parts together cover the data.
        repeat_scenes: Play all the questions in order instead. The results then count the repeats.
        port: On 127.0.0.1. By default, any free one.
        settings: Those of the environment, as `evaluate` takes them.

    Returns:
        As `evaluate` does.
    """
    if benchmark_id(env) not in ENV_IDS.values():
        raise SettingError(f"People can play SATE-Active-v0 and SATE-Passive-v0, but not {env}.")
    if repeat_scenes and part != 1:
        raise SettingError("--repeat-scenes plays all the questions, so there are no parts. Leave one of them out.")
    port = arguments.whole_number("port", port, 0, 65535)
    policy, folder = HumanPolicy(player, feedback), None if out is None else Path(out).expanduser()
    settings = dict(settings or {})
    if feedback:
        data = _practice_data(data)
        settings = {name: value for name, value in settings.items() if name not in ("tasks", "skip_missing")}
    job = Job(policy, env, data, limit, 0, load_config(**settings), folder, name=POLICY)
    if feedback:
        job.narrow(job.episodes.first(None)[::_PRACTICE_STRIDE][: limit or _PRACTICE_QUESTIONS])
    elif repeat_scenes:
        job.narrow(sorted(job.plan))
    else:
        _keep_part(job, part, limit)
    policy.total, policy.met = len(job.plan), _met_elsewhere(job, player)
    page = render_page(
        _HERE / "play.html",
        scripts=[VIEWER, _HERE / "play.js"],
        served=True,
        title="Play SATE",
        manifest=job.manifest,
        met=list(policy.met.values()).count("recording"),
    )
    with PlayServer(policy, page, port) as server, server.running():
        return _sit(job, policy, server, announce)


def _practice_data(data: Any) -> str:
    """Scenes that no other run asks about: of the data's own level if it is generated, or else the most lifelike."""
    level = re.match(r"generated:(\w+)", data.strip().lower()) if isinstance(data, str) else None
    return f"generated:{level[1] if level else 'lifelike'}/val?seed={_PRACTICE_SEED}"


def _met_elsewhere(job: Job, player: str) -> dict[tuple[int, str], Met]:
    """What a named player has met of the planned questions, in the runs that lie beside this one."""
    memory, own = Memory(), job.folder.resolve()
    for folder in {path.parent.resolve() for path in own.parent.glob(f"*/{MANIFEST}")} - {own} if player else ():
        with suppress(SateGymError, OSError):  # what cannot be read is no run of this player's
            manifest = read_manifest(folder)
            if manifest.policy == POLICY and same_name(manifest.policy_settings.get("player", "")) == same_name(player):
                for episode in Run(folder).episodes():
                    memory.add(episode.outcome["dataset"], episode.outcome["scene"])
    questions = (benchmark.labels(index) for benchmark, index in map(job.episodes.locate, job.plan if memory else ()))
    return {(one.index, one.text): memory.recall(one.dataset, one.scene) for one in questions}


def _keep_part(job: Job, part: int, limit: int | None) -> None:
    episodes = job.episodes
    indices = episodes.first(_ENDLESS_POOL if episodes.indices is None else None)
    located = map(episodes.locate, indices)
    parts = split_into_parts(zip(indices, (benchmark.labels(own) for benchmark, own in located), strict=True))
    part = arguments.whole_number(f"For {episodes.summary.name}, part", part, 1, len(parts))
    job.narrow(parts[part - 1][:limit], part=part, parts=len(parts))


def split_into_parts(questions: Iterable[tuple[int, Question]]) -> list[list[int]]:
    """The indices of each part, in rising order, as results list them. Together the parts hold every question once.

    People remember a recording, and models do not, so no part shows one twice, even at another instant.
    A part takes one question from every recording that has any left: the first whose task it has least of so far.
    """
    recordings: dict[Hashable, list[tuple[int, str]]] = {}
    for index, question in questions:
        recordings.setdefault(recording_of(question.dataset, question.scene), []).append((index, question.task))
    parts = []
    while remaining := [left for left in recordings.values() if left]:
        tasks: Counter[str] = Counter()
        taken = []
        for left in remaining:
            index, task = min(left, key=lambda one: tasks[one[1]])
            left.remove((index, task))
            taken.append(index)
            tasks[task] += 1
        parts.append(sorted(taken))
    return parts


def _sit(job: Job, policy: HumanPolicy, server: PlayServer, announce: Callable[[str], None]) -> Result:
    announced = False

    def on_progress(done: int) -> None:
        nonlocal announced
        policy.done = done
        if not announced and done < policy.total:
            announced = True
            announce(server.address)

    try:
        result = run_job(job, on_progress=on_progress)
    except SateGymError as error:
        policy.finish(phase="failed", problem=str(error))
        raise
    except BaseException:
        announced = False
        policy.finish(phase="stopped")
        raise
    else:
        # A running score would give away answers to questions that come again.
        measures = headline(result.metrics) if result.complete else []
        figures = [(one.label, one.text + one.unit, one.spread, _MEANINGS[one.label]) for one in measures]
        policy.finish(phase="finished" if result.complete else "stopped", figures=figures)
        return result
    finally:
        if announced:
            server.ending_sent.wait(_FAREWELL_SECONDS)


def open_in_browser(address: str) -> None:
    """Open the page in the default browser, if there is a screen. A text browser could not show it.

    Args:
        address: What `play` announced.
    """
    if sys.platform != "linux" or any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")):
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
