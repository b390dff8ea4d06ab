"""`sate-gym data svag` and `svag-stats`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sate_gym.core.errors import printable

Files = Annotated[
    list[Path],
    Argument(metavar="ANNOTATIONS...", help="Annotation rows (JSON or CSV), QVHighlights-style lines or SVAG files."),
]
Videos = Annotated[Path | None, Option(metavar="DIR", help="A folder with the videos under it, for their lengths.")]
VideoInfo = Annotated[
    list[Path] | None, Option(metavar="FILE", help="The authors' list of the videos' lengths. May be repeated.")
]


def svag(
    annotations: Files,
    out: Annotated[Path, Option(metavar="FILE.json", help="The file to write.")],
    videos: Videos = None,
    video_info: VideoInfo = None,
    boxes: Annotated[
        list[str] | None,
        Option(
            metavar="PATTERN",
            help="MOTChallenge text, as in 'DIR/{video}/gt.txt', or OVIS's annotations_train.json. May be repeated.",
        ),
    ] = None,
    datasets: Annotated[
        list[str] | None, Option("--dataset", metavar="NAME", help="Keep only this dataset. May be repeated.")
    ] = None,
    video_names: Annotated[
        list[str] | None, Option("--video", metavar="NAME", help="Keep only this video. May be repeated.")
    ] = None,
    skip_missing: Annotated[
        bool, Option("--skip-missing", help="Leave out the videos whose lengths or boxes are not there.")
    ] = False,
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
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every verb, instead of a table.")] = False,
) -> None:
    """Count the videos, queries, referents and verbs of SVAG annotations."""
    from sate_gym.svag.data.annotations import Annotations, add_lengths, distinct_queries
    from sate_gym.svag.statistics import query_statistics, statistics_text

    files = add_lengths([Annotations.read(path) for path in annotations], video_info or (), videos)
    statistics = query_statistics(distinct_queries(files))
    print(json.dumps(statistics, indent=1) if as_json else statistics_text(statistics))
