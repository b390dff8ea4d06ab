"""The Grounding environment as a benchmark: its labels and rewards, and what a run logs of it."""

import os
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from rich.console import RenderableType
from rich.text import Text

from sate_gym.core.errors import SettingError
from sate_gym.core.files import write_bytes
from sate_gym.core.video import Video
from sate_gym.metrics import strict
from sate_gym.metrics.reward import penalised
from sate_gym.runs.benchmark import SourceBenchmark
from sate_gym.runs.run import Run
from sate_gym.svag import actions
from sate_gym.svag.actions import GroundingAction
from sate_gym.svag.data.published import is_svag_file
from sate_gym.svag.data.query_files import json_chunks
from sate_gym.svag.data.source import FileSource
from sate_gym.svag.env import GroundingEnv
from sate_gym.svag.records import Query
from sate_gym.svag.results import STRICT_RULE, logged_outcome, run_figures, run_text

QUERIES = "queries.json"
"""The file in a run's folder that lists the queries, without their tracks."""


class SvagBenchmark(SourceBenchmark):
    """A run exports nothing: a submission may merge several runs, so `sate-gym submit` writes it."""

    default_data = "generated:normal/test"
    forfeit = actions.answer([])
    arguments = ("num_frames", "image_size", "max_turns", "step_penalty")
    data_arguments = ("datasets", "video_names", "shuffle_queries")
    report = "sate_gym.svag.report:SvagReport"
    scoreboard = "sate_gym.svag.leaderboard:SvagScoreboard"

    @staticmethod
    def recognises(data: Any) -> bool:
        path = Path(data).expanduser() if isinstance(data, str | os.PathLike) else None
        return path is not None and path.suffix.lower() != ".zip" and is_svag_file(path)  # a zip may hold anything

    def adopt(self, env: GroundingEnv) -> None:
        super().adopt(env)
        self._source, self.settings = env.source, self.settings | STRICT_RULE
        original = getattr(env.source, "original", env.source)  # under the blind control
        self._listed = original.listed if isinstance(original, FileSource) else []
        labelled = {query.dataset for query in self._listed if query.has_boxes}
        self._unlabelled = {query.dataset for query in self._listed} - labelled

    def video_opener(self, index: int) -> Callable[[], Video]:
        return partial(self._source.open_video, replace(self._source.query(index), tracks=()))

    def shared_input(self, index: int) -> Hashable:
        query = self._source.query(index)
        return query.dataset, query.video_name

    def own_reward(self, infos: Sequence[dict[str, Any]], earned: float) -> float:
        last = infos[-1]
        return penalised(last["scores"]["m-HIoU"], last["steps"], self.env.step_penalty) if last["scored"] else 0.0

    def labels(self, index: int) -> Query:
        query = self._source.query(index)
        if query.dataset in self._unlabelled:
            raise SettingError(
                f"This policy reads the labels, but {self.summary.name} has no ground truth for {query.dataset} "
                "with boxes. Choose another policy, or add them with `sate-gym data svag --boxes`."
            )
        if any(len(track.reversed_windows) for track in query.tracks):  # an answer would turn them round
            return replace(query, tracks=tuple(replace(t, windows=strict.true_windows(t)) for t in query.tracks))
        return query

    @staticmethod
    def encode_action(action: Any) -> dict[str, Any]:
        return actions.to_json(action)

    @staticmethod
    def decode_action(stored: Any) -> GroundingAction:
        return actions.from_json(stored)

    def outcome(self, index: int, infos: Sequence[dict[str, Any]]) -> dict[str, Any]:
        query = self._source.query(index)
        return logged_outcome(query, infos, with_boxes=query.dataset not in self._unlabelled)

    def prepare(self, folder: Path) -> None:
        """Store the file's queries without their tracks, since a submission must list even the unanswered ones."""
        if self._listed:
            write_bytes(folder / QUERIES, b"".join(json_chunks(replace(query, tracks=()) for query in self._listed)))

    @staticmethod
    def score(run: Run) -> dict[str, Any]:
        return run_figures(run)

    @staticmethod
    def table(metrics: dict[str, Any]) -> RenderableType:
        return Text(run_text(metrics))
