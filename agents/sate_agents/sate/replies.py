"""Moved."""

from sate_gym.sate.replies import *  # noqa: F403
from sate_gym.sate.replies import _THOUGHT_ENDS, _THOUGHT_OPENS  # noqa: F401
