"""Which policy each `--policy` names for SVAG, and the floor and the ceiling, which need no model."""

import numpy as np

from sate_agents.chat import ChatModel
from sate_agents.config import Config
from sate_agents.policy import Episode, Policy
from sate_agents.registration import Players, build
from sate_agents.svag.direct import GroundingPolicy
from sate_agents.svag.selection.policy import AllTracksPolicy
from sate_agents.svag.selection.ranked import RankedPolicy
from sate_gym.core.errors import SettingError, quoted
from sate_gym.svag.actions import GroundingAction, answer, look

MODEL_DEFAULTS = {"default_max_tokens": 4096}
"""A local model's usual limit is meant for one letter, and tracks take far more."""


class RandomPolicy(Policy):
    """Looks at a random span with a chance of one in two, or else answers with one to three drifting boxes."""

    def act(self, episode: Episode) -> GroundingAction:
        rng, length = episode.rng, episode.observation["video_length"]
        if episode.turn < episode.max_turns and rng.random() < 0.5:
            return look(*rng.integers(1, length + 1, 2))
        tracks = []
        for _ in range(rng.integers(1, 4)):
            ends = np.sort(rng.integers(1, length + 1, 2))
            size = rng.uniform(0.05, 0.6, 2)
            boxes = np.column_stack([rng.random((2, 2)) * (1 - size), [size, size]])
            keyframes = np.column_stack([ends, (boxes * np.tile(episode.observation["video_size"], 2)).round(1)])
            tracks.append({"segments": [keyframes], "windows": [[*ends, rng.random()]]})
        return answer(tracks)


class OraclePolicy(Policy):
    """Answers at once with the true tracks and windows."""

    access = "labels"

    def act(self, episode: Episode) -> GroundingAction:
        return answer(episode.labels.tracks)


def _chat_policy(model: ChatModel, config: Config, spec: str) -> Policy:
    _check_reply_rule(config)
    return GroundingPolicy(model, config, spec)


def _track_policy(spec: str, config: Config) -> Policy:
    if spec.strip().lower() == "all":
        return AllTracksPolicy(config)
    if spec.strip().lower() == "ranked":
        return RankedPolicy(None, config)
    _check_reply_rule(config)
    if not isinstance(model := build(spec, config.with_defaults(**MODEL_DEFAULTS)), ChatModel):
        raise SettingError(
            f"track: is followed by all, ranked or a chat model, not by {quoted(spec)}. "
            "Write track:all, track:hf:MODEL, track:openai:MODEL and so on, or track:py:module:factory for a ChatModel."
        )
    return RankedPolicy(model, config, spec)


def _check_reply_rule(config: Config) -> None:
    if config.given.get("reader") is not None or config.given.get("parser", "careful") != "careful":
        raise SettingError(
            "reader and parser=official (which --config benchmark sets) are for SATE's letters. Leave them out; "
            "the SVAG paper's set-ups are the svag-* presets."
        )


PLAYERS = Players(
    _chat_policy,
    {"random": lambda *_: RandomPolicy(), "oracle": lambda *_: OraclePolicy(), "track:SPEC": _track_policy},
    MODEL_DEFAULTS,
)
