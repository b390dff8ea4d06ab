"""Any of the environments as a conversation, for trainers and evaluators that bring their own model."""

import threading
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import gymnasium as gym

from sate_agents.chat import ChatModel, Message, Reply, Request
from sate_agents.config import Configs, load_config, refuse_unused
from sate_agents.models.openai_format import OpenAIFormat
from sate_agents.models.paper import paper_values
from sate_agents.models.settings import PictureEncoding
from sate_agents.registration import players_of
from sate_agents.rollout import Rollout
from sate_agents.settings import Wrapping
from sate_gym.core.arguments import chosen_index
from sate_gym.core.errors import SettingError, quoted
from sate_gym.core.spaces import UnicodeText
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.records import EpisodeRecord

Messages = list[dict[str, Any]]
Info = dict[str, Any]


class ChatEnv(gym.Env[Messages, str | Reply]):
    """Messages out, text in, with the prompts and reply rules of `evaluate`.

    An observation is the whole conversation so far, in OpenAI's format, exactly as `openai:` would send it. Each one
    begins with the one before, followed by the reply, unless settings such as `keep_views` rewrite the history.
    An action is the model's reply. Where evaluation would ask again, as `think` does after a last turn that names no
    option, a step earns 0 and ends in that further question.

    Args:
        env_id: A benchmark's id, or any Gymnasium id that wraps one.
        data: As in `evaluate`, but by default the endless `generated:normal/train`.
        wrappers: As in `evaluate`.
        config: A `Config`, presets or files of settings.
        model_name: The model that will reply. SVAG asks for boxes in the way that its family writes them.
        **settings: Any settings of the environment or the conversation, such as `prompt` or `image_size`.

    Attributes:
        episodes: The open data. `episodes.first(limit)` lists the indices that `evaluate` would play.

    >>> env = ChatEnv("SATE-Active-v0", data="generated:easy/test", prompt="think", image_size=(64, 36))
    >>> messages, info = env.reset(seed=0)
    >>> messages, reward, terminated, truncated, info = env.step("I need another view. \\\\boxed{X}")
    >>> [message["role"] for message in messages], terminated
    (['system', 'user', 'assistant', 'user'], False)
    """

    def __init__(
        self,
        env_id: str = "SATE-Active-v0",
        data: Any = None,
        *,
        wrappers: Sequence[Any] | None = None,
        config: Configs = None,
        model_name: str = "",
        **settings: Any,
    ) -> None:
        whole = load_config(config, **settings, **({} if wrappers is None else {"wrappers": wrappers}))
        options, wrappers = whole.env_options(), whole.group(Wrapping).wrappers
        self.episodes = EpisodeSet(env_id, data, options, wrappers)
        first = self.episodes.parts[0]
        if data is None and first.summary.name == first.default_data:  # which is for evaluation
            self.episodes = EpisodeSet(env_id, first.other_split("train"), options, wrappers)
        players = players_of(self.episodes.env_id)
        if defaults := players.env_defaults(whole, self.episodes):
            self.episodes = EpisodeSet(env_id, data, defaults | options, wrappers)
        asked = players.configured(whole, "", self.episodes)
        asked = asked.with_defaults(**paper_values("openai", model_name)) if asked.paper_defaults else asked
        self._policy = players.adjusted(players.chat_policy(_Caller(), asked, model_name), whole)
        self._format = OpenAIFormat(asked.group(PictureEncoding))
        refuse_unused(whole.unused(), "a ChatEnv")
        self.observation_space, self.action_space = _Conversations(), UnicodeText()
        self._rollout: Rollout | None = None
        self._request: Request | None = None
        self._replies: list[Reply] = []  # of the turn under way

    @property
    def record(self) -> EpisodeRecord | None:
        """The episode as a run would log it, once it has ended."""
        return self._rollout.record if self._rollout else None

    def fork(self) -> "ChatEnv":
        """Another environment on the same open data, for playing several episodes at once. It costs next to nothing."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), _rollout=None, _request=None, _np_random=None, _np_random_seed=None)
        return other

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Messages, Info]:
        """Start a random episode, or with `options={"index": n}` the one with that index.

        Returns:
            The opening messages, and the environment's `info` with `index` and the legal one-letter replies, `letters`.
        """
        super().reset(seed=seed)
        self.close()
        if seed is None:
            seed = int(self.np_random.integers(2**62))
        index = chosen_index(options)
        index = self.episodes.draw(seed) if index is None else index
        self._rollout = Rollout(self.episodes, index, self._policy.access, seed, threading.Event())
        messages, _, _, _, info = self._play_until_asked(self._rollout)
        return messages, info

    def step(self, action: str | Reply) -> tuple[Messages, float, bool, bool, Info]:
        """Take the model's reply. Give a `Reply` with the status `cut_off` for one that ran into its token limit.

        Returns:
            The conversation, the reward, `terminated`, `truncated` and `info`. Once a reply has been read, `info` has
            its `status`. At the end it has `benchmark_reward`, which no wrapper has shaped.
        """
        if self._rollout is None or self._request is None or self._rollout.record is not None:
            raise gym.error.ResetNeeded("No episode is under way. Call reset() before step().")
        if not isinstance(action, str | Reply):
            raise SettingError(f"In a ChatEnv, an action is a model's reply, not {quoted(action)}.")
        self._replies.append(Reply(action) if isinstance(action, str) else action)
        return self._play_until_asked(self._rollout)

    def close(self) -> None:
        """Let go of the episode under way."""
        if self._rollout is not None:
            self._rollout.close()
        self._request, self._replies = None, []

    def _play_until_asked(self, rollout: Rollout) -> tuple[Messages, float, bool, bool, Info]:
        """Policies hold no state, so a turn can be taken from its start again each time that it has one more reply."""
        episode, before = rollout.episode, len(rollout.episode.rewards)
        said: list[Message] = []
        while rollout.record is None:
            _UNREAD.set(iter(self._replies))
            try:
                rollout.advance(self._policy.act(episode))
            except _Asked as asked:
                self._request, said = asked.request, []
                break
            said = [Message("assistant", (reply.text,)) for reply in self._replies[-1:]]
            self._replies.clear()
        request = self._request or Request([])
        info = episode.info | {"index": rollout.index, "letters": request.letters}
        if episode.decisions:
            info["status"] = episode.decisions[-1].status
        if rollout.record is not None:
            info["benchmark_reward"] = rollout.record.reward
            rollout.close()
        messages = self._format.messages([*request.messages, *said], episode.memo)
        over = rollout.record is not None
        return messages, float(sum(episode.rewards[before:])), over and not rollout.truncated, rollout.truncated, info


_UNREAD: ContextVar[Iterator[Reply]] = ContextVar("unread_replies")


class _Asked(Exception):
    def __init__(self, request: Request) -> None:
        self.request = request


class _Caller(ChatModel):
    """Stands for the model of whoever calls `step`."""

    configured = True

    def reply(self, request: Request) -> Reply:
        reply = next(_UNREAD.get(), None)
        if reply is None:
            raise _Asked(request)
        return reply


class _Conversations(gym.Space[Messages]):
    def contains(self, value: Any) -> bool:
        return isinstance(value, list) and all(isinstance(one, dict) and "role" in one for one in value)
