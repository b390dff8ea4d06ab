"""A run as one offline HTML page: its figures, and every episode with what the policy saw and said."""

from sate_gym.runs.report.content import Bars, Chart, Content, Ending, Measure
from sate_gym.runs.report.default import Report
from sate_gym.runs.report.page import write_report

__all__ = ["Bars", "Chart", "Content", "Ending", "Measure", "Report", "write_report"]
