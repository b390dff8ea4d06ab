"""The commands that turn runs into results: `score`, `report`, `leaderboard` and `submit`."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sate_cli.options import AsJson, VideoInfo, Videos, tell
from sate_gym.core.errors import SateGymError, SettingError, printable
from sate_gym.core.files import check_replaceable, is_zip_of


def score(
    path: Annotated[
        Path | None,
        Argument(metavar="[RUN]", help="A run folder, a predictions.csv or a bundle."),
    ] = None,
    data: Annotated[
        Path | None,
        Option(metavar="PATH", help="The questions: for a CSV's intervals over scenes, or to check a bundle against."),
    ] = None,
    ground_truth: Annotated[
        list[Path] | None, Option(metavar="FILE", help="SVAG: the annotations, in any format. Repeatable.")
    ] = None,
    submission: Annotated[
        Path | None, Option(metavar="FILE", help="SVAG: the predictions, as JSON, zip or lines of windows.")
    ] = None,
    protocol: Annotated[
        str | None, Option(metavar="NAME", help="SVAG: official, strict or box-free. By default, what applies.")
    ] = None,
    per_query: Annotated[bool, Option("--per-query", help="SVAG: also list each query's figures.")] = False,
    as_json: AsJson = False,
    by: Annotated[
        list[str] | None,
        Option(metavar="GROUP", help="Also score by dataset (SATE), or by verb, referents or video (SVAG)."),
    ] = None,
    sampled_frames: Annotated[
        int | None, Option(metavar="N", help="SVAG: the lines' windows count N evenly spaced frames, from 0.")
    ] = None,
    video_info: VideoInfo = None,
) -> None:
    """Score results, or verify a bundle. No file is changed."""
    if ground_truth and submission and not path and not data:
        from sate_gym.svag.figures import reports_text
        from sate_gym.svag.scoring import score_files

        report = score_files(
            ground_truth,
            submission,
            protocol,
            per_query,
            by=by or (),
            video_info=video_info or (),
            sampled_frames=sampled_frames,
        )
        marks = [f"PARTIAL result: {reason}." for reason in report.get("partial_reasons", ())]
        print(json.dumps(report, indent=1) if as_json else "\n".join([reports_text(report), *marks]))
        return
    if path is None or ground_truth or submission or protocol or per_query or sampled_frames is not None or video_info:
        raise SettingError(
            "Give either a run folder or predictions.csv, or both --ground-truth and --submission. "
            "--protocol, --per-query, --sampled-frames and --video-info go with the latter."
        )
    if by:
        _score_run_by(path, by, data, as_json)
        return
    from sate_gym.runs.results import print_results
    from sate_gym.sate.bundle import is_bundle, verify_bundle
    from sate_gym.sate.results import predictions

    verified = verify_bundle(path, data) if is_bundle(path) else None
    results = [run.metrics for run in verified.runs] if verified else [predictions.score(path, data)]
    if as_json:
        print(json.dumps(verified.as_json() if verified else results[0], indent=2))
        return
    for metrics in results:
        print_results(metrics)
    if verified:
        print(printable(str(verified)))


def _score_run_by(folder: Path, by: Sequence[str], data: Path | None, as_json: bool) -> None:
    """Print a run's figures, with those of each group of its questions or queries."""
    from sate_gym.runs.benchmark import benchmark_type
    from sate_gym.runs.results import print_results
    from sate_gym.runs.run import Run
    from sate_gym.runs.stored import MANIFEST
    from sate_gym.sate.bundle import is_bundle
    from sate_gym.sate.records import ENV_IDS
    from sate_gym.sate.results.predictions import score_by_dataset
    from sate_gym.svag.benchmark import SvagBenchmark
    from sate_gym.svag.results import run_figures
    from sate_gym.svag.statistics import groupings

    run = Run(folder) if (folder / MANIFEST).exists() else None
    if run is not None and issubclass(benchmark_type(run.manifest.env), SvagBenchmark):
        metrics = run_figures(run, groupings(by))
    elif is_bundle(folder) or (run is not None and run.manifest.env not in ENV_IDS.values()):
        raise SettingError(f"--by takes a run folder of SATE or SVAG, or a predictions.csv, and {folder} is neither.")
    elif {name.strip().lower() for name in by} != {"dataset"}:
        raise SettingError("SATE is scored --by dataset, and always by task. Other groups are for SVAG queries.")
    else:
        metrics = score_by_dataset(folder, data)
    if as_json:
        print(json.dumps(metrics, indent=2))
    else:
        print_results(metrics)


def report(
    run: Annotated[Path, Argument(metavar="RUN_DIR", help="The --out of `sate-gym eval` or `sate-gym play`.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The page to write. RUN_DIR/report.html by default.")
    ] = None,
    pictures: Annotated[
        bool | None, Option(help="Put the pictures in the page. By default only generated ones.", show_default=False)
    ] = None,
    picture_width: Annotated[
        int | None, Option(metavar="N", help="In pixels. By default from 1280 down to 384, the more there are.")
    ] = None,
    data: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="The run's data as `eval` takes it, if it has moved or is a py: source."),
    ] = None,
    videos: Videos = None,
) -> None:
    """Write one offline HTML page with a run's figures and every episode."""
    from rich.filesize import decimal

    from sate_gym.runs.report import write_report

    path = write_report(
        run, out, pictures=pictures, picture_width=picture_width, data=data, videos=videos, progress=True
    )
    print(printable(f"Wrote {path} ({decimal(path.stat().st_size)}). Open it in a browser."))


def leaderboard(
    results: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME=]RUN...",
            help="Run folders, grids, bundles, or result folders of SATE-Bench's own code. NAME= names a row.",
        ),
    ] = None,
    published: Annotated[
        bool, Option("--published", help="Add SATE-Bench's published rows. Only comparable runs are ranked among them.")
    ] = False,
    reported: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Add rows that others reported, from a CSV file. Repeatable.")
    ] = None,
    form: Annotated[
        str | None,
        Option(
            "--format", metavar="NAME", help="text, markdown, csv, latex or html. By default as --out ends, or text."
        ),
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here instead of printing.")] = None,
    baseline: Annotated[
        str | None,
        Option(
            metavar="NAME_OR_RUN",
            help="What differences are taken against: by default the first ranked row. With --by, also a value.",
        ),
    ] = None,
    by: Annotated[
        str | None, Option(metavar="SETTING", help="Compare along a setting, such as max_turns, blind or seed.")
    ] = None,
    passive: Annotated[
        list[str] | None, Option(metavar="RUN", help="SATE: the Passive run to use where several fit. Repeatable.")
    ] = None,
    data: Annotated[
        Path | None,
        Option(metavar="PATH", help="The questions of results that came without a run.json, or in a bundle."),
    ] = None,
) -> None:
    """Compare runs in the benchmark's table, with paired differences.

    Only runs that were obtained alike are ranked together.
    """
    from sate_gym.runs.leaderboard import (
        add_reported,
        build_tables,
        choose_format,
        read_entries,
        render,
        write_leaderboard,
    )

    if not (results or published or reported):
        raise SettingError("Give the runs to compare, or --published for the published rows alone.")
    form = choose_format(form, out)
    tables = build_tables(read_entries(results or (), data), baseline, by=by, partners=passive or ())
    if published or reported:
        tables = add_reported(tables, reported or (), published=published)
    if out is None:
        sys.stdout.write(render(tables, form))
    else:
        tell(f"Wrote {write_leaderboard(tables, out, form)}.")


def submit(
    runs: Annotated[list[Path] | None, Argument(metavar="[RUN_DIR]...", help="The run folders.")] = None,
    out: Annotated[Path, Option(metavar="FILE", help="The zip to write, or a .json file.")] = Path("submission.zip"),
    queries: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Annotations that list the queries. Repeatable.")
    ] = None,
    tracks: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Instead of runs: a folder of VIDEO/QUERY/predict.txt. Repeatable."),
    ] = None,
    windows: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Instead of runs: JSON Lines with qid and pred_relevant_windows. Repeatable."),
    ] = None,
    nms: Annotated[float | None, Option(metavar="IOU", help="Apply temporal NMS to --windows, such as 0.7.")] = None,
    sampled_frames: Annotated[
        int | None, Option(metavar="N", help="The numbers in --windows count N evenly spaced frames, from 0.")
    ] = None,
    video_info: VideoInfo = None,
    videos: Videos = None,
    local: Annotated[
        bool, Option("--local", help="SVAG: write it, to be scored here, even if it is no entry for the leaderboard.")
    ] = False,
    allow_unplayed: Annotated[
        bool, Option("--allow-unplayed", help="SVAG: give no tracks to the queries that no run played.")
    ] = False,
) -> None:
    """Write the SVAG leaderboard's zip, or a verifiable bundle of SATE runs."""
    if bool(runs) == bool(tracks or windows) or not (runs or queries):
        raise SettingError("Give either run folders, or --queries with --tracks and --windows.")
    if nms is not None and not (windows and 0 <= nms <= 1):
        raise SettingError(f"--nms goes with --windows and takes an IoU from 0 to 1, such as 0.7; it was given {nms}.")
    if sampled_frames is not None and not windows:
        raise SettingError("--sampled-frames goes with --windows. Leave it out.")
    inputs = [*(queries or ()), *(windows or ())]
    if out.suffix.lower() not in (".zip", ".json") or out.resolve() in {path.resolve() for path in inputs}:
        raise SettingError(f"--out must be a .zip or .json file that is not among the inputs, not {out}.")
    from sate_gym.sate.bundle import is_sate_run, write_bundle

    if runs and any(map(is_sate_run, runs)):
        if queries or video_info or videos:
            raise SettingError("--queries, --video-info and --videos are for SVAG runs. Leave them out.")
        check_replaceable(out, "a SATE bundle", is_zip_of("bundle.json"))
        try:
            print(printable(write_bundle(runs, out)))
        except OSError as error:  # the runs are first copied to a temporary folder
            raise SateGymError(
                f"{out}: was not written ({error.strerror}). Free some space, in the temporary folder too."
            ) from error
        return
    from sate_gym.svag.data.annotations import require_lengths
    from sate_gym.svag.data.predictions import join_outputs
    from sate_gym.svag.merging import list_queries, merge_runs
    from sate_gym.svag.submission import is_our_submission, write_submission

    check_replaceable(out, "an SVAG submission", is_our_submission)
    if runs:
        answers, remarks = merge_runs(
            runs, queries or (), video_info or (), videos, local=local, allow_unplayed=allow_unplayed
        )
    else:
        answers, remarks = list_queries(queries or (), video_info or (), videos), []
    cure = "A submission needs that. Add --video-info or --videos, or convert the annotations: `sate-gym data svag`."
    require_lengths(answers, ", ".join(map(str, queries or runs or ())), cure)
    if not runs:
        answers = join_outputs(answers, tracks or (), windows or (), nms, sampled_frames)
    write_submission(out, answers, local=local, remarks=remarks)
    print(
        printable(f"Wrote {out}: {len(answers):,} queries, {sum(q.has_boxes for q in answers):,} of them with boxes.")
    )
