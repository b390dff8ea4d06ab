"""Evaluate and train with verifiers: `vf-eval sate-verifiers --env.taskset.data generated:normal/test`."""

import asyncio
import itertools
import os
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import verifiers.v1 as vf
from openai import AsyncOpenAI
from verifiers.v1.dialects.chat import message_to_wire
from verifiers.v1.runtimes import ProgramResult

from sate_agents.adapters.episodes import after_reply, describe, known_figures, new_env
from sate_agents.chat import Reply


class SateConfig(vf.TasksetConfig):
    """The arguments of `ChatEnv`."""

    env_id: str = "SATE-Active-v0"
    data: str | list[str] | None = None
    settings: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    upload: bool = False
    """Let `vf-eval` upload episodes whose pictures are not generated. It pushes every run unless it is told not to."""


class SateData(vf.TaskData):
    """One episode. It has no prompt, so that no picture is drawn until it is played."""

    chat_env: str
    index: int


class SateTask(vf.Task[SateData, vf.State, vf.TaskConfig]):
    """Its reward is recorded by `SateEnv`."""


class SateTaskset(vf.Taskset[SateTask, SateConfig]):
    """The episodes of finite data in order, or endless draws."""

    def __init__(self, config: SateConfig) -> None:
        super().__init__(config)
        self._description = describe(config.env_id, config.data, config.settings)
        self._episodes = new_env(self._description).episodes
        self.INFINITE = self._episodes.indices is None
        if not (config.upload or all(part.summary.generated for part in self._episodes.parts)):
            os.environ["PRIME_RUNS_MODE"] = "disabled"  # the switch of the library that uploads

    def load(self) -> Iterator[SateTask]:
        for index in self._episodes.indices or map(self._episodes.draw, itertools.count()):
            yield SateTask(SateData(name=f"episode {index}", chat_env=self._description, index=index), self.config.task)


class SateHarness(vf.Harness[vf.HarnessConfig]):
    """One chat completion for each turn, from this process. The model runs no code, so it needs no sandbox."""

    SUPPORTS_RESUME = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self, ctx: Any, trace: Any, runtime: Any, endpoint: str, secret: str, mcp_urls: Any, data: Any, **_: Any
    ) -> ProgramResult:
        async with AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None) as client:
            await client.chat.completions.create(model=ctx.model, messages=list(map(message_to_wire, data.prompt)))
        return ProgramResult(0, "", "")


class SateEnvConfig(vf.EnvConfig):
    """The one agent runs on this machine."""

    player: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())


class SateEnv(vf.Env[SateEnvConfig]):
    """Plays the user's side. The reward is the environment's, and the benchmark's own figures are metrics."""

    async def run(self, task: Any, agents: Any) -> None:
        with closing(new_env(task.data.chat_env)) as env:
            messages, _ = await asyncio.to_thread(env.reset, 0, {"index": task.data.index})
            added, total = messages, 0.0
            async with agents.player.interaction(task) as interaction:
                while env.record is None and not (segment := await interaction.turn(added)).terminated:
                    reply = Reply(segment.last_reply, status="cut_off" if interaction.trace.is_truncated else "ok")
                    before, (messages, reward, *_) = messages, await asyncio.to_thread(env.step, reply)
                    added, total = after_reply(before, messages), total + reward
            if interaction.trace.ok:
                interaction.trace.record_metrics(known_figures(env))
                interaction.trace.record_reward("environment", total)
