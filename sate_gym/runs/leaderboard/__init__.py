"""Compare results in the benchmarks' tables. Only results that were obtained alike are ranked together."""

from sate_gym.runs.leaderboard.entries import Entry, Item
from sate_gym.runs.leaderboard.formats import FORMATS, choose_format, render, write_leaderboard
from sate_gym.runs.leaderboard.ranking import build_tables
from sate_gym.runs.leaderboard.reported import add_reported
from sate_gym.runs.leaderboard.scoreboard import Layout, Scoreboard, read_entries
from sate_gym.runs.leaderboard.table import Column, Figure, Row, Table

__all__ = [
    "FORMATS",
    "Column",
    "Entry",
    "Figure",
    "Item",
    "Layout",
    "Row",
    "Scoreboard",
    "Table",
    "add_reported",
    "build_tables",
    "choose_format",
    "read_entries",
    "render",
    "write_leaderboard",
]
