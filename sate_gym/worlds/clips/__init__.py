"""Generated videos for SVAG: the same people, animated, with exact tracks and windows."""

from sate_gym.worlds.clips.source import open_generated_clips

__all__ = ["open_generated_clips"]
