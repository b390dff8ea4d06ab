"""`sate-gym tune`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sate_gym.core.errors import SettingError, printable, quoted


def tune(
    run: Annotated[Path, Argument(metavar="RUN_DIR", help="A run of --policy track:SPEC.")],
    threshold: Annotated[
        str | None, Option(metavar="LIST", help="Referring thresholds, such as 0.1,0.3. By default 0 to 0.9.")
    ] = None,
    nms: Annotated[str | None, Option(metavar="LIST", help="IoUs for temporal NMS. By default 0.5,0.7.")] = None,
    protocol: Annotated[
        str, Option(metavar="NAME", help="Whose m-HIoU picks the best: strict or official.")
    ] = "strict",
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the run that the best, or only, pair would have given.")
    ] = None,
    data: Annotated[str | None, Option(metavar="PATH", help="The run's annotations, if they have moved.")] = None,
    videos: Annotated[Path | None, Option(metavar="DIR", help="The folder of videos, as given to eval.")] = None,
    track_cache: Annotated[str | None, Option(metavar="DIR", help="The run's track_cache, if it set one.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print every figure as JSON.")] = False,
) -> None:
    """Sweep the referring threshold and temporal NMS over a track: run's saved scores. No model is called."""
    from sate_agents.svag import tuning
    from sate_gym.svag.figures import PROTOCOLS

    if (protocol := protocol.lower()) not in PROTOCOLS:
        raise SettingError(f"--protocol must be strict or official, not {quoted(protocol)}.")
    thresholds = _shares("--threshold", threshold) or tuning.THRESHOLDS
    overlaps = _shares("--nms", nms) or tuning.NMS_THRESHOLDS
    tuner = tuning.Tuner(run.expanduser(), data, videos, track_cache)
    rows = tuner.sweep(thresholds, overlaps)
    if not rows and (out is None or len(thresholds) * len(overlaps) > 1):
        raise SettingError(
            f"{run}: has no ground truth to compare settings on. "
            "To apply a pair that was tuned elsewhere, give one --threshold, one --nms and --out."
        )
    chosen = (
        tuning.best(rows, protocol) if rows else {"referring_threshold": thresholds[0], "temporal_nms": overlaps[0]}
    )
    reasons = tuner.run.standing()["partial_reasons"]
    if as_json:
        print(json.dumps({"protocol": protocol, "partial_reasons": reasons, "best": chosen, "sweep": rows}, indent=2))
    elif rows:
        print(_table(rows, chosen, protocol), *(f"PARTIAL result: {reason}." for reason in reasons), sep="\n")
    if out is not None:
        tuner.write(out.expanduser(), chosen["referring_threshold"], chosen["temporal_nms"])
        print(printable(f"Wrote the run {out}."), file=sys.stderr)


def _shares(flag: str, text: str | None) -> tuple[float, ...]:
    if text is None:
        return ()
    try:
        values = tuple(map(float, text.split(",")))
    except ValueError:
        values = ()
    if not values or not all(0 <= value <= 1 for value in values):
        raise SettingError(f"{flag} takes numbers from 0 to 1 between commas, such as 0.3,0.5, not {quoted(text)}.")
    return values


def _table(rows: list[dict[str, Any]], chosen: dict[str, Any], protocol: str) -> str:
    columns = [(name, figure) for name in ("strict", "official") for figure in ("m-HIoU", "HOTA", "mIoU")]
    lines = [f"{'':15}{'strict':>8}{'official':>24}", f"{'threshold':>9}{'NMS':>6}"]
    lines[-1] += "".join(f"{figure:>8}" for _, figure in columns)
    for row in rows:
        figures = "".join(f"{row[name]['overall'][figure]:8.2f}" for name, figure in columns)
        lines.append(f"{row['referring_threshold']:9g}{row['temporal_nms']:6g}{figures}{'  best' * (row is chosen)}")
    flags = "--set referring_threshold={referring_threshold:g} --set temporal_nms={temporal_nms:g}".format(**chosen)
    caution = "It was picked on these queries, so report it on others."
    return "\n".join([*lines, f"Best by {protocol} m-HIoU: {flags}", caution])
