"""A person plays SATE in a local browser page. The result is an ordinary run, whose policy is `human`."""

from sate_agents.play.session import open_in_browser, play

__all__ = ["open_in_browser", "play"]
