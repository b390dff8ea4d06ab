"""One sitting: the ordinary episode loop and run folder, with a person behind the policy."""

import os
import sys
import threading
import webbrowser
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any

from sate_agents.config import load_config
from sate_agents.evaluation import Job, Result, run_job
from sate_agents.play.human import HumanPolicy
from sate_agents.play.server import PlayServer
from sate_gym.core import arguments
from sate_gym.core.errors import SateGymError, SettingError
from sate_gym.runs.episode_set import benchmark_id
from sate_gym.runs.report.page import render_page
from sate_gym.sate.records import ENV_IDS, Question
from sate_gym.sate.results.human_runs import POLICY
from sate_gym.sate.results.report import headline

_HERE = Path(__file__).parent
_FAREWELL_SECONDS = 3.0
_ENDLESS_POOL = 5000
"""So many questions of endless data are split into parts."""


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
        player: Keeps different people's runs apart.
        feedback: Show the answer after each question. The results then say so.
        part: Which questions to play. A part shows each scene at most once, and all parts together cover the data.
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
    job = Job(policy, env, data, limit, 0, load_config(**settings or {}), folder, name=POLICY)
    if not repeat_scenes:
        _keep_part(job, part, limit)
    policy.total = len(job.plan)
    page = render_page(
        _HERE / "play.html", scripts=[_HERE / "play.js"], served=True, title="Play SATE", manifest=job.manifest
    )
    with PlayServer(policy, page, port) as server, server.running():
        return _sit(job, policy, server, announce)


def _keep_part(job: Job, part: int, limit: int | None) -> None:
    episodes = job.episodes
    indices = episodes.first(_ENDLESS_POOL if episodes.indices is None else None)
    located = map(episodes.locate, indices)
    parts = split_into_parts(zip(indices, (benchmark.labels(own) for benchmark, own in located), strict=True))
    part = arguments.whole_number(f"For {episodes.summary.name}, part", part, 1, len(parts))
    job.narrow(parts[part - 1][:limit], part=part, parts=len(parts))


def split_into_parts(questions: Iterable[tuple[int, Question]]) -> list[list[int]]:
    """The indices of each part, in the order given. Together the parts hold every question once.

    People remember a scene, and models do not, so no part shows one twice.
    A part takes one question from every scene that has any left: the first whose task it has least of so far.
    """
    scenes: dict[Hashable, list[tuple[int, int, str]]] = {}
    for place, (index, question) in enumerate(questions):
        scenes.setdefault((question.dataset, question.scene), []).append((place, index, question.task))
    parts = []
    while remaining := [left for left in scenes.values() if left]:
        tasks: Counter[str] = Counter()
        taken = []
        for left in remaining:
            taken.append(chosen := min(left, key=lambda one: tasks[one[2]]))
            left.remove(chosen)
            tasks[chosen[2]] += 1
        parts.append([index for _, index, _ in sorted(taken)])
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
        figures = [(m.label, m.text + m.unit, m.spread) for m in headline(result.metrics)] if result.complete else []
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
