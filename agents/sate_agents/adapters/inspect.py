"""Evaluate with Inspect: `inspect eval sate_agents/sate_gym --model openai/gpt-5 -T data=SATE-Bench`."""

import asyncio
from contextlib import closing
from typing import Any, Literal

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig, messages_from_openai
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver

from sate_agents.adapters.episodes import after_reply, episode_figures
from sate_agents.chat import Reply
from sate_agents.chat_env import ChatEnv
from sate_agents.policy import EpisodeFailure
from sate_gym.runs.benchmark import benchmark_type
from sate_gym.runs.episode_set import benchmark_id

__all__ = ["sate_gym_task"]

_STATUSES: dict[str, Literal["cut_off", "refused"]] = {"max_tokens": "cut_off", "content_filter": "refused"}


@task(name="sate_gym")
def sate_gym_task(env: str = "SATE-Active-v0", data: Any = None, limit: int | None = None, **settings: Any) -> Task:
    """An Inspect task with one sample for each episode that `evaluate` would play.

    Its scores are the means over episodes of `accuracy` (where there is one right answer), `reward` and `steps`.
    A query without ground truth is left out of the reward.

    Args:
        env: A benchmark's id, or any Gymnasium id that wraps one.
        data: As in `evaluate`.
        limit: Keep only the first so many episodes. Endless data needs it.
        **settings: As in `ChatEnv`.
    """
    chat = ChatEnv(env, benchmark_type(benchmark_id(env)).default_data if data is None else data, **settings)
    summary = chat.episodes.summary
    return Task(
        dataset=[Sample(f"Episode {index}", id=str(index)) for index in chat.episodes.first(limit)],
        solver=_play(chat),
        scorer=sate_gym_figures(),
        config=GenerateConfig(temperature=0),
        metadata={"data": summary.name, "fingerprint": summary.fingerprint, "generated": summary.generated},
    )


@solver(name="play")
def _play(chat: ChatEnv) -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        with closing(chat.fork()) as env:
            messages, _ = await asyncio.to_thread(env.reset, 0, {"index": int(state.sample_id)})
            state.messages = await messages_from_openai(messages)
            while env.record is None:
                state = await generate(state)
                if state.output.stop_reason == "model_length":
                    raise EpisodeFailure("The conversation is longer than the model's context. Lower image_size.")
                reply = Reply(state.output.completion, status=_STATUSES.get(state.output.stop_reason, "ok"))
                before, (messages, *_) = messages, await asyncio.to_thread(env.step, reply)
                written = {"role": "assistant", "content": reply.text}
                if env.record is None and messages[: len(before) + 1] != [*before, written]:  # as under keep_views
                    state.messages = await messages_from_openai(messages)
                elif env.record is None:  # Inspect's own message keeps the reasoning that came apart from the text
                    state.messages.extend(await messages_from_openai(after_reply(before, messages)))
            state.metadata.update(figures=episode_figures(env), outcome=env.record.outcome)
        return state

    return solve


@scorer(metrics={"*": [mean()]})
def sate_gym_figures() -> Scorer:
    """The benchmark's own figures. An episode that Inspect's limits cut short is an error, not a wrong answer."""

    async def score(state: TaskState, target: Target) -> Score:
        if "figures" not in state.metadata:
            raise EpisodeFailure("The episode did not end, so it has no score. Raise Inspect's limits.")
        return Score(value=state.metadata["figures"], answer=state.output.completion)

    return score
