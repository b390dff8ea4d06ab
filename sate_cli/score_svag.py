"""`sate-gym score --ground-truth FILE --submission FILE`, and `sate-gym score RUN --by`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sate_gym.core.errors import SettingError


def score_submission(
    ground_truth: Path | Sequence[Path],
    submission: Path,
    protocol: str | None,
    as_json: bool,
    per_query: bool,
    **options: Any,
) -> None:
    """Print a submission's figures under one protocol, or under all that apply. `options` go to `score_files`."""
    from sate_gym.svag.figures import reports_text
    from sate_gym.svag.scoring import score_files

    report = score_files(ground_truth, submission, protocol, per_query, **options)
    print(json.dumps(report, indent=1) if as_json else reports_text(report))


def score_run_by(folder: Path, by: Sequence[str], as_json: bool) -> None:
    """Print an SVAG run's figures, with those of each group of its queries."""
    from sate_gym.runs.benchmark import benchmark_type
    from sate_gym.runs.results import print_results
    from sate_gym.runs.run import Run
    from sate_gym.svag.benchmark import SvagBenchmark
    from sate_gym.svag.results import run_figures
    from sate_gym.svag.statistics import groupings

    chosen, run = groupings(by), Run(folder)
    if not issubclass(benchmark_type(run.manifest.env), SvagBenchmark):
        raise SettingError(f"--by groups SVAG queries, and {folder} is a run of {run.manifest.env}. Leave it out.")
    metrics = run_figures(run, chosen)
    if as_json:
        print(json.dumps(metrics, indent=2))
    else:
        print_results(metrics)
