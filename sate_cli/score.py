"""`sate-gym score`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sate_cli.data_svag import VideoInfo
from sate_gym.core.errors import SettingError, printable


def score(
    path: Annotated[
        Path | None,
        Argument(metavar="[RUN_DIR_OR_PREDICTIONS_CSV]", help="A run folder, a predictions.csv or a bundle."),
    ] = None,
    data: Annotated[
        Path | None, Option(help="The questions: for a CSV's intervals over scenes, or to check a bundle against.")
    ] = None,
    ground_truth: Annotated[
        list[Path] | None, Option(metavar="FILE", help="SVAG: the annotations, in any format. May be repeated.")
    ] = None,
    submission: Annotated[
        Path | None, Option(metavar="FILE", help="SVAG: the predictions, as JSON, zip or lines of windows.")
    ] = None,
    protocol: Annotated[
        str | None, Option(metavar="NAME", help="SVAG: official, strict or box-free. By default, what applies.")
    ] = None,
    per_query: Annotated[bool, Option("--per-query", help="SVAG: also list each query's figures.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    by: Annotated[
        list[str] | None, Option(metavar="GROUP", help="SVAG: also score by verb, referents or video. May be repeated.")
    ] = None,
    sampled_frames: Annotated[
        int | None, Option(metavar="N", help="SVAG: the lines' windows count N evenly spaced frames, from 0.")
    ] = None,
    video_info: VideoInfo = None,
) -> None:
    """Score results, or verify a bundle. No file is changed."""
    if ground_truth and submission and not path and not data:
        from sate_cli.score_svag import score_submission

        options = {"by": by or (), "video_info": video_info or (), "sampled_frames": sampled_frames}
        score_submission(ground_truth, submission, protocol, as_json, per_query, **options)
        return
    if path is None or ground_truth or submission or protocol or per_query or sampled_frames or video_info:
        raise SettingError(
            "Give either a run folder or predictions.csv, or both --ground-truth and --submission. "
            "--protocol, --per-query, --sampled-frames and --video-info go with the latter."
        )
    if by:
        from sate_cli.score_svag import score_run_by

        score_run_by(path, by, as_json)
        return
    from sate_gym.runs.results import print_results
    from sate_gym.sate import rescoring
    from sate_gym.sate.bundle import is_bundle, verify_bundle

    verified = verify_bundle(path, data) if is_bundle(path) else None
    results = [run.metrics for run in verified.runs] if verified else [rescoring.score(path, data)]
    if as_json:
        print(json.dumps(verified.as_json() if verified else results[0], indent=2))
        return
    for metrics in results:
        print_results(metrics)
    if verified:
        print(printable(str(verified)))
