"""A run as one offline HTML page: its figures, and every episode with what the policy saw and said."""

from sate_gym.runs.report.writing import write_report

__all__ = ["write_report"]
