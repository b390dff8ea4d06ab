"""Compare results in the benchmarks' tables. Only results that were obtained alike are ranked together."""

from sate_gym.runs.leaderboard.entries import Entry, read_entries
from sate_gym.runs.leaderboard.formats import FORMATS, choose_format, render
from sate_gym.runs.leaderboard.ranking import build_tables
from sate_gym.runs.leaderboard.table import Table

__all__ = ["FORMATS", "Entry", "Table", "build_tables", "choose_format", "read_entries", "render"]
