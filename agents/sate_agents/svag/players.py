"""The policies that play SVAG."""

from sate_agents.chat import ChatModel
from sate_agents.config import Config
from sate_agents.players import Players
from sate_agents.policy import Policy
from sate_agents.specs import build
from sate_agents.svag.baselines import OraclePolicy, RandomPolicy
from sate_gym.core.errors import SettingError, quoted

MODEL_DEFAULTS = {"default_max_tokens": 4096}
"""A local model's usual limit is meant for one letter, and tracks take far more."""


def _chat_policy(model: ChatModel, config: Config, spec: str) -> Policy:
    from sate_agents.svag.chat_policy import GroundingPolicy

    _check_reply_rule(config)
    return GroundingPolicy(model, config, spec)


def _track_policy(spec: str, config: Config) -> Policy:
    from sate_agents.svag.ranking.policy import RankedPolicy
    from sate_agents.svag.track_policy import AllTracksPolicy, TrackPolicy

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
    ranking = config.given.get("ranker")
    return RankedPolicy(model, config, spec) if ranking else TrackPolicy(model, config, spec)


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
