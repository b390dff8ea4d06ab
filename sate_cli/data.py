"""`sate-gym data download`, `check`, `egoexo` and `from-rig`."""

import shlex
import sys
from collections import defaultdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sate_gym.core.errors import DataError, SateGymError, SettingError, printable, quoted


def download(
    out: Annotated[Path, Option(metavar="DIR", help="Where to put it.")] = Path("SATE-Bench"),
    part: Annotated[str, Option(metavar="NAME", help="benchmark, train or all.")] = "all",
    revision: Annotated[str | None, Option(metavar="COMMIT", help="An earlier state of the data set.")] = None,
) -> None:
    """Fetch SATE-Bench from the Hugging Face Hub. Run it again to resume."""
    from sate_gym.sate.data import download as hub

    print(hub.TERMS, file=sys.stderr)
    commit = hub.download(out, part.lower(), revision)
    print(printable(f"Downloaded commit {commit} into {out}."))
    print(
        "The Ego-Exo4D frames are not in it. Rebuild them with `sate-gym data egoexo`, or give `eval` and `train` "
        "--skip-missing. `sate-gym data episodes` works without them."
    )


def check(
    path: Annotated[Path, Argument(metavar="PATH", help="SATE data as a folder or file, or an SVAG annotation file.")],
    videos: Annotated[Path | None, Option(metavar="DIR", help="The folder of SVAG videos.")] = None,
    quick: Annotated[bool, Option("--quick", help="Look only at headers and lengths; decode nothing.")] = False,
) -> None:
    """Say what is missing or damaged in SATE or SVAG data."""
    from sate_gym.sate.data import check as checking

    faulty = 0
    for finding in checking.check(path.expanduser(), videos, decode=not quick):
        faulty += not finding.sound
        print(printable(f"{'ok' if finding.sound else 'FAULTY'}: {finding.text}"), flush=True)
    if faulty:
        raise SateGymError(f"{faulty} of the files cannot be used as they are.")


def egoexo(
    manifests: Annotated[
        list[Path], Argument(metavar="MANIFEST...", help="benchmark_frames.json or train_frames.json, or both.")
    ],
    data: Annotated[Path, Option(metavar="DIR", help="SATE-Bench's root.")] = Path("SATE-Bench"),
    root: Annotated[Path, Option("--egoexo", metavar="DIR", help="Where Ego-Exo4D is, or will be.")] = Path("egoexo"),
    takes: Annotated[Path | None, Option(metavar="FILE", help="Ego-Exo4D's takes.json, if not in that folder.")] = None,
) -> None:
    """Rebuild the Ego-Exo4D frames, and print the command that downloads just the takes still needed."""
    from rich.console import Console
    from rich.progress import track

    from sate_gym.sate.data import egoexo as frames_of

    listed = [frame for manifest in manifests for frame in frames_of.read_manifest(manifest, data)]
    by_video = defaultdict(list)
    for frame in frames_of.still_needed(listed):
        by_video[frames_of.find_video(root, frame)].append(frame)
    waiting, problems = by_video.pop(None, []), []
    for video, frames in track(by_video.items(), "Rebuilding", console=Console(stderr=True), disable=not by_video):
        try:
            frames_of.rebuild(video, frames)  # type: ignore[arg-type]
        except DataError as error:
            problems.append(str(error))
    print(f"{len(listed) - len(frames_of.still_needed(listed)):,} of {len(listed):,} frames are in place.")
    if waiting:
        names, takes = sorted({frame.take for frame in waiting}), takes or root / "takes.json"
        print(f"The others need {len(names):,} takes. With the licence from ego-exo4d-data.org, run:\n")
        if takes.exists():
            print(printable(frames_of.download_command(names, takes, root)))
        else:
            print(printable(shlex.join(["egoexo", "-o", str(root), "--parts", "metadata"])))
            print("\nThat fetches takes.json, which gives the takes' ids.")
        print("\nThen run this command again.")
    if problems:
        raise DataError("Some videos could not be used.", problems)


def from_rig(
    rig: Annotated[Path, Argument(metavar="RIG_DIR", help="One video, picture or picture folder for each camera.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the rings.")],
    frames: Annotated[str, Option(metavar="N,N", help="The instants to take, as frame numbers from 0.")] = "0",
    order: Annotated[str | None, Option(metavar="NAME,NAME", help="The cameras, clockwise seen from above.")] = None,
    positions: Annotated[
        Path | None,
        Option(
            "--positions",
            "--calibration",
            metavar="FILE",
            help="A calibration from Qualisys, Anipose, Pose2Sim, EasyMocap, CMU Panoptic, nerfstudio or COLMAP, or a "
            "JSON or CSV list of positions. By default, the calibration in RIG_DIR.",
        ),
    ] = None,
    up: Annotated[
        str | None,
        Option(metavar="AXIS", help="The vertical axis, such as z or -y. By default it is worked out, or else z."),
    ] = None,
    fps: Annotated[
        str | None, Option(metavar="NAME=RATE,…", help="Frame rates, for folders of pictures taken at different ones.")
    ] = None,
) -> None:
    """Make rings from synchronized cameras, with question files to fill in."""
    from sate_gym.sate.data import rig as rigs

    try:
        numbers = [int(number) for number in frames.split(",")]
    except ValueError:
        raise SettingError(f"--frames takes whole numbers, as in 0,30,60, not {quoted(frames)}.") from None
    names = order.split(",") if order else None
    try:
        rates = {name: float(rate) for name, rate in (pair.split("=") for pair in fps.split(","))} if fps else None
    except ValueError:
        raise SettingError(f"--fps takes a rate for each camera, as in a=30,b=59.94, not {quoted(fps)}.") from None
    rings = rigs.from_rig(rig.expanduser(), out, numbers, order=names, positions=positions, up=up, fps=rates)
    print(printable(f"Clockwise from above: {', '.join(rings.order)}"))
    print(printable(f"Wrote {len(rings.scenes):,} rings. Fill in the questions, options and answers in:"))
    for file in rings.question_files:
        print(printable(f"  {file}"))
    draft = shlex.join(["sate-gym", "data", "draft", str(out), "--policy", "SPEC", "--out", f"{out}-drafts"])
    print(printable(f"Or have a model write them: {draft}"))
