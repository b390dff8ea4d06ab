"""Look into finished runs: tidy tables, how a policy explores, where two runs differ, and figures for a paper.

Tables and figures need the `analysis` extra.
"""

from sate_gym.analysis.calibration import plot_calibration
from sate_gym.analysis.episodes import Difference, Tables, differing_episodes, load_tables
from sate_gym.analysis.figures import plot_setting, plot_steps, plot_training
from sate_gym.sate.results.benchmark import exploration

__all__ = [
    "Difference",
    "Tables",
    "differing_episodes",
    "exploration",
    "load_tables",
    "plot_calibration",
    "plot_setting",
    "plot_steps",
    "plot_training",
]
