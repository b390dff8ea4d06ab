"""Train on many nodes with verl's agent loop. `write_dataset` writes its rows, and `SateAgentLoop` plays them."""

import asyncio
import base64
import io
import os
from contextlib import closing
from pathlib import Path
from typing import Any
from uuid import uuid4

import datasets
from PIL import Image
from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput

from sate_agents.adapters.episodes import after_reply, describe, known_figures, new_env
from sate_agents.chat import Reply
from sate_agents.chat_env import Messages
from sate_gym.core.errors import SettingError
from sate_gym.core.files import replacing

__all__ = ["AGENT_LOOP_CONFIG", "SateAgentLoop", "write_dataset"]

AGENT_LOOP_CONFIG = Path(__file__).with_name("verl.yaml")
"""What to give verl as `actor_rollout_ref.rollout.agent.agent_loop_config_path`."""


def write_dataset(
    path: str | os.PathLike[str],
    env: str = "SATE-Active-v0",
    data: Any = None,
    rows: int | None = None,
    *,
    forfeit_outgrown: bool = False,
    **settings: Any,
) -> None:
    """Write a Parquet file for verl's `data.train_files` or `data.val_files`. Its rows only name episodes.

    Args:
        path: A file that does not exist yet.
        env: A benchmark's id, or any Gymnasium id that wraps one.
        data: As in `ChatEnv`. Every node must find it under the same name.
        rows: How many episodes to list. Endless data needs it.
        forfeit_outgrown: Let an episode that outgrows `data.max_response_length` end there, as if it were answered
            wrongly. verl cannot leave an episode unscored, so by default such an episode stops it.
        **settings: As in `ChatEnv`.
    """
    if Path(path).exists():
        raise SettingError(f"{path}: exists already. Delete it, or give another name.")
    description = describe(env, data, settings)
    episodes = new_env(description).episodes
    listed = [
        {
            "data_source": episodes.env_id,
            "agent_name": "sate_gym",
            "prompt": [{"role": "user", "content": f"Episode {index}"}],
            "reward_model": {"style": "rule", "ground_truth": ""},
            "extra_info": {"index": index, "chat_env": description, "forfeit_outgrown": forfeit_outgrown},
        }
        for index in episodes.first(rows)
    ]
    with replacing(Path(path)) as scratch:
        datasets.Dataset.from_list(listed).to_parquet(scratch)


class SateAgentLoop(AgentLoopBase):
    """One episode as one sequence of tokens, in which only the model's own are trained on.

    Later views count against `response_length`. An episode that outgrows it is an error, unless its row says
    `forfeit_outgrown`.
    """

    async def run(self, sampling_params: dict[str, Any], **kwargs: Any) -> AgentLoopOutput:
        row, room, request_id = kwargs["extra_info"], self.rollout_config.response_length, uuid4().hex
        with closing(new_env(row["chat_env"])) as env:
            messages, _ = await asyncio.to_thread(env.reset, 0, {"index": int(row["index"])})
            history, total = _with_images(messages), 0.0
            tokens = await self.ct_build_initial_tokens(history, images=_images(history))
            mask: list[int] = []
            log_probs: list[float] | None = [] if sampling_params.get("logprobs") else None
            while env.record is None:
                limit = min(room - len(mask), sampling_params.get("max_tokens", room))
                output = await self.server_manager.generate(
                    request_id=request_id,
                    prompt_ids=tokens,
                    sampling_params=sampling_params | {"max_tokens": limit},
                    image_data=_images(history),
                    mm_processor_kwargs=self._get_mm_processor_kwargs(),
                )
                merged, mask, log_probs = await self.ct_merge_assistant_token(
                    tokens, output.token_ids, mask, log_probs, assistant_logprobs=output.log_probs
                )
                tokens, text = merged.token_ids, self.tokenizer.decode(output.token_ids, skip_special_tokens=True)
                if len(mask) >= room > limit:  # it is the views that left this reply no room
                    _check_may_forfeit(row, room)
                reply = Reply(text, status="cut_off" if len(output.token_ids) >= limit else "ok")
                before, (messages, reward, *_) = messages, await asyncio.to_thread(env.step, reply)
                history, total = history + _with_images(messages[len(before) : len(before) + 1]), total + reward
                if env.record is None:
                    longer = history + _with_images(after_reply(before, messages))
                    merged, *aligned = await self.ct_merge_context_msg(history, longer, tokens, mask, log_probs)
                    if len(aligned[0]) >= room:
                        _check_may_forfeit(row, room)
                        break
                    history, tokens, (mask, log_probs) = longer, merged.token_ids, aligned
            figures = known_figures(env)
        images, start = _images(history), len(tokens) - len(mask)
        return AgentLoopOutput(
            prompt_ids=tokens[:start],
            response_ids=tokens[start:],
            response_mask=mask,
            response_logprobs=log_probs,
            multi_modal_data={"images": images} if images else {},
            mm_processor_kwargs=self._get_mm_processor_kwargs(),
            reward_score=total,
            num_turns=len(history),
            metrics={},
            extra_fields={  # verl wants the same keys from every episode
                "reward_extra_info": {
                    "finished": float(bool(figures)),
                    "acc": figures.get("accuracy", figures.get("reward", 0.0)),
                    "benchmark_reward": figures.get("reward", 0.0),
                }
            },
        )


def _check_may_forfeit(row: dict[str, Any], room: int) -> None:
    if not row.get("forfeit_outgrown"):
        raise SettingError(
            f"Episode {row['index']} does not fit in {room:,} tokens, so it has no reward. Raise "
            "data.max_response_length, or lower image_size or max_turns. To count such episodes as wrong, write the "
            "rows with forfeit_outgrown=True."
        )


def _with_images(messages: Messages) -> Messages:
    """Chat templates and processors want lists of parts, and images rather than `data:` addresses."""
    return [{"role": message["role"], "content": _parts(message["content"])} for message in messages]


def _parts(content: str | list[dict[str, Any]]) -> list[dict[str, Any]]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [part if part["type"] == "text" else {"type": "image", "image": _decoded(part)} for part in content]


def _decoded(part: dict[str, Any]) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(part["image_url"]["url"].partition(",")[2]))).convert("RGB")


def _images(messages: Messages) -> list[Image.Image] | None:
    return [part["image"] for message in messages for part in message["content"] if part["type"] == "image"] or None
