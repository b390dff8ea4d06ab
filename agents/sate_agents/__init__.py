"""Policies for sate-gym's environments, and the loop that evaluates them.

>>> from sate_agents import evaluate
>>> evaluate("sweep", data="generated:easy/test", limit=4, image_size=(64, 36), progress=False).metrics["accuracy"]
1.0
"""

from sate_agents import settings
from sate_agents.chat import ChatModel, Message, Picture, Reply, Request
from sate_agents.chat_env import ChatEnv
from sate_agents.config import Config, load_config
from sate_agents.evaluation import Result, estimate, evaluate
from sate_agents.grid import evaluate_grid
from sate_agents.models import settings as model_settings
from sate_agents.models.registration import make_model, register_provider
from sate_agents.policy import Episode, EpisodeFailure, Policy
from sate_agents.registration import Players, make_policy, register_players
from sate_agents.sate.chat_policy import ChatPolicy, SateChatSettings
from sate_agents.sate.fixed_views import Viewing
from sate_agents.sate.seek import Seek, Seeking
from sate_agents.sate.side_questions import side_question
from sate_agents.svag import settings as svag_settings
from sate_agents.wrapper import PolicyWrapper
from sate_gym.runs.records import Decision, Usage
from sate_gym.sate.env import SateSettings
from sate_gym.sate.replies import read_reply
from sate_gym.svag.settings import SvagSettings

__all__ = [
    "ChatEnv",
    "ChatModel",
    "ChatPolicy",
    "Config",
    "Decision",
    "Episode",
    "EpisodeFailure",
    "Message",
    "Picture",
    "Players",
    "Policy",
    "PolicyWrapper",
    "Reply",
    "Request",
    "Result",
    "Seek",
    "Usage",
    "estimate",
    "evaluate",
    "evaluate_grid",
    "load_config",
    "make_model",
    "make_policy",
    "read_reply",
    "register_players",
    "register_provider",
    "side_question",
]

Config.declare(SateSettings, SvagSettings, *settings.GROUPS, SateChatSettings, Viewing, Seeking)
Config.declare(*model_settings.GROUPS, *svag_settings.GROUPS)
register_players("SATE-Active-v0", "sate_agents.sate:PLAYERS")
register_players("SATE-Passive-v0", "sate_agents.sate:PLAYERS")
register_players("SVAG-Grounding-v0", "sate_agents.svag.policies:PLAYERS")
