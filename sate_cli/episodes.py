"""`sate-gym data episodes`."""

import shlex
import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sate_gym.core.errors import SateGymWarning, printable

_UNKNOWN = (
    'Other views may show an answer too, so "stopped too early" is an upper bound on these episodes. The cameras are '
    "in the order of their numbers, which may not be clockwise."
)


def episodes(
    path: Annotated[Path, Argument(metavar="SATE_BENCH", help="SATE-Bench's root, or its train folder.")],
    out: Annotated[Path, Option(metavar="DIR", help="Gets train/ and val/, each usable as --data.")],
    at_once: Annotated[
        float, Option(metavar="SHARE", help="The share that starts at the view known to show the answer.")
    ] = 0.25,
    val_share: Annotated[float, Option(metavar="SHARE", help="The share of sequences to hold out.")] = 0.1,
    seed: Annotated[int, Option(metavar="N", help="Decides the split and the first views.")] = 0,
) -> None:
    """Make whole Active episodes from the rings inside SATE-Bench's training set."""
    from sate_gym.sate.data.episodes import LEFT_OUT, MISSING_FRAMES, build_episodes

    counts = build_episodes(path, out, at_once=at_once, val_share=val_share, seed=seed)
    made = sum(counts.episodes.values())
    lines = [
        f"Made {made:,} episodes from {counts.rows:,} rows. {at_once:.0%} start at the view that shows the answer."
    ]
    lines += [
        f"  {out / split}: {count:,} episodes on {counts.rings[split]:,} rings, "
        f"from {len(counts.sequences[split]):,} of the sequences"
        for split, count in counts.episodes.items()
        if count
    ]
    if counts.left_out:
        lines.append(f"Left out {counts.rows - made:,} rows (see {out / LEFT_OUT}), each because:")
        lines += [f"  {count:>7,}  {reason}" for reason, count in counts.left_out.items()]
    if MISSING_FRAMES in counts.left_out:
        lines.append(
            "To add the Ego-Exo4D rings, rebuild their frames with `sate-gym data egoexo`, and run this again."
        )
    train = ["sate-gym", "train", "--recipe", "real-episodes", "--data", str(out / "train"), "--out", "runs/real"]
    print(printable("\n".join([*lines, _UNKNOWN, f"To train on them: {shlex.join(train)}"])))
    if val_share and not counts.episodes["val"]:
        message = "All the episodes come from one sequence, so there is no val/ to hold out. Validate on other data."
        warnings.warn(message, SateGymWarning, stacklevel=1)
