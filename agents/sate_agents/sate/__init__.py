"""Policies for the two SATE environments."""

from sate_agents.chat import ChatModel
from sate_agents.config import Config
from sate_agents.default_policies import RandomPolicy
from sate_agents.models.paper import is_api
from sate_agents.models.registration import make_model
from sate_agents.policy import Policy
from sate_agents.registration import Players
from sate_agents.sate import protocol
from sate_agents.sate.baselines import OraclePolicy, SweepPolicy
from sate_agents.sate.chat_policy import ChatPolicy
from sate_agents.sate.fixed_views import FixedViews, Viewing
from sate_agents.sate.learned_seek import LearnedSeek
from sate_agents.sate.prompts import is_authors
from sate_agents.sate.seek import Seek, Seeking, with_own_asking
from sate_gym.core.arguments import whole_number
from sate_gym.core.errors import SettingError
from sate_gym.runs.episode_set import EpisodeSet


def _chat_policy(model: ChatModel, config: Config, spec: str) -> Policy:
    if config.frozen_answerer:
        return LearnedSeek(ChatPolicy(model, config), config.group(Seeking), spec)
    if config.reader is None:
        return ChatPolicy(model, config)
    shared = {name: getattr(config, name) for name in ("timeout", "retries", "retry_wait", "device")}
    if is_authors(config.prompt) and is_api(config.reader.strip().partition(":")[0]):
        shared["paper_defaults"] = True
    return ChatPolicy(model, config, make_model(config.reader, Config(base_url=config.reader_base_url, **shared)))


def _configured(config: Config, spec: str, episodes: EpisodeSet | None) -> Config:
    if config.given.get("frozen_answerer"):
        if spec and not spec.startswith("hf:"):
            raise SettingError(f"frozen_answerer needs a local model, hf:MODEL. For another, use seek:{spec}.")
        config = with_own_asking(config, local=True)
    return protocol.configured(config, spec, episodes)


def _fixed(views: str, config: Config) -> Policy:
    number = int(views) if views.isdecimal() and len(views) < 9 else views
    return SweepPolicy(whole_number("The K of fixed:K", number, 1, 1000))


def _seek(model: str, config: Config) -> Policy:
    seeking = config.group(Seeking)
    return Seek(model, seeking.seek_threshold, seeking.seek_tasks)


def _adjusted(policy: Policy, config: Config) -> Policy:
    viewing = config.group(Viewing)
    return policy if viewing == Viewing() else FixedViews(policy, viewing)


PLAYERS = Players(
    _chat_policy,
    {
        "random": lambda *_: RandomPolicy(),
        "oracle": lambda *_: OraclePolicy(),
        "sweep": lambda *_: SweepPolicy(),
        "never-move": lambda *_: SweepPolicy(views=1),
        "fixed:K": _fixed,
        "seek:MODEL": _seek,
    },
    adjusted=_adjusted,
    configured=_configured,
    env_defaults=protocol.env_defaults,
    departures=protocol.departures,
)
