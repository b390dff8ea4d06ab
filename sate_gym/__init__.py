"""Environments and scoring for multimodal models that decide where to look.

>>> import gymnasium as gym
>>> import sate_gym
>>> env = gym.make("SATE-Active-v0")
>>> observation, info = env.reset(seed=0)
>>> observation, reward, terminated, truncated, info = env.step(sate_gym.Action.LEFT)
"""

from typing import TYPE_CHECKING

from sate_gym import builtin
from sate_gym.core.errors import DataError, SateGymError, SateGymWarning, SettingError
from sate_gym.core.lazy_names import lazy_names
from sate_gym.core.sources import register_data_scheme
from sate_gym.runs.registration import register_benchmark
from sate_gym.sate.records import Action

if TYPE_CHECKING:
    from sate_gym.core.sources import DataSummary
    from sate_gym.runs.benchmark import Benchmark
    from sate_gym.runs.run import Run
    from sate_gym.sate.data.sources import QuestionList, QuestionSource
    from sate_gym.sate.records import Evidence, Question
    from sate_gym.sate.results.predictions import score
else:
    __getattr__ = lazy_names(
        __name__,
        DataSummary="core.sources",
        Benchmark="runs.benchmark",
        Run="runs.run",
        Evidence="sate.records",
        Question="sate.records",
        score="sate.results.predictions",
        QuestionList="sate.data.sources",
        QuestionSource="sate.data.sources",
    )

__version__ = "0.3.0"
__all__ = [
    "Action",
    "Benchmark",
    "DataError",
    "DataSummary",
    "Evidence",
    "Question",
    "QuestionList",
    "QuestionSource",
    "Run",
    "SateGymError",
    "SateGymWarning",
    "SettingError",
    "__version__",
    "register_benchmark",
    "register_data_scheme",
    "score",
]

builtin.register()
