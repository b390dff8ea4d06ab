"""Register our own settings, providers and players, by the calls that anyone else would use."""

import sate_agents.models.builtin
import sate_agents.models.settings
import sate_agents.sate.settings
import sate_agents.settings
import sate_agents.svag.settings
from sate_agents.config import Config
from sate_agents.players import register_players
from sate_gym.sate.env import SateSettings
from sate_gym.svag.env import SvagSettings


def register() -> None:
    Config.declare(SateSettings, SvagSettings, *sate_agents.settings.GROUPS, *sate_agents.models.settings.GROUPS)
    Config.declare(*sate_agents.sate.settings.GROUPS, *sate_agents.svag.settings.GROUPS)
    sate_agents.models.builtin.register()
    register_players("SATE-Active-v0", "sate_agents.sate.players:PLAYERS")
    register_players("SATE-Passive-v0", "sate_agents.sate.players:PLAYERS")
    register_players("SVAG-Grounding-v0", "sate_agents.svag.policies:PLAYERS")
