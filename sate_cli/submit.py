"""`sate-gym submit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sate_cli.data_svag import VideoInfo, Videos
from sate_gym.core.errors import SateGymError, SettingError, printable
from sate_gym.core.files import check_replaceable, is_zip_of


def submit(
    runs: Annotated[list[Path] | None, Argument(metavar="[RUN_DIR]...", help="The run folders.")] = None,
    out: Annotated[Path, Option(metavar="FILE", help="The zip to write, or a .json file.")] = Path("submission.zip"),
    queries: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Annotations that list the queries. May be repeated.")
    ] = None,
    tracks: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Instead of runs: a folder of <video>/<query>/predict.txt. May be repeated."),
    ] = None,
    windows: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Instead of runs: JSON Lines with qid and pred_relevant_windows. May be repeated."),
    ] = None,
    nms: Annotated[float | None, Option(metavar="IOU", help="Apply temporal NMS to --windows, such as 0.7.")] = None,
    sampled_frames: Annotated[
        int | None, Option(metavar="N", help="The numbers in --windows count N evenly spaced frames, from 0.")
    ] = None,
    video_info: VideoInfo = None,
    videos: Videos = None,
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
        answers = merge_runs(runs, queries or (), video_info or (), videos)
    else:
        answers = list_queries(queries or (), video_info or (), videos)
    cure = "A submission needs that. Add --video-info or --videos, or convert the annotations: `sate-gym data svag`."
    require_lengths(answers, ", ".join(map(str, queries or runs or ())), cure)
    if not runs:
        answers = join_outputs(answers, tracks or (), windows or (), nms, sampled_frames)
    write_submission(out, answers)
    print(
        printable(f"Wrote {out}: {len(answers):,} queries, {sum(q.has_boxes for q in answers):,} of them with boxes.")
    )
