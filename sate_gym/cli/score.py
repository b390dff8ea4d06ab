"""`sate-gym score`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sate_gym.errors import SettingError


def score(
    path: Annotated[
        Path | None, Argument(metavar="[RUN_DIR_OR_PREDICTIONS_CSV]", help="A run folder, or SATE's predictions.csv.")
    ] = None,
    data: Annotated[
        Path | None, Option(help="The questions of a predictions.csv, so that its intervals can resample scenes.")
    ] = None,
    ground_truth: Annotated[Path | None, Option(metavar="FILE", help="SVAG: the annotations.")] = None,
    submission: Annotated[Path | None, Option(metavar="FILE", help="SVAG: the predictions, as JSON or zip.")] = None,
    protocol: Annotated[str | None, Option(metavar="NAME", help="SVAG: official or strict. Both by default.")] = None,
    per_query: Annotated[bool, Option("--per-query", help="SVAG: also list each query's figures.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Score a run, a predictions.csv or an SVAG submission. No file is changed."""
    if ground_truth and submission and not path and not data:
        from sate_gym.cli.score_svag import score_submission

        score_submission(ground_truth, submission, protocol, as_json, per_query)
        return
    if path is None or ground_truth or submission or protocol or per_query:
        raise SettingError(
            "Give either a run folder or predictions.csv, or both --ground-truth and --submission. "
            "--protocol and --per-query go with the latter."
        )
    from sate_gym.runs import scoring
    from sate_gym.runs.tables import print_results

    metrics = scoring.score(path, data)
    if as_json:
        print(json.dumps(metrics, indent=2))
    else:
        print_results(metrics)
