"""The commands that only SVAG has: `ground`, `tune`, `rescore`, `data svag` and `data svag-stats`."""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sate_cli.options import (
    AsJson,
    Assignments,
    BaseUrl,
    Configs,
    Datasets,
    SkipMissing,
    VideoInfo,
    VideoNames,
    Videos,
    config_of,
    tell,
)
from sate_gym.core.errors import SettingError, printable, quoted

_LISTED = 20

Files = Annotated[
    list[Path],
    Argument(metavar="ANNOTATIONS...", help="Annotation rows (JSON or CSV), QVHighlights-style lines or SVAG files."),
]


def ground(
    video: Annotated[Path, Argument(metavar="VIDEO", help="A video file, or a folder of its frames.")],
    sentence: Annotated[str, Argument(metavar="SENTENCE", help='The action, such as "A dog jumps".')],
    out: Annotated[Path, Option(metavar="FILE.mp4", help="The video with boxes and a timeline.")],
    policy: Annotated[
        str, Option(metavar="SPEC", help="track:ranked, track:all, track:MODEL, or a model such as openai:MODEL.")
    ] = "track:ranked",
    tracks: Annotated[
        Path | None,
        Option(metavar="FILE", help="The tracks, as .json or MOTChallenge .txt. By default, JSON beside the video."),
    ] = None,
    run: Annotated[Path | None, Option(metavar="DIR", help="Keep the run, with the model's replies.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Decides all that is random in the policy.")] = 0,
    base_url: BaseUrl = None,
    config: Configs = None,
    assignments: Assignments = None,
) -> None:
    """Find who does an action in one video, and when. No annotation file is needed."""
    from sate_agents.svag import ground as grounding
    from sate_gym.svag.drawing import check_places, write_answer

    video, out = video.expanduser(), out.expanduser()
    tracks = (tracks or out.parent / f"{out.stem}.json").expanduser()
    check_places(out, tracks, video)
    whole = config_of({"config": config, "assignments": assignments, "base_url": base_url})
    tell(f"Searching {video}.")
    answer = grounding.ground(video, sentence, policy, run=run, seed=seed, config=whole)
    for track in answer.tracks[:_LISTED]:
        windows = ("{:.0f} to {:.0f} (score {:.2f})".format(*window) for window in track.frame_windows[:5])
        print(f"Object {track.track_id}: frames {', '.join(windows)}")
    if len(answer.tracks) > _LISTED or not answer.tracks:
        print(f"{len(answer.tracks):,} objects in all." if answer.tracks else "Nothing was found that does this.")
    with closing(grounding.open_footage(video).open()) as footage:
        write_answer(answer, footage, out, tracks)
    tell(f"Wrote {out} and {tracks}.")


def tune(
    run: Annotated[Path, Argument(metavar="RUN_DIR", help="A run of track:ranked or track:MODEL.")],
    threshold: Annotated[
        str | None, Option(metavar="LIST", help="Referring thresholds, such as 0.1,0.3. By default 0 to 1.")
    ] = None,
    nms: Annotated[str | None, Option(metavar="LIST", help="IoUs for temporal NMS. By default 0.5,0.7.")] = None,
    protocol: Annotated[
        str, Option(metavar="NAME", help="Whose m-HIoU picks the best: strict or official.")
    ] = "strict",
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the run that the best, or only, pair would have given.")
    ] = None,
    data: Annotated[str | None, Option(metavar="PATH", help="The run's annotations, if they have moved.")] = None,
    videos: Videos = None,
    track_cache: Annotated[str | None, Option(metavar="DIR", help="The run's track_cache, if it set one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Try other thresholds on the saved scores of a track: run.

    It sweeps the referring threshold and temporal NMS, and calls no model.
    """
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
        tell(f"Wrote the run {out}.")


def rescore(
    run: Annotated[Path, Argument(metavar="RUN_DIR", help="A run of SVAG-Grounding-v0.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the copy, which eval can resume.")],
    data: Annotated[str | None, Option(metavar="PATH", help="The run's annotations, if they have moved.")] = None,
    videos: Videos = None,
) -> None:
    """Score an earlier SVAG run's answers again, by the current strict rule.

    It writes a new run, and calls no model.
    """
    from sate_agents.svag.rescoring import Rescorer
    from sate_gym.runs.results import print_results
    from sate_gym.runs.run import Run

    earlier = Run(run.expanduser())
    print_results(Rescorer(earlier, data, videos).write(out.expanduser(), earlier.episodes, {}))
    tell(f"Wrote the run {out}.")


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
    from sate_gym.core.tables import aligned

    columns = [(name, figure) for name in ("strict", "official") for figure in ("m-HIoU", "HOTA", "mIoU")]
    cells = [["", "", *(name for name, _ in columns), ""], ["threshold", "NMS", *(figure for _, figure in columns), ""]]
    for row in rows:
        figures = [f"{row[name]['overall'][figure]:.2f}" for name, figure in columns]
        cells.append(
            [f"{row['referring_threshold']:g}", f"{row['temporal_nms']:g}", *figures, "best" * (row is chosen)]
        )
    flags = "--set referring_threshold={referring_threshold:g} --set temporal_nms={temporal_nms:g}".format(**chosen)
    caution = "It was picked on these queries, so report it on others."
    return "\n".join([*aligned(cells, left=0), f"Best by {protocol} m-HIoU: {flags}", caution])


def svag(
    annotations: Files,
    out: Annotated[Path, Option(metavar="FILE.json", help="The file to write.")],
    videos: Videos = None,
    video_info: VideoInfo = None,
    boxes: Annotated[
        list[str] | None,
        Option(
            metavar="PATTERN",
            help="MOTChallenge text, as in 'DIR/{video}/gt.txt', or OVIS's annotations_train.json. Repeatable.",
        ),
    ] = None,
    datasets: Datasets = None,
    video_names: VideoNames = None,
    skip_missing: SkipMissing = False,
    hold_out: Annotated[
        float | None,
        Option(metavar="SHARE", help="Write FILE.train.json, and FILE.val.json with this share of the videos."),
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Chooses the videos to hold out.")] = 0,
) -> None:
    """Convert SVAG-Bench's published annotations, adding lengths and boxes."""
    from sate_gym.svag.data.annotations import filter_names
    from sate_gym.svag.data.convert import convert

    written = convert(
        annotations,
        out,
        videos=videos,
        video_info=video_info or (),
        boxes=boxes or (),
        datasets=filter_names("--dataset", datasets or None),
        video_names=filter_names("--video", video_names or None),
        skip_missing=skip_missing,
        hold_out=hold_out,
        seed=seed,
    )
    for path, queries in written.items():
        print(printable(f"Wrote {path}:"))
        for dataset in dict.fromkeys(query.dataset for query in queries):
            own = [query for query in queries if query.dataset == dataset]
            count = len({query.video_name for query in own})
            about = f"{len(own):,} queries about {count:,} video{'s' * (count != 1)}"
            print(printable(f"  {dataset}: {about}, {sum(query.has_boxes for query in own):,} of them with boxes"))


def svag_stats(
    annotations: Files,
    videos: Videos = None,
    video_info: VideoInfo = None,
    as_json: AsJson = False,
) -> None:
    """Count the videos, queries, referents and verbs of SVAG annotations."""
    from sate_gym.svag.data.annotations import read_annotation_files
    from sate_gym.svag.statistics import query_statistics, statistics_text

    statistics = query_statistics(read_annotation_files(annotations, video_info or (), videos))
    print(json.dumps(statistics, indent=1) if as_json else statistics_text(statistics))
