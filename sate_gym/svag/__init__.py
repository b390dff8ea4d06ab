"""SVAG: find every object that does an action in a video, track each one, and say when."""

from typing import TYPE_CHECKING

from sate_gym.core.lazy_names import lazy_names

if TYPE_CHECKING:
    from sate_gym.svag.actions import ANSWER, LOOK, answer, look
    from sate_gym.svag.data.annotations import read_annotations
    from sate_gym.svag.data.mot import read_mot
    from sate_gym.svag.data.query_files import read_queries, read_submission
    from sate_gym.svag.records import Query, Track
    from sate_gym.svag.scoring import score_files
    from sate_gym.svag.statistics import query_statistics
    from sate_gym.svag.submission import write_submission
else:
    __getattr__ = lazy_names(
        __name__,
        ANSWER="actions",
        LOOK="actions",
        answer="actions",
        look="actions",
        read_annotations="data.annotations",
        read_mot="data.mot",
        read_queries="data.query_files",
        read_submission="data.query_files",
        Query="records",
        Track="records",
        score_files="scoring",
        query_statistics="statistics",
        write_submission="submission",
    )

__all__ = [
    "ANSWER",
    "LOOK",
    "Query",
    "Track",
    "answer",
    "look",
    "query_statistics",
    "read_annotations",
    "read_mot",
    "read_queries",
    "read_submission",
    "score_files",
    "write_submission",
]
